//! A chart whose value is unset leaves a field blank, which to Kubernetes is the same as leaving it out.

use super::{CLAIM, as_json, render};
use crate::assert_mentions;

#[test]
fn a_blank_optional_field_is_an_absent_one() {
    let others = "\
kind: PersistentVolume
metadata: {name: pv, namespace: , uid: , resourceVersion: , generation: , labels: , annotations: }
spec: {capacity: , mountOptions: , nodeAffinity: , csi: , claimRef: {name: , uid: }}
---
kind: StatefulSet
metadata: {name: pg}
spec: {ordinals: {start: }, selector: , volumeClaimTemplates: }
";
    assert_eq!(
        as_json(render(format!("{others}---\n{CLAIM}")), 0),
        as_json(render(CLAIM), 0)
    );
}

#[test]
fn a_blank_that_must_be_filled_is_not_told_to_get_quotes() {
    let cases = [
        (
            "kind: Namespace\nmetadata:\n  name:\n",
            "it has no metadata.name",
        ),
        (
            "kind: PersistentVolume\nmetadata: {name: pv}\nspec:\n  csi: {driver: }\n",
            "line 4",
        ),
    ];
    for (input, cause) in cases {
        let stderr = render(input).run().expect_code(2).stderr;
        assert_mentions(&stderr, &[cause]);
        assert!(!stderr.contains("quotes"), "{stderr}");
    }
}
