//! Checks the cloud's settings, the credentials, and each permission that can be tried.

use std::collections::BTreeMap;

use futures::future::join_all;
use pvc_tagger_core::index::Update;
use pvc_tagger_core::model::{Kind, Object, ResourceId};
use pvc_tagger_core::planner::Planner;

use super::{
    NOTHING_WORKS, TestSubject, fix_denial, interrupt, lifecycle, lists, prices, write_test,
};
use crate::cloud::{Driver, ErrorKind, Operation, Permission};
use crate::cluster::watch::{SNAPSHOTS, Scope, VOLUMES};
use crate::commands::Error;
use crate::commands::session::{Session, check_credentials};
use crate::output::doctor::{Area, Check};
use crate::telemetry::Capability;

/// How many resources of a kind are tried before concluding that all are gone.
const SAMPLES: usize = 3;
const BLOCKED: &str = "another call has to succeed first";

pub async fn check(
    session: &Session,
    scope: &Scope,
    subject: Option<&TestSubject>,
) -> Result<Vec<Check>, Error> {
    let permissions = Check::new(Area::Cloud, "permissions");
    let connection = match session.connect().await {
        Ok(connection) => connection,
        Err(error) => {
            let settings = Check::new(Area::Cloud, "settings").failed(error, NOTHING_WORKS);
            return Ok(vec![
                settings,
                permissions.unchecked("the settings come first"),
            ]);
        }
    };
    let settings = Check::new(Area::Cloud, &connection.description);
    let credentials = Check::new(Area::Cloud, "credentials");
    if let Err(error) = check_credentials(&connection).await {
        return Ok(vec![
            settings,
            credentials.failed(error, NOTHING_WORKS),
            permissions.unchecked("they need credentials"),
        ]);
    }

    let mut kinds = Vec::new();
    let samples = samples(session, scope).await;
    let checks_snapshots = samples.contains_key(&Kind::EbsSnapshot);
    for (kind, samples) in samples {
        let is_tested = subject.is_some_and(|subject| subject.id.kind() == kind);
        if !is_tested && let Some(driver) = connection.drivers.get(&kind) {
            kinds.push(check_kind(kind, driver.as_ref(), samples));
        }
    }
    let mut checks = vec![settings, credentials];
    checks.extend(join_all(kinds).await.into_iter().flatten());
    checks.extend(lifecycle::check(session, scope, &connection, checks_snapshots).await);
    checks.extend(prices::check(&connection).await);
    checks.extend(super::backups::check(session, &connection).await);
    if let Some(subject) = subject
        && let Some(driver) = connection.drivers.get(&subject.id.kind())
    {
        checks.extend(check_by_writing(driver.as_ref(), subject).await?);
    }
    Ok(checks)
}

/// A few resources of each kind in use. The cloud's usual kind is always checked.
async fn samples(session: &Session, scope: &Scope) -> BTreeMap<Kind, Vec<ResourceId>> {
    let settings = &session.config.settings;
    let planner = Planner::new(settings.clone());
    let mut samples = BTreeMap::from([(settings.cloud.main_kind(), Vec::new())]);
    for watch_id in scope
        .watch_ids()
        .iter()
        .filter(|watch_id| matches!(watch_id.watched_kind, VOLUMES | SNAPSHOTS))
    {
        let take = |update| {
            if let Update::Upsert(Object::Storage(storage)) = update
                && storage
                    .link
                    .namespace()
                    .is_some_and(|namespace| scope.includes(namespace))
                && let Ok(id) = planner.resource(&storage)
            {
                let ids = samples.entry(id.kind()).or_default();
                if ids.len() < SAMPLES {
                    ids.push(id.clone());
                }
            }
        };
        // A list that fails has been reported among the rights.
        _ = session.list(watch_id, None, take).await;
    }
    samples
}

async fn check_kind(kind: Kind, driver: &dyn Driver, samples: Vec<ResourceId>) -> Vec<Check> {
    let sample = first_existing(driver, &samples).await;
    let mut checks = Vec::new();
    for permission in driver.check(sample).await {
        let if_untried = match permission.needed_for {
            Operation::Set | Operation::Remove | Operation::RemoveValues => {
                "it has no dry run; --write-test tries it"
            }
            Operation::Read if sample.is_some() => BLOCKED,
            Operation::Read => "there is nothing to try it on",
        };
        checks.push(judge(kind, permission, if_untried));
    }
    if let Some(sample) = sample {
        checks.extend(lists::check(driver, sample).await);
    } else if let Some(example) = samples.first() {
        let check = Check::new(
            Area::Cloud,
            format!("the cluster's {}s exist here", kind.noun()),
        );
        let detail = format!(
            "of {} tried, such as {example}, none was found",
            samples.len()
        );
        let fix = "check the account and the region; `pvc-tagger audit` lists deleted volumes";
        checks.push(check.failed(detail, "they are not tagged").with_fix(fix));
    }
    checks
}

/// As [`check_kind`], with real writes in place of dry runs. The steps of the write test follow the permissions.
async fn check_by_writing(
    driver: &dyn Driver,
    TestSubject { id, stop }: &TestSubject,
) -> Result<Vec<Check>, Error> {
    let permissions = driver.check(Some(id)).await;
    let list = lists::check(driver, id).await;

    let leftover = format!("{id} may still have the tag {}", write_test::KEY);
    interrupt::cancel_on_signal(stop.clone(), leftover).map_err(Error::Signals)?;
    let findings = write_test::run(driver, id, stop).await;

    let mut checks = Vec::new();
    for mut permission in permissions {
        // A write can also fail in a read that it depends on, which says nothing about the right to write.
        let written = findings.result_of(permission.needed_for);
        let telling = written.filter(|result| {
            result
                .as_ref()
                .err()
                .is_none_or(|error| error.action == permission.action)
        });
        permission.result = telling.or(permission.result);
        checks.push(judge(id.kind(), permission, BLOCKED));
    }
    checks.extend(list);
    checks.extend(findings.checks);
    Ok(checks)
}

/// The first of `samples` that is not known to be gone.
async fn first_existing<'a>(
    driver: &dyn Driver,
    samples: &'a [ResourceId],
) -> Option<&'a ResourceId> {
    for id in samples {
        let is_gone = match driver.read(std::slice::from_ref(id)).await {
            Ok(found) => !found.contains_key(id),
            Err(error) => error.kind == ErrorKind::NotFound,
        };
        if !is_gone {
            return Some(id);
        }
    }
    None
}

pub(super) fn judge(kind: Kind, permission: Permission, if_untried: &str) -> Check {
    let Permission {
        action,
        needed_for,
        result,
    } = permission;
    let check = Check::new(Area::Cloud, format!("{action} on {}s", kind.noun()))
        .of_writers(needed_for != Operation::Read);
    let lost = match needed_for {
        Operation::Read => Capability::CloudRead.loss(),
        Operation::Set => "no tag is added or changed",
        Operation::Remove | Operation::RemoveValues => "no tag is removed",
    };
    match result {
        Some(Ok(())) => check,
        Some(Err(error)) if error.kind == ErrorKind::Denied => {
            check.failed(&error.code, lost).with_fix(fix_denial(&error))
        }
        Some(Err(error)) if error.is_outage() => {
            let fix = error
                .advice
                .unwrap_or("check the endpoint, the network and the credentials");
            check.failed(error, lost).with_fix(fix)
        }
        Some(Err(error)) => match error.advice {
            Some(advice) => check.unchecked(error).with_fix(advice),
            None => check.unchecked(error),
        },
        None => check.unchecked(if_untried),
    }
}
