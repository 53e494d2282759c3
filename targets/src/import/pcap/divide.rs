//! Takes apart streams that share a header stack: cuts the frames in two, and keeps the cuts that leave patterns.

use std::cmp::Reverse;

use trafspec_ir::program::Generator;

use super::frame::{Frame, Slot};
use super::pattern::{self, FEW};
use super::timing::{Grade, Link, Timing};

/// Cuts are compared on this many frames, if those already show more than one stream.
const JUDGED: usize = 4096;
/// Frames that are looked at for a whole capture, each as often as it is looked at.
pub(super) const EFFORT: usize = 40_000_000;
const MOST_DEPTH: usize = 96;
/// The share of the disorder that a cut must remove. Noise has no such cuts, so the search ends early.
const LEAST_GAIN: f64 = 0.005;

#[derive(Clone, Copy)]
enum Column {
    Field(Slot),
    Size,
    Payload,
}

impl Column {
    fn of(self, frame: &Frame) -> u128 {
        match self {
            Self::Field(slot) => slot.read(frame),
            Self::Size => frame.size.into(),
            Self::Payload => frame.fill.digest().into(),
        }
    }

    fn values(self, frames: &[&Frame]) -> Vec<u128> {
        frames.iter().map(|frame| self.of(frame)).collect()
    }
}

#[derive(Clone, Copy)]
enum Cut {
    Equal(Column, u128),
    AtMost(Column, u128),
    Before(f64),
}

type Frames<'a> = Vec<&'a Frame>;

impl Cut {
    fn apply<'a>(self, frames: &[&'a Frame]) -> [Frames<'a>; 2] {
        let (these, those) = frames.iter().partition(|frame| match self {
            Self::Equal(column, value) => column.of(frame) == value,
            Self::AtMost(column, value) => column.of(frame) <= value,
            Self::Before(time) => frame.time < time,
        });
        [these, those]
    }
}

pub(super) struct Divider<'e> {
    columns: Vec<Column>,
    link: Link,
    /// What one more stream costs, in frames that are not explained.
    price: f64,
    effort: &'e mut usize,
}

impl<'e> Divider<'e> {
    pub fn divide<'a>(frames: Frames<'a>, slots: &[Slot], link: Link, effort: &'e mut usize) -> Vec<Frames<'a>> {
        let fields = slots.iter().filter(|slot| !slot.is_computed()).copied().map(Column::Field);
        let varies = |column: &Column| frames.iter().any(|frame| column.of(frame) != column.of(frames[0]));
        let columns = fields.chain([Column::Size, Column::Payload]).filter(varies).collect();
        let price = (frames.len() as f64 / 500.0).max(FEW as f64);
        let mut divider = Self { columns, link, price, effort };
        let (parts, _) = divider.parts(frames, 0);
        divider.rejoin(parts)
    }

    fn spend(&mut self, frames: usize) -> bool {
        *self.effort = self.effort.saturating_sub(frames);
        *self.effort > 0
    }

    /// About how many of the frames one stream would get wrong, and a little for what it would say clumsily.
    fn flaws(&mut self, frames: &[&Frame]) -> f64 {
        self.spend(4 * frames.len() + 32);
        let count = frames.len() as f64;
        if frames.len() <= FEW {
            // Any pattern fits so few, so it earns nothing.
            return 2.0 * count;
        }
        let timing = Timing::of(frames, self.link);
        let mut flaws = match timing.grade {
            Grade::Regular => 0.0,
            Grade::Steady => count / 4.0,
            Grade::Irregular => count,
        };
        let (mut wrong, mut turns) = (false, 0);
        for column in &self.columns {
            let period = match (column, pattern::exact(&column.values(frames))) {
                (Column::Payload, _) => continue,
                (_, None) => {
                    wrong = true;
                    break;
                }
                (Column::Field(_), Some(Generator::Mix { .. } | Generator::Cycle { .. }))
                    if timing.grade != Grade::Regular =>
                {
                    timing.burst.max(2) as u64
                }
                (_, Some(generator)) => generator.period().filter(|&period| period == timing.burst as u64).unwrap_or(0),
            };
            turns = turns.max(period);
        }
        if wrong {
            flaws += count;
        } else if (2..=16).contains(&turns) {
            // Streams of one rate and one start look like bursts of one stream.
            flaws += self.price * turns as f64;
        }
        flaws
    }

    /// The streams, and their flaws and prices.
    fn parts<'a>(&mut self, frames: Frames<'a>, depth: usize) -> (Vec<Frames<'a>>, f64) {
        let whole = self.flaws(&frames) + self.price;
        if whole > 2.0 * self.price && depth < MOST_DEPTH && self.spend(0) {
            let start = &frames[..frames.len().min(JUDGED)];
            let judged =
                if start.len() < frames.len() && self.flaws(start) >= start.len() as f64 { start } else { &frames };
            if let Some(cut) = self.best_cut(judged) {
                let [(mut parts, first), (others, second)] = cut.apply(&frames).map(|half| self.parts(half, depth + 1));
                if first + second < whole {
                    parts.extend(others);
                    return (parts, first + second);
                }
            }
        }
        (vec![frames], whole)
    }

    fn best_cut(&mut self, frames: &[&Frame]) -> Option<Cut> {
        let (mut cuts, signed) = (Vec::new(), frames[0].signed.is_some());
        for &column in &self.columns {
            let values = column.values(frames);
            let pairs = pattern::tally(&values);
            if pairs.len() == 1 {
                continue;
            }
            if !signed {
                let commonest = pairs.iter().min_by_key(|&&(_, count)| Reverse(count)).filter(|_| pairs.len() > 2);
                cuts.extend(commonest.map(|&(value, _)| Cut::Equal(column, value)));
                let middle = pairs.len() / 2;
                let widest =
                    (1..pairs.len()).max_by_key(|&at| (pairs[at].0 - pairs[at - 1].0, Reverse(at.abs_diff(middle))));
                // Ranges that touch differ in how often their values occur.
                let steepest = (1..pairs.len()).max_by_key(|&at| pairs[at].1.abs_diff(pairs[at - 1].1));
                let places = widest.into_iter().chain(steepest.filter(|_| steepest != widest));
                cuts.extend(places.map(|at| Cut::AtMost(column, pairs[at - 1].0)));
            }
            // A counter cannot start in mid-range, but its first part can be a stream of its own.
            let (least, most) = (pairs[0].0, pairs[pairs.len() - 1].0);
            let wrap = values.windows(2).position(|pair| pair[0].abs_diff(pair[1]) == most - least).map(|at| at + 1);
            let wrap = wrap.filter(|&at| {
                pattern::exact(&values).is_none()
                    && matches!(pattern::exact(&values[at..]), Some(Generator::Counter { .. }))
            });
            cuts.extend(wrap.map(|at| Cut::Before(frames[at].time)));
        }
        if !signed {
            let gap = |at: usize| frames[at].time - frames[at - 1].time;
            let pause = (1..frames.len()).max_by(|&a, &b| gap(a).total_cmp(&gap(b)));
            let is_lone = |&pause: &usize| (1..frames.len()).filter(|&at| gap(at) > gap(pause) / 2.0).count() <= 8;
            cuts.extend(pause.filter(is_lone).map(|at| Cut::Before(frames[at].time)));
        }
        let mut best = (self.disorder(frames) * (1.0 - LEAST_GAIN), None);
        for cut in cuts {
            let halves = cut.apply(frames);
            if halves.iter().all(|half| !half.is_empty()) && self.spend(frames.len() * (1 + self.columns.len())) {
                let disorder = halves.iter().map(|half| self.disorder(half)).sum();
                if disorder < best.0 {
                    best = (disorder, Some(cut));
                }
            }
        }
        best.1
    }

    /// Falls as streams come apart, even while no part is one stream yet.
    fn disorder(&self, frames: &[&Frame]) -> f64 {
        let mut total = 0.0;
        for column in &self.columns {
            let values = column.values(frames);
            let turns = values.windows(3).filter(|run| run[1].wrapping_sub(run[0]) != run[2].wrapping_sub(run[1]));
            total += turns.count() as f64
                * match (column, pattern::exact(&values)) {
                    (Column::Payload, _) => 0.25,
                    (Column::Size, Some(_)) | (_, Some(Generator::Counter { .. })) => 0.01,
                    (_, Some(_)) => 0.5,
                    (_, None) => 1.0,
                };
        }
        let gaps = frames.windows(2).map(|pair| (pair[1].time - pair[0].time, pair[0].wait + pair[1].wait));
        let changes = gaps.clone().zip(gaps.skip(1)).filter(|(a, b)| (a.0 - b.0).abs() > a.0 / 8.0 + a.1 + b.1);
        total + changes.count() as f64 / 2.0
    }

    /// A cut can pass through a stream on its way to parting two others.
    fn rejoin<'a>(&mut self, parts: Vec<Frames<'a>>) -> Vec<Frames<'a>> {
        let mut kept: Vec<(Frames<'a>, f64)> = Vec::new();
        for part in parts {
            let (mut part, mut at) = ((part.clone(), self.flaws(&part)), 0);
            while at < kept.len() && self.spend(0) {
                let mut both = [&kept[at].0[..], &part.0].concat();
                both.sort_by(|a, b| a.time.total_cmp(&b.time));
                let flaws = self.flaws(&both);
                if flaws < kept[at].1 + part.1 + self.price {
                    kept.remove(at);
                    (part, at) = ((both, flaws), 0);
                } else {
                    at += 1;
                }
            }
            kept.push(part);
        }
        kept.into_iter().map(|(part, _)| part).collect()
    }
}
