//! The example IAM policies, against the calls that the binary makes.

use std::fs;

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{EBS, EFS};
use pvc_tagger_testbed::helm::Release;
use pvc_tagger_testbed::iam::{Request, Role, applies, pod_identity, strings, web_identity};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::json;

use crate::chart::{parse, path, read};

const POLICIES: [&str; 7] = [
    "policy-backups",
    "policy-reader",
    "policy",
    "policy-prices",
    "policy-fsx",
    "policy-efs-file-systems",
    "policy-snapshots",
];

fn role(policies: &[&str]) -> Role {
    Role::with(
        &policies
            .iter()
            .map(|name| parse(&format!("examples/iam/{name}.json")))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn the_policies_allow_every_call_and_nothing_that_is_never_called() {
    let world = crate::world();
    let spec = || world.spec().tags(&[("team", "a"), ("old", "1")]);
    let claims = [
        spec().csi(EBS, &aws_id("vol")),
        spec().access_point(&aws_id("fsap")),
        spec().csi(EFS, &aws_id("fs")),
        spec().csi("fsx.csi.aws.com", &aws_id("fs")),
        spec().csi("fsx.openzfs.csi.aws.com", &aws_id("fsvol")),
    ]
    .map(|spec| world.bind(spec));
    let mut resources: Vec<_> = claims.iter().map(|claim| claim.resource.clone()).collect();
    let snapshot = aws_id("snap");
    world.aws.add(&snapshot, &[]);
    world.snapshot_content(
        EBS,
        json!({"volumeHandle": claims[0].resource}),
        Some(&snapshot),
    );
    resources.push(snapshot);

    world.aws.add_backup_plan_by_tag("daily", "backup", "daily");
    world
        .aws
        .add_lifecycle_policy("policy-1", json!({"ResourceTypes": ["INSTANCE"]}));
    let options = ["--tag-snapshots", "--tag-efs-file-systems"];
    let tagger = world.controller().args(options).start();
    for id in &resources {
        world.aws.expect_tags(id, &[("team", "a"), ("old", "1")]);
    }
    for claim in &claims {
        claim.set_tags(&[("team", "b")]);
    }
    for id in &resources {
        world.aws.expect_tags(id, &[("team", "b")]);
    }
    for command in [&["plan"][..], &["audit"], &["inventory"], &["doctor"]] {
        let output = world.command(command).args(options).run();
        assert_ne!(output.code, 2, "{command:?} failed: {}", output.stderr);
    }
    tagger.stop();

    let mut requests: Vec<_> = world
        .aws
        .calls(&Calls::all())
        .iter()
        .flat_map(Request::for_call)
        .collect();
    // No policy is needed for that.
    requests.retain(|request| request.action != "sts:GetCallerIdentity");
    let (everything, base) = (role(&POLICIES), role(&["policy"]));
    for request in &requests {
        assert!(everything.allows(request), "denied: {request:?}");
        let is_basic = resources[..2]
            .iter()
            .any(|id| request.resource.ends_with(id));
        if is_basic || request.action.ends_with("DescribeAccessPoints") {
            assert!(base.allows(request), "policy.json alone denies {request:?}");
        }
    }
    for statement in everything
        .0
        .iter()
        .filter(|statement| statement["Effect"] == "Allow")
    {
        for action in strings(&statement["Action"]) {
            for resource in strings(&statement["Resource"]) {
                // EFS's reference asks for this grant to list an access point's tags, though no call names it.
                if action == "elasticfilesystem:DescribeAccessPoints"
                    && resource.ends_with("access-point/*")
                {
                    continue;
                }
                let grant = json!({"Action": action, "Resource": resource});
                assert!(
                    requests.iter().any(|request| applies(&grant, request)),
                    "never used: {grant}"
                );
            }
        }
    }
}

#[test]
fn the_policies_deny_the_keys_that_the_binary_refuses() {
    let protected = [
        "Name",
        "name",
        "KubernetesCluster",
        "CSIVolumeName",
        "CSIVolumeSnapshotName",
        "kubernetes.io/cluster/blue",
        "kubernetes.io/created-for/pvc/name",
        "ebs.csi.aws.com/cluster",
        "ebs.csi.eks.amazonaws.com/cluster",
        "efs.csi.aws.com/cluster",
        "eks:eks-cluster-name",
        "fsx.openzfs.csi.aws.com/cluster",
        "SkipFinalBackupOnDeletion",
    ];
    let keys = [
        &protected[..],
        &["team", "app.kubernetes.io/name", "Namespace"],
    ]
    .concat();
    let asked: Vec<_> = keys.iter().map(|key| (*key, "x")).collect();
    let (world, role) = (crate::world(), role(&POLICIES));
    let claims = [
        world.spec(),
        world.spec().access_point(&aws_id("fsap")),
        world
            .spec()
            .csi("fsx.openzfs.csi.aws.com", &aws_id("fsvol")),
    ]
    .map(|spec| world.bind(spec.tags(&asked)));
    let _tagger = world.controller().start();

    for claim in &claims {
        let writes = Calls::writes().to(&claim.resource);
        world.aws.expect_calls(&writes, 1);
        let written = world.aws.calls(&writes).remove(0);
        let tag = Request::for_call(&written).remove(0);
        let untag = tag
            .action
            .replace("CreateTags", "DeleteTags")
            .replace("TagResource", "UntagResource");
        for (key, action) in keys
            .iter()
            .flat_map(|key| [(key, &tag.action), (key, &untag)])
        {
            let tag_keys = vec!["team".to_owned(), (*key).to_owned()];
            let request = Request {
                action: action.clone(),
                tag_keys,
                ..tag.clone()
            };
            assert_eq!(
                role.allows(&request),
                written.set.contains_key(*key),
                "{request:?}"
            );
        }
        assert!(
            written.set.contains_key("team") && !written.set.contains_key("CSIVolumeName"),
            "{written:?}"
        );
    }
    let resource = format!(
        "arn:aws:ec2:us-east-1:111122223333:volume/{}",
        claims[0].resource
    );
    assert!(!role.allows(&Request {
        action: "ec2:DeleteTags".to_owned(),
        resource,
        tag_keys: Vec::new()
    }));
}

#[test]
fn the_trust_policies_name_the_account_that_the_documented_command_creates() {
    assert!(
        read("docs/guides/install.md")
            .contains("helm install k8s-pvc-tagger ./helm --namespace pvc-tagger ")
    );
    let manifests = Release::new(path("helm"), "k8s-pvc-tagger", "pvc-tagger").render("{}");
    let account = &manifests.one("ServiceAccount")["metadata"];
    let (namespace, name) = (
        account["namespace"].as_str().unwrap(),
        account["name"].as_str().unwrap(),
    );
    let trusted = |file| {
        parse(&format!("examples/iam/{file}.json"))["Statement"][0]["Condition"]["StringEquals"]
            .take()
    };
    assert_eq!(
        trusted("trust-irsa")["OIDC_PROVIDER:sub"],
        format!("system:serviceaccount:{namespace}:{name}")
    );
    let tags = json!({"aws:RequestTag/kubernetes-namespace": namespace, "aws:RequestTag/kubernetes-service-account": name});
    assert_eq!(trusted("trust-pod-identity"), tags);
}

#[test]
fn the_controller_signs_with_the_credentials_of_irsa_and_of_pod_identity() {
    let world = crate::world();
    let token = tempfile::NamedTempFile::new().unwrap();
    fs::write(&token, "projected-token").unwrap();
    let (sts, agent) = (
        web_identity("projected-token", "IRSA"),
        pod_identity("projected-token", "PODIDENTITY"),
    );
    let keyless = || {
        world
            .controller()
            .without_env("AWS_ACCESS_KEY_ID")
            .without_env("AWS_SECRET_ACCESS_KEY")
    };
    let irsa = keyless()
        .env("AWS_ENDPOINT_URL_STS", sts.url())
        .env("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/pvc-tagger")
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", token.path());
    let identity = keyless()
        .env(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            format!("{}/v1/credentials", agent.url()),
        )
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token.path());

    let launches: [(Launch, &str); 2] = [(irsa, "IRSA"), (identity, "PODIDENTITY")];
    for (launch, key) in launches {
        let (tagger, claim) = (launch.start(), world.claim(&[("team", "a")]));
        world.expect_tags(&claim, &[("team", "a")]);
        assert_eq!(
            world.aws.calls(&Calls::writes().to(&claim.resource))[0].caller,
            key
        );
        tagger.stop();
    }
}
