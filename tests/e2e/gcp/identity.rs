//! Tokens, the default project, and the way to the API.

use std::time::Duration;

use pvc_tagger_testbed::gcp::{FakeGcp, PROJECT, disk_id};
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::tags;
use pvc_tagger_testbed::wait;

use super::Gke;
use crate::assert_mentions;

#[test]
fn the_project_comes_from_the_flag_the_environment_the_key_or_the_metadata_server() {
    let gke = Gke::new();
    let id = disk_id();
    gke.claim_by_handle(&id, &id.replace(PROJECT, "UNSPECIFIED"), &[("team", "a")]);
    let plain = gke.command(&["apply", "--yes"]);
    let with_key = gke.cloud.with_key_file(plain.clone(), "of-key");
    let with_variable = with_key.clone().env("GOOGLE_CLOUD_PROJECT", "of-variable");
    let with_flag = with_variable
        .clone()
        .flag("gcp-project", "example.com:of-flag");
    for (launch, project) in [
        (plain, PROJECT),
        (with_key, "of-key"),
        (with_variable, "of-variable"),
        (with_flag, "example.com:of-flag"),
    ] {
        let disk = id.replace(PROJECT, project);
        gke.cloud.add(&disk, &[]);
        launch.run().expect_code(0);
        assert_eq!(gke.cloud.tags(&disk), tags(&[("team", "a")]), "{project}");
    }
    assert_eq!(gke.cloud.tokens_issued(), 1, "a key signs its own tokens");
}

#[test]
fn an_empty_key_file_variable_is_as_good_as_none() {
    let gke = Gke::new();
    gke.claim(&[("team", "a")]);
    let doctor = gke.doctor().env("GOOGLE_APPLICATION_CREDENTIALS", "");
    doctor.run().expect_code(0);
    assert_eq!(gke.cloud.tokens_issued(), 1);

    // This stops only the metadata server.
    gke.cloud.refuse_sign_in();
    gke.cloud.with_gcloud_login(doctor).run().expect_code(0);
    assert_eq!(gke.cloud.tokens_issued(), 2);
}

#[test]
fn the_universe_domain_gives_the_endpoint_unless_the_flag_does() {
    let gke = Gke::new();
    let doctor = gke
        .doctor()
        .env("GOOGLE_CLOUD_UNIVERSE_DOMAIN", "universe.invalid");
    assert_mentions(&doctor.run().expect_code(0).stdout, &[&gke.cloud.url()]);

    // Without volumes no call is made, and the proxy would refuse one.
    let proxy = gke.cloud.proxy();
    let doctor = doctor
        .env("HTTPS_PROXY", format!("http://{}", proxy.address()))
        .env("NO_PROXY", "127.0.0.1");
    let doctor = doctor.without_flag("gcp-endpoint");
    assert_mentions(
        &doctor.run().expect_code(0).stdout,
        &["https://compute.universe.invalid"],
    );
    let mistaken = doctor
        .env("GOOGLE_CLOUD_UNIVERSE_DOMAIN", "https://universe.invalid")
        .run();
    assert_mentions(
        &mistaken.expect_code(1).stdout,
        &["GOOGLE_CLOUD_UNIVERSE_DOMAIN", "not a domain"],
    );
}

#[test]
fn a_token_is_replaced_before_it_expires() {
    let gke = Gke::new();
    // Google's library asks again four minutes ahead.
    gke.cloud.set_token_lifetime(Duration::from_secs(242));
    let claim = gke.claim(&[("team", "a")]);
    let _tagger = gke.controller().start();
    wait::until("the second token to have been replaced", || {
        gke.cloud.tokens_issued() > 2
    });
    gke.cloud.expire_tokens(1);
    claim.set_tags(&[("team", "b")]);
    gke.cloud.expect_tags(&claim.resource, &[("team", "b")]);
    assert_eq!(gke.cloud.count(&Calls::all().answered(401)), 0);
}

#[test]
fn a_revoked_token_is_replaced_without_a_failure() {
    let gke = Gke::new();
    let claim = gke.claim(&[("team", "a")]);
    let tagger = gke.controller().start();
    gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    gke.cloud.expire_tokens(1);
    claim.set_tags(&[("team", "b")]);
    gke.cloud.expect_tags(&claim.resource, &[("team", "b")]);
    gke.expect_synced_without_failure(&tagger, 1);
    assert_eq!(
        (
            gke.cloud.count(&Calls::all().answered(401)),
            gke.cloud.tokens_issued()
        ),
        (1, 2)
    );
}

#[test]
fn a_refused_sign_in_is_reported_and_heals_without_a_restart() {
    let gke = Gke::new();
    let claim = gke.claim(&[("team", "a")]);
    gke.cloud.refuse_sign_in();
    let tagger = gke.controller().start();
    claim.expect_event(
        "CloudAccessDenied",
        &[
            "cannot get a token",
            "metadata server",
            "Unable to generate",
        ],
    );
    tagger.expect_metric("driver_up", &[("service", "gcp")], 0);
    assert_eq!(gke.cloud.count(&Calls::all()), 0);

    gke.cloud.heal();
    gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    tagger.expect_metric("driver_up", &[("service", "gcp")], 1);
}

#[test]
fn doctor_names_a_bad_setting() {
    let gke = Gke::new();
    let key = gke.cloud.file("broken.json", "{");
    let broken = gke.doctor().env("GOOGLE_APPLICATION_CREDENTIALS", key);
    assert_mentions(
        &broken.run().expect_code(1).stdout,
        &["cannot get a token", "broken.json"],
    );
    assert_mentions(
        &gke.doctor()
            .flag("gcp-project", "a/b")
            .run()
            .expect_code(1)
            .stdout,
        &["not a GCP project"],
    );
    let other_scheme = gke
        .doctor()
        .flag("gcp-endpoint", gke.cloud.url().replace("https", "ftp"));
    assert_mentions(
        &other_scheme.run().expect_code(1).stdout,
        &["must start with https://"],
    );
}

#[test]
fn a_redirect_is_not_followed() {
    let (gke, elsewhere) = (Gke::new(), FakeGcp::start());
    gke.claim(&[("team", "a")]);
    gke.cloud
        .inject(Fault::Redirect(elsewhere.plain_url()), Calls::all());
    assert_mentions(&gke.doctor().run().expect_code(1).stdout, &["HTTP 307"]);
    assert_eq!(elsewhere.count(&Calls::all()), 0);
}

#[test]
fn only_a_trusted_certificate_gets_a_token() {
    let (gke, untrusted) = (Gke::new(), FakeGcp::start());
    gke.claim(&[("team", "a")]);
    assert_mentions(
        &gke.doctor()
            .flag("gcp-endpoint", untrusted.url())
            .run()
            .expect_code(1)
            .stdout,
        &["certificate"],
    );
    assert_eq!(untrusted.count(&Calls::all()), 0);
}

#[test]
fn the_proxy_settings_apply() {
    let gke = Gke::new();
    gke.claim(&[("team", "a")]);
    let proxy = gke.cloud.proxy();
    let doctor = gke
        .doctor()
        .env("HTTPS_PROXY", format!("http://{}", proxy.address()));
    doctor
        .clone()
        .env("NO_PROXY", "127.0.0.1")
        .run()
        .expect_code(0);
    assert_eq!(proxy.connections(), 0);
    // The API server, which the proxy refuses to reach, must stay out of it.
    let by_name = gke.cloud.url().replace("127.0.0.1", "localhost");
    doctor
        .env("NO_PROXY", "127.0.0.1")
        .flag("gcp-endpoint", by_name)
        .run()
        .expect_code(0);
    assert_eq!(proxy.connections(), 1);
}
