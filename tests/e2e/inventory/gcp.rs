//! The inventory and the orphans of a GKE cluster.

use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::gcp::{Compute, DRIVER, disk_id, id_in};
use pvc_tagger_testbed::names::unique_name;
use pvc_tagger_testbed::rest::{Calls, Fault};
use serde_json::json;

use super::{listed, row};
use crate::assert_mentions;
use crate::hosted::Hosted;

/// Adds a disk as the storage driver makes it for the claim shop/data.
fn provision(gke: &Hosted<Compute>, id: &str, cluster: &str, location: &str) {
    gke.cloud.add(
        id,
        &[
            ("goog-k8s-cluster-name", cluster),
            ("goog-k8s-cluster-location", location),
        ],
    );
    let notes = json!({
        "storage.gke.io/created-by": DRIVER,
        "kubernetes.io/created-for/pvc/namespace": "shop",
        "kubernetes.io/created-for/pvc/name": "data",
    });
    gke.cloud.describe_disk(id, &notes.to_string());
}

fn claim(gke: &Hosted<Compute>, id: &str) -> Claim {
    gke.world
        .spec()
        .csi(DRIVER, id)
        .class(Some("premium-rwo"))
        .create(&gke.world.api)
}

#[test]
fn disks_are_priced_by_class_and_grouped_by_the_label_that_a_key_becomes() {
    let (gke, id) = (Hosted::<Compute>::new(), disk_id());
    gke.cloud.add(&id, &[("cost-center", "4711")]);
    gke.cloud.detach_disk(&id, "2024-02-03T20:00:00.000-08:00");
    claim(&gke, &id);
    let inventory = gke.command(&["inventory", "--group-by=Cost Center", "--prices=-"]);
    let report = listed(inventory.stdin("storageClasses: {premium-rwo: {gib: 0.17}}"));
    assert_eq!(
        row(
            &report,
            &id,
            &["type", "gib", "state", "since", "monthlyCost"]
        ),
        json!(["pd-ssd", 20.0, "unused", "2024-02-04", 3.4])
    );
    assert_eq!(report["groups"][0]["tags"], json!({"Cost Center": "4711"}));
}

#[test]
fn an_orphan_is_found_in_any_zone_and_is_no_boot_disk_or_namesakes_disk() {
    let (gke, cluster) = (Hosted::<Compute>::new(), unique_name("cluster"));
    let [named, boot, foreign] = [(); 3].map(|()| disk_id());
    let (orphan, namesakes) = (
        id_in("zones/europe-west1-d/disks"),
        id_in("zones/us-east1-b/disks"),
    );
    provision(&gke, &named, &cluster, "europe-west1");
    provision(&gke, &orphan, &cluster, "europe-west1");
    provision(&gke, &namesakes, &cluster, "us-east1");
    provision(&gke, &foreign, "another", "europe-west1");
    gke.cloud.add(
        &boot,
        &[
            ("goog-k8s-cluster-name", &cluster),
            ("goog-k8s-cluster-location", "europe-west1"),
        ],
    );
    gke.cloud.detach_disk(&orphan, "2024-02-03T04:00:00Z");

    let audit = gke.command(&["audit", "--cluster-name", &cluster, "--output=json"]);
    assert_mentions(
        &audit.run().expect_code(2).stdout,
        &["europe-west1 and us-east1"],
    );

    claim(&gke, &named);
    let findings = audit.run().expect_code(1).json()["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings:#}");
    assert_eq!(
        json!(
            [
                "resource",
                "namespace",
                "claim",
                "gib",
                "since",
                "attachedTo"
            ]
            .map(|field| &findings[0][field])
        ),
        json!([orphan, "shop", "data", 20.0, "2024-02-03", []])
    );

    let inventory = gke.command(&["inventory", "--cluster-name", &cluster]);
    assert_eq!(
        row(&listed(inventory.clone()), &orphan, &["state"]),
        json!(["orphan"])
    );
    gke.cloud
        .inject(Fault::Deny, Calls::action("compute.disks.list"));
    assert_mentions(
        &inventory.run().expect_code(2).stderr,
        &["orphans is unknown", "compute.disks.list"],
    );
}
