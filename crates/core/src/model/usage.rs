//! Whether a volume is in use, as its claim, its PersistentVolume and the cloud tell it.

/// The tag that holds the day since which a bound volume has not been used.
pub const UNUSED_SINCE: &str = "pvc-tagger-unused-since";
/// The tag that holds the day on which a volume lost its claim.
pub const RELEASED_SINCE: &str = "pvc-tagger-released-since";

pub fn is_idle_tag(key: &str) -> bool {
    [UNUSED_SINCE, RELEASED_SINCE]
        .iter()
        .any(|mark| key.eq_ignore_ascii_case(mark))
}

/// Where a disk is kept, as far as that bears on its price and its backups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// In one ordinary zone of a region.
    #[default]
    Zone,
    MultiZone,
    LocalZone,
    Outpost,
    /// In a pool of capacity that is paid for as a whole.
    Pool,
}

/// Whether a volume is used, by a claim's `Unused` condition, or the cloud's attachment state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Usage {
    #[default]
    Unknown,
    InUse,
    Unused {
        /// Seconds since the epoch. EC2 keeps no such time.
        since: Option<i64>,
    },
}

impl Usage {
    /// What the conditions of all its `claims` say together. A shared resource is unused only since its last user left.
    pub fn of_all(claims: impl IntoIterator<Item = Self>) -> Self {
        claims
            .into_iter()
            .reduce(Self::shared_with)
            .unwrap_or_default()
    }

    fn shared_with(self, other: Self) -> Self {
        match (self, other) {
            (Self::InUse, _) | (_, Self::InUse) => Self::InUse,
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Unused { since: one }, Self::Unused { since: other }) => Self::Unused {
                since: one.zip(other).map(|(one, other)| one.max(other)),
            },
        }
    }
}

/// What a PersistentVolume that has lost its claim still says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Released {
    /// Seconds since the epoch, where Kubernetes records them.
    pub since: Option<i64>,
    /// Empty when it has none.
    pub storage_class: Box<str>,
    /// Whether its reclaim policy keeps the storage.
    pub is_retained: bool,
}
