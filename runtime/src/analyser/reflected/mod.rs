//! Plays both hosts of a flow with `reply = reflect`: it accepts a step only if the host that it reached could.
//!
//! | Host | Learns from the first step that reaches it | Then demands |
//! |---|---|---|
//! | Server | The tuple, and the shift of the client's numbers | That tuple, which no other open conversation has |
//! | Client | The shift of the server's numbers | Its own tuple |
//!
//! Both demand the same shift in every later step, an acknowledgement of what they themselves sent, and the MAC, the
//! VLAN and the tunnel that they themselves send with.

mod tuples;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::Side;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::{Nanos, Quantity};
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::{Protocol, tcp_flags};

use self::tuples::{Holder, TupleIndex};
use super::count::tracker::Counted;
use super::inspect::TuplePlace;
use super::inspect::host_link::HostLink;
use super::{Analyser, Arrival, Identity};
use crate::reflection::{Conversations, ReflectedStep, State, side};
use crate::results::{ReflectedResults, Refusal, Remark, TesterReport};

pub(super) struct Hosts<'a> {
    pub conversations: Arc<Conversations>,
    trial: &'a Trial,
    flows: Vec<Flow<'a>>,
    tuples: TupleIndex,
    /// There is an entry for each of the trial's streams.
    results: Vec<ReflectedResults>,
    /// These requests crossed the device in time, but their answers had been withheld.
    answered_too_soon: u64,
    /// These steps arrived after a later conversation had taken their slot.
    forgotten: u64,
}

struct Flow<'a> {
    /// These give the client's own tuple in each conversation.
    client: Option<[Values; 4]>,
    shuffle: Shuffle,
    /// These are the IP versions that the client and the server speak. A server that sends nothing speaks any.
    client_ip: Option<Protocol>,
    server_ip: Option<Protocol>,
    /// These say how each host is reached. A host that sends nothing is reached by anything.
    client_link: Option<HostLink>,
    server_link: Option<HostLink>,
    /// A conversation needs its tuple until this step is due: the first that closes it, or else the last.
    ending: &'a Stream,
    last_step: u16,
    /// This is the highest conversation that has reached the server.
    newest: u64,
}

impl<'a> Flow<'a> {
    fn new(steps: &'a [Stream]) -> Self {
        let closes = |stream: &&Stream| {
            stream.step.as_ref().is_some_and(|step| step.flags & (tcp_flags::FIN | tcp_flags::RST) != 0)
        };
        let server = steps.iter().find(|stream| side(stream) == Side::Server);
        let link_of = |sent: &Stream| {
            let mut link = HostLink::of(sent);
            if steps.iter().any(|step| side(step) != side(sent) && step.arrives.is_some()) {
                link.leave_stack_to_arrives();
            }
            if side(sent) == Side::Server {
                link.require_own_tunnel();
            }
            link
        };
        Self {
            client_link: Some(link_of(&steps[0])),
            server_link: server.map(link_of),
            client: steps[0].tuple().map(|tuple| tuple.fields.map(Values::new)),
            shuffle: steps[0].shuffled_order(),
            client_ip: steps[0].tuple().map(|tuple| tuple.ip),
            server_ip: server.and_then(Stream::tuple).map(|tuple| tuple.ip),
            ending: steps.iter().find(closes).unwrap_or(&steps[steps.len() - 1]),
            last_step: (steps.len() - 1) as u16,
            newest: 0,
        }
    }

    #[inline]
    fn link_reached_by(&self, step: &ReflectedStep) -> Option<&HostLink> {
        if step.side == Side::Client { self.server_link.as_ref() } else { self.client_link.as_ref() }
    }

    #[inline]
    fn client_tuple(&self, index: u64) -> Endpoints {
        let Some(fields) = &self.client else { return Endpoints::default() };
        Endpoints::planned(fields, index, self.shuffle.at(index))
    }
}

impl<'a> Hosts<'a> {
    fn new(trial: &'a Trial, conversations: Arc<Conversations>) -> Self {
        // Servers on different ports, or with different protocols, may well be reached with the same tuple.
        let scope = |steps: &[Stream]| {
            let port = steps[0].to.ports().first().map_or(0, |port| port.0 as u64);
            port * 2 + u64::from(steps[0].tcp_flags().is_some())
        };
        Self {
            trial,
            flows: trial.reflected_flows().map(Flow::new).collect(),
            tuples: TupleIndex::new(&conversations.rings, trial.reflected_flows().map(scope)),
            conversations,
            results: vec![ReflectedResults::default(); trial.streams.len()],
            answered_too_soon: 0,
            forgotten: 0,
        }
    }

    /// Takes the first undamaged arrival of a step. Returns the conversation's state before it, or `None` if the host
    /// cannot use it.
    #[inline]
    fn accept(&mut self, stream: StreamId, index: u64, arrival: Arrival<'_>, place: &TuplePlace) -> Option<State> {
        let Self { trial, conversations, flows, tuples, results, forgotten, .. } = self;
        let step = conversations.step(stream)?;
        let rings = &conversations.rings[..];
        let slot = rings[step.flow].slot(index);
        let Some(mut state) = slot.state() else {
            *forgotten += 1;
            return None;
        };
        let ip = place.ip();
        let arrived = Endpoints::read(arrival.bytes, place.addresses.clone(), place.ports);
        let mut refuse = |refusal: Refusal, expected: Option<Endpoints>| {
            results[stream.index()].refuse(refusal, ip, arrived, expected);
            None
        };

        let flow = &flows[step.flow];
        let spoken = if step.side == Side::Client { flow.server_ip } else { flow.client_ip };
        if spoken.is_some_and(|spoken| spoken != ip) {
            return refuse(Refusal::OtherIpVersion, None);
        }
        if step.side == Side::Server {
            let own = flow.client_tuple(index).reversed();
            if arrived != own {
                return refuse(Refusal::WrongClient, Some(own));
            }
        }
        if let Some(link) = flow.link_reached_by(step)
            && let Some(misaddressed) = link.check(arrival, trial.port(arrival.port).mac, place.ip_start(), index)
        {
            return refuse(Refusal::Misaddressed(misaddressed), None);
        }
        let is_first = !state.has_heard_from(step.side);
        let Some(shift) = shift_of(step, index, &arrival.bytes[place.ports..]) else {
            return refuse(Refusal::WrongNumbers, None);
        };
        if !is_first && shift != slot.shift(step.side) {
            return refuse(Refusal::WrongNumbers, None);
        }

        let holder = (step.flow, slot.position);
        if step.side == Side::Client && (is_first || arrived != slot.endpoints()) {
            // A UDP server answers whoever asks, so a mapping that has been made anew does no harm.
            if !is_first && step.seq.is_some() {
                return refuse(Refusal::TupleChanged, Some(slot.endpoints()));
            }
            let earlier = slot.endpoints();
            tuples.release(rings, holder);
            slot.set_endpoints(arrived);
            let is_other_open_client = |(other_flow, position): Holder| {
                let other = &flows[other_flow];
                let ring = &rings[other_flow];
                let other_index = other.newest - (other.newest - position as u64) % ring.slots;
                ring.slot(other_index).state().is_some_and(|state| state.has_reached(0) && !state.is_abandoned())
                    && arrival.time < other.ending.due(other_index).nanos()
                    && other.client_tuple(other_index) != flow.client_tuple(index)
            };
            if !tuples.claim(rings, holder, is_other_open_client) {
                slot.set_endpoints(earlier);
                return refuse(Refusal::SharedTuple, None);
            }
        }
        if step.number == flow.last_step {
            tuples.release(rings, holder);
        }
        let newest = &mut flows[step.flow].newest;
        *newest = index.max(*newest);
        if is_first {
            slot.set_shift(step.side, shift);
        }
        while !slot.try_change(state, state.after_arrival(step.number, step.side)) {
            state = slot.state()?;
        }
        Some(state)
    }

    /// Returns whether a step has other tags or tunnels than its host sends with. Only a matching `arrives` excuses that.
    #[cold]
    fn is_off_own_link(&self, stream: StreamId, index: u64, arrival: Arrival<'_>, place: &TuplePlace) -> bool {
        let link = self.conversations.step(stream).and_then(|step| self.flows[step.flow].link_reached_by(step));
        link.is_some_and(|link| link.check_tags_and_tunnels(arrival, place.ip_start(), index).is_some())
    }

    /// If an undamaged arrival is a reply for another tuple than its client's, returns that tuple and the right one.
    #[cold]
    fn wrong_client(&self, stream: StreamId, index: u64, frame: &[u8], place: &TuplePlace) -> Option<[Endpoints; 2]> {
        let step = self.conversations.step(stream).filter(|step| step.side == Side::Server)?;
        let own = self.flows[step.flow].client_tuple(index).reversed();
        let arrived = Endpoints::read(frame, place.addresses.clone(), place.ports);
        (arrived != own).then_some([arrived, own])
    }

    /// Returns what was withheld and refused of each stream, and adds the tester's own part in that to its report.
    pub fn finish(mut self, tester: &mut TesterReport) -> Vec<ReflectedResults> {
        if self.answered_too_soon > 0 {
            tester.add(Remark::WithheldTooSoon { steps: Quantity::number(self.answered_too_soon) });
        }
        if self.forgotten > 0 {
            tester.add(Remark::ConversationsForgotten { steps: Quantity::number(self.forgotten) });
        }
        for (id, results) in (0..=u16::MAX).map(StreamId).zip(&mut self.results) {
            results.withheld = self.conversations.step(id).map_or(0, |step| step.withheld.load(Relaxed));
        }
        self.results
    }
}

/// Returns how far a segment's sequence number is from the planned one, or `None` if it acknowledges another number
/// than its receiver sent. For UDP it is 0.
#[inline]
fn shift_of(step: &ReflectedStep, index: u64, header: &[u8]) -> Option<u32> {
    let Some(seq) = step.seq else { return Some(0) };
    let number = |at: usize| Some(u32::from_be_bytes(*header.get(at..)?.first_chunk()?));
    if step.ack.is_some_and(|ack| Some(ack.at(index)) != number(8)) {
        return None;
    }
    Some(number(4)?.wrapping_sub(seq.at(index)))
}

impl Analyser<'_> {
    /// Begins to follow the trial's reflected flows, if it has any, and returns the state that its senders must ask.
    /// This analyser must then be given every frame of those flows.
    pub(crate) fn reflect(&mut self) -> Option<Arc<Conversations>> {
        let conversations = Arc::new(Conversations::new(self.trial, self.tag)?);
        for (stream, tracker) in self.trial.streams.iter().zip(&mut self.trackers) {
            if stream.is_reflected() {
                tracker.leave_tuples_to_caller();
            }
        }
        self.hosts = Some(Box::new(Hosts::new(self.trial, conversations.clone())));
        Some(conversations)
    }

    /// Says that the device is a model, which leaves MACs, tags and tunnels as they were sent.
    pub(crate) fn accept_any_link_headers(&mut self) {
        for flow in self.hosts.iter_mut().flat_map(|hosts| &mut hosts.flows) {
            flow.client_link = None;
            flow.server_link = None;
        }
    }

    /// Counts an identified frame of a trial that reflects.
    #[inline(never)]
    pub(super) fn count_reflected(&mut self, stream: StreamId, arrival: Arrival<'_>, identity: Identity) -> Counted {
        let tracker = &mut self.trackers[stream.index()];
        let Some(hosts) = self.hosts.as_mut().filter(|hosts| hosts.conversations.step(stream).is_some()) else {
            return tracker.count(arrival, identity);
        };
        let mut before = None;
        let mut reached_other_client = false;
        let is_copy = !tracker.awaits(identity.index, arrival.port);
        let mut missed_its_host = false;
        let counted = tracker.count_if_accepted(arrival, identity, |place, is_altered| {
            if !is_copy {
                before = hosts.accept(stream, identity.index, arrival, place);
                if before.is_some() {
                    missed_its_host = is_altered && hosts.is_off_own_link(stream, identity.index, arrival, place);
                    return true;
                }
            }
            let Some([arrived, own]) = hosts.wrong_client(stream, identity.index, arrival.bytes, place) else {
                return is_copy;
            };
            reached_other_client = true;
            // `accept` has already noted a first arrival.
            if is_copy {
                hosts.results[stream.index()].refuse(Refusal::WrongClient, place.ip(), arrived, Some(own));
            }
            false
        });
        if reached_other_client || missed_its_host {
            tracker.spoil_conversation(identity.index);
        }
        if let Some(before) = before.filter(|state| state.is_abandoned())
            && let Some(step) = hosts.conversations.step(stream)
            && !before.has_reached(step.number)
            && let Some(allowed) = step.answered_after
        {
            hosts.results[stream.index()].arrived_late += 1;
            let (_, latency) = tracker.progress(arrival.port);
            hosts.answered_too_soon += u64::from(latency.is_some_and(|latency| Nanos(latency) < allowed));
        }
        counted
    }
}
