//! Whether the frames behind a result are enough for a criterion to pass on it.
//!
//! A report shows `reordered` as 0 when no frame arrived. That is a true count, but it is no evidence that the device
//! keeps frames in order, so the judge asks here before it uses a value.

use trafspec_ir::program::{Figure, Metric, TrafficId};
use trafspec_ir::units::{Exact, Quantity, Time};

use super::{Summary, divide, rate};

pub(crate) enum MissingEvidence {
    /// The test never put the question to the device, so a criterion is invalid. Holds what to change.
    NotTested(&'static str),
    /// The device delivered none of the frames that would show it, so a criterion fails. Holds traffic of which nothing
    /// arrived, if it is known.
    NothingArrived(Option<TrafficId>),
}

const NOTHING_SENT: &str = "none of these frames was sent, since their share of the traffic comes to less than one \
                            frame; send for longer, or raise that share";
const NOTHING_DUE: &str = "these frames have `to = none`, so none is meant to arrive; to check that the device drops \
                           them, write `misdirected == 0`";

/// For each kind of evidence, the first stream that should have given some and gave none. A class of a stream, and each
/// port that gets its own copy, is held to this separately, so that one cannot vouch for another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Silence {
    /// None of its frames was received.
    pub unreceived: Option<TrafficId>,
    /// None of its frames was received, and it has an `arrives` to compare them with.
    pub uncompared: Option<TrafficId>,
    /// None of its frames was received or corrupted.
    pub uninspected: Option<TrafficId>,
    /// Only one of its frames was received, and others were lost.
    pub unpaired: Option<TrafficId>,
}

impl Silence {
    pub fn merge(&mut self, other: Self) {
        self.unreceived = self.unreceived.or(other.unreceived);
        self.uncompared = self.uncompared.or(other.uncompared);
        self.uninspected = self.uninspected.or(other.uninspected);
        self.unpaired = self.unpaired.or(other.unpaired);
    }
}

impl Summary {
    /// Whether none of these frames is meant to arrive, at least on the port that was asked about.
    pub(crate) fn expects_nothing(&self) -> bool {
        self.due == 0
    }

    pub(crate) fn missing_evidence(&self, metric: Metric) -> Option<MissingEvidence> {
        // It is fair to ask what arrives on a port that nothing is sent to, as long as the frames were sent somewhere.
        let asks_about_strays = metric.counts_arrivals() || metric == Metric::Misdirected;
        let sent = if asks_about_strays { self.sent_anywhere } else { self.sent };
        if sent == 0 {
            return Some(MissingEvidence::NotTested(NOTHING_SENT));
        }

        let received = self.arrived.received();
        let compared_with_pattern = self.part().and_then(|part| part.compared);
        let (frames_seen, silent) = match metric {
            // That no frame matches `.arrived` says nothing of the headers of frames that never came.
            _ if metric.counts_arrivals() && compared_with_pattern.is_some() => {
                (compared_with_pattern.unwrap_or(0), self.silence.unreceived)
            }
            Metric::Sent | Metric::Received | Metric::Misdirected => return None,
            Metric::Pps(_) | Metric::Bps(_) | Metric::L2Bps(_) => return None,
            Metric::Started | Metric::Completed | Metric::Cps | Metric::Transactions | Metric::Tps => return None,
            // Frames with `to = none` are never lost, so `lost == 0` would hide a leak of them.
            Metric::Lost if self.expects_nothing() && self.arrived.misdirected > 0 => (0, None),
            Metric::Loss if self.expects_nothing() => (0, None),
            Metric::Lost | Metric::Loss => return None,
            Metric::Corrupted | Metric::Fragmented => (received + self.arrived.corrupted, self.silence.uninspected),
            Metric::Altered => (self.compared, self.silence.uncompared),
            // One frame that is left of many is in no order.
            Metric::Reordered if received == 1 && self.lost > 0 => (0, self.silence.unreceived),
            Metric::Reordered | Metric::Jitter(_) => (received, self.silence.unreceived.or(self.silence.unpaired)),
            // With `to = any(…)`, a port may get nothing but copies.
            Metric::Duplicates => (received + self.arrived.duplicates, self.silence.unreceived),
            Metric::Latency(_)
            | Metric::Outage
            | Metric::LongestOutage
            | Metric::FirstArrival
            | Metric::LastArrival
            | Metric::Ports
            | Metric::Distinct
            | Metric::Figure(Figure::TaggedLatency | Figure::TaggedJitter) => (received, self.silence.unreceived),
            Metric::Figure(_) => return None,
        };
        if self.expects_nothing() {
            return Some(MissingEvidence::NotTested(NOTHING_DUE));
        }
        if frames_seen == 0 || silent.is_some() {
            return Some(MissingEvidence::NothingArrived(silent));
        }
        None
    }

    /// Whether `outage` is only the part of an outage that the trial saw.
    pub(crate) fn ends_in_outage(&self) -> bool {
        self.outage.is_unfinished
    }

    /// How much longer than `outage` it may have been, because nothing was sent for a part of it.
    pub(crate) fn pauses_in_outage(&self) -> Time {
        self.outage.pauses
    }

    /// How many of the lost frames a link that was down may have hidden.
    pub(crate) fn unheard(&self) -> u64 {
        self.unheard
    }

    /// Frames of ours that arrived and are not counted as received.
    pub(crate) fn strays(&self) -> u64 {
        self.arrived.misdirected + self.arrived.corrupted + self.arrived.duplicates
    }

    /// What this would be if so many frames in doubt were damaged ones of its own.
    pub(crate) fn with_more_strays(&self, frames: u64) -> Self {
        let mut summary = self.clone();
        summary.arrived.corrupted += frames;
        summary
    }

    /// What this would be if so many of its damaged frames were another stream's.
    pub(crate) fn with_fewer_strays(&self, frames: u64) -> Self {
        let mut summary = self.clone();
        let corrupted = frames.min(self.arrived.corrupted);
        summary.arrived.corrupted -= corrupted;
        summary.arrived.misdirected = self.arrived.misdirected.saturating_sub(frames - corrupted);
        summary
    }

    /// By how much `lost` and `loss` would be multiplied if misdirected and corrupted frames were not lost, and if
    /// nothing had arrived. This is `None` if no such frame can be among the lost.
    pub(crate) fn loss_factors(&self) -> Option<[Exact; 2]> {
        let got_through = self.lost.min(self.arrived.misdirected + self.arrived.corrupted);
        if got_through == 0 {
            return None;
        }
        Some([self.lost - got_through, self.due].map(|frames| Exact::from(frames) / Exact::from(self.lost)))
    }

    /// Those frames in words, such as `12 misdirected, 3 duplicated`, or `None` if there are none.
    pub(crate) fn describe_strays(&self) -> Option<String> {
        let kinds = [
            (self.arrived.misdirected, "misdirected"),
            (self.arrived.corrupted, "corrupted"),
            (self.arrived.duplicates, "duplicated"),
        ];
        let seen = kinds.into_iter().filter(|&(frames, _)| frames > 0);
        let words: Vec<String> = seen.map(|(frames, kind)| format!("{} {kind}", Quantity::number(frames))).collect();
        if words.is_empty() { None } else { Some(words.join(", ")) }
    }

    /// Says that there are such frames, for a criterion that they overturn.
    pub(crate) fn why_strays_matter(&self) -> Option<String> {
        Some(format!("frames that are not counted as received arrived too ({})", self.describe_strays()?))
    }

    /// What `received` or an `rx` rate would be if so many more frames had been received.
    ///
    /// The sizes of strays are not counted, so they are taken to have the mean size of the frames that were sent.
    pub(crate) fn with_extra_frames(&self, metric: Metric, extra: Exact) -> Exact {
        let frames = Exact::from(self.arrived.received()) + extra;
        if metric == Metric::Received {
            return frames;
        }
        let mean_size = Exact::from(self.sent_bytes) / self.sent.max(1).into();
        let bytes = Exact::from(self.arrived.bytes) + extra * mean_size;
        rate(metric, frames, bytes, self.receiving_window()).unwrap_or_default()
    }

    /// What a result of conversations would be if each misdirected or corrupted frame were the one step that a
    /// conversation lacks. This is `None` if there is no such frame, or no such conversation.
    pub(crate) fn with_strays_as_steps(&self, metric: Metric) -> Option<Exact> {
        let is_of_transactions = matches!(metric, Metric::Transactions | Metric::Tps);
        let counted = if is_of_transactions { self.transactions? } else { self.completed? };
        let mut more = self.lost.min(self.arrived.misdirected + self.arrived.corrupted);
        if !is_of_transactions {
            more = more.min(self.started.saturating_sub(counted.count));
        }
        if more == 0 {
            return None;
        }
        let count = Exact::from(counted.count + more);
        if matches!(metric, Metric::Cps | Metric::Tps) { divide(count, counted.window.0).ok() } else { Some(count) }
    }

    /// How many of the conversations begun in a second had a tuple that was still open.
    pub(crate) fn repeated_tuples_per_second(&self) -> Exact {
        match self.completed {
            Some(completed) if self.repeated_tuples > 0 => Exact::from(self.repeated_tuples) / completed.window.0,
            _ => Exact::ZERO,
        }
    }
}
