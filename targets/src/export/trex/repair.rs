//! Keeps checksums as the spec wants them in frames that vary.

use trafspec_wire::{Protocol, bits};

use super::engine::Engine;
use super::instruction::Instruction;
use crate::export::tester::{Blueprint, ChecksumMode, ChecksumPlace, Findings};

/// A network card is told where the IP header starts in seven bits.
const FURTHEST_OFFLOAD: usize = 127;

/// `is_stamped` says that the server changes each frame's payload in a way that cannot be known beforehand.
pub(super) fn checksums(
    engine: &mut Engine,
    blueprint: &Blueprint<'_>,
    template: &mut [u8],
    is_stamped: bool,
    findings: &mut Findings,
) {
    let layers = &blueprint.stream.packet.layers;
    // The card mends one UDP or TCP checksum in a frame, last of all. This is where the IP header before it starts.
    let mut offloaded_ip = None;
    for sum in blueprint.checksums.iter().rev() {
        let covers_stamp = is_stamped && sum.protocol != Protocol::Ipv4 && sum.mode != ChecksumMode::Set;
        if !sum.varies && !covers_stamp {
            continue;
        }
        let layer = &layers[sum.layer];
        let start = sum.start;
        let is_right = sum.mode == ChecksumMode::Right;
        let Some(field) = layer.place("checksum").map(|place| place.within(start)) else { continue };
        if is_right && sum.protocol == Protocol::Ipv4 {
            // The card computes that header's checksum too, and needs the field to be 0 when it does.
            if offloaded_ip != Some(start) {
                engine.push(start + layer.size(), Instruction::FixIpv4 { offset: start });
            }
        } else if is_right
            && offloaded_ip.is_none()
            && let Some(ip) = offload_base(blueprint, sum)
        {
            offloaded_ip = Some(ip);
            if layers[..sum.layer].iter().filter(|layer| layer.protocol().is_some_and(Protocol::is_ip)).count() > 1 {
                findings.assume(layer.span, "the network card computes a checksum inside a tunnel");
            }
            engine.push(start + layer.size(), Instruction::Offload { ip, transport: start, protocol: sum.protocol });
        } else if !covers_stamp && let Some(round) = round(blueprint, engine.longest_list) {
            let values: Vec<_> = (0..round).map(|index| bits::read(&blueprint.frame(index), field, 16)).collect();
            engine.list(field..field + 16, &values, 1);
        } else {
            let most = engine.longest_list;
            let limit = format!("cannot compute this checksum, and lists it for at most {most} different frames");
            if is_right && sum.protocol == Protocol::Udp {
                findings.differ(layer.span, limit, "it is 0, which means none");
                bits::write(template, field, 16, 0);
            } else {
                findings.refuse(layer.span, limit, "vary less, or give `checksum` a value");
            }
        }
    }
}

/// Where the IP header before a UDP or TCP header starts, if the card can work from it. It would mend a wrong one.
fn offload_base(blueprint: &Blueprint<'_>, sum: &ChecksumPlace) -> Option<usize> {
    if !matches!(sum.protocol, Protocol::Udp | Protocol::Tcp) {
        return None;
    }
    let packet = &blueprint.stream.packet;
    let (start, ip) = packet.placed().nth(sum.layer.checked_sub(1)?)?;
    let untouched =
        ["checksum", "length", "proto", "next_header", "mf", "offset"].iter().all(|it| ip.get(it).is_none());
    // An option may be a source route, which changes the pseudo-header.
    let has_options = ip.size() > ip.protocol()?.blank().len();
    let usable =
        ip.protocol()?.is_ip() && !has_options && untouched && packet.layers[sum.layer].get("length").is_none();
    (usable && start <= FURTHEST_OFFLOAD).then_some(start)
}

/// After how many frames the stream repeats itself or ends, if that is at most `most`.
fn round(blueprint: &Blueprint<'_>, most: u64) -> Option<u64> {
    let stream = blueprint.stream;
    let generators = stream.packet.generators().chain([stream.sizes.generator()]);
    let periods: Option<Vec<u64>> = generators.map(|it| it.period()).chain(stream.shuffle.map(Some)).collect();
    let repeats = |round: &u64| periods.as_ref().is_some_and(|all| all.iter().all(|&it| round.is_multiple_of(it)));
    (1..=most).find(|round| *round == stream.count || repeats(round))
}
