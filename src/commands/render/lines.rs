//! Finds the line of a manifest that a problem is about.

use std::convert::Infallible;

use pvc_tagger_core::model::{AnnotationKeys, NearMiss, Reason, StringMap};
use pvc_tagger_core::preview;

use crate::commands::manifests::{Node, Place};
use crate::output::ReportedProblem;
use crate::output::render::PlacedProblem;

/// The few lines of one object that can be at fault.
pub struct Lines {
    /// Where the object starts.
    pub start: Place,
    /// The tags annotation's key and line.
    tags: Option<(Box<str>, u64)>,
    /// The near misses, or a policy's tags. Of equal keys the last counts.
    keys: Vec<(Box<str>, u64)>,
}

/// Annotations and labels, with the mappings that they were read from.
pub struct WrittenMetadata<'a> {
    pub annotations: (&'a StringMap, Option<Node<'a>>),
    pub labels: (&'a StringMap, Option<Node<'a>>),
}

impl Lines {
    pub fn of_annotations(
        start: Place,
        written: &WrittenMetadata<'_>,
        keys: &AnnotationKeys,
    ) -> Self {
        let WrittenMetadata {
            annotations,
            labels,
        } = written;
        let find =
            |mapping: Option<Node>, key: &str| Some((key.into(), mapping?.get(&[key])?.line()));
        let near_misses = NearMiss::find(keys, annotations.0, labels.0).into_iter();
        Self {
            start,
            tags: keys
                .tags(annotations.0)
                .and_then(|(key, _)| find(annotations.1, key)),
            keys: near_misses
                .filter_map(|miss| {
                    find(
                        if miss.is_label {
                            labels.1
                        } else {
                            annotations.1
                        },
                        &miss.written,
                    )
                })
                .collect(),
        }
    }

    pub fn of_policy(start: Place, policy: Node<'_>) -> Self {
        let lists = ["rename", "rules", "fallbacks", "defaults", "enforced"]
            .into_iter()
            .filter_map(|list| policy.get(&["spec", list]));
        let mut keys: Vec<(Box<str>, u64)> = lists
            .flat_map(Node::fields)
            .map(|(key, value)| (key.into(), value.line()))
            .collect();
        if let Some(removed) = policy
            .get(&["spec", "remove"])
            .filter(|list| list.is_list())
        {
            let Ok(()) = removed.try_for_each_item(|item| {
                keys.extend(item.text().map(|key| (key.into(), item.line())));
                Ok::<(), Infallible>(())
            });
        }
        Self {
            start,
            tags: None,
            keys,
        }
    }

    /// The line of `key`, else that of the tags annotation if the message cites it, else the object's first.
    pub fn place_of(&self, key: Option<&str>, message: &str) -> Place {
        let of_key = self.keys.iter().rfind(|(known, _)| Some(&**known) == key);
        let of_tags = self
            .tags
            .as_ref()
            .filter(|(annotation, _)| message.contains(&**annotation));
        self.start.at(of_key
            .or(of_tags)
            .map_or(self.start.line, |(_, line)| *line))
    }
}

/// Something wrong that was found without a claim.
pub struct PlacedMistake {
    pub reason: Reason,
    /// `Kind/name`.
    pub object: String,
    pub key: Option<String>,
    pub message: String,
    pub place: Place,
}

impl PlacedMistake {
    pub fn new(found: preview::Mistake, object: String, lines: &Lines) -> Self {
        let place = lines.place_of(found.key.as_deref(), &found.message);
        Self {
            reason: found.reason,
            object,
            key: found.key,
            message: found.message,
            place,
        }
    }

    pub fn placed(&self) -> PlacedProblem {
        let mut problem = ReportedProblem::new(self.reason, self.message.clone());
        problem.object = Some(self.object.clone());
        problem.key.clone_from(&self.key);
        PlacedProblem {
            problem,
            file: self.place.file.clone(),
            line: self.place.line,
        }
    }
}
