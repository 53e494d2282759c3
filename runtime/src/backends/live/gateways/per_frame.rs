//! Addresses each frame as it leaves, for a stream whose tags vary and whose gateway has several MACs.
//!
//! The frame builder cannot make one field depend on another. So it writes a placeholder as the destination, and the
//! transmit path replaces that by the MAC on the frame's VLAN. Other trials do not take this path.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::net::IpAddr;

use trafspec_wire::MacAddr;

use super::vlans::Vlan;
use crate::backends::live::drivers::device::Transmit;
use crate::backends::neighbour::split;

/// A port has one gateway for each IP version, so the last byte tells which is meant.
const PLACEHOLDER_PREFIX: [u8; 5] = *b"\x06traf";

/// The MACs of one port's gateways.
#[derive(Clone, Default)]
pub(crate) struct GatewayMacs {
    /// By the last byte of the placeholder. A VLAN of `None` stands for all those that are not listed.
    macs: HashMap<(u8, Option<Vlan>), MacAddr>,
}

pub(super) fn placeholder(gateway: IpAddr) -> MacAddr {
    let [a, b, c, d, e] = PLACEHOLDER_PREFIX;
    MacAddr([a, b, c, d, e, if gateway.is_ipv4() { 4 } else { 6 }])
}

impl GatewayMacs {
    pub(super) fn insert(&mut self, gateway: IpAddr, vlan: Option<Vlan>, mac: MacAddr) {
        self.macs.insert((placeholder(gateway).0[5], vlan), mac);
    }

    fn readdress(&self, frame: &mut [u8]) {
        let Some(&[version, ..]) = frame.strip_prefix(&PLACEHOLDER_PREFIX) else { return };
        let vlan = split(frame).map(|(tags, ..)| Vlan::of_tags(tags));
        if let Some(mac) = self.macs.get(&(version, vlan)).or_else(|| self.macs.get(&(version, None))) {
            frame[..6].copy_from_slice(&mac.0);
        }
    }
}

/// A transmit queue that replaces the placeholders first.
pub(crate) struct Readdressing<'a> {
    pub macs: &'a GatewayMacs,
    pub transmit: &'a mut dyn Transmit,
}

impl Transmit for Readdressing<'_> {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        self.transmit.buffers()
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        for (buffer, &length) in self.transmit.buffers().iter_mut().zip(lengths) {
            self.macs.readdress(&mut buffer[..length.into()]);
        }
        self.transmit.send(lengths)
    }
}
