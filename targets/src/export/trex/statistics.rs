//! TRex counts a stream by marking its frames: a number from 0xfc00 up in the IPv4 id or the IPv6 flow label, and a 1
//! in the lowest ECN bit. This file knows which streams can take that mark, and keeps the others as the spec has them.

use std::ops::Range;

use trafspec_ir::program::Generator;
use trafspec_ir::trial::Stream;
use trafspec_wire::{Protocol, bits};

use super::engine::Engine;
use crate::export::tester::Blueprint;

const FIRST_MARK: u128 = 0xfc00;

/// The IP header that the server's parser finds. It looks through VLAN tags, and through nothing else.
struct MarkedHeader {
    start: usize,
    is_ipv4: bool,
    tags: usize,
}

impl MarkedHeader {
    fn find(frame: &[u8]) -> Option<Self> {
        let mut tags = 0;
        loop {
            let start = 14 + 4 * tags;
            match frame.get(start - 2..start)? {
                [0x81, 0x00] | [0x88, 0xa8] => tags += 1,
                [0x08, 0x00] if frame.len() >= start + 20 => return Some(Self { start, is_ipv4: true, tags }),
                [0x86, 0xdd] if frame.len() >= start + 40 => return Some(Self { start, is_ipv4: false, tags }),
                _ => return None,
            }
        }
    }

    /// The bits of the id or the flow label.
    fn mark(&self) -> Range<usize> {
        let start = 8 * self.start;
        if self.is_ipv4 { start + 32..start + 48 } else { start + 12..start + 32 }
    }
}

/// The server lowers an id or a label that could be taken for a mark, in the template of a stream that it does not
/// count. The field engine runs later, so it puts the template's own value back, with the checksum that goes with it.
pub(super) fn keep_high_id(engine: &mut Engine, template: &[u8]) {
    let Some(header) = MarkedHeader::find(template) else { return };
    let read = |place: &Range<usize>| bits::read(template, place.start, place.len() as u32);
    if read(&header.mark()) < FIRST_MARK {
        return;
    }
    engine.list(header.mark(), &[read(&header.mark())], 1);
    if header.is_ipv4 {
        let checksum = 8 * (header.start + 10)..8 * (header.start + 12);
        engine.list(checksum.clone(), &[read(&checksum)], 1);
    }
}

fn id_or_label(stream: &Stream) -> Option<&Generator> {
    let ip = stream.packet.outer_ip()?;
    ip.get(if ip.protocol() == Some(Protocol::Ipv4) { "id" } else { "flow_label" })
}

/// Whether some of the stream's frames look marked as they are, so that TRex would count them for other streams.
pub(super) fn looks_marked(stream: &Stream) -> bool {
    let Some((least, most)) = id_or_label(stream).and_then(Generator::bounds) else { return false };
    // A receiver reads only the low 16 bits of a label.
    least >> 16 != most >> 16 || most & 0xffff >= FIRST_MARK
}

/// What TRex needs in order to count a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Countable {
    Always,
    /// It has several VLAN tags, and a network card's filters look through only one.
    InSoftwareMode,
    /// The reason is a clause about the stream, which starts with "it".
    Never(&'static str),
}

pub fn countable(stream: &Stream) -> Countable {
    let blueprint = Blueprint::new(stream);
    let header = MarkedHeader::find(&blueprint.frame(0));
    let ip = stream.packet.placed().find(|(_, layer)| layer.protocol().is_some_and(Protocol::is_ip));
    let no_ip = Countable::Never("it has no IP header right after its Ethernet header and VLAN tags");
    let Some((header, (start, ip))) = header.zip(ip) else { return no_ip };
    let type_varies = blueprint.variations.iter().any(|it| it.offset < 8 * start && matches!(it.name, "type" | "tpid"));
    if header.start != start || type_varies {
        return no_ip;
    }
    if id_or_label(stream).is_some_and(|id| id.constant().is_none_or(|id| id >= FIRST_MARK)) {
        return Countable::Never("it needs its IPv4 id or IPv6 flow label, where TRex puts its mark");
    }
    if ip.get("ecn").is_some_and(|ecn| ecn.constant().is_none_or(|ecn| ecn == 0b10)) {
        return Countable::Never("it needs its `ecn`, of which TRex sets the lowest bit");
    }
    if header.tags > 1 { Countable::InSoftwareMode } else { Countable::Always }
}
