//! CSV that is safe to open in a spreadsheet.

use std::io;

use pvc_tagger_core::model::printable;

use super::terminal::{self, Error};

/// How many digits of a number a spreadsheet keeps.
const SPREADSHEET_DIGITS: usize = 15;

pub fn print<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<(), Error> {
    print_rows(
        std::iter::once(header.map(str::to_owned))
            .chain(rows)
            .map(Vec::from),
    )
}

/// The first row is the header.
pub fn print_rows(rows: impl IntoIterator<Item = Vec<String>>) -> Result<(), Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer
            .write_record(row.iter().map(|text| cell(text)))
            .map_err(io::Error::from)?;
    }
    let bytes = writer.into_inner().map_err(|error| error.into_error())?;
    terminal::print(&String::from_utf8_lossy(&bytes))
}

/// Text that a spreadsheet would turn into a number spelled otherwise, such as `0042` or `1E5`, gets an apostrophe.
pub fn keeping_digits(text: &str) -> String {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let would_change =
        number.is_some_and(|number| number.to_string() != text || text.len() > SPREADSHEET_DIGITS);
    if would_change {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

/// A cell that a spreadsheet would take for a formula, or a CI job for a command, gets an apostrophe and stays text.
/// In many languages a spreadsheet splits lines at semicolons, so a cell may start after any of those too.
fn cell(text: &str) -> String {
    let as_text = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_active = start.starts_with(['=', '+', '-', '@']) || start.starts_with("::");
        if is_active {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    printable(text)
        .split(';')
        .map(as_text)
        .collect::<Vec<_>>()
        .join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_cell_is_a_formula_or_a_command() {
        assert_eq!(
            ["=1", "a;=1; @b;\"+c", "::error::x", "a-b;c"].map(cell),
            ["'=1", "a;'=1;' @b;'\"+c", "'::error::x", "a-b;c"]
        );
    }
}
