//! Counts the frames of a replay in which a rewrite finds its headers.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use super::{ReplayFile, Target, chunk, headers};

/// What a frame has of one [`Target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TargetMatch {
    Nothing,
    /// It has the header, but that goes without one of the fields, as a GRE header may without a key.
    Header,
    Fields,
}

/// For each way in which frames answer a list of targets, this has the number of such frames.
pub(crate) type Matches = HashMap<Vec<TargetMatch>, u64>;

impl ReplayFile {
    /// This takes a pass over the frames, once for each list of targets.
    pub(crate) fn matches(&self, targets: &[Target]) -> Arc<Matches> {
        let mut known = self.matches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, matches)) = known.iter().find(|(asked, _)| asked == targets) {
            return matches.clone();
        }
        let mut matches = Matches::new();
        let mut answers = Vec::new();
        for number in 0..self.stats.frames.div_ceil(chunk::FRAMES) {
            let chunk = self.chunk(number as usize);
            for frame in chunk.entries.iter().map(|entry| chunk.frame(entry)) {
                let headers = headers::find(frame);
                answers.clear();
                answers.extend(targets.iter().map(|target| match target.find(frame, &headers) {
                    None => TargetMatch::Nothing,
                    Some(header) if target.fields.iter().all(|it| header.locate(frame, it).is_some()) => {
                        TargetMatch::Fields
                    }
                    Some(_) => TargetMatch::Header,
                }));
                match matches.get_mut(&answers) {
                    Some(count) => *count += 1,
                    None => _ = matches.insert(answers.clone(), 1),
                }
            }
        }
        let matches = Arc::new(matches);
        known.push((targets.to_vec(), matches.clone()));
        matches
    }
}
