//! Counts a host's answer in place of the request that it belongs to.

use super::{Counted, Tracker};
use crate::analyser::count::parts::Stray;
use crate::analyser::{Arrival, Flaw, Identity};

impl Tracker<'_> {
    /// An answer is not compared with the frame that was sent. `identity` says whether it is damaged.
    pub fn count_answer(&mut self, arrival: Arrival<'_>, identity: Identity) -> Counted {
        let number = self.path_number(arrival.port);
        let class = self.classes.of(identity.index);
        let is_at_destination = number < self.destinations;
        if is_at_destination && !identity.is_damaged {
            self.receive(arrival, identity, number, class, false);
            return Counted::Undamaged;
        }
        self.count_damaged(class, arrival.port);
        let is_fragment = self.flaw == Some(Flaw::Corrupted) && arrival.is_fragment();
        if is_fragment {
            self.count_fragmented(identity.index, arrival.port);
        }
        self.note_damaged(Some(identity.index), arrival, is_fragment);
        self.count_stray_in_parts(Stray::Flawed(identity.index, arrival), arrival.port);
        Counted::Flawed
    }
}
