//! `doctor`: what works, what is missing and what could not be tried. Only its write test changes anything.

mod backups;
mod cloud;
mod cluster;
mod control;
mod interrupt;
mod lifecycle;
mod lists;
mod prices;
mod rights;
mod webhook;
mod write_test;

use pvc_tagger_core::model::ResourceId;
use tokio_util::sync::CancellationToken;

use super::cluster_view::ClusterView;
use super::{Error, ExitStatus, Selection, Session};
use crate::cloud::CloudError;
use crate::output::Format;
use crate::output::doctor::{CheckResult, Checkup};

/// What is lost without something that the controller cannot do without.
const NOTHING_WORKS: &str = "nothing is tagged";

pub struct Options {
    /// The namespaces to check in place of the watched ones.
    pub namespaces: Option<Vec<String>>,
    pub write_test: Option<ClaimName>,
    pub format: Format,
}

pub struct ClaimName {
    pub namespace: String,
    pub name: String,
}

/// The resource that the write test works on.
struct TestSubject {
    id: ResourceId,
    /// Cancelled by a signal.
    stop: CancellationToken,
}

pub async fn run(session: &Session, options: &Options) -> Result<ExitStatus, Error> {
    let mut scope = session.config.scope.clone();
    if let Some(names) = &options.namespaces {
        scope.namespaces = names.iter().map(|name| name.as_str().into()).collect();
    }
    let subject = match &options.write_test {
        Some(claim) => Some(TestSubject {
            id: resource_to_test(session, claim).await?,
            stop: CancellationToken::new(),
        }),
        None => None,
    };
    let mut checks = cluster::check(session, &scope).await;
    checks.extend(control::check(session).await);
    checks.extend(webhook::check(session, &scope).await);
    checks.extend(rights::check(session, &scope).await);
    checks.extend(cloud::check(session, &scope, subject.as_ref()).await?);

    if subject.is_none() && rights::is_reader(session).await {
        // With an installation's service account, the rights in the cluster are not the caller's.
        checks = checks
            .into_iter()
            .map(|check| check.for_reader(session.account.is_none()))
            .collect();
    }

    let account = session
        .account
        .as_ref()
        .map(|account| format!("{}/{}", account.namespace, account.name));
    let checkup = Checkup { account, checks };
    checkup.print(options.format)?;
    if subject.is_some_and(|subject| subject.stop.is_cancelled()) {
        return Ok(ExitStatus::Incomplete);
    }
    Ok(ExitStatus::found_if(checkup.total(CheckResult::Failed) > 0))
}

async fn resource_to_test(
    session: &Session,
    ClaimName { namespace, name }: &ClaimName,
) -> Result<ResourceId, Error> {
    if session.config.dry_run {
        return Err(Error::Usage(
            "--write-test writes a tag, so it needs --dry-run=false".to_owned(),
        ));
    }
    let selection = Selection {
        namespaces: Some(vec![namespace.clone()]),
        ..Selection::default()
    };
    let cluster_view = ClusterView::load(session, &selection).await?;
    let Some(claim) = cluster_view.index.claim(namespace, name) else {
        return Err(Error::Usage(format!(
            "there is no claim {namespace}/{name}"
        )));
    };
    let id = cluster_view
        .resource_of(claim)
        .map_err(|why| Error::Usage(format!("cannot test {namespace}/{name}: {why}")))?;
    Ok(id.clone())
}

fn fix_denial(error: &CloudError) -> String {
    error.advice.map_or_else(
        || format!("allow {} for this identity", error.action),
        str::to_owned,
    )
}
