//! A procedure's figure must not leave out what the device did to a part of its traffic, or claim to be exact.

use trafspec_ir::program::{Need, Port, PortId};
use trafspec_ir::trial::Trial;
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::results::{Provided, TrialResults};

use crate::search_ends::{QUICK, assert_simulated, assert_verdicts, text};
use crate::support::*;

/// Whether a frame was sent to this UDP port.
fn is_to(frame: &Frame, port: u8) -> bool {
    frame.bytes[37] == port
}

#[test]
fn harm_to_the_background_counts_in_the_whole_and_its_loss_does_not() {
    let others = "stream denied like s { to = none, rate = 1%, packet = eth() / ipv4() / udp(dst = 23) }
        stream beside like denied { to = c, packet = eth() / ipv4() / udp(dst = 24) }";
    let measures = format!(
        "measure l = latency(s, background = [denied, beside], trials = 1, {QUICK})
        measure f = frame_loss(s, background = [denied, beside], step = 50%, {QUICK})"
    );
    let criteria = [
        ("l.misdirected == 0", Fail),
        ("f[50%].misdirected == 0", Fail),
        ("l.duplicates == 0", Fail),
        ("f[100%].corrupted == 0", Fail),
        ("l.s.misdirected + l.s.duplicates + l.lost + f[50%].lost == 0", Pass),
    ];
    let text = text(others, &measures, &criteria);
    assert_passes(&through(&text, |frames| frames.retain(|frame| is_to(frame, 7))));
    let outcome = through(&text, |frames| {
        let beside: Vec<usize> = (0..frames.len()).filter(|&at| is_to(&frames[at], 24)).collect();
        frames[beside[1]].bytes[43] ^= 1;
        frames.insert(beside[0], frames[beside[0]].clone());
    });
    assert_verdicts(&outcome, &criteria);
}

#[test]
fn tagged_frames_count_with_the_rest_and_none_may_be_lost() {
    let fresh = "stream fresh like s { packet = eth() / ipv4() / udp(dst = 99) }";
    let measure = format!("measure l = latency(s, tagged = fresh, trials = 3, {QUICK})");
    let criteria = ["l.lost == 0", "l.s.received == l.s.sent", "l.latency.max < 1ms", "l.tagged_latency < 1ms"];
    let text = text(fresh, &measure, &criteria.map(|criterion| (criterion, Pass)));
    assert_passes(&through(&text, |_| {}));
    assert_eq!(verdicts(&through(&text, |frames| frames.retain(|frame| !is_to(frame, 99)))), [Fail; 4]);

    let mut has_route = false;
    let drops_until_it_has_a_route = |frames: &mut Vec<Frame>| {
        frames.retain(|frame| has_route || !is_to(frame, 99));
        has_route = true;
    };
    assert_eq!(verdicts(&through(&text, drops_until_it_has_a_route)), [Fail, Fail, Pass, Fail]);

    let slow_path = |frames: &mut Vec<Frame>| {
        frames.iter_mut().filter(|frame| is_to(frame, 99)).for_each(|frame| frame.arrival += 5_000_000);
        frames.sort_by_key(|frame| frame.arrival);
    };
    assert_eq!(verdicts(&through(&text, slow_path)), [Pass, Pass, Fail, Fail]);
    let astray = |frames: &mut Vec<Frame>| {
        frames.iter_mut().filter(|frame| is_to(frame, 99)).for_each(|frame| frame.port = PortId(2));
    };
    assert_eq!(verdicts(&through(&text.replace("l.lost", "l.misdirected"), astray))[0], Fail);
}

#[test]
fn a_buffer_is_only_as_exact_as_the_throughput_behind_it() {
    let measures = |arguments: &str| {
        format!("measure t = throughput(s, {arguments})\nmeasure m = back_to_back(at = t, duration = 2s)")
    };
    // The buffer holds 10 frames. The search's last step of 150pps stands for many more over a burst of a second.
    let criteria =
        [("m.buffer_frames >= 40", Invalid), ("m.buffer_time >= 4ms", Invalid), ("m.buffer_frames > 999", Fail)];
    assert_simulated(
        "dut d { forwarding = 9990pps, buffer = 1050B }",
        &measures("duration = 20s, resolution = 2%"),
        &criteria,
    );

    // A short trial, or one that allows loss, overstates the throughput, and so hides some of these 200 frames.
    let device = "dut d { forwarding = 6kpps, buffer = 21kB }";
    let criteria =
        [("m.buffer_frames <= 190", Invalid), ("m.buffer_frames >= 100", Pass), ("m.buffer_frames < 220", Pass)];
    assert_simulated(device, &measures("duration = 200ms"), &criteria);
    assert_simulated(device, &measures("duration = 20s, loss = 10%"), &criteria);
}

#[test]
fn a_coarse_search_decides_nothing_between_its_last_two_trials() {
    let measures = "measure m = throughput(s, duration = 1s, resolution = 25%)
        measure each = class_throughput(s, duration = 1s, resolution = 25%)
        measure burst = back_to_back(s, duration = 10ms, resolution = 25%)";
    // The rates pass at 50% and fail at 75%. The bursts, of which about 33 frames fit, pass at 25 and fail at 50.
    let criteria = [
        ("m.load <= 55%", Invalid),
        ("m.s.pps >= 6kpps", Invalid),
        ("each.bps <= 5.5Mbps", Invalid),
        ("burst.frames < 28", Invalid),
        ("m.load >= 50% and m.load <= 75% and burst.frames < 50", Pass),
        ("m.load >= 80%", Fail),
    ];
    assert_simulated("dut d { forwarding = 7kpps, buffer = 1050B }", measures, &criteria);

    let table = "dut d { connections = table(size = 700, aging = 30s) }
        flow f { from = a, to = b, packet = eth() / ipv4() / udp(src = inc(1, count = 1000)), rate = 1kcps }";
    let criteria = [("k.connections <= 600", Invalid), ("k.connections >= 500", Pass), ("k.connections >= 750", Fail)];
    assert_simulated(table, "measure k = connection_capacity(f, resolution = 25%)", &criteria);
}

#[test]
fn the_total_of_classes_is_one_that_held_in_one_trial() {
    let classes = |priority: &str| {
        format!(
            "dut d {{ buffer = 1kB, queues = {priority} }}
            stream gold like s {{ packet = eth() / ipv4(dscp = ef) / udp() }}
            stream bulk like s {{ from = c, rate = 20% }}"
        )
    };
    let measure = "measure t = class_throughput([gold, bulk], duration = 2s)";
    let criteria = [
        ("t.gold.bps >= 7Mbps and t.bulk.bps >= 9Mbps", Pass),
        ("t.bps >= 15Mbps", Fail),
        ("t.bps ~= 10Mbps within 1%", Pass),
        ("t.gold.share >= 40%", Fail),
    ];
    assert_simulated(&classes("[queue(ef), queue(rest, priority = 1)]"), measure, &criteria);
    let criteria = [("t.bps ~= 10Mbps within 1% and t.gold.share >= 79%", Pass)];
    assert_simulated(&classes("[queue(ef, weight = 4), queue(rest, weight = 1)]"), measure, &criteria);
}

/// A tester that cannot count the frames that arrive where they should not.
struct BlindToLeaks<B>(B);

impl<B: Backend> Backend for BlindToLeaks<B> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ports(&self) -> &[Port] {
        self.0.ports()
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.0.provides(trial).without(Need::Strays, "it counts only what is due")
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        self.0.run(trial, control)
    }
}

#[test]
fn a_search_that_cannot_see_a_leak_of_denied_background_has_no_figure() {
    for (to, verdict) in [("none", Invalid), ("b", Pass)] {
        let measure = format!("measure m = throughput(s, background = other, {QUICK})");
        let other = format!("stream other like s {{ from = c, to = {to}, rate = 1% }}");
        let program = compile(&text(&other, &measure, &[("m.load >= 50%", verdict)]));
        let outcome = run_on(&program, &mut BlindToLeaks(FakeDevice::new(&program, |_: &mut Vec<Frame>| {})));
        assert_eq!(outcome.verdict(), verdict);
    }
}

#[test]
fn no_procedure_passes_a_latency_while_the_slowest_frames_are_still_queued() {
    for (procedure, more, row) in [("latency", "trials = 1", "m"), ("frame_loss", "step = 50%", "m[100%]")] {
        let judged = |settle: &str| {
            verdicts(&simulate(&format!(
                "{PORTS}dut bloated {{ forwarding = 1kpps, buffer = 4MiB }}
                stream s {{ from = a, to = b, packet = {UDP}, size = 1518B, rate = 100% }}
                test t {{
                  measure m = {procedure}(s, duration = 20ms, settle = {settle}, {more})
                  expect {row}.latency.max < 500ms
                }}"
            )))
        };
        assert_eq!([judged("100ms"), judged("5s")], [[Invalid], [Fail]], "{procedure}");
    }
}

#[test]
fn the_rate_that_was_offered_does_not_pass_a_dead_device() {
    let measures =
        format!("measure l = latency(s, trials = 1, {QUICK})\nmeasure f = frame_loss(s, step = 50%, {QUICK})");
    let criteria = [("l.pps >= 7kpps", Fail), ("f[100%].s.bps >= 9Mbps", Fail)];
    let text = text("", &measures, &criteria);
    assert_verdicts(&through(&text, Vec::clear), &criteria);
    let warns = |text: &str| format!("{:?}", try_compile(text).diagnostics).contains("the rate that was offered");
    assert!(warns(&text));
    assert!(!warns(&text.replace("l.pps >= 7kpps", "l.rx.pps >= l.pps").replace("s.bps", "s.rx.bps")));
}

#[test]
fn a_leak_counts_in_a_trial_that_the_tester_could_not_finish() {
    let denied = "stream denied like s { to = none, rate = 1%, packet = eth() / ipv4() / udp(dst = 23) }";
    let measure = format!("measure m = throughput(s, background = denied, resolution = 5%, {QUICK})");
    let program = compile(&text(denied, &measure, &[("m.pps >= 1kpps", Pass)]));
    for (fails_open, verdict) in [(false, Pass), (true, Fail)] {
        let mut device = FakeDevice::new(&program, |frames: &mut Vec<Frame>| {
            let is_open = fails_open && frames.len() >= 900;
            frames.retain(|frame| is_open || is_to(frame, 7));
            frames.truncate(300);
        });
        device.limit = 900;
        assert_eq!(verdicts(&run_on(&program, &mut device)), [verdict]);
    }
}

#[test]
fn a_throughput_that_losses_lowered_does_not_enlarge_the_buffer() {
    let measures = "measure m = throughput(x, duration = 1s, rest = 0s)
        measure burst = back_to_back(at = m, duration = 500ms, trials = 1, rest = 0s)";
    let stream = "stream x like s { packet = eth() / ipv4() / udp(src = inc(1024, count = 5000)) }";
    for (table, verdict) in [(10_000, Fail), (1000, Invalid)] {
        let dut = format!("dut d {{ forwarding = 8kpps, buffer = 100 * 105B, connections = table(size = {table}) }}");
        assert_simulated(&format!("{stream}\n{dut}"), measures, &[("burst.buffer_frames >= 400", verdict)]);
    }
}

#[test]
fn unsigned_background_does_not_hide_altered_frames_from_a_search() {
    let streams = "stream x like s { arrives = eth() / ipv4(ttl = 63) / udp() }
        stream twin for code in [ef, be] like s {
          to = c, rate = 1%, signature = false
          packet = eth() / ipv4(dscp = code, id = inc(0, count = 65536)) / udp(dst = 24)
        }";
    let measure = format!("measure m = throughput(x, background = twin, resolution = 10%, {QUICK})");
    let outcome = through(&text(streams, &measure, &[("m.pps > 0", Fail)]), |frames| {
        frames.retain(|frame| is_to(frame, 7) || frame.departure.index % 2 == 1);
        for frame in frames.iter_mut().filter(|frame| is_to(frame, 24)) {
            frame.bytes[15] = 4;
            route(frame);
        }
    });
    assert_eq!(verdicts(&outcome), [Fail]);
}
