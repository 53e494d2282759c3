//! The recent requests of a trial, and which of them a reply belongs to.
//!
//! Requests that a reply cannot tell apart are taken in turn. For example, requests 3, 13 and 23 have one tuple. The
//! first reply goes to 3, and the second to 13 if that has left, or else it is a duplicate of the first.

use std::collections::VecDeque;

use foldhash::{HashMap, HashMapExt};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;

/// This many of the most recent requests are remembered. They take about 32MB.
pub(super) const REMEMBERED: usize = 1 << 18;
/// Two conversions between clocks may disagree by this many nanoseconds.
const CLOCK_NOISE: u64 = 100_000;

/// A request's place among all those that have been remembered.
pub(super) type Serial = u64;

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub stream: StreamId,
    pub index: u64,
    pub at: Nanos,
    /// This is the hash of what a reply keeps of it.
    pub key: u64,
    /// This is the hash of what a reply must bring back: an echo's payload or a DNS question. It is 0 if there is none.
    pub payload: u32,
    /// A request with the same key left so shortly before it that a reply may be that one's.
    pub follows_identical: bool,
    pub next_identical: Option<Serial>,
}

/// The requests with one key.
struct Identical {
    /// No reply goes to a request before this one.
    current: Serial,
    latest: Serial,
}

pub(super) struct Requests {
    recent: VecDeque<Request>,
    /// This is the serial of the first in `recent`.
    first: Serial,
    by_key: HashMap<u64, Identical>,
    /// This finds the signed requests by what their signatures say.
    by_signature: HashMap<(StreamId, u32), Serial>,
    /// A reply is not expected later than this. It is `None` where arrivals have no times on the trial's clock.
    pub patience: Option<Nanos>,
}

impl Requests {
    pub fn new(planned: u64, patience: Option<Nanos>) -> Self {
        // A table that is over half full grows as keys come and go, so it starts at its final size.
        let most = planned.min(REMEMBERED as u64) as usize;
        let by_key = HashMap::with_capacity(if planned > most as u64 { most + most / 2 } else { most });
        Self { recent: VecDeque::with_capacity(most), first: 0, by_key, by_signature: HashMap::new(), patience }
    }

    pub fn get(&self, serial: Serial) -> Option<&Request> {
        self.recent.get(serial.checked_sub(self.first)? as usize)
    }

    /// Forgets them all, and returns them in order.
    pub fn take_all(&mut self) -> VecDeque<Request> {
        self.by_key.clear();
        self.by_signature.clear();
        self.first += self.recent.len() as u64;
        std::mem::take(&mut self.recent)
    }

    /// Forgets the oldest request if there is no room for another, and returns it.
    pub fn make_room(&mut self) -> Option<Request> {
        if self.recent.len() < REMEMBERED {
            return None;
        }
        let oldest = self.recent.pop_front()?;
        match (oldest.next_identical, self.by_key.get_mut(&oldest.key)) {
            (Some(next), Some(identical)) => identical.current = identical.current.max(next),
            _ => _ = self.by_key.remove(&oldest.key),
        }
        self.by_signature.remove(&(oldest.stream, oldest.index as u32));
        self.first += 1;
        Some(oldest)
    }

    /// Remembers a request. Returns the stream of an identical one whose replies may be taken for its own.
    pub fn add(&mut self, mut request: Request, is_signed: bool) -> Option<StreamId> {
        let serial = self.first + self.recent.len() as u64;
        let identical = self.by_key.entry(request.key).or_insert(Identical { current: serial, latest: serial });
        let previous = std::mem::replace(&mut identical.latest, serial);
        let mut rival = None;
        if let Some(previous) = self.recent.get_mut((previous - self.first) as usize) {
            previous.next_identical = Some(serial);
            request.follows_identical = self.patience.is_none_or(|patience| request.at.0 < previous.at.0 + patience.0);
            rival = request.follows_identical.then_some(previous.stream);
        }
        if is_signed {
            self.by_signature.insert((request.stream, request.index as u32), serial);
        }
        self.recent.push_back(request);
        rival
    }

    pub fn signed(&self, stream: StreamId, index: u32) -> Option<Serial> {
        self.by_signature.get(&(stream, index)).copied()
    }

    /// Returns the request with this key whose turn it is, whether or not it has left.
    pub fn current(&self, key: u64) -> Option<&Request> {
        self.get(self.by_key.get(&key)?.current)
    }

    /// Returns the request that a reply with this key belongs to, and whether it may as well be another's.
    pub fn choose(&mut self, key: u64, now: Nanos, is_awaited: impl Fn(&Request) -> bool) -> Option<(Serial, bool)> {
        let identical = self.by_key.get_mut(&key)?;
        let request = |serial: Serial| &self.recent[(serial - self.first) as usize];
        loop {
            let current = request(identical.current);
            if current.at.0 > now.0.saturating_add(CLOCK_NOISE) {
                return None;
            }
            let Some(next) = current.next_identical.filter(|&next| request(next).at <= now) else {
                return Some((identical.current, current.follows_identical));
            };
            let is_overdue = self.patience.is_some_and(|patience| now.0 >= current.at.0 + patience.0);
            if is_awaited(current) && !is_overdue {
                return Some((identical.current, true));
            }
            identical.current = next;
        }
    }
}
