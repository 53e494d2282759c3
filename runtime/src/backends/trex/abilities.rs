//! What the servers of a lab can do, as far as that decides how a trial is measured.

use trafspec_ir::lab::TrexLocation;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Trial;

use super::ports::Ports;

/// A server in software mode counts this many streams, and no card counts more.
const MOST_COUNTERS: usize = 1023;

/// Each is what all the ports have in common.
pub(super) struct Abilities {
    locations: Vec<TrexLocation>,
    pub is_software: bool,
    pub counters: usize,
    pub counts_bytes: bool,
    pub has_latency: bool,
}

impl Abilities {
    /// What the ablest servers could do, for a check that asks none.
    pub fn at_best(locations: Vec<TrexLocation>) -> Self {
        Self { locations, is_software: true, counters: MOST_COUNTERS, counts_bytes: true, has_latency: true }
    }

    pub fn of(ports: &Ports, locations: Vec<TrexLocation>) -> Self {
        let receivers = || ports.ports.iter().map(|port| &port.info.rx);
        Self {
            locations,
            is_software: ports.servers.iter().all(|server| server.info.is_software),
            counters: receivers().map(|rx| rx.counters()).min().unwrap_or(0),
            counts_bytes: receivers().all(|rx| rx.counts_bytes()),
            has_latency: receivers().all(|rx| rx.has_latency()),
        }
    }

    pub fn has_one_server(&self) -> bool {
        self.locations.windows(2).all(|pair| pair[0].server == pair[1].server)
    }

    /// Whether some frames are to arrive at another server than the one that they leave.
    pub fn crosses_servers(&self, trial: &Trial) -> bool {
        let server = |port: &PortId| &self.locations[port.0].server;
        trial.streams.iter().any(|stream| stream.to.ports().iter().any(|to| server(to) != server(&stream.from)))
    }
}
