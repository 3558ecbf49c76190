//! Time and memory of the index and the planner at three fleet sizes: `cargo bench -p pvc-tagger-core --bench scale`.
//! Each size runs in a process of its own, so that its peak memory is its own.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{
    Claim, ClaimClass, ClaimState, Link, Object, ObjectKind, ObjectRef, Observed, Settings,
    StorageId, StorageKind, StorageObject, StringMap, TagFormat, TagList, Usage,
};
use pvc_tagger_core::plan::PlanContext;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::{batch, handle, plan};

const DEFAULT_TAGS: &str = "env=prod,namespace={{ .Namespace }},team={{ .Labels.team }}";

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(claims) = std::env::args().find_map(|argument| argument.parse().ok()) {
        return measure(claims);
    }
    println!(
        "| Claims | Index | Plan and batch | Per claim | Peak memory | Per claim | Write calls |\n|---|---|---|---|---|---|---|"
    );
    for claims in ["1000", "10000", "100000"] {
        if !Command::new(std::env::current_exe()?)
            .arg(claims)
            .status()?
            .success()
        {
            return Err(format!("the run with {claims} claims failed").into());
        }
    }
    Ok(())
}

fn measure(claims: usize) -> Result<(), Box<dyn Error>> {
    let planner = Planner::new(Settings {
        default_tags: TagList::parse(DEFAULT_TAGS, TagFormat::Csv),
        ..Settings::default()
    });
    // One-off costs, such as compiling the templates, are no part of the growth.
    plan(&planner, &index(1));
    let (memory_before, began) = (peak_kib()?, Instant::now());
    let index = index(claims);
    let indexed = began.elapsed();
    let calls = plan(&planner, &index);
    let (total, kib) = (began.elapsed(), peak_kib()? - memory_before);
    let (micros, per_claim) = (
        total.as_secs_f64() * 1e6 / claims as f64,
        kib / claims as f64,
    );
    println!(
        "| {claims} | {indexed:.1?} | {:.1?} | {micros:.1} µs | {:.1} MiB | {per_claim:.2} KiB | {calls} |",
        total - indexed,
        kib / 1024.0
    );
    Ok(())
}

fn index(claims: usize) -> Index {
    let mut index = Index::default();
    for n in 0..claims {
        let id = || ObjectRef {
            kind: ObjectKind::PersistentVolumeClaim,
            namespace: format!("team-{}", n % 50).into(),
            name: format!("data-{n}").into(),
            uid: format!("{n:036}").into(),
        };
        let volume = || format!("pvc-{n:036}").into();
        let labels = [
            ("team", format!("t{}", n % 10)),
            ("app.kubernetes.io/instance", format!("db-{n}")),
        ]
        .into_iter()
        .collect();
        let annotations = StringMap::from([(
            "volume.kubernetes.io/storage-provisioner",
            "ebs.csi.aws.com",
        )]);
        let claim = Claim {
            id: id(),
            created: 0,
            state: ClaimState::Live,
            labels,
            annotations,
            class: ClaimClass::Named("gp3".into()),
            volume_name: Some(volume()),
            is_bound: true,
            owner_refs: Box::default(),
            usage: Usage::Unknown,
        };
        index.upsert(Object::Claim(Box::new(claim)));
        let storage = StorageId {
            kind: StorageKind::PersistentVolume,
            name: volume(),
        };
        let target = handle::csi_volume("ebs.csi.aws.com", &format!("vol-{n:017x}"), &[]);
        index.upsert(Object::Storage(Box::new(StorageObject::new(
            storage,
            target,
            Link::Claim(id()),
        ))));
    }
    index
}

/// How many calls a first backfill takes.
fn plan(planner: &Planner, index: &Index) -> usize {
    let untagged = Observed::read(StringMap::from([("CSIVolumeName", "pvc-1")]));
    let resources = index
        .claimed_storage_objects()
        .into_iter()
        .filter_map(|id| planner.resource(index.storage(&id)?).ok());
    let plan = |id| {
        let plan_input =
            planner.plan_input(index, id, Default::default(), &mut Renderings::default());
        plan::plan(
            id,
            &plan_input,
            &untagged,
            planner.settings(),
            &PlanContext::default(),
        )
    };
    let changes: Vec<StringMap> = resources
        .map(|id| plan::to_set(&plan(id).changes))
        .collect();
    batch::group(&changes.iter().collect::<Vec<_>>(), 500).len()
}

fn peak_kib() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")
        .map_err(|error| format!("memory is read from Linux's /proc: {error}"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("/proc/self/status has no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
