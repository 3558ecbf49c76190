//! Any template ends, within the output limit and without a panic.

#![no_main]

use pvc_tagger_core::Pairs;
use pvc_tagger_core::template::{Budget, Fields, MAX_OUTPUT, Templates};

libfuzzer_sys::fuzz_target!(|template: &str| {
    let labels = Pairs::from([("a", "1"), ("b.c/d", "é東"), ("empty", "")]);
    let fields = Fields {
        name: "data-db-0",
        namespace: "shop",
        labels: Some(&labels),
        annotations: Some(&labels),
        ..Fields::default()
    };
    if let Ok(output) = Templates::default().render(template, &fields, Budget::shared_by([template])) {
        assert!(output.len() <= MAX_OUTPUT.max(template.len()));
    }
});
