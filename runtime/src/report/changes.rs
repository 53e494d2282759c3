//! Each figure of a run beside that of a baseline.

use std::collections::{HashMap, HashSet};

use trafspec_ir::units::{Exact, Quantity, Unit};

use super::figures::{FigureName, NamedFigure};
use super::measure::without_layer;
use super::stored::{ALL, StoredTest};
use super::{Report, Table, cell, count};
use crate::judge::Verdict;

/// A figure that moved by no more than one part in this many counts as the same. A search resolves no finer by default.
const SAME_WITHIN: u64 = 100;

/// In the order in which reports list them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trend {
    Worse,
    Better,
    /// Neither way is better, or one of the runs has no valid value.
    Changed,
    Same,
}

pub(super) struct Change {
    /// The index of its test.
    pub test: usize,
    pub name: FigureName,
    pub then: Option<Quantity>,
    pub now: Option<Quantity>,
    pub trend: Trend,
    pub is_main: bool,
    more_is_better: Option<bool>,
}

/// A run against its baseline.
pub(super) struct Comparison {
    /// The baseline's file, and what it says of its run.
    pub baseline: String,
    /// Regressions come first, and the largest of each trend first.
    pub changes: Vec<Change>,
    /// The tests that could not be compared as they stand, or whose verdict is another.
    pub notes: Vec<String>,
}

impl Trend {
    pub fn word(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Changed => "changed",
            Self::Same => "same",
        }
    }
}

impl Change {
    /// `now` and `then` are the same figure, and at least one of them is given. `has_run` says whether this run gave a
    /// verdict on the device, so that a figure which is gone is the device's doing.
    fn new(test: usize, then: Option<&NamedFigure>, now: Option<&NamedFigure>, has_run: bool) -> Option<Self> {
        let figure = now.or(then)?;
        let valid = |figure: Option<&NamedFigure>| figure.filter(|it| it.is_valid).map(|it| it.value.value);
        let trend = match (valid(then), valid(now)) {
            (Some(then), Some(now)) if (now - then).abs() * SAME_WITHIN.into() <= then.abs() => Trend::Same,
            (Some(then), Some(now)) => match figure.more_is_better {
                Some(more_is_better) if more_is_better == (now > then) => Trend::Better,
                Some(_) => Trend::Worse,
                None => Trend::Changed,
            },
            (Some(_), None) if now.is_none() && has_run && figure.more_is_better.is_some() => Trend::Worse,
            _ => Trend::Changed,
        };
        let [then, now] = [then, now].map(|figure| figure.map(|it| it.value));
        Some(Self {
            test,
            name: figure.name.clone(),
            then,
            now,
            trend,
            is_main: figure.is_main,
            more_is_better: figure.more_is_better,
        })
    }

    /// The change as a share of the baseline's figure, unless that is 0.
    pub fn ratio(&self) -> Option<Exact> {
        let (then, now) = (self.then?.value, self.now?.value);
        if then == now { Some(Exact::ZERO) } else { (!then.is_zero()).then(|| (now - then) / then.abs()) }
    }

    fn in_words(&self) -> String {
        match (self.ratio(), self.then, self.now) {
            (Some(ratio), ..) => {
                let rounded = Quantity::new((ratio * 1000.into()).round() / 1000.into(), Unit::Ratio);
                format!("{}{rounded:.1}", if rounded.value.is_positive() { "+" } else { "" })
            }
            (None, None, _) => "new".to_owned(),
            (None, _, None) => "no value".to_owned(),
            (None, ..) => "from 0".to_owned(),
        }
    }

    /// The name of its trial or measure, without the load of a step.
    fn step(&self) -> &str {
        self.name.step.split('[').next().unwrap_or_default()
    }

    /// As a criterion would name it, and for a measure with its procedure: `t.gold.pps (throughput)`.
    fn figure(&self, test: &StoredTest) -> String {
        let FigureName { kind, step, subject, figure } = &self.name;
        match (*kind, step.as_str()) {
            ("expect", _) => format!("expect {subject}"),
            (_, "") => format!("{subject}.{figure}"),
            _ => {
                let procedure = test.measures.get(self.step()).map(|measure| format!(" ({})", measure.procedure));
                format!("{step}.{subject}.{figure}{}", procedure.unwrap_or_default())
            }
        }
    }
}

impl Comparison {
    /// The changes that reports for people show. A count of harm that stayed 0 is not worth a row.
    pub fn main_changes(&self) -> impl Iterator<Item = &Change> {
        let stayed_zero =
            |change: &Change| change.trend == Trend::Same && change.now.is_some_and(|it| it.value.is_zero());
        self.changes.iter().filter(move |change| change.is_main && !stayed_zero(change))
    }

    /// One regression for each trial, measure or search: that of its total, and of its frame rate, where there is one.
    /// What the device carries comes before loss and delay, which follow from it and swing further.
    pub fn key_regressions(&self) -> Vec<&Change> {
        let mut regressions: Vec<&Change> = self.main_changes().filter(|it| it.trend == Trend::Worse).collect();
        regressions.sort_by_key(|change| {
            let is_frame_rate = change.then.is_some_and(|then| then.unit == Unit::FrameRate);
            (change.more_is_better != Some(true), !is_frame_rate, change.name.subject != ALL)
        });
        // A criterion mostly observes one of the other figures again.
        let of_steps = regressions.iter().filter(|change| change.name.kind != "expect");
        let tests_with_others: HashSet<usize> = of_steps.map(|change| change.test).collect();
        regressions.retain(|change| change.name.kind != "expect" || !tests_with_others.contains(&change.test));
        let mut seen = HashSet::new();
        regressions.retain(|&change| seen.insert((change.test, change.name.kind, change.step())));
        regressions
    }

    pub fn tallies(&self) -> String {
        let tallies = [Trend::Worse, Trend::Better, Trend::Changed, Trend::Same].into_iter().filter_map(|trend| {
            let figures = self.main_changes().filter(|change| change.trend == trend).count() as u64;
            let word = if trend == Trend::Same { "within 1%" } else { trend.word() };
            (figures > 0).then(|| format!("{} {word}", count(figures)))
        });
        tallies.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "none to compare".to_owned())
    }
}

impl Report {
    /// From now on the reports set each figure beside that of the baseline, which was read from the file `name`.
    pub fn compare_with(&mut self, baseline: &Self, name: &str) {
        let (mut changes, mut notes) = (Vec::new(), Vec::new());
        let mut compared = HashSet::new();
        for (at, test) in self.tests.iter().enumerate() {
            let test_name = self.full_name(test);
            let Some(earlier) = baseline.same_test(self, self.spec_of(test), &test.name) else {
                notes.push(format!("the baseline has no test {test_name}"));
                continue;
            };
            compared.insert(baseline.full_name(earlier));
            if let Some(why) = baseline.why_unlike(earlier, self, self.params_of(test)) {
                notes.push(format!("this is no fair comparison: {why}"));
            }
            if earlier.verdict == Verdict::Pass && test.verdict == Verdict::Fail {
                notes.push(format!("test {test_name} passed in the baseline, and fails now"));
            }
            changes.extend(changes_of(at, earlier, test));
        }
        let left_out = baseline.tests.iter().map(|test| baseline.full_name(test)).filter(|it| !compared.contains(it));
        notes.extend(left_out.map(|name| format!("this run has no test {name}, which the baseline has")));
        let mut seen = HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        // A change that has no ratio, as from 0, is the largest. Those that stayed the same keep their order.
        changes.sort_by_cached_key(|change| {
            let size = change.ratio().map(|ratio| if change.trend == Trend::Same { Exact::ZERO } else { -ratio.abs() });
            (change.trend, size)
        });
        let about = baseline.head.about.iter().map(|(key, value)| format!("{key} {value}"));
        let facts = Vec::from_iter(baseline.head.started.iter().cloned().chain(about)).join(", ");
        let baseline = if facts.is_empty() { name.to_owned() } else { format!("{name} ({facts})") };
        self.comparison = Some(Comparison { baseline, changes, notes });
    }

    pub(super) fn change_table<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Table {
        let mut table = Table::new(&["trend", "test", "figure", "baseline", "now", "change"], 3);
        for change in changes {
            let [then, now] = [change.then, change.now].map(|value| cell(value.map(without_layer)));
            let test = self.full_name(&self.tests[change.test]);
            table.row([
                change.trend.word().to_owned(),
                test,
                change.figure(&self.tests[change.test]),
                then,
                now,
                change.in_words(),
            ]);
        }
        table
    }
}

fn changes_of(at: usize, earlier: &StoredTest, test: &StoredTest) -> Vec<Change> {
    let (figures_then, figures_now) = (earlier.figures(), test.figures());
    let mut unmatched: HashMap<&FigureName, &NamedFigure> = figures_then.iter().map(|it| (&it.name, it)).collect();
    let mut changes = Vec::new();
    for now in &figures_now {
        changes.extend(Change::new(at, unmatched.remove(&now.name), Some(now), true));
    }
    // A figure that is gone counts only if its subject is still there, as a stream is whose latency has no value.
    let subjects: HashSet<_> = figures_now.iter().map(|it| (it.name.kind, &it.name.step, &it.name.subject)).collect();
    for then in figures_then.iter().filter(|then| unmatched.contains_key(&then.name)) {
        let is_still_there = subjects.contains(&(then.name.kind, &then.name.step, &then.name.subject));
        changes.extend(Change::new(at, Some(then), None, is_still_there && test.reasons.is_empty()));
    }
    changes
}
