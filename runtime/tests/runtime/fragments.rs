//! `fragmented`, and what `reassemble` accepts, both in a run and from captures.

use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_wire::coverage::Coverage;

use crate::faulty_devices::run_and_verify;
use crate::mangle::{INSIDE_VXLAN, VXLAN, fragment, mend_checksums};
use crate::support::*;

const REASSEMBLED: &str = "size = 400B, payload = random, reassemble = true";

/// A device that replaces each frame with the pieces that `split` makes of its bytes and its index.
fn splitting(split: impl Fn(&[u8], u64) -> Vec<Vec<u8>>) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| {
        for frame in std::mem::take(frames) {
            let pieces = split(&frame.bytes, frame.departure.index);
            frames.extend(pieces.into_iter().map(|bytes| Frame { bytes, ..frame.clone() }));
        }
    }
}

#[track_caller]
fn assert_holds(attributes: &str, criteria: &str, split: impl Fn(&[u8], u64) -> Vec<Vec<u8>>) {
    for outcome in run_and_verify(&spec(attributes, criteria), splitting(split)) {
        assert_passes(&outcome);
    }
}

#[test]
fn fragments_are_corrupted_unless_the_stream_asks_for_reassembly() {
    // The second split runs through the signature, so that neither fragment says which frame it is.
    for first in [104, 352] {
        let split = |bytes: &[u8], _| fragment(bytes, 14, first);
        assert_holds("size = 400B", "s.fragmented == 10 and s.corrupted == 10", split);
        let whole = "s.fragmented == 10 and s.received == 10 and s.corrupted == 0 and s.latency.max == 5us";
        assert_holds(REASSEMBLED, whole, split);
    }
    assert_holds(REASSEMBLED, "s.fragmented == 0 and s.received == 10", |bytes, _| vec![bytes.to_vec()]);
}

#[test]
fn the_fragments_of_a_reassembled_frame_are_not_foreign() {
    let device = splitting(|bytes, _| fragment(bytes, 14, 104).into_iter().rev().collect());
    for outcome in run_and_verify(&spec(REASSEMBLED, "s.lost == 0"), device) {
        assert_eq!((outcome.verdict(), outcome.trials[0].results.foreign), (Pass, 0));
    }
}

#[test]
fn a_missing_or_unsound_fragment_costs_its_own_frame_and_no_other() {
    let faults: [fn(&mut Vec<Vec<u8>>); 7] = [
        |pieces| _ = pieces.remove(0),
        |pieces| _ = pieces.remove(1),
        |pieces| pieces[0][24] ^= 1,
        |pieces| pieces[1][24] ^= 1,
        |pieces| pieces[0][60] ^= 1,
        |pieces| pieces[0].truncate(100),
        |pieces| {
            // The second fragment starts 8 bytes too early.
            pieces[1][21] -= 1;
            mend_ipv4(&mut pieces[1], 14);
        },
    ];
    for fault in faults {
        assert_holds(REASSEMBLED, "s.received == 9 and s.corrupted == 1 and s.fragmented == 10", |bytes, index| {
            let mut pieces = fragment(bytes, 14, 104);
            if index == 4 {
                fault(&mut pieces);
            }
            pieces
        });
    }
}

#[test]
fn a_reassembled_frame_is_held_to_arrives_and_can_be_a_duplicate() {
    let attributes = format!("{REASSEMBLED}, arrives = eth() / ipv4(ttl = 63) / udp()");
    let twice = |bytes: &[u8], _| [fragment(bytes, 14, 104), fragment(bytes, 14, 200)].concat();
    assert_holds(&attributes, "s.altered >= 10 and s.duplicates == 10 and s.fragmented >= 10", twice);
}

#[test]
fn copies_do_not_stand_in_for_frames_that_came_in_one_piece() {
    let half_twice = |bytes: &[u8], index: u64| match index % 2 {
        0 => vec![bytes.to_vec()],
        _ => [fragment(bytes, 14, 104), fragment(bytes, 14, 104)].concat(),
    };
    for outcome in run_and_verify(&spec(REASSEMBLED, "s.lost == 0\ns.fragmented == s.sent"), splitting(half_twice)) {
        assert_eq!(verdicts(&outcome), [Pass, Invalid]);
    }
}

#[test]
fn a_device_that_sends_each_fragment_twice_does_not_pass_for_one_without_duplicates() {
    let each_twice = |bytes: &[u8], _| fragment(bytes, 14, 200).into_iter().flat_map(|it| [it.clone(), it]).collect();
    for outcome in run_and_verify(&spec(REASSEMBLED, "s.lost == 0\ns.duplicates == 0"), splitting(each_twice)) {
        assert_eq!(verdicts(&outcome), [Pass, Invalid]);
    }
}

#[test]
fn fragments_on_different_vlans_make_no_frame() {
    for (second_vlan, criteria) in [(10, "s.received == 10"), (99, "s.corrupted == 10")] {
        assert_holds(REASSEMBLED, criteria, |bytes, _| {
            let tag = |(piece, vlan): (&Vec<u8>, u8)| [&piece[..12], &[0x81, 0, 0, vlan], &piece[12..]].concat();
            fragment(bytes, 14, 104).iter().zip([10, second_vlan]).map(tag).collect()
        });
    }
}

#[test]
fn fragments_are_reassembled_inside_a_tunnel_outside_it_and_in_both() {
    let in_tunnel = |bytes: &[u8], id: u64| {
        let mut outer = wrap(bytes, 4789, &VXLAN);
        outer[19] = id as u8;
        mend_checksums(&mut outer, 14);
        outer
    };
    let inside = |bytes: &[u8], _| Vec::from_iter(fragment(bytes, 14, 104).iter().map(|it| in_tunnel(it, 0)));
    let outside = |bytes: &[u8], index| fragment(&in_tunnel(bytes, index), 14, 80);
    let both = |bytes: &[u8], index| Vec::from_iter(fragment(bytes, 14, 104).iter().flat_map(|it| outside(it, index)));
    let whole = "s.received == 10 and s.fragmented == 10 and s.corrupted == 0";
    assert_holds(REASSEMBLED, whole, inside);
    assert_holds(REASSEMBLED, whole, outside);
    assert_holds(REASSEMBLED, whole, both);
    assert_holds(REASSEMBLED, "s.corrupted == 10", |bytes, index| {
        let mut pieces = inside(bytes, index);
        // Only the tunnel's UDP checksum covers the MACs inside it.
        pieces[1][INSIDE_VXLAN] ^= 2;
        pieces
    });
}

#[test]
fn ipv6_fragments_are_reassembled() {
    let attributes = format!("{REASSEMBLED}, packet = eth() / ipv6(src = 2001:2::1, dst = 2001:2::2) / udp()");
    assert_holds(&attributes, "s.received == 10 and s.fragmented == 10", |bytes, _| fragment(bytes, 14, 104));
}

#[test]
fn fragments_of_a_frame_that_must_be_dropped_are_a_leak() {
    let text = spec(&format!("{REASSEMBLED}, to = none"), "s.misdirected == 10\ns.received == 0");
    for outcome in run_and_verify(&text, splitting(|bytes, _| fragment(bytes, 14, 104))) {
        assert_eq!(verdicts(&outcome), [Pass, Fail]);
    }
}

#[test]
fn no_fragments_is_not_shown_by_silence_or_beside_fragments_in_doubt() {
    assert_eq!(through(&spec("", "s.fragmented == 0"), Vec::clear).verdict(), Fail);
    assert_eq!(simulate(&spec("", "s.fragmented == 0")).verdict(), Invalid);
    let disguised = splitting(|bytes, index| {
        if index != 4 {
            return vec![bytes.to_vec()];
        }
        let mut piece = fragment(bytes, 14, 104).remove(0);
        piece[26] ^= 4;
        mend_ipv4(&mut piece, 14);
        vec![piece]
    });
    assert_eq!(through(&spec("size = 400B", "s.fragmented == 0"), disguised).verdict(), Invalid);
}

#[test]
fn reassemble_is_refused_where_it_cannot_work_and_needs_the_newer_ir() {
    for attributes in ["signature = false", "packet = eth() / ipv4(mf = true) / udp()"] {
        let compiled = try_compile(&spec(&format!("reassemble = true, {attributes}"), ""));
        assert!(compiled.program.is_none() && format!("{:?}", compiled.diagnostics).contains("`reassemble`"));
    }
    let format_of = |attributes, criteria| compile(&spec(attributes, criteria)).least_format();
    assert_eq!([format_of("", ""), format_of(REASSEMBLED, ""), format_of("", "s.fragmented == 0")], [1, 2, 2]);
}

#[test]
fn fragmented_frames_are_counted_in_their_own_parts() {
    let criteria = "s.during(0s, 5ms).fragmented == 0 and s.during(5ms, 10ms).fragmented == 3";
    for attributes in ["size = 400B", REASSEMBLED] {
        assert_holds(
            attributes,
            criteria,
            |bytes, index| if index < 7 { vec![bytes.to_vec()] } else { fragment(bytes, 14, 104) },
        );
    }
    assert!(try_compile(&spec("", "s.arrived(ipv4()).fragmented == 0")).program.is_none());
}

#[test]
fn a_later_fragment_must_have_the_headers_of_the_first() {
    let tag = |piece: &[u8], is_odd: bool| {
        let tag = if is_odd { [0x88, 0xa8, 0, 5] } else { [0x81, 0, 0, 5] };
        [&piece[..12], &tag, &piece[12..]].concat()
    };
    let labels = |piece: &[u8], is_odd: bool| {
        [&piece[..12], &[0x88, 0x47, 0, 2 + u8::from(is_odd), 0, 64, 0, 9, 1, 64], &piece[14..]].concat()
    };
    let option = |piece: &[u8], is_odd: bool| {
        let mut piece = [&piece[..34], &[7, if is_odd { 48 } else { 3 }, 4, 0], &piece[34..]].concat();
        let length = piece.len() as u16 - 14;
        piece[14] = 0x46;
        piece[16..18].copy_from_slice(&length.to_be_bytes());
        Coverage::all(&piece)[0].write(&mut piece);
        piece
    };
    let dont_fragment = |piece: &[u8], is_odd: bool| {
        let mut piece = piece.to_vec();
        piece[20] |= u8::from(is_odd) << 6;
        mend_ipv4(&mut piece, 14);
        piece
    };
    for change in [tag, labels, option, dont_fragment] {
        assert_holds(REASSEMBLED, "s.received == 9 and s.corrupted == 1", |bytes, index| {
            let pieces = fragment(bytes, 14, 104);
            vec![change(&pieces[0], false), change(&pieces[1], index == 4)]
        });
    }
    let ipv6 = format!("{REASSEMBLED}, packet = eth() / ipv6() / udp()");
    assert_holds(&ipv6, "s.received == 9 and s.corrupted == 1", |bytes, index| {
        let mut pieces = fragment(bytes, 14, 104);
        pieces[1][54] ^= u8::from(index == 4);
        pieces
    });
}

#[test]
fn a_packet_that_forbids_it_must_not_be_fragmented() {
    assert_holds(&format!("{REASSEMBLED}, packet = eth() / ipv4(df = 1) / udp()"), "s.corrupted == 10", |bytes, _| {
        let mut pieces = fragment(bytes, 14, 104);
        for piece in &mut pieces {
            piece[20] |= 0x40;
            mend_ipv4(piece, 14);
        }
        pieces
    });
}

#[test]
fn a_reassembled_frame_has_a_tunnel_checksum_if_its_fragments_had() {
    for (checksum, criteria) in [("good", "s.altered == 0 and s.lost == 0"), ("0", "s.altered == 10")] {
        let arrives = format!("eth() / ipv4() / udp(checksum = {checksum}) / vxlan() / eth() / ipv4() / udp()");
        assert_holds(&format!("{REASSEMBLED}, arrives = {arrives}"), criteria, |bytes, _| {
            let mut pieces = Vec::from_iter(fragment(bytes, 14, 104).iter().map(|it| wrap(it, 4789, &VXLAN)));
            pieces.iter_mut().for_each(|piece| mend_checksums(piece, 14));
            pieces
        });
    }
}
