//! Checks that the captures hold this trial, and no other like it.

use trafspec_ir::program::Direction;
use trafspec_ir::units::Quantity;

use super::Validity;
use super::gaps::gaps;
use crate::backends::captures::pass::Pass;
use crate::backends::captures::source::Source;
use crate::results::Remark;

impl Validity<'_> {
    pub(super) fn check_identity(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        self.check_some_frame_was_seen(pass, sources);
        self.check_there_is_one_tag(pass);
    }

    /// A device that drops everything and a capture of something else look alike, unless a departure was seen.
    fn check_some_frame_was_seen(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let any_transmitted = pass.send_times.streams.iter().any(|stream| stream.frames > 0);
        let any_leaving = pass.observed.iter().any(|observed| observed.leaving > 0);
        if pass.arrived > 0 || any_transmitted || any_leaving {
            return;
        }
        let all_gaps = gaps(sources, Direction::Rx).into_iter().chain(gaps(sources, Direction::Tx));
        let causes: String = all_gaps.map(|gap| format!("; {}", gap.why)).collect();
        self.tester.add(Remark::TrialNotInCaptures { causes });
    }

    fn check_there_is_one_tag(&mut self, pass: &Pass<'_>) {
        let Some(first) = pass.tag else { return };
        let describe = |(tag, &frames): (&u16, &u64)| format!("{tag} ({} frames)", Quantity::number(frames));
        let others: Vec<String> = pass.other_tags.iter().map(describe).collect();
        if !others.is_empty() {
            self.tester.add(Remark::SeveralTrials { first: first.number(), others: others.join(", ") });
        }
    }
}
