//! The entries that a trial asks of a connection table, over time.

use std::collections::HashMap;

use super::Connection;
use crate::program::{Dut, Generator, Side};
use crate::trial::{Peak, Stream, Trial};
use crate::units::{Exact, Time};

/// What a trial needs of a table that starts empty and refuses nothing.
pub struct Connections<'a> {
    holdings: Vec<Holding<'a>>,
    /// The number open, which runs straight from each of these points to the next.
    pub open: Vec<(Time, u64)>,
}

/// Entries that open at a steady rate, and later end at the same rate.
pub(crate) struct Holding<'a> {
    /// The stream, or the step of a flow, that opens them.
    opener: &'a Stream,
    rate: Exact,
    count: u64,
    opens: Time,
    /// When the first ends, if they do.
    ends: Option<Time>,
}

/// The entry of a flow's first conversation, on the trial's clock.
pub(crate) struct Life<'a> {
    pub opener: &'a Stream,
    pub ends: Option<Time>,
    /// If it ages out while the conversation goes on: the steps before and after the silence.
    pub cut: Option<[&'a Stream; 2]>,
}

impl Dut {
    pub fn aging(&self) -> Option<Time> {
        self.connections?.aging
    }
}

impl Trial {
    /// Each plain stream alone, and the steps of each flow together.
    pub fn by_send(&self) -> impl Iterator<Item = &[Stream]> {
        self.streams.chunk_by(|_, next| next.step.as_ref().is_some_and(|step| step.number > 0))
    }
}

/// A conversation needs a new entry after each silence as long as `aging`, and only some frames can get one.
pub(crate) fn lives(steps: &[Stream], aging: Option<Time>) -> Vec<Life<'_>> {
    let (mut lives, mut state) = (Vec::<Life<'_>>::new(), None::<Connection>);
    for (at, stream) in steps.iter().enumerate() {
        if let (Some(life), Some(_)) = (lives.last_mut(), state)
            && life.ends.is_some_and(|ends| ends <= stream.start)
        {
            (life.cut, state) = (Some([&steps[at - 1], stream]), None);
        }
        // Flags that vary are taken to include a SYN.
        let flags = stream.tcp_flags().and_then(Generator::constant).map(|flags| flags as u8);
        let backward = stream.step.as_ref().is_some_and(|step| step.side == Side::Server);
        state = match state {
            Some(state) => state.after(flags, backward),
            None if Connection::is_opened_by(flags) => {
                lives.push(Life { opener: stream, ends: None, cut: None });
                Some(Connection::default())
            }
            None => continue,
        };
        if let Some(life) = lives.last_mut() {
            life.ends = if state.is_some() { aging.map(|aging| stream.start + aging) } else { Some(stream.start) };
        }
    }
    lives
}

impl<'a> Holding<'a> {
    fn new(Life { opener, ends, .. }: Life<'a>, tuples: u64) -> Self {
        let (rate, opens) = (opener.frame_rate().0, opener.start);
        // A tuple that comes round while its entry lasts keeps that entry.
        let kept = ends.is_none_or(|ends| (ends - opens).0 * rate > tuples.into());
        let count = if kept { opener.count.min(tuples) } else { opener.count };
        let ends = ends.map(|ends| ends + Time(Exact::from(opener.count - count) / rate));
        Self { opener, rate, count, opens, ends }
    }

    /// From when, until when, and how many a second.
    fn ramp(&self, start: Time) -> (Time, Time, Exact) {
        (start, start + Time(Exact::from(self.count) / self.rate), self.rate)
    }

    pub fn opening(&self) -> (Time, Time, Exact) {
        self.ramp(self.opens)
    }

    fn ending(&self) -> Option<(Time, Time, Exact)> {
        self.ends.map(|ends| self.ramp(ends))
    }

    fn outlasts(&self, time: Time) -> bool {
        self.ending().is_none_or(|(_, gone, _)| gone > time)
    }
}

impl<'a> Connections<'a> {
    pub fn new(dut: &Dut, trial: &'a Trial) -> Self {
        let mut sends: Vec<_> = trial.by_send().filter(|steps| steps[0].to.copies() > 0).collect();
        sends.sort_by_key(|steps| steps[0].start);
        let (mut holdings, mut latest) = (Vec::<Holding<'_>>::new(), HashMap::<_, usize>::new());
        for steps in sends {
            let Some(tuple) = steps[0].tuple() else { continue };
            let ([src, dst, src_port, dst_port], tuples) = (tuple.fields, tuple.distinct());
            let keys = [tuple.fields, [dst, src, dst_port, src_port]].map(|key| (tuple.ip, tuple.transport, key));
            for holding in lives(steps, dut.aging()).into_iter().map(|life| Holding::new(life, tuples)) {
                // A plain stream on tuples that are open already, either way round, only keeps them open.
                let shared = latest.get(&keys[0]).filter(|_| steps[0].step.is_none()).map(|&at| &mut holdings[at]);
                match shared.filter(|earlier| earlier.outlasts(holding.opens) && earlier.count >= holding.count) {
                    Some(earlier) => earlier.ends = earlier.ends.zip(holding.ends).map(|(a, b)| a.max(b)),
                    None => {
                        latest.extend(keys.map(|key| (key, holdings.len())));
                        holdings.push(holding);
                    }
                }
            }
        }
        Self { open: curve(&holdings), holdings }
    }

    pub(crate) fn holdings(&self) -> &[Holding<'a>] {
        &self.holdings
    }

    /// The most that are open, and when that is first so.
    pub fn peak(&self) -> (Time, u64) {
        self.open.iter().copied().rev().max_by_key(|&(_, open)| open).unwrap_or((Time::ZERO, 0))
    }

    pub fn open_at(&self, time: Time) -> u64 {
        let next = self.open.partition_point(|&(at, _)| at <= time);
        match (next.checked_sub(1).map(|at| self.open[at]), self.open.get(next)) {
            (Some((from, low)), Some(&(until, high))) => {
                let [low, high] = [low, high].map(Exact::from);
                (low + (high - low) * ((time - from).0 / (until - from).0)).round().floor_u64()
            }
            (last, _) => last.map_or(0, |(_, open)| open),
        }
    }

    /// When so many are first open.
    pub fn reaches(&self, count: u64) -> Option<Time> {
        let pair = self.open.windows(2).find(|pair| pair[0].1 < count && count <= pair[1].1)?;
        let [(from, low), (until, high)] = [pair[0], pair[1]];
        Some(from + (until - from) * (Exact::from(count - low) / (high - low).into()))
    }

    /// Plain streams open their few tuples in a moment, which would hide the rate that lasts.
    fn of_flows(&self) -> impl Iterator<Item = &Holding<'a>> {
        self.holdings.iter().filter(|holding| holding.opener.step.is_some())
    }

    /// The most entries that flows open in a second.
    pub fn opening_rate(&self) -> Exact {
        Peak::of(self.of_flows().map(Holding::opening)).value
    }

    /// The most adds and deletes in a second, where a connection is one flow in each direction.
    pub fn flow_operations(&self) -> Exact {
        let ramps = self.of_flows().flat_map(|holding| holding.ending().into_iter().chain([holding.opening()]));
        Peak::of(ramps).value * 2.into()
    }
}

fn curve(holdings: &[Holding<'_>]) -> Vec<(Time, u64)> {
    let mut bends = Vec::new();
    for holding in holdings {
        let ending = holding.ending().map(|(from, until, rate)| (from, until, -rate));
        for (from, until, rate) in ending.into_iter().chain([holding.opening()]) {
            bends.extend([(from, rate), (until, -rate)]);
        }
    }
    bends.sort_unstable();
    let (mut points, mut now, mut level, mut slope) = (Vec::new(), Time::ZERO, Exact::ZERO, Exact::ZERO);
    for together in bends.chunk_by(|a, b| a.0 == b.0) {
        level += slope * (together[0].0 - now).0;
        (now, slope) = (together[0].0, slope + together.iter().map(|&(_, change)| change).sum());
        points.push((now, level.round().floor_u64()));
    }
    points
}
