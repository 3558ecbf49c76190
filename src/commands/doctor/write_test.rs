//! `--write-test`: adds a scratch tag to one resource, reads it back, changes it and removes it.
//!
//! The tag is added only once a removal has worked, and from then on every way out leads through removing it. A write
//! is never abandoned half-way, since it could take effect after that removal.

mod reads;
#[cfg(test)]
mod tests;

use std::slice;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use pvc_tagger_core::model::{ResourceId, StringMap, quoted};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::reads::{LIMIT, ReadMethod, ReadResult};
use crate::cloud::{CloudError, Driver, ErrorKind, Keys, Operation};
use crate::output::doctor::{Area, Check};

/// Valid as it is on every cloud. It never varies, so a policy can allow it and a later run can clear it away.
pub const KEY: &str = "pvc-tagger-doctor";
/// How each scratch value starts.
const MARK: &str = "write-test-";

const UNPROVEN: &str = "tagging is not shown to work";
const TAG_MAY_STAY: &str = "the scratch tag may stay on the volume";

/// What the test found.
#[derive(Default)]
pub struct WriteTestResult {
    pub checks: Vec<Check>,
    set: Option<Result<(), CloudError>>,
    remove: Option<Result<(), CloudError>>,
}

impl WriteTestResult {
    /// How the last write of this sort went, if one was sent.
    pub fn result_of(&self, operation: Operation) -> Option<Result<(), CloudError>> {
        match operation {
            Operation::Read => None,
            Operation::Set => self.set.clone(),
            Operation::Remove | Operation::RemoveValues => self.remove.clone(),
        }
    }
}

/// What the resource was like at the start.
enum Baseline {
    Tags(StringMap),
    /// The identity may only write, so nothing can be read back.
    Unreadable,
}

/// A step has failed, and has said so in a check.
struct Stopped;

struct WriteTest<'a> {
    driver: &'a dyn Driver,
    id: &'a ResourceId,
    stop: &'a CancellationToken,
    findings: WriteTestResult,
    /// A write may have been accepted and has not been seen, so it could still take effect after the removal.
    is_write_in_doubt: bool,
}

/// Cancelling `stop` skips the remaining steps, except for the removal.
pub async fn run(
    driver: &dyn Driver,
    id: &ResourceId,
    stop: &CancellationToken,
) -> WriteTestResult {
    let mut test = WriteTest {
        driver,
        id,
        stop,
        findings: WriteTestResult::default(),
        is_write_in_doubt: false,
    };
    if let Ok(baseline) = test.prepare().await {
        _ = test.add_and_change(&baseline).await;
        test.clean_up(&baseline).await;
    }
    if stop.is_cancelled() {
        test.report(step("every step has run").unchecked("the test was interrupted"));
    }
    test.findings
}

impl WriteTest<'_> {
    async fn prepare(&mut self) -> Result<Baseline, Stopped> {
        let check = step(format!("read the {} {}", self.id.kind().noun(), self.id));
        let baseline = match persist(|| reads::read(self.driver, self.id)).await {
            Ok(Some(tags)) if tags.get(KEY).is_some_and(|value| !value.starts_with(MARK)) => {
                let check = check.failed(format!("it has someone else's tag {KEY}"), UNPROVEN);
                return Err(self.give_up(check.with_fix("choose another claim")));
            }
            Ok(Some(tags)) => {
                self.report(check);
                Baseline::Tags(tags)
            }
            Ok(None) => {
                let check = check.failed("it was not found", UNPROVEN);
                return Err(self.give_up(check.with_fix("check the account and the region")));
            }
            Err(error) if error.kind == ErrorKind::Denied => {
                self.report(check.unchecked(format!(
                    "{} is denied, so no write is read back",
                    error.action
                )));
                Baseline::Unreadable
            }
            Err(error) => return Err(self.give_up(refused(check, &error))),
        };
        // Removing an absent key changes nothing, and shows that the test can clean up after itself.
        if let Err(error) = self.remove().await {
            return Err(self.give_up(refused(
                step(format!("try removing {KEY} before adding it")),
                &error,
            )));
        }
        Ok(baseline)
    }

    async fn add_and_change(&mut self, baseline: &Baseline) -> Result<(), Stopped> {
        let value = format!("{MARK}{:08x}", fastrand::u32(..));
        let started = Instant::now();
        self.set(step(format!("add the tag {KEY}")), &value, baseline)
            .await?;
        if let Baseline::Tags(_) = baseline {
            self.read_in_bulk(&value, started).await?;
        }
        self.set(
            step("change its value"),
            &format!("{value}-changed"),
            baseline,
        )
        .await
    }

    async fn set(&mut self, check: Check, value: &str, baseline: &Baseline) -> Result<(), Stopped> {
        if self.stop.is_cancelled() {
            return Err(Stopped);
        }
        let (started, tags) = (Instant::now(), StringMap::from([(KEY, value)]));
        let result = persist(|| self.driver.set(slice::from_ref(self.id), &tags)).await;
        self.findings.set = Some(result.clone());
        if let Err(error) = result {
            self.is_write_in_doubt = error.kind == ErrorKind::Unavailable;
            return Err(self.give_up(refused(check, &error)));
        }
        if let Baseline::Unreadable = baseline {
            self.report(check.noting("it was accepted"));
            return Ok(());
        }
        // Not cut short by a signal: some clouds remove only what they show.
        match reads::await_value(self.driver, self.id, ReadMethod::Singly, Some(value)).await {
            ReadResult::Shown(_) => {
                self.report(check.noting(shown_after(started)));
                Ok(())
            }
            unseen => {
                self.is_write_in_doubt = true;
                Err(self.give_up(check.failed(describe(&unseen), UNPROVEN)))
            }
        }
    }

    async fn read_in_bulk(&mut self, value: &str, started: Instant) -> Result<(), Stopped> {
        let Some(name) = self.driver.list_of(self.id) else {
            return Ok(());
        };
        let search =
            reads::await_value(self.driver, self.id, ReadMethod::InList(&name), Some(value));
        let read_result = self.stop.run_until_cancelled(search).await.ok_or(Stopped)?;
        let check = step("read it in bulk");
        self.report(match read_result {
            ReadResult::Shown(_) => check.noting(shown_after(started)),
            ReadResult::Stale if self.driver.capacity().lists_lag => check
                .noting(describe(&read_result))
                .with_fix("none is needed, but drift is repaired only once the list shows it"),
            ReadResult::Stale => {
                check.failed(describe(&read_result), "a resync works from old tags")
            }
            ReadResult::Missing | ReadResult::Failed(_) => check.unchecked(describe(&read_result)),
        });
        Ok(())
    }

    async fn clean_up(&mut self, baseline: &Baseline) {
        let (check, started) = (step("remove it"), Instant::now());
        let by_hand = format!(
            "if {} has the tag {KEY}, remove it or run this test again",
            self.id
        );
        if let Err(error) = self.remove().await {
            self.report(check.failed(error, TAG_MAY_STAY).with_fix(by_hand));
            return;
        }
        if self.is_write_in_doubt {
            self.report(
                check
                    .unchecked("the write that was not seen may still take effect")
                    .with_fix(by_hand),
            );
            return;
        }
        let Baseline::Tags(before) = baseline else {
            self.report(check.noting("it was accepted"));
            return;
        };
        match reads::await_value(self.driver, self.id, ReadMethod::Singly, None).await {
            ReadResult::Shown(after) => {
                self.report(check.noting(shown_after(started)));
                self.report(compare_other_tags(before, &after));
            }
            unseen => self.report(
                check
                    .failed(describe(&unseen), TAG_MAY_STAY)
                    .with_fix(by_hand),
            ),
        }
    }

    async fn remove(&mut self) -> Result<(), CloudError> {
        let keys = Keys::new([KEY]).expect("there is a key");
        let result = persist(|| self.driver.remove(slice::from_ref(self.id), &keys)).await;
        self.findings.remove = Some(result.clone());
        result
    }

    fn report(&mut self, check: Check) {
        self.findings.checks.push(check);
    }

    fn give_up(&mut self, check: Check) -> Stopped {
        self.report(check);
        Stopped
    }
}

fn step(name: impl Into<String>) -> Check {
    Check::new(Area::WriteTest, name)
}

fn refused(check: Check, error: &CloudError) -> Check {
    let check = check.failed(error, UNPROVEN);
    match (error.kind, error.advice) {
        (_, Some(advice)) => check.with_fix(advice),
        (ErrorKind::Denied, None) => {
            check.with_fix(format!("allow {} with the key {KEY}", error.action))
        }
        (ErrorKind::Full, None) => {
            check.with_fix("choose a claim whose volume has room for one more tag")
        }
        _ => check,
    }
}

fn compare_other_tags(before: &StringMap, after: &StringMap) -> Check {
    let check = step("the other tags are as they were");
    let changed = before.filter(|key, value| key != KEY && after.get(key) != Some(value));
    if changed.is_empty() {
        return check;
    }
    let were: Vec<_> = changed
        .iter()
        .map(|(key, value)| format!("{} was {}", quoted(key), quoted(value)))
        .collect();
    check
        .failed(
            were.join(", "),
            "writes are not shown to leave other tags alone",
        )
        .with_fix("unless another program changed them meanwhile, put them back and report this")
}

fn shown_after(started: Instant) -> String {
    format!("it showed after {:.1} s", started.elapsed().as_secs_f64())
}

fn describe(read_result: &ReadResult) -> String {
    match read_result {
        ReadResult::Shown(_) => "it showed".to_owned(),
        ReadResult::Stale => format!("it did not show within {} s", LIMIT.as_secs()),
        ReadResult::Missing => "the answer does not have the volume".to_owned(),
        ReadResult::Failed(error) => error.to_string(),
    }
}

/// Whether the same call may well work in a moment.
fn is_passing(error: &CloudError) -> bool {
    matches!(
        error.kind,
        ErrorKind::Throttled | ErrorKind::Busy | ErrorKind::Unavailable
    )
}

/// Repeats `call` a few times while its failures are of the passing sort.
async fn persist<T, F>(call: impl FnMut() -> F) -> Result<T, CloudError>
where
    F: Future<Output = Result<T, CloudError>>,
{
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_times(3);
    let at_least_as_asked = |error: &CloudError, pause: Option<Duration>| {
        pause.map(|pause| pause.max(error.retry_after.unwrap_or_default().min(LIMIT)))
    };
    call.retry(pauses)
        .when(is_passing)
        .adjust(at_least_as_asked)
        .await
}
