//! Asks the API server whether a right is granted, without using it.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::api::{Api, ApiResource, PostParams};

use super::{ApiError, Cluster};

#[derive(Clone, Debug, Default)]
pub struct Right {
    pub group: String,
    /// With its subresource, if any: `tagpolicies/status`.
    pub resource: String,
    /// `None` means the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// Whether `account`, or else the caller, may use `verb`.
pub async fn is_allowed(
    cluster: &Cluster,
    account: Option<&ServiceAccount>,
    right: &Right,
    verb: &str,
) -> Result<bool, ApiError> {
    let (resource, subresource) = right
        .resource
        .split_once('/')
        .unwrap_or((&right.resource, ""));
    let resource_attributes = Some(ResourceAttributes {
        group: Some(right.group.clone()),
        resource: Some(resource.to_owned()),
        subresource: Some(subresource.to_owned()),
        namespace: right.namespace.clone(),
        // RBAC cannot limit `create` by name.
        name: right.name.clone().filter(|_| verb != "create"),
        verb: Some(verb.to_owned()),
        ..ResourceAttributes::default()
    });
    let (client, params) = (cluster.client.clone(), PostParams::default());
    let status = if let Some(ServiceAccount { namespace, name }) = account {
        let groups = [
            "system:authenticated".to_owned(),
            "system:serviceaccounts".to_owned(),
            format!("system:serviceaccounts:{namespace}"),
        ];
        let user = Some(format!("system:serviceaccount:{namespace}:{name}"));
        let spec = SubjectAccessReviewSpec {
            resource_attributes,
            user,
            groups: Some(groups.into()),
            ..Default::default()
        };
        ApiError::timed(Api::all(client).create(
            &params,
            &SubjectAccessReview {
                spec,
                ..Default::default()
            },
        ))
        .await?
        .status
    } else {
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes,
            ..Default::default()
        };
        ApiError::timed(Api::all(client).create(
            &params,
            &SelfSubjectAccessReview {
                spec,
                ..Default::default()
            },
        ))
        .await?
        .status
    };
    Ok(status.is_some_and(|status| status.allowed))
}

/// Whether the API server knows `resource` at all.
pub async fn is_served(cluster: &Cluster, resource: &ApiResource) -> Result<bool, ApiError> {
    match ApiError::timed(
        cluster
            .client
            .list_api_group_resources(&resource.api_version),
    )
    .await
    {
        Ok(list) => Ok(list
            .resources
            .iter()
            .any(|served| served.name == resource.plural)),
        Err(error) if error.is_not_found() => Ok(false),
        Err(error) => Err(error),
    }
}
