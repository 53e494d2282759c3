//! One stream of a trial as TRex sends it: a template, a program for the field engine, and when frames leave.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value as Json, json};
use trafspec_ir::frames::PayloadSource;
use trafspec_ir::program::{Generator, Header, Layer, Pace, Payload, Port};
use trafspec_ir::trial::{Sizes, Stream, StreamId};
use trafspec_ir::units::{Exact, Time};
use trafspec_wire::signature::{self, Stamp, TrialTag};

use super::engine::{Engine, LONGEST_LIST};
use super::instruction::{Instruction, Series};
use super::{repair, statistics};
use crate::export::tester::{Blueprint, Findings, Tester};

/// The server counts a stream's frames in 32 bits.
const MOST_FRAMES: u64 = u32::MAX as u64;
/// With the FCS.
const LARGEST_FRAME: u32 = 9242;
/// A request may have 999,999 bytes. This leaves room for the largest template and the stream's other settings.
const PROGRAM_BYTES: usize = 980_000;
/// Both MACs come from the template.
const KEEP_MACS: u8 = 3;

/// How a stream's frames are told apart when they arrive.
#[derive(Clone, Copy)]
pub enum Marking {
    /// The frames are those of the pcap export, with payload in place of the signature.
    None,
    /// Each frame has our signature at the start of its payload, because the field engine cannot reach the end. TRex
    /// has no clock to sign with, so the time holds the complement of the index, which keeps the signature's sum, and
    /// with it every checksum, the same in all frames.
    Signature(StreamId, TrialTag),
    /// The server writes a time and a sequence number of its own over the last 16 bytes of each frame.
    Latency,
}

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Continuous,
    SingleBurst {
        frames: u64,
    },
    /// The gap runs from the start of a burst's last frame.
    MultiBurst {
        frames: u64,
        bursts: u64,
        gap_micros: f64,
    },
}

/// What TRex calls a stream. Ours needs a second one if it ends with a shorter burst.
#[derive(Clone, Copy)]
pub(super) struct Run {
    first_index: u64,
    pub start_micros: f64,
    pub pps: f64,
    pub mode: Mode,
}

pub struct TrexStream {
    pub(super) template: Vec<u8>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) runs: Vec<Run>,
    /// Where the signature starts.
    signature: Option<usize>,
}

impl TrexStream {
    pub fn new(stream: &Stream, port: &Port, marking: Marking, findings: &mut Findings) -> Self {
        let mut stream = within_reach(stream, findings);
        if let Marking::Signature(_, tag) = marking {
            // The steps of a flow that have no room for a signature are known by their sequence numbers.
            for field in stream.packet.layers.iter_mut().flat_map(|layer| &mut layer.fields) {
                field.value = field.value.in_trial(tag).into_owned();
            }
        }
        let mut signature = None;
        if let Marking::Signature(id, tag) = marking
            && stream.signed
        {
            let mut first = [0; signature::LEN];
            Stamp::new(tag, u32::MAX.into()).sign(id.0, 0, &mut first);
            signature = Some(stream.packet.header_len());
            let layer = Layer::new(Header::Raw(first.to_vec()), stream.spans.packet);
            stream.packet.layers.push(layer);
        }
        let blueprint = Blueprint::new(&stream);
        let (template, mut engine) = program(&blueprint, marking, longest_list(&blueprint, marking), findings);
        if let Some(start) = signature {
            engine.reserve(8, start + signature::LEN);
        }
        engine.check_limits(stream.spans.packet, findings);
        let is_uniform = blueprint.variations.is_empty() && stream.sizes.fixed().is_some();
        Self { template, instructions: engine.instructions, runs: runs(&stream, port, is_uniform, findings), signature }
    }

    /// How many frames it sends; `None` if it runs until it is stopped.
    pub fn frames(&self) -> Option<u64> {
        let frames = |run: &Run| match run.mode {
            Mode::Continuous => None,
            Mode::SingleBurst { frames } => Some(frames),
            Mode::MultiBurst { frames, bursts, .. } => Some(frames * bursts),
        };
        self.runs.iter().map(frames).sum()
    }

    /// The `stream` of each `add_stream` call that it needs, with no `core_id` and no statistics.
    pub fn requests(&self) -> Vec<Json> {
        self.runs.iter().map(|run| self.request(run)).collect()
    }

    fn request(&self, run: &Run) -> Json {
        let mut mode = match run.mode {
            Mode::Continuous => json!({ "type": "continuous" }),
            Mode::SingleBurst { frames } => json!({ "type": "single_burst", "total_pkts": frames }),
            Mode::MultiBurst { frames, bursts, gap_micros } => {
                json!({ "type": "multi_burst", "pkts_per_burst": frames, "count": bursts, "ibg": gap_micros })
            }
        };
        mode["rate"] = json!({ "type": "pps", "value": run.pps });
        let signing = self.signature.map(|start| signing(start, run.first_index)).unwrap_or_default();
        let instructions: Vec<Json> = signing.iter().chain(&self.instructions).map(Instruction::json).collect();
        json!({
            "enabled": true,
            "self_start": true,
            "flags": KEEP_MACS,
            "action_count": 0,
            "next_stream_id": -1,
            "random_seed": 1,
            "isg": run.start_micros,
            "mode": mode,
            "packet": { "binary": BASE64_STANDARD.encode(&self.template), "meta": "" },
            "vm": { "instructions": instructions },
            "flow_stats": { "enabled": false },
        })
    }
}

/// Counts the index of the signature at `start` up from `first`, and its time down.
fn signing(start: usize, first: u64) -> Vec<Instruction> {
    let index = Series::Counter { min: first.min(MOST_FRAMES), max: MOST_FRAMES, step: 1, down: false };
    let time = Series::Counter { min: 0, max: MOST_FRAMES.saturating_sub(first), step: 1, down: true };
    let write = |(name, series, offset): (&str, Series, usize)| {
        let variable = Instruction::Variable { name: name.to_owned(), size: 4, series, next: None };
        [variable, Instruction::Write { name: name.to_owned(), offset, add: 0 }]
    };
    [("time", time, start + 2), ("index", index, start + 8)].into_iter().flat_map(write).collect()
}

/// The length to which lists must be kept for the stream to fit in one request.
fn longest_list(blueprint: &Blueprint<'_>, marking: Marking) -> u64 {
    let mut longest = LONGEST_LIST;
    let mut unreported = Findings::new(Tester::Trex, true);
    while longest > 1 && program(blueprint, marking, longest, &mut unreported).1.request_bytes() > PROGRAM_BYTES {
        longest = longest * 3 / 4;
    }
    longest
}

/// The template, and the program that makes each frame of it.
fn program(
    blueprint: &Blueprint<'_>,
    marking: Marking,
    longest_list: u64,
    findings: &mut Findings,
) -> (Vec<u8>, Engine) {
    let stream = blueprint.stream;
    // Smaller frames are cut from the largest.
    let largest = Stream { sizes: Sizes::new(Generator::Constant(stream.sizes.max().into())), ..stream.clone() };
    let mut template = Blueprint::new(&largest).frame(0);
    let mut engine = Engine::new(longest_list);
    statistics::keep_high_id(&mut engine, &template);
    for variation in &blueprint.variations {
        engine.vary(blueprint, variation, findings);
    }
    engine.resize(stream, findings);
    repair::checksums(&mut engine, blueprint, &mut template, matches!(marking, Marking::Latency), findings);
    (template, engine)
}

/// The stream, less what the field engine has nothing for.
fn within_reach(stream: &Stream, findings: &mut Findings) -> Stream {
    let mut near = stream.clone();
    if stream.payload == Payload::Random {
        findings.differ(stream.spans.name, "cannot draw a payload for each frame", "all have the first frame's");
        near.payload = Payload::Repeat(PayloadSource::new(stream).bytes(0, stream.sizes.max() as usize).to_vec());
    }
    if stream.shuffle.is_some_and(|round| round.min(stream.count) > LONGEST_LIST) {
        let limit = format!("can shuffle at most {LONGEST_LIST} frames");
        findings.differ(stream.spans.name, limit, "the order is sequential");
        near.shuffle = None;
    }
    if stream.sizes.max() > LARGEST_FRAME {
        findings.refuse(stream.spans.size, format!("sends frames of at most {LARGEST_FRAME}B"), "use smaller frames");
    }
    near
}

fn micros(time: Time) -> f64 {
    (time.0 * 1_000_000.into()).to_f64()
}

fn runs(stream: &Stream, port: &Port, is_uniform: bool, findings: &mut Findings) -> Vec<Run> {
    let run = |first_index, pps, mode| Run { first_index, start_micros: micros(stream.due(first_index)), pps, mode };
    let burst = stream.burst.min(stream.count);
    let pps = stream.frame_rate().0.to_f64();
    if stream.sizes.fixed().is_none() && (burst > 1 || !matches!(stream.pace, Pace::Frames(_))) {
        findings.differ(
            stream.spans.rate,
            "spaces a stream's frames evenly, whatever their sizes",
            "each frame has the slot of the mean size",
        );
    }
    if burst.max(stream.count / burst) > MOST_FRAMES {
        findings.differ(
            stream.spans.send,
            format!("counts at most {MOST_FRAMES} frames in a stream"),
            format!("it runs evenly until stopped: start it with a duration of {}", stream.end()),
        );
        return vec![run(0, pps, Mode::Continuous)];
    }
    if burst == 1 {
        return vec![run(0, pps, Mode::SingleBurst { frames: stream.count })];
    }
    let spacing = stream.spacing_within_bursts(port.speed);
    let burst_pps = (Exact::ONE / spacing.0).to_f64();
    let bursts = stream.count / burst;
    let rest = stream.count % burst;
    let period = 1e6 * burst as f64 / pps;
    let gap_micros = period - micros(spacing * (burst - 1).into());
    let mut runs = vec![run(0, burst_pps, Mode::MultiBurst { frames: burst, bursts, gap_micros })];
    if rest > 0 && is_uniform {
        runs.push(run(bursts * burst, burst_pps, Mode::SingleBurst { frames: rest }));
    } else if rest > 0 {
        findings.differ(
            stream.spans.burst,
            "sends only whole bursts of frames that vary",
            format!("the last {rest} frames are left out"),
        );
    }
    runs
}
