//! Waiting for conditions. The deadline only ends a test that has already failed, so it is generous.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a condition may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` succeeds; after `patience`, returns its last error.
pub fn poll<T, E>(patience: Duration, mut probe: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let started = Instant::now();
    loop {
        match probe() {
            Err(_) if started.elapsed() < patience => {
                sleep(
                    (started.elapsed() / 8)
                        .clamp(Duration::from_millis(10), Duration::from_millis(250)),
                );
            }
            outcome => return outcome,
        }
    }
}

/// Waits until `probe` succeeds. Its error says what was seen instead.
#[track_caller]
pub fn for_ok<T>(what: &str, probe: impl FnMut() -> Result<T, String>) -> T {
    match poll(PATIENCE, probe) {
        Ok(value) => value,
        Err(seen) => panic!("gave up waiting for {what}: {seen}"),
    }
}

/// Waits until `holds` is true.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    for_ok(what, || {
        holds()
            .then_some(())
            .ok_or_else(|| "it did not happen".to_owned())
    });
}

/// Waits until `probe` returns `expected`.
#[track_caller]
pub fn until_eq<T: PartialEq + Debug>(what: &str, expected: T, mut probe: impl FnMut() -> T) {
    for_ok(what, || match probe() {
        found if found == expected => Ok(()),
        found => Err(format!("\n  expected {expected:?}\n     found {found:?}")),
    });
}
