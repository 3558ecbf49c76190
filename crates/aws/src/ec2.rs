//! EBS volumes and snapshots.

mod disks;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use aws_sdk_ec2::Client;
use aws_sdk_ec2::operation::describe_snapshots::DescribeSnapshotsOutput;
use aws_sdk_ec2::operation::describe_volumes::DescribeVolumesOutput;
use aws_sdk_ec2::types::{Filter, Tag, Volume, VolumeState};
use pvc_tagger_cloud::snapshots::Snapshot;
use pvc_tagger_cloud::{
    Capacity, CloudError, ClusterDisks, Driver, ErrorKind, Found, Keys, Operation, Permission,
};
use pvc_tagger_core::model::{Kind, ResourceId, StringMap, Usage};

use crate::AwsMeter;

const CREATE: &str = "ec2:CreateTags";
const DELETE: &str = "ec2:DeleteTags";
const PAGE: i32 = 500;

pub(super) struct Ec2 {
    client: Client,
    meter: AwsMeter,
    kind: Kind,
    /// Until the region refuses the parameter `IncludeManagedResources`.
    knows_managed_resources: AtomicBool,
}

/// What a Describe call asks for.
struct Query {
    filter: Filter,
    page_size: Option<i32>,
    dry_run: Option<bool>,
}

impl Ec2 {
    pub fn new(client: Client, meter: AwsMeter, kind: Kind) -> Self {
        Self {
            client,
            meter,
            kind,
            knows_managed_resources: AtomicBool::new(true),
        }
    }

    /// The action that reads this kind, its id filter, and an id that names nothing.
    fn names(&self) -> (&'static str, &'static str, &'static str) {
        match self.kind {
            Kind::EbsSnapshot => (
                "ec2:DescribeSnapshots",
                "snapshot-id",
                "snap-00000000000000000",
            ),
            _ => ("ec2:DescribeVolumes", "volume-id", "vol-00000000000000000"),
        }
    }

    /// Unlike `DescribeTags`, these calls tell an untagged resource from a deleted one.
    async fn describe(&self, query: &Query) -> Result<HashMap<ResourceId, Found>, CloudError> {
        if self.kind == Kind::EbsSnapshot {
            return self.snapshots(query).await;
        }
        // An account may hide the volumes of EKS Auto Mode unless they are asked for.
        if self.knows_managed_resources.load(Ordering::Relaxed) {
            match self.volumes(query, Some(true)).await {
                Err(error) if error.code == "UnknownParameter" => {
                    self.knows_managed_resources.store(false, Ordering::Relaxed);
                }
                result => return result,
            }
        }
        self.volumes(query, None).await
    }

    async fn snapshots(&self, query: &Query) -> Result<HashMap<ResourceId, Found>, CloudError> {
        let request = self
            .client
            .describe_snapshots()
            .filters(query.filter.clone())
            .owner_ids("self");
        let pages = request
            .set_max_results(query.page_size)
            .set_dry_run(query.dry_run)
            .into_paginator()
            .send();
        let mut found = HashMap::new();
        let take = |page: DescribeSnapshotsOutput| {
            found.extend(
                page.snapshots()
                    .iter()
                    .filter_map(|item| self.entry(item.snapshot_id(), item.tags())),
            );
        };
        self.meter
            .read_pages(
                self.names().0,
                pages,
                DescribeSnapshotsOutput::next_token,
                take,
            )
            .await?;
        Ok(found)
    }

    async fn volumes(
        &self,
        query: &Query,
        managed: Option<bool>,
    ) -> Result<HashMap<ResourceId, Found>, CloudError> {
        let request = self
            .client
            .describe_volumes()
            .filters(query.filter.clone())
            .set_include_managed_resources(managed);
        let pages = request
            .set_max_results(query.page_size)
            .set_dry_run(query.dry_run)
            .into_paginator()
            .send();
        let mut found = HashMap::new();
        let take = |page: DescribeVolumesOutput| {
            found.extend(page.volumes().iter().filter_map(|volume| {
                let (id, mut found) = self.entry(volume.volume_id(), volume.tags())?;
                found.attachment = attachment(volume);
                found.disk = disks::describe(volume);
                Some((id, found))
            }));
        };
        self.meter
            .read_pages(
                self.names().0,
                pages,
                DescribeVolumesOutput::next_token,
                take,
            )
            .await?;
        Ok(found)
    }

    fn entry(&self, id: Option<&str>, tags: &[Tag]) -> Option<(ResourceId, Found)> {
        let tags = tags
            .iter()
            .filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
        Some((
            ResourceId::new(self.kind, id?),
            tags.collect::<StringMap>().into(),
        ))
    }

    async fn create(
        &self,
        ids: &[ResourceId],
        tags: &StringMap,
        dry_run: Option<bool>,
    ) -> Result<(), CloudError> {
        let tags = tags
            .iter()
            .map(|(key, value)| Tag::builder().key(key).value(value).build())
            .collect();
        let request = self
            .client
            .create_tags()
            .set_resources(Some(strings(ids)))
            .set_tags(Some(tags));
        self.meter.pace(Operation::Set).await;
        self.meter
            .aws(CREATE, request.set_dry_run(dry_run).send().await)
            .map(drop)
    }

    async fn delete(
        &self,
        ids: &[ResourceId],
        keys: &Keys,
        dry_run: Option<bool>,
    ) -> Result<(), CloudError> {
        let tag = |key: &String| {
            Tag::builder()
                .key(key)
                .set_value(keys.only_value(key).map(str::to_owned))
                .build()
        };
        let tags = keys.as_slice().iter().map(tag).collect();
        let request = self
            .client
            .delete_tags()
            .set_resources(Some(strings(ids)))
            .set_tags(Some(tags));
        self.meter.pace(Operation::Remove).await;
        self.meter
            .aws(DELETE, request.set_dry_run(dry_run).send().await)
            .map(drop)
    }

    /// By filter, where a missing id is merely absent; in an id list it would fail the call. Without a page size,
    /// since EC2 may cut pages from the whole account and filter them afterwards.
    fn by_id(&self, ids: &[ResourceId]) -> Query {
        let filter = Filter::builder()
            .name(self.names().1)
            .set_values(Some(strings(ids)))
            .build();
        Query {
            filter,
            page_size: None,
            dry_run: None,
        }
    }
}

fn attachment(volume: &Volume) -> Usage {
    match volume.state() {
        Some(VolumeState::InUse) => Usage::InUse,
        Some(VolumeState::Available) => Usage::Unused { since: None },
        _ => Usage::Unknown,
    }
}

/// EC2 names the resources that are missing or busy. A denial names one too, but may be about a tag.
fn about_named(error: CloudError, ids: &[ResourceId]) -> CloudError {
    if !matches!(error.kind, ErrorKind::NotFound | ErrorKind::Busy) {
        return error;
    }
    let words: Vec<&str> = error
        .message
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .collect();
    let named = ids
        .iter()
        .filter(|id| words.contains(&id.as_str()))
        .cloned()
        .collect();
    error.about_resources(named)
}

fn strings(ids: &[ResourceId]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}

#[async_trait]
impl Driver for Ec2 {
    fn capacity(&self) -> Capacity {
        // A filter takes 200 values. A write takes 1000 ids, but AWS advises fewer.
        Capacity {
            read_batch: 200,
            write_batch: 500,
            ..Capacity::ONE_BY_ONE
        }
    }

    async fn read(&self, ids: &[ResourceId]) -> Result<HashMap<ResourceId, Found>, CloudError> {
        // IAM grants a Describe call for every resource or for none.
        let scope = |error: CloudError| {
            if error.kind == ErrorKind::Denied {
                error.about_resources(ids.to_vec())
            } else {
                error
            }
        };
        self.describe(&self.by_id(ids)).await.map_err(scope)
    }

    async fn set(&self, ids: &[ResourceId], tags: &StringMap) -> Result<(), CloudError> {
        self.create(ids, tags, None)
            .await
            .map_err(|error| about_named(error, ids))
    }

    async fn remove(&self, ids: &[ResourceId], keys: &Keys) -> Result<(), CloudError> {
        self.delete(ids, keys, None)
            .await
            .map_err(|error| about_named(error, ids))
    }

    /// Without a page size, for the reason that [`Ec2::by_id`] gives.
    async fn snapshots_of(&self, volumes: &[ResourceId]) -> Result<Vec<Snapshot>, CloudError> {
        let filter = Filter::builder()
            .name("volume-id")
            .set_values(Some(strings(volumes)))
            .build();
        let pages = self
            .client
            .describe_snapshots()
            .filters(filter)
            .owner_ids("self")
            .into_paginator()
            .send();
        let mut snapshots = Vec::new();
        let take = |page: DescribeSnapshotsOutput| {
            snapshots.extend(page.snapshots().iter().filter_map(|snapshot| {
                let (id, found) = self.entry(snapshot.snapshot_id(), snapshot.tags())?;
                Some(Snapshot {
                    id,
                    volume: ResourceId::new(Kind::EbsVolume, snapshot.volume_id()?),
                    tags: found.tags,
                })
            }));
        };
        self.meter
            .read_pages(
                self.names().0,
                pages,
                DescribeSnapshotsOutput::next_token,
                take,
            )
            .await?;
        Ok(snapshots)
    }

    async fn check(&self, sample: Option<&ResourceId>) -> Vec<Permission> {
        const KEY: &str = "pvc-tagger-doctor";
        let ids = [sample
            .cloned()
            .unwrap_or_else(|| ResourceId::new(self.kind, self.names().2))];
        let query = Query {
            dry_run: Some(true),
            ..self.by_id(&ids)
        };
        let mut permissions = vec![
            dry_run(
                self.names().0,
                Operation::Read,
                self.describe(&query).await.map(drop),
            ),
            dry_run(
                CREATE,
                Operation::Set,
                self.create(&ids, &StringMap::from([(KEY, "")]), Some(true))
                    .await,
            ),
        ];
        if let Some(keys) = Keys::new([KEY]) {
            permissions.push(dry_run(
                DELETE,
                Operation::Remove,
                self.delete(&ids, &keys, Some(true)).await,
            ));
        }
        permissions
    }

    async fn check_setting(&self, tags: &StringMap) -> Option<Permission> {
        let ids = [ResourceId::new(self.kind, self.names().2)];
        Some(dry_run(
            CREATE,
            Operation::Set,
            self.create(&ids, tags, Some(true)).await,
        ))
    }

    async fn of_cluster(
        &self,
        cluster: &str,
        _named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        disks::of_cluster(self, cluster).await
    }
}

/// EC2 answers a dry run that would have worked with an error.
fn dry_run(
    action: &'static str,
    needed_for: Operation,
    result: Result<(), CloudError>,
) -> Permission {
    let result = result.or_else(|error| {
        if error.code == "DryRunOperation" {
            Ok(())
        } else {
            Err(error)
        }
    });
    Permission {
        action,
        needed_for,
        result: Some(result),
    }
}
