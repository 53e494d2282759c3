//! Lines about frames that arrived, but not where, when or as they should have.

use trafspec_ir::program::{Destination, Metric};
use trafspec_ir::trial::StreamId;

use super::words::{self, by_port, count, counted};
use super::{Explainer, Subject};
use crate::analyser::vlan_of;
use crate::evidence;
use crate::results::{Doubt, Example, HarmedFrames, Tally, WhyCode};

/// So many differences of one frame are given.
const MOST_FINDINGS: usize = 4;

impl Explainer<'_> {
    pub(super) fn explain_arrivals(&mut self, id: StreamId) {
        let (_, results) = self.stream(id);
        let harms = |it: &Tally| it.misdirected + it.altered + it.corrupted + it.duplicates + it.reordered;
        if results.total(harms) == 0 {
            return;
        }
        let unseen = HarmedFrames::default();
        let harmed = self.clues.streams.get(id.index()).and_then(|clues| clues.harmed.as_deref()).unwrap_or(&unseen);
        let subject = self.stream_subject(id);
        self.explain_misdirected(id, &subject, harmed);
        self.explain_altered(id, &subject, harmed);
        self.explain_corrupted(id, &subject, harmed);
        self.explain_duplicates(id, &subject, harmed);
        self.explain_reordered(id, &subject, harmed);
    }

    /// Returns how many frames of a stream have a harm, or `None` if none has or it is not measured.
    fn harmed_frames(&self, id: StreamId, metric: Metric, counter: fn(&Tally) -> u64) -> Option<u64> {
        let frames = self.stream(id).1.total(counter);
        (frames > 0 && self.results.measures(id, metric)).then_some(frames)
    }

    fn explain_misdirected(&mut self, id: StreamId, subject: &Subject, harmed: &HarmedFrames) {
        let Some(frames) = self.harmed_frames(id, Metric::Misdirected, |tally| tally.misdirected) else { return };
        let (stream, results) = self.stream(id);
        let ports = by_port(self.trial, &results.by_port(|tally| tally.misdirected));
        let mut text = format!("{} misdirected, {ports}", count(frames));
        if stream.to == Destination::None {
            text += "; its `to` is `none`";
        } else if results.lost() == 0 {
            text += "; every frame also arrived where it should";
        }
        self.add(subject, WhyCode::Misdirected, text);

        if let Some(first) = &harmed.misdirected
            && let Some(arrived) = vlan_of(&first.bytes)
            && let Some(sent) = super::messages::constant_vlan(stream)
            && sent != Some(arrived)
        {
            let port = &self.trial.port(first.port).name;
            let text = format!(
                "a misdirected frame arrived on {port} with vlan.id {arrived}, and was sent with {}",
                words::vlan(sent)
            );
            self.add(subject, WhyCode::OtherVlan, text);
        }
    }

    fn explain_altered(&mut self, id: StreamId, subject: &Subject, harmed: &HarmedFrames) {
        let Some(frames) = self.harmed_frames(id, Metric::Altered, |tally| tally.altered) else { return };
        let mut text = format!("{} altered", count(frames));
        if let Some(first) = &harmed.altered {
            let mut differences = evidence::alterations(self.trial, self.clues.tag, id, first);
            differences.truncate(MOST_FINDINGS);
            if !differences.is_empty() {
                text += &format!("; the first has {}", differences.join("; "));
            }
        }
        self.add(subject, WhyCode::Altered, text);
    }

    fn explain_corrupted(&mut self, id: StreamId, subject: &Subject, harmed: &HarmedFrames) {
        let Some(frames) = self.harmed_frames(id, Metric::Corrupted, |tally| tally.corrupted) else { return };
        let (stream, _) = self.stream(id);
        let in_fragments = if self.results.measures(id, Metric::Fragmented) { harmed.in_fragments } else { 0 };
        if in_fragments > 0 {
            let may_reassemble = stream.signed && stream.step.is_none();
            let what = match (stream.reassemble, may_reassemble) {
                (true, _) => " that did not make up a sound packet",
                (false, true) => ", and so counted as corrupted; the stream has no `reassemble = true`",
                (false, false) => ", and so counted as corrupted",
            };
            self.add(subject, WhyCode::Fragmented, format!("{} arrived in IP fragments{what}", count(in_fragments)));
        }
        if frames <= in_fragments {
            return;
        }
        let in_one_piece = if in_fragments > 0 { " that arrived in one piece" } else { "" };
        let mut text = format!("{} corrupted{in_one_piece}", count(frames - in_fragments));
        if let Some(example) = &harmed.corrupted {
            let mut damage = evidence::damage_of(self.trial, self.clues.tag, id, example);
            damage.truncate(MOST_FINDINGS);
            text += &format!("; in {}, {}", self.example_name(id, example), damage.join("; "));
        }
        self.add(subject, WhyCode::Corrupted, text);
    }

    fn example_name(&self, id: StreamId, example: &Example) -> String {
        example.index.and_then(|index| self.known_frame(id, index)).unwrap_or_else(|| "one of them".to_owned())
    }

    /// Returns a frame's name, unless an arrival may have been taken for another frame with the same bytes.
    fn known_frame(&self, id: StreamId, index: u64) -> Option<String> {
        (!self.muddled.contains(&id)).then(|| evidence::frame_name(self.trial.stream(id), index))
    }

    fn explain_duplicates(&mut self, id: StreamId, subject: &Subject, harmed: &HarmedFrames) {
        let Some(frames) = self.harmed_frames(id, Metric::Duplicates, |tally| tally.duplicates) else { return };
        let ports = by_port(self.trial, &self.stream(id).1.by_port(|tally| tally.duplicates));
        let mut text = format!("{}, {ports}", counted(frames, "duplicate"));
        if let Some(frame) = harmed.first_duplicate.and_then(|index| self.known_frame(id, index)) {
            text += &format!("; the first is a copy of {frame}");
        }
        self.add(subject, WhyCode::Duplicates, text);
    }

    fn explain_reordered(&mut self, id: StreamId, subject: &Subject, harmed: &HarmedFrames) {
        let Some(frames) = self.harmed_frames(id, Metric::Reordered, |tally| tally.reordered) else { return };
        let Some(frame) = harmed.first_reordered.and_then(|index| self.known_frame(id, index)) else { return };
        let ports = by_port(self.trial, &self.stream(id).1.by_port(|tally| tally.reordered));
        let behind = counted(harmed.furthest_behind, "place");
        let text = format!("{} reordered, {ports}, by at most {behind}; the first is {frame}", count(frames));
        self.add(subject, WhyCode::Reordered, text);
    }

    /// Tells of the unknown frames on each port that may be some of those that were lost.
    pub(super) fn explain_frames_in_doubt(&mut self) {
        let mut by_traffic = std::collections::BTreeMap::new();
        for uncertainty in &self.results.uncertain {
            let (Some(port), Doubt::SameHeaders | Doubt::Resembles) = (uncertainty.port, uncertainty.doubt) else {
                continue;
            };
            let lossy = uncertainty.streams.iter().filter(|&&id| self.is_lossy(id));
            let mut suspects: Vec<_> = lossy.map(|&id| self.trial.stream(id).traffic).collect();
            suspects.sort_unstable();
            suspects.dedup();
            for traffic in suspects {
                *by_traffic.entry((traffic, port)).or_insert(0) += uncertainty.frames;
            }
        }
        for ((traffic, port), frames) in by_traffic {
            let frames = counted(frames, "unknown frame");
            let text = format!("{frames} arrived on {} that may be its own, changed", self.trial.port(port).name);
            self.add(&self.traffic_subject(traffic), WhyCode::InDoubt, text);
        }
    }
}
