//! Which annotations are slips, and which are someone else's.

use pvc_tagger_core::model::{
    AnnotationKeys, CopyList, DEFAULT_PREFIX, NearMiss, Reason, StringMap,
};

use crate::scene::{IGNORE, Scene, TAGS, claim};

fn meant(prefix: &str, key: &str) -> Option<String> {
    let found = NearMiss::find(
        &AnnotationKeys::new(prefix),
        &[(key, "a=1")].into(),
        &StringMap::default(),
    );
    found.into_iter().next().map(|miss| miss.meant)
}

#[test]
fn a_slip_is_told_which_key_is_read() {
    let slips = [
        "pvc-tagger.io/tags",
        "pvc-tagger/tags",
        "k8s-pvc-tagger/tag",
        "k8s-pvc-tagger/Tags",
        "k8s-pvc-tagger/tgas",
        "k8s-pvc-tagger/extra-tags",
        "k8s-pvc-tager/tags",
        "k8s-pvc-tagger.io/tags",
        "k8s-pvc-tagger.tags",
        "aws-ebs-tagger/tag",
    ];
    for key in slips {
        assert_eq!(meant(DEFAULT_PREFIX, key).as_deref(), Some(TAGS), "{key}");
    }
    for key in [
        "pvc-tagger/ignore",
        "k8s-pvc-tagger/ignored",
        "k8s-pvc-tagger/skip",
    ] {
        assert_eq!(meant(DEFAULT_PREFIX, key).as_deref(), Some(IGNORE), "{key}");
    }
    assert_eq!(
        meant("example.com", "example.com/tag").as_deref(),
        Some("example.com/tags")
    );
}

#[test]
fn right_keys_and_those_of_other_tools_and_installations_pass() {
    let cases = [
        (DEFAULT_PREFIX, TAGS),
        (DEFAULT_PREFIX, "aws-ebs-tagger/tags"),
        (DEFAULT_PREFIX, "k8s-pvc-tagger/owned"),
        (DEFAULT_PREFIX, "k8s-pvc-tagger/applied"),
        (DEFAULT_PREFIX, "k8s-pvc-tagger-eu/tags"),
        (DEFAULT_PREFIX, "k8s-pvc-tagger2/tags"),
        (DEFAULT_PREFIX, "ad.datadoghq.com/tags"),
        (DEFAULT_PREFIX, "tags"),
        ("team-a", "team-b/tags"),
        ("pvc-tagger", TAGS),
        ("example.com", "example.com/image-tag"),
    ];
    for (prefix, key) in cases {
        assert_eq!(meant(prefix, key), None, "{key} under {prefix}");
    }
}

#[test]
fn the_right_key_among_the_labels_is_a_slip() {
    let found = NearMiss::find(
        &AnnotationKeys::new(DEFAULT_PREFIX),
        &StringMap::default(),
        &[(IGNORE, "true")].into(),
    );
    assert!(
        matches!(&found[..], [miss] if miss.to_string().ends_with("make it an annotation")),
        "{found:?}"
    );
}

#[test]
fn a_slip_costs_no_tags_and_is_not_reported_if_it_is_copied_or_the_claim_is_ignored() {
    const SLIP: &str = "pvc-tagger/tags";
    let mut scene = Scene::ebs([]);
    scene.put(claim("data-db-0", [(TAGS, "a=1"), (SLIP, "b=2")].into()));
    assert_eq!(scene.reasons(), [Reason::MisspeltAnnotation]);
    scene.expect([("a", "1")]);

    scene.settings.copy_annotations = CopyList::Keys([SLIP.to_owned()].into());
    assert_eq!(scene.reasons(), []);

    let mut scene = Scene::ebs([]);
    scene.put(claim("data-db-0", [(IGNORE, ""), (SLIP, "b=2")].into()));
    assert_eq!(scene.reasons(), []);
}
