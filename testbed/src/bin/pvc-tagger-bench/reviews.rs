//! How long the webhook takes to answer, and what a flood of requests does to tagging.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use pvc_tagger_testbed::cluster::{Claim, TAGS};
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::webhook::{Webhook, review_of_claim};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Bench, REST, rounded};

const REVIEWS: usize = 2000;
const FLOODERS: usize = 8;

#[derive(Serialize)]
pub struct Report {
    median_review_milliseconds: f64,
    p99_review_milliseconds: f64,
    flood_reviews_per_second: f64,
    median_edit_in_flood_milliseconds: f64,
    peak_memory_mib: f64,
}

impl Bench {
    pub fn measure_reviews(&self, launch: Launch, fleet: &[Claim]) -> Result<Report> {
        self.create_denying_policy()?;
        let webhook = Webhook::with_certificate();
        let mut tagger = webhook.attach(launch).start();
        self.wait_for_first_pass(&tagger)?;
        sleep(REST);

        eprintln!("Asking the webhook");
        let mut times = (0..REVIEWS)
            .map(|round| review(&webhook, fleet, round))
            .collect::<Result<Vec<_>>>()?;
        times.sort();

        eprintln!("Editing claims during a flood");
        let (is_over, started) = (AtomicBool::new(false), Instant::now());
        let flood = || {
            let rounds = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            rounds
                .map(|round| review(&webhook, fleet, round).map(|_| 1))
                .sum::<Result<u32>>()
        };
        let (median_edit, answered) = thread::scope(|scope| {
            let flooders: Vec<_> = (0..FLOODERS).map(|_| scope.spawn(flood)).collect();
            let median_edit = self.median_edit(&mut tagger, fleet);
            is_over.store(true, Ordering::Relaxed);
            let counts = flooders
                .into_iter()
                .map(|flooder| flooder.join().map_err(|_| anyhow!("the flood failed"))?);
            (median_edit, counts.sum::<Result<u32>>())
        });
        Ok(Report {
            median_review_milliseconds: milliseconds(times[REVIEWS / 2]),
            p99_review_milliseconds: milliseconds(times[REVIEWS * 99 / 100]),
            flood_reviews_per_second: (f64::from(answered?) / started.elapsed().as_secs_f64())
                .round(),
            median_edit_in_flood_milliseconds: milliseconds(median_edit?),
            peak_memory_mib: rounded(tagger.process.peak_rss_mib()?),
        })
    }

    fn create_denying_policy(&self) -> Result<()> {
        let printed = Launch::new(&self.options.binary)
            .arg("crd")
            .run()
            .expect_code(0);
        let definition: Value = serde_saphyr::from_str(&printed.stdout)?;
        self.cluster.api.install_crd(&definition);
        let spec = json!({"admission": "Deny", "required": ["team"], "rules": {"env": {"values": ["prod", "dev"]}}});
        let policy = json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": "all"}, "spec": spec});
        self.cluster
            .api
            .create("/apis/pvc-tagger.io/v1alpha1/tagpolicies", policy);
        Ok(())
    }
}

/// Times one review on an open connection. Every other claim breaks the rule, and must be refused.
fn review(webhook: &Webhook, fleet: &[Claim], round: usize) -> Result<Duration> {
    let is_good = round.is_multiple_of(2);
    let tags =
        json!({"env": if is_good { "dev" } else { "banana" }, "claim": "{{ .Name }}"}).to_string();
    let metadata = json!({"name": format!("new-{round}"), "labels": {"team": "a"}, "annotations": {TAGS: tags}});
    let body = review_of_claim(
        &fleet[round % fleet.len()].namespace,
        &json!({"metadata": metadata}),
    );
    let asked = Instant::now();
    let reply = webhook.post(body)?;
    let took = asked.elapsed();
    let answer: Value = serde_json::from_str(&reply.body)?;
    ensure!(
        answer["response"]["allowed"] == is_good,
        "the webhook answered {answer}"
    );
    Ok(took)
}

fn milliseconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64() * 1000.0)
}
