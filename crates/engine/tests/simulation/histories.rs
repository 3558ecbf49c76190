//! Random histories of edits, renames, other writers, lagging reads, released and rebound volumes, second PVs, stripped
//! records, refusals, lost replies, lost watches, lost rights, crashes, stops, pauses and takeovers.
//! `SIMULATION_SEED=N` replays one history; `SIMULATION_HISTORIES=N` runs more.

mod checks;

use std::time::Duration;

use fastrand::Rng;
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::Reason;
use tokio::time::Instant;

use crate::cloud::Change;
use crate::cluster::VOLUMES;
use crate::model::{Damage, GUARDED_KEYS, Model, Place, Source};
use crate::world::{COLLECTIONS, RESYNC, World, access_point, ebs};

const HISTORIES: u64 = 500;
const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// Another tool has set these from the start.
const FOREIGN_KEYS: [&str; 2] = ["e", "finance"];
/// The policy renames the first to the second at times. No source names the second.
const RENAME: [&str; 2] = ["d", "renamed"];
const CLAIMS: usize = 4;
/// The longest backoff, and then a resync.
const RECOVERY: Duration = Duration::from_secs(300 + 2 * RESYNC.as_secs());

/// What is missing from the start. Each takes one guarantee away by design, so its faults are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Handicap {
    None,
    /// Drift is not repaired, and a start writes everything once.
    NoReads,
    /// Ownership does not survive a crash.
    NoRecord,

    /// The rights to read tags and to patch volumes come and go, so both of the first two apply at times.
    FickleRights,
}

struct History {
    rng: Rng,
    world: World,
    handicap: Handicap,
    /// Every state of the model, and since when.
    past: Vec<(Instant, Model)>,
    story: Vec<String>,
    began: Instant,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let handicap = [
            Handicap::NoReads,
            Handicap::NoRecord,
            Handicap::FickleRights,
        ]
        .get(rng.usize(..8))
        .copied()
        .unwrap_or(Handicap::None);
        let mut world = World::new(seed);
        world.lifecycle.tag_released_volumes = seed % 2 == 1;
        let shared = access_point(0);
        for resource in [ebs(0), ebs(1), shared.clone(), shared] {
            for key in GUARDED_KEYS.iter().chain(&FOREIGN_KEYS) {
                world
                    .cloud
                    .state()
                    .change(&resource, key, Some("theirs".to_owned()), false);
            }
            world.add_claim("shop", resource);
        }
        world.cloud.state().denies_reads = handicap == Handicap::NoReads;
        let lag = [0, 0, 2, 20][rng.usize(..4)];
        world.cloud.state().read_lag = Duration::from_secs(lag);
        // The tags that are there from the start are old enough for every read to show them.
        for change in &mut world.cloud.state().changes {
            change.at -= Duration::from_secs(lag);
        }
        world.cluster.state().refuses_patches = handicap == Handicap::NoRecord;
        let began = Instant::now();
        Self {
            rng,
            world,
            handicap,
            past: vec![(began, Model::default())],
            story: vec![format!("{handicap:?}, and reads lag by {lag} s")],
            began,
        }
    }

    fn tell(&mut self, what: String) {
        self.story
            .push(format!("{:9.3} {what}", self.began.elapsed().as_secs_f64()));
    }

    fn write(&mut self, place: Place, source: Source) {
        self.tell(format!("{place:?} := {}", source.text()));
        self.world.model.sources.insert(place, source);
        self.past.push((Instant::now(), self.world.model.clone()));
        self.world.publish(place);
    }

    fn any_place(&mut self) -> Place {
        let others = [
            Place::PolicyDefaults,
            Place::Class,
            Place::Namespace,
            Place::OuterOwner,
            Place::Owner,
            Place::StatefulSet,
            Place::Enforced,
        ];
        let claim = self.rng.usize(..CLAIMS);
        match self.rng.usize(..16) {
            other @ ..7 => others[other],
            7 | 8 => Place::Label(claim),
            _ => Place::Claim(claim),
        }
    }

    /// Values name their source, so that a fall back to another can be recognised.
    fn edit(&mut self, place: Place) {
        let is_tenant = matches!(
            place,
            Place::Claim(_)
                | Place::Label(_)
                | Place::Namespace
                | Place::OuterOwner
                | Place::Owner
                | Place::StatefulSet
        );
        let share = if matches!(place, Place::Claim(_)) {
            0.5
        } else {
            0.2
        };
        let keys = KEYS.iter().chain(GUARDED_KEYS.iter().filter(|_| is_tenant));

        let keys: Vec<_> = keys.filter(|_| self.rng.f64() < share).collect();
        let tags = keys
            .iter()
            .map(|key| {
                (
                    key.to_string(),
                    format!("{}{}", label(place), self.rng.u8(..2)),
                )
            })
            .collect();
        self.write(place, Source { tags, damage: None });
    }

    async fn step(&mut self) {
        let (place, claim) = (self.any_place(), self.rng.usize(..CLAIMS));
        let may_crash = matches!(self.handicap, Handicap::None | Handicap::NoReads);
        match self.rng.u8(..33) {
            _ if !self.world.is_running() && self.rng.bool() => {
                if self.rng.bool() && !self.world.has_standby() {
                    self.edit(Place::Flag);
                }
                self.tell("start".to_owned());
                self.world.start();
            }
            0..=2 => {
                let source = self.world.model.source(place);
                let template = source.tags.keys().next().cloned().map(Damage::Template);
                let is_typed = matches!(
                    place,
                    Place::PolicyDefaults | Place::Enforced | Place::Label(_)
                );
                let damage = if is_typed || self.rng.u8(..3) == 0 {
                    template
                } else {
                    Some(Damage::Unreadable)
                };
                self.write(place, Source { damage, ..source });
            }
            3..=5 if may_crash => {
                self.tell("crash".to_owned());
                self.world.crash();
            }
            6 | 7 | 16 | 17 => {
                let key = self
                    .rng
                    .choice(KEYS.iter().chain(&RENAME[1..]).collect::<Vec<_>>())
                    .expect("there are keys");
                let value = (self.rng.u8(..3) > 0)
                    .then(|| format!("theirs{}", self.world.cloud.state().changes.len()));
                self.world.tamper(claim, key, value.as_deref());
            }
            8 => {
                let rate = self.rng.f64() * 0.6;
                self.tell(format!("faults at {rate:.2}"));
                (
                    self.world.cloud.state().fault_rate,
                    self.world.cluster.state().fault_rate,
                ) = (rate, rate);
            }
            9 => {
                let mut cluster = self.world.cluster.state();
                let volume = cluster.volumes.values().nth(claim).cloned();
                if let Some(volume) = volume {
                    _ = cluster.save(volume);
                }
            }
            10 => {
                self.world.model.ignored = self.rng.bool().then_some(claim).into_iter().collect();
                self.tell(format!("ignored := {:?}", self.world.model.ignored));
                (0..CLAIMS).for_each(|claim| self.world.publish(Place::Claim(claim)));
            }
            11 | 20 if self.world.model.deleted.contains(&claim) => self.make_anew(claim),
            11 | 20 => {
                self.tell(format!("claim {claim} is deleted"));
                self.world.delete_claim(claim);
            }
            21 => {
                let renames = self.world.terms.rename.is_empty();
                self.tell(format!("renames: {renames}"));
                self.set_rename(renames);
            }
            22 if self.world.is_running() => self.strip_record(claim).await,
            12 | 13 => {
                let watched_kind = COLLECTIONS[self.rng.usize(..COLLECTIONS.len())];
                self.toggle_watch_id(watched_kind);
            }
            14 if may_crash => {
                let is_taking_over = self.world.has_standby();
                self.tell(
                    if is_taking_over {
                        "the standby takes over"
                    } else {
                        "a standby's watches fall silent"
                    }
                    .into(),
                );
                if is_taking_over {
                    self.world.take_over()
                } else {
                    self.world.start_deaf_standby()
                }
            }
            14 | 15 if self.handicap == Handicap::FickleRights => {
                let (reads, patches) = (self.rng.bool(), self.rng.bool());
                self.tell(format!("may read: {reads}, may patch: {patches}"));
                self.grant(reads, patches);
            }

            18 if may_crash => {
                self.tell("stop".to_owned());
                self.world.stop().await;
            }
            19 if self.world.is_running() => {
                self.tell("pause".to_owned());
                self.world.pause().await;
                self.edit(place);
                self.world.resume();
            }
            _ => self.edit(place),
        }
    }

    fn make_anew(&mut self, claim: usize) {
        if self.rng.bool() {
            self.tell(format!("claim {claim} is made anew"));
            self.world.rebind(claim);
        } else {
            self.tell(format!("claim {claim} is made anew, with a second PV"));
            self.world.bind_to_second_volume(claim);
        }
    }

    fn set_rename(&mut self, renames: bool) {
        let rename = renames.then(|| RENAME.map(str::to_owned).into());
        self.world
            .amend(|policy| policy.rename = rename.into_iter().collect());
    }

    /// Only a controller that has seen the record can put it back, so it gets the time to.
    async fn strip_record(&mut self, claim: usize) {
        let is_in_reach = {
            let cluster = self.world.cluster.state();
            !cluster.lost.contains(&VOLUMES) && !cluster.refuses_patches
        };
        if is_in_reach {
            let rate = std::mem::take(&mut self.world.cluster.state().fault_rate);
            self.tell(format!("the record of claim {claim} is stripped"));
            self.world
                .overwrite_record(claim, self.rng.bool().then_some("damaged"));
            self.world.run(Duration::from_secs(60)).await;
            self.world.cluster.state().fault_rate = rate;
        }
    }

    fn toggle_watch_id(&mut self, watched_kind: WatchedKind) {
        if self.world.cluster.state().lost.contains(&watched_kind) {
            self.tell(format!("{watched_kind:?} are back"));
            self.world.regain(watched_kind);
        } else {
            self.tell(format!("{watched_kind:?} are lost"));
            self.world.lose(watched_kind);
        }
    }

    fn grant(&mut self, reads: bool, patches: bool) {
        self.world.cloud.state().denies_reads = !reads;
        self.world.cluster.state().refuses_patches = !patches;
    }

    async fn play(&mut self) -> Result<(), String> {
        self.world.start();
        for _ in 0..self.rng.usize(10..50) {
            self.step().await;
            // Mostly within the calls that the step sets off, sometimes long after them.
            let longest = [100, 300, 300, 3000, 60_000][self.rng.usize(..5)];
            self.world
                .run(Duration::from_millis(self.rng.u64(..longest)))
                .await;
        }

        self.tell("faults stop".to_owned());
        (
            self.world.cloud.state().fault_rate,
            self.world.cluster.state().fault_rate,
        ) = (0.0, 0.0);
        self.world.model.ignored.clear();
        if self.handicap == Handicap::FickleRights {
            self.grant(true, true);
        }
        for watched_kind in COLLECTIONS {
            self.world.regain(watched_kind);
        }
        for claim in self.world.model.deleted.clone() {
            self.make_anew(claim);
        }
        for place in self
            .world
            .model
            .sources
            .keys()
            .copied()
            .chain((0..CLAIMS).map(Place::Claim))
            .collect::<Vec<_>>()
        {
            self.write(
                place,
                Source {
                    damage: None,
                    ..self.world.model.source(place)
                },
            );
        }
        if !self.world.is_running() {
            self.world.start();
        }
        self.world.run(RECOVERY).await;
        self.check_changes()?;
        self.check_tags()?;

        let writes = |world: &World| {
            (
                world.cloud.state().writes(),
                if world.cluster.state().refuses_patches {
                    0
                } else {
                    world.cluster.state().patches
                },
            )
        };
        // What is undone stays on record while a read may lag.
        self.world.run(Duration::from_secs(300) + 2 * RESYNC).await;
        let before = writes(&self.world);
        self.world.warnings.clear();
        self.world.run(RESYNC * 2).await;
        if !matches!(self.handicap, Handicap::NoReads | Handicap::NoRecord) {
            self.world.start();
            self.world.run(RESYNC / 2).await;
        }
        let is_about_a_fault = |reason: &Reason| {
            !matches!(
                reason,
                Reason::ProtectedTag | Reason::TagConflict | Reason::TagOverridden
            )
        };
        if let Some(warning) = self
            .world
            .warnings
            .iter()
            .find(|warning| is_about_a_fault(&warning.reason))
        {
            Err(format!("a warning outlasts its cause: {}", warning.message))
        } else if writes(&self.world) == before {
            self.check_undo().await
        } else {
            Err("writes go on after everything has converged".to_owned())
        }
    }

    fn transcript(&self) -> String {
        let cloud = self.world.cloud.state();
        let changes = cloud.changes.iter().map(
            |Change {
                 at,
                 id,
                 key,
                 after,
                 by_tagger,
                 ..
             }| {
                format!(
                    "{:9.3}     {} {id} {key}={after:?}",
                    (*at - self.began).as_secs_f64(),
                    if *by_tagger { "tagger:" } else { "outsider:" }
                )
            },
        );
        let mut lines: Vec<String> = self.story.iter().cloned().chain(changes).collect();
        lines[1..].sort_by(|a, b| a[..9].cmp(&b[..9]));
        lines.join("\n")
    }
}

fn label(place: Place) -> String {
    format!("{place:?}").replace(['(', ')'], "") + "-"
}

fn source_of(value: &str) -> &str {
    &value[..value.len() - 1]
}

fn play(seed: u64) -> (Result<(), String>, String) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime");
    runtime.block_on(async {
        let mut history = History::new(seed);
        (history.play().await, history.transcript())
    })
}

#[test]
fn every_history_is_harmless_converges_and_falls_quiet() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|number| number.parse::<u64>().expect("a number"))
    };
    let seeds = setting("SIMULATION_SEED").map_or(
        0..setting("SIMULATION_HISTORIES").unwrap_or(HISTORIES),
        |seed| seed..seed + 1,
    );
    for seed in seeds {
        let (result, transcript) = std::panic::catch_unwind(|| play(seed))
            .unwrap_or_else(|_| (Err("it panicked".to_owned()), String::new()));
        assert!(
            result.is_ok(),
            "{transcript}\nSIMULATION_SEED={seed} fails: {result:?}"
        );
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(play(7), play(7));
    assert_ne!(play(7), play(8));
}
