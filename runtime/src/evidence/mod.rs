//! A bounded capture of what arrived in a trial, in which the first flawed frames say what is wrong with them, and
//! another of the first frames that were lost.

mod checksums;
mod comparison;
mod damage;
mod digest;
mod explain;
mod lost;
mod recorder;
mod stack;

use std::io::{self, Write};

use trafspec_ir::program::Port;
use trafspec_ir::units::Nanos;
use trafspec_wire::capture::{Encoder, Fcs, Interface, PcapngEncoder, Statistics};

pub(crate) use self::digest::digest_of;
pub(crate) use self::explain::{alterations, damage_of, frame_name};
pub(crate) use self::lost::LOST_INTERFACE;
use self::lost::LostFrame;
use self::recorder::Record;
pub(crate) use self::recorder::Recorder;

/// In the file's comment, these words come before the run's first fault or doubt. `verify` looks for them.
pub(crate) const FAULT_IN_COMMENT: &str = "; the trial was invalid: ";
pub(crate) const DOUBT_IN_COMMENT: &str = "; a failure may be the tester's: ";
/// These come before the digest of the trial's traffic.
pub(crate) const DIGEST_IN_COMMENT: &str = "; traffic digest ";

const BYTES_AT_ONCE: usize = 192 << 10;

/// What one trial received.
pub struct Evidence {
    ports: Vec<Port>,
    /// By port.
    counts: Vec<Counts>,
    bytes: Vec<u8>,
    /// In order of time, and for each receive queue in order of arrival.
    records: Vec<Record>,
    comments: Vec<String>,
    lost: Vec<LostFrame>,
    /// Why the trial was invalid.
    faults: Vec<String>,
    /// Why a failure may not be the device's.
    doubt: Option<String>,
    digest: String,
    end: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    arrived: u64,
    /// Of those that arrived, for want of room.
    left_out: u64,
    /// By the tester, before they could be seen.
    dropped: u64,
}

impl Evidence {
    /// How many frames carry a comment.
    pub fn annotated(&self) -> usize {
        self.comments.len()
    }

    /// How many frames arrived and were not kept.
    pub fn left_out(&self) -> u64 {
        self.counts.iter().map(|counts| counts.left_out).sum()
    }

    /// How many lost frames are kept.
    pub fn lost(&self) -> usize {
        self.lost.len()
    }

    /// Writes the lost frames as pcapng, with `title` in the file's own comment.
    pub fn write_lost(&self, title: &str, out: &mut dyn Write) -> io::Result<()> {
        lost::write(&self.lost, &self.ports, title, out)
    }

    /// Writes the arrivals as pcapng, with `title` first in the file's own comment.
    pub fn write(&self, title: &str, out: &mut dyn Write) -> io::Result<()> {
        let mut about = title.to_owned();
        if self.left_out() > 0 {
            about += &format!("; cut at its limit, with {} frames left out", self.left_out());
        }
        about += &format!("{DIGEST_IN_COMMENT}{}", self.digest);
        if let Some(fault) = self.faults.first() {
            about += &format!("{FAULT_IN_COMMENT}{fault}");
        } else if let Some(doubt) = &self.doubt {
            about += &format!("{DOUBT_IN_COMMENT}{doubt}");
        }
        let interfaces = self.ports.iter().map(|port| Interface {
            name: &port.name,
            mac: port.mac,
            bits_per_second: port.speed.0.floor_u64(),
        });
        let mut encoder = PcapngEncoder::with_comment(Some(&about), interfaces, Fcs::Omitted)?;
        for record in &self.records {
            let frame = &self.bytes[record.place()];
            encoder.push(record.port, record.time.0, frame.len(), 0)[..frame.len()].copy_from_slice(frame);
            if let Some(number) = record.flaw {
                encoder.comment(&self.comments[usize::from(number)]);
            }
            if encoder.buffered() >= BYTES_AT_ONCE {
                encoder.drain(out)?;
            }
        }
        for (port, counts) in (0..).zip(&self.counts) {
            let (received, dropped) = (counts.arrived + counts.dropped, counts.left_out + counts.dropped);
            encoder.statistics(port, Statistics { end_nanos: self.end.0, received, dropped });
        }
        encoder.drain(out)
    }
}
