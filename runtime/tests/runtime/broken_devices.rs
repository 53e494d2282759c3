//! Each shipped spec passes a sound device, and fails one that mishandles its frames.
//!
//! These specs ask for speeds or features that Linux on a busy host lacks, so their devices are closures over the real
//! frames. The other specs, and the guard that every spec has such a test, are in tests/e2e/live/broken_devices.rs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use trafspec_compiler::Input;
use trafspec_ir::program::{Port, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Nanos, Time};
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_runtime::results::{ActionRun, ProbeSamples, Provided, TrialResults};
use trafspec_runtime::runner::run_test;

use crate::support::{FakeDevice, Frame, assert_passes};

pub const MILLISECOND: u64 = 1_000_000;

/// What a device's probe `connections` read during a trial.
type Samples = Vec<(Time, Exact)>;

/// A fake device that has a probe, and takes no real time to rest.
struct Lab<'a, F> {
    device: FakeDevice<F>,
    samples: &'a RefCell<Samples>,
}

impl<F: FnMut(&mut Vec<Frame>)> Backend for Lab<'_, F> {
    fn name(&self) -> String {
        self.device.name()
    }

    fn ports(&self) -> &[Port] {
        self.device.ports()
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.device.provides(trial)
    }

    fn has_probe(&self, _: &str) -> bool {
        true
    }

    fn wait(&mut self, _: Time, _: &mut Control<'_>) {}

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let mut results = self.device.run(trial, control)?;
        let name = "connections".to_owned();
        let every = Time::millis(100);
        results.probes.push(ProbeSamples { name, samples: self.samples.take(), durations: Vec::new(), every });
        Ok(results)
    }
}

/// Runs the last test of a family, with parameters as in `--set`. The device gets the frames in order of arrival.
pub fn run(spec: &str, family: &str, sets: &str, device: impl FnMut(&mut Vec<Frame>, &mut Samples)) -> TestOutcome {
    run_beside_actions(spec, family, sets, &[], device)
}

/// The same, with these timed actions reported as having run in every trial.
pub fn run_beside_actions(
    spec: &str,
    family: &str,
    sets: &str,
    actions: &[ActionRun],
    mut device: impl FnMut(&mut Vec<Frame>, &mut Samples),
) -> TestOutcome {
    let sets = sets.split_whitespace().map(|set| set.split_once('=').unwrap());
    let sets: Vec<_> = sets.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let input = Input { name: "spec", text: spec, sets: &sets, load: &|_| Ok(String::new()), real_path: |_| None };
    let compiled = trafspec_compiler::compile(&input);
    let program = compiled.program.unwrap_or_else(|| panic!("{:#?}", compiled.diagnostics));
    let test = program.tests.iter().rfind(|test| test.family == family).unwrap();

    let samples = RefCell::default();
    let in_order = |frames: &mut Vec<Frame>| {
        frames.sort_by_key(|frame| frame.arrival);
        device(frames, &mut samples.borrow_mut());
    };
    let mut lab = Lab { device: FakeDevice::new(&program, in_order), samples: &samples };
    lab.device.actions = actions.to_vec();
    let commands = Commands { skip_actions: true, ..Commands::default() };
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &commands };
    run_test(&program, test, &mut lab, &mut control)
}

#[track_caller]
pub fn assert_fails(outcome: &TestOutcome, criterion: &str) {
    assert_eq!(outcome.verdict(), Verdict::Fail, "{:#?} {:?}", outcome.checks, outcome.problems);
    let mut failed = outcome.checks.iter().filter(|check| check.verdict == Verdict::Fail);
    assert!(failed.any(|check| check.source.contains(criterion)), "{:#?}", outcome.checks);
}

/// Sends frames on through queues of a fixed speed. `queue_of` gives a frame's queue and that queue's bits per second.
/// A frame that would wait longer than `buffer` nanoseconds is dropped.
pub fn forward(frames: &mut Vec<Frame>, buffer: u64, queue_of: impl Fn(&Frame) -> (usize, u64)) {
    let mut free_at: HashMap<usize, u64> = HashMap::new();
    frames.retain_mut(|frame| {
        let (queue, bits_per_second) = queue_of(frame);
        let free_at = free_at.entry(queue).or_default();
        if *free_at > frame.arrival + buffer {
            return false;
        }
        let wire_bits = 8 * (u64::from(frame.departure.size) + 20);
        *free_at = frame.arrival.max(*free_at) + wire_bits * 1_000_000_000 / bits_per_second;
        frame.arrival = *free_at;
        true
    });
    frames.sort_by_key(|frame| frame.arrival);
}

/// A switch with one queue for each port.
fn switch(bits_per_second: u64, buffer: u64) -> impl FnMut(&mut Vec<Frame>, &mut Samples) {
    move |frames, _| forward(frames, buffer, |frame| (frame.port.0, bits_per_second))
}

#[test]
fn quickstart_fails_a_switch_whose_egress_is_too_slow() {
    let spec = include_str!("../../../specs/quickstart.traf");
    let through = |speed| run(spec, "voice_under_load", "bulk_load=10%", switch(speed, MILLISECOND));
    assert_passes(&through(1_000_000_000));
    let slow = through(150_000_000);
    assert_fails(&slow, "all.lost == 0");
    assert_fails(&slow, "voice.latency.p99");
}

#[test]
fn switch_latency_fails_a_switch_that_queues_control_frames_behind_video() {
    let spec = include_str!("../../../specs/switch-latency.traf");
    let through = |has_priority: bool, buffer: u64| {
        // Priority is modelled as a queue that video does not share.
        let queue = |frame: &Frame| (usize::from(has_priority && frame.bytes[15] == 0), 100_000_000);
        run(spec, "in_time", "duration=500ms", |frames, _| forward(frames, buffer, queue))
    };
    assert_passes(&through(true, 1000 * MILLISECOND));
    assert_fails(&through(false, 1000 * MILLISECOND), "control.latency.max");
    assert_fails(&through(false, 2 * MILLISECOND), "rival.lost");
    let drops_video = run(spec, "in_time", "duration=100ms", |frames, _| frames.retain(|frame| frame.bytes[15] != 0));
    assert_fails(&drops_video, "receiver.rx.bps");
}

#[test]
fn packets_per_second_fails_a_slow_switch_with_a_deep_buffer() {
    let spec = include_str!("../../../specs/packets-per-second.traf");
    let through = |speed| run(spec, "wire_rate", "speed=10Mbps duration=100ms", switch(speed, 1000 * MILLISECOND));
    assert_passes(&through(10_000_000));
    assert_fails(&through(9_700_000), "max_backlog");
}

#[test]
fn a_deep_buffer_does_not_hide_a_slow_or_blocked_port_under_congestion() {
    let sets = "ports=4 speed=10Mbps sizes=512B duration=200ms";
    for (spec, family, slow, blocked) in [
        (include_str!("../../../specs/rfc2889.traf"), "congestion_control", "when_full", "when_half_full"),
        (include_str!("../../../specs/rfc8239.traf"), "head_of_line", "sustained", "waited"),
    ] {
        let deep = 1000 * MILLISECOND;
        assert_passes(&run(spec, family, sets, switch(10_000_000, deep)));
        assert_fails(&run(spec, family, sets, switch(8_000_000, deep)), slow);
        let one_queue = run(spec, family, sets, |frames, _| forward(frames, deep, |_| (0, 14_000_000)));
        assert_fails(&one_queue, blocked);
    }
}

#[test]
fn rfc3918_fails_a_switch_that_loses_or_floods_while_its_latency_is_measured() {
    let spec = include_str!("../../../specs/rfc3918.traf");
    const UDP: u8 = 17;
    let after_the_search = |fault: fn(&mut Vec<Frame>)| {
        let mut trials = 0;
        run(spec, "throughput_and_latency", "speed=1Mbps sizes=64B duration=100ms", |frames, _| {
            // The frame to all hosts goes to the monitor too.
            let others = if frames.len() == 1 { 2..4 } else { 2..3 };
            for frame in frames.clone().into_iter().filter(|frame| frame.port == PortId(1)) {
                frames.extend(others.clone().map(|port| Frame { port: PortId(port), ..frame.clone() }));
            }
            frames.retain(|frame| frame.bytes[23] == UDP);
            frames.sort_by_key(|frame| frame.arrival);
            trials += u32::from(frames.len() > 100);
            if trials == 2 && frames.len() > 100 {
                fault(frames);
            }
        })
    };
    assert_passes(&after_the_search(|_| {}));
    assert_fails(&after_the_search(|frames| frames.truncate(20)), "most_loss");
    let floods = |frames: &mut Vec<Frame>| frames.push(Frame { port: PortId(3), ..frames[frames.len() - 1].clone() });
    assert_fails(&after_the_search(floods), "video.misdirected");
}

#[test]
fn ndr_pdr_fails_a_router_that_sends_frames_back_while_its_latency_is_measured() {
    let spec = include_str!("../../../specs/ndr-pdr.traf");
    let sets = "speed=2Mbps sizes=64B both_ways=false duration=100ms duration_sum=100ms latency_duration=100ms";
    assert_passes(&run(spec, "ndr_pdr", sets, |_, _| {}));
    let at_half_load = |frames: &mut Vec<Frame>, _: &mut Samples| {
        if (100..200).contains(&frames.len()) {
            frames.push(Frame { port: PortId(0), ..frames[frames.len() - 1].clone() });
        }
    };
    assert_fails(&run(spec, "ndr_pdr", sets, at_half_load), "run.all.misdirected");
}

#[test]
fn rfc2544_fails_a_black_hole_and_a_router_below_its_pass_mark() {
    let spec = include_str!("../../../specs/rfc2544.traf");
    let sets = "speed=2Mbps versions=4 ipv4_sizes=1518B duration=1s latency_duration=1s latency_trials=1 burst=200ms \
        burst_trials=1 resolution=5% loss_step=25%";
    let through = |mark: &str, speed| run(spec, "rfc2544", &format!("{sets} {mark}"), switch(speed, 20 * MILLISECOND));
    assert_passes(&through("", 1_000_000));
    assert_fails(&run(spec, "rfc2544", sets, |frames, _| frames.clear()), "t.load > 0%");
    assert_passes(&through("least_load=99%", 2_000_000));
    assert_fails(&through("least_load=99%", 1_000_000), "t.load >= least_load");
}

#[test]
fn diffserv_fails_a_router_that_swaps_or_starves_a_class() {
    let spec = include_str!("../../../specs/diffserv.traf");
    let sets = "speed=10Mbps sizes=1518B classes=af41 duration=1s latency_duration=1s latency_trials=1 burst=100ms \
        burst_trials=1 resolution=1% loss_step=25%";
    let through = |marked: u64, best_effort: u64| {
        let class = |frame: &Frame| if frame.bytes[15] >> 2 == 0 { (0, best_effort) } else { (1, marked) };
        run(spec, "two_classes", sets, |frames, _| forward(frames, 10 * MILLISECOND, class))
    };
    assert_passes(&through(7_000_000, 3_000_000));
    assert_fails(&through(3_000_000, 7_000_000), "t.preferred.pps");
    assert_fails(&through(9_700_000, 300_000), "t.best_effort.share");
    assert_fails(&run(spec, "two_classes", sets, switch(10_000_000, 10 * MILLISECOND)), "t.");
}

#[test]
fn firewall_fails_a_router_and_a_filter_that_keeps_no_state_in_every_test() {
    let spec = include_str!("../../../specs/firewall.traf");
    let sets = "speed=2Mbps duration=200ms resolution=10% least_cps=100cps least_connections=20 open_rate=200cps \
        web_rate=10cps slowest=20ms";
    // The last test of each family is over IPv6, where the TCP flags are at this byte.
    const FLAGS: usize = 67;
    const SYN: u8 = 2;
    let is_unsolicited = |frame: &Frame| matches!(frame.departure.size, 98 | 128);
    for (family, criterion) in
        [("rate", "opened.cps"), ("capacity", "held.connections"), ("transactions", "all.misdirected")]
    {
        assert_passes(&run(spec, family, sets, |frames, _| frames.retain(|frame| !is_unsolicited(frame))));
        assert_fails(&run(spec, family, sets, |_, _| {}), criterion);
        let drops_syn = |frames: &mut Vec<Frame>, _: &mut Samples| {
            frames.retain(|frame| !is_unsolicited(frame) || frame.bytes[FLAGS] != SYN);
        };
        assert_fails(&run(spec, family, sets, drops_syn), criterion);
    }
}

/// A connection table for the inner packets of VXLAN frames.
struct Table {
    size: usize,
    /// In nanoseconds.
    aging: u64,
}

#[derive(Default)]
struct Entry {
    last_used: u64,
    fins: u8,
}

impl Table {
    fn carry(&self, frames: &mut Vec<Frame>, samples: &mut Samples) {
        const INNER_IP: usize = 64;
        const TCP: u8 = 6;
        const FIN: u8 = 1;
        const SYN: u8 = 2;
        let mut entries = HashMap::new();
        let mut sample = |entries: &mut HashMap<_, Entry>, now: u64| {
            entries.retain(|_, entry| now <= entry.last_used + self.aging);
            samples.push((Nanos(now).time(), Exact::from(entries.len() as u64)));
        };
        let mut now = 0;
        let mut next_sample = 0;
        frames.retain(|frame| {
            now = frame.arrival;
            if now >= next_sample {
                sample(&mut entries, now);
                next_sample = now + 100 * MILLISECOND;
            }
            let packet = &frame.bytes[INNER_IP..];
            let end = |address: usize, port: usize| [&packet[address..address + 4], &packet[port..port + 2]].concat();
            let mut ends = [end(12, 20), end(16, 22)];
            ends.sort();
            let key = (packet[9], ends);
            let flags = if packet[9] == TCP { packet[33] } else { SYN };
            if !entries.contains_key(&key) && (flags & SYN == 0 || entries.len() == self.size) {
                return false;
            }
            let entry = entries.entry(key.clone()).or_default();
            // The frame after both FINs is the last ACK.
            let is_closed = entry.fins == 2;
            entry.last_used = now;
            entry.fins += flags & FIN;
            if is_closed {
                entries.remove(&key);
            }
            true
        });
        // The spec lets the trial settle for a second longer than its `aging`.
        sample(&mut entries, now + 2000 * MILLISECOND);
    }
}

#[test]
fn hero_fails_a_table_that_is_too_small_or_never_ages() {
    let spec = include_str!("../../../specs/hero.traf");
    let sets = "scale=20Mbps held=250 aging=1s duration=1s";
    let through = |table: Table| run(spec, "hero", sets, |frames, samples| table.carry(frames, samples));
    assert_passes(&through(Table { size: 1000, aging: 1000 * MILLISECOND }));
    assert_fails(&through(Table { size: 450, aging: 1000 * MILLISECOND }), "all.lost == 0");
    assert_fails(&through(Table { size: 1000, aging: 3_600_000 * MILLISECOND }), "connections.last == 0");

    let sound = Table { size: 1000, aging: 1000 * MILLISECOND };
    let copies = run(spec, "hero", sets, |frames, samples| {
        sound.carry(frames, samples);
        frames.push(frames.iter().find(|frame| frame.departure.size == 1500).unwrap().clone());
    });
    assert_fails(&copies, "all.received <= all.sent");
    // This one empties its table when the load begins, and from then on forwards without it.
    let forgets = run(spec, "hero", sets, |frames, samples| {
        sound.carry(frames, samples);
        let load_begins = Time::millis(1480);
        samples.iter_mut().filter(|(at, _)| *at >= load_begins).for_each(|(_, entries)| *entries = Exact::from(0_u64));
    });
    assert_fails(&forgets, "connections.max > 2 * learned");
}
