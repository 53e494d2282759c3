//! The tester's sending side.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use trafspec_ir::frames::{Schedule, ScheduledFrame};
use trafspec_ir::program::scramble;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{FinePicos, Picos};

use super::wire_time;

/// The tester's sending links, merged in the order in which the device has stored their frames.
pub(super) struct Links {
    links: Vec<Link>,
    /// When each link's current frame is wholly in, a tie-break, and the link.
    order: BinaryHeap<Reverse<(Picos, u32, u32)>>,
}

struct Link {
    schedule: Schedule,
    byte_time: FinePicos,
    current: Option<(ScheduledFrame, FinePicos)>,
}

impl Link {
    #[inline]
    fn advance(&mut self) -> Option<(ScheduledFrame, FinePicos)> {
        let stored = |frame: ScheduledFrame| frame.start.fine() + wire_time(self.byte_time, frame.size);
        std::mem::replace(&mut self.current, self.schedule.next().map(|frame| (frame, stored(frame))))
    }
}

impl Links {
    pub fn new(trial: &Trial) -> Self {
        let (mut links, mut order) = (Vec::new(), BinaryHeap::new());
        for (number, port) in (0..).zip(trial.sending_ports()) {
            let byte_time = trial.port(port).speed.byte_time().fine();
            let mut link = Link { schedule: Schedule::new(trial, port), byte_time, current: None };
            link.advance();
            order.extend(link.current.map(|(_, stored)| Reverse((Picos::from_fine(stored), 0, number))));
            links.push(link);
        }
        Self { links, order }
    }

    /// Frames that come in together are taken in port order. Once the device is `congested` they draw lots, or the
    /// first port would win every free place in a queue.
    #[inline]
    pub fn next(&mut self, congested: bool) -> Option<(ScheduledFrame, FinePicos)> {
        let mut first = self.order.peek_mut()?;
        let number = first.0.2;
        let link = &mut self.links[number as usize];
        let taken = link.advance();
        match link.current {
            Some((frame, stored)) => {
                let lot = if congested { scramble(frame.index << 16 | u64::from(number)) as u32 } else { 0 };
                *first = Reverse((Picos::from_fine(stored), lot, number));
            }
            None => drop(PeekMut::pop(first)),
        }
        taken
    }
}
