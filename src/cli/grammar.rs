//! The whole command line as clap sees it: the commands and their help.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use super::arguments::{
    ApplyArguments, ApproveArguments, AuditArguments, DoctorArguments, ExplainArguments, ImportTableArguments,
    InventoryArguments, OrderArguments, PlanArguments, RenderArguments, Source, StatusArguments, UntagArguments,
};
use super::flags::Flags;
use super::flags::headings::{self, Reach};

const EXAMPLES: &str = "\
Every flag can also be set as PVC_TAGGER_<FLAG>, such as PVC_TAGGER_DEFAULT_TAGS. \
Go's spellings (-flag value, -flag=value) work too. A boolean is bare or takes =true or =false.

Examples:
  Run the controller, giving every volume two tags:
    pvc-tagger --default-tags='env=prod,claim={{ .Namespace }}/{{ .Name }}'
  Check manifests in CI, with no cluster or cloud:
    helm template my-chart | pvc-tagger render -f -
  See what replacing k8s-pvc-tagger would change:
    pvc-tagger plan --from-deployment kube-system/k8s-pvc-tagger
  Find volumes that nobody pays for:
    pvc-tagger audit --require cost-center";

/// Tags the cloud volumes behind Kubernetes PersistentVolumeClaims. Without a command, runs the controller.
#[derive(Parser)]
#[command(
    name = "pvc-tagger",
    version,
    after_help = EXAMPLES,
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
    #[command(after_help = "Example:\n  pvc-tagger render -f claim.yaml --default-tags=env=prod")]
    Render(RenderArguments),
    /// Show what would change in the cloud, now or once some manifests are applied
    #[command(after_help = "Examples:\n  pvc-tagger plan -n payments --default-tags=env=prod\n  \
        pvc-tagger plan -f policy.yaml --from-deployment pvc-tagger/k8s-pvc-tagger\n  \
        pvc-tagger plan --without tagpolicy/backup")]
    Plan(PlanArguments),
    /// Show the plan, ask, and carry it out
    #[command(after_help = "Example:\n  pvc-tagger apply --from-deployment pvc-tagger/k8s-pvc-tagger --yes")]
    Apply(ApplyArguments),
    /// Say why one claim's volume has each of its tags
    #[command(
        after_help = "Examples:\n  pvc-tagger explain payments/data-pg-0\n  pvc-tagger explain vol-0123456789abcdef0"
    )]
    Explain(ExplainArguments),
    /// Report tag coverage, and volumes that are untagged, gone or left behind
    #[command(after_help = "Example:\n  pvc-tagger audit --require=team,cost-center --cluster-name=prod --output=csv")]
    Audit(AuditArguments),
    /// List each volume with its tags, its use and its monthly cost, and total them by tag
    #[command(
        after_help = "Example:\n  pvc-tagger inventory --group-by=team --cluster-name=prod --output=html > costs.html"
    )]
    Inventory(InventoryArguments),
    /// Check the cluster, the credentials and each permission, changing nothing
    #[command(after_help = "Example:\n  pvc-tagger doctor --from-deployment pvc-tagger/k8s-pvc-tagger")]
    Doctor(DoctorArguments),
    /// Show the controller's leader, whether it is paused, and the changes that it holds
    #[command(after_help = "Example:\n  pvc-tagger status --from-deployment pvc-tagger/k8s-pvc-tagger")]
    Status(StatusArguments),
    /// Let held changes go ahead
    #[command(
        after_help = "Examples:\n  pvc-tagger approve 3fa94c1e --lease-lock-namespace pvc-tagger\n  pvc-tagger approve --key=backup"
    )]
    Approve(ApproveArguments),
    /// Stop the controller's writes until `resume`, across restarts
    #[command(after_help = "Example:\n  pvc-tagger pause --lease-lock-namespace pvc-tagger")]
    Pause(OrderArguments),
    /// End a pause
    #[command(after_help = "Example:\n  pvc-tagger resume --lease-lock-namespace pvc-tagger")]
    Resume(Source),
    /// Remove every owned tag, give back every overwritten value, and delete the records
    #[command(after_help = "Example:\n  pvc-tagger untag -n payments --from-deployment pvc-tagger/k8s-pvc-tagger")]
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
    #[command(after_help = "Examples:\n  pvc-tagger import-table codes.csv --name=codes > codes.yaml\n  \
        pvc-tagger import-table - --name=owners --header=false < owners.tsv")]
    ImportTable(ImportTableArguments),
    /// Print the TagPolicy CustomResourceDefinition
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Where the settings come from, for a command that looks at a cluster.
    pub fn into_source(self) -> Option<Source> {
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

pub fn root() -> clap::Command {
    Cli::command().mut_subcommands(|subcommand| {
        let reach = match subcommand.get_name() {
            "render" => Reach::Nothing,
            "status" | "approve" | "pause" | "resume" => Reach::Lease,
            _ => Reach::Cloud,
        };
        subcommand.mut_args(|flag| {
            let hidden = headings::is_hidden_in_commands(&flag, reach);
            flag.hide(hidden)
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
