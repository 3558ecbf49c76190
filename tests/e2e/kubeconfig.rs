//! The commands reach the cluster with whatever kubeconfig kubectl does.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use http::StatusCode;
use pvc_tagger_testbed::World;
use pvc_tagger_testbed::cluster::{Proxy, Requests, rbac};
use pvc_tagger_testbed::oidc::{Issuer, Secret};
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::rest::Tunnel;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tools::KUBECTL;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_mentions, world};

/// Has a claim that wants a tag, so that `plan` exits 1 once it has connected.
struct Laptop {
    world: World,
    dir: TempDir,
}

impl Laptop {
    fn new() -> Self {
        let world = world();
        world.claim(&[("a", "1")]);
        Self {
            world,
            dir: scratch_dir(),
        }
    }

    fn file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// The administrator's kubeconfig, edited.
    fn kubeconfig(&self, edit: impl FnOnce(&mut Value)) -> PathBuf {
        let mut config =
            serde_json::from_slice(&fs::read(self.world.cluster.admin().kubeconfig).unwrap())
                .unwrap();
        edit(&mut config);
        self.file("config", &config.to_string())
    }

    fn kubeconfig_of(&self, user: Value) -> PathBuf {
        self.kubeconfig(|config| config["users"][0]["user"] = user)
    }

    fn plugin(&self, script: &str) -> PathBuf {
        let program = self.file("plugin", &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
        self.kubeconfig_of(exec_user(json!({"command": program})))
    }

    fn plan(&self, kubeconfig: &Path) -> Launch {
        self.world.command(&["plan"]).flag("kubeconfig", kubeconfig)
    }

    fn issuer(&self, secret: Secret) -> Issuer {
        Issuer::start(&self.world.cluster.user(&rbac::full()), secret)
    }
}

fn exec_user(mut exec: Value) -> Value {
    exec["apiVersion"] = "client.authentication.k8s.io/v1".into();
    exec["interactiveMode"] = "Never".into();
    json!({"exec": exec})
}

fn kubectl(kubeconfig: &Path, arguments: &[&str]) -> String {
    let kubectl = Launch::new(KUBECTL.path().unwrap())
        .args(arguments)
        .flag("kubeconfig", kubeconfig);
    kubectl.run().expect_code(0).stdout
}

#[test]
fn a_socks5_proxy_is_used() {
    let laptop = Laptop::new();
    let server = laptop.world.api.url().trim_start_matches("https://");
    let proxy = Tunnel::socks5(server);
    let kubeconfig = laptop.kubeconfig(|config| {
        let cluster = &mut config["clusters"][0]["cluster"];
        cluster["server"] = format!("https://{}", server.replace("127.0.0.1", "localhost")).into();
        cluster["proxy-url"] = format!("socks5://{}", proxy.address()).into();
    });
    laptop.plan(&kubeconfig).run().expect_code(1);
    assert_ne!(proxy.connections(), 0);
}

#[test]
fn the_files_of_the_variable_are_merged_as_kubectl_merges_them() {
    let laptop = Laptop::new();
    let plan = |files: &[&Path]| {
        let plan = laptop.world.command(&["plan"]).without_flag("kubeconfig");
        plan.env("KUBECONFIG", std::env::join_paths(files).unwrap())
            .run()
    };
    let (good, absent) = (laptop.kubeconfig(|_| {}), laptop.dir.path().join("absent"));
    let without_context = laptop.file(
        "other",
        "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n",
    );
    plan(&[
        &absent,
        Path::new(""),
        &laptop.file("empty", ""),
        &without_context,
        &good,
        &absent,
    ])
    .expect_code(1);

    assert_mentions(
        &plan(&[&absent]).expect_code(2).stderr,
        &["absent", "no file in KUBECONFIG exists"],
    );
    assert_mentions(
        &plan(&[&good, &laptop.file("damaged", "users: [")])
            .expect_code(2)
            .stderr,
        &["damaged"],
    );
    assert_mentions(
        &laptop
            .plan(&absent)
            .env("KUBECONFIG", &good)
            .run()
            .expect_code(2)
            .stderr,
        &["absent"],
    );
}

#[test]
fn a_command_comes_back_when_the_server_says_when() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let proxy = Proxy::start(&world.cluster);
    let apply = world
        .command(&["apply", "--yes"])
        .user(&proxy.route(&world.cluster.admin()));
    for which in [
        Requests::to(""),
        Requests::to("persistentvolumeclaims"),
        Requests::all().verb("patch"),
    ] {
        proxy.refuse_times(StatusCode::TOO_MANY_REQUESTS, which, 1);
    }
    apply.run().expect_code(0);
    assert_eq!(proxy.count(Requests::all().refused_with(429)), 3);
    world.assert_tags(&claim, &[("a", "1")]);
    assert_eq!(claim.sources(), json!({"a": "claim"}));

    proxy.refuse(StatusCode::SERVICE_UNAVAILABLE, Requests::all());
    assert_mentions(
        &apply.run().expect_code(2).stderr,
        &["the proxy answered 503"],
    );
    assert_eq!(proxy.count(Requests::all().refused_with(503)), 1);
}

#[test]
fn an_exec_plugin_runs_once() {
    let laptop = Laptop::new();
    let runs = laptop.file("runs", "");
    let status =
        json!({"token": laptop.world.api.token(), "expirationTimestamp": "2200-01-01T00:00:00Z"});
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let kubeconfig = laptop.plugin(&format!(
        "echo ran >> '{}'\necho '{answer}'",
        runs.display()
    ));
    laptop.plan(&kubeconfig).run().expect_code(1);
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
}

#[test]
fn an_exec_plugin_that_is_missing_or_fails_is_named() {
    let laptop = Laptop::new();
    let missing = exec_user(
        json!({"command": "absent-auth-plugin", "installHint": "Install it with\n  your tools.\n"}),
    );
    let stderr = laptop
        .plan(&laptop.kubeconfig_of(missing))
        .run()
        .expect_code(2)
        .stderr;
    assert_mentions(
        &stderr,
        &["absent-auth-plugin is not installed: Install it with your tools."],
    );

    for (script, cause) in [
        ("echo 'Sign in first' >&2; exit 3", "Sign in first"),
        ("exit 0", "no ExecCredential"),
    ] {
        let stderr = laptop
            .plan(&laptop.plugin(&format!("echo hidden-token; {script}")))
            .run()
            .expect_code(2)
            .stderr;
        assert_mentions(&stderr, &["/plugin", cause]);
        assert!(!stderr.contains("hidden-token"), "{stderr}");
    }
}

#[test]
fn an_expired_oidc_token_is_renewed_once_and_saved_for_kubectl() {
    let laptop = Laptop::new();
    for secret in [Secret::InHeader, Secret::InForm, Secret::None] {
        let issuer = laptop.issuer(secret);
        let bystander = json!({"name": "0123", "user": {"username": "no", "password": "1e3", "token": "x y ".repeat(40)}});
        let file = laptop.kubeconfig(|config| {
            config["users"] =
                json!([{"name": "testbed", "user": issuer.expired_user()}, bystander]);
        });
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        let link = laptop.dir.path().join(format!("{secret:?}"));
        symlink(&file, &link).unwrap();
        let view = || {
            serde_json::from_str::<Value>(&kubectl(&file, &["config", "view", "--raw", "-ojson"]))
                .unwrap()
        };
        let mut expected = view();

        for _ in 0..2 {
            laptop.plan(&link).run().expect_code(1);
        }
        kubectl(
            &link,
            &[
                "get",
                "persistentvolumeclaims",
                "-n",
                &laptop.world.namespace,
            ],
        );
        assert_eq!(issuer.renewals(), 1, "{secret:?}");

        // kubectl sorts the users by name.
        let (saved, provider) = (view(), "/users/1/user/auth-provider/config");
        let tokens = expected.pointer_mut(provider).unwrap();
        tokens["id-token"] = saved.pointer(provider).unwrap()["id-token"].clone();
        tokens["refresh-token"] = issuer.refresh_token().into();
        assert_eq!(saved, expected);
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o640
        );
    }
}

#[test]
fn an_oidc_token_that_cannot_be_renewed_or_saved_says_why() {
    let laptop = Laptop::new();
    let issuer = laptop.issuer(Secret::InHeader);
    for (name, value, cause) in [
        ("refresh-token", "revoked", "sign in again"),
        ("refresh-token", "", "no refresh-token"),
        ("idp-certificate-authority-data", "", "cannot renew"),
    ] {
        let mut user = issuer.expired_user();
        user["auth-provider"]["config"][name] = value.into();
        assert_mentions(
            &laptop
                .plan(&laptop.kubeconfig_of(user))
                .run()
                .expect_code(2)
                .stderr,
            &["OIDC", cause],
        );
    }
    assert_eq!(issuer.renewals(), 0);

    let read_only = laptop.kubeconfig_of(issuer.expired_user());
    fs::set_permissions(&read_only, Permissions::from_mode(0o400)).unwrap();
    assert_mentions(
        &laptop.plan(&read_only).run().expect_code(2).stderr,
        &["cannot be saved", "/config"],
    );
}

#[test]
fn the_controller_shares_one_oidc_token_among_its_clients() {
    let laptop = Laptop::new();
    let issuer = laptop.issuer(Secret::None);
    let kubeconfig = laptop.kubeconfig_of(issuer.expired_user());
    laptop.world.settle(
        &laptop
            .world
            .controller()
            .flag("kubeconfig", kubeconfig)
            .start(),
    );
    assert_eq!(issuer.renewals(), 1);
}
