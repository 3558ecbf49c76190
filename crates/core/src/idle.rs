//! Whether anyone uses a volume, since when nobody has, and the two idle tags that say so.
//!
//! Someone may delete a volume because of such a date, so every doubt is settled towards a later date or none.
//! Times are seconds since 1970, and days are in UTC.

mod history;
mod tags;
mod volume_use;

pub use history::AttachmentHistory;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
pub use tags::IdleTags;
pub use volume_use::{UseState, VolumeUse};

pub fn day(time: i64) -> Date {
    Offset::UTC
        .to_datetime(Timestamp::from_second(time.max(0)).unwrap_or(Timestamp::MAX))
        .date()
}

/// The date in an idle tag, if it may be true. A restored volume is born with another's tags, whose dates are too early.
fn credible_date(value: &str, earliest: i64, now: i64) -> Option<Date> {
    // An earlier leader's clock may have been ahead of ours.
    let latest = day(now.saturating_add(86_400));
    value
        .parse()
        .ok()
        .filter(|date: &Date| date.to_string() == value && (day(earliest)..=latest).contains(date))
}
