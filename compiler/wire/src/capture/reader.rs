//! Reads pcap and pcapng one record at a time.
//!
//! The formats are parsed here because the crates for them refuse files that people have (modified pcap, a snap
//! length of 0, picoseconds) or allocate for each packet with options.

use std::fmt;
use std::io::Read;
use std::ops::Range;

use super::error::{Cause, ReadError};
use super::window::Window;
use super::{CaptureInterface, Compression, Direction, Record, Timestamp, read_pcap, read_pcapng};

/// Twice the largest packet that Linux joins segments into.
pub const MAX_PACKET: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pcap,
    /// With the longer record header of some patched versions of tcpdump.
    ModifiedPcap,
    Pcapng,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Pcap => "pcap",
            Self::ModifiedPcap => "pcap-modified",
            Self::Pcapng => "pcapng",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub(super) const BOTH: [Self; 2] = [Self::Little, Self::Big];

    /// The field at `at`, least significant byte first. The caller has checked that it is there.
    #[inline]
    fn field<const N: usize>(self, bytes: &[u8], at: usize) -> [u8; N] {
        let mut field = [0; N];
        field.copy_from_slice(&bytes[at..at + N]);
        if self == Self::Big {
            field.reverse();
        }
        field
    }

    #[inline]
    pub(super) fn u16(self, bytes: &[u8], at: usize) -> u16 {
        u16::from_le_bytes(self.field(bytes, at))
    }

    #[inline]
    pub(super) fn u32(self, bytes: &[u8], at: usize) -> u32 {
        u32::from_le_bytes(self.field(bytes, at))
    }

    pub(super) fn u64(self, bytes: &[u8], at: usize) -> u64 {
        u64::from_le_bytes(self.field(bytes, at))
    }
}

/// What the file has said of itself so far.
pub(super) struct Layout {
    pub format: Format,
    pub order: ByteOrder,
    pub mixed_order: bool,
    pub sections: u64,
    pub interfaces: Vec<CaptureInterface>,
    /// The index of the current section's interface 0.
    pub first_interface: usize,
    /// The comments on the file's sections.
    pub comments: Vec<String>,
}

/// A packet whose record is at the front of the window.
pub(super) struct Packet {
    pub record_len: usize,
    pub data: Range<usize>,
    pub original_len: u32,
    pub time: Option<Timestamp>,
    pub interface: usize,
    pub direction: Option<Direction>,
    pub fcs_len: Option<u8>,
    pub is_marked_damaged: bool,
}

pub(super) enum Step {
    Packet(Packet),
    /// A block that is no packet was read.
    Other,
    End,
}

pub struct Reader {
    window: Window,
    layout: Layout,
    cut_short: Option<u64>,
}

impl Reader {
    /// Reads the file's header. The input needs no buffer and need not be seekable.
    pub fn new(input: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut window = Window::new(input)?;
        window.fill(read_pcap::HEADER_LEN)?;
        let start = &window.bytes()[..window.bytes().len().min(read_pcap::HEADER_LEN)];
        let layout = if start.starts_with(&read_pcapng::MAGIC) {
            read_pcapng::open(&mut window)?
        } else {
            let layout = read_pcap::open(start).map_err(|cause| window.error_at(0, cause))?;
            window.take(read_pcap::HEADER_LEN);
            layout
        };
        Ok(Self { window, layout, cut_short: None })
    }

    /// See [`is_capture`].
    pub fn is_capture(first_bytes: &[u8]) -> bool {
        is_capture(first_bytes)
    }

    /// `None` at the end, even one within a record: see [`Self::cut_short`]. Nothing can be read after an error.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, ReadError> {
        let packet = loop {
            if self.cut_short.is_some() {
                return Ok(None);
            }
            let offset = self.window.offset();
            let step = match self.layout.format {
                Format::Pcapng => read_pcapng::step(&mut self.window, &mut self.layout)?,
                Format::Pcap | Format::ModifiedPcap => read_pcap::step(&mut self.window, &self.layout)?,
            };
            match step {
                Step::Packet(packet) => break packet,
                Step::Other => {}
                Step::End => {
                    self.cut_short = self.window.is_cut_after(offset).then_some(offset);
                    return Ok(None);
                }
            }
        };
        let interface = &self.layout.interfaces[packet.interface];
        let bytes = &self.window.take(packet.record_len)[packet.data];
        Ok(Some(Record {
            time: packet.time,
            link: interface.link,
            interface: packet.interface as u32,
            direction: packet.direction.or_else(|| interface.link.direction(bytes)),
            bytes,
            original_len: packet.original_len.max(bytes.len() as u32),
            fcs_len: packet.fcs_len.or(interface.fcs_len),
            is_marked_damaged: packet.is_marked_damaged,
        }))
    }

    /// After the end: the offset of a last record that was not whole, or at which compressed data broke off.
    pub fn cut_short(&self) -> Option<u64> {
        self.cut_short
    }

    /// Those met so far, in all sections. A pcapng file describes each one somewhere before its first record.
    pub fn interfaces(&self) -> &[CaptureInterface] {
        &self.layout.interfaces
    }

    /// Packets that the file says the capture missed. Most files say so at their end, and pcap never does.
    pub fn dropped(&self) -> u64 {
        self.interfaces().iter().map(CaptureInterface::dropped).fold(0, u64::saturating_add)
    }

    /// The first few comments on the file itself, from the sections that have been met so far. Only pcapng has any.
    pub fn comments(&self) -> &[String] {
        &self.layout.comments
    }

    pub fn format(&self) -> Format {
        self.layout.format
    }

    /// Those met so far, each once: the sections of a file may differ.
    pub fn byte_orders(&self) -> impl Iterator<Item = ByteOrder> {
        ByteOrder::BOTH.into_iter().filter(|order| self.layout.mixed_order || *order == self.layout.order)
    }

    pub fn is_compressed(&self) -> bool {
        self.compression().is_some()
    }

    pub fn compression(&self) -> Option<Compression> {
        self.window.compression()
    }

    /// Those met so far. A pcap file counts as one.
    pub fn sections(&self) -> u64 {
        self.layout.sections
    }

    /// The bytes read so far, after decompression.
    pub fn offset(&self) -> u64 {
        self.window.offset()
    }
}

/// Whether a file that starts with these bytes (four are enough) is pcap, pcapng or compressed.
pub fn is_capture(first_bytes: &[u8]) -> bool {
    Compression::of(first_bytes).is_some()
        || first_bytes.starts_with(&read_pcapng::MAGIC)
        || read_pcap::flavour(first_bytes).is_some()
}

#[inline]
pub(super) fn within(limit: usize, what: &'static str, len: usize) -> Result<usize, Cause> {
    if len <= limit { Ok(len) } else { Err(Cause::TooLong { what, len, limit }) }
}
