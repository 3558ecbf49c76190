//! What the dispatcher asks of each cloud service. A driver says what it knows, so that the queue need not guess:
//! how much fits in a call, and through [`CloudError`], what a failure is about.

use std::collections::HashMap;

use async_trait::async_trait;
use pvc_tagger_core::model::{ResourceId, StringMap, Usage};

use super::snapshots::Snapshot;
use super::{CloudError, ClusterDisks, Disk, Operation};

/// Tag calls for one kind of resource. A call succeeds or fails as a whole, and may be repeated.
#[async_trait]
pub trait Driver: Send + Sync {
    fn capacity(&self) -> Capacity;

    /// Those of the resources that exist.
    async fn read(&self, ids: &[ResourceId]) -> Result<HashMap<ResourceId, Found>, CloudError>;

    /// The name of the list that has `_id` among many others, where reading that is cheaper than reading each.
    fn list_of(&self, _id: &ResourceId) -> Option<String> {
        None
    }

    /// One page of a list that [`list_of`](Self::list_of) has named.
    async fn list(&self, _name: &str, _cursor: Option<&str>) -> Result<ListPage, CloudError> {
        Ok(ListPage::default())
    }

    /// Adds or overwrites `tags`, and leaves all others alone.
    async fn set(&self, ids: &[ResourceId], tags: &StringMap) -> Result<(), CloudError>;

    /// An absent key is no error.
    async fn remove(&self, ids: &[ResourceId], keys: &Keys) -> Result<(), CloudError>;

    /// The account's own snapshots of `_volumes`, where this is the driver of snapshots that can be searched for.
    async fn snapshots_of(&self, _volumes: &[ResourceId]) -> Result<Vec<Snapshot>, CloudError> {
        Ok(Vec::new())
    }

    /// Tries each permission without changing anything, on `sample` where one is needed.
    async fn check(&self, sample: Option<&ResourceId>) -> Vec<Permission>;

    /// Tries the permission to set `_tags` without changing anything, where the service has a dry run.
    async fn check_setting(&self, _tags: &StringMap) -> Option<Permission> {
        None
    }

    /// The disks that are marked as belonging to `_cluster`, where a convention for that exists. Those that are
    /// `_named` by its PVs tell where to look.
    async fn of_cluster(
        &self,
        _cluster: &str,
        _named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        Ok(ClusterDisks::default())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// How many resources fit in a call.
    pub read_batch: usize,
    pub write_batch: usize,
    /// Whether a list may be older than a single read would be.
    pub lists_lag: bool,
}

impl Capacity {
    pub const ONE_BY_ONE: Self = Self {
        read_batch: 1,
        write_batch: 1,
        lists_lag: false,
    };

    pub(super) fn batch(self, operation: Operation) -> usize {
        if operation == Operation::Read {
            self.read_batch
        } else {
            self.write_batch
        }
    }
}

/// What a read shows of one resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    pub tags: StringMap,
    /// Whether it is attached to a machine. Only the reads of disks tell.
    pub attachment: Usage,
    pub disk: Disk,
}

impl From<StringMap> for Found {
    fn from(tags: StringMap) -> Self {
        Self {
            tags,
            ..Self::default()
        }
    }
}

#[derive(Debug, Default)]
pub struct ListPage {
    pub found: HashMap<ResourceId, Found>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// At least one key. To EC2, a `DeleteTags` without keys means "delete every tag".
#[derive(Clone, Debug)]
pub struct Keys {
    names: Vec<String>,
    only_values: StringMap,
}

impl Keys {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let names: Vec<String> = keys.into_iter().map(str::to_owned).collect();
        (!names.is_empty()).then_some(Self {
            names,
            only_values: StringMap::default(),
        })
    }

    /// Each key is to go only if it has the value that `tags` give it. Only EC2 is asked for that.
    #[must_use]
    pub fn only_with(self, tags: &StringMap) -> Self {
        Self {
            only_values: tags.clone(),
            ..self
        }
    }

    pub fn only_value(&self, key: &str) -> Option<&str> {
        self.only_values.get(key)
    }

    pub fn as_slice(&self) -> &[String] {
        &self.names
    }
}

/// What `doctor` learnt about one cloud permission.
#[derive(Debug)]
pub struct Permission {
    /// As it is spelled in a policy or role.
    pub action: &'static str,
    pub needed_for: Operation,
    /// `None` if it cannot be tried without changing something, or without a resource to try it on.
    pub result: Option<Result<(), CloudError>>,
}
