//! What every driver must do, whatever its cloud. A new kind of resource joins the list at the end.

mod subject;

use std::time::Duration;

use pvc_tagger_testbed::tags::tags;
use pvc_tagger_testbed::wait;

use self::subject::{Kind, Subject, Trouble};
use crate::assert_mentions;

const FOREIGN: (&str, &str) = ("foreign", "1");

fn adds_changes_repairs_and_removes_only_its_own_tags(kind: Kind) {
    let subject = Subject::new(kind, &[("team", "a"), ("old", "1"), ("empty", "")]);
    subject.add(&[FOREIGN]);
    let tagger = subject.controller().start();
    subject.expect_tags(&[FOREIGN, ("team", "a"), ("old", "1"), ("empty", "")]);
    subject.claim.set_tags(&[("team", "b")]);
    subject.expect_tags(&[FOREIGN, ("team", "b")]);
    tagger.stop();

    let (apply, writes) = (subject.command(&["apply", "--yes"]), subject.writes());
    apply.run().expect_code(0);
    assert_eq!(
        subject.writes(),
        writes,
        "tags that are right are not written again"
    );
    subject.add(&[("team", "drifted")]);
    apply.run().expect_code(0);
    assert_eq!(subject.tags(), tags(&[FOREIGN, ("team", "b")]));
}

fn tells_absence_denial_and_throttling_apart_and_recovers(kind: Kind) {
    let subject = Subject::new(kind, &[("team", "a")]);
    let tagger = subject.controller().start();
    tagger.expect_metric("problems", &[("reason", "ResourceNotFound")], 1);

    subject.spoil_writes(Trouble::Throttle, 1);
    subject.spoil_writes(Trouble::Deny, usize::MAX);
    subject.add(&[]);
    subject.claim.set_tags(&[("team", "b")]);
    tagger.expect_metric("problems", &[("reason", "CloudAccessDenied")], 1);
    // A write to a snapshot's own volume may be under way, and be throttled too.
    let throttled = [("service", subject.service), ("result", "throttled")];
    assert!(tagger.metric("cloud_calls_total", &throttled) >= 1.0);
    assert_eq!(subject.tags(), tags(&[]));

    subject.heal();
    subject.claim.set_tags(&[("team", "c")]);
    subject.expect_tags(&[("team", "c")]);
    tagger.expect_metric(
        "resources",
        &[("service", subject.service), ("state", "failing")],
        0,
    );
}

fn a_write_whose_answer_is_lost_leaves_nothing_behind(kind: Kind) {
    let subject = Subject::new(kind, &[("brief", "1")]);
    subject.add(&[FOREIGN]);
    subject.spoil_writes(Trouble::LoseReply, 1);
    subject.spoil_writes(Trouble::Outage, 1);
    let tagger = subject.controller().start();
    wait::until("the first write", || subject.writes() > 0);
    subject.claim.set_tags(&[("team", "a")]);
    subject.expect_tags(&[FOREIGN, ("team", "a")]);
    tagger.expect_metric(
        "cloud_calls_total",
        &[("service", subject.service), ("result", "error")],
        2,
    );
}

fn fills_the_last_place_and_reports_the_rest(kind: Kind) {
    let subject = Subject::new(kind, &[("a", "1"), ("b", "1")]);
    let limit = if subject.service == "gcp" { 64 } else { 50 };
    (1..limit).for_each(|number| subject.add(&[(&format!("foreign-{number}"), "1")]));
    let mut expected = subject.tags();
    expected.extend(tags(&[("a", "1")]));
    let output = subject.command(&["apply", "--yes"]).run();
    assert_mentions(&output.stdout, &[&limit.to_string()]);
    assert_eq!((subject.tags(), subject.writes()), (expected, 1));
}

fn never_has_two_writes_under_way(kind: Kind) {
    let wanted = [("a", "1"), ("b", "1"), ("c", "1")];
    let subject = Subject::new(kind, &wanted);
    subject.add(&[]);
    subject.set_latency(Duration::from_millis(100));
    // A refusal that might be about any one tag makes the controller try them apart.
    subject.spoil_writes(Trouble::Deny, 1);
    let _tagger = subject.controller().start();
    subject.expect_tags(&wanted);
    subject.claim.set_tags(&[("d", "1")]);
    subject.expect_tags(&[("d", "1")]);
    assert_eq!(
        subject.overlapped(),
        [""; 0],
        "resources that had two writes under way"
    );
}

fn passes_the_write_test_and_is_left_as_it_was(kind: Kind) {
    let subject = Subject::new(kind, &[("team", "a")]);
    subject.add(&[FOREIGN]);
    let claim = format!("{}/{}", subject.claim.namespace, subject.claim.name);
    let doctor = subject.command(&["doctor", "--output=json", "--write-test", &claim]);
    let report = doctor.run().expect_code(0).json();
    assert_eq!(subject.tags(), tags(&[FOREIGN]));
    assert!(subject.writes() >= 3, "a tag is added, changed and removed");

    let checks = report["checks"].as_array().unwrap();
    let of_cloud = checks
        .iter()
        .filter(|check| check["area"] == "cloud" || check["area"] == "write-test");
    for check in of_cloud {
        assert!(check["result"] == "ok" && check["fix"].is_null(), "{check}");
    }
    let is_listed = matches!(
        kind,
        Kind::EfsAccessPoint | Kind::FsxFileSystem | Kind::GcpDisk | Kind::AzureDisk
    );
    let timed = checks.iter().filter(|check| {
        check["detail"]
            .as_str()
            .is_some_and(|text| text.contains("showed after"))
    });
    assert_eq!(timed.count(), if is_listed { 4 } else { 3 }, "{report:#}");
}

/// The write test takes a claim, so it does not apply to snapshots.
macro_rules! write_tests {
    ($($test:ident: $kind:ident,)*) => {
        mod write_test {$(
            #[test]
            fn $test() {
                super::passes_the_write_test_and_is_left_as_it_was(super::Kind::$kind);
            }
        )*}
    };
}

write_tests! {
    ebs_volume: EbsVolume,
    efs_access_point: EfsAccessPoint,
    efs_file_system: EfsFileSystem,
    fsx_file_system: FsxFileSystem,
    fsx_volume: FsxVolume,
    gcp_disk: GcpDisk,
    azure_disk: AzureDisk,
}

macro_rules! contract {
    ($($module:ident: $kind:ident,)*) => {$(
        mod $module {
            contract!(
                @tests $kind,
                adds_changes_repairs_and_removes_only_its_own_tags,
                tells_absence_denial_and_throttling_apart_and_recovers,
                a_write_whose_answer_is_lost_leaves_nothing_behind,
                fills_the_last_place_and_reports_the_rest,
                never_has_two_writes_under_way
            );
        }
    )*};
    (@tests $kind:ident, $($test:ident),*) => {$(
        #[test]
        fn $test() {
            super::$test(super::Kind::$kind);
        }
    )*};
}

contract! {
    ebs_volume: EbsVolume,
    ebs_snapshot: EbsSnapshot,
    efs_access_point: EfsAccessPoint,
    efs_file_system: EfsFileSystem,
    fsx_file_system: FsxFileSystem,
    fsx_volume: FsxVolume,
    gcp_disk: GcpDisk,
    gcp_snapshot: GcpSnapshot,
    gcp_image: GcpImage,
    azure_disk: AzureDisk,
    azure_snapshot: AzureSnapshot,
}
