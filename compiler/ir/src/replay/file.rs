//! The frames that a replay takes from a file, by number.
//!
//! One pass learns what planning needs. A small file stays in memory; a large one is read again as it is sent, and
//! only its most recent chunks are kept.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{fmt, fs};

use trafspec_wire::signature::Signature;

use super::chunk::{self, Chunk, Entry, Marking, Position};
use super::cursor::{Anomalies, Cursor, Selection, find_sides};
use super::matches::Matches;
use super::prepare::PreparationCounts;
use super::rewrite::Target;
use super::sides::Sides;

const PRELOADED: usize = 32 << 20;
/// This many bytes cover the frames that are on their way, which the receiver reads after the sender.
const CACHED: usize = 24 << 20;
/// Replays of one file may each be at a place of their own.
const CURSORS: usize = 8;

pub struct ReplayFile {
    selection: Selection,
    /// If the replay is split, both of its sides share this.
    sides: Option<Arc<Sides>>,
    summaries: Vec<ChunkSummary>,
    store: Store,
    failure: OnceLock<String>,
    pub(crate) stats: CaptureStats,
    /// These are the answers that [`Self::matches`] has given.
    pub(super) matches: Mutex<Vec<(Vec<Target>, Arc<Matches>)>>,
}

#[derive(Default)]
pub(crate) struct CaptureStats {
    pub frames: u64,
    /// The sum of the frames' sizes, with the FCS.
    pub bytes: u64,
    pub least_size: u32,
    pub most_size: u32,
    most_untagged: u32,
    /// Where a second loop would start: one mean gap after the file's last frame.
    pub period: Position,
    pub has_made_headers: bool,
    pub has_ip_to_group: bool,
    pub(super) markings: BTreeSet<Option<Marking>>,
    /// The tags of the signatures in it, if it is a capture of a trial.
    pub tags: BTreeSet<u16>,
    pub anomalies: Anomalies,
    pub preparation: PreparationCounts,
}

/// What is known of a chunk without reading it.
struct ChunkSummary {
    position: Position,
    bytes_before: u64,
    fingerprint: u64,
}

enum Store {
    Preloaded(Vec<Arc<Chunk>>),
    Streamed(Mutex<Cache>),
}

#[derive(Default)]
struct Cache {
    chunks: BTreeMap<usize, Arc<Chunk>>,
    oldest_first: VecDeque<usize>,
    memory: usize,
    cursors: Vec<Cursor>,
}

impl CaptureStats {
    fn add(&mut self, chunk: &Chunk) {
        for entry in &chunk.entries {
            let (frame, size) = (chunk.frame(entry), entry.size());
            self.least_size = if self.frames == 0 { size } else { self.least_size.min(size) };
            self.most_size = self.most_size.max(size);
            self.most_untagged = self.most_untagged.max(size - if frame[12..14] == [0x81, 0] { 4 } else { 0 });
            self.frames += 1;
            self.bytes += u64::from(size);
            self.has_made_headers |= entry.made_header;
            self.has_ip_to_group |= entry.is_ip_to_group;
            self.markings.insert(entry.marking);
            self.tags.extend(Signature::at_end(frame).map(|signature| signature.trial.number()));
        }
    }
}

impl ReplayFile {
    /// Every check and every trial of a search asks again, so a file is scanned once for as long as it is unchanged.
    pub(crate) fn open(selection: Selection) -> Result<Arc<Self>, String> {
        type Version = (u64, Option<SystemTime>);
        static OPENED: Mutex<Vec<(Version, Arc<ReplayFile>)>> = Mutex::new(Vec::new());

        let metadata = fs::metadata(&selection.file).map_err(|cause| cause.to_string())?;
        if !metadata.is_file() {
            return Err("it is not a plain file, which a replay needs because it reads it more than once".to_owned());
        }
        let version = (metadata.len(), metadata.modified().ok());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        opened.retain(|(known, file)| file.selection.file != selection.file || *known == version);
        if let Some((_, file)) = opened.iter().find(|(_, file)| file.selection == selection) {
            return Ok(file.clone());
        }
        let mut sides = None;
        if let Some((split, side)) = &selection.side {
            let other_side = Selection { side: Some((split.clone(), side.other())), ..selection.clone() };
            sides = match opened.iter().find(|(_, file)| file.selection == other_side) {
                Some((_, file)) => file.sides.clone(),
                None => Some(Arc::new(find_sides(&selection, split)?)),
            };
        }
        let file = Arc::new(Self::read(selection, sides)?);
        opened.push((version, file.clone()));
        Ok(file)
    }

    fn read(selection: Selection, sides: Option<Arc<Sides>>) -> Result<Self, String> {
        let mut cursor = Cursor::open(&selection, sides.clone())?;
        let mut stats = CaptureStats::default();
        let mut summaries = Vec::new();
        let mut chunks = Vec::new();
        let mut memory = 0;
        while let chunk = cursor.next_chunk()?
            && let Some(first) = chunk.entries.first()
        {
            summaries.push(ChunkSummary {
                position: first.position,
                bytes_before: stats.bytes,
                fingerprint: chunk.fingerprint(),
            });
            stats.add(&chunk);
            memory += chunk.memory();
            chunks.push(Arc::new(chunk));
            if memory > PRELOADED {
                chunks.clear();
            }
        }
        let Position { nanos, frames, .. } = cursor.reached;
        let gaps = frames.max(2) - 1;
        let mean_gap = (nanos.saturating_add(gaps / 2) / gaps).max(nanos.min(1));
        stats.period = Position { nanos: nanos.saturating_add(mean_gap), ..cursor.reached };
        stats.anomalies = cursor.anomalies;
        stats.preparation = cursor.preparer.counts;
        let store = if memory > PRELOADED { Store::Streamed(Mutex::default()) } else { Store::Preloaded(chunks) };
        Ok(Self { selection, sides, summaries, store, failure: OnceLock::new(), stats, matches: Mutex::default() })
    }

    /// The size of its largest frame, less the 802.1Q tag that comes free of an MTU.
    pub fn largest_untagged(&self) -> u32 {
        self.stats.most_untagged
    }

    /// Why a part of the file could not be read again. What was sent from then on is not the capture.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    #[inline]
    fn with_chunk<T>(&self, number: usize, read: impl FnOnce(&Chunk) -> T) -> T {
        match &self.store {
            Store::Preloaded(chunks) => read(&chunks[number]),
            Store::Streamed(cache) => read(&self.cached(cache, number)),
        }
    }

    pub(super) fn chunk(&self, number: usize) -> Arc<Chunk> {
        match &self.store {
            Store::Preloaded(chunks) => chunks[number].clone(),
            Store::Streamed(cache) => self.cached(cache, number),
        }
    }

    fn cached(&self, cache: &Mutex<Cache>, number: usize) -> Arc<Chunk> {
        let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(chunk) = cache.chunks.get(&number) {
            return chunk.clone();
        }
        let chunk = Arc::new(self.read_again(&mut cache.cursors, number).unwrap_or_else(|cause| {
            let file = self.selection.file.display();
            self.failure.get_or_init(|| format!("{file} could not be read to its end: {cause}"));
            // Senders stop at the failure; this only lets those who ask on their way there get an answer.
            let (position, len) = (self.summaries[number].position, 60);
            let entry = Entry {
                position,
                start: 0,
                skipped_before: 0,
                len,
                marking: None,
                made_header: false,
                is_ip_to_group: false,
                pair_hash: 0,
            };
            Chunk { entries: vec![entry; chunk::FRAMES as usize], bytes: vec![0; len.into()] }
        }));
        while cache.memory > CACHED
            && let Some(oldest) = cache.oldest_first.pop_front().and_then(|oldest| cache.chunks.remove(&oldest))
        {
            cache.memory -= oldest.memory();
        }
        cache.memory += chunk.memory();
        cache.oldest_first.push_back(number);
        cache.chunks.insert(number, chunk.clone());
        chunk
    }

    fn read_again(&self, cursors: &mut Vec<Cursor>, number: usize) -> Result<Chunk, String> {
        if let Some(cause) = self.failure() {
            return Err(cause.to_owned());
        }
        let before = cursors.iter().enumerate().filter(|(_, cursor)| cursor.chunks_read <= number);
        let mut cursor = match before.max_by_key(|(_, cursor)| cursor.chunks_read) {
            Some((nearest, _)) => cursors.remove(nearest),
            None => Cursor::open(&self.selection, self.sides.clone())?,
        };
        while cursor.chunks_read < number {
            cursor.next_chunk()?;
        }
        let chunk = cursor.next_chunk()?;
        cursors.push(cursor);
        cursors.drain(..cursors.len().saturating_sub(CURSORS));
        if chunk.fingerprint() == self.summaries[number].fingerprint {
            Ok(chunk)
        } else {
            Err("it has changed".to_owned())
        }
    }

    /// The loop that frame `index` of a replay is in, and its number there.
    #[inline]
    pub(super) fn locate(&self, index: u64) -> (u64, u64) {
        (index / self.stats.frames, index % self.stats.frames)
    }

    /// `number` is within one loop.
    #[inline]
    pub(super) fn with_frame<T>(&self, number: u64, read: impl FnOnce(&Entry, &[u8]) -> T) -> T {
        self.with_chunk((number / chunk::FRAMES) as usize, |chunk| {
            let entry = &chunk.entries[(number % chunk::FRAMES) as usize];
            read(entry, chunk.frame(entry))
        })
    }

    #[inline]
    pub(crate) fn size(&self, index: u64) -> u32 {
        self.with_frame(self.locate(index).1, |entry, _| entry.size())
    }

    /// The sizes of the first `count` frames, through as many loops as that takes.
    pub(crate) fn total_size(&self, count: u64) -> u64 {
        let (loops, number) = self.locate(count);
        let (chunk, within) = ((number / chunk::FRAMES) as usize, (number % chunk::FRAMES) as usize);
        let sum = |chunk: &Chunk| chunk.entries[..within].iter().map(|entry| u64::from(entry.size())).sum();
        let rest = if within == 0 { 0 } else { self.with_chunk(chunk, sum) };
        loops * self.stats.bytes + self.summaries[chunk].bytes_before + rest
    }

    /// How many frames of one loop `fit`. All before a frame that has `begun` do, and none that has not.
    pub(super) fn leading(&self, begun: impl Fn(Position) -> bool, fits: impl Fn(&Entry) -> bool) -> u64 {
        let Some(last) = self.summaries.partition_point(|summary| begun(summary.position)).checked_sub(1) else {
            return 0;
        };
        last as u64 * chunk::FRAMES + self.with_chunk(last, |chunk| chunk.entries.partition_point(fits)) as u64
    }
}

impl fmt::Debug for ReplayFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.selection.fmt(out)
    }
}
