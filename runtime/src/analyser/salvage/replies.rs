//! Notes the foreign packets by which a device takes part in the trial's traffic: it answers a stream that it should
//! have dropped, or ends a conversation that it forwards.

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::Side;
use trafspec_ir::trial::StreamId;

use super::messages::MOST_KINDS;
use super::packet::Packet;
use crate::analyser::{Analyser, Arrival};

/// This bounds the memory. A reset on a further tuple is not excused as the refusal of a denied frame.
const MOST_TUPLES: usize = 1 << 20;

impl Analyser<'_> {
    /// The device itself may be the host that a stream must not reach.
    pub(super) fn note_reply(&mut self, arrival: Arrival<'_>, packet: &Packet<'_>) {
        if packet.is_control_traffic() {
            return;
        }
        let mut answered = Vec::new();
        let mut perhaps_answered = Vec::new();
        for (id, stream) in self.trial.numbered() {
            let is_on_own_port = stream.from == arrival.port;
            match &self.salvager.patterns[id.index()] {
                Some(pattern) if pattern.is_answered_by(packet) => answered.push(id),
                Some(pattern) if is_on_own_port && pattern.may_be_answered_by(packet) => perhaps_answered.push(id),
                _ => {}
            }
        }
        if self.salvager.patterns.iter().any(Option::is_none) {
            let replays = self.answered_by(packet).into_iter().filter(|&id| self.trial.stream(id).replay.is_some());
            answered.extend(replays);
        }
        let is_sure = !answered.is_empty();
        if !is_sure {
            answered = perhaps_answered;
        }
        // It may be left from traffic that goes the other way. Only a sure reply on the sender's port outweighs that.
        if !answered.is_empty() && !self.senders_of(packet).is_empty() {
            answered.retain(|&id| {
                let stream = self.trial.stream(id);
                is_sure && stream.from == arrival.port && stream.to.ports().is_empty() && stream.replay.is_none()
            });
        }
        answered.retain(|&id| self.trial.stream(id).answer.is_none());
        self.salvager.messages.answered.extend(answered);
    }

    /// Notes a segment with RST or FIN, if it may be for the conversation of a flow.
    pub(super) fn note_closing(&mut self, packet: &Packet<'_>) {
        let mut streams = self.answered_by(packet);
        if streams.is_empty() {
            streams = self.reflected_steps_with_server_of(packet);
        }
        if !streams.iter().any(|&id| self.trial.stream(id).step.is_some()) {
            return;
        }
        let may_refuse_denied = streams.iter().any(|&id| self.trial.stream(id).to.ports().is_empty());
        let traffic = self.traffic_of(streams.into_iter());
        let closings = &mut self.salvager.messages.closings;
        if closings.len() >= MOST_KINDS && !closings.contains_key(&traffic) {
            return;
        }
        let heard = closings.entry(traffic).or_default();
        heard.segments += 1;
        if may_refuse_denied && let Some(ports) = packet.ports {
            let tuple = Endpoints::new(packet.addresses, ports).reversed();
            if heard.by_tuple.len() < MOST_TUPLES || heard.by_tuple.contains_key(&tuple) {
                *heard.by_tuple.entry(tuple).or_default() += 1;
            }
        }
    }

    /// Behind a NAT, only the server's end of a conversation is as the spec has it.
    fn reflected_steps_with_server_of(&self, packet: &Packet<'_>) -> Vec<StreamId> {
        let mut steps = Vec::new();
        for (id, stream) in self.trial.numbered().filter(|(_, stream)| stream.is_reflected()) {
            let (Some(step), Some(pattern)) = (&stream.step, &self.salvager.patterns[id.index()]) else { continue };
            let [has_source, has_destination] = pattern.matching_ends(packet);
            let has_server = if step.side == Side::Client { has_destination } else { has_source };
            if has_server {
                steps.push(id);
            }
        }
        steps
    }
}
