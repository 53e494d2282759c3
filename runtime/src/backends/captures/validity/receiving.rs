//! Allows for frames that may have arrived where nothing was captured, or that were captured and not recognised.

use trafspec_ir::program::{Direction, Metric, PortId};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Quantity;

use super::Validity;
use super::gaps::{ANY_NUMBER, Gap, gaps};
use super::unmeasured::is_plain_ip;
use crate::backends::captures::lookahead::FRAMES_AHEAD;
use crate::backends::captures::source::Source;
use crate::backends::captures::unproven::{Scope, Unproven};
use crate::results::{Doubt, Margin, Remark, StreamResults, TrialResults, Uncertainty};

/// Fewer lost frames than this are no sign that the lookahead has lost its place in the plan.
const FEWEST_UNPLACED: u64 = 1000;

const LOST_OR_ASTRAY: &str = "the lost frames may have gone to a port that has no capture, or only one of IP packets; \
                              give `--rx` for every port";

impl Validity<'_> {
    pub(super) fn check_receiving(&mut self, results: &mut TrialResults, sources: &[Source<'_>]) {
        self.allow_for_uncaptured_ports(results);
        self.allow_for_ip_only_captures(results);
        self.allow_for_gaps(results, sources);
        self.allow_for_unplaced_frames(results);
    }

    /// A run would count these frames as lost. They may also be from a second sending, which fills the first one's holes.
    pub(super) fn check_arrivals_after_settling(&mut self, frames: u64) {
        if frames > 0 && !self.is_run_record {
            let why = format!(
                "{} frames first arrived after the trial had settled, where a run would count them as lost; \
                 capture one sending alone, or raise `settle`",
                Quantity::number(frames)
            );
            self.unproven.push(Unproven { scope: Scope::Trial, why });
        }
    }

    fn allow_for_uncaptured_ports(&mut self, results: &mut TrialResults) {
        let ports = (0..self.trial.ports.len()).map(PortId);
        let uncaptured: Vec<PortId> = ports.filter(|port| !self.has_receive_capture[port.0]).collect();
        for &port in &uncaptured {
            let name = &self.trial.port(port).name;
            let why =
                format!("frames may have gone astray to port `{name}`, which has no capture; give `--rx {name}=FILE`");
            self.allow_for_unseen_strays(results, port, why);
        }
        if !uncaptured.is_empty() {
            self.note(Remark::NoRxCapture { ports: self.port_names(&uncaptured) });
        }
    }

    fn allow_for_ip_only_captures(&mut self, results: &mut TrialResults) {
        let trial = self.trial;
        for port in (0..trial.ports.len()).map(PortId) {
            let may_stray_unseen = |stream: &&Stream| !is_plain_ip(stream) && !stream.to.ports().contains(&port);
            if self.captures_only_ip[port.0]
                && let Some(stream) = trial.streams.iter().find(may_stray_unseen)
            {
                let why = format!(
                    "the capture of port `{}` holds only IP packets, and may leave out frames of `{}`; \
                     capture with Ethernet headers",
                    trial.port(port).name,
                    stream.name
                );
                self.allow_for_unseen_strays(results, port, why);
            }
        }
    }

    fn allow_for_unseen_strays(&mut self, results: &mut TrialResults, port: PortId, why: String) {
        // A frame that comes back to its sender has not got through, so a policer can be tested with two captures.
        let may_leak_here = |(stream, counted): (&Stream, &StreamResults)| {
            counted.lost() > 0 && stream.from != port && !stream.to.ports().contains(&port)
        };
        if self.trial.streams.iter().zip(&results.streams).any(may_leak_here) {
            results.unseen_strays = Some(LOST_OR_ASTRAY);
        }
        self.unproven.push(Unproven { scope: Scope::ArrivalsAt(port), why: why.clone() });
        self.margins.push(Margin::more(|metric| metric == Metric::Misdirected, port, ANY_NUMBER, why));
    }

    /// If frames are missing, a gap may hold them. If none is, it may still hold frames that should not have come.
    fn allow_for_gaps(&mut self, results: &mut TrialResults, sources: &[Source<'_>]) {
        for Gap { port, frames, why } in gaps(sources, Direction::Rx) {
            if results.streams.iter().any(|stream| stream.to.ports().contains(&port) && stream.lost() > 0) {
                self.tester.add(Remark::RxCaptureIncomplete { why: why.clone() });
            } else {
                self.note(Remark::CaptureHasGaps { why: why.clone() });
            }
            if self.trial.streams.iter().any(|stream| !stream.to.ports().contains(&port) && stream.from != port) {
                let why = format!("{why}, so frames that should not reach this port may have done so");
                self.unproven.push(Unproven { scope: Scope::ArrivalsAt(port), why });
            }
            let is_unwanted = |metric| {
                matches!(metric, Metric::Duplicates | Metric::Misdirected | Metric::Corrupted | Metric::Fragmented)
            };
            self.margins.push(Margin::more(is_unwanted, port, frames.min(ANY_NUMBER), why));
            let streams = self.trial.numbered().map(|(id, _)| id).collect();
            results.uncertain.push(Uncertainty { port: Some(port), doubt: Doubt::NotCaptured, streams, frames });
        }
        let dropped = sources.iter().map(|source| source.file.reader.dropped()).fold(0, u64::saturating_add);
        self.tester.dropped = (dropped > 0).then_some(dropped);
    }

    /// An unsigned frame is recognised only within the lookahead. Beyond it, it counts as both foreign and lost.
    fn allow_for_unplaced_frames(&mut self, results: &TrialResults) {
        let lookahead_covers_plan = self.trial.frames() <= FRAMES_AHEAD as u64;
        if lookahead_covers_plan {
            return;
        }
        let mut lost = 0;
        let mut some_should_be_dropped = false;
        for (stream, counted) in self.trial.streams.iter().zip(&results.streams) {
            if !stream.signed {
                lost += counted.lost();
                some_should_be_dropped |= stream.to.copies() == 0;
            }
        }
        if lost >= FEWEST_UNPLACED && lost <= results.foreign {
            self.tester.add(Remark::UnsignedFramesUnplaced);
        }
        // Only frames that arrive move the lookahead on, so it may fall behind while they do not.
        let may_have_lost_its_place = lost > 0 || some_should_be_dropped;
        if may_have_lost_its_place && results.foreign > 0 {
            let why = "unknown frames arrived, which may be unsigned ones that are too far from the plan to be known";
            self.margins.push(Margin::more_misdirected(results.foreign, why));
        }
    }
}
