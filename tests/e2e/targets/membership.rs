//! IGMP and MLD messages, whose IP length leaves out the frame's padding.

use super::trex::{interpret, one_stream, sent};
use super::{Sent, assert_same_as_pcap, checker, ixexplorer, otg};
use crate::support::{Scratch, require};

const MESSAGES: [&str; 4] = [
    "ipv4(src = 198.18.0.2) / igmp(group = 239.1.1.1)",
    "ipv4(options = []) / igmp(type = leave, group = inc(239.1.1.1, count = 5))",
    "ipv6() / mld(group = ff0e::1), size = 128B",
    "ipv6() / mld(version = 2, group = inc(ff0e::1, count = 5))",
];

fn frames_of(target: &str, exported: &[Scratch]) -> Option<Vec<Vec<Sent>>> {
    match target {
        "ixexplorer" => require("tclsh").then(|| exported.iter().map(ixexplorer::frames).collect()),
        "otg" => otg::interpreted(exported),
        "trex" => Some(interpret(checker("trex_frames.py")?, exported, &["--"]).iter().map(sent).collect()),
        _ => Some(interpret(checker("xena_frames.py")?, exported, &[]).iter().map(sent).collect()),
    }
}

#[test]
fn each_tester_sends_a_message_exactly_or_refuses_it() {
    for target in ["ixexplorer", "otg", "trex", "xena"] {
        let mut exported = Vec::new();
        for message in MESSAGES {
            let scratch =
                Scratch::with_spec(&one_stream(&format!("packet = eth() / {message}, rate = 1kpps, count = 10")));
            let finished = scratch.trafspec(&format!("export spec.traf -o out --to {target}"));
            if finished.code == Some(0) {
                exported.push(scratch);
            } else {
                finished.exits(2).complains("spec.traf:3");
            }
        }
        assert!(!exported.is_empty(), "{target} takes none of them");
        for (scratch, frames) in exported.iter().zip(frames_of(target, &exported).unwrap_or_default()) {
            assert_same_as_pcap(scratch, &frames, 1e-6);
        }
    }
}
