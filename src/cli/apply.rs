//! `apply`: carries out a plan with the controller's own engine.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::resource::ResourceId;
use serde::Serialize;

use super::Status;
use super::arguments::Typed;
use super::error::Error;
use super::flags::Switch;
use super::fleet::{Fleet, Session};
use super::output::{self, BOLD, Format, Issue, Page, RED, count};
use super::plan::{self, Diff, Located, Subject};
use crate::cloud::{Dispatcher, Drivers};
use crate::cluster::lease;
use crate::cluster::record::Annotations;
use crate::controller::{Engine, Options, Report};

const MAX_RETRIES: u32 = 2;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Do not ask
    #[arg(short, long, switch = false)]
    yes: bool,
    /// Also remove owned tags that these settings do not produce
    #[arg(long, switch = false)]
    prune: bool,
    #[command(flatten)]
    pub plan: plan::Arguments,
}

#[derive(Serialize)]
struct Applied<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    /// How many of the changes were made in full.
    applied: usize,
    failures: Vec<Located>,
}

pub async fn run(arguments: &Arguments, typed: &Typed) -> Result<Status, Error> {
    let mut session = Session::open(&arguments.plan.source, typed).await?;
    let kept_because = if session.settings.never_remove { "removal is off" } else { "--prune removes it" };
    session.settings.never_remove |= !arguments.prune;
    let connection = session.connect().await?;
    let fleet = Fleet::load(&session, &arguments.plan.selection).await?;
    let (diff, readings) = Diff::read(&session, &connection, &fleet).await;
    let as_json = arguments.plan.output == Format::Json;
    if !as_json {
        diff.page(kept_because).print()?;
    }

    let mut result = Applied { diff: &diff, applied: 0, failures: Vec::new() };
    let mut status = if diff.unknown + diff.gone > 0 { Status::Incomplete } else { Status::Clean };
    if !diff.changes.is_empty() {
        warn_of_controller(&session).await;
        if !arguments.yes && (as_json || !std::io::stdout().is_terminal()) && std::io::stdin().is_terminal() {
            diff.page(kept_because).eprint();
        }
        if session.flags.dry_run || !(arguments.yes || confirm()?) {
            output::note("note", "nothing was changed");
            status = status.max(Status::Found);
        } else {
            let observed = |id: &ResourceId| Some((id.clone(), Observed::read(readings.get(id)?.clone().ok()?)));
            let work = diff.changes.iter().filter_map(|change| observed(&change.id)).collect();
            (result.applied, result.failures) = carry_out(&session, connection.drivers, fleet, work).await;
            if !as_json {
                summary(&result).print()?;
            }
        }
    }
    if as_json {
        output::json(&result)?;
    }
    Ok(if result.failures.is_empty() { status } else { Status::Incomplete })
}

async fn warn_of_controller(session: &Session) {
    let held =
        lease::holders(&session.cluster, session.flags.lease_namespace().as_deref(), &session.flags.lease_lock_name)
            .await;
    match held {
        Ok(held) => held.iter().for_each(|(namespace, holder)| {
            let lease = format!("{namespace}/{}", session.flags.lease_lock_name);
            output::note("warning", &format!("{holder} holds the Lease {lease}; that controller removes owned tags that its own settings do not produce"));
        }),
        Err(error) => output::note("warning", &format!("cannot tell whether a controller holds the Lease: {error}")),
    }
}

fn confirm() -> Result<bool, Error> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Err(Error::Usage(
            "nothing was changed: there is no terminal to ask on; pass --yes to apply".to_owned(),
        ));
    }
    let mut answer = String::new();
    _ = write!(std::io::stderr(), "Apply these changes? [y/N] ");
    Ok(std::io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

async fn carry_out(
    session: &Session,
    drivers: Drivers,
    fleet: Fleet,
    work: Vec<(ResourceId, Observed)>,
) -> (usize, Vec<Located>) {
    let store = Arc::new(Annotations::new(&session.cluster, &session.settings.annotations.owned));
    let options = Options { resync_interval: None, max_retries: Some(MAX_RETRIES), ..session.flags.engine() };
    let mut engine =
        Engine::new(fleet.index, fleet.planner, Dispatcher::new(drivers, session.flags.pacing()), store, options);
    let progress = output::progress("Applying", work.len());
    work.into_iter().for_each(|(id, observed)| engine.start_on(id, observed));
    let (mut applied, mut failures, mut refusal) = (0, Vec::new(), None);
    loop {
        engine.work();
        for report in engine.take_reports() {
            match report {
                Report::RecordRefused(cause) => refusal = Some(cause),
                Report::Settled(outcome) if !outcome.will_retry => {
                    progress.inc(1);
                    applied += usize::from(outcome.troubles.is_empty());
                    for (claim, trouble) in outcome
                        .claims
                        .iter()
                        .take(1)
                        .flat_map(|claim| outcome.troubles.iter().map(move |trouble| (claim, trouble)))
                    {
                        let (reason, message) = trouble.explain(&outcome.resource);
                        failures.push(Located {
                            subject: Subject::new(&claim.claim, Some(&outcome.resource)),
                            issue: Issue::new(reason, message),
                        });
                    }
                }
                _ => {}
            }
        }
        if engine.depth().is_empty() {
            break;
        }
        engine.wait().await;
    }
    drop(progress);
    if let Some(cause) = refusal {
        output::note("warning", &format!("ownership was not recorded, so --prune will not find these tags: {cause}"));
    }
    failures.sort_by(|a, b| a.subject.cmp(&b.subject));
    (applied, failures)
}

fn summary(Applied { diff, applied, failures }: &Applied) -> Page {
    let mut page = Page::default();
    for Located { subject, issue } in failures {
        page.line(RED, format!("! {}/{}: {}", subject.namespace, subject.claim, issue.message));
    }
    let others = [(diff.changes.len() - applied, "failed"), (diff.unknown, "unreadable"), (diff.gone, "not found")];
    let others: String = others.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("; {n} {what}")).collect();
    page.line(BOLD, format!("Applied to {}{others}.", count(*applied, "resource")));
    page
}
