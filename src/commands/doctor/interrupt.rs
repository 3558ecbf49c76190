//! Turns a signal into a request to stop, so that the write test can remove its tag first.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::commands::ExitStatus;
use crate::output;

/// Cancels `stop` on Ctrl-C, SIGTERM or a closed terminal. A second Ctrl-C or SIGTERM ends the process, and
/// `leftover` says what that may leave behind.
pub fn cancel_on_signal(stop: CancellationToken, leftover: String) -> std::io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        stop.cancel();
        output::note(
            "removing the scratch tag before stopping; press Ctrl-C again to stop at once",
        );
        // A terminal that closes may hang up twice, which is no order to hurry.
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        output::warning(&leftover);
        std::process::exit(ExitStatus::Incomplete as i32);
    });
    Ok(())
}
