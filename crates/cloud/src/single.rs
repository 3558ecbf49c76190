//! A [`Driver`] for the services whose calls take one resource each, which is all but EC2.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use pvc_tagger_core::model::{ResourceId, StringMap};

use super::{
    Capacity, CloudError, ClusterDisks, Driver, Found, Keys, ListPage, Operation, Permission,
};

#[async_trait]
pub trait SingleDriver: Send + Sync + Sized + 'static {
    const CAPACITY: Capacity = Capacity::ONE_BY_ONE;

    /// The permissions that it uses.
    fn actions(&self) -> Vec<(&'static str, Operation)>;

    /// Those among them that `_sample` needs, and so can be tried on it.
    fn actions_on(&self, _sample: &ResourceId) -> Vec<(&'static str, Operation)> {
        self.actions()
    }

    async fn read(&self, id: &ResourceId) -> Result<StringMap, CloudError>;

    /// As [`read`](Self::read), with whatever else that call shows.
    async fn describe(&self, id: &ResourceId) -> Result<Found, CloudError> {
        self.read(id).await.map(Found::from)
    }

    /// The name of the list that has `_id` among many others, where reading that is cheaper than reading each.
    fn list_of(&self, _id: &ResourceId) -> Option<String> {
        None
    }

    /// One page of a list that [`list_of`](Self::list_of) has named.
    async fn list(&self, _name: &str, _cursor: Option<&str>) -> Result<ListPage, CloudError> {
        Ok(ListPage::default())
    }

    async fn set(&self, id: &ResourceId, tags: &StringMap) -> Result<(), CloudError>;

    async fn remove(&self, id: &ResourceId, keys: &Keys) -> Result<(), CloudError>;

    /// As [`Driver::of_cluster`].
    async fn of_cluster(
        &self,
        _cluster: &str,
        _named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        Ok(ClusterDisks::default())
    }

    fn into_driver(self) -> Arc<dyn Driver> {
        Arc::new(OneByOne(self))
    }
}

struct OneByOne<D>(D);

#[async_trait]
impl<D: SingleDriver> Driver for OneByOne<D> {
    fn capacity(&self) -> Capacity {
        D::CAPACITY
    }

    async fn read(&self, ids: &[ResourceId]) -> Result<HashMap<ResourceId, Found>, CloudError> {
        let mut found = HashMap::new();
        for id in ids {
            found.insert(id.clone(), self.0.describe(id).await?);
        }
        Ok(found)
    }

    fn list_of(&self, id: &ResourceId) -> Option<String> {
        self.0.list_of(id)
    }

    async fn list(&self, name: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        self.0.list(name, cursor).await
    }

    async fn set(&self, ids: &[ResourceId], tags: &StringMap) -> Result<(), CloudError> {
        for id in ids {
            self.0.set(id, tags).await?;
        }
        Ok(())
    }

    async fn remove(&self, ids: &[ResourceId], keys: &Keys) -> Result<(), CloudError> {
        for id in ids {
            self.0.remove(id, keys).await?;
        }
        Ok(())
    }

    async fn of_cluster(
        &self,
        cluster: &str,
        named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        self.0.of_cluster(cluster, named).await
    }

    /// These services have no dry run, so only reading can be tried.
    async fn check(&self, sample: Option<&ResourceId>) -> Vec<Permission> {
        let read = match sample {
            Some(id) => Some(self.0.read(id).await.map(drop)),
            None => None,
        };
        let permission = |(action, needed_for)| {
            let tells = |read: &Result<(), CloudError>| {
                read.as_ref()
                    .err()
                    .is_none_or(|error| error.action == action)
            };
            Permission {
                action,
                needed_for,
                result: read
                    .clone()
                    .filter(|read| needed_for == Operation::Read && tells(read)),
            }
        };
        sample
            .map_or_else(|| self.0.actions(), |id| self.0.actions_on(id))
            .into_iter()
            .map(permission)
            .collect()
    }
}
