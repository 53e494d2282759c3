//! Actions between trials, which need no lab but the simulator.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::support::{BINARY, Finished, Scratch, finish};

const RUN: &str = "run spec.traf --lab lab/lab.toml --json out.json";

/// `first`, `second` and `last` write their names in lab/log.
fn scratch(test: &str, more_actions: &str) -> Scratch {
    let scratch = Scratch::with_spec(&format!(
        "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}
         stream s {{ from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1000pps, count = 10 }}
         test t {{\n{test}\n}}"
    ));
    let script = scratch.write("lab/log.sh", "#!/bin/sh\ncat\necho \"$1\" >>log\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let logged = ["first", "second", "last"].map(|name| format!("{name} = ['./log.sh', '{name}']\n")).concat();
    scratch.write("lab/lab.toml", format!("[actions]\n{logged}{more_actions}"));
    scratch.write("lab/log", "");
    scratch
}

fn log(scratch: &Scratch) -> String {
    String::from_utf8(scratch.read("lab/log")).unwrap().replace('\n', " ")
}

fn reasons(scratch: &Scratch) -> String {
    scratch.json("out.json")["tests"][0]["reasons"].to_string()
}

fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20));
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn actions_run_in_order_in_the_labs_folder_with_no_shell_and_no_input() {
    let test = "finally do last\n do first\n trial one { send s }\n do odd\n do second\n expect one.s.lost == 1";
    let scratch = scratch(test, "odd = ['./log.sh', '$HOME; *']");
    let input = fs::File::open(scratch.path("spec.traf")).unwrap();
    let position = input.try_clone().unwrap();
    finish(scratch.command(BINARY).args(RUN.split(' ')).stdin(input)).exits(1);
    assert_eq!(log(&scratch), "first $HOME; * second last ");
    assert_eq!(std::io::Seek::stream_position(&mut &position).unwrap(), 0);
    assert_eq!(scratch.json("out.json")["simulated"], true);
}

#[test]
fn an_action_that_fails_ends_the_test_as_invalid() {
    for (command, words) in [
        ("['sh', '-c', 'seq 100000; echo no route >&2; exit 7']", ["exit status: 7", "100000", "no route"]),
        ("['./missing.sh']", ["cannot start", "./missing.sh", "`bad`"]),
    ] {
        let test = "finally do last\n do bad\n do second\n send s\n expect s.lost == 0";
        let scratch = scratch(test, &format!("bad = {command}"));
        scratch.trafspec(RUN).exits(3);
        let reasons = reasons(&scratch);
        assert!(words.iter().all(|word| reasons.contains(word)) && reasons.len() < 1000, "{reasons}");
        assert_eq!(log(&scratch), "last ");
    }
}

#[test]
fn a_failed_finally_is_invalid_and_the_next_still_runs() {
    let scratch = scratch("finally do bad\n finally do last\n send s\n expect s.lost == 0", "bad = ['false']");
    scratch.trafspec(RUN).exits(3);
    assert_eq!(log(&scratch), "last ");
}

#[test]
fn a_time_out_ends_the_commands_children_too() {
    let slow = "slow = { run = ['sh', '-c', 'sleep 50 & echo $! >pid; wait'], timeout = '1s' }";
    let scratch = scratch("do slow\n send s", slow);
    scratch.trafspec(RUN).exits(3);
    assert!(reasons(&scratch).contains("timed out after 1s"));
    let stat = format!("/proc/{}/stat", String::from_utf8(scratch.read("lab/pid")).unwrap().trim());
    eventually(|| !fs::read_to_string(&stat).is_ok_and(|stat| stat.contains("(sleep) S")));
}

#[test]
fn a_daemon_that_an_action_leaves_is_not_waited_for() {
    let daemon = "daemon = { run = ['sh', '-c', '(while echo; do sleep 0.1; done) &'], timeout = '10s' }";
    scratch("do daemon\n send s", daemon).trafspec(RUN).exits(0);
}

#[test]
fn what_cannot_be_run_is_refused_before_anything_is() {
    for (statement, words) in [
        ("finally do lats", "did you mean `last`?"),
        ("do second after 1ms", "cannot run `second` during a trial"),
        ("watch depth every 1ms", "has no probe `depth`"),
    ] {
        let scratch = scratch(&format!("do first\n send s\n {statement}"), "[probes]\ndepth = ['echo', '1']");
        let ran = scratch.trafspec(RUN).exits(3);
        assert!((ran.stdout + &ran.stderr).contains(words), "{words}");
        assert_eq!(log(&scratch), "");
        assert_eq!(scratch.json("out.json")["tests"][0]["trials"], serde_json::json!([]));
    }
}

#[test]
fn skipped_actions_are_named_in_the_reports() {
    let scratch = scratch("finally do last\n do unbound\n send s\n do first after 1ms\n expect s.lost == 0", "");
    let note = "skipped (--skip-actions): first, last, unbound";
    scratch.trafspec(&format!("{RUN} --skip-actions")).exits(0).prints(note);
    assert!(scratch.json("out.json").to_string().contains(note));
    assert_eq!(log(&scratch), "");
}

#[test]
fn ctrl_c_spares_the_running_action_and_finally_follows() {
    let slow = "slow = ['sh', '-c', 'touch began; until [ -e go ]; do sleep 0.02; done; echo slow >>log']";
    let scratch = scratch("finally do last\n do slow\n do second\n send s", slow);
    let mut command = scratch.command(BINARY);
    let child = command.args(RUN.split(' ')).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    eventually(|| scratch.path("lab/began").exists());
    // A terminal signals the whole group.
    finish(scratch.command("bash").args(["-c", &format!("kill -INT -- -{}", child.id())])).exits(0);
    scratch.write("lab/go", "");
    Finished::from(child.wait_with_output().unwrap()).exits(3);
    assert_eq!(log(&scratch), "slow last ");
}
