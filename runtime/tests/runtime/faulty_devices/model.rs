//! Works out every result from what the device wrote down, and compares the product's results and verdicts with them.
//!
//! - A criterion passes only if it is true, and there is evidence for it.
//! - It fails only if it is false, or nothing arrived that could show it to be true.
//! - If every frame can be recognised, every result is exact, and no criterion is invalid without a stated cause.

use std::collections::{HashMap, HashSet};

use trafspec_ir::program::{self, Metric, PortId, Program, TrafficId};
use trafspec_ir::units::Exact;
use trafspec_runtime::judge::{TestOutcome, Verdict};

use super::device::Delivery;
use super::spec::{CriterionKind, Spec, Subject, To, Traffic};
use crate::support::Frame;

/// A frame is late if it takes this many nanoseconds longer than on a sound device.
pub const SLACK: u64 = 10_000;

#[derive(Clone, Debug, Default)]
struct Counts {
    /// This many copies should arrive.
    due: u64,
    received: u64,
    duplicates: u64,
    reordered: u64,
    misdirected: u64,
    corrupted: u64,
    fragmented: u64,
    altered: u64,
    altered_copies: u64,
    greatest_latency: u64,
    /// This many frames arrived, in whatever state.
    arrived: u64,
    /// Some step, class or copy should have arrived, and none of it was received.
    is_partly_silent: bool,
    /// Of some step, class or copy, one frame was received and others were lost.
    has_lone_frame: bool,
    is_translated: bool,
}

impl Counts {
    fn lost(&self) -> u64 {
        self.due - self.received
    }
}

pub struct Model<'a> {
    spec: &'a Spec,
    sent: &'a [(PortId, Frame)],
    deliveries: &'a [Delivery],
}

impl<'a> Model<'a> {
    pub fn new(spec: &'a Spec, sent: &'a [(PortId, Frame)], deliveries: &'a [Delivery]) -> Self {
        Self { spec, sent, deliveries }
    }

    fn is_ef(&self, traffic: usize, index: u64) -> bool {
        self.spec.traffic[traffic].has_classes && index % 2 == 1
    }

    fn covers(&self, subject: Subject, traffic: usize, index: u64) -> bool {
        match subject {
            Subject::Traffic(number) => number == traffic,
            Subject::ClassEf => self.is_ef(traffic, index),
            Subject::Port(_) => true,
        }
    }

    /// With `to = any(…)`, a frame counts once on whichever port it arrives.
    fn copy(&self, traffic: usize, port: PortId) -> Option<PortId> {
        (self.spec.traffic[traffic].to != To::Any).then_some(port)
    }

    fn counts(&self, subject: Subject) -> Counts {
        let mut counts = Counts::default();
        let mut awaited = HashSet::new();
        for (_, frame) in self.sent {
            let (traffic, step) = self.spec.origin(frame);
            let index = frame.departure.index;
            if self.covers(subject, traffic, index) {
                let ports = self.spec.destinations(traffic, step);
                awaited.extend(ports.iter().map(|&port| (traffic, step, index, self.copy(traffic, port))));
            }
        }
        let part = |&(traffic, step, index, copy): &_| (traffic, step, self.is_ef(traffic, index), copy);
        let mut silent: HashSet<_> = awaited.iter().map(part).collect();
        counts.due = awaited.len() as u64;

        let mut received_of = HashMap::new();
        let mut next_expected = HashMap::new();
        for delivery in self.deliveries {
            let &Delivery { traffic, step, index, port, .. } = delivery;
            if !self.covers(subject, traffic, index) || matches!(subject, Subject::Port(asked) if asked != port) {
                continue;
            }
            let sent = &self.spec.traffic[traffic];
            let frame = (traffic, step, index, self.copy(traffic, port));
            counts.arrived += 1;
            counts.fragmented +=
                u64::from(delivery.is_fragmented && self.spec.destinations(traffic, step).contains(&port));
            if !self.spec.destinations(traffic, step).contains(&port) {
                counts.misdirected += 1;
            } else if delivery.is_damaged {
                counts.corrupted += 1;
            } else if delivery.is_translated && sent.is_known_by_content() {
                // Such a frame is documented as foreign, and so as lost.
            } else if awaited.remove(&frame) {
                let next = next_expected.entry((traffic, step, port)).or_insert(0);
                counts.received += 1;
                counts.reordered += u64::from(index < *next);
                counts.altered += u64::from(delivery.has_lower_ttl && sent.checks_ttl);
                counts.greatest_latency = counts.greatest_latency.max(delivery.latency);
                counts.is_translated |= delivery.is_translated;
                *next = (index + 1).max(*next);
                silent.remove(&part(&frame));
                *received_of.entry(part(&frame)).or_insert(0) += 1;
            } else {
                counts.duplicates += 1;
                counts.altered_copies += u64::from(delivery.has_lower_ttl && sent.checks_ttl);
            }
        }
        // The losses among a flow's identical steps are all put on the last of them, which may then seem silent.
        let has_identical_steps = |traffic: &Traffic| traffic.is_flow() && traffic.has_identical_frames;
        let may_seem_silent = awaited.iter().any(|&(traffic, ..)| has_identical_steps(&self.spec.traffic[traffic]));
        counts.is_partly_silent = may_seem_silent || !silent.is_empty();
        counts.has_lone_frame = awaited.iter().any(|frame| received_of.get(&part(frame)) == Some(&1));
        counts
    }

    /// `sees_everything` is false for captures that do not show what was sent.
    pub fn check(&self, program: &Program, outcome: &TestOutcome, sees_everything: bool) -> Result<(), String> {
        if outcome.checks.len() != self.spec.criteria.len() {
            return Err(format!("the test did not run: {:?}", outcome.problems));
        }
        let is_decidable = sees_everything && self.deliveries.iter().all(|delivery| delivery.is_recognisable);
        for (&(subject, question), check) in self.spec.criteria.iter().zip(&outcome.checks) {
            let counts = self.counts(subject);
            let holds = self.holds(question, &counts);
            let needs_frames = matches!(
                question,
                CriterionKind::NoDuplicates
                    | CriterionKind::NoneReordered
                    | CriterionKind::NoneCorrupted
                    | CriterionKind::NoneFragmented
                    | CriterionKind::NoneAltered
                    | CriterionKind::NoneLate
            );
            let too_few_for_order =
                question == CriterionKind::NoneReordered && (counts.received < 2 || counts.has_lone_frame);
            // A corrupted frame has still shown whether it came in one piece.
            let frames_seen =
                counts.received + if question == CriterionKind::NoneFragmented { counts.corrupted } else { 0 };
            let is_right = match check.verdict {
                Verdict::Pass => holds && !(needs_frames && frames_seen == 0),
                Verdict::Fail => !holds || (needs_frames && (counts.is_partly_silent || too_few_for_order)),
                _ => check.reason.is_some() && (!is_decidable || self.may_be_invalid(subject, question, &counts)),
            };
            if !is_right {
                return Err(format!("`{}` is {:?} ({:?}) with {counts:?}", check.source, check.verdict, check.reason));
            }
        }
        if is_decidable { self.check_results(program, outcome) } else { Ok(()) }
    }

    fn holds(&self, question: CriterionKind, counts: &Counts) -> bool {
        match question {
            CriterionKind::NoneLost | CriterionKind::AllReceived => counts.lost() == 0,
            CriterionKind::NoneReceived => counts.arrived == 0,
            CriterionKind::NoDuplicates => counts.duplicates == 0,
            CriterionKind::NoneReordered => counts.reordered == 0,
            CriterionKind::NoneMisdirected => counts.misdirected == 0,
            CriterionKind::NoneCorrupted => counts.corrupted == 0,
            CriterionKind::NoneFragmented => counts.fragmented == 0,
            CriterionKind::NoneAltered => counts.altered + counts.altered_copies == 0,
            CriterionKind::NoneLate => counts.greatest_latency <= self.spec.latency + SLACK,
            CriterionKind::AllCompleted => counts.lost() == 0 && !counts.is_translated,
        }
    }

    /// Returns whether the device has disturbed identical frames, of which only time tells which is which.
    fn is_muddled(&self, number: usize, counts: &Counts) -> bool {
        let is_uneven = self.deliveries.iter().any(|it| it.traffic == number && it.latency > self.spec.latency);
        self.spec.traffic[number].has_identical_frames && (is_uneven || counts.duplicates > 0)
    }

    /// These are the documented limits of what can be told, though every frame was recognised.
    fn may_be_invalid(&self, subject: Subject, question: CriterionKind, counts: &Counts) -> bool {
        if question == CriterionKind::NoneAltered && counts.altered_copies > 0 {
            return true;
        }
        if question == CriterionKind::NoDuplicates && counts.fragmented > 0 && counts.corrupted > counts.lost() {
            return true;
        }
        match subject {
            Subject::Traffic(number) => match question {
                CriterionKind::AllCompleted if counts.is_translated => true,
                CriterionKind::NoneCorrupted | CriterionKind::NoneFragmented => {
                    self.spec.traffic[number].is_known_by_content() && counts.lost() > counts.corrupted
                        || self.is_muddled(number, counts)
                }
                CriterionKind::NoneMisdirected | CriterionKind::NoneReceived => false,
                _ => self.is_muddled(number, counts),
            },
            // A frame without its signature may have been of either class.
            Subject::ClassEf => question != CriterionKind::NoneLost && self.deliveries.iter().any(|it| it.is_damaged),
            Subject::Port(_) => false,
        }
    }

    fn check_results(&self, program: &Program, outcome: &TestOutcome) -> Result<(), String> {
        for (number, traffic) in self.spec.traffic.iter().enumerate() {
            let counts = self.counts(Subject::Traffic(number));
            let mut expected = vec![("misdirected", counts.misdirected), ("corrupted", counts.corrupted)];
            expected.push(("fragmented", counts.fragmented));
            if !self.is_muddled(number, &counts) {
                expected.extend([
                    ("received", counts.received),
                    ("lost", counts.lost()),
                    ("duplicates", counts.duplicates),
                ]);
                expected.push(("altered", counts.altered));
            }
            if !traffic.has_identical_frames {
                expected.extend([("reordered", counts.reordered), ("latency.max", counts.greatest_latency)]);
                expected.push(("completed", self.completed(number)));
            }
            let name = format!("t{number}");
            let id = TrafficId(program.traffic.iter().position(|declared| declared.name == name).unwrap());
            let summary = outcome.trials[0].results.summary(&program::Subject::Traffic(vec![id]), None);
            for (result, value) in expected {
                // Whether a result may be unmeasured has been checked with its criterion.
                let Some(measured) = summary.get(Metric::from_name(result).unwrap()).value() else { continue };
                let per_unit = if result == "latency.max" { 1_000_000_000u64 } else { 1 };
                if measured.value * per_unit.into() != Exact::from(value) {
                    return Err(format!("`{name}.{result}` is {measured}, and should be {value}"));
                }
            }
        }
        Ok(())
    }

    /// Returns how many conversations had every step arrive whole where it should.
    fn completed(&self, number: usize) -> u64 {
        let mut steps_arrived: HashMap<u64, HashSet<usize>> = HashMap::new();
        for delivery in self.deliveries.iter().filter(|it| it.traffic == number && !it.is_damaged) {
            if self.spec.destinations(number, delivery.step).contains(&delivery.port) {
                steps_arrived.entry(delivery.index).or_default().insert(delivery.step);
            }
        }
        steps_arrived.values().filter(|steps| steps.len() == self.spec.traffic[number].steps.len()).count() as u64
    }
}
