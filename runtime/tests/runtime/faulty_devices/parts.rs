//! Draws selectors and results for each spec, and holds them to a model of their own.
//!
//! The model reads each field from the bytes that were sent, and each time from the schedule's departures. It shares
//! nothing with the product's arithmetic on indices.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use trafspec_ir::program::{PortId, scramble};
use trafspec_ir::units::Exact;
use trafspec_runtime::judge::{Check, Verdict};

use super::device::{Delivery, Device};
use super::spec::{B, C, Kind, Spec, Stack, To, Traffic};
use super::{Random, verify};
use crate::support::{FakeDevice, Frame, compile, first_trial, frames, run_on};

const CRITERIA_FOR_EACH_TRAFFIC: usize = 8;
/// This stands for an outage that never ended.
const ENDLESS: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    SourcePort,
    Dscp,
    Length,
}

impl Field {
    /// Returns its name in a spec and where its two bytes start, if this traffic has it.
    fn find(self, traffic: &Traffic) -> Option<(&'static str, usize)> {
        let (_, inner) = traffic.ip_starts()?;
        match (self, traffic.stack) {
            (Self::SourcePort, Stack::Udp | Stack::Tagged) => Some(("udp.src", inner + 20)),
            (Self::SourcePort, Stack::Tcp) => Some(("tcp.src", inner + 20)),
            (Self::SourcePort, Stack::Ipv6) => Some(("udp.src", inner + 40)),
            (Self::SourcePort, Stack::Tunnel) => Some(("udp[1].src", inner + 20)),
            (Self::Dscp, Stack::Udp | Stack::Tcp | Stack::Tagged) => Some(("ipv4.dscp", inner)),
            (Self::Length, Stack::Ipv6) => Some(("ipv6.length", inner + 4)),
            (Self::Length, Stack::Tunnel) => Some(("ipv4[1].length", inner + 2)),
            (Self::Length, _) => Some(("ipv4.length", inner + 2)),
            _ => None,
        }
    }

    fn read(self, traffic: &Traffic, frame: &Frame) -> u16 {
        let (_, at) = self.find(traffic).unwrap();
        let word = u16::from_be_bytes([frame.bytes[at], frame.bytes[at + 1]]);
        if self == Self::Dscp { word >> 2 & 63 } else { word }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Asked {
    Received,
    Lost,
    Duplicates,
    Reordered,
    Misdirected,
    Corrupted,
    GreatestLatency,
    LongestOutage,
    FirstArrival,
    LastArrival,
    Ports,
    Distinct(Field),
}

impl Asked {
    fn is_time(self) -> bool {
        matches!(self, Self::GreatestLatency | Self::LongestOutage | Self::FirstArrival | Self::LastArrival)
    }
}

#[derive(Clone, Debug)]
struct Criterion {
    traffic: usize,
    during: Option<(u64, u64)>,
    /// The field must have one of these values.
    sent_with: Option<(Field, Vec<u16>)>,
    is_of_ef: bool,
    /// Only frames count that arrive with the TTL that they were sent with.
    keeps_ttl: bool,
    each: Option<Field>,
    step: Option<usize>,
    at: Option<PortId>,
    asked: Asked,
    is_upper_limit: bool,
    bound: u64,
}

impl Criterion {
    /// `sent` are the frames of its traffic, one of which it is sure to select.
    fn draw(random: &mut Random, spec: &Spec, number: usize, sent: &[&Frame]) -> Self {
        use Asked::*;
        let traffic = &spec.traffic[number];
        let chosen = random.pick(sent);
        let (_, step) = spec.origin(chosen);
        let field = |random: &mut Random| {
            let field = random.pick(&[Field::SourcePort, Field::Dscp, Field::Length]);
            field.find(traffic).map(|_| field)
        };
        let sent_field = |random: &mut Random| field(random).filter(|_| traffic.kind != Kind::Replay);

        let mut choices = vec![Misdirected];
        if traffic.to != To::None {
            choices.extend([Received, Lost, Duplicates, Corrupted, LongestOutage, LongestOutage, Ports]);
            choices.extend(field(random).map(Distinct));
            // Nothing can show which of several identical frames an arrival is.
            if !traffic.has_identical_frames {
                choices.extend([Reordered, GreatestLatency, FirstArrival, LastArrival]);
            }
        }
        let asked = random.pick(&choices);
        let needs_sent = matches!(asked, Lost | LongestOutage);
        let due = due(chosen);
        let during =
            (due.saturating_sub(random.below(4) as u64 * 1_000_000), due + 1 + random.below(20_000_000) as u64);
        let may_match_ttl = traffic.stack == Stack::Udp && traffic.kind != Kind::Replay && traffic.to != To::None;
        let may_name_port = traffic.to == To::Both || (traffic.to == To::Any && !needs_sent);
        let mut criterion = Self {
            traffic: number,
            during: random.one_in(2).then_some(during),
            sent_with: sent_field(random).filter(|_| random.one_in(3)).map(|field| {
                (field, [chosen, random.pick(sent), random.pick(sent)].map(|frame| field.read(traffic, frame)).into())
            }),
            is_of_ef: traffic.has_classes && Field::Dscp.read(traffic, chosen) == 46 && random.one_in(2),
            keeps_ttl: may_match_ttl && !needs_sent && !traffic.has_identical_frames && random.one_in(3),
            each: sent_field(random).filter(|_| random.one_in(2)),
            step: (traffic.is_flow() && random.one_in(3)).then_some(step),
            at: (may_name_port && random.one_in(2)).then(|| random.pick(&[B, C])),
            asked,
            is_upper_limit: random.one_in(2) || asked == LongestOutage,
            bound: match asked {
                GreatestLatency => spec.latency + 10_000,
                LongestOutage => random.pick(&[0, 500_000, 1_500_000, 3_500_000, 15_000_000, 100_000_000]),
                FirstArrival | LastArrival => random.below(15_000_000) as u64,
                _ => random.below(4) as u64,
            },
        };
        // A pattern starts at the outermost header of its kind, which in a tunnel is not the one that varies.
        if traffic.stack == Stack::Tunnel {
            criterion.sent_with = None;
        }
        criterion
    }

    /// Returns the result as a spec writes it, with its selectors in a drawn order.
    fn result(&self, random: &mut Random, traffic: &Traffic) -> String {
        let name = |field: Field| field.find(traffic).unwrap().0;
        let mut selectors = Vec::new();
        selectors.extend(self.during.map(|(from, to)| format!(".during({from}ns, {to}ns)")));
        selectors.extend(self.sent_with.as_ref().map(|(field, values)| {
            let (header, field) = name(*field).split_once('.').unwrap();
            format!(".where({header}({field} = {values:?}))")
        }));
        selectors.extend(self.is_of_ef.then(|| ".class(ef)".to_owned()));
        selectors.extend(self.keeps_ttl.then(|| ".arrived(ipv4(ttl = 64))".to_owned()));
        selectors.extend(self.each.map(|field| format!(".each({})", name(field))));
        selectors.extend(self.step.map(|step| format!(".step({})", step + 1)));
        selectors.extend(self.at.map(|port| format!(".at({})", ["a", "b", "c"][port.0])));
        let mut text = format!("t{}", self.traffic);
        while !selectors.is_empty() {
            text += &selectors.swap_remove(random.below(selectors.len()));
        }
        let result = match self.asked {
            Asked::Received => "received",
            Asked::Lost => "lost",
            Asked::Duplicates => "duplicates",
            Asked::Reordered => "reordered",
            Asked::Misdirected => "misdirected",
            Asked::Corrupted => "corrupted",
            Asked::GreatestLatency => "latency.max",
            Asked::LongestOutage => "longest_outage",
            Asked::FirstArrival => "first_arrival",
            Asked::LastArrival => "last_arrival",
            Asked::Ports => "ports",
            Asked::Distinct(field) => return format!("{text}.distinct({})", name(field)),
        };
        format!("{text}.{result}")
    }

    fn holds_for(&self, value: u64) -> bool {
        if self.is_upper_limit { value <= self.bound } else { value >= self.bound }
    }
}

/// What really became of one part.
#[derive(Debug, Default)]
struct Truth {
    /// The result has no value if no frame was received.
    value: Option<u64>,
    /// No frame at all was received, or with `.arrived` compared, that could show the result.
    lacks_evidence: bool,
    /// Some step, class or copy had too few frames received to show it.
    is_partly_silent: bool,
    /// Frames of the part arrived that were not received.
    has_strays: bool,
    /// One of its streams was received on several ports of `any`.
    is_spread: bool,
    /// An outage took the last frame of a step of a flow, so its length may be known only within limits.
    outlasts_step: bool,
    /// This is the longest time without one of its frames, or `None` if a stream has only one in it.
    longest_interval: Option<u64>,
}

struct Model<'a> {
    spec: &'a Spec,
    sent: &'a [(PortId, Frame)],
    deliveries: &'a [Delivery],
}

impl Model<'_> {
    /// Returns the frames that a criterion selects, by the value of its `.each`.
    fn parts(&self, criterion: &Criterion) -> BTreeMap<Option<u16>, Vec<&Frame>> {
        let traffic = &self.spec.traffic[criterion.traffic];
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (_, frame) in self.sent {
            let (number, step) = self.spec.origin(frame);
            if number != criterion.traffic || criterion.step.is_some_and(|asked| asked != step) {
                continue;
            }
            let is_in_time = criterion.during.is_none_or(|(from, to)| (from..to).contains(&due(frame)));
            let matches =
                criterion.sent_with.as_ref().is_none_or(|(it, values)| values.contains(&it.read(traffic, frame)));
            if is_in_time && matches && (!criterion.is_of_ef || Field::Dscp.read(traffic, frame) == 46) {
                parts.entry(criterion.each.map(|field| field.read(traffic, frame))).or_default().push(frame);
            }
        }
        parts
    }

    /// Returns the frames from the same port that would be in this frame's part without `.during` and `.step`.
    fn frames_like(&self, criterion: &Criterion, frame: &Frame) -> Vec<&Frame> {
        let key = criterion.each.map(|field| field.read(&self.spec.traffic[criterion.traffic], frame));
        let mut frames = self.parts(&Criterion { during: None, step: None, ..criterion.clone() }).remove(&key).unwrap();
        frames.retain(|other| self.spec.sender_of(other) == self.spec.sender_of(frame));
        frames
    }

    /// `copy` is the port that must get it, or `None` if any destination will do.
    fn was_received(&self, number: usize, frame: &Frame, copy: Option<PortId>) -> bool {
        let (_, step) = self.spec.origin(frame);
        self.deliveries.iter().any(|it| {
            let is_foreign = it.is_translated && self.spec.traffic[number].is_known_by_content();
            let is_there =
                self.spec.destinations(number, step).contains(&it.port) && copy.is_none_or(|port| port == it.port);
            (it.traffic, it.step, it.index) == (number, step, frame.departure.index)
                && is_there
                && !it.is_damaged
                && !is_foreign
        })
    }

    fn truth(&self, criterion: &Criterion, frames: &[&Frame]) -> Truth {
        let traffic = &self.spec.traffic[criterion.traffic];
        let step_of = |frame: &Frame| self.spec.origin(frame).1;
        let copy_on = |port: PortId| (traffic.to != To::Any).then_some(port);
        let mut truth = Truth { longest_interval: Some(0), ..Truth::default() };
        let mut arrived = HashSet::new();
        let mut received: Vec<(&Delivery, &Frame)> = Vec::new();
        let [mut duplicates, mut misdirected, mut corrupted] = [0; 3];
        for delivery in self.deliveries.iter().filter(|it| it.traffic == criterion.traffic) {
            let is_it = |frame: &&&Frame| (step_of(frame), frame.departure.index) == (delivery.step, delivery.index);
            let Some(frame) = frames.iter().find(is_it) else { continue };
            let is_asked = criterion.at.is_none_or(|port| port == delivery.port);
            let counts = u64::from(is_asked && !(criterion.keeps_ttl && delivery.has_lower_ttl));
            if !self.spec.destinations(criterion.traffic, delivery.step).contains(&delivery.port) {
                misdirected += counts;
            } else if delivery.is_damaged {
                corrupted += counts;
            } else if delivery.is_translated && traffic.is_known_by_content() {
                // Such a frame is documented as foreign, and so as lost.
            } else if !arrived.insert((delivery.step, delivery.index, copy_on(delivery.port))) {
                duplicates += counts;
            } else if counts == 1 {
                received.push((delivery, frame));
            }
        }
        truth.has_strays = duplicates + misdirected + corrupted > 0;

        let mut lost = 0;
        let mut longest_outage = 0;
        let mut compared = 0;
        for step in frames.iter().map(|frame| step_of(frame)).collect::<BTreeSet<_>>() {
            let own: Vec<&Frame> = frames.iter().copied().filter(|frame| step_of(frame) == step).collect();
            let undivided =
                Criterion { each: None, sent_with: None, is_of_ef: false, step: Some(step), ..criterion.clone() };
            let all = &self.parts(&undivided)[&None];
            let at_ends = (due(own[0]) - due(all[0])).max(due(all[all.len() - 1]) - due(own[own.len() - 1]));
            let interval = own.windows(2).map(|pair| (due(pair[1]) - due(pair[0])).max(at_ends)).max();
            truth.longest_interval = truth.longest_interval.zip(interval).map(|(one, other)| one.max(other));
            let ports = self.spec.destinations(criterion.traffic, step).iter().copied();
            let copies = ports.filter(|&port| criterion.at.is_none_or(|asked| asked == port)).map(copy_on);
            for copy in copies.collect::<BTreeSet<_>>() {
                let has_arrived = |frame: &Frame| arrived.contains(&(step, frame.departure.index, copy));
                for (at, frame) in own.iter().enumerate().filter(|(_, frame)| !has_arrived(frame)) {
                    let next = own[at..].iter().find(|later| has_arrived(later));
                    let mut end = next.map(|next| due(next));
                    if end.is_none() && criterion.asked == Asked::LongestOutage {
                        let has_arrived = |it: &Frame| self.was_received(criterion.traffic, it, copy);
                        let (same_step, others): (Vec<_>, Vec<_>) =
                            self.frames_like(criterion, frame).into_iter().partition(|it| step_of(it) == step);
                        end = same_step
                            .iter()
                            .filter(|it| due(it) > due(frame) && has_arrived(it))
                            .map(|it| due(it))
                            .min();
                        if end.is_none() && traffic.is_flow() {
                            truth.outlasts_step = true;
                            let last = same_step.iter().map(|it| due(it)).max().unwrap();
                            end = others.iter().filter(|it| due(it) > last && has_arrived(it)).map(|it| due(it)).min();
                        }
                    }
                    longest_outage = end.map_or(ENDLESS, |end| end - due(frame)).max(longest_outage);
                    lost += 1;
                }
                let class_of = |frame: &Frame| traffic.has_classes && frame.departure.index % 2 == 1;
                let is_heard = |class| own.iter().any(|frame| class_of(frame) == class && has_arrived(frame));
                let heard = own.iter().filter(|frame| has_arrived(frame)).count();
                compared += heard;
                truth.is_partly_silent |= own.iter().any(|frame| !is_heard(class_of(frame)));
                truth.is_partly_silent |= criterion.asked == Asked::Reordered && heard == 1 && own.len() > 1;
            }
        }

        let mut next_expected = HashMap::new();
        let mut reordered = 0;
        for (delivery, _) in &received {
            let next = next_expected.entry((delivery.step, delivery.port)).or_insert(0);
            reordered += u64::from(delivery.index < *next);
            *next = (delivery.index + 1).max(*next);
        }
        let ports: BTreeSet<PortId> = received.iter().map(|(delivery, _)| delivery.port).collect();
        truth.is_spread = traffic.to == To::Any && ports.len() > 1;
        truth.lacks_evidence = match criterion.asked {
            Asked::Received => criterion.keeps_ttl && compared == 0,
            Asked::Lost | Asked::Misdirected => false,
            Asked::Corrupted => received.is_empty() && corrupted == 0,
            Asked::Duplicates => received.is_empty() && duplicates == 0,
            _ => received.is_empty(),
        };
        truth.is_partly_silent |= criterion.asked == Asked::Reordered && received.len() == 1;
        let times = received.iter().map(|(delivery, _)| delivery.time);
        truth.value = match criterion.asked {
            Asked::Received => Some(received.len() as u64),
            Asked::Lost => Some(lost),
            Asked::Duplicates => Some(duplicates),
            Asked::Reordered => Some(reordered),
            Asked::Misdirected => Some(misdirected),
            Asked::Corrupted => Some(corrupted),
            Asked::GreatestLatency => received.iter().map(|(delivery, _)| delivery.latency).max(),
            Asked::LongestOutage => Some(longest_outage),
            Asked::FirstArrival => times.min(),
            Asked::LastArrival => times.max(),
            Asked::Ports => Some(ports.len() as u64),
            // No fault that leaves a frame sound changes any of these fields.
            Asked::Distinct(field) => {
                Some(received.iter().map(|(_, frame)| field.read(traffic, frame)).collect::<HashSet<_>>().len() as u64)
            }
        };
        truth
    }

    /// These are the documented limits of what can be told, though every frame was recognised.
    fn may_be_invalid(&self, criterion: &Criterion, truth: &Truth) -> bool {
        let traffic = &self.spec.traffic[criterion.traffic];
        // Nothing says that a replay's frames all differ, so the part of a misdirected one is not known either.
        let is_unplaced =
            |it: &Delivery| it.is_damaged || (traffic.kind == Kind::Replay && !traffic.to.ports().contains(&it.port));
        let has_damage = self.deliveries.iter().any(|it| it.traffic == criterion.traffic && is_unplaced(it));
        let is_near_bound =
            |value: u64| truth.longest_interval.is_none_or(|it| value.abs_diff(criterion.bound) < it + LEEWAY);
        match criterion.asked {
            _ if traffic.has_identical_frames => true,
            Asked::LongestOutage => {
                criterion.bound > 0 && (truth.outlasts_step || truth.value.is_some_and(is_near_bound))
            }
            Asked::Reordered => truth.is_spread,
            Asked::Corrupted => has_damage || traffic.is_known_by_content(),
            Asked::Received | Asked::Lost | Asked::Misdirected => has_damage,
            Asked::FirstArrival | Asked::LastArrival | Asked::Ports | Asked::Distinct(_) => has_damage,
            Asked::Duplicates | Asked::GreatestLatency => false,
        }
    }

    fn check(&self, criterion: &Criterion, check: &Check, sees_everything: bool) -> Result<(), String> {
        let parts = self.parts(criterion);
        let truths: Vec<Truth> = parts.values().map(|frames| self.truth(criterion, frames)).collect();
        let is_decidable = sees_everything && self.deliveries.iter().all(|delivery| delivery.is_recognisable);
        let traffic = &self.spec.traffic[criterion.traffic];
        // A cut or garbled frame may have lost the header that `.arrived` looks at.
        let is_of_damage = matches!(criterion.asked, Asked::Corrupted | Asked::Misdirected);
        if criterion.keeps_ttl && is_of_damage && self.deliveries.iter().any(|delivery| delivery.is_damaged) {
            return Ok(());
        }

        // Lone fragments of several frames may be taken for one, so only their absence can be told exactly.
        let asks_for_none = criterion.is_upper_limit && criterion.bound == 0;
        if is_of_damage && !asks_for_none && !self.deliveries.iter().all(|delivery| delivery.is_recognisable) {
            return Ok(());
        }

        let may_pass = |truth: &Truth| !truth.lacks_evidence && truth.value.is_some_and(|it| criterion.holds_for(it));
        let may_fail = |truth: &Truth| {
            let is_overturned_by_strays = match criterion.asked {
                Asked::Received | Asked::Ports | Asked::LastArrival | Asked::Distinct(_) => criterion.is_upper_limit,
                Asked::Lost | Asked::LongestOutage | Asked::FirstArrival => !criterion.is_upper_limit,
                _ => false,
            };
            let needs_every_stream = match criterion.asked {
                Asked::Received => criterion.keeps_ttl,
                asked => !matches!(asked, Asked::Lost | Asked::Misdirected),
            };
            // A damaged frame is no evidence if the tester cannot tell that it is this part's.
            let rests_on_damage = criterion.asked == Asked::Corrupted && criterion.keeps_ttl;
            !may_pass(truth)
                || (truth.has_strays && is_overturned_by_strays)
                || (needs_every_stream && (truth.is_partly_silent || traffic.has_identical_frames || rests_on_damage))
        };
        let needs_two_frames =
            criterion.asked == Asked::Reordered || (criterion.asked == Asked::Ports && traffic.to == To::Any);
        let proves_nothing = needs_two_frames && criterion.each.is_some() && parts.values().all(|it| it.len() == 1);
        let is_right = match check.verdict {
            Verdict::Pass => truths.iter().all(may_pass) && !proves_nothing,
            Verdict::Fail => truths.iter().any(may_fail),
            _ if proves_nothing => check.reason.is_some(),
            _ => {
                check.reason.is_some() && (!is_decidable || truths.iter().any(|it| self.may_be_invalid(criterion, it)))
            }
        };
        if !is_right {
            return Err(format!("`{}` is {:?} ({:?}) with {truths:?}", check.source, check.verdict, check.reason));
        }

        if let Some(judged) = &check.parts {
            let most_failed = truths.iter().filter(|truth| may_fail(truth)).count() as u64;
            let most_passed = truths.iter().filter(|truth| may_pass(truth)).count() as u64;
            let passed = judged.count - judged.failed - judged.invalid;
            if judged.count != truths.len() as u64
                || (is_decidable && (judged.failed > most_failed || passed > most_passed))
            {
                return Err(format!("`{}` has {judged:?} with {truths:?}", check.source));
            }
        } else if is_decidable
            && !(traffic.has_identical_frames
                || truths[0].outlasts_step
                || is_of_damage && self.may_be_invalid(criterion, &truths[0]))
            && let Some(measured) = check.readings.first().and_then(|(_, reading)| reading.value())
        {
            let per_unit: u64 = if criterion.asked.is_time() { 1_000_000_000 } else { 1 };
            if Some(measured.value * per_unit.into()) != truths[0].value.map(Exact::from) {
                return Err(format!("`{}` read {measured} with {truths:?}", check.source));
            }
        }
        Ok(())
    }
}

/// A frame may wait this many nanoseconds for those of other streams that are due at the same time.
const LEEWAY: u64 = 50_000;

/// Every frame here is due at a whole millisecond, and leaves then or as soon after as its link is free.
fn due(frame: &Frame) -> u64 {
    frame.departure.start.nanos().0 / 1_000_000 * 1_000_000
}

/// Returns how the product disagreed with the model, if it did, and adds the verdicts to `seen`.
pub fn draw(seed: u64, folder: &Path, seen: &mut BTreeMap<Verdict, u64>) -> Result<(), String> {
    let mut random = Random(scramble(seed));
    let spec = Spec::draw(&mut random, folder);
    let device = Device::draw(&mut random, &spec);
    let planned = frames(&first_trial(&compile(&spec.text)));
    let mut text = spec.text[..spec.text.find("expect").unwrap()].to_owned();
    let mut criteria = Vec::new();
    for (number, traffic) in spec.traffic.iter().enumerate() {
        let own: Vec<&Frame> = planned.iter().filter(|frame| spec.origin(frame).0 == number).collect();
        for _ in 0..CRITERIA_FOR_EACH_TRAFFIC {
            let criterion = Criterion::draw(&mut random, &spec, number, &own);
            let sign = if criterion.is_upper_limit { "<=" } else { ">=" };
            let unit = if criterion.asked.is_time() { "ns" } else { "" };
            text += &format!("expect {} {sign} {}{unit}\n", criterion.result(&mut random, traffic), criterion.bound);
            criteria.push(criterion);
        }
    }
    text.push('}');

    let program = compile(&text);
    let mut sent = Vec::new();
    let mut arrived = Vec::new();
    let mut deliveries = Vec::new();
    let forward = |frames: &mut Vec<Frame>| {
        sent = frames.iter().map(|frame| (spec.sender_of(frame), frame.clone())).collect();
        deliveries = device.forward(&mut random, &spec, frames);
        arrived.clone_from(frames);
    };
    let live = run_on(&program, &mut FakeDevice::new(&program, forward));
    let model = Model { spec: &spec, sent: &sent, deliveries: &deliveries };
    let has_transmit_captures = !random.one_in(4);
    let verified = verify(&program, if has_transmit_captures { &sent } else { &[] }, &arrived);
    for (outcome, judge, sees_everything) in [(live, "run", true), (verified, "verify", has_transmit_captures)] {
        assert_eq!(outcome.checks.len(), criteria.len(), "{:?}", outcome.problems);
        for (criterion, check) in criteria.iter().zip(&outcome.checks) {
            *seen.entry(check.verdict).or_default() += 1;
            if let Err(why) = model.check(criterion, check, sees_everything) {
                let declarations = &text[..text.find("test t").unwrap()];
                return Err(format!("seed {seed}, {judge}: {why}\n{device:?}\n{declarations}"));
            }
        }
    }
    Ok(())
}
