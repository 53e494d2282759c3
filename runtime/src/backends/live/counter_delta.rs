//! What a port's counters say of one trial.

use super::drivers::device::Status;

#[derive(Debug, Default, PartialEq)]
pub(super) struct CounterDelta {
    /// Frames that arrived and that the tester dropped.
    pub rx_drops: u64,
    /// Frames counted as sent that never left.
    pub tx_drops: u64,
    /// Frames with a bad FCS or length, which may be the device's doing.
    pub rx_errors: u64,
    pub qdisc_drops: u64,
    pub lost_link: bool,
}

impl CounterDelta {
    /// `sent` is the number of frames that the driver took.
    pub fn between(before: &Status, after: &Status, sent: u64) -> Self {
        let rise = |counter: fn(&Status) -> u64| counter(after).saturating_sub(counter(before));
        // A NIC that does not keep this count leaves it at zero.
        let transmitted = rise(|status| status.transmitted.unwrap_or_default());
        let stuck = if transmitted == 0 { 0 } else { sent.saturating_sub(transmitted) };
        let kernel_drops = rise(|status| status.kernel_drops).saturating_sub(rise(|status| status.unclaimed));
        Self {
            rx_drops: rise(|status| status.rx_drops) + kernel_drops,
            tx_drops: rise(|status| status.tx_drops).max(stuck),
            rx_errors: rise(|status| status.rx_errors),
            qdisc_drops: rise(|status| status.qdisc_drops),
            lost_link: !after.up || rise(|status| status.link_changes) > 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_trials_real_drops_count() {
        let before = Status { up: true, rx_drops: 7, kernel_drops: 7, transmitted: Some(50), ..Status::default() };
        let clean = Status { kernel_drops: 17, unclaimed: 10, transmitted: Some(153), ..before };
        assert_eq!(CounterDelta::between(&before, &clean, 100), CounterDelta::default());
        let bad = Status { rx_drops: 9, kernel_drops: 18, transmitted: Some(146), link_changes: 2, ..clean };
        let expected = CounterDelta { rx_drops: 3, tx_drops: 4, rx_errors: 0, qdisc_drops: 0, lost_link: true };
        assert_eq!(CounterDelta::between(&before, &bad, 100), expected);
    }
}
