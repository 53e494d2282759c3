//! The worst parts of each `.each`, the parts of `track`, and each port's share of an `any(…)`.

use serde::Serialize;
use trafspec_ir::program::{Destination, Metric, Subject, Value};
use trafspec_ir::units::{Quantity, Unit};

use super::{Block, Grid};
use crate::judge::{Check, TestOutcome, Verdict};
use crate::report::parts::{SHOWN_IN_HTML, Tracked, finding, shown_values};
use crate::report::{Report, title};
use crate::results::TrialResults;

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
pub(super) fn worst_part_blocks(test: &TestOutcome) -> Vec<Block> {
    let mut checks: Vec<&Check> = test.checks.iter().filter(|check| check.parts.is_some()).collect();
    checks.sort_by_key(|check| std::cmp::Reverse(check.verdict));
    let figures: Vec<Bars> = checks.into_iter().take(MOST_FIGURES).filter_map(worst_parts).collect();
    if figures.is_empty() {
        return Vec::new();
    }
    vec![Block::Heading(format!("Worst parts of {}", test.name)), Block::Bars(figures)]
}

fn worst_parts(check: &Check) -> Option<Bars> {
    let parts = check.parts.as_ref()?;
    let size = |observed: Option<Value>| Some(observed?.quantity().ok()?.value.abs().to_f64());
    let largest = parts.worst.iter().filter_map(|part| size(part.observed)).fold(0.0, f64::max);
    // A part that failed without a value, as when its outage never ended, is drawn beyond all the others.
    let has_unbounded = parts.worst.iter().any(|part| part.observed.is_none() && part.verdict == Verdict::Fail);
    let whole = if has_unbounded { 1.5 * largest } else { largest };
    let bars = parts.worst.iter().map(|part| Bar {
        name: part.values.join(", "),
        percent: match size(part.observed) {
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
        title: title(&check.source, check.binding.as_deref()),
        bars: bars.collect(),
        note: Some(format!("Parts by {}: {count}. Failed: {failed}. Undecided: {invalid}.", parts.fields.join(", "))),
    })
}

impl Report<'_> {
    /// Draws what each port received of every stream with `to = any(…)`.
    pub(super) fn share_blocks(&self, results: &TrialResults) -> Option<Block> {
        let mut figures = Vec::new();
        for id in results.traffic() {
            let traffic = self.program.traffic(id);
            let Destination::Any(ports) = &traffic.to.value else { continue };
            if figures.len() == MOST_FIGURES {
                break;
            }
            let received = |port| results.summary(&Subject::Traffic(vec![id]), port).get(Metric::Received).value();
            let Some(whole) = received(None).filter(|frames| frames.value.is_positive()) else { continue };
            let bars = ports.iter().filter_map(|&port| {
                let frames = received(Some(port))?;
                Some(Bar {
                    name: self.program.ports[port.0].name.clone(),
                    percent: percent(frames.value.to_f64(), whole.value.to_f64()),
                    text: format!("{:.1} ({frames})", Quantity::new(frames.value / whole.value, Unit::Ratio)),
                    class: "plain",
                })
            });
            let title = format!("Each port's share of what was received of {}", traffic.name);
            figures.push(Bars { title, bars: bars.collect(), note: None });
        }
        if figures.is_empty() { None } else { Some(Block::Bars(figures)) }
    }

    pub(super) fn tracked_blocks(&self, results: &TrialResults) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut notes = self.track_notes(results);
        for tracked in self.tracked(results, SHOWN_IN_HTML) {
            blocks.extend(self.lost_by_part(&tracked).map(|figure| Block::Bars(vec![figure])));
            let table =
                Block::Table(Grid { rows: self.part_table(&tracked).into_rows(), text_columns: 1, ..Grid::default() });
            let name = self.traffic_name(Some(tracked.traffic));
            blocks.push(Block::Folded(format!("The parts of {name}, harmed ones first"), vec![table]));
            notes.extend(tracked.note().map(|note| format!("{name}: {note}")));
        }
        blocks.push(Block::List("Notes on parts", notes));
        blocks
    }

    fn lost_by_part(&self, tracked: &Tracked<'_>) -> Option<Bars> {
        let losses = tracked.rows.iter().filter_map(|row| Some((row, row.get(Metric::Lost)?)));
        let losses: Vec<_> = losses.filter(|(_, lost)| lost.value.is_positive()).take(MOST_BARS).collect();
        let (_, most) = losses.first()?;
        let bars = losses.iter().map(|(row, lost)| Bar {
            name: shown_values(tracked.fields, &row.key).join(", "),
            percent: percent(lost.value.to_f64(), most.value.to_f64()),
            text: lost.to_string(),
            class: "plain",
        });
        let title = format!("The parts of {} that lost the most frames", self.traffic_name(Some(tracked.traffic)));
        Some(Bars { title, bars: bars.collect(), note: None })
    }
}
