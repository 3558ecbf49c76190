//! A real etcd and kube-apiserver on loopback.
//!
//! No controller runs in it: claims are bound by [`ClaimSpec`], and a deleted namespace stays `Terminating`.

mod api;
mod claim;
mod events;
mod proxy;
pub mod rbac;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use http::Method;
use reqwest::Certificate;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::api::Api;
pub use self::claim::{Claim, ClaimSpec, EBS, EFS, IGNORE, OWNED, TAGS, csi};
pub use self::events::Event;
pub use self::proxy::{Proxy, Requests};
use self::rbac::{Rule, User};
use crate::names::unique_name;
use crate::port::Port;
use crate::process::{Process, log_tail};
use crate::reaper::scratch_dir;
use crate::tls::LoopbackTls;
use crate::{tools, wait};

const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct Cluster {
    /// A client with every right.
    pub api: Api,
    // Fields drop in this order: the server, its store, and then their files.
    apiserver: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    dir: TempDir,
}

impl Cluster {
    /// The cluster that the tests of one process share. Only namespaced changes are private in it.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Result<Arc<Cluster>>> =
            LazyLock::new(|| Cluster::start().map(Arc::new));
        SHARED
            .as_ref()
            .unwrap_or_else(|error| panic!("{error:#}"))
            .clone()
    }

    pub fn start() -> Result<Self> {
        let dir = scratch_dir();
        let (port, etcd_port, etcd_peer_port) = (Port::reserve(), Port::reserve(), Port::reserve());
        let tls = LoopbackTls::generate()?;
        let signer = rcgen::KeyPair::generate()?;
        // Any local user can reach the port, so the token must not be guessable.
        let token: String = rcgen::KeyPair::generate()?.public_key_raw()[1..17]
            .iter()
            .map(|b| format!("{b:02x}"))
            .collect();
        for (name, contents) in [
            ("ca.crt", &tls.authority),
            ("server.crt", &tls.certificate),
            ("server.key", &tls.key),
            ("signer.key", &signer.serialize_pem()),
            ("signer.pub", &signer.public_key_pem()),
            (
                "tokens.csv",
                &format!("{token},admin,admin,system:masters\n"),
            ),
        ] {
            fs::write(dir.path().join(name), contents)?;
        }

        let authority = Certificate::from_pem(tls.authority.as_bytes())?;
        let cluster = Self {
            api: Api::new(format!("https://127.0.0.1:{port}"), authority, token),
            apiserver: Mutex::new(None),
            etcd: Mutex::new(Some(start_etcd(dir.path(), &etcd_port, &etcd_peer_port)?)),
            port,
            etcd_port,
            etcd_peer_port,
            dir,
        };
        cluster.start_apiserver()?;
        Ok(cluster)
    }

    /// Kills the API server. The data stays in etcd.
    pub fn stop_apiserver(&self) {
        *self
            .apiserver
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn back_up_etcd(&self) -> Result<()> {
        self.copy_etcd_data("etcd", "etcd-backup")
    }

    /// Everything since [`Self::back_up_etcd`] is lost, and resource versions go backwards.
    pub fn restore_etcd(&self) -> Result<()> {
        self.copy_etcd_data("etcd-backup", "etcd")
    }

    fn copy_etcd_data(&self, from: &str, to: &str) -> Result<()> {
        self.stop_apiserver();
        let mut etcd = self.etcd.lock().unwrap_or_else(PoisonError::into_inner);
        *etcd = None;
        _ = fs::remove_dir_all(self.dir.path().join(to));
        let copied = Command::new("cp")
            .args(["-a", from, to])
            .current_dir(self.dir.path())
            .status()?;
        anyhow::ensure!(copied.success(), "cannot copy {from}");
        *etcd = Some(start_etcd(
            self.dir.path(),
            &self.etcd_port,
            &self.etcd_peer_port,
        )?);
        self.start_apiserver()
    }

    /// Starts the API server at its old address and waits until it is ready.
    pub fn start_apiserver(&self) -> Result<()> {
        let mut command = Command::new(tools::KUBE_APISERVER.path()?);
        command.env_clear().current_dir(self.dir.path());
        command.arg(format!(
            "--etcd-servers=http://127.0.0.1:{}",
            self.etcd_port
        ));
        command.arg(format!("--secure-port={}", self.port));
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The default reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=signer.pub",
            "--service-account-signing-key-file=signer.key",
            // Both rely on controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
        ]);
        let log = self.dir.path().join("apiserver.log");
        let mut process = Process::spawn_logged(&mut command, &log)?;
        let answers = |path| {
            self.api
                .try_request(Method::GET, path, None)
                .is_ok_and(|reply| reply.status == 200)
        };
        let ready = wait::poll(START_PATIENCE, || match process.status() {
            Some(_) => Ok(false),
            None => (answers("/readyz") && answers("/api/v1/namespaces/default"))
                .then_some(true)
                .ok_or(()),
        });
        if ready != Ok(true) {
            let etcd = log_tail(&self.dir.path().join("etcd.log"), 5);
            return Err(anyhow!(
                "kube-apiserver did not start:\n{}etcd said:\n{etcd}",
                log_tail(&log, 10)
            ));
        }
        *self
            .apiserver
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(process);
        Ok(())
    }

    /// Creates a namespace with a new name.
    pub fn namespace(&self) -> String {
        let name = unique_name("ns");
        self.create_namespace(&name);
        name
    }

    pub fn create_namespace(&self, name: &str) {
        self.api
            .create("/api/v1/namespaces", json!({"metadata": {"name": name}}));
    }

    /// The user with every right.
    pub fn admin(&self) -> User {
        User::new(self, "admin", self.api.token())
    }

    /// A new user with `rules` in the whole cluster.
    pub fn user(&self, rules: &[Rule]) -> User {
        let name = unique_name("user");
        self.api.create(
            "/api/v1/namespaces/default/serviceaccounts",
            json!({"metadata": {"name": name}}),
        );
        let user = self.service_account("default", &name);
        user.grant(rules);
        user
    }

    /// The user behind an existing ServiceAccount.
    pub fn service_account(&self, namespace: &str, name: &str) -> User {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self
            .api
            .create(&path, json!({"spec": {"expirationSeconds": 7 * 24 * 3600}}));
        let token = issued["status"]["token"]
            .as_str()
            .expect("a token is issued");
        User::new(
            self,
            &format!("system:serviceaccount:{namespace}:{name}"),
            token,
        )
    }

    /// Writes a kubeconfig whose current context, `testbed`, uses `token`.
    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        let server = json!({"server": self.api.url(), "certificate-authority": self.dir.path().join("ca.crt")});
        self.write_kubeconfig(server, token)
    }

    fn write_kubeconfig(&self, server: Value, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": server}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        });
        let path = self.dir.path().join(unique_name("kubeconfig"));
        fs::write(&path, config.to_string()).expect("the kubeconfig is written");
        path
    }
}

fn start_etcd(dir: &Path, port: &Port, peer_port: &Port) -> Result<Process> {
    let (client, peer) = (
        format!("http://127.0.0.1:{port}"),
        format!("http://127.0.0.1:{peer_port}"),
    );
    let mut command = Command::new(tools::ETCD.path()?);
    command.env_clear().current_dir(dir).args([
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        // 8 GiB. The benchmark's largest fleets and their revisions can outgrow the default of 2.
        "--quota-backend-bytes=8589934592",
        &format!("--listen-client-urls={client}"),
        &format!("--advertise-client-urls={client}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=default={peer}"),
    ]);
    // etcd 3.4 refuses to start on Arm without this.
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    Process::spawn_logged(&mut command, &dir.join("etcd.log"))
}
