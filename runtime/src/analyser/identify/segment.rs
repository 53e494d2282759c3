//! Reads a TCP segment that has no payload.

use trafspec_wire::{Protocol, dissect, tcp_flags};

const TCP_HEADER: usize = 20;
/// ECE and CWR, which a device that does not take part in ECN may clear.
pub(super) const ECN_FLAGS: u8 = 0xc0;

#[derive(Clone, Copy)]
pub(super) struct EmptySegment {
    pub seq: u32,
    pub flags: u8,
    /// This is `seq + ack`, or 0 if the segment acknowledges nothing.
    pub sum: u32,
    /// These are the source port and the destination port.
    pub ports: [u16; 2],
    pub window: u16,
    /// The window has shown which conversation it belongs to, so its ports need not.
    pub is_marked: bool,
    /// This is where the segment ends in its frame. Padding may follow.
    pub end: usize,
}

impl EmptySegment {
    pub fn of(frame: &[u8]) -> Option<Self> {
        let (start, end) = find_header(frame).or_else(|| find_header_in_pseudowire(frame))?;
        let tcp = &frame[start..end];
        let port = |at: usize| u16::from_be_bytes([tcp[at], tcp[at + 1]]);
        let number = |at: usize| u32::from_be_bytes([tcp[at], tcp[at + 1], tcp[at + 2], tcp[at + 3]]);
        let seq = number(4);
        let flags = tcp[13] & !ECN_FLAGS;
        let sum = if flags & tcp_flags::ACK == 0 { 0 } else { seq.wrapping_add(number(8)) };
        Some(Self { seq, flags, sum, ports: [port(0), port(2)], window: port(14), is_marked: false, end })
    }

    pub fn acknowledges(&self) -> bool {
        self.flags & tcp_flags::ACK != 0
    }
}

/// Returns the start and the end of the innermost TCP header, if nothing follows it in its IP packet.
fn find_header(frame: &[u8]) -> Option<(usize, usize)> {
    let mut ip_end = None;
    let mut innermost = None;
    for found in dissect::headers(frame) {
        if found.protocol.is_ip() {
            ip_end = found.declared_end;
        }
        innermost = Some(found);
    }
    let end = ip_end?;
    let innermost = innermost?;
    if end > frame.len() {
        return None;
    }
    if innermost.protocol == Protocol::Tcp {
        return (innermost.end() == end).then_some((innermost.start, end));
    }
    // Inside a tunnel that is not known, the header can only be the last twenty bytes.
    let start = end.checked_sub(TCP_HEADER)?;
    (start > innermost.end()).then_some((start, end))
}

/// Nothing announces the Ethernet frame of a pseudowire that has no control word, so the dissector stops before it.
#[cold]
fn find_header_in_pseudowire(frame: &[u8]) -> Option<(usize, usize)> {
    let label = dissect::headers(frame).last().filter(|last| last.protocol == Protocol::Mpls)?;
    let (start, end) = find_header(&frame[label.end()..])?;
    Some((label.end() + start, label.end() + end))
}
