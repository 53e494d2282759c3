//! The tester's sending side.

use std::hint::select_unpredictable;

use trafspec_ir::frames::{Schedule, ScheduledFrame};
use trafspec_ir::program::scramble;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{FinePicos, Picos};

use super::wire_time;

/// From the top: when a link's current frame is wholly in, in picoseconds; a tie-break of 32 bits; the link's number.
type Key = u128;
const FINISHED: Key = Key::MAX;

/// The tester's sending links, merged in the order in which the device has stored their frames.
pub(super) struct Links {
    links: Vec<Link>,
    /// A tournament, whose second half holds the links' keys. Node n holds the lesser of nodes 2n and 2n + 1. Unlike a
    /// heap it needs no branch on a key, which would be mispredicted whenever links draw lots.
    tree: Vec<Key>,
}

struct Link {
    schedule: Schedule,
    byte_time: FinePicos,
    current: ScheduledFrame,
    /// When the current frame is wholly in.
    stored: FinePicos,
}

impl Link {
    /// Moves on to its next frame, and returns the key of that.
    #[inline(always)]
    fn advance(&mut self, number: u32, draws_lots: bool) -> Key {
        let Some(frame) = self.schedule.next() else { return FINISHED };
        self.current = frame;
        self.stored = frame.start.fine() + wire_time(self.byte_time, frame.size);
        let lot = if draws_lots { scramble(frame.index << 16 | u64::from(number)) as u32 } else { 0 };
        Key::from(Picos::from_fine(self.stored).0) << 64 | Key::from(u64::from(lot) << 32 | u64::from(number))
    }
}

impl Links {
    pub fn new(trial: &Trial) -> Self {
        let ports = trial.sending_ports();
        let leaves = ports.len().next_power_of_two();
        let mut links = Self { links: Vec::new(), tree: vec![FINISHED; 2 * leaves] };
        for (number, port) in (0..).zip(ports) {
            let byte_time = trial.port(port).speed.byte_time().fine();
            let mut link =
                Link { schedule: Schedule::new(trial, port), byte_time, current: ScheduledFrame::default(), stored: 0 };
            links.set_key(number, link.advance(number, false));
            links.links.push(link);
        }
        links
    }

    #[inline(always)]
    fn set_key(&mut self, number: u32, mut key: Key) {
        let mut node = self.tree.len() / 2 + number as usize;
        while node > 1 {
            self.tree[node] = key;
            let rival = self.tree[node ^ 1];
            key = select_unpredictable(key < rival, key, rival);
            node /= 2;
        }
        self.tree[1] = key;
    }

    /// Frames that come in together are taken in port order. Once the device is `congested` they draw lots, or the
    /// first port would win every free place in a queue.
    #[inline(always)]
    pub fn next(&mut self, congested: bool) -> Option<(ScheduledFrame, FinePicos)> {
        // No link has the number that `FINISHED` ends in.
        let number = self.tree[1] as u32;
        let link = self.links.get_mut(number as usize)?;
        let taken = (link.current, link.stored);
        let key = link.advance(number, congested);
        self.set_key(number, key);
        Some(taken)
    }
}
