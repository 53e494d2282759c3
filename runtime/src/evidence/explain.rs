//! The comment on a flawed frame: which frame it is, and each field with its expected and its actual value.

use std::collections::HashMap;
use std::fmt::Display;

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::{Destination, PortId};
use trafspec_ir::replay::PlaceInFile;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::bits::hex;
use trafspec_wire::signature::{self, Stamp, TrialTag};
use trafspec_wire::{FCS_LEN, dissect};

use super::comparison::Comparison;
use super::{checksums, damage, stack};
use crate::analyser::{Arrival, Flaw, Flawed, damage_of_answer};
use crate::results::Example;

pub(super) struct Explainer<'a> {
    trial: &'a Trial,
    tag: TrialTag,
    builders: HashMap<StreamId, FrameBuilder>,
}

impl<'a> Explainer<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        Self { trial, tag, builders: HashMap::new() }
    }

    pub fn comment(&mut self, flawed: &Flawed, port: PortId, got: &[u8]) -> String {
        let stream = self.trial.stream(flawed.stream);
        let (state, findings) = match (flawed.flaw, flawed.index) {
            (Flaw::Misdirected, _) => {
                ("misdirected", vec![difference("port", self.destination(&stream.to), &self.trial.port(port).name)])
            }
            (_, index) if stream.answer.is_some() => {
                ("corrupted", vec![why_answer_is_corrupted(self.trial, self.tag, flawed.stream, index, port, got)])
            }
            (_, None) => ("corrupted", vec![why_unnumbered(got, stream.signed)]),
            (flaw, Some(index)) => {
                let new = || FrameBuilder::in_trial(flawed.stream, stream, self.tag);
                let sent = self.builders.entry(flawed.stream).or_insert_with(new).frame(index, Stamp::new(self.tag, 0));
                let frames = Comparison::new(stream, &sent, got);
                match flaw {
                    Flaw::Altered => {
                        ("altered", stack::find(stream, index, &frames).iter().map(ToString::to_string).collect())
                    }
                    _ => ("corrupted", damage::find(&frames)),
                }
            }
        };
        let step = stream.step.as_ref().map(|step| format!(" ({})", step.label)).unwrap_or_default();
        let frame = flawed.index.map_or("unknown".to_owned(), |index| index.to_string());
        format!("stream {}{step} frame {frame} {state}: {}", stream.name, findings.join("; "))
    }

    /// As the spec writes it.
    fn destination(&self, to: &Destination) -> String {
        let names: Vec<&str> = to.ports().iter().map(|&port| self.trial.port(port).name.as_str()).collect();
        match (to, &names[..]) {
            (_, []) => "none".to_owned(),
            (_, [only]) => (*only).to_owned(),
            (Destination::Any(_), _) => format!("any([{}])", names.join(", ")),
            _ => format!("[{}]", names.join(", ")),
        }
    }
}

/// Names a frame by its index, or in a replay by its number in the user's file.
pub(crate) fn frame_name(stream: &Stream, index: u64) -> String {
    match stream.replay.as_ref().map(|playback| playback.place_in_file(index)) {
        None => format!("frame {index}"),
        Some(PlaceInFile { number, in_loop: 1 }) => format!("frame {number} of the file"),
        Some(PlaceInFile { number, in_loop }) => format!("frame {number} of the file in loop {in_loop}"),
    }
}

/// Returns how an altered frame differs from `arrives`, each as in `ipv4.dscp cs1, not ef`.
pub(crate) fn alterations(trial: &Trial, tag: TrialTag, id: StreamId, example: &Example) -> Vec<String> {
    let Some(index) = example.index else { return Vec::new() };
    let stream = trial.stream(id);
    let sent = FrameBuilder::in_trial(id, stream, tag).frame(index, Stamp::new(tag, 0));
    let found = stack::find(stream, index, &Comparison::new(stream, &sent, &example.bytes));
    found.iter().map(stack::Alteration::in_a_sentence).collect()
}

/// Returns what is wrong with a corrupted frame, as its comment in a capture would.
pub(crate) fn damage_of(trial: &Trial, tag: TrialTag, id: StreamId, example: &Example) -> Vec<String> {
    let stream = trial.stream(id);
    let mut got = example.bytes.clone();
    if example.checksum_pending {
        checksums::finish_outermost(&mut got);
    }
    if stream.answer.is_some() {
        return vec![why_answer_is_corrupted(trial, tag, id, example.index, example.port, &got)];
    }
    let Some(index) = example.index else { return vec![why_unnumbered(&got, stream.signed)] };
    let sent = FrameBuilder::in_trial(id, stream, tag).frame(index, Stamp::new(tag, 0));
    damage::find(&Comparison::new(stream, &sent, &got))
}

fn why_answer_is_corrupted(
    trial: &Trial,
    tag: TrialTag,
    id: StreamId,
    index: Option<u64>,
    port: PortId,
    got: &[u8],
) -> String {
    let arrival = Arrival { port, bytes: got, time: Nanos(0), checksum_pending: false };
    match index.and_then(|index| damage_of_answer(trial, tag, id, index, arrival)) {
        Some(damage) => damage.to_owned(),
        None => why_unnumbered(got, false),
    }
}

/// Says what is wrong with a frame that is too damaged to tell its index.
fn why_unnumbered(got: &[u8], is_signed: bool) -> String {
    if dissect::headers(got).any(|header| header.fragment) {
        return difference("packet", "a whole one", "an IP fragment");
    }
    let declared_end = dissect::headers(got).find_map(|header| header.declared_end).unwrap_or(0);
    if declared_end > got.len() {
        return difference("size", format!("{}B", declared_end + FCS_LEN), format!("{}B", got.len() + FCS_LEN));
    }
    if !is_signed {
        return difference("content", "that of a frame which was sent", "other bytes behind the stream's headers");
    }
    let signature = &got[got.len().saturating_sub(signature::LEN)..];
    difference("signature", "one that passes its check", hex(signature))
}

pub(super) fn difference(what: impl Display, expected: impl Display, got: impl Display) -> String {
    format!("{what}: expected {expected}, got {got}")
}
