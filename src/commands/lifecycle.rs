//! What is to be done about the marks, released volumes and other tools' snapshots.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::lifecycle::{Additions, History, Marks, Unclaimed};
use pvc_tagger_core::model::{Observed, Pairs, ResourceId, Usage};
use pvc_tagger_core::plan::{Change, previous, to_remove, to_set};

use super::fleet::Fleet;
use super::readings;
use crate::cloud::snapshots::VOLUMES_PER_SEARCH;
use crate::cloud::{Connection, snapshots};
use crate::output::plan::{ClaimProblem, Diff, Subject};
use crate::output::{ReportedProblem, plan};

/// The changes that no record covers.
#[derive(Default)]
pub struct Survey {
    pub changes: BTreeMap<ResourceId, (Subject, Vec<Change>)>,
    /// One for each volume that could not be judged.
    pub problems: Vec<ClaimProblem>,
    notes: Vec<String>,
    /// How many resources without a claim were looked at.
    unclaimed: usize,
}

impl Survey {
    /// `planned` are the changes that the volumes' claims ask for.
    pub async fn take(connection: &Connection, fleet: &Fleet, planned: &[plan::Change]) -> Self {
        let mut survey = Self::default();
        survey.add_volumes(connection, fleet).await;
        survey.add_snapshots(connection, fleet, planned).await;
        survey
    }

    pub async fn add_volumes(&mut self, connection: &Connection, fleet: &Fleet) {
        let Fleet { planner, index, .. } = fleet;
        if !planner.settings().lifecycle.concerns_released_volumes() {
            return;
        }
        let now = Timestamp::now().as_second();
        let mut subjects = BTreeMap::new();
        for holder in index.holders() {
            let Some(id) = planner.resource(holder).ok().filter(|id| !id.kind().is_snapshot()) else { continue };
            if !subjects.contains_key(id) {
                subjects.insert(id, volume_subject(fleet, id, now));
            }
        }
        subjects.retain(|_, subject| subject.is_some());
        let changes_of = |id: &ResourceId, tags: &Pairs, history: History| {
            if let Some(volume) = Unclaimed::find(planner, index, id, now) {
                return volume.changes(planner, index, tags, history, now);
            }
            let marks = Marks::of_claimed(index, planner.settings(), id, &planner.members(index, id), history, now);
            marks.map(|marks| marks.changes(&Observed::read(tags.clone()), id.service())).unwrap_or_default()
        };
        let look_right = |id: &ResourceId, tags: &Pairs| changes_of(id, tags, History::default()).is_empty();
        let descriptions = readings::describe(connection, subjects.keys().copied().cloned(), look_right).await;

        let mut has_undated = false;
        for (id, subject) in subjects {
            let (Some(subject), Some(description)) = (subject, descriptions.get(id)) else { continue };
            let is_unclaimed = index.bindings(id).is_empty();
            self.unclaimed += usize::from(is_unclaimed);
            match description {
                Ok(found) => {
                    has_undated |= !is_unclaimed && index.usage(id, found.attachment) == Usage::Unused { since: None };
                    let history = History::default().after(found.attachment, now).not_before(found.disk.created);
                    self.add(id, subject, changes_of(id, &found.tags, history));
                }
                Err(failure) if readings::is_gone(failure) => {}
                Err(failure) => self.add_unknown(subject, readings::problem(id, failure)),
            }
        }
        if has_undated {
            let note = "some volumes are detached, and the cloud does not say since when; \
                        a controller marks them once it has seen them so for --unused-after";
            self.notes.push(note.to_owned());
        }
    }

    pub async fn add_snapshots(
        &mut self,
        connection: &Connection,
        fleet: &Fleet,
        planned: impl IntoIterator<Item = &plan::Change>,
    ) {
        let Fleet { planner, index, .. } = fleet;
        let now = Timestamp::now().as_second();
        let keys = &planner.settings().lifecycle.other_snapshot_keys;
        let mut claims = BTreeMap::new();
        for volume in planner.snapshot_sources(index) {
            let is_selected = match index.bindings(&volume).first() {
                Some(binding) => fleet.selects(binding.claim),
                None => volume_subject(fleet, &volume, now).is_some(),
            };
            if let Some(claim) = planner.snapshot_claim(index, &volume, now).filter(|_| is_selected) {
                claims.insert(volume, claim);
            }
        }
        let planned: HashMap<_, _> = planned.into_iter().map(|change| (&change.id, change)).collect();
        for volumes in claims.keys().cloned().collect::<Vec<_>>().chunks(VOLUMES_PER_SEARCH) {
            let found = match snapshots::lacking(&connection.drivers, volumes, keys).await {
                Ok(found) => found,
                Err(error) => {
                    let message = format!("Other tools' snapshots are unknown: {error}.");
                    let problem = ReportedProblem::new(readings::reason(error.fault), message);
                    return self.add_unknown(Subject::new(&claims[&volumes[0]], Some(&volumes[0])), problem);
                }
            };
            for (snapshot, mut tags) in found {
                if !index.is_other_snapshot(&snapshot.id, &snapshot.tags) {
                    continue;
                }
                // A snapshot keeps what it gets, so it gets what its volume is about to have.
                if let Some(change) = planned.get(&snapshot.volume) {
                    tags = tags.with(&change.set).filter(|key, _| !change.remove.iter().any(|removed| removed == key));
                }
                if let Some((_, changes)) = self.changes.get(&snapshot.volume) {
                    tags = tags.with(&to_set(changes));
                }
                let additions = Additions::from_volume(&snapshot.volume, &tags, keys);
                let changes = additions.missing_from(&snapshot.tags, snapshot.id.service());
                self.unclaimed += usize::from(!changes.is_empty());
                self.add(&snapshot.id, Subject::new(&claims[&snapshot.volume], Some(&snapshot.id)), changes);
            }
        }
    }

    fn add(&mut self, id: &ResourceId, subject: Subject, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.changes.insert(id.clone(), (subject, changes));
        }
    }

    fn add_unknown(&mut self, subject: Subject, problem: ReportedProblem) {
        self.problems.push(ClaimProblem { subject, problem });
    }

    /// Resources that `diff` does not change yet come after those that it does.
    pub fn add_to(&mut self, diff: &mut Diff) {
        let positions: HashMap<_, _> = diff.changes.iter().map(|change| change.id.clone()).zip(0..).collect();
        for (id, (subject, changes)) in &self.changes {
            let (set, remove) = (to_set(changes), to_remove(changes).keys().map(str::to_owned).collect::<Vec<_>>());
            let previous = previous(changes);
            match positions.get(id).and_then(|position: &usize| diff.changes.get_mut(*position)) {
                Some(change) => {
                    change.set = change.set.with(&set);
                    change.remove.extend(remove);
                    change.previous = change.previous.with(&previous);
                }
                None => {
                    diff.changes.push(plan::Change { subject: subject.clone(), set, remove, previous, id: id.clone() })
                }
            }
        }
        // A claimed volume that cannot be read may have been reported already.
        let reported: BTreeSet<_> = diff.problems.iter().map(|each| (&each.subject, &each.problem.message)).collect();
        self.problems.retain(|each| !reported.contains(&(&each.subject, &each.problem.message)));
        diff.unknown += self.problems.len();
        diff.problems.append(&mut self.problems);
        diff.notes.append(&mut self.notes);
        diff.resources += self.unclaimed;
    }

    /// Keeps only the changes that `shown` has too.
    pub fn narrow_to(&mut self, shown: &Self) {
        self.changes.retain(|id, (_, changes)| {
            changes.retain(|change| shown.changes.get(id).is_some_and(|(_, shown)| shown.contains(change)));
            !changes.is_empty()
        });
    }
}

/// Under whose name the volume is listed, if it is selected and these settings concern it.
fn volume_subject(fleet: &Fleet, id: &ResourceId, now: i64) -> Option<Subject> {
    let Some(volume) = Unclaimed::find(&fleet.planner, &fleet.index, id, now) else {
        let mut bindings = fleet.index.bindings(id).into_iter().filter(|_| fleet.planner.settings().lifecycle.marks());
        let binding = bindings.find(|each| fleet.selects(each.claim) && fleet.planner.resource_of(*each).is_ok())?;
        return Some(Subject::new(&binding.claim.id, Some(id)));
    };
    let subject = match volume.claim() {
        Some(claim) => Subject::new(claim, Some(id)),
        None => Subject { namespace: "".into(), claim: volume.holder.id.name.clone(), resource: Some(id.to_string()) },
    };
    fleet.selects_unclaimed(volume.claim().map(|claim| &*claim.namespace)).then_some(subject)
}
