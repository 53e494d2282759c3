//! Gathers the IP fragments that arrive, so that the frame which they were made from is known, and counts once.
//!
//! A stream's frames often share one IP identification, so a datagram also ends when one of its offsets comes again.
//! For example, fragments arrive with the offsets 0, 1480, 0, 0 and 1480. The first two are one whole datagram, the
//! third is all that came of another, and the last two are a third.

use std::collections::{BTreeMap, VecDeque};

use hashlink::LinkedHashMap;
use trafspec_ir::program::PortId;
use trafspec_wire::Protocol;
use trafspec_wire::checksum::sum;
use trafspec_wire::dissect::HeaderSpan;

use super::tunnel;
use crate::analyser::Arrival;

/// Beyond this many bytes of waiting fragments, the oldest datagram is given up.
const MOST_BYTES: usize = 4 << 20;
/// A datagram is also given up once so many others have begun, before an IPv4 identification that counts comes again.
const MOST_AGE: u64 = 1 << 15;
const DONT_FRAGMENT: u8 = 0x40;
const IPV6_HEADER: usize = 40;
const IPV6_FRAGMENT: u8 = 44;
const IPV6_FRAGMENT_HEADER: usize = 8;

/// The port, the IP addresses and the identification.
type Key = (PortId, Vec<u8>, u32);

/// A frame that holds a fragment.
struct Fragment {
    frame: Vec<u8>,
    ip: HeaderSpan,
    /// This is where the headers that every fragment repeats end. IPv6 has its fragment header here.
    headers_end: usize,
    /// In IPv6, this byte announces the fragment header.
    announced_at: usize,
    data_start: usize,
    identification: u32,
    offset: usize,
    is_last: bool,
    checksum_pending: bool,
}

impl Fragment {
    /// Reads the outermost IP header of a frame that says it is a fragment's.
    fn of(arrival: Arrival<'_>) -> Option<Self> {
        let frame = arrival.bytes;
        let ip = arrival.fragment_header()?;
        let word = |at: usize| u16::from_be_bytes([frame[at], frame[at + 1]]);
        let mut fragment = Self {
            frame: frame.to_vec(),
            ip,
            headers_end: ip.end(),
            announced_at: ip.start + 6,
            data_start: ip.end(),
            identification: 0,
            offset: 0,
            is_last: false,
            checksum_pending: arrival.checksum_pending,
        };
        if ip.protocol == Protocol::Ipv4 {
            // The protocol is part of what tells IPv4 datagrams apart (RFC 791).
            fragment.identification = u32::from(word(ip.start + 4)) << 8 | u32::from(frame[ip.start + 9]);
            fragment.offset = usize::from(word(ip.start + 6) & 0x1fff) * 8;
            fragment.is_last = word(ip.start + 6) & 0x2000 == 0;
            return Some(fragment);
        }
        // The dissector has found these extension headers whole, and the fragment header among them.
        let mut at = ip.start + IPV6_HEADER;
        while frame[fragment.announced_at] != IPV6_FRAGMENT {
            fragment.announced_at = at;
            at += usize::from(frame[at + 1]) * 8 + 8;
        }
        fragment.headers_end = at;
        fragment.data_start = at + IPV6_FRAGMENT_HEADER;
        fragment.identification = u32::from(word(at + 4)) << 16 | u32::from(word(at + 6));
        fragment.offset = usize::from(word(at + 2) & 0xfff8);
        fragment.is_last = word(at + 2) & 1 == 0;
        Some(fragment)
    }

    /// Returns all that comes before its data.
    fn head(&self) -> &[u8] {
        &self.frame[..self.data_start]
    }

    fn data(&self) -> &[u8] {
        let end = self.ip.declared_end.unwrap_or(self.frame.len());
        &self.frame[self.data_start..end.clamp(self.data_start, self.frame.len())]
    }
}

/// The fragments of one IP packet.
pub(crate) struct Datagram {
    pub port: PortId,
    /// One of the fragments held a signature, by which the frame has already been counted.
    pub is_counted: bool,
    /// The fragments are kept by their offsets. There is at least one.
    fragments: BTreeMap<usize, Fragment>,
    data_len: usize,
    /// So many datagrams began before it.
    number: u64,
}

impl Datagram {
    fn is_whole(&self) -> bool {
        let Some((_, last)) = self.fragments.last_key_value() else { return false };
        last.is_last && self.fragments.contains_key(&0) && self.data_len == last.offset + last.data().len()
    }

    fn frame_bytes(&self) -> usize {
        self.fragments.values().map(|fragment| fragment.frame.len()).sum()
    }

    /// Returns the frame with the lowest offset, which says most about the packet.
    pub fn first_fragment(&self) -> &[u8] {
        self.fragments.values().next().map_or(&[], |fragment| &fragment.frame)
    }

    /// Returns whether one of its fragments says that the packet must not be fragmented.
    pub fn has_dont_fragment(&self) -> bool {
        let has_it = |it: &Fragment| it.ip.protocol == Protocol::Ipv4 && it.frame[it.ip.start + 6] & DONT_FRAGMENT != 0;
        self.fragments.values().any(has_it)
    }

    /// Returns the frames of the fragments, by their offsets.
    pub fn into_frames(self) -> impl Iterator<Item = Vec<u8>> {
        self.fragments.into_values().map(|fragment| fragment.frame)
    }

    /// Returns the frame as it would have arrived in one piece, if a host would accept every fragment.
    ///
    /// Reassembly writes new lengths and checksums, so it would hide wrong ones unless they were checked here.
    pub fn reassemble_if_sound(&self) -> Option<Vec<u8>> {
        let first = self.fragments.get(&0)?;
        let shared_headers = tunnel::shared_headers(first.head());
        let mut next_offset = 0;
        for (number, fragment) in self.fragments.values().enumerate() {
            let should_be_last = number + 1 == self.fragments.len();
            let fits = fragment.offset == next_offset
                && fragment.is_last == should_be_last
                && tunnel::shared_headers(fragment.head()) == shared_headers
                && !tunnel::has_fault_of_its_own(fragment.head(), first.head());
            if !fits || !tunnel::is_sound_around(&fragment.frame, &fragment.ip, fragment.checksum_pending) {
                return None;
            }
            next_offset += fragment.data().len();
        }
        let mut frame = self.reassemble()?;
        tunnel::mend_around(&mut frame, first.ip.start)?;
        Some(frame)
    }

    /// Returns the frame as it was before it was fragmented. The lengths of any tunnel around it are not mended.
    pub fn reassemble(&self) -> Option<Vec<u8>> {
        if !self.is_whole() {
            return None;
        }
        let first = self.fragments.get(&0)?;
        let mut frame = first.frame[..first.headers_end].to_vec();
        for fragment in self.fragments.values() {
            frame.extend_from_slice(fragment.data());
        }
        let start = first.ip.start;
        if first.ip.protocol == Protocol::Ipv4 {
            let length = u16::try_from(frame.len() - start).ok()?;
            frame[start + 2..][..2].copy_from_slice(&length.to_be_bytes());
            frame[start + 6] &= DONT_FRAGMENT;
            frame[start + 10..][..2].fill(0);
            let checksum = !sum(&frame[start..first.headers_end]);
            frame[start + 10..][..2].copy_from_slice(&checksum.to_be_bytes());
        } else {
            let length = u16::try_from(frame.len() - start - IPV6_HEADER).ok()?;
            frame[start + 4..][..2].copy_from_slice(&length.to_be_bytes());
            frame[first.announced_at] = first.frame[first.headers_end];
        }
        Some(frame)
    }
}

#[derive(Default)]
pub(crate) struct Reassembler {
    /// These datagrams lack fragments. The oldest comes first.
    waiting: LinkedHashMap<Key, Datagram>,
    waiting_bytes: usize,
    begun: u64,
    /// These datagrams are whole, or have been given up.
    finished: VecDeque<Datagram>,
}

impl Reassembler {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Keeps a frame if it is a fragment, and returns whether it is.
    pub fn add(&mut self, arrival: Arrival<'_>, is_counted: bool) -> bool {
        let Some(fragment) = Fragment::of(arrival) else { return false };
        let Arrival { port, bytes: frame, .. } = arrival;
        let addresses = frame[fragment.ip.start..][fragment.ip.protocol.addresses()].to_vec();
        let key = (port, addresses, fragment.identification);
        if self.waiting.get(&key).is_some_and(|datagram| datagram.fragments.contains_key(&fragment.offset)) {
            self.finish(&key);
        }
        let empty = || {
            self.begun += 1;
            Datagram { port, is_counted: false, fragments: BTreeMap::new(), data_len: 0, number: self.begun - 1 }
        };
        let datagram = self.waiting.entry(key.clone()).or_insert_with(empty);
        datagram.is_counted |= is_counted;
        datagram.data_len += fragment.data().len();
        datagram.fragments.insert(fragment.offset, fragment);
        self.waiting_bytes += frame.len();
        if datagram.is_whole() {
            self.finish(&key);
        }
        while self.waiting_bytes > MOST_BYTES
            || self.waiting.front().is_some_and(|(_, oldest)| self.begun - oldest.number > MOST_AGE)
        {
            self.give_up_oldest();
        }
        true
    }

    fn finish(&mut self, key: &Key) {
        if let Some(datagram) = self.waiting.remove(key) {
            self.waiting_bytes -= datagram.frame_bytes();
            self.finished.push_back(datagram);
        }
    }

    fn give_up_oldest(&mut self) {
        if let Some((key, _)) = self.waiting.front() {
            self.finish(&key.clone());
        }
    }

    /// Stops waiting for any more fragments.
    pub fn give_up(&mut self) {
        while !self.waiting.is_empty() {
            self.give_up_oldest();
        }
    }

    pub fn pop_finished(&mut self) -> Option<Datagram> {
        self.finished.pop_front()
    }
}
