//! Finds the streams whose bursts took longer to leave than planned, and so let the device's queues drain.
//!
//! A short and fast send is a burst too, since the lab's `lateness` may be many times its length.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::{Exact, Nanos, Picos, Time};

use crate::results::Remark;

/// A send is short if it lasts less than this. The default `lateness` is a tenth of it.
const SHORT_SEND_MILLIS: u64 = 100;

/// A short send is timed in so many parts, so that one stall does not spoil most of it.
const PARTS_OF_SHORT_SEND: u64 = 4;

/// How many of a stream's frames are timed together. It is 1 if none are.
fn frames_timed_together(stream: &Stream, allowance: Time) -> u64 {
    let is_short = stream.window < Time::millis(SHORT_SEND_MILLIS);
    let is_fast = stream.window < allowance * stream.count.into();
    if stream.burst == 1 && is_short && is_fast && stream.replay.is_none() && stream.step.is_none() {
        return stream.count.div_ceil(PARTS_OF_SHORT_SEND).max(1);
    }
    stream.burst
}

/// Says so if a long send, whose last frame left this late, took a tenth longer than planned and `tolerated` more.
pub(crate) fn stretched_send(stream: &Stream, lateness: Nanos, tolerated: Time) -> Option<Remark> {
    let planned = stream.window;
    let is_long = planned >= Time::millis(SHORT_SEND_MILLIS) && stream.count > 1;
    if !is_long || lateness.time() <= planned * Exact::ratio(1, 10) + tolerated {
        return None;
    }
    Some(Remark::SendStretched { stream: stream.name.clone(), planned, took: planned + lateness.time() })
}

pub(crate) struct BurstTimer {
    /// There is an entry for each of the trial's streams.
    streams: Vec<StreamBursts>,
    /// The last frames of these bursts have been written, and the device may not have taken them yet.
    ending: Vec<EndingBurst>,
    /// A burst may take a tenth longer than planned, and this much more.
    allowance: Nanos,
}

#[derive(Default)]
struct StreamBursts {
    burst: u64,
    count: u64,
    /// When the first frame of the current burst was planned, and when it was written.
    began: Option<(Picos, Nanos)>,
    kept_frames: u64,
    stretched_frames: u64,
    /// The planned and the real length of the stretched burst that took the least time.
    quickest_stretched: Option<(Nanos, Nanos)>,
}

struct EndingBurst {
    stream: usize,
    frames: u64,
    began: Nanos,
    planned_length: Nanos,
}

impl BurstTimer {
    /// Returns `None` if the port sends no bursts.
    pub fn of(trial: &Trial, port: PortId, allowance: Time) -> Option<Box<Self>> {
        trial.streams_from(port).find(|(_, stream)| frames_timed_together(stream, allowance) > 1)?;
        let mut streams = Vec::new();
        for stream in &trial.streams {
            let burst = frames_timed_together(stream, allowance);
            streams.push(StreamBursts { burst, count: stream.count, ..StreamBursts::default() });
        }
        Some(Box::new(Self { streams, ending: Vec::new(), allowance: allowance.nanos() }))
    }

    /// `start` is the frame's planned time.
    pub fn note_written(&mut self, id: StreamId, index: u64, start: Picos, now: Nanos) {
        let stream = &mut self.streams[id.index()];
        if stream.burst == 1 {
            return;
        }
        let position = index % stream.burst;
        if position == 0 {
            // A frame in fragments is written several times.
            stream.began.get_or_insert((start, now));
        } else if (position + 1 == stream.burst || index + 1 == stream.count)
            && let Some((planned, began)) = stream.began.take()
        {
            let planned_length = Picos(start.0.saturating_sub(planned.0)).nanos();
            self.ending.push(EndingBurst { stream: id.index(), frames: position + 1, began, planned_length });
        }
    }

    /// Says that the device had taken every frame that was written by `now`.
    pub fn note_taken(&mut self, now: Nanos) {
        for EndingBurst { stream, frames, began, planned_length } in self.ending.drain(..) {
            let stream = &mut self.streams[stream];
            let took = Nanos(now.0.saturating_sub(began.0));
            if took.0 <= planned_length.0 + planned_length.0 / 10 + self.allowance.0 {
                stream.kept_frames += frames;
                continue;
            }
            stream.stretched_frames += frames;
            if stream.quickest_stretched.is_none_or(|(_, quickest)| took < quickest) {
                stream.quickest_stretched = Some((planned_length, took));
            }
        }
    }

    /// Names a stream of which most frames left in stretched bursts. A stall that spoils only a few does no harm,
    /// since the others test the device.
    pub fn remark(&self, trial: &Trial) -> Option<Remark> {
        let at = self.streams.iter().position(|stream| stream.stretched_frames > stream.kept_frames)?;
        let (planned, took) = self.streams[at].quickest_stretched?;
        let stream = trial.streams[at].name.clone();
        Some(Remark::BurstsStretched { stream, planned: planned.time(), took: took.time() })
    }
}

#[cfg(test)]
mod tests {
    use trafspec_compiler::{Input, compile};

    use super::*;

    #[test]
    fn a_long_send_is_stretched_by_a_tenth_and_the_lateness() {
        let text = "port a { speed = 1Gbps }
            stream s { from = a, to = none, packet = eth() / ipv4() / udp(), rate = 1kpps }
            test t { send s for 300ms }";
        let input = Input { name: "spec", text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        let is_stretched =
            |late| stretched_send(&trial.streams[0], Time::millis(late).nanos(), Time::millis(10)).is_some();
        assert_eq!([40, 41].map(is_stretched), [false, true]);
    }
}
