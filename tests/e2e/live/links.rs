//! Links that go down in the middle of a trial, by the tester's doing or the device's.

use serde_json::Value;

use crate::cli::schemas::assert_valid;
use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};
use crate::support::require;

on_both_drivers!(
    the_tester_takes_a_receiving_link_down_and_up,
    frames_due_to_leave_a_dead_port_are_sent_and_lost,
    a_link_stays_down_until_its_test_ends,
    the_outage_of_a_failover_is_what_a_capture_shows,
);

const IS_UP: &str = "is_up() { ip link show dev $1 | grep -q '[<,]UP[,>]'; }";

fn spec(tests: &str) -> String {
    on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 1000pps }}
         {tests}"
    ))
}

/// The router forgets its neighbours when a link goes down, and would hold frames while it asks again.
fn lab(driver: &str) -> Lab {
    Lab::new(driver).with("--device", "ip neighbour replace 198.18.1.2 lladdr 02:00:00:00:00:02 dev r1")
}

fn trial(run: &Run, test: usize, trial: usize) -> &Value {
    &run.results["tests"][test]["trials"][trial]
}

/// No criterion can ask for loss on a dead link, so it is read from the report.
pub(super) fn lost(run: &Run, test: usize, number: usize) -> u64 {
    trial(run, test, number)["traffic"]["s"]["lost"].as_u64().unwrap()
}

/// Each change of a link in the first trial: its state, its time in milliseconds, and whether the tester made it.
fn changes(run: &Run, port: &str) -> Vec<(String, f64, bool)> {
    let change = |change: &Value| {
        let state = change["state"].as_str().unwrap().to_owned();
        (state, change["at"].as_f64().unwrap() / 1e6, change["by_tester"] == true)
    };
    trial(run, 0, 0)["links"][port]["changes"].as_array().unwrap().iter().map(change).collect()
}

fn the_tester_takes_a_receiving_link_down_and_up(driver: &str) {
    let test = "test t { send s for 800ms, settle 1200ms, link b down after 200ms, link b up after 500ms
        expect s.received >= 150
        expect link(b).down >= 190ms and link(b).up > link(b).down
        expect s.lost == 0 }";
    let run = lab(driver).run(&spec(test)).exits(1).says("FAIL s.lost == 0").says("link b went down at");
    assert!(lost(&run, 0, 0) >= 100, "{}", run.output);
    let checks = run.results["tests"][0]["checks"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(checks.iter().map(|check| &check["verdict"])),
        ["pass", "pass", "fail"],
        "{}",
        run.output
    );
    let [(first, down, true), (second, up, true)] = &changes(&run, "b")[..] else { panic!("{}", run.output) };
    assert!(first == "down" && *down >= 200.0 && second == "up" && *up >= 500.0, "{}", run.output);
}

pub(super) fn frames_due_to_leave_a_dead_port_are_sent_and_lost(driver: &str) {
    let actions = "[actions]
        cut = ['labs/device.sh', 'ip', 'link', 'set', 'dev', 'r0', 'down']";
    let test = "test t { send s for 800ms, settle 100ms, allow a down, do cut after 200ms
        expect s.sent == 800 and s.received >= 150
        expect action(cut).start >= 200ms and action(cut).end > action(cut).start
        expect link(a).down > 100ms }
        test u { send s for 100ms, settle 50ms, allow a down\n expect s.sent == 100 }";
    let mut lab = lab(driver);
    lab.file += actions;
    let run = lab.run(&spec(test)).exits(0).says("action cut ran from").says("link a was down at the start");
    assert!(lost(&run, 0, 0) >= 100 && lost(&run, 1, 0) == 100, "{}", run.output);
    let [(state, at, false)] = &changes(&run, "a")[..] else { panic!("{}", run.output) };
    let started = trial(&run, 0, 0)["actions"][0]["start"].as_f64().unwrap() / 1e6;
    assert!(state == "down" && *at > started, "{}", run.output);
    if driver == "linux" {
        assert_valid("results", &[run.results.to_string().into_bytes()]);
    }
}

fn a_link_stays_down_until_its_test_ends(driver: &str) {
    let tests = "test t {
          trial cut { send s for 300ms, settle 50ms, link a down after 100ms }
          trial dead { send s for 100ms, settle 50ms, allow a down }
          expect cut.s.sent == 300 and dead.s.sent == 100
        }
        test u { wait 1100ms, send s for 100ms, settle 200ms\n expect s.lost == 0 and s.duplicates == 0 }";
    let run = lab(driver).script(&format!("{IS_UP}; (run); is_up t0")).run(&spec(tests)).exits(0);
    assert!(lost(&run, 0, 0) > 0 && lost(&run, 0, 1) == 100, "{}", run.output);
    assert_eq!(trial(&run, 0, 1)["links"]["a"]["up_at_start"], false);
}

/// Has dumpcap hear the two far ports, and then tshark list the IP identification of each probe that came.
const CAPTURED: &str = r#"
dumpcap -q -i t1 -i t2 -a duration:60 -w - >far.pcapng 2>dumpcap.log &
until [ -s far.pcapng ]; do kill -0 $!; sleep 0.02; done
status=0
(run) || status=$?
device bash -c "echo the-end >/dev/udp/198.18.2.2/1"
until grep -q the-end far.pcapng; do kill -0 $!; sleep 0.02; done
kill $!
wait
tshark -r far.pcapng -Y 'udp.dstport == 9' -T fields -e ip.id 2>/dev/null | sed 's/^0x/captured /'
exit $status
"#;

fn the_outage_of_a_failover_is_what_a_capture_shows(driver: &str) {
    const INTERVAL_MS: f64 = 1.0;
    if !require("dumpcap") || !require("tshark") {
        return;
    }
    let routes = "ip neighbour replace 198.18.2.2 lladdr 02:00:00:00:00:03 dev r2
        ip route add 198.19.0.0/16 via 198.18.1.2";
    let mut lab = lab(driver).with("--device", routes).script(CAPTURED);
    lab.file += "[actions]
        pull = ['labs/device.sh', 'sh', '-c', 'ip link set r1 down; sleep 0.1; ip route add 198.19.0.0/16 via 198.18.2.2']";
    let test = "stream probe like s {
          to     = any([b, c])
          packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.1, id = inc(0, count = 65536)) / udp(dst = 9)
        }
        test t { send probe for 1200ms, settle 200ms, allow b down, do pull after 200ms
          expect probe.longest_outage <= 1s
          expect probe.longest_outage <= 50ms }";
    let run = lab.run(&spec(test)).exits(1).says("FAIL probe.longest_outage <= 50ms").says("link b went down at");
    let checks = &run.results["tests"][0]["checks"];
    assert_eq!(checks[0]["verdict"], "pass", "{}", run.output);

    let ids = run.output.lines().filter_map(|line| line.strip_prefix("captured "));
    let mut ids: Vec<u32> = ids.map(|id| u32::from_str_radix(id, 16).unwrap()).collect();
    ids.sort_unstable();
    let captured_ms = f64::from(ids.windows(2).map(|pair| pair[1] - pair[0] - 1).max().unwrap()) * INTERVAL_MS;
    let reported_ms = checks[0]["observed"].as_f64().unwrap() / 1e6;
    assert!((reported_ms - captured_ms).abs() <= 2.0 * INTERVAL_MS, "{reported_ms}ms, but {captured_ms}ms captured");
}

#[test]
fn loss_shows_on_a_terminal_while_the_trial_runs() {
    if !require("script") {
        return;
    }
    let test = spec("test t { send s for 1s, settle 600ms, link b down after 100ms\n expect s.received > 0 }");
    let on_terminal = r#"TERM=xterm script -qec 'stty cols 120; "$TRAFSPEC" run spec.traf --lab lab.toml' /dev/null"#;
    lab("linux").script(on_terminal).run(&test).exits(0).says("s missing ");
}

#[test]
fn a_link_comes_back_however_the_run_is_ended() {
    let test = spec("test t { send s for 20s, link b down after 10ms\n expect s.received > 0 }");
    for (signal, code) in [("TERM", 3), ("KILL", 137)] {
        let script = format!(
            "{IS_UP}; run & while is_up t1; do kill -0 $!; sleep 0.02; done; kill -{signal} $!; wait $! || code=$?
             for _ in $(seq 100); do ! is_up t1 || exit $code; sleep 0.05; done; exit 9"
        );
        lab("linux").script(&script).run(&test).exits(code);
    }
}

#[test]
fn a_link_that_the_tester_must_not_or_cannot_change_is_refused_before_anything_is_sent() {
    let test = spec("test t { send s for 100ms, link b down after 10ms\n expect s.received > 0 }");
    let unprivileged = r#"setpriv --bounding-set=-net_admin --inh-caps=-all "$TRAFSPEC" run spec.traf --lab lab.toml"#;
    lab("linux").script(unprivileged).run(&test).exits(3).says("`link` cannot change port `b`").says("cap_net_admin");

    let used = lab("linux").edit("interface = \"t1\"", "interface = \"t1\"\nallow_host_interface = true");
    let run = used.script("ip address add 198.18.9.1/24 dev t1; run").run(&test).exits(3).says("the host is using t1");
    assert_eq!(run.results["tests"][0]["trials"], Value::Array(Vec::new()));
}

#[test]
fn allowing_one_link_to_go_down_excuses_no_other() {
    let script = "run & sending; device ip link set dev r2 down; wait $!";
    let test = spec("test t { send s for 20s, allow b down\n expect s.received > 0 }");
    lab("linux").script(script).run(&test).exits(3).says("port `c` (t2) lost its link");
}
