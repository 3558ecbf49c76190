#[path = "../../benches/templates/runaways.rs"]
mod runaways;

use pvc_tagger_core::model::StringMap;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::template::{Fields, TemplateError, Templates, WorkLimit};
use runaways::{Claim, fill};

fn render_source(source: &[String], fields: &Fields<'_>) -> Vec<Result<String, TemplateError>> {
    let templates = Templates::default();
    let budget = WorkLimit::shared_by(source.iter().map(String::as_str));
    source
        .iter()
        .map(|template| templates.render(template, fields, budget))
        .collect()
}

fn render(template: &str) -> Result<String, TemplateError> {
    render_source(&[template.to_owned()], &Claim::bulky().fields()).remove(0)
}

#[test]
fn every_known_runaway_is_refused_for_its_work() {
    let runaways = runaways::go().into_iter().chain(runaways::handlebars());
    let outcomes = runaways.map(|(name, template)| (name, render(&template)));
    let missed: Vec<_> = outcomes
        .filter(|(_, outcome)| *outcome != Err(TemplateError::TooMuchWork))
        .collect();
    assert_eq!(missed, []);
}

#[test]
fn a_refusal_names_the_limit() {
    assert!(
        TemplateError::TooMuchWork
            .to_string()
            .contains("10 million units of work")
    );
    assert!(
        TemplateError::TooMuchParsing
            .to_string()
            .contains("7 million units of work")
    );
}

#[test]
fn the_templates_of_a_source_share_its_work() {
    let claim = Claim::bulky();
    let costly = "{{range 10}}{{$x := len $.Annotations.text}}{{end}}ok".to_owned();
    assert_eq!(render(&costly).as_deref(), Ok("ok"));

    let mut source = vec![costly; 10];
    source.push("{{ .Name }}".to_owned());
    let mut outcomes = render_source(&source, &claim.fields());
    assert_eq!(outcomes.pop(), Some(Ok("data-0".to_owned())));
    assert_eq!(outcomes, vec![Err(TemplateError::TooMuchWork); 10]);
}

#[test]
fn the_costliest_to_parse_are_refused_whether_or_not_they_are_cached() {
    let long = "{{1}}".repeat(800);
    let (templates, fields) = (Templates::default(), Fields::default());
    assert_eq!(
        templates.render(&long, &fields, WorkLimit::shared_by([&*long])),
        Ok("1".repeat(800))
    );

    let budget = WorkLimit::shared_by([&long, &long, "{{ 2 }}", &long]);
    assert_eq!(
        templates.render(&long, &fields, budget),
        Err(TemplateError::TooMuchParsing)
    );
    assert_eq!(
        templates.render("{{ 2 }}", &fields, budget).as_deref(),
        Ok("2")
    );
}

#[test]
fn text_that_handlebars_would_read_over_and_over_is_refused_unparsed() {
    for unit in ["\\", "{{!-- }}", "{{! -- }}"] {
        assert_eq!(
            render(&fill(4000, "{{name}}", unit, "")),
            Err(TemplateError::TooMuchParsing),
            "{unit}"
        );
    }
    assert_eq!(
        render(r"{{!-- a --}}{{! b }}\\server\{{name}}").as_deref(),
        Ok(r"\\server{{name}}")
    );
}

#[test]
fn each_of_many_names_counts_towards_the_parsing() {
    for name in [" a", " _", " é", " @a"] {
        let template = fill(4000, "{{#with name}}{{or", name, "}}{{/with}}");
        assert_eq!(
            render(&template),
            Err(TemplateError::TooMuchParsing),
            "{name}"
        );
    }
    assert_eq!(render(&"{{name}}".repeat(500)), Ok("data-0".repeat(500)));
}

#[test]
fn a_full_set_of_ordinary_templates_renders_on_a_bulky_claim() {
    let cases = [
        (
            r#"{{ index .Labels "example.org/label-7" | default "unknown" }}"#,
            "value",
        ),
        (
            "{{ .Namespace }}/{{ .Name }}{{ .Annotations.owner }}",
            "/data-0",
        ),
        (r#"{{ printf "%s-%03d" .Name 7 | upper }}"#, "DATA-0-007"),
        (r#"{{lookup labels "example.org/label-7"}}"#, "value"),
        (
            "{{#if labels.tier}}{{upper labels.tier}}{{else}}none{{/if}}",
            "none",
        ),
    ];
    let (source, expected): (Vec<_>, Vec<_>) = cases
        .iter()
        .cycle()
        .take(64)
        .map(|&(template, value)| (template.to_owned(), Ok(value.to_owned())))
        .unzip();
    assert_eq!(render_source(&source, &Claim::bulky().fields()), expected);
}

#[test]
fn ten_loops_over_fifty_labels_fit_in_one_source() {
    let labels: StringMap = (0..50)
        .map(|number| (format!("example.org/label-{number}"), number.to_string()))
        .collect();
    let fields = Fields {
        labels: Some(&labels),
        ..Fields::default()
    };
    for template in [
        r#"{{ range $key, $value := .Labels }}{{ if contains "-49" $key }}{{ $value | lower }}{{ end }}{{ end }}"#,
        r#"{{#each labels}}{{#if (contains "-49" @key)}}{{lower this}}{{/if}}{{/each}}"#,
    ] {
        assert_eq!(
            render_source(&vec![template.to_owned(); 10], &fields),
            vec![Ok("49".to_owned()); 10]
        );
    }
}

#[test]
fn printf_pads_neither_each_entry_of_a_map_nor_beyond_the_formatter() {
    for call in [
        r#""%30000v" .Labels"#,
        r#""%.70000U" 1"#,
        r#""%.70000f" 1.5"#,
        r#""%.*U" 70000 1"#,
    ] {
        assert_eq!(
            render(&format!("{{{{ printf {call} }}}}")),
            Err(TemplateError::TooMuchOutput),
            "{call}"
        );
    }
}

#[test]
fn metering_does_not_change_what_a_template_means() {
    let cases = [
        (
            "{{if.Name}}{{with $x:=.Name}}{{$x}}{{end}}{{end}}",
            "data-0",
        ),
        ("{{ print .5 1.5 0x1.8p1 }}", "0.5 1.5 3"),
        ("{{ len (.Annotations).escapes }}", "600"),
        (
            "{{ .Name | or .Labels.none }} {{ or .Name (len 1) }}",
            "data-0 data-0",
        ),
        ("{{ print ($x := .Name) (len $x) }}", "data-06"),
        (r#"{{ block "a" $ }}{{ .Name }}{{ end }}"#, "data-0"),
        ("a {{- .Name\n-}} b {{-3}}", "adata-0b -3"),
        (r#"{{ .Labels.none }}{{ len (index . "Labels") }}"#, "900"),
        ("{{ .Labels.none }}{{ len .Labels }}", "900"),
        (
            r#"{{labels.none}}{{#with name}}{{len (lookup ../this "labels")}}{{/with}}"#,
            "900",
        ),
    ];
    for (template, expected) in cases {
        assert_eq!(render(template).as_deref(), Ok(expected), "{template}");
    }
    for template in ["{{ .Name 1 }}", "{{ 1 | .Name }}"] {
        assert!(
            matches!(render(template), Err(TemplateError::Failed(why)) if why.contains("not a function"))
        );
    }
}

/// Fails to compile if planning can no longer move to another thread.
const _: fn(Planner) -> Box<dyn Send + Sync> = |planner| Box::new(planner);
