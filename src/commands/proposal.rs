//! What `-f` and `--without` propose: objects to apply and to delete.
//!
//! A [`Proposal`] is read from the input alone. Merged with the live objects it becomes an [`Overlay`], which a
//! [`Fleet`](super::fleet::Fleet) lays over its snapshot of the cluster. Nothing is ever sent to the API server.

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

use pvc_tagger_core::model::{OwnerKind, quoted};

pub use self::kind::Deletion;
use self::kind::{Kind, Target};
pub use self::lay::Laid;
use self::notes::{Note, Notes};
use self::object::{DefaultNamespace, Proposed, Read};
pub use self::overlay::Overlay;
use self::owners::Candidate;
pub use super::manifests::Depth;
use super::manifests::{self, Manifest, ManifestError};
use super::{Error, Session};

pub struct Options {
    pub paths: Vec<PathBuf>,
    pub depth: Depth,
    pub deletions: Vec<Deletion>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProposalError {
    #[error("-f gave no objects{}", if *.has_subdirectories { "; -R reads subdirectories too" } else { "" })]
    Empty { has_subdirectories: bool },
    #[error("--without: there is no {0}")]
    Absent(Target),
    #[error("{0} is both in the manifests and in --without")]
    Contradiction(Target),
    #[error("--without: -n names several namespaces, so write {0} as KIND/NAMESPACE/NAME")]
    Ambiguous(String),
}

#[derive(Default)]
struct Proposal {
    /// As with `kubectl apply`, the last of two manifests of one object counts.
    objects: BTreeMap<Target, Proposed>,
    /// They matter only to claims that are yet to be bound.
    volumes: Vec<Proposed>,
    owners: Vec<Candidate>,
    deletions: BTreeSet<Target>,
    notes: Notes,
}

/// `namespaces` are those of `-n`.
pub async fn overlay(session: &Session, options: &Options, namespaces: &[String]) -> Result<Arc<Overlay>, Error> {
    if options.paths.is_empty() && options.deletions.is_empty() {
        return Ok(Arc::default());
    }
    let default_namespace = match namespaces {
        [] => DefaultNamespace::OfContext(session.cluster.client.default_namespace()),
        [only] => DefaultNamespace::Chosen(only),
        _ => DefaultNamespace::Ambiguous,
    };
    let mut proposal = Proposal::default();
    if !options.paths.is_empty() {
        proposal.read(options, &session.config.settings.owner_kinds, default_namespace)?;
    }
    for deletion in &options.deletions {
        proposal.delete(deletion, default_namespace)?;
    }
    Ok(Arc::new(Overlay::new(session, proposal).await?))
}

impl Proposal {
    fn read(
        &mut self,
        options: &Options,
        owner_kinds: &[OwnerKind],
        default_namespace: DefaultNamespace,
    ) -> Result<(), Error> {
        let mut documents = 0;
        let mut outcome = Ok(());
        let skipped = manifests::read(&options.paths, options.depth, |manifest| {
            documents += 1;
            if outcome.is_ok() {
                self.owners.extend(Candidate::of(&manifest, owner_kinds, default_namespace));
                outcome = self.add(manifest, default_namespace);
            }
        });
        outcome?;
        let skipped = skipped?;

        // A pipe from a command that failed must not pass for a change that does no harm.
        if documents == 0 {
            return Err(ProposalError::Empty { has_subdirectories: !skipped.directories.is_empty() }.into());
        }
        if self.objects.is_empty() && self.owners.is_empty() {
            self.notes.add(Note::NothingRelevant, "-f");
        }
        for directory in skipped.directories {
            self.notes.add(Note::SkippedDirectory, directory.display());
        }
        Ok(())
    }

    fn add(&mut self, manifest: Manifest, default_namespace: DefaultNamespace) -> Result<(), ManifestError> {
        let names_namespace = manifest.object["metadata"]["namespace"].as_str().is_some_and(|name| !name.is_empty());
        let annotations = manifest.object["metadata"]["annotations"].as_object();
        let has_null_annotation = annotations.is_some_and(|entries| entries.values().any(|value| value.is_null()));
        match object::read(manifest, default_namespace)? {
            Read::Source(target, proposed) => {
                let is_guessed = matches!(default_namespace, DefaultNamespace::OfContext(_)) && !names_namespace;
                if is_guessed && target.kind.is_namespaced() {
                    self.notes.add(Note::InNamespaceOfContext, &target);
                }
                if has_null_annotation {
                    self.notes.add(Note::NullAnnotation, &target);
                }
                self.objects.insert(target, proposed);
            }
            Read::Volume(proposed) => self.volumes.push(proposed),
            Read::Namesake { kind, api_version } => {
                self.notes.add(Note::OtherGroup, format!("{} of {}", kind.name(), quoted(&api_version)));
            }
            Read::Other => {}
        }
        Ok(())
    }

    fn delete(&mut self, deletion: &Deletion, default_namespace: DefaultNamespace) -> Result<(), ProposalError> {
        let Deletion { kind, namespace, name } = deletion;
        let target = default_namespace.target(*kind, namespace.as_deref(), name);
        let target = target.ok_or_else(|| ProposalError::Ambiguous(name.clone()))?;
        if self.objects.contains_key(&target) {
            return Err(ProposalError::Contradiction(target));
        }
        self.deletions.insert(target);
        Ok(())
    }

    fn targets(&self, kind: Kind) -> impl Iterator<Item = &Target> {
        self.objects.keys().chain(&self.deletions).filter(move |target| target.kind == kind)
    }
}
