//! One resource of any kind, in the fake of its cloud, and the claim that decides its tags.

use std::time::Duration;

use pvc_tagger_testbed::cluster::{Claim, EBS, EFS, csi};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tags::{Pairs, Tags};
use pvc_tagger_testbed::{World, aws, azure, gcp, rest};
use serde_json::json;

use crate::world;

/// The one that access points belong to.
const FILE_SYSTEM: &str = "fs-0123456789abcdef0";

#[derive(Clone, Copy)]
pub enum Kind {
    EbsVolume,
    EbsSnapshot,
    EfsAccessPoint,
    EfsFileSystem,
    FsxFileSystem,
    FsxVolume,
    GcpDisk,
    GcpSnapshot,
    GcpImage,
    AzureDisk,
    AzureSnapshot,
}

#[derive(Clone, Copy)]
pub enum Trouble {
    Deny,
    Outage,
    Throttle,
    LoseReply,
}

enum Fake {
    Aws,
    Gcp(gcp::FakeGcp),
    Azure(azure::FakeAzure),
}

/// Evaluates an expression on whichever fake there is, with `Calls` and `Fault` naming that fake's types.
macro_rules! on_fake {
    ($subject:expr, |$fake:ident| $body:expr) => {
        match &$subject.fake {
            Fake::Aws => on_fake!(@as aws, $fake = &$subject.world.aws, $body),
            Fake::Gcp(fake) => on_fake!(@as rest, $fake = fake, $body),
            Fake::Azure(fake) => on_fake!(@as rest, $fake = fake, $body),
        }
    };
    (@as $module:ident, $fake:ident = $value:expr, $body:expr) => {{
        #[allow(unused_imports)]
        use $module::{Calls, Fault};
        let $fake = $value;
        $body
    }};
}

pub struct Subject {
    pub claim: Claim,
    /// The `service` label of its metrics.
    pub service: &'static str,
    id: String,
    is_snapshot: bool,
    fake: Fake,
    world: World,
}

impl Subject {
    /// The cluster knows of the resource, but the cloud does not until [`Self::add`].
    pub fn new(kind: Kind, wanted: Pairs) -> Self {
        let (service, driver, volume, snapshot) = match kind {
            Kind::EbsVolume => ("ec2", EBS, aws_id("vol"), None),
            Kind::EbsSnapshot => ("ec2", EBS, aws_id("vol"), Some(aws_id("snap"))),
            Kind::EfsAccessPoint => ("efs", EFS, aws_id("fsap"), None),
            Kind::EfsFileSystem => ("efs", EFS, aws_id("fs"), None),
            Kind::FsxFileSystem => ("fsx", "fsx.csi.aws.com", aws_id("fs"), None),
            Kind::FsxVolume => ("fsx", "fsx.openzfs.csi.aws.com", aws_id("fsvol"), None),
            Kind::GcpDisk => ("gcp", gcp::DRIVER, gcp::disk_id(), None),
            Kind::GcpSnapshot => (
                "gcp",
                gcp::DRIVER,
                gcp::disk_id(),
                Some(gcp::id_in("global/snapshots")),
            ),
            Kind::GcpImage => (
                "gcp",
                gcp::DRIVER,
                gcp::disk_id(),
                Some(gcp::id_in("global/images")),
            ),
            Kind::AzureDisk => ("azure", azure::DRIVER, azure::disk_id(), None),
            Kind::AzureSnapshot => (
                "azure",
                azure::DRIVER,
                azure::disk_id(),
                Some(azure::id_in("snapshots")),
            ),
        };
        let fake = match service {
            "gcp" => Fake::Gcp(gcp::FakeGcp::start()),
            "azure" => Fake::Azure(azure::FakeAzure::start()),
            _ => Fake::Aws,
        };
        let world = world();
        let spec = match kind {
            Kind::EfsAccessPoint => world
                .spec()
                .source(&volume, csi(driver, &format!("{FILE_SYSTEM}::{volume}"))),
            _ => world.spec().source(&volume, csi(driver, &volume)),
        };
        let claim = spec.tags(wanted).create(&world.api);
        let (id, is_snapshot) = (
            snapshot.clone().unwrap_or(volume.clone()),
            snapshot.is_some(),
        );
        let subject = Self {
            claim,
            service,
            id,
            is_snapshot,
            fake,
            world,
        };
        if is_snapshot {
            on_fake!(subject, |fake| fake.add(&volume, &[]));
            subject.world.snapshot_content(
                driver,
                json!({"volumeHandle": volume}),
                Some(&subject.id),
            );
        }
        subject
    }

    pub fn controller(&self) -> Launch {
        self.attach(self.world.controller())
    }

    pub fn command(&self, arguments: &[&str]) -> Launch {
        self.attach(self.world.command(arguments))
    }

    fn attach(&self, launch: Launch) -> Launch {
        let launch = launch
            .arg("--tag-efs-file-systems")
            .flag("tag-snapshots", self.is_snapshot.to_string());
        match &self.fake {
            Fake::Aws => launch,
            Fake::Gcp(fake) => fake.attach(launch),
            Fake::Azure(fake) => fake.attach(launch),
        }
    }

    /// Creates the resource if need be, and sets tags on it as another program would.
    pub fn add(&self, pairs: Pairs) {
        if self.id.starts_with("fsap-") {
            self.world
                .aws
                .add_access_point(FILE_SYSTEM, &self.id, pairs);
        } else {
            on_fake!(self, |fake| fake.add(&self.id, pairs));
        }
    }

    pub fn tags(&self) -> Tags {
        on_fake!(self, |fake| fake.tags(&self.id))
    }

    #[track_caller]
    pub fn expect_tags(&self, expected: Pairs) {
        on_fake!(self, |fake| fake.expect_tags(&self.id, expected));
    }

    pub fn writes(&self) -> usize {
        on_fake!(self, |fake| fake.count(&Calls::writes().to(&self.id)))
    }

    pub fn set_latency(&self, latency: Duration) {
        on_fake!(self, |fake| fake.set_latency(latency));
    }

    pub fn overlapped(&self) -> Vec<String> {
        on_fake!(self, |fake| fake.overlapped())
    }

    /// Spoils the next `times` writes to the resource.
    pub fn spoil_writes(&self, trouble: Trouble, times: usize) {
        on_fake!(self, |fake| {
            let fault = match trouble {
                Trouble::Deny => Fault::Deny,
                Trouble::Outage => Fault::Outage,
                Trouble::Throttle => Fault::Throttle,
                Trouble::LoseReply => Fault::LoseReply,
            };
            fake.inject_times(fault, Calls::writes().to(&self.id), times);
        });
    }

    pub fn heal(&self) {
        on_fake!(self, |fake| fake.heal());
    }
}
