//! Decides where prices come from. Their absence costs one note, and nothing else.

use std::collections::BTreeSet;

use pvc_tagger_cloud::prices::PriceList;
use pvc_tagger_core::model::Cloud;

use super::volume::ListedVolume;
use crate::cloud::{Connection, ErrorKind};
use crate::output;
use crate::output::count;

const FROM_AWS: &str = "Costs are monthly estimates at AWS's list prices.";
const FROM_FILE: &str = "Costs are monthly estimates at the prices supplied.";
const FROM_BOTH: &str =
    "Costs are monthly estimates at the prices supplied, and else at AWS's list prices.";

#[derive(Default)]
pub struct Prices {
    pub list: Option<PriceList>,
    /// As a sentence.
    pub source: Option<&'static str>,
    /// Whether the Pricing API is out of reach.
    pub has_outage: bool,
}

pub async fn gather(
    connection: &Connection,
    from_file: Option<PriceList>,
    volumes: &[ListedVolume<'_>],
) -> Prices {
    let remedy = match from_file {
        Some(_) => {
            "the file of --prices lacks their type and storage class, or their type has no single price, as in a Local Zone"
        }
        None => "--prices FILE gives them by disk type or storage class",
    };
    let mut prices = Prices {
        source: from_file.as_ref().map(|_| FROM_FILE),
        list: from_file,
        has_outage: false,
    };
    let obstacle = prices.add_list_prices(connection, volumes).await.err();
    let unpriced = prices.unpriced(volumes).count();
    if unpriced > 0 {
        let remedy = obstacle.as_deref().unwrap_or(remedy);
        output::note(&format!(
            "there are no prices for {}: {remedy}",
            count(unpriced, "volume")
        ));
    }
    prices
}

impl Prices {
    /// Those that were not read have been reported.
    fn unpriced<'a, 'b>(
        &self,
        volumes: &'a [ListedVolume<'b>],
    ) -> impl Iterator<Item = &'a ListedVolume<'b>> {
        let is_priced = move |volume: &ListedVolume| {
            self.list
                .as_ref()
                .is_some_and(|list| volume.is_priced_by(list))
        };
        volumes
            .iter()
            .filter(move |volume| volume.was_read() && !is_priced(volume))
    }

    /// A file that has EBS types stands in for AWS's list. The error says what is in the way.
    async fn add_list_prices(
        &mut self,
        connection: &Connection,
        volumes: &[ListedVolume<'_>],
    ) -> Result<(), String> {
        let types: BTreeSet<&str> = self
            .unpriced(volumes)
            .filter_map(ListedVolume::ebs_type)
            .collect();
        let is_wanted = !types.is_empty()
            && self
                .list
                .as_ref()
                .is_none_or(|own| own.types.keys().all(|(cloud, _)| *cloud != Cloud::Aws));
        let Some(api) = connection.list_prices.as_ref().filter(|_| is_wanted) else {
            return Ok(());
        };
        let listed = api.of_ebs(&types).await;
        self.has_outage = listed
            .as_ref()
            .is_err_and(|error| error.is_outage() || error.kind == ErrorKind::Throttled);
        let listed = listed.map_err(|error| match error.kind {
            ErrorKind::Denied if error.advice.is_some() => format!(
                "your AWS organisation's service control policies ban {} wherever it is served; pass --prices FILE",
                error.action
            ),
            ErrorKind::Denied => format!("allow {} for this identity, or pass --prices FILE", error.action),
            _ => format!("{error}; --prices FILE gives them"),
        })?;
        match &mut self.list {
            None => {
                *self = Self {
                    list: Some(listed),
                    source: Some(FROM_AWS),
                    has_outage: false,
                }
            }
            Some(own) if own.currency == listed.currency => {
                own.listed_ebs = listed.listed_ebs;
                self.source = Some(FROM_BOTH);
            }
            Some(own) => {
                let (theirs, ours) = (&listed.currency, &own.currency);
                return Err(format!(
                    "AWS's are in {theirs} and the file's in {ours}, so add ebs to the file"
                ));
            }
        }
        Ok(())
    }
}
