//! Frames that may be ours, or may be another stream's, must not let a limit or a search pass.

use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::mangle;
use crate::support::*;

const IP: usize = 14;
const UNSIGNED: &str = "signature = false, packet = eth() / ipv4(id = inc(0, count = 65536)) / udp()";

#[test]
fn one_sound_frame_does_not_settle_a_limit_on_the_translated_ones() {
    let text = spec(UNSIGNED, "b.received <= 3\nall.received <= 3\ns.loss >= 70%\nb.received <= 10\ns.received >= 2");
    let translated = through(&text, |frames| {
        frames.iter_mut().skip(2).for_each(|frame| mangle::translate(&mut frame.bytes, IP));
    });
    assert_eq!(verdicts(&translated), [Invalid, Invalid, Invalid, Pass, Pass]);
    assert_passes(&through(&text, |frames| frames.truncate(2)));
}

#[test]
fn damage_that_is_charged_to_a_twin_does_not_pass_for_a_drop() {
    let text = format!(
        "{PORTS}stream x {{ from = a, to = b, packet = {UDP}, size = 128B, rate = 1000pps, count = 20 }}
        stream y like x {{ }}
        test t {{ send x, y\n expect y.received <= 2\n expect y.loss >= 90% }}"
    );
    let is_of_y = |frame: &Frame| frame.departure.stream.0 == 1 && frame.departure.index > 0;
    let cut = through(&text, |frames| {
        frames.iter_mut().filter(|frame| is_of_y(frame)).for_each(|frame| frame.bytes.truncate(70));
    });
    assert!(!verdicts(&cut).contains(&Pass), "{:?}", cut.checks);
    assert_passes(&through(&text, |frames| frames.retain(|frame| !is_of_y(frame))));
}

#[test]
fn a_search_does_not_pass_trials_whose_unsigned_frames_were_changed() {
    let text = format!(
        "{PORTS}stream s {{ from = a, to = b, {UNSIGNED}, size = 1000B, rate = 100% }}
        test t {{ measure m = throughput(s, loss = 20%, duration = 2ms, rest = 0s)\n expect m.load >= 99% }}"
    );
    let changed = through(&text, |frames| {
        for frame in frames.iter_mut().step_by(10) {
            frame.bytes[100] ^= 1;
            mangle::mend_checksums(&mut frame.bytes, IP);
        }
    });
    assert_ne!(verdicts(&changed), [Pass]);
    assert_passes(&through(&text, |frames| frames.retain(|frame| frame.departure.index % 10 != 0)));
}

const FLOW: &str = "flow f { from = a, to = b, rate = 100cps, steps = [client(syn, ece, cwr), server(syn, ack, ece)]
    packet = eth() / ipv4() / tcp(src = inc(1024, count = 30), dst = 80) }";

/// A device that changes the TCP header of each conversation from this one on, and mends the checksum.
fn rewrites_tcp(first: u64, change: fn(&mut [u8])) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| {
        frames.sort_by_key(|frame| frame.arrival);
        for frame in frames.iter_mut().filter(|frame| frame.departure.index >= first) {
            change(&mut frame.bytes[IP + 20..]);
            mangle::mend_checksums(&mut frame.bytes, IP);
        }
    }
}

#[test]
fn conversations_with_other_sequence_numbers_are_not_taken_for_blocked() {
    let limits = "send f for 300ms\n expect f.completed <= 10\n expect f.cps <= 50cps";
    let search = "measure m = connection_capacity(f, rest = 0s)\n expect m.connections <= 15";
    for (test, criteria) in [(limits, 2), (search, 1)] {
        let text = format!("{PORTS}{FLOW}\ntest t {{ {test} }}");
        assert_eq!(verdicts(&through(&text, rewrites_tcp(10, |tcp| tcp[4] ^= 0x55))), vec![Invalid; criteria]);
        assert_passes(&through(&text, |frames| {
            frames.sort_by_key(|frame| frame.arrival);
            frames.retain(|frame| frame.departure.index < 10);
        }));
    }
}

#[test]
fn a_device_may_clear_the_ecn_flags_of_a_handshake() {
    let text = format!("{PORTS}{FLOW}\ntest t {{ send f for 300ms\n expect f.completed == 30 }}");
    assert_passes(&through(&text, rewrites_tcp(0, |tcp| tcp[13] &= 0x3f)));
}

#[test]
fn a_class_of_unsigned_frames_is_not_credited_with_another_ones() {
    let text = |id: &str| {
        let attributes =
            format!("signature = false, count = 2, packet = eth() / ipv4(dscp = cycle([ef, be]){id}) / udp()");
        spec(&attributes, "class(ef).lost == 0\nclass(ef).received > 0\nclass(be).lost == 0")
    };
    let drops_ef = |frames: &mut Vec<Frame>| {
        frames.remove(0);
        frames.iter_mut().for_each(route);
    };
    assert_eq!(verdicts(&through(&text(""), drops_ef)), [Invalid; 3]);
    assert_eq!(verdicts(&through(&text(", id = inc(0, count = 9)"), drops_ef)), [Fail, Fail, Pass]);
    assert_passes(&through(&text(""), |frames| frames.iter_mut().for_each(route)));
}
