//! Prints `hot-code.ld`, from a binary's symbols and Callgrind's profiles of it. `scripts/hot-code` runs it.

mod globs;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use self::globs::Function;

#[derive(Parser)]
struct Options {
    /// A release build that has not been stripped
    binary: PathBuf,
    /// Directories of profiles. Each gets a stretch of its own, for the functions that no earlier one ran
    #[arg(required = true)]
    workloads: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut unplaced = functions(&options.binary)?;
    println!("/* Written by scripts/hot-code, which says what it is for. Do not edit. */");
    println!("SECTIONS {{ .text.hot : {{");
    for workload in &options.workloads {
        let ran = names_in_profiles(workload)?;
        let hot: Vec<Function> = unplaced.extract_if(.., |function| ran.contains(&function.symbol)).collect();
        ensure!(!hot.is_empty(), "the profiles in {} name no further function of the binary", workload.display());
        println!("*( /* {} */", workload.file_name().unwrap_or_default().display());
        for glob in globs::covering(&hot, &unplaced) {
            println!(".text{glob}");
        }
        println!(")");
    }
    println!("}} }} INSERT BEFORE .text;");
    Ok(())
}

/// Only Rust's, since the linker keeps each C library together as it is.
fn functions(binary: &Path) -> Result<Vec<Function>> {
    let listing = Command::new("nm").arg("--print-size").arg(binary).output().context("cannot run nm")?;
    let function = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, size, "t" | "T", symbol] if symbol.starts_with("_R") => {
            Some(Function { symbol: symbol.to_owned(), bytes: u64::from_str_radix(size, 16).ok()? })
        }
        _ => None,
    };
    let functions: Vec<Function> = String::from_utf8(listing.stdout)?.lines().filter_map(function).collect();
    ensure!(
        functions.iter().any(|function| function.symbol.contains("pvc_tagger")),
        "{} lacks pvc-tagger's v0 symbols; build it in the checkout, with -C strip=none and without RUSTFLAGS",
        binary.display()
    );
    Ok(functions)
}

fn names_in_profiles(directory: &Path) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))? {
        let profile = fs::read_to_string(entry?.path())?;
        names.extend(profile.lines().filter_map(|line| line.strip_prefix("fn=")).map(str::to_owned));
    }
    Ok(names)
}
