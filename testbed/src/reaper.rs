//! Cleans up after this process however it ends: a return, a panic, Ctrl-C or `kill -9`.
//!
//! Destructors run for neither statics nor signals. So a small shell in its own process group holds the list of
//! children, and when its input closes it kills them and removes the scratch directory.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::runtime::runtime;

const SCRIPT: &str = include_str!("reaper.sh");

struct Reaper {
    shell: Child,
    scratch: PathBuf,
    children: HashSet<Pid>,
}

static REAPER: LazyLock<Mutex<Reaper>> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new()
        .prefix("pvc-tagger-")
        .tempdir()
        .expect("a temporary directory")
        .keep();
    let shell = Command::new("/bin/sh")
        .args(["-c", SCRIPT, "reaper"])
        .arg(&scratch)
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .expect("/bin/sh starts");
    Mutex::new(Reaper {
        shell,
        scratch,
        children: HashSet::new(),
    })
});

fn reaper() -> MutexGuard<'static, Reaper> {
    REAPER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reaper {
    fn tell(&mut self, verb: &str, pid: u32) {
        if let Some(input) = &mut self.shell.stdin {
            input
                .write_all(format!("{verb} {pid}\n").as_bytes())
                .expect("the reaper listens");
        }
    }
}

/// Starts `command` as the leader of a process group that ends with this process.
pub(crate) fn spawn(command: &mut Command) -> std::io::Result<Child> {
    // Held across the spawn so that `exit` cannot miss a child.
    let mut reaper = reaper();
    let child = command.process_group(0).spawn()?;
    reaper.tell("watch", child.id());
    reaper.children.insert(Pid::from_child(&child));
    Ok(child)
}

/// Forgets a child that has ended, since its id may be reused.
pub(crate) fn forget(child: &Child) {
    let mut reaper = reaper();
    reaper.tell("forget", child.id());
    reaper.children.remove(&Pid::from_child(child));
}

/// A directory that is removed when dropped, or at the latest when this process ends.
pub fn scratch_dir() -> TempDir {
    TempDir::new_in(&reaper().scratch).expect("a scratch directory")
}

/// Runs a program's work and cleans up before exiting, on Ctrl-C and SIGTERM too, so that nothing is left by the
/// time the shell's prompt returns.
pub fn main(work: impl FnOnce() -> Result<()>) -> ! {
    match exit_on_signal().and_then(|()| work()) {
        Ok(()) => exit(0, None),
        Err(error) => exit(1, Some(error)),
    }
}

fn exit(code: i32, error: Option<anyhow::Error>) -> ! {
    // The first thread to get here decides how the process ends.
    let mut reaper = reaper();
    if let Some(error) = error {
        eprintln!("error: {error:#}");
    }
    // Other threads are about to lose their servers; what they make of that is noise.
    std::panic::set_hook(Box::new(|_| {}));
    // Waiting closes the shell's input.
    if reaper.shell.wait().is_ok() {
        // A large process takes a moment to die. Its status is left for the thread that owns it.
        for &child in &reaper.children {
            let _ = waitid(
                WaitId::Pid(child),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            );
        }
    }
    std::process::exit(code)
}

fn exit_on_signal() -> Result<()> {
    let _runtime = runtime().enter();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        runtime().spawn(async move {
            signals.recv().await;
            exit(128 + kind.as_raw_value(), None)
        });
    }
    Ok(())
}
