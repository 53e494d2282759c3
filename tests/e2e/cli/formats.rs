//! The files of each format are still read as they were when they were written.

use std::fs;

use serde_json::Value;

use super::schemas::assert_valid;
use crate::support::{BINARY, Finished, Scratch, finish, project};

/// Keys whose values a release may change: its version, its speed, and words for people.
const FREE: [&str; 9] = ["version", "took", "notes", "reason", "reasons", "departures", "doubts", "bound", "label"];

pub fn stored(name: &str) -> Vec<u8> {
    fs::read(project("tests/formats/1").join(name)).unwrap()
}

fn stored_results() -> Value {
    serde_json::from_slice(&stored("results.json")).unwrap()
}

fn trafspec(arguments: &str) -> Finished {
    finish(std::process::Command::new(BINARY).current_dir(project("tests/formats/1")).args(arguments.split(' ')))
}

/// Today's JSON may have more keys.
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone"));
                if !FREE.contains(&key.as_str()) {
                    assert_kept(then, now, &format!("{path}.{key}"));
                }
            }
        }
        (Value::Array(then), Value::Array(now)) => {
            assert_eq!(then.len(), now.len(), "{path}");
            for (at, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{path}[{at}]"));
            }
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn the_spec_and_the_ir_give_the_stored_results() {
    for file in ["spec.traf", "ir.json"] {
        let mut results = trafspec(&format!("run {file} --skip-actions --json -")).exits(3).json();
        // The stored run refused the test with a probe. With the probe skipped it is sent, and is still invalid.
        let probed_trials = results["tests"][3]["trials"].as_array_mut().unwrap();
        assert_eq!(std::mem::take(probed_trials).len(), 1);
        assert_kept(&stored_results(), &results, file);
    }
}

#[test]
fn the_ir_runs_without_its_spec() {
    let scratch = Scratch::default();
    for name in ["ir.json", "call.pcap"] {
        scratch.write(&format!("moved/{name}"), stored(name));
    }
    scratch.trafspec("run moved/ir.json --test mixed --skip-actions").exits(0).prints("call.received == 6");
}

#[test]
fn the_stored_json_fits_todays_schemas() {
    assert_valid("ir", &[stored("ir.json")]);
    assert_valid("results", &[stored("results.json")]);
}

#[test]
fn verify_finds_every_frame_of_the_capture_and_its_latency() {
    let verified = trafspec("verify ir.json --test signed --rx b=signed.pcapng --json -").exits(0).json();
    let (then, now) = (&stored_results()["tests"][0]["trials"][0], &verified["tests"][0]["trials"][0]);
    assert_eq!((&now["all"]["received"], &now["foreign"]), (&18.into(), &0.into()));
    for stream in ["voice", "data"] {
        for result in ["sent", "received", "latency", "jitter"] {
            assert_kept(&then["traffic"][stream][result], &now["traffic"][stream][result], result);
        }
    }
}

#[test]
fn the_lab_file_binds_its_addresses() {
    let pcap = trafspec("export spec.traf --lab lab.toml --test signed --to pcap -o -").exits(0).bytes;
    let (gateway, mac) = ([2, 0, 0, 0, 1, 1], [2, 0, 0, 0, 0xa, 1]);
    // After the headers of the file and of its first record.
    assert_eq!(pcap[40..52], [gateway, mac].concat());
}

#[test]
fn the_ir_of_format_2_gives_the_stored_results() {
    let folder = project("tests/formats/2");
    let sets =
        [(["spec.traf", "ir.json"], "results.json"), (["features.traf", "features.json"], "features-results.json")];
    for (files, results) in sets {
        let mut then: Value = serde_json::from_slice(&fs::read(folder.join(results)).unwrap()).unwrap();
        // These depend on when and where the run was made.
        for key in ["started", "host", "checksum"] {
            then.as_object_mut().unwrap().remove(key);
        }
        for file in files {
            let mut command = std::process::Command::new(BINARY);
            let now = finish(command.current_dir(&folder).args(["run", file, "--json", "-"])).exits(1).json();
            assert_kept(&then, &now, file);
        }
    }
}

#[test]
fn stored_results_of_format_2_features_still_make_a_report() {
    let mut command = std::process::Command::new(BINARY);
    let report = finish(command.current_dir(project("tests/formats/2")).args(["report", "features-results.json"]));
    report.prints("frames: 10, the last of its 2 values to pass");
}
