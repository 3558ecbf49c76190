//! Finds the controller's Lease, and waits for its holder to answer.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Error, Session};
use crate::cluster::control::{ControlSpec, ControlStatus, LeaseView};

const POLL: Duration = Duration::from_millis(250);

/// The Lease that the settings lead to, as last seen.
pub struct Lease<'a> {
    session: &'a Session,
    pub view: LeaseView,
}

/// The Lease in the namespace of the settings or of their hint; failing both, each Lease of that name.
pub async fn candidates(session: &Session) -> Result<Vec<LeaseView>, Error> {
    let name = &session.config.lease_name;
    let Some(namespace) = &session.config.lease_namespace else {
        if let Some(hint) = &session.config.lease_namespace_hint
            && let Ok(Some(view)) = LeaseView::get(&session.cluster, hint, name).await
        {
            return Ok(vec![view]);
        }
        let found = LeaseView::everywhere(&session.cluster, name).await;
        return found
            .map_err(|error| Error::LeaseNamespace(format!("searching for it failed: {error}")));
    };
    match LeaseView::get(&session.cluster, namespace, name).await {
        Ok(view) => Ok(view.into_iter().collect()),
        Err(error) => Err(Error::Read(format!("the Lease {namespace}/{name}"), error)),
    }
}

fn absence(session: &Session) -> String {
    let place = session
        .config
        .lease_namespace
        .as_deref()
        .unwrap_or("any namespace");
    format!("there is no Lease {} in {place}", session.config.lease_name)
}

impl<'a> Lease<'a> {
    pub async fn find(session: &'a Session) -> Result<Self, Error> {
        let mut views = candidates(session).await?;
        if views.len() > 1 {
            let namespaces: Vec<&str> = views.iter().map(|view| view.namespace.as_str()).collect();
            let name = &session.config.lease_name;
            return Err(Error::LeaseNamespace(format!(
                "there is a {name} in each of {}",
                namespaces.join(", ")
            )));
        }
        let view = views
            .pop()
            .ok_or_else(|| Error::NoLease(absence(session)))?;
        Ok(Self { session, view })
    }

    /// Changes the orders by `edit`, which may be called more than once.
    pub async fn order(
        &mut self,
        edit: impl Fn(&mut ControlSpec, &ControlStatus),
    ) -> Result<(), Error> {
        if self.session.config.dry_run {
            return Err(Error::Usage(
                "nothing was ordered, since --dry-run is set".to_owned(),
            ));
        }
        let ordered = LeaseView::order(
            &self.session.cluster,
            &self.view.namespace,
            &self.view.name,
            edit,
        )
        .await;
        self.view =
            ordered.map_err(|error| Error::Write(format!("the Lease {}", self.view), error))?;
        Ok(())
    }

    /// Looks at the Lease until `outcome` gives one. The order that is waited for stays on it whatever happens.
    pub async fn wait_for<T>(
        &mut self,
        timeout: Duration,
        outcome: impl Fn(&LeaseView) -> Option<T>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            if let Some(outcome) = outcome(&self.view) {
                return Ok(outcome);
            }
            if began.elapsed() >= timeout {
                return Err(Error::Unconfirmed {
                    leader: self.view.leader.clone().unwrap_or_default(),
                    timeout,
                });
            }
            sleep(POLL).await;
            match LeaseView::get(&self.session.cluster, &self.view.namespace, &self.view.name).await
            {
                Ok(Some(view)) => self.view = view,
                Ok(None) => {
                    return Err(Error::Lapsed(format!(
                        "the Lease {} was deleted, and the order with it",
                        self.view
                    )));
                }
                Err(error) => {
                    return Err(Error::Read(
                        format!("the Lease {}, on which the order stands", self.view),
                        error,
                    ));
                }
            }
        }
    }
}
