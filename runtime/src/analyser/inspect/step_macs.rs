//! Holds the steps of a flow that does not reflect to the MAC of the host that is to answer them.
//!
//! Tags and tunnels are left to `arrives`, since such a flow's replies are made from the spec.

use trafspec_ir::program::{Expected, Layer};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::MacAddr;

use super::host_link::HostLink;

pub(in crate::analyser) struct StepMacs {
    host: HostLink,
    /// These are the MACs of the step's destinations. The members of a bundle may answer for each other.
    port_macs: Vec<MacAddr>,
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
        Some(Box::new(Self { host: HostLink::of(opposite), port_macs }))
    }

    #[inline]
    pub fn include(&self, frame: &[u8], index: u64) -> bool {
        let Some(destination) = frame.first_chunk().copied().map(MacAddr) else { return false };
        self.port_macs.contains(&destination) || self.host.sends_from(destination, index)
    }
}
