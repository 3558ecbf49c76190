//! What to do with a call that failed: which parts to try again, and which have failed and why.
//! It is pure. Only a batch whose error names nothing is bisected.

use std::sync::Arc;

use pvc_tagger_core::model::StringMap;

use super::call::{Call, CallMember, CallOrigin};
use super::suspects::Suspicion;
use super::{FailureCause, RetryMode};
use crate::{CloudError, ErrorKind, ErrorScope};

/// How often a throttled call is sent again before its resources back off.
const MAX_THROTTLED: u8 = 6;

/// What the rate limit has seen of other calls.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub is_outage: bool,
    pub suspicion: Suspicion,
    /// Any number that differs from call to call, so that every member gets to be the probe.
    pub serial: usize,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    /// The same call, at the head of its lane.
    Repeat(Call),
    Retry(Call),
    Fail(Vec<CallMember>, FailureCause),
}

pub fn triage(call: &Call, error: &CloudError, evidence: Evidence) -> Vec<Part> {
    let is_batch = call.members.len() > 1;
    if let ErrorScope::Resources(ids) = &error.scope {
        let (named, others): (Vec<_>, Vec<_>) = call
            .members
            .iter()
            .cloned()
            .partition(|member| ids.contains(&member.id));
        if !named.is_empty() {
            let others =
                (!others.is_empty()).then(|| Part::Retry(call.piece(others, call.tags.clone())));
            return others
                .into_iter()
                .chain([Part::Fail(named, FailureCause::ThisResource)])
                .collect();
        }
    }
    match error.kind {
        ErrorKind::Throttled if call.repeats < MAX_THROTTLED => repeat(call),
        _ if error.scope == ErrorScope::Service => fail(call, FailureCause::Service),
        ErrorKind::Throttled | ErrorKind::Credentials | ErrorKind::Unavailable => {
            unanswered(call, evidence)
        }

        ErrorKind::Busy if is_batch && call.repeats == 0 => repeat(call),
        ErrorKind::Denied | ErrorKind::Invalid
            if is_batch && evidence.suspicion == Suspicion::Proven =>
        {
            probe(call, evidence, FailureCause::LikelyTheseTags)
        }
        _ if is_batch => halves(call),

        ErrorKind::Busy | ErrorKind::NotFound => fail(call, FailureCause::ThisResource),
        ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::Full if call.tags.len() > 1 => {
            key_by_key(call)
        }
        ErrorKind::Denied | ErrorKind::Invalid if evidence.suspicion != Suspicion::Clear => {
            fail(call, FailureCause::TheseTags)
        }
        ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::Full => {
            fail(call, FailureCause::ThisResource)
        }
    }
}

/// Mostly a transient error or an outage, but one resource can also make every call fail that it is part of.
fn unanswered(call: &Call, evidence: Evidence) -> Vec<Part> {
    let is_first_failure = call
        .members
        .iter()
        .all(|member| member.retry_mode == RetryMode::FirstTry);
    match (&call.members[..], &call.origin) {
        (_, CallOrigin::Piece) if evidence.is_outage => fail(call, FailureCause::Service),
        ([_], CallOrigin::Piece) => fail(call, FailureCause::ThisResource),
        ([member], CallOrigin::Requested) if member.retry_mode == RetryMode::Alone => {
            fail(call, FailureCause::ThisResource)
        }
        ([_], _) => fail(call, FailureCause::Service),
        (_, CallOrigin::Requested) if is_first_failure => fail(call, FailureCause::Service),
        _ if evidence.is_outage => probe(call, evidence, FailureCause::Service),
        _ => halves(call),
    }
}

fn repeat(call: &Call) -> Vec<Part> {
    vec![Part::Repeat(Call {
        repeats: call.repeats + 1,
        ..call.clone()
    })]
}

fn fail(call: &Call, cause: FailureCause) -> Vec<Part> {
    vec![Part::Fail(call.members.clone(), cause)]
}

fn halves(call: &Call) -> Vec<Part> {
    let halves = call.members.chunks(call.members.len().div_ceil(2));
    halves
        .map(|half| Part::Retry(call.piece(half.to_vec(), call.tags.clone())))
        .collect()
}

fn key_by_key(call: &Call) -> Vec<Part> {
    call.tags
        .iter()
        .map(|tag| Part::Retry(call.piece(call.members.clone(), Arc::new(StringMap::from([tag])))))
        .collect()
}

/// The cause looks general. One member goes on alone, and its success would show that it is not.
fn probe(call: &Call, evidence: Evidence, cause: FailureCause) -> Vec<Part> {
    let mut rest = call.members.clone();
    let one = rest.remove(evidence.serial % rest.len());
    vec![
        Part::Retry(call.piece(vec![one], call.tags.clone())),
        Part::Fail(rest, cause),
    ]
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::{Kind, ResourceId};

    use super::super::call::{Background, CallLane};
    use super::*;
    use crate::Operation;

    const NOTHING: Evidence = Evidence {
        is_outage: false,
        suspicion: Suspicion::Clear,
        serial: 1,
    };

    fn id(letter: char) -> ResourceId {
        ResourceId::new(Kind::EbsVolume, &letter.to_string())
    }

    /// Each letter is a resource, and each digit a key.
    fn call(members: &str, keys: &str, retry_mode: RetryMode) -> Call {
        let members = members
            .chars()
            .map(|letter| CallMember {
                id: id(letter),
                generation: 0,
                retry_mode,
            })
            .collect();
        let tags = keys.chars().map(|key| (key.to_string(), "")).collect();
        Call::new(
            Kind::EbsVolume,
            Operation::Set,
            members,
            tags,
            CallLane::Background(Background::Fresh),
        )
    }

    fn error(kind: ErrorKind) -> CloudError {
        CloudError::new(kind, "test", "Test", "")
    }

    fn outcome(call: &Call, error: &CloudError, evidence: Evidence) -> String {
        let names = |members: &[CallMember]| {
            members
                .iter()
                .map(|member| member.id.as_str())
                .collect::<String>()
        };
        let describe = |part: Part| match part {
            Part::Repeat(call) => format!("repeat {}", names(&call.members)),
            Part::Retry(call) => format!(
                "{}{}",
                names(&call.members),
                call.tags.keys().collect::<String>()
            ),
            Part::Fail(members, cause) => format!("{} fail by {cause:?}", names(&members)),
        };
        triage(call, error, evidence)
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn only_unknown_blame_is_bisected() {
        for (members, keys, error, expected) in [
            ("abc", "12", error(ErrorKind::Denied), "ab12, c12"),
            (
                "abc",
                "12",
                error(ErrorKind::NotFound).about_resources(vec![id('b')]),
                "ac12, b fail by ThisResource",
            ),
            (
                "abc",
                "12",
                error(ErrorKind::NotFound).about_resources(vec![id('z')]),
                "ab12, c12",
            ),
            (
                "abc",
                "12",
                error(ErrorKind::Credentials),
                "abc fail by Service",
            ),
            ("abc", "12", error(ErrorKind::Throttled), "repeat abc"),
            ("abc", "12", error(ErrorKind::Busy), "repeat abc"),
            ("a", "12", error(ErrorKind::Busy), "a fail by ThisResource"),
            ("a", "12", error(ErrorKind::Denied), "a1, a2"),
            ("a", "1", error(ErrorKind::Denied), "a fail by ThisResource"),
        ] {
            assert_eq!(
                outcome(&call(members, keys, RetryMode::FirstTry), &error, NOTHING),
                expected,
                "{error:?}"
            );
        }
    }

    #[test]
    fn a_tag_is_blamed_for_a_batch_only_once_it_is_proven_guilty() {
        let with = |suspicion| Evidence {
            suspicion,
            ..NOTHING
        };
        let (batch, denied) = (
            call("abc", "1", RetryMode::FirstTry),
            error(ErrorKind::Denied),
        );
        assert_eq!(
            outcome(&batch, &denied, with(Suspicion::Suspected)),
            "ab1, c1"
        );
        assert_eq!(
            outcome(&batch, &denied, with(Suspicion::Proven)),
            "b1, ac fail by LikelyTheseTags"
        );
    }

    #[test]
    fn silence_is_first_a_transient_error_then_maybe_one_resource_and_at_last_an_outage() {
        let (silence, outage) = (
            error(ErrorKind::Unavailable),
            Evidence {
                is_outage: true,
                ..NOTHING
            },
        );
        assert_eq!(
            outcome(&call("abc", "1", RetryMode::FirstTry), &silence, NOTHING),
            "abc fail by Service"
        );
        assert_eq!(
            outcome(&call("abc", "1", RetryMode::Batched), &silence, NOTHING),
            "ab1, c1"
        );
        assert_eq!(
            outcome(&call("abc", "1", RetryMode::Batched), &silence, outage),
            "b1, ac fail by Service"
        );
    }
}
