//! Payload bytes and their checksums, without touching each byte for each frame.

use std::sync::{Arc, LazyLock};

use trafspec_wire::MAX_FRAME;

use crate::program::{Payload, scramble};
use crate::trial::Stream;
use crate::values::draw;

/// A random payload is a slice of one pool, from one of this many even offsets.
const RANDOM_STARTS: usize = 1 << 15;

/// Every payload is a slice of a pool.
#[derive(Clone, Debug)]
pub struct PayloadSource {
    pool: Arc<Pool>,
    seed: Option<u64>,
}

#[derive(Debug)]
struct Pool {
    bytes: Vec<u8>,
    /// The sum of the words before each word.
    sums: Vec<u32>,
}

impl Pool {
    fn new(len: usize, byte: impl Fn(usize) -> u8) -> Arc<Self> {
        let bytes: Vec<u8> = (0..len + 2).map(byte).collect();
        let totals = bytes.as_chunks().0.iter().scan(0, |total, &word| {
            *total += u32::from(u16::from_be_bytes(word));
            Some(*total)
        });
        Arc::new(Self { sums: std::iter::once(0).chain(totals).collect(), bytes })
    }
}

impl PayloadSource {
    pub fn new(stream: &Stream) -> Self {
        static ZEROS: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new(MAX_FRAME, |_| 0));
        static INCREMENTING: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new(MAX_FRAME, |at| at as u8));
        static RANDOM: LazyLock<Arc<Pool>> =
            LazyLock::new(|| Pool::new(2 * RANDOM_STARTS + MAX_FRAME, |at| draw(1, at as u64) as u8));

        let pool = match &stream.payload {
            Payload::Zeros => ZEROS.clone(),
            Payload::Incrementing => INCREMENTING.clone(),
            Payload::Random => RANDOM.clone(),
            Payload::Repeat(pattern) => Pool::new(stream.sizes.max() as usize, |at| pattern[at % pattern.len()]),
        };
        let seed = || stream.name.bytes().fold(2, |seed, byte| scramble(seed ^ u64::from(byte)));
        Self { pool, seed: (stream.payload == Payload::Random).then(seed) }
    }

    /// Whether frames of one size all have the same payload.
    pub fn is_constant(&self) -> bool {
        self.seed.is_none()
    }

    #[inline]
    fn start(&self, index: u64) -> usize {
        self.seed.map_or(0, |seed| (draw(seed, index) % RANDOM_STARTS as u64) as usize * 2)
    }

    /// The first `len` bytes of the payload of frame `index`.
    #[inline]
    pub fn bytes(&self, index: u64, len: usize) -> &[u8] {
        &self.pool.bytes[self.start(index)..][..len]
    }

    /// The sum of those bytes as big-endian words, not folded.
    #[inline]
    pub fn sum(&self, index: u64, len: usize) -> u32 {
        let (start, Pool { bytes, sums }) = (self.start(index), &*self.pool);
        let odd = if len % 2 == 1 { u32::from(bytes[start + len - 1]) << 8 } else { 0 };
        sums[(start + len) / 2] - sums[start / 2] + odd
    }
}
