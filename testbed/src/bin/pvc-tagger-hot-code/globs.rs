//! Globs that pick functions by name, whatever hashes a build gives their crates.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// A glob is lengthened until it matches no more than this much cold code, or spells out a whole name.
const TOLERATED_BYTES: u64 = 1024;

pub struct Function {
    /// In Rust's v0 mangling.
    pub symbol: String,
    pub bytes: u64,
}

/// A cold function that a glob matches so far.
struct Stray<'a> {
    /// What follows the match.
    rest: &'a str,
    bytes: u64,
}

/// Globs that match all of `hot`, and little of `cold`.
pub fn covering(hot: &[Function], cold: &[Function]) -> Vec<String> {
    let names: Vec<Vec<&str>> = hot.iter().map(|function| identifiers(&function.symbol)).collect();
    let names: Vec<&[&str]> = names.iter().map(Vec::as_slice).collect();
    let strays: Vec<Stray> = cold.iter().map(|cold| Stray { rest: &cold.symbol, bytes: cold.bytes }).collect();
    lengthen("*", &names, &strays)
}

/// The globs that begin with `glob`, for functions whose further identifiers are `names`.
fn lengthen(glob: &str, names: &[&[&str]], strays: &[Stray]) -> Vec<String> {
    let mut by_next: BTreeMap<&str, Vec<&[&str]>> = BTreeMap::new();
    for (next, rest) in names.iter().filter_map(|name| name.split_first()) {
        by_next.entry(next).or_default().push(rest);
    }
    let mut globs = Vec::new();
    for (next, names) in by_next {
        let glob = format!("{glob}{next}*");
        let strays: Vec<Stray> = strays.iter().filter_map(|stray| stray.after(next)).collect();
        let is_precise = strays.iter().map(|stray| stray.bytes).sum::<u64>() <= TOLERATED_BYTES;
        let is_whole_name = names.iter().any(|rest| rest.is_empty());
        if is_precise || is_whole_name {
            globs.push(glob);
        } else {
            globs.extend(lengthen(&glob, &names, &strays));
        }
    }
    globs
}

impl Stray<'_> {
    fn after(&self, identifier: &str) -> Option<Self> {
        let (_, rest) = self.rest.split_once(identifier)?;
        Some(Self { rest, bytes: self.bytes })
    }
}

/// Each with its length in front, as in the symbol. The hashes and offsets between them change from build to build.
fn identifiers(symbol: &str) -> Vec<&str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let (hash_or_offset, constant) = ("[sBLG][0-9A-Za-z]{0,11}_", "K[a-z][0-9a-f]*_");
        Regex::new(&format!("{hash_or_offset}|{constant}|(?<length>[1-9][0-9]*)_?")).expect("it is valid")
    });
    // LLVM numbers the copies of a function after a dot.
    let mut rest = symbol.split_once('.').map_or(symbol, |(name, _)| name);
    let mut identifiers = Vec::new();
    while let Some(number) = NUMBER.captures(rest) {
        let length: usize = number.name("length").and_then(|length| length.as_str().parse().ok()).unwrap_or(0);
        let (start, end) = (number.get_match().start(), number.get_match().end().saturating_add(length));
        identifiers.extend(rest.get(start..end).filter(|_| length > 0));
        rest = rest.get(end..).unwrap_or_default();
    }
    identifiers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(path: &str, bytes: u64) -> Function {
        Function { symbol: format!("_RNvNtCs4fqI2P2rA04_{path}"), bytes }
    }

    #[test]
    fn hashes_offsets_and_constants_are_not_taken_for_identifiers() {
        let symbol = "_RINvMs2_NtCs9HyHa5XASxU_2h25protoNtB6_4Send4pollKj20_NtB1e_2__xEB6_.123";
        assert_eq!(identifiers(symbol), ["2h2", "5proto", "4Send", "4poll", "2__x"]);
    }

    #[test]
    fn a_glob_is_only_as_long_as_it_takes_to_leave_cold_code_out() {
        let hot = ["3app4plan3run", "3app4plan4step", "3app3cli5parse"].map(|path| function(path, 10));
        let cold = [function("3app4plan4undo", TOLERATED_BYTES), function("3app3cli4help", TOLERATED_BYTES + 1)];
        assert_eq!(covering(&hot, &cold), ["*3app*3cli*5parse*", "*3app*4plan*"]);
    }

    #[test]
    fn a_hot_function_is_matched_even_if_its_name_begins_a_cold_one() {
        let hot = ["3app3run", "3app3run4fast"].map(|path| function(path, 10));
        assert_eq!(covering(&hot, &[function("3app3run4slow", 9999)]), ["*3app*3run*"]);
    }
}
