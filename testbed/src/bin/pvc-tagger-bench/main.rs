//! Runs a tagger binary on a fleet of claims, against a real API server and a fake cloud, and prints what it cost.

mod backfill;
mod cloud;
mod fleet;
mod passes;
mod reviews;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use pvc_tagger_testbed::cluster::{Cluster, rbac};
use pvc_tagger_testbed::process::log_tail;
use pvc_tagger_testbed::reaper;
use pvc_tagger_testbed::tagger::{Launch, Tagger};
use serde::Serialize;

use self::cloud::{Cloud, Kind};
use self::fleet::Workload;

/// Lets Events and token buckets recover, so that each step is measured alone.
const REST: Duration = Duration::from_secs(3);
const PAUSE_BETWEEN_SCRAPES: Duration = Duration::from_millis(500);
const LAST_PASS: &str = "k8s_pvc_tagger_last_resync_timestamp_seconds";

/// Runs a tagger binary on a fleet of claims and prints what it cost, as JSON. Linux only.
#[derive(Parser)]
#[command(
    name = "scripts/bench",
    override_usage = "scripts/bench [BINARY] [OPTIONS]"
)]
struct Options {
    /// Any binary that takes k8s-pvc-tagger's flags; it must come first [default: a release build of this checkout]
    binary: PathBuf,
    /// How many bound claims exist before the tagger starts; the usual sizes are 1000, 10000 and 100000
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    claims: u32,
    #[arg(long, value_enum, default_value_t = Kind::Ebs)]
    kind: Kind,
    /// Start from volumes whose tags are right, and measure a restart and a resync instead of a backfill; needs
    /// pvc-tagger itself
    #[arg(long, conflicts_with = "commands")]
    tagged: bool,
    #[arg(long, value_enum, default_value_t = Workload::Shared)]
    workload: Workload,
    /// Give every claim 200 KiB of last-applied-configuration; meant for a few hundred claims
    #[arg(long)]
    bulky: bool,
    /// Also time plan, audit and inventory before the backfill, which needs pvc-tagger itself
    #[arg(long)]
    commands: bool,
    /// Measure the webhook's answers, and edits during a flood of them, instead of a restart and a resync
    #[arg(long, conflicts_with = "commands", requires = "tagged")]
    webhook: bool,
    /// Seconds to wait for any one step
    #[arg(long, default_value_t = 3600)]
    limit: u64,
}

#[derive(Serialize)]
struct Report {
    claims: u32,
    kind: Kind,
    workload: Workload,
    bulky: bool,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Figures {
    Backfill(backfill::Report),
    Passes(passes::Report),
    Reviews(reviews::Report),
}

struct Bench {
    options: Options,
    cluster: Cluster,
    cloud: Cloud,
}

fn main() {
    let options = Options::parse();
    reaper::main(|| {
        ensure!(
            options.binary.is_file(),
            "there is no binary at {}",
            options.binary.display()
        );
        let bench = Bench {
            cluster: Cluster::start()?,
            cloud: Cloud::start(options.kind),
            options,
        };
        println!("{}", serde_json::to_string_pretty(&bench.run()?)?);
        Ok(())
    })
}

impl Bench {
    fn run(&self) -> Result<Report> {
        let Options {
            claims,
            kind,
            workload,
            bulky,
            ..
        } = self.options;
        eprintln!("Creating {claims} claims");
        let fleet = self.create_fleet()?;
        let launch = self
            .cloud
            .attach(Launch::new(&self.options.binary))
            .user(&self.cluster.user(&rbac::full()))
            .flag("lease-lock-namespace", "default")
            .flag("default-tags", workload.default_tags());
        let figures = if self.options.webhook {
            Figures::Reviews(self.measure_reviews(launch, &fleet)?)
        } else if self.options.tagged {
            Figures::Passes(self.measure_passes(launch)?)
        } else {
            Figures::Backfill(self.measure_backfill(launch, &fleet)?)
        };
        Ok(Report {
            claims,
            kind,
            workload,
            bulky,
            figures,
        })
    }

    fn limit(&self) -> Duration {
        Duration::from_secs(self.options.limit)
    }

    /// Fails if the tagger has ended, or if the wait for `what` has lasted too long.
    fn ensure_still_waiting(
        &self,
        tagger: &mut Tagger,
        what: &str,
        started: Instant,
    ) -> Result<()> {
        if tagger.process.status().is_some() || started.elapsed() >= self.limit() {
            bail!(
                "gave up waiting for {what}; the tagger's log ends:\n{}",
                log_tail(&tagger.log_path(), 10)
            );
        }
        Ok(())
    }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
