//! `completions`: prints a shell's completion script.

use super::{Error, ExitStatus};
use crate::output;

pub fn run(shell: clap_complete::Shell, mut root: clap::Command) -> Result<ExitStatus, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "pvc-tagger", &mut script);
    // In bash, clap_complete spells the hyphen in two ways, and then no subcommand matches.
    let script = String::from_utf8_lossy(&script).replace("pvc__subcmd__tagger", "pvc__tagger");
    output::print(&script)?;
    Ok(ExitStatus::Clean)
}
