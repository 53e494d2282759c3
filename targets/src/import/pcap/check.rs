//! Sends the spec as an export would, and compares it with the capture.

use trafspec_ir::frames::{FrameBuilder, Schedule};
use trafspec_ir::program::Program;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::{self, Stamp, TrialTag};

use super::frame::frame_digest;
use super::stream::Stream;

/// Of one stream's frames in the sample.
#[derive(Clone, Copy, Default)]
pub(super) struct Fidelity {
    /// Those with the same bytes, the signature aside.
    pub same: usize,
    /// The most by which a time differs, in nanoseconds.
    pub shift: f64,
}

/// `None` if the program cannot be sent. Its trial sends `streams` in order.
pub(super) fn compare(program: &Program, streams: &[Stream]) -> Option<Vec<Fidelity>> {
    let (_, spec) = program.tests.first()?.trials().next()?;
    let trial = Trial::new(program, &program.ports, spec).ok()?;
    let builders: Vec<_> = trial.numbered().map(|(id, stream)| FrameBuilder::new(id, stream)).collect();
    let mut found = vec![Fidelity::default(); streams.len()];
    for port in trial.sending_ports() {
        let mut left: usize = trial.streams_from(port).map(|(id, _)| streams[id.index()].frames.len()).sum();
        for departure in Schedule::new(&trial, port) {
            let at = departure.stream.index();
            let Some(&(time, digest)) = streams[at].frames.get(departure.index as usize) else { continue };
            let frame = builders[at].frame(departure.index, Stamp::new(TrialTag::default(), 0));
            let key = &streams[at].key;
            let content = &frame[..frame.len() - key.signed.map_or(0, |_| signature::LEN)];
            found[at].same += usize::from(frame_digest(content, key.made_header) == digest);
            found[at].shift = found[at].shift.max((departure.start.nanos().0 as f64 - time).abs());
            left -= 1;
            if left == 0 {
                break;
            }
        }
    }
    Some(found)
}
