//! A measure's traffic, from which trials are made at whatever rates its procedure asks for.

mod holding;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Peak, Stream, Trial};
use crate::program::{
    Destination, Direction, Measure, Pace, Port, PortId, Preparation, Procedure, Program, RateSpec, Send, Traffic,
    TrafficId,
};
use crate::source::{Problem, Spanned};
use crate::units::{BitRate, Exact, FrameRate, Time};

/// One way of one port.
type Link = (PortId, Direction);

pub struct MeasureTraffic<'a> {
    program: &'a Program,
    ports: Arc<[Port]>,
    measure: &'a Measure,
    /// In the order of `Measure::traffic`. Rates are given in this order, in frames, or conversations, a second.
    pub members: Vec<MeasuredStream>,
    /// Bits a second that the background takes.
    background: BTreeMap<Link, Exact>,
}

pub struct MeasuredStream {
    pub id: TrafficId,
    /// With the measure's size.
    traffic: Traffic,
    /// The rate that the spec gave it.
    pub written: Exact,
    /// In bytes.
    pub mean_size: Exact,
    /// At layer 1, on its sending ports.
    pub bits_per_frame: Exact,
    /// How many frames, or conversations, it takes to send all its values. `None` if some are `random`.
    pub cycle: Option<u64>,
    /// Bits that one frame puts on each link.
    costs: BTreeMap<Link, Exact>,
    /// With varying sizes, a bit rate spaces frames otherwise than a frame rate does.
    paced_by_bits: bool,
    tuples: u64,
}

/// The links that a stream loads, and its share on each.
fn links(stream: &Stream) -> impl Iterator<Item = (Link, Exact)> {
    let share = if let Destination::Any(ports) = &stream.to { Exact::ONE / ports.len().into() } else { Exact::ONE };
    let out = stream.to.ports().iter().map(move |&port| ((port, Direction::Rx), share));
    std::iter::once(((stream.from, Direction::Tx), Exact::ONE)).chain(out)
}

impl<'a> MeasureTraffic<'a> {
    pub fn new(program: &'a Program, ports: &[Port], measure: &'a Measure) -> Result<Self, Vec<Problem>> {
        Self::sharing(program, ports.into(), measure)
    }

    pub(crate) fn sharing(
        program: &'a Program,
        ports: Arc<[Port]>,
        measure: &'a Measure,
    ) -> Result<Self, Vec<Problem>> {
        let mut measure_traffic = Self { program, ports, measure, members: Vec::new(), background: BTreeMap::new() };
        let resized = |&id| {
            let traffic = program.traffic(id);
            Traffic { size: measure.size.clone().or_else(|| traffic.size.clone()), count: None, ..traffic.clone() }
        };
        let traffic: Vec<Traffic> = measure.traffic.iter().map(resized).collect();
        // Only the proportions of the written rates matter, so even the slowest must get a frame in.
        let long = measure.duration().max(Time::millis(3_600_000));
        let sends = measure
            .traffic
            .iter()
            .zip(&traffic)
            .map(|(&id, t)| (measure_traffic.send(id, measure.warmup, Some(long)), t.clone()));
        let written = measure_traffic.assemble(sends.collect(), long)?;

        let mut by_traffic: BTreeMap<TrafficId, Vec<&Stream>> = BTreeMap::new();
        written.streams.iter().for_each(|stream| by_traffic.entry(stream.traffic).or_default().push(stream));
        let mut background: BTreeMap<Link, Vec<_>> = BTreeMap::new();
        for stream in measure.background.iter().filter_map(|id| by_traffic.get(id)).flatten() {
            for (link, share) in links(stream) {
                let span = (stream.start.max(measure.warmup), stream.end(), stream.bit_rate().0 * share);
                background.entry(link).or_default().push(span);
            }
        }
        measure_traffic.background =
            background.into_iter().map(|(link, spans)| (link, Peak::of(spans).value)).collect();
        let members = measure.traffic.iter().zip(traffic);
        measure_traffic.members =
            members.map(|(&id, traffic)| MeasuredStream::new(id, traffic, &by_traffic[&id])).collect();
        Ok(measure_traffic)
    }

    /// That the procedure's first trials can be sent.
    pub(crate) fn check(&self) -> Result<(), Vec<Problem>> {
        let overloads = self.assemble(Vec::new(), self.measure.duration())?.overloads();
        if !overloads.is_empty() {
            return Err(overloads);
        }
        if self.measure.procedure == Procedure::ConnectionCapacity {
            return self.holding_trial(self.most_connections(), None).map(drop);
        }
        let rates = self.first_rates();
        if !rates[0].is_positive() {
            let name = &self.members[0].traffic.name;
            return Err(vec![
                Problem::error(format!("there is no room on its port to search for the rate of `{name}`"))
                    .at(self.measure.span, "the background and later classes run at their own rates")
                    .help("lower those rates, or send each from a port of its own"),
            ]);
        }
        let trial = self.trial(&rates)?;
        let sent: BTreeSet<TrafficId> = trial.streams.iter().map(|stream| stream.traffic).collect();
        if let Some(idle) = self.members.iter().find(|member| !sent.contains(&member.id)) {
            let message = format!("not one frame of `{}` fits in {}", idle.traffic.name, self.measure.duration());
            return Err(vec![
                Problem::error(message).at(self.measure.span, "in this measure").help("raise `duration`"),
            ]);
        }
        let overloads = trial.overloads();
        self.preparations().try_for_each(|trial| trial.map(drop))?;
        self.tagged_trial(&rates)?;
        if overloads.is_empty() { Ok(()) } else { Err(overloads) }
    }

    pub fn declared_rates(&self) -> Vec<Exact> {
        self.members.iter().map(|member| member.written).collect()
    }

    /// The heaviest rates that the procedure may ask for first.
    pub fn first_rates(&self) -> Vec<Exact> {
        match self.measure.procedure {
            Procedure::ClassThroughput { .. } => {
                let mut rates = self.declared_rates();
                rates[0] = self.room_for(0, &rates);
                rates
            }
            Procedure::ConnectionCapacity => self.declared_rates(),
            _ => self.scaled_to_line_rate(&self.declared_rates(), false),
        }
    }

    /// These rates, scaled until a sending port is full, or with `either_way` any port.
    pub fn scaled_to_line_rate(&self, rates: &[Exact], either_way: bool) -> Vec<Exact> {
        let factor = self.headroom(&[], rates, either_way);
        rates.iter().map(|&rate| rate * factor).collect()
    }

    /// The most that one member could send while the others keep these rates.
    pub fn room_for(&self, member: usize, rates: &[Exact]) -> Exact {
        let (mut others, mut alone) = (rates.to_vec(), vec![Exact::ZERO; rates.len()]);
        (others[member], alone[member]) = (Exact::ZERO, Exact::ONE);
        self.headroom(&others, &alone, false)
    }

    /// The share of the busiest sending port that these rates take.
    pub fn load(&self, rates: &[Exact]) -> Exact {
        let sending = self.loads(rates).into_iter().filter(|((_, way), _)| *way == Direction::Tx);
        sending.map(|((port, _), bits)| bits / self.ports[port.0].speed.0).max().unwrap_or_default()
    }

    /// The share of its busiest sending port that one member takes at this rate.
    pub fn load_of(&self, member: usize, rate: Exact) -> Exact {
        let sending = self.members[member].costs.iter().filter(|((_, way), _)| *way == Direction::Tx);
        sending.map(|((port, _), &bits)| bits * rate / self.ports[port.0].speed.0).max().unwrap_or_default()
    }

    /// Whether a member sends at least one frame in a trial at this rate.
    pub fn sends_a_frame(&self, member: usize, rate: Exact) -> bool {
        self.members[member].fits_a_frame(rate, self.measure.duration())
    }

    fn loads(&self, rates: &[Exact]) -> BTreeMap<Link, Exact> {
        let mut loads = BTreeMap::new();
        for (member, &rate) in self.members.iter().zip(rates).filter(|(_, rate)| rate.is_positive()) {
            member.costs.iter().for_each(|(&link, &bits)| *loads.entry(link).or_default() += bits * rate);
        }
        loads
    }

    fn headroom(&self, fixed: &[Exact], scaled: &[Exact], either_way: bool) -> Exact {
        let fixed = self.loads(fixed);
        let counted = self.loads(scaled).into_iter().filter(|((_, way), _)| either_way || *way == Direction::Tx);
        let factors = counted.map(|(link, bits)| {
            let taken: Exact =
                [&fixed, &self.background].into_iter().filter_map(|loads| loads.get(&link)).copied().sum();
            (self.ports[link.0.0].speed.0 - taken) / bits
        });
        factors.min().unwrap_or_default().max(Exact::ZERO)
    }

    fn send(&self, traffic: TrafficId, after: Time, duration: Option<Time>) -> Send {
        Send { traffic, after, duration, span: self.measure.span }
    }

    /// These sends, and the background for `duration` after its warm-up.
    fn assemble(&self, mut sends: Vec<(Send, Traffic)>, duration: Time) -> Result<Trial, Vec<Problem>> {
        let whole = Some(self.measure.warmup + duration);
        let background = self.measure.background.iter();
        sends.extend(background.map(|&id| (self.send(id, Time::ZERO, whole), self.program.traffic(id).clone())));
        // A procedure decides how long its traffic runs, so a replay loops for that long.
        let replays = sends.iter_mut().flat_map(|(_, traffic)| &mut traffic.replay);
        replays.for_each(|replay| replay.loops.value = crate::limits::FRAMES);
        self.lower(&sends)
    }

    fn lower(&self, sends: &[(Send, Traffic)]) -> Result<Trial, Vec<Problem>> {
        let sends: Vec<_> = sends.iter().map(|(send, traffic)| (send, traffic)).collect();
        let (trial, problems) = Trial::lowered(&self.ports, &sends, self.measure.settle(), self.measure.span);
        if problems.is_empty() { Ok(trial) } else { Err(problems) }
    }

    fn timed_sends(&self, rates: &[Exact], duration: Time) -> Vec<(Send, Traffic)> {
        let sent = self.members.iter().zip(rates).filter(|&(member, &rate)| member.fits_a_frame(rate, duration));
        sent.map(|(member, &rate)| (self.send(member.id, self.measure.warmup, Some(duration)), member.at(rate)))
            .collect()
    }

    /// A trial of the measure's duration. A member too slow to send a frame in it is left out.
    pub fn trial(&self, rates: &[Exact]) -> Result<Trial, Vec<Problem>> {
        self.trial_lasting(rates, self.measure.duration())
    }

    pub fn trial_lasting(&self, rates: &[Exact], duration: Time) -> Result<Trial, Vec<Problem>> {
        self.assemble(self.timed_sends(rates, duration), duration)
    }

    /// A trial of the measure's duration, with the two frames at the halfway point tagged (RFC 2544 26.2).
    pub fn tagged_trial(&self, rates: &[Exact]) -> Result<Trial, Vec<Problem>> {
        let tagged = if let Procedure::Latency { tagged, .. } = &self.measure.procedure { &tagged[..] } else { &[] };
        let mut sends = self.timed_sends(rates, self.measure.duration());
        let halfway = self.measure.warmup + self.measure.duration() * Exact::ratio(1, 2);
        // These two frames come on top of the load, and may push the frames after them back by two slots.
        for (&id, &rate) in tagged.iter().zip(rates).filter(|(_, rate)| rate.is_positive()) {
            let traffic = self.program.traffic(id);
            let pair = Traffic {
                size: self.measure.size.clone().or_else(|| traffic.size.clone()),
                rate: Spanned { value: RateSpec::Frames(FrameRate(rate)), ..traffic.rate },
                count: Some(Spanned { value: 2, span: traffic.span }),
                ..traffic.clone()
            };
            sends.push((self.send(id, halfway, None), pair));
        }
        let mut trial = self.assemble(sends, self.measure.duration())?;
        for stream in &mut trial.streams {
            stream.tagged = Some(if tagged.contains(&stream.traffic) { 0 } else { stream.count / 2 });
        }
        Ok(trial)
    }

    /// A trial of so many frames of each member, evenly spaced at these rates.
    pub fn counted_trial(&self, rates: &[Exact], counts: &[u64]) -> Result<Trial, Vec<Problem>> {
        let (mut sends, mut longest) = (Vec::new(), Time::ZERO);
        for ((member, &rate), &count) in self.members.iter().zip(rates).zip(counts).filter(|(_, count)| **count > 0) {
            let count_at = Some(Spanned { value: count, span: self.measure.span });
            let traffic = Traffic { count: count_at, burst: None, burst_rate: None, ..member.at(rate) };
            sends.push((self.send(member.id, self.measure.warmup, None), traffic));
            longest = longest.max(Time(Exact::from(count) / rate));
        }
        // The background needs time for a frame of its own, however short the burst.
        self.assemble(sends, if self.measure.background.is_empty() { longest } else { self.measure.duration() })
    }

    /// The trial for each piece of traffic in `before`.
    pub fn preparations(&self) -> impl Iterator<Item = Result<Trial, Vec<Problem>>> {
        self.measure.before.iter().filter_map(|before| match before {
            Preparation::Send(id) => Some(self.preparation(*id)),
            Preparation::Do(_) => None,
        })
    }

    pub fn preparation(&self, id: TrafficId) -> Result<Trial, Vec<Problem>> {
        let traffic = self.program.traffic(id);
        if traffic.count.is_none() && traffic.replay.is_none() {
            let problem = Problem::error(format!("`{}` needs a `count` to be sent in `before`", traffic.name));
            return Err(vec![problem.at(traffic.span, "this would never stop").help("add one, such as `count = 10`")]);
        }
        let trial = self.lower(&[(self.send(id, Time::ZERO, None), traffic.clone())])?;
        let overloads = trial.overloads();
        if overloads.is_empty() { Ok(trial) } else { Err(overloads) }
    }
}

impl MeasuredStream {
    fn new(id: TrafficId, traffic: Traffic, streams: &[&Stream]) -> Self {
        let first = streams[0];
        let (written, mut costs) = (first.frame_rate().0, BTreeMap::new());
        for stream in streams {
            links(stream)
                .for_each(|(link, share)| *costs.entry(link).or_default() += stream.bit_rate().0 * share / written);
        }
        Self {
            id,
            traffic,
            written,
            mean_size: first.mean_size(),
            bits_per_frame: streams.iter().map(|stream| stream.bit_rate().0 / written).sum(),
            cycle: streams.iter().try_fold(1, |longest, stream| Some(stream.cycle()?.max(longest))),
            costs,
            tuples: first.tuple().map_or(1, |tuple| tuple.distinct()),
            paced_by_bits: !matches!(first.pace, Pace::Frames(_)),
        }
    }

    fn at(&self, rate: Exact) -> Traffic {
        let value = match self.paced_by_bits {
            true => RateSpec::Bits(BitRate(rate * self.bits_per_frame)),
            false => RateSpec::Frames(FrameRate(rate)),
        };
        Traffic { rate: Spanned { value, ..self.traffic.rate }, ..self.traffic.clone() }
    }

    fn fits_a_frame(&self, rate: Exact, duration: Time) -> bool {
        let largest = self.traffic.size.as_ref().and_then(|size| size.value.bounds()).filter(|_| self.paced_by_bits);
        let slots =
            largest.map_or(Exact::ONE, |(_, size)| Exact::whole(size as i128 + 20) * 8.into() / self.bits_per_frame);
        rate * duration.0 >= slots
    }
}
