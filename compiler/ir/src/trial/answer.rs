//! Streams that a host answers, and the field by which the tester tells their requests apart.
//!
//! An answer has no signature. All that it keeps of its request is the tuple, with a sequence number or an echo's id.
//! So if the spec leaves such a field out, its values are divided first among trials, and then among the streams that
//! go to one service. For example, two streams ping one host in the trial with tag 3. Of the 64 ids from 192 on, the
//! first stream has those from 192 and the second those from 224.

use std::borrow::Cow;
use std::collections::HashMap;

use trafspec_wire::Protocol;
use trafspec_wire::signature::TrialTag;

use super::Stream;
use crate::limits;
use crate::program::{Generator, Pattern, Payload, RequestHeaders, Traffic};

/// The number of different trial tags.
const TAGS: u32 = 1024;
/// A field of 16 bits has room to tell only this many successive trials apart.
const FEW_TRIALS: u32 = 4;
/// Source ports start above those of tunnels, so that no answer is taken for one.
const FIRST_PORT: u32 = 16_384;
/// These are primes, so that the field does not come round in step with one that the spec varies.
const PORTS_OF_A_TRIAL: u32 = 12_281;
const ECHO_NUMBERS_OF_A_TRIAL: u32 = 16_381;
const ECHO_SEQUENCE: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Answer {
    pub pattern: Pattern,
    pub request: RequestHeaders,
    /// The requests end in a signature. `Stream::signed` is false even so, since an answer need not bring it back.
    pub is_signed: bool,
    /// This is `None` if the spec sets every field that an answer keeps.
    pub chosen: Option<ChosenField>,
}

/// The values of a field that the tester chooses.
#[derive(Clone, Copy, Debug)]
pub struct ChosenField {
    pub name: &'static str,
    /// Each of `trials` successive trials has `per_trial` values, from `first` on.
    first: u32,
    per_trial: u32,
    trials: u32,
    /// Within its trial's values, the stream has `count` from `offset` on.
    offset: u32,
    count: u32,
    /// The field moves on after this many requests.
    every: u64,
}

impl ChosenField {
    fn generator(&self, tag: TrialTag) -> Generator {
        let start = self.first + u32::from(tag.number()) % self.trials * self.per_trial + self.offset;
        Generator::Counter { start: start.into(), step: 1, count: self.count.into(), every: self.every, down: false }
    }

    /// Returns whether its values show the whole tag, and not only the low bits.
    pub fn holds_whole_tag(&self) -> bool {
        self.trials == TAGS
    }

    /// Returns the tag under which one of the first `requests` has this value. That is `likely`, if it fits.
    pub fn tag_of(&self, value: u32, requests: u64, likely: TrialTag) -> Option<TrialTag> {
        let from_first = value.checked_sub(self.first)?;
        let trial = from_first / self.per_trial;
        let position = (from_first % self.per_trial).checked_sub(self.offset)?;
        if trial >= self.trials || position >= self.count || u64::from(position) * self.every >= requests {
            return None;
        }
        Some(if u32::from(likely.number()) % self.trials == trial { likely } else { TrialTag::new(trial.into()) })
    }
}

impl Stream {
    /// Returns it with the values that the tester chooses in the trial with this tag.
    pub fn in_trial(&self, tag: TrialTag) -> Cow<'_, Self> {
        let Some(&Answer { chosen: Some(chosen), request, .. }) = self.answer.as_deref() else {
            return Cow::Borrowed(self);
        };
        let mut stream = self.clone();
        stream.packet.layers[request.layer].set(chosen.name, chosen.generator(tag));
        Cow::Owned(stream)
    }

    /// Returns whether its frames leave with a signature.
    pub fn writes_signature(&self) -> bool {
        self.signed || self.answer.as_ref().is_some_and(|answer| answer.is_signed)
    }

    /// Returns whether its frames differ from one trial to the next.
    pub fn carries_tag(&self) -> bool {
        self.writes_signature() || self.is_empty_tcp() || self.answer.as_ref().is_some_and(|it| it.chosen.is_some())
    }

    /// Returns whether whatever follows its headers is padding, which no length counts.
    pub fn is_padded_tcp(&self) -> bool {
        self.is_empty_tcp() || self.answer.as_ref().is_some_and(|answer| answer.request.transport == Protocol::Tcp)
    }

    /// Makes it a stream of requests, if its traffic has an `answer`. [`choose_fields`] must follow.
    pub(super) fn expect_answer(&mut self, traffic: &Traffic) {
        let (Some(pattern), Some(request)) = (&traffic.answer, self.packet.request_headers()) else { return };
        let transport = &mut self.packet.layers[request.layer];
        let chosen = request.chosen_field.map(|name| {
            let (first, per_trial, trials, every) = match request.transport {
                Protocol::Tcp => (0, 1 << 22, TAGS, 1),
                Protocol::Udp => (FIRST_PORT, PORTS_OF_A_TRIAL, FEW_TRIALS, 1),
                _ if name == "id" && transport.get("seq").is_none() => {
                    let count = ECHO_SEQUENCE;
                    transport.set("seq", Generator::Counter { start: 0, step: 1, count, every: 1, down: false });
                    (0, 64, TAGS, ECHO_SEQUENCE)
                }
                _ => (0, ECHO_NUMBERS_OF_A_TRIAL, FEW_TRIALS, 1),
            };
            ChosenField { name, first, per_trial, trials, offset: 0, count: per_trial, every }
        });
        if request.transport == Protocol::Tcp {
            self.payload = Payload::Zeros;
        }
        let is_signed = std::mem::take(&mut self.signed);
        self.answer = Some(Box::new(Answer { pattern: pattern.value.clone(), request, is_signed, chosen }));
    }
}

/// Gives each stream of requests its share of the values of its chosen field, as they are under tag 0.
pub(super) fn choose_fields(streams: &mut [Stream]) {
    let mut by_service: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, stream) in streams.iter().enumerate() {
        if let Some(&Answer { chosen: Some(chosen), request, .. }) = stream.answer.as_deref() {
            let host = stream.packet.layers[request.ip_layer].get("dst").cloned();
            let port = stream.packet.layers[request.layer].get("dst").cloned();
            by_service.entry((request.transport, chosen.name, chosen.per_trial, host, port)).or_default().push(at);
        }
    }
    for sharers in by_service.into_values() {
        for (number, &at) in sharers.iter().enumerate() {
            let stream = &mut streams[at];
            let Some(Answer { chosen: Some(chosen), request, .. }) = stream.answer.as_deref_mut() else { continue };
            chosen.count = (chosen.per_trial / sharers.len() as u32).max(1);
            chosen.offset = number as u32 * chosen.count % chosen.per_trial;
            stream.packet.layers[request.layer].set(chosen.name, chosen.generator(TrialTag::default()));
            // Every generator starts again with each round of a shuffle, so one round must hold all the requests.
            if let Some(round) = &mut stream.shuffle {
                *round = stream.count.next_multiple_of(*round).min(limits::FRAMES);
            }
        }
    }
}
