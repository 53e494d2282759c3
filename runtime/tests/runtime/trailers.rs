//! ESP, SCTP and RoCEv2, whose frames do not end with their payload or have a CRC.

use trafspec_ir::frames::{FrameBuilder, Sender};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;
use trafspec_runtime::judge::Verdict::{Fail, Pass};
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use crate::support::{
    assert_passes, compile, first_trial, mend_ipv4, route, simulate, spec, through, try_compile, verdicts,
};

const IPV4: &str = "eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1, ecn = 2)";
const CONTENTS: [&str; 6] = [
    "udp(src = 7) / bth(psn = inc(0, count = 99))",
    "udp(src = 7, checksum = 0) / bth()",
    "sctp(src = 7, dst = 9, tsn = inc(1, count = 99))",
    "esp(seq = inc(1, count = 99))",
    "esp() / eth() / ipv6() / udp() / bth()",
    "udp(src = 7) / vxlan() / eth() / ipv4() / sctp()",
];

#[test]
fn frames_of_any_size_are_intact_after_a_router_has_marked_them() {
    let criteria = "s.received == 40 and s.corrupted == 0";
    for content in CONTENTS {
        for attributes in ["", "size = inc(200B, count = 40), payload = random", "size = 201B", "signature = false"] {
            let text = spec(&format!("packet = {IPV4} / {content}, count = 40, {attributes}"), criteria);
            assert_passes(&simulate(&text));
            assert_passes(&through(&text, |_| {}));
            assert_passes(&through(&text, |frames| {
                for frame in frames {
                    frame.bytes[15] |= 3;
                    route(frame);
                    // A router also leaves the padding behind.
                    let len = 14 + usize::from(u16::from_be_bytes([frame.bytes[16], frame.bytes[17]]));
                    frame.bytes.truncate(len.max(60));
                }
            }));
        }
        let text = spec(
            &format!("packet = {IPV4} / {content}, count = 40, size = inc(400B, count = 40), fragment = 200B"),
            criteria,
        );
        assert_passes(&through(&text, |_| {}));
    }
}

#[test]
fn the_lengths_and_sums_of_other_headers_take_in_the_trailers_inside_them() {
    const SHIM: &str = "header shim { len = bits(16, computed = length), sum = bits(16, computed = checksum) }";
    for packet in [
        "eth() / ipv4() / udp(dst = 9) / shim() / ipv4() / esp() / shim()",
        "eth() / pppoe(session = 1) / ipv4() / udp() / bth() / shim()",
        "eth() / snap() / ipv4() / esp()",
        "eth() / ipv6() / srh(segments = [2001:2::1, 2001:2::2]) / udp() / bth()",
        "eth() / pppoe(session = 1) / ipv4() / igmp(group = inc(239.1.1.1, count = 10))",
    ] {
        let text = spec(&format!("packet = {packet}, size = inc(200B, count = 10)"), "s.received == 10");
        assert_passes(&through(&format!("{SHIM}\n{text}"), |_| {}));
    }
}

#[test]
fn damage_to_any_byte_that_a_crc_or_a_trailer_guards_is_noticed() {
    // Each has the first such byte. Routers may set the congestion bits in byte 46, which the ICRC leaves out.
    for (content, first) in [(CONTENTS[1], 26), (CONTENTS[2], 34), (CONTENTS[3], 34)] {
        let text = spec(&format!("packet = {IPV4} / {content}, size = 90B"), "s.received == 10\ns.received == 9");
        for at in (first..86).filter(|at| first != 26 || ![40, 41, 46].contains(at)) {
            let outcome = through(&text, |frames| {
                frames[8].bytes[at] ^= 4;
                mend_ipv4(&mut frames[8].bytes, 14);
            });
            assert_eq!(verdicts(&outcome)[0], Fail, "{content}, byte {at}");
        }
        let cut = through(&text, |frames| frames[8].bytes.truncate(85));
        assert_eq!(verdicts(&cut), [Fail, Pass], "{content}");
    }
}

#[test]
fn the_fields_work_in_arrives_and_in_selectors() {
    for (content, field, header) in [
        ("udp() / bth(qp = cycle([5, 6]))", "bth.qp", "bth(qp = 6)"),
        ("sctp(tsn = cycle([5, 6]))", "sctp.tsn", "sctp(tsn = 6)"),
        ("esp(spi = cycle([5, 6]))", "esp.spi", "esp(spi = 6)"),
    ] {
        let arrives = format!("{IPV4} / {}", content.replace("cycle([5, 6])", "6"));
        let criteria = format!(
            "s.altered == 5 and s.where({header}).altered == 0 and s.arrived({header}).received == 5
             s.each({field}).sent == 5"
        );
        assert_passes(&through(&spec(&format!("packet = {IPV4} / {content}, arrives = {arrives}"), &criteria), |_| {}));
    }
}

#[test]
fn a_frame_that_waited_gets_a_new_time_and_a_new_crc() {
    let trial = first_trial(&compile(&spec(&format!("packet = {IPV4} / {}", CONTENTS[0]), "")));
    let tag = TrialTag::default();
    let mut sender = Sender::new(&trial, PortId(0), tag, None);
    let mut frame = crate::support::first_frame_of(&trial, &mut sender);
    sender.restamp(0, std::iter::once(&mut frame[..]), Nanos(777));
    assert_eq!(frame, FrameBuilder::new(StreamId(0), &trial.streams[0]).frame(0, Stamp::new(tag, 777)));
}

#[test]
fn an_icrc_that_passes_for_a_signature_does_not_hide_the_real_one() {
    let text = spec(&format!("packet = {IPV4} / {}, count = 1", CONTENTS[1]), "s.received == 1");
    // The padding after the packet is made into another trial's signature, as a trailer may be by chance.
    assert_passes(&through(&text, |frames| {
        let mut lookalike = [0; 14];
        Stamp::new(TrialTag::new(999), 5).sign(3, 3, &mut lookalike);
        frames[0].bytes.extend(lookalike);
        assert!(Signature::at_end(&frames[0].bytes).is_some());
    }));
}

#[test]
fn misplaced_headers_are_refused() {
    for (packet, words) in [
        ("eth() / ipv4() / bth()", "needs a UDP header"),
        ("eth() / sctp()", "needs an IP header"),
        ("eth() / ipv4() / sctp() / eth()", "cannot follow `sctp`"),
        ("eth() / ipv4() / esp(), size = 64B", "needs at least 74B"),
    ] {
        let said = format!("{:?}", try_compile(&spec(&format!("packet = {packet}"), "")).diagnostics);
        assert!(said.contains(words), "{packet}: {said}");
    }
}
