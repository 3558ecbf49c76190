//! What the chart makes of its values, with no cluster.

use std::fs;

use pvc_tagger_testbed::helm::{Release, as_pod, helm, items};
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use super::{path, read, render, sample};
use crate::BINARY;

#[test]
fn every_example_passes_lint_and_gives_flags_that_the_binary_knows() {
    let examples: Vec<_> = fs::read_dir(path("examples/values"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        helm()
            .args(["lint", "--strict"])
            .arg(path("helm"))
            .flag("values", &example)
            .run()
            .expect_code(0);
        let manifests = render(&fs::read_to_string(&example).unwrap());
        // Arguments are read in order, so an unknown one fails before the help is reached.
        as_pod(Launch::new(BINARY), manifests.one("Deployment"), "pod-1")
            .arg("--help")
            .run()
            .expect_code(0);
    }
    Launch::new(BINARY)
        .args(["--no-such-flag", "--help"])
        .run()
        .expect_code(2);
}

#[test]
fn names_and_selector_are_those_of_k8s_pvc_tagger() {
    for (release, values, name, app, account) in [
        (
            "r",
            "{}",
            "r-k8s-pvc-tagger",
            "k8s-pvc-tagger",
            "r-k8s-pvc-tagger",
        ),
        (
            "my-k8s-pvc-tagger",
            "serviceAccount: {name: tagger}",
            "my-k8s-pvc-tagger",
            "k8s-pvc-tagger",
            "tagger",
        ),
        (
            "r",
            "{nameOverride: tags, serviceAccount: {create: false}}",
            "r-tags",
            "tags",
            "default",
        ),
        (
            "r",
            "fullnameOverride: exact",
            "exact",
            "k8s-pvc-tagger",
            "exact",
        ),
    ] {
        let manifests = Release::new(path("helm"), release, "ops").render(values);
        let deployment = manifests.one("Deployment");
        let selector =
            json!({"app.kubernetes.io/name": app, "app.kubernetes.io/instance": release});
        assert_eq!(deployment["metadata"]["name"], name);
        assert_eq!(deployment["spec"]["selector"]["matchLabels"], selector);
        assert_eq!(manifests.one("Service")["spec"]["selector"], selector);
        assert_eq!(
            manifests.one("PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
            selector
        );
        assert_eq!(manifests.pod()["serviceAccountName"], account);
        assert_eq!(
            manifests.one("ClusterRoleBinding")["subjects"][0]["name"],
            account
        );
    }
}

#[test]
fn extra_arguments_keep_their_meaning_and_come_last() {
    let manifests = render(
        "
        annotationPrefix: acme
        region: eu-west-1
        debug: true
        extraEnvs: {AWS_REGION: eu-north-1, AWS_MAX_ATTEMPTS: 3}
        extraArgs:
          allow-all-tags: false
          annotation-prefix: '{{ .Release.Name }}'
          copy-labels: [team, app]
          debug: true
          metrics-port: 9000
          resync-interval: 0
          skip-static-volumes: ''
          tag-efs-file-systems:",
    );
    let expected = "--lease-id=$(POD_NAME) --annotation-prefix=acme --allow-all-tags=false --annotation-prefix=r \
        --copy-labels=team,app --debug=true --metrics-port=9000 --resync-interval=0 --skip-static-volumes \
        --tag-efs-file-systems";
    assert_eq!(manifests.args().join(" "), expected);
    let fixed: Vec<_> = items(&manifests.container()["env"])
        .filter(|variable| variable["value"].is_string())
        .collect();
    let variable = |name, value| json!({"name": name, "value": value});
    let expected = [
        variable("DEBUG", "true"),
        variable("AWS_REGION", "eu-north-1"),
        variable("AWS_MAX_ATTEMPTS", "3"),
    ];
    assert_eq!(json!(fixed), json!(expected));
    assert_eq!(manifests.container()["ports"][1]["containerPort"], 9000);
    let confinement = manifests.one("ValidatingAdmissionPolicy")["spec"].to_string();
    assert!(
        confinement.contains("'r/owned'") && !confinement.contains("acme"),
        "{confinement}"
    );
}

#[test]
fn pod_values_are_copied() {
    let pod = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}],
        "priorityClassName": "high",
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "dnsConfig": {"searches": ["internal"]},
    });
    let container = json!({"volumeMounts": [{"name": "ca", "mountPath": "/ca"}], "resources": {"limits": {"cpu": "10m"}}});
    let mut values = json!({
        "replicaCount": 0,
        "image": {"repository": "localhost/mine", "tag": "7"},
        "podLabels": {"team": "storage"},
        "podAnnotations": {"note": "hello"},
        "extraObjects": [
            {"kind": "PodDisruptionBudget", "metadata": {"name": "own-{{ .Release.Name }}"}},
            "kind: ConfigMap\nmetadata: {name: text-{{ .Release.Name }}}",
        ],
    });
    let fields = |object: &Value| object.as_object().unwrap().clone();
    values
        .as_object_mut()
        .unwrap()
        .extend(fields(&pod).into_iter().chain(fields(&container)));

    let manifests = render(&values.to_string());
    for (given, rendered) in [(&pod, manifests.pod()), (&container, manifests.container())] {
        fields(given)
            .iter()
            .for_each(|(field, value)| assert_eq!(&rendered[field], value, "{field}"));
    }
    let deployment = &manifests.one("Deployment")["spec"];
    assert_eq!(deployment.get("replicas"), None);
    assert_eq!(
        deployment["template"]["metadata"]["labels"]["team"],
        "storage"
    );
    assert_eq!(
        deployment["template"]["metadata"]["annotations"]["note"],
        "hello"
    );
    assert_eq!(manifests.container()["image"], "localhost/mine:7");
    assert_eq!(
        manifests.one("PodDisruptionBudget")["metadata"]["name"],
        "own-r"
    );
    assert_eq!(manifests.one("ConfigMap")["metadata"]["name"], "text-r");
}

#[test]
fn cloud_values_set_flags_and_workload_identity() {
    let gcp = render(&read("examples/values/gcp.yaml"));
    assert_eq!(
        gcp.args()[1..3],
        ["--cloud=gcp", "--gcp-project=my-project"]
    );
    let google_account =
        json!({"iam.gke.io/gcp-service-account": "pvc-tagger@my-project.iam.gserviceaccount.com"});
    assert_eq!(
        gcp.one("ServiceAccount")["metadata"]["annotations"],
        google_account
    );
    let regional = render("{cloud: gcp, gcp: {region: europe-west1}}");
    assert_eq!(
        regional.args()[1..],
        ["--cloud=gcp", "--gcp-region=europe-west1"]
    );

    let azure = render("{cloud: azure, azure: {cloud: china, clientId: me, tenantId: us}}");
    assert_eq!(azure.args()[1..], ["--azure-cloud=china", "--cloud=azure"]);
    let identity = json!({"azure.workload.identity/client-id": "me", "azure.workload.identity/tenant-id": "us"});
    assert_eq!(
        azure.one("ServiceAccount")["metadata"]["annotations"],
        identity
    );
    assert_eq!(
        azure.one("Deployment")["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"],
        "true"
    );
}

#[test]
fn changes_are_held_unless_that_is_turned_off() {
    // Null drops the default, which is how `--reuse-values` leaves a release from before the value existed.
    for values in ["{}", "holdChanges: 20", "holdChanges: null"] {
        assert_eq!(
            render(values).args(),
            ["--lease-id=$(POD_NAME)"],
            "{values}"
        );
    }
    // Helm reads numbers as floats, and would print a million as 1e+06.
    for limit in [0, 5, 1_000_000] {
        assert_eq!(
            render(&format!("holdChanges: {limit}")).args()[1..],
            [format!("--hold-changes={limit}")]
        );
    }
}

#[test]
fn the_schema_names_a_mistake() {
    for (values, named) in [
        ("cloud: ec2", "cloud"),
        ("sources: {namespace: false}", "namespace"),
        ("recordOwnership: 'false'", "recordOwnership"),
        ("holdChanges: -1", "holdChanges"),
        ("holdChanges: true", "holdChanges"),
        ("extraArgs: [--dry-run]", "extraArgs"),
        ("defaultTags: {team: {name: a}}", "defaultTags"),
    ] {
        let stderr = sample().template(values).run().expect_code(1).stderr;
        assert!(
            stderr.contains("schema") && stderr.contains(named),
            "{values}: {stderr}"
        );
    }
}

#[test]
fn the_crd_is_the_one_the_binary_prints() {
    let printed = Launch::new(BINARY).arg("crd").run().expect_code(0).stdout;
    assert_eq!(
        read("helm/files/tagpolicy-crd.yaml"),
        printed,
        "run: pvc-tagger crd > helm/files/tagpolicy-crd.yaml"
    );
    let printed: Value = serde_saphyr::from_str(&printed).unwrap();
    assert_eq!(
        render("{}").one("CustomResourceDefinition")["spec"],
        printed["spec"]
    );
    for values in ["installCRD: false", "sources: {policies: false}"] {
        assert!(
            render(values).all("CustomResourceDefinition").is_empty(),
            "{values}"
        );
    }
}
