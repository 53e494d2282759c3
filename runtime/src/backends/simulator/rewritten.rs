//! The steps of flows that are reflected or translated. Their bytes are no function of their number, so they are kept
//! from when a step is sent until it arrives.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use trafspec_ir::frames::{Decision, FrameBuilder, Rewriter, ScheduledFrame};
use trafspec_ir::program::{PortId, Side};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::{FinePicos, Nanos};
use trafspec_wire::signature::{Stamp, TrialTag};

use super::nat::Nat;
use crate::reflection::{Conversations, side};

struct Step {
    builder: FrameBuilder,
    rewriter: Rewriter,
    side: Side,
    /// This is `None` for UDP.
    flags: Option<u8>,
}

pub(super) struct Rewritten {
    conversations: Option<Arc<Conversations>>,
    tag: TrialTag,
    /// There is an entry for each of the trial's streams.
    steps: Vec<Option<Step>>,
    in_device: HashMap<(StreamId, u64), Vec<u8>>,
    /// The device delivers a frame before its latency has passed, and the other side must not hear of it so soon.
    arriving: BTreeMap<(Nanos, StreamId, u64), (PortId, Vec<u8>)>,
}

impl Rewritten {
    /// Returns `None` if no step of the trial needs it.
    pub fn new(trial: &Trial, tag: TrialTag, conversations: Option<Arc<Conversations>>, has_nat: bool) -> Option<Self> {
        let step = |(id, stream): (StreamId, &Stream)| {
            let step = stream.step.as_ref().filter(|step| step.is_reflected || has_nat)?;
            Some(Step {
                builder: FrameBuilder::in_trial(id, stream, tag),
                rewriter: Rewriter::new(stream)?,
                side: step.side,
                flags: stream.tcp_flags().map(|_| step.flags),
            })
        };
        let steps: Vec<_> = trial.numbered().map(step).collect();
        steps.iter().flatten().next()?;
        Some(Self { conversations, tag, steps, in_device: HashMap::new(), arriving: BTreeMap::new() })
    }

    pub fn has(&self, stream: StreamId) -> bool {
        self.steps[stream.index()].is_some()
    }

    /// Returns the bytes with which the tester sends a step, or `None` if it withholds it.
    pub fn build(&self, frame: ScheduledFrame) -> Option<Vec<u8>> {
        let step = self.steps[frame.stream.index()].as_ref()?;
        let mut bytes = step.builder.frame(frame.index, Stamp::new(self.tag, frame.start.nanos().0));
        if let Some(conversations) = &self.conversations {
            let Decision::Send(rewrite) = conversations.decide(frame, true) else { return None };
            step.rewriter.apply(&rewrite, &mut bytes);
        }
        Some(bytes)
    }

    /// Passes a step through the device's translation, and keeps it. Returns false if the translation drops it.
    pub fn enter(&mut self, frame: ScheduledFrame, mut bytes: Vec<u8>, nat: Option<&mut Nat>, now: FinePicos) -> bool {
        if let Some(step) = &self.steps[frame.stream.index()]
            && let Some(nat) = nat.filter(|nat| nat.translates(step.rewriter.is_ipv4()))
        {
            let endpoints = step.rewriter.endpoints(&bytes);
            let translated = match step.side {
                Side::Client => nat.outbound(endpoints, step.flags, now),
                Side::Server => nat.inbound(endpoints, step.flags, now),
            };
            let Some(rewrite) = translated else { return false };
            step.rewriter.apply(&rewrite, &mut bytes);
        }
        self.in_device.insert((frame.stream, frame.index), bytes);
        true
    }

    /// Takes a frame out of the device. With a port and a time, it will arrive there and then.
    pub fn leave(&mut self, frame: ScheduledFrame, arrival: Option<(PortId, Nanos)>) {
        if let (Some(bytes), Some((port, time))) = (self.in_device.remove(&(frame.stream, frame.index)), arrival) {
            self.arriving.insert((time, frame.stream, frame.index), (port, bytes));
        }
    }

    /// Returns the first frame that arrives by `until`.
    pub fn next_arrival(&mut self, until: Nanos) -> Option<(Nanos, PortId, Vec<u8>)> {
        let first = self.arriving.first_entry().filter(|first| first.key().0 <= until)?;
        let ((time, ..), (port, bytes)) = first.remove_entry();
        Some((time, port, bytes))
    }

    pub fn held_frames(&self) -> u64 {
        (self.in_device.len() + self.arriving.len()) as u64
    }
}

/// The simulated device changes no header's kind, so a server that speaks another IP version would never be reached.
pub(super) fn refusal(trial: &Trial) -> Option<Problem> {
    let ip = |stream: &Stream| stream.tuple().map(|tuple| tuple.ip);
    let other_version = trial
        .reflected_flows()
        .find_map(|steps| steps.iter().find(|step| side(step) == Side::Server && ip(step) != ip(&steps[0])))?;
    let problem = Problem::error("the simulator does not translate between IPv6 and IPv4");
    Some(problem.at(other_version.spans.packet, "this `reflect` needs that").help("run it with `--lab`"))
}
