//! Which backup plans select the volumes that a command looks at. Without the rights it costs one note.

use std::collections::{BTreeMap, HashMap};

use pvc_tagger_core::backup::{
    BackupCoverage, BackupPlans, BackupResource, BackupType, WantedTags,
};
use pvc_tagger_core::model::{Kind, Locator, ResourceId, StringMap, quoted};
use pvc_tagger_core::plan::{self, Change};

use super::Session;
use super::readings::{self, CloudTags};
use crate::cloud::{AccountIdentity, CloudError, Connection, ErrorKind, Found};
use crate::output;
use crate::output::backups::BackupEffect;
use crate::output::plan::Subject;

/// The most tags that are suggested for a volume.
const MAX_SUGGESTED: usize = 5;

pub struct Backups {
    /// The error says why every volume's state is unknown.
    known: Result<KnownPlans, String>,
    last_snapshots: Option<HashMap<ResourceId, i64>>,
    /// The first call that failed.
    pub error: Option<CloudError>,
}

struct KnownPlans {
    plans: BackupPlans,
    account: AccountIdentity,
    region: String,
    /// The tags of the file systems that the access points are in.
    file_systems: CloudTags,
}

fn file_system_of(id: &ResourceId) -> Option<ResourceId> {
    let Some(Locator::FileSystem(name)) =
        id.locator().filter(|_| id.kind() == Kind::EfsAccessPoint)
    else {
        return None;
    };
    Some(ResourceId::new(Kind::EfsFileSystem, name))
}

impl Backups {
    pub async fn read(session: &Session, connection: &Connection, ids: &[&ResourceId]) -> Self {
        let mut backups = Self::read_plans(session, connection).await;
        backups.read_file_systems(connection, ids).await;
        backups
    }

    /// The part of [`read`](Self::read) that takes longest, and can begin before the volumes are known.
    pub async fn read_plans(session: &Session, connection: &Connection) -> Self {
        let unknown = |why: String, error| Self {
            known: Err(why),
            last_snapshots: None,
            error,
        };
        let account = match &connection.account {
            _ if !session.config.looks_at_backups => {
                return unknown("--backups=false is set".to_owned(), None);
            }
            None => return unknown("only the backup plans of AWS are read".to_owned(), None),
            Some(account) => account,
        };
        let (identity, (plans, error)) = tokio::join!(account.identity(), account.backup_plans());
        let identity = match identity {
            Ok(identity) => identity,
            Err(error) => return unknown(error.to_string(), Some(error)),
        };
        let known = KnownPlans {
            plans,
            account: identity,
            region: account.region().to_owned(),
            file_systems: CloudTags::default(),
        };
        Self {
            known: Ok(known),
            last_snapshots: None,
            error,
        }
    }

    pub async fn read_file_systems(&mut self, connection: &Connection, ids: &[&ResourceId]) {
        if let Ok(known) = &mut self.known
            && !known.plans.selections.is_empty()
        {
            let wanted = ids.iter().filter_map(|id| file_system_of(id));
            known.file_systems = readings::read(connection, wanted, |_, _| true).await;
        }
    }

    pub async fn read_snapshots(&mut self, connection: &Connection, ids: &[&ResourceId]) {
        let volumes: Vec<_> = ids
            .iter()
            .copied()
            .filter(|id| id.kind() == Kind::EbsVolume)
            .collect();
        let Some(account) = connection
            .account
            .as_ref()
            .filter(|_| self.known.is_ok() && !volumes.is_empty())
        else {
            return;
        };
        let progress = output::counter("Reading snapshots");
        match account
            .last_snapshots(&volumes, &|snapshots| progress.inc(snapshots as u64))
            .await
        {
            Ok(newest) => self.last_snapshots = Some(newest),
            Err(error) => _ = self.error.get_or_insert(error),
        }
    }

    pub fn note(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        let why = if error.kind == ErrorKind::Denied {
            format!("{} is denied", error.action)
        } else {
            error.to_string()
        };
        Some(format!(
            "not everything about backups is known, since {why}; --backups=false stops asking"
        ))
    }

    pub fn plans(&self) -> Option<&BackupPlans> {
        self.known.as_ref().ok().map(|known| &known.plans)
    }

    pub fn account(&self) -> Option<&str> {
        self.known
            .as_ref()
            .ok()
            .map(|known| known.account.id.as_str())
    }

    pub fn knows_snapshots(&self) -> bool {
        self.last_snapshots.is_some()
    }

    pub fn last_snapshot(&self, id: &ResourceId) -> Option<i64> {
        self.last_snapshots.as_ref()?.get(id).copied()
    }

    /// `found` is `None` if the volume could not be read.
    pub fn coverage(&self, id: &ResourceId, found: Option<&Found>) -> BackupCoverage {
        self.judge(id, found, |plans, resource| plans.coverage(resource))
            .unwrap_or_else(BackupCoverage::unknown)
    }

    /// Says which tags would get the volume into a plan. Those whose key it has come nearest.
    pub fn suggestion(&self, id: &ResourceId, found: Option<&Found>) -> Option<String> {
        let suggest = |plans: &BackupPlans, resource: &BackupResource| {
            let mut ways: Vec<_> = plans.wanted_tags(resource).into_iter().collect();
            let names = |way: &WantedTags, key: &str| {
                way.tags.keys().any(|it| it.eq_ignore_ascii_case(key))
            };
            let present: BTreeMap<&str, &str> = resource
                .tags
                .iter()
                .filter(|(key, _)| ways.iter().any(|way| names(way, key)))
                .collect();
            ways.retain(|way| present.is_empty() || present.keys().any(|key| names(way, key)));
            ways.sort_by_key(|way| way.tags.len());
            let wanted = ways.iter().take(MAX_SUGGESTED).map(|way| {
                let tags: Vec<_> = way
                    .tags
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect();
                format!("{} wants {}", quoted(way.plan), tags.join(" and "))
            });
            let wanted = wanted.collect::<Vec<_>>().join("; ");
            let owner = if id.kind() == Kind::EfsAccessPoint {
                "Its file system"
            } else {
                "It"
            };
            let has: String = present
                .iter()
                .map(|(key, value)| format!("{owner} has {key}={value}. "))
                .collect();
            let place = if id.kind() == Kind::EfsAccessPoint {
                " on the file system"
            } else {
                ""
            };
            (!wanted.is_empty()).then(|| format!("{has}The plan {wanted}{place}."))
        };
        self.judge(id, found, suggest).ok().flatten()
    }

    /// What `changes` do to the volume's backups, if anything.
    pub fn effect(
        &self,
        subject: &Subject,
        id: &ResourceId,
        found: &Found,
        changes: &[Change],
    ) -> Option<BackupEffect> {
        let kept = found
            .tags
            .filter(|key, _| changes.iter().all(|change| change.key != key));
        let changed = Found {
            tags: kept.with(&plan::to_set(changes)),
            ..found.clone()
        };
        let (before, after) = (
            self.coverage(id, Some(found)),
            self.coverage(id, Some(&changed)),
        );
        // Leaving a plan that only may select the volume is a risk, but joining one is no assurance.
        let (plans_before, plans_after) = (before.all_plans(), after.all_plans());
        let is_left = |plan: &&String| {
            !plans_after.contains(plan)
                || (before.plans.contains_key(*plan) && !after.plans.contains_key(*plan))
        };
        let leaves: Vec<_> = plans_before.into_iter().filter(is_left).cloned().collect();
        let joins: Vec<_> = after
            .plans
            .keys()
            .filter(|plan| !before.plans.contains_key(*plan))
            .cloned()
            .collect();
        let keeps_snapshots = leaves.iter().filter(|plan| {
            self.plans()
                .is_some_and(|plans| plans.deletes_snapshots_by_tag(plan))
        });
        let keeps_snapshots = keeps_snapshots.cloned().collect();
        (!leaves.is_empty() || !joins.is_empty()).then(|| BackupEffect {
            subject: subject.clone(),
            leaves,
            joins,
            state: after.state(),
            state_before: before.state(),
            keeps_snapshots,
        })
    }

    fn judge<T>(
        &self,
        id: &ResourceId,
        found: Option<&Found>,
        judge: impl FnOnce(&BackupPlans, &BackupResource) -> T,
    ) -> Result<T, String> {
        let KnownPlans {
            plans,
            account,
            region,
            file_systems,
        } = self.known.as_ref().map_err(Clone::clone)?;
        let found = found.ok_or("its tags could not be read")?;
        let file_system = file_system_of(id);
        let no_tags = StringMap::default();
        let (backup_type, service, name, tags) = match (id.kind(), &file_system) {
            (Kind::EbsVolume, _) => (BackupType::Ebs, "ec2", format!("volume/{id}"), &found.tags),
            (Kind::EfsFileSystem, _) => (
                BackupType::Efs,
                "elasticfilesystem",
                format!("file-system/{id}"),
                &found.tags,
            ),
            (Kind::FsxFileSystem, _) => (
                BackupType::Fsx,
                "fsx",
                format!("file-system/{id}"),
                &found.tags,
            ),
            (Kind::EfsAccessPoint, Some(file_system)) => {
                let tags = match file_systems.get(file_system) {
                    Some(Ok(found)) => &found.tags,
                    Some(Err(failure)) => {
                        return Err(format!(
                            "the tags of its file system are unknown: {}",
                            failure.error
                        ));
                    }
                    // There is no selection to read them for.
                    None => &no_tags,
                };
                (
                    BackupType::Efs,
                    "elasticfilesystem",
                    format!("file-system/{file_system}"),
                    tags,
                )
            }
            _ => {
                return Err(
                    "it is backed up with its file system, which its handle does not name"
                        .to_owned(),
                );
            }
        };
        let arn = format!(
            "arn:{}:{service}:{region}:{}:{name}",
            account.partition, account.id
        );
        let (volume_type, placement) = (found.disk.volume_type.as_deref(), found.disk.placement);
        Ok(judge(
            plans,
            &BackupResource {
                backup_type,
                arn: &arn,
                tags,
                attachment: found.attachment,
                volume_type,
                placement,
            },
        ))
    }
}

/// What some planned changes do to backups, and a note if not all is known. Nothing is asked without a change.
pub async fn effects<'a>(
    session: &Session,
    connection: &Connection,
    readings: &CloudTags,
    changes: impl Iterator<Item = (&'a ResourceId, &'a Subject, &'a [Change])>,
) -> (Vec<BackupEffect>, Option<String>) {
    let may_matter = |id: &ResourceId| {
        matches!(
            id.kind(),
            Kind::EbsVolume | Kind::EfsFileSystem | Kind::FsxFileSystem
        )
    };
    let changes: Vec<_> = changes
        .filter(|(id, _, changes)| may_matter(id) && !changes.is_empty())
        .collect();
    if changes.is_empty() {
        return (Vec::new(), None);
    }
    let backups = Backups::read(session, connection, &[]).await;
    let effect = |(id, subject, changes)| {
        backups.effect(subject, id, readings.get(id)?.as_ref().ok()?, changes)
    };
    let mut effects: Vec<_> = changes.into_iter().filter_map(effect).collect();
    effects.sort_by(|a, b| a.subject.cmp(&b.subject));
    (effects, backups.note())
}
