//! Frames that may be ours, or may be another stream's, must not let a limit or a search pass.

use trafspec_runtime::judge::Verdict::{Invalid, Pass};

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
