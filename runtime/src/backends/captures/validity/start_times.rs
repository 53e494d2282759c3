//! What the first arrivals show of a trial whose real departures are in no capture.

use std::collections::BTreeMap;

use trafspec_ir::program::{Metric, PortId};
use trafspec_ir::units::{Exact, Nanos};

use super::Validity;
use crate::backends::captures::observed::Observed;
use crate::backends::captures::unproven::{Scope, Unproven};
use crate::procedures::UNBOUNDED;
use crate::results::{Margin, StreamResults};

impl Validity<'_> {
    /// A capture whose clock starts at its first frame hides that frame's latency in every other.
    pub(super) fn check_start_of_clock(&mut self, observed: &[Observed]) {
        let agreeing = observed.iter().flat_map(|stream| &stream.delays).filter(|delays| delays.clocks_agree);
        // Where many frames took no time at all, the file was made from the export, and no real device was timed.
        if agreeing.filter_map(|delays| delays.offsets).any(|it| it.first == 0 && 4 * it.zeros < it.count) {
            let why = "a stream's first frame arrived just as it left, so the capture's clock may start at that frame; \
                       give `--tx` with a capture by the same clock";
            let metrics = |metric| matches!(metric, Metric::Latency(_) | Metric::FirstArrival | Metric::LastArrival);
            self.margins.push(Margin {
                metrics,
                port: None,
                below: Exact::ZERO,
                above: UNBOUNDED,
                why: why.to_owned(),
            });
        }
    }

    /// Files that were replayed one after the other keep their own pace, but their streams never compete.
    pub(super) fn check_streams_were_together(&mut self, observed: &[Observed], counted: &[StreamResults]) {
        // For each port, this has the least offset of each stream that arrived there.
        let mut by_port: BTreeMap<PortId, Vec<(i64, usize)>> = BTreeMap::new();
        for (at, (stream, observed)) in self.trial.streams.iter().zip(observed).enumerate() {
            for (&port, delays) in stream.to.ports().iter().zip(&observed.delays) {
                if let Some(offsets) = delays.offsets.filter(|_| !delays.clocks_agree && !counted[at].ambiguous) {
                    by_port.entry(port).or_default().push((offsets.least, at));
                }
            }
        }
        for offsets in by_port.values() {
            let Some(&(earliest, first)) = offsets.iter().min() else { continue };
            for &(least, at) in offsets {
                let stream = &self.trial.streams[at];
                let behind = least.abs_diff(earliest);
                // A stream that the device starves arrives late too, but it loses most of its frames.
                let is_starved = 2 * counted[at].lost() > stream.count;
                if behind > self.allowance().max(stream.window.nanos().0 / 2) && !is_starved {
                    let why = format!(
                        "`{}` arrived {} later than planned beside `{}`, so they may not have been sent together; \
                         give `--tx` with captures of what left",
                        stream.name,
                        Nanos(behind).time(),
                        self.trial.streams[first].name
                    );
                    return self.unproven.push(Unproven { scope: Scope::Trial, why });
                }
            }
        }
    }
}
