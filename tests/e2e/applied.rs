//! `--annotate-claims` shows a claim's tags to those who can read only the claim.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::rbac::{Rule, User};
use pvc_tagger_testbed::cluster::{Claim, Proxy, Requests, rbac};
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};

use crate::{assert_mentions, world};

pub const APPLIED: &str = "k8s-pvc-tagger/applied";
const PATCH_CLAIMS: [Rule; 1] = [Rule::new("", "persistentvolumeclaims", &["patch"])];

fn annotating_user(world: &World) -> User {
    let user = world.cluster.user(&rbac::full());
    user.grant(&PATCH_CLAIMS);
    user
}

fn shown(world: &World, claim: &Claim) -> Value {
    let object = world.api.get(&claim.path());
    object["metadata"]["annotations"][APPLIED]
        .as_str()
        .map_or(Value::Null, |text| text.parse().unwrap())
}

#[track_caller]
pub fn expect_shown(world: &World, claim: &Claim, expected: Value) {
    wait::until_eq("the applied annotation", expected, || shown(world, claim));
}

#[test]
fn a_claim_shows_the_managed_tags_that_are_on_its_volume() {
    let world = world();
    let claim = world.bind_with(world.spec().tags(&[("team", "a")]), &[("foreign", "1")]);
    let tagger = world
        .controller()
        .user(&annotating_user(&world))
        .arg("--annotate-claims")
        .start();
    expect_shown(&world, &claim, json!({"team": "a"}));

    world.aws.inject(Fault::Deny, Calls::writes());
    claim.set_tags(&[("team", "b"), ("tier", "gold")]);
    claim.expect_event("CloudAccessDenied", &[]);
    assert_eq!(
        shown(&world, &claim),
        json!({"team": "a"}),
        "a wish is not a tag"
    );
    world.aws.heal();
    expect_shown(&world, &claim, json!({"team": "b", "tier": "gold"}));

    claim.set_tags(&[]);
    expect_shown(&world, &claim, Value::Null);
    tagger.stop();
}

#[test]
fn it_is_written_only_when_it_differs_and_a_forgery_is_put_right() {
    let world = world();
    let proxy = Proxy::start(&world.cluster);
    let controller = world
        .controller()
        .user(&proxy.route(&annotating_user(&world)));
    let controller = controller.args(["--annotate-claims", "--resync-interval=1s"]);
    let patches = || proxy.count(Requests::to("persistentvolumeclaims").verb("patch"));
    let claim = world.claim(&[("team", "a")]);
    let first = controller.clone().start();
    expect_shown(&world, &claim, json!({"team": "a"}));
    first.stop();

    let before = patches();
    let second = controller.start();
    (0..2).for_each(|_| second.wait_for_resync());
    assert_eq!(patches(), before);

    claim.annotate(APPLIED, Some(r#"{"team":"b","backup":"daily"}"#));
    expect_shown(&world, &claim, json!({"team": "a"}));
    world.assert_tags(&claim, &[("team", "a")]);
}

#[test]
fn templates_and_copying_never_see_it_and_it_is_off_by_default() {
    for flag in ["--annotate-claims=true", "--debug=false"] {
        let world = world();
        let template = format!("[{{{{ index .Annotations \"{APPLIED}\" }}}}]");
        let claim = world.bind(
            world
                .spec()
                .tags(&[("seen", &template)])
                .annotation(APPLIED, "7"),
        );
        let controller = world.controller().user(&annotating_user(&world));
        let tagger = controller
            .args([flag, &format!("--copy-annotations={APPLIED}")])
            .start();
        world.expect_tags(&claim, &[("seen", "[]")]);
        world.settle(&tagger);
        expect_shown(
            &world,
            &claim,
            if flag.starts_with("--annotate") {
                json!({"seen": "[]"})
            } else {
                json!(7)
            },
        );
        world.assert_tags(&claim, &[("seen", "[]")]);
    }
}

#[test]
fn without_the_right_tagging_goes_on_and_the_annotation_follows_when_it_is_granted() {
    let world = world();
    let user = world.cluster.user(&rbac::full());
    let claim = world.claim(&[("team", "a")]);
    let doctor = world
        .command(&["doctor", "--annotate-claims"])
        .user(&user)
        .run();
    assert_mentions(
        &doctor.expect_code(1).stdout,
        &["patch persistentvolumeclaims", "not allowed"],
    );

    let tagger = world
        .controller()
        .user(&user)
        .arg("--annotate-claims")
        .start();
    world.expect_tags(&claim, &[("team", "a")]);
    tagger.expect_metric("degraded", &[("capability", "claim_annotations")], 1);
    user.grant(&PATCH_CLAIMS);
    expect_shown(&world, &claim, json!({"team": "a"}));
    tagger.expect_metric("degraded", &[("capability", "claim_annotations")], 0);
}

#[test]
fn a_claim_with_an_unused_condition_is_followed_like_any_other() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    claim.set_unused(false, "2020-01-01T00:00:00Z");
    let _tagger = world
        .controller()
        .user(&annotating_user(&world))
        .arg("--annotate-claims")
        .start();
    expect_shown(&world, &claim, json!({"team": "a"}));
}
