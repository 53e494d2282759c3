//! The analyser alone: `analyser SPEC FRAMES [PARAM=VALUE]...` prints how many frames a second it checks and counts from
//! memory.
//!
//! Frames are built beforehand, a ring's worth at a time, and only the analysis is timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use trafspec_compiler::{Input, compile};
use trafspec_ir::frames::{Burst, ScheduledFrame, Sender};
use trafspec_ir::parts::results_of_parts;
use trafspec_ir::program::{Destination, Metric, PortId, Subject, scramble};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Picos, Quantity};
use trafspec_runtime::analyser::{Analyser, Arrival};
use trafspec_runtime::results::TesterReport;
use trafspec_wire::signature::TrialTag;

const RING: usize = 1024;
/// As the drivers hand them over.
const BURST: usize = 64;
/// As far apart as DPDK's buffers lie.
const BUFFER: usize = 2368;

struct Ring {
    buffers: Vec<u8>,
    /// Each frame's length and time of arrival.
    frames: Vec<(usize, Nanos)>,
}

impl Burst for Ring {
    fn departure_time(&self, planned: Picos) -> Nanos {
        planned.nanos()
    }

    fn push(&mut self, departure: ScheduledFrame, len: usize) -> &mut [u8] {
        // No two latencies are alike, which is the histograms' worst case.
        let latency = 10_000 + scramble(departure.index) % 4096;
        self.frames.push((len, Nanos(departure.start.nanos().0 + latency)));
        &mut self.buffers[(self.frames.len() - 1) * BUFFER..][..BUFFER]
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [spec, frames, more @ ..] = &arguments[..] else {
        return eprintln!("usage: analyser SPEC FRAMES [PARAM=VALUE]...");
    };
    let text = std::fs::read_to_string(spec).expect("a spec");
    let more = more.iter().map(|set| set.split_once('=').expect("PARAM=VALUE"));
    let sets = [("frames", frames.as_str())].into_iter().chain(more);
    let sets: Vec<_> = sets.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let compiled = compile(&Input {
        name: spec,
        text: &text,
        sets: &sets,
        load: &|path| std::fs::read_to_string(path),
        real_path: |_| None,
    });
    let program = compiled.program.expect("a spec that compiles, with a param `frames`");
    let (step, spec) = program.tests[0].trials().next().expect("a trial");
    let mut trial = Trial::new(&program, &program.ports, spec).expect("a trial that can be sent");
    let port = PortId(0);
    trial.streams.iter_mut().for_each(|stream| stream.to = Destination::Each(vec![port]));
    let parts = results_of_parts(&program.tests[0]).remove(&step).unwrap_or_default();
    trial.count_parts(&program, &parts).expect("parts within the limits");

    let mut analyser = Analyser::new(&trial, TrialTag::default());
    let mut sender = Sender::new(&trial, port, TrialTag::default(), Some(analyser.send_log()));
    let (mut ring, mut spent) = (Ring { buffers: vec![0; RING * BUFFER], frames: Vec::new() }, Duration::ZERO);
    while sender.fill(Picos::NEVER, RING, &mut ring).frames > 0 {
        let started = Instant::now();
        for (buffers, frames) in ring.buffers.chunks(BURST * BUFFER).zip(ring.frames.chunks(BURST)) {
            // As the DPDK driver does, start fetching the whole burst first.
            black_box(buffers.iter().step_by(BUFFER).fold(0, |all, byte| all | byte));
            analyser.frames(frames.len(), |at| {
                let (len, time) = frames[at];
                Arrival { port, bytes: &buffers[at * BUFFER..][..len], time, checksum_pending: false }
            });
        }
        spent += started.elapsed();
        ring.frames.clear();
    }
    let received = analyser.finish(sender.offered(), TesterReport::default()).summary(&Subject::All, None);
    assert_eq!(received.get(Metric::Received).value(), Some(Quantity::number(trial.frames())));
    println!("{:.0}", trial.frames() as f64 / spent.as_secs_f64());
}
