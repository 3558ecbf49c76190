//! Says what changed: one log line for each claim, and an Event for each claim or for the edit that reached them all.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;
use pvc_tagger_core::model::{ObjectRef, ResourceId, StringMap, quoted};
use pvc_tagger_core::plan::{Change, ChangeKind, to_set};
use pvc_tagger_engine::WrittenChanges;
use serde::Serialize;
use tokio::time::Instant;

/// How many different changes a summary lists.
const MAX_LISTED: usize = 8;
const REPAIRS_IN_A_FIGHT: u8 = 3;
const FIGHT_WINDOW: Duration = Duration::from_secs(24 * 3600);
const MAX_REPEATED_DRIFT: NonZeroUsize = NonZeroUsize::new(20_000).expect("it is not zero");

pub fn log(written: &WrittenChanges, message: &str) {
    let set = json(&to_set(&written.changes));
    let removed = json(&written.removed().collect::<Vec<_>>());
    let (changes, cause) = (json(&written.changes), written.cause.to_string());
    let names = written
        .claim_refs
        .iter()
        .map(|claim_ref| (&*claim_ref.claim.namespace, &*claim_ref.claim.name));
    for (namespace, pvc) in names.chain(written.claim_refs.is_empty().then_some(("", ""))) {
        tracing::info!(
            namespace,
            pvc,
            resource = written.resource.as_str(),
            set,
            removed,
            json.changes = changes,
            cause,
            "{message}"
        );
    }
}

pub fn log_adoption(resource: &ResourceId, claim: &ObjectRef, tags: &StringMap) {
    tracing::info!(
        namespace = &*claim.namespace,
        pvc = &*claim.name,
        resource = resource.as_str(),
        json.adopted = json(tags),
        "Adopted tags; they are removed once no source names them"
    );
}

/// The Warning for a repair of an enforced or protected key.
pub fn repair_warning(resource: &ResourceId, change: &Change) -> String {
    let found = change.from.as_deref().map_or_else(
        || "removed".to_owned(),
        |from| format!("changed to {}", quoted(from)),
    );
    format!(
        "Tag {} of {resource} had been {found} by someone else, and is {} again, as {} sets it.",
        quoted(&change.key),
        quoted(change.to.as_deref().unwrap_or_default()),
        change.source
    )
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("tags and their changes serialise")
}

/// The note of a claim's Event.
pub fn note(written: &WrittenChanges) -> String {
    let describe = |change: &Change| {
        let new = change
            .to
            .as_ref()
            .map_or_else(|| change.key.clone(), |to| format!("{}={to}", change.key));
        change
            .from
            .as_ref()
            .map_or(new.clone(), |from| format!("{new} (was {})", quoted(from)))
    };
    let verbs = [
        ("set", &[ChangeKind::Added, ChangeKind::Changed][..]),
        ("gave back", &[ChangeKind::Restored]),
        ("removed", &[ChangeKind::Removed]),
    ];
    let mut parts = Vec::new();
    for (verb, kinds) in verbs {
        let list: Vec<_> = written
            .changes
            .iter()
            .filter(|change| kinds.contains(&change.kind))
            .map(describe)
            .collect();
        if !list.is_empty() {
            parts.push(format!("{verb} {}", list.join(", ")));
        }
    }
    format!("Tagged {}: {}", written.resource, parts.join("; "))
}

/// What each bulk change has done so far, by its rollout's serial number.
#[derive(Default)]
pub struct Summaries(HashMap<u64, Summary>);

#[derive(Default)]
struct Summary {
    resources: usize,
    /// How often each key changed in each way, with the first such change as an example.
    changes: BTreeMap<(ChangeKind, String), (usize, Change)>,
    unlisted: usize,
}

impl Summaries {
    pub fn add(&mut self, rollout: u64, changes: &[Change]) {
        let summary = self.0.entry(rollout).or_default();
        summary.resources += 1;
        for change in changes {
            let key = (change.kind, change.key.clone());
            if summary.changes.len() < MAX_LISTED || summary.changes.contains_key(&key) {
                summary
                    .changes
                    .entry(key)
                    .or_insert_with(|| (0, change.clone()))
                    .0 += 1;
            } else {
                summary.unlisted += 1;
            }
        }
    }

    /// The note of the rollout's Event, if it changed anything.
    pub fn finish(&mut self, rollout: u64) -> Option<String> {
        let Summary {
            resources,
            changes,
            unlisted,
        } = self.0.remove(&rollout)?;
        let shown = |value: &Option<String>| {
            value
                .as_deref()
                .map_or_else(|| "nothing".to_owned(), quoted)
        };
        let describe = |(
            count,
            Change {
                kind,
                key,
                from,
                to,
                ..
            },
        ): &(usize, Change)| {
            format!(
                "{} {} on {count} (first from {} to {})",
                kind.name(),
                quoted(key),
                shown(from),
                shown(to)
            )
        };
        let mut parts: Vec<String> = changes.values().map(describe).collect();
        if unlisted > 0 {
            parts.push(format!("{unlisted} more tags"));
        }
        Some(format!(
            "Changed the tags of {resources} resources: {}.",
            parts.join("; ")
        ))
    }
}

/// How often each key of each resource has been put back, and when last.
pub struct RepeatedDrift(LruCache<(ResourceId, String), (u8, Instant)>);

impl Default for RepeatedDrift {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_REPEATED_DRIFT))
    }
}

impl RepeatedDrift {
    /// Notes a repair. Returns a Warning's message, once, when repairs have become a fight.
    pub fn repaired(&mut self, resource: &ResourceId, change: &Change) -> Option<String> {
        let now = Instant::now();
        let (repairs, last) = self
            .0
            .get_or_insert_mut((resource.clone(), change.key.clone()), || (0, now));
        *repairs = if now > *last + FIGHT_WINDOW {
            1
        } else {
            repairs.saturating_add(1)
        };
        *last = now;
        let theirs = change.from.as_deref().map_or_else(
            || "removing it".to_owned(),
            |from| format!("to {}", quoted(from)),
        );
        (*repairs == REPAIRS_IN_A_FIGHT).then(|| {
            format!(
                "Someone else keeps changing the tag {} of {resource} back ({theirs}), and it has been put right \
                 {REPAIRS_IN_A_FIGHT} times. Give the key one owner: the other tool, or {}.",
                quoted(&change.key),
                change.source
            )
        })
    }
}
