//! A trial's graphs over time, with marks for its actions and link changes.

use trafspec_ir::units::Unit;

use super::chart::{Axis, Chart, Mark, Marker, Series};
use super::measure_group::distinct;
use crate::report::stored::{StoredProbe, StoredTrial};
use crate::report::text::probe_figures;
use crate::report::time;

/// More would hide the lines. The list under the charts has the rest.
const MOST_MARKERS: usize = 12;
const SOLID: usize = 0;
const DASHED: usize = 1;

/// A trial with no loss and no event needs no graph of loss.
pub(super) fn traffic_charts(trial: &StoredTrial) -> Vec<Chart> {
    let losses = trial.over_time.iter().filter(|line| line.result == "loss");
    let has_loss = losses.flat_map(|line| &line.values).flatten().any(|&loss| loss > 0.0);
    let has_events = !trial.actions.is_empty() || !trial.links.is_empty();
    let mut charts = Vec::new();
    if has_loss || has_events {
        charts.push(chart(trial, "Loss over time", Unit::Ratio, lines(trial, &[("loss", "", SOLID)])));
    }
    let bit_rates = lines(trial, &[("tx.bps", " sent", DASHED), ("rx.bps", " received", SOLID)]);
    let frame_rates = lines(trial, &[("tx.pps", " sent", DASHED), ("rx.pps", " received", SOLID)]);
    charts.push(chart(trial, "Bit rate at layer 1", Unit::BitRate, bit_rates));
    charts.push(chart(trial, "Frame rate", Unit::FrameRate, frame_rates));
    charts
}

pub(super) fn connection_charts(trial: &StoredTrial) -> [Chart; 2] {
    let rates = lines(trial, &[("started", " started", DASHED), ("ended", " ended", SOLID)]);
    [
        chart(trial, "Conversations a second: first step sent, last step received", Unit::ConnectionRate, rates),
        chart(trial, "Conversations under way at the tester", Unit::Number, lines(trial, &[("under_way", "", SOLID)])),
    ]
}

pub(super) fn probe_chart(trial: &StoredTrial, name: &str, probe: &StoredProbe) -> Chart {
    let points = probe.samples.iter().map(|&(time, value)| (seconds(time), Some(value))).collect();
    let series = Series { name: name.to_owned(), colour: Some(0), dash: SOLID, points };
    chart(trial, &format!("Probe {}", probe_figures(name, probe)), Unit::Number, vec![series])
}

/// The lines of these results, each with what follows a stream's name, and its dash. Each stream has one colour.
fn lines(trial: &StoredTrial, results: &[(&str, &str, usize)]) -> Vec<Series> {
    let streams = distinct(trial.over_time.iter().map(|line| &line.traffic));
    let mut series = Vec::new();
    for line in &trial.over_time {
        let Some(&(_, ending, dash)) = results.iter().find(|(result, ..)| *result == line.result) else { continue };
        let levels = line.times.windows(2).zip(&line.values);
        series.push(Series {
            name: format!("{}{ending}", line.traffic),
            colour: streams.iter().position(|&stream| *stream == line.traffic),
            dash,
            points: levels.flat_map(|(ends, &value)| [(seconds(ends[0]), value), (seconds(ends[1]), value)]).collect(),
        });
    }
    series
}

fn chart(trial: &StoredTrial, title: &str, unit: Unit, series: Vec<Series>) -> Chart {
    Chart {
        title: title.to_owned(),
        x_title: "Time",
        x: Axis::Linear(Unit::Time),
        y: Axis::Linear(unit),
        mark: Mark::Line,
        series,
        markers: markers(trial),
    }
}

/// The first events of a trial, in order of time.
fn markers(trial: &StoredTrial) -> Vec<Marker> {
    let marker = |name: String, from: f64, to: f64| Marker { name, from: seconds(from), to: seconds(to) };
    let mut markers: Vec<Marker> = Vec::new();
    for run in trial.actions.iter().take(MOST_MARKERS) {
        markers.push(marker(format!("{} at {}", run.name, time(run.start)), run.start, run.end));
    }
    for (name, link) in trial.links.iter() {
        for change in link.changes.iter().take(MOST_MARKERS) {
            markers.push(marker(format!("{name} {} at {}", change.state, time(change.at)), change.at, change.at));
        }
    }
    markers.sort_by(|one, other| one.from.total_cmp(&other.from));
    markers.truncate(MOST_MARKERS);
    markers
}

fn seconds(nanoseconds: f64) -> f64 {
    nanoseconds / 1e9
}
