//! Lays the caller's flags over those of a running installation: that of `--from-deployment`, or the cluster's only one.

use super::arguments::{FromDeployment, SettingsArguments};
use super::environment::Variable;
use super::flags::values::Qualified;
use super::flags::{self, Flags};
use super::grammar::Command;
use super::invocation::Invocation;
use super::spelling::{self, flag_name};
use crate::cluster::access::ServiceAccount;
use crate::cluster::deployment::Installation;
use crate::cluster::{Cluster, OnThrottling, deployment};
use crate::commands::{Config, Error, Session};
use crate::output;

/// Connects to the cluster, since the flags are complete only once the Deployment has been read from it.
pub async fn open_session(
    source: &SettingsArguments,
    invocation: &Invocation,
) -> Result<Session, Error> {
    // A mistake in the flags is reported before any waiting on the network.
    source.flags.tags.settings()?;
    let cluster = Cluster::new(&source.flags.connection.cluster(), OnThrottling::Wait).await?;
    if let Some(kubeconfig) = &cluster.passed_over {
        let (url, path) = (&cluster.url, kubeconfig.display());
        output::note(&format!(
            "using this pod's own cluster at {url}; pass --kubeconfig={path} for kubectl's"
        ));
    }
    let version = cluster.version().await?;
    let inherited = match &source.from_deployment {
        Some(FromDeployment::Named(named)) => Some(
            inherit(&cluster, named, invocation)
                .await
                .map_err(Error::Usage)?,
        ),
        Some(FromDeployment::None) => None,
        None if !invocation.uses_tag_settings()
            || flags::tag_setting_names()
                .iter()
                .any(|flag| invocation.gives(flag)) =>
        {
            None
        }
        None => {
            let namespace = source
                .flags
                .tags
                .lease_namespace()
                .filter(|_| invocation.gives("lease-lock-namespace"));
            let found = find_and_inherit(&cluster, namespace.as_deref(), invocation).await;
            found
                .inspect_err(|why| {
                    output::note(&format!("using the default tag settings, since {why}"))
                })
                .ok()
        }
    };
    let (flags, account) = inherited.map_or_else(
        || (source.flags.clone(), None),
        |(flags, account)| (flags, Some(account)),
    );
    let config = Config {
        looks_at_backups: source.backups,
        ..flags.for_commands()?
    };
    Ok(Session::new(cluster, version, config, account))
}

/// The error completes a note, and says what to pass.
async fn find_and_inherit(
    cluster: &Cluster,
    namespace: Option<&str>,
    invocation: &Invocation,
) -> Result<(Flags, ServiceAccount), String> {
    let advice = "pass --from-deployment=NAMESPACE/NAME or the controller's flags, or --from-deployment=none to leave out this note";
    let is_command = |word: &str| spelling::is_command(&super::grammar::root(), word);
    let found = deployment::controllers(cluster, namespace, is_command)
        .await
        .map_err(|error| {
            let why = if error.is_forbidden() {
                "you may not list Deployments".to_owned()
            } else {
                format!("the Deployments could not be listed ({error})")
            };
            format!("{why}; if a controller runs here, {advice}")
        })?;
    match found.as_slice() {
        [] => Err(format!(
            "no installation was found; if there is one, {advice}"
        )),
        [(namespace, name)] => {
            let only = Qualified {
                namespace: namespace.clone(),
                name: name.clone(),
            };
            let inherited = inherit(cluster, &only, invocation)
                .await
                .map_err(|why| format!("this command {why}"))?;
            output::note(&format!(
                "using the tag settings of the Deployment {namespace}/{name}; --from-deployment=none turns that off"
            ));
            Ok(inherited)
        }
        several => {
            let names: Vec<_> = several
                .iter()
                .take(5)
                .map(|(namespace, name)| format!("{namespace}/{name}"))
                .collect();
            Err(format!(
                "there are several installations; pass --from-deployment with one such as {}",
                names.join(" or ")
            ))
        }
    }
}

async fn inherit(
    cluster: &Cluster,
    Qualified { namespace, name }: &Qualified,
    invocation: &Invocation,
) -> Result<(Flags, ServiceAccount), String> {
    let what = format!("the Deployment {namespace}/{name}");
    let unusable = |cause: String| format!("cannot use {what}: {cause}");
    let installation = deployment::installation(cluster, namespace, name)
        .await
        .map_err(|error| unusable(error.to_string()))?;
    Ok((
        merge(&installation, invocation, &what).map_err(unusable)?,
        installation.account,
    ))
}

/// The flags to work with, or why the installation's cannot be known. `what` names it in warnings.
fn merge(
    installation: &Installation,
    invocation: &Invocation,
    what: &str,
) -> Result<Flags, String> {
    let inherited = inherited_words(installation)?;
    for flag in unknowable_flags(installation, &inherited) {
        if !invocation.sets(&flag) {
            return Err(format!(
                "it takes --{flag} from a Secret or from its pod; pass that flag yourself"
            ));
        }
    }
    for secret in &installation.secrets {
        output::warning(&format!(
            "{what} takes variables from the Secret {secret}, which is not read"
        ));
    }
    let cli = invocation
        .parse(&inherited)
        .map_err(|usage| usage.first_line())?;
    let source = cli
        .command
        .and_then(Command::into_source)
        .ok_or("this command takes no settings from it")?;
    Ok(source.flags)
}

/// The variables of the inherited flags. Of two for one flag, the later wins.
fn inherited_variables() -> Vec<Variable> {
    let names = flags::inherited_names();
    let legacy = Variable::legacy().filter(|variable| names.contains(&variable.flag));
    legacy
        .chain(names.iter().map(|name| Variable::of_flag(name)))
        .collect()
}

/// The inherited flags that `installation` sets, as arguments.
fn inherited_words(installation: &Installation) -> Result<Vec<String>, String> {
    let mut words = vec![format!(
        "--lease-lock-namespace={}",
        installation.account.namespace
    )];
    for variable in inherited_variables() {
        if let Some(assignment) =
            variable.read(|name| installation.environment.get(name).cloned().flatten())
        {
            words.push(assignment.word());
        }
    }
    let names = flags::inherited_names();
    for word in spelling::normalise(installation.arguments.iter().cloned()) {
        if !word.starts_with('-') {
            return Err(format!(
                "it has the stray argument {word:?}, after which k8s-pvc-tagger ignores all flags"
            ));
        }
        if names.iter().any(|name| name == flag_name(&word)) {
            words.push(word);
        }
    }
    Ok(words)
}

/// The inherited flags that `installation` sets from a value that was not read, such as a Secret's.
fn unknowable_flags(installation: &Installation, inherited: &[String]) -> Vec<String> {
    let unread: Vec<&String> = installation
        .environment
        .iter()
        .filter(|(_, value)| value.is_none())
        .map(|(name, _)| name)
        .collect();
    let mut flags = Vec::new();
    for variable in inherited_variables() {
        if unread.contains(&&variable.name) {
            flags.push(variable.flag);
        }
    }
    for word in inherited {
        if unread
            .iter()
            .any(|name| word.contains(&format!("$({name})")))
        {
            flags.push(flag_name(word).to_owned());
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_gives_its_tag_flags_but_never_an_endpoint_or_its_way_of_running() {
        let arguments = [
            "-default-tags",
            "a=1",
            "--dry-run",
            "--gcp-endpoint=http://127.0.0.1:1",
            "--events=false",
            "--context=other",
        ];
        let environment = [
            ("AWS_REGION", "eu-west-1"),
            ("DEBUG", "true"),
            ("PVC_TAGGER_AZURE_ENDPOINT", "http://127.0.0.1:1"),
        ];
        let installation = Installation {
            account: ServiceAccount {
                namespace: "system".to_owned(),
                name: "tagger".to_owned(),
            },
            arguments: arguments.map(str::to_owned).into(),
            environment: environment
                .map(|(name, value)| (name.to_owned(), Some(value.to_owned())))
                .into(),
            secrets: Vec::new(),
        };
        assert_eq!(
            inherited_words(&installation).unwrap(),
            [
                "--lease-lock-namespace=system",
                "--region=eu-west-1",
                "--default-tags=a=1",
                "--events=false"
            ]
        );
    }
}
