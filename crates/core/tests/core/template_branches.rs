//! `else if` does not count as nesting.

use pvc_tagger_core::template::{Fields, MAX_DEPTH, TemplateError, Templates, WorkLimit};

fn render(template: &str) -> Result<String, TemplateError> {
    Templates::default().render(
        template,
        &Fields::default(),
        WorkLimit::shared_by([template]),
    )
}

/// So many `else if`s that do not hold, and then an `else` with `last` in it.
fn chain(links: usize, last: &str) -> String {
    [
        "{{if 0}}",
        &"{{else if 0}}".repeat(links),
        "{{else}}",
        last,
        "{{end}}",
    ]
    .concat()
}

#[test]
fn a_chain_of_else_ifs_has_a_limit_of_its_own() {
    assert_eq!(render(&chain(33, "x")).as_deref(), Ok("x"));
    let refusal = render(&chain(65, "x")).unwrap_err().to_string();
    assert!(refusal.contains("64 `else if`s"), "{refusal}");
}

#[test]
fn every_kind_of_depth_at_its_limit_fits_the_stack() {
    let parentheses = format!(
        "{{{{ {}1{} }}}}",
        "(".repeat(MAX_DEPTH),
        ")".repeat(MAX_DEPTH)
    );
    let blocks = format!(
        "{}{parentheses}{}",
        "{{if 1}}".repeat(MAX_DEPTH - 1),
        "{{end}}".repeat(MAX_DEPTH - 1)
    );
    assert_eq!(render(&chain(64, &blocks)).as_deref(), Ok("1"));
}
