use pvc_tagger_core::model::Service::{Azure, Ec2, Efs, Fsx, Gcp};
use pvc_tagger_core::model::{BadTag, Protection, Refusal};

#[test]
fn gcp_labels_are_rewritten_as_they_always_were() {
    let cases = [
        (
            "Example.org/Owner",
            "example-org_owner",
            "example-org_owner",
        ),
        ("9 lives", "k9-lives", "9-lives"),
        ("a--b__c-_", "a-b_c", "a-b_c"),
        ("me@example.org", "meexample-org", "meexample-org"),
        ("__", "k", ""),
        ("Ñandú", "ñandú", "ñandú"),
        ("שם", "kשם", "שם"),
    ];
    for (text, key, value) in cases {
        assert_eq!(
            (&*Gcp.rewrite_key(text), Gcp.value(text.to_owned())),
            (key, Ok(value.to_owned()))
        );
    }
    assert_eq!(Gcp.rewrite_key(&"é".repeat(40)), "é".repeat(31));
    assert_eq!(Gcp.check_key("?!"), Err(BadTag::NothingLeft));
    assert_eq!(Azure.rewrite_key("a/b<c>%&\\?.D"), "a_b_c_____.D");
}

#[test]
fn aws_limits_count_characters_and_depend_on_the_service() {
    assert_eq!(
        (
            Ec2.check_key(&"é".repeat(128)),
            Ec2.check_key(&"k".repeat(129))
        ),
        (Ok(()), Err(BadTag::KeyTooLong(128)))
    );
    assert!(Ec2.value("é".repeat(256)).is_ok());
    assert_eq!(Ec2.value("v".repeat(257)), Err(BadTag::ValueTooLong(256)));
    assert_eq!(
        (Ec2.check_key("AWS:x"), Ec2.check_key(" ")),
        (Err(BadTag::Reserved), Err(BadTag::EmptyKey))
    );
    assert!(Ec2.value("a, b\n".to_owned()).is_ok());
    assert_eq!(Ec2.value("\u{0}".to_owned()), Err(BadTag::Control('\u{0}')));
    assert_eq!(
        (Efs.value("a,b".to_owned()), Fsx.check_key("R&D")),
        (Err(BadTag::Alphabet(',')), Err(BadTag::Alphabet('&')))
    );
}

#[test]
fn driver_keys_stay_protected_in_any_spelling_and_under_allow_all() {
    let protection = Protection {
        allow_all: true,
        ..Protection::default()
    };
    let keys = [
        (Ec2, "csivolumeNAME"),
        (Ec2, "eks:eks-cluster-name"),
        (Fsx, "SkipFinalBackupOnDeletion"),
        (Gcp, "Cluster.ID.gke.io"),
        (Gcp, "goog.gke.volume"),
        (Azure, "K8s-Azure-Created-By"),
    ];
    for (service, key) in keys {
        assert_eq!(
            protection.may_set(service, key, false),
            Err(Refusal::Driver),
            "{key}"
        );
    }
    assert_eq!(protection.may_set(Ec2, "KeepOnDeletion", true), Ok(()));
}

#[test]
fn a_key_that_was_let_through_is_never_removed_except_name() {
    let protection = Protection {
        allow_all: true,
        allowed: vec!["CSIVolumeName".to_owned()],
        protected: Vec::new(),
    };
    for (key, removable) in [
        ("CSIVolumeName", false),
        ("kubernetes.io/cluster/a", false),
        ("Name", true),
        ("team", true),
    ] {
        assert_eq!(
            (
                protection.may_set(Ec2, key, true),
                protection.may_remove(Ec2, key, true)
            ),
            (Ok(()), removable),
            "{key}"
        );
    }
    assert_eq!(
        Protection::default().may_set(Ec2, "kubernetes.iota", false),
        Err(Refusal::Restricted)
    );
    assert!(!Protection::default().may_remove(Ec2, "Name", true));
}

#[test]
fn protected_globs_bind_tenants_only_and_survive_rewriting() {
    let protection = Protection {
        protected: vec!["Cost.Center".to_owned(), "backup/*-plan*".to_owned()],
        ..Protection::default()
    };
    for (service, key) in [
        (Ec2, "cost.center"),
        (Gcp, "cost-center"),
        (Ec2, "backup/eu-plan"),
        (Azure, "Backup_eu-plan-2"),
        (Gcp, "backup_eu.plan"),
    ] {
        assert_eq!(
            (
                protection.may_set(service, key, true),
                protection.may_set(service, key, false)
            ),
            (Err(Refusal::Protected), Ok(())),
            "{key}"
        );
        assert!(!protection.may_remove(service, key, true));
    }
    assert_eq!(protection.may_set(Ec2, "backup/plan", true), Ok(()));
}
