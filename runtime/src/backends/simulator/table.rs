//! The device's connection table.

use hashlink::LinkedHashMap;
use hashlink::linked_hash_map::RawEntryMut;
use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::predict::Connection;
use trafspec_ir::program::ConnectionTable;
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_ir::units::{Exact, FinePicos, Time};
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{Protocol, dissect};

/// A 5-tuple with the lesser end first, so that both directions have the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    addresses: [u128; 2],
    ports: [u16; 2],
    protocols: [Protocol; 2],
}

/// What the table reads in a frame.
pub(super) struct Lookup {
    key: Key,
    /// Whether it comes from the key's second end.
    backward: bool,
    /// `None` for UDP.
    flags: Option<u8>,
}

impl Lookup {
    /// `fields` are the source and destination address, then port.
    fn new(protocols: [Protocol; 2], [src, dst, src_port, dst_port]: [u128; 4], flags: Option<u8>) -> Self {
        let (from, to) = ((src, src_port as u16), (dst, dst_port as u16));
        let (first, second) = (from.min(to), from.max(to));
        let key = Key { addresses: [first.0, second.0], ports: [first.1, second.1], protocols };
        Self { key, backward: from > to, flags }
    }

    fn of_frame(frame: &[u8]) -> Option<Self> {
        let headers: Vec<_> = dissect::headers(frame).collect();
        let [ip, transport] = *headers.last_chunk()?;
        let read = |header: dissect::HeaderSpan, field| header.read(frame, header.protocol.field(field)?);
        let fields = [read(ip, "src")?, read(ip, "dst")?, read(transport, "src")?, read(transport, "dst")?];
        let flags = read(transport, "flags").map(|flags| flags as u8);
        matches!(transport.protocol, Protocol::Tcp | Protocol::Udp)
            .then(|| Self::new([ip.protocol, transport.protocol], fields, flags))
    }
}

/// Gives the lookup of a stream's frame n.
pub(super) enum Lookups {
    /// Without building the frame.
    Generated {
        protocols: [Protocol; 2],
        fields: Box<[Values; 4]>,
        flags: Option<Values>,
        shuffle: Shuffle,
    },
    Replayed(Box<FrameBuilder>),
}

impl Lookups {
    /// `None` if the stream is never TCP or UDP.
    pub fn new(stream: &Stream) -> Option<Self> {
        if stream.replay.is_some() {
            return Some(Self::Replayed(Box::new(FrameBuilder::new(StreamId(0), stream))));
        }
        let tuple = stream.tuple()?;
        Some(Self::Generated {
            protocols: [tuple.ip, tuple.transport],
            fields: Box::new(tuple.fields.map(Values::new)),
            flags: stream.tcp_flags().map(Values::new),
            shuffle: stream.shuffled_order(),
        })
    }

    pub fn at(&self, index: u64) -> Option<Lookup> {
        match self {
            Self::Generated { protocols, fields, flags, shuffle } => {
                let shuffled = shuffle.at(index);
                let flags = flags.as_ref().map(|flags| flags.at(index, shuffled) as u8);
                Some(Lookup::new(*protocols, fields.each_ref().map(|field| field.at(index, shuffled)), flags))
            }
            Self::Replayed(builder) => Lookup::of_frame(&builder.frame(index, Stamp::new(TrialTag::default(), 0))),
        }
    }
}

struct Entry {
    /// Counted from the start of the test, modulo 2^128.
    seen: FinePicos,
    state: Connection,
}

pub(super) struct Table {
    /// The longest idle first, so that ageing looks only at the front.
    entries: LinkedHashMap<Key, Entry>,
    size: u64,
    aging: Option<FinePicos>,
    /// The token bucket: what an entry costs, its depth, and when it will be full again.
    cost: FinePicos,
    depth: FinePicos,
    full_at: FinePicos,
    now: FinePicos,
    /// When the clock last restarted, so that restarting it need not touch the entries.
    epoch: FinePicos,
}

impl Table {
    /// With no model, it has no limits.
    pub fn new(model: Option<&ConnectionTable>) -> Self {
        let rate = model.and_then(|model| model.rate);
        Self {
            entries: LinkedHashMap::new(),
            size: model.and_then(|model| model.size).unwrap_or(u64::MAX),
            aging: model.and_then(|model| model.aging).map(Time::fine),
            cost: rate.map_or(0, |rate| Time(Exact::ONE / rate.0).fine()),
            depth: rate.map_or(0, |rate| ConnectionTable::bucket_depth(rate).fine()),
            full_at: 0,
            now: 0,
            epoch: 0,
        }
    }

    /// Whether the frame has an entry, or gets one.
    pub fn admits(&mut self, Lookup { key, backward, flags }: Lookup, now: FinePicos) -> bool {
        let has_room = self.open_at(now) < self.size;
        let seen = self.epoch.wrapping_add(self.now);
        match self.entries.raw_entry_mut().from_key(&key) {
            RawEntryMut::Occupied(mut entry) => match entry.get().state.after(flags, backward) {
                Some(state) => {
                    *entry.get_mut() = Entry { seen, state };
                    entry.to_back();
                }
                None => drop(entry.remove()),
            },
            RawEntryMut::Vacant(place) => {
                let full_at = self.full_at.max(self.now) + self.cost;
                if !Connection::is_opened_by(flags) || !has_room || full_at - self.now > self.depth {
                    return false;
                }
                self.full_at = full_at;
                place.insert(key, Entry { seen, state: Connection::default() });
            }
        }
        true
    }

    pub fn entries(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Ages the table until `now`, and counts what is left.
    pub fn open_at(&mut self, now: FinePicos) -> u64 {
        self.now = self.now.max(now);
        if let Some(aging) = self.aging {
            let now = self.epoch.wrapping_add(self.now);
            while self.entries.front().is_some_and(|(_, entry)| now.wrapping_sub(entry.seen) >= aging) {
                self.entries.pop_front();
            }
        }
        self.entries.len() as u64
    }

    /// Makes `now` the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        self.open_at(now);
        self.full_at = self.full_at.saturating_sub(self.now);
        (self.epoch, self.now) = (self.epoch.wrapping_add(self.now), 0);
    }
}
