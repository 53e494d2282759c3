//! The `dut`'s address translation.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use hashlink::LinkedHashMap;
use trafspec_ir::frames::{Endpoints, Rewrite};
use trafspec_ir::predict::Connection;
use trafspec_ir::program::{Translation, scramble};
use trafspec_ir::units::{FinePicos, Time};
use trafspec_wire::tcp_flags;

/// A client's packet: whether it is TCP, and its tuple.
type Key = (bool, Endpoints);

#[derive(Clone, Copy)]
struct Mapping {
    outside: Endpoints,
    /// Its port goes back to the pool when it ends. One that was reused belongs to another mapping.
    owns_port: bool,
    /// These are added to the client's sequence numbers, and to the server's.
    shifts: [u32; 2],
    state: Connection,
    /// This is counted from the start of the test, modulo 2^128.
    seen: FinePicos,
}

pub(super) struct Nat {
    model: Translation,
    aging: Option<FinePicos>,
    /// The longest idle comes first, so that ageing looks only at the front.
    by_inside: LinkedHashMap<Key, Mapping>,
    by_outside: HashMap<Key, Endpoints>,
    free_ports: VecDeque<u16>,
    mappings_made: u64,
    epoch: FinePicos,
    now: FinePicos,
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Nat {
    pub fn new(model: Translation, aging: Option<Time>) -> Self {
        Self {
            model,
            aging: aging.map(Time::fine),
            by_inside: LinkedHashMap::new(),
            by_outside: HashMap::new(),
            free_ports: (Translation::FIRST_PORT..=u16::MAX).take(model.ports.into()).collect(),
            mappings_made: 0,
            epoch: 0,
            now: 0,
        }
    }

    /// Returns whether it translates packets of this IP version.
    pub fn translates(&self, is_ipv4: bool) -> bool {
        self.model.address.or(self.model.server).is_none_or(|address| address.is_ipv4() == is_ipv4)
    }

    /// Returns what becomes of a client's packet, or `None` if it is dropped. `flags` is `None` for UDP.
    pub fn outbound(&mut self, inside: Endpoints, flags: Option<u8>, now: FinePicos) -> Option<Rewrite> {
        self.age(now);
        let key = (flags.is_some(), inside);
        if !self.by_inside.contains_key(&key) {
            self.open(key, flags)?;
        }
        let Mapping { outside, shifts: [client, server], .. } = self.follow(key, flags, false)?;
        Some(rewrite(outside, flags, client, server))
    }

    /// The same for a server's packet.
    pub fn inbound(&mut self, outside: Endpoints, flags: Option<u8>, now: FinePicos) -> Option<Rewrite> {
        self.age(now);
        let inside = *self.by_outside.get(&(flags.is_some(), outside.reversed()))?;
        let [client, server] = self.follow((flags.is_some(), inside), flags, true)?.shifts;
        Some(rewrite(inside.reversed(), flags, server, client))
    }

    fn open(&mut self, key: Key, flags: Option<u8>) -> Option<()> {
        if !Connection::is_opened_by(flags) {
            return None;
        }
        let (is_tcp, inside) = key;
        let mut outside = inside;
        let mut owns_port = false;
        if let Some(address) = self.model.address {
            outside.addresses[0] = bits(address);
            outside.ports[0] = if let Some(port) = self.free_ports.pop_front() {
                owns_port = true;
                port
            } else if self.model.reuse {
                Translation::FIRST_PORT + (self.mappings_made % u64::from(self.model.ports)) as u16
            } else {
                return None;
            };
        }
        if let Some(server) = self.model.server {
            outside.addresses[1] = bits(server);
        }
        self.mappings_made += 1;
        let drawn = if self.model.shift { scramble(self.mappings_made) } else { 0 };
        let shifts = [drawn as u32, (drawn >> 32) as u32];
        self.by_inside.insert(key, Mapping { outside, owns_port, shifts, state: Connection::default(), seen: 0 });
        self.by_outside.insert((is_tcp, outside), inside);
        Some(())
    }

    /// Takes a packet of an open connection, which may be its last.
    fn follow(&mut self, key: Key, flags: Option<u8>, is_inbound: bool) -> Option<Mapping> {
        let mapping = self.by_inside.to_back(&key)?;
        let before = *mapping;
        match mapping.state.after(flags, is_inbound) {
            Some(state) => *mapping = Mapping { state, seen: self.epoch.wrapping_add(self.now), ..before },
            None => self.close(key),
        }
        Some(before)
    }

    fn close(&mut self, key: Key) {
        let Some(mapping) = self.by_inside.remove(&key) else { return };
        let outside = (key.0, mapping.outside);
        if self.by_outside.get(&outside) == Some(&key.1) {
            self.by_outside.remove(&outside);
        }
        if mapping.owns_port {
            self.free_ports.push_back(mapping.outside.ports[0]);
        }
    }

    fn age(&mut self, now: FinePicos) {
        self.now = self.now.max(now);
        while let Some(aging) = self.aging
            && let Some((&key, mapping)) = self.by_inside.front()
            && self.epoch.wrapping_add(self.now).wrapping_sub(mapping.seen) >= aging
        {
            self.close(key);
        }
    }

    pub fn mappings(&self) -> u64 {
        self.by_inside.len() as u64
    }

    /// Makes `now` the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        self.age(now);
        self.epoch = self.epoch.wrapping_add(self.now);
        self.now = 0;
    }
}

fn rewrite(endpoints: Endpoints, flags: Option<u8>, own_shift: u32, other_shift: u32) -> Rewrite {
    let acknowledges = flags.is_some_and(|flags| flags & tcp_flags::ACK != 0);
    let ack_shift = if acknowledges { other_shift.wrapping_neg() } else { 0 };
    Rewrite { endpoints: Some(endpoints), seq_shift: own_shift, ack_shift, window: None }
}
