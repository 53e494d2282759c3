//! Counts a frame that is known to have arrived as it was sent, as on the simulator, without building or reading it.
//!
//! The results are those of [`Tracker::count`], since a frame of ours that nothing has touched is intact.

use trafspec_wire::Protocol;

use super::Tracker;
use crate::analyser::{Arrival, Identity};

impl Tracker<'_> {
    /// Returns whether an unchanged frame's bytes could tell it anything that the frame's index does not.
    pub fn needs_bytes(&self) -> bool {
        let stream = self.stream;
        // What we send as an ICMP error may be taken for a quotation.
        let mut protocols = stream.packet.layers.iter().filter_map(|layer| layer.protocol());
        let has_icmp = protocols.any(|protocol| matches!(protocol, Protocol::Icmp | Protocol::Icmpv6));
        !stream.signed || stream.step.is_some() || stream.arrives.is_some() || self.parts.is_some() || has_icmp
    }

    /// Counts a frame at one of its destinations, for a tracker that does not [need bytes](Self::needs_bytes). Only
    /// the length of the arrival's bytes is read.
    #[inline(always)]
    pub fn count_unchanged(&mut self, arrival: Arrival<'_>, identity: Identity) {
        let number = self.path_number(arrival.port);
        self.receive(arrival, identity, number, self.classes.of(identity.index), false);
    }
}
