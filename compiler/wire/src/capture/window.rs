//! A view that slides over the input, so that records are read where they lie.

use std::io::{Cursor, ErrorKind, Read};

use flate2::read::MultiGzDecoder;

use super::error::{Cause, ReadError};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Small enough to stay in a core's cache.
const FIRST_SIZE: usize = 128 << 10;

pub(super) struct Window {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The place of `start` in the input.
    offset: u64,
    compressed: bool,
    ended: bool,
    ended_early: bool,
}

impl Window {
    pub fn new(input: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut window = Self::over(Box::new(input), false);
        window.fill(GZIP_MAGIC.len())?;
        if window.bytes().starts_with(GZIP_MAGIC) {
            let whole = Cursor::new(window.bytes().to_vec()).chain(window.input);
            return Ok(Self::over(Box::new(MultiGzDecoder::new(whole)), true));
        }
        Ok(window)
    }

    fn over(input: Box<dyn Read + Send>, compressed: bool) -> Self {
        let buffer = vec![0; FIRST_SIZE];
        Self { input, buffer, start: 0, end: 0, offset: 0, compressed, ended: false, ended_early: false }
    }

    /// Brings `len` bytes into view, waiting for no more than those. False if the input ends first.
    #[inline]
    pub fn fill(&mut self, len: usize) -> Result<bool, ReadError> {
        if self.end - self.start >= len { Ok(true) } else { self.refill(len) }
    }

    #[cold]
    fn refill(&mut self, len: usize) -> Result<bool, ReadError> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < len && !self.ended {
            // Growing only for bytes that came keeps a false length from costing memory.
            if self.end == self.buffer.len() {
                self.buffer.resize(self.end * 2, 0);
            }
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.end += count,
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    ErrorKind::UnexpectedEof => (self.ended, self.ended_early) = (true, true),
                    ErrorKind::InvalidInput | ErrorKind::InvalidData if self.compressed => {
                        return Err(self.error_at(self.offset + self.end as u64, Cause::Gzip(error)));
                    }
                    _ => return Err(self.error_at(self.offset + self.end as u64, Cause::Io(error))),
                },
            }
        }
        Ok(self.end >= len)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Moves past `len` bytes that are in view, and lends them.
    #[inline]
    pub fn take(&mut self, len: usize) -> &[u8] {
        self.start += len;
        self.offset += len as u64;
        &self.buffer[self.start - len..self.start]
    }

    /// Moves past `len` bytes without holding them all. False if the input ends first.
    pub fn skip(&mut self, mut len: usize) -> Result<bool, ReadError> {
        while len > 0 && self.fill(1)? {
            len -= self.take(len.min(self.bytes().len())).len();
        }
        Ok(len == 0)
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// At the end of the input: whether something was begun at or after `record` and not finished.
    pub fn is_cut_after(&self, record: u64) -> bool {
        self.ended_early || self.offset > record || self.end > self.start
    }

    pub fn error_at(&self, offset: u64, cause: Cause) -> ReadError {
        ReadError { cause, offset, compressed: self.compressed }
    }
}
