//! Frames that show in a port's total, and that the tester counted for no stream.
//!
//! They may be the device's own. But they may as well be the trial's, on a port where the tester does not look for
//! them, or without the mark by which it knows them.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::Trial;

use crate::results::{Doubt, TrialResults, Uncertainty};

/// A device's own protocols, such as spanning tree and LLDP, are taken to send a port at most so many frames a second,
/// and as many again in each trial.
const OWN_FRAMES_A_SECOND: f64 = 10.0;

pub(crate) struct Unmarked {
    pub port: PortId,
    pub frames: u64,
    /// Whether the device's own control frames are among them, because the tester cannot tell those either.
    pub includes_control_frames: bool,
}

impl Unmarked {
    /// Whether the device's own protocols can account for all of them.
    pub fn are_few(&self, trial: &Trial) -> bool {
        let seconds = (trial.end() + trial.settle).0.to_f64();
        self.includes_control_frames && self.frames as f64 <= OWN_FRAMES_A_SECOND * (1.0 + seconds)
    }

    /// Makes a criterion invalid if it would not hold were these frames misdirected ones, or copies.
    pub fn add_to(&self, trial: &Trial, results: &mut TrialResults) {
        if self.frames == 0 {
            return;
        }
        let doubt = if self.are_few(trial) { Doubt::FewUnmarked } else { Doubt::Unmarked };
        let streams = trial.numbered().map(|(id, _)| id).collect();
        results.uncertain.push(Uncertainty { port: Some(self.port), doubt, streams, frames: self.frames });
    }
}
