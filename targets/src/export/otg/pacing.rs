//! A flow's sizes, rate and duration.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Generator, Pace};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{BitRate, Exact, Time};

use super::union;
use crate::common::otg_model::LEAST_GAP;
use crate::export::tester::Findings;

pub(super) const LARGEST_MTU: u32 = 14_000;

pub(super) fn size(stream: &Stream, findings: &mut Findings) -> Json {
    let (sizes, span) = (&stream.sizes, stream.spans.size);
    // An MTU leaves out the Ethernet header and the FCS.
    if sizes.max() > LARGEST_MTU + 18 {
        findings.refuse(span, format!("ports have an MTU of at most {LARGEST_MTU}B"), "send smaller frames");
    }
    if sizes.fixed().is_some() || stream.count == 1 {
        return union("fixed", json!(sizes.at(0)));
    }
    let mut weights = BTreeMap::<u64, u64>::new();
    match sizes.generator() {
        &Generator::Counter { step, every, down, .. } => {
            if down || every > 1 {
                findings.differ(span, "counts sizes only upwards, one step a frame", "these sizes go up in that way");
            }
            return union("increment", json!({ "start": sizes.min(), "end": sizes.max(), "step": step as u64 }));
        }
        Generator::Mix { values, weights: given } => {
            values.iter().zip(given).for_each(|(&size, weight)| *weights.entry(size as u64).or_default() += weight);
        }
        Generator::Cycle { values, .. } => {
            values.iter().for_each(|&size| *weights.entry(size as u64).or_default() += 1)
        }
        _ => {
            findings.differ(span, "draws its own random sizes", "other sizes of this range are sent");
            return union("random", json!({ "min": sizes.min(), "max": sizes.max() }));
        }
    }
    findings.differ(span, "has no list of sizes in a fixed order", "sizes are drawn at random with these weights");
    let pairs = weights.iter().map(|(size, weight)| json!({ "size": size, "weight": weight }));
    union("weight_pairs", union("custom", pairs.collect()))
}

pub(super) fn rate_and_duration(trial: &Trial, stream: &Stream, findings: &mut Findings) -> (Json, Json) {
    let speed = trial.port(stream.from).speed;
    let burst_rate = union("percentage", number(stream.load_within_bursts(speed) * 100.into()));
    if stream.burst == 1 || stream.count == 1 {
        return (rate(stream, speed, findings), evenly(stream, findings));
    }
    let alone = trial.streams_from(stream.from).nth(1).is_none();
    let has_one_load = stream.sizes.fixed().is_some() || matches!(stream.burst_pace, None | Some(Pace::Bits(_)));
    if alone && stream.count <= stream.burst && has_one_load {
        return (burst_rate, evenly(stream, findings));
    }
    match if alone { bursts(stream, speed) } else { Err("needs all of a port's rate for a flow of bursts") } {
        Ok(duration) => {
            let fact = "`rate` holds within a burst, and `inter_burst_gap` replaces the gap after its last frame";
            findings.assume(stream.spans.burst, fact);
            findings.assume(stream.spans.burst, "the tester can count `bursts`, which Ixia-c may not");
            (burst_rate, duration)
        }
        Err(limit) => {
            findings.differ(stream.spans.burst, limit, "the frames are spaced evenly, at the same average rate");
            (rate(stream, speed, findings), evenly(stream, findings))
        }
    }
}

fn bursts(stream: &Stream, speed: BitRate) -> Result<Json, &'static str> {
    stream.sizes.fixed().ok_or("has one gap for all bursts, so their sizes cannot vary")?;
    if stream.start != Time::ZERO {
        return Err("cannot delay a flow of bursts");
    }
    if !stream.count.is_multiple_of(stream.burst) {
        return Err("sends only whole bursts, and the stream's frames leave a part of one");
    }
    let counted = |count: u64| u32::try_from(count).map_err(|_| "counts bursts and their frames in 32 bits");
    let gap = nanoseconds(stream.idle_between_bursts(stream.burst, speed) + speed.byte_time() * LEAST_GAP.into());
    let (bursts, packets) = (counted(stream.count / stream.burst)?, counted(stream.burst)?);
    Ok(union("burst", json!({ "bursts": bursts, "packets": packets, "inter_burst_gap": gap })))
}

fn evenly(stream: &Stream, findings: &mut Findings) -> Json {
    let (choice, mut member) = if stream.count <= u32::MAX.into() {
        ("fixed_packets", json!({ "packets": stream.count }))
    } else {
        findings.differ(stream.spans.send, "counts a flow's frames in 32 bits", "the flow ends by the clock");
        ("fixed_seconds", json!({ "seconds": number(stream.slots(stream.count).0) }))
    };
    if stream.start != Time::ZERO {
        member["delay"] = nanoseconds(stream.start);
    }
    union(choice, member)
}

/// Never `bps`, because the model does not say which layer that counts.
fn rate(stream: &Stream, speed: BitRate, findings: &mut Findings) -> Json {
    let (pps, span) = (stream.frame_rate().0, stream.spans.rate);
    let whole_pps = union("pps", json!(pps.round().floor_u64().max(1).to_string()));
    let percentage = union("percentage", number(stream.bit_rate().0 / speed.0 * 100.into()));
    let one_size = stream.sizes.fixed().is_some() || stream.count == 1;
    match stream.pace {
        _ if one_size => return if pps == pps.round() { whole_pps } else { percentage },
        Pace::Frames(_) => {
            if (pps - pps.round()).abs() * 1_000_000.into() > pps {
                findings.differ(span, "takes whole frames a second when sizes vary", "the rate is rounded");
            }
            return whole_pps;
        }
        Pace::Bits(_) => findings.assume(span, "at a `percentage`, each frame's slot follows its own size"),
        Pace::Slots { .. } => {
            findings.differ(span, "has no `burst_gap` among several sizes", "the same average is sent");
        }
        Pace::L2Bits(_) => {
            findings.differ(span, "has no rate that is known to be layer 2", "the same average is sent at layer 1");
        }
    }
    percentage
}

fn nanoseconds(time: Time) -> Json {
    union("nanoseconds", number(time.0 * 1_000_000_000.into()))
}

fn number(value: Exact) -> Json {
    value.to_whole::<u64>().map_or_else(|| json!(value.to_f64()), Json::from)
}
