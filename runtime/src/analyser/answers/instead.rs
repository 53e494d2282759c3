//! Notes what came instead of answers, for the `why` lines. Only a count and one example of each kind are kept.

use trafspec_ir::trial::StreamId;

use super::AnswerMatcher;
use super::message::{Message, MessageKind, hash, ip_headers};
use crate::analyser::{Analyser, Arrival};
use crate::results::NonAnswer;

/// Once this many kinds have been heard, counting each stream and port apart, new kinds are left out.
const MOST_KINDS: usize = 4096;
/// This much of an example is kept, which is enough for its headers.
const EXAMPLE_LEN: usize = 256;

impl AnswerMatcher<'_> {
    /// Returns the stream and the index of the request that an arrival names, and how it stands to that request.
    fn named_by(&self, frame: &[u8]) -> Option<(StreamId, u64, MessageKind)> {
        let messages = ip_headers(frame).flat_map(|ip| [Message::request(frame, &ip), Message::reply(frame, &ip)]);
        messages.flatten().find_map(|message| {
            let request = self.requests.current(hash(message.id))?;
            // A reply that is as the spec asks was passed over for coming too early, or for another signature.
            let is_stale = self.host(request.stream)?.accepts(message.form, frame);
            (!is_stale).then_some((request.stream, request.index, message.form))
        })
    }

    fn note(&mut self, stream: StreamId, kind: NonAnswer, arrival: Arrival<'_>) {
        let key = (stream, kind, arrival.port);
        if self.non_answers.len() < MOST_KINDS || self.non_answers.contains_key(&key) {
            let example = || (0, arrival.bytes[..arrival.bytes.len().min(EXAMPLE_LEN)].to_vec());
            self.non_answers.entry(key).or_insert_with(example).0 += 1;
        }
    }

    /// Notes a packet that goes from a stream's host to one of its clients, and names no request that is remembered.
    fn note_unrelated(&mut self, arrival: Arrival<'_>) {
        for ip in ip_headers(arrival.bytes) {
            let Some(reply) = Message::reply(arrival.bytes, &ip) else { continue };
            let hosts = || self.hosts.iter().flatten().filter(|host| host.has_addresses_of(&reply.id));
            let is_from_known_port = hosts().any(|host| host.has_port_of(&reply.id));
            for at in 0..self.hosts.len() {
                let Some(host) = &mut self.hosts[at] else { continue };
                // A host answers a broadcast from its own address, and a TFTP request from a new port.
                if !is_from_known_port && host.has_client_of(&reply.id) && host.accepts(reply.form, arrival.bytes) {
                    host.from_others += 1;
                }
                if !host.has_addresses_of(&reply.id) || host.has_port_of(&reply.id) != is_from_known_port {
                    continue;
                }
                let may_be_answer = is_from_known_port && host.accepts(reply.form, arrival.bytes);
                host.maybe_late += u64::from(may_be_answer && host.forgotten_unanswered.is_some());
                self.note(StreamId(at as u16), NonAnswer::Unrelated, arrival);
            }
        }
    }
}

impl Analyser<'_> {
    /// Takes an arrival that is no answer. If it names a request, this returns whether it was counted as ours.
    #[inline(never)]
    pub(in crate::analyser) fn take_non_answer(&mut self, arrival: Arrival<'_>) -> Option<bool> {
        let answers = self.answers.as_mut()?;
        let Some((id, index, form)) = answers.named_by(arrival.bytes) else {
            answers.note_unrelated(arrival);
            return None;
        };
        answers.replies_instead[id.index()] = true;
        let stream = self.trial.stream(id);
        // A one-armed router forwards a denied request out of the port that it came in on.
        let may_come_back = arrival.port == stream.from && !stream.to.ports().is_empty();
        match form {
            // The device has forwarded the request itself.
            MessageKind::Request if !may_come_back && !stream.to.ports().contains(&arrival.port) => {
                let tracker = &mut self.trackers[id.index()];
                tracker.count_corrupted(index, arrival.port);
                tracker.note_damaged(Some(index), arrival, false);
                self.last = (id, Some(index));
                return Some(true);
            }
            MessageKind::Request | MessageKind::TurnedAround => answers.note(id, NonAnswer::OwnRequest, arrival),
            MessageKind::Reply => answers.note(id, NonAnswer::Unlike, arrival),
            MessageKind::Reset => self.note_reset_of(arrival, id),
            MessageKind::Error => self.note_icmp_error(arrival, Some(id)),
        }
        Some(false)
    }
}
