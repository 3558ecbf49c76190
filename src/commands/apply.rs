//! `apply`: shows the plan, asks, and carries it out.

mod execute;
mod unrecorded;

use super::fleet::Fleet;
use super::holds::{Asked, Holds};
use super::lifecycle::Survey;
use super::prompt::{Consent, Prompt};
use super::{Error, Selection, Session, Status, lease, plan};
use crate::output;
use crate::output::apply::Applied;
use crate::output::plan::{Diff, KeptBecause};
use crate::output::{Detail, Format};

pub struct Options {
    pub selection: Selection,
    pub format: Format,
    pub detail: Detail,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
    /// Whether to remove owned tags that the settings do not produce.
    pub prune: bool,
    /// Whether to take over the tags that have the wanted value already.
    pub adopt: bool,
}

pub async fn run(mut session: Session, options: &Options) -> Result<Status, Error> {
    let settings = &mut session.config.settings;
    let kept_because = if settings.never_remove { KeptBecause::RemovalIsOff } else { KeptBecause::NotPruning };
    if !options.prune {
        settings.never_remove = true;
    }
    let connection = session.sign_in().await?;
    let mut fleet = Fleet::load(&session, &options.selection).await?;
    fleet.adopts = options.adopt;
    fleet.read_lease(&session).await;
    let readings = plan::read(&connection, &fleet).await;
    let holds = Holds::find(&session, &connection, &fleet, &readings, Asked::Selection).await;

    let mut diff = Diff { kept_because, ..plan::diff(&session, &fleet, &readings, &holds) };
    let for_claims = diff.changes.len();
    let mut survey = Survey::take(&connection, &fleet, &diff.changes).await;
    survey.add_to(&mut diff);
    output::apply::print_plan(&diff, options.format, options.detail)?;
    let (mut applied, mut load_error) = (None, None);
    if has_work(&diff) {
        warn_of_controller(&session).await;
        if diff.held() > 0 {
            output::note("a hold stops only the controller; applying makes the held changes too");
        }
        let prompt = Prompt { question: "Apply these changes?", confirmed: options.confirmed, format: options.format };
        if prompt.consent(&session, || diff.eprint(options.detail))? != Consent::Withheld {
            let planned = &diff.changes[..for_claims];
            let mut result = execute::run(&session, &connection, fleet, &diff).await;
            if !survey.changes.is_empty() {
                match Fleet::load(&session, &options.selection).await {
                    Ok(fleet) => unrecorded::carry_out(&survey, &connection, &fleet, planned, &mut result).await,
                    Err(error) => load_error = Some(error),
                }
            }
            applied = Some(result);
        } else {
            output::note("nothing was changed");
        }
    }
    output::apply::print_result(&diff, applied.as_ref(), options.format)?;
    match load_error {
        Some(error) => Err(error),
        None => Ok(status(&diff, applied.as_ref())),
    }
}

fn has_work(diff: &Diff) -> bool {
    !diff.changes.is_empty() || !diff.to_apply.is_empty()
}

fn status(diff: &Diff, applied: Option<&Applied>) -> Status {
    let has_failures = applied.is_some_and(|applied| !applied.failures.is_empty());
    if has_failures || diff.unknown > 0 || diff.gone > 0 {
        return Status::Incomplete;
    }
    Status::found_if(applied.is_none() && has_work(diff))
}

async fn warn_of_controller(session: &Session) {
    match lease::candidates(session).await {
        Ok(views) => {
            for view in views {
                let Some(holder) = &view.leader else { continue };
                output::warning(&format!(
                    "{holder} holds the Lease {view}; \
                     that controller removes owned tags that its own settings do not produce"
                ));
            }
        }
        Err(error) => output::warning(&format!("cannot tell whether a controller holds the Lease: {error}")),
    }
}
