//! Reads the plans of AWS Backup and the policies of Data Lifecycle Manager.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use aws_sdk_backup::types::{BackupPlansListMember, ConditionParameter};
use aws_sdk_dlm::types::{
    GettablePolicyStateValues, PolicyLanguageValues, PolicyTypeValues, ResourceLocationValues,
    ResourceTypeValues, Tag,
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use pvc_tagger_cloud::{CloudError, ErrorKind};
use pvc_tagger_core::backup::{
    ArnPattern, BackupPlans, BackupSelection, Comparison, LifecyclePolicy, LifecycleTarget,
    TagCondition,
};
use pvc_tagger_core::model::Placement;

use crate::pages::next_token;
use crate::retry_throttled;

const LIST_PLANS: &str = "backup:ListBackupPlans";
const LIST_SELECTIONS: &str = "backup:ListBackupSelections";
const GET_SELECTION: &str = "backup:GetBackupSelection";
const REGION_SETTINGS: &str = "backup:DescribeRegionSettings";
const LIST_POLICIES: &str = "dlm:GetLifecyclePolicies";
const GET_POLICY: &str = "dlm:GetLifecyclePolicy";
const CALLS_AT_ONCE: usize = 8;

/// What could be read, and why the rest could not.
type Partial<T> = (Vec<T>, Option<CloudError>);

pub(super) async fn read(config: &SdkConfig) -> (BackupPlans, Option<CloudError>) {
    let (backup, dlm) = (
        aws_sdk_backup::Client::new(config),
        aws_sdk_dlm::Client::new(config),
    );
    let settings = retry_throttled(REGION_SETTINGS, || backup.describe_region_settings().send());
    let ((selections, unread_plans), (policies, unread_policies), settings) =
        tokio::join!(selections(&backup), policies(&dlm), settings);
    let (opted_in, unread_settings) = match settings {
        Ok(settings) => (
            settings
                .resource_type_opt_in_preference
                .into_iter()
                .flatten()
                .collect(),
            None,
        ),
        Err(error) => (BTreeMap::new(), Some(error)),
    };
    let unread = unread_plans.or(unread_policies);
    let plans = BackupPlans {
        selections,
        policies,
        opted_in,
        unread: unread.as_ref().map(ToString::to_string),
    };
    (plans, unread.or(unread_settings))
}

/// A plan or policy that was deleted since it was listed is no loss.
fn unless_deleted<T>(result: Result<Vec<T>, CloudError>) -> Result<Vec<T>, CloudError> {
    match result {
        Err(error)
            if error.kind == ErrorKind::NotFound || error.code == "ResourceNotFoundException" =>
        {
            Ok(Vec::new())
        }
        other => other,
    }
}

fn gather<T>(results: Vec<Result<Vec<T>, CloudError>>) -> Partial<T> {
    let (mut items, mut first_error) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(more) => items.extend(more),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    (items, first_error)
}

/// Reads the selections of one page's plans while the next page is on its way.
async fn selections(client: &aws_sdk_backup::Client) -> Partial<BackupSelection> {
    gather(
        plans(client)
            .map(|plan| async { unless_deleted(selections_of(client, plan?).await) })
            .buffered(CALLS_AT_ONCE)
            .collect()
            .await,
    )
}

fn plans(
    client: &aws_sdk_backup::Client,
) -> impl Stream<Item = Result<BackupPlansListMember, CloudError>> {
    enum Page {
        At(Option<String>),
        End,
    }
    stream::try_unfold(Page::At(None), move |page| async move {
        let Page::At(token) = page else {
            return Ok::<_, CloudError>(None);
        };
        let list = || {
            client
                .list_backup_plans()
                .set_next_token(token.clone())
                .send()
        };
        let page = retry_throttled(LIST_PLANS, list).await?;
        let next = next_token(LIST_PLANS, token, page.next_token)?
            .map_or(Page::End, |token| Page::At(Some(token)));
        let plans = page.backup_plans_list.into_iter().flatten().map(Ok);
        Ok(Some((stream::iter(plans), next)))
    })
    .try_flatten()
}

async fn selections_of(
    client: &aws_sdk_backup::Client,
    plan: BackupPlansListMember,
) -> Result<Vec<BackupSelection>, CloudError> {
    let id = plan.backup_plan_id().unwrap_or_default();
    let (mut selections, mut token) = (Vec::new(), None);
    loop {
        let list = || {
            client
                .list_backup_selections()
                .backup_plan_id(id)
                .set_next_token(token.clone())
                .send()
        };
        let page = retry_throttled(LIST_SELECTIONS, list).await?;
        for listed in page.backup_selections_list() {
            let get = || {
                client
                    .get_backup_selection()
                    .backup_plan_id(id)
                    .set_selection_id(listed.selection_id.clone())
                    .send()
            };
            match retry_throttled(GET_SELECTION, get).await {
                Ok(answer) => selections.extend(
                    answer
                        .backup_selection()
                        .map(|found| selection(&plan, found)),
                ),
                Err(error) if error.code == "ResourceNotFoundException" => {}
                Err(error) => return Err(error),
            }
        }
        token = next_token(LIST_SELECTIONS, token, page.next_token)?;
        if token.is_none() {
            return Ok(selections);
        }
    }
}

fn selection(
    plan: &BackupPlansListMember,
    found: &aws_sdk_backup::types::BackupSelection,
) -> BackupSelection {
    let id = plan.backup_plan_id().unwrap_or_default();
    let patterns = |arns: &[String]| arns.iter().map(|arn| ArnPattern::new(arn)).collect();
    let mut conditions = Vec::new();
    if let Some(all) = found.conditions() {
        for (parameters, comparison, is_negated) in [
            (all.string_equals(), Comparison::Equals, false),
            (all.string_not_equals(), Comparison::Equals, true),
            (all.string_like(), Comparison::Like, false),
            (all.string_not_like(), Comparison::Like, true),
        ] {
            let condition = |it: &ConditionParameter| {
                TagCondition::new(
                    it.condition_key().unwrap_or_default(),
                    it.condition_value().unwrap_or_default(),
                    comparison,
                    is_negated,
                )
            };
            conditions.extend(parameters.iter().map(condition));
        }
    }
    BackupSelection {
        plan: plan.backup_plan_name().unwrap_or(id).to_owned(),
        is_organisations: id.starts_with("orgs/"),
        resources: patterns(found.resources()),
        not_resources: patterns(found.not_resources()),
        tags: found
            .list_of_tags()
            .iter()
            .map(|tag| (tag.condition_key.clone(), tag.condition_value.clone()))
            .collect(),
        conditions,
    }
}

async fn policies(client: &aws_sdk_dlm::Client) -> Partial<LifecyclePolicy> {
    let list = || {
        client
            .get_lifecycle_policies()
            .state(GettablePolicyStateValues::Enabled)
            .send()
    };
    let ids: Vec<String> = match retry_throttled(LIST_POLICIES, list).await {
        Ok(listed) => listed
            .policies
            .into_iter()
            .flatten()
            .filter_map(|policy| policy.policy_id)
            .collect(),
        Err(error) => return (Vec::new(), Some(error)),
    };
    gather(
        stream::iter(ids)
            .map(|id| async { unless_deleted(policy(client, id).await) })
            .buffered(CALLS_AT_ONCE)
            .collect()
            .await,
    )
}

async fn policy(
    client: &aws_sdk_dlm::Client,
    id: String,
) -> Result<Vec<LifecyclePolicy>, CloudError> {
    let answer = retry_throttled(GET_POLICY, || {
        client.get_lifecycle_policy().policy_id(&id).send()
    })
    .await?;
    Ok(answer
        .policy()
        .and_then(target)
        .map(|target| LifecyclePolicy { id, target })
        .into_iter()
        .collect())
}

/// `None` for a policy that takes no snapshots, such as one that only copies them.
fn target(policy: &aws_sdk_dlm::types::LifecyclePolicy) -> Option<LifecycleTarget> {
    let details = policy
        .policy_details()
        .filter(|details| details.policy_type() != Some(&PolicyTypeValues::EventBasedPolicy))?;
    let pairs = |tags: &[Tag]| {
        tags.iter()
            .filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default())))
            .collect()
    };
    let placement = |location: &ResourceLocationValues| match location {
        ResourceLocationValues::Outpost => Placement::Outpost,
        ResourceLocationValues::LocalZone => Placement::LocalZone,
        _ => Placement::Zone,
    };
    Some(
        if details
            .resource_types()
            .iter()
            .chain(details.resource_type())
            .any(|it| *it == ResourceTypeValues::Instance)
        {
            LifecycleTarget::Instances
        } else if policy.default_policy() == Some(true) {
            LifecycleTarget::AllVolumes {
                except_types: details
                    .exclusions()
                    .map(|it| it.exclude_volume_types().to_vec())
                    .unwrap_or_default(),
                except_tags: details
                    .exclusions()
                    .map(|it| pairs(it.exclude_tags()))
                    .unwrap_or_default(),
            }
        } else if details.policy_language() == Some(&PolicyLanguageValues::Simplified) {
            LifecycleTarget::MultiZoneVolumes
        } else {
            let placements = match details.resource_locations() {
                [] => vec![Placement::Zone],
                locations => locations.iter().map(placement).collect(),
            };
            LifecycleTarget::Volumes {
                tags: pairs(details.target_tags()),
                placements,
            }
        },
    )
}
