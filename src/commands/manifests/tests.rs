use serde_json::json;

use super::*;

fn read_text(text: &str) -> Result<Vec<Manifest>, String> {
    let mut manifests = Vec::new();
    let mut reader = Reader {
        start: Place {
            file: "f".into(),
            line: 1,
        },
        each: &mut |read| manifests.push(read),
    };
    reader.stream(text).map_err(|error| error.to_string())?;
    Ok(manifests)
}

fn kinds_and_lines(text: &str) -> Vec<String> {
    read_text(text)
        .unwrap()
        .iter()
        .map(|manifest| format!("{}@{}", manifest.kind(), manifest.place.line))
        .collect()
}

fn refusal(text: &str) -> String {
    read_text(text).err().expect("it is refused")
}

#[test]
fn documents_and_the_items_of_lists_have_their_lines() {
    let yaml = "# a\n---\nkind: A\n---\n---\nitems:\n- kind: B\n  x: |\n    1\n\n- {kind: C}\nkind: List\n";
    assert_eq!(kinds_and_lines(yaml), ["A@3", "B@7", "C@11"]);
    let json = "{\"kind\":\"A\"}\n{\"items\": [\n{\"x\":1},\n\n{\"kind\":\"C\"}], \"kind\": \"BList\"} [{}, null]";
    assert_eq!(kinds_and_lines(json), ["A@1", "B@3", "C@5"]);
    assert_eq!(
        kinds_and_lines("{\"kind\":\"A\"}\n---\n{kind: B}"),
        ["A@1", "B@3"]
    );
}

#[test]
fn the_parts_of_an_object_have_their_lines() {
    let text = "\n\nkind: A\nbase: &base\n  a: 1\nspec:\n  # why\n  <<: *base\n  b: >\n    long\n    text\n  c: 2\n";
    let manifests = read_text(text).unwrap();
    let line = |key| manifests[0].node().get(&["spec", key]).unwrap().line();
    assert_eq!([line("b"), line("c")], [9, 12]);
}

#[test]
fn values_are_what_kubectl_makes_of_them() {
    let comments = "# more\n".repeat(200);
    let text = format!(
        "kind: A\nbase: &base {{a: 1, b: 1}}\nown: {{b: 2, <<: *base}}\ntwice: 1\ntwice: 2\nports: {{80: http}}\n\
         empty: [{{}}, [], ~, '', ',']\nflags:\n{comments}- yes\n- 'no'\nblob: !!binary /w==\n"
    );
    let expected = json!({
        "kind": "A", "base": {"a": 1, "b": 1}, "own": {"a": 1, "b": 2}, "twice": 2, "ports": {"80": "http"},
        "empty": [{}, [], null, "", ","], "flags": [true, "no"], "blob": "/w==",
    });
    assert_eq!(read_text(&text).unwrap()[0].object, expected);
}

#[test]
fn a_commit_id_that_looks_like_a_huge_number_is_accepted_as_a_string() {
    assert!(read_text("kind: A\ncommit: 1e45678").unwrap()[0].object["commit"].is_string());
}

#[test]
fn errors_name_the_line_and_the_cause_in_plain_words() {
    let bomb: String = (0..12)
        .map(|n| {
            format!(
                "a{}: &a{} [{}]\n",
                n + 1,
                n + 1,
                format!("*a{n},").repeat(9)
            )
        })
        .collect();
    let cases = [
        (
            "kind: A\n---\na: 1\n".to_owned(),
            "f, line 3: this is not a Kubernetes object",
        ),
        (
            "kind: A\n---\n\njust text\n".to_owned(),
            "f, line 4: this is not a Kubernetes object",
        ),
        (
            "{\n\"kind\": \"A\",\n\"b\": [}".to_owned(),
            "f, line 3: invalid JSON",
        ),
        (
            "{\"kind\": \"A\"}\n---\nkind: B\nb: *none\n".to_owned(),
            "f, line 4: invalid YAML",
        ),
        (
            "kind: A\nname: {{ .Name }}\n".to_owned(),
            "f, line 2: invalid YAML: a key is not plain text",
        ),
        (
            "kind: A\nsize: !!int x\n".to_owned(),
            "f, line 2: invalid YAML: a value cannot be read as the type",
        ),
        (
            format!("kind: A\na0: &a0 x\n{bomb}"),
            "once its aliases are expanded",
        ),
        (
            format!(
                "{{\"kind\": \"A\", \"a\": [{}0]}}",
                "0,".repeat(MAX_OBJECT_VALUES)
            ),
            "250000 values",
        ),
        (
            format!(
                "{{\"kind\": \"A\", \"a\": {}{}}}",
                "[".repeat(5000),
                "]".repeat(5000)
            ),
            "100 levels",
        ),
        (
            format!("{}{}", "[".repeat(5000), "]".repeat(5000)),
            "8 levels",
        ),
    ];
    for (text, expected) in cases {
        let message = refusal(&text);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn subdirectories_are_read_or_reported() {
    let root = tempfile::tempdir().unwrap();
    let inner = root.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(root.path().join("top.yaml"), "kind: Top").unwrap();
    std::fs::write(root.path().join("notes.txt"), "not a manifest").unwrap();
    std::fs::write(inner.join("deep.json"), r#"{"kind": "Deep"}"#).unwrap();
    std::os::unix::fs::symlink(root.path(), inner.join("circle")).unwrap();
    let found = |paths: &[PathBuf], depth| {
        let mut kinds = Vec::new();
        let skipped = read(paths, depth, |manifest| {
            kinds.push(manifest.kind().to_owned())
        })
        .unwrap();
        (kinds.join(" "), skipped.directories)
    };
    let root = root.path().to_owned();
    assert_eq!(
        found(std::slice::from_ref(&root), Depth::TopLevel),
        ("Top".to_owned(), vec![inner.clone()])
    );
    assert_eq!(
        found(std::slice::from_ref(&root), Depth::Recursive),
        ("Deep Top".to_owned(), vec![])
    );
    assert_eq!(
        found(&[root, inner], Depth::TopLevel),
        ("Top Deep".to_owned(), vec![])
    );
}
