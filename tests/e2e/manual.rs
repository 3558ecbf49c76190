//! The manual's links and length.

use std::fs;
use std::path::{Path, PathBuf};

use crate::chart::path;

const MAX_WORDS_TO_LEARN: usize = 10_000;

fn files_under(root: &Path) -> Vec<PathBuf> {
    match fs::read_dir(root) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![root.to_owned()],
    }
}

fn texts(roots: &[&str]) -> Vec<(PathBuf, String)> {
    let files = roots
        .iter()
        .flat_map(|root| files_under(path(root).as_ref()));
    files
        .filter_map(|file| Some((file.clone(), fs::read_to_string(file).ok()?)))
        .collect()
}

/// `link` is a path from `directory`, perhaps with the anchor that GitHub gives a heading.
fn leads_somewhere(directory: &Path, own_page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        own_page.to_owned()
    } else {
        directory.join(file)
    };
    let anchor_of = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let has_anchor = |page: String| {
        page.lines()
            .any(|line| line.starts_with('#') && anchor_of(line) == anchor)
    };
    if anchor.is_empty() {
        target.exists()
    } else {
        fs::read_to_string(target).is_ok_and(has_anchor)
    }
}

#[test]
fn every_link_and_every_page_that_is_cited_exists() {
    let (mut broken, mut checked) = (Vec::new(), 0);
    let mut check = |directory: &Path, file: &Path, link: &str| {
        checked += 1;
        if !link.starts_with("http") && !leads_somewhere(directory, file, link) {
            broken.push(format!("{}: {link}", file.display()));
        }
    };
    for (page, text) in texts(&["README.md", "CHANGELOG.md", "helm/README.md", "docs"]) {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
        {
            check(page.parent().unwrap(), &page, link);
        }
    }
    for (file, text) in texts(&[
        "src",
        "crates",
        "dashboards",
        "helm/templates",
        "examples",
        "manifests",
        ".github",
    ]) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.#-_".contains(c));
        for cited in words.filter(|word| word.starts_with("docs/")) {
            check(path("").as_ref(), &file, cited.trim_end_matches('.'));
        }
    }
    assert!(checked > 200 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_pages_to_learn_from_stay_short() {
    let pages = texts(&[
        "README.md",
        "docs/tutorial.md",
        "docs/concepts.md",
        "docs/guides",
    ]);
    let words: usize = pages
        .iter()
        .map(|(_, text)| text.split_whitespace().count())
        .sum();
    assert!(
        (1_000..=MAX_WORDS_TO_LEARN).contains(&words),
        "{words} words"
    );
}
