//! No command: run the controller.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use pvc_tagger_core::policy::operator_faults;
use tracing::Level;

use super::error::Error;
use super::flags::{Flags, given};
use crate::cluster::lease;
use crate::controller::{self, Config};
use crate::telemetry::logs::{self, Format};

pub async fn run(flags: Flags) -> ExitCode {
    let is_json = given(&flags.log_format).is_none_or(|format| format.eq_ignore_ascii_case("json"));
    logs::init(if is_json { Format::Json } else { Format::Text }, if flags.debug { Level::DEBUG } else { Level::INFO });
    match async { Ok::<_, Error>(controller::run(config(&flags)?).await?) }.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn config(flags: &Flags) -> Result<Config, Error> {
    let (settings, warnings) = flags.settings()?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    operator_faults(&settings.default_tags.entries, &settings)
        .iter()
        .for_each(|fault| tracing::warn!("--default-tags: {fault}"));
    tracing::debug!(?flags, "Read the flags");
    let address = flags.bind_address.unwrap_or_else(every_address);
    Ok(Config {
        settings,
        scope: flags.scope(),
        cluster: flags.cluster(),
        cloud: flags.cloud(),
        pacing: flags.pacing(),
        engine: flags.engine(),
        lease: (!flags.dry_run).then(|| lease(flags)).transpose()?,
        events: flags.events,
        status_address: SocketAddr::new(address, flags.status_port),
        metrics_address: SocketAddr::new(address, flags.metrics_port),
    })
}

/// `::` where it serves IPv4 too, so that probes work on IPv6-only clusters.
fn every_address() -> IpAddr {
    let is_dual_stack =
        std::fs::read_to_string("/proc/sys/net/ipv6/bindv6only").is_ok_and(|setting| setting.trim() == "0");
    if is_dual_stack { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() }
}

fn lease(flags: &Flags) -> Result<lease::Options, Error> {
    let (duration, renew_deadline) = (flags.lease_duration, flags.lease_renew_deadline);
    if renew_deadline < Duration::from_secs(1) || duration <= renew_deadline {
        return Err(Error::Usage(
            "--lease-renew-deadline must be at least 1s, and less than --lease-duration".to_owned(),
        ));
    }
    let no_namespace =
        || Error::Usage("no namespace is known for the Lease; pass --lease-lock-namespace or set NAMESPACE".to_owned());
    Ok(lease::Options {
        namespace: flags.lease_namespace().ok_or_else(no_namespace)?,
        name: flags.lease_lock_name.clone(),
        identity: given(&flags.lease_id).unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
        duration,
        renew_deadline,
    })
}
