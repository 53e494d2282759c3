//! Capture files. Those that we write are Ethernet, little-endian and with nanosecond times, so that every machine
//! writes the same bytes. [`Reader`] takes them as other tools write them.

mod compression;
mod error;
mod link;
mod pcap;
mod pcapng;
mod read_pcap;
mod read_pcapng;
mod reader;
mod record;
#[cfg(test)]
mod tests;
mod window;

use std::io::{self, Write};

pub use compression::Compression;
pub use error::{Cause, Foreign, ReadError};
pub use link::Ethernet;
pub use pcap::PcapEncoder;
pub use pcapng::{Interface, PcapngEncoder, Statistics};
pub use reader::{ByteOrder, Format, MAX_PACKET, Reader, is_capture};
pub use record::{CaptureInterface, Direction, LinkType, Record, Resolution, Timestamp};

use crate::{FCS_LEN, checksum};

const SNAP_LEN: u32 = 65_535;

/// Gathers the bytes of a capture file in memory, lending its caller the place to build each frame.
pub trait Encoder {
    /// The most bytes that a record adds to its frame.
    const RECORD_OVERHEAD: usize;

    /// Adds a frame of `len` bytes without its FCS, which must be filled in before the next call. The buffer has
    /// `slack` more bytes, which the caller may spoil.
    fn push(&mut self, interface: u32, nanos: u64, len: usize, slack: usize) -> &mut [u8];

    /// Gives the frame that is pushed next a wrong FCS, in a file that holds them.
    fn spoil_next_fcs(&mut self);

    /// About how many bytes wait for [`Self::drain`].
    fn buffered(&self) -> usize;

    fn drain(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

/// Whether the frames of a file end with their frame check sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fcs {
    Omitted,
    Included,
}

impl Fcs {
    #[inline]
    pub fn bytes(self) -> usize {
        if self == Self::Included { FCS_LEN } else { 0 }
    }

    /// Fills in the last [`Self::bytes`] of `frame`.
    fn seal(self, frame: &mut [u8], is_spoilt: bool) {
        if let (Self::Included, Some((covered, fcs))) = (self, frame.split_last_chunk_mut()) {
            *fcs = checksum::fcs(covered).map(|byte| if is_spoilt { !byte } else { byte });
        }
    }
}
