use pvc_tagger_core::record::{Owned, RecordError, Source, decode, encode};
use pvc_tagger_core::resource::{Kind, ResourceId};

/// A released format. This file never changes; a new version gets a file of its own.
const VERSION_1: &str = include_str!("../fixtures/record-v1.json");

fn volume() -> ResourceId {
    ResourceId::new(Kind::EbsVolume, "vol-0123456789abcdef0")
}

#[test]
fn version_1_opens_whole_and_is_written_back_unchanged() {
    let expected = [
        ("backup", Source::Policy),
        ("cost center", Source::Namespace),
        ("env", Source::Flag),
        ("payer", Source::Enforced),
        ("shard", Source::StatefulSet),
        ("team", Source::Claim),
        ("tier", Source::Class),
    ];
    let owned: Owned = expected.map(|(key, source)| (key.to_owned(), source)).into();
    assert_eq!(decode(VERSION_1, &volume()).as_ref(), Ok(&owned));
    assert_eq!(encode(&owned, &volume()).as_deref(), Some(VERSION_1.trim_end()));
}

#[test]
fn a_record_of_another_resource_owns_nothing() {
    assert_eq!(decode(VERSION_1, &ResourceId::new(Kind::EbsVolume, "vol-1")), Ok(Owned::new()));
    assert_eq!(encode(&Owned::new(), &volume()), None);
}

#[test]
fn a_newer_record_is_told_from_a_damaged_one() {
    assert_eq!(decode(r#"{"v":2,"keys":["any","shape"]}"#, &volume()), Err(RecordError::Newer(2)));
    for text in ["", "[]", r#"{"v":1}"#, &VERSION_1[..40]] {
        assert!(matches!(decode(text, &volume()), Err(RecordError::Damaged(_))), "{text}");
    }
}
