//! The flags that the controller and the commands share.
//!
//! A flag's type says whether `--from-deployment` inherits it: those of [`TagFlags`] are inherited, and those of
//! [`ConnectionFlags`] and [`ControllerFlags`] are the caller's own.

mod connection;
mod controller;
pub mod headings;
mod lifecycle;
mod tags;
pub mod values;

use clap::Args;
use pvc_tagger_core::reconcile::RecordMode;

use self::connection::ConnectionFlags;
use self::controller::ControllerFlags;
use self::tags::TagFlags;
use self::values::given;
use crate::commands::Error;
use crate::{cloud, commands, output};

#[derive(Args, Clone, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub tags: TagFlags,
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(flatten)]
    pub controller: ControllerFlags,
}

/// The long names of the flags that `--from-deployment` inherits.
pub fn inherited_names() -> Vec<String> {
    let command = TagFlags::augment_args(clap::Command::new("inherited"));
    command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .map(str::to_owned)
        .collect()
}

/// Those of them that say which tags a volume gets, and not just where to look.
pub fn tag_setting_names() -> Vec<String> {
    let command = TagFlags::augment_args(clap::Command::new("inherited"));
    let settings = command.get_arguments().filter(|flag| {
        matches!(
            flag.get_help_heading(),
            Some(headings::TAGS | headings::SAFETY | headings::VOLUMES)
        )
    });
    settings
        .filter_map(clap::Arg::get_long)
        .filter(|name| *name != "watch-namespace")
        .map(str::to_owned)
        .collect()
}

impl Flags {
    pub fn cloud(&self) -> cloud::Options {
        cloud::Options {
            cloud: self.tags.cloud,
            region: given(&self.tags.region),
            gcp_project: given(&self.tags.gcp_project),
            gcp_endpoint: self.connection.gcp_endpoint.clone(),
            azure_cloud: self.tags.azure_cloud,
            azure_endpoint: self.connection.azure_endpoint.clone(),
            reads_disk_state: self.tags.lifecycle.lifecycle_tags,
        }
    }

    pub fn engine(&self) -> pvc_tagger_engine::Options {
        let record_mode = match (self.controller.dry_run, self.tags.record_ownership) {
            (true, _) => RecordMode::DryRun,
            (false, true) => RecordMode::Watched,
            (false, false) => RecordMode::InMemory,
        };
        pvc_tagger_engine::Options {
            record_mode,
            reread_after: self.controller.reread_after,
            api_concurrency: self.connection.api_concurrency.into(),
            resync_interval: self.controller.resync_interval(),
            max_retries: None,
            seed: fastrand::u64(..),
        }
    }

    /// What a command needs of these flags. Prints a warning for each setting that is odd but usable.
    pub fn for_commands(&self) -> Result<commands::Config, Error> {
        let (settings, warnings) = self.tags.settings()?;
        for warning in &warnings {
            output::warning(warning);
        }
        Ok(commands::Config {
            settings,
            scope: self.tags.scope(),
            cloud: self.cloud(),
            pacing: self.connection.pacing(),
            engine: self.engine(),
            hold_changes: self.tags.hold_changes(),
            lease_name: self.tags.lease_lock_name.clone(),
            lease_namespace: self.tags.lease_namespace(),
            lease_namespace_hint: super::environment::namespace(),
            record_ownership: self.tags.record_ownership,
            events: self.tags.events,
            annotate_claims: self.tags.annotate_claims,
            serves_webhook: self.tags.webhook_port().is_some(),
            dry_run: self.controller.dry_run,
            looks_at_backups: true,
        })
    }
}
