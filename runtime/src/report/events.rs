//! The actions and link changes of a trial, in words.

use std::collections::BTreeMap;

use trafspec_ir::units::Time;

use super::stored::{StoredAction, StoredLink, StoredTrial};
use super::{count, time};

/// Of a link that flaps, only this many changes are put in words.
const CHANGES_SHOWN: usize = 20;

impl StoredTrial {
    /// A label and its words for each action and each link change, in order of time.
    pub fn event_lines(&self) -> Vec<(&'static str, String)> {
        let mut turns: BTreeMap<&str, Vec<&StoredAction>> = BTreeMap::new();
        for run in &self.actions {
            turns.entry(&run.name).or_default().push(run);
        }
        let mut lines: Vec<_> =
            turns.values().map(|runs| (time(runs[0].start), "action", action_words(runs))).collect();
        for (name, link) in self.links.iter() {
            lines.extend(link_words(link).into_iter().map(|(at, words)| (at, "link", format!("{name} {words}"))));
        }
        lines.sort_by_key(|&(at, ..)| at);
        lines.into_iter().map(|(_, label, words)| (label, words)).collect()
    }
}

/// `runs` are the turns of one action, of which there is at least one.
fn action_words(runs: &[&StoredAction]) -> String {
    let (first, last) = (runs[0], runs[runs.len() - 1]);
    let times = if runs.len() > 1 { format!("{} times, ", count(runs.len() as u64)) } else { String::new() };
    format!("{} ran {times}from {} to {}", first.name, time(first.start), time(last.end))
}

fn link_words(link: &StoredLink) -> Vec<(Time, String)> {
    let mut lines = Vec::new();
    if link.up_at_start && link.changes.is_empty() {
        lines.push((Time::ZERO, "stayed up".to_owned()));
    }
    if !link.up_at_start {
        lines.push((Time::ZERO, "was down at the start".to_owned()));
    }
    for change in link.changes.iter().take(CHANGES_SHOWN) {
        let mut words = format!("went {} at {}", change.state, time(change.at));
        if change.earliest < change.latest {
            words += &format!(" (to within {})", time(change.latest) - time(change.earliest));
        }
        if change.by_tester {
            words += ", by the tester";
        }
        lines.push((time(change.at), words));
    }
    if let Some(next) = link.changes.get(CHANGES_SHOWN) {
        let more = count((link.changes.len() - CHANGES_SHOWN) as u64);
        lines.push((time(next.at), format!("had more changes ({more}); `--json` has them all")));
    }
    lines
}
