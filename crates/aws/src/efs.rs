//! EFS access points and file systems.

use async_trait::async_trait;
use aws_sdk_efs::Client;
use aws_sdk_efs::operation::list_tags_for_resource::ListTagsForResourceOutput;
use aws_sdk_efs::types::{AccessPointDescription, LifeCycleState, Tag};
use pvc_tagger_cloud::single::SingleDriver;
use pvc_tagger_cloud::{CloudError, Keys, ListPage, Operation};
use pvc_tagger_core::model::{Kind, Locator, ResourceId, StringMap};

use crate::AwsMeter;

const DESCRIBE: &str = "elasticfilesystem:DescribeAccessPoints";
const LIST: &str = "elasticfilesystem:ListTagsForResource";
const TAG: &str = "elasticfilesystem:TagResource";
const UNTAG: &str = "elasticfilesystem:UntagResource";

pub(super) struct Efs {
    client: Client,
    meter: AwsMeter,
}

impl Efs {
    pub fn new(client: Client, meter: AwsMeter) -> Self {
        Self { client, meter }
    }
}

/// `None` leaves the access point to a read of its own, which tells an absent one from an untagged one.
fn entry(access_point: AccessPointDescription) -> Option<(ResourceId, StringMap)> {
    if access_point.life_cycle_state == Some(LifeCycleState::Deleted) {
        return None;
    }
    let tags = access_point
        .tags?
        .into_iter()
        .map(|tag| (tag.key, tag.value));
    Some((
        ResourceId::new(Kind::EfsAccessPoint, &access_point.access_point_id?),
        tags.collect(),
    ))
}

#[async_trait]
impl SingleDriver for Efs {
    fn actions(&self) -> Vec<(&'static str, Operation)> {
        vec![
            (LIST, Operation::Read),
            (TAG, Operation::Set),
            (UNTAG, Operation::Remove),
        ]
    }

    async fn read(&self, id: &ResourceId) -> Result<StringMap, CloudError> {
        let pages = self
            .client
            .list_tags_for_resource()
            .resource_id(id.as_str())
            .into_paginator()
            .send();
        let mut tags = Vec::new();
        let take = |page: ListTagsForResourceOutput| {
            tags.extend(
                page.tags
                    .into_iter()
                    .flatten()
                    .map(|tag| (tag.key, tag.value)),
            )
        };
        self.meter
            .read_pages(LIST, pages, ListTagsForResourceOutput::next_token, take)
            .await?;
        Ok(tags.into_iter().collect())
    }

    /// Only an access point has a hint, which is its file system.
    fn list_of(&self, id: &ResourceId) -> Option<String> {
        if let Some(Locator::FileSystem(file_system)) = id.locator() {
            Some(file_system.to_string())
        } else {
            None
        }
    }

    async fn list(&self, file_system: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        let request = self
            .client
            .describe_access_points()
            .file_system_id(file_system);
        self.meter.pace(Operation::Read).await;
        let page = self.meter.aws(
            DESCRIBE,
            request
                .set_next_token(cursor.map(str::to_owned))
                .send()
                .await,
        )?;
        let found = page.access_points.into_iter().flatten().filter_map(entry);
        let found = found.map(|(id, tags)| (id, tags.into())).collect();
        Ok(ListPage {
            found,
            next: page.next_token.filter(|token| !token.is_empty()),
        })
    }

    async fn set(&self, id: &ResourceId, tags: &StringMap) -> Result<(), CloudError> {
        let tag = |(key, value)| {
            Tag::builder()
                .key(key)
                .value(value)
                .build()
                .expect("both required fields are set")
        };
        let request = self
            .client
            .tag_resource()
            .resource_id(id.as_str())
            .set_tags(Some(tags.iter().map(tag).collect()));
        self.meter.pace(Operation::Set).await;
        self.meter.aws(TAG, request.send().await).map(drop)
    }

    async fn remove(&self, id: &ResourceId, keys: &Keys) -> Result<(), CloudError> {
        for keys in keys.as_slice().chunks(50) {
            let request = self
                .client
                .untag_resource()
                .resource_id(id.as_str())
                .set_tag_keys(Some(keys.to_vec()));
            self.meter.pace(Operation::Remove).await;
            self.meter.aws(UNTAG, request.send().await)?;
        }
        Ok(())
    }
}
