//! Checks of one stream, whatever trial sends it.

use trafspec_wire::{FCS_LEN, MAX_FRAME, MIN_FRAME, signature};

use super::damaged;
use super::packet::{check_arrives, check_generator, check_packet};
use crate::limits;
use crate::program::{Destination, Generator, Payload, Port, RateSpec, Traffic};
use crate::source::{Problem, Spanned};
use crate::units::{Exact, Quantity, Unit};

pub(crate) fn check_traffic(traffic: &Traffic, ports: &[Port]) -> Result<(), Vec<Problem>> {
    let mut problems = check_packet(&traffic.packet);
    if problems.is_empty() {
        problems.extend(check_size(traffic).err());
    }
    problems.extend(traffic.flow.iter().flat_map(|flow| super::flow::check(traffic, flow)));
    problems.extend(traffic.replay.iter().flat_map(|replay| super::replay::check(traffic, replay)));
    problems.extend(traffic.arrives.iter().flat_map(check_arrives));
    problems.extend(
        [check_ports(traffic, ports), check_rate(traffic, traffic.rate), check_bursts(traffic), check_errors(traffic)]
            .into_iter()
            .filter_map(Result::err),
    );
    problems.extend(super::fragment::check(traffic).err());
    problems.extend(super::ending::check(traffic).err());
    match &traffic.answer {
        Some(answer) => problems.extend(super::answer::check(traffic, answer).err()),
        None => problems.extend(check_reassemble(traffic).err()),
    }
    for (name, frames) in [("count", traffic.count), ("burst", traffic.burst)] {
        if let Some(frames) = frames.filter(|frames| !(1..=limits::FRAMES).contains(&frames.value)) {
            let message = format!("`{name}` must be between 1 and the limit of 2^48 frames");
            problems
                .push(Problem::error(message).at(frames.span, format!("this is {}", Quantity::number(frames.value))));
        }
    }
    if traffic.payload == Payload::Repeat(Vec::new()) {
        let problem = Problem::error("the payload's pattern is empty").at(traffic.span, "in this stream");
        problems.push(problem.help("give at least one byte, such as \"a5\""));
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn check_ports(traffic: &Traffic, ports: &[Port]) -> Result<(), Problem> {
    let mut to = traffic.to.value.ports().to_vec();
    if to.iter().chain([&traffic.from]).any(|port| port.0 >= ports.len()) {
        return Err(damaged("a stream uses a port that does not exist"));
    }
    if to.is_empty() && traffic.to.value != Destination::None {
        return Err(Problem::error("`to` names no port")
            .at(traffic.to.span, "empty")
            .help("write `to = none` if the device must drop these frames"));
    }
    to.sort_unstable();
    match to.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Problem::error(format!("`to` names port `{}` twice", ports[pair[0].0].name))
            .at(traffic.to.span, "here")
            .help("name each port once")),
        None => Ok(()),
    }
}

fn check_reassemble(traffic: &Traffic) -> Result<(), Problem> {
    if !traffic.reassemble {
        return Ok(());
    }
    if traffic.flow.is_some() || traffic.replay.is_some() {
        return Err(damaged("only a stream can be reassembled"));
    }
    if !traffic.signature {
        return Err(Problem::error("`reassemble` needs a signature, by which the reassembled frame is known")
            .at(traffic.span, "in this stream")
            .help("remove `signature = false`"));
    }
    if traffic.packet.value.names_fragments() {
        return Err(Problem::error("`reassemble` cannot be used on a stream that sends fragments itself")
            .at(traffic.packet.span, "this sets `mf`, `offset` or an extension header")
            .help("send whole packets, and let the device fragment them"));
    }
    Ok(())
}

fn check_rate(traffic: &Traffic, written: Spanned<RateSpec>) -> Result<(), Problem> {
    let (rate, is_share) = match written.value {
        RateSpec::Load(share) | RateSpec::Fill(share) => (share, true),
        RateSpec::Bits(rate) | RateSpec::L2Bits(rate) => (rate.0, false),
        RateSpec::Frames(rate) => (rate.0, false),
        RateSpec::Captured(_) if traffic.replay.is_none() => {
            return Err(damaged("only a replay has a timing of its own"));
        }
        RateSpec::Captured(speed) => (speed, false),
        RateSpec::BurstGap(gap) if gap.0.is_negative() || gap > limits::TRIAL_TIME => {
            return Err(Problem::error("`burst_gap` must be between 0s and 30 days").at(written.span, "here"));
        }
        RateSpec::BurstGap(_) => return Ok(()),
    };
    if !rate.is_positive() {
        return Err(Problem::error("a rate must be more than 0")
            .at(written.span, "this would send nothing")
            .help("to leave a stream out, drop it from `send`"));
    }
    if is_share && rate > Exact::ONE {
        return Err(Problem::error(format!("a port cannot send at {} of its speed", Quantity::new(rate, Unit::Ratio)))
            .at(written.span, "more than 100%")
            .help("to overload the device, send from several ports to one"));
    }
    Ok(())
}

fn check_bursts(traffic: &Traffic) -> Result<(), Problem> {
    let gap = matches!(traffic.rate.value, RateSpec::BurstGap(_)).then_some(("burst_gap", traffic.rate.span));
    let Some((name, span)) = traffic.burst_rate.map(|rate| ("burst_rate", rate.span)).or(gap) else { return Ok(()) };
    if traffic.burst.is_none() {
        return Err(Problem::error(format!("`{name}` needs a `burst`"))
            .at(span, "this stream has no bursts")
            .help("say how many frames a burst has, as in `burst = 100`"));
    }
    match traffic.burst_rate {
        Some(Spanned { value: RateSpec::Fill(_) | RateSpec::Captured(_) | RateSpec::BurstGap(_), span }) => {
            Err(Problem::error("`burst_rate` must be a ratio of the port's speed, a bit rate or a frame rate")
                .at(span, "here")
                .help("write one such as `50%`"))
        }
        Some(rate) => check_rate(traffic, rate),
        None => Ok(()),
    }
}

fn check_errors(traffic: &Traffic) -> Result<(), Problem> {
    if (traffic.bad_fcs || traffic.runt) && (traffic.flow.is_some() || traffic.replay.is_some()) {
        return Err(damaged("only a stream can have errored frames"));
    }
    Ok(())
}

pub(crate) fn check_size(traffic: &Traffic) -> Result<(), Problem> {
    let packet = &traffic.packet.value;
    let least_size = |signed| if traffic.runt { packet.unpadded_size(signed) } else { packet.least_size(signed) };
    let least = least_size(traffic.signature);
    let too_large = |size: u128, span| {
        Problem::error(format!("a frame of {size}B is over the limit of 16KiB"))
            .at(span, "too large")
            .help("use at most 16384B")
    };
    if least > MAX_FRAME {
        return Err(too_large(least as u128, traffic.packet.span));
    }
    super::packet::check_snap_length(packet, traffic.size.as_ref(), traffic.signature)?;
    let Some(size) = &traffic.size else { return Ok(()) };
    if matches!(size.value, Generator::BadChecksum | Generator::Masked { .. } | Generator::Sequence { .. }) {
        return Err(Problem::error("this is not a size").at(size.span, "here").help("write a size such as 64B"));
    }
    check_generator(&size.value, size.span)?;
    let (smallest, largest) = size.value.bounds().unwrap_or_default();
    if largest > MAX_FRAME as u128 {
        return Err(too_large(largest, size.span));
    }
    if smallest >= least as u128 {
        return Ok(());
    }
    let why = if least == MIN_FRAME && !traffic.runt {
        "Ethernet's smallest frame is 64B, counting its 4B FCS".to_owned()
    } else {
        let headers: Vec<_> = packet.layers.iter().map(|l| format!("{} {}B", l.header.name(), l.size())).collect();
        let signature = if traffic.signature { format!(" + signature {}B", signature::LEN) } else { String::new() };
        let rest = packet.unpadded_size(traffic.signature) - packet.header_len() - FCS_LEN;
        let trailer = match rest - if traffic.signature { signature::LEN } else { 0 } {
            0 => String::new(),
            bytes => format!(" + trailer and whole words {bytes}B"),
        };
        format!("{}{signature}{trailer} + FCS {FCS_LEN}B = {least}B", headers.join(" + "))
    };
    let unsigned = if smallest >= least_size(false) as u128 && traffic.flow.is_none() {
        ", or `signature = false`"
    } else if smallest < MIN_FRAME as u128 && !traffic.runt && traffic.flow.is_none() {
        ", or `runt = true` to send a shorter one on purpose"
    } else {
        ""
    };
    Err(Problem::error(format!("a frame of `{}` needs at least {least}B, not {smallest}B", traffic.name))
        .at(size.span, "too small")
        .help(format!("{why}; write `size = {least}B`{unsigned}")))
}
