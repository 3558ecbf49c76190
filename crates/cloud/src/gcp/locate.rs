//! Fills in the project, zone or region that a handle leaves unspecified.

mod places;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pvc_tagger_core::handle::UNSPECIFIED;
use pvc_tagger_core::handle::gcp::{region_of, region_to_search};
use pvc_tagger_core::model::ResourceId;
use serde::Deserialize;
use tokio::time::Instant;

use self::places::Places;
use super::aggregated::{AggregatedPage, AggregatedScope, PARTIAL_SUCCESS};
use super::list::LIST;
use super::project::DefaultProject;
use super::target::{DISKS, GcpTarget};
use crate::rest::Api;
use crate::{CloudError, ErrorKind};

const AMBIGUITY_ADVICE: &str =
    "Name the zone in the volume, or pass --gcp-region if the disks are in different regions";

pub(super) struct DiskLocator {
    api: Arc<Api>,
    project: DefaultProject,
    places: Mutex<Places>,
}

#[derive(Deserialize)]
struct LocatedDisk {
    name: String,
}

impl DiskLocator {
    pub fn new(api: Arc<Api>, project: DefaultProject) -> Self {
        Self {
            api,
            project,
            places: Mutex::default(),
        }
    }

    pub async fn locate(&self, id: &ResourceId) -> Result<GcpTarget, CloudError> {
        let malformed = || {
            CloudError::new(
                ErrorKind::Invalid,
                DISKS.get,
                "BadHandle",
                "it names no Compute resource",
            )
        };
        let mut target = GcpTarget::parse(id).ok_or_else(malformed)?;
        target.project = self.project(&target.project, target.collection.get).await?;
        // Every resource is looked up, so that unused places expire even when no handle needs a search any more.
        let known = self.places().recall(id, Instant::now());
        if let Some(scope) = known {
            target.scope = scope;
        } else if let Some(among) = target.unspecified_among() {
            target.scope = self.search(&target, among, region_to_search(id)).await?;
            self.places()
                .remember(id.clone(), target.scope.clone(), Instant::now());
        }
        Ok(target)
    }

    /// The project that a handle means by `written`. `action` is the call that needs it.
    pub async fn project(&self, written: &str, action: &'static str) -> Result<String, CloudError> {
        let project = if written == UNSPECIFIED {
            self.project.get(action).await?
        } else {
            written
        };
        Ok(project.to_owned())
    }

    /// For a disk that is gone, and may be restored elsewhere.
    pub fn forget(&self, id: &ResourceId) {
        self.places().forget(id);
    }

    fn places(&self) -> MutexGuard<'_, Places> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The one zone or region that has a disk of this name, within `region` if that is known.
    async fn search(
        &self,
        target: &GcpTarget,
        among: &str,
        region: Option<&str>,
    ) -> Result<String, CloudError> {
        let is_searched = |scope: &str| scope.starts_with(among) && lies_in(scope, region);
        let GcpTarget { project, name, .. } = target;
        let (path, filter) = (
            format!("{}/aggregated/disks", target.project_path()),
            format!("name = \"{name}\""),
        );
        let (mut found, mut token) = (BTreeSet::new(), None::<String>);
        loop {
            let mut query = vec![("filter", filter.as_str()), PARTIAL_SUCCESS];
            query.extend(token.as_deref().map(|token| ("pageToken", token)));
            let page: AggregatedPage<LocatedDisk> =
                self.api.get(LIST, self.api.url(&path, &query)).await?;
            if let Some(scope) = page
                .unreachables
                .iter()
                .find(|scope| lies_in(scope, region))
            {
                // It could hold a namesake.
                return Err(CloudError::new(
                    ErrorKind::Unavailable,
                    LIST,
                    "Unreachable",
                    &format!("{scope} is not listed"),
                ));
            }
            let holds_it = |scope: &AggregatedScope<LocatedDisk>| {
                scope.disks.iter().any(|disk| disk.name == *name)
            };
            let scopes = page
                .items
                .into_iter()
                .filter(|(place, scope)| is_searched(place) && holds_it(scope));
            found.extend(scopes.map(|(place, _)| place));
            token = page.next_page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                break;
            }
        }
        match Vec::from_iter(found).as_slice() {
            [scope] => Ok(scope.clone()),
            [] => {
                let within = region
                    .map(|region| format!(" in {region}"))
                    .unwrap_or_default();
                Err(CloudError::new(
                    ErrorKind::NotFound,
                    LIST,
                    "notFound",
                    &format!("{project} has no disk {name}{within}"),
                ))
            }
            several => {
                let message = format!(
                    "the handle could mean the disk {name} in {}",
                    several.join(" or ")
                );
                Err(
                    CloudError::new(ErrorKind::Invalid, LIST, "Ambiguous", &message)
                        .advising(AMBIGUITY_ADVICE),
                )
            }
        }
    }
}

/// Whether `scope`, such as `zones/ZONE`, may lie in `region`. Anything may, if either is unknown.
fn lies_in(scope: &str, region: Option<&str>) -> bool {
    match (scope.split_once('/'), region) {
        (Some(("zones", zone)), Some(region)) => region_of(zone) == region,
        (Some(("regions", name)), Some(region)) => name == region,
        _ => true,
    }
}
