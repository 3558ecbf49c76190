//! Days in UTC, as `YYYY-MM-DD`. In this form they sort as text.

pub(super) const SECONDS: i64 = 86_400;

/// The day that holds `time`, for times up to the year 9999.
pub(super) fn of(time: i64) -> String {
    let mut days = time.max(0) / SECONDS;
    let mut year = 1970;
    while days >= year_length(year) && year < 9999 {
        days -= year_length(year);
        year += 1;
    }
    let mut month = 1;
    while days >= month_length(year, month) && month < 12 {
        days -= month_length(year, month);
        month += 1;
    }
    format!("{year:04}-{month:02}-{:02}", days + 1)
}

/// Whether `text` is a day of the calendar, spelled as [`of`] spells it.
pub(super) fn is_valid(text: &str) -> bool {
    let numbers: Vec<Option<u16>> = text.splitn(3, '-').map(|part| part.parse().ok()).collect();
    let [Some(year), Some(month @ 1..=12), Some(day @ 1..)] = numbers[..] else { return false };
    i64::from(day) <= month_length(year, month) && text == format!("{year:04}-{month:02}-{day:02}") && year <= 9999
}

fn year_length(year: u16) -> i64 {
    337 + month_length(year, 2)
}

fn month_length(year: u16, month: u16) -> i64 {
    let is_leap_year = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        2 if is_leap_year => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
