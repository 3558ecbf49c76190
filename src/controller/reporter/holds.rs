//! Tells people of holds.

use pvc_tagger_core::hold::{HeldChange, HoldEvent};
use pvc_tagger_core::model::{ObjectKind, Reason, quoted};

use crate::cluster::events::{Notice, Topic};

/// Logs what happened to a hold, and returns its Event.
pub fn tell(hold_event: HoldEvent) -> Notice {
    let what = |held: &HeldChange| {
        format!(
            "The change of {} on {} volumes",
            quoted(&held.key),
            held.volumes
        )
    };
    let (topic, note, held, object) = match hold_event {
        HoldEvent::Held(held, object) => {
            let shown = |value: &Option<String>| {
                value
                    .as_deref()
                    .map_or_else(|| "nothing".to_owned(), quoted)
            };
            // Whoever may read the Event must not learn another namespace's value from it.
            let own_namespace = if object.kind == ObjectKind::Namespace {
                &object.name
            } else {
                &object.namespace
            };
            let example = held
                .samples
                .iter()
                .find(|sample| *sample.namespace == **own_namespace)
                .map(|first| format!(", as from {} to {},", shown(&first.from), shown(&first.to)));
            let note = format!(
                "{}{} is held. Put its source right, or run: pvc-tagger approve {}",
                what(&held),
                example.unwrap_or_default(),
                held.id
            );
            (Topic::Warning(Reason::ChangeHeld), note, held, object)
        }
        HoldEvent::Approved(held, object) => (
            Topic::ChangeApproved,
            format!("{} was approved.", what(&held)),
            held,
            object,
        ),
        HoldEvent::Ended(held, object) => (
            Topic::Resolved,
            format!(
                "{} is no longer wanted, so its hold has ended.",
                what(&held)
            ),
            held,
            object,
        ),
    };
    let HeldChange {
        id,
        key,
        volumes,
        cause,
        ..
    } = held;
    if matches!(topic, Topic::Warning(_)) {
        tracing::warn!(
            id,
            key,
            volumes,
            cause,
            reason = Reason::ChangeHeld.name(),
            "{note}"
        );
    } else {
        tracing::info!(id, key, volumes, cause, "{note}");
    }
    Notice {
        object,
        topic,
        note,
    }
}
