//! Lays out a table for a pipe, or for a terminal of some width.

use comfy_table::{ColumnConstraint, Table, Width, presets};
use textwrap::core::display_width;

use super::wrap::wrap;

const GAP: usize = 2;
/// A cell up to this wide always widens its column.
const ORDINARY_WIDTH: usize = 32;

/// The lines of each of `rows`, which all have the same number of cells.
pub fn lay_out(rows: &[Vec<String>], width: Option<usize>) -> Vec<Vec<String>> {
    let usual: Vec<usize> = columns(rows).map(usual_width).collect();
    let fits = |line: &str| width.is_none_or(|width| display_width(line) <= width);
    let lines: Vec<String> = rows.iter().map(|row| one_line(row, &usual)).collect();
    if let Some(width) = width
        && !lines.iter().all(|line| fits(line))
        && let Some(widths) = narrowed_columns(rows, width)
    {
        return rows.iter().map(|row| wrapped_cells(row, &widths)).collect();
    }
    let lay_out_row = |(row, line): (&Vec<String>, String)| {
        if fits(&line) {
            return vec![line];
        }
        broken_after_wide_cells(row, &usual)
            .iter()
            .flat_map(|line| wrap(line, width))
            .collect()
    };
    rows.iter().zip(lines).map(lay_out_row).collect()
}

fn columns(rows: &[Vec<String>]) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    let count = rows.first().map_or(0, Vec::len);
    (0..count).map(move |column| rows.iter().map(move |row| row[column].as_str()))
}

/// A cell that is far wider than the others of its column shifts its own row, and pads no other.
fn one_line(row: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in row.iter().zip(widths) {
        line += cell;
        line += &" ".repeat(width.saturating_sub(display_width(cell)) + GAP);
    }
    line.trim_end().to_owned()
}

/// A cell that is wider than its column ends a line, so that the next ones still stand under their headers.
fn broken_after_wide_cells(row: &[String], widths: &[usize]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut cells = vec![String::new(); row.len()];
    for (column, cell) in row.iter().enumerate() {
        cells[column].clone_from(cell);
        if display_width(cell) > widths[column] || column + 1 == row.len() {
            lines.push(one_line(&cells, widths));
            cells.fill(String::new());
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

fn usual_width<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    let mut widths: Vec<usize> = cells
        .map(display_width)
        .filter(|width| *width > 0)
        .collect();
    widths.sort_unstable();
    let Some(median) = widths.get(widths.len().saturating_sub(1) / 2) else {
        return 0;
    };
    let limit = ORDINARY_WIDTH.max(2 * median);
    widths
        .into_iter()
        .rfind(|width| *width <= limit)
        .unwrap_or_default()
}

/// Widths that add up to no more than `total`, or `None` if that would break a word.
fn narrowed_columns(rows: &[Vec<String>], total: usize) -> Option<Vec<usize>> {
    let widest_cells: Vec<usize> = columns(rows).map(widest).collect();
    let mut widths: Vec<usize> = columns(rows)
        .map(|cells| widest(cells.flat_map(|cell| cell.split(' '))))
        .collect();
    let spare =
        total.checked_sub(widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1))?;
    for _ in 0..spare {
        let cramped = widths
            .iter_mut()
            .zip(&widest_cells)
            .filter(|(width, wanted)| **width < **wanted);
        let Some((narrowest, _)) = cramped.min() else {
            break;
        };
        *narrowest += 1;
    }
    Some(widths)
}

fn widest<'a>(texts: impl Iterator<Item = &'a str>) -> usize {
    texts.map(display_width).max().unwrap_or_default().max(1)
}

fn wrapped_cells(row: &[String], widths: &[usize]) -> Vec<String> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_row(row);
    for (column, width) in table.column_iter_mut().zip(widths) {
        let padded = u16::try_from(width + GAP).unwrap_or(u16::MAX);
        column
            .set_padding((0, GAP as u16))
            .set_constraint(ColumnConstraint::Absolute(Width::Fixed(padded)));
    }
    table
        .lines()
        .map(|line| line.trim_end().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(rows: &[[&str; 2]], width: Option<usize>) -> Vec<String> {
        let rows: Vec<Vec<String>> = rows
            .iter()
            .map(|row| row.map(str::to_owned).into())
            .collect();
        lay_out(&rows, width).concat()
    }

    #[test]
    fn one_long_name_pads_no_other_row() {
        let long = "x".repeat(200);
        let rows = [["NAME", "N"], ["a", "1"], [&long, "2"]];
        assert_eq!(
            lines(&rows, None),
            ["NAME  N", "a     1", &format!("{long}  2")]
        );
    }

    #[test]
    fn in_a_terminal_the_cells_after_a_long_name_stay_under_their_headers() {
        let long = "x".repeat(38);
        let rows = [["NAME", "SIZE"], ["a", "1"], [&long, "2000"]];
        assert_eq!(
            lines(&rows, Some(40)),
            ["NAME  SIZE", "a     1", &long, "      2000"]
        );
    }

    #[test]
    fn cells_wrap_between_words_in_a_narrow_terminal() {
        let rows = [
            ["KEY", "SOURCE"],
            ["cost-center", "the labels of a Namespace"],
        ];
        let expected = [
            "KEY          SOURCE",
            "cost-center  the labels of",
            "             a Namespace",
        ];
        assert_eq!(lines(&rows, Some(26)), expected);
    }

    #[test]
    fn rows_wrap_where_the_columns_cannot_stand_side_by_side() {
        let rows = [["K", "V"], ["a-key-that-is-long", "a-value-that-is-long"]];
        assert_eq!(
            lines(&rows, Some(30))[1..],
            ["a-key-that-is-long", "  a-value-that-is-long"]
        );
    }
}
