//! From a trial as written to one that can be sent, refusing what physics refuses.

use std::collections::BTreeMap;
use std::sync::Arc;

use num_integer::Integer;

use super::addressing::address;
use super::flow::{Ordinal, lower_flow};
use super::replay::lower_replay;
use super::send_rate::traffic_of_sends;
use super::{Fragmentation, Peak, Sizes, Stream, StreamSpans, Trial};
use crate::limits;
use crate::program::{Generator, Order, Pace, Port, Program, RateSpec, Send, Traffic, TrialSpec};
use crate::source::{Problem, Span};
use crate::units::{BitRate, Exact, Quantity, Time, Unit};
use crate::validate::check_traffic;

impl Trial {
    /// `ports` are the program's, with what the lab replaces. A rate that reads a measure must have been set.
    pub fn new(program: &Program, ports: &[Port], spec: &TrialSpec) -> Result<Self, Vec<Problem>> {
        Self::sharing(program, &ports.into(), spec)
    }

    /// For many trials on the same ports, which are then not copied for each.
    pub(crate) fn sharing(program: &Program, ports: &Arc<[Port]>, spec: &TrialSpec) -> Result<Self, Vec<Problem>> {
        let traffic = traffic_of_sends(program, ports, spec)?;
        let sends: Vec<_> = spec.sends.iter().zip(traffic.iter().map(AsRef::as_ref)).collect();
        let (mut trial, mut problems) = Self::lowered(ports, &sends, spec.settle, spec.span);
        problems.extend(trial.overloads());
        (trial.actions, trial.watches) = (spec.actions.clone(), spec.watches.clone());
        trial.links = spec.links.clone();
        // A pattern may hold long lists, so the queries of one `listen` share it.
        let mut shared = BTreeMap::new();
        for query in &spec.listens {
            let Some(listen) = program.listens.get(query.listen.0) else { continue };
            let listen = shared.entry(query.listen).or_insert_with(|| Arc::new(listen.clone()));
            trial.listens.push((listen.clone(), query.clone()));
        }
        if problems.is_empty() { Ok(trial) } else { Err(problems) }
    }

    /// The streams that could be made, whatever load they put on their ports, and why the others could not.
    pub(super) fn lowered(
        ports: &Arc<[Port]>,
        sends: &[(&Send, &Traffic)],
        settle: Time,
        span: Span,
    ) -> (Self, Vec<Problem>) {
        let mut trial = Self {
            ports: ports.clone(),
            streams: Vec::new(),
            settle,
            actions: Vec::new(),
            watches: Vec::new(),
            links: Default::default(),
            listens: Vec::new(),
        };
        let streams: usize =
            sends.iter().map(|(_, traffic)| traffic.flow.as_ref().map_or(1, |flow| flow.steps.len())).sum();
        let is_split = |traffic: &Traffic| traffic.replay.as_ref().is_some_and(|replay| replay.split.is_some());
        let streams = streams + sends.iter().filter(|(_, traffic)| is_split(traffic)).count();
        if streams > limits::STREAMS {
            let message =
                format!("this trial has {streams} streams, counting each step of a flow; the limit is 65,535");
            return (
                trial,
                vec![Problem::error(message).at(span, "in this trial").help("split it into several trials")],
            );
        }
        let mut problems = Vec::new();
        let mut lowered: Vec<Vec<Stream>> = vec![Vec::new(); sends.len()];
        let is_fill = |traffic: &Traffic| matches!(traffic.rate.value, RateSpec::Fill(_));
        // A fill takes what the others leave, so it is lowered after them.
        let (fills, others): (Vec<_>, Vec<_>) =
            sends.iter().enumerate().partition(|(_, (_, traffic))| is_fill(traffic));
        let mut ordinal = Ordinal { number: 0, of: sends.iter().filter(|(_, t)| t.is_tcp_flow()).count() as u32 };
        let (mut filled, mut by_sender) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, &(send, traffic)) in others.into_iter().chain(fills) {
            if is_fill(traffic)
                && let Some(first) = filled.insert(traffic.from, traffic.rate.span)
            {
                problems.push(
                    Problem::error(format!("port `{}` has two streams that fill it", ports[traffic.from.0].name))
                        .at(traffic.rate.span, "the second")
                        .at(first, "the first")
                        .help("give one of them a rate of its own"),
                );
                continue;
            }
            let rivals = by_sender
                .get(&traffic.from)
                .into_iter()
                .flatten()
                .map(|&(send, step): &(usize, usize)| &lowered[send][step]);
            let streams = || match (&traffic.flow, &traffic.replay) {
                (Some(flow), _) => lower_flow(traffic, flow, send, ports, ordinal),
                (_, Some(replay)) => lower_replay(traffic, replay, send, ports, rivals),
                _ => lower(traffic, send, ports, rivals).map(|stream| vec![stream]),
            };
            let streams = check_traffic(traffic, ports).and_then(|()| streams().map_err(|problem| vec![problem]));
            ordinal.number += u32::from(traffic.is_tcp_flow());
            match streams {
                Ok(streams) => {
                    for (step, stream) in streams.iter().enumerate() {
                        by_sender.entry(stream.from).or_default().push((at, step));
                    }
                    lowered[at] = streams;
                }
                Err(found) => problems.extend(found),
            }
        }
        trial.streams = lowered.into_iter().flatten().collect();
        super::answer::choose_fields(&mut trial.streams);
        problems.extend(trial.excess_reflection());
        if settle.0.is_negative() || settle > limits::TRIAL_TIME {
            problems.push(Problem::error("`settle` must be between 0s and 30 days").at(span, "in this trial"));
        }
        (trial, problems)
    }

    pub(super) fn overloads(&self) -> Vec<Problem> {
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        self.streams.iter().for_each(|stream| by_port.entry(stream.from).or_default().push(stream));
        by_port.into_iter().filter_map(|(port, streams)| overload(self.port(port), &streams)).collect()
    }
}

fn share(rate: BitRate, port: &Port) -> Quantity {
    Quantity::new(rate.0 / port.speed.0, Unit::Ratio)
}

fn overload(port: &Port, streams: &[&Stream]) -> Option<Problem> {
    const SHOWN: usize = 6;
    let peak = Peak::load(streams.iter().copied());
    if peak.bit_rate() <= port.speed {
        return None;
    }
    let mut running: Vec<_> = streams.iter().filter(|s| s.start <= peak.at && peak.at < s.end()).collect();
    running.sort_by_cached_key(|stream| -stream.bit_rate().0);
    let mut terms: Vec<String> = running.iter().take(SHOWN).map(|stream| stream.bit_rate().to_string()).collect();
    if running.len() > SHOWN {
        terms.push(format!("{} more", running.len() - SHOWN));
    }
    let total = if terms.len() > 1 { format!("{} = {}", terms.join(" + "), peak.bit_rate()) } else { terms.concat() };
    let when = if peak.at == Time::ZERO { String::new() } else { format!(" at {}", peak.at) };
    let load = share(peak.bit_rate(), port);
    // A hair over the limit must not read as "100%".
    let load = if load.value < Exact::ratio(10_001, 10_000) { format!("{load:.9}") } else { load.to_string() };
    let way_out = match running.iter().any(|stream| stream.replay.is_some()) {
        true => "lower a rate or a replay's `speed`, or give the replay a `rate`",
        false => "lower a rate, or use `fill(100%)` for one stream",
    };
    let mut problem = Problem::error(format!("port `{}` is asked for {load} of its speed{when}", port.name))
        .help(format!("{total}, and the port sends {}; {way_out}", port.speed));
    for stream in running.into_iter().take(SHOWN) {
        if problem.labels.iter().all(|(span, _)| *span != stream.spans.rate) {
            let size = Quantity::new(stream.mean_size(), Unit::Size);
            let arithmetic = format!("{} * ({size} + 20B) * 8 = {}", stream.frame_rate(), stream.bit_rate());
            problem = problem.at(stream.spans.rate, format!("`{}`: {arithmetic}", stream.name));
        }
    }
    Some(problem)
}

/// With `order = shuffled`, how many indices a round visits.
pub(super) fn shuffle_round<'a>(traffic: &Traffic, generators: impl Iterator<Item = &'a Generator>) -> Option<u64> {
    let common = |common: u64, period: u64| (common / common.gcd(&period)).saturating_mul(period);
    let period = generators.filter_map(Generator::period).fold(1, common);
    let round = period.min(traffic.count.map_or(limits::FRAMES, |count| count.value));
    (traffic.order == Order::Shuffled && round > 1).then_some(round)
}

pub(super) fn lower<'a>(
    traffic: &Traffic,
    send: &Send,
    ports: &[Port],
    rivals: impl Iterator<Item = &'a Stream>,
) -> Result<Stream, Problem> {
    let mut stream = endless(traffic, send, ports, pace(traffic, send, &ports[traffic.from.0], rivals)?)?;
    stream.pace = stream.allow_for_fragments(stream.pace, Some(traffic.rate.value));
    stream.time_bursts(traffic, &ports[traffic.from.0])?;
    (stream.count, stream.window) = extent(&stream, traffic, send)?;
    stream.expect_answer(traffic);
    Ok(stream)
}

/// The stream without its count and window.
pub(super) fn endless(traffic: &Traffic, send: &Send, ports: &[Port], pace: Pace) -> Result<Stream, Problem> {
    let mut packet = traffic.packet.value.clone();
    let least = Generator::Constant(packet.default_size(traffic.signature) as u128);
    let mut sizes = traffic.size.as_ref().map_or(least, |size| size.value.clone());
    sizes.seed_from(&[&traffic.name, "size"]);
    packet.state_fixed_lengths();
    let sizes = Sizes::new(sizes);
    let fragmentation = Fragmentation::new(traffic, &mut packet, &sizes)?.map(Box::new);
    let reassemble = traffic.reassemble || fragmentation.is_some();
    if reassemble {
        packet.vary_ipv4_ids();
    }
    packet.seed_randoms(&traffic.name);
    packet.address_active_segments()?;
    let next_hop = address(&mut packet, traffic, ports)?;
    let mut arrives = traffic.arrives.as_ref().map(|arrives| arrives.value.clone());
    arrives.iter_mut().for_each(|arrives| arrives.seed_randoms(&traffic.name));
    let shuffle = shuffle_round(traffic, packet.generators());
    Ok(Stream {
        name: traffic.name.clone(),
        traffic: send.traffic,
        from: traffic.from,
        to: traffic.to.value.clone(),
        packet,
        next_hop,
        sizes,
        pace,
        start: send.after,
        count: 0,
        window: Time::ZERO,
        burst: traffic.burst.map_or(1, |burst| burst.value),
        burst_pace: None,
        bad_fcs: traffic.bad_fcs,
        payload: traffic.payload.clone(),
        signed: traffic.signature,
        shuffle,
        step: None,
        arrives,
        reassemble,
        fragmentation,
        answer: None,
        tagged: None,
        replay: None,
        parts: Vec::new(),
        spans: StreamSpans {
            name: traffic.span,
            to: traffic.to.span,
            packet: traffic.packet.span,
            size: traffic.size.as_ref().map_or(traffic.span, |size| size.span),
            rate: traffic.rate.span,
            burst: traffic.burst.map_or(traffic.span, |burst| burst.span),
            send: send.span,
        },
    })
}

pub(super) fn pace<'a>(
    traffic: &Traffic,
    send: &Send,
    port: &Port,
    rivals: impl Iterator<Item = &'a Stream>,
) -> Result<Pace, Problem> {
    Ok(match traffic.rate.value {
        RateSpec::Load(load) => Pace::Bits(port.speed * load),
        // These get their own pace later, once their frames are known.
        RateSpec::Captured(_) | RateSpec::BurstGap(_) => Pace::Bits(port.speed),
        RateSpec::Bits(rate) => Pace::Bits(rate),
        RateSpec::L2Bits(rate) => Pace::L2Bits(rate),
        RateSpec::Frames(rate) => Pace::Frames(rate),
        RateSpec::Fill(load) => {
            let end = send.after + send.duration.unwrap_or(limits::TRIAL_TIME);
            let taken =
                Peak::of(rivals.map(|s| (s.start.max(send.after), s.end().min(end), s.bit_rate().0))).bit_rate();
            let millibits = Exact::from(1000);
            let room = BitRate(((port.speed * load - taken).0 * millibits).floor() / millibits);
            if !room.0.is_positive() {
                return Err(Problem::error(format!("there is nothing left for `{}` to fill", traffic.name))
                    .at(traffic.rate.span, format!("up to {}", port.speed * load))
                    .help(format!(
                        "the other streams already take {taken}, {} of port `{}`; lower them or fill further",
                        share(taken, port),
                        port.name
                    )));
            }
            Pace::Bits(room)
        }
    })
}

/// The stream's count, and the time for which it is sent.
pub(super) fn extent(stream: &Stream, traffic: &Traffic, send: &Send) -> Result<(u64, Time), Problem> {
    let name = &stream.name;
    if send.after.0.is_negative() {
        return Err(Problem::error("`after` cannot be negative").at(send.span, "a trial's clock starts at 0"));
    }
    let timed = send.duration.map(|duration| (stream.frames_within(duration), duration));
    let counted = traffic.count.map(|count| (count.value, stream.slots(count.value)));
    let Some((count, window)) = timed.into_iter().chain(counted).min_by_key(|&(_, window)| window) else {
        return Err(Problem::error(format!("`{name}` would never stop"))
            .at(send.span, "no `for` here")
            .at(traffic.span, "and no `count` here")
            .help(format!("write `send {name} for 10s`, or give it a `count`")));
    };
    if count == 0 {
        return Err(Problem::error(format!("not one frame of `{name}` fits in {window}"))
            .at(send.span, "sends nothing")
            .at(traffic.rate.span, format!("one frame takes {}", stream.slots(1)))
            .help("send for longer, or raise the rate"));
    }
    if send.after + window > limits::TRIAL_TIME {
        return Err(Problem::error(format!("`{name}` would end after {}; the limit is 30 days", send.after + window))
            .at(send.span, "too long")
            .help("send for less time, or raise the rate"));
    }
    if count > limits::FRAMES {
        return Err(Problem::error(format!("`{name}` would send more than 2^48 frames, which is the limit"))
            .at(send.span, format!("{window} at {}", stream.pace.frame_rate(stream.sizes.mean())))
            .help("send for less time, or lower the rate"));
    }
    Ok((count, window))
}
