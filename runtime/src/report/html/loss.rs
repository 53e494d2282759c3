//! Loss over time, and the marks of actions and link changes on any chart over time.

use trafspec_ir::program::{Metric, TrafficId};
use trafspec_ir::units::{Time, Unit};

use super::chart::{Chart, Marker, Series};
use super::trials::over_time;
use crate::report::Report;
use crate::results::{Events, Summary, TrialResults};

/// More would hide the lines. The list under the charts has the rest.
const MOST_MARKERS: usize = 12;

impl Report<'_> {
    /// `rows` are the streams to draw, or the row of all of them. A trial with no loss and no event needs no chart.
    pub(super) fn loss_chart(&self, results: &TrialResults, rows: &[&(Option<TrafficId>, Summary)]) -> Option<Chart> {
        let mut series = Vec::new();
        let mut has_loss = false;
        for (colour, (id, summary)) in rows.iter().enumerate() {
            if summary.get(Metric::Lost).value().is_none() {
                continue;
            }
            // A replay keeps no steady pace, so its totals do not show when a frame was due.
            let is_chosen =
                |traffic| id.is_none_or(|id| id == traffic) && self.program.traffic(traffic).replay.is_none();
            let mut points = Vec::new();
            for interval in results.loss_over_time(is_chosen).into_iter().filter(|interval| interval.due > 0.0) {
                has_loss |= interval.lost > 0.0;
                let loss = (interval.lost / interval.due).min(1.0);
                points.extend([(interval.start, Some(loss)), (interval.end, Some(loss))]);
            }
            series.push(Series { name: self.traffic_name(*id).to_owned(), colour: Some(colour), dash: 0, points });
        }
        let has_events = !results.events.actions.is_empty() || !results.events.links.is_empty();
        (has_loss || has_events).then(|| over_time("Loss over time".to_owned(), Unit::Ratio, series))
    }

    /// The first events of a trial, in order of time.
    pub(super) fn markers(&self, events: &Events) -> Vec<Marker> {
        let marker = |name: String, from: Time, to: Time| Marker { name, from: from.0.to_f64(), to: to.0.to_f64() };
        let mut markers: Vec<Marker> = Vec::new();
        for run in events.actions.iter().take(MOST_MARKERS) {
            markers.push(marker(format!("{} at {}", run.name, run.start), run.start, run.end));
        }
        for link in &events.links {
            let name = &self.program.ports[link.port.0].name;
            for change in link.changes.iter().take(MOST_MARKERS) {
                markers.push(marker(format!("{name} {} at {}", change.state(), change.at), change.at, change.at));
            }
        }
        markers.sort_by(|one, other| one.from.total_cmp(&other.from));
        markers.truncate(MOST_MARKERS);
        markers
    }
}
