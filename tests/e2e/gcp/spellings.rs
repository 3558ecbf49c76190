//! Handles that leave out their project or place.

use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, OWNED, csi};
use pvc_tagger_testbed::gcp::{DRIVER, PROJECT, disk_id, id_in};
use pvc_tagger_testbed::rest::Calls;
use pvc_tagger_testbed::tags::{Pairs, tags};
use serde_json::{Value, json};

use super::{Gke, ZONE_LABEL};
use crate::assert_mentions;

const WANTED: Pairs = &[("team", "a")];
const ZONE: &str = "europe-west1-b";

fn in_tree(id: &str) -> Value {
    json!({"gcePersistentDisk": {"pdName": id.rsplit('/').next()}})
}

fn without_zone(id: &str) -> Value {
    csi(DRIVER, &id.replace(ZONE, "UNSPECIFIED"))
}

fn with_affinity(mut source: Value, key: &str, operator: &str, values: &[&str]) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    source["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
    source
}

fn namesake_of(id: &str) -> String {
    id.replace("europe-west1", "us-east1")
}

impl Gke {
    /// A claim of the new disk `id`, which has a namesake in another region.
    fn spec_with_namesake(&self, id: &str, source: impl Fn(&str) -> Value) -> ClaimSpec {
        self.cloud.add(id, &[]);
        self.cloud.add(&namesake_of(id), &[]);
        self.world.spec().source(id, source(id)).tags(WANTED)
    }

    fn assert_only_own_disks_labelled(&self, claims: &[Claim]) {
        for claim in claims {
            assert_eq!(
                self.cloud.tags(&claim.resource),
                tags(WANTED),
                "{}",
                claim.resource
            );
            assert_eq!(
                self.cloud.tags(&namesake_of(&claim.resource)),
                tags(&[]),
                "{}",
                claim.resource
            );
        }
    }
}

#[test]
fn the_topology_tells_the_region_to_search() {
    let gke = Gke::new();
    let zones = [ZONE, "europe-west1-c"];
    let specs = [
        gke.spec_with_namesake(&disk_id(), without_zone)
            .volume_label(ZONE_LABEL, ZONE),
        gke.spec_with_namesake(&disk_id(), in_tree)
            .volume_label("topology.kubernetes.io/region", "europe-west1"),
        gke.spec_with_namesake(&disk_id(), |id| {
            with_affinity(without_zone(id), "topology.gke.io/zone", "In", &[ZONE])
        }),
        gke.spec_with_namesake(&disk_id(), |id| {
            with_affinity(in_tree(id), ZONE_LABEL, "In", &zones)
        }),
        gke.spec_with_namesake(&id_in("regions/europe-west1/disks"), |id| {
            with_affinity(
                csi(DRIVER, &id.replace("europe-west1", "UNSPECIFIED")),
                ZONE_LABEL,
                "In",
                &zones,
            )
        }),
    ];
    let claims = specs.map(|spec| spec.create(&gke.world.api));
    gke.cloud.cut_off("zones/asia-east1-a");
    gke.command(&["apply", "--yes"])
        .flag("gcp-region", "us-east1")
        .run()
        .expect_code(0);
    gke.assert_only_own_disks_labelled(&claims);
}

#[test]
fn the_flag_tells_the_region_where_the_topology_does_not() {
    let gke = Gke::new();
    let specs = [
        gke.spec_with_namesake(&disk_id(), in_tree),
        gke.spec_with_namesake(&disk_id(), |id| {
            with_affinity(without_zone(id), ZONE_LABEL, "NotIn", &["us-east1-b"])
        }),
    ];
    let claims = specs.map(|spec| spec.create(&gke.world.api));
    let apply = gke.command(&["apply", "--yes"]);
    apply
        .clone()
        .flag("gcp-region", "europe-west1")
        .run()
        .expect_code(0);
    gke.assert_only_own_disks_labelled(&claims);
    assert_mentions(
        &apply.flag("gcp-region", ZONE).run().expect_code(2).stderr,
        &["--gcp-region", "a region such as"],
    );
}

#[test]
fn a_namesake_in_another_region_is_not_taken_for_a_disk_that_is_gone() {
    let gke = Gke::new();
    let claim = gke
        .spec_with_namesake(&disk_id(), in_tree)
        .create(&gke.world.api);
    gke.cloud.delete(&claim.resource);
    gke.command(&["apply", "--yes"])
        .flag("gcp-region", "europe-west1")
        .run();
    assert_ne!(gke.cloud.count(&Calls::action("disks.list")), 0);
    assert_eq!(gke.cloud.count(&Calls::writes()), 0);
}

#[test]
fn in_tree_and_csi_volumes_of_one_disk_are_one_resource() {
    let gke = Gke::new();
    let id = disk_id();
    let by_csi = gke.claim_by_handle(&id, &id, &[("team", "a"), ("csi", "1")]);
    let by_label = gke
        .world
        .spec()
        .source(&id, in_tree(&id))
        .volume_label(ZONE_LABEL, ZONE);
    let by_affinity = gke
        .world
        .spec()
        .source(&id, with_affinity(in_tree(&id), ZONE_LABEL, "In", &[ZONE]));
    let in_tree_claims =
        [by_label, by_affinity].map(|spec| spec.tags(WANTED).create(&gke.world.api));
    let plan = gke
        .command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(plan["changes"].as_array().map(Vec::len), Some(1), "{plan}");

    let tagger = gke.controller().start();
    gke.cloud.expect_tags(&id, &[("team", "a"), ("csi", "1")]);
    gke.expect_synced_without_failure(&tagger, 1);
    for claim in in_tree_claims.iter().chain([&by_csi]) {
        assert_eq!(claim.record()["resource"], id);
    }
    by_csi.set_tags(&[]);
    gke.cloud.expect_tags(&id, WANTED);
}

#[test]
fn a_record_of_the_first_release_is_obeyed() {
    let gke = Gke::new();
    let id = disk_id();
    gke.cloud.add(&id, &[("team", "a"), ("env", "prod")]);
    let spelling = id.replace(PROJECT, "UNSPECIFIED");
    let record = json!({"v": 1, "resource": spelling, "keys": {"env": "claim", "team": "claim"}})
        .to_string();
    let spec = gke
        .world
        .spec()
        .source(&id, in_tree(&id))
        .volume_label(ZONE_LABEL, ZONE);
    let claim = spec
        .volume_annotation(OWNED, &record)
        .tags(&[("team", "a"), ("env", "prod")])
        .create(&gke.world.api);
    let tagger = gke.controller().start();
    gke.expect_synced_without_failure(&tagger, 1);
    assert_eq!(
        claim.record()["keys"]["env"],
        json!({"source": "claim", "ours": ["prod"]})
    );
    tagger.stop();

    // With no controller looking on, only the record can tell that the key is ours.
    claim.set_tags(WANTED);
    gke.command(&["apply", "--yes", "--prune"])
        .run()
        .expect_code(0);
    assert_eq!(gke.cloud.tags(&id), tags(WANTED));
    assert_eq!(claim.sources(), json!({"team": "claim"}));
}

#[test]
fn a_snapshot_follows_a_volume_whose_handle_has_gaps() {
    let gke = Gke::new();
    let (disk, snapshot) = (disk_id(), id_in("global/snapshots"));
    let handle = disk
        .replace(PROJECT, "UNSPECIFIED")
        .replace(ZONE, "UNSPECIFIED");
    gke.spec_with_namesake(&disk, |_| csi(DRIVER, &handle))
        .volume_label(ZONE_LABEL, ZONE)
        .create(&gke.world.api);
    gke.cloud.add(&snapshot, &[]);
    gke.world
        .snapshot_content(DRIVER, json!({"volumeHandle": handle}), Some(&snapshot));
    gke.command(&["apply", "--yes", "--tag-snapshots"])
        .run()
        .expect_code(0);
    assert_eq!(gke.cloud.tags(&snapshot), tags(WANTED));
}

#[test]
fn doctor_passes_on_the_advice_for_an_ambiguous_handle() {
    let gke = Gke::new();
    gke.spec_with_namesake(&disk_id(), without_zone)
        .create(&gke.world.api);
    assert_mentions(
        &gke.doctor().run().stdout,
        &["Ambiguous", "Fix: Name the zone"],
    );
}

#[test]
fn a_region_that_is_added_later_needs_no_restart() {
    let gke = Gke::new();
    let claim = gke
        .spec_with_namesake(&disk_id(), without_zone)
        .create(&gke.world.api);
    let tagger = gke.controller().start();
    tagger.expect_log(&["Ambiguous"]);
    gke.world.api.label(
        &claim.volume_path(),
        "topology.kubernetes.io/region",
        Some("europe-west1"),
    );
    gke.cloud.expect_tags(&claim.resource, WANTED);
    gke.assert_only_own_disks_labelled(&[claim]);
}
