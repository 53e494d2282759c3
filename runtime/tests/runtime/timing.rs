//! A pass needs frames that met the device when, and as closely together as, the spec says.

use std::sync::atomic::AtomicBool;

use trafspec_ir::program::{Port, PortId, Program};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Nanos, Time};
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::results::{ActionRun, ProbeSamples, Provided, Remark, TrialResults};
use trafspec_runtime::runner::run_test;

use crate::support::{
    FakeDevice, Frame, PORTS, UDP, assert_passes, compile, mend_ipv4, run_on, simulate, spec, try_compile, verdicts,
};

const MS: u64 = 1_000_000;

fn sound(program: &Program) -> FakeDevice<impl FnMut(&mut Vec<Frame>) + use<>> {
    FakeDevice::new(program, |_: &mut Vec<Frame>| {})
}

/// An action that ran between these milliseconds.
fn action(name: &str, start: u64, end: u64) -> Vec<ActionRun> {
    let [start, end] = [start, end].map(Time::millis);
    vec![ActionRun { name: name.to_owned(), first_due: Some(start), start, end }]
}

fn run_without_commands(program: &Program, backend: &mut dyn Backend) -> TestOutcome {
    let commands = Commands { skip_actions: true, ..Commands::default() };
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &commands };
    run_test(program, &program.tests[0], backend, &mut control)
}

fn stretched() -> Remark {
    Remark::BurstsStretched { stream: "s".to_owned(), planned: Time::millis(1), took: Time::millis(5) }
}

#[test]
fn stretched_bursts_show_nothing_of_loss_or_delay() {
    let in_doubt = "s.lost == 0\ns.loss < 1%\ns.received == s.sent\ns.latency.p99 < 1ms\ns.longest_outage == 0s\ns.tx.pps >= 1kpps";
    let program = compile(&spec("count = 100, burst = 50", &format!("{in_doubt}\ns.received > 0\ns.misdirected == 0")));
    let mut device = sound(&program);
    assert_passes(&run_on(&program, &mut device));
    device.tester.add(stretched());
    assert_eq!(
        verdicts(&run_on(&program, &mut device)),
        [Invalid, Invalid, Invalid, Invalid, Invalid, Invalid, Pass, Pass]
    );

    let mut lossy = FakeDevice::new(&program, |frames: &mut Vec<Frame>| drop(frames.drain(20..30)));
    lossy.tester.add(stretched());
    assert_eq!(verdicts(&run_on(&program, &mut lossy)), [Fail, Fail, Fail, Invalid, Fail, Invalid, Pass, Pass]);
}

#[test]
fn a_search_passes_no_trial_with_stretched_bursts() {
    let program = compile(&format!(
        "{PORTS}stream s {{ from = a, to = b, packet = {UDP}, size = 1500B, burst = 10, rate = 1% }}
         test t {{ measure m = throughput(s, duration = 2ms, settle = 1ms, rest = 0s, resolution = 25%)
                   expect m.pps > 1kpps }}"
    ));
    let mut device = sound(&program);
    assert_passes(&run_on(&program, &mut device));
    device.tester.add(stretched());
    assert_eq!(run_on(&program, &mut device).verdict(), Invalid);
}

#[test]
fn an_action_after_the_traffic_shows_no_outage() {
    let program = compile(&spec("count = 1000", "s.outage < 50ms\ns.longest_outage < 50ms\ns.lost == 0"));
    let judged = |actions: Vec<ActionRun>| {
        let mut device = sound(&program);
        device.actions = actions;
        verdicts(&run_on(&program, &mut device))
    };
    assert_eq!(judged(action("reload", 5000, 5060)), [Invalid, Invalid, Pass]);
    assert_eq!(judged([action("reload", 500, 560), action("dump", 5000, 5060)].concat()), [Pass; 3]);
}

#[test]
fn a_stall_after_an_action_may_hide_a_blackout() {
    let criteria = "s.lost == 0\ns.received == s.sent\ns.longest_outage == 0s\ns.latency.max < 1ms
        s.misdirected == 0\ns.loss < 10%\ns.during(0s, 400ms).lost == 0";
    let program = compile(&spec("count = 1000", criteria));
    let judged = |actions: Vec<ActionRun>, late_until: u64| {
        let mut device = sound(&program);
        device.actions = actions;
        device.tester.late = true;
        device.tester.max_lateness = Nanos(50 * MS);
        device.tester.late_until = Some(Nanos(late_until * MS));
        verdicts(&run_on(&program, &mut device))
    };
    assert_eq!(judged(action("reload", 500, 560), 560), [Invalid, Invalid, Invalid, Invalid, Invalid, Pass, Pass]);
    assert_eq!(judged(action("reload", 500, 560), 100), [Pass; 7]);
    assert_eq!(judged(Vec::new(), 560), [Pass; 7]);
}

#[test]
fn a_stall_after_an_action_may_hide_what_a_listen_would_have_heard() {
    let text = spec("count = 1000", "errors.received == 0") + "\nlisten errors { on = a, match = icmp() }";
    let program = compile(&text);
    let mut device = sound(&program);
    device.actions = action("reload", 500, 560);
    assert_passes(&run_on(&program, &mut device));
    device.tester.late = true;
    device.tester.max_lateness = Nanos(50 * MS);
    assert_eq!(verdicts(&run_on(&program, &mut device)), [Invalid]);
}

#[test]
fn a_link_change_after_the_last_frame_was_not_met() {
    for (after, verdict) in [("600ms", Invalid), ("400ms", Fail)] {
        let statements = format!("send s\nlink b down after {after}");
        let text = spec("rate = 2pps, count = 2", "s.lost == 0").replace("send s", &statements);
        assert_eq!(verdicts(&simulate(&text)), [verdict], "{after}");
    }
}

#[test]
fn a_bound_on_outage_below_the_gap_between_frames_gets_a_warning() {
    for (criterion, warns) in [("s.outage < 10ms", true), ("s.outage < 1s", false), ("s.outage == 0s", false)] {
        let diagnostics = try_compile(&spec("rate = 2pps", criterion)).diagnostics;
        assert_eq!(format!("{diagnostics:?}").contains("500ms apart"), warns, "{criterion}");
    }
}

#[test]
fn a_window_that_ends_while_an_action_runs_may_not_have_met_it() {
    let windows = ["0s, 200ms", "200ms, 600ms", "300ms, 600ms", "200ms, 800ms", "750ms, 1s"];
    let criteria = windows.map(|window| format!("s.during({window}).lost == 0")).join("\n");
    let program = compile(&spec("count = 1000", &criteria));
    let mut device = sound(&program);
    device.actions = action("reload", 200, 700);
    assert_eq!(verdicts(&run_on(&program, &mut device)), [Pass, Invalid, Invalid, Pass, Pass]);
}

/// A device whose probe `load` is read at 0, at 500ms and at 1s.
struct Probed<B>(B);

impl<B: Backend> Backend for Probed<B> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ports(&self) -> &[Port] {
        self.0.ports()
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.0.provides(trial)
    }

    fn has_probe(&self, _: &str) -> bool {
        true
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let mut results = self.0.run(trial, control)?;
        let samples = [0, 500, 1000].map(|millis| (Time::millis(millis), Exact::ONE)).to_vec();
        let every = Time::millis(500);
        results.probes.push(ProbeSamples { name: "load".to_owned(), samples, durations: Vec::new(), every });
        Ok(results)
    }
}

#[test]
fn a_probe_must_be_read_while_most_of_the_traffic_is_sent() {
    for (sends, verdict) in [
        ("send s after 200ms for 200ms\n send other after 700ms for 200ms", Invalid),
        ("send s after 200ms for 200ms\n send trickle for 900ms", Invalid),
        ("send s after 400ms for 200ms\n send trickle for 200ms", Pass),
    ] {
        let program = compile(&format!(
            "{PORTS}stream s {{ from = a, to = b, packet = {UDP}, rate = 500pps }}
             stream other like s {{}}
             stream trickle like s {{ rate = 10pps }}
             test t {{ {sends}\n watch load every 500ms\n expect load.max < 10 }}"
        ));
        assert_eq!(verdicts(&run_without_commands(&program, &mut Probed(sound(&program)))), [verdict], "{sends}");
    }
}

/// Returns the criteria of the BGP spec that fail a router which moves its routes at `moves_at`, and then does `harm`
/// to each frame. The routes are withdrawn at 2s.
fn failed_by_bgp_router(moves_at: u64, harm: fn(&mut Frame)) -> Vec<String> {
    let text = include_str!("../../../specs/bgp.traf").replace("= 1000\n", "= 4\n").replace("= 20kpps", "= 80pps");
    let program = compile(&text);
    let mut device = FakeDevice::new(&program, |frames: &mut Vec<Frame>| {
        for frame in frames.iter_mut().filter(|frame| frame.arrival > moves_at * MS) {
            frame.port = PortId(2);
            harm(frame);
        }
        for frame in frames {
            frame.bytes[..6].copy_from_slice(&program.ports[frame.port.0].mac.0);
        }
    });
    device.actions = action("withdraw", 2000, 2010);
    let checks = run_without_commands(&program, &mut device).checks.into_iter();
    let failed = checks.filter(|check| check.verdict != Pass).inspect(|check| assert_eq!(check.verdict, Fail));
    failed.map(|check| check.source).collect()
}

#[test]
fn bgp_fails_a_router_that_delays_moves_early_leaks_or_rewrites() {
    assert_eq!(failed_by_bgp_router(2100, |_| {}), [""; 0]);
    assert_eq!(failed_by_bgp_router(2100, |frame| frame.arrival += 300 * MS), ["probe.latency.max <= max_outage"]);
    // Each route loses two frames in three for 750ms, and so never more than two in a row.
    let loses_often = |frame: &mut Frame| {
        if frame.arrival < 2850 * MS && !(frame.departure.index / 4).is_multiple_of(3) {
            frame.bytes[60] ^= 1;
        }
    };
    assert!(failed_by_bgp_router(2100, loses_often).contains(&"probe.each(ipv4.dst).outage <= max_outage".to_owned()));
    let early = failed_by_bgp_router(1200, |_| {});
    assert!(matches!(&early[..], [only] if only.starts_with("probe.at(c).first_arrival")), "{early:?}");
    let leaks_one = |frame: &mut Frame| frame.port = PortId(if frame.departure.index == 180 { 0 } else { 2 });
    assert_eq!(failed_by_bgp_router(2100, leaks_one), ["probe.misdirected == 0"]);
    let rewrites = |frame: &mut Frame| {
        frame.bytes[32] = 255;
        frame.bytes[40..42].fill(0);
        mend_ipv4(&mut frame.bytes, 14);
    };
    assert_eq!(failed_by_bgp_router(2100, rewrites), ["probe.altered == 0"]);
}

#[test]
fn an_action_that_no_frame_will_meet_gets_a_warning() {
    let warns = |actions: &str| {
        let text = spec("", "s.lost == 0").replace("send s", &format!("send s\n{actions}"));
        format!("{:?}", try_compile(&text).diagnostics).contains("no frame will meet")
    };
    assert!(warns("do reload after 10ms"));
    assert!(!warns("do fail after 5ms\n do restore after 1s"));
}

#[test]
fn a_count_that_is_cut_short_gets_a_warning() {
    for (send, warns) in [("send s for 5ms", true), ("send s for 10ms", false), ("send s for 1s", false)] {
        let compiled = try_compile(&spec("", "s.lost == 0").replace("send s", send));
        assert_eq!(format!("{:?}", compiled.diagnostics).contains("sends only 5 of the 10"), warns, "{send}");
    }
}

#[test]
fn a_queue_that_outlasts_the_trial_gives_no_greatest_latency() {
    let text = |settle: &str| {
        format!(
            "{PORTS}dut d {{ forwarding = 500pps, buffer = 1MiB }}
            stream s {{ from = a, to = b, packet = {UDP}, rate = 1kpps }}
            test t {{ send s for 1s, settle {settle}\n expect s.latency.max < 700ms\n expect s.latency.min < 10ms }}"
        )
    };
    assert_eq!(verdicts(&simulate(&text("200ms"))), [Invalid, Pass]);
    assert_eq!(verdicts(&simulate(&text("2s"))), [Fail, Pass]);
}
