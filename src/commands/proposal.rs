//! What `-f` and `--without` propose: objects to apply and to delete.
//!
//! A [`Proposal`] is read from the input alone. Merged with the live objects it becomes an [`Overlay`], which a
//! [`ClusterView`](super::cluster_view::ClusterView) lays over its snapshot of the cluster. Nothing is ever sent to the API server.

mod dropped;
mod kind;
mod lay;
mod merge;
mod notes;
mod object;
mod overlay;
mod owners;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::model::{Settings, clip, quoted};
use serde_json::Value;

pub use self::kind::Deletion;
use self::kind::ObjectName;
pub use self::lay::AppliedOverlay;
use self::notes::{Note, Notes};
use self::object::{DefaultNamespace, EmbeddedTags, Proposed};
pub use self::overlay::Overlay;
use self::overlay::Side;
use self::owners::Candidate;
pub use super::manifests::Depth;
use super::manifests::embedded::{self, Embedded};
use super::manifests::{self, Manifest, ManifestError};
use super::{Error, Session};
use crate::cluster::decode::Recognition;

pub struct Options {
    pub paths: Vec<PathBuf>,
    /// The manifests before the change.
    pub base: Vec<PathBuf>,
    pub depth: Depth,
    pub deletions: Vec<Deletion>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProposalError {
    #[error("-f gave no objects{}", if *.has_subdirectories { "; -R reads subdirectories too" } else { "" })]
    Empty { has_subdirectories: bool },
    #[error("--without: there is no {0}")]
    Absent(ObjectName),
    #[error("{0} is both in the manifests and in --without")]
    Contradiction(ObjectName),
    #[error("--without: -n names several namespaces, so write {0} as KIND/NAMESPACE/NAME")]
    Ambiguous(String),
}

#[derive(Clone, Default)]
struct Proposal {
    /// As with `kubectl apply`, the last of two manifests of one object counts.
    objects: BTreeMap<ObjectName, Proposed>,
    owners: Vec<Candidate>,
    embedded: Vec<EmbeddedTags>,
    deletions: BTreeSet<ObjectName>,
    notes: Notes,
}

/// The cluster as a change would leave it, and as `--base` would.
#[derive(Default)]
pub struct Overlays {
    pub proposed: Arc<Overlay>,
    pub base: Option<Arc<Overlay>>,
}

/// `namespaces` are those of `-n`.
pub async fn overlays(
    session: &Session,
    options: &Options,
    namespaces: &[String],
) -> Result<Overlays, Error> {
    if options.paths.is_empty() && options.deletions.is_empty() {
        return Ok(Overlays::default());
    }
    let default_namespace = match namespaces {
        [] => DefaultNamespace::OfContext(session.cluster.client.default_namespace()),
        [only] => DefaultNamespace::Chosen(only),
        _ => DefaultNamespace::Ambiguous,
    };
    let settings = &session.config.settings;
    let (mut proposal, mut base) = (Proposal::default(), Proposal::default());
    if !options.paths.is_empty() {
        proposal.read(options, settings, default_namespace)?;
    }
    for deletion in &options.deletions {
        proposal.delete(deletion, default_namespace)?;
    }
    base.read_base(options, settings, default_namespace, &mut proposal.notes)?;
    // The change may have dropped those tags.
    proposal.notes.copy(Note::ExpandedElsewhere, &base.notes);
    let proposed = Arc::new(Overlay::new(session, &proposal, &base, Side::Proposed).await?);
    if options.base.is_empty() {
        return Ok(Overlays {
            proposed,
            base: None,
        });
    }
    Ok(Overlays {
        proposed,
        base: Some(Arc::new(
            Overlay::new(session, &base, &base, Side::Base).await?,
        )),
    })
}

impl Proposal {
    fn read(
        &mut self,
        options: &Options,
        settings: &Settings,
        default_namespace: DefaultNamespace,
    ) -> Result<(), Error> {
        let mut documents = 0;
        let mut outcome = Ok(());
        let skipped = manifests::read(&options.paths, options.depth, |manifest| {
            documents += 1;
            if outcome.is_ok() {
                outcome = self.add(manifest, settings, default_namespace);
            }
        });
        outcome?;
        let skipped = skipped?;

        // A pipe from a command that failed must not pass for a change that does no harm, or that deletes everything.
        let has_emptied_directory =
            !options.base.is_empty() && options.paths.iter().all(|path| path.is_dir());
        if documents == 0 && !(has_emptied_directory && skipped.directories.is_empty()) {
            return Err(ProposalError::Empty {
                has_subdirectories: !skipped.directories.is_empty(),
            }
            .into());
        }
        if self.objects.is_empty() && self.owners.is_empty() && self.embedded.is_empty() {
            self.notes.add(Note::NothingRelevant, "-f");
        }
        for directory in skipped.directories {
            self.notes.add(Note::SkippedDirectory, directory.display());
        }
        Ok(())
    }

    /// A mistake in the base gives only a note, since the change may be the one that mends it.
    fn read_base(
        &mut self,
        options: &Options,
        settings: &Settings,
        default_namespace: DefaultNamespace,
        notes: &mut Notes,
    ) -> Result<(), ManifestError> {
        let (files, skipped) = manifests::find_files(&options.base, options.depth)?;
        for directory in skipped.directories {
            notes.add(Note::SkippedDirectory, directory.display());
        }
        for file in files {
            let mut is_whole = true;
            let read = manifests::read_file(&file, &mut |manifest| {
                is_whole &= self.add(manifest, settings, default_namespace).is_ok();
            });
            match read {
                Err(error) if error.is_unreadable() => return Err(error),
                Ok(()) if is_whole => {}
                _ => notes.add(Note::BrokenBase, file.display()),
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        manifest: Manifest,
        settings: &Settings,
        default_namespace: DefaultNamespace,
    ) -> Result<(), ManifestError> {
        let recognition = manifest.recognise()?;
        let candidate = Candidate::of(&manifest, &settings.owner_kinds, default_namespace);
        let is_owner = candidate.is_some();
        self.owners.extend(candidate);
        let Recognition::Known(kind) = recognition else {
            if let Recognition::OtherGroup(kind) = recognition {
                self.notes.add(
                    Note::OtherGroup,
                    format!("{} of {}", kind.name(), quoted(manifest.api_version())),
                );
            }
            self.add_embedded(
                &manifest,
                if is_owner {
                    &[["metadata", "annotations"], ["metadata", "labels"]]
                } else {
                    &[]
                },
                settings,
            );
            return Ok(());
        };
        let Some(target) = default_namespace.target(kind, manifest.namespace(), manifest.name())
        else {
            return Err(manifest.refusal(
                manifest.place.line,
                "it names no namespace, and -n names several",
            ));
        };
        if matches!(default_namespace, DefaultNamespace::OfContext(_))
            && manifest.namespace().is_none()
            && kind.is_namespaced()
        {
            self.notes.add(Note::InNamespaceOfContext, &target);
        }
        let annotations = manifest.object["metadata"]["annotations"].as_object();
        if annotations.is_some_and(|entries| entries.values().any(Value::is_null)) {
            self.notes.add(Note::NullAnnotation, &target);
        }
        if !target.can_exist() {
            self.notes.add(Note::NoName, &target);
        }
        self.objects.insert(
            target,
            Proposed {
                manifest: merge::trimmed(manifest.object),
                place: manifest.place,
            },
        );
        Ok(())
    }

    fn add_embedded(
        &mut self,
        manifest: &Manifest,
        already_read: &[[&str; 2]],
        settings: &Settings,
    ) {
        let namespace = manifest
            .namespace()
            .map(|namespace| format!("{}/", clip(namespace, 253)))
            .unwrap_or_default();
        let subject = format!(
            "{} {namespace}{}",
            clip(manifest.kind(), 253),
            clip(manifest.name(), 253)
        );
        for found in embedded::find(manifest.node(), already_read, &settings.annotations) {
            let (annotations, line) = found.annotations();
            let not_text = if let Embedded::NotText { key, .. } = found {
                Some(key)
            } else {
                None
            };
            if manifest.is_expanded_elsewhere() {
                self.notes.add(Note::ExpandedElsewhere, &subject);
            } else if !annotations.is_empty() || not_text.is_some() {
                self.embedded.push(EmbeddedTags {
                    subject: subject.clone(),
                    annotations,
                    not_text,
                    place: manifest.place.at(line),
                });
            }
        }
    }

    fn delete(
        &mut self,
        deletion: &Deletion,
        default_namespace: DefaultNamespace,
    ) -> Result<(), ProposalError> {
        let Deletion {
            kind,
            namespace,
            name,
        } = deletion;
        let target = default_namespace.target(*kind, namespace.as_deref(), name);
        let target = target.ok_or_else(|| ProposalError::Ambiguous(name.clone()))?;
        if self.objects.contains_key(&target) {
            return Err(ProposalError::Contradiction(target));
        }
        self.deletions.insert(target);
        Ok(())
    }
}
