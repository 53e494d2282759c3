//! What a port's counters say of one trial.

use super::drivers::device::Status;
use crate::results::Remark;

#[derive(Debug, Default, PartialEq)]
pub(super) struct CounterDelta {
    /// Frames that arrived and that the tester dropped.
    pub rx_drops: u64,
    /// Whether the NIC ran out of buffers. Its count of the frames that it then dropped may come seconds later.
    rx_starved: bool,
    /// Frames with a bad FCS or length, which may be the device's doing.
    rx_errors: u64,
    pub rx_oversize: u64,
    /// The kernel's drops, if they are put down to frames that no protocol claimed and are too few to be those.
    unexplained_drops: u64,
    /// Whether the kernel kept IPv4 fragments from the tester.
    reassembled: bool,
    /// Whether a ring may have overflowed uncounted.
    ring_filled: bool,
    /// Whether an XDP program may have kept arrivals from the tester.
    hidden_by_xdp: bool,
    /// Frames counted as sent that never left.
    tx_drops: u64,
    /// Frames that a qdisc dropped for good.
    qdisc_drops: u64,
    /// Frames that a qdisc refused, and that left when they were sent again.
    qdisc_refusals: u64,
    /// Frames that a qdisc still held when the trial ended.
    qdisc_backlog: u64,
    qdisc_delayed: bool,
    /// Whether the kernel refused any frame, in a qdisc, a filter or the driver.
    pub kernel_refused: bool,
    pub lost_link: bool,
}

/// How many of the `sent` frames the port's own count does not show as having left.
pub(super) fn missing_frames(before: &Status, after: &Status, sent: u64) -> u64 {
    transmitted(before, after).map_or(0, |transmitted| sent.saturating_sub(transmitted))
}

fn transmitted(before: &Status, after: &Status) -> Option<u64> {
    Some(after.transmitted?.saturating_sub(before.transmitted?))
}

impl CounterDelta {
    /// `sent` is the number of frames that the driver took.
    pub fn between(before: &Status, after: &Status, sent: u64) -> Self {
        let rise = |counter: fn(&Status) -> u64| counter(after).saturating_sub(counter(before));
        let counted_drops = rise(|status| status.kernel_drops);
        let unclaimed = rise(|status| status.unclaimed);
        let kernel_drops = counted_drops.saturating_sub(unclaimed);
        let saw_every_arrival = after.rx_packets.is_some()
            && rise(|status| status.rx_packets.unwrap_or_default()) <= rise(|status| status.rx_seen);
        let mut delta = Self {
            rx_drops: rise(|status| status.rx_drops) + kernel_drops,
            rx_starved: rise(|status| status.rx_starved) > 0,
            rx_errors: rise(|status| status.rx_errors),
            rx_oversize: rise(|status| status.rx_oversize),
            unexplained_drops: if counted_drops < unclaimed { counted_drops } else { 0 },
            reassembled: rise(|status| status.reassembled) > 0,
            ring_filled: rise(|status| status.ring_fills) > 0,
            hidden_by_xdp: (before.has_xdp || after.has_xdp) && !saw_every_arrival,
            tx_drops: rise(|status| status.tx_drops).max(missing_frames(before, after, sent)),
            qdisc_drops: rise(|status| status.qdiscs.drops_elsewhere),
            qdisc_refusals: 0,
            qdisc_backlog: after.qdiscs.backlog,
            qdisc_delayed: rise(|status| status.qdiscs.delays) > 0,
            kernel_refused: rise(|status| status.tx_refusals) > 0,
            lost_link: !after.up || rise(|status| status.link_changes) > 0,
        };
        // A qdisc counts refusals and drops together. Only an exact count of the frames that left shows that none was
        // dropped, because frames of the host's own could make up for missing ones.
        if transmitted(before, after) == Some(sent) {
            delta.qdisc_refusals = rise(|status| status.qdiscs.drops);
        } else {
            delta.qdisc_drops += rise(|status| status.qdiscs.drops);
        }
        // A port that sent nothing held up none of the trial's frames, whatever its qdisc did to those of the host.
        if sent == 0 {
            return Self { qdisc_drops: 0, qdisc_refusals: 0, qdisc_backlog: 0, qdisc_delayed: false, ..delta };
        }
        delta
    }

    /// How many arrivals the port may have discarded, though that is no fault of the tester's.
    pub fn discarded(&self) -> u64 {
        self.rx_errors + self.unexplained_drops
    }

    /// `port` is the port's name with its device, and `device` is the device alone.
    pub fn remarks(&self, port: &str, device: &str) -> Vec<Remark> {
        let port = || port.to_owned();
        let interface = || device.to_owned();
        let mut remarks = Vec::new();
        if self.lost_link {
            remarks.push(Remark::LinkLost { port: port() });
        }
        if self.rx_drops > 0 {
            remarks.push(Remark::RxDropped { frames: self.rx_drops, port: port() });
        } else if self.rx_starved {
            remarks.push(Remark::RxStarved { port: port() });
        }
        if self.ring_filled && self.rx_drops == 0 {
            remarks.push(Remark::RxRingFilled { port: port() });
        }
        if self.rx_oversize > 0 {
            remarks.push(Remark::RxOversize { frames: self.rx_oversize, port: port() });
        }
        if self.reassembled {
            remarks.push(Remark::FragmentsHidden { port: port() });
        }
        if self.hidden_by_xdp {
            remarks.push(Remark::XdpAttached { port: port(), interface: interface() });
        }
        // These overlap, so only the one that says most about the cause is given.
        if self.qdisc_backlog > 0 {
            remarks.push(Remark::QdiscHeld { frames: self.qdisc_backlog, port: port(), interface: interface() });
        } else if self.qdisc_drops > 0 {
            remarks.push(Remark::QdiscDropped { frames: self.qdisc_drops, port: port(), interface: interface() });
        } else if self.qdisc_delayed {
            remarks.push(Remark::QdiscDelayed { port: port(), interface: interface() });
        } else if self.tx_drops > 0 {
            remarks.push(Remark::TxDropped { frames: self.tx_drops, port: port() });
        } else if self.qdisc_refusals > 0 {
            remarks.push(Remark::QdiscFull { frames: self.qdisc_refusals, port: port(), interface: interface() });
        }
        if self.rx_errors > 0 {
            remarks.push(Remark::RxErrors { frames: self.rx_errors, port: port() });
        }
        remarks
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::live::host::QdiscCounters;

    /// The codes of a trial that sent 100 frames.
    fn codes(before: Status, after: Status) -> Vec<&'static str> {
        CounterDelta::between(&before, &after, 100).remarks("", "").iter().map(Remark::code).collect()
    }

    fn having_sent(frames: u64) -> Status {
        Status { up: true, transmitted: Some(frames), ..Status::default() }
    }

    #[test]
    fn only_this_trials_real_drops_count() {
        let before = Status { rx_drops: 7, kernel_drops: 7, ..having_sent(50) };
        let clean = Status { kernel_drops: 17, unclaimed: 10, transmitted: Some(153), ..before };
        assert_eq!(CounterDelta::between(&before, &clean, 100), CounterDelta::default());
        let bad = Status { rx_drops: 9, kernel_drops: 18, transmitted: Some(146), link_changes: 2, ..clean };
        let expected = CounterDelta { rx_drops: 3, tx_drops: 4, lost_link: true, ..CounterDelta::default() };
        assert_eq!(CounterDelta::between(&before, &bad, 100), expected);
    }

    #[test]
    fn unclaimed_frames_excuse_the_kernels_drops_only_if_it_counted_them() {
        let discarded = |kernel_drops, rx_errors| {
            let after = Status { kernel_drops, rx_errors, unclaimed: 200, ..having_sent(100) };
            CounterDelta::between(&having_sent(0), &after, 100).discarded()
        };
        assert_eq!([discarded(0, 0), discarded(200, 0), discarded(100, 0), discarded(0, 7)], [0, 0, 100, 7]);
    }

    #[test]
    fn a_nic_that_sent_nothing_or_counted_drops_is_at_fault() {
        assert_eq!(codes(having_sent(0), having_sent(0)), ["tx_dropped"]);
        assert_eq!(codes(having_sent(0), Status { tx_drops: 1, ..having_sent(100) }), ["tx_dropped"]);
    }

    #[test]
    fn a_full_ring_or_a_frame_that_was_too_long_raises_a_doubt() {
        assert_eq!(codes(having_sent(0), Status { ring_fills: 1, ..having_sent(100) }), ["rx_ring_filled"]);
        assert_eq!(codes(having_sent(0), Status { ring_fills: 1, rx_drops: 1, ..having_sent(100) }), ["rx_dropped"]);
        assert_eq!(codes(having_sent(0), Status { rx_oversize: 1, ..having_sent(100) }), ["rx_oversize"]);
    }

    #[test]
    fn a_nic_that_ran_out_of_buffers_is_at_fault_before_it_has_counted_its_drops() {
        let before = Status { rx_starved: 4, ..having_sent(0) };
        assert!(codes(before, Status { rx_starved: 4, ..having_sent(100) }).is_empty());
        assert_eq!(codes(before, Status { rx_starved: 5, ..having_sent(100) }), ["rx_starved"]);
    }

    #[test]
    fn the_hosts_own_frames_do_not_hide_what_a_qdisc_dropped() {
        let qdiscs = QdiscCounters { drops: 2, ..QdiscCounters::default() };
        assert_eq!(codes(having_sent(0), Status { qdiscs, ..having_sent(100) }), ["qdisc_full"]);
        assert_eq!(codes(having_sent(0), Status { qdiscs, ..having_sent(105) }), ["qdisc_dropped"]);
    }

    #[test]
    fn an_xdp_program_must_be_seen_to_pass_every_frame() {
        let before = Status { has_xdp: true, rx_packets: Some(0), ..having_sent(0) };
        let after = Status { has_xdp: true, rx_packets: Some(10), rx_seen: 10, ..having_sent(100) };
        assert!(codes(before, after).is_empty());
        assert_eq!(codes(before, Status { rx_seen: 9, ..after }), ["xdp_attached"]);
        assert_eq!(codes(before, Status { rx_packets: None, ..after }), ["xdp_attached"]);
    }
}
