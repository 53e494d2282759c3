//! A diff as lines for a reviewer. What one edit did to many tests or streams is said once, with their count.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::Diff;
use super::change::{Change, Kind};
use crate::notation::family_of;
use crate::report::count;

/// Up to this many tests or streams are named, and more are counted.
const MOST_NAMES: usize = 3;
/// If one field changes between more pairs of values than this, they are summed up in one line.
const MOST_VARIANTS: usize = 10;
/// Of two values that are longer than this, only the part that differs is shown.
const LONGEST_WHOLE: usize = 160;
/// The characters that are kept on each side of that part.
const CONTEXT: usize = 40;
const LONGEST_PART: usize = 240;
/// A cell that is wider than this does not widen its column.
const WIDEST_COLUMN: usize = 28;

/// Changes that are shown as one.
#[derive(Default)]
struct Line<'d> {
    changes: Vec<&'d Change>,
    tests: BTreeSet<usize>,
    /// This counts the different pairs of values among the changes.
    variants: usize,
}

impl Diff {
    /// With `in_full`, each change of each test has a line of its own, and no value is shortened.
    pub fn to_text(&self, in_full: bool) -> String {
        if self.is_same() {
            return format!("no change in {}\n", counted(self.tests, "test"));
        }
        let mut lines = Vec::new();
        for (change, tests) in &self.changes {
            let parts = tests.chunks(if in_full { 1 } else { tests.len() });
            lines.extend(parts.map(|tests| Line {
                changes: vec![change],
                tests: tests.iter().copied().collect(),
                variants: 1,
            }));
        }
        if !in_full {
            lines = sum_up(lines);
        }
        lines.sort_by_key(|line| line.tests.first().copied());
        let rows: Vec<[String; 5]> = lines.iter().map(|line| self.cells(line, in_full)).collect();
        let changed = count(self.changed_tests.len() as u64);
        format!("{}\n{changed} of {} changed\n", table(&rows), counted(self.tests, "test"))
    }

    fn cells(&self, line: &Line, in_full: bool) -> [String; 5] {
        let tests = || line.tests.iter().map(|&number| &self.changed_tests[number]);
        let specs: BTreeSet<&str> = tests().map(|test| test.spec.as_str()).collect();
        let names: BTreeSet<&str> = tests().map(|test| test.name.as_str()).collect();
        let specs_cell =
            if specs.len() == 1 { Vec::from_iter(specs.clone()).concat() } else { counted(specs.len(), "spec") };
        let tests_cell = match names.first() {
            _ if specs.len() == 1 && names.len() <= MOST_NAMES => Vec::from_iter(names).join(", "),
            Some(first) if names.iter().all(|name| family_of(name) == family_of(first)) => {
                format!("{} ({})", family_of(first), counted(line.tests.len(), "test"))
            }
            _ => counted(line.tests.len(), "test"),
        };
        [specs_cell, tests_cell, subject(line), line.changes[0].field.clone(), values(line, in_full)]
    }
}

fn grouped<'d, K: Hash + Eq>(lines: Vec<Line<'d>>, key: impl Fn(&'d Change) -> K) -> Vec<Vec<Line<'d>>> {
    let mut numbers: HashMap<K, usize> = HashMap::new();
    let mut groups: Vec<Vec<Line>> = Vec::new();
    for line in lines {
        let number = *numbers.entry(key(line.changes[0])).or_insert(groups.len());
        if number == groups.len() {
            groups.push(Vec::new());
        }
        groups[number].push(line);
    }
    groups
}

fn merged(lines: Vec<Line>, variants: usize) -> Line {
    let mut all = Line { variants, ..Line::default() };
    for line in lines {
        all.changes.extend(line.changes);
        all.tests.extend(line.tests);
    }
    all
}

/// Joins the changes that differ only in whose they are, and then those that a field has too many of.
fn sum_up(lines: Vec<Line>) -> Vec<Line> {
    let alike = grouped(lines, |change| match &change.form {
        Some(form) => (change.kind, "", form.for_any_subject.each_ref().map(Option::as_deref)),
        None if change.field.is_empty() => (change.kind, family_of(&change.name), presence(change)),
        None => (change.kind, change.field.as_str(), [change.old.as_deref(), change.new.as_deref()]),
    });
    let alike = alike.into_iter().map(|lines| merged(lines, 1)).collect();
    let by_field = grouped(alike, |change| match &change.form {
        Some(form) => (change.kind, "", form.for_any_value.each_ref().map(Option::as_deref)),
        // Every test that came or went is named.
        None if change.kind == Kind::Test && change.field.is_empty() => (change.kind, &*change.name, presence(change)),
        None => (change.kind, change.field.as_str(), presence(change)),
    });
    let mut summed = Vec::new();
    for lines in by_field {
        match lines.len() {
            variants if variants > MOST_VARIANTS => summed.push(merged(lines, variants)),
            _ => summed.extend(lines),
        }
    }
    summed
}

/// Which sides a change has, without their values.
fn presence(change: &Change) -> [Option<&'static str>; 2] {
    [&change.old, &change.new].map(|side| side.as_ref().map(|_| ""))
}

fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

fn subject(line: &Line) -> String {
    let kind = line.changes[0].kind;
    let names: BTreeSet<&str> = line.changes.iter().map(|change| change.name.as_str()).collect();
    let families: BTreeSet<&str> = names.iter().map(|name| family_of(name)).collect();
    let names = match names.first() {
        _ if kind == Kind::Test => String::new(),
        _ if kind == Kind::Expect && line.changes.len() > 1 => {
            format!("({} criteria)", count(line.changes.len() as u64))
        }
        _ if names.len() <= MOST_NAMES => Vec::from_iter(names.into_iter().filter(|name| !name.is_empty())).join(", "),
        Some(first) if families.len() == 1 => format!("{} ({})", family_of(first), counted(names.len(), "member")),
        _ => return counted(names.len(), kind.keyword()),
    };
    if kind.is_traffic() { names } else { format!("{} {names}", kind.keyword()).trim_end().to_owned() }
}

fn values(line: &Line, in_full: bool) -> String {
    let first = line.changes[0];
    let is_uniform = line.changes.iter().all(|change| (&change.old, &change.new) == (&first.old, &first.new));
    let sides = match &first.form {
        Some(form) if !is_uniform => form.for_any_subject.each_ref(),
        _ => [&first.old, &first.new],
    };
    let whole = |word: &str, summary: &str| match summary {
        _ if summary.is_empty() || !is_uniform && first.form.is_none() => word.to_owned(),
        _ if in_full => format!("{word}: {summary}"),
        _ => format!("{word}: {}", shortened(&Vec::from_iter(summary.chars()))),
    };
    let text = match sides {
        [Some(old), Some(new)] if in_full => format!("{old} -> {new}"),
        [Some(old), Some(new)] => differing_parts(old, new).join(" -> "),
        [None, Some(added)] => whole("added", added),
        [Some(removed), None] => whole("removed", removed),
        [None, None] => String::new(),
    };
    if line.variants == 1 || first.field.is_empty() && first.form.is_none() {
        return text;
    }
    format!("{text}, and {} with other values (see --all)", count(line.variants as u64 - 1))
}

fn differing_parts(old: &str, new: &str) -> [String; 2] {
    let sides: [Vec<char>; 2] = [old.chars().collect(), new.chars().collect()];
    if sides.iter().all(|side| side.len() <= LONGEST_WHOLE) {
        return [old.to_owned(), new.to_owned()];
    }
    let [old, new] = &sides;
    let same_start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let from_end = old[same_start..].iter().rev().zip(new[same_start..].iter().rev());
    let same_end = from_end.take_while(|(a, b)| a == b).count();
    // The context starts and ends with a whole word, where a space is near.
    let mut start = same_start.saturating_sub(CONTEXT);
    if start > 0 {
        start += old[start..same_start].iter().position(|&letter| letter == ' ').unwrap_or(0);
    }
    let mut cut = same_end.saturating_sub(CONTEXT);
    if cut > 0 {
        cut += old[old.len() - same_end..old.len() - cut].iter().rev().position(|&letter| letter == ' ').unwrap_or(0);
    }
    let before = if start > 0 { "..." } else { "" };
    let after = if cut > 0 { "..." } else { "" };
    sides.each_ref().map(|side| format!("{before}{}{after}", shortened(&side[start..side.len() - cut])))
}

fn shortened(letters: &[char]) -> String {
    let mut text: String = letters.iter().take(LONGEST_PART).collect();
    if letters.len() > LONGEST_PART {
        text += "... (see --all)";
    }
    text
}

/// A row with no field has its values in that column.
fn table(rows: &[[String; 5]]) -> String {
    let width = |column: usize| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths = [0, 1, 2, 3].map(width);
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths).filter(|(cell, _)| !cell.is_empty()) {
            text += &format!("{cell:<width$}  ");
        }
        text += &row[4];
        text.push('\n');
    }
    text
}
