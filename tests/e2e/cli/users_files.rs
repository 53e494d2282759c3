//! No command harms a user's files, or takes one for another.

use std::os::unix::fs::{MetadataExt, chown};

use super::{STREAMS, both_ways, shell, signal, spec, start};
use crate::support::{Finished, Scratch, require, require_that};

const REPLAY: &str = r#"replay r { from = a, to = b, file = "out/t/a.pcap" }
    test t { send r }"#;

/// Has `out/t/a.pcap`, and `replay.traf` which reads it.
fn with_capture() -> Scratch {
    let scratch = both_ways();
    scratch.trafspec("export spec.traf --to pcap -o out --limit 9").exits(0);
    scratch.write("replay.traf", format!("{STREAMS}{REPLAY}"));
    scratch
}

#[test]
fn no_command_writes_to_a_file_that_it_reads() {
    let scratch = with_capture();
    scratch.write("main.traf", "import \"spec.traf\"\ntest t { send up for 1ms }");
    scratch.write("lab.toml", "");
    scratch.write("own/trex/profile.py", "# mine");
    scratch.write("named.traf", "port profile { speed = 1Gbps }\nport b { speed = 1Gbps }\nstream s { from = profile, to = b, packet = eth(), rate = 1pps }\ntest trex { send s for 1s }");
    shell(&scratch, "ln -s out linked; ln spec.traf hard; mkdir -p text/t; ln -s ../../lab.toml text/t/a.py").exits(0);
    shell(&scratch, "mkdir -p kept/t; ln -s ../../out/t/a.pcap kept/t/arrived.pcapng").exits(0);
    shell(&scratch, "ln -s profile.py own/trex/port_profile.py").exits(0);
    let state = || shell(&scratch, "find . | sort; find . -type f | sort | xargs cksum").stdout;
    let before = state();
    for line in [
        "export replay.traf --to pcap -o out --limit 2",
        "export replay.traf --to pcap -o linked",
        "export replay.traf --to pcap -o new/../out",
        "export replay.traf --to pcap -o - >> out/t/a.pcap",
        "export main.traf --to trex -o text --lab lab.toml",
        "export named.traf --to trex -o own --template own",
        "compile main.traf -o spec.traf",
        "compile main.traf -o hard",
        "compile spec.traf -o /dev/fd/3 3>> spec.traf",
        "run spec.traf --lab lab.toml --junit lab.toml",
        "run replay.traf --html linked/t/a.pcap",
        "run replay.traf --capture kept",
        "verify spec.traf --rx b=out/t/a.pcap --json linked/t/a.pcap",
        "verify spec.traf --rx b=- --json out/t/a.pcap < out/t/a.pcap",
    ] {
        shell(&scratch, &format!("$0 {line}")).exits(2).complains("a file that this command reads");
        assert_eq!(state(), before, "{line}");
    }
}

#[test]
fn a_replaced_file_keeps_its_owner_and_mode() {
    let scratch = with_capture();
    if !require_that(chown(scratch.path("spec.traf"), Some(4321), None).is_ok(), "only root can give a file away") {
        return;
    }
    scratch.trafspec("run spec.traf --json r.json").exits(0);
    scratch.write("ir.json", "");
    for (file, line) in [
        ("spec.traf", "fmt spec.traf"),
        ("ir.json", "compile spec.traf -o ir.json"),
        ("r.json", "run spec.traf --json r.json --set load=1%"),
        ("out/t/a.pcap", "export spec.traf --to pcap -o out --limit 1"),
    ] {
        let before = scratch.read(file);
        shell(&scratch, &format!("chown 4321:1234 {file} && chmod 640 {file} && $0 {line}")).exits(0);
        let after = scratch.path(file).metadata().unwrap();
        assert_eq!((after.uid(), after.gid(), after.mode() & 0o7777), (4321, 1234, 0o640), "{line}");
        assert_ne!(scratch.read(file), before, "{line}");
    }
    // Without the right to give a file away, the content goes into the file that is there.
    if require("setpriv") {
        scratch.write("ir.json", "x".repeat(100_000));
        shell(&scratch, "setpriv --bounding-set -chown $0 compile spec.traf -o ir.json && $0 check ir.json").exits(0);
        assert_eq!(scratch.path("ir.json").metadata().unwrap().uid(), 4321);
    }
}

#[test]
fn fmt_keeps_hard_links_whether_the_text_grows_or_shrinks() {
    for text in ["let a=1", "let      a    =     1\n\n\n"] {
        let scratch = Scratch::with_spec(text);
        shell(&scratch, "ln spec.traf other && $0 fmt spec.traf").exits(0);
        assert_eq!(scratch.read("other"), b"let a = 1\n");
        assert_eq!(scratch.list(""), ["other", "spec.traf"]);
    }
}

#[test]
fn an_interrupted_export_for_a_tester_leaves_no_temporary_file() {
    let scratch = spec("test t for i in 1..3 { send up for 1s }");
    // The export waits at this pipe, with its first file staged, until the signals have been sent.
    shell(&scratch, "mkdir -p out/t-2 && mkfifo out/t-2/a.py").exits(0);
    for name in ["TERM", "HUP"] {
        let mut export = start(&scratch, "export spec.traf --to trex -o out");
        while !scratch.path("out/t-1").exists() {
            assert!(export.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        signal(&scratch, &export, name);
        signal(&scratch, &export, "INT");
        let _reader = std::fs::File::options().read(true).write(true).open(scratch.path("out/t-2/a.py")).unwrap();
        Finished::from(export.wait_with_output().unwrap()).exits(3).complains("interrupted");
        assert_eq!(shell(&scratch, "find out | sort").stdout, "out\nout/t-2\nout/t-2/a.py\n");
    }
}

#[test]
fn a_spec_reads_the_same_files_by_whichever_link_it_is_named() {
    let scratch = Scratch::default();
    scratch.write("real/shared.traf", "let k = 1");
    scratch.write("real/specs/near.traf", "let n = 1");
    let imports = ["../shared.traf", "near.traf", "again.traf"].map(|file| format!("import \"{file}\"\n")).concat();
    scratch.write("real/specs/s.traf", imports + "expect k + n == 2");
    scratch.write("shared.traf", "let k = 5");
    scratch.write("near.traf", "let n = 5");
    shell(&scratch, "ln -s real/specs folder; ln -s real/specs/s.traf file.traf; ln -s near.traf folder/again.traf")
        .exits(0);
    scratch.trafspec("check real/specs/s.traf folder/s.traf file.traf folder/../specs/s.traf").exits(0);
    std::fs::remove_file(scratch.path("real/shared.traf")).unwrap();
    scratch.trafspec("check folder/s.traf").exits(2).complains("cannot read");
}

#[test]
fn captures_and_commands_are_found_from_the_real_folder() {
    let scratch = with_capture();
    shell(&scratch, "mkdir -p far/away; ln -s ../../replay.traf far/away/s.traf; ln -s ../../ir.json far/away/ir")
        .exits(0);
    scratch.trafspec("compile far/away/s.traf -o far/away/ir").exits(0);
    assert_eq!(scratch.json("ir.json")["traffic"].to_string().matches("\"out/t/a.pcap\"").count(), 1);
    scratch.trafspec("check ir.json far/away/ir").exits(0);

    scratch.write("lab.toml", "[actions]\nmark = ['touch', 'marked']");
    scratch.write("spec.traf", format!("{STREAMS}test t {{ do mark, send up for 1ms }}"));
    shell(&scratch, "ln -s ../lab.toml far/lab.toml; $0 run spec.traf --lab far/lab.toml").exits(0);
    assert!(scratch.path("marked").exists());
}

#[test]
fn results_that_were_meant_to_be_read_outlive_a_mistake_in_the_flags() {
    let scratch = with_capture();
    scratch.trafspec("run spec.traf --json r.json").exits(0);
    let stored = scratch.read("r.json");
    for line in ["report --json r.json", "run spec.traf --json r.json --resume", "run spec.traf --resume --json=r.json"]
    {
        scratch.trafspec(line).exits(2);
        assert_eq!(scratch.read("r.json"), stored, "{line}");
    }
}

#[test]
fn an_earlier_pass_does_not_outlive_a_refusal() {
    let scratch = with_capture();
    scratch.write("broken.traf", "let = 1");
    let flags = "--json r.json --junit=r.xml --html r.html";
    scratch.trafspec(&format!("run spec.traf {flags}")).exits(0);
    let passed = ["r.json", "r.xml", "r.html"].map(|name| (name, scratch.read(name)));
    scratch.trafspec(&format!("run spec.traf {flags} --help")).exits(0);
    assert!(passed.iter().all(|(name, report)| scratch.read(name) == *report));
    for line in [
        "run broken.traf",
        "run missing.traf",
        "run spec.traf --test unknown",
        "run spec.traf --set load",
        "run spec.traf --no-such-flag",
        "run spec.traf --lab broken.traf",
        "verify broken.traf --rx b=out/t/a.pcap",
        "verify spec.traf --rx b=missing.pcap",
    ] {
        for (name, report) in &passed {
            scratch.write(name, report);
        }
        scratch.trafspec(&format!("{line} {flags}")).exits(2);
        assert!(!passed.iter().any(|(name, _)| scratch.path(name).exists()), "{line}");
    }
}

#[test]
fn a_refusal_removes_nothing_but_reports() {
    let scratch = with_capture();
    scratch.write("broken.traf", "import \"spec.traf\"\nlet = 1");
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    let before = ["spec.traf", "ir.json", "out/t/a.pcap"].map(|name| (name, scratch.read(name)));
    scratch.trafspec("run broken.traf --html spec.traf --json ir.json --junit out/t/a.pcap").exits(2);
    assert!(before.iter().all(|(name, content)| scratch.read(name) == *content));
}
