//! What is done to a capture's frames as they are read, because it decides how many there are and how long.

use std::collections::VecDeque;

use trafspec_wire::{FCS_LEN, MAX_FRAME};

use super::tags::{Popped, Pushed};
use super::{checksums, segments};
use crate::matching::PatternMatcher;
use crate::program::{HeaderPattern, Pattern};

/// The steps, in the order in which they are taken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Preparation {
    pub only: Vec<Pattern>,
    pub skip: Vec<Pattern>,
    pub mtu: Option<usize>,
    pub pop: Vec<HeaderPattern>,
    /// The outermost comes first.
    pub push: Vec<Pushed>,
}

/// What the steps of a [`Preparation`] came to, over both sides of a split.
#[derive(Clone, Debug, Default)]
pub(crate) struct PreparationCounts {
    /// This says of each pattern of `only`, and then of `skip`, whether any frame matches it.
    pub is_matched: Vec<bool>,
    pub not_chosen: u64,
    /// These frames are over the MTU, and cannot be cut.
    pub over_mtu: u64,
    /// So many frames lack each header of `pop`, of all the `frames`.
    pub not_popped: Vec<u64>,
    pub not_labelled: u64,
    pub frames: u64,
    /// These are too long to send, after all the steps.
    pub too_long: u64,
}

pub(super) struct Preparer {
    only: Vec<PatternMatcher>,
    skip: Vec<PatternMatcher>,
    mtu: Option<usize>,
    pop: Vec<Popped>,
    push: Vec<Pushed>,
    pub counts: PreparationCounts,
}

impl Preparer {
    pub fn new(steps: &Preparation) -> Self {
        Self {
            only: steps.only.iter().map(PatternMatcher::new).collect(),
            skip: steps.skip.iter().map(PatternMatcher::new).collect(),
            mtu: steps.mtu,
            pop: steps.pop.iter().filter_map(Popped::new).collect(),
            push: steps.push.clone(),
            counts: PreparationCounts {
                is_matched: vec![false; steps.only.len() + steps.skip.len()],
                not_popped: vec![0; steps.pop.len()],
                ..PreparationCounts::default()
            },
        }
    }

    /// Returns whether `only` and `skip` let this frame be sent.
    #[inline]
    pub fn chooses(&mut self, frame: &[u8]) -> bool {
        let mut is_wanted = self.only.is_empty();
        let mut is_skipped = false;
        for (number, pattern) in self.only.iter().chain(&self.skip).enumerate() {
            if pattern.matches(frame) {
                self.counts.is_matched[number] = true;
                is_wanted |= number < self.only.len();
                is_skipped |= number >= self.only.len();
            }
        }
        self.counts.not_chosen += u64::from(is_skipped || !is_wanted);
        is_wanted && !is_skipped
    }

    #[inline]
    pub fn changes_frames(&self) -> bool {
        self.mtu.is_some() || !self.pop.is_empty() || !self.push.is_empty()
    }

    /// Returns the length of the longest frame that may come to something that can be sent.
    #[inline]
    pub fn longest(&self) -> usize {
        if self.mtu.is_some() { segments::LONGEST } else { MAX_FRAME - FCS_LEN }
    }

    /// Adds to `ready` the frames that are sent for this one, which must hold an Ethernet header.
    pub fn prepare(&mut self, frame: Vec<u8>, ready: &mut VecDeque<Vec<u8>>) {
        let mut pieces = None;
        if let Some(mtu) = self.mtu.filter(|&mtu| segments::exceeds(&frame, mtu)) {
            pieces = segments::cut(&frame, mtu);
            self.counts.over_mtu += u64::from(pieces.is_none() && frame.len() + FCS_LEN <= MAX_FRAME);
        }
        for mut piece in pieces.unwrap_or_else(|| vec![frame]) {
            self.counts.frames += 1;
            let has_changed = self.change_tags(&mut piece);
            if piece.len() + FCS_LEN > MAX_FRAME {
                self.counts.too_long += 1;
                continue;
            }
            if has_changed {
                checksums::finish(&mut piece);
            }
            ready.push_back(piece);
        }
    }

    /// Returns whether anything was popped or pushed.
    fn change_tags(&mut self, frame: &mut Vec<u8>) -> bool {
        let mut has_changed = false;
        // A tag that stays keeps those under it in place, and so does a label.
        let mut stays = None;
        for (header, not_popped) in self.pop.iter().zip(&mut self.counts.not_popped) {
            if stays != Some(header.protocol()) && header.pop(frame) {
                has_changed = true;
            } else {
                stays = Some(header.protocol());
                *not_popped += 1;
            }
        }
        let mut has_all = true;
        for header in self.push.iter().rev() {
            let is_pushed = header.push(frame);
            has_changed |= is_pushed;
            has_all &= is_pushed;
        }
        self.counts.not_labelled += u64::from(!has_all);
        has_changed
    }
}
