//! What is particular to GCP. `contract` has what it shares with the other clouds.

mod identity;
mod lists;
mod spellings;

use pvc_tagger_testbed::cluster::{Claim, csi};
use pvc_tagger_testbed::gcp::{Compute, DRIVER, PROJECT, disk_id, id_in};
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::{Pairs, tags};
use serde_json::json;

use crate::hosted::Hosted;
use crate::{assert_mentions, offline};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

type Gke = Hosted<Compute>;

impl Gke {
    /// With k8s-pvc-tagger's role.
    fn without_operations() -> Self {
        let gke = Self::new();
        gke.cloud
            .inject(Fault::Deny, Calls::action("Operations.get"));
        gke
    }

    fn claim(&self, wanted: Pairs) -> Claim {
        let id = disk_id();
        self.claim_by_handle(&id, &id, wanted)
    }

    fn claim_by_handle(&self, id: &str, handle: &str, wanted: Pairs) -> Claim {
        self.cloud.add(id, &[]);
        self.world
            .spec()
            .source(id, csi(DRIVER, handle))
            .tags(wanted)
            .create(&self.world.api)
    }
}

#[test]
fn disks_are_labelled_in_every_spelling_and_searched_for_once() {
    let gke = Gke::new();
    let (zonal, regional) = ("zones/europe-west1-b", "regions/europe-west1");
    let by_handle = [
        (regional, "", ""),
        (zonal, PROJECT, "UNSPECIFIED"),
        (zonal, "europe-west1-b", "UNSPECIFIED"),
        (regional, "europe-west1", "UNSPECIFIED"),
    ];
    let mut claims = Vec::from(by_handle.map(|(place, known, written)| {
        let id = id_in(&format!("{place}/disks"));
        gke.claim_by_handle(&id, &id.replace(known, written), &[("team", "a")])
    }));
    let in_tree = [
        (zonal, Some("europe-west1-b")),
        (regional, Some("europe-west1-b__europe-west1-c")),
        (zonal, None),
    ];
    for (place, zones) in in_tree {
        let id = id_in(&format!("{place}/disks"));
        gke.cloud.add(&id, &[]);
        let spec = gke.world.spec().source(
            &id,
            json!({"gcePersistentDisk": {"pdName": id.rsplit('/').next()}}),
        );
        let spec = zones
            .into_iter()
            .fold(spec, |spec, zones| spec.volume_label(ZONE_LABEL, zones));
        claims.push(spec.tags(&[("team", "a")]).create(&gke.world.api));
    }
    let tagger = gke.controller().start();
    for claim in &claims {
        gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    }
    for claim in &claims {
        claim.set_tags(&[]);
    }
    for claim in &claims {
        gke.cloud.expect_tags(&claim.resource, &[]);
    }
    gke.expect_synced_without_failure(&tagger, 7);
    assert_eq!(
        gke.cloud.count(&Calls::action("disks.list")),
        3 * 2,
        "two pages for each disk without a place"
    );
    assert_eq!(gke.cloud.tokens_issued(), 1);
}

#[test]
fn a_name_in_two_zones_is_reported_until_one_is_left() {
    let gke = Gke::new();
    let id = disk_id();
    let namesake = id.replace("west1-b", "west1-c");
    gke.cloud.add(&namesake, &[]);
    let claim = gke.claim_by_handle(
        &id,
        &id.replace("europe-west1-b", "UNSPECIFIED"),
        &[("team", "a")],
    );
    let _tagger = gke.controller().start();
    claim.expect_event("CloudError", &["europe-west1-b", "europe-west1-c"]);
    assert_eq!(gke.cloud.count(&Calls::writes()), 0);

    gke.cloud.delete(&namesake);
    gke.cloud.expect_tags(&id, &[("team", "a")]);
}

#[test]
fn a_label_that_another_program_adds_meanwhile_survives() {
    for gke in [Gke::new(), Gke::without_operations()] {
        let claim = gke.claim(&[("team", "a")]);
        gke.cloud
            .race_next_write(&claim.resource, &[("before", "1")]);
        gke.cloud.overtake_next_operation(&[("during", "1")]);
        let tagger = gke.controller().start();
        gke.cloud.expect_tags(
            &claim.resource,
            &[("team", "a"), ("before", "1"), ("during", "1")],
        );
        gke.expect_synced_without_failure(&tagger, 1);
        let statuses: Vec<_> = gke
            .cloud
            .calls(&Calls::writes())
            .iter()
            .map(|call| call.status)
            .collect();
        assert_eq!(statuses, [412, 200, 200]);
    }
}

#[test]
fn an_operation_that_ends_in_error_is_a_failure() {
    let gke = Gke::new();
    let claim = gke.claim(&[("team", "a")]);
    gke.cloud.fail_next_operation(400, "INVALID_USAGE");
    let tagger = gke.controller().start();
    claim.expect_event("CloudError", &["compute.disks.setLabels", "INVALID_USAGE"]);
    gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    tagger.expect_metric("actions_total", &[("status", "error")], 1);
}

#[test]
fn a_role_that_cannot_read_operations_costs_one_denied_call() {
    let gke = Gke::without_operations();
    let claims: Vec<_> = (0..8).map(|_| gke.claim(&[("team", "a")])).collect();
    let tagger = gke.controller().start();
    for claim in &claims {
        gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    }
    claims[0].set_tags(&[]);
    gke.cloud.expect_tags(&claims[0].resource, &[]);
    gke.expect_synced_without_failure(&tagger, 8);
    assert_eq!(gke.cloud.count(&Calls::all().answered(403)), 1);
    assert_eq!(
        (
            tagger.metric("degraded", &[]),
            tagger.metric("driver_up", &[("service", "gcp")])
        ),
        (0.0, 1.0)
    );
    assert!(
        gke.world
            .api
            .events(&gke.world.namespace)
            .iter()
            .all(|event| !event.warning)
    );
    let requests = u32::try_from(gke.cloud.count(&Calls::all())).unwrap();
    tagger.expect_metric("cloud_calls_total", &[("service", "gcp")], requests);
    gke.doctor().run().expect_code(0);
}

#[test]
fn a_failed_operation_that_cannot_be_read_is_not_taken_for_success() {
    let gke = Gke::without_operations();
    let claim = gke.claim(&[("team", "a")]);
    gke.cloud.fail_next_operation(400, "INVALID_USAGE");
    let tagger = gke.controller().start();
    gke.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    tagger.expect_log(&["Unconfirmed", "compute.zoneOperations.get"]);
}

#[test]
fn an_answer_without_a_fingerprint_is_not_a_disk_without_labels() {
    let gke = Gke::new();
    gke.claim(&[("team", "a")]);
    gke.cloud.inject(Fault::Intercept, Calls::reads());
    let output = gke.command(&["apply", "--yes"]).run();
    assert_ne!(output.code, 0);
    assert_mentions(
        &format!("{}{}", output.stdout, output.stderr),
        &["not from GCP"],
    );
    assert_eq!(gke.cloud.count(&Calls::writes()), 0);
}

#[test]
fn render_plan_and_explain_show_the_labels_that_apply_writes() {
    let gke = Gke::new();
    let written = [
        ("dom.tld/key", "Jane@Example.com"),
        ("Cost Center", "R&D"),
        ("123-app", "日本"),
    ];
    let rewritten = [
        ("dom-tld_key", "janeexample-com"),
        ("cost-center", "rd"),
        ("k123-app", "日本"),
    ];
    let claim = gke.claim(&written);
    let manifest = gke.world.api.get(&claim.path()).to_string();
    let rendered = gke
        .cloud
        .attach(offline(&["render", "-f", "-", "--output=json"]))
        .stdin(manifest)
        .run();
    assert_eq!(
        rendered.expect_code(0).json()["claims"][0]["tags"],
        json!(tags(&rewritten))
    );
    let plan = gke
        .command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(plan["changes"][0]["set"], json!(tags(&rewritten)));
    let explained = gke
        .command(&["explain", &format!("{}/{}", claim.namespace, claim.name)])
        .run()
        .stdout;
    assert_mentions(
        &explained,
        &["dom-tld_key", "janeexample-com", "cost-center", "k123-app"],
    );

    gke.command(&["apply", "--yes"]).run().expect_code(0);
    assert_eq!(gke.cloud.tags(&claim.resource), tags(&rewritten));
    claim.set_tags(&[
        ("DOM.tld/key", "Jane@Example.com"),
        ("cost-center", "rd"),
        written[2],
    ]);
    gke.command(&["plan"]).run().expect_code(0);
}

#[test]
fn doctor_names_a_missing_permission_and_writes_nothing() {
    let gke = Gke::new();
    gke.claim(&[("team", "a")]);
    assert_mentions(
        &gke.doctor().run().expect_code(0).stdout,
        &[&gke.cloud.url(), "compute.disks.setLabels"],
    );
    gke.cloud.inject(Fault::Deny, Calls::reads());
    assert_mentions(
        &gke.doctor().run().expect_code(1).stdout,
        &["allow compute.disks.get"],
    );
    assert_eq!(gke.cloud.count(&Calls::writes()), 0);
}

#[test]
fn doctor_tries_the_permissions_that_images_and_searches_need() {
    let gke = Gke::new();
    let (disk, image) = (disk_id(), id_in("global/images"));
    let handle = disk.replace("europe-west1-b", "UNSPECIFIED");
    gke.claim_by_handle(&disk, &handle, &[("team", "a")]);
    gke.cloud.add(&image, &[]);
    gke.world
        .snapshot_content(DRIVER, json!({"volumeHandle": handle}), Some(&image));
    gke.cloud.inject(Fault::Deny, Calls::reads());
    let text = gke
        .doctor()
        .arg("--tag-snapshots")
        .run()
        .expect_code(1)
        .stdout;
    assert_mentions(
        &text,
        &["allow compute.disks.list", "allow compute.images.get"],
    );
}

#[test]
fn doctor_notes_a_denied_list() {
    let gke = Gke::new();
    gke.claim(&[]);
    assert_mentions(
        &gke.doctor().run().expect_code(0).stdout,
        &["ok           list GCP disks"],
    );
    gke.cloud.inject(Fault::Deny, Calls::action("disks.list"));
    assert_mentions(
        &gke.doctor().run().expect_code(0).stdout,
        &["note         list GCP disks", "compute.disks.list"],
    );
}
