//! Reaching AWS: the credential chain and proxies.

use std::fs;

use axum::Router;
use axum::routing::get;
use http::HeaderMap;
use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::http::Server;
use pvc_tagger_testbed::port::Port;
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::json;

use crate::world;

fn without_keys(world: &World) -> Launch {
    world.controller().without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY")
}

#[test]
fn keys_come_from_a_named_profile() {
    let (world, dir) = (world(), scratch_dir());
    let file = dir.path().join("credentials");
    fs::write(&file, "[tagger]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n").unwrap();
    world.settle(&without_keys(&world).env("AWS_SHARED_CREDENTIALS_FILE", &file).env("AWS_PROFILE", "tagger").start());
    assert_eq!(world.aws.count(&Calls::writes().by("from-profile")), 1);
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
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/v1/credentials", agent.url()))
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
    let proxied = world.controller().aws(&nowhere).env("HTTP_PROXY", world.aws.url()).start();
    world.settle(&proxied);
    proxied.stop();

    let excepted = world.controller().env("HTTP_PROXY", &nowhere).env("HTTPS_PROXY", &nowhere);
    world.settle(&excepted.env("NO_PROXY", "127.0.0.1").start());
}
