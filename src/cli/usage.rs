//! A request for help or a mistake in the arguments, and the exit code that goes with it.

use std::error::Error as _;
use std::process::ExitCode;

use clap::error::ErrorKind;
use pvc_tagger_core::model::printable;

use super::flags::values::NotBoolean;
use crate::output;

pub struct UsageError {
    pub error: clap::Error,
    /// The environment variable that holds the mistake, if it was not typed.
    pub variable: Option<String>,
    /// False for the controller.
    pub is_command: bool,
}

impl UsageError {
    pub fn first_line(&self) -> String {
        let text = self.error.to_string();
        let line = text.lines().next().unwrap_or_default();
        line.trim_start_matches("error: ").to_owned()
    }

    pub fn report(self) -> ExitCode {
        let is_help = !self.error.use_stderr();
        if is_help {
            _ = self.error.print();
            return ExitCode::SUCCESS;
        }
        output::explain_usage(&self.message());
        ExitCode::from(self.exit_code())
    }

    fn message(&self) -> String {
        match &self.variable {
            Some(variable) => format!(
                "error: {} (from ${variable})\n",
                printable(&self.first_line())
            ),
            None => self.error.to_string(),
        }
    }

    /// As in Go, the controller exits 2 for a flag that it cannot parse and 1 for a setting that it cannot use.
    fn exit_code(&self) -> u8 {
        let is_not_boolean = self
            .error
            .source()
            .is_some_and(|source| source.is::<NotBoolean>());
        let is_mistyped_switch = is_not_boolean && self.variable.is_none();
        let is_bad_setting = self.error.kind() == ErrorKind::ValueValidation && !is_mistyped_switch;
        if is_bad_setting && !self.is_command {
            1
        } else {
            2
        }
    }
}
