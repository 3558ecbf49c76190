//! `-l` for claims that the API server does not have as they are proposed, and so cannot match.

use pvc_tagger_core::model::StringMap;

/// `selector` must be one that the API server has accepted.
pub fn matches(selector: &str, labels: &StringMap) -> bool {
    let mut is_in_set = false;
    let ends_term = |character| {
        match character {
            '(' => is_in_set = true,
            ')' => is_in_set = false,
            _ => {}
        }
        character == ',' && !is_in_set
    };
    selector
        .split(ends_term)
        .map(str::trim)
        .all(|term| term.is_empty() || holds(term, labels))
}

fn holds(term: &str, labels: &StringMap) -> bool {
    if let Some(key) = term.strip_prefix('!') {
        return !labels.contains_key(key.trim());
    }
    let key_end = term
        .find(|c: char| c.is_whitespace() || "=!<>".contains(c))
        .unwrap_or(term.len());
    let (key, condition) = term.split_at(key_end);
    let (value, condition) = (labels.get(key), condition.trim());

    if let Some((operator, set)) = condition.split_once('(') {
        let is_listed = set
            .trim_end_matches(')')
            .split(',')
            .any(|item| Some(item.trim()) == value);
        return is_listed == (operator.trim() == "in");
    }
    let operand = condition.trim_start_matches(['=', '!', '<', '>']).trim();
    let numbers = value
        .and_then(|value| value.parse::<i64>().ok())
        .zip(operand.parse::<i64>().ok());
    match condition.chars().next() {
        None => value.is_some(),
        Some('!') => value != Some(operand),
        Some('<') => numbers.is_some_and(|(value, bound)| value < bound),
        Some('>') => numbers.is_some_and(|(value, bound)| value > bound),
        Some(_) => value == Some(operand),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_means_what_it_means_to_kubernetes() {
        let labels = StringMap::from([("app", "db"), ("size", "5")]);
        for selector in [
            "",
            "app",
            "!tier",
            "app = db",
            "app==db",
            "tier!=a",
            "app in (a, db),size>4",
            "x notin (a)",
        ] {
            assert!(matches(selector, &labels), "{selector}");
        }
        for selector in [
            "tier",
            "!app",
            "app=",
            "app!=db",
            "app in (a,b)",
            "app notin(a,db)",
            "app,size<5",
        ] {
            assert!(!matches(selector, &labels), "{selector}");
        }
    }
}
