//! Finds the request that an arrival answers, in a trial in which a stream has an `answer`.
//!
//! The senders log each request. It is built again here, and remembered by what a reply keeps of it. An arrival that
//! names a remembered request, and is what the spec asks for, then counts as that frame of its stream. `instead` notes
//! whatever else came, and `doubts` allows for answers that may be another request's.

mod dns;
mod doubts;
mod host;
mod instead;
mod message;
mod offline;
mod requests;

use std::collections::VecDeque;

use trafspec_ir::frames::{SLACK, SentFrame};
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{Signature, TrialTag};
use trafspec_wire::{MAX_FRAME, Protocol};

use self::host::Host;
use self::message::{Message, MessageKind, hash, ip_headers};
use self::requests::{REMEMBERED, Requests};
use super::count::tracker::Tracker;
use super::{Arrival, Identity, SendTime};
use crate::results::NonAnswers;

/// Requests are remembered this far ahead of an arrival, since ports take turns to write the send log.
const LOG_DISORDER: Nanos = Nanos(10_000_000);
/// This is `Identity::content` for an answer that may be another request's. It is 0 for any other.
const IN_DOUBT: u64 = 1;

pub(super) struct AnswerMatcher<'a> {
    trial: &'a Trial,
    /// There is an entry for each of the trial's streams, which is `None` unless the stream has an `answer`.
    hosts: Vec<Option<Box<Host<'a>>>>,
    tag: TrialTag,
    /// These requests have been logged, but not yet built.
    pending: VecDeque<SentFrame>,
    requests: Requests,
    /// It is given the frames that leave a port, and identifies the requests themselves.
    sees_departures: bool,
    non_answers: NonAnswers,
    /// For each stream: some arrival belonged to one of its requests, and was no answer.
    replies_instead: Vec<bool>,
    buffer: Vec<u8>,
}

impl<'a> AnswerMatcher<'a> {
    /// Returns `None` for a trial in which no stream has an `answer`.
    pub fn of(trial: &'a Trial, tag: TrialTag) -> Option<Box<Self>> {
        let counts = trial.streams.iter().filter(|stream| stream.answer.is_some()).map(|stream| stream.count);
        let planned = counts.reduce(u64::saturating_add)?;
        Some(Box::new(Self {
            trial,
            hosts: trial.numbered().map(|(id, stream)| Host::of(id, stream, tag).map(Box::new)).collect(),
            tag,
            pending: VecDeque::new(),
            requests: Requests::new(planned, Some(trial.settle.nanos())),
            sees_departures: false,
            non_answers: NonAnswers::new(),
            replies_instead: vec![false; trial.streams.len()],
            buffer: vec![0; MAX_FRAME + SLACK],
        }))
    }

    fn host(&self, stream: StreamId) -> Option<&Host<'a>> {
        self.hosts[stream.index()].as_deref()
    }

    pub fn is_for(&self, stream: StreamId) -> bool {
        self.hosts[stream.index()].is_some()
    }

    /// Takes an entry of the send log.
    pub fn note_sent(&mut self, sent: SentFrame) {
        // While only other frames arrive, nothing else empties this queue.
        if self.pending.len() == 4 * REMEMBERED {
            self.pending.pop_front();
        }
        self.pending.push_back(sent);
    }

    /// Builds and remembers the requests that had left by this time.
    fn catch_up(&mut self, time: Nanos, trackers: &mut [Tracker<'_>]) {
        while let Some(sent) = self.pending.pop_front_if(|sent| sent.at.0 <= time.0.saturating_add(LOG_DISORDER.0)) {
            if let Some(oldest) = self.requests.make_room()
                && let Some(host) = &mut self.hosts[oldest.stream.index()]
            {
                let is_unanswered = trackers[oldest.stream.index()].awaits_anywhere(oldest.index);
                *host.forgotten_unanswered.get_or_insert(0) += u64::from(is_unanswered);
            }
            let Some(host) = &self.hosts[sent.stream.index()] else { continue };
            let Some(request) = host.request(sent, &mut self.buffer) else { continue };
            if let Some(rival) = self.requests.add(request, host.answer.is_signed)
                && rival != sent.stream
            {
                trackers[rival.index()].has_lookalike = true;
                trackers[sent.stream.index()].has_lookalike = true;
            }
        }
    }

    /// Identifies an answer as the request that it belongs to.
    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        self.catch_up(arrival.time, trackers);
        let frame = arrival.bytes;
        ip_headers(frame).find_map(|ip| {
            if self.sees_departures {
                return self.identify_message(&Message::request(frame, &ip)?, arrival, trackers);
            }
            // Two streams may send UDP to each other's ports, and the request of one is no answer to the other.
            let is_request = |request: Message<'_>| self.requests.current(hash(request.id)).is_some();
            if ip.next == Some(Protocol::Udp) && Message::request(frame, &ip).is_some_and(is_request) {
                return None;
            }
            self.identify_message(&Message::reply(frame, &ip)?, arrival, trackers)
        })
    }

    fn identify_message(
        &mut self,
        message: &Message<'_>,
        arrival: Arrival<'_>,
        trackers: &[Tracker<'_>],
    ) -> Option<(StreamId, Identity)> {
        let key = hash(message.id);
        let is_awaited = |it: &requests::Request| trackers[it.stream.index()].awaits_anywhere(it.index);
        let (mut serial, mut is_in_doubt) = self.requests.choose(key, arrival.time, is_awaited)?;
        let is_signed = self.host(self.requests.get(serial)?.stream)?.answer.is_signed;
        let signature = if is_signed { Signature::at_end(message.payload) } else { None };
        if let Some(signature) = signature {
            if signature.trial != self.tag {
                return None;
            }
            serial = self.requests.signed(StreamId(signature.stream), signature.index)?;
            is_in_doubt = false;
        }
        let request = self.requests.get(serial).filter(|request| request.key == key)?;
        let host = self.host(request.stream)?;

        let mut left = SendTime::Logged(request.at);
        let mut is_damaged = false;
        if message.form == MessageKind::Request {
            left = signature.map_or(left, |signature| SendTime::Signed(signature.departure));
        } else if host.accepts(message.form, arrival.bytes) {
            is_damaged = host.damage(arrival, self.trial.port(arrival.port).mac, message, request).is_some();
        } else {
            return None;
        }
        let content = if is_in_doubt { IN_DOUBT } else { 0 };
        Some((request.stream, Identity { index: request.index, left, end: arrival.bytes.len(), is_damaged, content }))
    }

    /// Takes an answer that is about to be counted.
    pub fn note_counted(&mut self, stream: StreamId, identity: Identity, tracker: &Tracker<'_>) {
        if identity.content == IN_DOUBT
            && tracker.awaits_anywhere(identity.index)
            && let Some(host) = &mut self.hosts[stream.index()]
        {
            host.in_doubt += 1;
        }
    }
}

/// Says what is wrong with an arrival that was counted as the corrupted answer to request `index` of a stream.
pub(crate) fn damage_of_answer(
    trial: &Trial,
    tag: TrialTag,
    stream: StreamId,
    index: u64,
    arrival: Arrival<'_>,
) -> Option<&'static str> {
    let host = Host::of(stream, trial.stream(stream), tag)?;
    let request = host.request(SentFrame { stream, index, at: Nanos(0) }, &mut vec![0; MAX_FRAME + SLACK])?;
    let mut replies = ip_headers(arrival.bytes).filter_map(|ip| Message::reply(arrival.bytes, &ip));
    let reply = replies.find(|reply| hash(reply.id) == request.key)?;
    host.damage(arrival, trial.port(arrival.port).mac, &reply, &request)
}
