//! Bounds the memory of what is kept until all the input has been read. The sizes are estimates, on the high side.

use pvc_tagger_core::model::{Claim, Settings, StorageObject, StringMap};
use serde_json::Value;

use crate::cluster::wire::Metadata;
use crate::commands::manifests::{ManifestError, Place};
use crate::commands::render::lines::PlacedMistake;

const MAX_BYTES: usize = 256 << 20;
/// An object apart from its text, with the slack of the tables that it is in.
const OBJECT_BYTES: usize = 800;
/// How many times larger than their text parsed tags can be.
const PARSED: usize = 32;

#[derive(Default)]
pub struct Room {
    taken: usize,
}

impl Room {
    pub fn take(&mut self, bytes: usize, place: &Place) -> Result<(), ManifestError> {
        self.taken += bytes;
        if self.taken <= MAX_BYTES {
            return Ok(());
        }
        let why = format!(
            "the objects up to here need more than the limit of {} MiB of memory; render the input in parts",
            MAX_BYTES >> 20
        );
        Err(ManifestError::refused(place, why))
    }
}

pub fn claim(claim: &Claim) -> usize {
    let names = claim.id.namespace.len() + claim.id.name.len() + claim.class.name().len();
    let volume = claim.volume_name.as_deref().map_or(0, str::len);
    OBJECT_BYTES + names + volume + 2 * (claim.labels.bytes() + claim.annotations.bytes())
}

pub fn volume(volume: &StorageObject) -> usize {
    OBJECT_BYTES + volume.id.name.len() + volume.record.text.as_deref().map_or(0, str::len)
}

/// A Namespace, StorageClass or StatefulSet.
pub fn parent(metadata: &Metadata, settings: &Settings) -> usize {
    let tags = settings
        .annotations
        .tags(&metadata.annotations)
        .map_or(0, |(_, text)| text.len());
    3 * OBJECT_BYTES
        + 2 * (metadata.name.len() + metadata.labels.bytes() + metadata.annotations.bytes())
        + PARSED * tags
}

pub fn policy(spec: &Value) -> usize {
    3 * OBJECT_BYTES + PARSED * spec.to_string().len()
}

pub fn annotations(annotations: &StringMap) -> usize {
    2 * OBJECT_BYTES + annotations.bytes()
}

pub fn mistake(mistake: &PlacedMistake) -> usize {
    OBJECT_BYTES + mistake.object.len() + 2 * mistake.message.len()
}
