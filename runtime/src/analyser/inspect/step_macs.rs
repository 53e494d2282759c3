//! Holds the steps of a flow that does not reflect to the MAC of the host that is to answer them.
//!
//! A step in other tags or tunnels than its host's is still received, since a device may add those. Without `arrives`,
//! nothing shows that its host would have got it.

use trafspec_ir::program::{Expected, Layer};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::MacAddr;

use super::host_link::HostLink;
use crate::analyser::Arrival;

pub(in crate::analyser) struct StepMacs {
    host: HostLink,
    /// These are the MACs of the step's destinations. The members of a bundle may answer for each other.
    port_macs: Vec<MacAddr>,
    has_arrives: bool,
}

impl StepMacs {
    /// `opposite` is a step that the host sends. Returns `None` if the step may arrive with another MAC than the host's.
    pub fn of(trial: &Trial, step: &Stream, opposite: &Stream) -> Option<Box<Self>> {
        let names_mac = |eth: &Layer<Expected>| eth.get("dst").is_some();
        let is_left_to_arrives = step.arrives.as_ref().and_then(|it| it.layers.first()).is_some_and(names_mac);
        let (least_mac, _) = step.packet.layers.first()?.get("dst")?.bounds()?;
        let is_to_group = least_mac >> 40 & 1 == 1;
        if step.is_reflected() || is_left_to_arrives || is_to_group {
            return None;
        }
        let port_macs = step.to.ports().iter().map(|&port| trial.port(port).mac).collect();
        Some(Box::new(Self { host: HostLink::of(opposite), port_macs, has_arrives: step.arrives.is_some() }))
    }

    /// Returns whether a step whose packet starts at `ip_start` may have a VLAN that its host lacks.
    pub fn must_read_tags(&self, ip_start: usize) -> bool {
        !self.has_arrives && !self.host.is_plain(ip_start)
    }

    /// Returns whether the step's packet, which starts at `ip_start`, came outside its host's VLAN or tunnels.
    #[inline]
    pub fn is_off_hosts_link(&self, arrival: Arrival<'_>, ip_start: usize, index: u64) -> bool {
        self.host.check_tags_and_tunnels(arrival, ip_start, index).is_some()
    }

    #[inline]
    pub fn include(&self, frame: &[u8], index: u64) -> bool {
        let Some(destination) = frame.first_chunk().copied().map(MacAddr) else { return false };
        self.port_macs.contains(&destination) || self.host.sends_from(destination, index)
    }
}
