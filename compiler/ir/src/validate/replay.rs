//! Checks of a replay and its file.

use std::collections::HashSet;

use trafspec_wire::Protocol;

use super::damaged;
use super::packet::check_value;
use crate::limits;
use crate::program::{Cut, Destination, Generator, Layer, RateSpec, Replay, Traffic};
use crate::source::Problem;
use crate::units::Quantity;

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
    problems.extend(check_file(replay).and_then(|()| check_matches(replay)).err());
    problems
}

fn check_rewrite(layers: &[Layer]) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for layer in layers {
        let name = layer.header.name();
        let refuse = |message: String, help: &str| Problem::error(message).at(layer.span, "this header").help(help);
        let Some(protocol) = layer.protocol() else {
            return Err(refuse(format!("`{name}` cannot be found in a capture"), "rewrite only the built-in headers"));
        };
        if !seen.insert(protocol) {
            let help = "only the outermost can be rewritten; set all its fields in one";
            return Err(refuse(format!("`{name}` is rewritten twice"), help));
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

/// A rewrite that changed nothing would have the test judge other traffic than it asks for.
fn check_matches(replay: &Replay) -> Result<(), Problem> {
    let files = replay.replay_files()?;
    let is_found =
        |layer: &&Layer| files.iter().flat_map(|file| &file.stats.protocols).any(|&it| Some(it) == layer.protocol());
    match replay.rewrite.iter().chain(replay.reply_rewrite.iter().flatten()).find(|layer| !is_found(layer)) {
        Some(layer) => Err(Problem::error(format!("no frame of this capture has a `{}` header", layer.header.name()))
            .at(layer.span, "this would change nothing")
            .help("leave it out: a rewrite sets fields in headers that are there, and adds none")),
        None => Ok(()),
    }
}

fn check_file(replay: &Replay) -> Result<(), Problem> {
    let files = replay.replay_files()?;
    let stats = &files[0].stats;
    let file = replay.file.value.display();
    let (why, help) = match stats.anomalies.not_ethernet {
        _ if stats.period.frames > 0 => return Ok(()),
        Some((_, link)) => {
            (format!("link type {link} has no Ethernet form"), "replay a capture of Ethernet frames or IP packets")
        }
        None if stats.anomalies.cut > 0 => ("every frame is cut short".to_owned(), "write `cut = pad` to send them"),
        None if stats.anomalies.impossible_size > 0 => {
            ("every frame is under 14B or over 16KiB".to_owned(), "capture again, with segmentation offload off")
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
    let help = "a host with segmentation offload on captures such frames";
    count(anomalies.impossible_size, "frames under 14B or over 16KiB are left out", help);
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
    found.into_iter().map(warn).collect()
}
