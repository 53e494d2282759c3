//! The results of one stream that its captures cannot give.

use trafspec_ir::program::{Metric, Need};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;
use trafspec_wire::Protocol;

use super::pass::Observed;
use super::timing::{DelayStats, SendTimes, Sending};
use super::validity::Validity;
use crate::results::{Margin, Remark, StreamResults};

/// Two free-running clocks may part by one nanosecond in this many.
const DRIFT: u64 = 10_000;

impl Validity<'_> {
    pub fn mark_counts_unmeasured(
        &mut self,
        stream: &Stream,
        observed: &Observed,
        send_times: &SendTimes,
        lacks_ethernet: &[bool],
        counted: &mut StreamResults,
    ) {
        if stream.to.ports().iter().any(|port| !self.watched[port.0]) {
            counted.mark_unmeasured(Need::Arrivals, "a port that it is sent to has no capture; give `--rx` for each");
        }
        let has_tx = send_times.ports[stream.from.0].is_some();
        if observed.may_be_leaving && (!has_tx || counted.total(|tally| tally.duplicates) > 0) {
            let why = "it is sent to its own port, where the capture may hold it leaving; give that file as `--tx` too";
            counted.mark_unmeasured(Need::Arrivals, why);
        }
        if (1..stream.count).contains(&observed.leaving) {
            let name = &self.trial.port(stream.from).name;
            let why =
                format!("the capture of port `{name}` has some of its own frames, which may have come back to it");
            self.margins.push(Margin::more(|metric| metric == Metric::Misdirected, stream.from, observed.leaving, why));
        }
        if observed.directions == [true; 2] {
            let why =
                "the capture has its frames both entering and leaving a host; capture on one interface, not `any`";
            counted.mark_unmeasured(Need::Arrivals, why);
        }
        if !stream.to.ports().iter().any(|port| lacks_ethernet[port.0]) {
            return;
        }
        self.note(Remark::NoEthernetHeaders);
        let is_tagged = stream.packet.outer_tags().next().is_some()
            || stream.arrives.as_ref().is_some_and(|arrives| arrives.outer_tags().next().is_some());
        let outer = stream.arrives.as_ref().and_then(|arrives| arrives.layers.first());
        if is_tagged || outer.is_some_and(|eth| !eth.fields.is_empty()) {
            counted.mark_unmeasured(Need::Headers, "the capture has no Ethernet headers to compare");
        }
        if is_tagged {
            counted.mark_unmeasured(
                Need::Sizes,
                "the capture has no Ethernet headers, so the frames' sizes are not known",
            );
        }
        let is_plain_ip =
            !is_tagged && stream.packet.layers.get(1).and_then(|l| l.protocol()).is_some_and(Protocol::is_ip);
        if !is_plain_ip && counted.lost() > 0 {
            counted
                .mark_unmeasured(Need::Arrivals, "the capture has no Ethernet headers, and may leave out such frames");
        }
    }

    pub fn mark_times_unmeasured(
        &mut self,
        stream: &Stream,
        observed: &Observed,
        tx: Option<&Sending>,
        counted: &mut StreamResults,
    ) {
        let any = |test: &dyn Fn(&DelayStats) -> bool| observed.delays.iter().any(test);
        let most = |time: fn(&DelayStats) -> u64| observed.delays.iter().map(time).max().unwrap_or(0);
        if any(&|delays| delays.untimed) || tx.is_some_and(|tx| tx.untimed) {
            self.note(Remark::NoTimestamps);
            counted.mark_unmeasured(Need::Timestamps, "the capture has no timestamps");
            return counted.mark_unmeasured(Need::Duration, "the capture has no timestamps");
        }
        let coarseness = most(|delays| delays.coarseness).max(tx.map_or(0, |tx| tx.coarseness));
        let disagree = any(&|delays| delays.offsets.is_some() && !delays.clocks_agree);
        let early =
            any(&|delays| delays.clocks_agree && delays.offsets.is_some_and(|o| o.least < -(coarseness as i64)));
        if counted.ambiguous && (counted.total(|tally| tally.duplicates + tally.reordered) > 0 || early) {
            let why = "unsigned frames with the same bytes were repeated or overtaken, and it is not known which";
            counted.mark_unmeasured(Need::Timestamps, why);
            counted.mark_unmeasured(Need::Order, why);
            if early && (counted.total(|tally| tally.duplicates) == 0 || counted.lost() == 0) {
                counted.mark_unmeasured(
                    Need::Arrivals,
                    "an unsigned frame came too early, so a copy may stand in for a lost one",
                );
            }
        }
        let mut drift = 0;
        if any(&|delays| delays.unmatched) {
            let why = "frames arrive before they leave, or long after, so the captures do not share a clock";
            counted.mark_unmeasured(Need::Timestamps, why);
        } else if early || disagree && tx.is_some() {
            let why = "frames arrive before they leave, or too long after, so the clocks are unrelated";
            counted.mark_unmeasured(Need::Timestamps, why);
        } else if tx.is_none() && (disagree || self.is_live) {
            let why = "the capture's clock is not the trial's; give `--tx` with a capture from the same host";
            let real_send_times = self.is_live && stream.signed;
            counted.mark_unmeasured(if real_send_times { Need::SharedClock } else { Need::Timestamps }, why);
            drift = if real_send_times { most(|delays| delays.longest_gap) / DRIFT } else { 0 };
        } else if any(&|delays| delays.clocks_agree) {
            self.note(match tx {
                Some(_) => Remark::LatencyBetweenCaptures,
                None => Remark::LatencyFromExport,
            });
        }
        self.widen(|metric| matches!(metric, Metric::Latency(_)), coarseness);
        self.widen(|metric| matches!(metric, Metric::Jitter(_)), 2 * coarseness + drift);
        // A live run has checked its own pace. Lost twins put the others out of step with the plan.
        if tx.is_none() && disagree && !self.is_live && !(counted.ambiguous && counted.lost() > 0) {
            self.check_pace(stream, most(|delays| delays.offsets.map_or(0, |o| o.last.abs_diff(o.first))), coarseness);
        }
    }

    /// Raises the one margin that a kind of time has in this trial.
    fn widen(&mut self, metrics: fn(Metric) -> bool, error: u64) {
        let error = Nanos(error).time();
        let is_same =
            |margin: &Margin| Metric::ALL.iter().all(|&(_, metric)| (margin.metrics)(metric) == metrics(metric));
        if error.0.is_zero() || self.margins.iter().any(|margin| is_same(margin) && margin.above >= error.0) {
            return;
        }
        self.margins.retain(|margin| !is_same(margin));
        let why = format!("the timestamps give it only to within {error}, which is too coarse for this bound");
        self.margins.push(Margin { metrics, port: None, below: error.0, above: error.0, why });
    }

    fn check_pace(&mut self, stream: &Stream, stretch: u64, coarseness: u64) {
        if stretch > self.allowance() + coarseness && !self.tester.has_faults() {
            self.tester.add(Remark::ArrivalsOffPace { stream: stream.name.clone(), by: Nanos(stretch).time() });
        }
    }
}
