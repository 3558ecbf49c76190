//! The tags that one claim asks for, rewritten for one service, with the story of each key.

mod claim_templates;
mod compliance;
mod layers;
mod renderings;

use std::collections::BTreeMap;

pub use compliance::complies;
pub(crate) use compliance::{broken_rules, rejections};
use layers::{Layer, Layers};
pub use layers::{Level, Origin};
use renderings::Rendered;
pub use renderings::Renderings;
pub(crate) use renderings::Values;

use crate::index::{Index, WatchedKind};
use crate::model::{
    BadValue, Claim, ClaimState, CopyList, NearMiss, ObjectRef, Policy, Problem, QuotedValue,
    Reason, Refusal, Service, Settings, Tables, quoted,
};
use crate::renames::{KeyRule, KeyRules, NewKey, Overruled};
use crate::template::{Fields, Templates, WorkLimit};

pub(crate) const TAGS_ARE_KEPT: &str = " The tags it set are kept until it is fixed.";

#[derive(Debug)]
pub struct Desired<'a> {
    pub claim: &'a Claim,
    /// By [identity](Service::identity).
    pub tags: BTreeMap<String, Tag<'a>>,
    pub dropped: Vec<Dropped<'a>>,
    /// Sources whose keys are not all known.
    pub gaps: Vec<UnknownSource>,
    /// When set, only enforced tags have a value.
    pub ignored: Option<Ignored<'a>>,
    pub policies: Vec<&'a Policy>,
    /// What those policies rename and remove.
    pub(crate) key_rules: KeyRules<'a>,
    pub problems: Vec<Problem>,
    /// How many keys were dropped as restricted.
    pub restricted: u64,
}

#[derive(Debug)]
pub struct Tag<'a> {
    /// As it is written to the cloud.
    pub key: String,
    /// `None` freezes the key: it is neither written nor removed. So does a value that a rule does not allow.
    pub value: Option<String>,
    pub written: WrittenTag<'a>,
    pub overrode: Vec<WrittenTag<'a>>,
    /// Whether it is a claim's or an owner's template that reads the Namespace, so that editing that can change it.
    pub reads_namespace: bool,
}

impl Tag<'_> {
    /// `value` is its own.
    pub(crate) fn quote(&self, value: &str) -> QuotedValue {
        let WrittenTag {
            origin, template, ..
        } = &self.written;
        let is_written_out = origin.level != Level::Flag && !template.contains("{{");
        QuotedValue {
            text: value.to_owned(),
            written_in: is_written_out.then(|| origin.object.clone()),
        }
    }
}

/// An entry as its author wrote it.
#[derive(Debug)]
pub struct WrittenTag<'a> {
    pub origin: Origin<'a>,
    pub key: String,
    pub template: String,
}

#[derive(Debug)]
pub struct Dropped<'a> {
    pub origin: Origin<'a>,
    pub key: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug)]
pub struct UnknownSource {
    pub level: Level,
    pub why: Unknown,
}

/// Why not all of a source's keys are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// It is there and says something we cannot read, so any tag on the resource may be its.
    Unreadable,
    /// It cannot be watched, has yet to be seen, or is a policy that is not ready.
    Unavailable,
    /// The claim has none, or such sources are turned off. One that was deleted keeps the tags that it gave.
    Absent,
}

impl UnknownSource {
    pub(crate) fn is_unreadable(&self) -> bool {
        self.why == Unknown::Unreadable
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Ignored<'a> {
    IgnoredBy(&'a ObjectRef),
    Terminating,
}

impl std::fmt::Display for Ignored<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::IgnoredBy(object) => write!(f, "{object} has the ignore annotation"),
            Self::Terminating => f.write_str("the claim is being deleted"),
        }
    }
}

/// Everything but the claim that goes into its tags.
pub(crate) struct RenderContext<'a, 'b> {
    pub index: &'a Index,
    pub settings: &'a Settings,
    pub templates: &'b Templates,
    pub service: Service,
    pub fields: Fields<'b>,
    pub values: &'b mut Values,
}

/// One entry of a source, with all that it takes to render it.
struct SourceEntry<'a, 'b> {
    origin: Origin<'a>,
    /// The position of its source.
    layer: usize,
    key: &'b str,
    /// `key`, or what a policy renames it to.
    name: &'b str,
    value: &'b Result<String, BadValue>,
    budget: WorkLimit,
    tables: Option<&'a Tables>,
}

impl<'a> Desired<'a> {
    pub(crate) fn new(claim: &'a Claim, context: &mut RenderContext<'a, '_>) -> Self {
        let Layers {
            known,
            gaps,
            ignored_by,
            policies,
        } = Layers::of(claim, context.index, context.settings);
        let mut desired = Self {
            claim,
            tags: BTreeMap::new(),
            dropped: Vec::new(),
            gaps,
            ignored: ignored_by
                .map(Ignored::IgnoredBy)
                .or((claim.state == ClaimState::Terminating).then_some(Ignored::Terminating)),
            policies,
            key_rules: KeyRules::default(),
            problems: Vec::new(),
            restricted: 0,
        };
        let key_rules = KeyRules::of(&desired.policies, context.service);
        for (position, layer) in known.iter().enumerate() {
            desired.add_layer(position, layer, &key_rules, context);
        }
        desired.report_refused_key_rules(&key_rules);
        desired.key_rules = key_rules;
        desired.report_rejections(context.service);
        desired.report_overrides();
        if desired.ignored.is_none() {
            desired.report_near_misses(context.index, context.settings);
            desired.report_template_wins(context.index, context.settings);
        }
        desired
    }

    /// The tags that have a value.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tags
            .values()
            .filter_map(|tag| Some((tag.key.as_str(), tag.value.as_deref()?)))
    }

    fn heeds(&self, origin: Origin<'_>) -> bool {
        self.ignored.is_none() || origin.level == Level::Enforced
    }

    fn add_layer(
        &mut self,
        position: usize,
        layer: &Layer<'a>,
        key_rules: &KeyRules<'a>,
        context: &mut RenderContext<'a, '_>,
    ) {
        let origin = layer.origin;
        if let Some(cause) = &layer.unreadable {
            self.gaps.push(UnknownSource {
                level: origin.level,
                why: Unknown::Unreadable,
            });
            if self.heeds(origin) {
                let message = format!("Cannot read {origin}: {cause}.{TAGS_ARE_KEPT}");
                self.problems
                    .push(Problem::new(Reason::UnreadableTags, origin.object, message));
            }
        }
        let budget = WorkLimit::shared_by(
            layer
                .entries
                .values()
                .filter_map(|value| value.as_deref().ok()),
        );
        let policy = self
            .policies
            .iter()
            .copied()
            .find(|policy| policy.id == *origin.object);
        let tables = policy.map(|policy| &policy.tables);
        let service = context.service;
        // A source that has a key under both its names means the new one, so that goes first.
        let (retired, current): (Vec<_>, Vec<_>) = layer
            .entries
            .iter()
            .partition(|(key, _)| key_rules.get(service, key).is_some());
        for (key, value) in current.into_iter().chain(retired) {
            let name = match key_rules.get(service, key) {
                None => key.as_str(),
                Some(KeyRule {
                    successor: Some(successor),
                    ..
                }) => {
                    if let Some((reason, why)) =
                        successor.objection(service, &context.settings.protection)
                    {
                        self.refuse(origin, key, reason, &why);
                        let written = WrittenTag {
                            origin,
                            key: key.clone(),
                            template: value.clone().unwrap_or_default(),
                        };
                        self.freeze_successor(successor, written, service);
                        continue;
                    }
                    successor.written
                }
                Some(KeyRule {
                    successor: None,
                    policy,
                }) => {
                    self.leave_out(origin, key, format!("{policy} removes the key"));
                    continue;
                }
            };
            let by_tenant = origin.level.source().is_tenant();
            if let Err(violation) = service.check_key(name) {
                self.refuse(origin, key, Reason::InvalidTag, &violation);
            } else if let Err(refusal) = context
                .settings
                .protection
                .may_set(service, name, by_tenant)
            {
                self.restricted += u64::from(self.heeds(origin) && refusal != Refusal::Protected);
                if layer.wildcard {
                    self.dropped.push(Dropped {
                        origin,
                        key: key.clone(),
                        why: refusal.to_string(),
                    });
                } else {
                    self.refuse(origin, key, Reason::ProtectedTag, &refusal);
                }
            } else {
                self.add_entry(
                    &SourceEntry {
                        origin,
                        layer: position,
                        key,
                        name,
                        value,
                        budget,
                        tables,
                    },
                    context,
                );
            }
        }
    }

    fn add_entry(&mut self, offer: &SourceEntry<'a, '_>, context: &mut RenderContext<'a, '_>) {
        let SourceEntry {
            origin, key, name, ..
        } = *offer;
        let stored = context.service.rewrite_key(name).into_owned();
        let identity = context.service.identity(&stored).into_owned();
        let written = WrittenTag {
            origin,
            key: key.to_owned(),
            template: offer.value.clone().unwrap_or_default(),
        };
        if let Some(winner) = self.tags.get_mut(&identity) {
            let rival = &winner.written;
            if key == name
                && (rival.origin.level, rival.origin.object) == (origin.level, origin.object)
            {
                let why = format!("to this cloud it is the same key as {}", quoted(&rival.key));
                self.refuse(origin, key, Reason::InvalidTag, &why);
            } else {
                winner.overrode.push(written);
            }
            return;
        }

        // An empty value that someone wrote out, as in `do-not-delete: ""`, is meant.
        let is_derived = written.template.contains("{{") || origin.level.is_copy();
        let value = match self.heeds(origin).then(|| final_value(offer, context)) {
            Some(Ok(value)) if value.is_empty() && is_derived && self.omit(origin, key) => return,
            Some(Ok(value)) => Some(value),
            Some(Err((reason, why))) => {
                self.refuse(origin, key, reason, &why);
                None
            }
            None => None,
        };
        let reads_namespace = is_derived
            && origin.level > Level::Namespace
            && origin.level != Level::Enforced
            && context.templates.reads_namespace(&written.template);
        self.tags.insert(
            identity,
            Tag {
                key: stored,
                value,
                written,
                overrode: Vec::new(),
                reads_namespace,
            },
        );
    }

    /// Names the new key of a rename without a value, so that the old key is not taken for unwanted.
    fn freeze_successor(
        &mut self,
        successor: &NewKey<'_>,
        written: WrittenTag<'a>,
        service: Service,
    ) {
        let key = service.rewrite_key(successor.written).into_owned();
        self.tags.entry(successor.identity.clone()).or_insert(Tag {
            key,
            value: None,
            written,
            overrode: Vec::new(),
            reads_namespace: false,
        });
    }

    /// Leaves out a key whose value is empty, if a policy says so. Returns whether one does.
    fn omit(&mut self, origin: Origin<'a>, key: &str) -> bool {
        let omitting = self
            .policies
            .iter()
            .copied()
            .filter(|policy| policy.omit_empty);
        let Some(policy) = omitting.max_by_key(|policy| policy.faults.is_empty()) else {
            return false;
        };
        // A policy that is not ready causes no removals.
        if !policy.faults.is_empty() {
            self.gaps.push(UnknownSource {
                level: origin.level,
                why: Unknown::Unavailable,
            });
        }
        self.leave_out(
            origin,
            key,
            format!("its value is empty, and {} has omitEmpty", policy.id),
        );
        true
    }

    /// Drops a key that is nobody's mistake.
    fn leave_out(&mut self, origin: Origin<'a>, key: &str, why: String) {
        if self.heeds(origin) {
            self.dropped.push(Dropped {
                origin,
                key: key.to_owned(),
                why,
            });
        }
    }

    fn refuse(
        &mut self,
        origin: Origin<'a>,
        key: &str,
        reason: Reason,
        why: &dyn std::fmt::Display,
    ) {
        if self.heeds(origin) {
            let message = format!("Tag {} from {origin} is not applied: {why}.", quoted(key));
            self.problems
                .push(Problem::new(reason, origin.object, message).about(key));
            self.dropped.push(Dropped {
                origin,
                key: key.to_owned(),
                why: why.to_string(),
            });
        }
    }

    fn report_near_misses(&mut self, index: &Index, settings: &Settings) {
        let claim = self.claim;
        let mut report = |object: &ObjectRef, misses: &[NearMiss]| {
            for miss in misses {
                let message = format!("{object} has {miss}.");
                self.problems.push(
                    Problem::new(Reason::MisspeltAnnotation, object, message).about(&miss.written),
                );
            }
        };
        let mut own = NearMiss::find(&settings.annotations, &claim.annotations, &claim.labels);
        // An annotation that is copied by name does have an effect.
        if let CopyList::Keys(copied) = &settings.copy_annotations {
            own.retain(|miss| !copied.contains(&miss.written));
        }
        report(&claim.id, &own);
        let is_fresh = |collection| !index.is_stale(collection, &claim.id.namespace);
        if let Some(set) = index
            .stateful_set(claim)
            .filter(|_| is_fresh(WatchedKind::StatefulSets))
        {
            report(&set.parent.id, &set.parent.near_misses);
        }
        for (_, owner) in index
            .owner_chain(claim, settings)
            .apart_from(index.stateful_set(claim))
        {
            report(&owner.parent.id, &owner.parent.near_misses);
        }
        if let Some(namespace) = index.namespace_of(claim) {
            report(&namespace.parent.id, &namespace.parent.near_misses);
        }
        if let Some(class) = index
            .class(claim.class.name())
            .filter(|_| is_fresh(WatchedKind::Classes))
        {
            report(&class.parent.id, &class.parent.near_misses);
        }
    }

    fn report_refused_key_rules(&mut self, key_rules: &KeyRules<'_>) {
        for Overruled {
            key,
            remover,
            enforcer,
        } in &key_rules.overruled
        {
            let message = format!(
                "Tag {} is not removed as {remover} asks: {enforcer} enforces it.",
                quoted(key)
            );
            self.problems
                .push(Problem::new(Reason::TagConflict, remover, message).about(key));
        }
        for (key, policy) in &key_rules.circular {
            let message = format!(
                "Tag {} is not renamed as {policy} asks: with other policies' renames, it goes round in a cycle.",
                quoted(key)
            );
            self.problems
                .push(Problem::new(Reason::TagConflict, policy, message).about(key));
        }
    }

    fn report_rejections(&mut self, service: Service) {
        let mut problems = Vec::new();
        for rejection in rejections(self, service) {
            let (key, origin) = (&rejection.tag.key, rejection.tag.written.origin);
            let message = format!(
                "Tag {} from {origin} is not applied: {}.",
                quoted(key),
                rejection.why()
            );
            // What a template comes to depends on the claim, wherever it is written.
            let is_template = rejection.tag.written.template.contains("{{");
            let object = if is_template {
                &self.claim.id
            } else {
                origin.object
            };
            let value = rejection.tag.quote(rejection.value);
            problems.push(
                Problem::new(Reason::ValueNotAllowed, object, message)
                    .about(key)
                    .quoting(value),
            );
        }
        self.problems.extend(problems);
    }

    fn report_overrides(&mut self) {
        for tag in self
            .tags
            .values()
            .filter(|tag| tag.written.origin.level == Level::Enforced)
        {
            let differs = |lost: &&WrittenTag| {
                lost.template != tag.written.template && Some(&lost.template) != tag.value.as_ref()
            };
            if let Some(lost) = tag
                .overrode
                .iter()
                .filter(differs)
                .find(|lost| lost.origin.level.source().is_tenant())
            {
                let (key, policy) = (quoted(&lost.key), tag.written.origin.object);
                let value = tag.value.as_deref().unwrap_or(&tag.written.template);
                let message = format!(
                    "Tag {key} from {} is overridden: {policy} enforces its value, which is {}.",
                    lost.origin,
                    quoted(value)
                );
                let problem = Problem::new(Reason::TagOverridden, &self.claim.id, message);
                self.problems
                    .push(problem.about(&lost.key).quoting(tag.quote(value)));
            }
        }
    }
}

fn final_value(offer: &SourceEntry<'_, '_>, context: &mut RenderContext<'_, '_>) -> Rendered {
    let template = offer
        .value
        .as_ref()
        .map_err(|bad| (Reason::InvalidTag, bad.to_string()))?;
    let render = || {
        let fields = Fields {
            tables: offer.tables,
            ..context.fields
        };
        let rendered = context.templates.render(template, &fields, offer.budget);
        let rendered = rendered.map_err(|error| (Reason::TemplateFailed, error.to_string()))?;
        context
            .service
            .value(rendered)
            .map_err(|violation| (Reason::InvalidTag, violation.to_string()))
    };
    // Plain text is not worth the memory.
    if template.contains("{{") {
        context.values.get_or_render(offer.layer, offer.key, render)
    } else {
        render()
    }
}
