//! Any template ends soon, within the output limit and without a panic.
//!
//! Slow templates are mostly repetitive, which mutation is bad at. So an input of the form `start§unit§end` stands
//! for the unit repeated to several lengths, with as many copies of the template as make a source of each.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use pvc_tagger_core::model::StringMap;
use pvc_tagger_core::template::Fields;
use pvc_tagger_core::template::MAX_BYTES;
use pvc_tagger_core::template::MAX_OUTPUT;
use pvc_tagger_core::template::Templates;
use pvc_tagger_core::template::WorkLimit;

/// Ten times the aim for a release build, as coverage counters and debug assertions slow this one several times.
const TOO_SLOW: Duration = Duration::from_millis(100);

static LABELS: LazyLock<StringMap> = LazyLock::new(|| {
    let many = (0..200).map(|number| (format!("l{number}"), "x"));
    many.chain(
        [("a", "1"), ("b.c/d", "é東"), ("empty", "")].map(|(key, value)| (key.to_owned(), value)),
    )
    .collect()
});
static ANNOTATIONS: LazyLock<StringMap> = LazyLock::new(|| {
    [("a", "<é".repeat(200)), ("big", "1".repeat(100_000))]
        .into_iter()
        .collect()
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    match input.splitn(3, '§').collect::<Vec<_>>()[..] {
        [start, unit, end] if !unit.is_empty() => {
            for (bytes, copies) in [(MAX_BYTES, 1), (MAX_BYTES / 16, 16)] {
                let repeats = bytes.saturating_sub(start.len() + end.len()) / unit.len();
                check(&format!("{start}{}{end}", unit.repeat(repeats)), copies);
            }
        }
        _ => check(input, 1),
    }
});

fn check(template: &str, copies: usize) {
    // A busy machine can hold up one run, but hardly five in a row.
    assert!(
        (0..5).any(|_| time(template, copies) < TOO_SLOW),
        "{copies} of this template are slow: {template}"
    );
}

fn time(template: &str, copies: usize) -> Duration {
    let fields = Fields {
        name: "data-db-0",
        namespace: "shop",
        labels: Some(&LABELS),
        annotations: Some(&ANNOTATIONS),
        ..Fields::default()
    };
    let budget = WorkLimit::shared_by(vec![template; copies]);
    let began = Instant::now();
    for _ in 0..copies {
        if let Ok(output) = Templates::default().render(template, &fields, budget) {
            assert!(output.len() <= MAX_OUTPUT.max(template.len()));
        }
    }
    began.elapsed()
}
