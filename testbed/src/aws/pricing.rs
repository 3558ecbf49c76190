//! The Pricing API's `GetProducts` for EBS, in JSON 1.1. The prices are made up; their units and names are AWS's.

use serde_json::{Value, json};

use super::account::Account;
use super::call::{Call, Service};
use super::rules::{Refusal, json_page, page};
use super::{REGION, gateway};

pub(super) const TARGET_PREFIX: &str = "AWSPriceListService.";
const SERVED_IN: [&str; 4] = ["us-east-1", "eu-central-1", "ap-south-1", "cn-northwest-1"];
/// Far fewer than AWS gives, so that a client has to follow the pages.
const PAGE_SIZE: usize = 2;

/// The volume type, family, usage type, unit and price of each product.
const PRODUCTS: [[&str; 5]; 12] = [
    ["gp2", "Storage", "VolumeUsage.gp2", "GB-Mo", "0.1000000000"],
    ["gp3", "Storage", "VolumeUsage.gp3", "GB-Mo", "0.0800000000"],
    [
        "gp3",
        "System Operation",
        "VolumeP-IOPS.gp3",
        "IOPS-Mo",
        "0.0050000000",
    ],
    [
        "gp3",
        "Provisioned Throughput",
        "VolumeP-Throughput.gp3",
        "GiBps-mo",
        "40.9600000000",
    ],
    [
        "io2",
        "System Operation",
        "VolumeP-IOPS.io2.tier3",
        "IOPS-Mo",
        "0.0300000000",
    ],
    [
        "io2",
        "Storage",
        "VolumeUsage.io2",
        "GB-month",
        "0.1250000000",
    ],
    [
        "io2",
        "System Operation",
        "VolumeP-IOPS.io2",
        "IOPS-Mo",
        "0.0600000000",
    ],
    [
        "io2",
        "System Operation",
        "VolumeP-IOPS.io2.tier2",
        "IOPS-Mo",
        "0.0400000000",
    ],
    [
        "standard",
        "Storage",
        "VolumeUsage",
        "GB-Mo",
        "0.0500000000",
    ],
    [
        "standard",
        "System Operation",
        "VolumeIOUsage",
        "IOs",
        "0.0000000500",
    ],
    [
        "gp3a",
        "Storage",
        "VolumeUsage.gp3a",
        "GB-Mo",
        "0.0700000000",
    ],
    [
        "gp3a",
        "System Operation",
        "VolumeP-IOPS.gp3a",
        "IOPS-Mo",
        "0.0040000000",
    ],
];
/// The region code and type of each location that has every product.
const LOCATIONS: [[&str; 2]; 3] = [
    [REGION, "AWS Region"],
    [REGION, "AWS Outposts"],
    ["eu-west-1", "AWS Region"],
];

pub(super) struct Request {
    action: String,
    body: Value,
}

impl Request {
    pub fn decode(action: &str, body: &[u8]) -> Self {
        Self {
            action: action.to_owned(),
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    fn admits(&self, offer: &Value) -> bool {
        self.body["Filters"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|filter| {
                let field = filter["Field"].as_str().unwrap_or_default();
                filter["Type"] == "TERM_MATCH"
                    && offer["product"]["attributes"][field] == filter["Value"]
            })
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        Call::new(Service::Pricing, &self.action)
    }

    fn execute(&self, call: &Call, _: &mut Account) -> Result<String, Refusal> {
        if self.action != "GetProducts" || !SERVED_IN.contains(&call.region.as_str()) {
            let message = format!(
                "The fake does not serve {} in {}.",
                self.action, call.region
            );
            return Err(Refusal::new(400, "UnknownOperationException", message));
        }
        if self.body["ServiceCode"] != "AmazonEC2" {
            return Err(Refusal::new(
                400,
                "InvalidParameterException",
                "The service code is not known.",
            ));
        }
        let offers = LOCATIONS
            .into_iter()
            .flat_map(|location| PRODUCTS.map(|product| offer(location, product)));
        let texts = offers
            .filter(|offer| self.admits(offer))
            .map(|offer| Value::from(offer.to_string()))
            .collect();
        let (found, next) = page(
            Service::Pricing,
            texts,
            self.body["NextToken"].as_str(),
            PAGE_SIZE,
        )?;
        Ok(json_page("PriceList", found, next).to_string())
    }
}

fn offer(
    [region, location_type]: [&str; 2],
    [volume_type, family, usage, unit, price]: [&str; 5],
) -> Value {
    let prefix = if region == REGION { "" } else { "EU-" };
    let attributes = json!({
        "regionCode": region,
        "locationType": location_type,
        "volumeApiName": volume_type,
        "usagetype": format!("{prefix}EBS:{usage}"),
    });
    let dimension =
        json!({"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": price}});
    json!({
        "serviceCode": "AmazonEC2",
        "product": {"productFamily": family, "attributes": attributes},
        "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}},
    })
}
