//! Which queue sends each stream, which thread serves each queue, and which analyses each stream.

use std::cmp::Reverse;

use trafspec_ir::program::PortId;
use trafspec_ir::replay::Share;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_wire::FRAME_OVERHEAD;

/// Each queue plans as if it had the link to itself, so a frame's wait behind another queue's counts as lateness.
/// A port is spread only if all its streams' frames or bursts, falling due at once, would take no more seconds than this.
const LONGEST_PILE_UP: f64 = 1e-3;
/// Handling a frame takes about as long as copying so many bytes.
const BYTES_FOR_A_FRAME: u64 = 2000;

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
    /// The part that it sends of each shareable replay among them.
    pub share: Share,
    work: u64,
}

/// What sending a stream costs, in the time that copying a byte takes.
fn work_of(stream: &Stream) -> u64 {
    stream.count.saturating_mul(BYTES_FOR_A_FRAME + u64::from(stream.sizes.min() + stream.sizes.max()) / 2)
}

/// Steps are kept in turn, and unsigned frames logged in order, only if each port's first queue is on the first sender.
fn ties_port(stream: &Stream) -> bool {
    !stream.signed || stream.step.is_some()
}

fn piles_up(trial: &Trial, port: PortId) -> bool {
    let bytes = |stream: &Stream| stream.burst as f64 * f64::from(stream.sizes.max() + FRAME_OVERHEAD as u32);
    let at_once: f64 = trial.streams_from(port).map(|(_, stream)| bytes(stream)).sum();
    8.0 * at_once / trial.port(port).speed.0.to_f64() > LONGEST_PILE_UP
        || trial.streams_from(port).any(|(_, stream)| stream.has_captured_timing())
}

/// A stream, or all the steps of a flow. Its streams go on the queue of one number, each on its own port.
struct Unit<'a> {
    streams: &'a [(StreamId, &'a Stream)],
    /// It may take any queue whose number is below this.
    choices: usize,
    work: u64,
}

impl QueueAssignment {
    /// `counts` gives each port's number of queues. There is at least one of everything.
    pub fn new(trial: &Trial, counts: &[usize], senders: usize, receivers: usize) -> Self {
        let mut queues: Vec<Vec<Queue>> = Vec::new();
        for (port, &count) in counts.iter().enumerate() {
            let before: usize = counts[..port].iter().sum();
            let is_tied = trial.streams_from(PortId(port)).any(|(_, stream)| ties_port(stream));
            let queue = |number| Queue {
                sender: (number + if is_tied { 0 } else { before }) % senders,
                receiver: (number + before) % receivers,
                streams: Vec::new(),
                share: Share::ALL,
                work: 0,
            };
            queues.push((0..count).map(queue).collect());
        }
        let ports = (0..counts.len()).map(PortId);
        let unspread: Vec<PortId> = ports.filter(|&port| counts[port.0] > 1 && piles_up(trial, port)).collect();
        let usable = |port: PortId| if unspread.contains(&port) { 1 } else { counts[port.0] };
        // The sides of a split replay take turns frame by frame, and other senders would have to wait for each.
        let has_split_replay = trial.has_split_replay();
        let choices_of = |stream: &Stream| {
            let may_move = if stream.step.is_some() { !has_split_replay } else { stream.signed };
            if may_move { usable(stream.from) } else { 1 }
        };

        let mut work_by_sender = vec![0u64; senders];
        let give = |queue: &mut Queue, id: StreamId, work: u64, work_by_sender: &mut [u64]| {
            queue.streams.push(id);
            queue.work = queue.work.saturating_add(work);
            work_by_sender[queue.sender] = work_by_sender[queue.sender].saturating_add(work);
        };
        let streams: Vec<_> = trial.numbered().collect();
        let mut units = Vec::new();
        for streams in
            streams.chunk_by(|(_, stream), (_, next)| stream.step.is_some() && stream.traffic == next.traffic)
        {
            if let &[(id, replay)] = streams
                && replay.is_shareable_replay()
            {
                let shares = usable(replay.from).min(senders).min(Share::MOST);
                for (number, queue) in queues[replay.from.0][..shares].iter_mut().enumerate() {
                    queue.share = Share::new(number, shares);
                    give(queue, id, work_of(replay) / shares as u64, &mut work_by_sender);
                }
                continue;
            }
            let choices = streams.iter().map(|(_, stream)| choices_of(stream)).min().unwrap_or(1);
            let work = streams.iter().map(|(_, stream)| work_of(stream)).fold(0, u64::saturating_add);
            units.push(Unit { streams, choices, work });
        }
        // Those with no choice go first, and then the largest, each to whoever has least to do.
        units.sort_by_key(|unit| (unit.choices > 1, Reverse(unit.work)));
        for unit in units {
            let of_port = &queues[unit.streams[0].1.from.0];
            let load = |&number: &usize| (work_by_sender[of_port[number].sender], of_port[number].work);
            let number = (0..unit.choices).min_by_key(load).unwrap_or(0);
            for &(id, stream) in unit.streams {
                give(&mut queues[stream.from.0][number], id, work_of(stream), &mut work_by_sender);
            }
        }
        queues.iter_mut().flatten().for_each(|queue| queue.streams.sort_unstable());
        Self { queues, owners: owners(trial, receivers), unspread }
    }

    /// Says for each sender whether it must keep in turn with the others: the first, and those with a flow.
    pub fn senders_in_turn(&self, trial: &Trial, senders: usize) -> Vec<bool> {
        let mut in_turn = vec![false; senders];
        in_turn[0] = true;
        for queue in self.queues.iter().flatten() {
            in_turn[queue.sender] |= queue.streams.iter().any(|&id| trial.stream(id).step.is_some());
        }
        in_turn
    }
}

/// Gives the longest streams out first, each to the receiver that has the fewest frames to analyse.
fn owners(trial: &Trial, receivers: usize) -> Vec<usize> {
    let mut streams: Vec<_> = trial.numbered().collect();
    streams.sort_by_key(|(_, stream)| Reverse(stream.count));
    let mut frames = vec![0u64; receivers];
    let mut owners = vec![0; streams.len()];
    for (id, stream) in streams {
        let owner = (0..receivers).min_by_key(|&receiver| frames[receiver]).unwrap_or_default();
        owners[id.index()] = owner;
        frames[owner] = frames[owner].saturating_add(stream.count);
    }
    owners
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use trafspec_compiler::{Input, compile};

    use super::*;

    fn trial_of(text: &str) -> Trial {
        let input = Input { name: "spec", text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap()
    }

    #[test]
    fn each_flow_has_one_sender_on_both_its_ports() {
        let trial = trial_of(
            "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
             flow f for i in 1..2 { from = a, to = b, rate = 10cps, count = 9
                                    packet = eth() / ipv4() / tcp(src = inc(1024, count = 9), dst = i) }
             test t { send f }",
        );
        let senders_of_flows = |counts: [usize; 2]| {
            let assignment = QueueAssignment::new(&trial, &counts, 2, 2);
            let mut pairs = BTreeSet::new();
            for queue in assignment.queues.iter().flatten() {
                pairs.extend(queue.streams.iter().map(|&id| (trial.stream(id).traffic.0, queue.sender)));
            }
            (Vec::from_iter(pairs), assignment.senders_in_turn(&trial, 2))
        };
        assert_eq!(senders_of_flows([2, 3]), (vec![(0, 0), (1, 1)], vec![true, true]));
        assert_eq!(senders_of_flows([2, 1]), (vec![(0, 0), (1, 0)], vec![true, false]));
    }

    /// The streams on each of two queues, when each stream has these attributes.
    fn spread(streams: &[&str]) -> Vec<Vec<usize>> {
        let mut text = "port a { speed = 1Gbps }
            stream base { from = a, to = none, packet = eth() / ipv4() / udp(), rate = 1kpps }\n"
            .to_owned();
        text.extend(streams.iter().enumerate().map(|(at, own)| format!("stream s{at} like base {{ {own} }}\n")));
        let names = Vec::from_iter((0..streams.len()).map(|at| format!("s{at}"))).join(", ");
        text += &format!("test t {{ send {names} for 10s }}");
        let queues = QueueAssignment::new(&trial_of(&text), &[2], 2, 2).queues.remove(0);
        queues.iter().map(|queue| queue.streams.iter().map(|id| id.index()).collect()).collect()
    }

    #[test]
    fn streams_are_balanced_unless_they_need_one_sender() {
        assert_eq!(spread(&["", "rate = 3kpps", "rate = 2kpps"]), [vec![1], vec![0, 2]]);
        assert_eq!(spread(&["", "signature = false", "signature = false"]), [vec![1, 2], vec![0]]);
        assert_eq!(spread(&["", "burst = 2000"]), [vec![0, 1], vec![]]);
    }
}
