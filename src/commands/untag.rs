//! `untag`: leaves each volume as it was found, and deletes its records. It goes by the records, not by any source.

mod execute;
mod survey;

use pvc_tagger_core::index::{Collection, Feed};

use self::survey::Survey;
use super::fleet::Fleet;
use super::prompt::{Consent, Prompt};
use super::{Error, Selection, Session, Status, lease};
use crate::cluster::watch::{SNAPSHOTS, api_resource};
use crate::output;
use crate::output::Format;

pub struct Options {
    pub selection: Selection,
    pub format: Format,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
}

pub async fn run(mut session: Session, options: &Options) -> Result<Status, Error> {
    match check_nobody_writes(&session).await {
        Err(error) if session.config.dry_run => output::warning(&error.to_string()),
        result => result?,
    }
    let connection = session.sign_in().await?;
    let fleet = load(&mut session, &options.selection).await?;
    let mut survey = Survey::take(&connection, &fleet).await?;
    let mut undoing = survey.undoing();
    undoing.print_plan(options.format)?;

    let mut undone = None;
    if !survey.steps.is_empty() {
        let prompt =
            Prompt { question: "Untag these resources?", confirmed: options.confirmed, format: options.format };
        let consent = prompt.consent(&session, || undoing.eprint())?;
        if consent == Consent::Typed {
            // A value that someone has written since the plan was shown must not be overwritten with an older one.
            check_nobody_writes(&session).await?;
            survey = Survey::take(&connection, &fleet).await?;
            let shown = std::mem::replace(&mut undoing, survey.undoing());
            if undoing.problems.len() > shown.problems.len() {
                output::warning("some tags could not be read again, so those resources are left for another run");
            }
        }
        if consent == Consent::Withheld {
            output::note("nothing was changed");
        } else {
            undone = Some(execute::run(&session, &connection, &survey.steps).await);
        }
    }
    undoing.print_result(undone.as_ref(), options.format)?;

    if !undoing.problems.is_empty() || undone.as_ref().is_some_and(|undone| !undone.failures.is_empty()) {
        return Ok(Status::Incomplete);
    }
    Ok(Status::found_if(undone.is_none() && !undoing.changes.is_empty()))
}

/// A controller that is at work would put every tag back.
async fn check_nobody_writes(session: &Session) -> Result<(), Error> {
    let unknown = |error| Error::Usage(format!("cannot tell whether a controller is at work: {error}"));
    for view in lease::candidates(session).await.map_err(unknown)? {
        if let Some(leader) = view.leader.as_ref().filter(|_| !view.is_paused()) {
            return Err(Error::Usage(format!(
                "{leader} holds the Lease {view} and has not confirmed a pause, so it would put the tags back; \
                 run `pvc-tagger pause` or stop it, or delete the Lease if it is dead"
            )));
        }
    }
    Ok(())
}

/// Volumes, claims and snapshot contents. The last may have records from a time when `--tag-snapshots` was on.
async fn load(session: &mut Session, selection: &Selection) -> Result<Fleet, Error> {
    let optional = &mut session.config.scope.optional;
    let tags_snapshots = optional.contains(&SNAPSHOTS);
    // Namespaces show that a name is mistyped. No other source matters here.
    optional.retain(|collection| *collection == Collection::Namespaces);
    let mut fleet = Fleet::load(session, selection).await?;

    let take = |update| {
        fleet.index.apply(update);
    };
    let what = api_resource(SNAPSHOTS).plural;
    match session.list(&Feed { collection: SNAPSHOTS, namespace: None }, None, take).await {
        Ok(()) => {}
        Err(error) if error.is_not_found() => {}
        Err(error) if error.is_forbidden() && !tags_snapshots => {
            output::warning(&format!("cannot list {what}, so snapshots keep any tags that they were given"));
        }
        Err(error) => return Err(Error::Read(what, error)),
    }
    Ok(fleet)
}
