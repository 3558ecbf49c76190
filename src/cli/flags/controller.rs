//! The flags that say how one process runs: its timing, its ports, its log, and whether it writes.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;

use super::headings::{CONTROLLER, SAFETY};
use super::values::{self, Switch, given};
use crate::telemetry::logs;

/// Never inherited. Commands accept them all, so that a controller's arguments can be pasted in.
#[derive(clap::Args, Clone, Debug)]
pub struct ControllerFlags {
    /// Log each change instead of making it; write nothing and take no Lease
    #[arg(long, help_heading = SAFETY, switch = false)]
    pub dry_run: bool,

    /// How often tags are read again to repair drift; 0 turns it off
    #[arg(
        long,
        help_heading = CONTROLLER,
        display_order = 1,
        value_name = "DURATION",
        default_value = "10m",
        value_parser = values::duration
    )]
    resync_interval: Duration,
    /// How old the last read may be for a claim's edit to go by it; a value that someone else sets meanwhile is lost
    #[arg(
        long,
        help_heading = CONTROLLER,
        display_order = 1,
        value_name = "DURATION",
        default_value = "0", value_parser = values::duration )]
    pub reread_after: Duration,
    /// This process's name in the Lease [default: a random UUID]
    #[arg(long, help_heading = CONTROLLER, display_order = 3, value_name = "ID")]
    pub lease_id: Option<String>,
    /// How long others wait for a leader that has gone silent
    #[arg(
        long,
        help_heading = CONTROLLER,
        display_order = 4,
        value_name = "DURATION",
        default_value = "60s",
        value_parser = values::duration
    )]
    pub lease_duration: Duration,
    /// How long a leader that cannot renew the Lease goes on
    #[arg(
        long,
        help_heading = CONTROLLER,
        display_order = 5,
        value_name = "DURATION",
        default_value = "15s",
        value_parser = values::duration
    )]
    pub lease_renew_deadline: Duration,
    /// The address to listen on [default: all]
    #[arg(long, help_heading = CONTROLLER, display_order = 6, value_name = "IP")]
    pub bind_address: Option<IpAddr>,
    /// The port of /healthz and /readyz
    #[arg(long, help_heading = CONTROLLER, display_order = 7, value_name = "PORT", default_value_t = 8000)]
    pub status_port: u16,
    /// The port of /metrics
    #[arg(long, help_heading = CONTROLLER, display_order = 8, value_name = "PORT", default_value_t = 8001)]
    pub metrics_port: u16,
    /// The directory with the webhook's tls.crt and tls.key
    #[arg(long, help_heading = CONTROLLER, display_order = 8, value_name = "DIR")]
    pub webhook_cert_dir: Option<PathBuf>,
    /// json or text [default: $LOG_FORMAT, else json]
    #[arg(long, help_heading = CONTROLLER, display_order = 9, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Log more [default: $DEBUG]
    #[arg(long, help_heading = CONTROLLER, display_order = 10, switch = false)]
    debug: bool,
}

impl ControllerFlags {
    /// `None` if drift is not repaired.
    pub fn resync_interval(&self) -> Option<Duration> {
        if self.resync_interval.is_zero() {
            return None;
        }
        Some(self.resync_interval.max(Duration::from_secs(1)))
    }

    pub fn log_format(&self) -> logs::LogFormat {
        match given(&self.log_format) {
            Some(format) if !format.eq_ignore_ascii_case("json") => logs::LogFormat::Text,
            _ => logs::LogFormat::Json,
        }
    }

    pub fn log_level(&self) -> Level {
        if self.debug {
            Level::DEBUG
        } else {
            Level::INFO
        }
    }
}
