//! The flags for idle tags, and for volumes and snapshots that have no claim.

use std::time::Duration;

use pvc_tagger_core::model::{Cloud, LifecycleOptions, Protection, Service, quoted};

use super::headings::VOLUMES;
use super::values::{self, FlagList, Switch, items};
use crate::commands::Error;

#[derive(clap::Args, Clone, Debug)]
pub struct LifecycleFlags {
    /// Tag unused and released volumes with the day since which they have been so
    #[arg(long, help_heading = VOLUMES, switch = false)]
    pub lifecycle_tags: bool,
    /// How long a bound volume must be unused before it gets an idle tag
    #[arg(long, help_heading = VOLUMES, value_name = "DURATION", default_value = "7d", value_parser = values::duration)]
    unused_after: Duration,
    /// Give a released volume the tags that it lacks from the flags, policies, its class and its Namespace
    #[arg(long, help_heading = VOLUMES, switch = false)]
    tag_released_volumes: bool,
    /// Keys to copy from an EBS volume to those of its snapshots that other tools made, where they lack them
    #[arg(long, help_heading = VOLUMES, value_name = "KEY,...", value_parser = values::list)]
    tag_other_snapshots: Option<FlagList>,
}

impl LifecycleFlags {
    pub fn options(
        &self,
        cloud: Cloud,
        protection: &Protection,
        warnings: &mut Vec<String>,
    ) -> Result<LifecycleOptions, Error> {
        let mut keys = items(&self.tag_other_snapshots);
        for key in &keys {
            check_snapshot_key(key, protection).map_err(|why| {
                Error::Usage(format!(
                    "--tag-other-snapshots cannot copy {}: {why}",
                    quoted(key)
                ))
            })?;
        }
        if cloud != Cloud::Aws && !keys.is_empty() {
            keys.clear();
            warnings.push(
                "--tag-other-snapshots is for EBS, and does nothing in this cloud".to_owned(),
            );
        }
        Ok(LifecycleOptions {
            unused_after: self.lifecycle_tags.then_some(self.unused_after),
            tag_released_volumes: self.tag_released_volumes,
            other_snapshot_keys: keys,
        })
    }
}

fn check_snapshot_key(key: &str, protection: &Protection) -> Result<(), String> {
    if key.contains('*') {
        return Err("it takes keys, not patterns".to_owned());
    }
    if key.eq_ignore_ascii_case("true") || key.eq_ignore_ascii_case("false") {
        return Err("it is no switch, but takes the keys to copy, such as team,env".to_owned());
    }
    Service::Ec2
        .check_key(key)
        .map_err(|violation| violation.to_string())?;
    protection
        .may_set(Service::Ec2, key, false)
        .map_err(|refusal| refusal.to_string())
}
