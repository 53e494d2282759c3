//! Draws streams and kinds of loss, and holds each line about that loss to the frames that were really dropped.
//!
//! The claims are read back from the words, and checked against the frames' bytes. Loss by chance must get no claim
//! about a field, and a filter must be found. `TRAFSPEC_DRAWS` and `TRAFSPEC_SEED` work as for the faulty devices.

use std::collections::BTreeMap;

use trafspec_ir::program::scramble;
use trafspec_ir::units::Quantity;
use trafspec_runtime::results::{Why, WhyCode};

use crate::faulty_devices::Random;
use crate::support::{Frame, spec, through};

const FIELDS: [&str; 4] = ["udp.src", "udp.dst", "ipv4.id", "size"];

#[derive(Clone, Copy, Debug)]
enum Loss {
    /// Each frame is lost with these odds.
    Random(usize),
    /// Runs of up to this many frames are lost, at random places.
    Bursts(usize),
    One(u64),
    All,
    Every(u64),
    /// In this part of the stream, frames are lost with these odds.
    During(u64, u64, usize),
    /// Frames whose field is as in this frame are lost with these odds.
    Filter(&'static str, usize, usize),
}

fn value(frame: &Frame, field: &str) -> u64 {
    let word = |at: usize| u16::from_be_bytes([frame.bytes[at], frame.bytes[at + 1]]).into();
    match field {
        "udp.src" => word(34),
        "udp.dst" => word(36),
        "ipv4.id" => word(18),
        _ => frame.bytes.len() as u64 + 4,
    }
}

fn number(text: &str) -> u64 {
    text.replace([',', 'B'], "").parse().unwrap_or_else(|_| panic!("`{text}` is no number"))
}

fn nanos(text: &str) -> u64 {
    text.replace(',', "").parse::<Quantity>().unwrap().in_base_units().floor_u64()
}

/// Returns the words that stand where `template` has `_`, if the text starts as the template does.
fn read<'a>(text: &'a str, template: &str) -> Option<Vec<&'a str>> {
    let mut words = text.split(' ').map(|word| word.trim_end_matches([',', ';']));
    let mut found = Vec::new();
    for wanted in template.split(' ') {
        let word = words.next()?;
        if wanted == "_" {
            found.push(word);
        } else if word != wanted {
            return None;
        }
    }
    Some(found)
}

struct Truth {
    sent: Vec<Frame>,
    is_lost: Vec<bool>,
}

impl Truth {
    fn lost(&self) -> impl Iterator<Item = &Frame> {
        self.sent.iter().zip(&self.is_lost).filter(|(_, is_lost)| **is_lost).map(|(frame, _)| frame)
    }

    fn runs(&self) -> Vec<Vec<u64>> {
        let lost: Vec<u64> = self.lost().map(|frame| frame.departure.index).collect();
        lost.chunk_by(|one, next| one + 1 == *next).map(<[u64]>::to_vec).collect()
    }

    fn holds(&self, line: &Why) -> Option<bool> {
        let text = line.text.strip_prefix("s: ")?;
        let lost = self.lost().count() as u64;
        match line.code {
            WhyCode::NothingArrived => Some(lost == self.sent.len() as u64),
            WhyCode::LostByField | WhyCode::LostBySize => self.holds_of_field(text),
            WhyCode::LostInTime => self.holds_of_times(text),
            WhyCode::LostPeriodically => {
                let words = read(text, "_ in every _ _ lost in the same pattern from frame _ to frame _")?;
                let [some, period, first, last] = [0, 1, 3, 4].map(|at| number(words[at]) as usize);
                let is_right = |frames: &[bool]| frames.iter().filter(|&&is_lost| is_lost).count() == some;
                Some(self.is_lost[first..=last].windows(period).all(is_right))
            }
            WhyCode::LostFrames => {
                let (_, first) = text.split_once("frame ")?;
                let words = read(first, "_ sent at _")?;
                let frame = self.lost().next()?;
                let described = first.split(';').next()?.replace(',', "");
                let has_its_value = |field: &&str| match described.split_once(&format!("{field} ")) {
                    Some((_, rest)) => rest.split(' ').next().map(number) == Some(value(frame, field)),
                    None => true,
                };
                let is_first = number(words[0]) == frame.departure.index && FIELDS.iter().all(has_its_value);
                Some(is_first && number(text.split(' ').next()?) == lost)
            }
            _ => None,
        }
    }

    fn holds_of_field(&self, text: &str) -> Option<bool> {
        let (values, rest) = text.strip_prefix("every lost frame had ")?.split_once(", and ")?;
        let field = FIELDS.into_iter().find(|field| values.contains(field))?;
        let mut lost_values: Vec<u64> = self.lost().map(|frame| value(frame, field)).collect();
        lost_values.sort_unstable();
        lost_values.dedup();
        let mut ranges = Vec::new();
        if let Some(words) = read(values, "one of _ values") {
            if number(words[0]) != lost_values.len() as u64 {
                return Some(false);
            }
            ranges.extend(lost_values.iter().map(|&value| value..=value));
        } else {
            for item in values.strip_prefix(field)?.trim().replace(" or ", ", ").split(", ") {
                let (first, last) = item.split_once(" to ").unwrap_or((item, item));
                ranges.push(number(first)..=number(last));
            }
        }
        let is_such = |frame: &&Frame| ranges.iter().any(|range| range.contains(&value(frame, field)));
        let such = self.sent.iter().filter(is_such).count();
        let lost = self.lost().count();
        let are_counts_right = match read(rest, "_ of the _ such") {
            Some(words) => [number(words[0]), number(words[1])] == [lost as u64, such as u64],
            None => rest.starts_with("every such frame was lost") && such == lost,
        };
        Some(are_counts_right && self.lost().all(|frame| is_such(&frame)) && such < self.sent.len())
    }

    fn holds_of_times(&self, text: &str) -> Option<bool> {
        let is_tight = |frames: &[u64], words: &[&str]| {
            let times =
                [frames[0], frames[frames.len() - 1]].map(|at| self.sent[at as usize].departure.start.nanos().0);
            times == [nanos(words[0]), nanos(words[words.len() - 1])]
        };
        let runs = self.runs();
        if let Some(words) = read(text, "every lost frame was sent between _ and _") {
            return Some(is_tight(&runs.concat(), &words));
        }
        let each: Vec<&str> = text.split_once(" runs: ")?.1.split("; ").collect();
        let is_right = |(run, text): (&Vec<u64>, &&str)| {
            let words = read(text, "_ sent between _ and _").or_else(|| read(text, "_ sent at _"));
            words.is_some_and(|words| number(words[0]) == run.len() as u64 && is_tight(run, &words[1..]))
        };
        Some(each.len() == runs.len() && runs.iter().zip(&each).all(is_right))
    }
}

fn draw_stream(random: &mut Random) -> String {
    let source = random.pick(&["inc(1000, count = 7)", "inc(1000, count = 50)", "random(1000, 1019)"]);
    let destination = random.pick(&["cycle([5, 6])", "inc(1, count = 50)", "inc(1, count = 3, every = 20)"]);
    let id = random.pick(&["0", "inc(0, count = 65536)", "inc(0, count = 6, every = 250)", "random(0, 65535)"]);
    let size = random.pick(&["cycle([64B, 64B, 594B, 64B, 1518B])", "random(64B, 75B)"]);
    let order = random.pick(&["sequential", "sequential", "shuffled"]);
    let packet = format!("eth() / ipv4(id = {id}) / udp(src = {source}, dst = {destination})");
    format!("packet = {packet}, size = {size}, order = {order}, count = 1500")
}

fn draw_loss(random: &mut Random) -> Loss {
    let start = random.below(1000) as u64;
    match random.below(10) {
        0 | 1 => Loss::Random(random.pick(&[2, 10, 100, 500])),
        2 => Loss::Bursts(random.pick(&[3, 40, 300])),
        3 => random.pick(&[Loss::One(start), Loss::All]),
        4 => Loss::Every(random.pick(&[2, 10, 35, 100])),
        5 | 6 => Loss::During(start, start + 100 + random.below(300) as u64, random.pick(&[1, 2])),
        _ => Loss::Filter(random.pick(&["udp.src", "udp.dst", "size"]), start as usize, random.pick(&[1, 1, 2])),
    }
}

fn lose(random: &mut Random, loss: Loss, sent: &[Frame]) -> Vec<bool> {
    let mut burst = 0;
    let is_lost = |frame: &Frame| match loss {
        Loss::Random(odds) => random.one_in(odds),
        Loss::Bursts(longest) => {
            burst = if random.one_in(4 * longest) { 1 + random.below(longest) } else { burst.max(1) - 1 };
            burst > 0
        }
        Loss::One(index) => frame.departure.index == index,
        Loss::All => true,
        Loss::Every(period) => frame.departure.index % period == 1,
        Loss::During(from, to, odds) => (from..to).contains(&frame.departure.index) && random.one_in(odds),
        Loss::Filter(field, like, odds) => value(frame, field) == value(&sent[like], field) && random.one_in(odds),
    };
    sent.iter().map(is_lost).collect()
}

#[test]
fn every_line_about_loss_is_true_and_none_is_chance() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let first_seed = setting("TRAFSPEC_SEED", 1);
    let draws = setting("TRAFSPEC_DRAWS", 300);
    let mut seen = BTreeMap::new();
    let mut failures = Vec::new();
    for seed in first_seed..first_seed + draws {
        let mut random = Random(scramble(seed));
        let stream = draw_stream(&mut random);
        let loss = draw_loss(&mut random);
        let mut truth = Truth { sent: Vec::new(), is_lost: Vec::new() };
        let outcome = through(&spec(&stream, ""), |frames| {
            truth = Truth { sent: frames.clone(), is_lost: lose(&mut random, loss, frames) };
            frames.retain(|frame| !truth.is_lost[frame.departure.index as usize]);
        });
        let lines = &outcome.trials[0].results.why;
        let has = |code| lines.iter().any(|line| line.code == code);
        let has_field = has(WhyCode::LostByField) || has(WhyCode::LostBySize);
        let is_fitting = match loss {
            Loss::Random(_) => !has_field && (!has(WhyCode::LostInTime) || truth.runs().len() <= 3),
            Loss::Bursts(_) | Loss::One(_) | Loss::All => !has_field,
            Loss::Every(_) => has(WhyCode::LostPeriodically) || has_field,
            Loss::During(..) => has(WhyCode::LostInTime) && !has_field,
            Loss::Filter(field, _, 1) => lines.iter().any(|line| line.text.contains(&format!("had {field} "))),
            Loss::Filter(..) => true,
        };
        let is_explained = lines.is_empty() == truth.runs().is_empty();
        if !is_fitting || !is_explained || lines.iter().any(|line| truth.holds(line) != Some(true)) {
            failures.push(format!("seed {seed}: {loss:?} of {stream}\n{lines:#?}"));
        }
        for line in lines {
            *seen.entry(line.code).or_insert(0) += 1;
        }
    }
    println!("{draws} draws gave these lines: {seen:?}");
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures[..failures.len().min(8)].join("\n"));
    assert!(draws < 300 || seen.len() == 6, "{seen:?}");
}
