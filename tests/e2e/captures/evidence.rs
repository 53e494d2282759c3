//! `run --capture` on the simulator, read back with Wireshark's tools.

use super::tshark::dissect;
use crate::support::{Scratch, finish, require};

const TRAFFIC: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\nport c { speed = 1Gbps }
    stream s { from = a, to = b, packet = eth() / ipv4() / udp(dst = 61000), size = 64B, rate = 1000pps, count = 100 }
    stream back like s { from = b, to = a, rate = 700pps, count = 70 }\n";
const RUN: &str = "run spec.traf --capture kept --json results.json";

fn with_tests(tests: &str) -> Scratch {
    Scratch::with_spec(&format!("{TRAFFIC}{tests}"))
}

fn capinfos(scratch: &Scratch, file: &str) -> String {
    finish(scratch.command("capinfos").args(["-M", "-c", "-k", file])).exits(0).stdout
}

#[test]
fn a_capture_holds_each_ports_arrivals_on_the_trials_clock() {
    if !require("tshark") {
        return;
    }
    let scratch = with_tests("test t { trial both { send s, back }\n expect both.all.lost == 0 }");
    scratch.trafspec(RUN).exits(0);
    let fields = ["frame.interface_name", "frame.time_epoch", "frame.comment"];
    let frames = dissect(&scratch, "kept/t/both/arrived.pcapng", &[], &fields);
    let nanos = |frame: &super::tshark::Frame| frame.outer("frame.time_epoch").replace('.', "").parse::<u64>().unwrap();
    assert_eq!(frames.len(), 170);
    assert!(frames.iter().map(nanos).is_sorted());
    assert!(frames.iter().all(|frame| frame.all("frame.comment").is_empty()));

    let results = scratch.json("results.json");
    let latency = results["tests"][0]["trials"][0]["traffic"]["s"]["latency"]["max"].as_f64().unwrap() as u64;
    let at_b: Vec<u64> = frames.iter().filter(|frame| frame.outer("frame.interface_name") == "b").map(nanos).collect();
    assert_eq!(at_b, (0..100).map(|index| index * 1_000_000 + latency).collect::<Vec<_>>());
}

#[test]
fn a_capture_stops_at_its_limit_and_says_so() {
    if !require("capinfos") {
        return;
    }
    let scratch = with_tests(
        "test t { send s }
         test p { stream load { from = a, to = b, packet = s.packet, rate = 1% }
           dut d { forwarding = 500kpps, buffer = 4KiB }
           measure m = throughput(load, duration = 2ms, resolution = 10%) }",
    );
    scratch.trafspec(&format!("{RUN} --capture-limit 950B")).exits(0).complains("leaves out 90 frames");
    let about = capinfos(&scratch, "kept/t/arrived.pcapng");
    assert!(about.contains("packets:   10\n") && about.contains("t (simulated); cut at its limit"), "{about}");
    // Port b's statistics block: 100 frames received, and 90 dropped.
    let counts = [&[4, 0, 8, 0][..], &100u64.to_le_bytes(), &[5, 0, 8, 0], &90u64.to_le_bytes()].concat();
    assert!(scratch.read("kept/t/arrived.pcapng").windows(counts.len()).any(|bytes| bytes == counts));

    let trials = scratch.json("results.json")["tests"][1]["procedures"]["m"]["log"].as_array().unwrap().len();
    assert!(trials > 1);
    assert_eq!(scratch.list("kept/p/m"), ["arrived.pcapng"]);
    let about = capinfos(&scratch, "kept/p/m/arrived.pcapng");
    assert!(about.contains(&format!("p.m, trial {trials} of {trials}")), "{about}");
}

#[test]
fn what_cannot_be_captured_is_refused_before_anything_is_sent() {
    let scratch = with_tests("test t { send s }");
    scratch.write("kept", "a file");
    assert_eq!(scratch.trafspec(RUN).exits(2).complains("cannot write kept/t").stdout, "");
    scratch.trafspec("run spec.traf --capture out --capture-limit 5").exits(2).complains("512KiB");
    scratch.trafspec("run spec.traf --capture out --json out/t/arrived.pcapng").exits(2).complains("would replace");
    let ports = ["a", "b", "c"].map(|port| format!("ports.{port} = {{ driver = 'otg', location = '{port}' }}\n"));
    scratch.write("lab.toml", ports.concat());
    scratch.trafspec("run spec.traf --capture out --lab lab.toml").exits(2).complains("counters, not frames");
    assert_eq!(scratch.list(""), ["kept", "lab.toml", "spec.traf"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_loses_neither_verdict_nor_report() {
    for (lost, verdict, exit) in [(1, "fail", 1), (0, "pass", 2)] {
        let scratch = with_tests(&format!("test t {{ send s\n expect s.lost == {lost} }}"));
        std::fs::create_dir_all(scratch.path("kept/t")).unwrap();
        std::os::unix::fs::symlink("/dev/full", scratch.path("kept/t/arrived.pcapng")).unwrap();
        scratch.trafspec(RUN).exits(exit).complains("cannot write kept/t/arrived.pcapng");
        assert_eq!(scratch.json("results.json")["verdict"], verdict);
    }
}

#[test]
fn an_earlier_runs_capture_does_not_stand_for_a_trial_that_did_not_run() {
    let scratch = with_tests(
        "test refused { stream u like s { arrives = eth() / ipv4() }\n send u\n expect u.altered == 0 }\n test t { send back }",
    );
    scratch.write("kept/refused/arrived.pcapng", "old");
    scratch.trafspec(RUN).exits(3);
    assert!(scratch.list("kept/refused").is_empty());
    assert_eq!(scratch.list("kept/t"), ["arrived.pcapng"]);
}

/// The policer lets the first two of the 25 `ef` frames through.
const POLICED: &str = "test t {
    stream mixed like s { size = 1400B, packet = eth() / ipv4(dscp = cycle([be, be, be, ef])) / udp() }
    dut d { queues = [queue([ef], limit = 1kbps), queue(rest)] }\n send mixed\n expect mixed.lost == 0 }";

#[test]
fn the_first_lost_frames_are_kept_apart_and_never_pass_for_arrivals() {
    if !require("tshark") {
        return;
    }
    let scratch = with_tests(POLICED);
    scratch.trafspec(RUN).exits(1).complains("kept/t/lost.pcapng has 10 of the lost frames");
    let frames = dissect(&scratch, "kept/t/lost.pcapng", &[], &["frame.interface_name", "frame.len", "frame.comment"]);
    assert_eq!(frames.len(), 10);
    for (frame, index) in frames.iter().zip((11..).step_by(4)) {
        assert_eq!((frame.outer("frame.interface_name"), frame.outer("frame.len")), ("a (lost)", "1396"));
        assert_eq!(frame.outer("frame.comment"), format!("stream mixed frame {index} lost: not received on b"));
    }

    scratch.trafspec("verify spec.traf --rx b=kept/t/lost.pcapng").exits(2).complains("holds frames that were lost");
    finish(scratch.command("mergecap").args(["-w", "both.pcapng", "kept/t/arrived.pcapng", "kept/t/lost.pcapng"]))
        .exits(0);
    for file in ["kept/t/arrived.pcapng", "both.pcapng"] {
        scratch.trafspec(&format!("verify spec.traf --rx b={file}")).exits(1).prints("observed 23,");
    }

    scratch.write("spec.traf", format!("{TRAFFIC}test t {{ send s }}"));
    scratch.trafspec(RUN).exits(0);
    assert_eq!(scratch.list("kept/t"), ["arrived.pcapng"]);
}

#[test]
fn every_report_says_why() {
    let line = "mixed: every lost frame had ipv4.dscp ef, and 23 of the 25 such frames were lost";
    let scratch = with_tests(POLICED);
    let run = scratch.trafspec("run spec.traf --json results.json --junit junit.xml --html report.html");
    run.exits(1).prints(&format!("  why      {line}\n"));
    let expected = serde_json::json!([{ "code": "lost_by_field", "traffic": "mixed", "text": line }]);
    assert_eq!(scratch.json("results.json")["tests"][0]["trials"][0]["why"], expected);
    // Each has the line beside the verdict, and again with the trial.
    for file in ["junit.xml", "report.html"] {
        assert_eq!(String::from_utf8(scratch.read(file)).unwrap().matches(line).count(), 2, "{file}");
    }
}
