//! The command line: flags, and one module per command.

mod apply;
mod arguments;
mod audit;
mod controller;
mod doctor;
mod error;
mod explain;
mod flags;
mod fleet;
mod manifests;
mod output;
mod plan;
mod render;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use error::Error;
use flags::Flags;
use kube::CustomResourceExt;

use crate::cluster::policy::TagPolicy;

const EXAMPLES: &str =
    "Every flag can also be set as PVC_TAGGER_<FLAG>, such as PVC_TAGGER_DEFAULT_TAGS. Go's spellings
(-flag value, -flag=value) work too. A boolean is bare or takes =true or =false.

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
#[command(name = "pvc-tagger", version, after_help = EXAMPLES, args_override_self = true, args_conflicts_with_subcommands = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Print the tags and problems of the claims in manifests, with no cluster or cloud
    #[command(after_help = "Example:\n  pvc-tagger render -f claim.yaml --default-tags=env=prod")]
    Render(render::Arguments),
    /// Show what would change in the cloud
    #[command(after_help = "Example:\n  pvc-tagger plan -n payments --default-tags=env=prod")]
    Plan(plan::Arguments),
    /// Show the plan, ask, and carry it out
    #[command(after_help = "Example:\n  pvc-tagger apply --from-deployment pvc-tagger/k8s-pvc-tagger --yes")]
    Apply(apply::Arguments),
    /// Say why one claim's volume has each of its tags
    #[command(after_help = "Example:\n  pvc-tagger explain payments/data-pg-0")]
    Explain(explain::Arguments),
    /// Report tag coverage, and volumes that are untagged, gone or left behind
    #[command(after_help = "Example:\n  pvc-tagger audit --require=team,cost-center --cluster-name=prod --output=csv")]
    Audit(audit::Arguments),
    /// Check the cluster, the credentials and each permission, changing nothing
    #[command(after_help = "Example:\n  pvc-tagger doctor --from-deployment pvc-tagger/k8s-pvc-tagger")]
    Doctor(doctor::Arguments),
    /// Print the TagPolicy CustomResourceDefinition
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// As `kubectl diff`; an error is 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Clean = 0,
    Found = 1,
    /// The results were printed, but part of the work failed.
    Incomplete = 2,
}

impl Status {
    fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Clean }
    }
}

fn command() -> clap::Command {
    Cli::command().mut_subcommands(|subcommand| {
        let offline = subcommand.get_name() == "render";
        subcommand.mut_args(|flag| {
            let hidden = flags::is_idle_in_commands(&flag, offline);
            flag.hide(hidden)
        })
    })
}

pub async fn main() -> ExitCode {
    let typed = arguments::Typed::from_process();
    let cli = match typed.parse(Vec::new()) {
        Ok(cli) => cli,
        Err(usage) => return usage.report(),
    };
    let Some(command) = cli.command else { return controller::run(cli.flags).await };
    match run(command, &typed).await {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            output::note("error", &error.to_string());
            ExitCode::from(2)
        }
    }
}

async fn run(command: Command, typed: &arguments::Typed) -> Result<Status, Error> {
    match command {
        Command::Render(arguments) => render::run(&arguments),
        Command::Plan(arguments) => plan::run(&arguments, typed).await,
        Command::Apply(arguments) => apply::run(&arguments, typed).await,
        Command::Explain(arguments) => explain::run(&arguments, typed).await,
        Command::Audit(arguments) => audit::run(&arguments, typed).await,
        Command::Doctor(arguments) => doctor::run(&arguments, typed).await,
        Command::Crd => {
            let yaml =
                serde_saphyr::to_string(&TagPolicy::crd()).map_err(std::io::Error::other).map_err(Error::Output)?;
            output::print(&yaml).map(|()| Status::Clean)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut self::command(), "pvc-tagger", &mut script);
            // In bash, clap_complete spells the hyphen in two ways, and then no subcommand matches.
            let script = String::from_utf8_lossy(&script).replace("pvc__subcmd__tagger", "pvc__tagger");
            output::print(&script).map(|()| Status::Clean)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_well_formed() {
        super::command().debug_assert();
    }
}
