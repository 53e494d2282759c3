//! A stream's rate, sizes and payload.

use trafspec_ir::program::{Generator, Pace, Payload, Port};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Exact;

use super::MOST;
use super::header::Head;
use crate::common::hex;
use crate::export::tester::Findings;

const MIX_SIZES: [u128; 16] = [56, 60, 64, 70, 78, 92, 256, 496, 512, 570, 576, 594, 1438, 1518, 9216, 16360];
const LONGEST_PATTERN: usize = 18;

/// A port's percentage for each of [`MIX_SIZES`].
pub(super) type Mix = [usize; 16];

/// The greatest relative error of a rate that counts as exact.
const EXACT_RATE: f64 = 1e-6;

/// One of the three commands that set a rate, with the whole number that comes nearest.
struct RateCommand {
    name: &'static str,
    value: u64,
    /// As a share of the rate.
    error: f64,
    /// Whether it spaces the frames as the spec does.
    keeps_spacing: bool,
}

/// The command whose whole number comes nearest to the rate.
pub(super) fn rate(stream: &Stream, port: &Port, findings: &mut Findings) -> (&'static str, u64) {
    // Where sizes vary, each unit spaces the frames in its own way. A flow's steps would drift if rounded apart.
    let any_unit_will_do = stream.sizes.fixed().is_some() && stream.step.is_none();
    let command = |name, exact: Exact, most: u64, is_as_written: bool| {
        let value = exact.round().floor_u64().clamp(1, most);
        let error = ((Exact::from(value) - exact) / exact).abs().to_f64();
        RateCommand { name, value, error, keeps_spacing: is_as_written || any_unit_will_do }
    };
    let millionths = stream.bit_rate().0 / port.speed.0 * 1_000_000.into();
    let mut commands = [
        command("PS_RATEPPS", stream.frame_rate().0, MOST, matches!(stream.pace, Pace::Frames(_))),
        command("PS_RATEFRACTION", millionths, 1_000_000, matches!(stream.pace, Pace::Bits(_))),
        command("PS_RATEL2BPS", stream.l2_bit_rate().0, u64::MAX, matches!(stream.pace, Pace::L2Bits(_))),
    ];
    commands.sort_by(|a, b| a.error.total_cmp(&b.error));
    if let Some(exact) = commands.iter().find(|it| it.keeps_spacing && it.error <= EXACT_RATE) {
        return (exact.name, exact.value);
    }
    let [nearest, ..] = commands;
    let instead = format!("it is sent with {}, and its mean is off by {:.4}%", nearest.name, 100.0 * nearest.error);
    findings.differ(stream.spans.rate, "takes only whole numbers as rates", instead);
    (nearest.name, nearest.value)
}

pub(super) fn length(stream: &Stream, head: &Head, mix: &mut Option<Mix>, findings: &mut Findings) -> String {
    let (min, max, span) = (stream.sizes.min(), stream.sizes.max(), stream.spans.size);
    let kind = match stream.sizes.generator() {
        _ if min == max => return format!("FIXED {0} {0}", head.least_size),
        Generator::Counter { step: 1, every: 1, down: false, .. } => {
            findings.assume(span, "sizes count from the least, and frames are spaced in the unit of their rate");
            "INCREMENTING"
        }
        Generator::Random { .. } => {
            findings.differ(span, "cannot repeat our random sizes", "it draws its own from the same range");
            "RANDOM"
        }
        generator => {
            match percentages(generator).filter(|own| mix.is_none_or(|shared| shared == *own)) {
                Some(own) => {
                    *mix = Some(own);
                    findings.differ(span, "mixes sizes in whole percentages", "they are rounded, in its own order");
                }
                None => findings.refuse(
                    span,
                    format!("counts sizes only up by 1, and has one mix for a port, of {MIX_SIZES:?}"),
                    "declare a stream for each size",
                ),
            }
            "MIX"
        }
    };
    format!("{kind} {min} {max}")
}

fn percentages(generator: &Generator) -> Option<Mix> {
    let round = match generator {
        Generator::Mix { values, weights } => Generator::mix_round(values, weights),
        Generator::Cycle { values, .. } => values.clone(),
        _ => return None,
    };
    round.iter().all(|size| MIX_SIZES.contains(size)).then_some(())?;
    // Rounding the running total keeps the sum at 100.
    let up_to = |most: u128| (100 * round.iter().filter(|&&size| size <= most).count() + round.len() / 2) / round.len();
    Some(MIX_SIZES.map(|size| up_to(size) - up_to(size - 1)))
}

/// Whether Xena sends the very bytes of the payload.
pub(super) fn keeps_payload(stream: &Stream) -> bool {
    match &stream.payload {
        Payload::Zeros => true,
        Payload::Repeat(pattern) => pattern.len() <= LONGEST_PATTERN,
        Payload::Incrementing | Payload::Random => false,
    }
}

pub(super) fn payload(stream: &Stream, findings: &mut Findings) -> String {
    let span = stream.spans.name;
    match &stream.payload {
        Payload::Zeros => "PATTERN 0x00".to_owned(),
        Payload::Incrementing => {
            findings.differ(span, "sets no first byte for an incrementing payload", "it may not start at 0");
            "INCREMENTING 0x00".to_owned()
        }
        Payload::Random => {
            findings.differ(span, "cannot repeat our random payloads", "it draws its own");
            "RANDOM 0x00".to_owned()
        }
        Payload::Repeat(pattern) => {
            if pattern.len() > LONGEST_PATTERN {
                findings.differ(span, format!("repeats at most {LONGEST_PATTERN}B of payload"), "the rest is cut off");
            }
            if pattern.len() > 1 {
                findings.assume(span, "a payload's pattern starts where the header ends");
            }
            format!("PATTERN 0x{}", hex(&pattern[..pattern.len().min(LONGEST_PATTERN)]).to_uppercase())
        }
    }
}

/// Records what errored frames rest on.
pub(super) fn check_errors(stream: &Stream, findings: &mut Findings) {
    if stream.bad_fcs {
        findings.assume(stream.spans.name, "with `PS_INSERTFCS OFF`, a frame keeps its size and ends in a wrong FCS");
    }
    if stream.has_runts() {
        findings.assume(stream.spans.size, "the module can send frames as short as these, and does not pad them");
    }
}
