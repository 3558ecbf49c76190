//! Which backup plans select a resource.

use pvc_tagger_core::backup::BackupState::{self, Covered, Uncovered, Unknown};
use pvc_tagger_core::backup::{
    ArnPattern, BackupPlans, BackupResource, BackupSelection, BackupType, Comparison,
    LifecyclePolicy, LifecycleTarget, TagCondition,
};
use pvc_tagger_core::model::{Placement, StringMap, Usage};

const VOLUME: &str = "arn:aws:ec2:eu-west-1:111122223333:volume/vol-1";
const ALL_VOLUMES: &str = "arn:aws:ec2:*:*:volume/*";

fn volume(tags: &StringMap) -> BackupResource<'_> {
    let (attachment, placement) = (Usage::InUse, Placement::Zone);
    BackupResource {
        backup_type: BackupType::Ebs,
        arn: VOLUME,
        tags,
        attachment,
        volume_type: Some("gp3"),
        placement,
    }
}

fn pairs(tags: &[(&str, &str)]) -> Vec<(String, String)> {
    tags.iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect()
}

fn selection(resources: &[&str], tags: &[(&str, &str)]) -> BackupSelection {
    let resources = resources.iter().map(|arn| ArnPattern::new(arn)).collect();
    BackupSelection {
        plan: "plan".to_owned(),
        resources,
        tags: pairs(tags),
        ..BackupSelection::default()
    }
}

fn plans(selection: BackupSelection, opted_in: Option<bool>) -> BackupPlans {
    let opted_in = ["EBS", "EFS", "FSx"]
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), opted_in?)))
        .collect();
    BackupPlans {
        selections: vec![selection],
        opted_in,
        ..BackupPlans::default()
    }
}

#[test]
fn resources_and_tags_are_a_union_and_only_a_named_type_needs_no_opt_in() {
    let tags = StringMap::from([("backup", "daily")]);
    type Case<'a> = (&'a [&'a str], &'a [(&'a str, &'a str)], [BackupState; 3]);
    let cases: [Case; 12] = [
        (&["*"], &[], [Covered, Uncovered, Unknown]),
        (&["arn:aws:ec2:*"], &[], [Covered, Uncovered, Unknown]),
        (
            &[],
            &[("a", "1"), ("backup", "daily")],
            [Covered, Uncovered, Unknown],
        ),
        (&[ALL_VOLUMES], &[("backup", "weekly")], [Covered; 3]),
        (&["arn:aws:ec2:::volume/*"], &[], [Covered; 3]),
        (&[VOLUME], &[], [Covered; 3]),
        (
            &["arn:aws:rds:*:*:db:*", "arn:aws:ec2:us-east-1:*:volume/*"],
            &[],
            [Uncovered; 3],
        ),
        (&[], &[("backup", "Daily")], [Uncovered; 3]),
        (&[], &[("aws:ResourceTag/backup", "daily")], [Unknown; 3]),
        (&[], &[], [Unknown; 3]),
        (&["arn:aws:eks:*:*:cluster/prod"], &[], [Unknown; 3]),
        (&["arn:aws:ec2:*:*:instance/*"], &[], [Unknown; 3]),
    ];
    for (resources, listed, expected) in cases {
        let state = |opted_in| {
            plans(selection(resources, listed), opted_in)
                .coverage(&volume(&tags))
                .state()
        };
        assert_eq!(
            [Some(true), Some(false), None].map(state),
            expected,
            "{resources:?} {listed:?}"
        );
    }
    let detached = BackupResource {
        attachment: Usage::Unused { since: None },
        ..volume(&tags)
    };
    assert_eq!(
        plans(selection(&["arn:aws:eks:*"], &[]), Some(true))
            .coverage(&detached)
            .state(),
        Uncovered
    );
    let organisations = BackupSelection {
        is_organisations: true,
        ..selection(&["*"], &[])
    };
    assert_eq!(
        plans(organisations, Some(true))
            .coverage(&volume(&tags))
            .state(),
        Unknown
    );
    let excluding = BackupSelection {
        not_resources: vec![ArnPattern::new(VOLUME)],
        ..selection(&["*"], &[])
    };
    assert_eq!(
        plans(excluding, Some(true))
            .coverage(&volume(&tags))
            .state(),
        Uncovered
    );
}

#[test]
fn a_condition_narrows_a_selection() {
    let tags = StringMap::from([("env", "prod-eu")]);
    for (key, value, comparison, expected) in [
        ("env", "prod-eu", Comparison::Equals, [Covered, Uncovered]),
        ("env", "prod*", Comparison::Equals, [Uncovered, Covered]),
        ("env", "*od-*", Comparison::Like, [Covered, Uncovered]),
        ("tier", "*", Comparison::Like, [Uncovered, Covered]),
        ("env", "prod-e?", Comparison::Like, [Unknown, Unknown]),
    ] {
        let state = |is_negated| {
            let conditions = vec![TagCondition::new(
                &format!("aws:ResourceTag/{key}"),
                value,
                comparison,
                is_negated,
            )];
            plans(
                BackupSelection {
                    conditions,
                    ..selection(&[ALL_VOLUMES], &[])
                },
                None,
            )
            .coverage(&volume(&tags))
            .state()
        };
        assert_eq!([false, true].map(state), expected, "{key} {value}");
    }
}

#[test]
fn lifecycle_policies_go_by_any_one_tag_or_by_their_exclusions() {
    let tags = StringMap::from([("snap", "b")]);
    let by_tags = |tags, placement| LifecycleTarget::Volumes {
        tags: pairs(tags),
        placements: vec![placement],
    };
    let all = |name: &str, tags| LifecycleTarget::AllVolumes {
        except_types: vec![name.to_owned()],
        except_tags: pairs(tags),
    };
    for (target, expected) in [
        (
            by_tags(&[("snap", "a"), ("snap", "b")], Placement::Zone),
            Covered,
        ),
        (by_tags(&[("snap", "*")], Placement::Zone), Uncovered),
        (by_tags(&[("snap", "b")], Placement::Outpost), Uncovered),
        (all("st1", &[("snap", "a")]), Covered),
        (all("gp3", &[]), Uncovered),
        (all("st1", &[("snap", "b")]), Uncovered),
        (LifecycleTarget::Instances, Unknown),
        (LifecycleTarget::MultiZoneVolumes, Uncovered),
    ] {
        let plans = BackupPlans {
            policies: vec![LifecyclePolicy {
                id: "policy-1".to_owned(),
                target,
            }],
            ..BackupPlans::default()
        };
        assert_eq!(
            plans.coverage(&volume(&tags)).state(),
            expected,
            "{plans:?}"
        );
        assert_eq!(
            plans
                .coverage(&BackupResource {
                    backup_type: BackupType::Efs,
                    ..volume(&tags)
                })
                .state(),
            Uncovered
        );
    }
}

#[test]
fn a_tag_is_suggested_only_if_it_would_select_the_volume() {
    let tags = StringMap::from([("backup", "dialy")]);
    let suggested = |opted_in| {
        let plans = plans(selection(&[], &[("backup", "daily")]), Some(opted_in));
        plans
            .wanted_tags(&volume(&tags))
            .iter()
            .map(|wanted| wanted.tags["backup"].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!([true, false].map(suggested), [vec!["daily"], vec![]]);
}
