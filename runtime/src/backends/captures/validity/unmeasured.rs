//! Marks the results of one stream that its captures cannot give.

use trafspec_ir::program::{Metric, Need};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;
use trafspec_wire::Protocol;

use super::Validity;
use crate::backends::captures::delays::DelayStats;
use crate::backends::captures::observed::Observed;
use crate::backends::captures::send_times::PortSending;
use crate::backends::captures::unproven::{Scope, Unproven};
use crate::results::{Margin, Remark, StreamResults};

/// Two free-running clocks may part by one nanosecond in this many, which is 100ppm.
const DRIFT: u64 = 10_000;

/// What the timestamps of one stream show, over all of its destinations. Times are in nanoseconds.
#[derive(Default)]
struct Clocks {
    lack_timestamps: bool,
    /// Some frame arrived whose departure was not known.
    lack_send_time: bool,
    /// At some destination, the first frame's delay could be a latency.
    agree: bool,
    /// At some destination, it could not.
    disagree: bool,
    /// The clocks seemed to agree, and then a frame arrived before it left.
    frame_came_early: bool,
    time_error: u64,
    longest_gap: u64,
    /// By how much the arrivals took more or less time than the departures.
    stretch: u64,
    /// The most by which a frame arrived before it left, where the clocks seemed to agree.
    most_early: u64,
    fell_steadily_behind: bool,
}

impl Clocks {
    fn new(destinations: &[DelayStats], sending: Option<&PortSending>) -> Self {
        let mut clocks = Self::default();
        if let Some(sending) = sending {
            clocks.lack_timestamps = sending.lacks_timestamps;
            clocks.time_error = sending.time_error;
        }
        clocks.time_error = destinations.iter().map(|delays| delays.time_error).fold(clocks.time_error, u64::max);
        for delays in destinations {
            clocks.lack_timestamps |= delays.lacks_timestamps;
            clocks.lack_send_time |= delays.lacks_send_time;
            clocks.longest_gap = clocks.longest_gap.max(delays.longest_gap);
            let Some(offsets) = delays.offsets else { continue };
            // Frames that took much less time than both the first and the last were sent ahead of the plan.
            let ahead_of_both_ends = offsets.first.min(offsets.last).abs_diff(offsets.least);
            clocks.stretch = clocks.stretch.max(offsets.stretch()).max(ahead_of_both_ends);
            if delays.clocks_agree {
                clocks.agree = true;
                clocks.most_early = clocks.most_early.max(offsets.least.min(0).unsigned_abs());
                clocks.fell_steadily_behind |= delays.fell_steadily_behind();
                clocks.frame_came_early |= offsets.least < -(clocks.time_error as i64);
            } else {
                clocks.disagree = true;
            }
        }
        clocks
    }
}

/// Whether the stream's frames leave with an IP header right behind their Ethernet header.
pub(super) fn is_plain_ip(stream: &Stream) -> bool {
    stream.packet.layers.get(1).and_then(|layer| layer.protocol()).is_some_and(Protocol::is_ip)
}

impl Validity<'_> {
    /// Deals with captures that may have missed the stream's arrivals, or mixed them up with its departures.
    pub(super) fn mark_counts_unmeasured(&mut self, stream: &Stream, observed: &Observed, counted: &mut StreamResults) {
        if stream.to.ports().iter().any(|port| !self.has_receive_capture[port.0]) {
            counted.mark_unmeasured(Need::Arrivals, "a port that it is sent to has no capture; give `--rx` for each");
        }
        // Another file as `--tx` does not help: the departures in this one would stand in for a black hole's arrivals.
        if observed.may_be_leaving {
            let why = "it is sent to its own port, where the capture may hold it leaving; give that file as `--tx` too";
            counted.mark_unmeasured(Need::Arrivals, why);
        }
        // A capture of both directions has all of a port's own frames, and one of arrivals should have none.
        if observed.leaving > 0 && observed.leaving < stream.count {
            let name = &self.trial.port(stream.from).name;
            let why =
                format!("the capture of port `{name}` has some of its own frames, which may have come back to it");
            self.margins.push(Margin::more(|metric| metric == Metric::Misdirected, stream.from, observed.leaving, why));
        }
        if observed.seen_outbound {
            let why = "the capture has its frames leaving a host, which may be the tester; capture on one Ethernet \
                       interface, not `any`";
            counted.mark_unmeasured(Need::Arrivals, why);
        }
    }

    /// Deals with a stream that arrives in a capture without Ethernet headers, such as a cooked or a raw IP one.
    pub(super) fn mark_ethernet_unmeasured(&mut self, stream: &Stream, counted: &mut StreamResults) {
        self.note(Remark::NoEthernetHeaders);
        counted.mark_unmeasured(Need::LinkHeaders, "the capture has no Ethernet headers to look at");
        let leaves_tagged = stream.packet.outer_tags().next().is_some();
        let arrives_tagged = stream.arrives.as_ref().is_some_and(|arrives| arrives.outer_tags().next().is_some());
        let is_tagged = leaves_tagged || arrives_tagged;
        let expected_eth = stream.arrives.as_ref().and_then(|arrives| arrives.layers.first());
        let expects_eth_field = expected_eth.is_some_and(|eth| !eth.fields.is_empty());
        if is_tagged || expects_eth_field {
            counted.mark_unmeasured(Need::Headers, "the capture has no Ethernet headers to compare");
        }
        if is_tagged {
            let why = "the capture has no Ethernet headers, so the frames' sizes are not known";
            counted.mark_unmeasured(Need::Sizes, why);
        }
        if (is_tagged || !is_plain_ip(stream)) && counted.lost() > 0 {
            let why = "the capture has no Ethernet headers, and may leave out such frames";
            counted.mark_unmeasured(Need::Arrivals, why);
        }
    }

    /// Deals with timestamps that are missing, coarse, or from unrelated clocks.
    pub(super) fn mark_times_unmeasured(
        &mut self,
        stream: &Stream,
        observed: &Observed,
        sending: Option<&PortSending>,
        counted: &mut StreamResults,
    ) {
        let clocks = Clocks::new(&observed.delays, sending);
        if clocks.lack_timestamps {
            self.note(Remark::NoTimestamps);
            counted.mark_unmeasured(Need::Timestamps, "the capture has no timestamps");
            counted.mark_unmeasured(Need::Duration, "the capture has no timestamps");
            return;
        }
        if counted.ambiguous {
            mark_identical_frames_unmeasured(&clocks, counted);
        }

        let has_transmit_capture = sending.is_some();
        let mut drift = 0;
        if clocks.lack_send_time {
            let why = "frames arrive before they leave, or long after, so the captures do not share a clock";
            counted.mark_unmeasured(Need::Timestamps, why);
        } else if clocks.frame_came_early || (clocks.disagree && has_transmit_capture) {
            let why = "frames arrive before they leave, or too long after, so the clocks are unrelated";
            counted.mark_unmeasured(Need::Timestamps, why);
        } else if !has_transmit_capture && (clocks.disagree || self.is_live) {
            let why = "the capture's clock is not the trial's; give `--tx` with a capture from the same host";
            if self.is_live && stream.signed {
                // The signatures give the real send times by another clock, which is enough for jitter.
                counted.mark_unmeasured(Need::SharedClock, why);
                drift = clocks.longest_gap / DRIFT;
            } else {
                counted.mark_unmeasured(Need::Timestamps, why);
            }
        } else if clocks.agree && has_transmit_capture {
            self.note(Remark::LatencyBetweenCaptures);
        } else if clocks.agree {
            self.note(Remark::LatencyFromExport);
        }
        // Jitter is the difference of two latencies, so it has the error of both.
        let is_one_time = |metric| matches!(metric, Metric::Latency(_) | Metric::FirstArrival | Metric::LastArrival);
        self.widen_margin(is_one_time, clocks.time_error);
        self.widen_margin(|metric| matches!(metric, Metric::Jitter(_)), 2 * clocks.time_error + drift);

        // A live run has checked its own pace. When an identical frame is lost, the later ones seem to be off the plan.
        let lost_identical_frames = counted.ambiguous && counted.lost() > 0;
        if sending.is_none_or(PortSending::is_export) && !self.is_live && !lost_identical_frames {
            self.check_pace_of_arrivals(stream, &clocks, counted.ambiguous);
        }
    }

    /// Raises the trial's margin for these results to `error` nanoseconds. Margins add up, so there must be only one.
    fn widen_margin(&mut self, metrics: fn(Metric) -> bool, error: u64) {
        if error == 0 {
            return;
        }
        let error = Nanos(error).time();
        let is_for_same_results =
            |margin: &Margin| Metric::ALL.iter().all(|&(_, metric)| (margin.metrics)(metric) == metrics(metric));
        if self.margins.iter().any(|margin| is_for_same_results(margin) && margin.above >= error.0) {
            return;
        }
        self.margins.retain(|margin| !is_for_same_results(margin));
        let why = format!("the timestamps give it only to within {error}, which is too coarse for this bound");
        self.margins.push(Margin { metrics, port: None, below: error.0, above: error.0, why });
    }

    /// With no transmit capture, the pace of the arrivals is the only sign of the pace at which frames were sent.
    fn check_pace_of_arrivals(&mut self, stream: &Stream, clocks: &Clocks, is_ambiguous: bool) {
        let allowed = self.allowance() + clocks.time_error;
        if clocks.stretch <= allowed || self.tester.has_faults() {
            return;
        }
        let remark = Remark::ArrivalsOffPace { stream: stream.name.clone(), by: Nanos(clocks.stretch).time() };
        // A copy of an identical frame also seems to come early, and is dealt with as such.
        let was_sent_too_fast = clocks.most_early > allowed && !is_ambiguous;
        if clocks.disagree || was_sent_too_fast {
            self.tester.add(remark);
        } else if clocks.fell_steadily_behind && !self.is_run_record {
            // On the trial's clock this counts as latency. But a slow sender looks just like a queue that keeps growing.
            self.unproven.push(Unproven { scope: Scope::Trial, why: remark.to_string() });
        }
    }
}

/// Frames with the same bytes are told apart by their order, which proves nothing once some are repeated or overtaken.
fn mark_identical_frames_unmeasured(clocks: &Clocks, counted: &mut StreamResults) {
    let duplicates = counted.total(|tally| tally.duplicates);
    let reordered = counted.total(|tally| tally.reordered);
    if duplicates > 0 || reordered > 0 || clocks.frame_came_early {
        let why = "unsigned frames with the same bytes were repeated or overtaken, and it is not known which";
        counted.mark_unmeasured(Need::Timestamps, why);
        counted.mark_unmeasured(Need::Order, why);
    }
    // A frame that came before it left is a copy of an earlier one. The counts stand only if they show both faults.
    let shows_copies_and_loss = duplicates > 0 && counted.lost() > 0;
    if clocks.frame_came_early && !shows_copies_and_loss {
        let why = "an unsigned frame came too early, so a copy may stand in for a lost one";
        counted.mark_unmeasured(Need::Arrivals, why);
    }
}
