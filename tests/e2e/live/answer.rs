//! `answer`, with the Linux kernel as the host.

use serde_json::Value;

use crate::cli::schemas::assert_valid;
use crate::support::lab::{Lab, Run, example, on_both_drivers};
use crate::support::{Scratch, require};

on_both_drivers!(a_sound_server_passes_the_server_spec, a_closed_port_fails_and_says_so);

const QUICKLY: &str = "run --set duration=200ms --set settle_time=300ms --set slowest=10s";

/// The ports and streams of the server spec, followed by other tests.
fn on_server(rest: &str) -> String {
    format!("{}\n{rest}", example("server.traf").split_once("\ntest pings").unwrap().0)
}

fn traffic<'a>(run: &'a Run, test: usize, stream: &str) -> &'a Value {
    &run.results["tests"][test]["trials"][0]["traffic"][stream]
}

fn a_sound_server_passes_the_server_spec(driver: &str) {
    let run = Lab::server(driver).script(QUICKLY).run(&example("server.traf")).exits(0);
    for (test, name) in ["ping", "opens", "lookup"].into_iter().enumerate() {
        for stream in [name.to_owned(), format!("{name}6")] {
            let results = traffic(&run, test, &stream);
            assert_eq!([&results["sent"], &results["received"], &results["duplicates"]], [100, 100, 0], "{stream}");
            assert!(results["latency"]["min"].as_f64().unwrap() > 0.0, "{stream}");
        }
    }
    assert_eq!(traffic(&run, 3, "closed_udp")["received"], 16);
}

fn a_closed_port_fails_and_says_so(driver: &str) {
    let spec = on_server(
        "stream echo { from = a, to = a, packet = v4 / udp(dst = 7), answer = udp(), rate = rate, count = 16 }
         stream signed like echo { packet = v6 / udp(src = 5000, dst = 7), signature = true }
         stream no_udp like echo { packet = v4 / udp(dst = 81) }
         stream no_udp6 like echo { packet = v6 / udp(dst = 81) }
         stream no_tcp like echo { packet = v4 / opening(81), answer = tcp() }
         test t {
           send echo, signed, no_udp, no_udp6, no_tcp, settle 300ms
           expect echo.each(ipv4.src).received == 1 and signed.lost == 0
           expect no_udp.lost == 0
           expect no_udp6.lost == 0
           expect no_tcp.lost == 0
         }",
    );
    let run = Lab::server(driver).run(&spec).exits(1);
    let checks = run.results["tests"][0]["checks"].as_array().unwrap();
    let verdicts: Vec<&Value> = checks.iter().map(|check| &check["verdict"]).collect();
    assert_eq!(verdicts, ["pass", "fail", "fail", "fail"], "{}", run.output);
    assert_valid("results", &[run.results.to_string().into_bytes()]);
    run.says("no_tcp: 16 TCP resets came back on a from 198.18.0.1, answering this stream, which is how a closed port")
        .says("no_udp: 16 ICMP \"port unreachable\" came back on a from 198.18.0.1, quoting this stream, which is how")
        .says("no_udp6: 16 ICMPv6 \"port unreachable\" came back on a");
}

#[test]
fn server_fails_a_broken_server_in_every_test() {
    let faults = "table inet planted { chain out { type filter hook output priority 0
        icmp type echo-reply numgen inc mod 10 == 0 drop
        meta nfproto ipv6 tcp sport 80 numgen inc mod 10 == 0 drop
        meta nfproto ipv4 udp sport 53 @th,88,8 set 2
        meta nfproto ipv6 udp sport 53 @th,80,8 set 0x86
        meta nfproto ipv6 tcp sport 81 drop
    }; }";
    let run = Lab::server("linux").with("--nft", faults).script(QUICKLY).run(&example("server.traf")).exits(1);
    for test in run.results["tests"].as_array().unwrap() {
        assert_eq!(test["verdict"], "fail", "{}", run.output);
    }
    let streams = [(0, "ping"), (0, "ping6"), (1, "opens"), (1, "opens6"), (2, "lookup"), (2, "lookup6")];
    assert_eq!(streams.map(|(test, name)| &traffic(&run, test, name)["lost"]), [10, 0, 0, 10, 100, 100]);
    run.says("lookup: 100 replies on a did not match `udp() / dns(");
}

#[test]
fn throughput_finds_the_limit_of_a_host() {
    let limit = "table inet planted { chain in { type filter hook input priority 0
        icmp type echo-request limit rate over 1000/second burst 20 packets drop
    }; }";
    let spec = on_server(
        "test t {
           measure m = throughput(ping, duration = 200ms, settle = 100ms, rest = 0s, resolution = 10%)
           expect m.pps > 0pps and m.pps < 2kpps
         }",
    );
    // A stall makes a burst, which the limit punishes, so only the upper bound is close.
    Lab::server("linux").with("--nft", limit).script("run --set speed=4Mbps").run(&spec).exits(0);
}

/// The capture on the server's side has both the requests and the answers.
const CAPTURED: &str = r#"
"$LABS/device.sh" dumpcap -q -i r0 -a duration:60 -w - >"$FOLDER/r0.pcapng" 2>dumpcap.log &
until [ -s "$FOLDER/r0.pcapng" ]; do kill -0 $!; sleep 0.02; done
(run --capture "$FOLDER/run") || true
device bash -c "echo the-end >/dev/udp/198.18.0.10/1"
until grep -q the-end "$FOLDER/r0.pcapng"; do kill -0 $!; sleep 0.02; done
kill $!
wait
answers='icmp.resp_to or dns.a == 198.18.0.1 or (tcp.flags == 0x12 and tcp.analysis.acks_frame)'
tshark -r "$FOLDER/r0.pcapng" -Y "$answers" 2>/dev/null | wc -l | sed 's/^/tshark counts /'
"#;

#[test]
fn a_run_its_record_and_a_capture_of_the_cable_count_the_answers_that_tshark_does() {
    if !require("dumpcap") || !require("tshark") {
        return;
    }
    let spec = on_server(
        "stream closed like opens { packet = v4 / opening(81) }
         stream signed like ping { signature = true }
         test t {
           send lookup, ping, signed, opens, closed for 40ms, settle 300ms
           expect lookup.received + ping.received + signed.received + opens.received == 80
           expect closed.lost == 0
         }",
    );
    let scratch = Scratch::with_spec(&spec);
    scratch.write("lab.toml", crate::support::lab::TOLERANCE);
    let lab = Lab::server("linux").script(&format!("FOLDER='{}'{CAPTURED}", scratch.path("").display()));
    let passed = "pass     lookup.received";
    let refused = "closed: 20 TCP resets came back on a";
    lab.run(&spec).exits(0).says("tshark counts 80").says(passed).says(refused);
    for captures in ["--rx a=r0.pcapng", "--tx a=r0.pcapng --rx a=r0.pcapng", "--rx a=run/t/arrived.pcapng"] {
        let verified = scratch.trafspec(&format!("verify spec.traf --lab lab.toml {captures}"));
        verified.exits(1).prints(passed).prints(refused);
    }
}
