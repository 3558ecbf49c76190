//! The tags that one claim asks for, rewritten for one service, with the story of each key.

mod claim_templates;
mod compliance;
mod layers;
mod problems;
mod renderings;

use std::collections::BTreeMap;

pub use compliance::complies;
pub(crate) use compliance::{broken_rules, rejections};
use layers::{Layer, Layers};
pub use layers::{Level, Origin};
use renderings::Rendered;
pub use renderings::Renderings;
pub(crate) use renderings::Values;

use crate::index::Index;
use crate::model::{
    BadValue, Claim, ClaimState, ObjectRef, Policy, Problem, QuotedValue, Reason, Refusal, Service,
    Settings, Tables, quoted,
};
use crate::renames::{KeyRule, KeyRules, NewKey};
use crate::template::{Fields, Templates, WorkLimit};

pub(crate) const TAGS_ARE_KEPT: &str = " The tags it set are kept until it is fixed.";

#[derive(Debug)]
pub struct Desired<'a> {
    pub claim: &'a Claim,
    /// By [identity](Service::identity).
    pub tags: BTreeMap<String, Tag<'a>>,
    pub dropped: Vec<Dropped<'a>>,
    /// Sources whose keys are not all known.
    pub unknown_sources: Vec<UnknownSource>,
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
            unknown_sources,
            ignored_by,
            policies,
        } = Layers::of(claim, context.index, context.settings);
        let mut desired = Self {
            claim,
            tags: BTreeMap::new(),
            dropped: Vec::new(),
            unknown_sources,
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

    fn takes_into_account(&self, origin: Origin<'_>) -> bool {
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
            self.unknown_sources.push(UnknownSource {
                level: origin.level,
                why: Unknown::Unreadable,
            });
            if self.takes_into_account(origin) {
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
                        successor.why_refused(service, &context.settings.protection)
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
                self.restricted +=
                    u64::from(self.takes_into_account(origin) && refusal != Refusal::Protected);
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

    fn add_entry(&mut self, entry: &SourceEntry<'a, '_>, context: &mut RenderContext<'a, '_>) {
        let SourceEntry {
            origin, key, name, ..
        } = *entry;
        let stored = context.service.rewrite_key(name).into_owned();
        let identity = context.service.identity(&stored).into_owned();
        let written = WrittenTag {
            origin,
            key: key.to_owned(),
            template: entry.value.clone().unwrap_or_default(),
        };
        if let Some(winner) = self.tags.get_mut(&identity) {
            let other = &winner.written;
            if key == name
                && (other.origin.level, other.origin.object) == (origin.level, origin.object)
            {
                let why = format!("to this cloud it is the same key as {}", quoted(&other.key));
                self.refuse(origin, key, Reason::InvalidTag, &why);
            } else {
                winner.overrode.push(written);
            }
            return;
        }

        // An empty value that someone wrote out, as in `do-not-delete: ""`, is meant.
        let is_derived = written.template.contains("{{") || origin.level.is_copy();
        let value = match self
            .takes_into_account(origin)
            .then(|| final_value(entry, context))
        {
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
            self.unknown_sources.push(UnknownSource {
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
        if self.takes_into_account(origin) {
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
        if self.takes_into_account(origin) {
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
}

fn final_value(entry: &SourceEntry<'_, '_>, context: &mut RenderContext<'_, '_>) -> Rendered {
    let template = entry
        .value
        .as_ref()
        .map_err(|bad| (Reason::InvalidTag, bad.to_string()))?;
    let render = || {
        let fields = Fields {
            tables: entry.tables,
            ..context.fields
        };
        let rendered = context.templates.render(template, &fields, entry.budget);
        let rendered = rendered.map_err(|error| (Reason::TemplateFailed, error.to_string()))?;
        context
            .service
            .value(rendered)
            .map_err(|violation| (Reason::InvalidTag, violation.to_string()))
    };
    // Plain text is not worth the memory.
    if template.contains("{{") {
        context.values.get_or_render(entry.layer, entry.key, render)
    } else {
        render()
    }
}
