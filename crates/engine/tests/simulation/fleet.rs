//! Setting up and measuring a world of many claims.

use std::time::Duration;

use pvc_tagger_core::model::ResourceId;

use crate::model::{Place, Source};
use crate::world::{RESYNC, World, ebs};

pub const MOMENT: Duration = Duration::from_secs(5);
pub const MINUTE: Duration = Duration::from_secs(60);

pub fn numbered(stem: &str, count: usize, value: usize) -> Vec<(String, usize)> {
    (0..count)
        .map(|number| (format!("{stem}{number}"), value))
        .collect()
}

impl World {
    pub fn fleet(claims: usize, tags: impl Fn(usize) -> Vec<(&'static str, usize)>) -> Self {
        Self::fleet_of(ebs, claims, tags)
    }

    pub fn fleet_of(
        resource: fn(usize) -> ResourceId,
        claims: usize,
        tags: impl Fn(usize) -> Vec<(&'static str, usize)>,
    ) -> Self {
        let mut world = World::new(1);
        for number in 0..claims {
            world.add_claim("bulk", resource(number));
            world.annotate(number, &tags(number));
        }
        world
    }

    pub fn annotate(&mut self, claim: usize, tags: &[(&str, usize)]) {
        self.write(Place::Claim(claim), tags);
    }

    pub fn write(&mut self, place: Place, tags: &[(impl ToString, usize)]) {
        let tags = tags
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        self.model
            .sources
            .insert(place, Source { tags, damage: None });
        self.publish(place);
    }

    pub fn clear(&mut self, place: Place) {
        self.model.sources.insert(place, Source::default());
        self.publish(place);
    }

    pub fn having(&self, key: &str) -> usize {
        self.cloud
            .state()
            .tags
            .values()
            .filter(|tags| tags.contains_key(key))
            .count()
    }

    pub async fn start_for(&mut self, time: Duration) {
        self.start();
        self.run(time).await;
    }

    /// The text of every record.
    pub fn record(&self) -> String {
        self.cluster
            .state()
            .volumes
            .values()
            .filter_map(|volume| volume.record.text.as_deref())
            .collect()
    }

    /// Once no read can lag any more, a resync deletes the records.
    pub async fn expect_no_record(&mut self) {
        self.run(5 * MINUTE + 2 * RESYNC).await;
        assert_eq!(self.record(), "");
    }

    /// Someone else sets or removes a tag.
    pub fn tamper(&self, claim: usize, key: &str, value: Option<&str>) {
        self.cloud
            .state()
            .change(&self.claims[claim].1, key, value.map(str::to_owned), false);
    }

    pub fn value(&self, claim: usize, key: &str) -> Option<String> {
        self.cloud
            .state()
            .tags
            .get(&self.claims[claim].1)?
            .get(key)
            .cloned()
    }

    pub fn calls(&self) -> usize {
        self.cloud.state().calls.len()
    }

    /// How many writes it takes from now until `claim`'s volume has `key`.
    pub async fn writes_until(&mut self, claim: usize, key: &str) -> usize {
        let before = self.cloud.state().writes();
        for _ in 0..60_000 {
            if self.cloud.state().tags[&self.claims[claim].1].contains_key(key) {
                return self.cloud.state().writes() - before;
            }
            self.run(Duration::from_millis(10)).await;
        }
        panic!("claim {claim} never got {key}");
    }
}
