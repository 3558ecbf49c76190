//! Finds claim templates and the tags annotation anywhere inside an object, whatever its kind.

use std::collections::BTreeMap;
use std::convert::Infallible;

use pvc_tagger_core::model::{AnnotationKeys, NearMiss, StringMap};

use super::{Manifest, Node};

/// The API groups whose objects hold patterns, variables or a chart's values. What those come to is unknown.
const EXPANDING_GROUPS: [&str; 7] = [
    "kyverno.io",
    "gatekeeper.sh",
    "admissionregistration.k8s.io",
    "helm.toolkit.fluxcd.io",
    "kustomize.toolkit.fluxcd.io",
    "helm.cattle.io",
    "apiextensions.crossplane.io",
];

impl Manifest {
    /// Whether another tool matches or expands the text in it.
    pub fn is_expanded_elsewhere(&self) -> bool {
        let group = self.api_version().split('/').next().unwrap_or_default();
        EXPANDING_GROUPS.iter().any(|known| group.ends_with(known))
            || (group == "argoproj.io" && self.kind().starts_with("Application"))
    }
}

pub enum Embedded<'a> {
    /// The claim template of a pod's generic ephemeral volume.
    Ephemeral { volume: String, template: Node<'a> },
    /// An annotated template that an operator makes claims from. `name` is its own, or else that of its field.
    Template { name: String, template: Node<'a> },
    /// Annotations for pvc-tagger whose way to a claim is not known.
    Annotations {
        annotations: StringMap,
        mapping: Node<'a>,
    },
    /// The tags annotation, written as a mapping or a list where Kubernetes takes only a string.
    NotText { key: String, line: u64 },
}

impl Embedded<'_> {
    /// Its annotations, and their line.
    pub fn annotations(&self) -> (StringMap, u64) {
        match self {
            Self::Ephemeral { template, .. } | Self::Template { template, .. } => {
                let mapping = template.get(&["metadata", "annotations"]);
                (
                    mapping
                        .map(|mapping| texts(&mapping.fields()))
                        .unwrap_or_default(),
                    mapping.unwrap_or(*template).line(),
                )
            }
            Self::Annotations {
                annotations,
                mapping,
            } => (annotations.clone(), mapping.line()),
            Self::NotText { line, .. } => (StringMap::default(), *line),
        }
    }
}

pub fn not_text(key: &str, subject: &str) -> String {
    format!("Cannot read annotation {key} of {subject}: it is not a string; put it in quotes.")
}

/// Leaves out the fields at the paths in `known`, which the caller has read.
pub fn find<'a>(object: Node<'a>, known: &[[&str; 2]], keys: &AnnotationKeys) -> Vec<Embedded<'a>> {
    let mut search = TagSearch {
        keys,
        found: Vec::new(),
    };
    for (name, field) in object
        .fields()
        .into_iter()
        .filter(|(name, _)| name != "status")
    {
        if known.iter().any(|[outer, _]| *outer == name) {
            let mut fields = field.fields();
            fields.retain(|inner, _| !known.contains(&[&name, inner]));
            search.descend(fields);
        } else {
            search.visit(&name, field);
        }
    }
    number_equal_names(&mut search.found);
    search.found
}

/// An operator may have a `pvcTemplate` for the data and another for the log.
fn number_equal_names(found: &mut [Embedded<'_>]) {
    let mut seen = BTreeMap::new();
    for embedded in found {
        if let Embedded::Template { name, .. } = embedded {
            let times = seen
                .entry(name.clone())
                .and_modify(|times| *times += 1)
                .or_insert(1);
            if *times > 1 {
                *name = format!("{name}-{times}");
            }
        }
    }
}

struct TagSearch<'a, 'k> {
    keys: &'k AnnotationKeys,
    found: Vec<Embedded<'a>>,
}

impl<'a> TagSearch<'a, '_> {
    /// `name` is that of the field that holds `node`, or the list that it is in.
    fn visit(&mut self, name: &str, node: Node<'a>) {
        if node.is_list() {
            let Ok(()) = node.try_for_each_item(|item| {
                self.visit(name, item);
                Ok::<_, Infallible>(())
            });
        } else if node.is_mapping() {
            let fields = node.fields();
            match ephemeral(&fields).or_else(|| self.template(name, node, &fields)) {
                Some(claim) => self.found.push(claim),
                None => {
                    self.note_annotations(name, node, &fields);
                    self.descend(fields);
                }
            }
        }
    }

    fn descend(&mut self, fields: BTreeMap<String, Node<'a>>) {
        for (name, field) in fields {
            self.visit(&name, field);
        }
    }

    fn template(
        &self,
        field: &str,
        node: Node<'a>,
        fields: &BTreeMap<String, Node<'a>>,
    ) -> Option<Embedded<'a>> {
        let metadata = fields.get("metadata")?;
        let is_claim = ["claim", "pvc"]
            .iter()
            .any(|word| field.to_lowercase().contains(word))
            || fields.get("kind").and_then(|kind| kind.text()).as_deref()
                == Some("PersistentVolumeClaim")
            || fields
                .get("spec")
                .is_some_and(|spec| spec.get(&["accessModes"]).is_some());
        if !is_claim || !self.concerns_us(&texts(&metadata.get(&["annotations"])?.fields())) {
            return None;
        }
        let name = metadata
            .get(&["name"])
            .and_then(Node::text)
            .unwrap_or_else(|| field.to_lowercase());
        Some(Embedded::Template {
            name,
            template: node,
        })
    }

    fn note_annotations(
        &mut self,
        field: &str,
        mapping: Node<'a>,
        fields: &BTreeMap<String, Node<'a>>,
    ) {
        let annotations = texts(fields);
        // In any other mapping, a key that is not exactly ours is likely to be about something else.
        if !field.to_lowercase().contains("annotations") {
            let annotations = StringMap::from_iter(self.keys.tags(&annotations));
            if !annotations.is_empty() {
                self.found.push(Embedded::Annotations {
                    annotations,
                    mapping,
                });
            }
            return;
        }
        let nested = fields
            .iter()
            .filter(|(_, value)| value.is_mapping() || value.is_list());
        if let Some((key, _)) = self.keys.tags(&nested.map(|(key, _)| (key, "")).collect()) {
            self.found.push(Embedded::NotText {
                key: key.to_owned(),
                line: fields[key].line(),
            });
        }
        if self.concerns_us(&annotations) {
            self.found.push(Embedded::Annotations {
                annotations,
                mapping,
            });
        }
    }

    fn concerns_us(&self, annotations: &StringMap) -> bool {
        self.keys.tags(annotations).is_some()
            || !NearMiss::find(self.keys, annotations, &StringMap::default()).is_empty()
    }
}

fn ephemeral<'a>(volume: &BTreeMap<String, Node<'a>>) -> Option<Embedded<'a>> {
    // A CRD's schema has the same fields, but no name that is a string.
    let template = volume
        .get("ephemeral")?
        .get(&["volumeClaimTemplate"])
        .filter(|template| template.is_mapping())?;
    Some(Embedded::Ephemeral {
        volume: volume.get("name")?.text()?,
        template,
    })
}

/// The fields whose values are strings.
fn texts(fields: &BTreeMap<String, Node<'_>>) -> StringMap {
    fields
        .iter()
        .filter_map(|(key, value)| Some((key, value.text()?)))
        .collect()
}
