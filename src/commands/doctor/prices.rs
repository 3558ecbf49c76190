//! Checks the way to list prices. Only `inventory` asks for them, and it works without.

use std::collections::BTreeSet;

use crate::cloud::{Connection, ErrorKind};
use crate::output::doctor::{Area, Check};

/// Every region has this type.
const SAMPLE_TYPE: &str = "gp3";

pub async fn check(connection: &Connection) -> Option<Check> {
    let check = Check::new(Area::Cloud, "list prices, for `inventory`");
    Some(
        match connection
            .list_prices
            .as_ref()?
            .of_ebs(&BTreeSet::from([SAMPLE_TYPE]))
            .await
        {
            Ok(prices) if prices.listed_ebs.is_empty() => check
                .noting(format!(
                    "AWS lists no price for {SAMPLE_TYPE} in this region"
                ))
                .with_fix("give `inventory` a file with --prices"),
            Ok(_) => check,
            Err(error) if error.kind == ErrorKind::Denied => check
                .noting("they are denied, so volumes have no cost")
                .with_fix(format!(
                    "{}, or give `inventory` a file with --prices",
                    super::fix_denial(&error)
                )),
            Err(error) => check.unchecked(error),
        },
    )
}
