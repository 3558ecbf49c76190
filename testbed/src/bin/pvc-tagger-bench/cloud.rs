//! The fake cloud that holds the volumes, behind one face for every kind.

use std::time::Duration;

use clap::ValueEnum;
use pvc_tagger_testbed::aws::FakeAws;
use pvc_tagger_testbed::azure::FakeAzure;
use pvc_tagger_testbed::cluster::{EBS, EFS};
use pvc_tagger_testbed::gcp::FakeGcp;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tags::{Pairs, Tags};
use pvc_tagger_testbed::{aws, azure, gcp, rest};
use serde::Serialize;

const LATENCY: Duration = Duration::from_millis(50);
const FILE_SYSTEM: &str = "fs-0123456789abcdef0";
const ZONES: [&str; 3] = ["europe-west1-b", "europe-west1-c", "europe-west1-d"];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// EBS volumes
    Ebs,
    /// Access points of one EFS file system
    Efs,
    /// Persistent disks in three zones
    Gcp,
    /// Managed disks in one resource group
    Azure,
}

pub enum Cloud {
    Ebs(FakeAws),
    Efs(FakeAws),
    Gcp(FakeGcp),
    Azure(FakeAzure),
}

pub struct Volume {
    pub id: String,
    pub driver: &'static str,
    pub handle: String,
}

/// Evaluates `$body` with the fake, whose methods have the same names in every cloud, and with its `Calls`.
macro_rules! with_fake {
    ($cloud:expr, $fake:ident $(, $calls:ident)? => $body:expr) => {
        match $cloud {
            Cloud::Ebs($fake) | Cloud::Efs($fake) => {
                $(use aws::Calls as $calls;)?
                $body
            }
            Cloud::Gcp($fake) => {
                $(use rest::Calls as $calls;)?
                $body
            }
            Cloud::Azure($fake) => {
                $(use rest::Calls as $calls;)?
                $body
            }
        }
    };
}

impl Cloud {
    pub fn start(kind: Kind) -> Self {
        let cloud = match kind {
            Kind::Ebs => Self::Ebs(FakeAws::start()),
            Kind::Efs => Self::Efs(FakeAws::start()),
            Kind::Gcp => Self::Gcp(FakeGcp::start()),
            Kind::Azure => Self::Azure(FakeAzure::start()),
        };
        with_fake!(&cloud, fake => fake.set_latency(LATENCY));
        cloud
    }

    /// Points the tagger at this cloud, for its calls and its credentials.
    pub fn attach(&self, launch: Launch) -> Launch {
        match self {
            Self::Ebs(fake) | Self::Efs(fake) => launch.aws(&fake.url()),
            Self::Gcp(fake) => fake.attach(launch),
            Self::Azure(fake) => fake.attach(launch),
        }
    }

    pub fn create_volume(&self, index: usize, tags: Pairs) -> Volume {
        let named_by_id = |driver, id: String| Volume {
            handle: id.clone(),
            driver,
            id,
        };
        let volume = match self {
            Self::Ebs(_) => named_by_id(EBS, aws_id("vol")),
            Self::Efs(fake) => {
                let id = aws_id("fsap");
                fake.add_access_point(FILE_SYSTEM, &id, &[]);
                Volume {
                    handle: format!("{FILE_SYSTEM}::{id}"),
                    driver: EFS,
                    id,
                }
            }
            Self::Gcp(_) => named_by_id(
                gcp::DRIVER,
                gcp::id_in(&format!("zones/{}/disks", ZONES[index % ZONES.len()])),
            ),
            Self::Azure(_) => named_by_id(azure::DRIVER, azure::disk_id()),
        };
        with_fake!(self, fake => fake.add(&volume.id, tags));
        volume
    }

    pub fn tags(&self, id: &str) -> Tags {
        with_fake!(self, fake => fake.tags(id))
    }

    pub fn reads(&self) -> usize {
        with_fake!(self, fake, Calls => fake.count(&Calls::reads()))
    }

    pub fn writes(&self) -> usize {
        with_fake!(self, fake, Calls => fake.count(&Calls::writes()))
    }

    pub fn writes_to(&self, id: &str) -> usize {
        with_fake!(self, fake, Calls => fake.count(&Calls::writes().to(id)))
    }

    pub fn throttled(&self) -> usize {
        match self {
            Self::Ebs(fake) => fake.count(&aws::Calls::all().refused_with("RequestLimitExceeded")),
            Self::Efs(fake) => fake.count(&aws::Calls::all().refused_with("ThrottlingException")),
            // Nothing is denied here, so every 403 is a rate limit.
            Self::Gcp(fake) => fake.count(&rest::Calls::all().answered(403)),
            Self::Azure(fake) => fake.count(&rest::Calls::all().answered(429)),
        }
    }
}
