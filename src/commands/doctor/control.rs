//! Advice on `--hold-changes`, and what the Lease says of a pause or holds. None of it is a failure.

use crate::commands::Session;
use crate::commands::lease::Lease;
use crate::output::count;
use crate::output::doctor::{Area, Check};

pub async fn check(session: &Session) -> Vec<Check> {
    let mut checks = vec![check_limit(session.config.hold_changes)];
    // The checks of the rights say if the Lease cannot be read.
    let Ok(Lease { view, .. }) = Lease::find(session).await else {
        return checks;
    };
    if view.orders.pause.is_some() {
        let state = if view.is_paused() {
            "is paused"
        } else {
            "has yet to confirm a pause"
        };
        let check = Check::new(
            Area::Cluster,
            format!("the controller of the Lease {view} {state}"),
        );
        checks.push(
            check
                .noting("nothing is tagged while it lasts")
                .with_fix("run `pvc-tagger resume`"),
        );
    }
    let held = &view.status.holds.held;
    if !held.is_empty() {
        let keys: Vec<&str> = held.iter().map(|change| change.key.as_str()).collect();
        let check = Check::new(
            Area::Cluster,
            format!("the controller holds {}", count(held.len(), "change")),
        );
        checks.push(
            check
                .noting(keys.join(", "))
                .with_fix("see `pvc-tagger status`"),
        );
    }
    checks
}

fn check_limit(limit: Option<usize>) -> Check {
    match limit {
        Some(limit) => Check::new(
            Area::Cluster,
            format!("a change to more than {} is held", count(limit, "volume")),
        ),
        None => Check::new(Area::Cluster, "--hold-changes is off")
            .noting("one mistaken edit can remove or overwrite a tag on every volume")
            .with_fix("drop --hold-changes=0, or the chart's holdChanges: 0"),
    }
}
