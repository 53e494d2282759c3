//! One egress port of the simulated device: its policers, its buffers and its scheduler.

use std::cmp::Reverse;
use std::collections::VecDeque;

use trafspec_ir::frames::ScheduledFrame;
use trafspec_ir::program::{Dut, PortId, Queue};
use trafspec_ir::units::{BitRate, FinePicos};
use trafspec_wire::FRAME_OVERHEAD;

use super::meter::{Colour, TwoRateMeter};
use super::wire_time;

/// Whoever takes the frames that leave the device.
pub(super) trait Sink {
    /// `at` is when the frame's last bit has left the egress port.
    fn deliver(&mut self, frame: ScheduledFrame, port: PortId, at: FinePicos);
}

/// Between trials, nobody listens.
impl Sink for () {
    fn deliver(&mut self, _: ScheduledFrame, _: PortId, _: FinePicos) {}
}

#[derive(Clone, Copy)]
struct Held {
    frame: ScheduledFrame,
    /// Left from an earlier trial: it takes its turn on the link, and is not counted.
    stale: bool,
}

/// A token bucket, kept as the time at which it will be full again.
struct Policer {
    byte_time: FinePicos,
    depth: FinePicos,
    full_at: FinePicos,
}

impl Policer {
    fn new(limit: BitRate, max_frame: u32) -> Self {
        Self { byte_time: limit.byte_time().fine(), depth: Queue::policer_depth(limit, max_frame).fine(), full_at: 0 }
    }

    #[inline]
    fn allows(&mut self, size: u32, now: FinePicos) -> bool {
        let cost = wire_time(self.byte_time, size);
        let full_at = self.full_at.max(now) + cost;
        let allowed = full_at - now <= self.depth.max(2 * cost);
        if allowed {
            self.full_at = full_at;
        }
        allowed
    }
}

struct Class {
    policer: Option<Policer>,
    meter: Option<Box<TwoRateMeter>>,
    /// Of the frames in `ready`, and of those still on their way to it.
    bytes: u64,
    ready: VecDeque<Held>,
    /// The rank of its priority; 0 goes first.
    level: usize,
    /// The virtual time that a byte takes: the inverse of the weight.
    byte_cost: u128,
    /// The virtual time at which the first ready frame finishes.
    tag: u128,
}

impl Class {
    #[inline]
    fn tag_first(&mut self, virtual_time: u128) {
        if let Some(first) = self.ready.front() {
            self.tag = virtual_time + self.byte_cost * u128::from(first.frame.size + FRAME_OVERHEAD as u32);
        }
    }
}

/// Each port is brought up to date only when a frame comes to it, since nothing else depends on its state.
pub(super) struct Egress {
    port: PortId,
    byte_time: FinePicos,
    buffer: u64,
    free: FinePicos,
    classes: Vec<Class>,
    /// For each level, the tag last served: self-clocked fair queueing, in which an idle queue saves no credit.
    virtual_times: Vec<u128>,
    /// Frames in the forwarding engine or the fabric, with their queue and the time at which they are through.
    coming: VecDeque<(Held, usize, FinePicos)>,
    ready: usize,
}

impl Egress {
    pub fn new(dut: &Dut, port: PortId, speed: BitRate) -> Self {
        let mut priorities: Vec<_> = dut.queues.iter().map(|queue| Reverse(queue.priority)).collect();
        priorities.sort_unstable();
        let class = |queue: &Queue| Class {
            policer: queue.limit.map(|limit| Policer::new(limit, dut.max_frame)),
            meter: queue.meter.map(|meter| Box::new(TwoRateMeter::new(meter))),
            bytes: 0,
            ready: VecDeque::new(),
            level: priorities.partition_point(|other| other.0 > queue.priority),
            byte_cost: (1 << 56) / u128::from(queue.weight),
            tag: 0,
        };
        Self {
            port,
            byte_time: speed.byte_time().fine(),
            buffer: dut.buffer,
            free: 0,
            classes: dut.queues.iter().map(class).collect(),
            virtual_times: vec![0; dut.queues.len()],
            coming: VecDeque::new(),
            ready: 0,
        }
    }

    pub fn held_frames(&self) -> u64 {
        (self.ready + self.coming.len()) as u64
    }

    /// Starts every frame whose turn comes by `now`.
    #[inline]
    pub fn send_until(&mut self, now: FinePicos, sink: &mut impl Sink) {
        loop {
            let through = self.coming.front().map_or(FinePicos::MAX, |&(.., through)| through);
            if self.ready > 0 && self.free < through {
                if self.free > now {
                    return;
                }
                self.send_next(sink);
            } else if through <= now
                && let Some((held, queue, _)) = self.coming.pop_front()
            {
                self.free = self.free.max(through);
                self.make_ready(held, queue);
            } else {
                return;
            }
        }
    }

    #[inline]
    pub fn polices(&mut self, queue: usize, size: u32, now: FinePicos) -> bool {
        let class = &mut self.classes[queue];
        if let Some(meter) = &mut class.meter {
            let colour = meter.colour(size, now);
            // Under congestion, the other half of the buffer is kept for green frames.
            if colour == Colour::Red || (colour == Colour::Yellow && class.bytes > self.buffer / 2) {
                return true;
            }
        }
        class.policer.as_mut().is_some_and(|policer| !policer.allows(size, now))
    }

    /// Takes a frame that is through the fabric at `through`. Returns false if its queue has no room.
    #[inline]
    pub fn admit(
        &mut self,
        frame: ScheduledFrame,
        queue: usize,
        [now, through]: [FinePicos; 2],
        sink: &mut impl Sink,
    ) -> bool {
        let (held, class) = (Held { frame, stale: false }, &mut self.classes[queue]);
        if through == now && self.free <= now {
            self.free = now;
            self.transmit(held, sink);
        } else if class.bytes + u64::from(frame.size) > self.buffer {
            return false;
        } else {
            class.bytes += u64::from(frame.size);
            if through == now { self.make_ready(held, queue) } else { self.coming.push_back((held, queue, through)) }
        }
        true
    }

    /// Makes `now`, up to which everything has been sent, the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        self.free = self.free.saturating_sub(now);
        for (held, _, through) in &mut self.coming {
            (held.stale, *through) = (true, through.saturating_sub(now));
        }
        for class in &mut self.classes {
            class.ready.iter_mut().for_each(|held| held.stale = true);
            class.policer.iter_mut().for_each(|policer| policer.full_at = policer.full_at.saturating_sub(now));
            class.meter.iter_mut().for_each(|meter| meter.restart_clock(now));
        }
    }

    #[inline]
    fn make_ready(&mut self, held: Held, queue: usize) {
        let class = &mut self.classes[queue];
        class.ready.push_back(held);
        if class.ready.len() == 1 {
            class.tag_first(self.virtual_times[class.level]);
        }
        self.ready += 1;
    }

    #[inline]
    fn send_next(&mut self, sink: &mut impl Sink) {
        let waiting = self.classes.iter_mut().filter(|class| !class.ready.is_empty());
        if let Some(class) = waiting.min_by_key(|class| (class.level, class.tag))
            && let Some(held) = class.ready.pop_front()
        {
            class.bytes -= u64::from(held.frame.size);
            self.virtual_times[class.level] = class.tag;
            class.tag_first(class.tag);
            self.ready -= 1;
            self.transmit(held, sink);
        }
    }

    #[inline]
    fn transmit(&mut self, held: Held, sink: &mut impl Sink) {
        self.free += wire_time(self.byte_time, held.frame.size);
        if !held.stale {
            sink.deliver(held.frame, self.port, self.free);
        }
    }
}
