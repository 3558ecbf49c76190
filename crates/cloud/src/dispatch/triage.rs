//! What to do with a call that failed: which parts to try again, and which have failed and by whose fault.
//! It is pure. Only a batch whose blame is unknown is bisected.

use std::sync::Arc;

use pvc_tagger_core::model::Pairs;

use super::call::{Call, Member, Origin};
use super::suspects::Suspicion;
use super::{Standing, Verdict};
use crate::{Blame, CloudError, Fault};

/// How often a throttled call is sent again before its resources back off.
const MAX_THROTTLED: u8 = 6;

/// What the budget has seen of other calls.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub is_outage: bool,
    pub suspicion: Suspicion,
    /// Any number that differs from call to call, so that every member gets to be the probe.
    pub serial: usize,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    /// The same call, at the head of its line.
    Repeat(Call),
    Retry(Call),
    Fail(Vec<Member>, Verdict),
}

pub fn triage(call: &Call, error: &CloudError, evidence: Evidence) -> Vec<Part> {
    let is_batch = call.members.len() > 1;
    if let Blame::Resources(ids) = &error.blame {
        let (named, others): (Vec<_>, Vec<_>) =
            call.members.iter().cloned().partition(|member| ids.contains(&member.id));
        if !named.is_empty() {
            let others = (!others.is_empty()).then(|| Part::Retry(call.piece(others, call.tags.clone())));
            return others.into_iter().chain([Part::Fail(named, Verdict::ThisResource)]).collect();
        }
    }
    match error.fault {
        Fault::Throttled if call.repeats < MAX_THROTTLED => repeat(call),
        _ if error.blame == Blame::Service => fail(call, Verdict::Service),
        Fault::Throttled | Fault::Credentials | Fault::Unavailable => unanswered(call, evidence),

        Fault::Busy if is_batch && call.repeats == 0 => repeat(call),
        Fault::Denied | Fault::Invalid if is_batch && evidence.suspicion == Suspicion::Proven => {
            probe(call, evidence, Verdict::LikelyTheseTags)
        }
        _ if is_batch => halves(call),

        Fault::Busy | Fault::NotFound => fail(call, Verdict::ThisResource),
        Fault::Denied | Fault::Invalid | Fault::Full if call.tags.len() > 1 => key_by_key(call),
        Fault::Denied | Fault::Invalid if evidence.suspicion != Suspicion::Clear => fail(call, Verdict::TheseTags),
        Fault::Denied | Fault::Invalid | Fault::Full => fail(call, Verdict::ThisResource),
    }
}

/// Mostly a hiccup or an outage, but one resource can also spoil every answer that it is part of.
fn unanswered(call: &Call, evidence: Evidence) -> Vec<Part> {
    let is_first_failure = call.members.iter().all(|member| member.standing == Standing::Good);
    match (&call.members[..], &call.origin) {
        (_, Origin::Piece) if evidence.is_outage => fail(call, Verdict::Service),
        ([_], Origin::Piece) => fail(call, Verdict::ThisResource),
        ([member], Origin::Requested) if member.standing == Standing::Outcast => fail(call, Verdict::ThisResource),
        ([_], _) => fail(call, Verdict::Service),
        (_, Origin::Requested) if is_first_failure => fail(call, Verdict::Service),
        _ if evidence.is_outage => probe(call, evidence, Verdict::Service),
        _ => halves(call),
    }
}

fn repeat(call: &Call) -> Vec<Part> {
    vec![Part::Repeat(Call { repeats: call.repeats + 1, ..call.clone() })]
}

fn fail(call: &Call, verdict: Verdict) -> Vec<Part> {
    vec![Part::Fail(call.members.clone(), verdict)]
}

fn halves(call: &Call) -> Vec<Part> {
    let halves = call.members.chunks(call.members.len().div_ceil(2));
    halves.map(|half| Part::Retry(call.piece(half.to_vec(), call.tags.clone()))).collect()
}

fn key_by_key(call: &Call) -> Vec<Part> {
    call.tags.iter().map(|tag| Part::Retry(call.piece(call.members.clone(), Arc::new(Pairs::from([tag]))))).collect()
}

/// The cause looks general. One member goes on alone, and its success would show that it is not.
fn probe(call: &Call, evidence: Evidence, verdict: Verdict) -> Vec<Part> {
    let mut rest = call.members.clone();
    let one = rest.remove(evidence.serial % rest.len());
    vec![Part::Retry(call.piece(vec![one], call.tags.clone())), Part::Fail(rest, verdict)]
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::{Kind, ResourceId};

    use super::super::call::{Background, Line};
    use super::*;
    use crate::Operation;

    const NOTHING: Evidence = Evidence { is_outage: false, suspicion: Suspicion::Clear, serial: 1 };

    fn id(letter: char) -> ResourceId {
        ResourceId::new(Kind::EbsVolume, &letter.to_string())
    }

    /// Each letter is a resource, and each digit a key.
    fn call(members: &str, keys: &str, standing: Standing) -> Call {
        let members = members.chars().map(|letter| Member { id: id(letter), ticket: 0, standing }).collect();
        let tags = keys.chars().map(|key| (key.to_string(), "")).collect();
        Call::new(Kind::EbsVolume, Operation::Set, members, tags, Line::Background(Background::Fresh))
    }

    fn error(fault: Fault) -> CloudError {
        CloudError::new(fault, "test", "Test", "")
    }

    fn outcome(call: &Call, error: &CloudError, evidence: Evidence) -> String {
        let names = |members: &[Member]| members.iter().map(|member| member.id.as_str()).collect::<String>();
        let describe = |part: Part| match part {
            Part::Repeat(call) => format!("repeat {}", names(&call.members)),
            Part::Retry(call) => format!("{}{}", names(&call.members), call.tags.keys().collect::<String>()),
            Part::Fail(members, verdict) => format!("{} fail by {verdict:?}", names(&members)),
        };
        triage(call, error, evidence).into_iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn only_unknown_blame_is_bisected() {
        for (members, keys, error, expected) in [
            ("abc", "12", error(Fault::Denied), "ab12, c12"),
            ("abc", "12", error(Fault::NotFound).blaming(vec![id('b')]), "ac12, b fail by ThisResource"),
            ("abc", "12", error(Fault::NotFound).blaming(vec![id('z')]), "ab12, c12"),
            ("abc", "12", error(Fault::Credentials), "abc fail by Service"),
            ("abc", "12", error(Fault::Throttled), "repeat abc"),
            ("abc", "12", error(Fault::Busy), "repeat abc"),
            ("a", "12", error(Fault::Busy), "a fail by ThisResource"),
            ("a", "12", error(Fault::Denied), "a1, a2"),
            ("a", "1", error(Fault::Denied), "a fail by ThisResource"),
        ] {
            assert_eq!(outcome(&call(members, keys, Standing::Good), &error, NOTHING), expected, "{error:?}");
        }
    }

    #[test]
    fn a_tag_is_blamed_for_a_batch_only_once_it_is_proven_guilty() {
        let with = |suspicion| Evidence { suspicion, ..NOTHING };
        let (batch, denied) = (call("abc", "1", Standing::Good), error(Fault::Denied));
        assert_eq!(outcome(&batch, &denied, with(Suspicion::Suspected)), "ab1, c1");
        assert_eq!(outcome(&batch, &denied, with(Suspicion::Proven)), "b1, ac fail by LikelyTheseTags");
    }

    #[test]
    fn silence_is_first_a_hiccup_then_maybe_one_resource_and_at_last_an_outage() {
        let (silence, outage) = (error(Fault::Unavailable), Evidence { is_outage: true, ..NOTHING });
        assert_eq!(outcome(&call("abc", "1", Standing::Good), &silence, NOTHING), "abc fail by Service");
        assert_eq!(outcome(&call("abc", "1", Standing::Unlucky), &silence, NOTHING), "ab1, c1");
        assert_eq!(outcome(&call("abc", "1", Standing::Unlucky), &silence, outage), "b1, ac fail by Service");
    }
}
