//! Runs a tagger binary in a cleared environment, where it can reach nothing but the testbed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::PipeWriter;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::rbac::User;
use crate::http::{Reply, client, send};
use crate::log_pipe::UnreadPipe;
use crate::metrics::Metrics;
use crate::port::Port;
use crate::process::{Process, Signal, log_tail};
use crate::reaper::scratch_dir;
use crate::tags::Pairs;
use crate::wait;
use crate::wait::PATIENCE;

/// A command line and an environment. Nothing is inherited, and `HOME` is an empty directory.
#[derive(Clone)]
#[must_use]
pub struct Launch {
    binary: PathBuf,
    arguments: Vec<OsString>,
    flags: BTreeMap<String, OsString>,
    environment: BTreeMap<String, OsString>,
    input: Vec<u8>,
    log_pipe: Option<Arc<PipeWriter>>,
}

impl Launch {
    pub fn new(binary: impl AsRef<Path>) -> Self {
        let binary = std::path::absolute(binary).expect("the binary has a path");
        let (flags, environment) = Default::default();
        // A variable rather than a flag, which other taggers would refuse.
        Self {
            binary,
            arguments: Vec::new(),
            flags,
            environment,
            input: Vec::new(),
            log_pipe: None,
        }
        .env("PVC_TAGGER_BIND_ADDRESS", "127.0.0.1")
        .env("AWS_EC2_METADATA_DISABLED", "true")
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Sets `--name=value`, replacing an earlier one. Flags follow the plain arguments.
    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.flags
            .insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn without_flag(mut self, name: &str) -> Self {
        self.flags.remove(name);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment
            .insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.environment.remove(name);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    /// Sends stderr down `pipe`, which leaves [`Tagger::log`] empty.
    pub fn log_to(self, pipe: &UnreadPipe) -> Self {
        Self {
            log_pipe: Some(Arc::new(pipe.writer())),
            ..self
        }
    }

    /// Gives the program a terminal, at which its input is typed. Everything it prints arrives as stdout.
    pub fn in_terminal(mut self) -> Self {
        let python = crate::tools::python().unwrap_or_else(|error| panic!("{error:#}"));
        let script =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let binary = std::mem::replace(&mut self.binary, python);
        self.arguments
            .splice(..0, ["-c".into(), script.into(), binary.into()]);
        self.env("TERM", "xterm")
    }

    /// As [`Self::in_terminal`], with a width.
    pub fn in_terminal_of(mut self, columns: u16) -> Self {
        let script = format!(r#"stty cols {columns} rows 24 && exec "$0" "$@""#);
        let binary = std::mem::replace(&mut self.binary, "/bin/sh".into());
        self.arguments
            .splice(..0, ["-c".into(), script.into(), binary.into()]);
        self.in_terminal()
    }

    pub fn user(self, user: &User) -> Self {
        self.flag("kubeconfig", &user.kubeconfig)
    }

    /// Sends every AWS call to `url`, with static credentials.
    pub fn aws(self, url: &str) -> Self {
        self.env("AWS_ENDPOINT_URL", url)
            .env("AWS_REGION", crate::aws::REGION)
            .env("AWS_ACCESS_KEY_ID", "testbed")
            .env("AWS_SECRET_ACCESS_KEY", "testbed")
    }

    /// The command, reading and writing the files `stdin`, `stdout` and `stderr` in `dir`.
    pub fn command(&self, dir: &Path) -> Command {
        let home = dir.join("home");
        let files = fs::create_dir_all(&home).and_then(|()| {
            fs::write(dir.join("stdin"), &self.input)?;
            Ok((
                File::open(dir.join("stdin"))?,
                File::create(dir.join("stdout"))?,
                File::create(dir.join("stderr"))?,
            ))
        });
        let (stdin, stdout, stderr) = files.expect("the scratch directory is writable");
        let mut command = Command::new(&self.binary);
        // Tests share a cluster, and must not find each other's Deployments.
        command
            .env_clear()
            .env("PVC_TAGGER_FROM_DEPLOYMENT", "none");
        command
            .env("HOME", &home)
            .envs(&self.environment)
            .current_dir(&home)
            .args(&self.arguments);
        for (name, value) in &self.flags {
            command.arg(OsString::from_iter([
                format!("--{name}=").as_ref(),
                value.as_os_str(),
            ]));
        }
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        if let Some(pipe) = &self.log_pipe {
            command.stderr(pipe.try_clone().expect("a pipe can be shared"));
        }
        command
    }

    /// Runs the program to its end.
    #[track_caller]
    pub fn run(&self) -> Output {
        self.run_within(PATIENCE)
    }

    /// As [`Self::run`], for work that takes longer than any test's.
    #[track_caller]
    pub fn run_within(&self, limit: Duration) -> Output {
        let dir = scratch_dir();
        let mut process = Process::spawn(&mut self.command(dir.path()))
            .unwrap_or_else(|error| panic!("{error:#}"));
        let status = process.wait(limit);
        let (stdout, stderr) = (
            read(&dir.path().join("stdout")),
            read(&dir.path().join("stderr")),
        );
        match status.and_then(|status| status.code()) {
            Some(code) => Output {
                code,
                stdout,
                stderr,
            },
            None => panic!(
                "{:?} hung or crashed ({status:?}):\n{stdout}\n{stderr}",
                self.arguments
            ),
        }
    }

    /// Starts the controller on ports of its own, without waiting for it.
    pub fn spawn(self) -> Tagger {
        let (dir, status_port, metrics_port) = (scratch_dir(), Port::reserve(), Port::reserve());
        let launch = self
            .flag("status-port", status_port.to_string())
            .flag("metrics-port", metrics_port.to_string());
        let process = Process::spawn(&mut launch.command(dir.path()))
            .unwrap_or_else(|error| panic!("{error:#}"));
        Tagger {
            process,
            status_port,
            metrics_port,
            dir,
        }
    }

    /// Starts `inventory --listen`, and waits until it answers.
    #[track_caller]
    pub fn start_exporter(self) -> Tagger {
        let (dir, status_port, metrics_port) = (scratch_dir(), Port::reserve(), Port::reserve());
        let launch = self.flag("listen", format!("127.0.0.1:{metrics_port}"));
        let process = Process::spawn(&mut launch.command(dir.path()))
            .unwrap_or_else(|error| panic!("{error:#}"));
        let exporter = Tagger {
            process,
            status_port,
            metrics_port,
            dir,
        };
        wait::until("the exporter to answer", || {
            send(client().get(exporter.metrics_url())).is_ok()
        });
        exporter
    }

    /// Starts the controller and waits until `/readyz` answers 200.
    #[track_caller]
    pub fn start(self) -> Tagger {
        let mut tagger = self.spawn();
        wait::until("the tagger to be ready", || {
            assert_eq!(
                tagger.process.status(),
                None,
                "the tagger ended before it was ready"
            );
            tagger.get("/readyz").is_ok_and(|reply| reply.status == 200)
        });
        tagger
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "wrong exit status\nstdout:\n{:.4000}\nstderr:\n{:.4000}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:#?}"))
    }
}

/// A running controller. Dropping it kills it, and shows its log if a test is failing.
#[must_use = "dropping a Tagger kills it"]
pub struct Tagger {
    pub process: Process,
    pub status_port: Port,
    pub metrics_port: Port,
    dir: TempDir,
}

impl Tagger {
    /// Asks the status port.
    pub fn get(&self, path: &str) -> reqwest::Result<Reply> {
        send(client().get(format!("http://127.0.0.1:{}{path}", self.status_port)))
    }

    pub fn metrics_url(&self) -> String {
        format!("http://127.0.0.1:{}/metrics", self.metrics_port)
    }

    #[track_caller]
    pub fn metrics_text(&self) -> String {
        match send(client().get(self.metrics_url())) {
            Ok(Reply { status: 200, body }) => body,
            other => panic!("cannot scrape the tagger: {other:?}"),
        }
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::parse(&self.metrics_text())
    }

    /// The sum of the series `k8s_pvc_tagger_<name>` with these labels; 0 if there is none.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: Pairs) -> f64 {
        self.metrics()
            .sum(&format!("k8s_pvc_tagger_{name}"), labels)
            .unwrap_or(0.0)
    }

    /// Waits until the series `k8s_pvc_tagger_<name>` with these labels exist and add up to `value`.
    #[track_caller]
    pub fn expect_metric(&self, name: &str, labels: Pairs, value: u32) {
        let name = format!("k8s_pvc_tagger_{name}");
        wait::until_eq(&format!("{name}{labels:?}"), Some(value.into()), || {
            self.metrics().sum(&name, labels)
        });
    }

    /// Waits until a whole resync has begun and ended.
    #[track_caller]
    pub fn wait_for_resync(&self) {
        // The first pass to end may have begun before this call.
        for _ in 0..2 {
            let last = self.metric("last_resync_timestamp_seconds", &[]);
            wait::until("a resync", || {
                self.metric("last_resync_timestamp_seconds", &[]) > last
            });
        }
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.path().join("stderr")
    }

    /// The complete lines written to stderr so far.
    pub fn log(&self) -> String {
        let mut log = read(&self.log_path());
        log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        log
    }

    /// The log as JSON; panics on any other line.
    #[track_caller]
    pub fn log_entries(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line)
                .unwrap_or_else(|_| panic!("this log line is not JSON: {line}"))
        };
        self.log().lines().map(parse).collect()
    }

    /// Waits for a log line that mentions all of `words`.
    #[track_caller]
    pub fn expect_log(&self, words: &[&str]) -> String {
        wait::for_ok(&format!("a log line with {words:?}"), || {
            let log = self.log();
            let line = log
                .lines()
                .find(|line| words.iter().all(|word| line.contains(word)));
            line.map(str::to_owned)
                .ok_or_else(|| "there is none".to_owned())
        })
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait(PATIENCE).expect("the tagger ends")
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert_eq!(
            self.wait_for_exit().code(),
            Some(0),
            "exit status after SIGTERM"
        );
    }

    /// `kill -9`.
    pub fn kill(mut self) {
        self.process.kill();
    }
}

impl Drop for Tagger {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The log of tagger {} ends:\n{}",
                self.process.id(),
                log_tail(&self.log_path(), 30)
            );
        }
    }
}
