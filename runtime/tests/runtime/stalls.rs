//! A stall of the tester's threads is not the device's latency, and does not excuse a slow device.

use trafspec_ir::units::Nanos;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};
use trafspec_runtime::results::Stalls;

use crate::support::{FakeDevice, Frame, compile, run_on, spec, verdicts};

/// The tester held 2 of 1,000 frames for 4ms, and the device delays the frames that `is_slow` chooses by 2ms.
fn judged(is_slow: fn(usize) -> bool) -> Vec<Verdict> {
    let criteria = "s.latency.max < 1ms\ns.latency.p90 < 1ms\ns.latency.mean < 10us\ns.latency.max < 1s";
    let program = compile(&spec("count = 1000, rate = 100pps", criteria));
    let mut device = FakeDevice::new(&program, |frames: &mut Vec<Frame>| {
        for (at, frame) in frames.iter_mut().enumerate() {
            frame.arrival += if at < 2 { 4_000_000 } else { 0 };
            frame.arrival += if is_slow(at) { 2_000_000 } else { 0 };
        }
    });
    device.tester.stalls = Stalls { longest: Nanos(4_000_000), frames: 2 };
    verdicts(&run_on(&program, &mut device))
}

#[test]
fn a_stall_makes_invalid_only_what_it_could_account_for() {
    assert_eq!(judged(|_| false), [Invalid, Pass, Invalid, Pass]);
    assert_eq!(judged(|at| at >= 500), [Invalid, Fail, Fail, Pass]);
    assert_eq!(judged(|_| true), [Fail, Fail, Fail, Pass]);
}

#[test]
fn a_stalled_tester_does_not_show_that_there_was_no_outage() {
    let criteria = "s.outage <= 50ms\ns.outage <= 1s\ns.during(700ms, 1s).lost == 0\ns.during(0s, 2s).lost == 0";
    let program = compile(&spec("count = 2000", criteria));
    for (lateness, expected) in [(2_000_000, [Pass; 4]), (500_000_000, [Invalid, Pass, Invalid, Pass])] {
        let mut device = FakeDevice::new(&program, |_: &mut Vec<Frame>| {});
        device.tester.max_lateness = Nanos(lateness);
        assert_eq!(verdicts(&run_on(&program, &mut device)), expected);
    }
}
