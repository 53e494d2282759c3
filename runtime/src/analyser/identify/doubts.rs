//! What frames without a signature leave in doubt, so that it cannot become a pass.

use trafspec_ir::program::{Destination, Need, PortId};
use trafspec_ir::trial::Trial;
use trafspec_wire::{Protocol, dissect};

use crate::analyser::Arrival;
use crate::results::{Margin, StreamResults};

/// Counts unknown frames that may be ones which the device should have dropped, and changed instead.
pub(crate) struct Leaks {
    /// These ports send unsigned frames with `to = none`.
    senders: Vec<PortId>,
    suspects: u64,
}

impl Leaks {
    pub fn new(trial: &Trial) -> Self {
        let denied = trial.streams.iter().filter(|stream| !stream.signed && stream.to == Destination::None);
        let mut senders: Vec<_> = denied.map(|stream| stream.from).collect();
        senders.dedup();
        Self { senders, suspects: 0 }
    }

    pub fn note_unknown(&mut self, arrival: Arrival<'_>) {
        // A device's refusals go back to the sender.
        if self.senders.iter().all(|&sender| sender == arrival.port) {
            return;
        }
        // What a device sends of its own accord is multicast, or has no ports.
        let has_ports =
            dissect::headers(arrival.bytes).any(|found| matches!(found.protocol, Protocol::Tcp | Protocol::Udp));
        if has_ports && arrival.bytes[0] & 1 == 0 {
            self.suspects += 1;
        }
    }

    pub fn margin(&self) -> Option<Margin> {
        let why = "unknown TCP or UDP frames arrived, which may be unsigned frames with `to = none` that were changed";
        (self.suspects > 0).then(|| Margin::more_misdirected(self.suspects, why))
    }
}

/// `lookalikes` are streams whose frames arrived looking alike. What became of each is known only if all their frames
/// came, and came once.
pub(crate) fn mark_lookalikes_unmeasured(lookalikes: &[usize], streams: &mut [StreamResults]) {
    let is_whole = |stream: &StreamResults| {
        stream.to != Destination::None && stream.lost() == 0 && stream.total(|tally| tally.duplicates) == 0
    };
    if lookalikes.iter().all(|&at| is_whole(&streams[at])) {
        return;
    }
    let why = "its unsigned frames arrive looking like another stream's; give each its own payload or IP `id`";
    for &at in lookalikes {
        streams[at].mark_unmeasured(Need::Arrivals, why);
        streams[at].mark_unmeasured(Need::Strays, why);
    }
}
