//! Keeps a model with huge buffers or a huge table from taking all of the machine's memory.

use trafspec_ir::limits;
use trafspec_ir::predict::{Connections, Forecast};
use trafspec_ir::program::Test;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Quantity;

use super::tracks_connections;

/// What the simulated device holds at one moment.
pub(super) struct Held {
    pub frames: u64,
    pub connections: u64,
    /// MAC addresses and multicast groups.
    pub addresses: u64,
}

impl Held {
    /// What is too much of it, if anything is.
    pub fn excess(&self) -> Option<String> {
        let over = |count: u64, limit: u64, what: &str| {
            let message = format!("{} {what}, and the limit is {}", Quantity::number(count), Quantity::number(limit));
            (count > limit).then_some(message)
        };
        over(self.frames, limits::SIMULATED_BACKLOG, "frames in its buffers")
            .or_else(|| over(self.connections, limits::SIMULATED_CONNECTIONS, "connections in its table"))
            .or_else(|| over(self.addresses, limits::SIMULATED_CONNECTIONS, "addresses and groups in its tables"))
    }
}

/// What the device is predicted to hold too much of in this trial, if anything.
///
/// Bursts, searches and what earlier trials left are not predicted, so the simulator also checks as it runs.
pub fn predicted_excess(test: &Test, trial: &Trial) -> Option<String> {
    let copies = trial.streams.iter().map(|stream| stream.count.saturating_mul(stream.to.ports().len() as u64));
    if copies.fold(0, u64::saturating_add) <= limits::SIMULATED_CONNECTIONS {
        return None;
    }
    let frames = Forecast::new(&test.dut, trial).queues.iter().map(|queue| queue.most_frames).sum();
    let mut connections = 0;
    if tracks_connections(test) {
        let (_, peak) = Connections::new(&test.dut, trial).peak();
        let table_size = test.dut.connections.and_then(|table| table.size);
        connections = peak.min(table_size.unwrap_or(u64::MAX));
    }
    Held { frames, connections, addresses: 0 }.excess()
}
