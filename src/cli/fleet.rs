//! What the commands that look at a live cluster share: settings, one snapshot of the cluster, and paced reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::Pairs;
use pvc_tagger_core::index::{Binding, Collection, Feed, Index, Update};
use pvc_tagger_core::objects::Claim;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::problem::ObjectRef;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::settings::Settings;

use super::arguments::{self, Typed};
use super::error::Error;
use super::flags::Flags;
use super::flags::values::{self, List, Qualified};
use super::{Command, output};
use crate::cloud::{self, CloudError, Connection, Dispatcher, Failure, Fault, Operation, Reply, Request};
use crate::cluster::access::ServiceAccount;
use crate::cluster::watch::{Scope, VOLUMES, Watcher, api_resource};
use crate::cluster::{Cluster, deployment};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(clap::Args, Clone)]
pub struct Source {
    /// Take the tag settings from a running installation, k8s-pvc-tagger's included; explicit flags win
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = values::qualified)]
    from_deployment: Option<Qualified>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args, Clone, Default)]
pub struct Selection {
    /// Only the claims in these namespaces
    #[arg(short, long, value_name = "NAME,...", value_parser = values::namespaces)]
    pub namespace: Option<List>,
    /// Only the claims that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Every watched namespace, which is the default; accepted as kubectl does
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// A cluster that answers, and the settings to look at it with.
pub struct Session {
    pub cluster: Cluster,
    pub version: String,
    pub flags: Flags,
    pub settings: Settings,
    /// That of `--from-deployment`.
    pub account: Option<ServiceAccount>,
}

impl Session {
    pub async fn open(source: &Source, typed: &Typed) -> Result<Self, Error> {
        // Before any waiting on the network.
        source.flags.settings()?;
        let cluster = Cluster::new(&source.flags.cluster()).await?;
        let version = cluster.version().await?;
        let (flags, account) = match &source.from_deployment {
            None => (source.flags.clone(), None),
            Some(name) => inherit(&cluster, name, typed).await.map(|(flags, account)| (flags, Some(account)))?,
        };
        let (settings, warnings) = flags.settings()?;
        warnings.iter().for_each(|warning| output::note("warning", warning));
        Ok(Self { cluster, version, flags, settings, account })
    }

    pub async fn connect(&self) -> Result<Connection, Error> {
        let connection = cloud::connect(&self.flags.cloud(), &Arc::default()).await?;
        sign_in(&connection).await.map(|()| connection)
    }

    pub fn watcher(&self) -> Watcher {
        Watcher { cluster: self.cluster.clone(), settings: Arc::new(self.settings.clone()) }
    }
}

pub async fn sign_in(connection: &Connection) -> Result<(), Error> {
    let silence = || CloudError::new(Fault::Credentials, "Signing in", "Timeout", "no source of credentials answered");
    let result = tokio::time::timeout(SIGN_IN_TIMEOUT, connection.credentials.check()).await;
    result.unwrap_or_else(|_| Err(silence())).map_err(Error::Credentials)
}

async fn inherit(
    cluster: &Cluster,
    Qualified { namespace, name }: &Qualified,
    typed: &Typed,
) -> Result<(Flags, ServiceAccount), Error> {
    let what = format!("the Deployment {namespace}/{name}");
    let unusable = |cause: String| Error::Usage(format!("cannot use {what}: {cause}"));
    let installation =
        deployment::installation(cluster, namespace, name).await.map_err(|error| unusable(error.to_string()))?;
    let inherited = arguments::inherited(&installation).map_err(unusable)?;
    if let Some(long) = arguments::unknowable(&installation, &inherited).iter().find(|long| !typed.sets(long)) {
        return Err(unusable(format!("it takes --{long} from a Secret or from its pod; pass that flag yourself")));
    }
    for secret in &installation.secrets {
        output::note("warning", &format!("{what} takes variables from the Secret {secret}, which is not read"));
    }
    let source = match typed.parse(inherited).map_err(|usage| unusable(usage.first_line()))?.command {
        Some(Command::Plan(arguments)) => arguments.source,
        Some(Command::Apply(arguments)) => arguments.plan.source,
        Some(Command::Explain(arguments)) => arguments.source,
        Some(Command::Audit(arguments)) => arguments.source,
        Some(Command::Doctor(arguments)) => arguments.source,
        _ => return Err(unusable("this command takes no settings from it".to_owned())),
    };
    Ok((source.flags, installation.account))
}

/// The tags of each resource, or why they could not be read.
pub type Readings = HashMap<ResourceId, Result<Pairs, Failure>>;

pub struct Fleet {
    pub planner: Planner,
    /// Every PV, and the claims that the selection needs.
    pub index: Index,
    /// Whether there may be policies that could not be listed.
    pub misses_policies: bool,
    watched: Scope,
    chosen: Scope,
    /// `None` without a label selector.
    labelled: Option<HashSet<ObjectRef>>,
}

impl Fleet {
    pub async fn load(session: &Session, selection: &Selection) -> Result<Self, Error> {
        let watched = session.flags.scope();
        let mut chosen = watched.clone();
        if let Some(List(names)) =
            selection.namespace.as_ref().filter(|names| !selection.all_namespaces && !names.0.is_empty())
        {
            if let Some(outside) = names.iter().find(|name| !watched.includes(name)) {
                return Err(Error::Usage(format!("the namespace {outside} is not among those of --watch-namespace")));
            }
            chosen.namespaces = names.iter().map(|name| name.as_str().into()).collect();
        }
        let mut fleet = Self {
            planner: Planner::new(session.settings.clone()),
            index: Index::default(),
            misses_policies: false,
            watched,
            chosen,
            labelled: None,
        };
        let watcher = session.watcher();
        fleet.list(&watcher, &Feed { collection: VOLUMES, namespace: None }).await?;
        for feed in fleet.with_sharers().feeds().iter().filter(|feed| feed.collection != VOLUMES) {
            fleet.list(&watcher, feed).await?;
        }
        let is_absent = |name: &&Arc<str>| {
            fleet.index.namespace(name).is_none() && fleet.index.is_complete(Collection::Namespaces, name)
        };
        for name in fleet.chosen.namespaces.iter().filter(is_absent) {
            let absent = format!("there is no namespace {name}");
            // An installation may watch one that has yet to be created.
            if selection.namespace.is_some() {
                return Err(Error::Usage(absent));
            }
            output::note("warning", &absent);
        }
        for policy in fleet.index.policies() {
            policy.faults.iter().for_each(|fault| output::note("warning", &format!("{}: {fault}", policy.id)));
        }
        if let Some(selector) = &selection.selector {
            let labelled = fleet.labelled.insert(HashSet::new());
            for feed in fleet.chosen.feeds().iter().filter(|feed| feed.collection == Collection::Claims) {
                let take =
                    |update| labelled.extend(if let Update::Claim(claim) = update { Some(claim.id) } else { None });
                watcher
                    .list(feed, Some(selector), take)
                    .await
                    .map_err(|error| Error::Read("the selected claims".to_owned(), error))?;
            }
        }
        Ok(fleet)
    }

    async fn list(&mut self, watcher: &Watcher, feed: &Feed) -> Result<(), Error> {
        let Err(error) = watcher.list(feed, None, |update| _ = self.index.apply(update)).await else { return Ok(()) };
        let what = api_resource(feed.collection).plural;
        match self.watched.capability(feed.collection).filter(|_| feed.collection != Collection::Claims) {
            Some(_) if error.is_not_found() && feed.collection == Collection::Policies => {}
            Some(capability) if error.is_forbidden() || error.is_not_found() => {
                output::note("warning", &format!("cannot list {what}, so here {}", capability.loss()));
                self.misses_policies |= feed.collection == Collection::Policies;
            }
            _ => return Err(Error::Read(what, error)),
        }
        Ok(())
    }

    /// The chosen namespaces, and any other whose claim has a say in one of their volumes.
    fn with_sharers(&self) -> Scope {
        let claimed = || {
            self.index
                .holders()
                .filter_map(|holder| Some((holder.target.as_ref()?.as_ref().ok()?, holder.link.namespace()?)))
        };
        let mut scope = self.chosen.clone();
        if !scope.namespaces.is_empty() {
            let ours: HashSet<_> =
                claimed().filter(|(_, namespace)| self.chosen.includes(namespace)).map(|(id, _)| id).collect();
            let sharers = claimed().filter(|(id, namespace)| ours.contains(id) && self.watched.includes(namespace));
            scope.namespaces.extend(sharers.map(|(_, namespace)| namespace.clone()));
        }
        scope
    }

    pub fn selects(&self, claim: &Claim) -> bool {
        self.chosen.includes(&claim.id.namespace)
            && self.labelled.as_ref().is_none_or(|labelled| labelled.contains(&claim.id))
    }

    /// Whether a volume without a claim, last of `namespace`, belongs in the results.
    pub fn selects_unclaimed(&self, namespace: Option<&str>) -> bool {
        self.labelled.is_none()
            && namespace.map_or(self.chosen.namespaces.is_empty(), |namespace| self.chosen.includes(namespace))
    }

    /// The selected claims with their volumes and snapshots, by namespace and name.
    pub fn bindings(&self) -> Vec<Binding<'_>> {
        let holders = self.index.claimed_holders();
        let mut seen = HashSet::new();
        let bindings =
            holders.iter().filter(|id| seen.insert(*id)).filter_map(|id| self.index.binding(self.index.holder(id)?));
        bindings.filter(|binding| self.selects(binding.claim)).collect()
    }
}

/// Reads in batches and at the controller's pace. A read that gets no answer is tried twice.
pub async fn read(session: &Session, connection: &Connection, ids: impl IntoIterator<Item = ResourceId>) -> Readings {
    let mut dispatcher = Dispatcher::new(connection.drivers.clone(), session.flags.pacing());
    let submit = |dispatcher: &mut Dispatcher, id| {
        dispatcher.submit(
            id,
            Request { operation: Operation::Read, tags: Pairs::default(), alone: false, keeps_failing: false },
            Priority::Background,
        );
    };
    let mut may_retry = HashSet::new();
    ids.into_iter().filter(|id| may_retry.insert(id.clone())).for_each(|id| submit(&mut dispatcher, id));
    let (mut readings, mut left) = (Readings::new(), may_retry.len());
    let progress = output::progress("Reading tags", left);
    while left > 0 {
        dispatcher.launch(|_| false);
        for (id, reply) in dispatcher.next().await {
            let went_unanswered = |reading: &Result<Pairs, Failure>| {
                reading.as_ref().is_err_and(|failure| failure.error.fault == Fault::Unavailable)
            };
            match reply {
                Reply::Read(tags) => _ = readings.insert(id, Ok(tags)),
                Reply::Failed(failure) => _ = readings.insert(id, Err(failure)),
                Reply::Finished if readings.get(&id).is_some_and(went_unanswered) && may_retry.remove(&id) => {
                    submit(&mut dispatcher, id)
                }
                Reply::Finished => {
                    left -= 1;
                    progress.inc(1);
                }
                Reply::Set(_) | Reply::Removed(_) | Reply::InDoubt(_) => {}
            }
        }
    }
    readings
}
