//! The CPU time that one source's templates take at worst: `cargo bench -p pvc-tagger-core --bench templates`.
//! Each figure is the mean of ten runs from an empty cache, so it includes parsing.

mod runaways;

use std::time::Duration;

use pvc_tagger_core::template::{Fields, MAX_BYTES, Templates, WorkLimit};
use runaways::{Claim, fill};

const RUNS: u32 = 10;
/// How many templates a source has.
const COUNTS: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 256];

/// The start, the repeated part and the end of templates that are costly for their length.
const SHAPES: [(&str, &str, &str); 14] = [
    ("", "{{1}}", ""),
    ("", "{{.}}", ""),
    ("{{or", " $", "}}"),
    ("{{1", "|or", "}}"),
    ("{{or", " (1)", "}}"),
    ("{{", ".a", "}}"),
    ("", "{{name}}", ""),
    ("{{or", " 1", "}}{{name}}"),
    ("{{#with name}}{{or", " a", "}}{{/with}}"),
    ("{{name}}", "a", ""),
    ("{{name}}", "\\", ""),
    ("", "{{!-- }}", ""),
    ("{{#each labels}}", "{{@last}}", "{{/each}}"),
    ("{{#each labels}}{{or", " this", "}}{{/each}}"),
];

fn main() {
    let claim = Claim::bulky();
    let fields = claim.fields();
    println!("| Source | Slowest with | CPU time |\n|---|---|---|");
    for (dialect, templates) in [
        ("Go", runaways::go()),
        ("Handlebars", runaways::handlebars()),
    ] {
        for (name, template) in templates {
            report(
                &format!("{dialect}: {name}"),
                COUNTS.map(|count| copies(&template, count)),
                &fields,
            );
        }
    }
    for (start, unit, end) in SHAPES {
        let lengths = [48, 96, 200, 400, 800, 1600, 2400, MAX_BYTES - 3];
        let sources = lengths.into_iter().flat_map(|bytes| {
            let template = fill(bytes, start, unit, end);
            COUNTS.map(|count| copies(&template, count))
        });
        report(
            &format!("`{start}{unit}{unit}…{end}`").replace('|', "\\|"),
            sources,
            &fields,
        );
    }
    let ordinary = r#"{{ index .Labels "example.org/label-1" | default "unknown" }}"#;
    report(
        "Ordinary",
        COUNTS.map(|count| copies(ordinary, count)),
        &fields,
    );
}

/// Copies that differ, so that each is parsed.
fn copies(template: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("{template}{number}"))
        .collect()
}

fn report(name: &str, sources: impl IntoIterator<Item = Vec<String>>, fields: &Fields<'_>) {
    let timed = sources
        .into_iter()
        .map(|source| (mean_time(&source, fields), source.len(), source[0].len()));
    if let Some((time, count, bytes)) = timed.max() {
        println!("| {name} | {count} × {bytes} bytes | {time:.0?} |");
    }
}

fn mean_time(source: &[String], fields: &Fields<'_>) -> Duration {
    let before = cpu_time();
    for _ in 0..RUNS {
        let templates = Templates::default();
        let budget = WorkLimit::shared_by(source.iter().map(String::as_str));
        for template in source {
            _ = std::hint::black_box(templates.render(template, fields, budget));
        }
    }
    (cpu_time() - before) / RUNS
}

/// User and system time of the whole process, because the Go engine's lexer runs on a thread of its own.
fn cpu_time() -> Duration {
    const TICK: Duration = Duration::from_millis(10);
    let stat =
        std::fs::read_to_string("/proc/self/stat").expect("CPU time is read from Linux's /proc");
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = after_name.split_whitespace().skip(11).take(2);
    ticks
        .map(|ticks| TICK * ticks.parse::<u32>().expect("times are whole ticks"))
        .sum()
}
