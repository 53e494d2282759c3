//! A trial's conversations, and the steps at which they died.

use trafspec_ir::program::{Metric, Statistic, Subject, TrafficId};

use super::measure::MEAN_LATENCY;
use super::{Report, Table, cell};
use crate::results::{Summary, TrialResults};

const OF_FLOWS: [Metric; 5] = [Metric::Started, Metric::Completed, Metric::Cps, Metric::Transactions, Metric::Tps];
const OF_STEPS: [Metric; 6] =
    [Metric::Sent, Metric::Received, Metric::Lost, Metric::Altered, MEAN_LATENCY, Metric::Latency(Statistic::Max)];
/// The JSON report has them all.
const FLOWS_SHOWN: usize = 40;
const STEPS_SHOWN: usize = 12;

fn table(first: &str, columns: &[Metric], rows: &[(String, Summary)]) -> Table {
    let has_values = |metric: &Metric| rows.iter().any(|(_, summary)| summary.get(*metric).value().is_some());
    let columns: Vec<Metric> = columns.iter().copied().filter(has_values).collect();
    let headings: Vec<&str> = [first].into_iter().chain(columns.iter().map(|metric| metric.name())).collect();
    let mut table = Table::new(&headings, 1);
    for (name, summary) in rows {
        table.row([name.clone()].into_iter().chain(columns.iter().map(|&metric| cell(summary.get(metric).value()))));
    }
    table
}

fn is_harmed(summary: &Summary) -> bool {
    [Metric::Lost, Metric::Altered]
        .into_iter()
        .filter_map(|harm| summary.get(harm).value())
        .any(|n| n.value.is_positive())
}

impl Report<'_> {
    /// One table of the flows, and one of the steps of each flow that was harmed, from the step before the first harm.
    pub(super) fn flow_tables(&self, results: &TrialResults) -> Vec<Table> {
        let flows = results.traffic().into_iter().filter(|&id| self.program.traffic(id).flow.is_some());
        let flows: Vec<TrafficId> = flows.take(FLOWS_SHOWN).collect();
        let whole = |&id: &TrafficId| {
            (self.traffic_name(Some(id)).to_owned(), results.summary(&Subject::Traffic(vec![id]), None))
        };
        let rows: Vec<_> = flows.iter().map(whole).collect();
        let by_step = flows.iter().zip(&rows).filter(|(_, (_, summary))| is_harmed(summary)).map(|(&id, (name, _))| {
            let summary = |number| results.summary(&Subject::Step(id, number), None);
            let labels = results.steps(id);
            let first = (0..labels.len()).position(|number| is_harmed(&summary(number))).unwrap_or(0);
            let shown = labels.iter().enumerate().skip(first.saturating_sub(1)).take(STEPS_SHOWN);
            let steps: Vec<_> =
                shown.map(|(number, label)| (format!("{} {label}", number + 1), summary(number))).collect();
            table(&format!("step of {name}, of {}", labels.len()), &OF_STEPS, &steps)
        });
        (!rows.is_empty()).then(|| table("flow", &OF_FLOWS, &rows)).into_iter().chain(by_step).collect()
    }
}
