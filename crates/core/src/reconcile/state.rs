//! When a resource is worked on.
//!
//! ```text
//!            change, resync              sent
//!   Idle ---------------------> Queued --------> InFlight
//!    ^ |                       | ^  ^  <--------
//!    | | record replaced       | |  |   answered
//!    | v                       | |  |
//!    | Waiting <---------------+ |  |
//!    |    |     failed, unsaved| |  |
//!    |    +--------------------|-+  | timer, change
//!    +-------------------------+ done
//! ```

use std::time::Duration;

use crate::backoff;
use crate::queue::Priority;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A transient error must not send an edit behind the backlog, nor a lasting failure keep it ahead for good.
const URGENT_RETRIES: u8 = 3;
/// How long another writer of a record gets to write the tags that go with it.
const GRACE: Duration = Duration::from_secs(30);

/// Why a resource is looked at. When there are several reasons, the one listed last counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    /// A retry, or a record that someone else changed.
    Recheck,
    Resync,
    /// The start, or a change that affects many claims.
    Bulk,
    /// A change to a claim or its volume.
    Edit,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Idle,
    /// Its next step is to be worked out.
    Queued(Work),
    /// A request of its is on its way to the cloud or to the API server.
    InFlight(Work),
    Waiting {
        until: Duration,
        why: Wait,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    pub trigger: Trigger,
    pub priority: Priority,
    /// What it waited for last, unless an input has changed since.
    pub after: Option<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// This many attempts in a row have failed.
    Backoff(u8),
    /// The tags are right, but the record was refused this many times in a row and is kept in memory.
    Unsaved(u8),
    /// Someone else has written the record, and may be about to add the keys that it names.
    Grace,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// An input of its tags changed.
    Changed(Trigger, Priority),
    Resync,
    /// Time has passed, which may change its idle tags.
    Recheck,
    /// Its record was deleted or damaged.
    RecordLost,
    /// Its record was rewritten by `apply` or by another installation.
    RecordReplaced,
    /// With the priority of the change that it is behind with.
    Timer(Priority),
    Sent,
    Answered,
    Ended(Ending),
}

/// How an attempt ended. A `jitter` is the factor by which the pause is scaled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Done,
    Failed { jitter: f64, at_least: Duration },
    Unsaved { jitter: f64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// Put it in line for its next step, or move it up.
    Queue(Priority),
    /// Its request is out of date. Take that back if it has not been sent, which counts as its answer.
    Withdraw,
}

impl State {
    pub fn work(&self) -> Option<&Work> {
        match self {
            Self::Queued(work) | Self::InFlight(work) => Some(work),
            Self::Idle | Self::Waiting { .. } => None,
        }
    }

    /// When [`Event::Timer`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        match self {
            Self::Waiting { until, .. } => Some(*until),
            Self::Idle | Self::Queued(_) | Self::InFlight(_) => None,
        }
    }
}

impl Work {
    /// How many attempts in a row failed before this one.
    pub fn failures(&self) -> u8 {
        if let Some(Wait::Backoff(failures)) = self.after {
            failures
        } else {
            0
        }
    }

    fn refusals(&self) -> u8 {
        if let Some(Wait::Unsaved(refusals)) = self.after {
            refusals
        } else {
            0
        }
    }

    /// A change makes whatever failed worth trying again. It can raise the priority, and never lowers it.
    fn changed(self, trigger: Trigger, priority: Priority) -> Self {
        let priority = if self.priority.is_urgent() {
            self.priority
        } else {
            priority
        };
        Self {
            trigger: self.trigger.max(trigger),
            priority,
            after: None,
        }
    }
}

pub fn step(state: State, event: Event, now: Duration) -> (State, Action) {
    match (state, event) {
        (State::Idle | State::Waiting { .. }, Event::Changed(trigger, priority)) => queue(Work {
            trigger,
            priority,
            after: None,
        }),
        (State::Queued(work), Event::Changed(trigger, priority)) => {
            let moves_up = priority.is_urgent() && !work.priority.is_urgent();
            let work = work.changed(trigger, priority);
            if moves_up {
                queue(work)
            } else {
                (State::Queued(work), Action::Nothing)
            }
        }
        (State::InFlight(work), Event::Changed(trigger, priority)) => (
            State::InFlight(work.changed(trigger, priority)),
            Action::Withdraw,
        ),

        // A resync cuts neither a backoff nor a grace short.
        (State::Idle, Event::Resync) => look_again(Trigger::Resync, None),
        (
            State::Waiting {
                why: why @ Wait::Unsaved(_),
                ..
            },
            Event::Resync,
        ) => look_again(Trigger::Resync, Some(why)),

        (State::Idle, Event::Recheck) => look_again(Trigger::Recheck, None),

        (State::Idle | State::Waiting { .. }, Event::RecordLost) => {
            look_again(Trigger::Recheck, None)
        }
        (
            State::Idle
            | State::Waiting {
                why: Wait::Unsaved(_),
                ..
            },
            Event::RecordReplaced,
        ) => (
            State::Waiting {
                until: now + GRACE,
                why: Wait::Grace,
            },
            Action::Nothing,
        ),
        (
            State::Waiting {
                until,
                why: why @ Wait::Backoff(..=URGENT_RETRIES),
            },
            Event::Timer(priority),
        ) if until <= now => queue(Work {
            trigger: Trigger::Recheck,
            priority,
            after: Some(why),
        }),
        (State::Waiting { until, why }, Event::Timer(_)) if until <= now => {
            look_again(Trigger::Recheck, Some(why))
        }

        (State::Queued(work), Event::Sent) => (State::InFlight(work), Action::Nothing),
        (State::InFlight(work), Event::Answered) => queue(work),
        (State::Queued(work), Event::Ended(ending)) => (rest(&work, ending, now), Action::Nothing),

        (state, _) => (state, Action::Nothing),
    }
}

fn queue(work: Work) -> (State, Action) {
    let action = Action::Queue(work.priority.clone());
    (State::Queued(work), action)
}

fn look_again(trigger: Trigger, after: Option<Wait>) -> (State, Action) {
    queue(Work {
        trigger,
        priority: Priority::Background,
        after,
    })
}

fn rest(work: &Work, ending: Ending, now: Duration) -> State {
    let pause = |in_a_row: u8, jitter: f64| {
        backoff::pause(FIRST_RETRY, LONGEST_RETRY, in_a_row.into()).mul_f64(jitter)
    };
    match ending {
        Ending::Done => State::Idle,
        Ending::Failed { jitter, at_least } => {
            let failures = work.failures().saturating_add(1);
            let pause = pause(failures, jitter).max(at_least.min(LONGEST_RETRY));
            State::Waiting {
                until: now + pause,
                why: Wait::Backoff(failures),
            }
        }
        Ending::Unsaved { jitter } => {
            let refusals = work.refusals().saturating_add(1);
            State::Waiting {
                until: now + pause(refusals, jitter),
                why: Wait::Unsaved(refusals),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Trigger::{Bulk, Edit, Recheck, Resync};
    use Wait::{Backoff, Grace, Unsaved};

    use super::*;

    const NOW: Duration = Duration::from_secs(1000);

    fn urgent() -> Priority {
        Priority::Urgent("shop".into())
    }

    fn work(trigger: Trigger, after: Option<Wait>) -> Work {
        Work {
            trigger,
            priority: if trigger == Edit {
                urgent()
            } else {
                Priority::Background
            },
            after,
        }
    }

    fn queued(trigger: Trigger, after: Option<Wait>) -> State {
        State::Queued(work(trigger, after))
    }

    fn in_flight(trigger: Trigger, after: Option<Wait>) -> State {
        State::InFlight(work(trigger, after))
    }

    fn waiting(seconds: u64, why: Wait) -> State {
        State::Waiting {
            until: NOW + Duration::from_secs(seconds),
            why,
        }
    }

    fn changed(trigger: Trigger) -> Event {
        Event::Changed(trigger, work(trigger, None).priority)
    }

    fn failed(at_least: u64) -> Event {
        Event::Ended(Ending::Failed {
            jitter: 1.0,
            at_least: Duration::from_secs(at_least),
        })
    }

    #[track_caller]
    fn check<const N: usize>(table: [(State, Event, State, Action); N]) {
        for (state, event, next, action) in table {
            assert_eq!(
                step(state.clone(), event.clone(), NOW),
                (next, action),
                "{event:?} in {state:?}"
            );
        }
    }

    #[test]
    fn a_change_is_taken_up_at_once_and_never_loses_its_priority() {
        check([
            (
                State::Idle,
                changed(Bulk),
                queued(Bulk, None),
                Action::Queue(Priority::Background),
            ),
            (
                waiting(200, Backoff(9)),
                changed(Edit),
                queued(Edit, None),
                Action::Queue(urgent()),
            ),
            (
                waiting(20, Grace),
                changed(Edit),
                queued(Edit, None),
                Action::Queue(urgent()),
            ),
            (
                queued(Bulk, None),
                changed(Edit),
                queued(Edit, None),
                Action::Queue(urgent()),
            ),
            (
                queued(Edit, None),
                changed(Bulk),
                queued(Edit, None),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Backoff(3))),
                changed(Bulk),
                queued(Bulk, None),
                Action::Nothing,
            ),
            (
                in_flight(Resync, None),
                changed(Edit),
                in_flight(Edit, None),
                Action::Withdraw,
            ),
            (
                in_flight(Edit, None),
                Event::Answered,
                queued(Edit, None),
                Action::Queue(urgent()),
            ),
            (
                queued(Edit, None),
                Event::Sent,
                in_flight(Edit, None),
                Action::Nothing,
            ),
        ]);
    }

    #[test]
    fn failures_back_off_up_to_a_limit_and_are_counted_apart_from_refused_records() {
        let unsaved = Event::Ended(Ending::Unsaved { jitter: 0.5 });
        check([
            (
                queued(Edit, None),
                failed(0),
                waiting(1, Backoff(1)),
                Action::Nothing,
            ),
            (
                queued(Edit, None),
                failed(7),
                waiting(7, Backoff(1)),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Backoff(3))),
                failed(0),
                waiting(8, Backoff(4)),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Backoff(255))),
                failed(9999),
                waiting(300, Backoff(255)),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Unsaved(9))),
                failed(0),
                waiting(1, Backoff(1)),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Unsaved(2))),
                unsaved,
                waiting(2, Unsaved(3)),
                Action::Nothing,
            ),
            (
                queued(Recheck, Some(Backoff(3))),
                Event::Ended(Ending::Done),
                State::Idle,
                Action::Nothing,
            ),
        ]);
    }

    #[test]
    fn a_resync_does_not_end_a_backoff() {
        let again = Action::Queue(Priority::Background);
        let still_urgent = Work {
            priority: urgent(),
            ..work(Recheck, Some(Backoff(1)))
        };
        check([
            (
                waiting(0, Backoff(4)),
                Event::Timer(urgent()),
                queued(Recheck, Some(Backoff(4))),
                again,
            ),
            (
                waiting(0, Backoff(1)),
                Event::Timer(urgent()),
                State::Queued(still_urgent),
                Action::Queue(urgent()),
            ),
            (
                waiting(5, Backoff(2)),
                Event::Timer(urgent()),
                waiting(5, Backoff(2)),
                Action::Nothing,
            ),
            (
                waiting(5, Backoff(2)),
                Event::Resync,
                waiting(5, Backoff(2)),
                Action::Nothing,
            ),
            (
                in_flight(Recheck, Some(Backoff(2))),
                Event::Resync,
                in_flight(Recheck, Some(Backoff(2))),
                Action::Nothing,
            ),
        ]);
    }

    #[test]
    fn another_writer_gets_its_grace_and_a_lost_record_is_restored_at_once() {
        let again = || Action::Queue(Priority::Background);
        check([
            (
                State::Idle,
                Event::RecordReplaced,
                waiting(30, Grace),
                Action::Nothing,
            ),
            (
                waiting(5, Grace),
                Event::RecordReplaced,
                waiting(5, Grace),
                Action::Nothing,
            ),
            (
                waiting(5, Grace),
                Event::Resync,
                waiting(5, Grace),
                Action::Nothing,
            ),
            (
                waiting(5, Grace),
                Event::RecordLost,
                queued(Recheck, None),
                again(),
            ),
            (
                waiting(5, Backoff(2)),
                Event::RecordLost,
                queued(Recheck, None),
                again(),
            ),
            (
                State::Idle,
                Event::RecordLost,
                queued(Recheck, None),
                again(),
            ),
            (
                waiting(5, Unsaved(4)),
                Event::Resync,
                queued(Resync, Some(Unsaved(4))),
                again(),
            ),
        ]);
    }
}
