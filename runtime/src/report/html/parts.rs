//! The worst parts of each `.each`, the parts of `track`, and each port's share of an `any(…)`.

use serde::Serialize;
use trafspec_ir::program::Metric;
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::Block;
use crate::judge::Verdict;
use crate::report::parts::{SHOWN_IN_HTML, finding};
use crate::report::stored::{StoredCheck, StoredTest, StoredTrack, StoredTrial};

/// A trial or a test draws at most this many figures of one kind.
const MOST_FIGURES: usize = 12;
/// A figure of the parts of `track` has at most this many bars.
const MOST_BARS: usize = 10;

#[derive(Serialize)]
pub(super) struct Bars {
    title: String,
    bars: Vec<Bar>,
    note: Option<String>,
}

#[derive(Serialize)]
struct Bar {
    name: String,
    /// This is its length, of the room that there is.
    percent: f64,
    text: String,
    class: &'static str,
}

fn percent(value: f64, whole: f64) -> f64 {
    if whole > 0.0 { (value / whole * 1000.0).round().clamp(0.0, 1000.0) / 10.0 } else { 0.0 }
}

/// Draws the worst parts of a test's criteria, those that did not pass first.
pub(super) fn worst_part_blocks(test: &StoredTest) -> Vec<Block> {
    let mut checks: Vec<&StoredCheck> = test.checks.iter().filter(|check| check.parts.is_some()).collect();
    checks.sort_by_key(|check| std::cmp::Reverse(check.verdict));
    let figures: Vec<Bars> = checks.into_iter().take(MOST_FIGURES).filter_map(worst_parts).collect();
    if figures.is_empty() {
        return Vec::new();
    }
    vec![Block::Heading(format!("Worst parts of {}", test.name)), Block::Bars(figures)]
}

fn worst_parts(check: &StoredCheck) -> Option<Bars> {
    let parts = check.parts.as_ref()?;
    let size = |observed: &serde_json::Value| observed.as_f64().map(f64::abs);
    let largest = parts.worst.iter().filter_map(|part| size(&part.observed)).fold(0.0, f64::max);
    // A part that failed without a value, as when its outage never ended, is drawn beyond all the others.
    let has_unbounded = parts.worst.iter().any(|part| part.observed.is_null() && part.verdict == Verdict::Fail);
    let whole = if has_unbounded { 1.5 * largest } else { largest };
    let bars = parts.worst.iter().map(|part| Bar {
        name: part.values.join(", "),
        percent: match size(&part.observed) {
            Some(size) => percent(size, whole),
            None if part.verdict == Verdict::Fail => 100.0,
            None => 0.0,
        },
        text: finding(part).to_owned(),
        class: match part.verdict {
            Verdict::Fail => "fail",
            Verdict::Invalid => "invalid",
            Verdict::Pass | Verdict::Measured => "pass",
        },
    });
    let [count, failed, invalid] = [parts.count, parts.failed, parts.invalid].map(Quantity::number);
    Some(Bars {
        title: check.title(),
        bars: bars.collect(),
        note: Some(format!("Parts by {}: {count}. Failed: {failed}. Undecided: {invalid}.", parts.fields.join(", "))),
    })
}

/// Draws what each port received of every stream with `to = any(…)`.
pub(super) fn share_blocks(trial: &StoredTrial) -> Option<Block> {
    let mut figures = Vec::new();
    for (name, by_port) in trial.shares.iter() {
        let whole: f64 = by_port.values().flatten().map(|&frames| frames as f64).sum();
        if whole == 0.0 || figures.len() == MOST_FIGURES {
            continue;
        }
        let bars = by_port.iter().filter_map(|(port, &frames)| {
            let share = Quantity::new(Exact::from(frames?) / Exact::from(whole as u64), Unit::Ratio);
            Some(Bar {
                name: port.to_owned(),
                percent: percent(frames? as f64, whole),
                text: format!("{share:.1} ({})", Quantity::number(frames?)),
                class: "plain",
            })
        });
        let title = format!("Each port's share of what was received of {name}");
        figures.push(Bars { title, bars: bars.collect(), note: None });
    }
    if figures.is_empty() { None } else { Some(Block::Bars(figures)) }
}

pub(super) fn tracked_blocks(trial: &StoredTrial) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut notes = trial.track_notes();
    for (name, track) in trial.parts.iter() {
        blocks.extend(lost_by_part(name, track).map(|figure| Block::Bars(vec![figure])));
        let table = Block::table(track.table(name, SHOWN_IN_HTML));
        blocks.push(Block::Folded(format!("The parts of {name}, harmed ones first"), vec![table]));
        notes.extend(track.note(SHOWN_IN_HTML).map(|note| format!("{name}: {note}")));
    }
    blocks.push(Block::List("Notes on parts", notes));
    blocks
}

fn lost_by_part(name: &str, track: &StoredTrack) -> Option<Bars> {
    let losses = track.parts.iter().filter_map(|part| Some((part, part.figures.get(Metric::Lost)?)));
    let losses: Vec<_> = losses.filter(|(_, lost)| lost.value.is_positive()).take(MOST_BARS).collect();
    let (_, most) = losses.first()?;
    let bars = losses.iter().map(|(part, lost)| Bar {
        name: part.values.join(", "),
        percent: percent(lost.value.to_f64(), most.value.to_f64()),
        text: lost.to_string(),
        class: "plain",
    });
    Some(Bars { title: format!("The parts of {name} that lost the most frames"), bars: bars.collect(), note: None })
}
