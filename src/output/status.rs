//! The result of `status`.

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::hold::{HeldChange, Sample};
use serde::Serialize;

use super::page::{Page, count};
use super::terminal::{DIM, PLAIN, YELLOW};
use super::{Error, Format, json};
use crate::cluster::control::LeaseView;

#[derive(Serialize)]
pub struct Overview<'a> {
    leader: Option<&'a str>,
    paused: bool,
    held: Vec<Held<'a>>,
    #[serde(skip)]
    lease: &'a LeaseView,
}

#[derive(Serialize)]
struct Held<'a> {
    id: &'a str,
    key: &'a str,
    volumes: usize,
    cause: &'a str,
    /// In RFC 3339; `None` if the Lease has a number that is no time.
    since: Option<String>,
    samples: &'a [Sample],
}

impl<'a> Overview<'a> {
    pub fn of(lease: &'a LeaseView) -> Self {
        let held = lease.status.holds.held.iter().map(Held::of).collect();
        Self {
            leader: lease.leader.as_deref(),
            paused: lease.is_paused(),
            held,
            lease,
        }
    }

    pub fn print(&self, format: Format) -> Result<(), Error> {
        match format {
            Format::Table => self.page().print(),
            Format::Json => json::print(self),
        }
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        page.line(PLAIN, format!("Lease   {}", self.lease));
        page.line(PLAIN, format!("Leader  {}", self.leader.unwrap_or("none")));
        match (self.paused, &self.lease.orders.pause) {
            (true, _) => page.line(YELLOW, "Paused  yes, until `pvc-tagger resume`"),
            (false, Some(_)) => page.line(
                YELLOW,
                "Paused  ordered, but the leader has not confirmed it",
            ),
            (false, None) => page.line(PLAIN, "Paused  no"),
        }
        page.line(
            PLAIN,
            format!("Held    {}", count(self.held.len(), "change")),
        );
        for held in &self.held {
            held.write(&mut page);
            if self.lease.orders.approved.iter().any(|id| id == held.id) {
                page.line(DIM, "  It is approved, and waits for the leader.");
            } else {
                page.line(
                    DIM,
                    format!(
                        "  Put its cause right, or run `pvc-tagger approve {}`.",
                        held.id
                    ),
                );
            }
        }
        page
    }
}

/// The holds as `status` shows them.
pub fn held_changes<'a>(changes: impl Iterator<Item = &'a HeldChange>) -> Page {
    let mut page = Page::default();
    for change in changes {
        Held::of(change).write(&mut page);
    }
    page
}

impl<'a> Held<'a> {
    fn of(change: &'a HeldChange) -> Self {
        let HeldChange {
            id,
            key,
            cause,
            samples,
            ..
        } = change;
        let since = i64::try_from(change.since)
            .ok()
            .and_then(|seconds| Timestamp::from_second(seconds).ok());
        Self {
            id,
            key,
            volumes: change.volumes,
            cause,
            since: since.map(|time| time.to_string()),
            samples,
        }
    }

    fn write(&self, page: &mut Page) {
        page.heading(format!(
            "{}  {} on {}",
            self.id,
            self.key,
            count(self.volumes, "volume")
        ));
        page.line(PLAIN, format!("  cause   {}", self.cause));
        if let Some(since) = &self.since {
            page.line(PLAIN, format!("  since   {since}"));
        }
        for Sample {
            namespace,
            claim,
            from,
            to,
            renamed_to,
        } in self.samples
        {
            let from = from
                .as_ref()
                .map_or_else(|| "unknown".to_owned(), |value| format!("\"{value}\""));
            let to = match (renamed_to, to) {
                (Some(key), _) => format!("moved to the key {key}"),
                (None, Some(value)) => format!("\"{value}\""),
                (None, None) => "removed".to_owned(),
            };
            page.line(
                PLAIN,
                format!("  sample  {namespace}/{claim}: {from} -> {to}"),
            );
        }
    }
}
