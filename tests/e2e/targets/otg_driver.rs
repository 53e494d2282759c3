//! `run` through an OTG controller: a mock on loopback, which holds every request to snappi's model.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::checker;
use crate::support::{BINARY, Finished, Scratch, finish, require};

const SPEC: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
stream s {
  from = a, to = b, size = 105B, rate = 10000pps
  packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(src = 1, dst = 2)
}\n";
const CLEAN: &str = "test t { send s for 200ms\n settle 10ms\n expect s.lost == 0 }";
const PORTS: &str = "[ports.a]\ndriver = 'otg'\nlocation = 'c;1;1'\n[ports.b]\ndriver = 'otg'\nlocation = 'c;1;2'\n";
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
        self.scratch.write("lab/lab.toml", format!("{PORTS}[otg]\nurl = '{}'\n{more}", self.url));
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
        self.log().lines().filter(|call| *call != "metrics").collect::<Vec<_>>().join(" ")
    }

    fn log(&self) -> String {
        String::from_utf8(self.scratch.read("calls.log")).unwrap()
    }

    fn test(&self) -> Value {
        self.scratch.json("out.json")["tests"][0].take()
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
fn what_cannot_be_measured_is_refused_before_anything_is_sent() {
    let Some(mock) = Mock::start() else { return };
    for result in ["duplicates == 0", "reordered == 0", "misdirected == 0", "latency.p99 < 1s", "jitter.max < 1s"] {
        mock.invalid(json!({}), &CLEAN.replace("lost == 0", result), "cannot be measured", "");
    }
    mock.invalid(json!({}), "stream n like s { to = none }\ntest t { send n for 1s }", "OTG", "");
    let flow = "flow f { from = a, to = b, rate = 100cps, steps = [client(size = 128B), server(size = 128B)]
        packet = eth() / ipv4(src = inc(198.18.0.1, count = 60000), dst = 198.19.0.1) / udp(src = 1, dst = 2) }
        test t { measure m = connection_rate(f, duration = 10ms, settle = 10ms) }";
    mock.invalid(json!({}), flow, "not conversations", "");

    let gateway = format!("{PORTS}gateway = '198.19.0.9'\n[otg]\nurl = '{}'", mock.url);
    mock.scratch.write("lab/lab.toml", gateway);
    let back = "stream r like s { from = b, to = a }\ntest t { send r for 100ms\n settle 10ms }";
    mock.invalid(json!({}), back, "gateway", "");
    finish(mock.command(json!({}), back).arg("--approximate")).exits(0).prints("approximated");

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
    mock.invalid(json!({ "fail": "stop" }), CLEAN, "may still be sending", "config start stop stop");
    mock.lab("timeout = '2s'");
    for call in ["start", "metrics"] {
        mock.invalid(json!({ "hang": call }), CLEAN, "no answer within 2s", "config start stop");
    }
}

#[test]
fn ctrl_c_stops_the_traffic() {
    let Some(mock) = Mock::start() else { return };
    let mut command = mock.command(json!({}), &CLEAN.replace("200ms", "60s"));
    let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let began = Instant::now();
    while !mock.log().contains("metrics") && began.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(10));
    }
    finish(Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())])).exits(0);
    Finished::from(run.wait_with_output().unwrap()).exits(3).prints("interrupted");
    assert_eq!(mock.orders(), "config start stop");
}

#[test]
fn a_certificate_is_trusted_only_through_ca() {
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
}
