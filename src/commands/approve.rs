//! `approve`: lets held changes go ahead.

use std::time::Duration;

use pvc_tagger_core::hold::{HeldChange, HoldStatus};
use pvc_tagger_core::model::quoted;

use super::lease::Lease;
use super::prompt::{Consent, Prompt};
use super::{Error, ExitStatus, Session};
use crate::cluster::control::LeaseView;
use crate::output;
use crate::output::{Format, count, status};

pub struct Options {
    pub choice: HoldChoice,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
    pub timeout: Duration,
}

pub enum HoldChoice {
    Ids(Vec<String>),
    Key(String),
    All,
}

enum ApprovalOutcome {
    Released,
    /// The hold ended, or a new leader found that it covers other volumes.
    Lapsed,
    AwaitsLeader,
    AwaitsResume,
}

pub async fn run(session: &Session, options: &Options) -> Result<ExitStatus, Error> {
    let mut lease = Lease::find(session).await?;
    let chosen = choose(session, &lease.view, &options.choice)?;
    if chosen.is_empty() {
        output::say("Nothing is held.")?;
        return Ok(ExitStatus::Clean);
    }
    // Whoever gives an id has seen what it covers.
    if !matches!(options.choice, HoldChoice::Ids(_)) {
        let page = status::held_changes(chosen.iter().map(|(_, change)| change));
        page.print()?;
        let prompt = Prompt {
            question: "Approve these changes?",
            confirmed: options.confirmed,
            format: Format::Table,
        };
        if prompt.consent(session, || page.eprint())? == Consent::Withheld {
            output::note("nothing was approved");
            return Ok(ExitStatus::Found);
        }
    }
    let ids = || chosen.iter().map(|(id, _)| id);
    let order = lease.order(|orders, status| {
        orders
            .approved
            .retain(|earlier| !ids().any(|id| id == earlier));
        orders.approved.extend(ids().cloned());
        orders
            .approved
            .retain(|approved| held(&status.holds, approved).is_some());
    });
    order.await?;

    let outcomes: Vec<ApprovalOutcome> = lease
        .wait_for(options.timeout, |view| {
            ids().map(|id| outcome(view, id)).collect()
        })
        .await?;
    let mut lapsed = Vec::new();
    for ((id, change), outcome) in chosen.iter().zip(outcomes) {
        let next = match outcome {
            ApprovalOutcome::Released => "The controller is carrying it out.",
            ApprovalOutcome::AwaitsLeader => {
                "Nobody holds the Lease; the next leader carries it out."
            }
            ApprovalOutcome::AwaitsResume => {
                "The controller carries it out after `pvc-tagger resume`."
            }
            ApprovalOutcome::Lapsed => {
                lapsed.push(id.as_str());
                continue;
            }
        };
        let approved = if change.id == *id {
            describe(change)
        } else {
            format!(
                "{id} ({}); the volumes that have joined it since stay held as {}",
                quoted(&change.key),
                change.id
            )
        };
        output::say(&format!("Approved {approved}. {next}"))?;
    }
    if lapsed.is_empty() {
        return Ok(ExitStatus::Clean);
    }
    let (lapsed, present) = (lapsed.join(", "), present(&lease.view));
    Err(Error::Lapsed(format!(
        "the hold {lapsed} changed meanwhile, so the approval lapsed; {present}"
    )))
}

/// Each hold with the id under which it is approved. Unless all that were asked for are there, none is.
fn choose(
    session: &Session,
    view: &LeaseView,
    choice: &HoldChoice,
) -> Result<Vec<(String, HeldChange)>, Error> {
    let holds = &view.status.holds;
    let all = holds
        .held
        .iter()
        .map(|change| (change.id.clone(), change.clone()));
    let absent = |what: &str, text: &str| {
        Error::Usage(format!(
            "no held change has the {what} {}; {}",
            quoted(text),
            present(view)
        ))
    };
    match choice {
        HoldChoice::All => Ok(all.collect()),
        HoldChoice::Key(key) => {
            let service = session.config.settings.cloud.main_kind().service();
            let stored = service.rewrite_key(key);
            let has_key = |(_, change): &(String, HeldChange)| {
                change.key == *key || change.key == service.identity(&stored)
            };
            let chosen: Vec<_> = all.filter(has_key).collect();
            if chosen.is_empty() {
                Err(absent("key", key))
            } else {
                Ok(chosen)
            }
        }
        HoldChoice::Ids(ids) => {
            let mut chosen = Vec::new();
            for id in ids {
                if !chosen.iter().any(|(earlier, _)| earlier == id) {
                    chosen.push((
                        id.clone(),
                        held(holds, id).ok_or_else(|| absent("id", id))?.clone(),
                    ));
                }
            }
            Ok(chosen)
        }
    }
}

/// `None` while the leader has yet to answer.
fn outcome(view: &LeaseView, id: &str) -> Option<ApprovalOutcome> {
    let holds = &view.status.holds;
    if holds.released.iter().any(|released| released == id) {
        Some(ApprovalOutcome::Released)
    } else if held(holds, id).is_none() {
        Some(ApprovalOutcome::Lapsed)
    } else if view.orders.pause.is_some() {
        Some(ApprovalOutcome::AwaitsResume)
    } else if view.leader.is_none() {
        Some(ApprovalOutcome::AwaitsLeader)
    } else {
        None
    }
}

fn held<'a>(holds: &'a HoldStatus, id: &str) -> Option<&'a HeldChange> {
    holds.held.iter().find(|change| change.answers_to(id))
}

fn present(view: &LeaseView) -> String {
    let changes: Vec<String> = view.status.holds.held.iter().map(describe).collect();
    if changes.is_empty() {
        "nothing is held".to_owned()
    } else {
        format!("held now: {}", changes.join(", "))
    }
}

fn describe(change: &HeldChange) -> String {
    format!(
        "{} ({} on {})",
        change.id,
        quoted(&change.key),
        count(change.volumes, "volume")
    )
}
