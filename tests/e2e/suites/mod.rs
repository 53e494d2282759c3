//! The standard suites: each passes a sound device, and fails a broken one.

mod mlrsearch;
mod ndr_pdr;
mod rfc8239;
mod y1564;

use crate::support::lab::example;
use crate::support::{Finished, Scratch};

/// Runs a shipped spec on the simulator, with one piece of its text replaced, such as a part of its `dut`.
fn simulate_edited(spec: &str, [from, to]: [&str; 2], flags: &str) -> Finished {
    let text = example(spec);
    assert!(text.contains(from), "{spec} has no `{from}`");
    Scratch::with_spec(&text.replace(from, to)).trafspec(&format!("run spec.traf {flags}"))
}

fn simulate(spec: &str, flags: &str) -> Finished {
    simulate_edited(spec, ["", ""], flags)
}
