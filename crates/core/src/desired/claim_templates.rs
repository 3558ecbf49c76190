//! A StatefulSet's claim templates cannot be edited, and each claim has a copy of its template's tags annotation.
//! That copy beats the set's own annotation, unless the set says `override-claim-templates`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::Desired;
use super::layers::{Layer, Layers, Level};
use crate::index::{Index, WatchedKind};
use crate::model::{Claim, Entries, Problem, Reason, Settings, StatefulSet, quoted};

/// The claim's StatefulSet and the name of its template, if its tags annotation is still that template's.
fn copied_from<'a>(
    claim: &Claim,
    index: &'a Index,
    settings: &Settings,
) -> Option<(&'a StatefulSet, &'a str)> {
    let set = index.stateful_set(claim)?;
    let (_, text) = settings.annotations.tags(&claim.annotations)?;
    let (stem, _ordinal) = claim.id.name.rsplit_once('-')?;
    let template = stem.strip_suffix(&*set.parent.id.name)?.strip_suffix('-')?;
    let (template, _) = set
        .template_tags
        .iter()
        .find(|pair| *pair == (template, text))?;
    Some((set, template))
}

impl<'a> Layers<'a> {
    /// Lifts above the claim's annotation those of the set's entries that compete with it.
    pub(super) fn override_claim_template(
        &mut self,
        claim: &Claim,
        index: &'a Index,
        settings: &Settings,
    ) {
        if !index.is_complete(WatchedKind::StatefulSets, &claim.id.namespace) {
            self.unknown(
                Level::SetOverride,
                index.is_stale(WatchedKind::StatefulSets, &claim.id.namespace),
            );
        }
        if !copied_from(claim, index, settings).is_some_and(|(set, _)| set.overrides_templates) {
            return;
        }
        let service = settings.cloud.main_kind().service();
        let identity = |key: &str| service.identity(&service.rewrite_key(key)).into_owned();
        let copy = self
            .known
            .iter()
            .filter(|layer| layer.origin.level == Level::Claim);
        let contested: BTreeSet<String> = copy
            .flat_map(|layer| layer.entries.keys())
            .map(|key| identity(key))
            .collect();

        let Some(set) = self
            .known
            .iter_mut()
            .find(|layer| layer.origin.level == Level::StatefulSet)
        else {
            return;
        };
        let entries = std::mem::take(&mut set.entries).into_owned();
        let (lifted, rest): (Entries, Entries) = entries
            .into_iter()
            .partition(|(key, _)| contested.contains(&identity(key)));
        set.entries = Cow::Owned(rest);
        let origin = set.origin.at(Level::SetOverride);
        if set.unreadable.is_some() {
            self.unknown(Level::SetOverride, true);
        }
        self.known.push(Layer {
            origin,
            entries: Cow::Owned(lifted),
            unreadable: None,
            wildcard: false,
        });
    }
}

impl Desired<'_> {
    /// Tells a StatefulSet which of its tags lose to its own claim template.
    pub(super) fn report_template_wins(&mut self, index: &Index, settings: &Settings) {
        let Some((_, template)) = copied_from(self.claim, index, settings) else {
            return;
        };
        for tag in self
            .tags
            .values()
            .filter(|tag| tag.written.origin.level == Level::Claim)
        {
            let Some(lost) = tag
                .overrode
                .iter()
                .find(|lost| lost.origin.level == Level::StatefulSet)
            else {
                continue;
            };
            if lost.template == tag.written.template {
                continue;
            }
            let origin = lost.origin;
            let message = format!(
                "Tag {} from {origin} is not applied: its claim template {} sets the key too. To make the set win, \
                 annotate it with {}=true.",
                quoted(&lost.key),
                quoted(template),
                settings.annotations.override_key(),
            );
            self.problems.push(
                Problem::new(Reason::ClaimTemplateWins, origin.object, message).about(&lost.key),
            );
        }
    }
}
