//! The commands as a user meets them: output, files and exit codes.

mod actions;
mod baseline;
mod check_lab;
mod diff;
mod example_repository;
mod export;
mod failures;
mod formats;
mod growth;
pub mod help_and_starters;
mod package;
mod parts;
mod plan;
mod reflect;
mod reports;
mod resume;
mod run;
pub mod schemas;
mod search;
mod several;
mod signals;
mod stored_results;
mod users_files;
mod users_text;

use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{BINARY, Finished, Scratch, finish};

const STREAMS: &str = "
param load = 10%
port a { speed = 1Gbps }
port b { speed = 1Gbps }
stream up {
  from = a, to = b, size = 105B, rate = load
  packet = eth() / ipv4(src = inc(198.18.0.2, count = 7), dst = 198.18.1.2) / udp()
}
stream down like up { from = b, to = a, size = imix, rate = 30kpps }
";

fn spec(tests: &str) -> Scratch {
    Scratch::with_spec(&format!("{STREAMS}{tests}"))
}

fn both_ways() -> Scratch {
    spec("test t { send up, down for 100ms\n expect all.lost == 0 }")
}

/// Runs a line of shell in which `$0` is the binary.
fn shell(scratch: &Scratch, line: &str) -> Finished {
    finish(scratch.command("bash").args(["-c", line, BINARY]))
}

fn start(scratch: &Scratch, arguments: &str) -> Child {
    scratch.command(BINARY).args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn signal(scratch: &Scratch, child: &Child, name: &str) {
    shell(scratch, &format!("kill -{name} {}", child.id())).exits(0);
}

#[test]
fn check_reports_every_file_and_fails_if_one_is_wrong() {
    let scratch = both_ways();
    scratch.write("bad.traf", "port a { sped = 1Gbps }");
    scratch.trafspec("check spec.traf").exits(0);
    let checked = scratch.trafspec("check bad.traf absent.traf spec.traf").exits(2).prints("spec.traf: ok");
    let checked = checked.complains("bad.traf:1:10").complains("`speed`").complains("cannot read absent.traf");
    assert!(!checked.stderr.contains('\x1b'));
}

#[test]
fn a_file_that_is_not_a_spec_gets_its_cause() {
    let scratch = Scratch::default();
    scratch.write("latin.traf", b"# caf\xe9\n");
    scratch.write("wide.traf", b"\xff\xfep\0o\0r\0t\0");
    scratch.write("main.traf", "import \"latin.traf\"");
    for name in ["latin", "wide", "main"] {
        scratch.trafspec(&format!("check {name}.traf")).exits(2).complains("not UTF-8");
    }
    scratch.trafspec("check /dev/zero").exits(2).complains("4MiB");
    scratch.trafspec("compile . -o out.json").exits(2).complains("not a folder");
}

#[test]
fn calc_shows_a_value_or_a_mistake() {
    let scratch = Scratch::default();
    scratch.trafspec("calc line_rate(1Gbps, 64B)").exits(0).prints("1,488,095");
    scratch.trafspec("calc -1ms + 3ms").exits(0).prints("2ms");
    scratch.trafspec("calc 1s + 64B").exits(2).complains("a time and a size");
}

#[test]
fn plan_gives_streams_and_the_peaks_of_ports() {
    let scratch = spec("stream late like up { rate = 20% }\ntest t { send up for 1s\n send late after 1s for 1s }");
    let plan = scratch.trafspec("plan spec.traf --json --set load=5%").exits(0).json();
    let trial = &plan["tests"][0]["trials"][0];
    assert_eq!(
        (&trial["traffic"]["up"]["pps"], &trial["traffic"]["up"]["l2_bps"]),
        (&json!(50_000), &json!(42_000_000))
    );
    assert_eq!(trial["ports"]["a"]["tx"]["frames"], 250_000);
    assert_eq!(trial["ports"]["b"]["rx"]["load"], 0.2);
    assert_eq!(trial["duration"], 2_000_000_000);

    let [before, after] =
        ["5%", "6%"].map(|load| scratch.trafspec(&format!("plan spec.traf --set load={load}")).stdout);
    let is_about_late = |line: &&str| line.contains("late") || line.contains("frame rate");
    assert!(before.contains("50,000pps") && after.contains("60,000pps"));
    assert!(before.lines().filter(is_about_late).eq(after.lines().filter(is_about_late)));
}

#[test]
fn a_test_is_chosen_by_member_slug_or_family() {
    let scratch = spec("test sizes for size in [64B, 128B] { send up for 1ms }\ntest other { send up for 1ms }");
    let chosen = |flags: &str| {
        let plan = scratch.trafspec(&format!("plan spec.traf --json {flags}")).exits(0).json();
        plan["tests"].as_array().unwrap().iter().map(|test| test["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(chosen("--test sizes"), ["sizes[64B]", "sizes[128B]"]);
    assert_eq!(chosen("--test sizes[128B]"), ["sizes[128B]"]);
    assert_eq!(chosen("--test other --test sizes-64B"), ["sizes[64B]", "other"]);
    scratch.trafspec("run spec.traf --test ohter").exits(2).complains("did you mean `other`");
}

#[test]
fn an_ir_file_stands_for_its_spec() {
    let scratch = both_ways();
    scratch.trafspec("compile spec.traf -o spec.json").exits(0);
    for command in ["plan", "run", "export --to pcapng -o -"] {
        let [spec, ir] = ["traf", "json"].map(|kind| scratch.trafspec(&format!("{command} spec.{kind}")).exits(0));
        assert!(spec.bytes == ir.bytes, "{command}");
    }
    scratch.trafspec("plan spec.json --set load=1%").exits(2).complains("already compiled");

    let mut edited = scratch.json("spec.json");
    edited["tests"][0]["steps"][0]["trial"]["sends"][0]["traffic"] = json!(99);
    scratch.write("edited.json", edited.to_string());
    scratch.trafspec("run edited.json").exits(2).complains("damaged");
    scratch.write("future.json", r#"{"format": 99}"#);
    scratch.trafspec("run future.json").exits(2).complains("format 99");
}

#[test]
fn outputs_keep_their_kind_and_get_ordinary_permissions() {
    let scratch = both_ways();
    let metadata = |name| scratch.path(name).symlink_metadata().unwrap();
    shell(&scratch, "umask 022; $0 compile spec.traf -o ir.json").exits(0);
    assert_eq!(metadata("ir.json").permissions().mode() & 0o777, 0o644);
    let ir = scratch.read("ir.json");

    shell(&scratch, "echo > ir.json; chmod 600 ir.json; ln -s ir.json link; $0 compile spec.traf -o link").exits(0);
    assert!(metadata("link").is_symlink() && scratch.read("ir.json") == ir);
    assert_eq!(metadata("ir.json").permissions().mode() & 0o777, 0o600);

    let piped = shell(&scratch, "mkfifo pipe; timeout 60 cat pipe & $0 compile spec.traf -o pipe && wait").exits(0);
    assert!(piped.bytes == ir && metadata("pipe").file_type().is_fifo());
    shell(&scratch, "echo first > log; $0 compile spec.traf -o /dev/stdout >> log").exits(0);
    assert!(scratch.read("log") == [b"first\n", &ir[..]].concat());
    scratch.trafspec("compile spec.traf -o /dev/null").exits(0);
    scratch.trafspec("compile spec.traf -o /dev/full").exits(2).complains("make room");
    scratch.trafspec("compile spec.traf -o ./spec.traf").exits(2).complains("would replace");
}

#[test]
fn a_closed_pipe_is_quiet_and_changes_no_verdict() {
    let scratch = spec("test t { send up for 100ms\n expect up.lost == 1 }");
    for (arguments, code) in [("plan", 0), ("check", 0), ("export --to pcap -o -", 0), ("run --json out.json", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = finish(scratch.command(BINARY).args(arguments.split(' ')).arg("spec.traf").stdout(writer));
        assert!(!ended.exits(code).stderr.contains("error"), "{arguments}");
    }
    assert_eq!(scratch.json("out.json")["verdict"], "fail");
}

#[test]
fn a_terminal_gets_colour_unless_it_is_declined() {
    if !crate::support::require("script") {
        return;
    }
    let scratch = both_ways();
    let on_terminal =
        |variables| shell(&scratch, &format!("TERM=xterm {variables} script -qec \"'$0' run spec.traf\" /dev/null"));
    on_terminal("NO_COLOR=").exits(0).prints("\x1b[32mpass");
    assert!(!on_terminal("NO_COLOR=1").exits(0).prints("pass").stdout.contains("\x1b[32m"));
}

#[test]
fn a_mistake_in_a_lab_file_is_shown_there() {
    let scratch = both_ways();
    scratch.write("lab.toml", "[ports.a]\ndriver = \"lunix\"\n");
    scratch.trafspec("check spec.traf --lab lab.toml").exits(2).complains("lab.toml:2:10").complains("`linux`");
}

#[test]
fn ports_tells_a_free_interface_from_one_in_use() {
    if !crate::support::require("ip") {
        return;
    }
    let lab = crate::support::project("specs/labs/router.sh");
    let inside = ["sh", "-c", "ip address add 198.18.1.9/24 dev t1 && \"$0\" ports", BINARY];
    let listed = finish(Scratch::default().command(lab).args(inside)).exits(0);
    let row = |name| listed.stdout.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(row("t0 ").ends_with("yes") && row("t1 ").contains("in use by the host"), "{}", listed.stdout);
}
