//! `run` through an OTG controller: a mock on loopback, which holds every request to snappi's model.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::checker;
use crate::support::{BINARY, Finished, Scratch, finish, project, require};

const SPEC: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
stream s {
  from = a, to = b, size = 105B, rate = 10000pps
  packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(src = 1, dst = 2)
}\n";
const CLEAN: &str = "test t { send s for 200ms\n settle 10ms\n expect s.lost == 0 }";
const PORTS: &str = "[ports.a]\ndriver = 'otg'\nlocation = 'c;1;1'\n[ports.b]\ndriver = 'otg'\nlocation = 'c;1;2'\n";
/// The stand-in may stall, as may we, on a busy machine.
const PATIENT: &str = "[tolerance]\nlateness = '1s'\n";
const RUN: &str = "run spec.traf --lab lab/lab.toml --json out.json";

struct Mock {
    scratch: Scratch,
    server: Child,
    url: String,
}

impl Mock {
    fn start() -> Option<Self> {
        Self::serve(Scratch::default(), "http", &[])
    }

    fn serve(scratch: Scratch, scheme: &str, arguments: &[&str]) -> Option<Self> {
        let mut command = checker("otg_controller.py")?;
        command.args(arguments).current_dir(scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let port: u16 = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        let mock = Self { scratch, server, url: format!("{scheme}://127.0.0.1:{port}") };
        mock.lab("");
        Some(mock)
    }

    /// `more` continues the section [otg].
    fn lab(&self, more: &str) {
        self.scratch.write("lab/lab.toml", format!("{PATIENT}{PORTS}[otg]\nurl = '{}'\n{more}", self.url));
    }

    fn command(&self, behaviour: Value, test: &str) -> Command {
        self.scratch.write("mock.json", behaviour.to_string());
        self.scratch.write("calls.log", "");
        self.scratch.write("spec.traf", format!("{SPEC}{test}"));
        let mut command = self.scratch.command(BINARY);
        command.args(RUN.split(' '));
        command
    }

    fn run(&self, behaviour: Value, test: &str) -> Finished {
        finish(&mut self.command(behaviour, test))
    }

    /// What the controller was told, without the polls.
    fn orders(&self) -> String {
        self.log()
            .lines()
            .filter(|call| !matches!(*call, "metrics" | "totals" | "states"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn log(&self) -> String {
        String::from_utf8(self.scratch.read("calls.log")).unwrap()
    }

    fn test(&self) -> Value {
        self.scratch.json("out.json")["tests"][0].take()
    }

    fn verdicts(&self) -> String {
        let test = self.test();
        let checks = test["checks"].as_array().unwrap().iter();
        checks.map(|check| check["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// Sends the signal once the controller has had that call.
    fn interrupted(&self, behaviour: Value, call: &str, signal: &str) -> Finished {
        let mut command = self.command(behaviour, &CLEAN.replace("200ms", "60s"));
        let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let began = Instant::now();
        while !self.log().contains(call) && began.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(10));
        }
        finish(Command::new("sh").args(["-c", &format!("kill -{signal} {}", run.id())])).exits(0);
        Finished::from(run.wait_with_output().unwrap())
    }

    #[track_caller]
    fn invalid(&self, behaviour: Value, test: &str, reason: &str, orders: &str) {
        self.run(behaviour, test).exits(3);
        assert!(self.test().to_string().contains(reason), "no {reason:?} in {:#}", self.test());
        assert_eq!(self.orders(), orders, "{reason}");
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

#[test]
fn criteria_are_judged_from_the_flow_metrics() {
    let Some(mock) = Mock::start() else { return };
    mock.lab("[actions]\nmark = ['touch', 'marked']\n[probes]\nseven = ['echo', '7']");
    let test = "test t { send s for 500ms\n settle 300ms\n do mark after 1ms\n watch seven every 100ms
        expect s.lost == 0\n expect s.latency.max < 7us\n expect seven.last == 7 }";
    mock.run(json!({ "warnings": ["old card"] }), test).exits(0).prints("hide a loss").prints("old card");
    assert_eq!(mock.orders(), "config start stop");
    assert!(mock.scratch.path("lab/marked").exists());
    let stream = &mock.test()["trials"][0]["traffic"]["s"];
    assert_eq!([&stream["sent"], &stream["received"]], [5000, 5000]);
    // 105B take 1us on each of the two links.
    let latency = ["min", "mean", "max", "p99"].map(|key| stream["latency"][key].as_f64());
    assert_eq!(latency, [Some(3000.0), Some(4000.0), Some(6000.0), None]);
    assert!(stream["duplicates"].is_null() && stream["misdirected"].is_null());

    mock.run(json!({ "extra": -1 }), CLEAN).exits(1);
    assert_eq!(mock.test()["checks"][0]["observed"], 1);
    assert_eq!(mock.orders(), "config start stop");
    mock.run(json!({}), &CLEAN.replace("lost == 0", "latency.max < 5us")).exits(1);
}

#[test]
fn a_search_finds_the_limit_of_the_device() {
    let Some(mock) = Mock::start() else { return };
    let test = "test t { measure m = throughput(s, duration = 100ms, settle = 10ms, rest = 0s, resolution = 2%) }";
    mock.run(json!({ "limit": 300_000 }), test).exits(0);
    let found = mock.test()["measures"]["m"]["pps"].as_f64().unwrap();
    assert!((280_000.0..=300_000.0).contains(&found), "{found}");
    assert_eq!(mock.orders(), ["config start stop"; 7].join(" "));
}

#[test]
fn frames_that_may_have_gone_to_another_port_keep_an_upper_limit_from_passing() {
    let Some(mock) = Mock::start() else { return };
    mock.lab("[ports.c]\ndriver = 'otg'\nlocation = 'c;1;3'");
    let policed = "port c { speed = 1Gbps }\ntest t { send s for 20ms\n settle 1ms
        expect s.received <= 110\n expect s.loss >= 45%\n expect all.rx.pps <= 5500pps
        expect s.received >= 100\n expect s.lost == 0 }";
    let earlier = json!({ "rx": 0, "c": 100 });
    for (behaviour, verdicts) in [
        (json!({ "limit": 5000, "earlier": earlier }), "pass pass pass pass fail"),
        (json!({ "limit": 5000, "earlier": earlier, "clears": true }), "pass pass pass pass fail"),
        (
            json!({ "limit": 5000, "earlier": earlier, "clears": true, "unmarked": { "c": 100 } }),
            "invalid invalid invalid pass fail",
        ),
        (json!({ "limit": 5000 }), "pass pass pass pass fail"),
        (json!({ "limit": 5000, "unmarked": { "b": 2, "c": 2 } }), "pass pass pass pass fail"),
        (json!({ "limit": 5000, "unmarked": { "c": 100 } }), "invalid invalid invalid pass fail"),
        (json!({ "limit": 0, "unmarked": { "a": 200 } }), "invalid invalid invalid fail fail"),
        (json!({ "limit": 5000, "fail": "totals" }), "invalid invalid invalid pass fail"),
        (json!({ "limit": 5000, "frozen_totals": true }), "invalid invalid invalid pass fail"),
    ] {
        mock.run(behaviour.clone(), policed);
        assert_eq!(mock.verdicts(), verdicts, "{behaviour}");
    }

    let search = "port c { speed = 1Gbps }
        test t { measure m = throughput(s, duration = 10ms, settle = 1ms, rest = 0s, resolution = 50%)
        expect m.load >= 99% }";
    mock.run(json!({ "unmarked": { "c": 2 } }), search).exits(0);
    mock.run(json!({ "unmarked": { "c": 100 } }), search).exits(3).prints("could not tell apart");
}

#[test]
fn a_port_without_a_link_shows_no_drop() {
    let Some(mock) = Mock::start() else { return };
    let dropped = "test t { send s for 20ms\n settle 1ms\n expect s.loss >= 45% }";
    mock.run(json!({ "limit": 5000, "down": ["b", "a"] }), dropped).exits(0);
    mock.invalid(json!({ "limit": 5000, "down": ["", "b"] }), dropped, "port `b` lost its link", "config start stop");
    mock.run(json!({ "down": ["b", "b"] }), &CLEAN.replace("settle", "allow b down\n settle")).exits(0);
}

#[test]
fn an_outage_is_over_only_if_a_poll_shows_it() {
    let Some(mock) = Mock::start() else { return };
    let test = "test t { send s for 300ms\n settle 1ms\n expect s.outage < 200ms }";
    mock.run(json!({ "outage": [2970, 3000] }), test).exits(3).prints("the outage may be longer");
    // The trial is long, so that a poll comes in time even on a busy machine.
    mock.run(json!({ "outage": [500, 800] }), &test.replace("300ms", "900ms")).exits(0);
}

#[test]
fn counters_that_prove_nothing_give_no_verdict() {
    let Some(mock) = Mock::start() else { return };
    let whole = "config start stop";
    mock.invalid(json!({ "extra": 1 }), CLEAN, "its loss is unknown", whole);
    mock.invalid(json!({ "unsent": 1 }), CLEAN, "did not offer the planned load", whole);
    mock.invalid(json!({ "pace": 0.01 }), CLEAN, "had not finished", whole);
    mock.invalid(json!({ "pace": 1000 }), &CLEAN.replace("200ms", "60s"), "had sent all", whole);
    mock.invalid(json!({ "untimed": true }), &CLEAN.replace("lost == 0", "latency.max < 1s"), "no latency", whole);
    let mixed = "stream m like s { packet = eth() / ipv4(dscp = cycle([be, ef])) / udp() }
        test t { send m for 100ms\n settle 10ms\n expect class(ef).lost == 0 }";
    mock.invalid(json!({ "extra": -1 }), mixed, "several classes", whole);
}

#[test]
fn figures_that_cannot_be_right_give_no_verdict() {
    let Some(mock) = Mock::start() else { return };
    let latency = |min: i64, mean: i64, max: i64| json!({ "minimum_ns": min, "average_ns": mean, "maximum_ns": max });
    let first_latency = |latency| json!({ "first_row": { "latency": latency } });
    let cases = [
        (json!({ "first_row": { "frames_tx": "2001" } }), "frames sent fell"),
        (json!({ "first_row": { "frames_rx": "2001" } }), "frames received fell"),
        (json!({ "first_row": { "bytes_rx": "300000" } }), "bytes received fell"),
        (first_latency(latency(2000, 3000, 90_000)), "greatest latency fell"),
        (first_latency(latency(10, 3000, 4000)), "least latency rose"),
        (json!({ "row": { "latency": latency(3000, 2000, 4000) } }), "not in that order"),
        (json!({ "row": { "latency": latency(-9000, 2000, 4000) } }), "arrived before it left"),
        (json!({ "row": { "latency": latency(1, 2000, 900_000_000_000) } }), "longer than the trial"),
        (json!({ "row": { "bytes_rx": "2100000" } }), "more bytes than the frames can hold"),
        (json!({ "row": { "bytes_rx": "2000" } }), "fewer bytes"),
    ];
    for (behaviour, reason) in cases {
        mock.invalid(behaviour, CLEAN, reason, "config start stop");
    }
    let large =
        "stream large like s { size = 1000B }\ntest t { send large for 200ms\n settle 10ms\n expect large.lost == 0 }";
    mock.invalid(json!({ "row": { "bytes_rx": "1000000" } }), large, "some were cut", "config start stop");
    let narrow =
        "stream fast like s { rate = 100% }\ntest t { send fast for 300ms\n settle 10ms\n expect fast.lost == 0 }";
    let mut command = mock.command(json!({}), narrow);
    mock.scratch.write("spec.traf", format!("{}{narrow}", SPEC.replace("b { speed = 1Gbps", "b { speed = 10Mbps")));
    finish(&mut command).exits(3).prints("than its link can carry");
}

#[test]
fn a_slow_answer_hides_neither_a_slow_tester_nor_a_late_action() {
    let Some(mock) = Mock::start() else { return };
    let whole = "config start stop";
    mock.invalid(json!({ "pace": 0.15, "slow_poll": 1.5 }), CLEAN, "known only to within", whole);
    mock.lab("[actions]\nmark = ['true']");
    let acting = "test t { send s for 1500ms\n settle 10ms\n do mark after 1ms\n expect s.lost == 0 }";
    mock.invalid(json!({ "slow_start": 1.2 }), acting, "the actions were as late", whole);
}

#[test]
fn ports_resolve_their_gateways_and_answer_for_their_addresses() {
    let Some(mock) = Mock::start() else { return };
    let run = |behaviour: Value| {
        let mut command = mock.command(behaviour, "");
        let router = std::fs::read_to_string(project("specs/router.traf")).unwrap();
        let (streams, _) = router.split_once("test forwards").unwrap();
        let test = "test t { send v4, v6 for 100ms\n settle 10ms\n expect all.lost == 0 }";
        mock.scratch.write("spec.traf", format!("{streams}{test}"));
        finish(&mut command)
    };
    let port_c = "[ports.c]\ndriver = 'otg'\nlocation = 'c;1;3'";
    mock.lab(port_c);
    run(json!({})).exits(0);
    assert_eq!(mock.orders(), "config protocols-start start stop protocols-stop");
    mock.lab(&format!("timeout = '2s'\n{port_c}"));
    run(json!({ "silent_gateway": true })).exits(3);
    assert!(mock.test().to_string().contains("the gateway 198.18.0.1 did not answer port `a`"), "{:#}", mock.test());
    assert_eq!(mock.orders(), "config protocols-start protocols-stop");
}

#[test]
fn a_payload_needs_a_controller_that_has_one() {
    let Some(mock) = Mock::start() else { return };
    let filled =
        "stream p like s { payload = incrementing }\ntest t { send p for 10ms\n settle 10ms\n expect p.lost == 0 }";
    mock.invalid(json!({ "model": "1.9.0" }), filled, "needs OTG model 1.35, and the controller has 1.9", "");
    mock.run(json!({ "model": "1.35.0" }), filled).exits(0);
}

#[test]
fn what_cannot_be_measured_is_refused_before_anything_is_sent() {
    let Some(mock) = Mock::start() else { return };
    for result in ["duplicates == 0", "reordered == 0", "misdirected == 0", "latency.p99 < 1s", "jitter.max < 1s"] {
        mock.invalid(json!({}), &CLEAN.replace("lost == 0", result), "cannot be measured", "");
    }
    // No frame is sent to port a, so the flow's counters would not see one that leaked there.
    mock.run(json!({}), &CLEAN.replace("s.lost == 0", "a.received == 0")).exits(3);
    mock.invalid(json!({}), "stream n like s { to = none }\ntest t { send n for 1s }", "OTG", "");
    let flow = "flow f { from = a, to = b, rate = 100cps, steps = [client(size = 128B), server(size = 128B)]
        packet = eth() / ipv4(src = inc(198.18.0.1, count = 60000), dst = 198.19.0.1) / udp(src = 1, dst = 2) }
        test t { measure m = connection_rate(f, duration = 10ms, settle = 10ms) }";
    mock.invalid(json!({}), flow, "not conversations", "");

    let uneven = "stream r like s { burst = 7 }\ntest t { send r for 100ms\n settle 10ms }";
    mock.invalid(json!({}), uneven, "whole bursts", "");
    finish(mock.command(json!({}), uneven).arg("--approximate")).exits(0).prints("approximated");

    mock.scratch.write("lab/lab.toml", PORTS);
    mock.run(json!({}), CLEAN).exits(2).complains("[otg]");
}

#[test]
fn the_traffic_is_stopped_when_the_controller_fails_or_hangs() {
    let Some(mock) = Mock::start() else { return };
    mock.invalid(json!({ "fail": "config" }), CLEAN, "card on fire", "config");
    for call in ["start", "metrics"] {
        mock.invalid(json!({ "fail": call }), CLEAN, "card on fire", "config start stop");
    }
    mock.invalid(json!({ "garble": "metrics" }), CLEAN, "frames_tx", "config start stop");
    mock.invalid(json!({ "bloat": "start" }), CLEAN, "could not start the traffic", "config start stop");
    mock.invalid(json!({ "bloat": "metrics" }), CLEAN, "frames_tx", "config start stop");
    mock.invalid(json!({ "fail": "stop" }), CLEAN, "may still be sending", "config start stop stop");
    mock.lab("timeout = '2s'");
    for call in ["start", "metrics"] {
        mock.invalid(json!({ "hang": call }), CLEAN, "no answer within 2s", "config start stop");
    }
}

#[test]
fn ctrl_c_stops_the_traffic() {
    let Some(mock) = Mock::start() else { return };
    // A call may take an hour here, so the test ends only if the signal cuts the wait short.
    mock.lab("timeout = '3600s'");
    for (behaviour, signal) in [(json!({}), "INT"), (json!({ "hang": "metrics" }), "INT"), (json!({}), "HUP")] {
        mock.interrupted(behaviour, "metrics", signal).exits(3).prints("interrupted");
        assert_eq!(mock.orders(), "config start stop");
    }
    mock.interrupted(json!({ "hang": "config" }), "config", "INT").exits(3);
    assert_eq!(mock.orders(), "config");
    // The first stop may overtake the start, so a second follows the start's answer.
    mock.interrupted(json!({ "slow_start": 2 }), "start", "INT").exits(3);
    assert_eq!(mock.orders(), "config start stop stop");
}

#[test]
fn a_certificate_is_trusted_only_through_ca_or_fingerprint() {
    if !require("openssl") {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("lab/empty.pem", "");
    let signed = "-CA lab/ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("other", ""), ("server", signed)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -keyout {name}.key -out lab/{name}.pem {more}"
        );
        finish(scratch.command("openssl").args(arguments.split_whitespace())).exits(0);
    }
    let Some(mock) = Mock::serve(scratch, "https", &["lab/server.pem", "server.key"]) else { return };
    mock.invalid(json!({}), CLEAN, "UnknownIssuer", "");
    mock.lab("ca = 'other.pem'");
    mock.invalid(json!({}), CLEAN, "UnknownIssuer", "");
    mock.lab("ca = 'empty.pem'");
    mock.run(json!({}), CLEAN).exits(2).complains("`ca`");
    mock.lab("ca = 'ca.pem'");
    mock.run(json!({}), CLEAN).exits(0);
    assert_eq!(mock.orders(), "config start stop");

    // A controller's own certificate is signed by itself, and names no host.
    let scratch = Scratch::default();
    scratch.write("own.pem", mock.scratch.read("lab/other.pem"));
    scratch.write("own.key", mock.scratch.read("other.key"));
    let printed = finish(scratch.command("openssl").args("x509 -in own.pem -noout -sha256 -fingerprint".split(' ')));
    let digits = printed.stdout.trim().split_once('=').unwrap().1;
    let seen = format!("sha256:{}", digits.replace(':', "").to_lowercase());
    let Some(mock) = Mock::serve(scratch, "https", &["own.pem", "own.key"]) else { return };
    mock.invalid(json!({}), CLEAN, &seen, "");
    mock.lab(&format!("fingerprint = 'sha256:{}'", "00".repeat(32)));
    mock.invalid(json!({}), CLEAN, &seen, "");
    mock.lab(&format!("fingerprint = 'sha256:{digits}'"));
    mock.run(json!({}), CLEAN).exits(0);
}
