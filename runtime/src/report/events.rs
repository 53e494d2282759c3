//! The actions and link changes of a trial, in words and as JSON.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use trafspec_ir::units::Time;

use super::{Report, count, json_number};
use crate::results::{ActionRun, Events, LinkChange, LinkHistory};

/// Of a link that flaps, only this many changes are put in words.
const CHANGES_SHOWN: usize = 20;

impl Report<'_> {
    /// A label and its words for each action and each link change, in order of time.
    pub(super) fn event_lines(&self, events: &Events) -> Vec<(&'static str, String)> {
        let mut turns: BTreeMap<&str, Vec<&ActionRun>> = BTreeMap::new();
        for run in &events.actions {
            turns.entry(&run.name).or_default().push(run);
        }
        let mut lines: Vec<_> = turns.values().map(|runs| (runs[0].start, "action", action_words(runs))).collect();
        for link in &events.links {
            let name = &self.program.ports[link.port.0].name;
            lines.extend(link_words(link).into_iter().map(|(at, words)| (at, "link", format!("{name} {words}"))));
        }
        lines.sort_by_key(|&(at, ..)| at);
        lines.into_iter().map(|(_, label, words)| (label, words)).collect()
    }

    pub(super) fn links_json(&self, events: &Events) -> Json {
        let change = |change: &LinkChange| {
            json!({
                "state": change.state(),
                "at": json_number(change.at),
                "earliest": json_number(change.earliest),
                "latest": json_number(change.latest),
                "by_tester": change.by_tester,
            })
        };
        let link = |link: &LinkHistory| {
            let changes: Json = link.changes.iter().map(change).collect();
            (&self.program.ports[link.port.0].name, json!({ "up_at_start": link.up_at_start, "changes": changes }))
        };
        events.links.iter().map(link).collect()
    }
}

pub(super) fn actions_json(events: &Events) -> Json {
    let run =
        |run: &ActionRun| json!({ "name": run.name, "start": json_number(run.start), "end": json_number(run.end) });
    events.actions.iter().map(run).collect()
}

/// `runs` are the turns of one action, of which there is at least one.
fn action_words(runs: &[&ActionRun]) -> String {
    let (first, last) = (runs[0], runs[runs.len() - 1]);
    let times = if runs.len() > 1 { format!("{} times, ", count(runs.len() as u64)) } else { String::new() };
    format!("{} ran {times}from {} to {}", first.name, first.start, last.end)
}

fn link_words(link: &LinkHistory) -> Vec<(Time, String)> {
    let mut lines = Vec::new();
    if !link.was_down() {
        lines.push((Time::ZERO, "stayed up".to_owned()));
    }
    if !link.up_at_start {
        lines.push((Time::ZERO, "was down at the start".to_owned()));
    }
    for change in link.changes.iter().take(CHANGES_SHOWN) {
        let mut words = format!("went {} at {}", change.state(), change.at);
        if change.earliest < change.latest {
            words += &format!(" (to within {})", change.latest - change.earliest);
        }
        if change.by_tester {
            words += ", by the tester";
        }
        lines.push((change.at, words));
    }
    if let Some(next) = link.changes.get(CHANGES_SHOWN) {
        let more = count((link.changes.len() - CHANGES_SHOWN) as u64);
        lines.push((next.at, format!("had more changes ({more}); `--json` has them all")));
    }
    lines
}
