//! `pause` and `resume`: stop the controller's writes, and let them go on.

use std::time::Duration;

use super::lease::Lease;
use super::{Error, ExitStatus, Session};
use crate::output;

pub async fn pause(session: &Session, timeout: Duration) -> Result<ExitStatus, Error> {
    let mut lease = Lease::find(session).await?;
    // A new text each time, so that the confirmation of an earlier pause cannot pass for this one's.
    let token = uuid::Uuid::new_v4().to_string();
    let order = lease.order(|orders, _| {
        orders.pause.get_or_insert_with(|| token.clone());
    });
    order.await?;
    lease
        .wait_for(timeout, |view| {
            (view.is_paused() || view.orders.pause.is_none()).then_some(())
        })
        .await?;

    let view = &lease.view;
    if !view.is_paused() {
        return Err(Error::Lapsed(
            "someone resumed the controller before it confirmed the pause".to_owned(),
        ));
    }
    output::say(&match &view.leader {
        Some(leader) => format!("Paused: {leader} writes nothing until `pvc-tagger resume`."),
        None => {
            format!("Paused: nobody holds the Lease {view}, and the next leader starts paused.")
        }
    })?;
    Ok(ExitStatus::Clean)
}

pub async fn resume(session: &Session) -> Result<ExitStatus, Error> {
    let mut lease = Lease::find(session).await?;
    if lease.view.orders.pause.is_none() {
        output::say("Not paused.")?;
        return Ok(ExitStatus::Clean);
    }
    lease.order(|orders, _| orders.pause = None).await?;
    output::say("Resumed.")?;
    Ok(ExitStatus::Clean)
}
