//! A scrape of Prometheus metrics.

use std::sync::LazyLock;

use regex::Regex;

use crate::tags::{Pairs, Tags};

#[derive(Debug)]
pub struct Sample {
    pub name: String,
    pub labels: Tags,
    pub value: f64,
}

#[derive(Debug)]
pub struct Metrics {
    pub samples: Vec<Sample>,
}

impl Metrics {
    /// Reads the text format, and panics on a line that is not part of it.
    pub fn parse(text: &str) -> Self {
        static LABEL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"([a-zA-Z_0-9]+)="((?:[^"\\]|\\.)*)""#).expect("a valid pattern")
        });
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let samples = lines.map(|line| {
            let (series, value) = line
                .rsplit_once(' ')
                .unwrap_or_else(|| panic!("not a sample: {line}"));
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            Sample {
                name: name.to_owned(),
                labels: LABEL
                    .captures_iter(labels)
                    .map(|found| (found[1].to_owned(), found[2].to_owned()))
                    .collect(),
                value: value
                    .parse()
                    .unwrap_or_else(|_| panic!("not a sample: {line}")),
            }
        });
        Self {
            samples: samples.collect(),
        }
    }

    /// The sum of the series called `name` that have these labels, if there is any.
    pub fn sum(&self, name: &str, labels: Pairs) -> Option<f64> {
        let matches = |sample: &&Sample| {
            sample.name == name
                && labels
                    .iter()
                    .all(|&(key, value)| sample.labels.get(key).is_some_and(|v| v == value))
        };
        self.samples
            .iter()
            .filter(matches)
            .map(|sample| sample.value)
            .reduce(|sum, value| sum + value)
    }
}
