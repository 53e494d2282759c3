//! What the answers of a trial leave in doubt, so that it cannot become a verdict.

use trafspec_ir::program::Need;
use trafspec_ir::trial::StreamId;

use super::AnswerMatcher;
use crate::results::{Doubt, NonAnswers, StreamResults, Tally, Uncertainty};

const FROM_OTHERS: &str = "replies came from other addresses or ports than the requests went to, as they do for a \
                           broadcast; count those with a `listen`";

impl AnswerMatcher<'_> {
    /// Adds the doubts to a trial's results, and returns what came instead of answers.
    pub fn finish(self, streams: &mut [StreamResults], uncertain: &mut Vec<Uncertainty>) -> NonAnswers {
        for ((id, host), stream) in (0..=u16::MAX).map(StreamId).zip(&self.hosts).zip(streams) {
            let Some(host) = host else { continue };
            let duplicates = stream.total(|tally| tally.duplicates);
            let too_late = host.maybe_late.min(host.forgotten_unanswered.unwrap_or(0));
            for (doubt, frames) in [(Doubt::RepeatedRequests, host.in_doubt), (Doubt::ForgottenRequests, too_late)] {
                if frames > 0 {
                    for need in [Need::Timestamps, Need::Order, Need::Parts] {
                        stream.mark_unmeasured(need, doubt.reason());
                    }
                    uncertain.push(Uncertainty { port: None, doubt, streams: vec![id], frames });
                }
            }
            if host.from_others > 0 && stream.total(Tally::received) == 0 {
                let frames = host.from_others;
                let doubt = if stream.to.copies() == 0 { Doubt::Resembles } else { Doubt::NeverForwarded(FROM_OTHERS) };
                uncertain.push(Uncertainty { port: None, doubt, streams: vec![id], frames });
            }
            // A search reads the counts without their limits, and must not take such a trial for a clean one.
            if host.in_doubt > 0 && stream.lost() == 0 && duplicates == 0 {
                stream.mark_unmeasured(Need::Counts, Doubt::RepeatedRequests.reason());
            }
            if host.maybe_late > 0 && duplicates == 0 {
                stream.mark_unmeasured(Need::Identity, Doubt::ForgottenRequests.reason());
            }
            if host.maybe_late > 0 && stream.to.copies() == 0 {
                stream.mark_unmeasured(Need::Strays, Doubt::ForgottenRequests.reason());
            }
        }
        self.non_answers
    }
}
