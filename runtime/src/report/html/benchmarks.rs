//! The tables and graphs that RFC 2544, RFC 9004 and the DiffServ methodology ask of each procedure.

use trafspec_ir::program::{Figure, Metric, Statistic};
use trafspec_ir::units::Unit;

use super::chart::{Axis, COLOURS};
use super::measure_group::{Entry, MeasureGroup, distinct};
use super::trials::latency_distribution;
use super::{Block, Grid};
use crate::report::measure::{Column, MEAN_LATENCY, TAGGED_LATENCY, distinct_rows};
use crate::report::stored::{ALL, StoredMeasure, StoredTest, quantity};
use crate::report::{cell, count, time};

const LOAD: (&str, Column) = ("Load on the busiest sending port", Column::figure(Figure::Load));

pub(super) fn blocks(tests: &[StoredTest]) -> Vec<Block> {
    let procedures = distinct(tests.iter().flat_map(|test| test.measures.values()).map(|it| it.procedure.as_str()));
    let mut blocks = Vec::new();
    for group in procedures.into_iter().map(|procedure| MeasureGroup::new(tests, procedure)) {
        blocks.extend(match group.entries[0].measure.procedure.as_str() {
            "class_throughput" => throughput(&group, true),
            "mlrsearch" => super::mlrsearch::blocks(&group),
            "latency" => latency(&group),
            "frame_loss" => frame_loss(&group),
            "back_to_back" => back_to_back(&group),
            "connection_rate" => {
                connections(&group, "Connection rate", &[("Connections a second", Column::Result(Metric::Cps)), LOAD])
            }
            "connection_capacity" => {
                connections(&group, "Connection capacity", &[("Connections held", Column::figure(Figure::Connections))])
            }
            _ => throughput(&group, false),
        });
        if group.streams >= COLOURS {
            blocks.push(Block::Text("There are too many streams to show each. The JSON report has them all."));
        }
        let remarks = |title, of: fn(&StoredMeasure) -> &[String]| Block::List(title, remarks(&group.entries, of));
        blocks.extend([
            remarks("No result", |measure| measure.invalid.as_slice()),
            remarks("Doubts about the tester", |measure| &measure.doubts),
            remarks("Notes", |measure| &measure.notes),
            remarks("Departures from the standard", |measure| &measure.departures),
        ]);
        let trials: usize = group.entries.iter().map(|entry| entry.measure.log.len()).sum();
        let logs = group.entries.iter().map(|entry| Block::Folded(entry.label(), vec![log(entry.measure)]));
        blocks.push(Block::Folded(format!("Log of every trial ({trials})"), logs.collect()));
    }
    blocks
}

fn latency(group: &MeasureGroup<'_>) -> Vec<Block> {
    let chart =
        |title, metric| group.by_size(title, || Axis::Wide(Unit::Time), Column::Result(metric), &group.subjects, false);
    let jitter = |statistic| Metric::Jitter(statistic);
    let distributions = group.entries.iter().map(|entry| {
        let rows = distinct_rows(entry.measure).filter(|row| group.streams < COLOURS || row.traffic == ALL);
        let figures = rows.map(|row| (row.traffic.as_str(), &row.figures));
        latency_distribution(format!("Latency distribution: {}", entry.label()), figures)
    });
    let mut blocks = vec![
        Block::Heading("Latency and jitter (RFC 2544 26.2; DiffServ 6.2, 6.5)".to_owned()),
        Block::Text(
            "Latency runs from a frame's first bit into the device to its last bit out. LIFO is the same from last \
                 bit in to first bit out, as RFC 1242 defines it for a store-and-forward device. Tagged figures are the \
                 methods' own, averaged over the trials; the others cover every frame.",
        ),
        Block::charts(
            chart("Mean latency", MEAN_LATENCY).into_iter().chain(chart("Mean jitter", jitter(Statistic::Mean))),
        ),
    ];
    let latencies = [
        LOAD,
        ("Tagged latency", Column::Result(TAGGED_LATENCY)),
        ("Tagged, LIFO", Column::Lifo(TAGGED_LATENCY)),
        ("Mean latency", Column::Result(MEAN_LATENCY)),
        ("99th percentile", Column::Result(Metric::Latency(Statistic::PerMille(990)))),
        ("Highest latency", Column::Result(Metric::Latency(Statistic::Max))),
    ];
    let jitters = [
        LOAD,
        ("Tagged jitter", Column::figure(Figure::TaggedJitter)),
        ("Mean jitter", Column::Result(jitter(Statistic::Mean))),
        ("Highest jitter", Column::Result(jitter(Statistic::Max))),
    ];
    blocks.extend([&latencies[..], &jitters].into_iter().flat_map(|columns| group.tables(columns, false)));
    blocks.push(Block::charts(distributions));
    blocks
}

fn log(measure: &StoredMeasure) -> Block {
    let headings = ["Judged", "Outcome", "Offered", "Busiest sender", "Sent", "Lost", "Tester's lateness"];
    let trials = measure.log.iter().map(|trial| {
        vec![
            trial.judged().to_owned(),
            trial.reason.as_ref().map_or_else(|| trial.end.clone(), |why| format!("{}: {why}", trial.end)),
            format!("{:.0}", measure.offered(trial)),
            cell(quantity(trial.load, Unit::Ratio)),
            count(trial.sent),
            count(trial.lost),
            time(trial.max_lateness).to_string(),
        ]
    });
    let rows = [headings.map(String::from).into()].into_iter().chain(trials).collect();
    Block::Table(Grid { rows, text_columns: 2, ..Grid::default() })
}

/// Each once, with the measures that it concerns unless that is all of them.
fn remarks(entries: &[Entry<'_>], of: fn(&StoredMeasure) -> &[String]) -> Vec<String> {
    let remark = |words: &String| {
        let labels: Vec<_> =
            entries.iter().filter(|entry| of(entry.measure).contains(words)).map(Entry::label).collect();
        if labels.len() == entries.len() { words.clone() } else { format!("{}: {words}", labels.join("; ")) }
    };
    distinct(entries.iter().flat_map(|entry| of(entry.measure))).into_iter().map(remark).collect()
}

fn throughput(group: &MeasureGroup<'_>, by_class: bool) -> Vec<Block> {
    let [pps, bps, share] = [Figure::Pps, Figure::Bps, Figure::Share].map(Column::figure);
    let subjects = &group.subjects[..];
    let classes = &subjects[..subjects.len() - 1];
    let mut charts = group.by_size("Throughput", || Axis::Linear(Unit::FrameRate), pps, subjects, true);
    let shared = by_class && !classes.is_empty();
    charts.extend(match shared {
        true => group.by_size("Share of the total", || Axis::Percent, share, classes, false),
        false => group.by_size("Throughput at layer 1", || Axis::Linear(Unit::BitRate), bps, subjects, false),
    });
    let heading = if by_class { "Throughput by class (DiffServ 6.1)" } else { "Throughput (RFC 2544 26.1)" };
    let mut blocks = vec![Block::Heading(heading.to_owned()), Block::charts(charts)];
    let last = if shared { ("Share of the total", share) } else { LOAD };
    let columns = [("Frame rate", pps), last, ("Bit rate at layer 1", bps), ("Bit rate at layer 2", Column::Layer2)];
    blocks.extend(group.tables(&columns, true));
    blocks
}

fn frame_loss(group: &MeasureGroup<'_>) -> Vec<Block> {
    let loss = Column::Result(Metric::Loss);
    let mut blocks = vec![
        Block::Heading("Frame loss (RFC 2544 26.3; DiffServ 6.3)".to_owned()),
        Block::Text("The load steps down from a full port until two steps in a row lose nothing."),
        Block::charts(group.by_load("Frame loss", loss)),
    ];
    let columns = [LOAD, ("Loss", loss)];
    blocks.extend(group.tables(&columns[usize::from(group.subjects.len() == 1)..], false));
    blocks
}

fn back_to_back(group: &MeasureGroup<'_>) -> Vec<Block> {
    let frames = Column::figure(Figure::Frames);
    let title = "Longest burst without loss, in frames";
    let mut blocks = vec![
        Block::Heading("Back-to-back frames (RFC 2544 26.4; RFC 9004; DiffServ 6.4)".to_owned()),
        Block::Text(
            "The implied buffer time is how long the burst lasted. The corrected figures leave out what the device \
             forwarded meanwhile, and need its throughput to have been measured first.",
        ),
        Block::charts(group.by_size(title, || Axis::Wide(Unit::Number), frames, &group.subjects, false)),
    ];
    let columns = [
        ("Mean burst, frames", frames),
        ("Implied buffer time", Column::BurstTime),
        ("Corrected buffer time", Column::figure(Figure::BufferTime)),
        ("Buffer, frames", Column::figure(Figure::BufferFrames)),
    ];
    blocks.extend(group.tables(&columns, true));
    blocks
}

fn connections(group: &MeasureGroup<'_>, title: &str, columns: &[(&'static str, Column)]) -> Vec<Block> {
    [Block::Heading(format!("{title} (RFC 9693)"))].into_iter().chain(group.tables(columns, false)).collect()
}
