//! A view that slides over the input, so that records are read where they lie.

use std::io::{Cursor, ErrorKind, Read};

use super::Compression;
use super::error::{Cause, ReadError};

/// Small enough to stay in a core's cache.
const FIRST_SIZE: usize = 128 << 10;

pub(super) struct Window {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The place of `start` in the input.
    offset: u64,
    compression: Option<Compression>,
    ended: bool,
    ended_early: bool,
}

impl Window {
    pub fn new(input: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut window = Self::over(Box::new(input), None);
        window.fill(Compression::MAGIC_LEN)?;
        let Some(compression) = Compression::of(window.bytes()) else { return Ok(window) };
        let whole = Cursor::new(window.bytes().to_vec()).chain(window.input);
        match compression.decoder(whole) {
            Ok(decoder) => Ok(Self::over(decoder, Some(compression))),
            Err(error) => Err(ReadError { cause: Cause::Io(error), offset: 0, compressed: false }),
        }
    }

    fn over(input: Box<dyn Read + Send>, compression: Option<Compression>) -> Self {
        let buffer = vec![0; FIRST_SIZE];
        Self { input, buffer, start: 0, end: 0, offset: 0, compression, ended: false, ended_early: false }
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
                    _ => {
                        let cause = match self.compression {
                            // An error that does not come from the system is the decoder's.
                            Some(compression) if error.raw_os_error().is_none() => Cause::Damaged(compression, error),
                            _ => Cause::Io(error),
                        };
                        return Err(self.error_at(self.offset + self.end as u64, cause));
                    }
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

    pub fn compression(&self) -> Option<Compression> {
        self.compression
    }

    /// At the end of the input: whether something was begun at or after `record` and not finished.
    pub fn is_cut_after(&self, record: u64) -> bool {
        self.ended_early || self.offset > record || self.end > self.start
    }

    pub fn error_at(&self, offset: u64, cause: Cause) -> ReadError {
        ReadError { cause, offset, compressed: self.compression.is_some() }
    }
}
