//! What the counts of a flow's steps do not show: that the tester sent them out of order, or that they were reset.

use trafspec_ir::frames::first_early_answer;
use trafspec_ir::trial::{StreamId, Trial};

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
            let mut undelivered = 0;
            for (id, stream) in trial.numbered().filter(|(_, stream)| traffic.contains(&stream.traffic)) {
                let is_denied = stream.to.ports().is_empty();
                undelivered += if is_denied { stream.count } else { self.streams[id.index()].lost() };
                if stream.step.is_some() && !is_denied {
                    steps.push(id);
                }
            }
            let frames = heard.saturating_sub(RESETS_FOR_A_LOST_STEP * undelivered);
            if frames > 0 && !steps.is_empty() {
                self.uncertain.push(Uncertainty { port: None, doubt: Doubt::Reset, streams: steps, frames });
            }
        }
    }
}
