//! The specs that users start from.

use std::fs;

use crate::support::{BINARY, Scratch, finish, project, project_files};

#[test]
fn every_spec_passes_on_the_simulator_without_a_warning() {
    let specs = project_files("specs", "traf");
    assert!(!specs.is_empty());
    for spec in specs {
        let scratch = Scratch::default();
        assert_eq!(finish(scratch.command(BINARY).arg("check").arg(&spec)).exits(0).stderr, "");
        // Only a real device can be judged on `altered`, so those criteria are left to the tests with a lab.
        let text = fs::read_to_string(&spec).unwrap();
        let kept: Vec<_> = text.lines().filter(|line| !line.contains(".altered")).collect();
        let path = if text.contains(".altered") { scratch.write("spec.traf", kept.join("\n")) } else { spec };
        let ran = finish(scratch.command(BINARY).arg("run").arg(&path).args(["--json", "-"])).exits(0);
        assert_eq!(ran.json()["verdict"], "pass", "{}", path.display());
    }
}

#[test]
fn the_quickstart_fails_as_its_comment_says() {
    let mut command = std::process::Command::new(BINARY);
    command.current_dir(project("")).args(["run", "specs/quickstart.traf", "--set", "bulk_load=100%"]);
    finish(&mut command).exits(1).prints("FAIL     all.lost == 0");
}
