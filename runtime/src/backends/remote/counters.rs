//! One stream's counters at one poll, and the figures that no trial could give.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, MIN_FRAME, Protocol};

/// A device may add tags or a tunnel's headers that `arrives` does not state, of up to so many bytes.
const UNSTATED_HEADERS: u64 = 100;
/// Testers round their latencies, so two of them may disagree by this many nanoseconds.
const ROUNDING_NANOS: f64 = 1.0;

/// Totals since the trial started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    pub sent: u64,
    /// One for each port on which the tester counts the stream. On a port that it is not sent to, it is misdirected.
    pub arrivals: Vec<PortCounters>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PortCounters {
    pub port: PortId,
    pub frames: u64,
    /// With the FCS. `None` if the tester does not count them.
    pub bytes: Option<u64>,
    /// The error says why there is none.
    pub latency: Result<Latency, &'static str>,
}

/// In nanoseconds, from first bit out to last bit in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latency {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    /// How much of each the driver added to the tester's own figure. It may change from poll to poll.
    pub added: f64,
}

impl Counters {
    /// These counters, with `earlier`'s figures where they have none, so that a poll without one hides no fall.
    pub(super) fn or(&self, earlier: &Self) -> Self {
        let mut known = self.clone();
        for now in &mut known.arrivals {
            if let Some(before) = earlier.arrivals.iter().find(|before| before.port == now.port) {
                now.bytes = now.bytes.or(before.bytes);
                now.latency = now.latency.or(before.latency);
            }
        }
        known
    }

    /// Why these cannot follow `earlier`, if they cannot.
    pub(super) fn contradict(&self, earlier: &Self) -> Option<&'static str> {
        if self.sent < earlier.sent {
            return Some("its count of frames sent fell");
        }
        earlier.arrivals.iter().find_map(|before| match self.arrivals.iter().find(|now| now.port == before.port) {
            Some(now) => now.contradict(before),
            None if before.frames > 0 => Some("its count of frames received vanished"),
            None => None,
        })
    }
}

impl PortCounters {
    fn contradict(&self, earlier: &Self) -> Option<&'static str> {
        if self.frames < earlier.frames {
            return Some("its count of frames received fell");
        }
        if self.bytes.zip(earlier.bytes).is_some_and(|(now, before)| now < before) {
            return Some("its count of bytes received fell");
        }
        let (Ok(now), Ok(before)) = (self.latency, earlier.latency) else { return None };
        if now.max - now.added < before.max - before.added - ROUNDING_NANOS {
            Some("its greatest latency fell, so it is not that of the whole trial")
        } else if now.min - now.added > before.min - before.added + ROUNDING_NANOS {
            Some("its least latency rose, so it is not that of the whole trial")
        } else {
            None
        }
    }

    /// The counts of frames and of bytes may be read at different times, so only a settled trial's are compared.
    pub(super) fn impossible_bytes(&self, stream: &Stream) -> Option<&'static str> {
        let bytes = self.bytes?;
        let stated = stream.arrives.as_ref().map_or(0, |it| it.header_len().saturating_sub(stream.packet.header_len()));
        let largest = u64::from(stream.sizes.max()) + stated as u64 + UNSTATED_HEADERS;
        if bytes > self.frames.saturating_mul(largest) {
            Some("it counts more bytes than the frames can hold; if the device adds headers, state them in `arrives`")
        } else if bytes < self.frames.saturating_mul(smallest_whole_frame(stream)) {
            Some("it counts fewer bytes than whole frames hold, so some were cut, and it is not known how many")
        } else {
            None
        }
    }
}

/// The fewest bytes that a tester may count for one of the stream's frames that is not cut.
///
/// A device may take off or replace the headers, so only the payload and Ethernet's header are sure to be left.
fn smallest_whole_frame(stream: &Stream) -> u64 {
    let payload = (stream.sizes.min() as usize).saturating_sub(stream.packet.header_len() + FCS_LEN);
    (Protocol::Eth.blank().len() + payload).max(MIN_FRAME - FCS_LEN) as u64
}

impl Latency {
    /// `elapsed` is the longest that the trial can have run, in nanoseconds.
    pub(super) fn impossible(self, elapsed: f64) -> Option<&'static str> {
        let is_ordered = self.min <= self.mean + ROUNDING_NANOS && self.mean <= self.max + ROUNDING_NANOS;
        if !is_ordered {
            Some("its least, mean and greatest latency are not in that order")
        } else if self.min < 0.0 {
            Some("a frame arrived before it left, so the ports' clocks need synchronising")
        } else if self.max > elapsed {
            Some("a latency is longer than the trial, so the ports' clocks need synchronising")
        } else {
            None
        }
    }
}
