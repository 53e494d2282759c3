//! A port's interfaces as library/neighbours.tcl takes them: one for each VLAN, with both versions of IP.

use std::collections::BTreeMap;
use std::net::IpAddr;

use trafspec_ir::program::Port;

use super::tcl::{self, Dictionary};
use crate::export::tester::{Findings, Interface, Vlan};

/// An interface lists its IPv6 addresses one by one.
const MOST_IPV6_HOSTS: usize = 1024;

pub(super) fn of_port(port: &Port, interfaces: &[Interface], findings: &mut Findings) -> String {
    let mut by_vlans: BTreeMap<&[Vlan], Dictionary> = BTreeMap::new();
    for interface in interfaces {
        let settings = by_vlans.entry(&interface.vlans).or_insert_with(|| tags(&interface.vlans));
        let mut version = Dictionary::default();
        version.put("address", address(interface.address));
        version.put("maskWidth", interface.prefix_length);
        if let Some(gateway) = interface.gateway {
            version.put("gateway", address(gateway));
        }
        if interface.address.is_ipv4() {
            version.put("hosts", ipv4_hosts(port, interface, findings));
            settings.put("ipv4", version.word());
        } else {
            version.put("hosts", ipv6_hosts(port, interface, findings));
            settings.put("ipv6", version.word());
        }
    }
    tcl::wrapped(by_vlans.into_values().map(Dictionary::word))
}

fn tags(vlans: &[Vlan]) -> Dictionary {
    let mut settings = Dictionary::default().with("vlans", vlan_ids(vlans));
    if !vlans.is_empty() {
        settings.put("tagTypes", tcl::list(vlans.iter().map(|vlan| format!("{:#06x}", vlan.tpid))));
    }
    settings
}

pub(super) fn vlan_ids(vlans: &[Vlan]) -> String {
    tcl::list(vlans.iter().map(|vlan| vlan.id))
}

/// IxExplorer writes IPv6 addresses with all eight groups.
pub(super) fn address(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|group| format!("{group:X}")).join(":"),
    }
}

/// The first address and the count of each range.
fn ipv4_hosts(port: &Port, interface: &Interface, findings: &mut Findings) -> String {
    if interface.vlans.len() > 1 && !interface.hosts.is_empty() {
        let what = format!("answers ARP behind two VLAN tags only for {}", interface.address);
        findings.warn(port.span, what, "give the device static entries for the port's other hosts");
    }
    tcl::wrapped(interface.hosts.iter().map(|range| format!("{} {}", range.first, range.count)))
}

fn ipv6_hosts(port: &Port, interface: &Interface, findings: &mut Findings) -> String {
    if interface.resolves {
        findings.assume(port.span, "an interface solicits its `ipV6Gateway`, and lists it among its neighbours");
    }
    let hosts = || interface.hosts.iter().flat_map(|range| range.addresses());
    if hosts().nth(MOST_IPV6_HOSTS).is_some() {
        let what = format!("answers neighbour discovery for only the first {MOST_IPV6_HOSTS} hosts of a port");
        findings.warn(port.span, what, "have the device route the others to the port's own address");
    }
    tcl::wrapped(hosts().take(MOST_IPV6_HOSTS).map(address))
}
