//! Holds the transmit captures to the plan, as a run holds its senders.

use trafspec_ir::frames::Offered;
use trafspec_ir::program::{Direction, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Quantity};

use super::Validity;
use super::gaps::gaps;
use crate::backends::captures::delays::Offsets;
use crate::backends::captures::pass::Pass;
use crate::backends::captures::send_times::{PortSending, SendTimes};
use crate::backends::captures::source::Source;
use crate::results::Remark;

impl Validity<'_> {
    pub(super) fn check_sending(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let lacks_frames = ports_that_lack_frames(self.trial, &pass.send_times);
        for gap in gaps(sources, Direction::Tx) {
            if lacks_frames[gap.port.0] {
                self.tester.add(Remark::TxCaptureIncomplete { why: gap.why });
            }
        }
        if pass.transmitted_twice > 0 {
            self.tester.add(Remark::SentTwice { frames: Quantity::number(pass.transmitted_twice) });
        }
        self.check_pace_of_ports(&pass.send_times, &lacks_frames);
        self.check_mix_of_streams(&pass.send_times, &lacks_frames);
        self.tester.late = self.tester.max_lateness > self.tolerance.lateness.nanos();
    }

    /// Checks that each port took as long as planned, and that all began together.
    ///
    /// A port's offsets run from the plan to the capture, so the least offset of all is the trial's start on the
    /// captures' clock. For example, the offsets of port `a` go from 5.000s to 5.001s, and those of `b` from 5.030s to
    /// 5.030s. Then `a` took 1ms more than planned, and `b` kept its pace but began 30ms late.
    fn check_pace_of_ports(&mut self, send_times: &SendTimes, lacks_frames: &[bool]) {
        let mut timed: Vec<(PortId, &PortSending, Offsets)> = Vec::new();
        for (port, sending) in send_times.ports.iter().enumerate() {
            if let Some(sending) = sending
                && let Some(offsets) = sending.offsets
            {
                timed.push((PortId(port), sending, offsets));
            }
        }
        let start = timed.iter().map(|(_, _, offsets)| offsets.least).min().unwrap_or(0);
        let time_error = timed.iter().map(|(_, sending, _)| sending.time_error).max().unwrap_or(0);
        let allowed = self.allowance() + time_error;

        for (port, sending, offsets) in timed {
            // A missing frame puts those after it out of step with the plan, and is a fault of its own.
            if lacks_frames[port.0] {
                continue;
            }
            let name = self.trial.port(port).name.clone();
            let late_start = offsets.least.abs_diff(start);
            if offsets.stretch() > allowed {
                let more_or_less = if offsets.last > offsets.first { "more" } else { "less" };
                self.tester.add(Remark::PortOffPace { name, by: Nanos(offsets.stretch()).time(), more_or_less });
            } else if late_start > allowed {
                self.tester.add(Remark::PortsOutOfStep { name, by: Nanos(late_start).time() });
            }
            let lateness = Nanos((sending.lateness + late_start).saturating_sub(time_error));
            self.tester.max_lateness = self.tester.max_lateness.max(lateness);
        }
    }

    /// A port can keep its pace and still send its streams one after the other, so that they never compete.
    fn check_mix_of_streams(&mut self, send_times: &SendTimes, lacks_frames: &[bool]) {
        for (stream, sending) in self.trial.streams.iter().zip(&send_times.streams) {
            if sending.most_ahead <= stream.burst || lacks_frames[stream.from.0] {
                continue;
            }
            let lead = stream.slots(sending.most_ahead - stream.burst);
            if lead.nanos().0 > self.allowance() && !self.tester.has_faults() {
                self.tester.add(Remark::StreamRanAhead { stream: stream.name.clone(), by: lead });
            }
        }
    }
}

/// What each stream sent: as its transmit capture shows, or else as planned.
pub(super) fn offered(trial: &Trial, send_times: &SendTimes) -> Vec<Offered> {
    let lacks_frames = ports_that_lack_frames(trial, send_times);
    let offered = trial.numbered().map(|(id, stream)| {
        let Some(port) = &send_times.ports[stream.from.0] else {
            return Offered { stream: id, frames: stream.count, lateness: Nanos(0) };
        };
        let lateness = match port.offsets {
            Some(offsets) if !lacks_frames[stream.from.0] => offsets.last.abs_diff(offsets.least),
            _ => 0,
        };
        Offered { stream: id, frames: send_times.streams[id.index()].frames, lateness: Nanos(lateness) }
    });
    offered.collect()
}

/// For each port: whether the transmit captures hold fewer frames of one of its streams than were planned.
fn ports_that_lack_frames(trial: &Trial, send_times: &SendTimes) -> Vec<bool> {
    let mut lacks_frames = vec![false; trial.ports.len()];
    for (stream, sending) in trial.streams.iter().zip(&send_times.streams) {
        lacks_frames[stream.from.0] |= sending.frames < stream.count;
    }
    lacks_frames
}
