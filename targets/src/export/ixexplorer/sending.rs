//! A stream's sizes, payload, rate, bursts and start.

use std::collections::BTreeMap;

use trafspec_ir::program::{Generator, Pace, Payload};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::BitRate;

use super::object::{Object, hex};
use crate::export::tester::Findings;

/// The weights of a stream's sizes must total less than this.
const WEIGHTS: u64 = 2048;
const GAP_BYTES: f64 = 12.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    AsWritten {
        has_port_to_itself: bool,
    },
    /// The script sets the rate, the count and the start for each trial.
    ByProcedure,
}

/// Returns the pairs of size and weight, if sizes are drawn from those.
pub(super) fn configure(
    object: &mut Object,
    stream: &Stream,
    speed: BitRate,
    timing: Timing,
    findings: &mut Findings,
) -> Vec<(u32, u64)> {
    object.put("dma", "stopStream");
    if stream.bad_fcs {
        object.put("fcs", "bad");
    }
    if stream.has_runts() {
        findings.assume(stream.spans.size, "the card can send frames as short as these, and does not pad them");
    }
    if stream.count > u32::MAX.into() {
        findings.refuse(stream.spans.send, "counts a stream's frames in 32 bits", "send it for a shorter time");
    }
    if stream.start.0.is_positive() {
        findings.assume(stream.spans.send, "`startTxDelayUnit 0` means nanoseconds");
    }
    if let Timing::AsWritten { has_port_to_itself } = timing {
        if !bursts(object, stream, speed, has_port_to_itself, findings) {
            rate(object, stream, speed, findings);
        }
        if stream.start.0.is_positive() {
            object.put("startTxDelayUnit", 0);
            object.put("startTxDelay", format!("{:.3}", stream.start.0.to_f64() * 1e9));
        }
    } else {
        object.put("numBursts", 1);
        if stream.burst > 1 {
            findings.differ(stream.spans.burst, "sends no bursts in a procedure", "the frames are evenly spaced");
        }
    }
    payload(object, stream, findings);
    sizes(object, stream, findings)
}

fn rate(object: &mut Object, stream: &Stream, speed: BitRate, findings: &mut Findings) {
    object.put("numBursts", 1);
    object.put("numFrames", stream.count);
    let (mode, option, value) = match stream.pace {
        Pace::Frames(rate) => ("streamRateModeFps", "fpsRate", rate.0.to_f64()),
        Pace::Bits(rate) => {
            ("streamRateModePercentRate", "percentPacketRate", rate.0.to_f64() * 100.0 / speed.0.to_f64())
        }
        Pace::Slots { .. } => ("streamRateModeFps", "fpsRate", stream.frame_rate().0.to_f64()),
        Pace::L2Bits(rate) => ("streamRateModeBps", "bpsRate", rate.0.to_f64()),
    };
    object.put("rateMode", mode);
    object.put(option, value);
    if matches!(stream.pace, Pace::Slots { .. }) {
        findings.differ(stream.spans.rate, "has no `burst_gap` among several sizes", "the mean frame rate is sent");
    } else if stream.sizes.fixed().is_none() {
        findings.assume(stream.spans.rate, "the rate holds from frame to frame as sizes change");
    }
}

/// The stream's rate is that within a burst, which leaves the scheduler nothing for another stream.
fn bursts(object: &mut Object, stream: &Stream, speed: BitRate, alone: bool, findings: &mut Findings) -> bool {
    let burst = stream.burst.min(stream.count);
    if burst == 1 {
        return false;
    }
    if stream.sizes.fixed().is_none() || !alone || !stream.count.is_multiple_of(burst) {
        let limit = "sends only whole bursts of one size, from a stream that has its port to itself";
        findings.differ(stream.spans.burst, limit, "the frames are evenly spaced");
        return false;
    }
    findings.assume(stream.spans.burst, "the gap between bursts takes the place of the gap between frames");
    let idle = stream.idle_between_bursts(burst, speed).0.to_f64();
    object.put("numBursts", stream.count / burst);
    object.put("numFrames", burst);
    object.put("rateMode", "streamRateModePercentRate");
    object.put("percentPacketRate", (stream.load_within_bursts(speed) * 100.into()).to_f64());
    object.put("gapUnit", "gapNanoSeconds");
    object.put("enableIbg", true);
    object.put("ibg", format!("{:.3}", (idle + GAP_BYTES * speed.byte_time().0.to_f64()) * 1e9));
    true
}

fn payload(object: &mut Object, stream: &Stream, findings: &mut Findings) {
    let pattern: &[u8] = match &stream.payload {
        Payload::Zeros => &[0],
        Payload::Repeat(pattern) => pattern,
        Payload::Incrementing => {
            object.put("patternType", "incrByte");
            return object.put("dataPattern", "x00010203");
        }
        Payload::Random => {
            findings.differ(stream.spans.name, "draws its own random payloads", "their bytes differ");
            return object.put("patternType", "patternTypeRandom");
        }
    };
    object.put("patternType", "repeat");
    object.put("dataPattern", "userpattern");
    // The bytes after an empty TCP segment are padding.
    object.put("pattern", hex(if stream.is_empty_tcp() { &[0] } else { pattern }));
}

/// Whether the card draws the sizes, so that their order and their sum are not known.
pub(super) fn draws_sizes(stream: &Stream) -> bool {
    let rises = matches!(stream.sizes.generator(), Generator::Counter { every: 1, down: false, .. });
    stream.sizes.fixed().is_none() && stream.count > 1 && !rises
}

fn sizes(object: &mut Object, stream: &Stream, findings: &mut Findings) -> Vec<(u32, u64)> {
    object.put("framesize", stream.sizes.at(0));
    if stream.sizes.fixed().is_some() || stream.count == 1 {
        object.put("frameSizeType", "sizeFixed");
        return Vec::new();
    }
    object.put("frameSizeMIN", stream.sizes.min());
    object.put("frameSizeMAX", stream.sizes.max());
    let mut weights = BTreeMap::new();
    let mut weigh = |size: u128, weight: u64| *weights.entry(size as u32).or_insert(0) += weight;
    match stream.sizes.generator() {
        Generator::Counter { step, every: 1, down: false, .. } => {
            object.put("frameSizeType", "sizeIncr");
            object.put("frameSizeStep", step);
            return Vec::new();
        }
        Generator::Mix { values, weights } => {
            Generator::mix_round(values, weights).into_iter().for_each(|it| weigh(it, 1))
        }
        Generator::Cycle { values, .. } => values.iter().for_each(|&size| weigh(size, 1)),
        _ => {}
    }
    object.put("frameSizeType", "sizeRandom");
    if weights.values().sum::<u64>() >= WEIGHTS {
        findings.refuse(stream.spans.size, "takes weights that total less than 2048", "use smaller weights");
    }
    let instead = if weights.is_empty() { "evenly between the least and the greatest" } else { "with these weights" };
    let limit = "has no order of sizes but a rising one";
    findings.differ(stream.spans.size, limit, format!("sizes are drawn at random, {instead}"));
    weights.into_iter().collect()
}
