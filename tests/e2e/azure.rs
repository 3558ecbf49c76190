//! What is particular to Azure. `contract` has what it shares with the other clouds.

mod certificate;
mod identity;
mod lists;
mod writes;

use pvc_tagger_testbed::azure::{DRIVER, FakeAzure, ResourceManager, disk_id};
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::quota::Quota;
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::{Pairs, tags};
use serde_json::json;

use crate::hosted::Hosted;
use crate::{assert_mentions, offline};

type Aks = Hosted<ResourceManager>;

impl Aks {
    fn claim(&self, wanted: Pairs) -> Claim {
        let id = disk_id();
        self.cloud.add(&id, &[]);
        self.world
            .spec()
            .csi(DRIVER, &id)
            .tags(wanted)
            .create(&self.world.api)
    }

    #[track_caller]
    fn apply(&self) {
        self.command(&["apply", "--yes", "--prune"])
            .run()
            .expect_code(0);
    }
}

#[test]
fn in_tree_disks_are_tagged_and_unmanaged_ones_reported() {
    let aks = Aks::new();
    let in_tree = |uri: &str, kind: &str| {
        let source = json!({"azureDisk": {"diskName": "a", "diskURI": uri, "kind": kind}});
        aks.world
            .spec()
            .source(uri, source)
            .tags(&[("team", "a")])
            .create(&aks.world.api)
    };
    let disk = disk_id();
    aks.cloud.add(&disk, &[]);
    in_tree(
        &disk.replace("resourceGroups/MC_shop", "resourcegroups/mc_SHOP"),
        "Managed",
    );
    let unmanaged = in_tree(&format!("{}/vhds/a.vhd", aks.cloud.url()), "Shared");
    let tagger = aks.controller().start();
    aks.cloud.expect_tags(&disk, &[("team", "a")]);
    unmanaged.expect_event("UnsupportedVolume", &["unmanaged"]);
    tagger.expect_metric(
        "cloud_calls_total",
        &[("action", "tags/write"), ("result", "success")],
        1,
    );
    assert_eq!(
        aks.cloud.count(&Calls::all()),
        aks.cloud.count(&Calls::all().to(&disk))
    );
}

#[test]
fn keys_are_compared_and_removed_ignoring_case() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a"), ("env", "prod")]);
    aks.cloud
        .add(&claim.resource, &[("TEAM", "A"), ("Env", "prod")]);
    aks.command(&["apply", "--yes", "--adopt"])
        .run()
        .expect_code(0);
    assert_eq!(
        aks.cloud.tags(&claim.resource),
        tags(&[("TEAM", "a"), ("Env", "prod")])
    );
    claim.set_tags(&[("Team", "a")]);
    aks.apply();
    assert_eq!(aks.cloud.tags(&claim.resource), tags(&[("TEAM", "a")]));
    let bodies: Vec<_> = aks
        .cloud
        .calls(&Calls::writes())
        .into_iter()
        .map(|call| call.body)
        .collect();
    let merge = json!({"operation": "Merge", "properties": {"tags": {"team": "a"}}});
    assert_eq!(
        bodies,
        [
            merge,
            json!({"operation": "Delete", "properties": {"tags": {"Env": "prod"}}})
        ]
    );
}

#[test]
fn another_programs_edits_neither_get_lost_nor_stop_a_removal() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    aks.cloud
        .race_next_write(&claim.resource, &[("foreign", "1")]);
    aks.apply();
    claim.set_tags(&[]);
    aks.cloud
        .race_next_write(&claim.resource, &[("team", "edited")]);
    aks.apply();
    assert_eq!(aks.cloud.tags(&claim.resource), tags(&[("foreign", "1")]));
}

#[test]
fn a_202_is_awaited_without_visiting_its_location() {
    let (aks, elsewhere) = (Aks::new(), FakeAzure::start());
    aks.cloud
        .defer_writes(&format!("{}/operation", elsewhere.plain_url()));
    let claim = aks.claim(&[("team", "a"), ("old", "1")]);
    aks.apply();
    claim.set_tags(&[("team", "b")]);
    aks.apply();
    assert_eq!(aks.cloud.tags(&claim.resource), tags(&[("team", "b")]));
    assert_eq!(
        (
            aks.cloud.count(&Calls::writes().answered(202)),
            elsewhere.count(&Calls::all())
        ),
        (3, 0)
    );
}

#[test]
fn no_call_is_repeated_before_retry_after() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    aks.cloud.inject_times(Fault::Throttle, Calls::reads(), 1);
    aks.cloud.inject_times(Fault::Throttle, Calls::writes(), 1);
    let tagger = aks.controller().start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    aks.expect_synced_without_failure(&tagger, 1);
    tagger.expect_metric(
        "cloud_calls_total",
        &[("service", "azure"), ("result", "throttled")],
        2,
    );
    assert!(
        aks.cloud
            .calls(&Calls::all())
            .iter()
            .all(|call| !call.too_early)
    );
}

#[test]
fn a_backfill_gets_through_a_bucket_smaller_than_its_burst() {
    let aks = Aks::new();
    aks.cloud.set_write_quota(Quota {
        burst: 3.0,
        per_second: 2.0,
    });
    let claims: Vec<_> = (0..8).map(|_| aks.claim(&[("team", "a")])).collect();
    let _tagger = aks.controller().start();
    for claim in &claims {
        aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    }
    assert_eq!(
        aks.cloud.count(&Calls::writes().answered(200)),
        claims.len()
    );
}

#[test]
fn an_answer_without_properties_is_not_a_disk_without_tags() {
    let aks = Aks::new();
    aks.claim(&[("team", "a")]);
    aks.cloud.inject(Fault::Intercept, Calls::reads());
    assert_mentions(
        &aks.doctor().run().expect_code(1).stdout,
        &["not from Azure"],
    );
}

#[test]
fn render_plan_and_explain_show_the_keys_that_apply_writes_and_removes() {
    let aks = Aks::new();
    let rewritten = [("dom.tld_key", "a/b"), ("R_D_", "<Jane@Example.com>")];
    let claim = aks.claim(&[("dom.tld/key", "a/b"), ("R&D?", "<Jane@Example.com>")]);
    let manifest = aks.world.api.get(&claim.path()).to_string();
    let rendered = aks
        .cloud
        .attach(offline(&["render", "-f", "-", "--output=json"]))
        .stdin(manifest)
        .run();
    assert_eq!(
        rendered.expect_code(0).json()["claims"][0]["tags"],
        json!(tags(&rewritten))
    );
    let plan = aks
        .command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(plan["changes"][0]["set"], json!(tags(&rewritten)));
    let explained = aks
        .command(&["explain", &format!("{}/{}", claim.namespace, claim.name)])
        .run()
        .stdout;
    assert_mentions(&explained, &["dom.tld_key", "R_D_"]);

    aks.apply();
    assert_eq!(aks.cloud.tags(&claim.resource), tags(&rewritten));
    aks.command(&["plan"]).run().expect_code(0);
    claim.set_tags(&[]);
    aks.apply();
    assert_eq!(aks.cloud.tags(&claim.resource), tags(&[]));
}

#[test]
fn doctor_names_a_missing_permission_and_writes_nothing() {
    let aks = Aks::new();
    aks.claim(&[("team", "a")]);
    let healthy = aks.doctor().run().expect_code(0).stdout;
    assert_mentions(
        &healthy,
        &[
            &aks.cloud.url(),
            "managed identity",
            "Microsoft.Resources/tags/write",
        ],
    );
    aks.cloud.inject(Fault::Deny, Calls::reads());
    assert_mentions(
        &aks.doctor().run().expect_code(1).stdout,
        &["allow Microsoft.Resources/tags/read"],
    );
    assert_eq!(aks.cloud.count(&Calls::writes()), 0);
}
