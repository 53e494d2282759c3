//! What frames without a signature leave in doubt, so that it cannot become a pass.

use trafspec_ir::program::{Destination, Need, PortId};
use trafspec_ir::trial::Trial;
use trafspec_wire::{Protocol, dissect};

use crate::analyser::Arrival;
use crate::results::{Margin, StreamResults};

/// Counts unknown frames that may be ones which the device should have dropped, and changed instead.
pub(crate) struct Leaks {
    /// The ports that send unsigned frames with `to = none`.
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

    /// A device's own chatter is multicast or has no ports, and its refusals go back to the sender.
    pub fn unknown(&mut self, Arrival { port, bytes, .. }: Arrival<'_>) {
        let has_ports = || dissect::headers(bytes).any(|found| matches!(found.protocol, Protocol::Tcp | Protocol::Udp));
        let is_suspect = self.senders.iter().any(|&sender| sender != port) && has_ports() && bytes[0] & 1 == 0;
        self.suspects += u64::from(is_suspect);
    }

    pub fn margin(&self) -> Option<Margin> {
        let why = "unknown TCP or UDP frames arrived, which may be unsigned frames with `to = none` that were changed";
        (self.suspects > 0).then(|| Margin::more_misdirected(self.suspects, why))
    }
}

/// `rivals` are streams whose frames arrived looking alike. Only if all came once is it known what became of each.
pub(crate) fn mark_lookalikes_unmeasured(rivals: &[usize], streams: &mut [StreamResults]) {
    let is_whole = |stream: &StreamResults| {
        stream.to != Destination::None && stream.lost() == 0 && stream.total(|tally| tally.duplicates) == 0
    };
    if !rivals.iter().all(|&at| is_whole(&streams[at])) {
        let why = "its unsigned frames arrive looking like another stream's; give each its own payload or IP `id`";
        for &at in rivals {
            streams[at].mark_unmeasured(Need::Arrivals, why);
            streams[at].mark_unmeasured(Need::Strays, why);
        }
    }
}
