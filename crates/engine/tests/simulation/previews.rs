//! What `preview` says of a claim that does not exist yet is what the engine then writes and warns of.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use pvc_tagger_core::index::{Index, Update, WatchedKind};
use pvc_tagger_core::model::{Object, Reason, StorageClass};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::{Preview, preview};

use crate::cluster::VOLUMES;
use crate::fleet::MINUTE;
use crate::model::{Damage, Place, Source, Tags};
use crate::world::{COLLECTIONS, World, access_point, ebs};

const CASES: u64 = 300;
const PLACES: [Place; 10] = [
    Place::Flag,
    Place::PolicyDefaults,
    Place::Class,
    Place::Namespace,
    Place::OuterOwner,
    Place::Owner,
    Place::StatefulSet,
    Place::Label(0),
    Place::Claim(0),
    Place::Enforced,
];
const KEYS: [&str; 9] = [
    "a",
    "b",
    "c",
    "A",
    "r&d",
    "aws:x",
    "backup",
    "Name",
    "CSIVolumeName",
];
const VALUES: [&str; 7] = [
    "1",
    "2",
    "",
    "R&D",
    "{{ .Namespace }}/{{ .Name }}",
    "{{ .StorageClass }}",
    "{{ .Labels.a }}",
];

fn any_source(rng: &mut Rng, place: Place) -> Source {
    let mut tags = Tags::new();
    for _ in 0..rng.usize(..4) {
        tags.insert(
            KEYS[rng.usize(..KEYS.len())].to_owned(),
            VALUES[rng.usize(..VALUES.len())].to_owned(),
        );
    }
    let mut damage = None;
    match rng.usize(..24) {
        // The program does not start with a flag that it cannot read, and a policy's lists are not text.
        0 if !matches!(place, Place::Flag | Place::PolicyDefaults | Place::Enforced) => {
            damage = Some(Damage::Unreadable);
        }
        1 => damage = Some(Damage::Template("b".to_owned())),
        2 => _ = tags.insert("c".to_owned(), "x".repeat(257)),
        3 => tags.extend((0..55).map(|number| (format!("many{number}"), "1".to_owned()))),
        _ => {}
    }
    Source { tags, damage }
}

/// From the cluster as it was before the claim and its volume were made.
fn preview_of_claim(world: &World, provisioner: &str) -> Preview {
    let mut index = Index::default();
    for watched_kind in COLLECTIONS
        .into_iter()
        .filter(|watched_kind| ![VOLUMES, WatchedKind::Claims].contains(watched_kind))
    {
        for update in world.list(watched_kind) {
            index.apply(update);
        }
    }
    let class = index
        .class("fast")
        .expect("the world has this class")
        .clone();
    index.upsert(Object::Class(Box::new(StorageClass {
        provisioner: provisioner.into(),
        ..class
    })));

    let Update::Upsert(Object::Claim(mut claim)) = world.list(WatchedKind::Claims).remove(0) else {
        panic!("there is no claim")
    };
    (claim.volume_name, claim.is_bound) = (None, false);
    preview(&Planner::new(world.settings()), &index, &claim, None)
}

#[tokio::test(start_paused = true)]
async fn a_preview_is_what_the_engine_writes() {
    let mut reasons_met = BTreeSet::new();
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::new(seed);
        world.model.sources = PLACES
            .into_iter()
            .map(|place| (place, any_source(&mut rng, place)))
            .collect();
        world
            .model
            .ignored
            .extend((rng.usize(..8) == 0).then_some(0));
        world.required.extend(rng.bool().then(|| "c".to_owned()));
        let (resource, provisioner) = if rng.bool() {
            (ebs(0), "ebs.csi.aws.com")
        } else {
            (access_point(0), "efs.csi.aws.com")
        };
        world.add_claim("shop", resource.clone());

        let preview = preview_of_claim(&world, provisioner);
        world.start();
        world.run(MINUTE).await;

        let foreseen: Tags = preview
            .tags
            .iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        assert_eq!(
            foreseen,
            world.cloud.state().tags[&resource],
            "seed {seed}: {:#?}",
            world.model
        );
        // The engine's messages name the volume.
        let [foreseen, warned] = [&preview.problems, &world.warnings].map(|problems| {
            problems
                .iter()
                .map(|problem| (problem.reason, &problem.object, &problem.key))
                .collect::<HashSet<_>>()
        });
        assert_eq!(foreseen, warned, "seed {seed}: {:#?}", world.model);
        reasons_met.extend(preview.problems.iter().map(|problem| problem.reason));
    }
    let possible = [
        Reason::UnreadableTags,
        Reason::TemplateFailed,
        Reason::InvalidTag,
        Reason::ProtectedTag,
        Reason::TagLimitReached,
        Reason::TagOverridden,
        Reason::RequiredTagMissing,
    ];
    assert!(
        reasons_met.is_superset(&possible.into()),
        "the cases met only {reasons_met:?}"
    );
}
