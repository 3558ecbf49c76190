//! The ways to sign in, and the life of a token.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use pvc_tagger_testbed::azure::{CLIENT, SECRET, SignIn};
use pvc_tagger_testbed::rest::Calls;
use serde_json::json;

use super::Aks;
use crate::assert_mentions;

#[test]
fn the_environment_chooses_the_identity_and_the_flag_the_audience() {
    let aks = Aks::new();
    aks.claim(&[("team", "a")]);
    let plan = aks.command(&["plan"]);
    let workload = aks.cloud.with_workload_identity(plan.clone());
    let cases = [
        (plan.clone(), "managed", None, "azure.com"),
        (
            plan.env("AZURE_CLIENT_ID", CLIENT)
                .flag("azure-cloud", "china"),
            "managed",
            Some(CLIENT),
            "chinacloudapi.cn",
        ),
        (
            workload.clone().flag("azure-cloud", "usgovernment"),
            "workload",
            Some(CLIENT),
            "usgovcloudapi.net",
        ),
        (
            aks.cloud.with_secret(workload),
            "secret",
            Some(CLIENT),
            "azure.com",
        ),
    ];
    let mut expected = Vec::new();
    for (launch, method, client, domain) in cases {
        let plan = launch.arg("--output=json").run().expect_code(1).json();
        assert_eq!(plan["changes"][0]["set"], json!({"team": "a"}), "{plan:#}");
        let audience = format!("https://management.{domain}");
        expected.push(SignIn {
            method,
            client: client.map(str::to_owned),
            audience,
        });
        assert_eq!(aks.cloud.sign_ins(), expected);
    }
}

/// A stand-in for `az`. The fake's managed identity is on offer beside it.
struct Cli {
    dir: PathBuf,
    log: PathBuf,
}

impl Cli {
    fn install(aks: &Aks, script: &str) -> Self {
        let log = aks.cloud.file("az.log", "");
        let program = aks.cloud.file(
            "az",
            &format!("#!/bin/sh\necho \"$*\" >> '{}'\n{script}\n", log.display()),
        );
        fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
        Self {
            dir: program.parent().unwrap().to_owned(),
            log,
        }
    }

    fn logged_in(aks: &Aks) -> Self {
        let token = json!({"accessToken": aks.cloud.token(), "tokenType": "Bearer", "expires_on": 32_000_000_000_u64});
        Self::install(aks, &format!("echo '{token}'"))
    }

    fn tokens_asked_for(&self) -> usize {
        fs::read_to_string(&self.log)
            .unwrap()
            .matches("get-access-token")
            .count()
    }
}

#[test]
fn the_azure_cli_is_asked_once_when_it_is_chosen_or_nothing_is() {
    for choice in ["AzureCLICredential", ""] {
        let aks = Aks::new();
        let (claim, cli) = (aks.claim(&[("team", "a")]), Cli::logged_in(&aks));
        let apply = aks.command(&["apply", "--yes"]).env("PATH", &cli.dir);
        apply
            .env("AZURE_TOKEN_CREDENTIALS", choice)
            .run()
            .expect_code(0);
        aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
        assert_eq!((cli.tokens_asked_for(), aks.cloud.sign_ins().len()), (1, 0));
    }
}

#[test]
fn the_azure_cli_is_not_asked_in_a_pod_or_beside_a_named_identity() {
    let aks = Aks::new();
    let cli = Cli::logged_in(&aks);
    let variables = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("AZURE_CLIENT_ID", CLIENT),
        ("AZURE_TOKEN_CREDENTIALS", "prod"),
    ];
    for (name, value) in variables {
        aks.doctor()
            .env("PATH", &cli.dir)
            .env(name, value)
            .run()
            .expect_code(0);
    }
    assert_eq!(
        (cli.tokens_asked_for(), aks.cloud.sign_ins().len()),
        (0, variables.len())
    );
}

#[test]
fn without_az_login_the_machines_identity_is_used_for_good() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    let cli = Cli::install(
        &aks,
        "echo \"ERROR: Please run 'az login' to setup account.\" >&2; exit 1",
    );
    let _tagger = aks.controller().env("PATH", &cli.dir).start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    aks.cloud.expire_tokens(usize::MAX);
    claim.set_tags(&[("team", "b")]);
    aks.cloud.expect_tags(&claim.resource, &[("team", "b")]);
    assert_eq!((cli.tokens_asked_for(), aks.cloud.sign_ins().len()), (1, 2));

    aks.cloud.refuse_sign_in();
    let stderr = aks
        .command(&["plan"])
        .env("PATH", &cli.dir)
        .run()
        .expect_code(2)
        .stderr;
    assert_mentions(&stderr, &["run 'az login'", "managed identity"]);
}

#[test]
fn a_token_near_its_end_is_replaced_and_so_is_a_revoked_one() {
    for (lifetime, refusals) in [(200, 0), (3600, 1)] {
        let aks = Aks::new();
        aks.cloud.set_token_lifetime(Duration::from_secs(lifetime));
        let claim = aks.claim(&[("team", "a")]);
        let tagger = aks.cloud.with_workload_identity(aks.controller()).start();
        aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
        aks.cloud.expire_tokens(usize::MAX);
        claim.set_tags(&[("team", "b")]);
        aks.cloud.expect_tags(&claim.resource, &[("team", "b")]);
        aks.expect_synced_without_failure(&tagger, 1);
        assert_eq!(aks.cloud.count(&Calls::all().answered(401)), refusals);
    }
}

#[test]
fn a_token_that_cannot_be_renewed_is_used_until_azure_refuses_it() {
    let aks = Aks::new();
    // So short that every call finds it due for renewal.
    aks.cloud.set_token_lifetime(Duration::from_secs(280));
    let claim = aks.claim(&[("team", "a")]);
    let tagger = aks.cloud.with_secret(aks.controller()).start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);

    aks.cloud.refuse_sign_in();
    claim.set_tags(&[("team", "b")]);
    aks.cloud.expect_tags(&claim.resource, &[("team", "b")]);
    aks.expect_synced_without_failure(&tagger, 1);
    tagger.expect_log(&["Cannot renew", "AADSTS7000215"]);

    aks.cloud.expire_tokens(usize::MAX);
    claim.set_tags(&[("team", "c")]);
    claim.expect_event("CloudAccessDenied", &["AADSTS7000215"]);
    assert_eq!(aks.cloud.count(&Calls::all().answered(401)), 1);
}

#[test]
fn a_refused_sign_in_is_reported_without_the_secret_and_heals() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    aks.cloud.refuse_sign_in();
    let tagger = aks
        .cloud
        .with_secret(aks.controller())
        .arg("--debug")
        .start();
    let event = claim.expect_event(
        "CloudAccessDenied",
        &[CLIENT, ": AADSTS7000215: Invalid credentials provided."],
    );
    assert!(!event.note.contains("Trace ID"), "{event:?}");
    tagger.expect_metric("driver_up", &[("service", "azure")], 0);

    aks.cloud.heal();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    tagger.expect_metric("driver_up", &[("service", "azure")], 1);
    let log = tagger.log();
    assert!(!log.contains(SECRET) && !log.contains("token-0"), "{log}");
}

#[test]
fn doctor_names_a_bad_setting() {
    let aks = Aks::new();
    let workload = aks.cloud.with_workload_identity(aks.doctor());
    let cases = [
        (
            workload
                .clone()
                .env("AZURE_FEDERATED_TOKEN_FILE", "absent-file"),
            "absent-file",
        ),
        (
            workload
                .clone()
                .env("AZURE_AUTHORITY_HOST", aks.cloud.plain_url()),
            "HTTPS",
        ),
        (
            workload
                .clone()
                .env("AZURE_CLIENT_CERTIFICATE_PATH", "absent.pem"),
            "absent.pem",
        ),
        (workload.env("AZURE_PASSWORD", "x"), "AZURE_PASSWORD"),
    ];
    for (doctor, word) in cases {
        assert_mentions(&doctor.run().expect_code(1).stdout, &[word]);
    }
    assert_eq!(aks.cloud.tokens_issued(), 0);
}

#[test]
fn signing_in_goes_through_the_proxy_unless_the_identity_is_the_machines() {
    let aks = Aks::new();
    let proxy = aks.cloud.proxy();
    let (proxy_url, by_name) = (format!("http://{}", proxy.address()), |url: String| {
        url.replace("127.0.0.1", "localhost")
    });
    let doctor = (aks
        .doctor()
        .env("HTTPS_PROXY", &proxy_url)
        .env("HTTP_PROXY", &proxy_url)
        .env("NO_PROXY", "127.0.0.1"))
    .env("AZURE_AUTHORITY_HOST", by_name(aks.cloud.url()))
    .env(
        "IDENTITY_ENDPOINT",
        by_name(format!("{}/identity", aks.cloud.plain_url())),
    );
    doctor.run().expect_code(0);
    assert_eq!(proxy.connections(), 0);
    aks.cloud.with_secret(doctor).run().expect_code(0);
    assert_eq!(proxy.connections(), 1);
}
