//! The limits of a trial and of a frame. The compiler holds those of source text and evaluation.

use crate::units::{BitRate, Exact, Time};

pub const STREAMS: usize = 65_535;
/// Streams and steps of flows in all of a program's trials and measures. Each is lowered when the program is checked.
pub const STREAMS_IN_ALL: usize = 1 << 20;
pub const FRAMES: u64 = 1 << 48;
pub const TRIAL_TIME: Time = Time(Exact::whole(30 * 24 * 3600));
pub const SPEED: BitRate = BitRate(Exact::whole(10_000_000_000_000));
/// A frame at this speed still takes less than a trial may last.
pub const LEAST_SPEED: BitRate = BitRate(Exact::ONE);
/// Bytes in one queue of a `dut`.
pub const BUFFER: u64 = 1 << 40;
pub const HEADERS: usize = 32;
/// Members of a list, and frames in one round of a `mix`.
pub const MEMBERS: usize = 65_536;
/// The counts that `listen`s keep in one trial. Every frame that is no stream's own is matched against each.
pub const LISTEN_QUERIES: usize = 1024;
/// Operators nested in one criterion.
pub const CRITERION_DEPTH: usize = 512;
/// Values in the list of one `search`.
pub const SEARCH_VALUES: usize = 4096;
/// Fields in one `.each`, `distinct` or `track`.
pub const FIELDS: usize = 8;
/// Parts that one `.each` or `track` makes of one stream.
pub const PARTS: u64 = 1 << 20;
/// Parts of one trial. A part counts once for each port of its stream's `to`.
pub const PARTS_IN_ALL: u64 = 1 << 22;
/// Parts of `.each` that keep percentiles, counted likewise. Each takes a few kilobytes.
pub const PART_HISTOGRAMS: u64 = 1 << 14;
/// Different chains of selectors on one stream of a trial. Each may cost time for every frame.
pub const SELECTIONS: usize = 1024;
/// The same over all of a trial's streams.
pub const SELECTIONS_IN_ALL: usize = 1 << 17;
/// Different values that one `distinct` remembers of one stream on one port. Beyond that it is only a lower bound.
pub const DISTINCT_VALUES: usize = 1 << 22;
/// Conversations of which one trial's reflected flows keep state at once. They take 3GB for IPv4.
pub const REFLECTED_CONVERSATIONS: u64 = 100_000_000;
/// Without `--force`.
pub const SIMULATED_FRAMES: u64 = 1_000_000_000;
/// Frames that the simulated device holds at once, without `--force`. They take about 1.2GB.
pub const SIMULATED_BACKLOG: u64 = 30_000_000;
/// Entries in the simulated table at once, without `--force`. They take about 1.4GB.
pub const SIMULATED_CONNECTIONS: u64 = 10_000_000;
/// Without `--force`.
pub const EXPORTED_BYTES: u64 = 4 << 30;
