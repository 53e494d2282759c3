//! What differs between DPDK's drivers for PCI NICs. The facts are from `drivers/net` in DPDK 22.11.

use std::ffi::CStr;
use std::time::Duration;

use trafspec_dpdk_sys::PortInfo;

use super::RX_RING;

/// Room beyond the spec's largest frame, for tags and tunnels that the device adds without the spec saying so.
const MTU_HEADROOM: usize = 256;
/// An Ethernet header and the FCS.
const UNTAGGED_OVERHEAD: usize = 18;
const TWO_TAGS: usize = 8;

/// How far a driver's count of dropped arrivals can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DropCount {
    Whole,
    /// The card counts them, but a hypervisor that emulates it does not.
    UnlessEmulated,
    /// Some are never counted, or nobody has checked.
    Partial,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NicRules {
    pub drop_count: DropCount,
    pub drop_counter_lag: Duration,
    /// The extended statistics that count dropped frames which `imissed` and `oerrors` leave out.
    pub rx_drop_xstats: &'static [&'static CStr],
    pub tx_drop_xstats: &'static [&'static CStr],
    /// Those that count frames which were too long.
    pub oversize_xstats: &'static [&'static CStr],
    pub rx_ring: u16,
    pub rings_per_rx_queue: u16,
    /// An untrusted one is told that it is promiscuous, and is not. Nor may its MTU exceed its card's.
    pub is_virtual_function: bool,
}

impl NicRules {
    /// `driver` is a name such as `net_ixgbe`.
    pub fn of(driver: &str) -> Self {
        let unknown = Self {
            drop_count: DropCount::Partial,
            drop_counter_lag: Duration::ZERO,
            rx_drop_xstats: &[],
            tx_drop_xstats: &[],
            oversize_xstats: &[],
            rx_ring: RX_RING,
            rings_per_rx_queue: 1,
            is_virtual_function: driver.ends_with("vf") || driver == "net_ice_dcf",
        };
        let counting = Self { drop_count: DropCount::Whole, ..unknown };
        let intel = Self { oversize_xstats: &[c"rx_oversize_errors"], ..counting };
        match driver {
            "net_ixgbe" | "net_i40e" | "net_ice" | "net_igc" => intel,
            "net_e1000_igb" => Self { drop_count: DropCount::UnlessEmulated, ..intel },
            "net_e1000_em" => Self { drop_count: DropCount::UnlessEmulated, ..counting },
            "net_iavf" | "net_cxgbe" | "net_enic" => counting,
            "net_bnxt" => Self { oversize_xstats: &[c"rx_ovrsz_frames"], ..counting },
            "net_qede" => Self { oversize_xstats: &[c"rx_oversize_packet_errors"], ..counting },
            // `imissed` is only the overflow of the rings, and not that of the port's own buffer.
            "mlx5_pci" => Self { rx_drop_xstats: &[c"rx_phy_discard_packets"], ..counting },
            // It fills two rings for each queue, and QEMU's model receives nothing if both have 4096 descriptors.
            "net_vmxnet3" => Self { rx_ring: 2048, rings_per_rx_queue: 2, ..counting },
            // `imissed` comes with the NIC's keep-alive, once a second. The others count what exceeded AWS's limits.
            "net_ena" => Self {
                drop_counter_lag: Duration::from_millis(1500),
                rx_drop_xstats: &[
                    c"bw_in_allowance_exceeded",
                    c"pps_allowance_exceeded",
                    c"conntrack_allowance_exceeded",
                ],
                tx_drop_xstats: &[c"bw_out_allowance_exceeded"],
                ..unknown
            },
            _ => unknown,
        }
    }

    /// The MTU to give a NIC whose frames need `needed`. It is less than that only if the NIC can do no more.
    pub fn mtu(&self, info: &PortInfo, needed: usize) -> usize {
        let most = info.most_mtu.min(info.most_frame.saturating_sub(UNTAGGED_OVERHEAD));
        // Some drivers add room for two tags to the MTU, and do not say so in their limits.
        let most_with_tags = most.min(info.most_frame.saturating_sub(UNTAGGED_OVERHEAD + TWO_TAGS));
        let headroom = if self.is_virtual_function { 0 } else { MTU_HEADROOM };
        needed.min(most).max(most_with_tags.min(needed + headroom))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_drivers_that_are_known_to_count_their_drops_are_trusted() {
        let count = |driver| NicRules::of(driver).drop_count;
        for driver in ["net_ixgbe", "net_i40e", "net_iavf", "mlx5_pci"] {
            assert_eq!(count(driver), DropCount::Whole, "{driver}");
        }
        let never = ["net_virtio", "net_mlx4", "net_mana", "net_gve", "net_ixgbe_vf", "net_e1000_igb_vf", "net_ena"];
        for driver in never.into_iter().chain(["net_of_next_year"]) {
            assert_eq!(count(driver), DropCount::Partial, "{driver}");
        }
    }

    #[test]
    fn drops_outside_the_basic_statistics_are_looked_for() {
        assert_eq!(NicRules::of("mlx5_pci").rx_drop_xstats, [c"rx_phy_discard_packets"]);
        let ena = NicRules::of("net_ena");
        assert!(ena.rx_drop_xstats.contains(&c"pps_allowance_exceeded"));
        assert!(ena.drop_counter_lag > Duration::from_secs(1));
    }

    #[test]
    fn virtual_functions_are_known_by_their_drivers() {
        let is_one = |driver| NicRules::of(driver).is_virtual_function;
        assert!(["net_iavf", "net_ixgbe_vf", "net_e1000_igb_vf", "net_cxgbevf", "net_ice_dcf"].into_iter().all(is_one));
        assert!(!["net_ice", "net_ixgbe", "net_virtio"].into_iter().any(is_one));
    }

    #[test]
    fn the_mtu_has_headroom_as_far_as_the_nic_allows() {
        let mtu = |driver: &str, most_frame, most_mtu, needed| {
            let info = PortInfo { driver: driver.to_owned(), most_frame, most_mtu, most_queues: 1 };
            NicRules::of(driver).mtu(&info, needed)
        };
        assert_eq!(mtu("net_ixgbe", 15872, 15854, 1500), 1756);
        assert_eq!(mtu("net_ixgbe_vf", 9728, 9710, 1500), 1500);
        assert_eq!(mtu("net_e1000_em", 1518, 65535, 1500), 1500);
        assert_eq!(mtu("net_e1000_em", 9234, 65535, 9000), 9208);
        assert_eq!(mtu("net_virtio", 9728, 9698, 9782), 9698);
    }
}
