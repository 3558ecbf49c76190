//! The list prices of EBS, from the AWS Pricing API.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_pricing::Client;
use aws_sdk_pricing::types::{Filter, FilterType};
use futures::future::try_join_all;
use pvc_tagger_cloud::prices::{Price, PriceList, Tier};
use pvc_tagger_cloud::{CloudError, ErrorKind, ListPrices};
use rust_decimal::Decimal;
use serde::Deserialize;

use super::classify;

const GET_PRODUCTS: &str = "pricing:GetProducts";
const MIB_PER_GIB: u64 = 1024;

/// Where each charge for IOPS begins, by the end of its usage type. The API has the prices, and not these bounds.
const IOPS_TIERS: [(&str, u64); 5] = [
    ("VolumeP-IOPS.gp3", 3000),
    ("VolumeP-IOPS.piops", 0),
    ("VolumeP-IOPS.io2", 0),
    ("VolumeP-IOPS.io2.tier2", 32_000),
    ("VolumeP-IOPS.io2.tier3", 64_000),
];
/// The same for throughput, in MiB/s.
const THROUGHPUT_TIERS: [(&str, u64); 1] = [("VolumeP-Throughput.gp3", 125)];

pub(super) struct Pricing {
    pub config: SdkConfig,
    /// That of the volumes.
    pub region: String,
}

#[derive(Deserialize)]
struct Offer {
    product: Product,
    terms: Terms,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Product {
    #[serde(default)]
    product_family: String,
    attributes: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Terms {
    #[serde(default, rename = "OnDemand")]
    on_demand: BTreeMap<String, PriceTerm>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriceTerm {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    unit: String,
    /// By currency.
    price_per_unit: BTreeMap<String, Decimal>,
}

#[async_trait]
impl ListPrices for Pricing {
    async fn of_ebs(&self, types: &BTreeSet<&str>) -> Result<PriceList, CloudError> {
        let Some((api_regions, currency)) = price_list_for(&self.region) else {
            let message = format!("the partition of {} has no Pricing API", self.region);
            return Err(CloudError::new(
                ErrorKind::NotFound,
                GET_PRODUCTS,
                "NoEndpoint",
                &message,
            ));
        };
        // An organisation may ban the nearest region that has the API.
        let mut offers = self.offers_from(api_regions[0], types).await;
        for api_region in &api_regions[1..] {
            if offers
                .as_ref()
                .is_err_and(|error| error.kind == ErrorKind::Denied)
                && let Ok(found) = self.offers_from(api_region, types).await
            {
                offers = Ok(found);
            }
        }
        let offers = offers?;

        let mut prices = PriceList {
            currency: currency.to_owned(),
            ..PriceList::default()
        };
        for (name, offers) in types.iter().zip(offers) {
            if let Some(rate) = rate(&offers, currency) {
                prices.listed_ebs.insert((*name).to_owned(), rate);
            }
        }
        Ok(prices)
    }
}

impl Pricing {
    async fn offers_from(
        &self,
        api_region: &'static str,
        types: &BTreeSet<&str>,
    ) -> Result<Vec<Vec<Offer>>, CloudError> {
        // These few calls pass no queue, so the SDK repeats them.
        let config = aws_sdk_pricing::config::Builder::from(&self.config)
            .retry_config(RetryConfig::standard());
        let client = Client::from_conf(config.region(Region::from_static(api_region)).build());
        try_join_all(types.iter().map(|name| self.offers(&client, name))).await
    }

    async fn offers(&self, client: &Client, volume_type: &str) -> Result<Vec<Offer>, CloudError> {
        let malformed =
            |why: String| CloudError::new(ErrorKind::Invalid, GET_PRODUCTS, "Malformed", &why);
        let mut request = client.get_products().service_code("AmazonEC2");
        // Outposts have the code of their region, and prices of their own.
        let wanted = [
            ("regionCode", &*self.region),
            ("locationType", "AWS Region"),
            ("volumeApiName", volume_type),
        ];
        for (field, value) in wanted {
            let filter = Filter::builder()
                .r#type(FilterType::TermMatch)
                .field(field)
                .value(value)
                .build();
            request = request.filters(filter.map_err(|error| malformed(error.to_string()))?);
        }
        let texts = request.into_paginator().items().send().try_collect().await;
        let texts = texts.map_err(|error| classify(GET_PRODUCTS, &error))?;
        texts
            .iter()
            .map(|text| serde_json::from_str(text).map_err(|error| malformed(error.to_string())))
            .collect()
    }
}

/// The regions that serve the prices of `region`, nearest first, and their currency. Credentials work in one partition only.
fn price_list_for(region: &str) -> Option<(&'static [&'static str], &'static str)> {
    let (area, rest) = region.split_once('-')?;
    Some(match (area, rest.split('-').next()?) {
        (_, "gov") => return None,
        (_, "iso") => (&["us-iso-east-1"], "USD"),
        (_, "isob") => (&["us-isob-east-1"], "USD"),
        (_, "isoe") => (&["eu-isoe-west-1"], "USD"),
        (_, "isof") => (&["us-isof-south-1"], "USD"),
        ("eusc", _) => (&["eusc-de-east-1"], "EUR"),
        ("cn", _) => (&["cn-northwest-1"], "CNY"),
        ("eu", _) => (&["eu-central-1", "us-east-1", "ap-south-1"], "USD"),
        ("ap", _) => (&["ap-south-1", "us-east-1", "eu-central-1"], "USD"),
        _ => (&["us-east-1", "eu-central-1", "ap-south-1"], "USD"),
    })
}

/// `None` if a charge is not understood, since the sum of the others would be too low.
fn rate(offers: &[Offer], currency: &str) -> Option<Price> {
    let (mut gib, mut iops, mut throughput) = (None, Vec::new(), Vec::new());
    for Offer { product, terms } in offers {
        if product
            .attributes
            .get("ebsAzConfiguration")
            .is_some_and(|zones| !zones.eq_ignore_ascii_case("single-az"))
        {
            continue;
        }
        let usage = product.attributes.get("usagetype")?;
        let start = |tiers: &[(&str, u64)]| {
            tiers
                .iter()
                .find(|(end, _)| usage.ends_with(end))
                .map(|(_, above)| *above)
        };
        for dimension in terms
            .on_demand
            .values()
            .flat_map(|term| term.price_dimensions.values())
        {
            let price = *dimension.price_per_unit.get(currency)?;
            match (
                product.product_family.as_str(),
                dimension.unit.to_ascii_lowercase().as_str(),
            ) {
                ("Storage", "gb-mo" | "gb-month") if gib.is_none() => gib = Some(price),
                // Magnetic volumes are also charged by the request, which no description of a volume shows.
                ("System Operation", "ios") => {}
                ("System Operation", "iops-mo") => iops.push(Tier {
                    above: start(&IOPS_TIERS)?,
                    each: price,
                }),
                ("Provisioned Throughput", "gibps-mo") => {
                    throughput.push(Tier {
                        above: start(&THROUGHPUT_TIERS)?,
                        each: price / Decimal::from(MIB_PER_GIB),
                    });
                }
                ("Storage" | "System Operation" | "Provisioned Throughput", _) => return None,
                _ => {}
            }
        }
    }
    iops.sort_by_key(|tier| tier.above);
    Some(Price {
        gib: gib?,
        iops,
        throughput,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_are_asked_for_within_the_partition_or_not_at_all() {
        let nearest =
            |region| price_list_for(region).map(|(regions, currency)| (regions[0], currency));
        assert_eq!(nearest("sa-east-1"), Some(("us-east-1", "USD")));
        assert_eq!(nearest("eu-west-3"), Some(("eu-central-1", "USD")));
        assert_eq!(nearest("cn-north-1"), Some(("cn-northwest-1", "CNY")));
        assert_eq!(nearest("us-iso-west-1"), Some(("us-iso-east-1", "USD")));
        assert_eq!(nearest("us-gov-west-1"), None);
    }

    #[test]
    fn a_multi_az_product_of_the_same_type_is_passed_over() {
        let offer = |zones: &str, price: &str| {
            let dimension = serde_json::json!({"unit": "GB-Mo", "pricePerUnit": {"USD": price}});
            serde_json::from_value(serde_json::json!({
                "product": {"productFamily": "Storage", "attributes": {"usagetype": "EBS", "ebsAzConfiguration": zones}},
                "terms": {"OnDemand": {"a": {"priceDimensions": {"b": dimension}}}},
            }))
            .unwrap()
        };
        assert_eq!(
            rate(&[offer("multi-az", "3"), offer("single-az", "1")], "USD")
                .unwrap()
                .gib,
            Decimal::ONE
        );
    }
}
