//! Tag values as templates, in Go's dialect or Handlebars.
//!
//! Anyone who can create a claim can write a template, so size and nesting are bounded before it is
//! parsed, and work and output while it runs. The bounds count work, not time: a template that works
//! once works every time. `budget` shares the work out, and `meter` counts it.

mod budget;
mod cache;
mod go;
mod go_functions;
mod go_literal;
mod go_source;
mod go_tokens;
mod handlebars;
mod meter;
mod owner;
mod selection;
mod strings;
mod tables;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use budget::WorkLimit;
use budget::{PARSING_WORK, SOURCE_WORK};
use cache::{Cache, Compiled};
pub use owner::OwnerFields;

use crate::model::{StringMap, Tables, clip, quoted};

/// The longest template.
pub const MAX_BYTES: usize = 4096;
/// The deepest nesting of blocks, and of parentheses.
pub const MAX_DEPTH: usize = 16;
/// The most `else if`s in the Go blocks that are open at one point. The parser nests each inside the one before.
const MAX_BRANCHES: usize = 64;
/// The most blocks, `else`s and brackets in a Handlebars template, nested or not.
const MAX_OPENERS: usize = 64;
/// The longest result, of a template or of any function in it.
pub const MAX_OUTPUT: usize = 4096;
/// The most loop iterations in one rendering.
pub const MAX_STEPS: usize = 1000;
/// The most text in all the templates of one source.
pub const MAX_SOURCE_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the template is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("the templates of this source are longer than {} KiB in all", MAX_SOURCE_BYTES >> 10)]
    SourceTooLong,
    #[error(
        "the template branches or nests too much: Go's dialect allows {MAX_BRANCHES} `else if`s in a row and \
         {MAX_DEPTH} blocks or parentheses inside each other, and Handlebars {MAX_OPENERS} blocks, `else`s and brackets \
         in all"
    )]
    TooDeep,
    #[error(
        "the template does too much work: it may loop {MAX_STEPS} times, and the templates of one source share {} \
         million units of work, which loops, long texts and large labels or annotations use up",
        SOURCE_WORK / 1_000_000
    )]
    TooMuchWork,
    #[error("the template yields more than {MAX_OUTPUT} bytes")]
    TooMuchOutput,
    #[error("the template is not valid: {0}")]
    Syntax(String),
    #[error("the template names the unknown field or helper {}", quoted(.0))]
    Unknown(String),
    #[error("the template reads the claim's Namespace, which pvc-tagger may not watch")]
    NamespaceUnknown,
    #[error("the template failed: {0}")]
    Failed(String),
    #[error(
        "the templates of this source take more than {} million units of work to parse; use fewer or shorter ones",
        PARSING_WORK / 1_000_000
    )]
    TooMuchParsing,
    #[error("the template names the unknown table {}; only a TagPolicy's own templates have its tables", quoted(.0))]
    UnknownTable(String),
    #[error(
        "the template reads the claim's owner, which is gone or not watched (see --owner-kinds)"
    )]
    OwnerUnknown,
}

impl TemplateError {
    fn syntax(message: impl AsRef<str>) -> Self {
        Self::Syntax(clip(message.as_ref(), 200).into_owned())
    }

    fn failed(message: impl AsRef<str>) -> Self {
        Self::Failed(clip(message.as_ref(), 200).into_owned())
    }
}

/// What a template can read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub pv_name: &'a str,
    pub storage_class: &'a str,
    pub snapshot_name: &'a str,
    pub snapshot_content_name: &'a str,
    pub labels: Option<&'a StringMap>,
    pub annotations: Option<&'a StringMap>,
    /// `None` when the Namespace cannot be seen, which is not the same as having no labels.
    pub namespace_labels: Option<&'a StringMap>,
    pub namespace_annotations: Option<&'a StringMap>,
    /// Those of the TagPolicy that the template is in.
    pub tables: Option<&'a Tables>,
    /// `None` when the owner cannot be seen, which is not the same as having none.
    pub owner: Option<OwnerFields<'a>>,
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Text(&'a str),
    Map(Option<&'a StringMap>),
}

impl<'a> Fields<'a> {
    /// Each field under its Go and its Handlebars name.
    fn all(&self) -> [(&'static str, &'static str, Field<'a>); 13] {
        let snapshot_namespace = if self.snapshot_name.is_empty() {
            ""
        } else {
            self.namespace
        };
        [
            ("Name", "name", Field::Text(self.name)),
            ("Namespace", "namespace", Field::Text(self.namespace)),
            ("PVCName", "pvcName", Field::Text(self.name)),
            ("PVCNamespace", "pvcNamespace", Field::Text(self.namespace)),
            ("PVName", "pvName", Field::Text(self.pv_name)),
            (
                "StorageClass",
                "storageClass",
                Field::Text(self.storage_class),
            ),
            (
                "VolumeSnapshotName",
                "volumeSnapshotName",
                Field::Text(self.snapshot_name),
            ),
            (
                "VolumeSnapshotNamespace",
                "volumeSnapshotNamespace",
                Field::Text(snapshot_namespace),
            ),
            (
                "VolumeSnapshotContentName",
                "volumeSnapshotContentName",
                Field::Text(self.snapshot_content_name),
            ),
            ("Labels", "labels", Field::Map(self.labels)),
            ("Annotations", "annotations", Field::Map(self.annotations)),
            (
                "NamespaceLabels",
                "namespaceLabels",
                Field::Map(self.namespace_labels),
            ),
            (
                "NamespaceAnnotations",
                "namespaceAnnotations",
                Field::Map(self.namespace_annotations),
            ),
        ]
    }
}

enum Template {
    Go(go::GoTemplate),
    Handlebars(handlebars::HandlebarsTemplate),
}

impl Template {
    fn compile(source: &str) -> Result<Self, TemplateError> {
        match go::GoTemplate::compile(source) {
            Ok(template) => Ok(Self::Go(template)),
            Err(TemplateError::TooDeep) => Err(TemplateError::TooDeep),
            Err(as_go) => handlebars::HandlebarsTemplate::compile(source)
                .map(Self::Handlebars)
                .map_err(|as_handlebars| {
                    if go_source::resembles_go(source) {
                        as_go
                    } else {
                        as_handlebars
                    }
                }),
        }
    }
}

fn is_template(value: &str) -> bool {
    value.contains("{{")
}

/// Renders values, parsing each distinct template once.
#[derive(Default)]
pub struct Templates {
    cache: Mutex<Cache>,
}

impl Templates {
    pub fn render(
        &self,
        value: &str,
        fields: &Fields<'_>,
        budget: WorkLimit,
    ) -> Result<String, TemplateError> {
        if !is_template(value) {
            return Ok(value.to_owned());
        }
        if value.len() > MAX_BYTES {
            return Err(TemplateError::TooLong);
        }
        let work = budget.admit(value)?;
        tables::using(fields.tables, || match &*self.compiled(value) {
            Ok(Template::Go(template)) => meter::run(work, || template.render(fields)),
            Ok(Template::Handlebars(template)) => meter::run(work, || template.render(fields)),
            Err(error) => Err(error.clone()),
        })
    }

    /// Finds the mistakes that do not depend on any claim. `tables` are those of the template's policy.
    pub fn check(&self, value: &str, tables: Option<&Tables>) -> Result<(), TemplateError> {
        let none = StringMap::default();
        let map = Some(&none);
        let fields = Fields {
            labels: map,
            annotations: map,
            namespace_labels: map,
            namespace_annotations: map,
            tables,
            owner: Some(OwnerFields::default()),
            ..Fields::default()
        };
        match self.render(value, &fields, WorkLimit::shared_by([value])) {
            Ok(_) | Err(TemplateError::Failed(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether `value` is a template that reads the labels or annotations of the claim's Namespace.
    pub(crate) fn reads_namespace(&self, value: &str) -> bool {
        let none = StringMap::default();
        let owner = Some(OwnerFields::default());
        let fields = Fields {
            labels: Some(&none),
            annotations: Some(&none),
            owner,
            ..Fields::default()
        };
        is_template(value)
            && self.render(value, &fields, WorkLimit::shared_by([value]))
                == Err(TemplateError::NamespaceUnknown)
    }

    fn compiled(&self, source: &str) -> Compiled {
        if let Some(compiled) = self.cache().get(source) {
            return compiled;
        }
        let compiled = Arc::new(Template::compile(source));
        self.cache().insert(source, compiled.clone());
        compiled
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
