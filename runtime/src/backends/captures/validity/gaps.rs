//! Finds the frames that a capture is known to lack.

use trafspec_ir::program::{Direction, PortId};
use trafspec_ir::units::Quantity;

use crate::backends::captures::source::Source;

/// This stands for a count that has no bound.
pub(super) const ANY_NUMBER: u64 = 1 << 48;

/// Frames of one port that a capture is known to lack.
pub(super) struct Gap {
    pub port: PortId,
    pub frames: u64,
    pub why: String,
}

/// The gaps in the transmit captures, or those in the receive captures.
pub(super) fn gaps(sources: &[Source<'_>], direction: Direction) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for source in sources {
        for tap in source.file.taps.iter().filter(|tap| tap.direction == direction) {
            gaps.extend(gaps_of_port(source, tap.port));
        }
    }
    gaps
}

fn gaps_of_port(source: &Source<'_>, port: PortId) -> Vec<Gap> {
    let mut cut = 0;
    let mut dropped: u64 = 0;
    for (interface, described) in source.interfaces.iter().zip(source.file.reader.interfaces()) {
        // In an export, a frame of any interface may be on its way to this port.
        if source.is_export || interface.roles.iter().any(|role| role.port == port) {
            cut += interface.cut_frames;
            dropped = dropped.saturating_add(described.dropped());
        }
    }

    let name = &source.file.name;
    let mut gaps = Vec::new();
    if cut > 0 {
        let why = format!("{name} has only the start of {} frames (capture with `-s 0`)", Quantity::number(cut));
        gaps.push(Gap { port, frames: cut, why });
    }
    if dropped > 0 {
        let why = format!("{name} says that the capture dropped {} frames", Quantity::number(dropped));
        gaps.push(Gap { port, frames: dropped, why });
    }
    if source.file.reader.cut_short().is_some() {
        gaps.push(Gap { port, frames: ANY_NUMBER, why: format!("{name} ends inside a record") });
    }
    gaps
}
