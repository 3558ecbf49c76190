//! Says once what is true of many volumes, so that a report's length depends on what it says and not on the size of the cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// More lines than this on one topic are summed up, as when a template gives every volume a value of its own.
const MAX_VARIANTS: usize = 8;
/// A group this small names all its subjects.
const MAX_NAMED: usize = 5;
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Grouped,
    /// Every claim by itself.
    Wide,
}

/// Something that is said about one subject.
#[derive(Clone)]
pub struct Statement<Kind> {
    /// Earlier kinds are shown first.
    pub kind: Kind,
    /// The text without the parts that may differ from one subject to the next.
    pub topic: String,
    pub text: String,
}

/// Lines that are true of the same subjects.
pub struct Group<Subject, Kind> {
    /// Sorted, and never empty.
    pub subjects: Vec<Subject>,
    /// Never empty.
    pub lines: Vec<Line<Kind>>,
}

pub struct Line<Kind> {
    pub kind: Kind,
    pub text: String,
    /// Some of the lines that this one stands for, if they differ.
    pub examples: Vec<String>,
}

impl<Kind> From<Statement<Kind>> for Line<Kind> {
    fn from(Statement { kind, text, .. }: Statement<Kind>) -> Self {
        Self {
            kind,
            text,
            examples: Vec::new(),
        }
    }
}

impl<Subject, Kind> Group<Subject, Kind> {
    /// The subjects to name, and how many more there are.
    pub fn sample(&self) -> (&[Subject], usize) {
        let named = if self.subjects.len() <= MAX_NAMED {
            self.subjects.len()
        } else {
            EXAMPLES
        };
        (&self.subjects[..named], self.subjects.len() - named)
    }
}

/// The groups to show. Neighbours that are about the same subjects are joined.
pub fn arrange<Subject: Ord + Copy, Kind: Ord + Copy>(
    mut statements: Vec<(Subject, Statement<Kind>)>,
    detail: Detail,
) -> Vec<Group<Subject, Kind>> {
    let groups = match detail {
        Detail::Grouped => group(statements),
        Detail::Wide => {
            statements.sort_by_key(|(subject, statement)| (*subject, statement.kind));
            let alone = |(subject, statement)| Group {
                subjects: vec![subject],
                lines: vec![Line::from(statement)],
            };
            statements.into_iter().map(alone).collect()
        }
    };
    let mut joined: Vec<Group<Subject, Kind>> = Vec::new();
    for group in groups {
        match joined.last_mut() {
            Some(last) if last.subjects == group.subjects => last.lines.extend(group.lines),
            _ => joined.push(group),
        }
    }
    joined
}

/// Groups of one kind each: by kind, and then the largest first.
pub fn group<Subject: Ord + Copy, Kind: Ord + Copy>(
    statements: impl IntoIterator<Item = (Subject, Statement<Kind>)>,
) -> Vec<Group<Subject, Kind>> {
    let mut topics: BTreeMap<(Kind, String), BTreeMap<String, Vec<Subject>>> = BTreeMap::new();
    for (subject, Statement { kind, topic, text }) in statements {
        topics
            .entry((kind, topic))
            .or_default()
            .entry(text)
            .or_default()
            .push(subject);
    }

    let mut groups: BTreeMap<_, Vec<Line<Kind>>> = BTreeMap::new();
    for ((kind, topic), variants) in topics {
        for (line, mut subjects) in lines_of_topic(kind, &topic, variants) {
            subjects.sort();
            subjects.dedup();
            groups
                .entry((kind, Reverse(subjects.len()), subjects))
                .or_default()
                .push(line);
        }
    }
    groups
        .into_iter()
        .map(|((_, _, subjects), lines)| Group { subjects, lines })
        .collect()
}

/// `variants` has the subjects of each text.
fn lines_of_topic<Subject, Kind: Copy>(
    kind: Kind,
    topic: &str,
    variants: BTreeMap<String, Vec<Subject>>,
) -> Vec<(Line<Kind>, Vec<Subject>)> {
    if variants.len() <= MAX_VARIANTS {
        let line = |(text, subjects)| {
            (
                Line {
                    kind,
                    text,
                    examples: Vec::new(),
                },
                subjects,
            )
        };
        return variants.into_iter().map(line).collect();
    }
    let mut commonest: Vec<_> = variants.iter().collect();
    commonest.sort_by_key(|(_, subjects)| Reverse(subjects.len()));
    let examples = commonest
        .into_iter()
        .take(EXAMPLES)
        .map(|(text, _)| text.clone())
        .collect();
    let text = format!("{topic}: {} variants, such as", variants.len());
    vec![(
        Line {
            kind,
            text,
            examples,
        },
        variants.into_values().flatten().collect(),
    )]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(
        statements: impl IntoIterator<Item = (usize, u8, &'static str, String)>,
    ) -> Vec<(usize, Vec<String>)> {
        let statement = |(subject, kind, topic, text)| {
            (
                subject,
                Statement {
                    kind,
                    topic: String::from(topic),
                    text,
                },
            )
        };
        let groups = group(statements.into_iter().map(statement));
        let texts = |lines: Vec<Line<u8>>| lines.into_iter().map(|line| line.text).collect();
        groups
            .into_iter()
            .map(|group| (group.subjects.len(), texts(group.lines)))
            .collect()
    }

    #[test]
    fn a_value_that_differs_everywhere_does_not_split_the_group() {
        let of = |volume| {
            [
                (volume, 0, "env", "env=prod".to_owned()),
                (volume, 0, "name", format!("name={volume}")),
            ]
        };
        let lines = vec![
            "env=prod".to_owned(),
            "name: 300 variants, such as".to_owned(),
        ];
        assert_eq!(shown((0..300).flat_map(of)), [(300, lines)]);
    }

    #[test]
    fn an_earlier_kind_comes_first_however_rare_and_few_variants_are_all_shown() {
        let teams = (0..10).map(|volume| (volume, 1, "team", format!("team={}", volume / 7)));
        let groups = shown(teams.chain([(9, 0, "backup", "no backup".to_owned())]));
        let expected = [(1, "no backup"), (7, "team=0"), (3, "team=1")];
        assert_eq!(
            groups,
            expected.map(|(count, text)| (count, vec![text.to_owned()]))
        );
    }
}
