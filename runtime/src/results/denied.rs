//! Traffic with `to = none` that would not have arrived through an open device either.

use std::cell::LazyCell;
use std::collections::HashSet;

use trafspec_ir::program::{Destination, Program, TrafficId};
use trafspec_ir::trial::{Topology, Trial};

use super::{Doubt, TrialResults, Uncertainty};

const UNANSWERED: &str = "the device asked for the MAC of a host that traffic with `to = none` is sent to, so it may only \
                          have lacked an answer to forward it; add that host to the `address` of its port";

impl TrialResults {
    /// Puts all the frames of such traffic in doubt, since any of them might have leaked.
    pub(crate) fn allow_for_untested_denials(&mut self, program: &Program, trial: &Trial) {
        let asked_for: HashSet<TrafficId> =
            self.clues.device.questions.keys().flat_map(|(_, traffic)| traffic).copied().collect();
        let topology = LazyCell::new(|| Topology::of(program));
        for (id, stream) in trial.numbered().filter(|(_, stream)| stream.to == Destination::None) {
            let traffic = program.traffic(stream.traffic);
            // A gateway has no part in frames that are not IP.
            if traffic.replay.is_some() && !self.replays_with_ip.contains(&stream.traffic) {
                continue;
            }
            let unanswered = asked_for.contains(&stream.traffic).then_some(UNANSWERED);
            if let Some(why) = unanswered.or_else(|| topology.why_never_forwarded(traffic, &trial.ports)) {
                let doubt = Doubt::NeverForwarded(why);
                self.uncertain.push(Uncertainty { port: None, doubt, streams: vec![id], frames: stream.count });
            }
        }
    }
}
