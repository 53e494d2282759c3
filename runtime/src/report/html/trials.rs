//! The trials that a test spells out: their streams, and what happened over time.

use trafspec_ir::program::{Statistic, TrafficId};
use trafspec_ir::units::Unit;

use super::chart::{Axis, COLOURS, Chart, Mark, Series};
use super::parts::worst_part_blocks;
use super::{Block, Grid};
use crate::judge::TestOutcome;
use crate::report::measure::MEAN_LATENCY;
use crate::report::text::{probe_figures, trial_notes};
use crate::report::{Report, Table, why};
use crate::results::{Interval, ProbeSamples, Rate, Summary, TrialResults};

const PERCENTILES: [(&str, Statistic); 9] = [
    ("min", Statistic::Min),
    ("10%", Statistic::PerMille(100)),
    ("25%", Statistic::PerMille(250)),
    ("50%", Statistic::PerMille(500)),
    ("75%", Statistic::PerMille(750)),
    ("90%", Statistic::PerMille(900)),
    ("99%", Statistic::PerMille(990)),
    ("99.9%", Statistic::PerMille(999)),
    ("max", Statistic::Max),
];

impl Report<'_> {
    pub(super) fn trial_blocks(&self, tests: &[&TestOutcome]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (test, trial) in tests.iter().flat_map(|test| test.trials.iter().map(move |trial| (test, trial))) {
            let results = &trial.results;
            let (rows, hidden) = self.listed(results);
            let streams = rows.len().saturating_sub(1).max(1);
            let charted: Vec<_> = rows.iter().filter(|(id, _)| id.is_some() == (streams <= COLOURS)).collect();
            let ids: Vec<_> = charted.iter().map(|(id, _)| *id).collect();
            let summaries = charted.iter().map(|(id, summary)| (self.traffic_name(*id), summary));
            let markers = self.markers(&results.events);
            let marked = |chart| Chart { markers: markers.clone(), ..chart };
            let charts =
                self.loss_chart(results, &charted).into_iter().chain(self.rate_charts(results, &ids)).map(marked);
            let charts = charts.chain([latency_distribution("Latency distribution".to_owned(), summaries)]);
            let name = trial.name.as_ref().map(|name| format!(", trial {name}")).unwrap_or_default();
            blocks.extend([
                Block::Heading(format!("Traffic of {}{name}", test.name)),
                Block::Table(Grid { rows: self.stream_table(&rows).into_rows(), text_columns: 1, ..Grid::default() }),
            ]);
            let grid =
                |table: Table| Block::Table(Grid { rows: table.into_rows(), text_columns: 1, ..Grid::default() });
            blocks.extend(self.flow_tables(results).into_iter().map(grid));
            let later_charts =
                self.connection_charts(results).into_iter().chain(results.probes.iter().map(probe_chart));
            let events = self.event_lines(&results.events).into_iter().map(|(label, words)| format!("{label} {words}"));
            blocks.extend([
                Block::charts(charts.chain(later_charts.map(marked))),
                Block::List("Sent by the device", self.listen_lines(results)),
                Block::List("Events", events.collect()),
                Block::List("Why", why::shown(&results.why)),
                Block::List("Notes", trial_notes(results, hidden)),
            ]);
            blocks.extend(self.share_blocks(results));
            blocks.extend(self.tracked_blocks(results));
        }
        blocks.extend(tests.iter().flat_map(|test| worst_part_blocks(test)));
        blocks
    }

    fn connection_charts(&self, results: &TrialResults) -> Vec<Chart> {
        let flows = results.traffic().into_iter().filter(|&id| self.program.traffic(id).flow.is_some());
        let (mut rates, mut open) = (Vec::new(), Vec::new());
        for (colour, id) in flows.take(COLOURS).enumerate() {
            let [first, last] = [0, results.steps(id).len() - 1].map(|step| results.step_rates(id, step));
            let line = |what: &str, dash, points| Series {
                name: format!("{} {what}", self.traffic_name(Some(id))),
                colour: Some(colour),
                dash,
                points,
            };
            let levels = |intervals: &[Interval], rate: fn(&Interval) -> Rate| {
                intervals.iter().flat_map(|it| [it.start, it.end].map(|time| (time, Some(rate(it).pps)))).collect()
            };
            rates.extend([
                line("started", 1, levels(&first, |it| it.sent)),
                line("ended", 0, levels(&last, |it| it.received)),
            ]);
            let under_way = first.iter().zip(&last).scan(0.0, |count, (begun, ended)| {
                *count += (begun.sent.pps - ended.sent.pps) * (begun.end - begun.start);
                Some((begun.end, Some(count.max(0.0))))
            });
            open.push(line("", 0, [(0.0, Some(0.0))].into_iter().chain(under_way).collect()));
        }
        let charts = [
            over_time(
                "Conversations a second: first step sent, last step received".to_owned(),
                Unit::ConnectionRate,
                rates,
            ),
            over_time("Conversations under way at the tester".to_owned(), Unit::Number, open),
        ];
        charts.into_iter().filter(|chart| !chart.series.is_empty()).collect()
    }

    fn rate_charts(&self, results: &TrialResults, ids: &[Option<TrafficId>]) -> [Chart; 2] {
        let rates: Vec<_> = ids.iter().map(|&id| (self.traffic_name(id), results.rates(id))).collect();
        let chart = |title: &str, unit, part: fn(Rate) -> f64| {
            let series = rates.iter().enumerate().flat_map(|(colour, (name, intervals))| {
                let line = |what, dash, rate: fn(&Interval) -> Rate| {
                    let level = |it: &Interval| [it.start, it.end].map(|time| (time, Some(part(rate(it)))));
                    let points = intervals.iter().flat_map(level).collect();
                    Series { name: format!("{name} {what}"), colour: Some(colour), dash, points }
                };
                [line("sent", 1, |it| it.sent), line("received", 0, |it| it.received)]
            });
            over_time(title.to_owned(), unit, series.collect())
        };
        [
            chart("Bit rate at layer 1", Unit::BitRate, |rate| rate.bps),
            chart("Frame rate", Unit::FrameRate, |rate| rate.pps),
        ]
    }
}

pub(super) fn over_time(title: String, unit: Unit, series: Vec<Series>) -> Chart {
    Chart {
        title,
        x_title: "Time",
        x: Axis::Linear(Unit::Time),
        y: Axis::Linear(unit),
        mark: Mark::Line,
        series,
        markers: Vec::new(),
    }
}

fn probe_chart(probe: &ProbeSamples) -> Chart {
    let points = probe.samples.iter().map(|&(time, value)| (time.0.to_f64(), Some(value.to_f64()))).collect();
    let series = Series { name: probe.name.clone(), colour: Some(0), dash: 0, points };
    over_time(format!("Probe {}", probe_figures(probe)), Unit::Number, vec![series])
}

pub(super) fn latency_distribution<'a>(title: String, of: impl Iterator<Item = (&'a str, &'a Summary)>) -> Chart {
    let series = of.enumerate().map(|(colour, (name, summary))| {
        // The histogram may hold times that the results disown.
        let known = summary.get(MEAN_LATENCY).value().is_some();
        let latency = |statistic| Some(summary.latency().statistic(statistic).filter(|_| known)?.0.to_f64());
        let points = (0..).zip(PERCENTILES).map(|(x, (_, statistic))| (f64::from(x), latency(statistic))).collect();
        Series { name: name.to_owned(), colour: Some(colour), dash: 0, points }
    });
    let x = Axis::Named(PERCENTILES.map(|(name, _)| name.to_owned()).into());
    Chart {
        title,
        x_title: "Percentile of frames",
        x,
        y: Axis::Wide(Unit::Time),
        mark: Mark::Dots,
        series: series.collect(),
        markers: Vec::new(),
    }
}
