//! `status`: who leads, whether it is paused, and what it holds.

use super::lease::Lease;
use super::{Error, ExitStatus, Session};
use crate::output::Format;
use crate::output::status::Overview;

pub async fn run(session: &Session, format: Format) -> Result<ExitStatus, Error> {
    let lease = Lease::find(session).await?;
    Overview::of(&lease.view).print(format)?;
    Ok(ExitStatus::Clean)
}
