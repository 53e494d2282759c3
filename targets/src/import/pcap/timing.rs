//! Rates and link speeds, from the times of frames. Times are in nanoseconds.

use trafspec_wire::FRAME_OVERHEAD;

use super::frame::Frame;
use crate::import::spec_text::{decimal, show_time};

/// Bits a second, and whether the speed is common enough to be taken without evidence.
#[rustfmt::skip]
pub(super) const SPEEDS: [(f64, bool); 15] = [
    (1e7, false), (1e8, false), (1e9, true), (2.5e9, false), (5e9, false), (1e10, true), (2.5e10, true), (4e10, false),
    (5e10, false), (1e11, true), (2e11, false), (4e11, true), (8e11, true), (1.6e12, true), (1e13, true),
];
/// For a stream whose frames all have one time.
const DEFAULT_PPS: f64 = 1000.0;

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub speed: f64,
    /// The unit of the capture's times.
    pub tick: f64,
}

impl Link {
    /// The slowest link that could carry these frames, which are in order of time. Sets their `wait`.
    pub fn carrying(frames: &mut [&mut Frame], tick: f64) -> Self {
        // A coarse clock is a host's, which stamps frames in batches.
        let reach = if tick > 1.0 { 32 } else { 1 };
        let need = |run: &[&mut Frame]| {
            run[..reach].iter().map(|frame| frame.wire_bits()).sum::<f64>() * 1e9
                / (run[reach].time - run[0].time + tick)
        };
        let needed = frames.windows(reach + 1).map(need).fold(0.0, f64::max);
        let shows = |speed| {
            let queued = frames.windows(2).filter(|pair| Self { speed, tick }.follows(pair[0], pair[1])).count();
            reach == 1 && queued > 0 && queued < frames.len() - 1
        };
        let fitting = SPEEDS.iter().find(|&&(speed, common)| speed >= needed && (common || shows(speed)));
        let link = Self { speed: fitting.map_or(SPEEDS[SPEEDS.len() - 1].0, |&(speed, _)| speed), tick };
        for at in 1..frames.len() {
            if link.follows(frames[at - 1], frames[at]) {
                frames[at].wait = frames[at - 1].wait + frames[at].time - frames[at - 1].time;
            }
        }
        link
    }

    fn follows(&self, before: &Frame, frame: &Frame) -> bool {
        frame.time - before.time <= before.wire_bits() * 1e9 / self.speed + self.tick
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grade {
    /// Every frame is on time, or was held up by others.
    Regular,
    /// The rate holds, with jitter.
    Steady,
    Irregular,
}

/// What a rate counts.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Frames,
    Bits,
    L2Bits,
    /// Frames, written as the time from one to the next.
    Period,
}

impl Unit {
    fn of(self, size: f64) -> f64 {
        match self {
            Self::Frames | Self::Period => 1.0,
            Self::Bits => (size + FRAME_OVERHEAD as f64) * 8.0,
            Self::L2Bits => size * 8.0,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    unit: Unit,
    /// Units a second.
    rate: f64,
    pub burst: usize,
    pub start: f64,
    pub grade: Grade,
}

/// The frames against the units that were sent before each one's burst.
struct Line<'a> {
    frames: &'a [&'a Frame],
    units: Vec<f64>,
}

/// How frames lie against a rate.
struct Residue {
    /// The latest start that has no frame leave early, and the earliest that explains every delay.
    latest: f64,
    earliest: f64,
    mean_delay: f64,
}

impl<'a> Line<'a> {
    fn new(frames: &'a [&'a Frame], unit: Unit, burst: usize) -> Self {
        let (mut total, mut units) = (0.0, Vec::with_capacity(frames.len()));
        for burst in frames.chunks(burst) {
            units.extend(burst.iter().map(|_| total));
            total += burst.iter().map(|frame| unit.of(frame.size.into())).sum::<f64>();
        }
        Self { frames, units }
    }

    /// Frames are delayed but never early, so the rate is that of the middle edge of their lower hull.
    fn rate(&self) -> Option<f64> {
        let mut hull: Vec<(f64, f64)> = Vec::new();
        for (&x, frame) in self.units.iter().zip(self.frames) {
            if hull.last().is_some_and(|last| last.0 == x) {
                continue;
            }
            while let [.., a, b] = hull[..]
                && (b.1 - a.1) * (x - a.0) >= (frame.time - a.1) * (b.0 - a.0)
            {
                hull.pop();
            }
            hull.push((x, frame.time));
        }
        let middle = hull.last()?.0 / 2.0;
        let edge = hull.windows(2).find(|edge| edge[1].0 >= middle)?;
        Some((edge[1].0 - edge[0].0) * 1e9 / (edge[1].1 - edge[0].1)).filter(|rate| rate.is_finite())
    }

    fn residue(&self, rate: f64) -> Residue {
        let (mut latest, mut earliest, mut total, each) = (f64::MAX, f64::MIN, 0.0, 1e9 / rate);
        for (units, frame) in self.units.iter().zip(self.frames) {
            let start = frame.time - units * each;
            (latest, earliest, total) = (latest.min(start), earliest.max(start - frame.wait), total + start);
        }
        Residue { latest, earliest, mean_delay: (total / self.frames.len() as f64 - latest).max(0.0) }
    }
}

impl Timing {
    /// The roundest rate that the times allow.
    pub fn of(frames: &[&Frame], link: Link) -> Self {
        let span = frames[frames.len() - 1].time - frames[0].time;
        let mean_gap = span / (frames.len() - 1).max(1) as f64;
        let lead = |close: &dyn Fn(&&[&Frame]) -> bool| 1 + frames.windows(2).take_while(close).count();
        let mut bursts = vec![
            1,
            lead(&|pair| link.follows(pair[0], pair[1])),
            lead(&|pair| pair[1].time - pair[0].time < mean_gap / 2.0),
        ];
        bursts.retain(|&burst| burst == 1 || burst < frames.len() && (frames.len() > 2 * burst || burst > 4));
        bursts.dedup();
        let forms = [(Unit::Frames, 0), (Unit::Bits, 0), (Unit::L2Bits, 1), (Unit::Period, 1)];
        let longest_wait = frames.iter().map(|frame| frame.wait).fold(0.0, f64::max);
        let mut fits = Vec::new();
        for (&burst, (unit, handicap)) in bursts.iter().flat_map(|burst| forms.map(|form| (burst, form))) {
            let line = Line::new(frames, unit, burst);
            let Some(rate) = line.rate() else { continue };
            let Residue { latest, earliest, mean_delay: least_delay } = line.residue(rate);
            let is_far_off = earliest - latest > 4.0 * (longest_wait + link.tick);
            // On a full link any delay has an excuse, so there is a bound on the mean.
            let bound = (span / 10.0).max(4.0 * mean_gap * burst as f64);
            if least_delay > bound {
                continue;
            }
            let mut steady = least_delay <= (mean_gap * burst as f64 / 4.0).max(span / 500.0);
            for digits in 1..=12 {
                if is_far_off && !steady {
                    break;
                }
                let rate = if unit == Unit::Period { 1.0 / round(1.0 / rate, digits) } else { round(rate, digits) };
                let Residue { latest, earliest, mean_delay } = line.residue(rate);
                let timing = |grade, start| (digits + handicap, Self { unit, rate, burst, start, grade });
                if earliest <= latest + link.tick * 1.01 && mean_delay <= 2.0 * least_delay + link.tick {
                    let start = roundest(earliest.min(latest) - link.tick / 2.0, latest + link.tick);
                    fits.push(timing(Grade::Regular, start));
                    break;
                }
                if steady && mean_delay <= 1.25 * least_delay + link.tick {
                    fits.push(timing(Grade::Steady, roundest(latest - link.tick, latest + mean_delay)));
                    steady = false;
                }
            }
        }
        let best = fits.into_iter().min_by_key(|(digits, timing)| (timing.grade, timing.burst, *digits));
        best.map_or_else(|| Self::average(frames.len() as u64, frames[0].time, span), |(_, timing)| timing)
    }

    pub fn average(count: u64, start: f64, span: f64) -> Self {
        let rate = if span > 0.0 { round((count - 1) as f64 * 1e9 / span, 3) } else { DEFAULT_PPS };
        let grade = if count == 1 { Grade::Regular } else { Grade::Irregular };
        Self { unit: Unit::Frames, rate, burst: 1, start, grade }
    }

    pub fn slot(&self, size: f64) -> f64 {
        self.unit.of(size) * 1e9 / self.rate
    }

    pub fn counts_frames(&self) -> bool {
        matches!(self.unit, Unit::Frames | Unit::Period)
    }

    pub fn show_rate(&self) -> String {
        let scaled = |unit: &str| {
            let prefixes = [("G", 1e9), ("M", 1e6), ("k", 1e3)];
            let (prefix, each) = prefixes.into_iter().find(|&(_, each)| self.rate >= each).unwrap_or(("", 1.0));
            format!("{}{prefix}{unit}", decimal(self.rate / each))
        };
        match self.unit {
            Unit::Frames => scaled("pps"),
            Unit::Bits => scaled("bps"),
            Unit::L2Bits => format!("l2({})", scaled("bps")),
            Unit::Period => format!("1 / {}", show_time(1.0 / self.rate)),
        }
    }
}

pub(super) fn round(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// The whole number from `least` to `most` that ends in the most zeros, and is not below 0.
pub(super) fn roundest(least: f64, most: f64) -> f64 {
    let multiples = (0..16).rev().map(|power| 10f64.powi(power)).map(|unit| (most / unit).floor() * unit);
    multiples.into_iter().find(|&value| value >= least).unwrap_or(most.floor()).max(0.0)
}
