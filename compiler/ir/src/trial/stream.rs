//! A stream that is ready to send, and when its frames are due.

use std::net::IpAddr;
use std::sync::Arc;

use trafspec_wire::{FRAME_OVERHEAD, MIN_FRAME, MacAddr};

use super::{Answer, Fragmentation, Sizes};
use crate::limits;
use crate::program::{
    Destination, Expected, Generator, Metric, Pace, Packet, Payload, PortId, Selectors, Statistic, TrafficId,
};
use crate::replay::Playback;
use crate::source::Span;
use crate::units::{BitRate, Exact, FrameRate, Time};
use crate::values::Shuffle;

/// An index into `Trial::streams`, as the signature carries it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u16);

impl StreamId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: String,
    pub traffic: TrafficId,
    pub from: PortId,
    pub to: Destination,
    /// With the outer MACs and the seeds filled in.
    pub packet: Packet,
    /// A gateway whose MAC is not known yet. Until [`Stream::set_next_hop`], frames go to the receiving port's MAC.
    pub next_hop: Option<IpAddr>,
    pub sizes: Sizes,
    pub pace: Pace,
    pub start: Time,
    /// At least 1.
    pub count: u64,
    /// The time for which it is sent: its `for`, unless `count` ends it sooner.
    pub window: Time,
    /// At least 1.
    pub burst: u64,
    /// The pace within a burst, if that is slower than the link.
    pub burst_pace: Option<Pace>,
    /// Every frame leaves with a wrong FCS.
    pub bad_fcs: bool,
    pub payload: Payload,
    pub signed: bool,
    /// With `order = shuffled`, how many indices one round visits.
    pub shuffle: Option<u64>,
    pub arrives: Option<Packet<Expected>>,
    /// A frame that arrives in IP fragments is received if they make it whole.
    pub reassemble: bool,
    /// Set if its frames leave as IP fragments. It then has `reassemble` too.
    pub fragmentation: Option<Box<Fragmentation>>,
    /// Set if its frames are requests, which are received when a host answers them.
    pub answer: Option<Box<Answer>>,
    /// The index of a frame whose latency is kept on its own, as is that of the next.
    pub tagged: Option<u64>,
    /// Set if it is one step of a flow. A flow's steps follow each other in `Trial::streams`.
    pub step: Option<StreamStep>,
    /// Set if its frames and times come from a capture. `pace` may then be only a mean.
    pub replay: Option<Arc<Playback>>,
    /// These are counted apart, once `Trial::count_parts` has asked for them.
    pub parts: Vec<PartRequest>,
    pub spans: StreamSpans,
}

/// Asks for the parts that one chain of selectors makes of a stream.
#[derive(Clone, Debug)]
pub struct PartRequest {
    pub selectors: Arc<Selectors>,
    /// These results are wanted. Counters that only other results need are not kept.
    pub metrics: Vec<Metric>,
    pub(crate) most_parts: u64,
}

impl PartRequest {
    pub fn wants_latency_percentiles(&self) -> bool {
        self.metrics.iter().any(|metric| matches!(metric, Metric::Latency(Statistic::PerMille(_))))
    }

    pub fn wants_jitter_percentiles(&self) -> bool {
        self.metrics.iter().any(|metric| matches!(metric, Metric::Jitter(Statistic::PerMille(_))))
    }

    /// How many histograms each part needs on each port.
    pub(crate) fn histograms(&self) -> u64 {
        u64::from(self.wants_latency_percentiles()) + u64::from(self.wants_jitter_percentiles())
    }
}

#[derive(Clone, Debug)]
pub struct StreamStep {
    /// From 0.
    pub number: usize,
    /// As in `server syn+ack`.
    pub label: String,
    pub side: crate::program::Side,
    pub flags: u8,
    /// A TCP segment with no payload: it has no signature, and any bytes after its headers are padding.
    pub empty_tcp: bool,
    /// Its flow has `reply = reflect`.
    pub is_reflected: bool,
}

/// Where to point. An attribute that was not written has the span of the name.
#[derive(Clone, Copy, Debug)]
pub struct StreamSpans {
    pub name: Span,
    pub to: Span,
    pub packet: Span,
    pub size: Span,
    pub rate: Span,
    pub burst: Span,
    pub send: Span,
}

impl Stream {
    /// The order in which its periodic generators are taken.
    pub fn shuffled_order(&self) -> Shuffle {
        Shuffle::new(self.shuffle)
    }

    /// The slots of the first `count` frames, end to end.
    pub fn slots(&self, count: u64) -> Time {
        if let Some(playback) = &self.replay {
            return playback.slots(count);
        }
        self.pace.time_of(count, self.sizes.total(count))
    }

    /// On the trial's clock. The frames of a burst are all due with its first, unless it has a `burst_rate`.
    pub fn due(&self, index: u64) -> Time {
        if let Some(playback) = &self.replay {
            return self.start + playback.due(index);
        }
        let first = index - index % self.burst;
        let burst_start = self.start + self.slots(first);
        let Some(pace) = self.burst_pace else { return burst_start };
        burst_start + pace.time_of(index - first, self.sizes.total(index) - self.sizes.total(first))
    }

    /// Whether some of its frames are under 64B.
    pub fn has_runts(&self) -> bool {
        self.sizes.min() < MIN_FRAME as u32
    }

    /// How many slots fit wholly in `duration`, up to one more than the limit.
    pub(super) fn frames_within(&self, duration: Time) -> u64 {
        if let Some(playback) = &self.replay {
            return playback.frames_within(duration).min(limits::FRAMES + 1);
        }
        let at_size =
            |size: u32| (duration.0 * self.pace.frame_rate(size.into()).0).floor_u64().min(limits::FRAMES + 1);
        let (mut fits, mut most) = (at_size(self.sizes.max()), at_size(self.sizes.min()));
        while fits < most {
            let middle = (fits + most).div_ceil(2);
            if self.slots(middle) <= duration { fits = middle } else { most = middle - 1 }
        }
        fits
    }

    /// Whether its frames may fall due in bursts of a length that only the capture knows.
    pub fn has_captured_timing(&self) -> bool {
        self.replay.as_ref().is_some_and(|playback| !playback.is_even)
    }

    /// Whether it is a replay that several queues may share. That loses the order between its conversations, so no
    /// result may depend on the order.
    pub fn is_shareable_replay(&self) -> bool {
        self.replay.is_some() && !self.has_captured_timing() && self.to.ports().is_empty()
    }

    pub fn is_empty_tcp(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.empty_tcp)
    }

    /// Whether all that follows its headers is padding.
    pub fn has_no_payload(&self) -> bool {
        self.is_empty_tcp() || self.packet.has_membership()
    }

    pub fn end(&self) -> Time {
        self.start + self.window
    }

    /// Over a round of sizes, or over the whole stream if that is shorter.
    pub fn mean_size(&self) -> Exact {
        if self.count < self.sizes.round() {
            Exact::from(self.sizes.total(self.count)) / self.count.into()
        } else {
            self.sizes.mean()
        }
    }

    pub fn frame_rate(&self) -> FrameRate {
        self.pace.frame_rate(self.mean_size())
    }

    /// What it takes of its link, at layer 1.
    pub fn bit_rate(&self) -> BitRate {
        if let Some(fragmentation) = &self.fragmentation {
            return BitRate(self.pace.frame_rate(self.sizes.mean()).0 * fragmentation.mean_wire_bytes() * 8.into());
        }
        match self.pace {
            Pace::Bits(rate) => rate,
            _ => BitRate(self.frame_rate().0 * (self.mean_size() + FRAME_OVERHEAD.into()) * 8.into()),
        }
    }

    pub fn l2_bit_rate(&self) -> BitRate {
        BitRate(self.frame_rate().0 * self.mean_size() * 8.into())
    }

    /// The outer DSCP, if the packet has an IP header. A replay has only [`Self::classes`].
    pub fn dscp(&self) -> Option<&Generator> {
        self.packet.outer_ip().map(|ip| ip.get("dscp").unwrap_or(&Generator::Constant(0)))
    }

    /// Addresses the frames to the gateway, now that its MAC is known.
    pub fn set_next_hop(&mut self, mac: MacAddr) {
        if let (Some(_), Some(eth)) = (self.next_hop.take(), self.packet.layers.first_mut()) {
            eth.set("dst", Generator::Constant(mac.to_bits()));
        }
    }
}
