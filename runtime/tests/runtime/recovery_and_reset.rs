//! specs/rfc2544-recovery.traf and specs/rfc6201.traf, on devices whose times are known.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use trafspec_compiler::Input;
use trafspec_ir::program::{Program, Value};
use trafspec_ir::units::Time;
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::Control;
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::results::ActionRun;
use trafspec_runtime::runner::run_test;

use crate::broken_devices::assert_fails;
use crate::support::*;

/// A port then carries 1,000 frames of 105B in a second.
const SLOW: &str = "speed=1Mbps both_ways=false duration=1s rest_time=0s";

fn compile_with(text: &str, sets: &str) -> Program {
    let pairs = SLOW.split(' ').chain(sets.split(' ')).flat_map(|set| set.split_once('='));
    let sets: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let load = |_: &std::path::Path| Err(std::io::ErrorKind::NotFound.into());
    let input = Input { name: "suite.traf", text, sets: &sets, load: &load, real_path: |_| None };
    trafspec_compiler::compile(&input).program.unwrap()
}

fn millis_of(frame: &Frame) -> u64 {
    frame.departure.start.nanos().0 / 1_000_000
}

/// What the criterion on the mean of the runs observed, in milliseconds.
fn mean(outcome: &TestOutcome) -> u64 {
    let check = outcome.checks.iter().find(|check| check.source.starts_with("mean_")).unwrap();
    let Some(Value::Quantity(time)) = check.observed else { panic!("{check:?}") };
    (time.value * 1000.into()).floor_u64()
}

/// The device forwards 600 frames in the first second, and then loses every third frame for so many milliseconds.
fn recovering_in(millis: u64) -> TestOutcome {
    let text = include_str!("../../../specs/rfc2544-recovery.traf");
    let program = compile_with(text, "sizes=105B overload_time=1s calm_time=1s max_recovery=200ms");
    let device = |frames: &mut Vec<Frame>| {
        let mut number = 0;
        frames.retain(|frame| {
            number += 1;
            match millis_of(frame).checked_sub(1000) {
                None => number <= 600,
                Some(since) => since >= millis || number % 3 != 0,
            }
        });
    };
    run_on(&program, &mut FakeDevice::new(&program, device))
}

#[test]
fn rfc2544_recovery_fails_a_device_that_goes_on_losing_after_an_overload() {
    for (millis, found, verdict) in
        [(0, 0..1, Pass), (150, 140..153, Pass), (250, 240..253, Fail), (5000, 1000..1001, Fail)]
    {
        let outcome = recovering_in(millis);
        assert_eq!(outcome.verdict(), verdict, "{:#?}", outcome.checks);
        assert!(found.contains(&mean(&outcome)), "{millis}ms: {}", mean(&outcome));
    }
}

#[test]
fn rfc2544_recovery_needs_an_overload() {
    let text = include_str!("../../../specs/rfc2544-recovery.traf");
    let program = compile_with(text, "sizes=105B overload_time=1s calm_time=1s max_recovery=200ms");
    // The device forwards 800pps, but is still down for the trial after one that overloaded it.
    let mut is_down = false;
    let device = |frames: &mut Vec<Frame>| {
        if frames.len() > 20 && std::mem::take(&mut is_down) {
            return frames.clear();
        }
        is_down |= frames.iter().filter(|frame| millis_of(frame) < 1000).count() > 800;
        frames.truncate(if is_down && frames.len() > 20 { 800 } else { usize::MAX });
    };
    assert_fails(&run_on(&program, &mut FakeDevice::new(&program, device)), "was_overloaded");
}

/// The device forwards nothing in these milliseconds of each run. It is reset after 200 of them, and a run has 900.
fn down_for(millis: Range<u64>) -> TestOutcome {
    holding(millis, 0..0, "")
}

/// The same, but it keeps the frames of the milliseconds `held`, and delivers them when it is up again.
fn holding(millis: Range<u64>, held: Range<u64>, sets: &str) -> TestOutcome {
    reset_by(sets, |frames| {
        frames.retain(|frame| !millis.contains(&millis_of(frame)) || held.contains(&millis_of(frame)));
        for frame in frames.iter_mut().filter(|frame| held.contains(&millis_of(frame))) {
            frame.arrival = millis.end * 1_000_000;
        }
    })
}

/// `reset` changes the frames of each run, and none of the search.
fn reset_by(sets: &str, reset: impl Fn(&mut Vec<Frame>)) -> TestOutcome {
    let sets = format!("size=105B steady_time=200ms max_reset=500ms {sets}");
    let program = compile_with(include_str!("../../../specs/rfc6201.traf"), &sets);
    let mut device = FakeDevice::new(&program, |frames: &mut Vec<Frame>| {
        if frames.len() == 900 {
            reset(frames);
        }
    });
    let start = Time::millis(200);
    device.actions = vec![ActionRun { name: "restart_software".to_owned(), first_due: Some(start), start, end: start }];
    let commands = Commands { skip_actions: true, ..Commands::default() };
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &commands };
    run_test(&program, &program.tests[0], &mut device, &mut control)
}

#[test]
fn rfc6201_fails_a_reset_that_is_long_or_not_over_or_not_the_cause() {
    let short = down_for(210..510);
    assert_passes(&short);
    assert_eq!(mean(&short), 300);
    for millis in [210..760, 600..900, 600..850, 100..300] {
        assert_eq!(down_for(millis.clone()).verdict(), Fail, "{millis:?}");
    }
}

#[test]
fn rfc6201_counts_the_time_for_which_frames_are_held() {
    for (millis, held, verdict) in [
        (210..610, 210..610, Pass),
        (210..610, 210..230, Pass),
        (210..610, 410..610, Pass),
        (210..780, 210..780, Fail),
        (210..780, 480..780, Fail),
    ] {
        let outcome = holding(millis.clone(), held.clone(), "");
        assert_eq!(outcome.verdict(), verdict, "{millis:?} {held:?} {:#?}", outcome.checks);
    }
}

#[test]
fn rfc6201_can_ask_for_a_sign_of_the_reset() {
    assert_passes(&holding(210..510, 0..0, "must_lose=true"));
    assert_eq!(holding(0..0, 0..0, "must_lose=true").verdict(), Fail);
}

#[test]
fn rfc2544_recovery_needs_a_frame_within_its_limit_but_not_in_every_window() {
    let text = include_str!("../../../specs/rfc2544-recovery.traf");
    // After the overload a frame leaves every 2ms.
    for (limit, verdict) in [("10ms", Pass), ("1ms", Invalid)] {
        let program =
            compile_with(text, &format!("sizes=105B overload_time=100ms calm_time=100ms max_recovery={limit}"));
        let outcome = run_on(&program, &mut FakeDevice::new(&program, |_: &mut Vec<Frame>| {}));
        assert_eq!(outcome.verdict(), verdict, "{:#?}", outcome.checks);
    }
}

#[test]
fn rfc6201_needs_frames_for_the_far_hosts_mac_after_the_reset() {
    let as_a_switch = reset_by("", |frames| {
        frames.iter_mut().filter(|frame| millis_of(frame) >= 300).for_each(|frame| frame.bytes[4] = 1);
    });
    assert_fails(&as_a_switch, "a.mac, b.mac");
}
