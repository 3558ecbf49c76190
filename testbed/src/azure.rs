//! A strict stand-in for Azure's Tags API and lists of resources, for Microsoft Entra and for a managed identity's
//! endpoint.

mod certificate;
mod list;
mod writes;

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

pub use self::certificate::ClientCertificate;
use self::list::Lists;
pub use self::writes::Obstacle;
use self::writes::Writes;
use crate::names::unique_name;
use crate::rest::{Account, Call, Cloud, Fake, Refusal, Reply, Request};
use crate::tagger::Launch;
use crate::tags::Tags;

pub const LIST_DISKS: &str = "Microsoft.Compute/disks/read";

pub const DRIVER: &str = "disk.csi.azure.com";
pub const TENANT: &str = "11111111-1111-1111-1111-111111111111";
pub const CLIENT: &str = "22222222-2222-2222-2222-222222222222";
pub const SECRET: &str = "testbed-client-secret";
/// The permission to list a resource group.
pub const LIST: &str = "Microsoft.Resources/subscriptions/resourceGroups/resources/read";
const ASSERTION: &str = "testbed-service-account-token";
const IDENTITY_HEADER: &str = "testbed-identity-header";

pub type FakeAzure = Fake<ResourceManager>;

/// A new id in `disks` or `snapshots`, in the mixed case that AKS uses.
pub fn id_in(collection: &str) -> String {
    let group =
        "/subscriptions/33333333-3333-3333-3333-333333333333/resourceGroups/MC_shop_westeurope";
    format!(
        "{group}/providers/Microsoft.Compute/{collection}/{}",
        unique_name("pvc")
    )
}

pub fn disk_id() -> String {
    id_in("disks")
}

/// A token that was handed out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignIn {
    /// `secret`, `certificate`, `certificate with chain`, `workload` or `managed`.
    pub method: &'static str,
    pub client: Option<String>,
    pub audience: String,
}

#[derive(Default)]
pub struct ResourceManager {
    sign_ins: Vec<SignIn>,
    certificate: Option<ClientCertificate>,
    lists: Lists,
    writes: Writes,
}

impl FakeAzure {
    pub fn with_secret(&self, launch: Launch) -> Launch {
        launch
            .env("AZURE_TENANT_ID", TENANT)
            .env("AZURE_CLIENT_ID", CLIENT)
            .env("AZURE_CLIENT_SECRET", SECRET)
    }

    /// `pem` is the content of the certificate's file, which is the same file each time.
    pub fn with_certificate(&self, launch: Launch, pem: &str) -> Launch {
        let file = self.file("client.pem", pem);
        launch
            .env("AZURE_TENANT_ID", TENANT)
            .env("AZURE_CLIENT_ID", CLIENT)
            .env("AZURE_CLIENT_CERTIFICATE_PATH", file)
    }

    /// Makes a new certificate the only one that the application has.
    pub fn register_certificate(&self) -> ClientCertificate {
        let certificate = ClientCertificate::rsa();
        self.state().cloud.certificate = Some(certificate.clone());
        certificate
    }

    pub fn with_workload_identity(&self, launch: Launch) -> Launch {
        let file = self.file("federated-token", ASSERTION);
        launch
            .env("AZURE_TENANT_ID", TENANT)
            .env("AZURE_CLIENT_ID", CLIENT)
            .env("AZURE_FEDERATED_TOKEN_FILE", file)
    }

    /// A token such as the Azure CLI would have.
    pub fn token(&self) -> String {
        self.state().account.issue_token()
    }

    pub fn sign_ins(&self) -> Vec<SignIn> {
        self.state().cloud.sign_ins.clone()
    }
}

impl Cloud for ResourceManager {
    const NAME: &str = "azure";
    const BUSY_CODES: &[&str] = &["Conflict", "AnotherOperationInProgress"];

    /// The tagger gets a managed identity.
    fn sign_in_at(fake: &FakeAzure, launch: Launch) -> Launch {
        (launch.env("AZURE_AUTHORITY_HOST", fake.url()))
            .env(
                "IDENTITY_ENDPOINT",
                format!("{}/identity", fake.plain_url()),
            )
            .env("IDENTITY_HEADER", IDENTITY_HEADER)
    }

    fn sign_in(&mut self, account: &mut Account, request: &Request) -> Option<Reply> {
        let sign_in = match request.path.as_str() {
            "/identity" => managed_identity(request),
            path if path.ends_with("/oauth2/v2.0/token") => {
                application(request, self.certificate.as_ref())
            }
            _ => return None,
        };
        let Some(sign_in) = sign_in.filter(|_| !account.sign_in_refused) else {
            let why =
                "AADSTS7000215: Invalid credentials provided.\r\nTrace ID: 4711\r\nTimestamp: now";
            return Some(Reply::json(
                401,
                &json!({"error": "invalid_client", "error_description": why}),
            ));
        };
        let expiry = (SystemTime::now() + account.token_lifetime)
            .duration_since(UNIX_EPOCH)
            .ok()?;
        let token = json!({
            "access_token": account.issue_token(),
            "token_type": "Bearer",
            "resource": sign_in.audience,
            "expires_in": account.token_lifetime.as_secs(),
            "expires_on": expiry.as_secs().to_string(),
        });
        self.sign_ins.push(sign_in);
        Some(Reply::json(200, &token))
    }

    fn identify(&self, request: &Request) -> Option<(&'static str, String)> {
        let path = request.path.to_lowercase();
        if let Some(group) = list::group_in(&path) {
            return (request.method == "GET").then(|| (LIST, group.to_owned()));
        }
        if path.ends_with("/providers/microsoft.compute/disks") {
            return (request.method == "GET").then_some((LIST_DISKS, path));
        }
        let id = path
            .strip_suffix("/providers/microsoft.resources/tags/default")?
            .to_owned();
        match request.method.as_str() {
            "GET" => Some(("Microsoft.Resources/tags/read", id)),
            "PATCH" => Some(("Microsoft.Resources/tags/write", id)),
            _ => None,
        }
    }

    fn serve(&mut self, account: &mut Account, call: &Call, request: &Request) -> Reply {
        if request
            .query
            .get("api-version")
            .is_none_or(|version| version.as_str() < "2019-10-01")
        {
            return error(
                400,
                "InvalidApiVersionParameter",
                "The api-version is missing or invalid.",
            );
        }
        if call.action == LIST {
            return self.lists.page(&account.resources, &call.resource, request);
        }
        if call.action == LIST_DISKS {
            return self.lists.disks(&account.resources, &call.resource);
        }
        let Some(tags) = account.resources.get_mut(&call.resource) else {
            return Self::refuse(Refusal::NotFound);
        };
        if call.is_write {
            return self.writes.accept(tags, call, request);
        }
        let reply = describe(tags);
        self.writes.count_read(&call.resource, tags);
        reply
    }

    fn refuse(refusal: Refusal) -> Reply {
        match refusal {
            Refusal::Unauthenticated => error(
                401,
                "ExpiredAuthenticationToken",
                "The access token has expired.",
            ),
            Refusal::Denied(action) => error(
                403,
                "AuthorizationFailed",
                &format!("The client may not '{action}'."),
            ),
            Refusal::Throttled => error(429, "TooManyRequests", "The request is being throttled."),
            Refusal::Busy(code) => error(
                409,
                code,
                "Another operation on this resource is in progress.",
            ),
            Refusal::Outage => error(503, "ServiceUnavailable", "The service is unavailable."),
            Refusal::NotFound => error(404, "ResourceNotFound", "The resource was not found."),
        }
    }

    fn canonical(id: &str) -> String {
        id.to_lowercase()
    }
}

fn managed_identity(request: &Request) -> Option<SignIn> {
    let (client, audience) = (
        request.query.get("client_id").cloned(),
        request.query.get("resource")?.clone(),
    );
    (request.header("x-identity-header") == IDENTITY_HEADER).then_some(SignIn {
        method: "managed",
        client,
        audience,
    })
}

fn application(request: &Request, certificate: Option<&ClientCertificate>) -> Option<SignIn> {
    let form = request.form();
    let has = |field: &str, value: &str| form.get(field).is_some_and(|found| found == value);
    let method = if has("client_secret", SECRET) {
        "secret"
    } else if has("client_assertion", ASSERTION) {
        "workload"
    } else {
        let endpoint = format!("https://{}{}", request.header("host"), request.path);
        match certificate?.verify(form.get("client_assertion")?, &endpoint)? {
            0 => "certificate",
            _ => "certificate with chain",
        }
    };
    let audience = form.get("scope")?.strip_suffix("/.default")?.to_owned();
    (request.path.starts_with(&format!("/{TENANT}/"))
        && has("client_id", CLIENT)
        && has("grant_type", "client_credentials"))
    .then(|| SignIn {
        method,
        client: Some(CLIENT.to_owned()),
        audience,
    })
}

fn describe(tags: &Tags) -> Reply {
    let properties = if tags.is_empty() {
        json!({})
    } else {
        json!({"tags": tags})
    };
    Reply::json(
        200,
        &json!({"name": "default", "type": "Microsoft.Resources/tags", "properties": properties}),
    )
}

fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(
        status,
        &json!({"error": {"code": code, "message": message}}),
    )
}
