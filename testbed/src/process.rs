//! A child process that is killed when dropped, and never outlives this process.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};

use crate::{reaper, wait};

pub struct Process {
    child: Child,
    status: Option<ExitStatus>,
}

impl Process {
    /// Starts `command` with the input and output it has been given.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = reaper::spawn(command)
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self {
            child,
            status: None,
        })
    }

    /// Starts `command` with no input, appending its output to `log`.
    pub fn spawn_logged(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        Self::spawn(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log),
        )
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The exit status, once the process has ended.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = self.child.try_wait().expect("a child can be waited for");
            if self.status.is_some() {
                reaper::forget(&self.child);
            }
        }
        self.status
    }

    /// Waits for the process to end, at most for `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        wait::poll(patience, || self.status().ok_or(())).ok()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
        }
    }

    /// Kills the process and its descendants, and waits for it.
    pub fn kill(&mut self) {
        if self.status().is_none() {
            // This fails only if the group has just ended by itself.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.wait(wait::PATIENCE);
        }
    }

    /// The most memory the process has held, in MiB. Linux only.
    pub fn peak_rss_mib(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .context("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    /// User and system time used so far. Linux only.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc_file("stat")?;
        // The command's name comes before the numbers and may hold spaces.
        let (_, numbers) = stat
            .rsplit_once(')')
            .context("unreadable process statistics")?;
        let ticks: Result<f64, _> = numbers
            .split_whitespace()
            .skip(11)
            .take(2)
            .map(str::parse::<f64>)
            .sum();
        Ok(ticks? / rustix::param::clock_ticks_per_second() as f64)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.id()))
            .context("measuring a process needs Linux's /proc")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The last lines of a log, for an error message.
pub fn log_tail(log: &Path, lines: usize) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let skipped = text.lines().count().saturating_sub(lines);
    text.lines()
        .skip(skipped)
        .map(|line| format!("  {line:.600}\n"))
        .collect()
}
