//! No command: turns the flags into the controller's configuration, and starts it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use pvc_tagger_core::policy_check::operator_faults;

use super::flags::Flags;
use super::flags::values::given;
use crate::cluster::lease;
use crate::commands::Error;
use crate::controller::ControllerConfig;
use crate::telemetry::logs;
use crate::{admission, controller};

pub async fn run(flags: Flags) -> ExitCode {
    let log = logs::init(flags.controller.log_format(), flags.controller.log_level());
    let code = match config(&flags) {
        Ok(config) => controller::run(config)
            .await
            .map_or_else(fail, |()| ExitCode::SUCCESS),
        Err(error) => fail(error),
    };
    log.flush();
    code
}

fn fail(error: impl std::error::Error) -> ExitCode {
    tracing::error!("{error}");
    ExitCode::FAILURE
}

fn config(flags: &Flags) -> Result<ControllerConfig, Error> {
    let (mut settings, warnings) = flags.tags.settings()?;
    settings.annotates_claims = flags.tags.annotate_claims && !flags.controller.dry_run;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    for fault in operator_faults(&settings.default_tags.entries, &settings) {
        tracing::warn!("--default-tags: {fault}");
    }
    tracing::debug!(?flags, "Read the flags");
    let lease = if flags.controller.dry_run {
        None
    } else {
        Some(lease(flags)?)
    };
    let address = flags.controller.bind_address.unwrap_or_else(every_address);
    Ok(ControllerConfig {
        settings,
        scope: flags.tags.scope(),
        cluster: flags.connection.cluster(),
        cloud: flags.cloud(),
        pacing: flags.connection.pacing(),
        engine: flags.engine(),
        hold_changes: flags.tags.hold_changes(),
        lease,
        events: flags.tags.events,
        status_address: SocketAddr::new(address, flags.controller.status_port),
        metrics_address: SocketAddr::new(address, flags.controller.metrics_port),
        webhook: flags
            .tags
            .webhook_port()
            .map(|port| webhook(flags, SocketAddr::new(address, port)))
            .transpose()?,
    })
}

fn webhook(flags: &Flags, address: SocketAddr) -> Result<admission::Options, Error> {
    let Some(cert_dir) = flags.controller.webhook_cert_dir.clone() else {
        return Err(Error::Usage(
            "--webhook-port needs --webhook-cert-dir, with tls.crt and tls.key in it".to_owned(),
        ));
    };
    Ok(admission::Options { address, cert_dir })
}

/// `::` where it serves IPv4 too, so that probes work on IPv6-only clusters.
fn every_address() -> IpAddr {
    let is_dual_stack = std::fs::read_to_string("/proc/sys/net/ipv6/bindv6only")
        .is_ok_and(|setting| setting.trim() == "0");
    if is_dual_stack {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    }
}

fn lease(flags: &Flags) -> Result<lease::Options, Error> {
    let duration = flags.controller.lease_duration;
    let renew_deadline = flags.controller.lease_renew_deadline;
    if renew_deadline < Duration::from_secs(1) || duration <= renew_deadline {
        let message = "--lease-renew-deadline must be at least 1s, and less than --lease-duration";
        return Err(Error::Usage(message.to_owned()));
    }
    let Some(namespace) = flags.tags.lease_namespace() else {
        let message =
            "no namespace is known for the Lease; pass --lease-lock-namespace or set NAMESPACE";
        return Err(Error::Usage(message.to_owned()));
    };
    let identity =
        given(&flags.controller.lease_id).unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    Ok(lease::Options {
        namespace,
        name: flags.tags.lease_lock_name.clone(),
        identity,
        duration,
        renew_deadline,
    })
}
