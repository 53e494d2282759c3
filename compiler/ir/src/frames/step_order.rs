//! Whether the tester's own links keep the steps of each conversation in order.
//!
//! A step waits behind the other frames of its port, and its answer does not wait for it. On a slow port the answer can
//! then reach the device first, which no host would let happen.

use std::iter::Peekable;

use super::{Schedule, ScheduledFrame};
use crate::program::PortId;
use crate::trial::{Stream, StreamId, Trial};
use crate::units::{Picos, Time};

/// The search ends after so many frames, which take some tens of milliseconds to plan.
const MOST_FRAMES: usize = 1 << 22;

/// Returns the first step that is to leave its port before the step that it answers has left the other.
pub fn first_early_answer(trial: &Trial) -> Option<StreamId> {
    if !may_answer_early(trial) {
        return None;
    }
    let mut ports: Vec<(PortId, Peekable<Schedule>)> = Vec::new();
    for port in trial.sending_ports() {
        if trial.streams_from(port).any(|(_, stream)| stream.step.is_some()) {
            ports.push((port, Schedule::new(trial, port).peekable()));
        }
    }
    let byte_times: Vec<_> = trial.ports.iter().map(|port| port.speed.byte_time().fine()).collect();
    let end_of = |port: PortId, frame: &ScheduledFrame| {
        let bytes = u128::from(frame.size) + trafspec_wire::FRAME_OVERHEAD as u128;
        Picos::from_fine(frame.start.fine() + byte_times[port.0] * bytes)
    };
    let mut frames_left = vec![0u64; trial.streams.len()];
    for _ in 0..MOST_FRAMES {
        let waiting = ports.iter_mut().filter_map(|(port, frames)| Some((end_of(*port, frames.peek()?), frames)));
        let (_, earliest) = waiting.min_by_key(|(end, _)| *end)?;
        let frame = earliest.next()?;
        let position = frame.stream.index();
        frames_left[position] += 1;
        if request_of(trial, position).is_some() && frames_left[position - 1] <= frame.index {
            return Some(frame.stream);
        }
    }
    None
}

/// Returns the step that the stream at this position answers, if it answers one.
fn request_of(trial: &Trial, position: usize) -> Option<&Stream> {
    let stream = &trial.streams[position];
    let is_later_step = stream.step.as_ref().is_some_and(|step| step.number > 0);
    if !is_later_step {
        return None;
    }
    Some(&trial.streams[position - 1]).filter(|before| before.from != stream.from)
}

/// Rules out the usual trial without planning it. A frame waits for no more than one burst of each stream of its port.
fn may_answer_early(trial: &Trial) -> bool {
    let mut longest_waits = vec![Time::ZERO; trial.ports.len()];
    for stream in &trial.streams {
        let frame_time = trial.port(stream.from).speed.wire_time(stream.sizes.max());
        let burst = if stream.has_captured_timing() { stream.count } else { stream.burst.min(stream.count) };
        longest_waits[stream.from.0] = longest_waits[stream.from.0] + frame_time * burst.into();
    }
    trial.streams.iter().enumerate().any(|(position, answer)| {
        request_of(trial, position).is_some_and(|request| longest_waits[request.from.0] > answer.start - request.start)
    })
}
