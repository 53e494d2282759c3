//! The longest that a frame can wait in one queue of one egress port.

use trafspec_wire::FRAME_OVERHEAD;

use super::envelope::{Cost, Envelope, Source, size_range};
use crate::limits;
use crate::program::{Dut, Queue};
use crate::trial::Peak;
use crate::units::{BitRate, Exact, Time};

/// The parts of a wait.
#[derive(Default)]
pub(super) struct Wait {
    /// One burst of each stream that may go first.
    pub bursts: Time,
    /// Whether `bursts` holds those of the queue's own streams.
    pub counts_own: bool,
    pub on_wire: Time,
    pub jitter: Time,
    pub policed: Time,
    pub buffer: Time,
    pub weighted: Time,
    /// The load of all that can arrive later and still go first.
    pub overtaking: Exact,
}

/// A stream, or all that a policer lets through.
struct Rival {
    envelope: Envelope,
    policed: bool,
    /// Whether it is in another queue, so that its later frames may pass.
    overtakes: bool,
    gap: Option<Time>,
    running: (Time, Time),
    /// The least time from being due to being in.
    lead: Time,
}

pub(super) struct Egress<'a> {
    dut: &'a Dut,
    speed: BitRate,
    link: Cost,
    sources: Vec<&'a Source<'a>>,
    /// The longest time in the forwarding engine and the fabric.
    staged: Time,
}

impl<'a> Egress<'a> {
    pub fn new(dut: &'a Dut, speed: BitRate, sources: Vec<&'a Source<'a>>, staged: Time) -> Self {
        Self { dut, speed, link: Cost::of_link(speed), sources, staged }
    }

    /// `None` if queues of higher priority can keep the port busy for good.
    pub fn wait(&self, queue: usize) -> Option<Wait> {
        let policing = [false, true].into_iter();
        (policing.clone().find_map(|policed| self.within_capacity(queue, policed)))
            .or_else(|| policing.filter_map(|policed| self.overloaded(queue, policed)).min_by_key(|w| w.overtaking))
    }

    fn priority(&self, queue: usize) -> i32 {
        self.dut.queues[queue].priority
    }

    fn reaching(&self, chosen: impl Fn(usize) -> bool) -> Vec<&'a Source<'a>> {
        self.sources.iter().copied().filter(|source| source.queues.iter().any(|&queue| chosen(queue))).collect()
    }

    /// The time of the largest frame in the chosen queues, if they have any.
    fn largest(&self, chosen: impl Fn(usize) -> bool) -> Option<Time> {
        self.reaching(chosen).iter().map(|source| source.sizes[1]).max().map(|size| self.link.of(size))
    }

    /// What a queue's policer lets through, if that is less than it is offered.
    fn policer(&self, queue: usize) -> Option<Envelope> {
        let (limit, sources) = (self.dut.queues[queue].limit?, self.reaching(|other| other == queue));
        let depth = Queue::policer_depth(limit, size_range(&sources)[1].max(self.dut.max_frame));
        let load = limit.0 / self.speed.0;
        let offered: BitRate = sources.iter().map(|source| source.stream.bit_rate()).sum();
        (limit < offered).then_some(Envelope { burst: depth * load, excess: Time::ZERO, load })
    }

    /// The traffic of the chosen queues, as seen from `own`.
    fn rivals(&self, own: usize, chosen: impl Fn(usize) -> bool, policed: bool) -> Vec<Rival> {
        let queues = 0..self.dut.queues.len();
        let policers: Vec<_> = queues.map(|queue| self.policer(queue).filter(|_| policed && chosen(queue))).collect();
        let open = |queue: usize| chosen(queue) && policers[queue].is_none();
        let streams = self.reaching(open).into_iter().map(|source| Rival {
            envelope: source.envelope(self.link),
            policed: false,
            overtakes: source.queues.iter().any(|&queue| queue != own && open(queue)),
            gap: source.gap(),
            running: (source.stream.start, source.stream.end()),
            lead: source.link.of(source.sizes[0]),
        });
        let buckets = policers.iter().enumerate().filter_map(|(queue, &envelope)| {
            Some(Rival {
                envelope: envelope?,
                policed: true,
                overtakes: queue != own,
                gap: Some(Time::ZERO),
                running: (Time::ZERO, limits::TRIAL_TIME),
                lead: Time::ZERO,
            })
        });
        streams.chain(buckets).collect()
    }

    fn within_capacity(&self, queue: usize, policed: bool) -> Option<Wait> {
        let priority = self.priority(queue);
        let wait = Wait {
            on_wire: self.largest(|other| self.priority(other) < priority).unwrap_or_default(),
            counts_own: !policed || self.policer(queue).is_none(),
            ..Wait::default()
        };
        self.add_rivals(wait, self.rivals(queue, |other| self.priority(other) >= priority, policed), true)
    }

    /// The queue is full, and each other queue of its priority takes its weight's worth while it drains.
    fn overloaded(&self, queue: usize, policed: bool) -> Option<Wait> {
        let (priority, weight) = (self.priority(queue), self.dut.queues[queue].weight);
        let [least, most] = size_range(&self.reaching(|other| other == queue)).map(u64::from);
        let room = self.dut.buffer.saturating_sub(least);
        let frames = room / least;
        let buffer = self.link.byte * (room.min(frames * most) + frames * FRAME_OVERHEAD as u64).into();
        let peers = (0..self.dut.queues.len()).filter(|&other| other != queue && self.priority(other) == priority);
        let weighted = peers.filter_map(|peer| {
            let share = Exact::from(self.dut.queues[peer].weight) / weight.into();
            Some(self.largest(|other| other == peer)? + (buffer + self.link.of(most)) * share)
        });
        let on_wire = self.largest(|other| self.priority(other) <= priority).unwrap_or_default();
        let wait = Wait { buffer, weighted: weighted.sum(), on_wire, ..Wait::default() };
        self.add_rivals(wait, self.rivals(queue, |other| self.priority(other) > priority, policed), false)
    }

    /// If the port `drains`, a rival that cannot send twice in a busy period counts for one burst only.
    fn add_rivals(&self, mut wait: Wait, mut rivals: Vec<Rival>, drains: bool) -> Option<Wait> {
        for rival in &rivals {
            let total = if rival.policed { &mut wait.policed } else { &mut wait.bursts };
            *total = *total + rival.envelope.burst;
        }
        rivals.retain(|rival| rival.gap.is_some());
        rivals.sort_by_key(|rival| rival.gap);
        let (mut load, mut repeating) = (Exact::ZERO, 0);
        let work = self.staged + wait.on_wire + wait.bursts + wait.policed;
        for rival in &rivals {
            if drains && load < Exact::ONE && rival.gap > Some(Time((work + wait.jitter).0 / (Exact::ONE - load))) {
                break;
            }
            wait.jitter = wait.jitter + rival.envelope.excess;
            wait.overtaking += if rival.overtakes { rival.envelope.load } else { Exact::ZERO };
            (load, repeating) = (load + rival.envelope.load, repeating + 1);
        }
        if load > Exact::ONE {
            // Streams that take turns may fit although their sum does not.
            let peak = |overtakes: bool| {
                let side = rivals[..repeating].iter().filter(|rival| rival.overtakes == overtakes);
                Peak::of(side.map(|rival| (rival.running.0, rival.running.1, rival.envelope.load))).value
            };
            wait.overtaking = peak(true);
            load = wait.overtaking + peak(false);
            wait.jitter = wait.jitter + rivals.iter().map(|rival| rival.lead * rival.envelope.load).sum();
        }
        // Peaks are rounded down, so a full port may read as a hair less.
        (load <= Exact::ONE && wait.overtaking < Exact::ratio(999_999, 1_000_000)).then_some(wait)
    }
}
