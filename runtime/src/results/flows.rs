//! What the counts of a flow's steps do not show: that the tester sent them out of order, or that they were reset.

use std::collections::HashMap;

use trafspec_ir::frames::{Endpoints, first_early_answer};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::values::Values;

use super::{Doubt, Remark, TrialResults, Uncertainty};

/// A device that refuses a segment may reset both hosts.
const RESETS_FOR_A_LOST_STEP: u64 = 2;

impl TrialResults {
    /// A device that keeps state is right to drop an answer that comes before its request.
    pub(crate) fn allow_for_early_answers(&mut self, trial: &Trial) {
        let lossy_steps = self.streams.iter().filter(|stream| stream.lost() > 0).flat_map(|stream| &stream.step);
        // A first step answers nothing, so a device that loses one is at fault in any case.
        let has_lost_only_later_steps = lossy_steps.map(|step| step.number).min().is_some_and(|number| number > 0);
        if has_lost_only_later_steps && let Some(answer) = first_early_answer(trial) {
            self.tester.add(Remark::AnswerBeforeRequest { step: trial.stream(answer).name.clone() });
        }
    }

    /// The steps go on after the device's own RST or FIN, where a host would have given the conversation up.
    pub(crate) fn allow_for_resets(&mut self, trial: &Trial) {
        for (traffic, heard) in &self.clues.device.closings {
            let mut steps: Vec<StreamId> = Vec::new();
            let mut unexplained = heard.by_tuple.clone();
            let mut excused = 0;
            for (id, stream) in trial.numbered().filter(|(_, stream)| traffic.contains(&stream.traffic)) {
                if stream.to.ports().is_empty() {
                    excused += take_refusals(stream, &mut unexplained);
                    continue;
                }
                excused += RESETS_FOR_A_LOST_STEP * self.streams[id.index()].lost();
                if stream.step.is_some() {
                    steps.push(id);
                }
            }
            let frames = heard.segments.saturating_sub(excused);
            if frames > 0 && !steps.is_empty() {
                self.uncertain.push(Uncertainty { port: None, doubt: Doubt::Reset, streams: steps, frames });
            }
        }
    }
}

/// Takes from `resets` those that answer a frame of a denied stream, and returns their number.
///
/// A denied stream's ports often lie between those of a flow, so only the very tuple that it sent excuses a reset.
fn take_refusals(denied: &Stream, resets: &mut HashMap<Endpoints, u64>) -> u64 {
    if denied.replay.is_some() {
        // The tuples of a replay are not kept.
        return RESETS_FOR_A_LOST_STEP * denied.count;
    }
    let Some(tuple) = denied.tuple() else { return 0 };
    let fields = tuple.fields.map(Values::new);
    let shuffle = denied.shuffled_order();
    let mut refusals = 0;
    for index in 0..denied.count {
        let sent = Endpoints::planned(&fields, index, shuffle.at(index));
        if let Some(segments) = resets.get_mut(&sent) {
            let taken = RESETS_FOR_A_LOST_STEP.min(*segments);
            *segments -= taken;
            refusals += taken;
        }
    }
    refusals
}
