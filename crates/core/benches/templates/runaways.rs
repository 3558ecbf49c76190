//! The costliest templates known, each of which the limits must refuse. The tests check that they do, and the
//! benchmark how long it takes.

use pvc_tagger_core::model::StringMap;
use pvc_tagger_core::template::{Fields, MAX_BYTES};

/// A claim with many labels and large annotations.
pub struct Claim {
    labels: StringMap,
    annotations: StringMap,
}

impl Claim {
    pub fn bulky() -> Self {
        let annotations = [
            ("brackets", "%[".repeat(20_000)),
            ("digits", format!("0.{}", "1".repeat(100_000))),
            ("escapes", "<".repeat(600)),
            ("greek", "ΐΣ".repeat(300)),
            ("text", "a".repeat(100_000)),
        ];
        Self {
            labels: (0..900)
                .map(|number| (format!("example.org/label-{number}"), "value"))
                .collect(),
            annotations: annotations.into_iter().collect(),
        }
    }

    pub fn fields(&self) -> Fields<'_> {
        Fields {
            name: "data-0",
            labels: Some(&self.labels),
            annotations: Some(&self.annotations),
            ..Fields::default()
        }
    }
}

/// `unit` as often as fits in `bytes`, between `start` and `end`.
pub fn fill(bytes: usize, start: &str, unit: &str, end: &str) -> String {
    format!(
        "{start}{}{end}",
        unit.repeat((bytes - start.len() - end.len()) / unit.len())
    )
}

fn longest(start: &str, unit: &str, end: &str) -> String {
    // The benchmark appends a number.
    fill(MAX_BYTES - 3, start, unit, end)
}

/// Evaluates `pipeline` twenty thousand times.
fn looped(pipeline: &str) -> String {
    format!(
        "{{{{range 999}}}}{}{{{{end}}}}",
        format!("{{{{$x := {pipeline}}}}}").repeat(20)
    )
}

/// Evaluates `condition` twenty times for each label.
fn for_each_label(condition: &str) -> String {
    format!(
        "{{{{#each labels}}}}{}{{{{/each}}}}",
        format!("{{{{#if {condition}}}}}{{{{/if}}}}").repeat(20)
    )
}

pub fn go() -> Vec<(&'static str, String)> {
    let nested_assignments = format!("{}$.Labels{}", "($a:=".repeat(16), ")".repeat(16));
    let variables = format!(
        "{{{{$a:=0}}}}{}{{{{range 999}}}}{{{{$c:=or",
        "{{$b:=0}}".repeat(200)
    );
    vec![
        (
            "a chain of js",
            format!(
                r#"{{{{ range 1000 }}}}{{{{ $x := printf "%04000d" 1{} }}}}{{{{ end }}}}"#,
                "|js".repeat(560)
            ),
        ),
        (
            "a chain without a loop",
            longest(r#"{{printf "%04000d" 1"#, "|js", "}}"),
        ),
        (
            "calls on nothing",
            fill(600, r#"{{range 999}}{{"""#, "|lower", "}}{{end}}"),
        ),
        ("js", looped("js $.Annotations.escapes")),
        ("html", looped("html $.Annotations.escapes")),
        ("urlquery", looped("urlquery $.Annotations.escapes")),
        ("print", looped("print 1e308 5e-324 1 true")),
        (
            "printf of bytes",
            looped(r#"printf "% #x" $.Annotations.escapes"#),
        ),
        ("printf of a float", looped(r#"printf "%.700e" 2.2e-308"#)),
        ("printf of a large float", looped(r#"printf "%f" 1.7e308"#)),
        ("printf of a map", looped(r#"printf "%.0s" $.Labels"#)),
        (
            "printf of brackets",
            "{{printf .Annotations.brackets}}".to_owned(),
        ),
        ("upper", looped("upper $.Annotations.greek")),
        ("lower", looped("lower $.Annotations.greek")),
        ("replace", looped(r#"replace "" "" $.Annotations.escapes"#)),
        ("field", looped(r#"field "a" 99999 $.Annotations.text"#)),
        (
            "contains",
            looped(r#"contains "aaaaaaaaaaaaaaaaabaaaaaaaaaaaaa" $.Annotations.text"#),
        ),
        ("lastIndex", looped(r#"lastIndex "ba" $.Annotations.text"#)),
        ("trunc", looped("trunc 1 $.Annotations.text")),
        (
            "comparing texts",
            looped("lt $.Annotations.text $.Annotations.text"),
        ),
        ("comparing maps", looped("eq $.Labels $.Labels")),
        ("copying a map", looped("$.Labels")),
        ("copying a text", looped("$.Annotations.text")),
        (
            "many arguments",
            longest("{{$a:=.Annotations}}{{eq", " $", "}}"),
        ),
        ("piping into or", longest("{{$x:=.Labels", "|or", "}}")),
        (
            "nested assignments",
            format!("{{{{$x:={nested_assignments}}}}}").repeat(4),
        ),
        (
            "constants",
            longest("{{range 999}}{{$x:=or", " 0", "}}{{end}}"),
        ),
        ("many variables", longest(&variables, " $a", "}}{{end}}")),
        (
            "sorting",
            "{{range 400}}{{range $k, $v := $.Labels}}{{break}}{{end}}{{end}}".to_owned(),
        ),
        (
            "nested loops",
            "{{range.Labels}}{{range $.Labels}}{{end}}{{end}}".to_owned(),
        ),
        (
            "recursion",
            r#"{{define "a"}}{{template "a".}}{{end}}{{template "a" .Labels}}"#.to_owned(),
        ),
    ]
}

pub fn handlebars() -> Vec<(&'static str, String)> {
    let in_text = r#"{{#with (lookup annotations "text")}}{{#if (or"#;
    let in_map =
        r#"{{#with labels}}{{#with (lookup ../this "labels") as |all|}}{{#each all}}{{#if (or"#;
    vec![
        (
            "helpers",
            longest("", r#"{{contains "ab" annotations.text}}"#, ""),
        ),
        (
            "comparing texts",
            for_each_label("(gt 1 @root.annotations.digits)"),
        ),
        (
            "copying a text",
            longest(in_text, " this", ")}}{{/if}}{{/with}}"),
        ),
        (
            "copying a map",
            longest(in_map, " all", ")}}{{/if}}{{/each}}{{/with}}{{/with}}"),
        ),
        (
            "constants",
            longest("{{#each labels}}{{#if (or", " 0", ")}}{{/if}}{{/each}}"),
        ),
    ]
}
