//! What users wrote stays text on a terminal, and keeps things apart in reports.

use std::collections::HashSet;

use super::{STREAMS, shell, spec};
use crate::support::{BINARY, finish, require};

const CONTROLS: &str = "\x1b[2J\x07\u{9b}\u{202e}";

#[test]
fn no_command_shows_a_control_character() {
    let scratch = spec("");
    let name = format!("odd{CONTROLS}.traf");
    scratch.write(
        &name,
        format!(
            "{STREAMS}param text = \"{CONTROLS}\"
             test t for x in [text] {{ send up for 1ms, expect up.lost == 1 # {CONTROLS}
               do talk }}"
        ),
    );
    scratch.write("wrong.traf", format!("let x = [\"{CONTROLS}\", unknown]\nlet y = {CONTROLS}"));
    scratch.write("lab.toml", r#"actions.talk = ['sh', '-c', 'printf "\033[2J\rgone" >&2; false']"#);
    let folder = format!("out{CONTROLS}");
    let lines: [&[&str]; 10] = [
        &["check", &name],
        &["check", "wrong.traf"],
        &["check", &folder],
        &["plan", &name],
        &["fmt", "--check", &name],
        &["run", &name, "--lab", "lab.toml"],
        &["run", &name, "--skip-actions", "--json", "/dev/null"],
        &["export", &name, "--to", "pcap", "-o", &folder],
        &["calc", &format!("\"{CONTROLS}\"")],
        &["export", "--to", CONTROLS],
    ];
    for line in lines {
        let finished = finish(scratch.command(BINARY).args(line));
        let said = finished.stdout + &finished.stderr;
        assert!(said.contains("\\u202e") && !said.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{said:?}");
    }
    let marked = scratch.trafspec("check wrong.traf").stderr;
    assert!(marked.contains("wrong.traf:1:"), "{marked}");
    let plan = finish(scratch.command(BINARY).args(["plan", &name, "--json"])).json();
    assert_eq!(plan["params"]["text"], format!("\"{CONTROLS}\""));
}

#[test]
fn a_file_on_standard_output_is_exact_except_on_a_terminal() {
    let scratch = spec(&format!("# {CONTROLS}\ntest t {{ send up for 1ms }}"));
    shell(&scratch, "$0 fmt - < spec.traf").exits(0).prints(CONTROLS);
    if require("script") {
        for line in ["fmt - < spec.traf", "run spec.traf --html -"] {
            let shown =
                shell(&scratch, &format!("script -qec \"'$0' {line}\" /dev/null")).exits(0).prints("\\u001b[2J");
            assert!(!shown.stdout.contains("\x1b[2J"));
        }
    }
}

#[test]
fn no_two_junit_cases_share_a_class_and_a_name() {
    let scratch = spec(
        "test t for share in [1 / 3, 0.3333] {
           trial one { send up for 1ms, expect up.sent < 200 }
           trial two { send up for 9ms, expect up.sent < 200 }
         }",
    );
    let junit = scratch.trafspec("run spec.traf --junit -").exits(1).stdout;
    let cases: HashSet<&str> =
        junit.split("<testcase ").skip(1).map(|case| case.split("(simulated)").next().unwrap()).collect();
    assert_eq!(cases.len(), 4, "{junit}");
    assert!(junit.contains(r#"name="up.sent &lt; 200" "#) && junit.contains(r#"name="up.sent &lt; 200 (2)" "#));
}

#[test]
fn a_slow_steady_stream_is_drawn_level() {
    let scratch = spec("stream slow like down { rate = 130pps }\ntest t { send slow for 1s }");
    let page = scratch.trafspec("run spec.traf --html -").exits(0).stdout;
    for what in ["sent", "received"] {
        let highest = page.split(&format!("slow {what}: at most ")).nth(2).unwrap().split("pps").next().unwrap();
        assert!((128.0..133.0).contains(&highest.parse::<f64>().unwrap()), "{what}: {highest}");
    }
}
