//! What it costs to find that every tag is right: once after a restart, and again at each resync.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use pvc_tagger_testbed::tagger::{Launch, Tagger};
use serde::Serialize;

use crate::{Bench, LAST_PASS, PAUSE_BETWEEN_SCRAPES, REST, rounded};

/// The controller starts a resync after nine tenths of its interval at the earliest.
const EARLIEST_RESYNC: f64 = 0.9;

#[derive(Serialize)]
pub struct Report {
    restart_seconds: f64,
    restart_calls: usize,
    resync_calls: usize,
    write_calls: usize,
    throttled_calls: usize,
    restart_cpu_seconds: f64,
    peak_memory_mib: f64,
}

impl Bench {
    pub fn measure_passes(&self, launch: Launch) -> Result<Report> {
        eprintln!("Starting on volumes whose tags are right");
        let started = Instant::now();
        let mut tagger = launch.clone().flag("resync-interval", "24h").spawn();
        self.wait_for_pass(&mut tagger, 0.0)?;
        let restart = started.elapsed();
        let restart_cpu_seconds = rounded(tagger.process.cpu_seconds()?);
        sleep(REST);
        let restart_calls = self.calls();
        self.ensure_all_synced(&tagger)?;
        tagger.stop();

        // Passes may overlap, so the interval has to be longer than one takes.
        let interval = Duration::from_secs((restart * 2 + REST * 2).as_secs());
        eprintln!("Waiting {} seconds for a resync", interval.as_secs());
        let started = Instant::now();
        let mut tagger = launch
            .flag("resync-interval", format!("{}s", interval.as_secs()))
            .spawn();
        let first_pass = self.wait_for_pass(&mut tagger, 0.0)?;
        let before = self.calls();
        ensure_no_overlap(started, interval, 1)?;
        self.wait_for_pass(&mut tagger, first_pass)?;
        let resync_calls = self.calls() - before;
        ensure_no_overlap(started, interval, 2)?;
        self.ensure_all_synced(&tagger)?;
        Ok(Report {
            restart_seconds: rounded(restart.as_secs_f64()),
            restart_calls,
            resync_calls,
            write_calls: self.cloud.writes(),
            throttled_calls: self.cloud.throttled(),
            restart_cpu_seconds,
            peak_memory_mib: rounded(tagger.process.peak_rss_mib()?),
        })
    }

    fn calls(&self) -> usize {
        self.cloud.reads() + self.cloud.writes()
    }

    /// Waits for a pass that ends after the timestamp `last`, and returns its own.
    fn wait_for_pass(&self, tagger: &mut Tagger, last: f64) -> Result<f64> {
        let started = Instant::now();
        loop {
            sleep(PAUSE_BETWEEN_SCRAPES);
            self.ensure_still_waiting(tagger, "a pass over the fleet", started)?;
            if tagger.get("/readyz").is_ok_and(|reply| reply.status == 200) {
                match tagger.metrics().sum(LAST_PASS, &[]) {
                    Some(ended) if ended > last => return Ok(ended),
                    Some(_) => {}
                    None => bail!("--tagged needs pvc-tagger itself, which reports its passes"),
                }
            }
        }
    }

    /// Few calls mean nothing if volumes were skipped.
    fn ensure_all_synced(&self, tagger: &Tagger) -> Result<()> {
        let (synced, claims) = (
            tagger.metric("resources", &[("state", "synced")]),
            self.options.claims,
        );
        ensure!(
            synced >= f64::from(claims),
            "only {synced} of {claims} volumes are in sync after a pass"
        );
        Ok(())
    }
}

/// Fails if the controller may have begun more than `passes` since `started`.
fn ensure_no_overlap(started: Instant, interval: Duration, passes: u32) -> Result<()> {
    let next_may_begin = interval.mul_f64(EARLIEST_RESYNC) * passes;
    ensure!(
        started.elapsed() < next_may_begin,
        "two passes may have overlapped; try again when the machine is idle"
    );
    Ok(())
}
