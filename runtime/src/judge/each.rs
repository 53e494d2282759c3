//! Judges a criterion for each part of its `.each`, and works out `min`, `max`, `sum` and `len` of the parts.
//!
//! A part is observed, judged and forgotten before the next, so that a million of them take little memory.

use std::collections::BTreeMap;

use trafspec_ir::program::{Destination, Expr, FieldRef, Metric, Operator, PortId, ResultRef};
use trafspec_ir::units::{Exact, Quantity};

use super::estimate::Estimate;
use super::evaluate::{Evaluated, Evaluator, Undecided, apply};
use super::observations::{Observation, Observations};
use super::outcome::{PartVerdict, PartVerdicts};
use super::{TestOutcome, Verdict, decide, explain};
use crate::results::{PartCounts, PartList, Reading, port_asked_about};

/// This many parts are kept for the reports.
const WORST_KEPT: usize = 10;

/// A function of all parts, such as `max(s.each(ipv4.dst).lost)`, with its value.
pub(super) struct Reduced<'a> {
    pub expr: &'a Expr,
    /// The second is its value if frames in doubt are taken for strays.
    pub values: [Result<Evaluated, Undecided>; 2],
    /// For `min` and `max`, this names the part that gave the value.
    pub reading: Option<(String, Reading)>,
}

/// Returns the values of a part as a spec would write them, as in `ipv4.dst 198.19.7.1, udp.src 5`.
fn part_label(fields: &[FieldRef], key: &[u128]) -> String {
    let values: Vec<String> =
        fields.iter().zip(key).map(|(field, &value)| format!("{field} {}", field.show(value))).collect();
    values.join(", ")
}

/// The results of an expression that have a value for each part, and their parts, paired by value.
struct Paired<'a> {
    observations: &'a Observations<'a>,
    fields: &'a [FieldRef],
    /// Each result has the position of its parts in `lists`, which results with the same selectors share.
    results: Vec<(&'a ResultRef, usize)>,
    lists: Vec<PartList<'a>>,
}

impl<'a> Paired<'a> {
    fn new(expr: &'a Expr, observations: &'a Observations<'a>, outcome: &'a TestOutcome) -> Result<Self, Undecided> {
        let by_part = expr.results_by_part();
        let Some(first) = by_part.first().copied() else {
            return Err(Undecided::invalid("it has no parts".to_owned()));
        };
        let mut paired = Self { observations, fields: &first.selectors.each, results: Vec::new(), lists: Vec::new() };
        for result in by_part {
            let refuse = |why: &str| Err(Undecided::invalid(format!("`{}`: {why}", result.text)));
            let has_same_parts = |other: &ResultRef| {
                (other.step, &other.subject, &other.selectors) == (result.step, &result.subject, &result.selectors)
            };
            if let Some(&(_, list)) = paired.results.iter().find(|(other, _)| has_same_parts(other)) {
                paired.results.push((result, list));
                continue;
            }
            let Some(trial) = outcome.trial(result.step) else { return refuse("the step that gives it was not run") };
            let list = trial.results.parts(&result.subject, &result.selectors_with_class(), paired.fields);
            if let Some(why) = &list.unmeasured {
                return refuse(why);
            }
            if list.keys(None).next().is_none() {
                return refuse("none of these frames was sent");
            }
            paired.results.push((result, paired.lists.len()));
            paired.lists.push(list);
        }
        Ok(paired)
    }

    /// Returns every value that any of the results has a part for, in rising order.
    fn keys(&self) -> Vec<&[u128]> {
        let mut asked: Vec<(usize, Option<PortId>)> = Vec::new();
        for &(result, list) in &self.results {
            // A frame is misdirected on just the ports that it is not sent to.
            let is_of_strays = result.metric == Metric::Misdirected;
            asked.push((list, if is_of_strays { None } else { port_asked_about(&result.subject, result.at) }));
        }
        asked.sort_unstable();
        asked.dedup();
        let mut keys: Vec<&[u128]> = Vec::new();
        for (list, sent_to) in asked {
            keys.extend(self.lists[list].keys(sent_to));
            keys.sort();
            keys.dedup();
        }
        keys
    }

    fn counts(&self, key: &[u128]) -> Vec<Vec<PartCounts<'a>>> {
        self.lists.iter().map(|list| list.counts(key)).collect()
    }

    fn observe(&self, counts: &[Vec<PartCounts<'a>>]) -> Vec<(&'a ResultRef, Observation)> {
        // Results with the same parts and the same port share one summary.
        let mut summaries = BTreeMap::new();
        let mut observed = Vec::new();
        for &(result, list) in &self.results {
            let parts = &self.lists[list];
            let port = port_asked_about(&result.subject, result.at);
            let summary = summaries.entry((list, port)).or_insert_with(|| parts.summary(&counts[list], port));
            observed.push((result, self.observations.observe_part(result, parts.results, summary.as_ref())));
        }
        observed
    }

    /// Works something out for each part in turn, and gives it to `take`. A part that has the same counts as the one
    /// before it gets the same answer without the work.
    fn for_each<'s, T>(
        &'s self,
        reduced: &[Reduced<'_>],
        work_out: impl Fn(Evaluator<'_>) -> T,
        mut take: impl FnMut(&'s [u128], &T),
    ) {
        let are_alike = |one: &Vec<PartCounts<'a>>, other: &Vec<PartCounts<'a>>| {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one.is_like(other))
        };
        let mut last: Option<(Vec<Vec<PartCounts<'a>>>, T)> = None;
        for key in self.keys() {
            let counts = self.counts(key);
            last.take_if(|(before, _)| !before.iter().zip(&counts).all(|(one, other)| are_alike(one, other)));
            let (_, answer) = last.get_or_insert_with(|| {
                let observed = self.observe(&counts);
                let answer = work_out(Evaluator::new(self.observations).with_parts(&observed, reduced));
                (counts, answer)
            });
            take(key, answer);
        }
    }
}

/// Says why a condition on parts would hold on any device that forwards, if it would.
pub(super) fn why_untested(condition: &Expr, outcome: &TestOutcome) -> Option<String> {
    let results = condition.results();
    let reads_like_arrivals = |result: &&ResultRef| result.at.is_some() || !result.selectors.arrived.is_empty();
    if only_counts_parts(condition) && results.iter().any(reads_like_arrivals) {
        return Some("`len` counts the values that are sent, whatever arrives; use `distinct` for those".to_owned());
    }
    let result = results.into_iter().find(|result| needs_two_frames_and_has_one(result, outcome))?;
    Some(format!("`{}`: every part sent only one frame; send for longer, or send fewer parts", result.text))
}

fn only_counts_parts(expr: &Expr) -> bool {
    match expr {
        Expr::Value(_) | Expr::Apply(Operator::CountOfParts, _) => true,
        Expr::Result(_) => false,
        Expr::Apply(_, operands) => operands.iter().all(only_counts_parts),
    }
}

/// One frame is in no order, and takes one path through any balancer.
fn needs_two_frames_and_has_one(result: &ResultRef, outcome: &TestOutcome) -> bool {
    if result.selectors.each.is_empty() || !matches!(result.metric, Metric::Reordered | Metric::Ports) {
        return false;
    }
    let Some(trial) = outcome.trial(result.step) else { return false };
    let list = trial.results.parts(&result.subject, &result.selectors_with_class(), &result.selectors.each);
    list.keys(None).all(|key| {
        let counts = list.counts(key);
        let has_choice = counts.iter().all(|part| matches!(part.stream.to, Destination::Any(_)));
        counts.iter().map(|part| part.sent.frames).sum::<u64>() <= 1 && (has_choice || result.metric != Metric::Ports)
    })
}

/// Works out every function of all parts in an expression, the innermost first.
pub(super) fn reduce<'a>(
    expr: &'a Expr,
    observations: &Observations<'_>,
    outcome: &TestOutcome,
    reduced: &mut Vec<Reduced<'a>>,
) {
    let Expr::Apply(operator, operands) = expr else { return };
    for operand in operands {
        reduce(operand, observations, outcome, reduced);
    }
    let (Some(joiner), [operand]) = (operator.over_parts(), &operands[..]) else { return };
    let paired = match Paired::new(operand, observations, outcome) {
        Ok(paired) => paired,
        Err(why) => return reduced.push(Reduced { expr, values: [Err(why.clone()), Err(why)], reading: None }),
    };
    if *operator == Operator::CountOfParts {
        let count = Ok(Evaluated::Number(Box::new(Estimate::exact(Quantity::number(paired.keys().len())))));
        return reduced.push(Reduced { expr, values: [count.clone(), count], reading: None });
    }

    let mut totals: [Option<Result<Evaluated, Undecided>>; 2] = [None, None];
    let mut extreme: Option<(&[u128], Quantity)> = None;
    let work_out = |evaluator: Evaluator<'_>| {
        let evaluator = evaluator.within_function();
        [evaluator.evaluate(operand), evaluator.assuming_worst().evaluate(operand)]
    };
    paired.for_each(reduced, work_out, |key, values| {
        if let Ok(Evaluated::Number(estimate)) = &values[0] {
            let value = estimate.measured;
            let beats = |best: Quantity| {
                if joiner == Operator::Min { value.value < best.value } else { value.value > best.value }
            };
            if joiner != Operator::Add && extreme.is_none_or(|(_, best)| beats(best)) {
                extreme = Some((key, value));
            }
        }
        for (total, value) in totals.iter_mut().zip(values) {
            let value = value.clone().map_err(|undecided| {
                let reason = format!("for {}, {}", part_label(paired.fields, key), undecided.reason);
                Undecided { reason, ..undecided }
            });
            *total = Some(match total.take() {
                Some(so_far) => apply(joiner, vec![so_far, value], true),
                None => value,
            });
        }
    });
    let name = |key| match operand {
        Expr::Result(result) => format!("{} for {}", result.text, part_label(paired.fields, key)),
        _ => format!("the value for {}", part_label(paired.fields, key)),
    };
    let reading = extreme.map(|(key, value)| (name(key), Reading::of_criterion(value)));
    let values = totals.map(|total| total.unwrap_or_else(|| Err(Undecided::invalid("it has no parts".to_owned()))));
    reduced.push(Reduced { expr, values, reading });
}

/// A criterion that was judged for each part, as its worst part shows it.
pub(super) struct Judged {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub comparison: explain::Comparison,
    pub readings: Vec<(String, Reading)>,
    pub parts: Option<PartVerdicts>,
}

impl Judged {
    pub fn invalid() -> Self {
        let comparison = explain::Comparison::default();
        Self { verdict: Verdict::Invalid, reason: None, comparison, readings: Vec::new(), parts: None }
    }
}

/// Orders the parts from the best to the worst: by verdict, and then by how near to failing or how far beyond it they
/// are. A part that has no value is worse than any that has.
type Badness = (Verdict, bool, Exact);

fn badness(evaluator: Evaluator<'_>, condition: &Expr) -> Badness {
    let (verdict, _) = decide(evaluator, condition);
    match explain::distance_from_bound(&evaluator, condition) {
        None => (verdict, true, Exact::ZERO),
        Some(distance) if verdict == Verdict::Fail => (verdict, false, distance),
        Some(distance) => (verdict, false, -distance),
    }
}

/// The condition must hold for every part. One that fails fails it, whatever else is in doubt.
pub(super) fn judge_each_part(
    condition: &Expr,
    observations: &Observations<'_>,
    outcome: &TestOutcome,
    reduced: &[Reduced<'_>],
) -> Judged {
    let mut judged = Judged::invalid();
    let paired = match Paired::new(condition, observations, outcome) {
        Ok(paired) => paired,
        Err(undecided) => return Judged { reason: Some(undecided.reason), ..judged },
    };
    let fields = paired.fields.iter().map(FieldRef::to_string).collect();
    let mut parts = PartVerdicts { fields, count: 0, failed: 0, invalid: 0, worst: Vec::new() };
    let mut worst: Vec<(Badness, &[u128])> = Vec::new();
    let work_out = |evaluator: Evaluator<'_>| badness(evaluator, condition);
    paired.for_each(reduced, work_out, |key, &badness| {
        parts.count += 1;
        parts.failed += u64::from(badness.0 == Verdict::Fail);
        parts.invalid += u64::from(badness.0 == Verdict::Invalid);
        if worst.get(WORST_KEPT - 1).is_none_or(|(least_bad, _)| badness > *least_bad) {
            worst.insert(worst.partition_point(|(other, _)| *other >= badness), (badness, key));
            worst.truncate(WORST_KEPT);
        }
    });

    for (_, key) in worst {
        let observed = paired.observe(&paired.counts(key));
        let evaluator = Evaluator::new(observations).with_parts(&observed, reduced);
        let (verdict, reason) = decide(evaluator, condition);
        let comparison = explain::deciding_comparison(&evaluator, condition, verdict).unwrap_or_default();
        parts.worst.push(PartVerdict {
            values: paired.fields.iter().zip(key).map(|(field, &value)| field.show(value)).collect(),
            verdict,
            observed: comparison.observed,
            observed_text: comparison.observed_text.clone(),
            reason: reason.clone(),
        });
        if parts.worst.len() == 1 {
            let readings = observed.iter().map(|(result, observation)| (result.text.clone(), observation.reading()));
            judged = Judged { verdict, reason, comparison, readings: readings.collect(), parts: None };
        }
    }
    Judged { parts: Some(parts), ..judged }
}
