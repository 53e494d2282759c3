//! The blocks of a pcapng file.

use super::error::{Cause, ReadError};
use super::reader::{Layout, Packet, Step, within};
use super::window::Window;
use super::{ByteOrder, CaptureInterface, Direction, Format, LinkType, MAX_PACKET, Resolution};

pub(super) const MAGIC: [u8; 4] = SECTION.to_be_bytes();

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const STATISTICS: u32 = 5;
const ENHANCED_PACKET: u32 = 6;

/// A block's type and length come before its body, and its length again after it.
const HEAD_LEN: usize = 8;
const TAIL_LEN: usize = 4;
const MAX_HELD_BLOCK: usize = 2 * MAX_PACKET;
const MAX_SKIPPED_BLOCK: usize = 256 << 20;
const MAX_INTERFACES: usize = 1 << 16;
const MAX_NAME: usize = 256;
const MAX_COMMENTS: usize = 64;

pub(super) fn open(window: &mut Window) -> Result<Layout, ReadError> {
    let (format, order) = (Format::Pcapng, ByteOrder::Little);
    let mut layout = Layout {
        format,
        order,
        mixed_order: false,
        sections: 0,
        interfaces: Vec::new(),
        first_interface: 0,
        comments: Vec::new(),
    };
    match step(window, &mut layout)? {
        Step::End => Err(window.error_at(0, Cause::HeaderCut)),
        _ => Ok(layout),
    }
}

#[inline]
pub(super) fn step(window: &mut Window, layout: &mut Layout) -> Result<Step, ReadError> {
    let offset = window.offset();
    if !window.fill(HEAD_LEN + TAIL_LEN)? {
        return Ok(Step::End);
    }
    let (kind, len, held) = head(window.bytes(), layout).map_err(|cause| window.error_at(offset, cause))?;
    let in_view = if held { len } else { TAIL_LEN };
    if !(window.skip(len - in_view)? && window.fill(in_view)?) {
        return Ok(Step::End);
    }
    let (block, tail) = window.bytes()[..in_view].split_at(in_view - TAIL_LEN);
    let step = match layout.order.u32(tail, 0) as usize {
        repeated if repeated != len => Err(Cause::LengthsDiffer(len, repeated)),
        _ => body(kind, block, layout),
    };
    if let Ok(Step::Other) = step {
        window.take(in_view);
    }
    step.map_err(|cause| window.error_at(offset, cause))
}

/// A block's type, its length, and whether its content is needed.
#[inline]
fn head(bytes: &[u8], layout: &mut Layout) -> Result<(u32, usize, bool), Cause> {
    let kind = layout.order.u32(bytes, 0);
    if kind == SECTION {
        let marked = ByteOrder::BOTH.into_iter().find(|order| order.u32(bytes, HEAD_LEN) == 0x1a2b_3c4d);
        let order = marked.ok_or(Cause::ByteOrder)?;
        layout.mixed_order |= layout.sections > 0 && order != layout.order;
        layout.order = order;
    }
    let len = layout.order.u32(bytes, 4) as usize;
    let fixed_fields = match kind {
        ENHANCED_PACKET | OBSOLETE_PACKET => 20,
        SECTION => 16,
        STATISTICS => 12,
        INTERFACE => 8,
        SIMPLE_PACKET => 4,
        _ => 0,
    };
    let held = fixed_fields > 0;
    within(if held { MAX_HELD_BLOCK } else { MAX_SKIPPED_BLOCK }, "block", len)?;
    if len < HEAD_LEN + fixed_fields + TAIL_LEN || !len.is_multiple_of(4) {
        return Err(Cause::BlockLength(len));
    }
    Ok((kind, len, held))
}

/// `block` has its head and its fixed fields, and lacks its tail.
#[inline]
fn body(kind: u32, block: &[u8], layout: &mut Layout) -> Result<Step, Cause> {
    match kind {
        ENHANCED_PACKET | OBSOLETE_PACKET => return packet(kind, block, layout).map(Step::Packet),
        SIMPLE_PACKET => return simple_packet(block, layout).map(Step::Packet),
        SECTION => section(block, layout)?,
        INTERFACE => interface(block, layout)?,
        STATISTICS => statistics(block, layout)?,
        _ => {}
    }
    Ok(Step::Other)
}

#[inline]
fn options(mut bytes: &[u8], order: ByteOrder, mut each: impl FnMut(u16, &[u8])) -> Result<(), Cause> {
    while bytes.len() >= 4 && order.u16(bytes, 0) != 0 {
        let len = usize::from(order.u16(bytes, 2));
        let (option, rest) = bytes.split_at_checked(4 + len.next_multiple_of(4)).ok_or(Cause::Overrun("an option"))?;
        each(order.u16(option, 0), &option[4..][..len]);
        bytes = rest;
    }
    Ok(())
}

#[inline]
fn interface_index(layout: &Layout, number: u32) -> Result<usize, Cause> {
    let index = layout.first_interface.saturating_add(number as usize);
    if index < layout.interfaces.len() { Ok(index) } else { Err(Cause::NoInterface(number)) }
}

fn section(block: &[u8], layout: &mut Layout) -> Result<(), Cause> {
    const COMMENT: u16 = 1;

    if layout.order.u16(block, 12) != 1 {
        return Err(Cause::Version(layout.order.u16(block, 12), layout.order.u16(block, 14)));
    }
    layout.sections += 1;
    layout.first_interface = layout.interfaces.len();
    // Damaged options here spoil no packet, so they are no reason to refuse the file.
    _ = options(&block[24..], layout.order, |code, value| {
        if code == COMMENT && layout.comments.len() < MAX_COMMENTS {
            layout.comments.push(String::from_utf8_lossy(value).into_owned());
        }
    });
    Ok(())
}

fn interface(block: &[u8], layout: &mut Layout) -> Result<(), Cause> {
    const NAME: u16 = 2;
    const RESOLUTION: u16 = 9;
    const FCS_LEN: u16 = 13;
    const OFFSET: u16 = 14;

    if layout.interfaces.len() == MAX_INTERFACES {
        return Err(Cause::TooManyInterfaces(MAX_INTERFACES));
    }
    let order = layout.order;
    let mut new = CaptureInterface::new(LinkType(order.u16(block, 8)), Resolution::MICROSECOND, order.u32(block, 12));
    let mut power = None;
    options(&block[16..], order, |code, value| match (code, value) {
        (NAME, _) => {
            let name = String::from_utf8_lossy(&value[..value.len().min(MAX_NAME)]);
            new.name = Some(name.trim_end_matches('\0').to_owned());
        }
        (RESOLUTION, &[value]) => power = Some(value),
        // The format's text says bits and its example counts bytes, so files have both.
        (FCS_LEN, &[len]) => new.fcs_len = Some(if len < 8 { len } else { len / 8 }),
        (OFFSET, _) if value.len() == 8 => new.offset_seconds = order.u64(value, 0).cast_signed(),
        _ => {}
    })?;
    if let Some(power) = power {
        let base: u128 = if power & 0x80 == 0 { 10 } else { 2 };
        let units = base.checked_pow((power & 0x7f).into()).ok_or(Cause::Resolution(power))?;
        new.resolution = Resolution::per_second(units);
    }
    layout.interfaces.push(new);
    Ok(())
}

/// A count of all ones means that the writer did not know.
fn count(value: &[u8], order: ByteOrder) -> u64 {
    if value.len() == 8 && value != [0xff; 8] { order.u64(value, 0) } else { 0 }
}

fn statistics(block: &[u8], layout: &mut Layout) -> Result<(), Cause> {
    const INTERFACE_DROPS: u16 = 5;
    const SYSTEM_DROPS: u16 = 7;

    let order = layout.order;
    let index = interface_index(layout, order.u32(block, 8))?;
    let drops = &mut layout.interfaces[index].drops;
    // Each block counts from the start of the capture.
    options(&block[20..], order, |code, value| match code {
        INTERFACE_DROPS => drops.by_interface = drops.by_interface.max(count(value, order)),
        SYSTEM_DROPS => drops.by_system = drops.by_system.max(count(value, order)),
        _ => {}
    })
}

#[inline]
fn packet(kind: u32, block: &[u8], layout: &mut Layout) -> Result<Packet, Cause> {
    const DATA: usize = 28;
    const FLAGS: u16 = 2;
    const DROPS: u16 = 4;
    const CRC_ERROR: u32 = 1 << 24;
    const SYMBOL_ERROR: u32 = 1 << 31;

    let order = layout.order;
    let [number, high, low, captured, original_len] = [8, 12, 16, 20, 24].map(|at| order.u32(block, at));
    let (number, mut dropped) = match (kind, order.u16(block, 10)) {
        (ENHANCED_PACKET, _) => (number, 0),
        (_, dropped) => (order.u16(block, 8).into(), if dropped == u16::MAX { 0 } else { dropped.into() }),
    };
    let index = interface_index(layout, number)?;
    let end = DATA + within(MAX_PACKET, "packet", captured as usize)?;
    let mut flags = 0;
    let after = block.get(end.next_multiple_of(4)..).ok_or(Cause::Overrun("a packet"))?;
    options(after, order, |code, value| match code {
        FLAGS if value.len() == 4 => flags = order.u32(value, 0),
        DROPS => dropped = count(value, order),
        _ => {}
    })?;
    let interface = &mut layout.interfaces[index];
    interface.drops.between_packets = interface.drops.between_packets.saturating_add(dropped);
    Ok(Packet {
        record_len: block.len() + TAIL_LEN,
        data: DATA..end,
        original_len,
        time: Some(interface.resolution.time(interface.offset_seconds, u64::from(high) << 32 | u64::from(low))),
        interface: index,
        direction: [None, Some(Direction::Inbound), Some(Direction::Outbound), None][flags as usize & 3],
        fcs_len: Some((flags >> 5) as u8 & 0x0f).filter(|&len| len != 0),
        is_marked_damaged: flags & (CRC_ERROR | SYMBOL_ERROR) != 0,
    })
}

fn simple_packet(block: &[u8], layout: &Layout) -> Result<Packet, Cause> {
    const DATA: usize = 12;

    let interface = interface_index(layout, 0)?;
    let original_len = layout.order.u32(block, 8);
    let captured = original_len.min(layout.interfaces[interface].snap_len.unwrap_or(u32::MAX));
    let end = DATA + within(MAX_PACKET, "packet", captured as usize)?;
    if end > block.len() {
        return Err(Cause::Overrun("a packet"));
    }
    let record_len = block.len() + TAIL_LEN;
    Ok(Packet {
        record_len,
        data: DATA..end,
        original_len,
        time: None,
        interface,
        direction: None,
        fcs_len: None,
        is_marked_damaged: false,
    })
}
