//! `doctor`: what works, what is missing and what could not be tried. It changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use anstyle::Style;
use futures::future::join_all;
use pvc_tagger_core::index::{Collection, Feed, Update};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::resource::{Kind, ResourceId};
use serde::Serialize;

use super::Status;
use super::arguments::Typed;
use super::error::Error;
use super::flags::values::{self, List};
use super::fleet::{self, Session, Source};
use super::output::{self, BOLD, DIM, Format, GREEN, Page, RED, YELLOW, count};
use crate::cloud::{self, Driver, Fault, Operation, Permission};
use crate::cluster::access::{self, Right};
use crate::cluster::watch::{SNAPSHOTS, Scope, VOLUMES, api_resource};
use crate::telemetry::Capability;

const NOTHING_WORKS: &str = "nothing is tagged";
/// How many resources of a kind are tried before concluding that all are gone.
const SAMPLES: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Check the rights for these namespaces only
    #[arg(short, long, value_name = "NAME,...", value_parser = values::namespaces)]
    namespace: Option<List>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Failed,
    Unchecked,
}

#[derive(Serialize)]
struct Check {
    area: &'static str,
    name: String,
    result: Verdict,
    detail: Option<String>,
    lost: Option<&'static str>,
    fix: Option<String>,
}

impl Check {
    fn ok(area: &'static str, name: String) -> Self {
        Self { area, name, result: Verdict::Ok, detail: None, lost: None, fix: None }
    }

    fn failed(self, detail: String, lost: &'static str, fix: Option<String>) -> Self {
        Self { result: Verdict::Failed, detail: Some(detail), lost: Some(lost), fix, ..self }
    }

    fn unchecked(self, detail: String) -> Self {
        Self { result: Verdict::Unchecked, detail: Some(detail), ..self }
    }
}

pub async fn run(arguments: &Arguments, typed: &Typed) -> Result<Status, Error> {
    let session = Session::open(&arguments.source, typed).await?;
    let mut scope = session.flags.scope();
    if let Some(List(names)) = &arguments.namespace {
        scope.namespaces = names.iter().map(|name| name.as_str().into()).collect();
    }
    let mut checks = vec![Check::ok("cluster", format!("Kubernetes {} at {}", session.version, session.cluster.url))];
    checks.extend(definitions(&session, &scope).await);
    checks.extend(join_all(needs(&session, &scope).into_iter().map(|need| check_right(&session, need))).await);
    if session.flags.lease_namespace().is_none() {
        let why = "its namespace is not known here; pass --lease-lock-namespace or --from-deployment";
        checks.push(Check::ok("rbac", "get, create, update leases".to_owned()).unchecked(why.to_owned()));
    }
    checks.extend(check_cloud(&session, &scope).await);
    match arguments.output {
        Format::Json => output::json(&serde_json::json!({ "checks": checks }))?,
        Format::Table => page(&session, &checks).print()?,
    }
    Ok(Status::found_if(checks.iter().any(|check| check.result == Verdict::Failed)))
}

async fn definitions(session: &Session, scope: &Scope) -> Vec<Check> {
    let mut checks = Vec::new();
    for collection in
        scope.optional.iter().copied().filter(|collection| matches!(*collection, Collection::Policies | SNAPSHOTS))
    {
        let resource = api_resource(collection);
        let check = Check::ok("cluster", format!("the {} CRD is installed", resource.kind));
        checks.push(match access::is_served(&session.cluster, &resource).await {
            Ok(true) => check,
            Ok(false) if collection == SNAPSHOTS => check.failed(
                "it is not".to_owned(),
                Capability::Snapshots.loss(),
                Some("install the CSI snapshot controller".to_owned()),
            ),
            Ok(false) => Check::ok(
                "cluster",
                "the optional TagPolicy CRD is not installed; `pvc-tagger crd` prints it".to_owned(),
            ),
            Err(error) => check.unchecked(error.to_string()),
        });
    }
    checks
}

struct Need {
    right: Right,
    verbs: &'static [&'static str],
    lost: &'static str,
}

fn needs(session: &Session, scope: &Scope) -> Vec<Need> {
    let mut needs = Vec::new();
    for Feed { collection, namespace } in scope.feeds() {
        let (resource, namespace) = (api_resource(collection), namespace.map(|name| name.to_string()));
        let (namespace, name) =
            if collection == Collection::Namespaces { (None, namespace) } else { (namespace, None) };
        let right = Right { group: resource.group, resource: resource.plural, namespace, name };
        let lost = scope.capability(collection).map_or(NOTHING_WORKS, Capability::loss);
        needs.push(Need { right: right.clone(), verbs: &["list", "watch"], lost });
        if matches!(collection, Collection::Holders(_)) && session.flags.record_ownership {
            needs.push(Need { right, verbs: &["get", "patch"], lost: Capability::Record.loss() });
        } else if collection == Collection::Policies {
            let right = Right { resource: format!("{}/status", right.resource), ..right };
            needs.push(Need { right, verbs: &["patch"], lost: Capability::PolicyStatus.loss() });
        }
    }
    let claim_feeds =
        scope.feeds().into_iter().filter(|feed| feed.collection == Collection::Claims && session.flags.events);
    for namespace in claim_feeds.map(|feed| feed.namespace.map(|name| name.to_string())) {
        let right = Right { group: "events.k8s.io".to_owned(), resource: "events".to_owned(), namespace, name: None };
        needs.push(Need { right, verbs: &["create", "patch"], lost: Capability::Events.loss() });
    }
    if let namespace @ Some(_) = session.flags.lease_namespace() {
        let name = Some(session.flags.lease_lock_name.clone());
        let right = Right { group: "coordination.k8s.io".to_owned(), resource: "leases".to_owned(), namespace, name };
        needs.push(Need { right, verbs: &["get", "create", "update"], lost: NOTHING_WORKS });
    }
    needs
}

async fn check_right(session: &Session, Need { right, verbs, lost }: Need) -> Check {
    let named = right.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let place = right.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let check = Check::ok("rbac", format!("{} {}{named}{place}", verbs.join(", "), right.resource));
    let mut missing = Vec::new();
    for verb in verbs {
        match access::is_allowed(&session.cluster, session.account.as_ref(), &right, verb).await {
            Ok(allowed) => missing.extend((!allowed).then_some(*verb)),
            Err(error) => return check.unchecked(error.to_string()),
        }
    }
    if missing.is_empty() {
        return check;
    }
    let (role, missing) =
        (if right.namespace.is_some() { format!("Role{place}") } else { "ClusterRole".to_owned() }, missing.join(", "));
    let rule = format!("{{apiGroups: [\"{}\"], resources: [{}], verbs: [{missing}]}}", right.group, right.resource);
    check.failed(format!("not allowed to {missing}"), lost, Some(format!("add to a {role}: {rule}")))
}

async fn check_cloud(session: &Session, scope: &Scope) -> Vec<Check> {
    let no_permissions = |why: &str| Check::ok("cloud", "permissions".to_owned()).unchecked(why.to_owned());
    let connection = match cloud::connect(&session.flags.cloud(), &Arc::default()).await {
        Ok(connection) => connection,
        Err(error) => {
            let settings = Check::ok("cloud", "settings".to_owned()).failed(error.to_string(), NOTHING_WORKS, None);
            return vec![settings, no_permissions("the settings come first")];
        }
    };
    let mut checks =
        vec![Check::ok("cloud", connection.description.clone()), Check::ok("cloud", "credentials".to_owned())];
    if let Err(error) = fleet::sign_in(&connection).await {
        let failed = checks.pop().map(|check| check.failed(error.to_string(), NOTHING_WORKS, None));
        checks.extend(failed.into_iter().chain([no_permissions("they need credentials")]));
        return checks;
    }
    let tried = samples(session, scope)
        .await
        .into_iter()
        .filter_map(|(kind, samples)| Some((kind, samples, connection.drivers.get(&kind)?)));
    let permissions = join_all(tried.map(async |(kind, samples, driver)| {
        let sample = existing(&**driver, &samples).await;
        let absent = samples.first().filter(|_| sample.is_none()).map(|id| {
            Check::ok("cloud", format!("the cluster's {}s exist here", kind.noun())).failed(
                format!("of {} tried, such as {id}, none was found", samples.len()),
                "they are not tagged",
                Some("check the account and the region; `pvc-tagger audit` lists deleted volumes".to_owned()),
            )
        });
        let (permissions, has_sample) = (driver.check(sample).await, sample.is_some());
        permissions.into_iter().map(move |permission| judge(kind, permission, has_sample)).chain(absent)
    }));
    checks.extend(permissions.await.into_iter().flatten());
    checks
}

/// The first of `samples` that is not known to be gone.
async fn existing<'a>(driver: &dyn Driver, samples: &'a [ResourceId]) -> Option<&'a ResourceId> {
    for id in samples {
        let found = driver.read(std::slice::from_ref(id)).await;
        if found.map_or_else(|error| error.fault != Fault::NotFound, |found| found.contains_key(id)) {
            return Some(id);
        }
    }
    None
}

/// A few resources of each kind in use. The cloud's usual kind is always checked.
async fn samples(session: &Session, scope: &Scope) -> BTreeMap<Kind, Vec<ResourceId>> {
    let (planner, watcher) = (Planner::new(session.settings.clone()), session.watcher());
    let mut samples = BTreeMap::from([(session.settings.cloud.main_kind(), Vec::new())]);
    for feed in scope.feeds().iter().filter(|feed| matches!(feed.collection, VOLUMES | SNAPSHOTS)) {
        // A list that fails has been reported among the rights.
        _ = (watcher.list(feed, None, |update| {
            if let Update::Holder(holder) = update
                && holder.link.namespace().is_some_and(|namespace| scope.includes(namespace))
                && let Ok(id) = planner.resource(&holder)
            {
                let ids = samples.entry(id.kind()).or_default();
                ids.extend((ids.len() < SAMPLES).then(|| id.clone()));
            }
        }))
        .await;
    }
    samples
}

fn judge(kind: Kind, Permission { action, needed_for, result }: Permission, has_sample: bool) -> Check {
    let check = Check::ok("cloud", format!("{action} on {}s", kind.noun()));
    let lost = match needed_for {
        Operation::Read => Capability::CloudRead.loss(),
        Operation::Set => "no tag is added or changed",
        Operation::Remove => "no tag is removed",
    };
    match result {
        Some(Ok(())) => check,
        Some(Err(error)) if error.fault == Fault::Denied => {
            check.failed(error.code, lost, Some(format!("allow {action} for this identity")))
        }
        Some(Err(error)) if error.is_outage() => check.failed(
            error.to_string(),
            lost,
            Some("check the endpoint, the network and the credentials".to_owned()),
        ),
        Some(Err(error)) => check.unchecked(error.to_string()),
        None if needed_for != Operation::Read => check.unchecked("it has no dry run".to_owned()),
        None if has_sample => check.unchecked("another call has to succeed first".to_owned()),
        None => check.unchecked("there is nothing to try it on".to_owned()),
    }
}

fn page(session: &Session, checks: &[Check]) -> Page {
    let mut page = Page::default();
    for area in checks.chunk_by(|a, b| a.area == b.area) {
        page.blank();
        let title = match (area[0].area, &session.account) {
            ("cluster", _) => "Cluster".to_owned(),
            ("rbac", Some(account)) => format!("Rights of the service account {}/{}", account.namespace, account.name),
            ("rbac", None) => "Your rights in the cluster".to_owned(),
            _ => "Cloud, with the credentials found here".to_owned(),
        };
        page.line(BOLD, title);
        for Check { name, result, detail, lost, fix, .. } in area {
            let (style, word) = match result {
                Verdict::Ok => (GREEN, "ok"),
                Verdict::Failed => (RED, "FAILED"),
                Verdict::Unchecked => (YELLOW, "not checked"),
            };
            page.line(
                style,
                format!(
                    "  {word:11}  {name}{}",
                    detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default()
                ),
            );
            lost.iter().for_each(|lost| page.line(DIM, format!("{:15}Without it, {lost}.", "")));
            fix.iter().for_each(|fix| page.line(Style::new(), format!("{:15}Fix: {fix}", "")));
        }
    }
    let total = |verdict| checks.iter().filter(|check| check.result == verdict).count();
    page.blank();
    page.line(
        BOLD,
        format!(
            "{}: {} failed, {} not checked.",
            count(checks.len(), "check"),
            total(Verdict::Failed),
            total(Verdict::Unchecked)
        ),
    );
    page
}
