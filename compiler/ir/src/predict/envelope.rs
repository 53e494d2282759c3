//! The most work that a stream can bring to a server in any stretch of time, as network calculus has it.

use trafspec_wire::FRAME_OVERHEAD;

use super::classes::queues_of;
use crate::program::{Dut, Generator};
use crate::trial::{Stream, Trial};
use crate::units::{BitRate, Exact, Time};

/// The time that a server spends on a frame.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub frame: Time,
    pub byte: Time,
}

impl Cost {
    pub fn of_link(speed: BitRate) -> Self {
        Self { frame: speed.byte_time() * FRAME_OVERHEAD.into(), byte: speed.byte_time() }
    }

    pub fn of(self, size: impl Into<Exact>) -> Time {
        self.frame + self.byte * size.into()
    }
}

/// In any time t, at most `burst + excess + load * t` of work.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub burst: Time,
    /// What uneven sizes and uneven departures add.
    pub excess: Time,
    pub load: Exact,
}

/// A stream as the device sees it.
pub(super) struct Source<'a> {
    pub stream: &'a Stream,
    pub queues: Vec<usize>,
    pub sizes: [u32; 2],
    /// Frames.
    pub burst: u64,
    /// Its own link.
    pub link: Cost,
    /// How much the time from being due to being wholly in can vary.
    jitter: Time,
}

impl<'a> Source<'a> {
    /// In the order of the trial's streams.
    pub fn all(dut: &Dut, trial: &'a Trial) -> Vec<Self> {
        let source = |stream: &'a Stream| Self {
            stream,
            queues: queues_of(dut, stream),
            sizes: [stream.sizes.min(), stream.sizes.max()],
            // Of a capture's own timing, only its mean rate over a loop is known.
            burst: if is_uneven(stream) { stream.sizes.round() } else { stream.burst }.min(stream.count),
            link: Cost::of_link(trial.port(stream.from).speed),
            jitter: Time::ZERO,
        };
        let mut sources: Vec<Self> = trial.streams.iter().map(source).collect();
        // A port is never asked for more than its speed, so its backlog is at most a burst of each stream.
        let mut backlogs = vec![Time::ZERO; trial.ports.len()];
        for source in &sources {
            let (backlog, due) = (&mut backlogs[source.stream.from.0], source.envelope(source.link));
            *backlog = *backlog + due.burst + due.excess;
        }
        for source in &mut sources {
            source.jitter = backlogs[source.stream.from.0] - source.link.of(source.sizes[0]);
        }
        sources
    }

    pub fn envelope(&self, cost: Cost) -> Envelope {
        let load = cost.of(self.stream.mean_size()).0 * self.stream.frame_rate().0;
        // A large frame is paid for by its longer slot, if the stream is paced by bits.
        let unpaid = (cost.byte - self.stream.pace.slot().1 * load).0.abs();
        let excess = Time(unpaid * self.swing()) + self.jitter * load;
        Envelope { burst: cost.of(self.sizes[1]) * self.burst.into(), excess, load }
    }

    /// The least time between the arrivals of two bursts. `None` if there is only one.
    pub fn gap(&self) -> Option<Time> {
        if is_uneven(self.stream) {
            return Some(Time::ZERO - self.jitter);
        }
        let (frame, byte) = self.stream.pace.slot();
        // With a `burst_rate`, a burst's last frame comes this much later than its first.
        let spread = self
            .stream
            .burst_pace
            .map_or(Time::ZERO, |pace| pace.time_of(1, self.sizes[0].into()) * (self.burst - 1).into());
        (self.stream.count > self.burst)
            .then(|| Cost { frame, byte }.of(self.sizes[0]) * self.burst.into() - spread - self.jitter)
    }

    /// The most by which the bytes of successive frames stray from their mean.
    fn swing(&self) -> Exact {
        let ([least, most], mean) = (self.sizes.map(Exact::from), self.stream.mean_size());
        match self.stream.sizes.generator() {
            _ if least == most => Exact::ZERO,
            Generator::Random { .. } => most - least,
            _ => {
                let frames = self.stream.sizes.round().min(self.stream.count);
                (most - mean) * (mean - least) / (most - least) * frames.into()
            }
        }
    }
}

fn is_uneven(stream: &Stream) -> bool {
    stream.replay.as_ref().is_some_and(|playback| !playback.is_even)
}

/// The least and the greatest size among these; zeros if there are none.
pub(super) fn size_range(sources: &[&Source<'_>]) -> [u32; 2] {
    let sizes = sources.iter().map(|source| source.sizes);
    sizes.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]).unwrap_or_default()
}
