//! Writes that show late, the spelling of their ids, and what forbids them.

use pvc_tagger_testbed::azure::Obstacle;
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::tags;
use pvc_tagger_testbed::wait;

use super::Aks;

impl Aks {
    /// `Merge` or `Delete` for each write so far.
    fn operations(&self) -> Vec<String> {
        let writes = self.cloud.calls(&Calls::writes());
        writes
            .iter()
            .map(|call| call.body["operation"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    fn expect_more_reads(&self, claim: &Claim, more: usize) {
        let reads = || self.cloud.count(&Calls::reads().to(&claim.resource));
        let before = reads();
        wait::until("more reads", || reads() >= before + more);
    }
}

#[test]
fn a_removal_that_shows_late_takes_one_delete_and_no_warning() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a"), ("old", "1")]);
    let tagger = aks.controller().start();
    aks.cloud
        .expect_tags(&claim.resource, &[("team", "a"), ("old", "1")]);

    aks.cloud.lag_writes(2);
    claim.set_tags(&[("team", "a")]);
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    wait::until("the record to be trimmed", || {
        claim.sources().get("old").is_none()
    });
    aks.expect_synced_without_failure(&tagger, 1);
    assert_eq!(aks.operations(), ["Merge", "Delete"]);
    assert!(
        claim
            .events()
            .iter()
            .all(|event| event.reason != "CloudError"),
        "{:#?}",
        claim.events()
    );
}

#[test]
fn two_quick_edits_lose_no_tag() {
    let aks = Aks::new();
    aks.cloud.lag_writes(3);
    let claim = aks.claim(&[("first", "1")]);
    let tagger = aks.controller().start();
    wait::until("the first write", || !aks.operations().is_empty());
    claim.set_tags(&[("first", "1"), ("second", "2")]);
    aks.cloud
        .expect_tags(&claim.resource, &[("first", "1"), ("second", "2")]);
    aks.expect_synced_without_failure(&tagger, 1);
    assert_eq!(aks.operations(), ["Merge", "Merge"]);
}

#[test]
fn a_write_that_timed_out_unconfirmed_holds_up_the_next_on_its_disk_alone() {
    let aks = Aks::new();
    aks.cloud.lag_writes(usize::MAX);
    let slow = aks.claim(&[("first", "1")]);
    let _tagger = aks.controller().start();
    slow.expect_event("CloudError", &["Unconfirmed", "changes the tag back"]);

    aks.cloud.lag_writes(1);
    slow.set_tags(&[("first", "1"), ("second", "2")]);
    aks.expect_more_reads(&slow, 3);
    let other = aks.claim(&[("team", "a")]);
    aks.cloud.expect_tags(&other.resource, &[("team", "a")]);
    assert_eq!(aks.cloud.count(&Calls::writes().to(&slow.resource)), 1);

    aks.cloud.catch_up();
    aks.cloud
        .expect_tags(&slow.resource, &[("first", "1"), ("second", "2")]);
    assert_eq!(aks.cloud.count(&Calls::writes().to(&slow.resource)), 2);
}

#[test]
fn a_write_whose_answer_was_lost_is_awaited_and_not_repeated() {
    let aks = Aks::new();
    aks.cloud.lag_writes(3);
    aks.cloud.inject_times(Fault::LoseReply, Calls::writes(), 1);
    let claim = aks.claim(&[("team", "a")]);
    let tagger = aks.controller().start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    tagger.expect_metric("resources", &[("state", "synced")], 1);
    assert_eq!(aks.operations(), ["Merge"]);
}

#[test]
fn azure_gets_the_handles_spelling_and_the_record_lower_case() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    let tagger = aks.controller().start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);
    assert_eq!(
        aks.cloud.spelling(&claim.resource).as_ref(),
        Some(&claim.resource)
    );
    assert_eq!(claim.record()["resource"], claim.resource.to_lowercase());
    tagger.stop();

    claim.set_tags(&[]);
    aks.apply();
    assert_eq!(aks.operations(), ["Merge", "Delete"]);
    assert_eq!(
        aks.cloud.spelling(&claim.resource).as_ref(),
        Some(&claim.resource)
    );
}

#[test]
fn what_no_role_would_mend_gets_advice_of_its_own() {
    let aks = Aks::new();
    let wanted = [("team", "a"), ("banned", "1")];
    let cases = [
        (
            Obstacle::ReadOnlyLock,
            "Remove the read-only lock",
            &wanted[..0],
        ),
        (
            Obstacle::DenyAssignment,
            "node resource group lockdown",
            &wanted[..0],
        ),
        (Obstacle::DisabledSubscription, "Reactivate", &wanted[..0]),
        (
            Obstacle::Policy("banned"),
            "Azure Policy assignment",
            &wanted[..1],
        ),
    ];
    let claims = cases.map(|(obstacle, ..)| {
        let claim = aks.claim(&wanted);
        aks.cloud.obstruct(&claim.resource, obstacle);
        claim
    });
    let _tagger = aks.controller().start();
    for (claim, (_, advice, allowed)) in claims.iter().zip(cases) {
        let event = claim.expect_event("CloudAccessDenied", &[advice]);
        assert!(!event.note.contains("Allow "), "{event:?}");
        aks.cloud.expect_tags(&claim.resource, allowed);
    }
    for write in aks.cloud.calls(&Calls::writes().to(&claims[0].resource)) {
        assert_eq!(
            write.body["properties"]["tags"],
            serde_json::json!(tags(&wanted)),
            "a lock is about no one key"
        );
    }
}
