use pvc_tagger_core::model::TagFormat::{Csv, Json};
use pvc_tagger_core::model::{BadValue, TagFormat, TagList};
use pvc_tagger_core::parse::{MAX_BYTES, MAX_ENTRIES};

#[track_caller]
fn assert_reads(text: &str, format: TagFormat, expected: &[(&str, &str)]) {
    let entries = expected
        .iter()
        .map(|&(key, value)| (key.to_owned(), Ok(value.to_owned())))
        .collect();
    assert_eq!(
        TagList::parse(text, format),
        TagList {
            entries,
            unreadable: None
        },
        "{text:?} as {format:?}"
    );
}

#[track_caller]
fn error(text: &str, format: TagFormat) -> String {
    let list = TagList::parse(text, format);
    assert!(
        list.entries.is_empty(),
        "{text:?} as {format:?} gave {list:?}"
    );
    list.unreadable
        .unwrap_or_else(|| panic!("{text:?} counts as no tags"))
        .to_string()
}

#[test]
fn every_ordinary_spelling_reads_alike_in_either_format() {
    let spellings = [
        r#"{"team":"db","env":"prod"}"#,
        "\u{feff}{\r\n\t\"team\": \"db\",\r\n\t\"env\": \"prod\",\r\n}\r\n",
        "{'team': 'db', 'env': 'prod'}",
        "{'team':'db','env':'prod',}",
        "{team: db, env: prod}",
        "team=db,env=prod",
        " team = db , env = prod ,",
        "team=db\r\nenv=prod\r\n",
        "team=\"db\", env='prod'",
        "\"team=db\",\"env=prod\"",
        "\"team\"=\"db\"\n\"env\"=\"prod\"",
        "team: db\nenv: prod",
        "team: db,\r\nenv: prod,\r\n",
        "---\n# billing\nteam: 'db' # the owners\nenv: \"prod\"\n",
        "  team: db\n  env: prod\n",
        "team: other\nenv: prod\nteam: db",
    ];
    for (text, format) in spellings
        .iter()
        .flat_map(|text| [(text, Json), (text, Csv)])
    {
        assert_reads(text, format, &[("env", "prod"), ("team", "db")]);
    }
}

#[test]
fn scalars_keep_their_spelling() {
    let expected = [("a", "007"), ("b", "1.10"), ("c", "NO"), ("d", "1e3")];
    for text in [
        "a: 007\nb: 1.10\nc: NO\nd: 1e3",
        "a=007,b=1.10,c=NO,d=1e3",
        "{a: 007, b: 1.10, c: NO, d: 1e3}",
    ] {
        assert_reads(text, Json, &expected);
    }
    assert_reads(
        r#"{"a":1.10,"b":true,"c":null,"d":""}"#,
        Json,
        &[("a", "1.10"), ("b", "true"), ("c", ""), ("d", "")],
    );
    assert_reads(r#"{"c": null,}"#, Json, &[("c", "")]);
}

#[test]
fn only_an_empty_object_means_no_tags() {
    assert_reads("{}", Json, &[]);
    assert_reads(" { }\n", Csv, &[]);
    for blank in ["", " ", "\r\n", "\u{feff}", "# nothing\n", "---\n"] {
        error(blank, Json);
        error(blank, Csv);
    }
}

#[test]
fn a_typo_never_becomes_tags() {
    let typos = [
        "{team:a,env:prod}",
        "{team=a,env=prod}",
        r#"{"team":"a" "env":"prod"}"#,
        r#"{"team":"a","env":}"#,
        r#"{"team":"a","env"}"#,
        r#"{"team":"a""#,
        r#"{"team":"a"}}"#,
        r#"{"team":"a"}{"env":"b"}"#,
        "{team: a\n env: b}",
        "{“team”:“a”}",
        "team: a\nenv:",
        "team: a\nenv:prod",
        "team: a\n  more",
        "team: a, env: prod",
        "team:a",
        "team: *a",
        "team: !secret a",
        "team: a\n---\nenv: b",
        "- team: a",
        "team=\"a,env=b",
    ];
    for text in typos {
        error(text, Json);
        error(text, Csv);
    }
    for text in [
        "team=a,env",
        "team=a,env=",
        "=a",
        "team=a;env=b",
        "team=a env=b",
        r#"["team=a"]"#,
        r#""team":"a=b"}"#,
    ] {
        error(text, Json);
    }
}

#[test]
fn errors_name_the_place_and_the_cause() {
    assert_eq!(
        error("{\n \"a\": \"1\"\n \"b\": \"2\"}", Json),
        "line 3, column 2: invalid JSON: expected `,` or `}`"
    );
    assert_eq!(
        error("{team:a}", Json),
        "line 1, column 2: \"team:a\" has no value; write key: value, with a space"
    );
    assert_eq!(
        error("a=1\né=2,oops", Json),
        "line 2, column 5: \"oops\" is not of the form key=value"
    );
}

#[test]
fn the_format_decides_only_ambiguous_text() {
    assert_reads("query: x=y", Json, &[("query", "x=y")]);
    assert_reads("query: x=y", Csv, &[("query: x", "y")]);
    assert_reads("note=see: this", Json, &[("note", "see: this")]);
    assert_reads("a: 1\nquery: x=y", Csv, &[("a", "1"), ("query", "x=y")]);
}

#[test]
fn declared_csv_keeps_its_old_meaning() {
    assert_reads(
        "a=1;b=2,decade='90s,who=o'neil,q=\"x\" y",
        Csv,
        &[
            ("a", "1;b=2"),
            ("decade", "'90s"),
            ("q", "\"x\" y"),
            ("who", "o'neil"),
        ],
    );
    let list = TagList::parse("a=1,empty=,oops,b=2", Csv);
    let expected = [
        ("a", Ok("1".to_owned())),
        ("b", Ok("2".to_owned())),
        ("empty", Err(BadValue::Missing)),
    ];
    assert_eq!(
        list.entries,
        expected.map(|(key, value)| (key.to_owned(), value)).into()
    );
    assert!(
        list.unreadable
            .is_some_and(|error| error.cause.contains("oops"))
    );
}

#[test]
fn commas_survive_in_quotes_and_templates() {
    let template = r#"{{ printf "%s,%s}}" .Namespace .Name }}"#;
    for format in [Json, Csv] {
        assert_reads(
            &format!("a={template},b=\"x,\"\"y\"\"\",c=\"\""),
            format,
            &[("a", template), ("b", "x,\"y\""), ("c", "")],
        );
        assert_reads(
            &format!("a: {template}\nb: x-{{{{name}}}}"),
            format,
            &[("a", template), ("b", "x-{{name}}")],
        );
    }
    assert_reads(
        "a={{ .Name ,b={{ .Name }}",
        Csv,
        &[("a", "{{ .Name"), ("b", "{{ .Name }}")],
    );
}

#[test]
fn a_nested_value_costs_only_its_key() {
    for text in [r#"{"a":{"x":[1]},"b":"2"}"#, "a:\n  x: [1]\nb: 2"] {
        let entries = TagList::parse(text, Json).entries;
        assert_eq!(
            (&entries["a"], &entries["b"]),
            (&Err(BadValue::Nested), &Ok("2".to_owned())),
            "{text}"
        );
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let many = |pair: fn(usize) -> String| (0..=MAX_ENTRIES).map(pair).collect::<Vec<_>>();
    let json = format!("{{{}}}", many(|n| format!("\"k{n}\":\"v\"")).join(","));
    for text in [
        json,
        many(|n| format!("k{n}=v")).join(","),
        many(|n| format!("k{n}: v")).join("\n"),
    ] {
        assert!(error(&text, Json).contains("more than 256 entries"));
    }
    assert!(error(&"a".repeat(MAX_BYTES + 1), Json).contains("256 KiB"));
    for opener in ["{", "[", "{\"a\":", "a: [", "{{", "- ", "\"", "? "] {
        error(&opener.repeat(MAX_BYTES / opener.len()), Json);
    }
}
