//! The test cluster must enforce the rights it hands out, or tests of missing rights prove nothing.

use pvc_tagger_testbed::cluster::rbac;
use pvc_tagger_testbed::cluster::rbac::User;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tools::KUBECTL;

use crate::{assert_mentions, world};

#[test]
fn a_user_has_the_rights_it_was_granted_and_no_others() {
    let world = world();
    let claim = world.claim(&[]);
    let kubectl = |user: &User, words: &[&str]| {
        Launch::new(KUBECTL.path().unwrap())
            .args(words)
            .user(user)
            .run()
    };
    let annotate = ["annotate", "--overwrite", "pv", &claim.volume, "a=1"];
    let user = world.cluster.user(&rbac::old_chart());
    assert_mentions(
        &kubectl(&user, &["get", "pv", &claim.volume])
            .expect_code(0)
            .stdout,
        &["Bound", &claim.name],
    );
    assert_mentions(
        &kubectl(&user, &annotate).expect_code(1).stderr,
        &["Forbidden"],
    );
    user.grant(&rbac::full());
    kubectl(&user, &annotate).expect_code(0);
}
