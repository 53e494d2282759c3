//! Names the lost frames of a replay as Wireshark numbers them in the user's file.

use std::collections::BTreeSet;

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::trial::StreamId;
use trafspec_wire::dissect;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::words::{self, count};
use super::{Explainer, Subject};
use crate::results::WhyCode;

/// So many lost frames of each copy are looked up, and so many numbers or ranges of them are listed.
const MOST_LOOKED_UP: usize = 4096;
const MOST_LISTED: usize = 20;

/// As in `3`, `7` and `10 to 15`.
fn ranges(numbers: &BTreeSet<u64>) -> Vec<String> {
    let numbers = Vec::from_iter(numbers.iter().copied());
    let mut items = Vec::new();
    for run in numbers.chunk_by(|one, next| one + 1 == *next) {
        match run {
            [first, _, .., last] => items.push(format!("{first} to {last}")),
            _ => items.extend(run.iter().map(u64::to_string)),
        }
    }
    items
}

impl Explainer<'_> {
    pub(super) fn explain_replay(&mut self, subject: &Subject, id: StreamId) {
        let (stream, results) = self.stream(id);
        let (Some(playback), Some(clues)) = (&stream.replay, self.clues.streams.get(id.index())) else { return };
        let builder = FrameBuilder::new(id, stream);
        let mut numbers = BTreeSet::new();
        let mut stacks = BTreeSet::new();
        let mut looked_up = 0;
        for index in clues.lost.iter().flat_map(|lost| lost.indices().take(MOST_LOOKED_UP)) {
            looked_up += 1;
            if numbers.insert(playback.place_in_file(index).number) {
                let frame = builder.frame(index, Stamp::new(TrialTag::default(), 0));
                stacks.insert(Vec::from_iter(dissect::headers(&frame).map(|it| it.protocol.name())).join(" / "));
            }
        }
        let mut items = ranges(&numbers);
        let is_whole = looked_up == results.lost() && items.len() <= MOST_LISTED;
        items.truncate(MOST_LISTED);
        let file = self.program.traffic(stream.traffic).replay.as_ref().map(|replay| &replay.file.value);
        let mut text = format!(
            "{} lost from {} to {}: {}{} {} of {}",
            count(results.lost()),
            self.trial.port(stream.from).name,
            words::ports(self.trial, stream.to.ports().iter().copied(), "or"),
            if is_whole { "" } else { "among them " },
            if numbers.len() == 1 { "frame" } else { "frames" },
            words::list(items, "and"),
            file.and_then(|file| file.file_name()).unwrap_or_default().display(),
        );
        if self.muddled.contains(&id) {
            text += ", or others with the same bytes";
        }
        if let (true, 1, Some(stack)) = (is_whole, stacks.len(), stacks.first()) {
            text += &format!(" ({stack})");
        }
        self.add(subject, WhyCode::LostInReplay, text);
    }
}
