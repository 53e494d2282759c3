//! What matching answers needs in captures, which give neither the trial's tag nor its clock.

use trafspec_ir::frames::{FrameBuilder, SentFrame};
use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::TrialTag;

use super::AnswerMatcher;
use super::message::{Message, ip_headers};
use crate::analyser::{Analyser, Arrival};

impl AnswerMatcher<'_> {
    /// Gives the trial this tag. The requests that are remembered depend on it, and so are built again.
    pub fn retag(&mut self, tag: TrialTag) {
        self.tag = tag;
        for (id, host) in (0..=u16::MAX).map(StreamId).zip(&mut self.hosts) {
            if let Some(host) = host {
                host.builder = FrameBuilder::in_trial(id, host.stream, tag);
            }
        }
        for request in self.requests.take_all().into_iter().rev() {
            self.pending.push_front(SentFrame { stream: request.stream, index: request.index, at: request.at });
        }
    }
}

impl Analyser<'_> {
    /// Says that the arrivals come from captures. Their times cannot tell which of several identical requests had left,
    /// and the ports had the MACs of a lab that is not known.
    pub(crate) fn match_captured_answers(&mut self) {
        if let Some(answers) = &mut self.answers {
            answers.requests.patience = None;
            for host in answers.hosts.iter_mut().flatten() {
                host.link.accept_any_mac();
            }
        }
    }

    /// Says that it is given the frames that leave the ports, and so must know requests and not answers.
    pub(crate) fn match_requests(&mut self) {
        if let Some(answers) = &mut self.answers {
            answers.sees_departures = true;
        }
    }

    /// Returns whether some arrival has belonged to a request of this stream without answering it, as a refusal does.
    pub(crate) fn has_replies_instead(&self, stream: StreamId) -> bool {
        self.answers.as_ref().is_some_and(|answers| answers.replies_instead[stream.index()])
    }

    /// Returns the tag under which a frame would be a request of the trial, or a reply to one.
    ///
    /// A port or an echo number shows only the tag's low bits. Those are taken only as a `last_resort`, or if no frame
    /// of the trial could show more.
    pub(crate) fn tag_of_request(&self, arrival: Arrival<'_>, last_resort: bool) -> Option<TrialTag> {
        let answers = self.answers.as_ref()?;
        let frame = arrival.bytes;
        let messages = ip_headers(frame).flat_map(|ip| [Message::request(frame, &ip), Message::reply(frame, &ip)]);
        let (tag, is_whole) = messages.flatten().find_map(|message| {
            let mut hosts = (0..=u16::MAX).map(StreamId).zip(&answers.hosts);
            hosts.find_map(|(id, host)| host.as_ref()?.tag_of(id, &message, answers.tag))
        })?;
        let others_show_more = || {
            self.trial.streams.iter().any(|stream| stream.writes_signature() || stream.is_empty_tcp())
                || answers.hosts.iter().flatten().any(|host| host.shows_whole_tag())
        };
        (is_whole || last_resort || !others_show_more()).then_some(tag)
    }
}
