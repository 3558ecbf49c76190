//! Each problem says where it is written down.

use std::fs;

use pvc_tagger_testbed::reaper::scratch_dir;

use super::{CLAIM, as_json, claim_json, problems, render};
use crate::{assert_mentions, offline};

#[test]
fn a_problem_has_the_file_and_line_of_its_source() {
    let sources = "\
kind: Namespace
metadata:
  name: shop
  annotations:
    # Inherited by every claim.
    k8s-pvc-tagger/tags: Name=shop
---
kind: TagPolicy
metadata: {name: billing}
spec:
  defaults:
    fine: '1'
    broken: '{{ .Name'
";
    let dir = scratch_dir();
    fs::write(
        dir.path().join("claim.yaml"),
        CLAIM.replace("team:", "aws:team:"),
    )
    .unwrap();
    fs::write(dir.path().join("sources.yaml"), sources).unwrap();
    let report = as_json(offline(&["render", "-f"]).arg(dir.path()), 1);
    let mut places: Vec<String> = problems(&report)
        .map(|problem| {
            format!(
                "{}:{}",
                problem["file"]
                    .as_str()
                    .unwrap()
                    .rsplit('/')
                    .next()
                    .unwrap(),
                problem["line"]
            )
        })
        .collect();
    places.sort();
    assert_eq!(
        places,
        ["claim.yaml:8", "sources.yaml:13", "sources.yaml:6"],
        "{report:#}"
    );
}

#[test]
fn workflow_annotations_are_one_escaped_line_each() {
    let dir = scratch_dir();
    let file = dir.path().join("a,b:c.json");
    fs::write(
        &file,
        claim_json("100%\n::stop-commands::x", "Name=x").to_string(),
    )
    .unwrap();
    let output = offline(&["render", "--output=github", "-f"])
        .arg(&file)
        .run()
        .expect_code(1);
    let start = format!(
        "::error file={}/a%2Cb%3Ac.json,line=1,title=ProtectedTag::shop/100%25%0A::stop-commands::x: ",
        dir.path().display()
    );
    assert!(
        output.stdout.starts_with(&start) && output.stdout.lines().count() == 1,
        "{output:?}"
    );

    fs::write(&file, "kind: Pod\nspec: *absent\n").unwrap();
    let output = offline(&["render", "--output=github", "-f"])
        .arg(&file)
        .run()
        .expect_code(2);
    assert_mentions(
        &output.stdout,
        &["::error file=", ",line=2,", "invalid YAML"],
    );
}

#[test]
fn what_went_unchecked_is_a_workflow_annotation_too() {
    let check = || render("").arg("--output=github");
    assert_eq!(
        check().run().expect_code(0).stdout,
        "::warning title=Not checked::the input has no claims\n"
    );
    assert!(
        check()
            .arg("--strict")
            .run()
            .expect_code(1)
            .stdout
            .starts_with("::error ")
    );
}
