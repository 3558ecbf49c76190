//! What storage costs a month. Whatever has no price is `None`, and never zero.

use std::collections::BTreeMap;
use std::fmt;

use pvc_tagger_core::model::Cloud;
use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const GIB: u64 = 1 << 30;

pub fn gib(bytes: u64) -> f64 {
    bytes as f64 / GIB as f64
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceList {
    pub currency: String,
    /// By the type of a disk in lower case, such as `gp3`.
    pub types: BTreeMap<(Cloud, String), Price>,
    pub storage_classes: BTreeMap<String, Price>,
    /// AWS's own, by volume type.
    pub listed_ebs: BTreeMap<String, Price>,
}

/// The monthly prices of one type or class of volume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Price {
    pub gib: Decimal,
    /// Tiers are in rising order.
    pub iops: Vec<Tier>,
    /// In MiB/s.
    pub throughput: Vec<Tier>,
}

/// The price of each unit from `above` up to the next tier's `above`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tier {
    pub above: u64,
    pub each: Decimal,
}

/// What a volume is charged for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Provisioned {
    pub bytes: Option<u64>,
    pub iops: Option<u64>,
    /// In MiB/s.
    pub throughput: Option<u64>,
}

impl PriceList {
    /// The price of a disk's type counts before that of a class, and both before the list price.
    pub fn cost(
        &self,
        disk_type: Option<(Cloud, &str)>,
        class: Option<&str>,
        provisioned: Provisioned,
    ) -> Option<Money> {
        let by_type =
            disk_type.and_then(|(cloud, name)| self.types.get(&(cloud, name.to_lowercase())));
        let listed = || {
            self.listed_ebs
                .get(disk_type.filter(|(cloud, _)| *cloud == Cloud::Aws)?.1)
        };
        by_type
            .or_else(|| self.storage_classes.get(class?))
            .or_else(listed)?
            .cost(provisioned)
    }
}

impl Price {
    /// `None` if something that is charged for is not known.
    fn cost(&self, provisioned: Provisioned) -> Option<Money> {
        let gib = Decimal::from(provisioned.bytes?) / Decimal::from(GIB);
        let iops = tiered(&self.iops, provisioned.iops)?;
        let throughput = tiered(&self.throughput, provisioned.throughput)?;
        Some(Money::rounded(
            gib.checked_mul(self.gib)?
                .checked_add(iops)?
                .checked_add(throughput)?,
        ))
    }
}

fn tiered(tiers: &[Tier], amount: Option<u64>) -> Option<Decimal> {
    let mut cost = Decimal::ZERO;
    for (position, tier) in tiers.iter().enumerate() {
        let end = tiers.get(position + 1).map_or(u64::MAX, |next| next.above);
        let units = amount?.min(end).saturating_sub(tier.above);
        cost = cost.checked_add(Decimal::from(units).checked_mul(tier.each)?)?;
    }
    Some(cost)
}

/// Whole cents, so that sums of rows are the same in any order and any spreadsheet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money {
    cents: u128,
}

impl Money {
    fn rounded(amount: Decimal) -> Self {
        let amount = amount.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero);
        Self {
            cents: amount.mantissa().unsigned_abs() * 10_u128.pow(2 - amount.scale()),
        }
    }

    pub fn as_f64(self) -> f64 {
        self.cents as f64 / 100.0
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cents: self.cents.saturating_add(other.cents),
        }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.cents / 100, self.cents % 100)
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = Decimal::try_from(f64::deserialize(deserializer)?)
            .ok()
            .filter(|amount| *amount >= Decimal::ZERO);
        amount
            .map(Self::rounded)
            .ok_or_else(|| serde::de::Error::custom("a cost must be 0 or more"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(gib: &str, iops: &[(u64, &str)]) -> Price {
        let iops = iops
            .iter()
            .map(|&(above, each)| Tier {
                above,
                each: each.parse().unwrap(),
            })
            .collect();
        Price {
            gib: gib.parse().unwrap(),
            iops,
            throughput: Vec::new(),
        }
    }

    fn cost(rate: &Price, gib: u64, iops: Option<u64>) -> Option<String> {
        rate.cost(Provisioned {
            bytes: Some(gib * GIB),
            iops,
            throughput: None,
        })
        .map(|money| money.to_string())
    }

    #[test]
    fn a_tier_applies_up_to_the_next() {
        let rate = rate("0", &[(100, "1"), (200, "0.5"), (300, "0.1")]);
        for (iops, expected) in [
            (0, "0.00"),
            (100, "0.00"),
            (101, "1.00"),
            (201, "100.50"),
            (400, "160.00"),
        ] {
            assert_eq!(cost(&rate, 1, Some(iops)).unwrap(), expected, "{iops}");
        }
    }

    #[test]
    fn half_a_cent_is_rounded_up() {
        for (price, expected) in [
            ("1.005", "1.01"),
            ("0.125", "0.13"),
            ("0.0049", "0.00"),
            ("2", "2.00"),
        ] {
            assert_eq!(cost(&rate(price, &[]), 1, None).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_charged_for_and_unknown_or_too_large_has_no_cost() {
        assert_eq!(cost(&rate("1", &[(0, "1")]), 1, None), None);
        assert_eq!(rate("1", &[]).cost(Provisioned::default()), None);
        assert_eq!(
            cost(
                &Price {
                    gib: Decimal::MAX,
                    ..Price::default()
                },
                2,
                None
            ),
            None
        );
    }
}
