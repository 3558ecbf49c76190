//! A TagPolicy's tables, rules, fallbacks, renames and removals, through the CRD and every command.

use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use crate::policies::{create, expect_ready};
use crate::{assert_mentions, offline, private_world, world};

#[test]
fn the_controller_goes_by_every_term_and_counts_who_complies() {
    // Only an installation that watches all namespaces counts.
    let world = private_world();
    let spec = json!({
        "tables": {"codes": {"payments": "4200"}},
        "enforced": {"cc": r#"{{ table "codes" .Labels.team }}"#},
        "omitEmpty": true,
        "fallbacks": {"owner": "platform"},
        "rules": {"env": {"values": ["prod", "dev"]}},
        "rename": {"team": "acme:team"},
        "remove": ["KubeTeam"],
        "admission": "Deny",
    });
    let policy = create(&world, "terms", spec);
    let existing = [("team", "b"), ("KubeTeam", "x"), ("owner", "terraform")];
    let tidied = world.bind_with(world.spec().label("team", "payments"), &existing);
    let (asking, having) = (
        world.claim(&[("env", "banana")]),
        world.bind_with(world.spec(), &[("env", "Prod")]),
    );
    let tagger = world.controller().without_flag("watch-namespace").start();

    world.expect_tags(
        &tidied,
        &[("acme:team", "b"), ("cc", "4200"), ("owner", "terraform")],
    );
    world.expect_tags(&asking, &[("owner", "platform")]);
    world.expect_tags(&having, &[("env", "Prod"), ("owner", "platform")]);
    asking.expect_event("ValueNotAllowed", &["banana", "prod", "-terms"]);
    tagger.expect_log(&["KubeTeam", r#""from":"x""#, "(remove)"]);
    tagger.expect_metric("problems", &[("reason", "ValueNotAllowed")], 2);
    wait::for_ok("one of three claims to comply", || {
        let status = world.api.get(&policy)["status"].clone();
        (status["matchedClaims"] == 3 && status["compliantClaims"] == 1)
            .then_some(())
            .ok_or_else(|| status.to_string())
    });

    world
        .api
        .patch(&policy, json!({"spec": {"rename": {"acme:team": "team"}}}));
    assert_mentions(
        &expect_ready(&world, &policy, "False"),
        &["spec.rename", "cycle"],
    );
}

#[test]
fn plan_explain_and_audit_say_what_a_policy_retires_and_rejects() {
    let world = world();
    let spec = json!({"rules": {"env": {"values": ["prod"]}}, "rename": {"team": "unit"}, "remove": ["KubeTeam"]});
    create(&world, "tidy", spec);
    let claim = world.bind_with(
        world.spec(),
        &[("team", "b"), ("KubeTeam", "x"), ("env", "Prod")],
    );

    let plan = world.command(&["plan"]).run().expect_code(1).stdout;
    assert_mentions(
        &plan,
        &[
            "+ unit = ",
            "- team (was ",
            "(rename to \"unit\")",
            "- KubeTeam",
            "-tidy (remove)",
        ],
    );
    let explain = world.command(&["explain", &format!("{}/{}", claim.namespace, claim.name)]);
    assert_mentions(
        &explain.run().expect_code(0).stdout,
        &["KubeTeam = x (not ours; to be removed)", "allows only"],
    );
    let audit = world
        .command(&["audit", "--only=bad-value", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (&audit["findings"][0]["key"], &audit["findings"][1]),
        (&json!("env"), &Value::Null)
    );
    assert_eq!(audit["coverage"][0]["coveredVolumes"], 0);

    world.command(&["apply", "--yes"]).run();
    world.assert_tags(
        &claim,
        &[
            ("team", "b"),
            ("unit", "b"),
            ("KubeTeam", "x"),
            ("env", "Prod"),
        ],
    );
    world.command(&["apply", "--yes", "--prune"]).run();
    world.assert_tags(&claim, &[("unit", "b"), ("env", "Prod")]);
}

#[test]
fn render_gives_the_line_of_each_fault() {
    let policy = "\
apiVersion: pvc-tagger.io/v1alpha1
kind: TagPolicy
metadata: {name: values}
spec:
  rules:
    env: {values: [prod]}
    cc: {pattern: '[0-9'}
  remove:
    - KubeTeam
    - Name
";
    let output = offline(&["render", "-f", "-"])
        .stdin(policy)
        .run()
        .expect_code(1);
    assert_mentions(
        &output.stdout,
        &[
            "spec.rules",
            "unclosed character class",
            "input:7)",
            "spec.remove",
            "input:8)",
        ],
    );
}

fn import(input: impl ToString) -> Launch {
    offline(&["import-tag-policy", "-"]).stdin(input.to_string())
}

#[test]
fn an_imported_tag_policy_allows_what_aws_allows() {
    let content = json!({"tags": {
        "costcenter": {
            "tag_key": "CostCenter",
            "tag_value": ["0100", "no", "3.0*"],
            "enforced_for": ["ec2:volume"],
            "report_required_tag_for": ["ec2:ALL_SUPPORTED"],
        },
        "Project": {"tag_value": {"@@assign": ["*"]}, "report_required_tag_for": ["s3:bucket"], "novelty": true},
    }});
    let wrapped = json!({"EffectivePolicy": {"PolicyContent": content.to_string(), "PolicyType": "TAG_POLICY"}});
    let output = import(&wrapped).run().expect_code(0);
    assert_mentions(
        &output.stderr,
        &[
            "enforced_for",
            "\"project\"",
            "not of EBS volumes",
            "novelty",
            "capitalisation",
        ],
    );
    let policy: Value = serde_saphyr::from_str(&output.stdout).unwrap();
    let rules = json!({"CostCenter": {"values": ["0100", "no"], "pattern": r"3\.0.*"}});
    assert_eq!(
        policy["spec"],
        json!({"rules": rules, "required": ["CostCenter"]})
    );
    for unwrapped in [
        &wrapped["EffectivePolicy"],
        &wrapped["EffectivePolicy"]["PolicyContent"],
        &content,
    ] {
        assert_eq!(import(unwrapped).run().expect_code(0).stdout, output.stdout);
    }

    for (value, code) in [("0100", 0), ("no", 0), ("3.05", 0), ("3x0", 1), ("100", 1)] {
        let annotations = json!({"k8s-pvc-tagger/tags": json!({"CostCenter": value}).to_string()});
        let metadata = json!({"name": "data", "namespace": "shop", "annotations": annotations});
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        offline(&["render", "-f", "-"])
            .stdin(format!("{}---\n{claim}\n", output.stdout))
            .run()
            .expect_code(code);
    }
}

#[test]
fn anything_but_an_effective_tag_policy_is_refused_with_the_cause() {
    let cases = [
        ("", "not JSON"),
        ("[]", "no \"tags\""),
        (
            r#"{"EffectivePolicy": {"PolicyType": "BACKUP_POLICY", "PolicyContent": "{}"}}"#,
            "BACKUP_POLICY",
        ),
        (r#"{"tags": {"a": {"tag_value": [1]}}}"#, "tags.a.tag_value"),
        (
            r#"{"tags": {"a": {"tag_value": {"@@append": ["x"]}}}}"#,
            "@@append",
        ),
    ];
    for (input, cause) in cases {
        let output = import(input).run().expect_code(2);
        assert_mentions(
            &output.stderr,
            &["standard input", cause, "describe-effective-policy"],
        );
        assert_eq!(output.stdout, "");
    }
}
