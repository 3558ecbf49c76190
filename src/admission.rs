//! The validating webhook. It has a thread of its own and its own copy of the sources of tags, so a flood of requests
//! takes no turn from planning, and a backfill none from `kubectl`. Whatever it cannot judge, it allows.

mod certificate;
mod findings;
mod judge;
mod mirror;
mod review;
mod server;
mod turns;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::model::Settings;
use pvc_tagger_core::reconcile::RecordMode;

use self::certificate::Certificate;
use self::judge::Reviewer;
pub use self::mirror::Relay;
use self::turns::Turns;
use crate::cluster::watch::Scope;
use crate::telemetry::{Health, Metrics};

/// As much as a main thread has, since templates nest.
const STACK_BYTES: usize = 8 << 20;

pub struct Options {
    pub address: SocketAddr,
    pub cert_dir: PathBuf,
}

pub struct WebhookSetup {
    pub settings: Settings,
    pub scope: Scope,
    /// A dry run only warns.
    pub record_mode: RecordMode,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
}

/// Serves until the process ends. It knows of the cluster what is passed to the returned relay.
pub fn spawn(options: Options, setup: WebhookSetup) -> std::io::Result<Relay> {
    let listener = TcpListener::bind(options.address)?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = {
        let _entered = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let (relay, mirror) = mirror::channel();
    let turns = Arc::new(Turns::new(Reviewer::new(
        setup.settings,
        setup.scope,
        setup.record_mode,
        mirror,
    )));
    let life = move || {
        runtime.block_on(async {
            let certificate = Certificate::follow(options.cert_dir, setup.health);
            tokio::join!(
                turns.keep_up(),
                server::serve(listener, certificate, turns.clone(), setup.metrics)
            );
        });
    };
    std::thread::Builder::new()
        .name("webhook".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(life)?;
    Ok(relay)
}
