//! Whether one trial of a procedure passed, failed or shows nothing.

use trafspec_ir::program::{Metric, ResultRef, Subject, TrafficId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Quantity};

use super::{Session, TrialRequest};
use crate::procedures::TrialEnd;
use crate::results::{Reading, Summary, TrialResults};

/// The counts of frames that arrived and are not received.
pub(super) const STRAYS: [Metric; 3] = [Metric::Misdirected, Metric::Corrupted, Metric::Duplicates];

pub(super) const UNSEEN_LEAK: &str = "a leak of the `background` with `to = none` would not be seen";

pub(in crate::procedures) struct JudgedTrial {
    pub end: TrialEnd,
    /// These two count conversations, if the procedure is of flows.
    pub sent: u64,
    pub lost: u64,
    pub(super) excess_loss: Exact,
    pub(super) received: u64,
}

impl Session<'_, '_> {
    /// How a trial that has been run meets a request.
    pub fn judge(&self, trial: &Trial, results: &TrialResults, request: TrialRequest<'_>) -> JudgedTrial {
        let summary = results.summary(&self.subject(request.member), None);
        let (sent, lost) = self.sent_and_lost(&summary);
        let excess_loss = Exact::from(lost) - request.allowed_loss * sent.into();
        let mut end = match uncleanness(results) {
            Some(what) => TrialEnd::Unclean(what),
            None if excess_loss.is_positive() && results.has_only_few_unmarked() => TrialEnd::Lossy,
            None if excess_loss.is_positive() => match results.possible_strays(&self.subject(request.member), None) {
                // What seems lost may have got through in disguise, so the trial shows no limit of the device.
                Some((frames, _)) if Exact::from(frames) >= excess_loss && !results.tester.has_doubts() => {
                    TrialEnd::Unclean(format!("{} in doubt", Quantity::number(frames)))
                }
                _ => TrialEnd::Lossy,
            },
            None => TrialEnd::Passed,
        };
        if let Some(why) = self.invalidity(trial, results, &summary, request, &end) {
            end = TrialEnd::Invalid(why);
        }
        JudgedTrial { end, sent, lost, excess_loss, received: count(&summary, Metric::Received) }
    }

    /// The background with `to = none`, if this is a search. It takes a trial for clean if it counts no leak of that.
    pub(super) fn denied_in_search(&self) -> Option<Subject> {
        // `latency` and `frame_loss` report the counts themselves, so only criteria on `misdirected` depend on them.
        if self.measure.procedure.reports_its_trials() {
            return None;
        }
        let is_denied = |id: &TrafficId| self.program.traffic(*id).to.value.ports().is_empty();
        let denied: Vec<TrafficId> = self.measure.background.iter().copied().filter(is_denied).collect();
        if denied.is_empty() { None } else { Some(Subject::Traffic(denied)) }
    }

    /// Damaged frames that were counted for denied traffic may be another stream's.
    pub(super) fn has_surely_leaked(&self, results: &TrialResults, denied: Subject) -> bool {
        let summary = results.summary(&denied, None);
        let measured = Quantity::number(count(&summary, Metric::Misdirected));
        let limits = results.limits(&self.result(denied, Metric::Misdirected), measured, &summary);
        limits.map_or(measured, |([least, _], _)| least).value.is_positive()
    }

    fn result(&self, subject: Subject, metric: Metric) -> ResultRef {
        ResultRef {
            baseline: false,
            step: self.outcome.step,
            load: None,
            subject,
            at: None,
            selectors: Default::default(),
            metric,
            text: String::new(),
            span: self.test.span,
        }
    }

    /// The members that lost more than is allowed, each with its loss.
    pub fn losses_beyond(&self, allowed_loss: Exact, results: &TrialResults) -> Vec<(usize, Exact)> {
        let mut losses = Vec::new();
        for member in 0..self.measure.traffic.len() {
            let (sent, lost) = self.sent_and_lost(&results.summary(&self.subject(Some(member)), None));
            let loss = Exact::from(lost) / sent.max(1).into();
            if loss > allowed_loss {
                losses.push((member, loss));
            }
        }
        losses
    }

    /// For flows these are the conversations that were begun, and those that were not completed.
    fn sent_and_lost(&self, summary: &Summary) -> (u64, u64) {
        if self.measure.procedure.is_of_flows() {
            let started = count(summary, Metric::Started);
            return (started, started.saturating_sub(count(summary, Metric::Completed)));
        }
        (count(summary, Metric::Sent), count(summary, Metric::Lost))
    }

    /// Why nothing can be concluded from a trial that ended so.
    fn invalidity(
        &self,
        trial: &Trial,
        results: &TrialResults,
        summary: &Summary,
        request: TrialRequest<'_>,
        end: &TrialEnd,
    ) -> Option<String> {
        if let Some(fault) = results.tester.faults().next() {
            return Some(fault.to_string());
        }
        // A tester that is late, or drops frames, can cause a loss. It cannot cause a pass or an unclean trial.
        if *end == TrialEnd::Lossy
            && let Some(doubt) = results.tester.doubts().next()
        {
            return Some(doubt.to_string());
        }
        let counted = if self.measure.procedure.is_of_flows() { Metric::Completed } else { Metric::Lost };
        if let Reading::Unmeasured(why) = summary.get(counted) {
            return Some(why);
        }
        // `latency` and `frame_loss` report the loss and the delay of any trial, which stretched bursts lower.
        let keeps_figures = self.measure.procedure.reports_its_trials();
        if *end != TrialEnd::Passed {
            return results.tester.eased_load().filter(|_| keeps_figures);
        }
        if let Some(denied) = self.denied_in_search()
            && let Reading::Unmeasured(why) = results.summary(&denied, None).get(Metric::Misdirected)
        {
            return Some(format!("{UNSEEN_LEAK}: {why}"));
        }
        if let Some(why) = results.tester.eased_load() {
            return Some(why);
        }
        self.doubt_of_pass(results, summary, request).or_else(|| (request.flaw)(trial, results))
    }

    /// Why a trial that passed would not have, if the frames in doubt were what they may be.
    fn doubt_of_pass(&self, results: &TrialResults, summary: &Summary, request: TrialRequest<'_>) -> Option<String> {
        // A tester that counts a device's spanning tree among the unknown frames could otherwise pass no trial.
        let watched = if results.has_only_few_unmarked() { self.denied_in_search() } else { Some(Subject::All) };
        if let Some(subject) = watched
            && let Some((_, why)) = STRAYS.into_iter().find_map(|it| self.worse_by(results, subject.clone(), it))
        {
            return Some(why);
        }
        let counted = if self.measure.procedure.is_of_flows() { Metric::Completed } else { Metric::Lost };
        let (more_lost, why) = self.worse_by(results, self.subject(request.member), counted)?;
        let (sent, lost) = self.sent_and_lost(summary);
        (Exact::from(lost) + more_lost > request.allowed_loss * sent.into()).then_some(why)
    }

    /// How much worse a result may be because of frames in doubt, and why. `None` means that it is no worse.
    pub(super) fn worse_by(&self, results: &TrialResults, subject: Subject, metric: Metric) -> Option<(Exact, String)> {
        if results.uncertain.is_empty() {
            return None;
        }
        // Frames in doubt are the very reason why `corrupted` may be unmeasured, so they must still be weighed.
        let summary = results.summary(&subject, None);
        let measured = Quantity::new(count_exactly(&summary, metric), metric.unit());
        let ([least, most], why) = results.limits(&self.result(subject, metric), measured, &summary)?;
        let amount =
            if metric == Metric::Completed { measured.value - least.value } else { most.value - measured.value };
        amount.is_positive().then(|| (amount, why.to_owned()))
    }
}

/// A count that is not measured is taken as 0.
fn count(summary: &Summary, metric: Metric) -> u64 {
    count_exactly(summary, metric).floor_u64()
}

fn count_exactly(summary: &Summary, metric: Metric) -> Exact {
    summary.get(metric).value().map_or(Exact::ZERO, |count| count.value)
}

/// The frames that arrived and should not have, or not as they did, in words. `None` means that the trial is clean.
///
/// Every stream of the trial counts, so a firewall that lets denied `background` through under load does not pass.
fn uncleanness(results: &TrialResults) -> Option<String> {
    let summary = results.summary(&Subject::All, None);
    let mut kinds = Vec::from_iter(summary.describe_strays());
    // The result for all is not measured as soon as that of one stream is not.
    let altered: u64 = results.streams.iter().map(|stream| stream.total(|tally| tally.altered)).sum();
    if altered > 0 {
        kinds.push(format!("{} altered", Quantity::number(altered)));
    }
    if kinds.is_empty() { None } else { Some(kinds.join(", ")) }
}
