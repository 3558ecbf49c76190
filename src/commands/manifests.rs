//! Reads Kubernetes objects from files as editors, shells and `kubectl` save them.
//!
//! Only one file's text and one object's tree are in memory at a time, since a tree is many times its text's size.

pub mod embedded;
mod error;
mod files;
mod json;
mod yaml;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pvc_tagger_core::model::{clip, quoted};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::error::ManifestError;
use self::error::ManifestMistake;
pub use self::files::{find as find_files, read as read_text, read_up_to as read_text_up_to};
pub use self::json::Node;
use crate::cluster::decode::{self, Invalid, Recognition, plain_words};
use crate::cluster::wire::Metadata;

const MAX_FILE_BYTES: usize = 64 << 20;
/// These two are far above what the API server stores.
const MAX_OBJECT_BYTES: usize = 16 << 20;
const MAX_OBJECT_VALUES: usize = 250_000;
const MAX_NESTING: usize = 100;
/// Each list inside a list is scanned once more.
const MAX_LIST_NESTING: usize = 8;

/// How far to go into a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    TopLevel,
    Recursive,
}

pub struct Manifest {
    /// A mapping that has a `kind`.
    pub object: Value,
    pub place: Place,
    source: Box<RawValue>,
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    /// Empty if it has none.
    pub fn name(&self) -> &str {
        let metadata = &self.object["metadata"];
        metadata["name"]
            .as_str()
            .or(metadata["generateName"].as_str())
            .unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
    }

    /// `Kind/name`.
    pub fn cite(&self) -> String {
        format!("{}/{}", clip(self.kind(), 253), clip(self.name(), 253))
    }

    /// Which kind it is, or why no cluster would take it.
    pub fn recognise(&self) -> Result<Recognition, ManifestError> {
        let refused = |Invalid { field, why }| {
            let path: Vec<&str> = field
                .iter()
                .flat_map(|field: &String| field.split('.'))
                .collect();
            self.refusal(
                self.node().get(&path).map_or(self.place.line, Node::line),
                &why,
            )
        };
        let recognition = decode::recognise(self.api_version(), self.kind()).map_err(refused)?;
        let Recognition::Known(kind) = recognition else {
            return Ok(recognition);
        };
        if let Some(metadata) = self
            .node()
            .get(&["metadata"])
            .filter(|metadata| !metadata.is_empty())
        {
            metadata
                .parse::<Metadata>()
                .map_err(|(line, why)| self.refusal(line, &why))?;
        }
        if self.name().is_empty() {
            return Err(self.refusal(self.place.line, "it has no metadata.name"));
        }
        kind.check(&self.object).map_err(refused)?;
        Ok(recognition)
    }

    pub fn refusal(&self, line: u64, why: &str) -> ManifestError {
        ManifestError::refused(
            &self.place.at(line),
            format!("{} {}: {why}", clip(self.kind(), 253), quoted(self.name())),
        )
    }

    /// The object with the line of each of its parts.
    pub fn node(&self) -> Node<'_> {
        Node::new(&self.source, self.place.line)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u64,
}

impl Place {
    /// Another line of the same file.
    pub fn at(&self, line: u64) -> Self {
        Self {
            file: self.file.clone(),
            line,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

/// What was not read.
#[derive(Debug, Default)]
pub struct Skipped {
    pub directories: Vec<PathBuf>,
}

/// Gives `each` the objects in files, in the YAML and JSON files of directories, and with `-` on standard input.
pub fn read(
    paths: &[PathBuf],
    depth: Depth,
    mut each: impl FnMut(Manifest),
) -> Result<Skipped, ManifestError> {
    let (paths, skipped) = files::find(paths, depth)?;
    for path in paths {
        read_file(&path, &mut each)?;
    }
    Ok(skipped)
}

pub fn read_file(path: &Path, each: &mut dyn FnMut(Manifest)) -> Result<(), ManifestError> {
    let (file, text) = files::read(path)?;
    Reader {
        start: Place { file, line: 1 },
        each,
    }
    .stream(&text)
}

struct Reader<'a> {
    start: Place,
    each: &'a mut dyn FnMut(Manifest),
}

/// What an item inherits from the list that it is in. In a typed list, as the API server sends it, items have no kind.
#[derive(Clone, Copy, Default)]
struct Enclosing<'a> {
    item_kind: Option<&'a str>,
    api_version: Option<&'a str>,
    lists: usize,
}

impl Reader<'_> {
    fn stream(&mut self, text: &str) -> Result<(), ManifestError> {
        let mut json_error = None;
        if text.trim_start().starts_with(['{', '[']) {
            match json::check_stream(text) {
                Ok(()) => {
                    return json::documents(text)
                        .try_for_each(|node| self.flatten(node, Enclosing::default()));
                }
                // It may still be YAML in flow style, or have `---` between its documents.
                Err(error) => json_error = Some(error),
            }
        }
        let mut unread = text.as_bytes();
        for document in yaml::documents(&mut unread) {
            match (document, &json_error) {
                (Ok(document), _) => self.flatten(document.node(), Enclosing::default())?,
                // The reading that got further is the one that the author meant.
                (Err((line, ManifestMistake::Yaml(_))), Some(error))
                    if line <= error.line() as u64 =>
                {
                    return Err(self.error(
                        error.line() as u64,
                        ManifestMistake::Json(plain_words(&error.to_string())),
                    ));
                }
                (Err((line, cause)), _) => return Err(self.error(line, cause)),
            }
        }
        Ok(())
    }

    fn flatten(&mut self, node: Node<'_>, enclosing: Enclosing<'_>) -> Result<(), ManifestError> {
        if node.is_empty() {
            return Ok(());
        }
        if enclosing.lists > MAX_LIST_NESTING {
            return Err(self.error(node.line(), ManifestMistake::ListsTooDeep));
        }
        let inside = Enclosing {
            lists: enclosing.lists + 1,
            ..enclosing
        };
        if node.is_list() {
            return node.try_for_each_item(|item| self.flatten(item, inside));
        }
        let [kind, api_version, items] = node.pick(["kind", "apiVersion", "items"]);
        let (kind, api_version) = (kind.and_then(Node::text), api_version.and_then(Node::text));
        let Some(kind) = kind
            .as_deref()
            .or(enclosing.item_kind)
            .filter(|_| node.is_mapping())
        else {
            return Err(self.error(node.line(), ManifestMistake::NoKind));
        };
        match (kind.strip_suffix("List"), items) {
            (Some(""), Some(items)) => self.flatten(
                items,
                Enclosing {
                    lists: inside.lists,
                    ..Enclosing::default()
                },
            ),
            (Some(listed), Some(items)) => self.flatten(
                items,
                Enclosing {
                    item_kind: Some(listed),
                    api_version: api_version.as_deref(),
                    ..inside
                },
            ),
            _ => self.emit(node, kind, api_version.as_deref().or(enclosing.api_version)),
        }
    }

    fn emit(
        &mut self,
        node: Node<'_>,
        kind: &str,
        api_version: Option<&str>,
    ) -> Result<(), ManifestError> {
        let mut object = node
            .bounded_value()
            .map_err(|(line, cause)| self.error(line, cause))?;
        object["kind"] = kind.into();
        if let Some(api_version) = api_version {
            object["apiVersion"] = api_version.into();
        }
        (self.each)(Manifest {
            object,
            place: self.start.at(node.line()),
            source: node.raw().to_owned(),
        });
        Ok(())
    }

    fn error(&self, line: u64, cause: ManifestMistake) -> ManifestError {
        ManifestError::at(&self.start.at(line), cause)
    }
}

#[cfg(test)]
mod tests;
