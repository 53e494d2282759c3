//! Takes back the passes for which the captures give no evidence, and leaves failures as they are.
//!
//! For example, a firewall should drop a stream, and none of its frames arrives. That proves nothing unless the stream
//! was sent. But if one frame does arrive, the firewall has failed, whatever else is in doubt.

use trafspec_ir::program::{Direction, Metric, PortId, ResultRef, Subject, Test, TrafficId};

use crate::judge::{BaselineResult, TestOutcome, Verdict};

pub(super) struct Unproven {
    pub scope: Scope,
    pub why: String,
}

pub(super) enum Scope {
    /// Every result of the trial.
    Trial,
    /// The results that would show a frame of this traffic with `to = none`, of which none was seen.
    Unseen(TrafficId),
    /// The results that count whatever reaches this port.
    ArrivalsAt(PortId),
}

impl Scope {
    fn covers(&self, result: &ResultRef) -> bool {
        let counts_arrivals = matches!(
            result.metric,
            Metric::Received | Metric::Pps(Direction::Rx) | Metric::Bps(Direction::Rx) | Metric::L2Bps(Direction::Rx)
        );
        match (self, &result.subject) {
            (Self::Trial, _) => true,
            // A device that was sent nothing has nothing to answer.
            (Self::Unseen(_), Subject::Listen(_)) => true,
            (Self::Unseen(traffic), Subject::Traffic(members)) => members.contains(traffic),
            (Self::Unseen(traffic), Subject::Step(flow, _)) => flow == traffic,
            (Self::Unseen(_), _) => counts_arrivals || result.metric == Metric::Misdirected,
            (Self::ArrivalsAt(port), Subject::Port(subject)) => counts_arrivals && subject == port,
            (Self::ArrivalsAt(port), _) => counts_arrivals && result.at == Some(*port),
        }
    }
}

/// Makes invalid each criterion that passed on a result which is unproven.
pub(super) fn take_back_passes(outcome: &mut TestOutcome, test: &Test, unproven: &[Unproven]) {
    for (result, found) in &mut outcome.for_baseline {
        if let Some(unproven) = unproven.iter().find(|unproven| unproven.scope.covers(result)) {
            *found = BaselineResult::unusable(&unproven.why);
        }
    }
    for (check, criterion) in outcome.checks.iter_mut().zip(test.criteria()) {
        let results = criterion.condition.results();
        let applies = |unproven: &&Unproven| results.iter().any(|result| unproven.scope.covers(result));
        if check.verdict == Verdict::Pass
            && let Some(unproven) = unproven.iter().find(applies)
        {
            check.verdict = Verdict::Invalid;
            check.reason = Some(unproven.why.clone());
        }
    }
}
