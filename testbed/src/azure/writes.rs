//! Writes through the Tags API: what forbids them, and when they take effect.
//!
//! A write is worked out from the tags that show when it arrives. So one that follows too soon undoes the one before.

use std::collections::HashMap;

use super::{FakeAzure, describe, error};
use crate::rest::{Call, Reply, Request};
use crate::tags::Tags;

/// What forbids a write although the caller's role allows it.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    ReadOnlyLock,
    DenyAssignment,
    DisabledSubscription,
    /// An Azure Policy assignment that forbids this key.
    Policy(&'static str),
}

#[derive(Default)]
pub(super) struct Writes {
    timing: Timing,
    /// The following are all by resource.
    pending: HashMap<String, Pending>,
    obstacles: HashMap<String, Obstacle>,
    spellings: HashMap<String, String>,
}

#[derive(Default)]
enum Timing {
    #[default]
    AtOnce,
    /// The answer is 200 with the old tags.
    Lagging { reads: usize },
    /// The answer is 202.
    Deferred { location: String },
}

struct Pending {
    tags: Tags,
    reads_left: usize,
}

impl FakeAzure {
    /// Answers writes with 202 and this `Location`. Each takes effect just after the next read.
    pub fn defer_writes(&self, location: &str) {
        self.state().cloud.writes.timing = Timing::Deferred {
            location: location.to_owned(),
        };
    }

    /// Answers writes with 200 and the old tags, which that many more reads show too.
    pub fn lag_writes(&self, reads: usize) {
        self.state().cloud.writes.timing = Timing::Lagging { reads };
    }

    /// Lets the writes that lag take effect now, and later ones at once.
    pub fn catch_up(&self) {
        let state = &mut *self.state();
        state.cloud.writes.timing = Timing::AtOnce;
        for (id, pending) in state.cloud.writes.pending.drain() {
            state.account.resources.insert(id, pending.tags);
        }
    }

    pub fn obstruct(&self, id: &str, obstacle: Obstacle) {
        self.state()
            .cloud
            .writes
            .obstacles
            .insert(id.to_lowercase(), obstacle);
    }

    /// The id as the last write spelled it, which is how Azure shows it from then on.
    pub fn spelling(&self, id: &str) -> Option<String> {
        self.state()
            .cloud
            .writes
            .spellings
            .get(&id.to_lowercase())
            .cloned()
    }
}

impl Writes {
    pub fn accept(&mut self, tags: &mut Tags, call: &Call, request: &Request) -> Reply {
        let next = match patched(tags, call) {
            Ok(next) => next,
            Err((code, message)) => return error(400, code, message),
        };
        if let Some(refusal) = self
            .obstacles
            .get(&call.resource)
            .and_then(|obstacle| obstacle.refuse(&next))
        {
            return refusal;
        }
        self.spellings.insert(
            call.resource.clone(),
            request.path[..call.resource.len()].to_owned(),
        );
        let (reads_left, reply) = match &self.timing {
            Timing::AtOnce => {
                *tags = next;
                return describe(tags);
            }
            Timing::Lagging { reads } => (*reads, describe(tags)),
            Timing::Deferred { location } => (
                1,
                Reply::text(202, "")
                    .header("location", location)
                    .header("azure-asyncoperation", location),
            ),
        };
        self.pending.insert(
            call.resource.clone(),
            Pending {
                tags: next,
                reads_left,
            },
        );
        reply
    }

    /// Brings the resource's pending write one read nearer to taking effect.
    pub fn count_read(&mut self, id: &str, tags: &mut Tags) {
        let Some(pending) = self.pending.get_mut(id) else {
            return;
        };
        pending.reads_left = pending.reads_left.saturating_sub(1);
        if pending.reads_left == 0 {
            tags.clone_from(&pending.tags);
            self.pending.remove(id);
        }
    }
}

impl Obstacle {
    /// The answer to a write that would leave `tags`, unless it is allowed.
    fn refuse(self, tags: &Tags) -> Option<Reply> {
        let (status, code, message) = match self {
            Self::ReadOnlyLock => (
                409,
                "ScopeLocked",
                "The scope cannot be written to, because it is locked.",
            ),
            Self::DenyAssignment => (
                403,
                "DenyAssignmentAuthorizationFailed",
                "The client has permission, in vain.",
            ),
            Self::DisabledSubscription => (
                409,
                "ReadOnlyDisabledSubscription",
                "It is marked as read only.",
            ),
            Self::Policy(key) if tags.contains_key(key) => {
                (403, "RequestDisallowedByPolicy", "It was disallowed.")
            }
            Self::Policy(_) => return None,
        };
        Some(error(status, code, message))
    }
}

/// Names ignore case and keep their first spelling. `Delete` takes a tag only if its value matches.
fn patched(current: &Tags, call: &Call) -> Result<Tags, (&'static str, &'static str)> {
    let malformed = ("InvalidRequestContent", "The request content was invalid.");
    let given: Tags =
        serde_json::from_value(call.body["properties"]["tags"].clone()).map_err(|_| malformed)?;
    let operation = call.body["operation"]
        .as_str()
        .filter(|_| !given.is_empty());
    let mut tags = if operation == Some("Replace") {
        Tags::new()
    } else {
        current.clone()
    };
    for (key, value) in &given {
        if key.is_empty()
            || key.chars().count() > 512
            || key.contains(['<', '>', '%', '&', '\\', '?', '/'])
        {
            return Err((
                "InvalidTagNameCharacters",
                "The tag name is empty, too long or has reserved characters.",
            ));
        }
        if value.chars().count() > 256 {
            return Err(("InvalidTagValueLength", "Tag value too large."));
        }
        let is_same = |other: &&String| other.to_lowercase() == key.to_lowercase();
        if given.keys().filter(is_same).count() > 1 {
            return Err(("DuplicateTagNames", "Tag names are case-insensitive."));
        }
        let name = tags.keys().find(is_same).unwrap_or(key).clone();
        match operation {
            Some("Merge" | "Replace") => _ = tags.insert(name, value.clone()),
            Some("Delete") => tags.retain(|other, found| (other, &*found) != (&name, value)),
            _ => return Err(malformed),
        }
    }
    match tags.len() {
        _ if operation.is_none() => Err(malformed),
        ..=50 => Ok(tags),
        _ => Err((
            "InvalidTag",
            "Too many tags specified. Maximum number of tags allowed - '50'.",
        )),
    }
}
