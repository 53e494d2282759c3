//! `fcs = bad`, runts and oversize frames.

use trafspec_runtime::judge::Verdict::{Fail, Pass};

use crate::support::{assert_passes, simulate, spec, through, try_compile, verdicts};

#[test]
fn the_simulated_device_drops_errored_frames_unless_it_is_broken() {
    for (error, sound, broken) in [
        ("fcs = bad", "forwards_runts = true", "forwards_bad_fcs = true"),
        ("runt = true, size = 60B", "forwards_bad_fcs = true", "forwards_runts = true"),
        ("runt = true, size = 46B, signature = false", "", "forwards_runts = true"),
        ("size = 1519B", "forwards_oversize = false", "forwards_oversize = true"),
    ] {
        for (to, criterion) in [("none", "s.misdirected == 0"), ("b", "s.lost == s.sent")] {
            let text = spec(&format!("to = {to}, {error}"), criterion);
            let judged = |dut: &str| verdicts(&simulate(&format!("dut d {{ {dut} }}\n{text}")));
            assert_eq!(judged(sound), [Pass], "{text}");
            assert_eq!(judged(broken), [Fail], "{text}");
        }
    }
}

#[test]
fn only_the_frames_of_a_wrong_size_are_dropped() {
    let text = spec("runt = true, size = cycle([63B, 64B, 1518B, 1519B, 62B])", "s.received == 4");
    assert_passes(&simulate(&format!("dut d {{ forwards_oversize = false }}\n{text}")));
}

#[test]
fn a_forwarded_runt_is_seen_whether_or_not_it_was_padded() {
    for runt in ["size = 60B", "size = 46B, signature = false", "size = 32B, packet = eth()"] {
        for least in [0, 60] {
            let text = spec(&format!("to = none, runt = true, {runt}"), "s.misdirected == 0");
            let outcome = through(&text, |frames| {
                frames.iter_mut().for_each(|frame| frame.bytes.resize(frame.bytes.len().max(least), 0));
            });
            assert_eq!(verdicts(&outcome), [Fail], "{runt}, padded to {least}");
        }
    }
}

#[test]
fn a_runt_must_be_asked_for_and_must_hold_its_headers() {
    let said = |attributes| format!("{:?}", try_compile(&spec(attributes, "")).diagnostics);
    assert!(said("size = 60B").contains("`runt = true`"));
    assert!(said("runt = true, size = 59B").contains("needs at least 60B"));
}
