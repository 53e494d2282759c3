//! Frames whose marks the device has hidden or rewritten. TRex counts them for no stream, so they could pass for lost,
//! and could leak unseen. They do show in their port's total.

use trafspec_ir::program::{Direction, Metric, Need, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::Exact;
use trafspec_wire::FRAME_OVERHEAD;

use crate::backends::remote::Unmarked;
use crate::results::{Doubt, Margin, Remark, TrialResults};

/// `by_port` is by `PortId`.
pub(super) fn allow_for_unmarked(trial: &Trial, by_port: &[Unmarked], results: &mut TrialResults) {
    let lost: Vec<u64> = results.streams.iter().map(|stream| stream.lost()).collect();
    let lossy = || trial.streams.iter().zip(&lost).enumerate().filter(|(_, (_, lost))| **lost > 0);
    for (at, (stream, &lost)) in lossy() {
        let at_destinations = || stream.to.ports().iter().map(|port| &by_port[port.0]);
        let frames: u64 = at_destinations().map(|unmarked| unmarked.frames).sum();
        if frames >= lost {
            results.tester.add(Remark::TrexUnmarkedArrivals { frames, stream: stream.name.clone() });
        }
        // The frames that a device rewrites may be just those that take its slow path.
        if at_destinations().any(|unmarked| unmarked.frames > 0 && !unmarked.are_few(trial)) {
            results.streams[at].mark_unmeasured(Need::SharedClock, Doubt::Unmarked.reason());
        }
    }
    for unmarked in by_port.iter().filter(|unmarked| unmarked.frames > 0) {
        unmarked.add_to(trial, results);
        let due_here = lossy().map(|(_, it)| it).filter(|(stream, _)| stream.to.ports().contains(&unmarked.port));
        let (streams, lost): (Vec<&Stream>, Vec<u64>) = due_here.unzip();
        if !streams.is_empty() {
            results.margins.extend(if_received(unmarked.port, unmarked.frames.min(lost.iter().sum()), &streams));
        }
    }
}

/// How far each result would move if so many frames on this port were lost ones of any of these streams.
fn if_received(port: PortId, frames: u64, streams: &[&Stream]) -> [Margin; 6] {
    let most = |of_a_frame: fn(&Stream) -> Exact| {
        streams.iter().map(|stream| of_a_frame(stream)).max().unwrap_or(Exact::ZERO) * frames.into()
    };
    let more = |metrics: fn(Metric) -> bool, above| Margin {
        metrics,
        port: Some(port),
        below: Exact::ZERO,
        above,
        why: Doubt::Unmarked.reason().to_owned(),
    };
    let fewer = |metrics, below| Margin { below, ..more(metrics, Exact::ZERO) };
    let bits_per_second =
        |stream: &Stream| Exact::from((u64::from(stream.sizes.max()) + FRAME_OVERHEAD as u64) * 8) / stream.window.0;
    [
        more(|metric| metric == Metric::Received, frames.into()),
        more(|metric| metric == Metric::Pps(Direction::Rx), most(|stream| Exact::ONE / stream.window.0)),
        more(|it| matches!(it, Metric::Bps(Direction::Rx) | Metric::L2Bps(Direction::Rx)), most(bits_per_second)),
        fewer(|metric| metric == Metric::Lost, frames.into()),
        fewer(|metric| metric == Metric::Loss, most(|stream| Exact::ONE / stream.count.into())),
        fewer(|metric| metric == Metric::Outage, most(|stream| stream.window.0 / stream.count.into())),
    ]
}
