//! Numbers as people read them.

use pvc_tagger_cloud::prices::Money;

pub const UNPRICED: &str = "no price";

pub fn money(cost: Option<Money>) -> String {
    cost.map_or_else(
        || UNPRICED.to_owned(),
        |cost| with_commas(&cost.to_string()),
    )
}

pub fn gib(size: f64) -> String {
    with_commas(format!("{size:.1}").trim_end_matches(".0"))
}

pub fn whole(number: usize) -> String {
    with_commas(&number.to_string())
}

pub fn volumes(number: usize) -> String {
    format!(
        "{} {}",
        whole(number),
        if number == 1 { "volume" } else { "volumes" }
    )
}

fn with_commas(number: &str) -> String {
    let mut text = number.to_owned();
    let mut position = number.find('.').unwrap_or(number.len());
    while position > 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_set_apart() {
        assert_eq!(
            [0.0, 0.5, 100.0, 1000.0, 1_234_567.3].map(gib),
            ["0", "0.5", "100", "1,000", "1,234,567.3"]
        );
    }
}
