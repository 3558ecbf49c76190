//! Rewrites Go's spellings of flags (`-flag value`, `-flag=value`) into the one that the rest of `cli` expects.

use clap::Arg;

use super::grammar;

/// Makes each flag one word, `--name[=value]` or `-n[=value]`, and moves the command to the front.
pub fn normalise(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let root = grammar::root();
    let of_commands = root
        .get_subcommands()
        .flat_map(clap::Command::get_arguments);
    let flags: Vec<&Arg> = root.get_arguments().chain(of_commands).collect();

    let mut normal = Vec::new();
    let mut has_seen_positional = false;
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        if let Some(Spelling {
            mut text,
            needs_value,
        }) = spell_flag(&word, &flags)
        {
            if needs_value && let Some(value) = words.next() {
                text = format!("{text}={value}");
            }
            normal.push(text);
            continue;
        }
        if !has_seen_positional && is_command(&root, &word) {
            normal.insert(0, word);
        } else {
            normal.push(word);
        }
        has_seen_positional = true;
    }
    normal
}

/// clap adds `help` late, so it is not yet among the subcommands.
pub fn is_command(root: &clap::Command, word: &str) -> bool {
    word == "help" || root.find_subcommand(word).is_some()
}

/// The name in `--name[=value]`.
pub fn flag_name(word: &str) -> &str {
    word.trim_start_matches('-')
        .split('=')
        .next()
        .unwrap_or_default()
}

struct Spelling {
    text: String,
    /// Whether the next word is this flag's value.
    needs_value: bool,
}

/// `None` if `word` is not a flag.
fn spell_flag(word: &str, flags: &[&Arg]) -> Option<Spelling> {
    let body = word.strip_prefix("--").or_else(|| word.strip_prefix('-'))?;
    if body.is_empty() {
        return None;
    }
    let name = body.split('=').next().unwrap_or(body);
    if let Some(flag) = flags.iter().find(|flag| flag.get_long() == Some(name)) {
        return Some(Spelling {
            text: format!("--{body}"),
            needs_value: name == body && takes_next_word(flag),
        });
    }
    let starts_body = |flag: &Arg| {
        flag.get_short()
            .is_some_and(|letter| body.starts_with(letter))
    };
    if !word.starts_with("--")
        && let Some(flag) = flags.iter().find(|flag| starts_body(flag))
    {
        return Some(Spelling {
            text: format!("-{body}"),
            needs_value: body.len() == 1 && takes_next_word(flag),
        });
    }
    // Either one of clap's own, such as `-help`, or a mistake that clap will report.
    let dashes = if name.len() > 1 { "--" } else { "-" };
    Some(Spelling {
        text: format!("{dashes}{body}"),
        needs_value: false,
    })
}

fn takes_next_word(flag: &Arg) -> bool {
    // A flag that takes several words would get only the one that is joined to it.
    let takes_several = flag
        .get_num_args()
        .is_some_and(|range| range.max_values() > 1);
    flag.get_action().takes_values() && !flag.is_require_equals_set() && !takes_several
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(line: &str) -> String {
        normalise(line.split(' ').map(str::to_owned)).join(" ")
    }

    #[test]
    fn go_spellings_become_one_word_each() {
        assert_eq!(
            normal("-cloud aws -region=x --default-tags -a=1 -help"),
            "--cloud=aws --region=x --default-tags=-a=1 --help"
        );
        assert_eq!(normal("-allow-all-tags false"), "--allow-all-tags false");
    }

    #[test]
    fn the_command_comes_first_and_short_flags_stay_short() {
        assert_eq!(
            normal("--context plan -n audit plan -ojson"),
            "plan --context=plan -n=audit -ojson"
        );
    }
}
