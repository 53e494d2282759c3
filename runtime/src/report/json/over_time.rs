//! A trial's loss and rates over time, from which its graphs are drawn.

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Metric, Subject, TrafficId};

use super::JsonWriter;
use crate::results::{Interval, TrialResults};

/// A trial with more streams than this stores only their total, since a graph could not show each.
const MOST_STREAMS: usize = 8;

/// A start and an end in seconds, and the value between them.
type Level = (f64, f64, f64);

impl JsonWriter<'_> {
    pub(super) fn over_time_json(&self, results: &TrialResults) -> Json {
        let traffic = results.traffic();
        let subjects =
            if traffic.len() > MOST_STREAMS { vec![None] } else { traffic.iter().copied().map(Some).collect() };
        let mut lines = Vec::new();
        for id in subjects {
            let mut add = |result, levels| lines.push(line(result, self.traffic_name(id), levels));
            add("loss", self.loss_levels(results, id));
            let rates = results.rates(id);
            add("tx.bps", levels(&rates, |it| it.sent.bps));
            add("rx.bps", levels(&rates, |it| it.received.bps));
            add("tx.pps", levels(&rates, |it| it.sent.pps));
            add("rx.pps", levels(&rates, |it| it.received.pps));
        }
        let flows = traffic.into_iter().filter(|&id| self.program.traffic(id).flow.is_some());
        for id in flows.take(MOST_STREAMS) {
            let mut add = |result, levels| lines.push(line(result, self.traffic_name(Some(id)), levels));
            let [first, last] = [0, results.steps(id).len() - 1].map(|step| results.step_rates(id, step));
            add("started", levels(&first, |it| it.sent.pps));
            add("ended", levels(&last, |it| it.received.pps));
            let under_way = first.iter().zip(&last).scan(0.0, |count, (begun, ended)| {
                *count += (begun.sent.pps - ended.sent.pps) * (begun.end - begun.start);
                Some((begun.start, begun.end, count.max(0.0)))
            });
            add("under_way", under_way.collect());
        }
        lines.into_iter().flatten().collect()
    }

    fn loss_levels(&self, results: &TrialResults, id: Option<TrafficId>) -> Vec<Level> {
        let subject = id.map_or(Subject::All, |id| Subject::Traffic(vec![id]));
        if results.summary(&subject, None).get(Metric::Lost).value().is_none() {
            return Vec::new();
        }
        // A replay keeps no steady pace, so its totals do not show when a frame was due.
        let is_chosen = |traffic| id.is_none_or(|id| id == traffic) && self.program.traffic(traffic).replay.is_none();
        let intervals = results.loss_over_time(is_chosen).into_iter().filter(|interval| interval.due > 0.0);
        intervals.map(|it| (it.start, it.end, (it.lost / it.due).min(1.0))).collect()
    }
}

fn levels(intervals: &[Interval], value: fn(&Interval) -> f64) -> Vec<Level> {
    intervals.iter().map(|interval| (interval.start, interval.end, value(interval))).collect()
}

/// Joins equal neighbours, so that a steady rate takes one value. A gap between two levels has a null.
fn line(result: &str, traffic: &str, levels: Vec<Level>) -> Option<Json> {
    let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
    let mut times = vec![nanoseconds(levels.first()?.0)];
    let mut values: Vec<Option<f64>> = Vec::new();
    for (start, end, value) in levels {
        let value = Some((value * 1e6).round() / 1e6);
        if times.last() != Some(&nanoseconds(start)) {
            times.push(nanoseconds(start));
            values.push(None);
        }
        if values.last() == Some(&value) {
            times.pop();
        } else {
            values.push(value);
        }
        times.push(nanoseconds(end));
    }
    Some(json!({ "result": result, "traffic": traffic, "times": times, "values": values }))
}
