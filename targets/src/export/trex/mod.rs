//! A stateless TRex profile for each sending port.

mod engine;
mod repair;

use serde_json::{Value as Json, json};
use trafspec_ir::frames::PayloadSource;
use trafspec_ir::program::{Generator, Pace, Payload, Port};
use trafspec_ir::trial::{Sizes, Stream};
use trafspec_ir::units::Time;

use self::engine::{Engine, LIST};
use super::tester::{Blueprint, Document, FileName, Findings, Job};

const PROFILE: &str = "trex/profile.py";
pub(crate) const TEMPLATES: &[(&str, &str)] = &[(PROFILE, include_str!("profile.py.j2"))];

/// The server counts a stream's frames in 32 bits.
const MOST_FRAMES: u64 = u32::MAX as u64;
const USUAL_JUMBO: u32 = 9216;

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    job.criteria().for_each(|criterion| findings.omit(criterion, "profiles hold no criteria"));
    let document = |id| {
        let port = job.trial.port(id);
        let streams = job.trial.streams_from(id).map(|(id, stream)| describe(id.index(), stream, port, findings));
        let context = json!({ "port": port.name, "streams": streams.collect::<Vec<_>>() });
        Document { name: FileName::OfPort(id, "py"), template: PROFILE, context }
    };
    job.trial.sending_ports().into_iter().map(document).collect()
}

fn describe(number: usize, stream: &Stream, port: &Port, findings: &mut Findings) -> Json {
    let stream = &within_reach(stream, findings);
    let blueprint = Blueprint::new(stream);
    // Smaller frames are cut from the largest.
    let largest = Stream { sizes: Sizes::new(Generator::Constant(stream.sizes.max().into())), ..stream.clone() };
    let mut template = Blueprint::new(&largest).frame(0);
    let mut engine = Engine::default();
    blueprint.variations.iter().for_each(|variation| engine.vary(&blueprint, variation, findings));
    engine.resize(stream, findings);
    repair::checksums(&mut engine, &blueprint, &mut template, findings);
    let engine = engine.finish(stream.spans.packet, findings);
    let rows: Vec<String> = template.chunks(32).map(crate::common::hex).collect();
    json!({
        "number": number,
        "name": stream.name,
        "frame": rows,
        "has_ip": stream.packet.outer_ip().is_some(),
        "runs": runs(stream, port, engine.is_empty(), findings),
        "engine": engine,
    })
}

/// The stream, less what the field engine has nothing for.
fn within_reach(stream: &Stream, findings: &mut Findings) -> Stream {
    let mut near = stream.clone();
    if stream.payload == Payload::Random {
        findings.differ(stream.spans.name, "cannot draw a payload for each frame", "all have the first frame's");
        near.payload = Payload::Repeat(PayloadSource::new(stream).bytes(0, stream.sizes.max() as usize).to_vec());
    }
    if stream.shuffle.is_some_and(|round| round.min(stream.count) > LIST) {
        findings.differ(stream.spans.name, format!("can shuffle at most {LIST} frames"), "the order is sequential");
        near.shuffle = None;
    }
    if stream.sizes.max() > USUAL_JUMBO {
        findings.assume(stream.spans.size, format!("the server takes frames of more than {USUAL_JUMBO}B"));
    }
    near
}

fn micros(time: Time) -> f64 {
    (time.0 * 1_000_000.into()).to_f64()
}

/// The start and mode of each TRex stream that this one needs: a last, shorter burst is a stream of its own.
fn runs(stream: &Stream, port: &Port, uniform: bool, findings: &mut Findings) -> Vec<Json> {
    let run = |first: u64, mode: &str, arguments: Json| json!({ "start": micros(stream.due(first)), "mode": mode, "arguments": arguments });
    let (burst, pps) = (stream.burst.min(stream.count), stream.frame_rate().0.to_f64());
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
        return vec![run(0, "STLTXCont", json!({ "pps": pps }))];
    }
    if burst == 1 {
        return vec![run(0, "STLTXSingleBurst", json!({ "pps": pps, "total_pkts": stream.count }))];
    }
    let size = stream.mean_size();
    let (line_rate, whole, rest) = (port.speed.line_rate(size).0.to_f64(), stream.count / burst, stream.count % burst);
    let period = 1e6 * burst as f64 / pps;
    let gap = period - micros(port.speed.wire_time(size) * (burst - 1).into());
    if whole > 1 {
        findings.assume(stream.spans.burst, "the gap between bursts runs from the start of a burst's last frame");
    }
    let bursts = json!({ "pps": line_rate, "pkts_per_burst": burst, "count": whole, "ibg": gap });
    let mut runs = vec![run(0, "STLTXMultiBurst", bursts)];
    if rest > 0 && uniform {
        runs.push(run(whole * burst, "STLTXSingleBurst", json!({ "pps": line_rate, "total_pkts": rest })));
    } else if rest > 0 {
        findings.differ(
            stream.spans.burst,
            "sends only whole bursts of frames that vary",
            format!("the last {rest} frames are left out"),
        );
    }
    runs
}
