//! The arguments and environment that a Deployment gives its tagger.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container};
use kube::Api;
use kube::api::ListParams;

use super::access::ServiceAccount;
use super::{ApiError, Cluster};

#[derive(Debug)]
pub struct Installation {
    pub account: ServiceAccount,
    /// With `$(NAME)` expanded where the value is known.
    pub arguments: Vec<String>,
    /// `None` is a value that is not read: a Secret's, or one that only the pod knows.
    pub environment: BTreeMap<String, Option<String>>,
    /// Secrets that supply further variables.
    pub secrets: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("neither it nor any of its containers or images has \"tagger\" in its name")]
    NoTagger,
    #[error("it needs {0}, which does not exist")]
    Missing(String),
}

/// The namespace and name of each Deployment that runs pvc-tagger or k8s-pvc-tagger as a controller.
pub async fn controllers(
    cluster: &Cluster,
    namespace: Option<&str>,
    is_command: impl Fn(&str) -> bool,
) -> Result<Vec<(String, String)>, ApiError> {
    let client = cluster.client.clone();
    let api: Api<Deployment> = match namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    };
    let is_controller = |container: &Container| {
        let first_word = container
            .command
            .iter()
            .flatten()
            .skip(1)
            .chain(container.args.iter().flatten())
            .next();
        let image_name = container
            .image
            .as_deref()
            .and_then(|image| image.rsplit('/').next())
            .unwrap_or_default();
        (image_name.contains("pvc-tagger") || container.name.ends_with("pvc-tagger"))
            && !first_word.is_some_and(|word| is_command(word))
    };
    let (mut found, mut params) = (Vec::new(), ListParams::default().limit(250));
    loop {
        let page = ApiError::timed(api.list(&params)).await?;
        for Deployment { metadata, spec, .. } in page.items {
            if spec
                .and_then(|spec| spec.template.spec)
                .is_some_and(|pod| pod.containers.iter().any(is_controller))
            {
                found.push((
                    metadata.namespace.unwrap_or_default(),
                    metadata.name.unwrap_or_default(),
                ));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

pub async fn installation(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Installation, Error> {
    let deployment =
        ApiError::timed(Api::<Deployment>::namespaced(cluster.client.clone(), namespace).get(name))
            .await?;
    let mut pod = deployment
        .spec
        .and_then(|spec| spec.template.spec)
        .unwrap_or_default();
    let is_tagger = |container: &Container| {
        container.name.contains("tagger")
            || container
                .image
                .as_ref()
                .is_some_and(|image| image.contains("tagger"))
    };
    pod.containers
        .sort_by_key(|container| !is_tagger(container));
    // Another program's arguments would pass for empty settings, under which every owned tag is to be removed.
    let container = pod
        .containers
        .into_iter()
        .next()
        .filter(|first| is_tagger(first) || name.contains("tagger"));
    let container = container.ok_or(Error::NoTagger)?;

    let config_maps = Api::<ConfigMap>::namespaced(cluster.client.clone(), namespace);
    let data =
        async |name: &str, optional: Option<bool>| match ApiError::timed(config_maps.get_opt(name))
            .await?
        {
            None if optional != Some(true) => Err(Error::Missing(format!("the ConfigMap {name}"))),
            map => Ok(map.and_then(|map| map.data).unwrap_or_default()),
        };
    let (mut environment, mut secrets) = (BTreeMap::new(), Vec::new());
    for source in container.env_from.into_iter().flatten() {
        secrets.extend(source.secret_ref.map(|secret| secret.name));
        if let Some(map) = source.config_map_ref {
            let prefix = source.prefix.unwrap_or_default();
            environment.extend(
                data(&map.name, map.optional)
                    .await?
                    .into_iter()
                    .map(|(key, value)| (format!("{prefix}{key}"), Some(value))),
            );
        }
    }
    for variable in container.env.into_iter().flatten() {
        let value = match variable.value_from {
            None => Some(expand(&variable.value.unwrap_or_default(), &environment)),
            Some(source) => match source.config_map_key_ref {
                Some(map) => match data(&map.name, map.optional).await?.remove(&map.key) {
                    None if map.optional == Some(true) => continue,
                    None => {
                        return Err(Error::Missing(format!(
                            "the key {} of the ConfigMap {}",
                            map.key, map.name
                        )));
                    }
                    value => value,
                },
                None => source
                    .field_ref
                    .filter(|field| field.field_path == "metadata.namespace")
                    .map(|_| namespace.to_owned()),
            },
        };
        environment.insert(variable.name, value);
    }
    let words = container
        .command
        .into_iter()
        .flatten()
        .skip(1)
        .chain(container.args.into_iter().flatten());
    Ok(Installation {
        account: ServiceAccount {
            namespace: namespace.to_owned(),
            name: pod
                .service_account_name
                .unwrap_or_else(|| "default".to_owned()),
        },
        arguments: words.map(|word| expand(&word, &environment)).collect(),
        environment,
        secrets,
    })
}

/// As the kubelet does: `$(NAME)` is replaced if it is known, and `$$` is one `$`.
fn expand(mut text: &str, environment: &BTreeMap<String, Option<String>>) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let reference = after
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'));
        let known =
            reference.and_then(|(name, rest)| Some((environment.get(name)?.as_deref()?, rest)));
        let (value, rest) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        text = rest;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_known_references_and_leaves_template_variables() {
        let environment = BTreeMap::from([
            ("ENV".to_owned(), Some("prod".to_owned())),
            ("POD".to_owned(), None),
        ]);
        assert_eq!(
            expand("$(ENV) $$(ENV) $(POD) {{ $.Name }} $", &environment),
            "prod $(ENV) $(POD) {{ $.Name }} $"
        );
    }
}
