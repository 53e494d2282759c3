//! Finds the trial's tag, and deals with the frames that do not have it.
//!
//! A run chooses its tag at random, so the tag is taken from the first sound frame that fits the trial in all else.
//! Unknown frames that come before it are held, and are seen again once the tag is known. For example, a capture starts
//! with a frame whose signature is damaged, and goes on with a sound one that has tag 700. The second frame gives the
//! tag, and the first is then counted as corrupted.

use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TrialTag;

use super::Pass;
use crate::backends::captures::frame::{Frame, Role};

/// At most this many unknown frames are held until the tag is found.
const MOST_HELD: usize = 1 << 12;

impl Pass<'_> {
    pub(super) fn set_tag(&mut self, tag: TrialTag) {
        self.tag = Some(tag);
        self.arrivals.set_tag(tag);
        self.transmitted.set_tag(tag);
        self.leaving.set_tag(tag);
        for (frame, role) in std::mem::take(&mut self.held_for_tag) {
            self.see(&frame, role);
        }
    }

    /// Takes a frame that no analyser has identified.
    pub(super) fn see_unknown(&mut self, frame: &Frame, role: Role) {
        let frames_tag = self.tag_that_fits(frame, role);
        let Some(trials_tag) = self.tag else {
            self.held_for_tag.push_back((frame.clone(), role));
            if let Some(tag) = frames_tag {
                self.set_tag(tag);
            } else if self.held_for_tag.len() > MOST_HELD && !self.take_tag_from_request(1) {
                self.drop_oldest_held();
            }
            return;
        };
        if let Some(tag) = frames_tag
            && tag != trials_tag
        {
            *self.other_tags.entry(tag.number()).or_default() += 1;
            self.foreign += u64::from(role.receives);
        } else if role.receives {
            let is_ours = self.arrivals.analyser.salvage(frame.arrival(role.port, Nanos(0)));
            self.add_to_totals(frame, role.port, is_ours);
        }
    }

    /// Takes the tag from a damaged frame, since no sound one has shown it. If there is none of those either, the
    /// frames that are still held are known only by their headers.
    pub(super) fn give_up_on_tag(&mut self) {
        let mut tags = self
            .held_for_tag
            .iter()
            .filter_map(|(frame, role)| self.arrivals.analyser.tag_of_damaged(frame.arrival(role.port, Nanos(0))));
        if let Some(tag) = tags.find(|&tag| self.trial.free_tag(tag) == tag) {
            self.set_tag(tag);
            self.count_waiting_arrivals(0);
        }
        if self.take_tag_from_request(MOST_HELD) {
            self.count_waiting_arrivals(0);
        }
        while !self.held_for_tag.is_empty() {
            self.drop_oldest_held();
        }
        self.arrived += u64::from(self.arrivals.analyser.salvage_remaining_fragments());
    }

    /// The tag under which this would be a sound frame of the trial. None is looked for if the user gave one.
    fn tag_that_fits(&mut self, frame: &Frame, role: Role) -> Option<TrialTag> {
        if self.tag_was_given {
            return None;
        }
        let tag = self.arrivals.analyser.tag_of(frame.arrival(role.port, Nanos(0)))?;
        // No trial takes a tag that the frames of one of its replays already carry.
        let is_free = self.trial.free_tag(tag) == tag;
        is_free.then_some(tag)
    }

    /// Looks among so many of the oldest held frames for a request or a reply that shows the low bits of a tag.
    fn take_tag_from_request(&mut self, frames: usize) -> bool {
        let mut oldest = self.held_for_tag.iter().take(frames);
        let analyser = &self.arrivals.analyser;
        let tag = oldest.find_map(|(frame, role)| analyser.tag_of_request(frame.arrival(role.port, Nanos(0)), true));
        if let Some(tag) = tag {
            self.set_tag(tag);
        }
        tag.is_some()
    }

    fn drop_oldest_held(&mut self) {
        if let Some((frame, role)) = self.held_for_tag.pop_front()
            && role.receives
        {
            self.arrivals.analyser.forget_tag();
            let is_ours = self.arrivals.analyser.salvage(frame.arrival(role.port, Nanos(0)));
            self.add_to_totals(&frame, role.port, is_ours);
        }
    }
}
