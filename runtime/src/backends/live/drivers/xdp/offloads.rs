//! Whether AF_XDP would see an interface's arrivals as they were on the link.
//!
//! It gets only a frame's bytes. A packet socket is also told of a VLAN tag that an offload has taken out of them, and
//! of a checksum that was left for a NIC to finish.

use trafspec_ir::source::Problem;

use crate::backends::live::host::{Host, Interface, ethtool};

/// Each offload by the kernel's name, and by the one that `ethtool -K` takes.
type Offloads = [(&'static str, &'static str)];

const OF_NIC: &Offloads = &[("rx-vlan-hw-parse", "rxvlan"), ("rx-vlan-stag-hw-parse", "rx-vlan-stag-hw-parse")];
/// A veth passes on whatever its peer left undone, whatever its own settings are.
const OF_PEER: &Offloads = &[
    ("tx-vlan-hw-insert", "txvlan"),
    ("tx-vlan-stag-hw-insert", "tx-vlan-stag-hw-insert"),
    ("tx-checksum-ip-generic", "tx"),
    ("tx-checksum-sctp", "tx"),
];

#[derive(Debug, PartialEq)]
pub(super) enum Reception {
    Xdp,
    /// With the reason why AF_XDP cannot be trusted.
    PacketSocket(String),
}

/// The command that turns off those of the offloads that are on. Where the kernel does not say, all are taken to be.
fn command_to_turn_off(offloads: &Offloads, name: &str, active: Option<Vec<String>>) -> Option<String> {
    let is_on = |feature: &str| active.as_ref().is_none_or(|active| active.iter().any(|on| on == feature));
    let mut flags: Vec<&str> = offloads.iter().filter(|(feature, _)| is_on(feature)).map(|&(_, flag)| flag).collect();
    flags.dedup();
    (!flags.is_empty()).then(|| format!("ethtool -K {name} {} off", flags.join(" off ")))
}

/// A NIC is refused, since a packet socket would cost it most of its speed. A virtual interface loses little.
fn of_nic(name: &str, active: Option<Vec<String>>) -> Result<Reception, Problem> {
    match command_to_turn_off(OF_NIC, name, active) {
        None => Ok(Reception::Xdp),
        Some(command) => Err(Problem::error(format!("{name} strips VLAN tags, which the `xdp` driver would not see"))
            .help(format!("run `{command}`, or use `driver = \"linux\"`"))),
    }
}

pub(super) fn reception(host: &Host, interface: &Interface) -> Result<Reception, Problem> {
    if interface.is_physical() {
        return of_nic(&interface.name, ethtool::active_features(&interface.name));
    }
    let Some(peer) = host.peer_of(interface) else {
        return Ok(Reception::PacketSocket("the offloads at its far end cannot be read".to_owned()));
    };
    Ok(match command_to_turn_off(OF_PEER, &peer.name, ethtool::active_features(&peer.name)) {
        None => Reception::Xdp,
        Some(command) => Reception::PacketSocket(format!("its far end has offloads, which `{command}` turns off")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nic_that_may_strip_tags_is_refused_with_the_command_that_stops_it() {
        let with = |features: &[&str]| of_nic("eth1", Some(features.iter().map(|&name| name.to_owned()).collect()));
        assert_eq!(with(&["rx-gro", "tx-vlan-hw-insert"]).unwrap(), Reception::Xdp);
        let refusal = format!("{:?}", with(&["rx-gro", "rx-vlan-hw-parse"]).unwrap_err());
        assert!(refusal.contains("`ethtool -K eth1 rxvlan off`"), "{refusal}");
        assert!(with(&["rx-vlan-stag-hw-parse"]).is_err());
        assert!(of_nic("eth1", None).is_err());
    }
}
