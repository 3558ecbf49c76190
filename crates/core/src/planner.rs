//! From the index to a resource's members: the one way in for the controller and every command.

mod released;

use crate::desired::{Context, Desired, Renderings, Values};
use crate::index::{Binding, Collection, Index};
use crate::lifecycle::Marks;
use crate::model::{Claim, Holder, Kind, Link, Problem, Reason, ResourceId, Service, Settings};
use crate::record::{Decoded, Entry, Record, RecordError, Source};
use crate::template::{Fields, Templates};

/// The most claims whose templates are rendered in one go, since each may take some milliseconds.
const RENDERED_AT_ONCE: usize = 8;

pub struct Planner {
    settings: Settings,
    templates: Templates,
}

/// One claim's stake in a resource.
#[derive(Debug)]
pub struct Member<'a> {
    pub holder: &'a Holder,
    pub desired: Desired<'a>,
    /// Its holder's record. That of the oldest member also has the keys that only released volumes have on record.
    pub record: Record,
    /// What its holder has on record for another resource.
    pub copied: Record,
    pub record_error: Option<RecordError>,
}

/// Everyone with a say in one resource.
#[derive(Debug, Default)]
pub struct Stakes<'a> {
    /// Oldest first.
    pub members: Vec<Member<'a>>,
    /// The PersistentVolumes that have lost their claim and still have a record. The members take it over.
    pub released: Vec<(&'a Holder, Record)>,
    /// The records of volumes whose claim is coming or going. They tell which values are ours, and are left as they are.
    pub unbound: Vec<Record>,
    /// The record of each claim that is [out of sight](Index::is_out_of_sight).
    pub unseen: Vec<Record>,
    /// Left to the controller, which has a clock and has watched the volume.
    pub marks: Option<Marks>,
}

/// Why a holder's resource is not tagged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error("its storage is not of the cloud that --cloud selects")]
    OtherStorage,
    #[error("the volume is static, and --skip-static-volumes is set")]
    Static,
    #[error("{0}")]
    Unusable(String),
    #[error("the volume is the whole EFS file system {0}, which others may share; --tag-efs-file-systems tags it")]
    WholeFileSystem(ResourceId),
}

impl Skip {
    /// Whether the claim's owner would expect tags.
    fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unusable(_) | Self::WholeFileSystem(_))
    }
}

/// The Warning for a skipped volume, if its claim has reason to expect tags and asks for some.
pub(crate) fn unsupported_volume(desired: &Desired<'_>, skip: &Skip) -> Option<Problem> {
    (skip.is_unsupported() && desired.values().next().is_some())
        .then(|| Problem::new(Reason::UnsupportedVolume, &desired.claim.id, format!("No tags are applied: {skip}.")))
}

impl Planner {
    pub fn new(settings: Settings) -> Self {
        Self { settings, templates: Templates::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn templates(&self) -> &Templates {
        &self.templates
    }

    /// The resource that these settings tag for `holder`.
    pub fn resource<'a>(&self, holder: &'a Holder) -> Result<&'a ResourceId, Skip> {
        match &holder.target {
            Some(Ok(id)) if id.service().cloud() != self.settings.cloud => Err(Skip::OtherStorage),
            Some(Ok(id)) if id.kind() == Kind::EfsFileSystem && !self.settings.tag_efs_file_systems => {
                Err(Skip::WholeFileSystem(id.clone()))
            }
            Some(Ok(id)) => Ok(id),
            Some(Err(unusable)) if unusable.cloud == self.settings.cloud => Err(Skip::Unusable(unusable.to_string())),
            _ => Err(Skip::OtherStorage),
        }
    }

    pub fn resource_of<'a>(&self, binding: Binding<'a>) -> Result<&'a ResourceId, Skip> {
        if self.settings.skip_static_volumes && !has_provisioner(binding) {
            Err(Skip::Static)
        } else {
            self.resource(binding.holder)
        }
    }

    /// The claims with a say in `resource`, oldest first. Empty when it is to be left alone.
    pub fn members<'a>(&'a self, index: &'a Index, resource: &ResourceId) -> Vec<Member<'a>> {
        self.stakes(index, resource, &mut Renderings::default()).members
    }

    /// Renders only the templates that `renderings` lacks.
    pub fn stakes<'a>(&'a self, index: &'a Index, resource: &ResourceId, renderings: &mut Renderings) -> Stakes<'a> {
        renderings.retain(|holder| index.holder(holder).is_some());
        let decode = |holder| index.record(holder).map(|text| Record::decode(text, resource));
        let own_record = |holder| Some(decode(holder)?.ok()?.into_own());
        let mut stakes = Stakes::default();
        for Binding { holder, claim } in self.bindings(index, resource) {
            let desired = self.render(index, claim, Some(holder), resource.service(), renderings.of(&holder.id));
            let mut member = Member::new(holder, desired);
            match decode(holder) {
                Some(Ok(Decoded::Own(record))) => member.set_record(record),
                Some(Ok(Decoded::Copied(record))) => member.copied = record,
                Some(Err(error)) => member.record_error = Some(error),
                None => {}
            }
            stakes.members.push(member);
        }
        let can_take_over = !stakes.members.is_empty() && !stakes.members.iter().any(Member::has_newer_record);
        for holder in index.holders_of(resource) {
            let is_unbound = index.binding(holder).is_none();
            let has_no_claim = is_unbound && (holder.is_released() || holder.link == Link::None);
            if index.is_out_of_sight(holder) {
                stakes.unseen.push(own_record(holder).unwrap_or_default());
            } else if has_no_claim && can_take_over {
                let record = own_record(holder).or_else(|| index.is_unsaved(&holder.id).then(Record::default));
                stakes.released.extend(record.map(|record| (holder, record)));
            } else if is_unbound {
                stakes.unbound.extend(own_record(holder));
            }
        }
        stakes.take_over_released();
        stakes
    }

    /// Renders for a few of the claims of a crowded resource, so that other resources get their turn in between.
    /// Returns whether so few are left that [`stakes`](Self::stakes) will be quick.
    pub fn render_ahead(&self, index: &Index, resource: &ResourceId, renderings: &mut Renderings) -> bool {
        if index.holders_of(resource).nth(RENDERED_AT_ONCE).is_none() {
            return true;
        }
        let unrendered = index.holders_of(resource).filter(|holder| !renderings.has(&holder.id));
        let bindings: Vec<_> = unrendered.filter_map(|holder| index.binding(holder)).take(RENDERED_AT_ONCE).collect();
        if bindings.len() < RENDERED_AT_ONCE {
            return true;
        }
        for Binding { holder, claim } in bindings {
            self.render(index, claim, Some(holder), resource.service(), renderings.of(&holder.id));
        }
        false
    }

    fn bindings<'a>(&self, index: &'a Index, resource: &ResourceId) -> Vec<Binding<'a>> {
        let mut bindings = index.bindings(resource);
        bindings.retain(|binding| self.resource_of(*binding).is_ok() && !index.is_out_of_sight(binding.holder));
        // Watches are not ordered. A Namespace that has yet to arrive may say ignore, or select a policy.
        let awaits_namespace = |binding: &Binding| {
            let namespace = &binding.claim.id.namespace;
            index.namespace(namespace).is_none() && index.is_complete(Collection::Namespaces, namespace)
        };
        if bindings.iter().any(awaits_namespace) { Vec::new() } else { bindings }
    }

    /// A Warning for a claim that asks for tags which its volume cannot get.
    pub fn unsupported(&self, index: &Index, holder: &Holder) -> Option<Problem> {
        let binding = index.binding(holder)?;
        let skip = self.resource_of(binding).err().filter(Skip::is_unsupported)?;
        let desired = self.desired(index, binding.claim, Some(holder), self.settings.cloud.main_kind().service());
        unsupported_volume(&desired, &skip)
    }

    pub fn desired<'a>(
        &'a self,
        index: &'a Index,
        claim: &'a Claim,
        holder: Option<&Holder>,
        service: Service,
    ) -> Desired<'a> {
        self.render(index, claim, holder, service, &mut Values::default())
    }

    fn render<'a>(
        &'a self,
        index: &'a Index,
        claim: &'a Claim,
        holder: Option<&Holder>,
        service: Service,
        values: &mut Values,
    ) -> Desired<'a> {
        let namespace = index.namespace_of(claim);
        let (snapshot_name, snapshot_content_name) = match holder.map(|holder| (&holder.link, &holder.id.name)) {
            Some((Link::Snapshot { name, .. }, content)) => (&**name, &**content),
            _ => ("", ""),
        };
        let fields = Fields {
            name: &claim.id.name,
            namespace: &claim.id.namespace,
            pv_name: claim.volume_name.as_deref().unwrap_or_default(),
            storage_class: claim.class.name(),
            snapshot_name,
            snapshot_content_name,
            labels: Some(&claim.labels),
            annotations: Some(&claim.annotations),
            namespace_labels: namespace.map(|namespace| &namespace.labels),
            namespace_annotations: namespace.map(|namespace| &namespace.annotations),
            tables: None,
            owner: index.lineage(claim, &self.settings).fields(),
        };
        let (settings, templates) = (&self.settings, &self.templates);
        Desired::new(claim, &mut Context { index, settings, templates, service, fields, values })
    }
}

/// k8s-pvc-tagger tags a volume if either it or its claim names a provisioner. A snapshot goes by its claim alone.
fn has_provisioner(Binding { holder, claim }: Binding) -> bool {
    claim.is_dynamic() || holder.is_provisioned
}

impl Stakes<'_> {
    fn take_over_released(&mut self) {
        for (identity, entry) in self.released.iter().flat_map(|(_, record)| &record.keys) {
            if !self.members.iter().any(|member| member.record.keys.contains_key(identity)) {
                self.members[0].record.keys.insert(identity.clone(), Entry { is_inherited: true, ..entry.clone() });
            }
        }
    }
}

impl<'a> Member<'a> {
    /// One without a record.
    pub(crate) fn new(holder: &'a Holder, desired: Desired<'a>) -> Self {
        Self { holder, desired, record: Record::default(), copied: Record::default(), record_error: None }
    }

    fn set_record(&mut self, mut record: Record) {
        if record.claim.as_deref().is_some_and(|uid| *uid != *self.desired.claim.id.uid) {
            for entry in record.keys.values_mut() {
                entry.is_inherited = true;
            }
        }
        self.record = record;
    }

    pub(crate) fn has_newer_record(&self) -> bool {
        matches!(self.record_error, Some(RecordError::Newer(_)))
    }

    /// Whether the plan depends on what is in the cloud.
    pub fn needs_observation(&self) -> bool {
        let mut policies = self.desired.policies.iter();
        let requires = policies.any(|policy| !policy.required.is_empty() || policy.concerns_foreign_tags());
        let may_release =
            self.record.keys.values().any(|entry| self.desired.hands_off.is_none() || entry.source == Source::Enforced);
        requires || may_release || self.desired.values().next().is_some()
    }
}
