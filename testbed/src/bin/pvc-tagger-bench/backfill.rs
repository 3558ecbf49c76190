//! What it costs to tag a fleet for the first time, to follow edits, and to restart afterwards.
//!
//! On AWS the binary gets only flags that k8s-pvc-tagger has too, so both can be measured on the same rig.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::tagger::{Launch, Tagger};
use serde::Serialize;

use crate::{Bench, LAST_PASS, PAUSE_BETWEEN_SCRAPES, REST, rounded};

const EDITS: usize = 15;
const PAUSE_BETWEEN_EDITS: Duration = Duration::from_millis(250);
const WATCH_AFTER_RESTART: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Report {
    backfill_seconds: f64,
    new_claim_during_backfill_seconds: f64,
    write_calls: usize,
    read_calls: usize,
    throttled_calls: usize,
    cpu_seconds: f64,
    median_edit_milliseconds: f64,
    peak_memory_mib: f64,
    writes_after_restart: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    command_seconds: BTreeMap<&'static str, f64>,
}

impl Bench {
    pub fn measure_backfill(&self, launch: Launch, fleet: &[Claim]) -> Result<Report> {
        let commands = ["plan", "audit", "inventory"]
            .into_iter()
            .filter(|_| self.options.commands);
        let command_seconds = commands
            .map(|name| Ok((name, time_command(&launch, name, self.limit())?)))
            .collect::<Result<_>>()?;
        let earlier_reads = self.cloud.reads();

        eprintln!("Backfilling");
        let started = Instant::now();
        let mut tagger = launch.clone().spawn();
        let (backfill, newcomer) = self.backfill(&mut tagger, fleet, started)?;
        let write_calls = self.cloud.writes();
        let read_calls = self.cloud.reads() - earlier_reads;
        let throttled_calls = self.cloud.throttled();
        let cpu_seconds = tagger.process.cpu_seconds()?;

        eprintln!("Editing claims one at a time");
        sleep(REST);
        let median_edit = self.median_edit(&mut tagger, fleet)?;
        let peak_memory_mib = tagger.process.peak_rss_mib()?;

        eprintln!("Restarting");
        tagger.stop();
        let writes_after_restart = self.writes_after_restart(launch, fleet.len() + 1)?;
        Ok(Report {
            backfill_seconds: rounded(backfill.as_secs_f64()),
            new_claim_during_backfill_seconds: rounded(newcomer.as_secs_f64()),
            write_calls,
            read_calls,
            throttled_calls,
            cpu_seconds: rounded(cpu_seconds),
            median_edit_milliseconds: rounded(median_edit.as_secs_f64() * 1000.0),
            peak_memory_mib: rounded(peak_memory_mib),
            writes_after_restart,
            command_seconds,
        })
    }

    /// How long the fleet took from `started`, and how long a claim took that was bound after the first write.
    fn backfill(
        &self,
        tagger: &mut Tagger,
        fleet: &[Claim],
        started: Instant,
    ) -> Result<(Duration, Duration)> {
        let is_tagged =
            |index, claim: &Claim| self.cloud.tags(&claim.resource) == self.expected(index);
        self.wait(tagger, "the first write", || self.cloud.writes() > 0)?;
        let newcomer = self.create_claim(fleet.len());
        let bound = Instant::now();
        let (mut tagged, mut backfill, mut newcomer_took) = (0, None, None);
        self.wait(tagger, "the backfill", || {
            while fleet
                .get(tagged)
                .is_some_and(|claim| is_tagged(tagged, claim))
            {
                tagged += 1;
            }
            backfill = backfill.or_else(|| (tagged == fleet.len()).then(|| started.elapsed()));
            newcomer_took = newcomer_took
                .or_else(|| is_tagged(fleet.len(), &newcomer).then(|| bound.elapsed()));
            backfill.is_some() && newcomer_took.is_some()
        })?;
        backfill
            .zip(newcomer_took)
            .ok_or_else(|| anyhow!("the backfill did not end"))
    }

    /// From the API server's answer to an edit until the tag is on the volume.
    pub fn median_edit(&self, tagger: &mut Tagger, fleet: &[Claim]) -> Result<Duration> {
        let mut times = Vec::new();
        for claim in fleet.iter().take(EDITS) {
            sleep(PAUSE_BETWEEN_EDITS);
            claim.set_tags(&[("edited", "yes")]);
            let edited = Instant::now();
            self.wait(tagger, "an edit", || {
                self.cloud.tags(&claim.resource).contains_key("edited")
            })?;
            times.push(edited.elapsed());
        }
        times.sort();
        Ok(times[times.len() / 2])
    }

    /// Counts for a fixed time. A count of zero stands only once the tagger has shown that it works on a new claim,
    /// and has looked at the whole fleet.
    fn writes_after_restart(&self, launch: Launch, index: usize) -> Result<usize> {
        let before = self.cloud.writes();
        let mut tagger = launch.spawn();
        sleep(WATCH_AFTER_RESTART);
        if self.cloud.writes() > before {
            return Ok(self.cloud.writes() - before);
        }
        let probe = self.create_claim(index);
        self.wait(&mut tagger, "a claim after the restart", || {
            self.cloud.tags(&probe.resource).contains_key("env")
        })?;
        self.wait_for_first_pass(&tagger)?;
        sleep(REST);
        Ok(self.cloud.writes() - before - self.cloud.writes_to(&probe.resource))
    }

    /// Returns at once for k8s-pvc-tagger, which does not report its passes.
    pub fn wait_for_first_pass(&self, tagger: &Tagger) -> Result<()> {
        let started = Instant::now();
        while tagger.metrics().sum(LAST_PASS, &[]) == Some(0.0) {
            ensure!(
                started.elapsed() < self.limit(),
                "gave up waiting for the first pass after the restart"
            );
            sleep(PAUSE_BETWEEN_SCRAPES);
        }
        Ok(())
    }

    /// Polls often, since the time it returns at is the measurement.
    fn wait(&self, tagger: &mut Tagger, what: &str, mut done: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        while !done() {
            self.ensure_still_waiting(tagger, what, started)?;
            sleep(
                (started.elapsed() / 100)
                    .clamp(Duration::from_millis(1), Duration::from_millis(20)),
            );
        }
        Ok(())
    }
}

fn time_command(launch: &Launch, command: &str, limit: Duration) -> Result<f64> {
    let started = Instant::now();
    let output = launch.clone().arg(command).run_within(limit);
    let took = started.elapsed();
    // The others report the untagged volumes.
    let expected = if command == "inventory" { 0 } else { 1 };
    ensure!(
        output.code == expected,
        "{command} should end with {expected}, not {}: {}",
        output.code,
        output.stderr
    );
    sleep(REST);
    Ok(rounded(took.as_secs_f64()))
}
