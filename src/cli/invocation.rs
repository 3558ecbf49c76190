//! Merges what was typed with the environment into the one argument list that clap sees.
//!
//! Later arguments win, so the list runs: k8s-pvc-tagger's variables, a Deployment, `PVC_TAGGER_*`, what was typed.

use clap::error::ErrorKind;
use clap::{Arg, FromArgMatches};

use super::environment::{Assignment, Variable};
use super::grammar::{self, Cli};
use super::spelling::{self, flag_name};
use super::usage::UsageError;

/// What the process was started with.
pub struct Invocation {
    /// `None` when the controller is to run.
    command: Option<String>,
    /// The other arguments, with each flag as one word.
    words: Vec<String>,
    is_unicode: bool,
}

impl Invocation {
    pub fn from_process() -> Self {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let is_unicode = arguments.iter().all(|word| word.to_str().is_some());
        let mut words = spelling::normalise(
            arguments
                .iter()
                .map(|word| word.to_string_lossy().into_owned()),
        );
        let has_command = words
            .first()
            .is_some_and(|word| spelling::is_command(&grammar::root(), word));
        let command = if has_command {
            Some(words.remove(0))
        } else {
            None
        };
        Self {
            command,
            words,
            is_unicode,
        }
    }

    /// The others only talk to the Lease, which they find by themselves.
    pub fn uses_tag_settings(&self) -> bool {
        !self
            .command
            .as_deref()
            .is_some_and(super::flags::headings::is_about_lease)
    }

    /// Whether `flag` was typed.
    pub fn sets(&self, flag: &str) -> bool {
        self.words.iter().any(|word| flag_name(word) == flag)
    }

    /// Whether `flag` was typed, or is set by its variable.
    pub fn gives(&self, flag: &str) -> bool {
        self.sets(flag) || !read([Variable::of_flag(flag)].into_iter()).is_empty()
    }

    /// Parses what was typed, over the environment and the `inherited` flags of a Deployment.
    pub fn parse(&self, inherited: &[String]) -> Result<Cli, UsageError> {
        let mut root = grammar::root();
        let is_command = self.command.is_some();
        if !self.is_unicode {
            let error = root.error(ErrorKind::InvalidUtf8, "an argument is not valid UTF-8");
            return Err(UsageError {
                error,
                variable: None,
                is_command,
            });
        }

        let accepted = self.accepted_flags(&root);
        let legacy =
            read(Variable::legacy().filter(|variable| self.heeds_legacy(variable, &accepted)));
        let own = read(accepted.iter().map(|flag| Variable::of_flag(flag)));
        let mut untyped: Vec<String> = legacy.iter().map(Assignment::word).collect();
        untyped.extend_from_slice(inherited);
        untyped.extend(own.iter().map(Assignment::word));

        let matches = root.try_get_matches_from_mut(self.command_line(untyped));
        matches
            .and_then(|matches| Cli::from_arg_matches(&matches))
            .map_err(|error| {
                let error = self.clarify(error);
                let culprit = legacy
                    .into_iter()
                    .chain(own)
                    .find(|assignment| is_cited(assignment, &error));
                UsageError {
                    error,
                    variable: culprit.map(|assignment| assignment.variable.name),
                    is_command,
                }
            })
    }

    /// The long names of the flags that the command, or else the controller, takes.
    fn accepted_flags<'a>(&self, root: &'a clap::Command) -> Vec<&'a str> {
        let command = match &self.command {
            Some(name) => root.find_subcommand(name),
            None => Some(root),
        };
        command
            .into_iter()
            .flat_map(clap::Command::get_arguments)
            .filter_map(Arg::get_long)
            .collect()
    }

    /// Commands run on laptops, where `DEBUG` and `NAMESPACE` are likely to be some other program's.
    fn heeds_legacy(&self, variable: &Variable, accepted: &[&str]) -> bool {
        let flag = variable.flag.as_str();
        self.command.is_none()
            || (matches!(flag, "region" | "watch-namespace") && accepted.contains(&flag))
    }

    fn command_line(&self, untyped: Vec<String>) -> Vec<String> {
        let mut line = vec![program_name().to_owned()];
        line.extend(self.command.clone());
        line.extend(untyped);
        line.extend_from_slice(&self.words);
        line
    }

    /// Only a bad value can come from elsewhere. Any other mistake was typed, so its message should cite only the
    /// flags that were typed too.
    fn clarify(&self, error: clap::Error) -> clap::Error {
        if matches!(
            error.kind(),
            ErrorKind::ValueValidation | ErrorKind::InvalidValue
        ) {
            return error;
        }
        grammar::root()
            .try_get_matches_from(self.command_line(Vec::new()))
            .err()
            .unwrap_or(error)
    }
}

fn read(variables: impl Iterator<Item = Variable>) -> Vec<Assignment> {
    variables
        .filter_map(|variable| variable.read(|name| std::env::var(name).ok()))
        .collect()
}

fn is_cited(assignment: &Assignment, error: &clap::Error) -> bool {
    let citation = format!("'{}' for '--{}", assignment.value, assignment.variable.flag);
    error.to_string().contains(&citation)
}

/// The name to show in usage lines.
fn program_name() -> &'static str {
    let path = std::env::args_os().next().unwrap_or_default();
    if path.to_string_lossy().ends_with("kubectl-pvc_tagger") {
        "kubectl pvc-tagger"
    } else {
        "pvc-tagger"
    }
}
