//! What one tenant, or the reader of the log, can cost everyone else.

use std::thread::sleep;
use std::time::Duration;

use pvc_tagger_testbed::cluster::{Proxy, Requests, rbac};
use pvc_tagger_testbed::log_pipe::UnreadPipe;
use pvc_tagger_testbed::tagger::Tagger;
use pvc_tagger_testbed::wait;
use serde_json::json;

use crate::protection::{keys, valued};
use crate::{policies, private_world, world};

#[track_caller]
fn assert_answers_probes(tagger: &Tagger) {
    for path in ["/healthz", "/readyz"] {
        let reply = tagger
            .get(path)
            .unwrap_or_else(|error| panic!("{path} got no answer: {error:?}"));
        assert_eq!(reply.status, 200, "{path}");
    }
}

#[test]
fn a_costly_template_stops_neither_the_probes_nor_other_claims() {
    let world = world();
    let tagger = world.controller().start();
    // Short, shallow and without output, but gigabytes pass through its functions.
    let costly = format!(
        r#"{{{{ range 999 }}}}{{{{ $unused := printf "%3900d" 7{} }}}}{{{{ end }}}}"#,
        " | js".repeat(700)
    );
    let tenants = [(); 3].map(|()| world.claim(&[("costly", &costly), ("plain", "1")]));

    let neighbour = world.claim(&[("team", "a")]);
    wait::until("the neighbour to be tagged", || {
        assert_answers_probes(&tagger);
        world.aws.tags(&neighbour.resource).contains_key("team")
    });
    for claim in &tenants {
        world.expect_tags(claim, &[("plain", "1")]);
        wait::until("a Warning", || {
            claim
                .events()
                .iter()
                .any(|event| event.warning && event.note.contains("costly"))
        });
    }
    tagger.stop();
}

#[test]
fn a_log_that_nobody_reads_drops_lines_and_stops_nothing() {
    let world = world();
    let pipe = UnreadPipe::open();
    let tagger = world.controller().log_to(&pipe).start();
    world.settle(&tagger);
    assert_eq!(tagger.metric("log_lines_dropped_total", &[]), 0.0);
    pipe.fill();

    // Each claim is worth a line for its change and one for each refused key.
    let refused = keys("aws:refused", 10);
    let mut noisy = valued(&refused);
    noisy.push(("team", "a"));
    // Twice the claims that it should take, however long a busy machine needs for them.
    let has_dropped = (0..60).any(|_| {
        for claim in [(); 25].map(|()| world.claim(&noisy)) {
            world.expect_tags(&claim, &[("team", "a")]);
        }
        tagger.metric("log_lines_dropped_total", &[]) > 0.0
    });
    assert!(has_dropped, "no line was dropped");

    world.expect_tags(&world.claim(&[("team", "b")]), &[("team", "b")]);
    assert_answers_probes(&tagger);
    tagger.stop();
}

#[test]
fn a_trickle_of_new_claims_causes_few_status_patches() {
    const POLICIES: usize = 20;
    const NEW_CLAIMS: usize = 12;
    let world = private_world();
    let proxy = Proxy::start(&world.cluster);
    let paths: Vec<_> = (0..POLICIES)
        .map(|index| policies::create(&world, &format!("p{index}"), json!({"required": ["team"]})))
        .collect();
    let expect_matched = |claims: usize| {
        for path in &paths {
            wait::until_eq(path, json!(claims), || {
                world.api.get(path)["status"]["matchedClaims"].take()
            });
        }
    };
    let user = proxy.route(&world.cluster.user(&rbac::full()));
    let _tagger = world
        .controller()
        .user(&user)
        .without_flag("watch-namespace")
        .start();
    expect_matched(0);

    let patches = Requests::to("tagpolicies/status").verb("patch");
    let before = proxy.count(patches);
    for _ in 0..NEW_CLAIMS {
        world.claim(&[("team", "a")]);
        // Claims that arrived together would share a patch by luck.
        sleep(Duration::from_secs(1));
    }
    expect_matched(NEW_CLAIMS);
    let sent = proxy.count(patches) - before;
    assert!(
        (POLICIES..=POLICIES * NEW_CLAIMS / 2).contains(&sent),
        "{sent} patches for {NEW_CLAIMS} claims and {POLICIES} policies"
    );
}
