//! Too little disk, memory or reader: one message, the right exit code, and nothing half written.

use std::fs::File;
use std::io;

use crate::support::{BINARY, Finished, Scratch, finish, require, require_that};

const TRAFFIC: &str = "port a { speed = 1Gbps }
port b { speed = 1Gbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1000pps }
";

/// With a capture of the spec's frames in `t/a.pcap`.
fn scratch() -> Scratch {
    let scratch = Scratch::with_spec(&format!("{TRAFFIC}test t {{ send s for 100ms }}"));
    scratch.trafspec("export spec.traf --to pcap -o .").exits(0);
    scratch
}

#[track_caller]
fn refused_once(finished: Finished, words: &str) -> Finished {
    assert_eq!(finished.stderr.matches("error:").count(), 1, "{}", finished.stderr);
    finished.exits(2).complains(words)
}

#[test]
fn a_full_disk_keeps_the_earlier_file_and_gets_no_other() {
    let scratch = scratch();
    let in_namespace = |script: &str, arguments: &str| {
        finish(scratch.command("unshare").args(["-rm", "sh", "-c", script, BINARY]).args(arguments.split(' ')))
    };
    let mount = "mkdir -p disk && mount -t tmpfs -o size=8k tmpfs disk";
    if !require("unshare") || !require_that(in_namespace(mount, "").code == Some(0), "no tmpfs can be mounted") {
        return;
    }
    let script = format!(
        r#"{mount} && echo earlier >disk/old && ! cat /dev/zero >disk/rest 2>/dev/null || exit 9
        "$0" "$@" >/dev/null; code=$?; ls -A disk; cat disk/old; exit $code"#
    );
    let exports = ["pcap", "pcapng", "ixexplorer", "otg", "trex", "xena"];
    let exports = exports.map(|target| format!("export spec.traf --to {target} -o disk/new"));
    let others = [
        "compile spec.traf -o disk/old",
        "run spec.traf --json disk/old --junit disk/new",
        "run spec.traf --junit disk/old",
        "run spec.traf --html disk/old",
        "run spec.traf --capture disk/new",
        "verify spec.traf --rx b=t/a.pcap --json disk/old",
    ];
    for arguments in exports.iter().map(String::as_str).chain(others) {
        let finished = refused_once(in_namespace(&script, arguments), "No space left").complains("make room");
        assert_eq!(finished.stdout, "old\nrest\nearlier\n", "{arguments}");
    }
}

#[test]
fn a_full_standard_output_is_an_error_and_a_closed_one_is_not() {
    let scratch = scratch();
    for arguments in [
        "check spec.traf",
        "calc 1",
        "plan spec.traf",
        "plan spec.traf --json",
        "compile spec.traf -o -",
        "export spec.traf --to pcap --port a -o -",
        "run spec.traf",
        "verify spec.traf --rx b=t/a.pcap",
        "import t/a.pcap",
        "inspect t/a.pcap t/a.pcap",
    ] {
        let mut command = scratch.command(BINARY);
        command.args(arguments.split(' '));
        refused_once(finish(command.stdout(File::create("/dev/full").unwrap())), "cannot write standard output");
        let (_, unread) = io::pipe().unwrap();
        assert_eq!(finish(command.stdout(unread)).exits(0).stderr, "", "{arguments}");
    }
}

#[test]
fn each_limit_is_refused_within_2gb() {
    if !require("prlimit") {
        return;
    }
    let scratch = Scratch::default();
    (0..256).for_each(|n| drop(scratch.write(&n.to_string(), format!("import \"{}\"", n + 1))));
    let calls: String = (0..64).map(|n| format!("let f{n}() = f{}()\n", n + 1)).collect();
    let lists: String = (0..60).map(|n| format!("let l{n} = [l{0}, l{0}]\n", n + 1)).collect();
    let flow = "flow f { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1cps, steps =";
    let changed = |attributes: &str| format!("stream m like s {{ {attributes} }}\ntest t {{ send m for 1s }}");
    for (command, spec, limit) in [
        ("check", "#".repeat(4 << 20), "4MiB"),
        ("check", "import \"0\"".to_owned(), "256 files"),
        ("check", "import \"spec.traf\"".to_owned(), "cycle"),
        ("check", format!("let x = {}", "(".repeat(4_000_000)), "64 levels"),
        ("check", calls + "let f64() = 1\nlet x = f0()", "64 deep"),
        ("check", lists + "let l60 = s\ntest t { send l0 for 1s }", "10M steps"),
        ("check", "let x = 1G * 1G * 1G * 1G * 1G".to_owned(), "too large"),
        ("check", format!("let x = [{}]", "1,".repeat(2_000_000)), "65,536"),
        ("check", format!("let x = {}1", "1+".repeat(2_000_000)), "65,536"),
        ("check", "let x = 1..1G".to_owned(), "65,536"),
        ("check", "port p for i in 1..60000, j in 1..60000 like a {}".to_owned(), "65,536"),
        ("check", "let x = subsets(1..64)".to_owned(), "12 items"),
        ("check", format!("{flow} repeat(60000, [repeat(60000, [client()])]) }}"), "65,535"),
        (
            "check",
            format!("{flow} repeat(8000, [client()]) }}\ntest t {{ send {}f for 1s }}", "f, ".repeat(8)),
            "65,535",
        ),
        ("check", changed("count = 281474976710657"), "2^48"),
        ("check", "test t { send s for 721h }".to_owned(), "30 days"),
        ("check", "port c { speed = 11Tbps }".to_owned(), "10Tbps"),
        ("check", format!("let x = eth(){}", " / vlan()".repeat(32)), "32 headers"),
        ("check", changed("size = 16385B"), "16KiB"),
        ("export --to pcap -o out", "test t { send s for 700h }".to_owned(), "--force"),
        ("run", "test t { send s for 700h }".to_owned(), "--force"),
    ] {
        scratch.write("spec.traf", format!("{TRAFFIC}{spec}"));
        let mut capped = scratch.command("prlimit");
        refused_once(finish(capped.args(["--as=2000000000", BINARY]).args(command.split(' ')).arg("spec.traf")), limit);
    }
}
