//! A strict stand-in for Compute Engine's label calls and for the metadata server.
//!
//! A write takes effect only when the caller next looks at its operation or resource, so a client that does not
//! follow its operations tags nothing.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use http::Method;
use regex::Regex;
use serde_json::{Value, json};

use crate::names::unique_name;
use crate::rest::{Account, Call, Cloud, Fake, Refusal, Reply, Request};
use crate::tagger::Launch;
use crate::tags::{Pairs, Tags, tags};

pub const DRIVER: &str = "pd.csi.storage.gke.io";
/// The project that the metadata server names.
pub const PROJECT: &str = "home-project";

const PAGE_SIZE: usize = 500;

pub type FakeGcp = Fake<Compute>;

/// A new id in [`PROJECT`], beneath a path such as `global/snapshots`.
pub fn id_in(collection: &str) -> String {
    format!("projects/{PROJECT}/{collection}/{}", unique_name("pvc"))
}

pub fn disk_id() -> String {
    id_in("zones/europe-west1-b/disks")
}

/// What becomes of an operation, other than success.
enum Mishap {
    /// It ends with this status and error code.
    Fail(u16, &'static str),
    /// Another program sets these labels while it is running.
    Overtaken(Tags),
}

#[derive(Default)]
pub struct Compute {
    operations: Vec<Operation>,
    mishaps: VecDeque<Mishap>,
    /// How many more requests for the project the metadata server refuses.
    project_refusals: usize,
    /// The zones and regions that an aggregated list cannot reach.
    unreachables: Vec<String>,
    /// When each of these disks was detached. Every other disk is attached.
    detached: HashMap<String, String>,
    descriptions: HashMap<String, String>,
}

struct Operation {
    resource: String,
    labels: Tags,
    fingerprint: String,
    mishap: Option<Mishap>,
    end: Option<Result<(), (u16, &'static str)>>,
}

impl FakeGcp {
    /// Gives the tagger a service account key that belongs to `project`.
    pub fn with_key_file(&self, launch: Launch, project: &str) -> Launch {
        self.state().account.accepts_signed_tokens = true;
        let key = json!({
            "type": "service_account",
            "project_id": project,
            "client_email": "tagger@example.com",
            "private_key_id": "1",
            "private_key": rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).expect("a key").serialize_pem(),
            "token_uri": format!("{}/token", self.url()),
        });
        launch.env(
            "GOOGLE_APPLICATION_CREDENTIALS",
            self.file("key.json", &key.to_string()),
        )
    }

    /// Gives the tagger a home directory in which `gcloud auth application-default login` has been run.
    pub fn with_gcloud_login(&self, launch: Launch) -> Launch {
        let login = json!({
            "type": "authorized_user",
            "client_id": "gcloud",
            "client_secret": "testbed",
            "refresh_token": "testbed",
            "token_uri": format!("{}/token", self.plain_url()),
        });
        let file = self.file("login.json", &login.to_string());
        let home = file.with_file_name("home");
        let directory = home.join(".config/gcloud");
        std::fs::create_dir_all(&directory)
            .and_then(|()| {
                std::fs::rename(file, directory.join("application_default_credentials.json"))
            })
            .expect("the scratch directory is writable");
        launch.env("HOME", home)
    }

    /// As a metadata server does in a pod's first seconds.
    pub fn refuse_project_once(&self) {
        self.state().cloud.project_refusals += 1;
    }

    /// Has searches report that they could not look into `scope`, such as `zones/ZONE`.
    pub fn cut_off(&self, scope: &str) {
        self.state().cloud.unreachables.push(scope.to_owned());
    }

    /// `time` is in RFC 3339.
    pub fn detach_disk(&self, id: &str, time: &str) {
        self.state()
            .cloud
            .detached
            .insert(id.to_owned(), time.to_owned());
    }

    pub fn attach_disk(&self, id: &str) {
        self.state().cloud.detached.remove(id);
    }

    pub fn describe_disk(&self, id: &str, description: &str) {
        self.state()
            .cloud
            .descriptions
            .insert(id.to_owned(), description.to_owned());
    }

    pub fn fail_next_operation(&self, status: u16, code: &'static str) {
        self.state()
            .cloud
            .mishaps
            .push_back(Mishap::Fail(status, code));
    }

    pub fn overtake_next_operation(&self, labels: Pairs) {
        self.state()
            .cloud
            .mishaps
            .push_back(Mishap::Overtaken(tags(labels)));
    }
}

impl Cloud for Compute {
    const NAME: &str = "gcp";
    const BUSY_CODES: &[&str] = &["resourceNotReady"];

    fn sign_in_at(fake: &FakeGcp, launch: Launch) -> Launch {
        launch.env(
            "GCE_METADATA_HOST",
            fake.plain_url().trim_start_matches("http://"),
        )
    }

    fn sign_in(&mut self, account: &mut Account, request: &Request) -> Option<Reply> {
        if request.path == "/token" {
            let (token, seconds) = (account.issue_token(), account.token_lifetime.as_secs());
            return Some(Reply::json(
                200,
                &json!({"access_token": token, "expires_in": seconds, "token_type": "Bearer"}),
            ));
        }
        let scopes = request.query.get("scopes").map_or("", String::as_str);
        let reply = match request.path.strip_prefix("/computeMetadata/v1/")? {
            _ if request.header("metadata-flavor") != "Google" => {
                Reply::text(403, "Missing Metadata-Flavor header")
            }
            "project/project-id" if self.project_refusals > 0 => {
                self.project_refusals -= 1;
                Reply::text(503, "The metadata server is starting")
            }
            "project/project-id" => Reply::text(200, PROJECT),
            "instance/service-accounts/default/token" if account.sign_in_refused => {
                Reply::text(403, "Unable to generate access token")
            }
            "instance/service-accounts/default/token"
                if scopes.ends_with("/auth/cloud-platform") =>
            {
                let (token, seconds) = (account.issue_token(), account.token_lifetime.as_secs());
                Reply::json(
                    200,
                    &json!({"access_token": token, "expires_in": seconds, "token_type": "Bearer"}),
                )
            }
            _ => Reply::text(404, "Not Found"),
        };
        Some(reply.header("metadata-flavor", "Google"))
    }

    fn identify(&self, request: &Request) -> Option<(&'static str, String)> {
        let path = request.path.strip_prefix("/compute/v1/")?;
        let id = if request.method == Method::GET {
            path
        } else {
            path.strip_suffix("/setLabels")?
        };
        let segments: Vec<_> = id.strip_prefix("projects/")?.split('/').skip(1).collect();
        let operation = |action| {
            let operation = self.operations.get(operation_number(id)?)?;
            let (scope, _) = id.rsplit_once("operations/")?;
            operation
                .resource
                .starts_with(scope)
                .then(|| (action, operation.resource.clone()))
        };
        let action = match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["zones", _, "operations", _]) => {
                return operation("compute.zoneOperations.get");
            }
            ("GET", ["regions", _, "operations", _]) => {
                return operation("compute.regionOperations.get");
            }
            ("GET", ["global", "operations", _]) => {
                return operation("compute.globalOperations.get");
            }
            ("GET", ["aggregated", "disks"] | ["zones" | "regions", _, "disks"]) => {
                "compute.disks.list"
            }
            ("GET", ["zones" | "regions", _, "disks", _]) => "compute.disks.get",
            ("POST", ["zones" | "regions", _, "disks", _]) => "compute.disks.setLabels",
            ("GET", ["global", "snapshots", _]) => "compute.snapshots.get",
            ("POST", ["global", "snapshots", _]) => "compute.snapshots.setLabels",
            ("GET", ["global", "images", _]) => "compute.images.get",
            ("POST", ["global", "images", _]) => "compute.images.setLabels",
            _ => return None,
        };
        Some((action, id.to_owned()))
    }

    fn serve(&mut self, account: &mut Account, call: &Call, request: &Request) -> Reply {
        if call.resource.ends_with("/aggregated/disks") {
            if !self.unreachables.is_empty()
                && request
                    .query
                    .get("returnPartialSuccess")
                    .is_none_or(|value| value != "true")
            {
                return error(503, "backendError", "A zone is unreachable.");
            }
            let by_label = self.list_all(account, call, request);
            return by_label.unwrap_or_else(|| search(account, call, request, &self.unreachables));
        }
        if call.action == "compute.disks.list" {
            return list(self, account, call, request);
        }
        let Some(labels) = account.resources.get_mut(&call.resource) else {
            return Self::refuse(Refusal::NotFound);
        };
        if call.is_write {
            return self.set_labels(labels, call);
        }
        let running = self
            .operations
            .iter_mut()
            .filter(|each| each.resource == call.resource && each.end.is_none());
        running.for_each(|operation| operation.finish(labels));
        if let Some(number) = operation_number(&request.path) {
            return self.describe(number);
        }
        let mut resource =
            json!({"selfLink": call.resource, "labelFingerprint": fingerprint(labels)});
        if !labels.is_empty() {
            resource["labels"] = json!(labels);
        }
        self.add_disk_fields(&call.resource, &mut resource);
        Reply::json(200, &resource)
    }

    fn refuse(refusal: Refusal) -> Reply {
        match refusal {
            Refusal::Unauthenticated => error(401, "authError", "Invalid Credentials"),
            Refusal::Denied(action) => {
                error(403, "forbidden", &format!("Required '{action}' permission"))
            }
            Refusal::Throttled => error(403, "rateLimitExceeded", "Rate Limit Exceeded"),
            Refusal::Busy(code) => error(400, code, "The resource is not ready"),
            Refusal::Outage => error(503, "backendError", "Internal error. Please try again."),
            Refusal::NotFound => error(404, "notFound", "The resource was not found"),
        }
    }
}

impl Compute {
    /// An aggregated list with one disk to a page, if the request has no filter.
    fn list_all(&self, account: &Account, call: &Call, request: &Request) -> Option<Reply> {
        if request.query.contains_key("filter") {
            return None;
        }
        let project = call.resource.trim_end_matches("aggregated/disks");

        let mut disks = account.resources.iter().filter_map(|(id, labels)| {
            Some((id, id.strip_prefix(project)?.split_once("/disks/")?, labels))
        });
        let number: usize = request
            .query
            .get("pageToken")
            .and_then(|token| token.parse().ok())
            .unwrap_or(0);
        let mut page =
            json!({"items": {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}});
        if let Some((id, (scope, name), labels)) = disks.nth(number) {
            let mut disk =
                json!({"name": name, "labels": labels, "labelFingerprint": fingerprint(labels)});
            self.add_disk_fields(id, &mut disk);
            page["items"][scope] = json!({"disks": [disk]});
            page["nextPageToken"] = Value::from((number + 1).to_string());
        }
        Some(Reply::json(200, &page))
    }

    /// What a disk has besides its labels. Each is a `pd-ssd` of 20 GiB.
    fn add_disk_fields(&self, id: &str, resource: &mut Value) {
        if let Some((place, _)) = id.split_once("/disks/") {
            resource["type"] = json!(format!("{place}/diskTypes/pd-ssd"));
            resource["sizeGb"] = json!("20");
        }
        if let Some(description) = self.descriptions.get(id) {
            resource["description"] = json!(description);
        }
        if let Some(time) = self.detached.get(id) {
            resource["lastDetachTimestamp"] = json!(time);
        } else if id.contains("/disks/") {
            resource["users"] = json!([format!(
                "projects/{PROJECT}/zones/europe-west1-b/instances/node"
            )]);
        }
    }

    fn set_labels(&mut self, current: &Tags, call: &Call) -> Reply {
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$"));
        static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$"));
        let Ok(labels) = serde_json::from_value::<Option<Tags>>(call.body["labels"].clone()) else {
            return error(400, "parseError", "Invalid JSON payload received.");
        };
        let labels = labels.unwrap_or_default();
        if labels.len() > 64
            || !labels
                .iter()
                .all(|(key, value)| KEY.is_match(key) && VALUE.is_match(value))
        {
            return error(400, "invalid", "Invalid value for field 'labels'.");
        }
        let fingerprint = fingerprint(current);
        if call.body["labelFingerprint"] != fingerprint {
            return error(
                412,
                "conditionNotMet",
                "Labels fingerprint either invalid or resource labels have changed",
            );
        }
        let (resource, mishap) = (call.resource.clone(), self.mishaps.pop_front());
        self.operations.push(Operation {
            resource,
            labels,
            fingerprint,
            mishap,
            end: None,
        });
        self.describe(self.operations.len() - 1)
    }

    fn describe(&self, number: usize) -> Reply {
        let end = self.operations[number].end;
        let mut operation = json!({"name": format!("operation-{number}"), "status": end.map_or("RUNNING", |_| "DONE")});
        if let Some(Err((status, code))) = end {
            operation["httpErrorStatusCode"] = json!(status);
            operation["error"] =
                json!({"errors": [{"code": code, "message": "The operation failed."}]});
        }
        Reply::json(200, &operation)
    }
}

impl Operation {
    fn finish(&mut self, labels: &mut Tags) {
        match self.mishap.take() {
            Some(Mishap::Fail(status, code)) => return self.end = Some(Err((status, code))),
            Some(Mishap::Overtaken(others)) => labels.extend(others),
            None => {}
        }
        self.end = Some(if fingerprint(labels) == self.fingerprint {
            labels.clone_from(&self.labels);
            Ok(())
        } else {
            Err((412, "CONDITION_NOT_MET"))
        });
    }
}

/// The disks of a zone or region by name, with only the fields that are asked for.
fn list(compute: &Compute, account: &Account, call: &Call, request: &Request) -> Reply {
    static FIELDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^items\(([A-Za-z,]+)\)(,nextPageToken)?$"));
    let size = request
        .query
        .get("maxResults")
        .map_or(Ok(PAGE_SIZE), |size| size.parse());
    let Ok(size @ 1..=PAGE_SIZE) = size else {
        return error(400, "invalid", "Invalid value for field 'maxResults'.");
    };
    // Compute Engine would send whole disks, which the tagger must not ask for.
    let Some(fields) = request
        .query
        .get("fields")
        .and_then(|fields| FIELDS.captures(fields))
    else {
        return error(400, "invalidParameter", "Invalid field selection");
    };
    let prefix = format!("{}/", call.resource);
    let first = format!(
        "{prefix}{}",
        request.query.get("pageToken").map_or("", String::as_str)
    );
    let mut disks = account
        .resources
        .range(first..)
        .map_while(|(id, labels)| Some((id.strip_prefix(&prefix)?, labels)));
    let describe = |(name, labels): (&str, &Tags)| {
        let mut whole =
            json!({"name": name, "labels": labels, "labelFingerprint": fingerprint(labels)});
        compute.add_disk_fields(&format!("{prefix}{name}"), &mut whole);
        let shown = fields[1]
            .split(',')
            .filter(|field| *field != "labels" || !labels.is_empty());
        shown
            .filter_map(|field| Some((field, whole.get(field)?.clone())))
            .collect::<Value>()
    };
    let items: Vec<Value> = disks.by_ref().take(size).map(describe).collect();
    let mut page = if items.is_empty() {
        json!({})
    } else {
        json!({"items": items})
    };
    if let Some((next, _)) = disks.next().filter(|_| fields.get(2).is_some()) {
        page["nextPageToken"] = json!(next);
    }
    Reply::json(200, &page)
}

/// An aggregated list with one disk to a page, after a first page that has none.
fn search(account: &Account, call: &Call, request: &Request, unreachables: &[String]) -> Reply {
    static FILTER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^name ?= ?"([a-z0-9-]+)"$"#));
    let Some(filter) = request
        .query
        .get("filter")
        .and_then(|filter| FILTER.captures(filter))
    else {
        return error(400, "invalid", "Invalid list filter expression.");
    };
    let (project, ending) = (
        call.resource.trim_end_matches("aggregated/disks"),
        format!("/disks/{}", &filter[1]),
    );
    let scopes: Vec<_> = account
        .resources
        .keys()
        .filter_map(|id| id.strip_prefix(project)?.strip_suffix(&ending))
        .collect();
    let number: usize = request
        .query
        .get("pageToken")
        .and_then(|token| token.parse().ok())
        .unwrap_or(0);
    let mut page =
        json!({"items": {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}});
    if let Some(scope) = number.checked_sub(1).and_then(|at| scopes.get(at)) {
        page["items"][scope] = json!({"disks": [{"name": &filter[1]}]});
    }
    if !unreachables.is_empty() {
        page["unreachables"] = json!(unreachables);
    }
    if number < scopes.len() {
        page["nextPageToken"] = Value::from((number + 1).to_string());
    }
    Reply::json(200, &page)
}

fn operation_number(path: &str) -> Option<usize> {
    path.rsplit_once("/operations/operation-")?.1.parse().ok()
}

fn fingerprint(labels: &Tags) -> String {
    let mut hasher = DefaultHasher::new();
    labels.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

fn error(status: u16, reason: &str, message: &str) -> Reply {
    let causes = json!([{"domain": "global", "reason": reason, "message": message}]);
    Reply::json(
        status,
        &json!({"error": {"code": status, "message": message, "errors": causes}}),
    )
}
