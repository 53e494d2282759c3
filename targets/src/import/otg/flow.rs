//! One OTG flow as a stream.

use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, MIN_FRAME, signature};

use super::node::{Node, Read};
use super::{Notes, Port};
use crate::common::hex;
use crate::common::otg_model::LEAST_GAP;
use crate::import::spec_text::{Defaults, Packet, decimal, show_time, stream_body};

pub(super) struct Flow {
    /// The lines between the stream's braces.
    pub body: String,
    /// What follows the stream's name in `send`.
    pub timing: String,
    pub endless: bool,
}

struct Sizes {
    text: String,
    least: usize,
    mean: f64,
    fixed: bool,
}

pub(super) fn read(node: &Node, from: &Port, to: &[&Port], notes: &mut Notes) -> Read<Flow> {
    notes.unknown(node, &["name", "tx_rx", "packet", "size", "rate", "duration", "metrics", "payload"]);
    let (kind, duration) = node.get("duration")?.chosen("continuous")?;
    let packets = duration.get("packets")?.whole(1, 1)?;
    let (count, seconds) = match kind {
        "continuous" => (None, None),
        "fixed_packets" => (Some(packets), None),
        "fixed_seconds" => (None, Some(duration.get("seconds")?.number(1.0)?)),
        "burst" => (Some(packets.saturating_mul(duration.get("bursts")?.whole(0, 0)?)).filter(|&it| it > 0), None),
        _ => {
            return Err(node
                .get("duration")?
                .wrong("one of `continuous`, `fixed_packets`, `fixed_seconds` and `burst`"));
        }
    };
    notes.unknown(&duration, &["packets", "seconds", "bursts", "gap", "delay", "inter_burst_gap"]);
    if duration.get("gap")?.whole(LEAST_GAP.into(), 0)? != u64::from(LEAST_GAP) {
        notes.add(&duration.get("gap")?, "is always 12 bytes here");
    }

    let mut packet = Packet::read(&node.get("packet")?, count, notes)?;
    let sizes = sizes(&node.get("size")?, MIN_FRAME.max(packet.header_len() + FCS_LEN), notes)?;
    let size = sizes.fixed.then_some(sizes.least);
    packet.mend_padded_checksum(sizes.least, count, &node.get("packet")?, notes);
    let defaults = Defaults { source_mac: from.mac, destination_mac: to.first().and_then(|port| port.mac), size };
    let wire_time = (sizes.mean + FRAME_OVERHEAD as f64) * 8.0 / from.speed;
    let (mut rate, slot) = rate(&node.get("rate")?, wire_time, from.speed, notes)?;
    let has_spaced_bursts = kind == "burst" && packets > 1 && slot > wire_time * 1.000_001;
    let burst_rate = has_spaced_bursts.then(|| rate.clone());
    if kind == "burst" {
        let least_gap = f64::from(LEAST_GAP) * 8.0 / from.speed;
        let idle = (time(&duration.get("inter_burst_gap")?, least_gap, from.speed)? - least_gap).max(0.0);
        rate = format!("{}pps", decimal(1.0 / (slot + idle / packets as f64)));
    }

    let names: Vec<&str> = to.iter().map(|port| port.name.as_str()).collect();
    let attributes = [
        ("from", Some(from.name.clone())),
        ("to", Some(if let [only] = names[..] { only.to_owned() } else { format!("any([{}])", names.join(", ")) })),
        ("packet", Some(packet.show(&defaults))),
        ("size", Some(sizes.text)),
        ("rate", Some(rate)),
        ("count", count.map(|count| count.to_string())),
        ("burst", (kind == "burst" && packets > 1).then(|| packets.to_string())),
        ("burst_rate", burst_rate),
        ("payload", payload(&node.get("payload")?, notes)?),
        ("signature", (sizes.least < packet.header_len() + FCS_LEN + signature::LEN).then(|| "false".to_owned())),
    ];
    let body = stream_body(attributes);

    let (delay, endless) = (time(&duration.get("delay")?, 0.0, from.speed)?, count.is_none() && seconds.is_none());
    let after = (delay > 0.0).then(|| format!(" after {}", show_time(delay)));
    let length =
        seconds.map(|seconds| format!(" for {}", show_time(seconds))).or(endless.then(|| " for duration".into()));
    if endless {
        notes.add(&node.get("duration")?, "has no end; here it lasts for the param `duration`");
    }
    Ok(Flow { body, timing: after.into_iter().chain(length).collect(), endless })
}

fn sizes(node: &Node, min_size: usize, notes: &mut Notes) -> Read<Sizes> {
    let mut raised = false;
    let mut fit = |size: u64| {
        raised |= size < min_size as u64;
        size.max(min_size as u64)
    };
    let (choice, member) = node.chosen("fixed")?;
    let (text, least, mean) = match choice {
        "fixed" => {
            let size = fit(member.whole(64, 1)?);
            (format!("{size}B"), size, size as f64)
        }
        "increment" => {
            let (given, step) = (member.get("start")?.whole(64, 1)?, member.get("step")?.whole(1, 1)?);
            let (start, end) = (fit(given), fit(member.get("end")?.whole(1518, given)?));
            let (count, by) =
                ((end - start) / step + 1, if step == 1 { String::new() } else { format!(", step = {step}") });
            (format!("inc({start}B, count = {count}{by})"), start, start as f64 + ((count - 1) * step) as f64 / 2.0)
        }
        "random" => {
            let given = member.get("min")?.whole(64, 1)?;
            let (min, max) = (fit(given), fit(member.get("max")?.whole(1518, given)?));
            notes.add(&member, "draws other sizes here");
            (format!("random({min}B, {max}B)"), min, (min + max) as f64 / 2.0)
        }
        "weight_pairs" => {
            let pairs: Vec<(u64, u64)> =
                weight_pairs(&member)?.into_iter().map(|(size, weight)| (fit(size), weight)).collect();
            notes.add(&member, "are evenly interleaved here, not drawn at random");
            let (sizes, weights): (Vec<_>, Vec<_>) =
                pairs.iter().map(|(size, weight)| (format!("{size}B"), weight.to_string())).unzip();
            let total = |of: fn(&(u64, u64)) -> f64| pairs.iter().map(of).sum::<f64>();
            let mean = total(|&(size, weight)| size as f64 * weight as f64) / total(|&(_, weight)| weight as f64);
            let least = pairs.iter().map(|&(size, _)| size).min().unwrap_or(0);
            (format!("mix([{}], [{}])", sizes.join(", "), weights.join(", ")), least, mean)
        }
        _ => return Err(node.wrong("one of `fixed`, `increment`, `random` and `weight_pairs`")),
    };
    if raised {
        notes.add(node, &format!("is raised to {min_size}B, the least for these headers"));
    }
    Ok(Sizes { text, least: least as usize, mean, fixed: choice == "fixed" })
}

/// Sizes with whole weights above 0.
fn weight_pairs(node: &Node) -> Read<Vec<(u64, u64)>> {
    let (choice, member) = node.chosen("predefined")?;
    if choice == "custom" {
        let pair = |pair: &Node| Ok((pair.get("size")?.whole(64, 1)?, pair.get("weight")?.number(1.0)?));
        let mut pairs = member.items()?.iter().map(pair).collect::<Read<Vec<_>>>()?;
        pairs.retain(|&(_, weight)| weight > 0.0);
        let total: f64 = pairs.iter().map(|&(_, weight)| weight).sum();
        let whole = total <= 65_536.0 && pairs.iter().all(|(_, weight)| weight.fract() == 0.0);
        let scaled = |weight: f64| if whole { weight } else { (weight / total * 10_000.0).round().max(1.0) } as u64;
        let pairs: Vec<_> = pairs.into_iter().map(|(size, weight)| (size, scaled(weight))).collect();
        return if pairs.is_empty() { Err(member.wrong("a list with a weight above 0")) } else { Ok(pairs) };
    }
    let sizes = match if member.is_set() { member.text()? } else { "imix" } {
        "imix" => return Ok(vec![(64, 7), (570, 4), (1518, 1)]),
        "ipsec_imix" => [90, 92, 594, 1418],
        "ipv6_imix" => [60, 496, 594, 1518],
        "standard_imix" => [58, 62, 594, 1518],
        "tcp_imix" => [90, 92, 594, 1518],
        _ => return Err(member.wrong("the name of a mix, such as `imix`")),
    };
    Ok(sizes.into_iter().zip([5867, 200, 2366, 1567]).collect())
}

/// As text, and as the seconds from frame to frame.
fn rate(node: &Node, wire_time: f64, speed: f64, notes: &mut Notes) -> Read<(String, f64)> {
    let (choice, member) = node.chosen("pps")?;
    let (unit, default, bits_each) = match choice {
        "pps" => ("pps", 1000.0, wire_time * speed),
        "percentage" => ("%", 100.0, speed / 100.0),
        "bps" => ("bps", 1e9, 1.0),
        "kbps" => ("kbps", 1e6, 1e3),
        "mbps" => ("Mbps", 1e3, 1e6),
        "gbps" => ("Gbps", 1.0, 1e9),
        _ => return Err(node.wrong("a rate, such as `pps` or `percentage`")),
    };
    let value = member.number(default)?;
    if value < 1e-12 || choice == "percentage" && value > 100.0 {
        return Err(member.wrong("above 0, and at most the port's speed"));
    }
    if unit.ends_with("bps") {
        notes.add(&member, "does not say its layer; it is taken as layer 1, and `l2(…)` would make it layer 2");
    }
    Ok((format!("{}{unit}", decimal(value)), wire_time * speed / (value * bits_each)))
}

fn payload(node: &Node, notes: &mut Notes) -> Read<Option<String>> {
    let pattern = match node.chosen("fixed")? {
        ("increment_byte", _) => return Ok(Some("incrementing".to_owned())),
        ("decrement_byte", _) => (0..=u8::MAX).rev().collect(),
        ("fixed", fixed) => {
            let given = fixed.get("pattern")?;
            let pattern = if given.is_set() { given.hex()? } else { Vec::new() };
            if pattern.iter().all(|&byte| byte == 0) {
                return Ok(None);
            }
            if fixed.get("repeat")?.is_false() {
                notes.add(&given, "is followed by zeros; here it repeats");
            }
            pattern
        }
        _ => {
            notes.add(node, "has no counterpart; zeros are sent");
            return Ok(None);
        }
    };
    Ok(Some(format!("\"{}\"", hex(&pattern))))
}

/// In seconds.
fn time(node: &Node, default: f64, speed: f64) -> Read<f64> {
    let (choice, member) = node.chosen("bytes")?;
    let unit = match choice {
        "bytes" => 8.0 / speed,
        "nanoseconds" => 1e-9,
        "microseconds" => 1e-6,
        _ => return Err(node.wrong("one of `bytes`, `nanoseconds` and `microseconds`")),
    };
    Ok(member.number(default / unit)? * unit)
}
