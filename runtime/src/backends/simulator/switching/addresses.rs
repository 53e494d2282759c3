//! The device's table of MAC addresses.

use hashlink::LinkedHashMap;
use trafspec_ir::program::{ConnectionTable, MacTable, PortId};
use trafspec_ir::units::{Exact, Time};
use trafspec_wire::MacAddr;

use super::TestTime;

/// Each VLAN learns on its own.
type Key = (u16, MacAddr);

struct Entry {
    port: PortId,
    seen: TestTime,
}

pub(super) struct Addresses {
    /// The longest idle first, so that ageing looks only at the front.
    entries: LinkedHashMap<Key, Entry>,
    size: u64,
    aging: Option<TestTime>,
    /// The token bucket: what a new address costs, its depth, and when it will be full again.
    cost: TestTime,
    depth: TestTime,
    full_at: TestTime,
}

impl Addresses {
    pub fn new(model: MacTable) -> Self {
        let picos = |time: Time| TestTime::from(time.picos().0);
        Self {
            entries: LinkedHashMap::new(),
            size: model.size.unwrap_or(u64::MAX),
            aging: model.aging.map(picos),
            cost: model.rate.map_or(0, |rate| picos(Time(Exact::ONE / rate.0))),
            depth: model.rate.map_or(0, |rate| picos(ConnectionTable::bucket_depth(rate))),
            full_at: 0,
        }
    }

    /// Ages the table until `now`, and then takes in the source of a frame if it can.
    pub fn learn(&mut self, key: Key, port: PortId, now: TestTime) {
        if let Some(aging) = self.aging {
            while self.entries.front().is_some_and(|(_, entry)| entry.seen + aging <= now) {
                self.entries.pop_front();
            }
        }
        let (_, MacAddr([first_byte, ..])) = key;
        let is_group = first_byte & 1 == 1;
        if let Some(entry) = self.entries.to_back(&key) {
            *entry = Entry { port, seen: now };
        } else if !is_group && (self.entries.len() as u64) < self.size {
            let full_at = self.full_at.max(now) + self.cost;
            if full_at - now <= self.depth {
                self.full_at = full_at;
                self.entries.insert(key, Entry { port, seen: now });
            }
        }
    }

    pub fn port_of(&self, key: Key) -> Option<PortId> {
        self.entries.get(&key).map(|entry| entry.port)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn flush(&mut self) {
        self.entries.clear();
    }
}
