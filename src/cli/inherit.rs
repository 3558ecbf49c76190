//! `--from-deployment`: lays the caller's flags over those of a running installation.

use super::arguments::Source;
use super::environment::Variable;
use super::flags::values::Qualified;
use super::flags::{self, Flags};
use super::grammar::Command;
use super::invocation::Invocation;
use super::spelling::{self, flag_name};
use crate::cluster::deployment::Installation;
use crate::cluster::{Cluster, OnThrottling, deployment};
use crate::commands::{Error, Session};
use crate::output;

/// Connects to the cluster, since the flags are complete only once the Deployment has been read from it.
pub async fn open_session(source: &Source, invocation: &Invocation) -> Result<Session, Error> {
    // A mistake in the flags is reported before any waiting on the network.
    source.flags.tags.settings()?;
    let cluster = Cluster::new(&source.flags.connection.cluster(), OnThrottling::Wait).await?;
    if let Some(kubeconfig) = &cluster.passed_over {
        let (url, path) = (&cluster.url, kubeconfig.display());
        output::note(&format!("using this pod's own cluster at {url}; pass --kubeconfig={path} for kubectl's"));
    }
    let version = cluster.version().await?;
    let Some(Qualified { namespace, name }) = &source.from_deployment else {
        return Ok(Session::new(cluster, version, source.flags.for_commands()?, None));
    };

    let what = format!("the Deployment {namespace}/{name}");
    let unusable = |cause: String| Error::Usage(format!("cannot use {what}: {cause}"));
    let installation =
        deployment::installation(&cluster, namespace, name).await.map_err(|error| unusable(error.to_string()))?;
    let flags = merge(&installation, invocation, &what).map_err(unusable)?;
    Ok(Session::new(cluster, version, flags.for_commands()?, Some(installation.account)))
}

/// The flags to work with, or why the installation's cannot be known. `what` names it in warnings.
fn merge(installation: &Installation, invocation: &Invocation, what: &str) -> Result<Flags, String> {
    let inherited = inherited_words(installation)?;
    for flag in unknowable_flags(installation, &inherited) {
        if !invocation.sets(&flag) {
            return Err(format!("it takes --{flag} from a Secret or from its pod; pass that flag yourself"));
        }
    }
    for secret in &installation.secrets {
        output::warning(&format!("{what} takes variables from the Secret {secret}, which is not read"));
    }
    let cli = invocation.parse(&inherited).map_err(|usage| usage.first_line())?;
    let source = cli.command.and_then(Command::into_source).ok_or("this command takes no settings from it")?;
    Ok(source.flags)
}

/// The variables of the inherited flags. Of two for one flag, the later wins.
fn inherited_variables() -> Vec<Variable> {
    let names = flags::inherited_names();
    let legacy = Variable::legacy().filter(|variable| names.contains(&variable.flag));
    legacy.chain(names.iter().map(|name| Variable::of_flag(name))).collect()
}

/// The inherited flags that `installation` sets, as arguments.
fn inherited_words(installation: &Installation) -> Result<Vec<String>, String> {
    let mut words = vec![format!("--lease-lock-namespace={}", installation.account.namespace)];
    for variable in inherited_variables() {
        if let Some(assignment) = variable.read(|name| installation.environment.get(name).cloned().flatten()) {
            words.push(assignment.word());
        }
    }
    let names = flags::inherited_names();
    for word in spelling::normalise(installation.arguments.iter().cloned()) {
        if !word.starts_with('-') {
            return Err(format!("it has the stray argument {word:?}, after which k8s-pvc-tagger ignores all flags"));
        }
        if names.iter().any(|name| name == flag_name(&word)) {
            words.push(word);
        }
    }
    Ok(words)
}

/// The inherited flags that `installation` sets from a value that was not read, such as a Secret's.
fn unknowable_flags(installation: &Installation, inherited: &[String]) -> Vec<String> {
    let unread: Vec<&String> =
        installation.environment.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name).collect();
    let mut flags = Vec::new();
    for variable in inherited_variables() {
        if unread.contains(&&variable.name) {
            flags.push(variable.flag);
        }
    }
    for word in inherited {
        if unread.iter().any(|name| word.contains(&format!("$({name})"))) {
            flags.push(flag_name(word).to_owned());
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::access::ServiceAccount;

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
        let environment =
            [("AWS_REGION", "eu-west-1"), ("DEBUG", "true"), ("PVC_TAGGER_AZURE_ENDPOINT", "http://127.0.0.1:1")];
        let installation = Installation {
            account: ServiceAccount { namespace: "system".to_owned(), name: "tagger".to_owned() },
            arguments: arguments.map(str::to_owned).into(),
            environment: environment.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))).into(),
            secrets: Vec::new(),
        };
        assert_eq!(
            inherited_words(&installation).unwrap(),
            ["--lease-lock-namespace=system", "--region=eu-west-1", "--default-tags=a=1", "--events=false"]
        );
    }
}
