//! Puts together what the cluster and the cloud say of one resource.

use std::collections::BTreeSet;

use k8s_openapi::jiff::civil::Date;
use pvc_tagger_cloud::prices::{PriceList, Provisioned, gib};
use pvc_tagger_core::handle::UNSPECIFIED;
use pvc_tagger_core::idle::UseState;
use pvc_tagger_core::model::{
    Cloud, Kind, Link, Placement, ResourceId, Service, Usage, is_missing,
};

use crate::cloud::{ClusterDisk, Found};
use crate::commands::backups::Backups;
use crate::commands::cluster_view::ClusterView;
use crate::commands::view::ResourceView;
use crate::output::backups::Backup;
use crate::output::inventory::{Row, VolumeState};

/// Where the volumes are, as far as their ids do not say.
#[derive(Clone)]
pub struct Location {
    pub cluster: Option<String>,
    pub account: Option<String>,
    pub region: Option<String>,
}

pub struct ListedVolume<'a> {
    pub id: &'a ResourceId,
    /// `None` if the read failed.
    found: Option<&'a Found>,
    namespace: Option<&'a str>,
    claim: Option<&'a str>,
    name: Option<&'a str>,
    class: Option<&'a str>,
    shared_with: Vec<String>,
    /// The largest capacity that its PVs state.
    stated_bytes: Option<u64>,
    state: VolumeState,
    since: Option<Date>,
    /// The keys that policies require of it, and that it lacks.
    missing_keys: BTreeSet<String>,
}

impl<'a> ListedVolume<'a> {
    /// A resource that PVs name. Of several, it is shown under the oldest selected claim.
    pub fn named(cluster_view: &'a ClusterView, view: &ResourceView<'a>) -> Self {
        let (index, id, found) = (&cluster_view.index, view.id, view.found());
        let bindings = index.bindings(id);
        let binding = bindings
            .iter()
            .find(|binding| cluster_view.selects(binding.claim));
        let last_released = || {
            let selected = index
                .storage_objects_of(id)
                .filter(|volume| cluster_view.selects_storage_object(volume));
            selected.max_by_key(|volume| {
                (
                    volume.released.as_ref().map(|released| released.since),
                    &volume.id,
                )
            })
        };
        let storage = binding
            .map(|binding| binding.storage)
            .or_else(last_released);
        let claim = storage.and_then(|storage| match &storage.link {
            Link::Claim(claim) => Some(claim),
            _ => None,
        });
        let class = match binding {
            Some(binding) => Some(binding.claim.class.name()),
            None => storage
                .and_then(|storage| storage.released.as_ref())
                .map(|released| &*released.storage_class),
        };
        let others = bindings
            .iter()
            .map(|binding| &binding.claim.id)
            .filter(|other| Some(*other) != claim);
        let state = match view.usage.state {
            _ if found.is_none() => VolumeState::Unknown,
            UseState::InUse => VolumeState::InUse,
            UseState::Unused => VolumeState::Unused,
            UseState::Released | UseState::Available => VolumeState::Released,
            UseState::Unknown => VolumeState::Unknown,
        };
        let policies = view
            .input
            .members
            .iter()
            .filter(|_| binding.is_some())
            .flat_map(|member| &member.desired.policies);
        let is_lacking = |key: &&String| {
            found.is_some_and(|found| is_missing(id.service().lookup(&found.tags, key)))
        };
        Self {
            missing_keys: policies
                .flat_map(|policy| &policy.required)
                .filter(is_lacking)
                .cloned()
                .collect(),
            id,
            found,
            namespace: claim.map(|claim| &*claim.namespace),
            claim: claim.map(|claim| &*claim.name),
            name: storage.map(|storage| &*storage.id.name),
            class: class.filter(|class| !class.is_empty()),
            shared_with: others
                .map(|other| format!("{}/{}", other.namespace, other.name))
                .collect(),
            stated_bytes: index
                .storage_objects_of(id)
                .map(|volume| volume.bytes)
                .max()
                .filter(|bytes| *bytes > 0),
            state,
            since: view.idle_since(),
        }
    }

    /// A disk that no PV names.
    pub fn unnamed(
        cluster_view: &ClusterView,
        orphan: &'a ClusterDisk,
        state: VolumeState,
    ) -> Self {
        Self {
            missing_keys: BTreeSet::new(),
            id: &orphan.id,
            found: Some(&orphan.found),
            namespace: orphan.namespace.as_deref(),
            claim: orphan.claim.as_deref(),
            name: None,
            class: None,
            shared_with: Vec::new(),
            stated_bytes: None,
            state,
            since: cluster_view
                .view_of(&orphan.id, Some(Ok(&orphan.found)))
                .idle_since(),
        }
    }

    pub fn ebs_type(&self) -> Option<&'a str> {
        self.priced_type()
            .filter(|(cloud, _)| *cloud == Cloud::Aws)
            .map(|(_, name)| name)
    }

    /// The price of a type holds only in an ordinary zone.
    fn priced_type(&self) -> Option<(Cloud, &'a str)> {
        let disk = self
            .found
            .map(|found| &found.disk)
            .filter(|disk| disk.placement == Placement::Zone)?;
        Some((self.id.service().cloud(), disk.volume_type.as_deref()?))
    }

    pub fn lacks_disk_state(&self) -> bool {
        self.id.kind() == Kind::AzureDisk
            && self
                .found
                .is_some_and(|found| found.disk.volume_type.is_none())
    }

    pub fn was_read(&self) -> bool {
        self.found.is_some()
    }

    pub fn is_priced_by(&self, prices: &PriceList) -> bool {
        prices
            .cost(self.priced_type(), self.class, self.provisioned())
            .is_some()
    }

    /// The cloud knows the size better than a PV does.
    fn provisioned(&self) -> Provisioned {
        let told = self
            .found
            .map(|found| found.disk.provisioned)
            .unwrap_or_default();
        Provisioned {
            bytes: told.bytes.or(self.stated_bytes),
            ..told
        }
    }

    pub fn row(&self, prices: Option<&PriceList>, place: &Location, backups: &Backups) -> Row {
        let provisioned = self.provisioned();
        let prices = prices.filter(|_| self.was_read());
        Row {
            resource: self.id.to_string(),
            namespace: self.namespace.map(str::to_owned),
            claim: self.claim.map(str::to_owned),
            volume: self.name.map(str::to_owned),
            volume_type: self.volume_type().map(str::to_owned),
            gib: provisioned.bytes.map(gib),
            state: self.state,
            since: self.since.map(|day| day.to_string()),
            monthly_cost: prices
                .and_then(|prices| prices.cost(self.priced_type(), self.class, provisioned)),
            tags: self.found.map(|found| found.tags.clone()),
            storage_class: self.class.map(str::to_owned),
            shared_with: self.shared_with.clone(),
            cluster: place.cluster.clone(),
            account: self
                .segment_after(&["projects", "subscriptions"])
                .map(str::to_owned)
                .or_else(|| place.account.clone()),
            region: self.region().or_else(|| place.region.clone()),
            attached: self
                .found
                .filter(|found| found.attachment != Usage::Unknown)
                .map(|found| found.attachment == Usage::InUse),
            backup: Backup::new(
                backups.coverage(self.id, self.found),
                backups.last_snapshot(self.id),
            ),
            read_at: None,
            missing_keys: self.missing_keys.clone(),
        }
    }

    /// The type of a disk, or else the kind of storage.
    fn volume_type(&self) -> Option<&str> {
        match self.id.service() {
            Service::Ec2 | Service::Gcp => self.found?.disk.volume_type.as_deref(),
            Service::Efs => Some("efs"),
            Service::Fsx => Some("fsx"),
            Service::Azure => self
                .found
                .and_then(|found| found.disk.volume_type.as_deref())
                .or(Some("azure-disk")),
        }
    }

    /// The ids of GCP and Azure are paths that say where a disk is.
    fn segment_after(&self, names: &[&str]) -> Option<&str> {
        let segments: Vec<&str> = self
            .id
            .as_str()
            .trim_start_matches('/')
            .split('/')
            .collect();
        segments
            .chunks_exact(2)
            .find(|pair| names.contains(&pair[0]))
            .map(|pair| pair[1])
            .filter(|value| *value != UNSPECIFIED)
    }

    fn region(&self) -> Option<String> {
        let of_zone = || {
            Some(
                self.segment_after(&["zones"])
                    .filter(|zone| *zone != "multi-zone")?
                    .rsplit_once('-')?
                    .0,
            )
        };
        let told = self.found.and_then(|found| found.disk.region.as_deref());
        told.or_else(|| self.segment_after(&["regions"]))
            .or_else(of_zone)
            .map(str::to_owned)
    }
}
