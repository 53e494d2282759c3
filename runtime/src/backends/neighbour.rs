//! ARP (RFC 826) and IPv6 neighbour discovery (RFC 4861), as pure functions of frames.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trafspec_ir::program::{Port, Prefix};
use trafspec_wire::checksum::{fold, pseudo_header, sum};
use trafspec_wire::{FCS_LEN, MIN_FRAME, MacAddr};

const ARP: [u8; 2] = [0x08, 0x06];
const IPV4: [u8; 2] = [0x08, 0x00];
const IPV6: [u8; 2] = [0x86, 0xdd];
/// Ethernet and IPv4, with their address lengths, and the high byte of the operation.
const ARP_START: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;
const ICMPV6: u8 = 58;
const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOLICITED_AND_OVERRIDE: u8 = 0x60;
const SOURCE_MAC_OPTION: u8 = 1;
const TARGET_MAC_OPTION: u8 = 2;
/// No router forwards a frame with this hop limit, which proves that it was sent on this link.
const ON_LINK: u8 = 255;

/// Splits a frame into its VLAN tags, its type and its content.
#[inline]
pub(crate) fn split(frame: &[u8]) -> Option<(&[u8], [u8; 2], &[u8])> {
    let mut at = 12;
    loop {
        match frame.get(at..)?.split_first_chunk()? {
            ([0x81 | 0x91, 0x00] | [0x88, 0xa8], _) => at += 4,
            (kind, content) => return Some((&frame[12..at], *kind, content)),
        }
    }
}

/// Whether the kernel counts this frame as dropped for want of a protocol, though a packet socket saw it.
pub(crate) fn is_unclaimed(frame: &[u8]) -> bool {
    split(frame).is_some_and(|(tags, kind, _)| tags.len() > 4 || tags.len() == 4 && ![ARP, IPV4, IPV6].contains(&kind))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// A message of either protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Message<'a> {
    Request { tags: &'a [u8], from_mac: MacAddr, from: IpAddr, target: IpAddr },
    Answer { address: IpAddr, mac: MacAddr },
}

impl<'a> Message<'a> {
    #[inline(always)]
    pub fn read(frame: &'a [u8]) -> Option<Self> {
        // Most frames are plain IPv4, and cost only this comparison.
        if field(frame, 12) == Some(IPV4) { None } else { Self::read_other(frame) }
    }

    #[inline(never)]
    fn read_other(frame: &'a [u8]) -> Option<Self> {
        match split(frame)? {
            (tags, ARP, content) => Self::read_arp(tags, content),
            (tags, IPV6, content) if field(content, 6) == Some([ICMPV6, ON_LINK]) => {
                Self::read_discovery(tags, content, MacAddr(field(frame, 6)?))
            }
            _ => None,
        }
    }

    fn read_arp(tags: &'a [u8], content: &[u8]) -> Option<Self> {
        let (mac, address) = (MacAddr(field(content, 8)?), field::<4>(content, 14)?.into());
        let target = field::<4>(content, 24)?.into();
        match *content.strip_prefix(&ARP_START)?.first()? {
            ARP_REQUEST => Some(Self::Request { tags, from_mac: mac, from: address, target }),
            ARP_REPLY => Some(Self::Answer { address, mac }),
            _ => None,
        }
    }

    fn read_discovery(tags: &'a [u8], packet: &[u8], frame_source: MacAddr) -> Option<Self> {
        let icmp = packet.get(40..)?.get(..u16::from_be_bytes(field(packet, 4)?).into())?;
        let target = field::<16>(icmp, 8)?.into();
        if icmp_sum(&packet[8..40], icmp) != 0xffff {
            return None;
        }
        let mac = |option| mac_option(&icmp[24..], option).unwrap_or(frame_source);
        let from = field::<16>(packet, 8)?.into();
        match icmp[..2] {
            [SOLICITATION, 0] => Some(Self::Request { tags, from_mac: mac(SOURCE_MAC_OPTION), from, target }),
            [ADVERTISEMENT, 0] => Some(Self::Answer { address: target, mac: mac(TARGET_MAC_OPTION) }),
            _ => None,
        }
    }
}

fn mac_option(mut options: &[u8], wanted: u8) -> Option<MacAddr> {
    while let [kind, words @ 1..=255, ..] = *options {
        if kind == wanted {
            return field(options, 2).map(MacAddr);
        }
        options = options.get(usize::from(words) * 8..)?;
    }
    None
}

fn icmp_sum(addresses: &[u8], icmp: &[u8]) -> u16 {
    fold(pseudo_header(addresses, ICMPV6, icmp.len()) + u64::from(sum(icmp)))
}

/// One port's part in both protocols.
#[derive(Clone, Debug)]
pub(crate) struct Neighbour {
    mac: MacAddr,
    addresses: Vec<Prefix>,
    /// Addresses of the device under test, which a prefix may well cover.
    not_ours: Vec<IpAddr>,
}

pub(crate) fn gateways(port: &Port) -> impl Iterator<Item = IpAddr> + use<> {
    [port.gateway.ipv4.map(IpAddr::V4), port.gateway.ipv6.map(IpAddr::V6)].into_iter().flatten()
}

impl Neighbour {
    pub fn new(port: &Port, all_ports: &[Port]) -> Self {
        // Another port's gateway is ours only if we name that very address, as ports cabled back to back do.
        let others =
            all_ports.iter().flat_map(gateways).filter(|&gateway| !port.addresses.contains(&Prefix::host(gateway)));
        Self { mac: port.mac, addresses: port.addresses.clone(), not_ours: others.chain(gateways(port)).collect() }
    }

    /// The frame that answers a question, if it is ours to answer.
    pub fn answer(&self, message: Message<'_>) -> Option<Vec<u8>> {
        let Message::Request { tags, from_mac, from, target } = message else { return None };
        // Answering a probe or an announcement would make its sender give up its address.
        let claims_address = from.is_unspecified() || from == target;
        let ours = self.addresses.iter().any(|prefix| prefix.contains(target)) && !self.not_ours.contains(&target);
        if claims_address || !ours || from_mac == self.mac {
            return None;
        }
        match (target, from) {
            (IpAddr::V4(target), IpAddr::V4(from)) => Some(self.arp(tags, ARP_REPLY, target, from_mac, from)),
            (IpAddr::V6(target), IpAddr::V6(from)) => {
                Some(self.discovery(tags, ADVERTISEMENT, target, from_mac, from, target))
            }
            _ => None,
        }
    }

    /// The frame that asks for the MAC of `target`.
    pub fn ask(&self, tags: &[u8], target: IpAddr) -> Vec<u8> {
        let source = self.source_for(target);
        match target {
            IpAddr::V4(target) => {
                let source = source.map_or(Ipv4Addr::UNSPECIFIED, |bits| Ipv4Addr::from_bits(bits as u32));
                self.arp(tags, ARP_REQUEST, source, MacAddr::BROADCAST, target)
            }
            IpAddr::V6(target) => {
                let group =
                    Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0) | Ipv6Addr::from_bits(target.to_bits() & 0xff_ffff);
                let group_mac = MacAddr::of_group(group.into()).unwrap_or(MacAddr::BROADCAST);
                self.discovery(
                    tags,
                    SOLICITATION,
                    source.map_or(self.mac.link_local(), Ipv6Addr::from_bits),
                    group_mac,
                    group,
                    target,
                )
            }
        }
    }

    /// The address of ours that is nearest to `target`, and so most likely on its network.
    fn source_for(&self, target: IpAddr) -> Option<u128> {
        let bits = |address| *Prefix::host(address).range().start();
        let hosts = self.addresses.iter().filter(|prefix| prefix.address().is_ipv4() == target.is_ipv4()).filter_map(
            |prefix| {
                let (range, written) = (prefix.range(), bits(prefix.address()));
                let names_network = written == *range.start() && range.end() - range.start() > 1;
                (written + u128::from(names_network)..=*range.end())
                    .find(|&host| !self.not_ours.iter().any(|&theirs| bits(theirs) == host))
            },
        );
        hosts.min_by_key(|host| (host ^ bits(target)).checked_ilog2())
    }

    fn frame(&self, to: MacAddr, tags: &[u8], kind: [u8; 2], content: &[&[u8]]) -> Vec<u8> {
        let mut frame = [&to.0, &self.mac.0, tags, &kind, &content.concat()].concat();
        frame.resize(frame.len().max(MIN_FRAME - FCS_LEN + tags.len()), 0);
        frame
    }

    fn arp(&self, tags: &[u8], operation: u8, from: Ipv4Addr, to_mac: MacAddr, to: Ipv4Addr) -> Vec<u8> {
        let known = if operation == ARP_REPLY { to_mac.0 } else { [0; 6] };
        self.frame(to_mac, tags, ARP, &[&ARP_START, &[operation], &self.mac.0, &from.octets(), &known, &to.octets()])
    }

    fn discovery(
        &self,
        tags: &[u8],
        kind: u8,
        from: Ipv6Addr,
        to_mac: MacAddr,
        to: Ipv6Addr,
        target: Ipv6Addr,
    ) -> Vec<u8> {
        let (flags, option) =
            if kind == ADVERTISEMENT { (SOLICITED_AND_OVERRIDE, TARGET_MAC_OPTION) } else { (0, SOURCE_MAC_OPTION) };
        let addresses = [from.octets(), to.octets()].concat();
        let mut icmp = [&[kind, 0, 0, 0, flags, 0, 0, 0][..], &target.octets(), &[option, 1], &self.mac.0].concat();
        let checksum = !icmp_sum(&addresses, &icmp);
        icmp[2..4].copy_from_slice(&checksum.to_be_bytes());
        self.frame(to_mac, tags, IPV6, &[&[0x60, 0, 0, 0, 0, icmp.len() as u8, ICMPV6, ON_LINK], &addresses, &icmp])
    }
}

#[cfg(test)]
mod tests {
    use trafspec_ir::program::Gateway;
    use trafspec_ir::source::Span;
    use trafspec_ir::units::BitRate;

    use super::*;

    const TAGS: [u8; 8] = [0x88, 0xa8, 0, 7, 0x81, 0, 0, 100];

    fn port(number: u8, addresses: &[&str], ipv4: &str, ipv6: &str) -> Port {
        Port {
            name: String::new(),
            slug: String::new(),
            speed: BitRate::ZERO,
            mac: MacAddr([2, 0, 0, 0, 0, number]),
            addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
            gateway: Gateway { mac: None, ipv4: ipv4.parse().ok(), ipv6: ipv6.parse().ok() },
            span: Span::default(),
        }
    }

    fn tester() -> Neighbour {
        let ours = port(1, &["198.18.0.0/24", "2001:2::/64"], "198.18.0.1", "2001:2::1");
        Neighbour::new(&ours, &[port(2, &[], "198.18.0.254", "")])
    }

    fn question(from: &str, target: &str) -> Message<'static> {
        let from_mac = MacAddr([2, 0, 0, 0, 1, 1]);
        Message::Request { tags: &TAGS, from_mac, from: from.parse().unwrap(), target: target.parse().unwrap() }
    }

    #[test]
    fn every_host_of_a_prefix_is_answered_on_the_vlan_that_asked() {
        for (from, target) in [("198.18.0.1", "198.18.0.77"), ("2001:2::1", "2001:2::abcd:77")] {
            let reply = tester().answer(question(from, target)).unwrap();
            assert_eq!((&reply[..6], &reply[12..20]), (&[2, 0, 0, 0, 1, 1][..], &TAGS[..]));
            assert_eq!(
                Message::read(&reply),
                Some(Message::Answer { address: target.parse().unwrap(), mac: tester().mac })
            );
        }
    }

    #[test]
    fn gateways_probes_announcements_and_strangers_get_no_answer() {
        for (from, target) in [
            ("198.18.0.9", "198.18.0.1"),
            ("198.18.0.9", "198.18.0.254"),
            ("2001:2::9", "2001:2::1"),
            ("0.0.0.0", "198.18.0.9"),
            ("::", "2001:2::9"),
            ("198.18.0.9", "198.18.0.9"),
            ("198.18.0.1", "198.18.1.9"),
        ] {
            assert_eq!(tester().answer(question(from, target)), None, "{from} asks for {target}");
        }
    }

    #[test]
    fn questions_come_from_a_host_that_is_not_the_gateway() {
        let unaddressed = Neighbour::new(&port(1, &[], "", ""), &[]);
        for (asker, target, source) in [
            (tester(), "198.18.0.1", "198.18.0.2"),
            (tester(), "2001:2::1", "2001:2::2"),
            (unaddressed.clone(), "198.18.0.1", "0.0.0.0"),
            (unaddressed, "2001:2::1", "fe80::ff:fe00:1"),
        ] {
            let frame = asker.ask(&[], target.parse().unwrap());
            let Some(Message::Request { from, .. }) = Message::read(&frame) else { panic!("{frame:?}") };
            assert_eq!(from.to_string(), source);
        }
    }

    #[test]
    fn a_cut_or_damaged_message_is_ignored() {
        let mut frame = tester().ask(&TAGS, "2001:2::1".parse().unwrap());
        assert!((0..frame.len()).all(|length| Message::read(&frame[..length]).is_none()));
        *frame.last_mut().unwrap() ^= 1;
        assert_eq!(Message::read(&frame), None);
    }
}
