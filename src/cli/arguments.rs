//! Turns Go-style flags and environment variables into the one argument list that clap sees.
//! Later arguments win, so the list runs: k8s-pvc-tagger's variables, a Deployment, `PVC_TAGGER_*`, what was typed.

use std::error::Error as _;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Arg, FromArgMatches};
use pvc_tagger_core::text::printable;

use super::flags::values::NotBoolean;
use super::{Cli, command, flags};
use crate::cluster::deployment::Installation;

const LEGACY_VARIABLES: [(&str, &str); 5] = [
    ("AWS_REGION", "region"),
    ("WATCH_NAMESPACE", "watch-namespace"),
    ("NAMESPACE", "lease-lock-namespace"),
    ("DEBUG", "debug"),
    ("LOG_FORMAT", "log-format"),
];

/// What the process was started with.
pub struct Typed {
    /// Each long flag as one word, `--name[=value]`, and the command first.
    words: Vec<String>,
    is_unicode: bool,
}

/// A flag and the environment variable that it came from.
struct Derived {
    variable: String,
    long: String,
    value: String,
}

impl Derived {
    fn word(&self) -> String {
        format!("--{}={}", self.long, self.value)
    }
}

fn variable_of(flag: &Arg) -> Option<(String, &str)> {
    flag.get_long().map(|long| (format!("PVC_TAGGER_{}", long.to_uppercase().replace('-', "_")), long))
}

fn derive<'a>(names: impl Iterator<Item = (String, &'a str)>, lookup: impl Fn(&str) -> Option<String>) -> Vec<Derived> {
    // Kubernetes sets NAME_PORT=tcp://… for each Service, and one may well be called pvc-tagger-metrics.
    let is_setting = |value: &String| !value.is_empty() && !value.starts_with("tcp://");
    names
        .filter_map(|(variable, long)| {
            Some(Derived { value: lookup(&variable).filter(is_setting)?, long: long.to_owned(), variable })
        })
        .collect()
}

fn legacy_variables<'a>() -> impl Iterator<Item = (String, &'a str)> {
    LEGACY_VARIABLES.into_iter().map(|(variable, long)| (variable.to_owned(), long))
}

fn normalise(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let root = command();
    let flags: Vec<&Arg> =
        root.get_arguments().chain(root.get_subcommands().flat_map(clap::Command::get_arguments)).collect();
    let takes_next = |flag: &Arg| flag.get_action().takes_values() && !flag.is_require_equals_set();
    let (mut normal, mut words, mut has_command) = (Vec::new(), words.into_iter(), false);
    while let Some(word) = words.next() {
        let Some(body) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')).filter(|body| !body.is_empty())
        else {
            let is_command =
                !std::mem::replace(&mut has_command, true) && (word == "help" || root.find_subcommand(&word).is_some());
            normal.insert(if is_command { 0 } else { normal.len() }, word);
            continue;
        };
        let name = body.split('=').next().unwrap_or(body);
        let long = flags.iter().find(|flag| flag.get_long() == Some(name));
        let short = flags
            .iter()
            .find(|flag| !word.starts_with("--") && flag.get_short().is_some_and(|short| body.starts_with(short)));
        let is_long = long.is_some() || (name.len() > 1 && short.is_none());
        let dashes = if is_long { "--" } else { "-" };
        let needs_value = if is_long { long.filter(|_| name == body) } else { short.filter(|_| body.len() == 1) };
        match needs_value.filter(|flag| takes_next(flag)).and_then(|_| words.next()) {
            Some(value) => normal.push(format!("{dashes}{body}={value}")),
            None => normal.push(format!("{dashes}{body}")),
        }
    }
    normal
}

/// The flags of `installation` that decide tags, or what about them cannot be known.
pub fn inherited(installation: &Installation) -> Result<Vec<String>, String> {
    let root = command();
    let inherits =
        |long: &str| root.get_arguments().any(|flag| flag.get_long() == Some(long) && flags::is_inherited(flag));
    let variables =
        || legacy_variables().chain(root.get_arguments().filter_map(variable_of)).filter(|(_, long)| inherits(long));
    let mut words = vec![format!("--lease-lock-namespace={}", installation.account.namespace)];
    words.extend(derive(variables(), |name| installation.environment.get(name)?.clone()).iter().map(Derived::word));
    let arguments = normalise(installation.arguments.iter().cloned());
    if let Some(stray) = arguments.iter().find(|word| !word.starts_with('-')) {
        return Err(format!("it has the stray argument {stray:?}, after which k8s-pvc-tagger ignores all flags"));
    }
    words.extend(arguments.into_iter().filter(|word| inherits(long_of(word))));
    Ok(words)
}

/// The flags that `installation` sets from a value that was not read, such as a Secret's.
pub fn unknowable(installation: &Installation, inherited: &[String]) -> Vec<String> {
    let root = command();
    let unread: Vec<&String> =
        installation.environment.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name).collect();
    let variables =
        legacy_variables().chain(root.get_arguments().filter(|flag| flags::is_inherited(flag)).filter_map(variable_of));
    let by_variable =
        variables.filter(|(variable, long)| unread.contains(&variable) && !matches!(*long, "debug" | "log-format"));
    let by_reference = inherited.iter().filter(|word| unread.iter().any(|name| word.contains(&format!("$({name})"))));
    by_variable.map(|(_, long)| long).chain(by_reference.map(|word| long_of(word))).map(str::to_owned).collect()
}

fn long_of(word: &str) -> &str {
    word.trim_start_matches('-').split('=').next().unwrap_or_default()
}

impl Typed {
    pub fn from_process() -> Self {
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        Self { words: normalise(words), is_unicode: std::env::args_os().skip(1).all(|word| word.to_str().is_some()) }
    }

    pub fn sets(&self, long: &str) -> bool {
        self.words.iter().any(|word| long_of(word) == long)
    }

    /// Parses what was typed, over the environment and the `inherited` flags of a Deployment.
    pub fn parse(&self, inherited: Vec<String>) -> Result<Cli, Usage> {
        let mut root = command();
        let subcommand = self.words.first().and_then(|word| root.find_subcommand(word));
        let is_command = subcommand.is_some() || self.words.first().is_some_and(|word| word == "help");
        let accepted: Vec<&Arg> = if is_command {
            subcommand.iter().flat_map(|command| command.get_arguments()).collect()
        } else {
            root.get_arguments().collect()
        };
        let lookup = |name: &str| std::env::var(name).ok();
        // On a laptop, DEBUG and NAMESPACE are likely to be some other program's.
        let applies = |long: &str| {
            !is_command
                || (matches!(long, "region" | "watch-namespace")
                    && accepted.iter().any(|flag| flag.get_long() == Some(long)))
        };
        let legacy = derive(legacy_variables().filter(|(_, long)| applies(long)), lookup);
        let own = derive(accepted.iter().filter_map(|flag| variable_of(flag)), lookup);

        let (command, typed) = self.words.split_at(usize::from(is_command));
        let words = std::iter::once(program()).chain(command.iter().cloned());
        let only_typed = words.clone().chain(typed.iter().cloned());
        let words = words.chain(legacy.iter().map(Derived::word)).chain(inherited).chain(own.iter().map(Derived::word));
        let parsed = if self.is_unicode {
            root.try_get_matches_from_mut(words.chain(typed.iter().cloned()))
                .and_then(|matches| Cli::from_arg_matches(&matches))
        } else {
            Err(root.error(ErrorKind::InvalidUtf8, "an argument is not valid UTF-8"))
        };
        parsed.map_err(|error| {
            let is_of_value = matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue);
            // Any other mistake was typed, and its message should cite no flag that came from elsewhere.
            let alone =
                (self.is_unicode && !is_of_value).then(|| self::command().try_get_matches_from(only_typed).err());
            let error = alone.flatten().unwrap_or(error);
            let text = error.to_string();
            let is_culprit = |derived: &Derived| text.contains(&format!("'{}' for '--{}", derived.value, derived.long));
            Usage {
                variable: legacy.into_iter().chain(own).find(is_culprit).map(|derived| derived.variable),
                is_command,
                error,
            }
        })
    }
}

/// The name to show in usage lines.
fn program() -> String {
    let is_plugin =
        std::env::args_os().next().is_some_and(|path| path.to_string_lossy().ends_with("kubectl-pvc_tagger"));
    if is_plugin { "kubectl pvc-tagger" } else { "pvc-tagger" }.to_owned()
}

/// A request for help, or a mistake in the arguments.
pub struct Usage {
    error: clap::Error,
    variable: Option<String>,
    is_command: bool,
}

impl Usage {
    pub fn first_line(&self) -> String {
        self.error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
    }

    /// As in Go, the controller exits 2 for a flag that it cannot parse and 1 for a setting that it cannot use.
    pub fn report(self) -> ExitCode {
        if !self.error.use_stderr() {
            _ = self.error.print();
            return ExitCode::SUCCESS;
        }
        let mut text: String = self.error.to_string().lines().map(|line| printable(line).into_owned() + "\n").collect();
        if let Some(variable) = &self.variable {
            text = format!("error: {} (from ${variable})\n", printable(&self.first_line()));
        }
        _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
        let is_bad_switch =
            self.variable.is_none() && self.error.source().is_some_and(|source| source.is::<NotBoolean>());
        let is_bad_setting = self.error.kind() == ErrorKind::ValueValidation && !is_bad_switch;
        ExitCode::from(if is_bad_setting && !self.is_command { 1 } else { 2 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(line: &str) -> String {
        normalise(line.split(' ').map(str::to_owned)).join(" ")
    }

    #[test]
    fn go_spellings_become_one_word_each() {
        assert_eq!(
            normal("-cloud aws -region=x --default-tags -a=1 -help"),
            "--cloud=aws --region=x --default-tags=-a=1 --help"
        );
        assert_eq!(normal("-allow-all-tags false"), "--allow-all-tags false");
    }

    #[test]
    fn the_command_comes_first_and_short_flags_stay_short() {
        assert_eq!(normal("--context plan -n audit plan -ojson"), "plan --context=plan -n=audit -ojson");
    }

    #[test]
    fn a_service_link_is_not_a_setting() {
        let names = [("PVC_TAGGER_METRICS_PORT".to_owned(), "metrics-port")];
        assert!(derive(names.clone().into_iter(), |_| Some("tcp://10.0.0.1:8001".to_owned())).is_empty());
        assert_eq!(derive(names.into_iter(), |_| Some("9".to_owned()))[0].word(), "--metrics-port=9");
    }
}
