//! Sends the spec as an export would, and compares it with the capture.

use trafspec_ir::frames::{FrameBuilder, Schedule};
use trafspec_ir::program::Program;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::frame::frame_digest;
use super::text::Traffic;

/// Of the frames in the sample of one stream, or of one flow.
#[derive(Clone, Copy, Default)]
pub(super) struct Fidelity {
    /// Those with the same bytes, the signature aside.
    pub same: usize,
    /// The most by which a time differs, in nanoseconds.
    pub shift: f64,
}

pub(super) struct Comparison {
    pub streams: Vec<Fidelity>,
    pub flows: Vec<Fidelity>,
    /// These are the numbers of frames that the replay's sides send, with the clients' first.
    pub replayed: Vec<u64>,
    pub is_server_first: bool,
}

/// The captured frames that one stream of the trial stands for.
struct Captured<'a> {
    /// Each is a time and a digest.
    frames: &'a [(f64, u64)],
    is_signed: bool,
    made_header: bool,
}

/// `None` if the program cannot be sent. Its trial sends the streams, then the flows, and then the replay.
pub(super) fn compare(program: &Program, traffic: &Traffic) -> Option<Comparison> {
    let (_, spec) = program.tests.first()?.trials().next()?;
    let trial = Trial::new(program, &program.ports, spec).ok()?;
    let mut captured = Vec::new();
    for stream in &traffic.streams {
        let key = &stream.key;
        captured.push(Captured {
            frames: &stream.frames,
            is_signed: key.signed.is_some(),
            made_header: key.made_header,
        });
    }
    for step in traffic.flows.iter().flat_map(|flow| &flow.steps) {
        captured.push(Captured { frames: &step.frames, is_signed: step.kind.is_signed, made_header: false });
    }
    let mut found = fidelities(&trial, &captured).into_iter();
    let streams = found.by_ref().take(traffic.streams.len()).collect();
    let both =
        |one: Fidelity, other: Fidelity| Fidelity { same: one.same + other.same, shift: one.shift.max(other.shift) };
    let flows = traffic.flows.iter().map(|flow| found.by_ref().take(flow.steps.len()).fold(Fidelity::default(), both));
    let sides = trial.streams.get(captured.len()..)?;
    Some(Comparison {
        streams,
        flows: flows.collect(),
        replayed: sides.iter().map(|side| side.count).collect(),
        is_server_first: matches!(sides, [client, server] if server.due(0) < client.due(0)),
    })
}

fn fidelities(trial: &Trial, captured: &[Captured]) -> Vec<Fidelity> {
    let builders: Vec<_> = trial.numbered().map(|(id, stream)| FrameBuilder::new(id, stream)).collect();
    let mut found = vec![Fidelity::default(); captured.len()];
    for port in trial.sending_ports() {
        let own = trial.streams_from(port).filter_map(|(id, _)| captured.get(id.index()));
        let mut left: usize = own.map(|stream| stream.frames.len()).sum();
        for departure in Schedule::new(trial, port) {
            if left == 0 {
                break;
            }
            let at = departure.stream.index();
            let Some(stream) = captured.get(at) else { continue };
            let Some(&(time, digest)) = stream.frames.get(departure.index as usize) else { continue };
            let frame = builders[at].frame(departure.index, Stamp::new(TrialTag::default(), 0));
            found[at].same += usize::from(frame_digest(&frame, stream.is_signed, stream.made_header) == digest);
            found[at].shift = found[at].shift.max((departure.start.nanos().0 as f64 - time).abs());
            left -= 1;
        }
    }
    found
}
