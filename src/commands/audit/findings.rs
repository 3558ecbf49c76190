//! What is wrong with one volume or snapshot.

use std::collections::BTreeSet;

use pvc_tagger_core::index::Binding;
use pvc_tagger_core::model::{
    Link, Problem, Reason, StorageKind, StorageObject, is_idle_tag, is_missing, quoted,
};
use pvc_tagger_core::plan::{Change, ChangeKind, Plan};

use crate::commands::cluster_view::ClusterView;
use crate::commands::readings;
use crate::commands::readings::CloudTags;
use crate::commands::view::ResourceView;
use crate::output::audit::{Finding, FindingKind};

pub fn of_claim(
    cluster_view: &ClusterView,
    binding: Binding,
    readings: &CloudTags,
    required_keys: &[String],
) -> Vec<Finding> {
    let mut findings = ClaimFindings {
        binding,
        readings,
        list: Vec::new(),
    };
    if let Ok(id) = cluster_view.planner.resource(binding.storage) {
        findings.examine(&cluster_view.view(id, readings), required_keys);
    } else if let Some(problem) = cluster_view
        .planner
        .unsupported(&cluster_view.index, binding.storage)
    {
        findings.add(FindingKind::Invalid, None, problem.message);
    }
    findings.list
}

/// The cloud's size is the one that is billed, and a volume can be enlarged behind its PV's back.
pub fn gib(volume: &StorageObject, readings: &CloudTags) -> f64 {
    let found = volume
        .resource()
        .and_then(|id| readings.get(id)?.as_ref().ok());
    let bytes = found.and_then(|found| found.disk.provisioned.bytes);
    pvc_tagger_cloud::prices::gib(bytes.unwrap_or(volume.bytes))
}

pub fn about(
    storage: &StorageObject,
    readings: &CloudTags,
    kind: FindingKind,
    detail: String,
) -> Finding {
    let resource = match &storage.target {
        Some(Ok(id)) => id.to_string(),
        _ => String::new(),
    };
    let mut finding = Finding::new(kind, resource, detail);
    finding.namespace = storage.link.namespace().map(ToString::to_string);
    if let Link::Claim(claim) = &storage.link {
        finding.claim = Some(claim.name.to_string());
    }
    if storage.id.kind == StorageKind::PersistentVolume {
        finding.volume = Some(storage.id.name.to_string());
        finding.gib = Some(gib(storage, readings));
    }
    finding
}

/// Those of the `required` keys that the resource lacks, each with the finding's detail.
pub fn missing_tags<'a>(
    view: &ResourceView,
    required: BTreeSet<&'a String>,
) -> Vec<(&'a String, String)> {
    let tags = view.tags();
    let missing = required
        .into_iter()
        .filter(|key| is_missing(view.id.service().lookup(&tags, key)));
    missing
        .map(|key| {
            (
                key,
                format!("The required tag {} is absent or empty.", quoted(key)),
            )
        })
        .collect()
}

struct ClaimFindings<'a> {
    binding: Binding<'a>,
    readings: &'a CloudTags,
    list: Vec<Finding>,
}

impl ClaimFindings<'_> {
    fn examine(&mut self, view: &ResourceView, required_keys: &[String]) {
        let (id, members) = (view.id, &view.input.members);
        // A claim that the settings skip is no member, but its volume must have the required keys all the same.
        let position = members
            .iter()
            .position(|member| member.storage.id == self.binding.storage.id);
        let plan = match view.plan() {
            Ok(plan) => plan,
            Err(failure) => {
                if let Some(position) = position {
                    self.add_mistakes(&members[position].desired.problems);
                }
                let kind = if readings::is_gone(failure) {
                    FindingKind::Gone
                } else {
                    FindingKind::Unknown
                };
                self.add(kind, None, readings::problem(id, failure).message);
                return;
            }
        };

        let mut required: BTreeSet<&String> = required_keys.iter().collect();
        if let Some(position) = position {
            for policy in &members[position].desired.policies {
                required.extend(&policy.required);
            }
        }
        for (key, detail) in missing_tags(view, required) {
            self.add(FindingKind::MissingTag, Some(key), detail);
        }

        if let Some(position) = position {
            self.add_mistakes(&plan.problems[position]);
            self.add_drift(&plan);
        }
    }

    fn add_mistakes(&mut self, problems: &[Problem]) {
        for problem in problems {
            let kind = match problem.reason {
                // It has been found already, from the tags as they are.
                Reason::RequiredTagMissing => continue,
                Reason::ValueNotAllowed => FindingKind::BadValue,
                reason if reason.is_advice() => continue,
                _ => FindingKind::Invalid,
            };
            self.add(kind, problem.key.as_deref(), problem.message.clone());
        }
    }

    fn add_drift(&mut self, plan: &Plan) {
        for change @ Change {
            key,
            from,
            to,
            kind,
            source,
            ..
        } in plan
            .changes
            .iter()
            .filter(|change| !is_idle_tag(&change.key))
        {
            let (kind, detail) = match to {
                None if change.is_key_rule() => {
                    (FindingKind::Surplus, format!("is to go, by {source}"))
                }
                None => (FindingKind::Surplus, "is no longer wanted".to_owned()),
                // No source asks for this value, so the volume lacks nothing.
                Some(found) if *kind == ChangeKind::Restored => (
                    FindingKind::Surplus,
                    format!(
                        "is no longer wanted, and {} is to be given back",
                        quoted(found)
                    ),
                ),
                Some(value) => {
                    let found = from.as_deref().map_or_else(|| "absent".to_owned(), quoted);
                    (
                        FindingKind::Drift,
                        format!("should be {}, and is {found}", quoted(value)),
                    )
                }
            };
            self.add(kind, Some(key), format!("Tag {} {detail}.", quoted(key)));
        }
    }

    fn add(&mut self, kind: FindingKind, key: Option<&str>, detail: String) {
        let mut finding = about(self.binding.storage, self.readings, kind, detail);
        finding.claim = Some(self.binding.claim.id.name.to_string());
        finding.key = key.map(str::to_owned);
        self.list.push(finding);
    }
}
