//! Each command's own arguments, and the plain options that they stand for.

mod inventory;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

pub use self::inventory::InventoryArguments;
use super::flags::Flags;
use super::flags::values::{self, FlagList, Qualified, Switch};
use crate::commands::proposal::{Deletion, Depth};
use crate::commands::{
    Error, Selection, apply, approve, audit, doctor, explain, import, plan, proposal, render, untag,
};
use crate::output;
use crate::output::{Detail, Format};

/// Where a command that looks at a cluster takes its settings from.
#[derive(Args)]
pub struct SettingsArguments {
    /// Take the tag settings from this installation, or none; by default from the cluster's only one, unless you give any
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = deployment)]
    pub from_deployment: Option<FromDeployment>,
    /// Look at AWS's backup plans, where that is allowed
    #[arg(long, help_heading = super::flags::headings::CLOUD, switch = true)]
    pub backups: bool,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Clone)]
pub enum FromDeployment {
    None,
    Named(Qualified),
}

fn deployment(text: &str) -> Result<FromDeployment, String> {
    if text.trim().eq_ignore_ascii_case("none") {
        Ok(FromDeployment::None)
    } else {
        values::qualified(text).map(FromDeployment::Named)
    }
}

#[derive(Args)]
struct SelectionArguments {
    /// Only the claims in these namespaces
    #[arg(short, long, value_name = "NAME,...", value_parser = values::namespaces)]
    namespace: Option<FlagList>,
    /// Only the claims that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Every watched namespace, which is the default; accepted as kubectl does
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl SelectionArguments {
    fn selection(&self) -> Selection {
        Selection {
            namespaces: self.namespace.clone().map(|list| list.0),
            selector: self.selector.clone(),
            all_namespaces: self.all_namespaces,
        }
    }
}

#[derive(Args)]
pub struct RenderArguments {
    /// A manifest, a directory of manifests, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Also read the subdirectories of a directory
    #[arg(short = 'R', long, switch = false)]
    recursive: bool,
    /// Fail if a subdirectory was skipped, a policy lacks a Namespace to be judged by, or there is nothing to check
    #[arg(long, switch = false)]
    strict: bool,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: output::render::Format,
    #[command(flatten)]
    pub flags: Flags,
}

impl RenderArguments {
    pub fn options(&self) -> render::Options {
        render::Options {
            paths: self.filename.clone(),
            recursive: self.recursive,
            strict: self.strict,
            default_namespace: self.namespace.clone(),
            format: self.output,
        }
    }
}

/// A change to the cluster that is previewed, and never made.
#[derive(Args)]
struct ProposalArguments {
    /// As if these manifests were applied: a file, a directory, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read the subdirectories of -f too
    #[arg(short = 'R', long, switch = false)]
    recursive: bool,
    /// As if this object were deleted, such as tagpolicy/backup or sts/shop/db; may be repeated
    #[arg(long, value_name = "KIND/NAME", value_delimiter = ',')]
    without: Vec<Deletion>,
}

impl ProposalArguments {
    fn options(&self) -> proposal::Options {
        let depth = if self.recursive {
            Depth::Recursive
        } else {
            Depth::TopLevel
        };
        proposal::Options {
            paths: self.filename.clone(),
            base: Vec::new(),
            depth,
            deletions: self.without.clone(),
        }
    }
}

#[derive(Args)]
struct DetailArguments {
    /// List every claim, instead of showing once what is equal
    #[arg(long, switch = false)]
    wide: bool,
}

impl DetailArguments {
    fn detail(&self) -> Detail {
        if self.wide {
            Detail::Wide
        } else {
            Detail::Grouped
        }
    }
}

#[derive(Args)]
pub struct PlanArguments {
    #[command(flatten)]
    proposal: ProposalArguments,
    /// The manifests before the change, so that only the change is shown; what -f lacks of them is deleted
    #[arg(long, value_name = "FILE", requires = "filename")]
    base: Vec<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: output::plan::Format,
    #[command(flatten)]
    detail: DetailArguments,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    pub source: SettingsArguments,
}

impl PlanArguments {
    pub fn options(&self) -> plan::Options {
        plan::Options {
            selection: self.selection.selection(),
            proposal: proposal::Options {
                base: self.base.clone(),
                ..self.proposal.options()
            },
            format: self.output,
            detail: self.detail.detail(),
        }
    }
}

/// For a command that shows a plan and carries it out.
#[derive(Args)]
pub struct WriteArguments {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    pub source: SettingsArguments,
}

#[derive(Args)]
pub struct ApplyArguments {
    /// Do not ask
    #[arg(short, long, switch = false)]
    yes: bool,
    /// Also remove owned tags that these settings do not produce
    #[arg(long, switch = false)]
    prune: bool,
    /// Take over tags that have the wanted value already, so that they are removed once no source names them
    #[arg(long, switch = false)]
    adopt: bool,
    #[command(flatten)]
    detail: DetailArguments,
    #[command(flatten)]
    pub plan: WriteArguments,
}

impl ApplyArguments {
    pub fn options(&self) -> apply::Options {
        apply::Options {
            selection: self.plan.selection.selection(),
            format: self.plan.output,
            detail: self.detail.detail(),
            confirmed: self.yes,
            prune: self.prune,
            adopt: self.adopt,
        }
    }
}

#[derive(Args)]
pub struct ExplainArguments {
    /// The claim, as NAMESPACE/CLAIM or, with -n, by name; or a volume, by its id in the cloud or its PV's name
    #[arg(value_name = "NAMESPACE/CLAIM|VOLUME")]
    claim: String,
    /// The claim's namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    proposal: ProposalArguments,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    pub source: SettingsArguments,
}

impl ExplainArguments {
    pub fn options(&self) -> Result<explain::Options, Error> {
        let named = match &self.namespace {
            Some(namespace) if !self.claim.contains('/') => format!("{namespace}/{}", self.claim),
            _ => self.claim.clone(),
        };
        let subject = match values::qualified(&named) {
            Ok(Qualified { namespace, name }) => explain::ExplainSubject::Claim { namespace, name },
            // An id has no slash or several, or is an ARN.
            Err(_) if named.matches('/').count() != 1 || named.starts_with("arn:") => {
                explain::ExplainSubject::Volume(named)
            }
            Err(_) => {
                return Err(Error::Usage(format!(
                    "{named:?} is not of the form NAMESPACE/CLAIM"
                )));
            }
        };
        Ok(explain::Options {
            subject,
            proposal: self.proposal.options(),
            format: self.output,
        })
    }
}

#[derive(Args)]
pub struct AuditArguments {
    /// Keys that every volume must have a value for, besides those that policies require
    #[arg(long, value_name = "KEY,...", value_parser = values::list)]
    require: Vec<FlagList>,
    /// Also find EBS volumes and GCP disks that are tagged for this cluster and that no PV names
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Also find claimed volumes in no backup plan; with a time such as =48h, also those whose last snapshot is older
    #[arg(long, value_name = "AGE", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = required_backup)]
    require_backup: Option<audit::RequiredBackup>,
    /// Report only these kinds of finding
    #[arg(
        long,
        value_name = "KIND,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    only: Vec<output::audit::FindingKind>,
    #[command(flatten)]
    detail: DetailArguments,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: output::audit::Format,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    pub source: SettingsArguments,
}

fn required_backup(text: &str) -> Result<audit::RequiredBackup, String> {
    match values::boolean(text) {
        Ok(true) => Ok(audit::RequiredBackup::Plan),
        Ok(false) => Ok(audit::RequiredBackup::None),
        Err(_) => values::duration(text).map(audit::RequiredBackup::PlanAndSnapshot),
    }
}

impl AuditArguments {
    pub fn options(&self) -> audit::Options {
        audit::Options {
            selection: self.selection.selection(),
            required_keys: self
                .require
                .iter()
                .flat_map(|list| list.0.clone())
                .collect(),
            cluster_name: self.cluster_name.clone(),
            only: self.only.clone(),
            required_backup: self.require_backup.unwrap_or(audit::RequiredBackup::None),
            detail: self.detail.detail(),
            format: self.output,
        }
    }
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Check the rights for these namespaces only
    #[arg(short, long, value_name = "NAME,...", value_parser = values::namespaces)]
    namespace: Option<FlagList>,
    /// Add, change and remove the scratch tag pvc-tagger-doctor on this claim's volume
    #[arg(long, value_name = "NAMESPACE/CLAIM", value_parser = values::qualified)]
    write_test: Option<Qualified>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    pub source: SettingsArguments,
}

impl DoctorArguments {
    pub fn options(&self) -> doctor::Options {
        let write_test = self
            .write_test
            .clone()
            .map(|Qualified { namespace, name }| doctor::ClaimName { namespace, name });
        doctor::Options {
            namespaces: self.namespace.clone().map(|list| list.0),
            write_test,
            format: self.output,
        }
    }
}

#[derive(Args)]
pub struct StatusArguments {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub source: SettingsArguments,
}

/// For a command that gives the leader an order, and waits for it to confirm.
#[derive(Args)]
pub struct OrderArguments {
    /// How long to wait for the leader to confirm; the order stands after that
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub source: SettingsArguments,
}

#[derive(Args)]
pub struct ApproveArguments {
    /// The held changes, as `status` names them
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every held change of this key
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// Every held change
    #[arg(long, switch = false)]
    all: bool,
    /// With --key or --all, do not ask
    #[arg(short, long, switch = false)]
    yes: bool,
    #[command(flatten)]
    pub order: OrderArguments,
}

impl ApproveArguments {
    pub fn options(&self) -> Result<approve::Options, Error> {
        let choice = match (self.ids.as_slice(), &self.key, self.all) {
            ([_, ..], None, false) => approve::HoldChoice::Ids(self.ids.clone()),
            ([], Some(key), false) => approve::HoldChoice::Key(key.clone()),
            ([], None, true) => approve::HoldChoice::All,
            _ => {
                return Err(Error::Usage(
                    "give either ids, --key or --all; `pvc-tagger status` lists what is held"
                        .to_owned(),
                ));
            }
        };
        Ok(approve::Options {
            choice,
            confirmed: self.yes,
            timeout: self.order.timeout,
        })
    }
}

#[derive(Args)]
pub struct UntagArguments {
    /// Do not ask
    #[arg(short, long, switch = false)]
    yes: bool,
    #[command(flatten)]
    detail: DetailArguments,
    #[command(flatten)]
    pub plan: WriteArguments,
}

impl UntagArguments {
    pub fn options(&self) -> untag::Options {
        untag::Options {
            selection: self.plan.selection.selection(),
            format: self.plan.output,
            detail: self.detail.detail(),
            confirmed: self.yes,
        }
    }
}

#[derive(Args)]
pub struct ImportTableArguments {
    /// A CSV file with a key and a value in each row, or - for standard input
    file: PathBuf,
    /// The table's name, as templates spell it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// Whether the first row has the columns' titles
    #[arg(long, switch = true)]
    header: bool,
}

impl ImportTableArguments {
    pub fn options(&self) -> import::table::Options {
        import::table::Options {
            file: self.file.clone(),
            name: self.name.clone(),
            has_header: self.header,
        }
    }
}
