//! Keeps checksums as the spec wants them in frames that vary.

use trafspec_wire::{Protocol, bits};

use super::engine::{Engine, LIST};
use crate::export::tester::{Blueprint, ChecksumMode, ChecksumPlace, Findings};

/// A network card is told where the IP header starts in seven bits.
const FURTHEST_OFFLOAD: usize = 127;

pub(super) fn checksums(engine: &mut Engine, blueprint: &Blueprint<'_>, template: &mut [u8], findings: &mut Findings) {
    let layers = &blueprint.stream.packet.layers;
    // The card mends one checksum in a frame, last of all.
    let mut card_is_free = true;
    for sum in blueprint.checksums.iter().rev().filter(|sum| sum.varies) {
        let (layer, start, right) = (&layers[sum.layer], sum.start, sum.mode == ChecksumMode::Right);
        let Some(field) = layer.header.place("checksum").map(|place| place.within(start)) else { continue };
        let ip = offload_base(blueprint, sum).filter(|_| right && card_is_free);
        if right && sum.protocol == Protocol::Ipv4 {
            engine.push(start + layer.size(), format!("STLVmFixIpv4(offset={start})"));
        } else if let Some((ip, kind)) = ip {
            card_is_free = false;
            if layers[..sum.layer].iter().filter(|layer| layer.protocol().is_some_and(Protocol::is_ip)).count() > 1 {
                findings.assume(layer.span, "the network card computes a checksum inside a tunnel");
            }
            let how = format!("l3_offset={ip}, l4_offset={start}, l4_type=CTRexVmInsFixHwCs.L4_TYPE_{kind}");
            engine.push(field / 8 + 2, format!("STLVmFixChecksumHw({how})"));
        } else if let Some(round) = round(blueprint) {
            let values: Vec<_> = (0..round).map(|index| bits::read(&blueprint.frame(index), field, 16)).collect();
            engine.list(field..field + 16, &values, 1);
        } else {
            let limit = format!("cannot compute this checksum, and lists it for at most {LIST} different frames");
            if right && sum.protocol == Protocol::Udp {
                findings.differ(layer.span, limit, "it is 0, which means none");
                bits::write(template, field, 16, 0);
            } else {
                findings.refuse(layer.span, limit, "vary less, or give `checksum` a value");
            }
        }
    }
}

/// Where the IP header before a UDP or TCP header starts, if the card can work from it. It would mend a wrong one.
fn offload_base(blueprint: &Blueprint<'_>, sum: &ChecksumPlace) -> Option<(usize, &'static str)> {
    let kind = match sum.protocol {
        Protocol::Udp => "UDP",
        Protocol::Tcp => "TCP",
        _ => return None,
    };
    let packet = &blueprint.stream.packet;
    let (start, ip) = packet.placed().nth(sum.layer.checked_sub(1)?)?;
    let untouched =
        ["checksum", "length", "proto", "next_header", "mf", "offset"].iter().all(|it| ip.get(it).is_none());
    let usable = ip.protocol()?.is_ip() && untouched && packet.layers[sum.layer].get("length").is_none();
    (usable && start <= FURTHEST_OFFLOAD).then_some((start, kind))
}

/// After how many frames the stream repeats itself or ends, if a list can be that long.
fn round(blueprint: &Blueprint<'_>) -> Option<u64> {
    let stream = blueprint.stream;
    let generators = stream.packet.generators().chain([stream.sizes.generator()]);
    let periods: Option<Vec<u64>> = generators.map(|it| it.period()).chain(stream.shuffle.map(Some)).collect();
    let repeats = |round: &u64| periods.as_ref().is_some_and(|all| all.iter().all(|&it| round.is_multiple_of(it)));
    (1..=LIST).find(|round| *round == stream.count || repeats(round))
}
