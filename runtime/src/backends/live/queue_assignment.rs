//! Which queue sends each stream, which thread serves each queue, and which analyses each stream.

use std::cmp::Reverse;

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_wire::FRAME_OVERHEAD;

/// Each queue plans as if it had the link to itself, so a frame's wait behind another queue's counts as lateness.
/// A port is spread only if all its streams' frames or bursts, falling due at once, would take no more seconds than this.
const LONGEST_PILE_UP: f64 = 1e-3;

pub(super) struct QueueAssignment {
    /// By port and queue.
    pub queues: Vec<Vec<Queue>>,
    /// By stream: the receiver that analyses it.
    pub owners: Vec<usize>,
    /// Ports with several queues that send on one.
    pub unspread: Vec<PortId>,
}

pub(super) struct Queue {
    pub sender: usize,
    pub receiver: usize,
    /// In the order of `send`.
    pub streams: Vec<StreamId>,
    frames: u64,
}

/// Steps are kept in turn, and unsigned frames logged in order, only by a single sender.
fn needs_first_sender(stream: &Stream) -> bool {
    !stream.signed || stream.step.is_some()
}

fn piles_up(trial: &Trial, port: PortId) -> bool {
    let bytes = |stream: &Stream| stream.burst as f64 * f64::from(stream.sizes.max() + FRAME_OVERHEAD as u32);
    let at_once: f64 = trial.streams_from(port).map(|(_, stream)| bytes(stream)).sum();
    8.0 * at_once / trial.port(port).speed.0.to_f64() > LONGEST_PILE_UP
        || trial.streams_from(port).any(|(_, stream)| stream.replay.is_some())
}

impl QueueAssignment {
    /// `counts` gives each port's number of queues. There is at least one of everything.
    pub fn new(trial: &Trial, counts: &[usize], senders: usize, receivers: usize) -> Self {
        let mut queues: Vec<Vec<Queue>> = Vec::new();
        for (port, &count) in counts.iter().enumerate() {
            let before: usize = counts[..port].iter().sum();
            let is_tied = trial.streams_from(PortId(port)).any(|(_, stream)| needs_first_sender(stream));
            let queue = |number| Queue {
                sender: (number + if is_tied { 0 } else { before }) % senders,
                receiver: (number + before) % receivers,
                streams: Vec::new(),
                frames: 0,
            };
            queues.push((0..count).map(queue).collect());
        }
        let ports = (0..counts.len()).map(PortId);
        let unspread: Vec<PortId> = ports.filter(|&port| counts[port.0] > 1 && piles_up(trial, port)).collect();

        // Streams with no choice go first, and then the largest, each to whoever has least to do.
        let has_choice = |stream: &Stream| !needs_first_sender(stream) && !unspread.contains(&stream.from);
        let mut streams: Vec<_> = trial.numbered().collect();
        streams.sort_by_key(|(_, stream)| (has_choice(stream) && counts[stream.from.0] > 1, Reverse(stream.count)));
        let (mut sent, mut analysed) = (vec![0u64; senders], vec![0u64; receivers]);
        let mut owners = vec![0; streams.len()];
        for (id, stream) in streams {
            let choices = queues[stream.from.0].iter_mut().take(if has_choice(stream) { usize::MAX } else { 1 });
            let Some(queue) = choices.min_by_key(|queue| (sent[queue.sender], queue.frames)) else { continue };
            let owner = (0..receivers).min_by_key(|&receiver| analysed[receiver]).unwrap_or_default();
            owners[id.index()] = owner;
            queue.streams.push(id);
            for frames in [&mut queue.frames, &mut sent[queue.sender], &mut analysed[owner]] {
                *frames = frames.saturating_add(stream.count);
            }
        }
        queues.iter_mut().flatten().for_each(|queue| queue.streams.sort_unstable_by_key(|id| id.index()));
        Self { queues, owners, unspread }
    }
}

#[cfg(test)]
mod tests {
    use trafspec_compiler::{Input, compile};

    use super::*;

    /// The streams on each of two queues, when each stream has these attributes.
    fn spread(streams: &[&str]) -> Vec<Vec<usize>> {
        let mut text = "port a { speed = 1Gbps }
            stream base { from = a, to = none, packet = eth() / ipv4() / udp(), rate = 1kpps }\n"
            .to_owned();
        text.extend(streams.iter().enumerate().map(|(at, own)| format!("stream s{at} like base {{ {own} }}\n")));
        let names = Vec::from_iter((0..streams.len()).map(|at| format!("s{at}"))).join(", ");
        text += &format!("test t {{ send {names} for 10s }}");
        let input = Input { name: "spec", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        let queues = QueueAssignment::new(&trial, &[2], 2, 2).queues.remove(0);
        queues.iter().map(|queue| queue.streams.iter().map(|id| id.index()).collect()).collect()
    }

    #[test]
    fn streams_are_balanced_unless_they_need_one_sender() {
        assert_eq!(spread(&["", "rate = 3kpps", "rate = 2kpps"]), [vec![1], vec![0, 2]]);
        assert_eq!(spread(&["", "signature = false", "signature = false"]), [vec![1, 2], vec![0]]);
        assert_eq!(spread(&["", "burst = 2000"]), [vec![0, 1], vec![]]);
    }
}
