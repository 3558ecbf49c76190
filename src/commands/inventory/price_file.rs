//! Reads the file of `--prices`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use pvc_tagger_cloud::prices::{Price, PriceList, Tier};
use pvc_tagger_core::model::{Cloud, quoted};
use rust_decimal::Decimal;
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};

use crate::cluster::decode::plain_words;
use crate::commands::manifests;
use crate::commands::manifests::{ManifestError, Place};

const MAX_BYTES: usize = 1 << 20;
const DEFAULT_CURRENCY: &str = "USD";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct File {
    currency: Option<Spanned<String>>,
    ebs: Option<BTreeMap<String, WrittenRate>>,
    gcp: Option<BTreeMap<String, WrittenRate>>,
    azure: Option<BTreeMap<String, WrittenRate>>,
    storage_classes: Option<BTreeMap<String, WrittenRate>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRate {
    gib: Spanned<Number>,
    iops: Option<Vec<WrittenTier>>,
    throughput: Option<Vec<WrittenTier>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTier {
    above: Spanned<Number>,
    each: Spanned<Number>,
}

/// A number as it is written, in quotes or not. It is judged later, where its name is known.
struct Number(String);

#[derive(Debug)]
struct PriceMistake {
    line: u64,
    why: String,
}

pub fn read(path: &Path) -> Result<PriceList, ManifestError> {
    let (file, text) = manifests::read_text(path)?;
    parse(&text)
        .map_err(|PriceMistake { line, why }| ManifestError::refused(&Place { file, line }, why))
}

fn parse(text: &str) -> Result<PriceList, PriceMistake> {
    let of_whole_file = |why: String| PriceMistake { line: 1, why };
    if text.len() > MAX_BYTES {
        return Err(of_whole_file(format!(
            "a file of prices may have at most {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let options = serde_saphyr::options! { with_snippet: false };
    let mut files: Vec<File> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| PriceMistake {
            line: error.location().map_or(1, |location| location.line()),
            why: plain_words(&UserMessageFormatter.format_message(&error)),
        })?;
    if files.len() > 1 {
        return Err(of_whole_file(
            "it has several YAML documents; put all prices in one".to_owned(),
        ));
    }
    let no_prices =
        || of_whole_file("it has no prices under ebs, gcp, azure or storageClasses".to_owned());
    let file = files.pop().ok_or_else(no_prices)?;
    let mut types = BTreeMap::new();
    for (cloud, section, written) in [
        (Cloud::Aws, "ebs", file.ebs),
        (Cloud::Gcp, "gcp", file.gcp),
        (Cloud::Azure, "azure", file.azure),
    ] {
        // The APIs and the price pages differ in how they capitalise a type.
        types.extend(
            rates(section, written, str::to_lowercase)?
                .into_iter()
                .map(|(name, rate)| ((cloud, name), rate)),
        );
    }
    let prices = PriceList {
        currency: file
            .currency
            .as_ref()
            .map_or_else(|| Ok(DEFAULT_CURRENCY.to_owned()), currency)?,
        types,
        storage_classes: rates("storageClasses", file.storage_classes, str::to_owned)?,
        ..PriceList::default()
    };
    if prices.types.is_empty() && prices.storage_classes.is_empty() {
        return Err(no_prices());
    }
    Ok(prices)
}

fn currency(written: &Spanned<String>) -> Result<String, PriceMistake> {
    let code = written.value.trim();
    if code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return Ok(code.to_ascii_uppercase());
    }
    Err(at(
        written,
        format!(
            "currency is {}, and must be a code of three letters, such as USD",
            quoted(code)
        ),
    ))
}

fn rates(
    section: &str,
    written: Option<BTreeMap<String, WrittenRate>>,
    spelling: fn(&str) -> String,
) -> Result<BTreeMap<String, Price>, PriceMistake> {
    let mut rates = BTreeMap::new();
    for (name, rate) in written.unwrap_or_default() {
        if rates.contains_key(&spelling(&name)) {
            return Err(at(
                &rate.gib,
                format!("{section} has {} in two spellings", quoted(&name)),
            ));
        }
        let rate = Price {
            gib: price(&format!("{section}.{name}.gib"), &rate.gib)?,
            iops: tiers(&format!("{section}.{name}.iops"), rate.iops)?,
            throughput: tiers(&format!("{section}.{name}.throughput"), rate.throughput)?,
        };
        rates.insert(spelling(&name), rate);
    }
    Ok(rates)
}

/// They may be written in any order.
fn tiers(path: &str, written: Option<Vec<WrittenTier>>) -> Result<Vec<Tier>, PriceMistake> {
    let mut tiers = BTreeMap::new();
    for tier in written.unwrap_or_default() {
        let text = &tier.above.value.0;
        let Ok(above) = text.parse::<u64>() else {
            let why = format!(
                "{path}: above is {}, and must be a whole number of 0 or more",
                quoted(text)
            );
            return Err(at(&tier.above, why));
        };
        let each = price(&format!("{path}: each"), &tier.each)?;
        if tiers.insert(above, Tier { above, each }).is_some() {
            return Err(at(
                &tier.above,
                format!("{path} has two tiers above {above}"),
            ));
        }
    }
    Ok(tiers.into_values().collect())
}

fn price(name: &str, written: &Spanned<Number>) -> Result<Decimal, PriceMistake> {
    let text = &written.value.0;
    match text.parse::<Decimal>() {
        Ok(price) if price >= Decimal::ZERO => Ok(price),
        _ => Err(at(
            written,
            format!(
                "{name} is {}, and must be a number of 0 or more, such as 0.08",
                quoted(text)
            ),
        )),
    }
}

fn at<T>(place: &Spanned<T>, why: String) -> PriceMistake {
    PriceMistake {
        line: place.referenced.line(),
        why,
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Number, E> {
        Ok(Number(number.to_string()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Number, E> {
        Ok(Number(number.to_string()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Number, E> {
        Ok(Number(number.to_string()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        Ok(Number(text.trim().to_owned()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Number, E> {
        Ok(Number(String::new()))
    }
}
