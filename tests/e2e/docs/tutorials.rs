//! Pages that walk through commands are followed to the letter.

use std::path::Path;
use std::{env, fs};

use crate::support::lab::TOLERANCE;
use crate::support::{BINARY, Scratch, finish, project};

/// Saves the page's spec and lab file, and runs its shell blocks. One that ends in `# exits N` must do so.
fn follow(page: &str, scratch: Scratch) -> Scratch {
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
    let text = fs::read_to_string(project(page)).unwrap();
    for (tag, block) in text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        match tag {
            "traf" => drop(scratch.write("first.traf", block)),
            "toml" => drop(scratch.write("lab.toml", format!("{block}\n{TOLERANCE}"))),
            "sh" => {
                let code = block.rsplit_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
                finish(scratch.command("bash").args(["-eo", "pipefail", "-c", block]).env("PATH", &path)).exits(code);
            }
            _ => {}
        }
    }
    scratch
}

#[test]
fn the_tutorial_ends_with_a_live_router_that_loses_ten_frames() {
    let checkout = Scratch::default();
    std::os::unix::fs::symlink(project("specs"), checkout.path("specs")).unwrap();
    let scratch = follow("docs/tutorial.md", checkout);
    let arrived = scratch.trafspec("inspect --json out/forwards/arrived.pcapng").exits(0).json();
    assert!(arrived["files"][0]["packets"].as_u64().unwrap() >= 990);
    assert!(String::from_utf8(scratch.read("report.html")).unwrap().contains("990"));
}

#[test]
fn the_steps_for_ci_leave_a_junit_report() {
    assert!(
        String::from_utf8(follow("docs/ci.md", Scratch::default()).read("results.xml")).unwrap().contains("<testcase")
    );
}
