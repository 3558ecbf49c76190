//! The claims, the tags that they want, and their volumes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, OWNED, csi};
use pvc_tagger_testbed::tags::{Tags, tags};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Bench;
use crate::cloud::{Kind, Volume};

const NAMESPACES: usize = 50;
const TEAMS: usize = 10;
const CREATORS: usize = 8;
/// Creating a large fleet takes many minutes, so it reports after this many claims.
const PROGRESS_STEP: usize = 5000;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const BULKY_BYTES: usize = 200 * 1024;

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// The claims of each of 50 namespaces want the same tags
    Shared,
    /// Every claim wants tags of its own, so writes cannot be batched
    Unique,
}

impl Workload {
    pub fn default_tags(self) -> String {
        match self {
            Self::Shared => json!({"env": "prod", "namespace": "{{ .Namespace }}", "team": "{{ .Labels.team }}"}),
            Self::Unique => json!({"env": "prod", "claim": "{{ .Namespace }}/{{ .Name }}"}),
        }
        .to_string()
    }
}

impl Bench {
    /// What the volume of the `index`th claim must end up with.
    pub fn expected(&self, index: usize) -> Tags {
        let mut expected = self.wanted(index);
        expected.extend(self.foreign(index));
        expected
    }

    /// The default tags, as the cloud stores them.
    fn wanted(&self, index: usize) -> Tags {
        let slash = if self.options.kind == Kind::Gcp {
            '_'
        } else {
            '/'
        };
        match self.options.workload {
            Workload::Shared => tags(&[
                ("env", "prod"),
                ("namespace", &namespace(index)),
                ("team", &team(index)),
            ]),
            Workload::Unique => tags(&[
                ("env", "prod"),
                (
                    "claim",
                    &format!("{}{slash}{}", namespace(index), name(index)),
                ),
            ]),
        }
    }

    /// A tag that the volume was created with.
    fn foreign(&self, index: usize) -> Tags {
        let key = match self.options.kind {
            Kind::Ebs => "CSIVolumeName",
            Kind::Efs | Kind::Gcp | Kind::Azure => "created-for",
        };
        tags(&[(key, &name(index))])
    }

    pub fn create_fleet(&self) -> Result<Vec<Claim>> {
        (0..NAMESPACES).for_each(|index| self.cluster.create_namespace(&namespace(index)));
        let indices: Vec<usize> = (0..self.options.claims as usize).collect();
        let created = AtomicUsize::new(0);
        let create_one = |&index: &usize| {
            let claim = self.create_claim(index);
            let count = created.fetch_add(1, Ordering::Relaxed) + 1;
            if count.is_multiple_of(PROGRESS_STEP) {
                eprintln!("  {count}");
            }
            claim
        };
        thread::scope(|scope| {
            let create = |share: &[usize]| share.iter().map(create_one).collect::<Vec<_>>();
            let shares = indices.chunks(indices.len().div_ceil(CREATORS));
            let creators: Vec<_> = shares
                .map(|share| scope.spawn(move || create(share)))
                .collect();
            let created: Result<Vec<_>, _> =
                creators.into_iter().map(|creator| creator.join()).collect();
            Ok(created
                .map_err(|_| anyhow!("the claims could not be created"))?
                .concat())
        })
    }

    /// The API server's writes are most of the set-up's cost, so a claim gets the three that it cannot do without.
    /// Its PersistentVolume is created with its record, and is never given the phase `Bound`, which no tagger reads.
    pub fn create_claim(&self, index: usize) -> Claim {
        let initial = if self.options.tagged {
            self.expected(index)
        } else {
            self.foreign(index)
        };
        let pairs: Vec<_> = initial
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect();
        let volume = self.cloud.create_volume(index, &pairs);
        let mut spec = ClaimSpec::new(&namespace(index))
            .name(&name(index))
            .source(&volume.id, csi(volume.driver, &volume.handle))
            .label("team", &team(index))
            .label("app.kubernetes.io/name", "database")
            .label("app.kubernetes.io/instance", &format!("database-{index}"));
        if self.options.bulky {
            spec = spec.annotation(LAST_APPLIED, &"x".repeat(BULKY_BYTES));
        }
        let claim = spec.create_pending(&self.cluster.api, &format!("pv-{index}"));
        self.cluster.api.create(
            "/api/v1/persistentvolumes",
            self.persistent_volume(index, &claim, &volume),
        );
        claim.set_phase("Bound");
        claim
    }

    fn persistent_volume(&self, index: usize, claim: &Claim, volume: &Volume) -> Value {
        let mut annotations = tags(&[("pv.kubernetes.io/provisioned-by", volume.driver)]);
        if self.options.tagged {
            annotations.insert(OWNED.to_owned(), self.record(index, claim, volume));
        }
        json!({
            "metadata": {"name": claim.volume, "annotations": annotations},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "10Gi"},
                "storageClassName": "gp3",
                "csi": {"driver": volume.driver, "volumeHandle": volume.handle},
                "claimRef": {
                    "kind": "PersistentVolumeClaim",
                    "namespace": claim.namespace,
                    "name": claim.name,
                    "uid": claim.uid,
                },
            },
        })
    }

    /// The ownership record that a backfill would have left.
    fn record(&self, index: usize, claim: &Claim, volume: &Volume) -> String {
        let entry = |(key, value): (String, String)| {
            format!(
                r#"{}:{{"source":"flag","ours":[{}]}}"#,
                json!(key),
                json!(value)
            )
        };
        let keys: Vec<String> = self.wanted(index).into_iter().map(entry).collect();
        // In the controller's own spelling, so that it has nothing to rewrite.
        format!(
            r#"{{"v":3,"resource":{},"claim":{},"keys":{{{}}}}}"#,
            json!(volume.id.to_lowercase()),
            json!(claim.uid),
            keys.join(",")
        )
    }
}

fn name(index: usize) -> String {
    format!("data-{index}")
}

fn namespace(index: usize) -> String {
    format!("tenant-{}", index % NAMESPACES)
}

fn team(index: usize) -> String {
    format!("team-{}", index % TEAMS)
}
