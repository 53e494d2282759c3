//! Checks of a replay and its file.

use trafspec_wire::{MAX_FRAME, MIN_FRAME, Protocol};

use super::packet::check_value;
use super::{damaged, replay_matches};
use crate::limits;
use crate::program::{Cut, Destination, Generator, Layer, RateSpec, Replay, Traffic};
use crate::source::{Problem, Span};
use crate::units::Quantity;

/// Each pattern is matched against every frame of the file.
const MOST_PATTERNS: usize = 1024;
const OFFLOAD_HELP: &str = "a host with segmentation offload captures such frames, and `mtu = 1500B` cuts them up";

pub(super) fn check(traffic: &Traffic, replay: &Replay) -> Vec<Problem> {
    let is_plain = matches!(&traffic.packet.value.layers[..], [eth] if eth.protocol() == Some(Protocol::Eth));
    if !is_plain || traffic.signature || traffic.flow.is_some() || traffic.burst.is_some() || traffic.arrives.is_some()
    {
        return vec![damaged("a replay has attributes of a stream")];
    }
    let mut problems = Vec::new();
    if !(1..=limits::FRAMES).contains(&replay.loops.value) {
        problems.push(Problem::error("`loops` must be between 1 and 2^48").at(replay.loops.span, "here"));
    }
    for rewrite in [&replay.rewrite].into_iter().chain(&replay.reply_rewrite) {
        problems.extend(check_rewrite(rewrite).err());
    }
    problems.extend(check_choice(traffic, replay).err());
    problems.extend(check_tags(replay).err());
    let has_one_peer = matches!(&traffic.to.value, Destination::Each(ports) if ports.len() == 1);
    match (&replay.split, replay.reply_rewrite.iter().flatten().next()) {
        (Some(split), _) if !has_one_peer => problems.push(
            Problem::error("a replay that is split needs one port in `to`")
                .at(traffic.to.span, "the servers' frames leave from here")
                .at(split.span, "split here"),
        ),
        (None, Some(layer)) => problems.push(
            Problem::error("`reply_rewrite` is for the servers' frames, and this replay is not split")
                .at(layer.span, "here")
                .help("add `split = true`, or use `rewrite`"),
        ),
        _ => {}
    }
    if problems.is_empty() {
        problems.extend(check_file(replay).and_then(|()| replay_matches::check(replay)).err());
    }
    problems
}

fn check_rewrite(layers: &[Layer]) -> Result<(), Problem> {
    if let Some(layer) = layers.get(limits::HEADERS) {
        let message = format!("a replay can change at most {} headers", limits::HEADERS);
        return Err(Problem::error(message).at(layer.span, "this is one more"));
    }
    for layer in layers {
        let name = layer.header.name();
        let refuse = |message: String, help: &str| Problem::error(message).at(layer.span, "this header").help(help);
        if layer.protocol().is_none() {
            return Err(refuse(format!("`{name}` cannot be found in a capture"), "rewrite only the built-in headers"));
        }
        if !layer.layout.is_empty() {
            let message = format!("a rewrite cannot change the layout of `{name}`");
            return Err(refuse(message, "set the fields that are there, as in `tcp(mss = 1400)`"));
        }
        for field in &layer.fields {
            let field_type =
                layer.header.field_type(&field.name).ok_or_else(|| damaged("a rewrite has an unknown field"))?;
            if field.value == Generator::BadChecksum {
                return Err(refuse("a rewrite cannot use `bad`".to_owned(), "give the checksum as a number"));
            }
            check_value(&field.value, &field.name, field.span, field_type)?;
        }
    }
    Ok(())
}

/// Checks `only`, `skip`, `max_gap` and `mtu`.
fn check_choice(traffic: &Traffic, replay: &Replay) -> Result<(), Problem> {
    let patterns = || replay.only.iter().chain(&replay.skip);
    if patterns().any(|pattern| !pattern.value.is_well_formed() || !pattern.value.starts_with_standard_header()) {
        return Err(damaged("a replay has a pattern that no spec can give"));
    }
    if let Some(pattern) = patterns().nth(MOST_PATTERNS) {
        return Err(Problem::error(format!("`only` and `skip` take at most {MOST_PATTERNS} patterns together"))
            .at(pattern.span, "here")
            .help("give one pattern a list of values, as in `udp(dst = [53, 123])`"));
    }
    if let Some(gap) = replay.max_gap {
        if !matches!(traffic.rate.value, RateSpec::Captured(_)) {
            return Err(Problem::error("a replay takes `max_gap` or `rate`, not both")
                .at(gap.span, "here")
                .help("`rate` replaces the timing that `max_gap` shortens"));
        }
        if !gap.value.0.is_positive() || gap.value.nanos().0 == 0 {
            return Err(Problem::error("`max_gap` comes to less than 1ns of the capture's time")
                .at(gap.span, "here")
                .help("to send the frames back to back, write `rate = 100%`"));
        }
    }
    match replay.mtu {
        Some(mtu) if !(MIN_FRAME..=MAX_FRAME).contains(&(mtu.value as usize)) => {
            Err(Problem::error("`mtu` must be between 64B and 16KiB").at(mtu.span, "here"))
        }
        _ => Ok(()),
    }
}

/// Checks `push` and `pop`.
fn check_tags(replay: &Replay) -> Result<(), Problem> {
    check_stack("push", replay.push.iter().map(|layer| (layer.protocol(), layer.span)))?;
    check_rewrite(&replay.push)?;
    let Some(pop) = &replay.pop else { return Ok(()) };
    if !pop.value.is_well_formed() || pop.value.headers.len() > limits::HEADERS {
        return Err(damaged("a replay has a pattern that no spec can give"));
    }
    check_stack("pop", pop.value.headers.iter().map(|header| (header.header.protocol(), pop.span)))
}

fn check_stack(attribute: &str, headers: impl Iterator<Item = (Option<Protocol>, Span)>) -> Result<(), Problem> {
    let mut has_label = false;
    for (protocol, span) in headers {
        match protocol {
            Some(Protocol::Mpls) => has_label = true,
            Some(Protocol::Vlan) if !has_label => {}
            _ => {
                return Err(Problem::error(format!("`{attribute}` takes VLAN tags, and then MPLS labels"))
                    .at(span, "here")
                    .help(format!(
                        "write the outermost first, as in `{attribute} = vlan(id = 10) / mpls(label = 16)`"
                    )));
            }
        }
    }
    Ok(())
}

fn check_file(replay: &Replay) -> Result<(), Problem> {
    let files = replay.replay_files()?;
    let stats = &files[0].stats;
    let file = replay.file.value.display();
    let (why, help) = match stats.anomalies.not_ethernet {
        _ if stats.period.frames > 0 => return Ok(()),
        _ if stats.preparation.not_chosen > 0 && stats.anomalies.cut + stats.anomalies.impossible_size == 0 => {
            ("`only` and `skip` leave none of its frames".to_owned(), "`trafspec inspect` shows what the file holds")
        }
        Some((_, link)) => {
            (format!("link type {link} has no Ethernet form"), "replay a capture of Ethernet frames or IP packets")
        }
        None if stats.anomalies.cut > 0 => ("every frame is cut short".to_owned(), "write `cut = pad` to send them"),
        None if stats.anomalies.impossible_size + stats.preparation.too_long > 0 => {
            ("every frame is under 14B or over 16KiB".to_owned(), OFFLOAD_HELP)
        }
        None => ("it holds no packets".to_owned(), "name another capture"),
    };
    Err(Problem::error(format!("there is nothing to replay in {file}: {why}")).at(replay.file.span, "here").help(help))
}

/// Every way in which what is sent differs from the file.
pub(crate) fn warnings(traffic: &Traffic) -> Vec<Problem> {
    let Some((replay, Ok(files))) = traffic.replay.as_ref().map(|replay| (replay, replay.replay_files())) else {
        return Vec::new();
    };
    let (period, anomalies) = (files[0].stats.period, &files[0].stats.anomalies);
    let keeps_time = matches!(traffic.rate.value, RateSpec::Captured(_));
    let mut found = Vec::new();
    let mut count = |count: u64, what: &str, help: &'static str| {
        found.extend((count > 0).then(|| (format!("{what}: {}", Quantity::number(count)), help)));
    };
    if replay.cut == Cut::Pad {
        count(anomalies.cut, "frames that were cut short are padded with zeros", "`cut = skip` leaves them out");
    }
    if let Some((frames, link)) = anomalies.not_ethernet {
        let what = format!("packets with no Ethernet form (link type {link}) are left out");
        count(frames, &what, "filter them out of the file to silence this");
    }
    let impossible_size = anomalies.impossible_size + files[0].stats.preparation.too_long;
    count(impossible_size, "frames under 14B or over 16KiB are left out", OFFLOAD_HELP);
    let help = "`rate` replaces the capture's timing";
    if keeps_time {
        count(anomalies.jumps, "jumps of over a day in the capture's clock are replayed as 1s", help);
        count(anomalies.steps_back, "steps back in the capture's clock are left out", help);
        if period.nanos == 0 && period.frames.saturating_mul(replay.loops.value) > 1 {
            found.push(("no time passes in the capture, so its frames are sent 1ms apart".to_owned(), help));
        }
    }
    if let Some(offset) = anomalies.cut_short {
        let message = format!("the file ends in the middle of the record at byte {offset}");
        found.push((message, "its whole frames are sent"));
    }
    if period.frames > 0 && files.iter().any(|file| file.stats.frames == 0) {
        found.push(("all frames are on one side of the split".to_owned(), "give `split` the clients' addresses"));
    }
    let warn = |(message, help)| Problem::warning(message).at(replay.file.span, "in this capture").help(help);
    found.into_iter().map(warn).chain(replay_matches::warnings(replay, &files)).collect()
}
