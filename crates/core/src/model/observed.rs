//! What is known of a resource's tags in the cloud, and what is not.

use super::{Service, StringMap};

/// The most keys remembered as exceptions: twice what any resource can hold.
const MAX_EXCEPTIONS: usize = 128;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    tags: StringMap,
    /// Whether the tags were read. Otherwise they are only what we wrote ourselves.
    complete: bool,
    /// Identities missing from `tags` to which the usual conclusion does not apply: they may be present
    /// although the tags were read, or are known to be absent although they were not.
    exceptions: Box<[Box<str>]>,
    /// How many of our tags fit beside the foreign ones, where those cannot be read and the cloud said "full".
    room: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence<'a> {
    Present { key: &'a str, value: &'a str },
    Absent,
    Unknown,
}

impl<'a> Presence<'a> {
    pub fn value(self) -> Option<&'a str> {
        if let Self::Present { value, .. } = self {
            Some(value)
        } else {
            None
        }
    }
}

impl Observed {
    pub fn read(tags: StringMap) -> Self {
        Self {
            tags,
            complete: true,
            ..Self::default()
        }
    }

    /// What is left when reads are forbidden: the tags last seen, and no cloud cache of any others.
    #[must_use]
    pub fn unreadable(self) -> Self {
        if self.complete {
            Self {
                tags: self.tags,
                ..Self::default()
            }
        } else {
            self
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Notes whether the resource is known to hold all the tags that it can.
    pub fn set_full(&mut self, is_full: bool) {
        self.room = self
            .tags
            .len()
            .try_into()
            .ok()
            .filter(|_| is_full && !self.complete);
    }

    /// The most tags that the resource can hold, if `tags` has all that count towards that.
    pub fn room(&self, service: Service) -> Option<usize> {
        if self.complete {
            Some(service.max_tags())
        } else {
            self.room.map(usize::from)
        }
    }

    pub fn tags(&self) -> &StringMap {
        &self.tags
    }

    pub fn presence(&self, service: Service, identity: &str) -> Presence<'_> {
        match self
            .tags
            .iter()
            .find(|(key, _)| service.identity(key) == identity)
        {
            Some((key, value)) => Presence::Present { key, value },
            None if self.complete != self.exceptions.iter().any(|key| **key == *identity) => {
                Presence::Absent
            }
            None => Presence::Unknown,
        }
    }

    pub fn set(&mut self, service: Service, tags: &StringMap) {
        self.drop_keys(service, tags, false);
        self.tags = self.tags.with(tags);
    }

    pub fn removed(&mut self, service: Service, keys: &StringMap) {
        self.drop_keys(service, keys, !self.complete);
    }

    /// A call about these keys got no answer, so it may or may not have happened.
    pub fn unsure_of(&mut self, service: Service, keys: &StringMap) {
        self.drop_keys(service, keys, self.complete);
    }

    fn drop_keys(&mut self, service: Service, keys: &StringMap, exceptional: bool) {
        let identities: Vec<_> = keys.keys().map(|key| service.identity(key)).collect();
        self.tags = self
            .tags
            .filter(|key, _| !identities.contains(&service.identity(key)));
        for identity in &identities {
            self.except(identity, exceptional);
        }
    }

    fn except(&mut self, identity: &str, exceptional: bool) {
        let mut exceptions = std::mem::take(&mut self.exceptions).into_vec();
        exceptions.retain(|key| **key != *identity);
        if exceptional {
            exceptions.drain(..exceptions.len().saturating_sub(MAX_EXCEPTIONS - 1));
            exceptions.push(identity.into());
        }
        self.exceptions = exceptions.into();
    }
}
