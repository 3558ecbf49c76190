//! Tag values as templates, in Go's dialect or Handlebars.
//!
//! Anyone who can create a claim can write a template, so size and nesting are bounded before it is
//! parsed, and work and output while it runs. The bounds count steps, not time: a template that works
//! once works every time.

mod go;
mod go_literal;
mod go_source;
mod handlebars;
mod strings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Pairs;
use crate::text::{clip, quoted};

/// The longest template.
pub const MAX_BYTES: usize = 4096;
/// The deepest nesting of blocks, and of parentheses.
pub const MAX_DEPTH: usize = 16;
/// The longest result, of a template or of any function in it.
pub const MAX_OUTPUT: usize = 4096;
/// The most loop iterations in one rendering.
pub const MAX_STEPS: usize = 1000;
/// The work, roughly in bytes copied, that all the templates of one source may do for one claim.
const SOURCE_BUDGET: usize = 128 << 20;
/// The most text in all the templates of one source. Parsed, it can take 600 times as much memory.
pub const MAX_SOURCE_BYTES: usize = 32 << 10;
/// The memory, roughly, that parsed templates take before the cache starts afresh.
const CACHE_BYTES: usize = 12 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the template is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("the templates of this source are longer than {} KiB in all", MAX_SOURCE_BYTES >> 10)]
    SourceTooLong,
    #[error("the template nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the template does too much work: it may loop {MAX_STEPS} times, less over large labels or annotations")]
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
    pub labels: Option<&'a Pairs>,
    pub annotations: Option<&'a Pairs>,
    /// `None` when the Namespace cannot be seen, which is not the same as having no labels.
    pub namespace_labels: Option<&'a Pairs>,
    pub namespace_annotations: Option<&'a Pairs>,
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Text(&'a str),
    Map(Option<&'a Pairs>),
}

impl<'a> Fields<'a> {
    /// Each field under its Go and its Handlebars name.
    fn all(&self) -> [(&'static str, &'static str, Field<'a>); 13] {
        let snapshot_namespace = if self.snapshot_name.is_empty() { "" } else { self.namespace };
        [
            ("Name", "name", Field::Text(self.name)),
            ("Namespace", "namespace", Field::Text(self.namespace)),
            ("PVCName", "pvcName", Field::Text(self.name)),
            ("PVCNamespace", "pvcNamespace", Field::Text(self.namespace)),
            ("PVName", "pvName", Field::Text(self.pv_name)),
            ("StorageClass", "storageClass", Field::Text(self.storage_class)),
            ("VolumeSnapshotName", "volumeSnapshotName", Field::Text(self.snapshot_name)),
            ("VolumeSnapshotNamespace", "volumeSnapshotNamespace", Field::Text(snapshot_namespace)),
            ("VolumeSnapshotContentName", "volumeSnapshotContentName", Field::Text(self.snapshot_content_name)),
            ("Labels", "labels", Field::Map(self.labels)),
            ("Annotations", "annotations", Field::Map(self.annotations)),
            ("NamespaceLabels", "namespaceLabels", Field::Map(self.namespace_labels)),
            ("NamespaceAnnotations", "namespaceAnnotations", Field::Map(self.namespace_annotations)),
        ]
    }
}

/// The fields that one template mentions. It is given no others, so a claim's bulky annotations
/// cannot slow or break an operator's template that never reads them.
struct Mentioned(Vec<(usize, &'static str)>);

impl Mentioned {
    fn new(mut mentions: impl FnMut(&'static str, &'static str) -> Option<&'static str>) -> Self {
        let all = Fields::default().all().into_iter().enumerate();
        Self(all.filter_map(|(index, (go, handlebars, _))| Some((index, mentions(go, handlebars)?))).collect())
    }

    fn select<'a>(&self, fields: &Fields<'a>) -> Result<Selection<'a>, TemplateError> {
        let all = fields.all();
        let mut selection = Selection::default();
        for &(index, name) in &self.0 {
            match all[index].2 {
                Field::Text(text) => selection.texts.push((name, text)),
                Field::Map(map) => selection.maps.push((name, map.ok_or(TemplateError::NamespaceUnknown)?)),
            }
        }
        Ok(selection)
    }
}

#[derive(Default)]
struct Selection<'a> {
    texts: Vec<(&'static str, &'a str)>,
    maps: Vec<(&'static str, &'a Pairs)>,
}

impl Selection<'_> {
    /// The cost of copying these fields once; an entry's allocations count as 128 bytes.
    fn weight(&self) -> usize {
        256 + self.maps.iter().map(|(_, map)| map.bytes() + 128 * map.len()).sum::<usize>()
    }
}

/// How much work one rendering may do.
#[derive(Clone, Copy, Debug)]
pub struct Budget(usize);

impl Budget {
    /// An equal share for each template among a source's `values`, or nothing if they are too long in all.
    pub fn shared_by<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let lengths = values.into_iter().filter(|value| value.len() <= MAX_BYTES && is_template(value)).map(str::len);
        let (count, bytes) = lengths.fold((0, 0), |(count, bytes), length| (count + 1, bytes + length));
        Self(if bytes > MAX_SOURCE_BYTES { 0 } else { SOURCE_BUDGET / usize::max(count, 1) })
    }
}

enum Template {
    Go(go::Template),
    Handlebars(handlebars::Template),
}

impl Template {
    fn compile(source: &str) -> Result<Self, TemplateError> {
        match go::Template::compile(source) {
            Ok(template) => Ok(Self::Go(template)),
            Err(TemplateError::TooDeep) => Err(TemplateError::TooDeep),
            Err(as_go) => handlebars::Template::compile(source)
                .map(Self::Handlebars)
                .map_err(|as_handlebars| if go_source::resembles_go(source) { as_go } else { as_handlebars }),
        }
    }
}

fn is_template(value: &str) -> bool {
    value.contains("{{")
}

type Compiled = Arc<Result<Template, TemplateError>>;

/// Renders values, parsing each distinct template once.
#[derive(Default)]
pub struct Templates {
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    compiled: HashMap<Box<str>, Compiled>,
    bytes: usize,
}

impl Templates {
    pub fn render(&self, value: &str, fields: &Fields<'_>, budget: Budget) -> Result<String, TemplateError> {
        if !is_template(value) {
            return Ok(value.to_owned());
        }
        if value.len() > MAX_BYTES {
            return Err(TemplateError::TooLong);
        }
        if budget.0 == 0 {
            return Err(TemplateError::SourceTooLong);
        }
        match &*self.compiled(value) {
            Ok(Template::Go(template)) => template.render(fields, budget),
            Ok(Template::Handlebars(template)) => template.render(fields, budget),
            Err(error) => Err(error.clone()),
        }
    }

    /// Finds the mistakes that do not depend on any claim.
    pub fn check(&self, value: &str) -> Result<(), TemplateError> {
        let none = Pairs::default();
        let map = Some(&none);
        let fields = Fields {
            labels: map,
            annotations: map,
            namespace_labels: map,
            namespace_annotations: map,
            ..Fields::default()
        };
        match self.render(value, &fields, Budget(SOURCE_BUDGET)) {
            Ok(_) | Err(TemplateError::Failed(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn compiled(&self, source: &str) -> Compiled {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = cache.compiled.get(source) {
            return compiled.clone();
        }
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        let compiled = Arc::new(Template::compile(source));
        // A table of functions, and a syntax node for about every punctuation mark.
        cache.bytes += 2048 + source.len() + 700 * source.bytes().filter(|byte| !byte.is_ascii_alphanumeric()).count();
        cache.compiled.insert(source.into(), compiled.clone());
        compiled
    }
}
