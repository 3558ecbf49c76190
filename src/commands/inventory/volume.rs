//! Puts together what the cluster and the cloud say of one resource.

use k8s_openapi::jiff::civil::Date;
use pvc_tagger_cloud::prices::{PriceList, Provisioned, gib};
use pvc_tagger_core::idle::UseState;
use pvc_tagger_core::model::{Kind, Link, Pairs, Protection, RELEASED_SINCE, ResourceId, Service, UNUSED_SINCE, Usage};

use crate::cloud::{ClusterDisk, Found};
use crate::commands::fleet::Fleet;
use crate::commands::view::ResourceView;
use crate::output::inventory::{Row, State};

pub struct Volume<'a> {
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
    state: State,
    since: Option<Date>,
}

impl<'a> Volume<'a> {
    /// A resource that PVs name. Of several, it is shown under the oldest selected claim.
    pub fn named(fleet: &'a Fleet, view: &ResourceView<'a>) -> Self {
        let (index, id, found) = (&fleet.index, view.id, view.found());
        let bindings = index.bindings(id);
        let binding = bindings.iter().find(|binding| fleet.selects(binding.claim));
        let last_released = || {
            let selected = index.holders_of(id).filter(|volume| fleet.selects_holder(volume));
            selected.max_by_key(|volume| (volume.released.as_ref().map(|released| released.since), &volume.id))
        };
        let holder = binding.map(|binding| binding.holder).or_else(last_released);
        let claim = holder.and_then(|holder| match &holder.link {
            Link::Claim(claim) => Some(claim),
            _ => None,
        });
        let class = match binding {
            Some(binding) => Some(binding.claim.class.name()),
            None => holder.and_then(|holder| holder.released.as_ref()).map(|released| &*released.storage_class),
        };
        let others = bindings.iter().map(|binding| &binding.claim.id).filter(|other| Some(*other) != claim);
        let state = match view.usage.state {
            _ if found.is_none() => State::Unknown,
            UseState::InUse => State::InUse,
            UseState::Unused => State::Unused,
            UseState::Released | UseState::Available => State::Released,
            UseState::Unknown => State::Unknown,
        };
        Self {
            id,
            found,
            namespace: claim.map(|claim| &*claim.namespace),
            claim: claim.map(|claim| &*claim.name),
            name: holder.map(|holder| &*holder.id.name),
            class: class.filter(|class| !class.is_empty()),
            shared_with: others.map(|other| format!("{}/{}", other.namespace, other.name)).collect(),
            stated_bytes: index.holders_of(id).map(|volume| volume.bytes).max().filter(|bytes| *bytes > 0),
            state,
            since: view.idle_since(),
        }
    }

    pub fn orphan(fleet: &Fleet, orphan: &'a ClusterDisk) -> Self {
        Self {
            id: &orphan.id,
            found: Some(&orphan.found),
            namespace: orphan.namespace.as_deref(),
            claim: orphan.claim.as_deref(),
            name: None,
            class: None,
            shared_with: Vec::new(),
            stated_bytes: None,
            state: State::Orphan,
            since: fleet.view_of(&orphan.id, Some(Ok(&orphan.found))).idle_since(),
        }
    }

    pub fn ebs_type(&self) -> Option<&'a str> {
        self.found?.disk.volume_type.as_deref().filter(|_| self.id.kind() == Kind::EbsVolume)
    }

    pub fn was_read(&self) -> bool {
        self.found.is_some()
    }

    pub fn is_attached_without_claim(&self) -> bool {
        matches!(self.state, State::Released | State::Orphan)
            && self.found.is_some_and(|found| found.attachment == Usage::InUse)
    }

    pub fn is_priced_by(&self, prices: &PriceList) -> bool {
        prices.cost(self.ebs_type(), self.class, self.provisioned()).is_some()
    }

    /// The cloud knows the size better than a PV does.
    fn provisioned(&self) -> Provisioned {
        let told = self.found.map(|found| found.disk.provisioned).unwrap_or_default();
        Provisioned { bytes: told.bytes.or(self.stated_bytes), ..told }
    }

    pub fn row(&self, prices: Option<&PriceList>, group_by: &[String]) -> Row {
        let (service, tags) = (self.id.service(), self.found.map(|found| &found.tags));
        let value = |key: &String| service.lookup(tags?, key).filter(|value| !value.is_empty()).map(str::to_owned);
        let group: Vec<Option<String>> = group_by.iter().map(value).collect();
        let is_unattributed = match tags {
            None => false,
            Some(tags) if group_by.is_empty() => !has_own_tag(service, tags),
            Some(_) => group.contains(&None),
        };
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
            monthly_cost: prices.and_then(|prices| prices.cost(self.ebs_type(), self.class, provisioned)),
            tags: tags.cloned(),
            storage_class: self.class.map(str::to_owned),
            shared_with: self.shared_with.clone(),
            group,
            is_unattributed,
        }
    }

    /// The type of a disk, or else the kind of storage.
    fn volume_type(&self) -> Option<&str> {
        match self.id.service() {
            Service::Ec2 | Service::Gcp => self.found?.disk.volume_type.as_deref(),
            Service::Efs => Some("efs"),
            Service::Fsx => Some("fsx"),
            Service::Azure => Some("azure-disk"),
        }
    }
}

/// Whether there is a tag besides those of the cloud, the storage driver and `--lifecycle-tags`.
fn has_own_tag(service: Service, tags: &Pairs) -> bool {
    tags.keys().any(|key| {
        let is_reserved =
            service.check_key(key).is_err() || Protection::default().may_set(service, key, false).is_err();
        !is_reserved && key != UNUSED_SINCE && key != RELEASED_SINCE
    })
}
