//! The faults that a header shows by itself, whatever surrounds it and however right its checksum is.
//!
//! Signed frames, replayed frames and later fragments are all held to this one list. Each has its own way to excuse a
//! fault that the frame left with.

use trafspec_wire::Protocol;
use trafspec_wire::dissect::HeaderSpan;

/// Returns whether a header has bits for which a receiver drops the packet. No spec can send these.
#[inline]
pub(super) fn has_wrong_flags(frame: &[u8], found: &HeaderSpan) -> bool {
    /// RFC 7348, section 5.
    const VXLAN_VALID_VNI: u8 = 0x08;
    /// These are the flags of source routing and recursion (RFC 2784, section 2.3).
    const GRE_OBSOLETE: u8 = 0x4c;
    /// Our payloads fill whole words, so a pad count would take bytes from the message.
    const BTH_PAD_COUNT_AND_VERSION: u8 = 0x3f;

    match found.protocol {
        Protocol::Vxlan | Protocol::VxlanGpe => frame[found.start] & VXLAN_VALID_VNI == 0,
        Protocol::Gre => frame[found.start] & GRE_OBSOLETE != 0,
        Protocol::Bth => frame[found.start + 1] & BTH_PAD_COUNT_AND_VERSION != 0,
        _ => false,
    }
}

/// What a segment routing header says of its segments.
pub(super) struct Segments {
    /// The header is long enough for this many.
    pub room: usize,
    /// This is one more than `last_entry`.
    pub listed: usize,
    pub left: usize,
}

impl Segments {
    pub const ADDRESS_LEN: usize = 16;

    /// Returns `None` for any other header.
    pub fn of(frame: &[u8], found: &HeaderSpan) -> Option<Self> {
        if found.protocol != Protocol::Srh {
            return None;
        }
        let read = |name: &str| Some(found.read(frame, found.protocol.field(name)?)? as usize);
        let room = (found.len - Protocol::Srh.blank().len()) / Self::ADDRESS_LEN;
        Some(Self { room, listed: read("last_entry")? + 1, left: read("left")? })
    }

    pub fn lists_too_many(&self) -> bool {
        self.listed > self.room
    }

    /// A reduced header leaves its first segment out, so `left` may equal the count (RFC 8754, section 4.1.1).
    pub fn has_too_many_left(&self) -> bool {
        self.left > self.listed.min(self.room)
    }
}

/// Returns whether a header, or an extension header in its span, has wrong flags, options or segments.
#[inline]
pub(crate) fn is_malformed(frame: &[u8], found: &HeaderSpan) -> bool {
    match (found.protocol, found.len) {
        (Protocol::Ipv4, 21..) | (Protocol::Ipv6, 41..) | (Protocol::Tcp, 21..) => has_malformed_part(frame, found),
        _ => has_wrong_flags(frame, found),
    }
}

#[inline(never)]
fn has_malformed_part(frame: &[u8], found: &HeaderSpan) -> bool {
    std::iter::once(*found).chain(found.extensions(frame).flatten()).any(|header| {
        let bytes = &frame[header.start..header.end()];
        header.protocol.option_format().is_some_and(|format| format.malformed(bytes).is_some())
            || Segments::of(frame, &header).is_some_and(|it| it.lists_too_many() || it.has_too_many_left())
    })
}
