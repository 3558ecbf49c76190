//! A policy's tables, rules, fallbacks and renames, one plan at a time. The simulation follows them over time.

use std::collections::BTreeMap;

use pvc_tagger_core::desired::complies;
use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Admission, Kind, Observed, Policy, Reason, Rule, Settings, StringMap, TagFormat, TagList,
};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::{PolicyViolation, ViolationKind, preview};
use serde_json::json;

use crate::scene::{IGNORE, Scene, TAGS, claim, policy};

fn under(mut policy: Policy, edit: impl FnOnce(&mut Policy)) -> Policy {
    edit(&mut policy);
    policy
}

fn terms(edit: impl FnOnce(&mut Policy)) -> Policy {
    under(policy("terms", "{}", "{}"), edit)
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

fn add_rule(policy: &mut Policy, key: &str, values: &[&str], pattern: Option<&str>) {
    policy.rules.insert(
        key.to_owned(),
        Rule::new(strings(values), pattern.map(str::to_owned)),
    );
}

fn add_codes(policy: &mut Policy) {
    let mut rows: BTreeMap<_, _> = (0..5000)
        .map(|number| (format!("team-{number}"), number.to_string()))
        .collect();
    rows.insert("shop".to_owned(), "4200".to_owned());
    policy.tables = BTreeMap::from([("codes".to_owned(), rows)]).into();
}

fn renaming(pairs: &[(&str, &str)]) -> Policy {
    terms(|policy| policy.rename = map(pairs))
}

fn faults(policy: Policy) -> String {
    let mut settings = Settings::default();
    settings.protection.protected = strings(&["backup*"]);
    policy
        .checked(&settings)
        .faults
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join("; ")
}

fn violations(scene: &Scene, tags: &str) -> Vec<PolicyViolation> {
    let planner = Planner::new(scene.settings.clone());
    preview(
        &planner,
        &scene.index,
        &claim("new", [(TAGS, tags)].into()),
        None,
    )
    .violations()
    .to_vec()
}

#[test]
fn omit_empty_spares_a_value_that_is_written_out_empty() {
    let mut scene = Scene::ebs([]);
    scene.policy(terms(|policy| policy.omit_empty = true));
    scene
        .annotate(r#"{"do-not-delete": "", "unit": "{{ .Labels.unit }}"}"#)
        .expect([("do-not-delete", "")]);
}

#[test]
fn a_removal_does_not_beat_another_policys_enforcement_and_its_policy_is_told() {
    let mut scene = Scene::ebs([]);
    scene
        .policy(policy("billing", "{}", "cc=4200"))
        .expect([("cc", "4200")]);
    scene
        .policy(terms(|policy| policy.remove = strings(&["cc"])))
        .expect([("cc", "4200")]);
    let [problem] = &scene.plan().problems.concat()[..] else {
        panic!("{:?}", scene.reasons())
    };
    assert_eq!(
        (problem.reason, &*problem.object.name),
        (Reason::TagConflict, "terms")
    );
}

#[test]
fn a_table_serves_both_dialects_and_only_its_own_policy() {
    let defaults = json!({
        "go": r#"{{ table "codes" .Namespace }}"#,
        "piped": r#"{{ .Namespace | table "codes" }}"#,
        "bars": r#"{{table "codes" namespace}}"#,
        "unknown": r#"{{ table "codes" .Labels.team }}/{{ table "codes" "nobody" }}"#,
        "unknown-bars": r#"{{table "codes" labels.team}}/"#,
    });
    let mut scene = Scene::ebs([]);
    scene.policy(under(policy("p", &defaults.to_string(), "{}"), add_codes));
    scene.annotate(&json!({"mine": r#"{{ table "codes" .Namespace }}"#}).to_string());
    scene.expect([
        ("go", "4200"),
        ("piped", "4200"),
        ("bars", "4200"),
        ("unknown", "/"),
        ("unknown-bars", "/"),
    ]);
    assert_eq!(scene.reasons(), [Reason::TemplateFailed]);
}

#[test]
fn an_omitted_value_gives_way_to_lower_sources() {
    let enforced =
        json!({"cc": r#"{{ table "codes" .Labels.team }}"#, "gone": "{{ .Labels.none }}"})
            .to_string();
    let billing = under(policy("p", "{}", &enforced), |policy| {
        add_codes(policy);
        policy.omit_empty = true;
        policy.fallbacks = TagList::parse("cc=none-{{ .Namespace }}", TagFormat::Json).entries;
    });
    let mut scene = Scene::ebs([]);
    scene.policy(billing).expect([("cc", "none-shop")]);
    scene
        .annotate("cc={{ .Name }}")
        .expect([("cc", "data-db-0")]);
    assert_eq!(scene.reasons(), []);
}

#[test]
fn each_fault_names_its_field_and_key() {
    let in_a_branch = |call: &str| {
        under(
            policy("p", &json!({"cc": call}).to_string(), "{}"),
            add_codes,
        )
    };
    let cases = [
        (
            in_a_branch(r#"{{ if .Name }}{{ table "cods" .Name }}{{ end }}"#),
            r#"spec.defaults: tag "cc""#,
            "cods",
        ),
        (
            in_a_branch(r#"{{#if name}}{{table "cods" name}}{{/if}}"#),
            r#"spec.defaults: tag "cc""#,
            "cods",
        ),
        (
            terms(|c| add_rule(c, "cc", &[], Some("[0-9"))),
            r#"spec.rules: tag "cc""#,
            "unclosed",
        ),
        (
            terms(|c| add_rule(c, "cc", &[], Some("a)|(b"))),
            r#"spec.rules: tag "cc""#,
            "not valid",
        ),
        (
            terms(|c| add_rule(c, "cc", &[], Some("((a{999}){999}){999}"))),
            r#"spec.rules: tag "cc""#,
            "too large",
        ),
        (
            terms(|c| add_rule(c, "cc", &[], None)),
            r#"spec.rules: tag "cc""#,
            "allows nothing",
        ),
        (
            terms(|c| add_rule(c, "cc", &["a"; 1001], None)),
            r#"spec.rules: tag "cc""#,
            "limit of 1000",
        ),
        (
            renaming(&[("a", "b"), ("b", "c"), ("c", "a")]),
            r#"spec.rename: tag "a""#,
            "cycle",
        ),
        (
            renaming(&[("a", "a")]),
            r#"spec.rename: tag "a""#,
            "same key",
        ),
        (
            renaming(&[("a", "backup-plan")]),
            r#"spec.rename: tag "backup-plan""#,
            "--protect-tags",
        ),
        (
            renaming(&[("CSIVolumeName", "a")]),
            r#"spec.rename: tag "CSIVolumeName""#,
            "driver",
        ),
        (
            terms(|c| c.remove = strings(&["backup"])),
            r#"spec.remove: tag "backup""#,
            "--protect-tags",
        ),
        (
            terms(|c| c.remove = strings(&["aws:x"])),
            r#"spec.remove: tag "aws:x""#,
            "reserved",
        ),
    ];
    for (policy, field, cause) in cases {
        let faults = faults(policy);
        assert!(
            faults.starts_with(field) && faults.contains(cause),
            "{field} {cause}: {faults}"
        );
    }
    assert_eq!(faults(renaming(&[("a", "b"), ("b", "c"), ("d", "c")])), "");
}

#[test]
fn a_value_outside_a_rule_leaves_the_present_one_and_counts_against_the_claim() {
    let rules = terms(|policy| {
        add_rule(policy, "env", &["prod", "dev"], Some("pr-[0-9]+"));
        add_rule(policy, "cc", &[], Some("[0-9]{4}|none"));
    });
    let mut scene = Scene::ebs([]);
    scene.policy(rules.clone());
    let is_compliant = |scene: &Scene| {
        let planner = Planner::new(scene.settings.clone());
        let members = planner.members(&scene.index, &scene.resource);
        complies(
            &rules,
            &members[0].desired,
            scene.cloud.tags(),
            scene.resource.service(),
        )
    };
    scene
        .annotate("env=pr-17,cc=4200")
        .expect([("env", "pr-17"), ("cc", "4200")]);
    assert!(is_compliant(&scene));

    scene.annotate("env=banana,cc=42000,a=1").expect([
        ("env", "pr-17"),
        ("cc", "4200"),
        ("a", "1"),
    ]);
    assert!(!is_compliant(&scene));
    let message = &scene.plan().problems[0][1].message;
    let allowed = r#"its value is "banana", and TagPolicy terms allows only "prod", "dev" or a value that matches"#;
    assert!(message.contains(allowed), "{message}");

    scene.annotate("{}").expect([]);
    scene.cloud = Observed::read([("env", "Prod")].into());
    scene.expect([("env", "Prod")]);
    assert_eq!(
        (scene.reasons(), is_compliant(&scene)),
        (vec![Reason::ValueNotAllowed], false)
    );
}

#[test]
fn rules_and_renames_go_by_keys_and_values_as_the_cloud_stores_them() {
    let policy = terms(|policy| {
        add_rule(policy, "Env", &["Prod"], None);
        policy.rename = map(&[("Team", "Acme/Team")]);
    });
    let mut gcp = Scene::new(Kind::GcpDisk, [("team", "db")].into());
    gcp.policy(policy.clone())
        .annotate("env=PROD")
        .expect([("env", "prod"), ("acme_team", "db")]);
    let mut azure = Scene::new(Kind::AzureDisk, [("TEAM", "db")].into());
    azure
        .policy(policy)
        .annotate("env=PROD")
        .expect([("Acme_Team", "db")]);
}

#[test]
fn a_rename_never_loses_a_foreign_value() {
    let policy = terms(|policy| {
        policy.rename = map(&[("squad", "team"), ("team", "unit")]);
        add_rule(policy, "unit", &["db", "web"], None);
    });
    let cases: [(StringMap, StringMap, &[Reason]); 6] = [
        ([("squad", "db")].into(), [("unit", "db")].into(), &[]),
        (
            [("squad", "db"), ("team", "db")].into(),
            [("unit", "db")].into(),
            &[],
        ),
        (
            [("team", "db"), ("unit", "")].into(),
            [("unit", "db")].into(),
            &[],
        ),
        (
            [("team", "db"), ("unit", "web")].into(),
            [("team", "db"), ("unit", "web")].into(),
            &[Reason::TagConflict],
        ),
        (
            [("squad", "db"), ("team", "web")].into(),
            [("team", "web"), ("unit", "db")].into(),
            &[Reason::TagConflict],
        ),
        (
            [("team", "banana")].into(),
            [("team", "banana")].into(),
            &[Reason::ValueNotAllowed],
        ),
    ];
    for (before, after, reasons) in cases {
        let mut scene = Scene::new(Kind::EbsVolume, before.clone());
        assert_eq!(
            *scene.policy(policy.clone()).converge(),
            after,
            "from {before:?}"
        );
        assert_eq!(scene.reasons(), reasons, "from {before:?}");
    }
}

#[test]
fn a_renamed_key_keeps_its_rank_and_stays_until_the_new_one_has_a_value() {
    let mut scene = Scene::ebs([]);
    scene
        .defaults("unit=flag")
        .annotate("team=db")
        .expect([("team", "db"), ("unit", "flag")]);
    scene.policy(renaming(&[("team", "unit")]));
    scene
        .annotate("team={{ .Nope }}")
        .expect([("team", "db"), ("unit", "flag")]);
    scene
        .annotate("{broken")
        .expect([("team", "db"), ("unit", "flag")]);
    scene.annotate("team=db").expect([("unit", "db")]);
    scene.annotate("team=db,unit=web").expect([("unit", "web")]);
    assert_eq!(scene.reasons(), []);
}

#[test]
fn nothing_is_retired_where_removal_is_off_or_unsure() {
    let tidy = |policy: &mut Policy| {
        policy.rename = map(&[("team", "unit")]);
        policy.remove = strings(&["old"]);
    };
    let scene = || {
        let mut scene = Scene::ebs([("team", "db"), ("old", "x")]);
        scene.policy(terms(tidy));
        scene
    };
    scene().annotate("old=mine").expect([("unit", "db")]);

    let mut additive = scene();
    additive.settings.never_remove = true;
    additive.expect([("team", "db"), ("unit", "db"), ("old", "x")]);
    assert_eq!(additive.plan().leftover, ["old", "team"]);

    let mut ignored = scene();
    ignored.put(claim("data-db-0", [(IGNORE, "")].into()));
    let mut broken = scene();
    broken.policy(under(policy("terms", "a={{ if }}", "{}"), tidy));
    let mut unreadable = scene();
    unreadable.cloud = Observed::default();
    for scene in [ignored, broken, unreadable] {
        assert!(scene.plan().changes.is_empty(), "{:?}", scene.plan());
    }
}

#[test]
fn once_reads_are_denied_foreign_keys_stay_and_so_does_a_fallback_that_cannot_move() {
    let fall_back = |policy: &mut Policy| {
        policy.fallbacks = TagList::parse("team=nobody", TagFormat::Json).entries
    };
    let mut scene = Scene::ebs([("old", "x")]);
    scene
        .policy(terms(fall_back))
        .expect([("old", "x"), ("team", "nobody")]);
    scene.cloud = scene.cloud.clone().unreadable();
    scene.policy(terms(|policy| {
        fall_back(policy);
        policy.rename = map(&[("team", "unit")]);
        policy.remove = strings(&["old"]);
    }));
    scene.expect([("old", "x"), ("team", "nobody")]);
}

#[test]
fn a_sources_key_stays_where_the_service_refuses_its_new_name() {
    let cases = [
        (Kind::EfsAccessPoint, "team (new)", Reason::InvalidTag),
        (Kind::FsxVolume, "TeamOnDeletion", Reason::ProtectedTag),
    ];
    for (kind, new, reason) in cases {
        let mut scene = Scene::new(kind, StringMap::default());
        scene.annotate("team=db").expect([("team", "db")]);
        scene
            .policy(renaming(&[("team", new)]))
            .expect([("team", "db")]);
        assert_eq!(scene.reasons(), [reason]);
        scene.annotate("{}").expect([]);
    }
}

#[test]
fn a_required_key_that_is_renamed_is_blamed_on_the_policies() {
    let mut scene = Scene::ebs([]);
    scene.policy(Policy {
        required: strings(&["team"]),
        ..policy("billing", "{}", "{}")
    });
    scene
        .policy(renaming(&[("team", "unit")]))
        .annotate("team=db")
        .expect([("unit", "db")]);
    let message = &scene.plan().problems[0][0].message;
    assert!(
        message.contains(r#"it is dropped by TagPolicy terms (rename to "unit")"#),
        "{message}"
    );
}

#[test]
fn a_full_volume_keeps_the_old_key() {
    let filler: StringMap = (1..50).map(|number| (format!("k{number}"), "x")).collect();
    let full = filler.with(&[("team", "db")].into());
    let mut scene = Scene::new(Kind::EbsVolume, full.clone());
    assert_eq!(
        *scene.policy(renaming(&[("team", "unit")])).converge(),
        full
    );
    assert_eq!(scene.reasons(), [Reason::TagLimitReached]);
}

#[test]
fn renames_that_go_round_through_two_policies_are_not_made() {
    let mut scene = Scene::ebs([("a", "1")]);
    scene.policy(renaming(&[("a", "b")]));
    scene.policy(under(policy("other", "{}", "{}"), |policy| {
        policy.rename = map(&[("b", "a")])
    }));
    scene.expect([("a", "1")]);
    assert_eq!(scene.reasons(), [Reason::TagConflict; 2]);
}

#[test]
fn a_fallback_yields_to_a_younger_sharer() {
    let mut scene = Scene::ebs([]);
    scene.policy(terms(|policy| {
        policy.fallbacks = TagList::parse("owner=platform", TagFormat::Json).entries
    }));
    scene.put(claim("data-db-younger", [(TAGS, "owner=db")].into()));
    scene.expect([("owner", "db")]);
    assert_eq!(scene.reasons(), []);
}

#[test]
fn only_what_is_certain_is_a_breach() {
    let strict = terms(|policy| {
        add_rule(policy, "env", &["prod"], None);
        policy.fallbacks = TagList::parse("owner=platform", TagFormat::Json).entries;
        policy.admission = Admission::Deny;
    });
    let mut scene = Scene::ebs([]);
    scene.policy(Policy {
        required: strings(&["env", "owner"]),
        ..strict
    });
    let kinds = |scene: &Scene, tags| {
        violations(scene, tags)
            .into_iter()
            .map(|violation| violation.kind)
            .collect::<Vec<_>>()
    };
    assert!(
        matches!(&kinds(&scene, "env=banana")[..], [ViolationKind::BadValue(value)] if value.text == "banana")
    );
    assert_eq!(kinds(&scene, "a=1"), [ViolationKind::Missing]);
    assert_eq!(kinds(&scene, "{broken"), [ViolationKind::Unreadable]);
    for tags in ["env=prod", "env={{ .Nope }}"] {
        assert_eq!(kinds(&scene, tags), [], "{tags}");
    }
    let violation = &violations(&scene, "env=banana")[0];
    assert_eq!(
        (&*violation.policy, violation.admission, &*violation.key),
        ("terms", Admission::Deny, "env")
    );
    assert_eq!(
        violation.to_string(),
        r#"Tag "env" is not allowed: its value is "banana", and TagPolicy terms allows only "prod"; change it in annotation k8s-pvc-tagger/tags."#
    );

    scene.index.apply(Update::Watch(
        WatchId {
            watched_kind: WatchedKind::Namespaces,
            namespace: None,
        },
        WatchEvent::Unavailable,
    ));
    assert_eq!(kinds(&scene, "a=1"), []);
    assert_eq!(
        kinds(&scene, "env=banana").len(),
        1,
        "no Namespace could override the claim's own value"
    );
}

#[test]
fn a_key_is_followed_through_a_thousand_policies_that_each_rename_it() {
    let mut scene = Scene::ebs([("key0", "theirs")]);
    for number in 0..1000 {
        let mut step = policy(&format!("step{number}"), "{}", "{}");
        step.rename = [(format!("key{number}"), format!("key{}", number + 1))].into();
        scene.policy(step);
    }
    scene.expect([("key1000", "theirs")]);
    let planner = Planner::new(scene.settings.clone());
    let desired = &planner.members(&scene.index, &scene.resource)[0].desired;
    assert!(desired.policies.iter().all(|each| complies(
        each,
        desired,
        scene.cloud.tags(),
        scene.resource.service()
    )));
}
