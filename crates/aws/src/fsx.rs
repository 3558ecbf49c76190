//! FSx file systems (Lustre and OpenZFS) and OpenZFS volumes.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use aws_sdk_fsx::Client;
use aws_sdk_fsx::operation::list_tags_for_resource::ListTagsForResourceOutput;
use aws_sdk_fsx::types::Tag;
use lru::LruCache;
use pvc_tagger_cloud::single::SingleDriver;
use pvc_tagger_cloud::{CloudError, ErrorKind, Keys, ListPage, Operation};
use pvc_tagger_core::model::{Kind, ResourceId, StringMap};

use crate::AwsMeter;

const LIST: &str = "fsx:ListTagsForResource";
const TAG: &str = "fsx:TagResource";
const UNTAG: &str = "fsx:UntagResource";
/// The name of the only list, which has all file systems of the account and region.
const FILE_SYSTEMS: &str = "the file systems of the region";
const MAX_ARNS: NonZeroUsize = NonZeroUsize::new(10_000).expect("it is not zero");

pub(super) struct Fsx {
    client: Client,
    meter: AwsMeter,
    kind: Kind,
    /// The tag calls take only ARNs, which hold an account and a parent that the handle lacks.
    arns: Mutex<LruCache<ResourceId, String>>,
}

impl Fsx {
    pub fn new(client: Client, meter: AwsMeter, kind: Kind) -> Self {
        Self {
            client,
            meter,
            kind,
            arns: Mutex::new(LruCache::sparse(MAX_ARNS)),
        }
    }

    fn describe_action(&self) -> &'static str {
        if self.kind == Kind::FsxVolume {
            "fsx:DescribeVolumes"
        } else {
            "fsx:DescribeFileSystems"
        }
    }

    fn arns(&self) -> MutexGuard<'_, LruCache<ResourceId, String>> {
        self.arns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn arn(&self, id: &ResourceId) -> Result<String, CloudError> {
        if let Some(arn) = self.arns().get(id) {
            return Ok(arn.clone());
        }
        let action = self.describe_action();
        self.meter.pace(Operation::Read).await;
        let arn = if self.kind == Kind::FsxVolume {
            let answer = self.meter.aws(
                action,
                self.client
                    .describe_volumes()
                    .volume_ids(id.as_str())
                    .send()
                    .await,
            )?;
            answer
                .volumes
                .into_iter()
                .flatten()
                .find_map(|volume| volume.resource_arn)
        } else {
            let answer = self.meter.aws(
                action,
                self.client
                    .describe_file_systems()
                    .file_system_ids(id.as_str())
                    .send()
                    .await,
            )?;
            answer
                .file_systems
                .into_iter()
                .flatten()
                .find_map(|file_system| file_system.resource_arn)
        };
        let arn =
            arn.ok_or_else(|| CloudError::new(ErrorKind::NotFound, action, "NotFound", ""))?;
        self.arns().put(id.clone(), arn.clone());
        Ok(arn)
    }
}

fn pair(tag: Tag) -> Option<(String, String)> {
    Some((tag.key?, tag.value.unwrap_or_default()))
}

#[async_trait]
impl SingleDriver for Fsx {
    fn actions(&self) -> Vec<(&'static str, Operation)> {
        vec![
            (self.describe_action(), Operation::Read),
            (LIST, Operation::Read),
            (TAG, Operation::Set),
            (UNTAG, Operation::Remove),
        ]
    }

    async fn read(&self, id: &ResourceId) -> Result<StringMap, CloudError> {
        let arn = self.arn(id).await?;
        let pages = self
            .client
            .list_tags_for_resource()
            .resource_arn(arn)
            .into_paginator()
            .send();
        let mut tags = Vec::new();
        let take = |page: ListTagsForResourceOutput| {
            tags.extend(page.tags.into_iter().flatten().filter_map(pair))
        };
        self.meter
            .read_pages(LIST, pages, ListTagsForResourceOutput::next_token, take)
            .await?;
        Ok(tags.into_iter().collect())
    }

    /// `DescribeVolumes` returns no tags, whatever its model says, so volumes have no list.
    fn list_of(&self, _id: &ResourceId) -> Option<String> {
        (self.kind == Kind::FsxFileSystem).then(|| FILE_SYSTEMS.to_owned())
    }

    async fn list(&self, _name: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        let request = self
            .client
            .describe_file_systems()
            .set_next_token(cursor.map(str::to_owned));
        self.meter.pace(Operation::Read).await;
        let page = self
            .meter
            .aws(self.describe_action(), request.send().await)?;
        let mut found = HashMap::new();
        for file_system in page.file_systems.into_iter().flatten() {
            let Some(id) = file_system
                .file_system_id
                .map(|id| ResourceId::new(self.kind, &id))
            else {
                continue;
            };
            if let Some(arn) = file_system.resource_arn {
                self.arns().put(id.clone(), arn);
            }
            // An answer without the field does not say that there are no tags.
            if let Some(tags) = file_system.tags {
                found.insert(
                    id,
                    tags.into_iter()
                        .filter_map(pair)
                        .collect::<StringMap>()
                        .into(),
                );
            }
        }
        Ok(ListPage {
            found,
            next: page.next_token.filter(|token| !token.is_empty()),
        })
    }

    async fn set(&self, id: &ResourceId, tags: &StringMap) -> Result<(), CloudError> {
        let tags = tags
            .iter()
            .map(|(key, value)| Tag::builder().key(key).value(value).build())
            .collect();
        let request = self
            .client
            .tag_resource()
            .resource_arn(self.arn(id).await?)
            .set_tags(Some(tags));
        self.meter.pace(Operation::Set).await;
        self.meter.aws(TAG, request.send().await).map(drop)
    }

    async fn remove(&self, id: &ResourceId, keys: &Keys) -> Result<(), CloudError> {
        let arn = self.arn(id).await?;
        for keys in keys.as_slice().chunks(50) {
            let request = self
                .client
                .untag_resource()
                .resource_arn(&arn)
                .set_tag_keys(Some(keys.to_vec()));
            self.meter.pace(Operation::Remove).await;
            self.meter.aws(UNTAG, request.send().await)?;
        }
        Ok(())
    }
}
