//! Reading a resource group's disks in one list.

use pvc_tagger_testbed::azure::{DRIVER, FakeAzure, LIST, disk_id};
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::tags::Pairs;

use super::Aks;
use crate::assert_mentions;

const FLEET: u32 = 12;
const WANTED: Pairs = &[("team", "a")];

impl Aks {
    /// Claims whose disks have the right tags.
    fn fleet(&self, size: u32) -> Vec<Claim> {
        let claims: Vec<_> = (0..size).map(|_| self.claim(WANTED)).collect();
        for claim in &claims {
            self.cloud.add(&claim.resource, WANTED);
        }
        claims
    }

    fn pages(&self) -> usize {
        self.cloud.count(&Calls::action(LIST))
    }

    fn single_reads(&self) -> usize {
        self.cloud.count(&Calls::action("tags/read"))
    }
}

#[test]
fn right_disks_cost_one_list_for_each_resource_group() {
    let aks = Aks::new();
    aks.fleet(FLEET);
    for _ in 0..FLEET {
        let id = disk_id().replace("MC_shop_westeurope", "Providers");
        aks.cloud.add(&id, WANTED);
        aks.world
            .spec()
            .csi(DRIVER, &id)
            .tags(WANTED)
            .create(&aks.world.api);
    }
    let tagger = aks.controller().start();
    aks.expect_synced_without_failure(&tagger, 2 * FLEET);
    assert_eq!((aks.pages(), aks.cloud.count(&Calls::all())), (2, 2));
}

#[test]
fn a_few_disks_are_read_singly() {
    let aks = Aks::new();
    aks.fleet(3);
    aks.expect_synced_without_failure(&aks.controller().start(), 3);
    assert_eq!((aks.pages(), aks.single_reads()), (0, 3));
}

#[test]
fn a_next_link_gives_its_paging_token_and_is_never_visited() {
    let (aks, elsewhere) = (Aks::new(), FakeAzure::start());
    aks.fleet(2 * FLEET);
    aks.cloud.set_page_size(8);
    for (run, host) in [(1, elsewhere.plain_url()), (2, aks.cloud.url())] {
        aks.cloud
            .point_next_links_at(&format!("{host}/another/path"));
        let tagger = aks.controller().start();
        aks.expect_synced_without_failure(&tagger, 2 * FLEET);
        tagger.stop();
        assert_eq!(
            (aks.pages(), aks.cloud.count(&Calls::all())),
            (3 * run, 3 * run)
        );
    }
    assert_eq!(elsewhere.count(&Calls::all()), 0);
}

#[test]
fn a_disk_that_the_list_lacks_or_shows_wrong_is_read_before_anything_is_concluded() {
    let aks = Aks::new();
    let fleet = aks.fleet(FLEET);
    let (repaired, drifted, deleted) = (&fleet[0], &fleet[1], &fleet[2]);
    aks.cloud.add(&repaired.resource, &[("team", "wrong")]);
    aks.cloud.add(&drifted.resource, &[("team", "wrong")]);
    aks.cloud.delete(&deleted.resource);
    aks.cloud.freeze_lists();
    aks.cloud.add(&repaired.resource, WANTED);
    let unlisted = aks.claim(WANTED);

    let tagger = aks.controller().start();
    deleted.expect_event("ResourceNotFound", &[]);
    aks.cloud.expect_tags(&drifted.resource, WANTED);
    aks.cloud.expect_tags(&unlisted.resource, WANTED);
    tagger.expect_metric("resources", &[("state", "synced")], FLEET);
    assert_eq!(aks.cloud.count(&Calls::writes()), 2);
    assert_eq!(aks.cloud.count(&Calls::reads().to(&repaired.resource)), 1);
    assert_eq!(aks.cloud.count(&Calls::all().to(&fleet[3].resource)), 0);
}

#[test]
fn a_role_that_may_not_list_still_works() {
    let aks = Aks::new();
    aks.cloud.inject(Fault::Deny, Calls::action(LIST));
    let fleet = aks.fleet(FLEET);
    aks.cloud.add(&fleet[0].resource, &[("team", "wrong")]);
    let tagger = aks.controller().start();
    aks.cloud.expect_tags(&fleet[0].resource, WANTED);
    aks.expect_synced_without_failure(&tagger, FLEET);
    assert_eq!((aks.pages(), aks.cloud.count(&Calls::writes())), (1, 1));
    assert_eq!(
        tagger.metric("degraded", &[("capability", "cloud_read")]),
        0.0
    );
}

#[test]
fn a_list_that_never_answers_is_given_up_for_single_reads() {
    let aks = Aks::new();
    aks.cloud.inject(Fault::Outage, Calls::action(LIST));
    aks.fleet(FLEET);
    aks.command(&["plan"]).run().expect_code(0);
    assert_eq!((aks.pages(), aks.single_reads()), (3, FLEET as usize));
}

#[test]
fn doctor_notes_a_list_that_answers_without_the_disks() {
    let aks = Aks::new();
    aks.cloud.freeze_lists();
    aks.fleet(1);
    let expected = [
        "note         list Azure disks in bulk",
        "allow Microsoft.Compute/disks/read",
    ];
    assert_mentions(&aks.doctor().run().stdout, &expected);

    aks.cloud.freeze_lists();
    assert_mentions(
        &aks.doctor().run().stdout,
        &["ok           list Azure disks in bulk"],
    );
}

#[test]
fn doctor_notes_a_denied_list() {
    let aks = Aks::new();
    aks.fleet(1);
    assert_mentions(
        &aks.doctor().run().expect_code(0).stdout,
        &["ok           list Azure disks"],
    );
    aks.cloud.inject(Fault::Deny, Calls::action(LIST));
    assert_mentions(
        &aks.doctor().run().expect_code(0).stdout,
        &["note         list Azure disks", LIST],
    );
}
