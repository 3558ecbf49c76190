//! Reaching AWS: the credential chain and proxies.

use std::fs;
use std::path::Path;

use axum::Router;
use axum::routing::get;
use http::HeaderMap;
use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::http::Server;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::port::Port;
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::wait::PATIENCE;
use serde_json::json;

use crate::{assert_mentions, world};

fn without_keys(world: &World) -> Launch {
    world
        .controller()
        .without_env("AWS_ACCESS_KEY_ID")
        .without_env("AWS_SECRET_ACCESS_KEY")
}

#[test]
fn keys_come_from_a_named_profile() {
    let (world, dir) = (world(), scratch_dir());
    let file = dir.path().join("credentials");
    fs::write(
        &file,
        "[tagger]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n",
    )
    .unwrap();
    world.settle(
        &without_keys(&world)
            .env("AWS_SHARED_CREDENTIALS_FILE", &file)
            .env("AWS_PROFILE", "tagger")
            .start(),
    );
    assert_eq!(world.aws.count(&Calls::writes().by("from-profile")), 1);
}

/// `apply`, with no credentials but those of the default profile, which has `setting`.
fn apply_with_profile(world: &World, dir: &Path, setting: &str) -> Launch {
    let config = dir.join("config");
    fs::write(&config, format!("[default]\n{setting}\n")).unwrap();
    let apply = world
        .command(&["apply", "--yes"])
        .env("AWS_CONFIG_FILE", config)
        .env("PATH", "/usr/bin:/bin");
    apply
        .without_env("AWS_ACCESS_KEY_ID")
        .without_env("AWS_SECRET_ACCESS_KEY")
}

#[test]
fn a_slow_credential_process_runs_once_for_all_services() {
    let (world, dir) = (world(), scratch_dir());
    world.claim(&[("a", "1")]);
    world.bind(
        world
            .spec()
            .access_point(&aws_id("fsap"))
            .tags(&[("a", "1")]),
    );
    let (script, runs) = (dir.path().join("helper"), dir.path().join("runs"));
    let keys = json!({"Version": 1, "AccessKeyId": "from-process", "SecretAccessKey": "secret"});
    // Longer than any other source of credentials is given.
    fs::write(
        &script,
        format!("echo ran >> '{}'\nsleep 9\necho '{keys}'\n", runs.display()),
    )
    .unwrap();
    let apply = apply_with_profile(
        &world,
        dir.path(),
        &format!("credential_process = sh {}", script.display()),
    );
    assert_mentions(
        &apply.run_within(PATIENCE * 2).expect_code(0).stderr,
        &["waiting for", "credential_process"],
    );
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
    assert_eq!(world.aws.count(&Calls::writes().by("from-process")), 2);
}

#[test]
fn keys_come_from_aws_login() {
    const SESSION: &str = "arn:aws:iam::111122223333:user/admin";
    const SHA256_OF_SESSION: &str =
        "70c1a7686b6d0363ae5c34a6cf67ec63a41ac761448d908284af63a70d5f5cb7";
    let (world, dir) = (world(), scratch_dir());
    world.claim(&[("a", "1")]);
    let apply = apply_with_profile(&world, dir.path(), &format!("login_session = {SESSION}"))
        .env("AWS_LOGIN_CACHE_DIRECTORY", dir.path());
    assert_mentions(&apply.run().expect_code(2).stderr, &["run `aws login`"]);

    let keys = json!({
        "accessKeyId": "from-login",
        "secretAccessKey": "secret",
        "sessionToken": "token",
        "accountId": "111122223333",
        "expiresAt": "2200-01-01T00:00:00Z",
    });
    let session = json!({"accessToken": keys, "refreshToken": "unused", "clientId": "unused", "dpopKey": "unused"});
    fs::write(
        dir.path().join(format!("{SHA256_OF_SESSION}.json")),
        session.to_string(),
    )
    .unwrap();
    apply.run().expect_code(0);
    assert_eq!(world.aws.count(&Calls::writes().by("from-login")), 1);
}

#[test]
fn keys_come_from_pod_identity_and_stay_out_of_the_log() {
    let (world, dir) = (world(), scratch_dir());
    let token_file = dir.path().join("token");
    fs::write(&token_file, "pod-token").unwrap();
    let issue = |headers: HeaderMap| async move {
        assert_eq!(headers["authorization"], "pod-token");
        let keys = json!({
            "AccessKeyId": "from-agent",
            "SecretAccessKey": "hidden-key",
            "Token": "hidden-token",
            "Expiration": "2200-01-01T00:00:00Z",
        });
        keys.to_string()
    };
    let agent = Server::start(Router::new().route("/v1/credentials", get(issue)));
    let tagger = without_keys(&world)
        .env(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            format!("{}/v1/credentials", agent.url()),
        )
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token_file)
        .env("DEBUG", "true")
        .start();
    world.settle(&tagger);
    assert_eq!(world.aws.count(&Calls::writes().by("from-agent")), 1);
    assert!(!tagger.log().contains("hidden-") && !tagger.log().contains("pod-token"));
}

#[test]
fn cloud_calls_go_through_a_proxy_unless_it_is_excepted() {
    let world = world();
    let closed = Port::reserve();
    let nowhere = format!("http://127.0.0.1:{closed}");
    // The fake ignores a request's host, so it can stand in for the proxy.
    let proxied = world
        .controller()
        .aws(&nowhere)
        .env("HTTP_PROXY", world.aws.url())
        .start();
    world.settle(&proxied);
    proxied.stop();

    let excepted = world
        .controller()
        .env("HTTP_PROXY", &nowhere)
        .env("HTTPS_PROXY", &nowhere);
    world.settle(&excepted.env("NO_PROXY", "127.0.0.1").start());
}
