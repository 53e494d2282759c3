//! A trial's conversations, and the steps at which they died.

use trafspec_ir::program::{Metric, Statistic};

use super::measure::MEAN_LATENCY;
use super::stored::{Figures, StoredTrial};
use super::{Table, cell};

const OF_FLOWS: [Metric; 5] = [Metric::Started, Metric::Completed, Metric::Cps, Metric::Transactions, Metric::Tps];
const OF_STEPS: [Metric; 6] =
    [Metric::Sent, Metric::Received, Metric::Lost, Metric::Altered, MEAN_LATENCY, Metric::Latency(Statistic::Max)];
/// The JSON report has them all.
const FLOWS_SHOWN: usize = 40;
const STEPS_SHOWN: usize = 12;

fn table(first: &str, columns: &[Metric], rows: &[(String, &Figures)]) -> Table {
    let has_values = |metric: &Metric| rows.iter().any(|(_, figures)| figures.number(*metric).is_some());
    let columns: Vec<Metric> = columns.iter().copied().filter(has_values).collect();
    let headings: Vec<&str> = [first].into_iter().chain(columns.iter().map(|metric| metric.name())).collect();
    let mut table = Table::new(&headings, 1);
    for (name, figures) in rows {
        table.row([name.clone()].into_iter().chain(columns.iter().map(|&metric| cell(figures.get(metric)))));
    }
    table
}

fn is_harmed(figures: &Figures) -> bool {
    figures.has_some(Metric::Lost) || figures.has_some(Metric::Altered)
}

impl StoredTrial {
    /// One table of the flows, and one of the steps of each flow that was harmed, from the step before the first harm.
    pub fn flow_tables(&self) -> Vec<Table> {
        let mut flows = Vec::new();
        let mut tables = Vec::new();
        for (name, steps) in self.steps.iter().take(FLOWS_SHOWN) {
            let Some(whole) = self.traffic.get(name) else { continue };
            flows.push((name.to_owned(), whole));
            if is_harmed(whole) {
                let first = steps.iter().position(|step| is_harmed(&step.figures)).unwrap_or(0);
                let shown = steps.iter().zip(1..).skip(first.saturating_sub(1)).take(STEPS_SHOWN);
                let rows: Vec<_> =
                    shown.map(|(step, number)| (format!("{number} {}", step.label), &step.figures)).collect();
                tables.push(table(&format!("step of {name}, of {}", steps.len()), &OF_STEPS, &rows));
            }
        }
        if !flows.is_empty() {
            tables.insert(0, table("flow", &OF_FLOWS, &flows));
        }
        tables
    }
}
