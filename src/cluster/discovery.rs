//! Asks the API server which kinds it serves. Every user may ask that.

use kube::api::ApiResource;
use kube::discovery::{self, Scope};
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{OwnerKind, clip};

use super::watch::api_resource;
use super::{ApiError, Cluster};

/// The most stable version of one of `--owner-kinds`, whose name gives neither a version nor a kind.
/// A kind that cannot own claims counts as not found.
pub async fn owner_resource(cluster: &Cluster, kind: OwnerKind) -> Result<ApiResource, ApiError> {
    let not_found = |why: String| ApiError {
        status: Some(404),
        message: clip(&why, 500).into_owned(),
    };
    let group = ApiError::timed(async {
        match discovery::group(&cluster.client, kind.group()).await {
            Err(kube::Error::Discovery(_)) => Ok(None),
            result => result.map(Some),
        }
    });
    let Some(group) = group.await? else {
        return Err(not_found(format!(
            "the API group {} is not installed",
            kind.group()
        )));
    };
    let mut namespaced = Vec::new();
    for (resource, capabilities) in group.resources_by_stability() {
        match (resource.plural == kind.plural(), capabilities.scope) {
            (true, Scope::Namespaced) => return Ok(resource),
            (true, Scope::Cluster) => {
                return Err(not_found(
                    "only owners in a claim's namespace are followed".to_owned(),
                ));
            }
            (false, Scope::Namespaced) => namespaced.push(resource.plural),
            (false, Scope::Cluster) => {}
        }
    }
    namespaced.sort();
    Err(not_found(format!(
        "its API group has no such resource, only [{}]",
        namespaced.join(", ")
    )))
}

/// Whether the TagPolicy CRD is known not to be installed.
pub async fn lacks_policies(cluster: &Cluster) -> bool {
    let api_version = api_resource(WatchedKind::Policies).api_version;
    ApiError::timed(cluster.client.list_api_group_resources(&api_version))
        .await
        .is_err_and(|error| error.is_not_found())
}
