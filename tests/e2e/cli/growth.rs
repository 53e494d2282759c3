//! What a command writes and holds grows no faster than its spec.

use super::spec;
use crate::support::{BINARY, Scratch, finish, require};

#[test]
fn a_trials_files_do_not_grow_with_the_other_trials_of_its_test() {
    let size_among = |trials: usize| {
        let steps: String =
            (0..trials).map(|at| format!("do flap{at:03}, trial r{at} {{ send up for 1s }}\n")).collect();
        let scratch = spec(&format!("test t {{\n{steps}}}"));
        scratch.trafspec("export spec.traf --to xena -o out --approximate").exits(0);
        let file = String::from_utf8(scratch.read("out/t/r1/a.xpc")).unwrap();
        assert!(file.contains("`flap001` is not exported") && file.contains("`flap002` is not exported"), "{file}");
        file.len()
    };
    assert_eq!(size_among(3), size_among(60));
}

#[test]
fn warnings_past_a_hundred_are_counted_and_not_shown() {
    let scratch = spec(&format!("test t {{\n{}send up for 1ms\n}}", "do flap\n".repeat(250)));
    let said = scratch.trafspec("export spec.traf --to pcap -o out").exits(0).complains("100 of 250 warnings").stderr;
    assert_eq!(said.matches("is not exported").count(), 100);
}

#[test]
fn criteria_on_one_long_line_do_not_each_repeat_it() {
    let scratch = spec(&format!("test t {{ send up for 1ms{} }}", ", expect up.lost == 1".repeat(1000)));
    assert!(scratch.trafspec("run spec.traf").exits(1).stdout.len() < 1_000_000);
}

#[test]
fn formatting_takes_little_more_memory_than_checking() {
    if !require("python3") {
        return;
    }
    let scratch = Scratch::with_spec(&format!("let l = [{}0]", "0,".repeat(25_000)));
    let peak_kib = |command: &str| -> u64 {
        let script = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
        let measured = finish(scratch.command("python3").args(["-c", script, BINARY, command, "spec.traf"]));
        measured.exits(0).stdout.trim().parse().unwrap()
    };
    let checking = peak_kib("check");
    let formatting = peak_kib("fmt");
    assert!(formatting < checking * 5 / 4, "{formatting}KiB against {checking}KiB");
}
