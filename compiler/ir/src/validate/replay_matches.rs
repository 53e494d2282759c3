//! Says where a replay's attributes find nothing to work on. The test would then judge other traffic than it asks for.

use std::sync::Arc;

use trafspec_wire::Protocol;

use crate::program::{Layer, Replay, Side};
use crate::replay::{ReplayFile, Target, TargetMatch};
use crate::source::{Problem, Span};
use crate::units::Quantity;

/// A rewrite as the spec has it, and what the frames that it applies to have of each of its layers.
struct Applied<'a> {
    layers: &'a [Layer],
    /// Each is one answer for every layer, and the number of frames that give those answers.
    answers: Vec<(Vec<TargetMatch>, u64)>,
    /// The same for the frames of the other side of a split, if that has a rewrite of its own.
    others: Vec<(Vec<TargetMatch>, u64)>,
}

fn applied<'a>(replay: &'a Replay, files: &[Arc<ReplayFile>]) -> Vec<Applied<'a>> {
    let rewrites = [(Side::Client, Some(&replay.rewrite)), (Side::Server, replay.reply_rewrite.as_ref())];
    let mut all = Vec::new();
    for (side, layers) in rewrites {
        let Some(layers) = layers.filter(|layers| !layers.is_empty()) else { continue };
        let targets: Vec<Target> = replay.rewrite_of(side, "").targets().split_off(replay.push.len());
        let mut applied = Applied { layers, answers: Vec::new(), others: Vec::new() };
        for (file, own_side) in files.iter().zip([Side::Client, Side::Server]) {
            let is_own = own_side == side || replay.reply_rewrite.is_none();
            let list = if is_own { &mut applied.answers } else { &mut applied.others };
            list.extend(file.matches(&targets).iter().map(|(answers, &frames)| (answers.clone(), frames)));
        }
        all.push(applied);
    }
    all
}

/// Returns which header of its kind a layer names, counted from 0.
fn occurrence(layers: &[Layer], number: usize) -> usize {
    layers[..number].iter().filter(|outer| outer.header == layers[number].header).count()
}

/// As in "`vlan`", or "`vlan[1]`" for the second.
fn name(layers: &[Layer], number: usize) -> String {
    match occurrence(layers, number) {
        0 => format!("`{}`", layers[number].header.name()),
        occurrence => format!("`{}[{occurrence}]`", layers[number].header.name()),
    }
}

/// Returns whether a frame has either the one header or the other, so that a rewrite names both to reach all frames.
fn are_alternatives(one: &Layer, other: &Layer) -> bool {
    use Protocol::{Arp, Icmp, Icmpv6, Ipv4, Ipv6, Tcp, Udp};
    let kinds: [&[Protocol]; 2] = [&[Ipv4, Ipv6, Arp], &[Tcp, Udp, Icmp, Icmpv6]];
    let is_of = |layer: &Layer, kind: &[Protocol]| layer.protocol().is_some_and(|own| kind.contains(&own));
    one.header == other.header || kinds.iter().any(|kind| is_of(one, kind) && is_of(other, kind))
}

/// Refuses a header of `rewrite`, `pop` or `push` that changes no frame at all.
pub(super) fn check(replay: &Replay) -> Result<(), Problem> {
    let files = replay.replay_files()?;
    let counts = &files[0].stats.preparation;
    if let Some(pop) = &replay.pop
        && let Some(number) = counts.not_popped.iter().position(|&frames| frames == counts.frames)
    {
        return Err(Problem::error(format!("no frame of this capture has a `{}` to pop", pop.value.headers[number]))
            .at(pop.span, "this would change nothing")
            .help("`pop` takes off the outermost tags, and the labels that follow the tags"));
    }
    if let Some(label) = replay.push.last().filter(|_| counts.not_labelled == counts.frames) {
        return Err(Problem::error("no frame of this capture can take a label")
            .at(label.span, "this would change nothing")
            .help("a label goes on an IP packet, or on another label"));
    }
    for Applied { layers, answers, others } in applied(replay, &files) {
        for (number, layer) in layers.iter().enumerate() {
            if answers.iter().chain(&others).any(|(found, _)| found[number] != TargetMatch::Nothing) {
                continue;
            }
            let help = if occurrence(layers, number) > 0 {
                "a header that is named again is the next one inward; set all the fields of one header together"
            } else {
                "leave it out: a rewrite sets fields in headers that are there, and only `push` adds any"
            };
            return Err(Problem::error(format!("no frame of this capture has a {} header", name(layers, number)))
                .at(layer.span, "this would change nothing")
                .help(help));
        }
    }
    Ok(())
}

/// Counts the frames that an attribute leaves as they are.
pub(super) fn warnings(replay: &Replay, files: &[Arc<ReplayFile>]) -> Vec<Problem> {
    let counts = &files[0].stats.preparation;
    let mut warnings = Vec::new();
    for (pattern, _) in replay.only.iter().chain(&replay.skip).zip(&counts.is_matched).filter(|(_, is)| !**is) {
        let warning = Problem::warning(format!("no frame of this capture matches `{}`", pattern.value));
        warnings.push(warning.at(pattern.span, "here").help("correct the pattern, or leave it out"));
    }
    let mut warn = |frames: u64, of: u64, span: Span, what: String, help: &str| {
        if frames > 0 {
            let message = format!("{} of {} frames {what}", Quantity::number(frames), Quantity::number(of));
            warnings.push(Problem::warning(message).at(span, "here").help(help));
        }
    };
    let help = "`only` or `skip` can leave them out";
    if let Some(mtu) = replay.mtu {
        let what = "are over the `mtu` but are no TCP or UDP segments that can be cut, and are sent whole";
        warn(counts.over_mtu, counts.frames, mtu.span, what.to_owned(), help);
    }
    if let Some(pop) = &replay.pop {
        for (header, &frames) in pop.value.headers.iter().zip(&counts.not_popped) {
            warn(frames, counts.frames, pop.span, format!("have no `{header}` to pop"), help);
        }
    }
    if let Some(label) = replay.push.last() {
        let what = "carry neither IP nor a label, and are sent without the labels of `push`";
        warn(counts.not_labelled, counts.frames, label.span, what.to_owned(), help);
    }
    for Applied { layers, answers, .. } in applied(replay, files) {
        let setting = || (0..layers.len()).filter(|&number| !layers[number].fields.is_empty());
        for number in setting() {
            let is_alike = |&other: &usize| {
                occurrence(layers, other) == occurrence(layers, number)
                    && are_alternatives(&layers[number], &layers[other])
            };
            let group: Vec<usize> = setting().filter(is_alike).collect();
            if group[0] != number {
                continue;
            }
            let missed =
                || answers.iter().filter(|(found, _)| group.iter().all(|&it| found[it] != TargetMatch::Fields));
            let has_bare_header = missed().any(|(found, _)| group.iter().any(|&it| found[it] == TargetMatch::Header));
            let names: Vec<String> = group.iter().map(|&it| name(layers, it)).collect();
            let what = format!(
                "have no {} header{}, so the rewrite of that leaves them as they are",
                names.join(" or "),
                if has_bare_header { " with these fields" } else { "" },
            );
            let all = answers.iter().map(|(_, frames)| frames).sum();
            warn(missed().map(|(_, frames)| frames).sum(), all, layers[number].span, what, help);
        }
    }
    warnings
}
