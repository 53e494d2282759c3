//! Reads a replay's frames in order. It keeps the chunk that it is in, so most frames take no division and no lock.

use std::sync::Arc;

use super::ReplayFile;
use super::chunk::{self, Chunk, Entry};

pub(crate) struct Playhead {
    file: Arc<ReplayFile>,
    chunk: Arc<Chunk>,
    chunk_number: Option<usize>,
    /// The index in the replay of the chunk's first frame.
    first: u64,
    /// The loop that it is in.
    round: u64,
}

impl Playhead {
    pub fn new(file: Arc<ReplayFile>) -> Self {
        Self { file, chunk: Arc::default(), chunk_number: None, first: 0, round: 0 }
    }

    /// Returns the loop that frame `index` is in, its chunk, and the entries of that chunk from the frame's on.
    #[inline(always)]
    pub(super) fn at(&mut self, index: u64) -> (u64, &Chunk, &[Entry]) {
        if index.wrapping_sub(self.first) >= self.chunk.entries.len() as u64 {
            self.seek(index);
        }
        (self.round, &self.chunk, &self.chunk.entries[(index - self.first) as usize..])
    }

    pub(super) fn has_failed(&self) -> bool {
        self.file.failure().is_some()
    }

    #[inline(never)]
    fn seek(&mut self, index: u64) {
        let (round, number) = self.file.locate(index);
        let chunk_number = (number / chunk::FRAMES) as usize;
        if self.chunk_number != Some(chunk_number) {
            self.chunk = self.file.chunk(chunk_number);
            self.chunk_number = Some(chunk_number);
        }
        self.round = round;
        self.first = index - number % chunk::FRAMES;
    }
}
