//! run.tcl on the stand-in: gateways, steps in order, actions, procedures and results.

use serde_json::Value as Json;

use super::ixexplorer::{EXPORT, PORTS, exported, script, text};
use crate::cli::schemas::assert_valid;
use crate::support::{Finished, Scratch, finish, project, require};

const STREAM: &str = "stream s { from = a, to = b, rate = 1000pps, packet = eth() / ipv4() / udp(), size = 128B }";
const ROUTER: &str = "gateways {198.18.0.1 198.18.1.1 2001:2::1 2001:2:0:1::1} resolves 1";

fn run(scratch: &Scratch, test: &str, faults: &str) -> Finished {
    finish(script(scratch, &format!("{test}/run.tcl")).env("IX_FAULTS", faults).env("IX_CALLS", "1"))
}

fn shipped(name: &str) -> Scratch {
    Scratch::with_spec(&std::fs::read_to_string(project(&format!("specs/{name}.traf"))).unwrap())
}

/// A device that forwards as the stand-in's faults say, with one test that has these statements.
fn measured(statements: &str) -> Scratch {
    exported(Scratch::with_spec(&format!("{PORTS}port c {{ speed = 1Gbps }}\n{STREAM}\ntest t {{ {statements} }}")))
}

fn first_test(scratch: &Scratch, path: &str) -> Json {
    scratch.json(path)["tests"][0].take()
}

#[test]
fn the_starter_and_the_router_export_short_scripts_that_judge_them() {
    if !require("tclsh") {
        return;
    }
    let starter = shipped("quickstart");
    assert_eq!(starter.trafspec(EXPORT).exits(0).stderr, "");
    assert!(text(&starter, "voice_under_load/test.tcl").lines().count() < 250);
    run(&starter, "voice_under_load", "routes {1 3 2 3}").exits(0).prints("Verdict: pass");
    run(&starter, "voice_under_load", "routes {1 3 2 3} latency 60000").exits(1);

    let router = shipped("router");
    assert_eq!(router.trafspec(&format!("{EXPORT} --test forwards")).exits(0).stderr, "");
    assert!(text(&router, "forwards/test.tcl").lines().count() < 300);
    run(&router, "forwards", ROUTER).exits(0).prints("Verdict: pass");
    run(&router, "forwards", &format!("{ROUTER} floods 1")).exits(1);
    for (gateways, silent) in [("198.18.0.1", "2001:2:0:0:0:0:0:1"), ("2001:2::1", "198.18.0.1")] {
        let ran = run(&router, "forwards", &format!("gateways {gateways}")).exits(3);
        let ran = ran.complains(&format!("the gateway {silent} did not answer on port a"));
        assert!(!ran.stdout.contains("ixStartTransmit"));
    }

    // The protocol servers get their addresses only from a write that includes them.
    let library = text(&router, "forwards/trafspec.tcl");
    let write = "onPorts ixWriteConfigToHardware [portNumbers]\n";
    router.write("out/forwards/trafspec.tcl", library.replace(write, &write.replace('\n', " -noProtocolServer\n")));
    run(&router, "forwards", ROUTER).exits(3).complains("did not answer");
}

#[test]
fn a_gateway_is_resolved_on_each_streams_own_vlan() {
    if !require("tclsh") {
        return;
    }
    let scratch = exported(Scratch::with_spec(
        "port a { speed = 1Gbps, address = 198.18.0.2, gateway = 198.18.0.1 }
         port b { speed = 1Gbps, address = 198.18.1.0/24, gateway = 198.18.1.1 }
         let routed = ipv4(src = 198.18.0.2, dst = inc(198.18.1.2, count = 9)) / udp()
         stream plain { from = a, to = b, rate = 1000pps, size = 128B, packet = eth() / routed }
         stream tagged like plain { packet = eth() / vlan(id = 7) / routed }
         stream stacked like plain { packet = eth() / vlan(id = 7, tpid = 0x9100) / vlan(id = 8) / routed }
         test t { send plain, tagged, stacked for 1s\n expect all.lost == 0 }",
    ));
    run(&scratch, "t", ROUTER).exits(0).prints("Verdict: pass");
}

#[test]
fn steps_run_in_order_on_ports_that_are_set_up_once() {
    if !require("tclsh") {
        return;
    }
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}{STREAM}
         flow web {{ from = a, to = b, rate = 100cps, packet = eth() / ipv4() / udp(src = inc(1024, count = 100)), steps = [client(), server()] }}
         test t {{
           do flush
           trial learn {{ send web for 100ms }}
           wait 5s
           trial check {{ send s for 60s\n do flap after 10s every 20s }}
           expect check.s.received == 3000 * learn.all.received
           finally do mend
         }}"
    ));
    let port = |name| format!("[ports.{name}]\ndriver = 'ixexplorer'\nreset = false\n");
    let actions = "[actions]\nflush = ['true']\nflap = ['sh', '-c', 'test ! -e jammed']\nmend = ['true']";
    scratch.write("lab.toml", port("a") + &port("b") + actions);
    scratch.trafspec(&format!("{EXPORT} --lab lab.toml")).exits(0);
    let events = |ran: Finished| {
        let is_event =
            |line: &&str| line.starts_with("do ") || line.contains("StartTransmit") || line.contains("WritePorts");
        let events: Vec<_> = ran.stdout.lines().filter(is_event).filter_map(|line| line.split(' ').nth(1)).collect();
        events.join(" ")
    };
    let ran = run(&scratch, "t", "").exits(0).prints("Verdict: pass");
    assert_eq!(events(ran), "flush ixStartTransmit ixStartTransmit flap flap flap mend");
    assert_valid("results", &[scratch.read("out/t/results.json")]);
    scratch.trafspec("report out/t/results.json --csv r.csv --junit r.xml").exits(0).prints("(on ixexplorer)");
    let test = first_test(&scratch, "out/t/results.json");
    assert_eq!(test["trials"][0]["steps"]["web"][1]["received"], 10);
    assert_eq!(test["trials"][1]["ports"]["b"]["latency"]["max"], 6000);

    run(&scratch, "t", "speed 100").exits(3).complains("runs at 100 Mbit/s");
    assert_eq!(scratch.json("out/t/results.json")["verdict"], "invalid");
    scratch.trafspec("report out/t/results.json").exits(3).prints("runs at 100 Mbit/s");
    finish(&mut script(&scratch, "t/check/test.tcl")).exits(3).complains("follows the action `flush`");
    scratch.write("jammed", "");
    let ran = run(&scratch, "t", "").exits(3).complains("the action `flap` failed");
    assert_eq!(events(ran), "flush ixStartTransmit ixStartTransmit flap mend");

    scratch.trafspec(EXPORT).exits(0).complains("no command for the action `flush`");
    assert_eq!(events(run(&scratch, "t", "").exits(3).complains("no command is bound to the action `flush`")), "");
    let skipping =
        finish(script(&scratch, "t/run.tcl").env("TRAFSPEC_SKIP_ACTIONS", "1").env("IX_CALLS", "1")).exits(0);
    let skipping = skipping.prints("skipped (TRAFSPEC_SKIP_ACTIONS): flush, flap, mend");
    assert_eq!(events(skipping), "ixWritePortsToHardware ixStartTransmit ixStartTransmit");
}

#[test]
fn an_action_that_is_not_done_in_time_leaves_no_verdict() {
    if !require("tclsh") {
        return;
    }
    for (statement, command, faults, words) in [
        ("finally do act", "['false']", "", "`act` failed"),
        ("do act", "{ run = ['sleep', '20'], timeout = '50ms' }", "", "timed out"),
        ("do act", "['echo', '>', 'file']", "", "for a redirection"),
        ("do act after 9.9s", "['true']", "pace {1 0.989}", "the traffic ended first"),
    ] {
        let scratch = Scratch::with_spec(&format!(
            "{PORTS}{STREAM}\ntest t {{ send s for 10s\n {statement}\n expect s.lost == 0 }}"
        ));
        scratch.write("lab.toml", format!("[actions]\nact = {command}"));
        scratch.trafspec(&format!("{EXPORT} --lab lab.toml")).exits(0);
        finish(script(&scratch, "t/test.tcl").env("IX_FAULTS", faults)).exits(3).complains(words);
    }
}

/// The rate, the count and the end of each trial of a procedure.
fn trials(test: &Json, measure: &str) -> Vec<String> {
    let log = test["procedures"][measure]["log"].as_array().unwrap();
    log.iter().map(|it| format!("{:.6} {} {}", it["pps"].as_f64().unwrap(), it["sent"], it["end"])).collect()
}

#[test]
fn rfc2544_finds_the_devices_rate_with_the_simulators_trials() {
    if !require("tclsh") {
        return;
    }
    let scratch = shipped("rfc2544");
    let settings = "--set versions=4 --set ipv4_sizes=[64B] --set speed=5Mbps --set duration=2s --set latency_duration=100ms \
                    --set latency_trials=2 --set burst=1.5s --set burst_trials=1";
    assert_eq!(scratch.trafspec(&format!("{EXPORT} {settings}")).exits(0).stderr, "");
    scratch.trafspec(&format!("run spec.traf --json simulated.json {settings}")).exits(0);
    // This is the spec's `dut`: twice the line rate of 105B frames, and 128KiB for each port.
    let device = "gateways {198.18.0.1 198.18.1.1} forwarding 10000 buffer 131072 latency 300000";
    run(&scratch, "rfc2544-4-64B", device).exits(0).prints("Verdict: pass");
    assert_valid("results", &[scratch.read("out/rfc2544-4-64B/results.json")]);
    let report = scratch.trafspec("report out/rfc2544-4-64B/results.json --html - --baseline simulated.json").exits(0);
    report.prints("Throughput (RFC 2544 26.1)").prints("Frame loss (RFC").complains("the baseline was simulated");
    let ours = first_test(&scratch, "out/rfc2544-4-64B/results.json");
    let simulated = first_test(&scratch, "simulated.json");

    // Over 2s the device takes 20,000 frames, and its buffers 4,096 more.
    let found = ours["measures"]["t"]["pps"].as_f64().unwrap();
    assert!((12_033.0..=12_048.0).contains(&found), "{found}");
    for measure in ["t", "f"] {
        assert_eq!(trials(&ours, measure), trials(&simulated, measure));
    }
    for measure in ["l", "l_new_network"] {
        assert_eq!(trials(&ours, measure), [0, 0].map(|first| trials(&simulated, measure)[first].clone()));
    }
    assert_eq!(trials(&ours, "bursts")[..8], trials(&simulated, "bursts")[..8]);
    // The stand-in works with whole streams, and so is off by a few frames.
    for figure in ["t/pps", "t/a_to_b/bps", "l/load", "f/100%/loss", "bursts/frames", "bursts/b_to_a/buffer_time"] {
        let [ours, simulated] =
            [&ours, &simulated].map(|it| it.pointer(&format!("/measures/{figure}")).unwrap().as_f64());
        assert!((ours.unwrap() / simulated.unwrap() - 1.0).abs() < 0.001, "{figure}: {ours:?} and {simulated:?}");
    }
    assert_eq!(ours["measures"]["l"]["latency"]["mean"], 300_000);
    assert_eq!(ours["measures"]["l_new_network"]["tagged_latency"], 300_000);
    assert_eq!(ours["procedures"]["t"]["departures"], simulated["procedures"]["t"]["departures"]);
}

#[test]
fn a_slow_device_on_a_fast_port_is_measured_to_a_share_of_its_own_rate() {
    if !require("tclsh") {
        return;
    }
    let scratch = measured("measure t = throughput(s)\n expect t.pps ~= 300pps within 1%");
    run(&scratch, "t", "forwarding 300").exits(0).prints("Verdict: pass");
    run(&scratch, "t", "forwarding 290").exits(1);
}

#[test]
fn a_search_does_not_pass_by_ending_its_trials_before_the_routes_that_are_missing() {
    if !require("tclsh") {
        return;
    }
    let routes = "stream x like s { packet = eth() / ipv4(dst = inc(198.19.0.0, count = 8000)) / udp() }";
    let rate = "measure t = throughput(x, duration = 10ms, resolution = 1%)\n expect t.pps >= 250kpps";
    let rate = measured(&format!("{routes}\n{rate}"));
    for (faults, code) in [
        ("forwarding 400000", 0),
        ("onlyFirst 4000", 1),
        ("forwarding 200000 buffer 12800", 1),
        ("forwarding 200000 buffer 128000", 3),
    ] {
        run(&rate, "t", faults).exits(code);
    }
    let burst = "measure b = back_to_back(x, duration = 10ms, trials = 1, resolution = 1%)\n expect b.frames >= 100";
    let burst = measured(&format!("{routes}\n{burst}"));
    run(&burst, "t", "forwarding 400000 buffer 128000").exits(0);
    run(&burst, "t", "onlyFirst 4000").exits(1);
    let any_rate = measured(&format!("{routes}\n measure t = throughput(x, duration = 10ms)\n expect t.pps > 0pps"));
    run(&any_rate, "t", "onlyFirst 5").exits(1);
}

#[test]
fn a_search_that_ends_at_a_limit_decides_only_what_a_bound_can() {
    if !require("tclsh") {
        return;
    }
    for (criterion, faults, code) in [
        ("t.load >= 99% and t.load == 100% and b.frames > 800", "", 0),
        ("t.bps <= 2Gbps", "", 3),
        ("t.bps >= 2Gbps", "", 3),
        ("b.frames < 1000", "", 3),
        ("t.load >= 99%", "floods 1", 1),
        ("t.load >= 99%", "duplicates 1", 1),
        ("t.load >= 99%", "damaged 1", 1),
        ("t.load >= 1%", "pace {1 2}", 3),
        ("t.pps <= 1pps", "deny s", 1),
        ("b.frames < 1000", "deny s", 1),
        ("t.pps == 0pps", "lost 1", 3),
    ] {
        let searches = "measure t = throughput(s, duration = 1s, resolution = 5%)
            measure b = back_to_back(s, duration = 1ms, trials = 1, resolution = 50%)";
        run(&measured(&format!("{searches}\n expect {criterion}")), "t", faults).exits(code);
    }
    // Two lossless steps end the procedure, apart from the steps that criteria name.
    let named = measured("measure f = frame_loss(s, step = 10%, duration = 1s)\n expect f[30%].lost == 0");
    run(&named, "t", "").exits(0);
    let one_lost = measured(
        "stream rare like s { rate = 1pps, packet = eth() / ipv4() / udp(dst = 1) }
         measure t = throughput([s, rare], loss = 1%)\n expect t.load >= 99%",
    );
    run(&one_lost, "t", "deny rare").exits(1).prints("nothing arrived of a stream");
    let idle =
        measured("measure t = throughput(s, resolution = 50%)\n measure l = latency(at = t)\n expect l.lost == 0");
    run(&idle, "t", "deny s").exits(1).prints("the throughput is 0");
    assert_valid("results", &[idle.read("out/t/results.json")]);
}

#[test]
fn a_measure_that_the_script_cannot_run_is_refused_or_left_out_by_name() {
    if !require("tclsh") {
        return;
    }
    let statements = "measure m = class_throughput(s)\n expect m.pps > 0pps";
    let alone = Scratch::with_spec(&format!("{PORTS}{STREAM}\ntest t {{ {statements} }}"));
    alone.trafspec(EXPORT).exits(2).complains("has no `class_throughput`");
    let beside = Scratch::with_spec(&format!("{PORTS}{STREAM}\ntest t {{ send s for 1s\n {statements} }}"));
    beside.trafspec(EXPORT).exits(0).complains("the measure `m` is left out");
    run(&beside, "t", "").exits(3).complains("measure m has no result");
    assert_valid("results", &[beside.read("out/t/results.json")]);
}

#[test]
fn a_figure_leaves_out_neither_added_traffic_nor_the_searchs_own_error() {
    if !require("tclsh") {
        return;
    }
    let other = "stream other like s { packet = eth() / ipv4() / udp(dst = 23) }";
    let denied = other.replace("packet", "to = none, packet");
    let latency = "measure l = latency(s, trials = 1, duration = 1s";
    let buffer = "measure t = throughput(s, resolution = 1%)\n measure b = back_to_back(at = t, trials = 1)";
    for (statements, sound, broken, code) in [
        (format!("{denied}\n{latency}, background = other)\n expect l.misdirected == 0"), "deny other", "", 1),
        (format!("{other}\n{latency}, tagged = other)\n expect l.lost == 0"), "", "deny other", 1),
        (format!("{other}\n{latency}, tagged = other)\n expect l.latency.max < 1ms"), "", "deny other", 1),
        (format!("{other}\nsend s, other for 1s\n expect s.received >= 90% * other.received"), "", "deny other", 1),
        (
            format!("{buffer}\n expect b.buffer_frames >= 128"),
            "forwarding 400000 buffer 32768",
            "forwarding 844500 buffer 4096",
            3,
        ),
        (
            "measure t = throughput(s, resolution = 25%)\n expect t.load <= 55%".to_owned(),
            "forwarding 300000",
            "forwarding 600000",
            3,
        ),
    ] {
        let scratch = measured(&statements);
        run(&scratch, "t", sound).exits(0);
        run(&scratch, "t", broken).exits(code);
    }
}

#[test]
fn an_action_that_ends_after_the_judged_stream_gives_no_pass() {
    if !require("tclsh") {
        return;
    }
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}{STREAM}\nstream short like s {{ packet = eth() / ipv4() / udp(dst = 9) }}
         test t {{ send s for 60s\n send short for 200ms\n do act after 10ms\n expect s.lost == 0\n expect short.lost == 0 }}"
    ));
    scratch.write("lab.toml", "[actions]\nact = ['sleep', '0.3']");
    scratch.trafspec(&format!("{EXPORT} --lab lab.toml")).exits(0);
    run(&scratch, "t", "").exits(3).prints("PASS  s.lost").prints("may never have met");
}

#[test]
fn a_search_passes_only_on_trials_that_are_surely_clean() {
    if !require("tclsh") {
        return;
    }
    let leak = measured(
        "stream u like s { to = none, signature = false, packet = eth() / ipv4() / udp(dst = 23) }
         measure t = throughput(s, duration = 1s, background = u, resolution = 50%)\n expect t.load >= 99%",
    );
    run(&leak, "t", "deny u").exits(0);
    run(&leak, "t", "").exits(3).complains("may not be clean");
    let checked = Scratch::with_spec(&format!(
        "{PORTS}{STREAM}\nstream r like s {{ arrives = eth() / ipv4(ttl = 63) / udp() }}
         test t {{ measure m = throughput(r) }}"
    ));
    checked.trafspec(EXPORT).exits(2).complains("cannot hold the trials of a search to `arrives`");
}

#[test]
fn the_whole_of_a_measure_does_not_hide_its_worst_stream() {
    if !require("tclsh") {
        return;
    }
    let rare = "stream rare like s { rate = 1pps, packet = eth() / ipv4() / udp(dst = 1) }";
    let steps = "measure f = frame_loss([s, rare], duration = 1s, step = 100%)\n expect f[100%].outage < 300ms";
    let search = "measure t = throughput([s, rare], duration = 1s, loss = 1%)\n expect t.rare.pps >= 800pps";
    for (statements, code) in [(steps, 1), (search, 3)] {
        let scratch = measured(&format!("{rare}\n{statements}"));
        run(&scratch, "t", "").exits(0);
        run(&scratch, "t", "victims rare lost 400").exits(code);
    }
}

#[test]
fn a_criterion_that_reads_no_result_is_no_pass() {
    if require("tclsh") {
        run(&measured("send s for 1s\n expect 1 < 2"), "t", "deny s").exits(0).prints("Measured");
    }
}
