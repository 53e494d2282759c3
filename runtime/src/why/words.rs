//! Numbers, lists and times as the lines write them.

use std::fmt::Display;

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamStep, Trial};
use trafspec_ir::units::{Nanos, Quantity, Time};

use crate::results::FirstFew;

/// A longer list of ports or steps is cut.
const MOST_LISTED: usize = 6;

pub(super) fn count(number: u64) -> String {
    Quantity::number(number).to_string()
}

/// As in `1 frame` and `2 frames`.
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// As in `a, b or c`, where `last_word` is `or`.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>, last_word: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} {last_word} {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// As [`list`], but the end of a long one is only counted.
pub(super) fn short_list(mut items: Vec<String>, last_word: &str) -> String {
    if items.len() > MOST_LISTED {
        let more = items.split_off(MOST_LISTED - 1).len();
        items.push(format!("{} more", count(more as u64)));
    }
    list(items, last_word)
}

pub(super) fn first_few(few: &FirstFew<impl Display>) -> String {
    let others = few.has_more.then(|| "others".to_owned());
    list(few.values.iter().map(ToString::to_string).chain(others), "and")
}

pub(super) fn ports(trial: &Trial, ports: impl IntoIterator<Item = PortId>, last_word: &str) -> String {
    short_list(ports.into_iter().map(|port| trial.port(port).name.clone()).collect(), last_word)
}

/// As in `all on c`, or `60 on c and 40 on d`.
pub(super) fn by_port(trial: &Trial, frames: &[(PortId, u64)]) -> String {
    match *frames {
        [(port, 1)] => format!("on {}", trial.port(port).name),
        [(port, _)] => format!("all on {}", trial.port(port).name),
        _ => {
            let each = frames.iter().map(|&(port, frames)| format!("{} on {}", count(frames), trial.port(port).name));
            short_list(each.collect(), "and")
        }
    }
}

/// As in `step 2 (server syn+ack)`.
pub(super) fn step(step: &StreamStep) -> String {
    format!("step {} ({})", step.number + 1, step.label)
}

pub(super) fn vlan(id: Option<u16>) -> String {
    id.map_or_else(|| "no VLAN tag".to_owned(), |id| format!("vlan.id {id}"))
}

/// As in `between 2.003s and 2.481s`. Both are rounded outwards, so that it stays true with the digits that are shown.
pub(super) fn between(first: Time, last: Time) -> String {
    if first == last {
        return format!("at {first}");
    }
    let last_digit = |nanos: u64| match nanos {
        1_000_000_000.. => 1_000_000,
        1_000_000.. => 1_000,
        _ => 1,
    };
    let from = first.nanos().0 - first.nanos().0 % last_digit(first.nanos().0);
    let to = last.nanos().0 + u64::from(last.nanos().time() < last);
    format!("between {} and {}", Nanos(from).time(), Nanos(to.next_multiple_of(last_digit(to))).time())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_of_time_is_rounded_outwards() {
        let shown = between(Nanos(2_003_900_000).time(), Nanos(2_480_100_000).time());
        assert_eq!(shown, "between 2.003s and 2.481s");
    }
}
