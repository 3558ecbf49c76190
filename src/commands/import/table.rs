//! `import-table`: two columns of a spreadsheet as a lookup table of a TagPolicy.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::model::{MAX_ROWS, quoted};
use serde_json::json;

use super::{MAX_BYTES, print_policy};
use crate::commands::{Error, ExitStatus, manifests};
use crate::output;

pub struct Options {
    pub file: PathBuf,
    /// The table's name.
    pub name: String,
    /// Whether the first row has the columns' titles.
    pub has_header: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct TableError {
    file: Arc<str>,
    cause: BadTable,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum BadTable {
    #[error(
        "line {0} does not have two columns, a key and a value, set apart by a comma, a semicolon or a tab"
    )]
    Columns(u64),
    #[error("line {line} repeats the key {} of line {first}", quoted(.key))]
    Repeated { key: String, first: u64, line: u64 },
    #[error("line {0} has a cell that goes on over several lines; a closing quote may be missing")]
    LineBreak(u64),
    #[error("it has more than the limit of {MAX_ROWS} rows")]
    TooManyRows,
    #[error(
        "it has no rows of two columns below a header; if it has no header, pass --header=false"
    )]
    Empty,
}

#[derive(Debug, Default, PartialEq)]
struct Sheet {
    header: Option<[String; 2]>,
    rows: BTreeMap<String, String>,
}

pub fn run(options: &Options) -> Result<ExitStatus, Error> {
    let (file, text) = manifests::read_text_up_to(&options.file, MAX_BYTES)?;
    let Sheet { header, rows } =
        read(&text, options.has_header).map_err(|cause| TableError { file, cause })?;
    let name = options
        .name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = Some(name.trim_matches('-'))
        .filter(|name| !name.is_empty())
        .unwrap_or("tables");
    print_policy(name, &json!({"tables": {&options.name: rows}}))?;
    if let Some([key, value]) = header {
        output::note(&format!(
            "the first row, {} and {}, is taken for a header; --header=false keeps it",
            quoted(&key),
            quoted(&value)
        ));
    }
    Ok(ExitStatus::Clean)
}

fn read(text: &str, has_header: bool) -> Result<Sheet, BadTable> {
    // The separator is the one with which the most rows have two cells. A comma is the likeliest to be part of a cell.
    let pairs = |separator| {
        records(text, separator)
            .filter(|(_, cells)| cells.len() == 2)
            .count()
    };
    let separator = [b',', b';', b'\t']
        .into_iter()
        .max_by_key(|separator| pairs(*separator))
        .unwrap_or(b',');
    let (mut sheet, mut lines) = (Sheet::default(), BTreeMap::new());
    for (line, cells) in records(text, separator) {
        if cells.iter().any(|cell| cell.contains(['\n', '\r'])) {
            return Err(BadTable::LineBreak(line));
        }
        let awaits_header = has_header && sheet.header.is_none();
        // A row with one cell above the header is the sheet's title, or Excel's `sep=` line.
        if awaits_header && cells.iter().skip(1).all(String::is_empty) {
            continue;
        }
        let [key, value]: [String; 2] = cells.try_into().map_err(|_| BadTable::Columns(line))?;
        if awaits_header {
            sheet.header = Some([key, value]);
        } else if key.is_empty() {
            return Err(BadTable::Columns(line));
        } else if let Some(first) = lines.insert(key.clone(), line) {
            return Err(BadTable::Repeated { key, first, line });
        } else {
            sheet.rows.insert(key, value);
        }
    }
    match sheet.rows.len() {
        0 => Err(BadTable::Empty),
        rows if rows > MAX_ROWS => Err(BadTable::TooManyRows),
        _ => Ok(sheet),
    }
}

/// The rows that are not empty, each with its line, and without the empty cells that a spreadsheet adds at the end.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (mut counted, mut line) = (0, 1);
    // Text in memory, with any number of cells, cannot fail to be read.
    reader.into_records().flatten().filter_map(move |record| {
        // The reader's position is before the line breaks that it skips.
        let position = usize::try_from(record.position()?.byte()).ok()?;
        let start = text.len() - text.get(position..)?.trim_start_matches(['\r', '\n']).len();
        line += text
            .get(counted..start)?
            .replace("\r\n", "\n")
            .matches(['\r', '\n'])
            .count() as u64;
        counted = start;
        let mut cells: Vec<String> = record.iter().map(unquoted).collect();
        let filled = cells.iter().rposition(|cell| !cell.is_empty())? + 1;
        cells.truncate(filled.max(2));
        Some((line, cells))
    })
}

/// The reader keeps the quotes of a cell that has a space before it.
fn unquoted(cell: &str) -> String {
    let inner = cell
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inner
        .filter(|inner| !inner.contains('"'))
        .unwrap_or(cell)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sheet_is_read_as_people_save_it() {
        let expected = BTreeMap::from(
            [("a, b", "0420"), ("c", "")].map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        for text in [
            "team,code\n\"a, b\",0420\n\nc,\n",
            "team;code;\r\n;;\r\na, b; 0420;\r\nc;;\r\n",
            "sep=,\nCodes of 2026,\nteam,code\n\"a, b\",0420\nc,\n",
            "\"team\", \"code\"\n\"a, b\", \"0420\"\nc,\n",
            "team\tcode\ra, b\t\"0420\"\rc\t",
        ] {
            assert_eq!(read(text, true).unwrap().rows, expected, "{text:?}");
        }
        assert_eq!(read("a,1", false).unwrap().rows.len(), 1);
    }

    #[test]
    fn a_mistake_is_named_by_its_line() {
        let repeated = BadTable::Repeated {
            key: "a".to_owned(),
            first: 2,
            line: 5,
        };
        assert_eq!(
            read("k,v\r\na,1\r\n\r\nb,2\r\na,3\r\n", true),
            Err(repeated)
        );
        assert_eq!(read("k,v\na,1,2\n", true), Err(BadTable::Columns(2)));
        assert_eq!(read("k,v\na,\"1\nb,2\n", true), Err(BadTable::LineBreak(2)));
        assert_eq!(read("k,v\n", true), Err(BadTable::Empty));
    }
}
