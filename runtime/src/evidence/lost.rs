//! The first lost frames of each stream, built again as they were sent.
//!
//! They go in a file of their own. Among the arrivals, a tool that drops comments or interfaces would pass them off as
//! frames that got through.

use std::collections::BTreeMap;
use std::io::{self, Write};

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::{Destination, Metric, Port, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::capture::{Encoder, Fcs, Interface, PcapngEncoder};
use trafspec_wire::signature::Stamp;

use super::explain::frame_name;
use super::recorder::{EXAMPLES, MOST_EXAMPLES};
use crate::results::TrialResults;

/// The name of each interface of the file ends so, by which `verify` knows that nothing arrived on it.
pub(crate) const LOST_INTERFACE: &str = " (lost)";

pub(super) struct LostFrame {
    from: PortId,
    due: Nanos,
    bytes: Vec<u8>,
    comment: String,
}

/// Returns the frames in order of time.
pub(super) fn first_lost(trial: &Trial, results: &TrialResults) -> Vec<LostFrame> {
    let muddled = results.muddled_streams();
    let tag = results.clues.tag;
    let mut frames = Vec::new();
    for ((id, stream), clues) in trial.numbered().zip(&results.clues.streams) {
        // A frame is kept once, with all the ports that it did not reach.
        let mut missed: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
        for (copy, lost) in clues.lost.iter().enumerate() {
            let ports = match &stream.to {
                Destination::Each(ports) => &ports[copy..=copy],
                to => to.ports(),
            };
            for index in lost.indices().take(EXAMPLES.into()) {
                missed.entry(index).or_default().extend(ports.iter().map(|&port| trial.port(port).name.as_str()));
            }
        }
        if missed.is_empty() || frames.len() >= MOST_EXAMPLES || !results.measures(id, Metric::Lost) {
            continue;
        }
        let builder = FrameBuilder::in_trial(id, stream, tag);
        let step = stream.step.as_ref().map(|step| format!(" ({})", step.label)).unwrap_or_default();
        let doubt = if muddled.contains(&id) { "; or another with the same bytes" } else { "" };
        for (index, ports) in missed.into_iter().take(EXAMPLES.into()) {
            let due = stream.due(index).nanos();
            let frame = frame_name(stream, index);
            let comment =
                format!("stream {}{step} {frame} lost: not received on {}{doubt}", stream.name, ports.join(" or "));
            frames.push(LostFrame {
                from: stream.from,
                due,
                bytes: builder.frame(index, Stamp::new(tag, due.0)),
                comment,
            });
        }
    }
    frames.truncate(MOST_EXAMPLES);
    frames.sort_by_key(|frame| frame.due);
    frames
}

/// Writes them as pcapng, each on an interface that is named after the port which sent it.
pub(super) fn write(frames: &[LostFrame], ports: &[Port], title: &str, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = ports.iter().map(|port| format!("{}{LOST_INTERFACE}", port.name)).collect();
    let interfaces = ports.iter().zip(&names).map(|(port, name)| Interface {
        name,
        mac: port.mac,
        bits_per_second: port.speed.0.floor_u64(),
    });
    let about = format!("The first lost frames, built again as they were sent, of {title}");
    let mut encoder = PcapngEncoder::with_comment(Some(&about), interfaces, Fcs::Omitted)?;
    for LostFrame { from, due, bytes, comment } in frames {
        encoder.push(from.0 as u32, due.0, bytes.len(), 0)[..bytes.len()].copy_from_slice(bytes);
        encoder.comment(comment);
    }
    encoder.drain(out)
}
