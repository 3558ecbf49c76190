//! Volumes and snapshots that no claim speaks for. No record says which of their tags are ours, so apart from the
//! marks they only gain keys that they lack.

use super::{History, Marks};
use crate::index::{Collection, Feed, Index};
use crate::model::{Holder, HolderKind, Kind, Link, ObjectRef, Observed, Pairs, Released, ResourceId, Service};
use crate::plan::{Change, to_set};
use crate::planner::Planner;

/// For how long after its claim has gone Kubernetes may still be deleting a volume.
const DELETING_SECONDS: i64 = 3600;
/// The CSI driver gives this key to the snapshot of each VolumeSnapshotContent.
const CSI_SNAPSHOT_KEY: &str = "CSIVolumeSnapshotName";

/// A volume of which the cluster has only PersistentVolumes without a claim.
#[derive(Clone, Copy, Debug)]
pub struct Unclaimed<'a> {
    /// Of several, the one that was released last.
    pub holder: &'a Holder,
    /// `None` for a volume that is offered to new claims.
    pub released: Option<&'a Released>,
}

/// Tags for a resource to gain where it lacks their keys.
#[derive(Clone, Debug, Default)]
pub struct Additions(Vec<Change>);

impl Additions {
    pub(crate) fn push(&mut self, key: &str, value: &str, source: &str) {
        self.0.push(Change::new(key, None, Some(value), source.to_owned()));
    }

    /// Those of a volume's `tags` that have one of `keys`.
    pub fn from_volume(volume: &ResourceId, tags: &Pairs, keys: &[String]) -> Self {
        let mut additions = Self::default();
        for (key, value) in tags.iter().filter(|(key, _)| keys.iter().any(|wanted| wanted == key)) {
            additions.push(key, value, &format!("the tags of {volume} (--tag-other-snapshots)"));
        }
        additions
    }

    /// Those that a resource with `tags` lacks, as far as it has room.
    pub fn missing_from(&self, tags: &Pairs, service: Service) -> Vec<Change> {
        let present = tags.keys().filter(|key| service.counts_towards_limit(key)).count();
        let missing = self.0.iter().filter(|addition| service.lookup(tags, &addition.key).is_none());
        missing.take(service.max_tags().saturating_sub(present)).cloned().collect()
    }
}

impl<'a> Unclaimed<'a> {
    /// `None` if a claim reaches `resource` or may do so, or if these settings leave it alone.
    pub fn find(planner: &Planner, index: &'a Index, resource: &ResourceId, now: i64) -> Option<Self> {
        let settings = planner.settings();
        let volumes = Feed { collection: Collection::Holders(HolderKind::PersistentVolume), namespace: None };
        if !settings.lifecycle.concerns_released_volumes() || resource.kind().is_snapshot() || index.is_lost(&volumes) {
            return None;
        }
        let mut all = Vec::new();
        for holder in index.holders_of(resource) {
            let released = holder.released.as_deref();

            let is_left_alone = released.is_some_and(|released| {
                let may_be_deleted =
                    !released.is_retained && released.since.is_none_or(|at| now - at < DELETING_SECONDS);
                may_be_deleted || (settings.skip_static_volumes && !holder.is_provisioned)
            });
            let is_claimed = index.binding(holder).is_some() || (released.is_none() && holder.link != Link::None);
            if is_claimed || is_left_alone || planner.resource(holder).is_err() {
                return None;
            }
            all.push(Self { holder, released });
        }
        // One that is on offer outweighs any that were released.
        let order = |each: &Self| (each.released.is_none(), each.released.map(|released| released.since));
        let last = all.into_iter().max_by_key(|each| (order(each), &each.holder.id));
        last.filter(|last| last.released.is_some() || settings.lifecycle.marks())
    }

    /// Its last claim, by its `claimRef`.
    pub fn claim(&self) -> Option<&'a ObjectRef> {
        self.holder.link.claim()
    }

    /// What is to change on the volume, given its `tags`.
    pub fn changes(&self, planner: &Planner, index: &Index, tags: &Pairs, history: History, now: i64) -> Vec<Change> {
        let Ok(resource) = planner.resource(self.holder) else { return Vec::new() };
        let (options, service) = (&planner.settings().lifecycle, resource.service());
        let inheritance = self.released.map(|released| planner.inheritance(index, self.holder, released, service));
        let marks = match (self.released, &inheritance) {
            (Some(released), Some(inheritance)) => Marks::of_released(released, !inheritance.is_ignored, history, now),
            _ => Marks::of_available(history, now),
        };
        let mut changes = Vec::new();
        if let Some(inheritance) = inheritance.filter(|_| options.tag_released_volumes) {
            changes = inheritance.additions.missing_from(tags, service);
        }
        if options.marks() {
            let added = to_set(&changes);
            changes.extend(marks.changes(&Observed::read(tags.with(&added)), service));
        }
        changes
    }
}

impl Planner {
    /// The EBS volumes among whose snapshots other tools' are looked for, in order.
    pub fn snapshot_sources(&self, index: &Index) -> Vec<ResourceId> {
        let options = &self.settings().lifecycle;
        if options.other_snapshot_keys.is_empty() {
            return Vec::new();
        }
        let counts = |holder: &&Holder| {
            if holder.is_released() { options.tag_released_volumes } else { index.binding(holder).is_some() }
        };
        let volumes = index.holders().filter(counts).filter_map(|holder| self.resource(holder).ok());
        let mut volumes: Vec<_> = volumes.filter(|id| id.kind() == Kind::EbsVolume).cloned().collect();
        volumes.sort();
        volumes.dedup();
        volumes
    }

    /// The claim in whose name `volume` passes tags on to other tools' snapshots, unless it is to be left alone.
    pub fn snapshot_claim(&self, index: &Index, volume: &ResourceId, now: i64) -> Option<ObjectRef> {
        if let Some(member) = self.members(index, volume).first() {
            return member.desired.hands_off.is_none().then(|| member.desired.claim.id.clone());
        }
        let unclaimed = Unclaimed::find(self, index, volume, now)?;
        let released = unclaimed.released.filter(|_| self.settings().lifecycle.tag_released_volumes)?;
        let inheritance = self.inheritance(index, unclaimed.holder, released, volume.service());
        unclaimed.claim().filter(|_| !inheritance.is_ignored).cloned()
    }
}

impl Index {
    /// Whether no VolumeSnapshotContent names `snapshot`. Where those are not watched, its `tags` have to tell.
    pub fn is_other_snapshot(&self, snapshot: &ResourceId, tags: &Pairs) -> bool {
        let contents = Feed { collection: Collection::Holders(HolderKind::VolumeSnapshotContent), namespace: None };
        !self.is_named(snapshot) && (self.is_live(&contents) || !tags.contains_key(CSI_SNAPSHOT_KEY))
    }
}
