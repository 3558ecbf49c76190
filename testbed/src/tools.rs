//! Finds the programs the testbed runs, installing them into a cache on first use.
//!
//! An installation counts only once its marker is written, and is made under a file lock, so concurrent and
//! interrupted runs are safe.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{Process, log_tail};

/// A program and the conda-forge package that holds it.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub program: &'static str,
    pub package: &'static str,
}

const KUBERNETES: &str = "kubernetes-server=1.34";

pub const ETCD: Tool = Tool {
    program: "etcd",
    package: "etcd",
};
pub const KUBE_APISERVER: Tool = Tool {
    program: "kube-apiserver",
    package: KUBERNETES,
};
pub const KUBE_CONTROLLER_MANAGER: Tool = Tool {
    program: "kube-controller-manager",
    package: KUBERNETES,
};
pub const KUBE_SCHEDULER: Tool = Tool {
    program: "kube-scheduler",
    package: KUBERNETES,
};
pub const KUBECTL: Tool = Tool {
    program: "kubectl",
    package: "kubernetes-client=1.34",
};
pub const HELM: Tool = Tool {
    program: "helm",
    package: "kubernetes-helm",
};

const RATTLER: &str = "py-rattler==0.28.0";
const INSTALL_WITH_RATTLER: &str = include_str!("install_with_rattler.py");
const INSTALL_PATIENCE: Duration = Duration::from_secs(30 * 60);

impl Tool {
    /// The program from `KUBEBUILDER_ASSETS`, else from `PATH`, else from the cache.
    pub fn path(self) -> Result<PathBuf> {
        let assets =
            env::var_os("KUBEBUILDER_ASSETS").map(|assets| Path::new(&assets).join(self.program));
        if let Some(found) = assets
            .filter(|path| is_executable(path))
            .or_else(|| on_path(self.program))
        {
            return Ok(found);
        }
        let prefix = install_once(&[self.package], "conda-forge", |install| {
            install.conda(self)
        })?;
        let program = prefix.join("bin").join(self.program);
        ensure!(
            is_executable(&program),
            "{} holds no {}; remove it to reinstall",
            prefix.display(),
            self.program
        );
        Ok(program)
    }
}

/// promtool from `PATH`, else from the system's own package, since conda-forge's Prometheus leaves it out.
pub fn promtool() -> Result<PathBuf> {
    if let Some(found) = on_path("promtool") {
        return Ok(found);
    }
    ensure!(
        on_path("apt-get").is_some(),
        "promtool is needed on PATH: install your system's prometheus package"
    );
    // Older releases have no package of its own for it.
    let unpack = |install: &Install| {
        install
            .deb("promtool")
            .or_else(|_| install.deb("prometheus"))
    };
    Ok(install_once(&["promtool"], "apt", unpack)?.join("usr/bin/promtool"))
}

/// A program that needs some variables to find its parts.
pub struct Unpacked {
    pub program: PathBuf,
    pub environment: Vec<(&'static str, OsString)>,
}

/// Chrome or Chromium from `PATH`, else from the system's own packages, since conda-forge has neither.
pub fn chromium() -> Result<Unpacked> {
    const PACKAGE: &str = "chromium-headless-shell";
    if let Some(program) = ["google-chrome", PACKAGE, "chromium", "chromium-browser"]
        .into_iter()
        .find_map(on_path)
    {
        return Ok(Unpacked {
            program,
            environment: Vec::new(),
        });
    }
    ensure!(
        on_path("apt-get").is_some(),
        "chromium is needed on PATH: install your system's package"
    );
    let unpack =
        |install: &Install| install.debs_with_dependencies(&[PACKAGE, "fonts-dejavu-core"]);
    let prefix = install_once(&[PACKAGE], "apt", unpack).context("chromium is needed on PATH")?;
    let native = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let libraries = [
        format!("usr/{native}"),
        format!("usr/{native}/pulseaudio"),
        native,
    ]
    .map(|path| prefix.join(path));
    Ok(Unpacked {
        program: prefix.join("usr/lib/chromium").join(PACKAGE),
        environment: vec![
            ("LD_LIBRARY_PATH", env::join_paths(libraries)?),
            // Fontconfig looks for fonts here too.
            ("XDG_DATA_HOME", prefix.join("usr/share").into()),
            (
                "FONTCONFIG_PATH",
                env::join_paths([prefix.join("etc/fonts"), "/etc/fonts".into()])?,
            ),
        ],
    })
}

/// The interpreter of a cached virtual environment holding these PyPI `packages`.
pub fn python_with(packages: &[&str]) -> Result<PathBuf> {
    Ok(install_once(packages, "PyPI", |install| install.pip(packages))?.join("bin/python"))
}

/// The interpreter behind `python3`, which may be a wrapper that would not work in a cleared environment.
pub fn python() -> Result<PathBuf> {
    let wrapper = on_path("python3").context("python3 (3.10 or later) is needed")?;
    let found = Command::new(wrapper)
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output()?;
    Ok(String::from_utf8(found.stdout)?.into())
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| is_executable(path))
}

fn cache_dir() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base
        .context("HOME or XDG_CACHE_HOME must be set, so that tools can be cached")?
        .join("pvc-tagger"))
}

fn install_once(
    packages: &[&str],
    origin: &str,
    install: impl FnOnce(&Install) -> Result<()>,
) -> Result<PathBuf> {
    let cache = cache_dir()?;
    let words = packages[0].split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let prefix = cache.join(&name);
    let (marker, contents) = (prefix.join(".installed"), packages.join(" "));
    // A virtual environment breaks when the interpreter it links to is removed.
    let python = prefix.join("bin/python");
    let installed = || {
        fs::read_to_string(&marker).is_ok_and(|found| found == contents)
            && (python.exists() || !python.is_symlink())
    };
    if installed() {
        return Ok(prefix);
    }

    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !installed() {
        progress(&format!(
            "Installing {contents} from {origin} into {} (first run only)",
            prefix.display()
        ));
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let downloads = cache.join(format!("{name}.downloads"));
        let log = cache.join(format!("{name}.log"));
        // Whatever an interrupted run downloaded may be cut short.
        let _ = fs::remove_dir_all(&downloads);
        let outcome = install(&Install {
            prefix: &prefix,
            downloads: &downloads,
            log: &log,
            lock: &lock,
        });
        let _ = fs::remove_dir_all(&downloads);
        outcome?;
        fs::write(&marker, &contents)?;
    }
    Ok(prefix)
}

/// Writes past the test harness, which would hold back `eprintln!` until the wait is over.
fn progress(line: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{line}");
}

struct Install<'a> {
    prefix: &'a Path,
    downloads: &'a Path,
    log: &'a Path,
    lock: &'a File,
}

impl Install<'_> {
    fn conda(&self, tool: Tool) -> Result<()> {
        let mut command;
        if let Some(micromamba) = on_path("micromamba") {
            command = Command::new(micromamba);
            command.args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel=conda-forge",
            ]);
            command
                .arg("--root-prefix")
                .arg(self.downloads)
                .arg("--prefix")
                .arg(self.prefix);
            command.env("CONDA_PKGS_DIRS", self.downloads.join("pkgs"));
        } else if on_path("python3").is_some() {
            command = Command::new(python_with(&[RATTLER])?);
            command
                .args(["-c", INSTALL_WITH_RATTLER])
                .arg(self.downloads)
                .arg(self.prefix);
        } else {
            bail!(
                "{} is not on PATH, and installing it needs micromamba or python3",
                tool.program
            );
        }
        self.run(command.arg(tool.package))
            .with_context(|| format!("cannot install {} from conda-forge", tool.package))
    }

    fn pip(&self, packages: &[&str]) -> Result<()> {
        let first = packages[0];
        let python = on_path("python3")
            .with_context(|| format!("python3 (3.10 or later) is needed for {first}"))?;
        if self
            .run(
                Command::new(&python)
                    .args(["-c", "import sys; sys.exit(sys.version_info < (3, 10))"]),
            )
            .is_err()
        {
            bail!("python3 must be version 3.10 or later to run {first}");
        }
        if self
            .run(Command::new(&python).args(["-m", "venv"]).arg(self.prefix))
            .is_err()
        {
            bail!(
                "python3 needs its venv module (python3-venv on Debian and Ubuntu) to install {first}"
            );
        }
        let mut pip = Command::new(self.prefix.join("bin/python"));
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-input",
            "--no-compile",
        ])
        .args(packages);
        self.run(&mut pip)
            .with_context(|| format!("cannot install {first} from PyPI"))
    }

    /// Unpacks a package without installing it.
    fn deb(&self, package: &str) -> Result<()> {
        self.unpack(package, &["download", package])
    }

    /// As [`Self::deb`], with whatever they need and the system lacks.
    fn debs_with_dependencies(&self, packages: &[&str]) -> Result<()> {
        let download = [
            "install",
            "--download-only",
            "--reinstall",
            "--no-install-recommends",
            "--yes",
        ];
        self.unpack(packages[0], &[&download[..], packages].concat())
    }

    /// Unpacks what `apt-get` fetches when told to `download`. The package lists are its own, so that it needs no root.
    fn unpack(&self, package: &str, download: &[&str]) -> Result<()> {
        let (lists, archives) = (self.downloads.join("lists"), self.downloads.join(package));
        fs::create_dir_all(lists.join("partial"))?;
        fs::create_dir_all(archives.join("partial"))?;
        for arguments in [&["update"][..], download] {
            let mut apt = Command::new("apt-get");
            apt.arg(format!("-oDir::State::Lists={}", lists.display()));
            apt.arg(format!("-oDir::Cache={}", self.downloads.display()));
            apt.arg(format!("-oDir::Cache::Archives={}", archives.display()))
                .arg("-oDebug::NoLocking=true");
            self.run(apt.args(arguments).current_dir(&archives))
                .with_context(|| format!("cannot download {package} with apt"))?;
        }
        let mut files = fs::read_dir(&archives)?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "deb"));
        ensure!(!files.is_empty(), "apt downloaded no {package}");
        files.iter().try_for_each(|file| {
            self.run(
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .arg(file)
                    .arg(self.prefix),
            )
        })
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        let log = File::create(self.log)?;
        // The installer shares the lock, so a run that follows an interrupted one waits until it is really gone.
        command
            .stdin(self.lock.try_clone()?)
            .stdout(log.try_clone()?)
            .stderr(log);
        let status = Process::spawn(command)?
            .wait(INSTALL_PATIENCE)
            .context("the installer did not finish")?;
        ensure!(
            status.success(),
            "the installer ended with {status}:\n{}",
            log_tail(self.log, 10)
        );
        Ok(())
    }
}
