//! A run that is told to end, or loses its terminal, still runs `finally` and writes its reports.

use crate::support::{BINARY, Finished, Scratch, finish, require};

/// Each action marks its start, and then waits for a file that the test makes, or for its folder to go.
const LAB: &str = "[actions]
    hold = { run = ['sh', '-c', 'touch holding; until [ -e go -o ! -e holding ]; do sleep 0.02; done'], timeout = '30s' }
    tidy = { run = ['sh', '-c', 'touch tidying; until [ -e end -o ! -e tidying ]; do sleep 0.02; done; touch tidied'], timeout = '30s' }";
const SPEC: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
    stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1000pps, count = 10 }
    test t { finally do tidy\n do hold\n send s\n expect s.lost == 0 }";
const RUN: &str = "run spec.traf --lab lab.toml --json out.json --junit out.xml --html out.html";

fn scratch() -> Scratch {
    let scratch = Scratch::with_spec(SPEC);
    scratch.write("lab.toml", LAB);
    scratch
}

/// Sends the first signal during the test's action, and the second during its `finally`.
fn signalled(scratch: &Scratch, env_option: &str, first: &str, second: &str) -> Finished {
    let script = format!(
        r#"await() {{ until [ -e $1 ]; do sleep 0.02; done; }}
        env {env_option} "$0" {RUN} &
        await holding; kill -{first} $!; sleep 0.1; touch go
        await tidying; kill -{second} $!; sleep 0.1; touch end
        wait $!"#
    );
    finish(scratch.command("timeout").args(["60", "bash", "-c", &script, BINARY]))
}

#[track_caller]
fn assert_ended_tidily(scratch: &Scratch) {
    assert!(scratch.path("tidied").exists());
    assert_eq!(scratch.json("out.json")["verdict"], "invalid");
    assert!(scratch.path("out.xml").exists() && scratch.path("out.html").exists());
}

#[test]
fn repeated_hang_ups_and_terminations_leave_finally_and_the_reports() {
    for (first, second) in [("HUP", "HUP"), ("TERM", "TERM"), ("TERM", "HUP"), ("HUP", "INT")] {
        let scratch = scratch();
        signalled(&scratch, "--default-signal=HUP", first, second).exits(3);
        assert_ended_tidily(&scratch);
    }
}

#[test]
fn a_second_ctrl_c_exits_at_once() {
    let scratch = scratch();
    signalled(&scratch, "", "INT", "INT").exits(3);
    assert_eq!(scratch.json("out.json")["verdict"], "invalid");
}

#[test]
fn a_run_under_nohup_goes_on() {
    let scratch = scratch();
    signalled(&scratch, "--ignore-signal=HUP", "HUP", "HUP").exits(0);
    assert_eq!(scratch.json("out.json")["verdict"], "pass");
}

#[test]
fn a_terminal_that_closes_leaves_finally_and_the_reports() {
    if !require("python3") {
        return;
    }
    let close_the_terminal = "
import os, pty, signal, sys, time
child, terminal = pty.fork()
if child == 0:
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
while not os.path.exists('holding'):
    time.sleep(0.02)
os.close(terminal)
time.sleep(0.1)
for name in ('go', 'end'):
    open(name, 'w').close()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))";
    let scratch = scratch();
    let mut command = scratch.command("timeout");
    finish(command.args(["60", "python3", "-c", close_the_terminal, BINARY]).args(RUN.split(' '))).exits(3);
    assert_ended_tidily(&scratch);
}
