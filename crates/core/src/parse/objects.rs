//! Reads the annotations of the objects that pass tags on to claims.

use crate::model::{
    NearMiss, ObjectRef, Owner, OwnerKind, OwnerLink, Settings, StringMap, TagList, TagSource,
};

impl TagSource {
    pub fn new(
        id: ObjectRef,
        annotations: &StringMap,
        labels: &StringMap,
        settings: &Settings,
    ) -> Self {
        let tags = settings.annotations.tags(annotations);
        Self {
            id,
            tags: tags.map(|(key, text)| (key.to_owned(), TagList::parse(text, settings.format))),
            ignore: settings.annotations.ignores(annotations),
            near_misses: NearMiss::find(&settings.annotations, annotations, labels),
        }
    }
}

impl Owner {
    pub fn new(
        kind: OwnerKind,
        id: ObjectRef,
        annotations: &StringMap,
        labels: &StringMap,
        links: &[OwnerLink],
        settings: &Settings,
    ) -> Self {
        Self {
            kind,
            parent: TagSource::new(id, annotations, labels, settings),
            labels: labels.clone(),
            links: OwnerLink::worth_following(links, &settings.owner_kinds),
        }
    }
}
