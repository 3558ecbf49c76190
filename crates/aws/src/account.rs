//! What the commands ask about the account as a whole.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ec2::types::{Filter, SnapshotState};
use pvc_tagger_cloud::{Account, AccountIdentity, CloudError, ErrorKind, Operation};
use pvc_tagger_core::backup::BackupPlans;
use pvc_tagger_core::model::{Kind, ResourceId};

use crate::{AwsMeter, backups, classify, retry_throttled};

const IDENTITY: &str = "sts:GetCallerIdentity";
const SNAPSHOTS: &str = "ec2:DescribeSnapshots";
const MAX_FILTER_VALUES: usize = 200;
const SNAPSHOTS_PER_PAGE: i32 = 1000;

pub(super) struct AwsAccount {
    pub config: SdkConfig,
    pub region: String,
    pub ec2: aws_sdk_ec2::Client,
    pub meter: AwsMeter,
}

#[async_trait]
impl Account for AwsAccount {
    fn region(&self) -> &str {
        &self.region
    }

    async fn identity(&self) -> Result<AccountIdentity, CloudError> {
        let sts = aws_sdk_sts::Client::new(&self.config);
        let caller = sts
            .get_caller_identity()
            .send()
            .await
            .map_err(|error| classify(IDENTITY, &error))?;
        let id = caller.account().ok_or_else(|| {
            CloudError::new(
                ErrorKind::Invalid,
                IDENTITY,
                "Malformed",
                "it names no account",
            )
        })?;
        let partition = caller
            .arn()
            .and_then(|arn| arn.split(':').nth(1))
            .unwrap_or("aws");
        Ok(AccountIdentity {
            id: id.to_owned(),
            partition: partition.to_owned(),
        })
    }

    async fn backup_plans(&self) -> (BackupPlans, Option<CloudError>) {
        backups::read(&self.config).await
    }

    async fn last_snapshots(
        &self,
        volumes: &[&ResourceId],
        on_page: &(dyn Fn(usize) + Sync),
    ) -> Result<HashMap<ResourceId, i64>, CloudError> {
        let wanted: HashSet<&str> = volumes.iter().map(|id| id.as_str()).collect();
        let mut request = self
            .ec2
            .describe_snapshots()
            .owner_ids("self")
            .max_results(SNAPSHOTS_PER_PAGE);
        // EC2 may go through the whole account for each filter, so several would be slower than none.
        if wanted.len() <= MAX_FILTER_VALUES {
            let ids = wanted.iter().map(ToString::to_string).collect();
            request = request.filters(
                Filter::builder()
                    .name("volume-id")
                    .set_values(Some(ids))
                    .build(),
            );
        }
        let (mut newest, mut token) = (HashMap::new(), None);
        loop {
            self.meter.pace(Operation::Read).await;
            let page = retry_throttled(SNAPSHOTS, || {
                request.clone().set_next_token(token.clone()).send()
            })
            .await?;
            on_page(page.snapshots().len());
            for snapshot in page
                .snapshots()
                .iter()
                .filter(|snapshot| snapshot.state() == Some(&SnapshotState::Completed))
            {
                if let (Some(volume), Some(time)) = (
                    snapshot.volume_id().filter(|id| wanted.contains(id)),
                    snapshot.start_time(),
                ) {
                    let last: &mut i64 = newest
                        .entry(ResourceId::new(Kind::EbsVolume, volume))
                        .or_default();
                    *last = time.secs().max(*last);
                }
            }
            token = crate::pages::next_token(SNAPSHOTS, token, page.next_token)?;
            if token.is_none() {
                return Ok(newest);
            }
        }
    }
}
