//! The header and records of a pcap file.

use super::error::{Cause, ReadError};
use super::reader::{Layout, Packet, Step, within};
use super::window::Window;
use super::{ByteOrder, CaptureInterface, Format, LinkType, MAX_PACKET, Resolution};

pub(super) const HEADER_LEN: usize = 24;
/// Set beside the link type if the top four bits count the 16-bit words of FCS.
const DECLARES_FCS: u32 = 1 << 26;

pub(super) fn flavour(start: &[u8]) -> Option<(Format, ByteOrder, Resolution)> {
    let magic = start.get(..4)?;
    ByteOrder::BOTH.into_iter().find_map(|order| match order.u32(magic, 0) {
        0xa1b2_c3d4 => Some((Format::Pcap, order, Resolution::MICROSECOND)),
        0xa1b2_3c4d => Some((Format::Pcap, order, Resolution::NANOSECOND)),
        0xa1b2_cd34 => Some((Format::ModifiedPcap, order, Resolution::MICROSECOND)),
        _ => None,
    })
}

pub(super) fn open(header: &[u8]) -> Result<Layout, Cause> {
    let (format, order, resolution) = flavour(header).ok_or_else(|| Cause::not_a_capture(header))?;
    if header.len() < HEADER_LEN {
        return Err(Cause::HeaderCut);
    }
    if order.u16(header, 4) != 2 {
        return Err(Cause::Version(order.u16(header, 4), order.u16(header, 6)));
    }
    let link = order.u32(header, 20);
    let mut interface = CaptureInterface::new(LinkType(link as u16), resolution, order.u32(header, 16));
    interface.fcs_len = (link & DECLARES_FCS != 0).then_some((link >> 28) as u8 * 2);
    Ok(Layout {
        format,
        order,
        mixed_order: false,
        sections: 1,
        interfaces: vec![interface],
        first_interface: 0,
        comments: Vec::new(),
    })
}

#[inline]
pub(super) fn step(window: &mut Window, layout: &Layout) -> Result<Step, ReadError> {
    let header_len = if layout.format == Format::ModifiedPcap { 24 } else { 16 };
    if !window.fill(header_len)? {
        return Ok(Step::End);
    }
    // With one check of the bounds and no call to `map`, reading these takes a few instructions.
    let header = &window.bytes()[..16];
    let word = |at| layout.order.u32(header, at);
    let [seconds, fraction, captured, original_len] = [word(0), word(4), word(8), word(12)];
    let captured =
        within(MAX_PACKET, "packet", captured as usize).map_err(|cause| window.error_at(window.offset(), cause))?;
    let record_len = header_len + captured;
    if !window.fill(record_len)? {
        return Ok(Step::End);
    }
    Ok(Step::Packet(Packet {
        record_len,
        data: header_len..record_len,
        original_len,
        time: Some(layout.interfaces[0].resolution.time(seconds.into(), fraction.into())),
        interface: 0,
        direction: None,
        fcs_len: None,
        is_marked_damaged: false,
    }))
}
