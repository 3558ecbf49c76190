//! Reading in bulk, and writing on the strength of an earlier read.

use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::gcp::{PROJECT, id_in};
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::{Pairs, tags};
use pvc_tagger_testbed::wait;

use super::Gke;

const WANTED: Pairs = &[("team", "a")];
/// Enough to be worth a list.
const MANY: usize = 10;

impl Gke {
    /// Claims of disks in `place`, whose handles call the project `project`.
    fn many_claims(&self, place: &str, project: &str) -> Vec<Claim> {
        let claim = |_| {
            let id = id_in(&format!("{place}/disks"));
            self.claim_by_handle(&id, &id.replace(PROJECT, project), WANTED)
        };
        (0..MANY).map(claim).collect()
    }

    fn many_right_claims(&self, place: &str, project: &str) -> Vec<Claim> {
        let claims = self.many_claims(place, project);
        for claim in &claims {
            self.cloud.add(&claim.resource, WANTED);
        }
        claims
    }

    fn lists_and_gets(&self) -> (usize, usize) {
        (
            self.cloud.count(&Calls::action("disks.list")),
            self.cloud.count(&Calls::action("disks.get")),
        )
    }

    fn actions_on(&self, id: &str) -> Vec<(&'static str, u16)> {
        self.cloud
            .calls(&Calls::all().to(id))
            .iter()
            .map(|call| (call.action, call.status))
            .collect()
    }
}

#[test]
fn right_disks_cost_one_call_for_each_500_in_their_zone_or_region() {
    let gke = Gke::new();
    // These sort before the claims' disks, which are then on the third page.
    for number in 0..1000 {
        gke.cloud.add(
            &format!("projects/{PROJECT}/zones/europe-west1-b/disks/node-{number}"),
            &[],
        );
    }
    gke.many_right_claims("zones/europe-west1-b", PROJECT);
    gke.many_right_claims("zones/europe-west1-c", "UNSPECIFIED");
    gke.many_right_claims("regions/europe-west1", PROJECT);
    let tagger = gke.controller().start();
    gke.expect_synced_without_failure(&tagger, 30);
    assert_eq!(gke.lists_and_gets(), (3 + 1 + 1, 0));
    assert_eq!(gke.cloud.count(&Calls::writes()), 0);
}

#[test]
fn disks_are_listed_although_the_project_was_unknown_at_start_up() {
    let gke = Gke::new();
    gke.many_right_claims("zones/europe-west1-b", "UNSPECIFIED");
    gke.cloud.refuse_project_once();
    let tagger = gke.controller().start();
    tagger.expect_log(&["names no project", "--gcp-project"]);
    gke.expect_synced_without_failure(&tagger, 10);
    assert_eq!(gke.lists_and_gets(), (1, 0));
}

#[test]
fn a_disk_that_the_list_lacks_is_read_singly() {
    let gke = Gke::new();
    let claims = gke.many_right_claims("zones/europe-west1-b", PROJECT);
    gke.cloud.delete(&claims[0].resource);
    let tagger = gke.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 9);
    wait::until("a read of the missing disk", || {
        !gke.actions_on(&claims[0].resource).is_empty()
    });
    assert_eq!(
        gke.actions_on(&claims[0].resource)[0],
        ("compute.disks.get", 404)
    );
    assert_eq!(
        gke.cloud.count(&Calls::action("disks.get").answered(200)),
        0
    );
}

#[test]
fn a_role_that_cannot_list_reads_singly() {
    let gke = Gke::new();
    gke.many_right_claims("zones/europe-west1-b", PROJECT);
    gke.cloud.inject(Fault::Deny, Calls::action("disks.list"));
    let tagger = gke.controller().start();
    gke.expect_synced_without_failure(&tagger, 10);
    assert_eq!(gke.lists_and_gets(), (1, MANY));
    assert!(
        gke.world
            .api
            .events(&gke.world.namespace)
            .iter()
            .all(|event| !event.warning)
    );
}

#[test]
fn a_first_write_reuses_the_fingerprint_of_a_single_read() {
    let gke = Gke::new();
    let claim = gke.claim(WANTED);
    let tagger = gke.controller().start();
    gke.expect_synced_without_failure(&tagger, 1);
    let expected = [
        ("compute.disks.get", 200),
        ("compute.disks.setLabels", 200),
        ("compute.zoneOperations.get", 200),
    ];
    assert_eq!(gke.actions_on(&claim.resource)[..3], expected);
    assert_eq!(gke.cloud.count(&Calls::action("disks.list")), 0);
}

#[test]
fn a_first_write_reuses_the_fingerprint_of_a_list_unless_it_is_stale() {
    let gke = Gke::new();
    let claims = gke.many_claims("zones/europe-west1-b", PROJECT);
    gke.cloud
        .race_next_write(&claims[0].resource, &[("other", "1")]);
    let tagger = gke.controller().start();
    gke.expect_synced_without_failure(&tagger, 10);
    for claim in &claims[1..] {
        assert_eq!(
            gke.actions_on(&claim.resource)[0],
            ("compute.disks.setLabels", 200)
        );
        assert_eq!(gke.cloud.tags(&claim.resource), tags(WANTED));
    }
    let expected = [
        ("compute.disks.setLabels", 412),
        ("compute.disks.get", 200),
        ("compute.disks.setLabels", 200),
    ];
    assert_eq!(gke.actions_on(&claims[0].resource)[..3], expected);
    assert_eq!(
        gke.cloud.tags(&claims[0].resource),
        tags(&[("team", "a"), ("other", "1")])
    );
}
