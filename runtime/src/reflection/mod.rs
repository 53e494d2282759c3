//! What the tester remembers of each open conversation of a flow with `reply = reflect`.
//!
//! The analyser writes what arrived, and the senders read it to make the next step. A conversation's number gives its
//! slot in a ring, so nothing is looked up, allocated or freed while a trial runs.

mod ring;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use trafspec_ir::frames::{Decision, Rewrite, ScheduledFrame};
use trafspec_ir::program::{Generator, Side};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::Protocol;
use trafspec_wire::signature::TrialTag;

pub(crate) use self::ring::{Ring, State};

/// A segment with no payload that acknowledges nothing, such as a SYN, has only its sequence number to be known by, and
/// the device may shift that. So its window also counts the conversations, in a range that holds no common default.
const FIRST_MARK: u16 = 40_000;
pub(crate) const MARKS: u64 = 1 << 14;
/// The marks of two flows lie this far apart, which spreads any number of flows evenly.
const MARKS_BETWEEN_FLOWS: u64 = 10_125;

/// A TCP sequence or acknowledgement number as the spec plans it.
#[derive(Clone, Copy)]
pub(crate) struct Planned {
    start: u32,
    step: u32,
}

impl Planned {
    fn of(stream: &Stream, field: &str, tag: TrialTag) -> Option<Self> {
        match *stream.packet.layers.last()?.get(field)?.in_trial(tag) {
            Generator::Sequence { start, step, .. } => Some(Self { start, step }),
            _ => None,
        }
    }

    #[inline]
    pub fn at(self, index: u64) -> u32 {
        self.start.wrapping_add(self.step.wrapping_mul(index as u32))
    }
}

pub(crate) struct ReflectedStep {
    /// This is the position of its flow in `Conversations::rings`.
    pub flow: usize,
    pub number: u16,
    pub side: Side,
    /// This is the number of the other side's last step before it.
    request: Option<u16>,
    /// The other side is planned to answer this step so long after it.
    pub answered_after: Option<Nanos>,
    pub seq: Option<Planned>,
    pub ack: Option<Planned>,
    pub is_marked: bool,
    pub withheld: AtomicU64,
}

impl ReflectedStep {
    /// Returns the TCP window that marks this conversation.
    #[inline]
    pub fn mark(&self, index: u64) -> u16 {
        FIRST_MARK + ((index + self.flow as u64 * MARKS_BETWEEN_FLOWS) % MARKS) as u16
    }

    /// Returns the last conversation up to `latest` that has this mark.
    pub fn marked_with(&self, window: u16, latest: u64) -> Option<u64> {
        if u64::from(window.wrapping_sub(FIRST_MARK)) >= MARKS {
            return None;
        }
        latest.checked_sub(u64::from(self.mark(latest).wrapping_sub(window)) % MARKS)
    }
}

pub(crate) struct Conversations {
    /// There is one ring for each reflected flow.
    pub rings: Vec<Ring>,
    /// There is an entry for each of the trial's streams.
    steps: Vec<Option<ReflectedStep>>,
}

impl Conversations {
    /// Returns `None` if no flow of the trial reflects.
    pub fn new(trial: &Trial, tag: TrialTag) -> Option<Self> {
        trial.reflected_flows().next()?;
        let mut rings = Vec::new();
        let mut steps = Vec::new();
        for streams in trial.by_send() {
            if !streams[0].is_reflected() {
                steps.extend(streams.iter().map(|_| None));
                continue;
            }
            let server = streams.iter().find(|stream| side(stream) == Side::Server);
            // With no step of the server, nothing says which version the requests will arrive with.
            let is_ipv4 = server.and_then(Stream::tuple).is_some_and(|tuple| tuple.ip == Protocol::Ipv4);
            steps.extend(reflected_steps(streams, rings.len(), tag).into_iter().map(Some));
            rings.push(Ring::new(Stream::remembered_conversations(streams), is_ipv4));
        }
        Some(Self { rings, steps })
    }

    #[inline]
    pub fn step(&self, stream: StreamId) -> Option<&ReflectedStep> {
        self.steps[stream.index()].as_ref()
    }

    /// Says what becomes of a step that is due. With `is_overdue`, a request that has not arrived is given up.
    #[inline]
    pub fn decide(&self, frame: ScheduledFrame, is_overdue: bool) -> Decision {
        let mut rewrite = Rewrite::default();
        let Some(step) = self.step(frame.stream) else { return Decision::Send(rewrite) };
        if step.is_marked {
            rewrite.window = Some(step.mark(frame.index));
        }
        let Some(request) = step.request else { return Decision::Send(rewrite) };
        let slot = self.rings[step.flow].slot(frame.index);
        loop {
            match slot.state() {
                Some(state) if !state.is_abandoned() && state.has_reached(request) => break,
                Some(state) if !state.is_abandoned() => {
                    if !is_overdue {
                        return Decision::Wait;
                    }
                    // This fails if the request has arrived in the meantime.
                    slot.try_change(state, state.abandoned());
                }
                _ => {
                    step.withheld.fetch_add(1, Relaxed);
                    return Decision::Withhold;
                }
            }
        }
        if step.side == Side::Server {
            rewrite.endpoints = Some(slot.endpoints().reversed());
        }
        if step.ack.is_some() {
            rewrite.ack_shift = slot.shift(step.side.other());
        }
        Decision::Send(rewrite)
    }

    /// Returns the shortest time between a step and its answer.
    pub fn shortest_turn(&self) -> Option<Nanos> {
        self.steps.iter().flatten().filter_map(|step| step.answered_after).min()
    }
}

pub(crate) fn side(stream: &Stream) -> Side {
    stream.step.as_ref().map_or(Side::Client, |step| step.side)
}

fn reflected_steps(streams: &[Stream], flow: usize, tag: TrialTag) -> Vec<ReflectedStep> {
    let mut steps = Vec::new();
    let mut request = None;
    for (at, stream) in streams.iter().enumerate() {
        if at > 0 && side(&streams[at - 1]) != side(stream) {
            request = Some(at as u16 - 1);
        }
        let answer = streams.get(at + 1).filter(|next| side(next) != side(stream));
        let ack = Planned::of(stream, "ack", tag);
        let sets_window = stream.packet.layers.last().is_some_and(|tcp| tcp.get("window").is_some());
        steps.push(ReflectedStep {
            flow,
            number: at as u16,
            side: side(stream),
            request,
            answered_after: answer.map(|answer| (answer.start - stream.start).nanos()),
            seq: Planned::of(stream, "seq", tag),
            ack,
            is_marked: stream.is_empty_tcp() && ack.is_none() && !sets_window,
            withheld: AtomicU64::new(0),
        });
    }
    steps
}
