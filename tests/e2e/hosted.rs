//! A cluster whose volumes are in the fake of GCP or Azure.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::rest::{Cloud, Fake};
use pvc_tagger_testbed::tagger::{Launch, Tagger};

use crate::{doctor, world};

pub struct Hosted<C> {
    pub world: World,
    pub cloud: Fake<C>,
}

impl<C: Cloud> Hosted<C> {
    pub fn new() -> Self {
        Self {
            world: world(),
            cloud: Fake::start(),
        }
    }

    pub fn controller(&self) -> Launch {
        self.cloud.attach(self.world.controller())
    }

    pub fn command(&self, arguments: &[&str]) -> Launch {
        self.cloud.attach(self.world.command(arguments))
    }

    pub fn doctor(&self) -> Launch {
        self.cloud.attach(doctor::doctor(&self.world))
    }

    #[track_caller]
    pub fn expect_synced_without_failure(&self, tagger: &Tagger, resources: u32) {
        tagger.expect_metric(
            "resources",
            &[("service", C::NAME), ("state", "synced")],
            resources,
        );
        assert_eq!(tagger.metric("actions_total", &[("status", "error")]), 0.0);
    }
}
