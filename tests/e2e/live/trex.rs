//! The `trex` driver beside a Linux router: on the TRex that `TRAFSPEC_TREX` names, or else on the stand-in.

use std::ffi::OsStr;

use crate::support::lab::{Lab, Run, example, on_router_ports};
use crate::targets::checker;

const STREAMS: &str = "
    stream v4 { from = a, to = b, rate = 500pps, count = 200
      packet = eth() / ipv4(src = 198.18.0.2, dst = inc(198.18.1.2, count = 3), dscp = af11) / udp(src = 7, dst = 9)
      arrives = eth() / ipv4(dscp = af11) / udp() }
    stream v6 like v4 {
      packet = eth() / ipv6(src = 2001:2::2, dst = 2001:2:0:1::2, dscp = af11) / udp(src = 7, dst = 9)
      arrives = eth() / ipv6(dscp = af11) / udp() }";
const LOSSLESS: &str = "send v4, v6\n settle 200ms\n expect all.lost == 0";
const RELEASED: &str = "owner '', IDLE, service False, 0 captures";
/// Every trial is counted by TRex, and none is captured.
const COUNTED: &str = "capture_frames = 0";
/// A new router announces its groups for a second or two, and TRex's counters cannot tell that from a rewritten frame.
const NO_GROUP_REPORTS: &str =
    "table ip6 quiet { chain out { type filter hook output priority 0; icmpv6 type mld2-listener-report drop; }; }";

#[derive(Clone, Copy)]
enum Servers {
    One,
    /// Port a is on the first, and ports b and c are on the second.
    Two,
    /// The stand-in, with one of its faults.
    Faulty(&'static str),
}

/// `script` runs beside the servers. It has `answers`, which is trex_answers.py.
fn lab(servers: Servers, settings: &str, script: &str) -> Option<Lab> {
    let launcher = checker("trex_servers.py")?;
    let quoted = |word: &OsStr| format!("'{}'", word.display());
    let python = quoted(launcher.get_program());
    let launcher = quoted(launcher.get_args().next()?);
    let answers = launcher.replace("trex_servers", "trex_answers");
    let (arguments, locations) = match servers {
        Servers::One => ("t0,t1,t2".to_owned(), ["4501;0", "4501;1", "4501;2"]),
        Servers::Two => ("t0 t1,t2".to_owned(), ["4501;0", "4503;0", "4503;1"]),
        Servers::Faulty(fault) => (format!("--fault {fault} t0,t1,t2"), ["4501;0", "4501;1", "4501;2"]),
    };
    let section = |(port, at)| format!("[ports.{port}]\ndriver = 'trex'\nlocation = '127.0.0.1:{at}'\n");
    let sections: String = ["a", "b", "c"].into_iter().zip(locations).map(section).collect();
    let script = format!(
        "answers() {{ {python} {answers} \"$@\"; }}
         scenario() {{\n{script}\n}}
         export -f run device sending answers scenario
         PYTHONDONTWRITEBYTECODE=1 exec {python} {launcher} {arguments} -- bash -ec scenario"
    );
    Some(Lab::of_file(&format!("{sections}[trex]\n{settings}")).with("--nft", NO_GROUP_REPORTS).script(&script))
}

fn spec(test: &str) -> String {
    on_router_ports(&format!("{STREAMS}\ntest t {{\n{test}\n}}"))
}

/// The router applies this statement of nftables to one in 100 of the frames for UDP port 9, in each IP version.
fn with_fault(mut lab: Lab, statement: &str) -> Lab {
    for (version, family, host_b, host_c) in
        [(4, "ip", "198.18.1.2", "198.18.2.2"), (6, "ip6", "2001:2:0:1::2", "2001:2:0:2::2")]
    {
        let statement = statement.replace("FAMILY", family).replace("HOST", host_b);
        let chain =
            format!("type filter hook prerouting priority 0; udp dport 9 numgen inc mod 100 == 50 {statement};");
        let detour =
            format!("ip -{version} rule add fwmark 1 table 7; ip -{version} route add default via {host_c} table 7");
        // The detour's next hop is known beforehand, because a card that counts streams cannot answer for it.
        let next_hop = format!("ip neighbour add {host_c} lladdr 02:00:00:00:00:03 dev r2");
        lab = lab.with("--nft", &format!("table {family} faults {{ chain in {{ {chain} }}; }}"));
        lab = lab.with("--device", &detour).with("--device", &next_hop);
    }
    lab
}

fn verdicts(run: &Run) -> String {
    let checks = run.results["tests"][0]["checks"].as_array().unwrap().iter();
    checks.map(|check| check["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn assert_counts(run: &Run, results: &[(&str, u64)]) {
    for stream in ["v4", "v6"] {
        for &(result, count) in results {
            assert_eq!(run.count(stream, result), count, "{stream}.{result}: {}", run.output);
        }
    }
}

#[test]
fn the_server_answers_as_the_driver_expects() {
    let Some(lab) = lab(Servers::One, "", "answers") else { return };
    lab.run("").exits(0).says("every answer is as expected");
}

#[test]
fn the_example_passes_and_the_ports_are_left_as_they_were_found() {
    let Some(lab) = lab(Servers::One, "", "(run --set duration=200ms); answers show 0") else { return };
    let run = lab.run(&example("router.traf")).exits(0).says(RELEASED);
    assert_counts(&run, &[("sent", 400), ("received", 400)]);
    let least = run.stream("v4")["latency"]["min"].as_f64().unwrap();
    assert!(0.0 < least && least < 1e9, "{least}ns");
}

#[test]
fn captured_frames_show_each_fault_exactly() {
    let every_criterion = "expect all.duplicates == 0 and all.misdirected == 0 and all.corrupted + all.altered == 0";
    for (servers, statement, result, lost) in [
        (Servers::Two, "drop", "lost", 2),
        (Servers::Two, "dup to HOST device r1", "duplicates", 0),
        (Servers::One, "meta mark set 1", "misdirected", 2),
        (Servers::One, "FAMILY dscp set cs1", "altered", 0),
        // The first of these hits the signature, and the second the payload after it.
        (Servers::One, "@th,144,8 set 0x5a", "corrupted", 2),
        (Servers::One, "@th,176,16 set 0xdead", "corrupted", 2),
    ] {
        let Some(lab) = lab(servers, "", "run") else { return };
        let spec = spec(&format!("{LOSSLESS}\n{every_criterion}")).replace("count = 200", "count = 200, size = 128B");
        let run = with_fault(lab, statement).run(&spec).exits(1);
        assert_counts(&run, &[("sent", 200), (result, 2), ("lost", lost)]);
    }
}

#[test]
fn counters_show_drops_and_strays_exactly_on_one_server_or_two() {
    for servers in [Servers::One, Servers::Two, Servers::Faulty("hardware")] {
        for (statement, misdirected) in [("drop", 0), ("meta mark set 1", 2)] {
            let Some(lab) = lab(servers, COUNTED, "run") else { return };
            let spec = spec(LOSSLESS).replace("stream v6 like v4 {", "stream v6 like v4 { count = 201");
            let run = with_fault(lab, statement).run(&spec).exits(1).says("a duplicate can hide a loss");
            assert_counts(&run, &[("lost", 2), ("misdirected", misdirected)]);
            assert_eq!([run.count("v4", "received"), run.count("v6", "received")], [198, 199]);
        }
    }
}

#[test]
fn counters_pass_a_sound_router_and_never_pass_what_they_cannot_see() {
    let blocked = "stream denied like v4 { to = none }\n send denied\n settle 200ms\n expect denied.misdirected == 0";
    let silent = "stream denied like v4 { to = none }\n send denied, v6\n settle 200ms\n expect b.received == 200";
    let dropped = "send v4\n settle 200ms\n expect v4.received == 0";
    for (test, statement, code, words) in [
        (LOSSLESS, "counter", 0, "v4"),
        (LOSSLESS, "dup to HOST device r1", 3, "202 frames of `v4` arrived of 200 sent"),
        // With another id, a frame has lost its mark.
        (LOSSLESS, "ip id set 1", 3, "could not tell apart"),
        (blocked, "ip id set 1", 3, "could not tell apart"),
        (silent, "ip id set 1", 3, "could not tell apart"),
        (dropped, "ip id set 1", 3, "could not tell apart"),
        (blocked, "drop", 0, "denied"),
        (blocked, "counter", 1, "denied"),
    ] {
        let Some(lab) = lab(Servers::One, COUNTED, "run") else { return };
        let which = if test == LOSSLESS { "numgen inc mod 100 == 50" } else { "" };
        let chain = format!("type filter hook prerouting priority 0; udp dport 9 {which} {statement};");
        let rules = format!("table ip faults {{ chain in {{ {} }}; }}", chain.replace("HOST", "198.18.1.2"));
        let spec = spec(test).replace("\n      arrives = eth() / ipv4(dscp = af11) / udp()", "");
        lab.with("--nft", &rules).run(&spec).exits(code).says(words);
    }
}

#[test]
fn frames_that_lost_their_mark_keep_a_limit_from_passing() {
    let test = "stream s like v4 { rate = 4000pps }\n send s\n settle 100ms
        expect s.misdirected <= 2\n expect c.received == 0\n expect s.rx.pps <= 2200pps\n expect s.received >= 100";
    let every_other = "udp dport 9 numgen inc mod 2 == 0";
    let copy = "dup to 198.18.2.2 device r2";
    for (servers, statement, expected) in [
        (Servers::One, format!("{every_other} drop"), "pass pass pass pass"),
        (Servers::One, format!("{every_other} ip id set 1"), "pass pass invalid pass"),
        (Servers::One, format!("udp dport 9 {copy}"), "invalid invalid fail pass"),
        (Servers::Faulty("filtering"), format!("{every_other} drop"), "invalid invalid invalid pass"),
    ] {
        let Some(lab) = lab(servers, COUNTED, "run") else { return };
        let rules = format!(
            "table ip faults {{ chain in {{ type filter hook prerouting priority 0; {statement}; }};
               chain out {{ type filter hook postrouting priority 0; oifname r2 ip id set 1; }}; }}"
        );
        let lab =
            lab.with("--nft", &rules).with("--device", "ip neighbour add 198.18.2.2 lladdr 02:00:00:00:00:03 dev r2");
        let run = lab.run(&spec(test));
        assert_eq!(verdicts(&run), expected, "{statement}: {}", run.output);
    }
}

#[test]
fn a_counted_trial_times_the_streams_whose_latency_is_read() {
    // The shaper takes 10ms for each frame of `v4`, so the last of them waits for about 0.7s.
    let shaper = "tc qdisc add dev r1 root tbf rate 100kbit burst 1600 limit 1m";
    let test = "send v4\n settle 1500ms
        expect v4.lost == 0
        expect v4.latency.max < 20s
        expect v4.latency.p99 < 200ms";
    let Some(lab) = lab(Servers::One, COUNTED, "run") else { return };
    let spec = spec(test).replace("count = 200", "count = 100, size = 128B");
    let run = lab.with("--device", shaper).run(&spec).exits(1).says("rounded up");
    assert_eq!(verdicts(&run), "pass pass fail");
}

#[test]
fn a_procedure_allows_for_the_rounding_of_latency_too() {
    // Each side is known only to within its bucket, so the comparison could go either way.
    let test = "stream s like v4 { size = 128B }
        measure l = latency(s, duration = 50ms, settle = 100ms, trials = 1)
        expect l.latency.max < 20s\n expect l.latency.max >= l.latency.max";
    let Some(lab) = lab(Servers::One, COUNTED, "run") else { return };
    let run = lab.run(&spec(test).replace(", count = 200", "")).says("only roughly");
    assert_eq!(verdicts(&run), "pass invalid");
}

#[test]
fn what_trex_cannot_measure_is_refused_before_anything_is_sent() {
    let script = "(run) || echo \"exit $?\"; device awk '$1 == \"r0:\" { print $3 \" frames reached the router\" }' /proc/net/dev";
    let labelled = "stream s like v4 { packet = eth() / mpls() / ipv4() / udp() }\n send s";
    for (servers, settings, test, words) in [
        (Servers::One, COUNTED, "send v4\n expect v4.duplicates == 0", "`trex.capture_frames`"),
        (Servers::One, "", "stream s like v4 { rate = 1Mpps }\n send s\n expect s.corrupted == 0", "200kpps"),
        (Servers::Two, "", "send v4\n expect v4.latency.max < 1s", "share no clock"),
        (Servers::One, COUNTED, "send v6\n expect v6.latency.max < 1s", "16 bytes of payload"),
        (Servers::One, COUNTED, labelled, "TRex cannot count `s`"),
    ] {
        let Some(lab) = lab(servers, settings, script) else { return };
        lab.run(&spec(test)).says(words).says("exit 3").says("\n0 frames reached the router");
    }
}

#[test]
fn flows_unsigned_frames_bursts_and_actions_work() {
    let Some(mut lab) = lab(Servers::One, "", "run") else { return };
    lab.file += "[actions]\nmark = ['touch', 'marked']\n[probes]\nmarks = ['sh', '-c', 'ls | grep -c marked; true']\n";
    let test = "
        flow web { from = a, to = b, rate = 200cps, count = 50
          packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / tcp(src = inc(1024, count = 50), dst = 80)
          steps = [handshake, client(size = 200B), server(size = 900B), teardown] }
        stream plain like v4 { signature = false }
        stream bursts like v4 { packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.9, dscp = af11) / udp(), burst = 7 }
        send web, plain, bursts
        do mark after 50ms
        watch marks every 100ms
        settle 300ms
        expect all.lost == 0 and all.corrupted == 0 and all.duplicates == 0
        expect web.completed == 50 and plain.received == 200 and bursts.received == 200
        expect marks.last == 1";
    lab.run(&spec(test)).exits(0);
}

#[test]
fn throughput_finds_a_shaper() {
    // The shaper passes 1,175pps, and its bucket and queue hold another 15% of a trial.
    let shaper = "tc qdisc add dev r1 root stab overhead 24 tbf rate 5mbit burst 30000 limit 30000";
    let test = "stream s like v4 { count = 1M }
        measure m = throughput(s, size = 512B, duration = 600ms, settle = 150ms, resolution = 15%)";
    let spec = spec(test).replace("1Gbps", "12Mbps").replace(", count = 200", "").replace("count = 1M", "size = 512B");
    let Some(lab) = lab(Servers::One, COUNTED, "run") else { return };
    let run = lab.with("--device", shaper).run(&spec).exits(0);
    let found = run.results["tests"][0]["measures"]["m"]["pps"].as_f64().unwrap_or_else(|| panic!("{}", run.results));
    assert!((700.0..2200.0).contains(&found), "{found}pps: {}", run.output);
}

#[test]
fn a_tester_that_misbehaves_gives_no_verdict() {
    for (fault, settings, words) in [
        ("slow", "", "planned"),
        ("slow", COUNTED, "too slow"),
        ("fast", "", "early"),
        ("fast", COUNTED, "too fast"),
        ("short", "", "sent 398 of 400"),
        ("short", COUNTED, "sent 199 of 200"),
        ("rx_drops", "", "dropped or found damaged"),
        ("rx_drops", COUNTED, "dropped or found damaged"),
        ("capture_drops", "", "did not capture"),
    ] {
        let Some(lab) = lab(Servers::Faulty(fault), settings, "run") else { return };
        // Only a tight tolerance shows a wrong pace in a short trial.
        let is_off_pace = ["slow", "fast"].contains(&fault);
        let lab = if is_off_pace { lab.edit("'50%'", "'1%'").edit("'3s'", "'50ms'") } else { lab };
        let spec = if fault == "fast" { spec(LOSSLESS).replace("500pps", "50pps") } else { spec(LOSSLESS) };
        lab.run(&spec).exits(3).says(words);
    }
}

#[test]
fn a_short_send_that_the_server_stretches_gives_no_pass() {
    let Some(lab) = lab(Servers::Faulty("slow"), "", "run") else { return };
    let spec = spec("send v4\n settle 200ms\n expect v4.lost == 0").replace("500pps", "10kpps");
    lab.edit("'4s'", "'200us'").run(&spec).exits(3).says("stretched most bursts");
}

#[test]
fn a_port_that_somebody_else_holds_is_left_alone() {
    let held = "answers take 1; (run) || echo \"exit $?\"; answers show 0; answers show 1";
    let Some(before) = lab(Servers::One, "", held) else { return };
    let run = before.run(&spec(LOSSLESS)).says("exit 3").says("is held by `colleague`");
    run.says(&format!("{RELEASED} owner 'colleague'"));

    let taken = "run & sending; answers take 1; wait $! || echo \"exit $?\"; answers show 0; answers show 1";
    let Some(during) = lab(Servers::One, "", taken) else { return };
    let run = during.run(&spec("send v4 for 60s").replace(", count = 200", ""));
    run.says("exit 3").says("was taken by `colleague`").says(&format!("{RELEASED} owner 'colleague'"));
}

#[test]
fn traffic_stops_and_ports_are_released_however_a_run_ends() {
    let long = spec("send v4 for 60s").replace(", count = 200", "");
    for signal in ["INT", "HUP"] {
        let script = format!("set -m; run & sending; kill -{signal} $!; wait $! || echo \"exit $?\"; answers show 0");
        let Some(lab) = lab(Servers::One, "", &script) else { return };
        lab.run(&long).says("exit 3").says("interrupted").says(RELEASED);
    }
    for (fault, code) in [("silent:start_traffic", 3), ("silent:add_stream", 3), ("silent:acquire", 0)] {
        let script = "(run) && echo 'exit 0' || echo \"exit $?\"; answers show 0";
        let Some(lab) = lab(Servers::Faulty(fault), "timeout = '1500ms'", script) else { return };
        lab.run(&if code == 0 { spec(LOSSLESS) } else { long.clone() }).says(&format!("exit {code}")).says(RELEASED);
    }
}

#[test]
fn a_server_or_port_that_is_not_there_is_named() {
    for (location, words) in [("4501;7", "has no port 7"), ("4599;0", "127.0.0.1:4599 did not answer")] {
        let Some(lab) = lab(Servers::One, "", "run") else { return };
        lab.edit("4501;2", location).run(&spec(LOSSLESS)).exits(3).says(words);
    }
}
