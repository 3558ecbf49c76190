//! Setting up and measuring a world of many claims.

use std::time::Duration;

use crate::model::{Place, Source};
use crate::world::{World, ebs};

pub const MINUTE: Duration = Duration::from_secs(60);

impl World {
    pub fn fleet(claims: usize, tags: impl Fn(usize) -> Vec<(&'static str, usize)>) -> Self {
        let mut world = World::new(1);
        for number in 0..claims {
            world.add_claim("bulk", ebs(number));
            world.annotate(number, &tags(number));
        }
        world
    }

    pub fn annotate(&mut self, claim: usize, tags: &[(&str, usize)]) {
        self.write(Place::Claim(claim), tags);
    }

    pub fn write(&mut self, place: Place, tags: &[(impl ToString, usize)]) {
        let tags = tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        self.model.sources.insert(place, Source { tags, damage: None });
        self.publish(place);
    }

    pub fn having(&self, key: &str) -> usize {
        self.cloud.state().tags.values().filter(|tags| tags.contains_key(key)).count()
    }

    pub async fn start_for(&mut self, time: Duration) {
        self.start();
        self.run(time).await;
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
