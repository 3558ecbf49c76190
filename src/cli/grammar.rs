//! The whole command line as clap sees it: the commands and their help.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use super::arguments::{
    ApplyArguments, ApproveArguments, AuditArguments, DoctorArguments, ExplainArguments,
    ImportTableArguments, InventoryArguments, OrderArguments, PlanArguments, RenderArguments,
    SettingsArguments, StatusArguments, UntagArguments,
};
use super::flags::{Flags, headings};

const EXAMPLES: &str = "\
Examples:
  pvc-tagger inventory --group-by=team
  pvc-tagger --default-tags='env=prod,claim={{ .Namespace }}/{{ .Name }}'";

const SPELLINGS: &str = "\
Every flag can also be set as PVC_TAGGER_<FLAG>, such as PVC_TAGGER_DEFAULT_TAGS. \
Go's spellings (-flag value, -flag=value) work too. A boolean is bare or takes =true or =false.";

/// Tags the cloud volumes behind Kubernetes PersistentVolumeClaims. Without a command, runs the controller.
#[derive(Parser)]
#[command(
    name = "pvc-tagger",
    version,
    after_help = EXAMPLES,
    after_long_help = format!("{SPELLINGS}\n\n{EXAMPLES}"),
    args_override_self = true,
    args_conflicts_with_subcommands = true,
    max_term_width = 110
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the tags and problems of the claims in manifests, with no cluster or cloud
    #[command(
        after_help = "Examples:\n  pvc-tagger render -f claim.yaml --default-tags=env=prod\n  \
        pvc-tagger render -R -f manifests --strict --output=github"
    )]
    Render(RenderArguments),
    /// Show what would change in the cloud, now or once some manifests are applied
    #[command(after_help = "Examples:\n  pvc-tagger plan -f policy.yaml\n  \
        pvc-tagger plan -R --base main/manifests -f manifests --output=markdown")]
    Plan(PlanArguments),
    /// Show the plan, ask, and carry it out
    #[command(
        after_help = "Examples:\n  pvc-tagger apply --default-tags=env=prod\n  \
        pvc-tagger apply -n payments --prune --yes"
    )]
    Apply(ApplyArguments),
    /// Say why one claim's volume has each of its tags
    #[command(
        after_help = "Examples:\n  pvc-tagger explain payments/data-pg-0\n  pvc-tagger explain vol-0123456789abcdef0"
    )]
    Explain(ExplainArguments),
    /// Report tag coverage, and volumes that are untagged, gone or left behind
    #[command(
        after_help = "Examples:\n  pvc-tagger audit --require=team,cost-center --output=csv\n  \
        pvc-tagger audit --require-backup=48h"
    )]
    Audit(AuditArguments),
    /// List each volume with its cost, use and backups, and total them by tag
    #[command(
        after_help = "Examples:\n  pvc-tagger inventory --group-by=team --output=html > costs.html\n  \
        pvc-tagger inventory --from=eu.json --from=us.json --group-by=team --totals --output=csv"
    )]
    Inventory(InventoryArguments),
    /// Check the cluster, the credentials and each permission, changing nothing
    #[command(after_help = "Examples:\n  pvc-tagger doctor\n  \
        pvc-tagger doctor --write-test payments/data-pg-0")]
    Doctor(DoctorArguments),
    /// Show the controller's leader, whether it is paused, and the changes that it holds
    #[command(after_help = "Examples:\n  pvc-tagger status\n  \
        pvc-tagger status --output=json")]
    Status(StatusArguments),
    /// Let held changes go ahead
    #[command(after_help = "Examples:\n  pvc-tagger approve 3fa94c1e\n  \
        pvc-tagger approve --key=backup")]
    Approve(ApproveArguments),
    /// Stop the controller's writes until `resume`, across restarts
    #[command(after_help = "Examples:\n  pvc-tagger pause\n  \
        pvc-tagger pause --lease-lock-namespace pvc-tagger --timeout=10s")]
    Pause(OrderArguments),
    /// End a pause
    #[command(after_help = "Examples:\n  pvc-tagger resume\n  \
        pvc-tagger resume --lease-lock-namespace pvc-tagger")]
    Resume(SettingsArguments),
    /// Remove every tag that pvc-tagger set, and put back the values that it overwrote
    #[command(after_help = "Examples:\n  pvc-tagger untag -n payments\n  \
        pvc-tagger untag --yes")]
    Untag(UntagArguments),
    /// Turn an AWS Organizations tag policy into a TagPolicy
    #[command(
        after_help = "Example:\n  aws organizations describe-effective-policy --policy-type TAG_POLICY --output json |\n    \
        pvc-tagger import-tag-policy - > policy.yaml"
    )]
    ImportTagPolicy {
        /// The output of `aws organizations describe-effective-policy`, or - for standard input
        file: PathBuf,
    },
    /// Turn two columns of a spreadsheet into a lookup table of a TagPolicy
    #[command(
        after_help = "Examples:\n  pvc-tagger import-table codes.csv --name=codes > codes.yaml\n  \
        pvc-tagger import-table - --name=owners --header=false < owners.tsv"
    )]
    ImportTable(ImportTableArguments),
    /// Print the TagPolicy CustomResourceDefinition
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Where the settings come from, for a command that looks at a cluster.
    pub fn into_source(self) -> Option<SettingsArguments> {
        match self {
            Self::Plan(arguments) => Some(arguments.source),
            Self::Apply(arguments) => Some(arguments.plan.source),
            Self::Explain(arguments) => Some(arguments.source),
            Self::Audit(arguments) => Some(arguments.source),
            Self::Inventory(arguments) => Some(arguments.source),
            Self::Doctor(arguments) => Some(arguments.source),
            Self::Status(arguments) => Some(arguments.source),
            Self::Approve(arguments) => Some(arguments.order.source),
            Self::Pause(arguments) => Some(arguments.source),
            Self::Resume(source) => Some(source),
            Self::Untag(arguments) => Some(arguments.plan.source),
            Self::Render(_)
            | Self::ImportTagPolicy { .. }
            | Self::ImportTable(_)
            | Self::Crd
            | Self::Completions { .. } => None,
        }
    }
}

/// `-h` has a command's own flags, and `--help` also the shared ones that make a difference to it.
pub fn root() -> clap::Command {
    let is_shared = |flag: &clap::Arg| flag.get_help_heading().is_some();
    let root = Cli::command().mut_args(|flag| {
        let is_long_help_only = is_shared(&flag);
        flag.hide_short_help(is_long_help_only)
    });
    root.mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        subcommand.mut_args(|flag| {
            let (is_hidden, is_long_help_only) = (
                !headings::has_effect(&flag, &name),
                is_shared(&flag)
                    || matches!(flag.get_long(), Some("all-namespaces" | "from-deployment")),
            );
            flag.hide(is_hidden).hide_short_help(is_long_help_only)
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_well_formed() {
        super::root().debug_assert();
    }
}
