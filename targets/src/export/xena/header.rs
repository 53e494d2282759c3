//! A stream's header, and the segments that tell the hardware which lengths and checksums to compute.

use trafspec_ir::program::{Generator, Layer};
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, Protocol};

use super::content::keeps_payload;
use crate::export::tester::{Blueprint, ChecksumMode, Findings};

const LONGEST_HEADER: usize = 2048;
const LONGEST_RAW_SEGMENT: usize = 64;
/// The byte of a TCP header whose high half is its length in words.
const TCP_DATA_OFFSET: usize = 12;

pub(super) struct Head {
    pub bytes: Vec<u8>,
    pub segments: Vec<String>,
    /// Whether it carries a test payload.
    pub tracked: bool,
    pub least_size: u32,
}

impl Head {
    pub fn new(blueprint: &Blueprint<'_>, findings: &mut Findings) -> Self {
        let stream = blueprint.stream;
        let mut bytes = blueprint.frame(0);
        bytes.truncate(stream.packet.header_len());
        if bytes.len() > LONGEST_HEADER {
            findings.refuse(stream.spans.packet, format!("takes {LONGEST_HEADER}B of headers"), "shorten them");
        }
        let mut head = Self { bytes, segments: Vec::new(), tracked: stream.signed, least_size: stream.sizes.min() };
        head.absorb_padding(stream, findings);
        let mut after_ip = false;
        for (number, (start, layer)) in stream.packet.placed().enumerate() {
            let segment = segment(layer, after_ip);
            after_ip = matches!(segment, Some("IP" | "IPV6"));
            if after_ip && head.segments.iter().any(|outer| outer.starts_with("IP")) {
                findings.assume(layer.span, "lengths and checksums are computed inside a tunnel too");
            }
            match head.check(blueprint, (number, start), segment, findings) {
                Some(name) => head.segments.push(name.to_owned()),
                None => {
                    let raw = head.bytes[start..][..layer.size()].chunks(LONGEST_RAW_SEGMENT);
                    head.segments.extend(raw.map(|part| format!("-{}", part.len())));
                }
            }
        }
        head
    }

    /// The hardware's IP length takes in the padding, which as data would upset the sequence numbers.
    fn absorb_padding(&mut self, stream: &Stream, findings: &mut Findings) {
        let padding = self.least_size as usize - FCS_LEN - self.bytes.len();
        let Some((tcp, _)) = stream.packet.placed().last().filter(|_| stream.is_empty_tcp() && padding > 0) else {
            return;
        };
        let words = padding.div_ceil(4);
        self.bytes[tcp + TCP_DATA_OFFSET] += (words as u8) << 4;
        self.least_size += (4 * words - padding) as u32;
        findings.differ(
            stream.spans.packet,
            "counts a frame's padding in its IP length",
            format!("TCP steps without data have empty options in its place, and are {}B", self.least_size),
        );
    }

    /// Deals with what the hardware leaves uncomputed in a layer, and gives the segment to use.
    fn check(
        &mut self,
        blueprint: &Blueprint<'_>,
        (number, start): (usize, usize),
        segment: Option<&'static str>,
        findings: &mut Findings,
    ) -> Option<&'static str> {
        let (stream, layer) = (blueprint.stream, &blueprint.stream.packet.layers[number]);
        let has_length = layer.protocol().is_some_and(|protocol| protocol.length_excludes().is_some());
        if segment.is_none() && has_length && layer.get("length").is_none() && stream.sizes.fixed().is_none() {
            findings.refuse(layer.span, "cannot compute this header's length", "use one size");
        }
        let sums = || blueprint.checksums.iter().filter(|sum| sum.mode != ChecksumMode::Set);
        let Some(sum) = sums().find(|sum| sum.layer == number) else { return segment };
        match segment {
            Some("IP") => {}
            Some("UDPCHECK") if sums().any(|inner| inner.layer > number) => {
                findings.differ(layer.span, "computes no checksum over other checksums", "this one is 0: none");
                self.bytes[start + 6..][..2].fill(0);
                return Some("UDP");
            }
            Some(_) => findings.assume(layer.span, "the segments UDPCHECK and TCPCHECK compute their checksums"),
            None if sum.varies || sum.protocol != Protocol::Ipv4 && !keeps_payload(stream) => findings.refuse(
                layer.span,
                "computes only right checksums, of IPv4, UDP and TCP whose lengths are right",
                "keep what this checksum covers constant, or give `checksum` a value",
            ),
            // A test payload would change what the checksum covers.
            None => self.tracked &= sum.protocol == Protocol::Ipv4,
        }
        segment
    }
}

/// `None` for raw bytes, which the hardware leaves alone.
fn segment(layer: &Layer, after_ip: bool) -> Option<&'static str> {
    let checksum = layer.get("checksum");
    // Each segment has one length, which leaves no room for options.
    let is_plain = |protocol: &Protocol| layer.get("length").is_none() && layer.size() == protocol.blank().len();
    Some(match layer.protocol().filter(is_plain)? {
        Protocol::Eth => "ETHERNET",
        Protocol::Vlan => "VLAN",
        Protocol::Mpls => "MPLS",
        Protocol::Arp => "ARP",
        Protocol::Vxlan => "VXLAN",
        Protocol::Geneve => "GENEVE",
        Protocol::Gre => "GRE_NOCHECK",
        Protocol::Ipv4 if checksum.is_none() => "IP",
        Protocol::Ipv6 => "IPV6",
        Protocol::Udp if after_ip && checksum.is_none() => "UDPCHECK",
        Protocol::Udp if after_ip && checksum == Some(&Generator::Constant(0)) => "UDP",
        Protocol::Tcp if after_ip && checksum.is_none() => "TCPCHECK",
        _ => return None,
    })
}
