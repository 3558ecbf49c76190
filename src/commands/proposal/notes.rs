//! Why a proposal may do less, or other, than its author thinks. Each reason is given once, however many objects it
//! is about.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

const MAX_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    NothingRelevant,
    SkippedDirectory,
    OtherGroup,
    InNamespaceOfContext,
    NullAnnotation,
    NotWatched,
    NotASource,
    NoCrd,
    NoNamespace,
    NewOwner,
    Immutable,
    ImmutableTemplates,
    Uncertain,
    NoName,
    BrokenBase,
    Embedded,
    ExpandedElsewhere,
    SelectsNothing,
    TagsStay,
    VolumesLeft,
}

impl Note {
    fn text(self) -> &'static str {
        match self {
            Self::NothingRelevant => {
                "the input has no TagPolicy, Namespace, StorageClass, StatefulSet or claim"
            }
            Self::SkippedDirectory => "not read without -R",
            Self::OtherGroup => "skipped, as a kind of another API group",
            Self::InNamespaceOfContext => {
                "taken to be in the context's namespace, for want of another or of -n"
            }
            Self::NullAnnotation => {
                "an annotation that is null is taken to be empty, as by kubectl 1.33 and later; \
                 an older kubectl drops all annotations of such a manifest"
            }
            Self::NotWatched => "without effect, outside --watch-namespace",
            Self::NotASource => "without effect, since --sources leaves the kind out",
            Self::NoCrd => "planned as if the TagPolicy CRD were installed, which it is not",
            Self::NoNamespace => {
                "taken to be created without labels, since it is neither live nor in the manifests"
            }
            Self::NewOwner => {
                "a new owner, whose claims are not known until its operator makes them"
            }
            Self::Immutable => {
                "the API server refuses to change a claim's class or volume, so the live ones are used"
            }
            Self::ImmutableTemplates => {
                "the API server refuses to change a StatefulSet's claim templates, and they reach only new claims; \
                 put the tags on the StatefulSet itself"
            }
            Self::Uncertain => {
                "what the manifest lacks is shown as removed, which is uncertain: the live object does not tell which \
                 tool wrote those fields, and a tool removes only its own; --base settles it"
            }
            Self::NoName => "taken for a new object, since no live one can have that name",
            Self::BrokenBase => {
                "this file of --base has a mistake, so objects that were deleted from it may be missed"
            }
            Self::Embedded => {
                "the tags inside it are checked, but their effect on its operator's claims is not previewed"
            }
            Self::ExpandedElsewhere => {
                "the tags inside it are neither checked nor previewed, since another tool expands them"
            }
            Self::SelectsNothing => {
                "selects none of the claims that were looked at; check its selectors"
            }

            Self::TagsStay => {
                "the tags that it gave stay after its deletion; to remove them, drop its annotation first"
            }
            Self::VolumesLeft => {
                "the volume of a deleted claim keeps its tags for as long as it exists"
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Notes(BTreeMap<Note, BTreeSet<String>>);

impl Notes {
    pub fn add(&mut self, note: Note, about: impl Display) {
        self.0.entry(note).or_default().insert(about.to_string());
    }

    /// Takes over what `other` says for one reason.
    pub fn copy(&mut self, note: Note, other: &Self) {
        for about in other.0.get(&note).into_iter().flatten() {
            self.add(note, about);
        }
    }

    pub fn tell_of_unjudged(&self) -> bool {
        [Note::Embedded, Note::ExpandedElsewhere, Note::BrokenBase]
            .iter()
            .any(|note| self.0.contains_key(note))
    }

    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (note, objects) in &self.0 {
            let mut named = objects
                .iter()
                .take(MAX_NAMED)
                .cloned()
                .collect::<Vec<_>>()
                .join(", ");
            if objects.len() > MAX_NAMED {
                named += &format!(" and {} more", objects.len() - MAX_NAMED);
            }
            sentences.push(format!("{named}: {}", note.text()));
        }
        sentences
    }
}
