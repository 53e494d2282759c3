//! Options, extension headers and tunnels are received when whole, and noticed when a device changes or breaks them.

use trafspec_ir::program::{Program, Test};
use trafspec_runtime::judge::Verdict::{self, Fail, Pass};
use trafspec_wire::coverage::Coverage;

use crate::faulty_devices::run_and_verify;
use crate::support::*;

const SHIM: &str =
    "header shim { id = bits(16), total = bits(16, computed = length), sum = bits(16, computed = checksum) }\n";
const SEGMENTS: &str = "segments = [2001:2::a, inc(2001:2::b:0, count = 5)]";
const SYN_OPTIONS: &str = "options = [mss(1460), sack_ok, timestamps(inc(1, count = 9), 0), window_scale(7)]";

type Change<'a> = &'a dyn Fn(&mut Vec<u8>);

/// Changes the last two of ten frames, so that the analyser's quick check is in use when they come.
#[track_caller]
fn assert_holds(attributes: &str, criterion: &str, change: Change<'_>) {
    let text = format!("{SHIM}{}", spec(&format!("size = 200B, {attributes}"), criterion));
    let device = |frames: &mut Vec<Frame>| frames[8..].iter_mut().for_each(|frame| change(&mut frame.bytes));
    for outcome in run_and_verify(&text, device) {
        assert_eq!(verdicts(&outcome), [Pass], "{text}\n{:#?}", outcome.checks);
    }
}

pub fn mend(bytes: &mut [u8]) {
    for coverage in Coverage::all(bytes).iter().rev() {
        coverage.write(bytes);
    }
}

/// Returns a change that writes these bytes at `at`, and makes the standard checksums right.
fn set(at: usize, new: &[u8]) -> impl Fn(&mut Vec<u8>) {
    move |bytes| {
        bytes[at..][..new.len()].copy_from_slice(new);
        mend(bytes);
    }
}

fn add_to_word(bytes: &mut [u8], at: usize, change: i16) {
    let word = u16::from_be_bytes([bytes[at], bytes[at + 1]]).wrapping_add_signed(change);
    bytes[at..at + 2].copy_from_slice(&word.to_be_bytes());
}

#[test]
fn every_header_arrives_intact_whatever_varies() {
    let count = "inc(1, count = 7)";
    for stack in [
        format!("ipv4(options = [router_alert({count}), raw(\"9e 03 01\")]) / udp()"),
        format!("ipv4() / tcp({SYN_OPTIONS})"),
        format!(
            "ipv6() / hop_by_hop(router_alert = {count}) / dest_options() / ipv6_fragment(id = {count}) / icmpv6(type = 128)"
        ),
        format!("ipv6() / ipv6_fragment(id = {count}, mf = cycle([0, 1])) / udp()"),
        format!("ipv6() / ipv6_fragment(id = {count}, offset = {count})"),
        format!("ipv6() / srh({SEGMENTS}) / tcp()"),
        "ipv6() / srh(segments = [2001:2::a, 2001:2::b], left = cycle([1, 0])) / udp()".to_owned(),
        format!("ipv6() / srh({SEGMENTS}) / eth() / ipv6() / udp()"),
        format!("pppoe(session = {count}) / ipv4(id = {count}) / udp()"),
        format!("pppoe(session = {count})"),
        format!("vlan() / snap() / ipv6(flow_label = {count}) / udp()"),
        format!("snap(oui = 12, type = 0x2000) / shim(id = {count})"),
        format!("mpls() / control_word(seq = {count}) / eth() / ipv4(id = {count}) / udp()"),
        format!("ipv4() / udp() / vxlan_gpe(vni = {count}) / eth() / snap() / ipv4(id = {count}) / udp()"),
        format!("ipv4() / udp() / gtpu(qfi = {count}) / ipv4(id = {count}) / udp()"),
        format!("ipv4() / gre(seq = {count}, checksum = good) / ipv6(flow_label = {count}) / tcp()"),
        format!("ipv4() / udp() / shim(id = {count}) / raw(\"01\") / shim()"),
    ] {
        let packet = format!("packet = eth() / {stack}");
        let intact = "s.received == 10 and s.corrupted == 0";
        assert_holds(&format!("{packet}, arrives = eth() / {stack}"), &format!("{intact} and s.altered == 0"), &|_| {});
        for attributes in ["size = inc(200B, count = 9), payload = random", "size = 201B, signature = false"] {
            let text = format!("{SHIM}{}", spec(&format!("{packet}, {attributes}"), "s.received == 10"));
            let outcome = through(&text, |_| {});
            assert_eq!(verdicts(&outcome), [Pass], "{text}\n{:#?}", outcome.checks);
        }
    }
}

#[test]
fn arrives_notices_a_change_to_any_new_field() {
    let tcp = format!("ipv4() / tcp({SYN_OPTIONS})");
    let srh = format!("ipv6() / srh({SEGMENTS}, left = 1, tag = 1) / udp()");
    let cases: [(&str, usize, &[u8]); 15] = [
        (&tcp, 56, &[5, 0x78]),
        (&tcp, 58, &[1, 1]),
        (&tcp, 65, &[99]),
        ("ipv4() / tcp(options = [raw(\"02 04 05 b4\")])", 57, &[0]),
        ("ipv4(options = [router_alert]) / udp()", 37, &[1]),
        ("ipv4(options = [router_alert]) / udp()", 34, &[1, 1, 1, 1]),
        ("ipv6() / hop_by_hop(options = [router_alert]) / udp()", 56, &[1, 4, 0, 0, 0, 0]),
        ("ipv6() / ipv6_fragment(id = 5) / udp()", 61, &[6]),
        (&srh, 57, &[0]),
        (&srh, 93, &[0]),
        ("pppoe(session = 1) / ipv4() / udp()", 17, &[2]),
        ("mpls() / control_word(seq = inc(1, count = 99)) / eth() / ipv4() / udp()", 21, &[0]),
        ("ipv4() / udp() / vxlan_gpe(vni = 1) / ipv4() / udp()", 48, &[2]),
        ("ipv4() / udp() / gtpu(qfi = 9) / ipv4() / udp()", 56, &[8]),
        ("ipv4() / gre(checksum = good, seq = 5) / ipv4() / udp()", 45, &[6]),
    ];
    for (stack, at, new) in cases {
        let attributes = format!("packet = eth() / {stack}, arrives = eth() / {stack}");
        assert_holds(&attributes, "s.altered == 2 and s.lost == 0", &set(at, new));
    }
}

#[test]
fn arrives_counts_extension_headers_and_segments() {
    // This is what a node does that pops the segment routing header at the last segment but one.
    let pop = |bytes: &mut Vec<u8>| {
        bytes[20] = bytes[54];
        bytes.copy_within(62..78, 38);
        bytes.drain(54..94);
        add_to_word(bytes, 18, -40);
    };
    let packet = format!("packet = eth() / ipv6() / srh({SEGMENTS}) / udp()");
    for (arrives, altered) in [("srh() / udp()", 2), ("udp()", 8), ("srh(segments = [2001:2::a]) / udp()", 10)] {
        let attributes = format!("{packet}, arrives = eth() / ipv6() / {arrives}");
        assert_holds(&attributes, &format!("s.altered == {altered} and s.lost == 0"), &pop);
    }
    let pseudowire = "packet = eth() / mpls(label = 16) / control_word() / eth() / ipv4() / udp()";
    let attributes = format!("{pseudowire}, arrives = eth() / mpls() / eth() / ipv4() / udp()");
    assert_holds(&attributes, "s.altered == 8 and s.lost == 0", &|bytes| drop(bytes.drain(18..22)));
}

#[test]
fn a_segment_routing_header_in_arrives_implies_the_destination() {
    let packet = format!("packet = eth() / ipv6() / srh({SEGMENTS}) / ipv4() / udp()");
    let with_destination = |dst: &str| format!("{packet}, arrives = eth() / ipv6({dst}) / srh() / ipv4() / udp()");
    let count_down = |bytes: &mut Vec<u8>| bytes[57] = 0;
    assert_holds(&with_destination(""), "s.altered == 2", &count_down);
    assert_holds(&with_destination("dst = 2001:2::a"), "s.altered == 0", &count_down);
    assert_holds(&with_destination(""), "s.altered == 0", &|bytes| {
        count_down(bytes);
        bytes.copy_within(62..78, 38);
    });
}

#[test]
fn a_frame_with_a_broken_header_is_corrupted() {
    let srh = format!("ipv6() / srh({SEGMENTS}) / udp()");
    let tunnel = format!("ipv6() / srh({SEGMENTS}) / ipv4() / udp()");
    // Each byte is turned over, and no checksum is mended.
    for (stack, at) in [
        ("ipv4(options = [router_alert]) / udp()", 37),
        ("ipv4() / tcp(mss = 1460)", 57),
        (&srh, 77),
        (&srh, 54),
        (&tunnel, 20),
        (&tunnel, 54),
        (&tunnel, 55),
        ("ipv6() / ipv6_fragment() / udp()", 57),
        ("ipv6() / hop_by_hop()", 54),
        ("pppoe() / ipv4() / udp()", 15),
        ("pppoe() / ipv4() / udp()", 19),
        ("pppoe() / ipv4() / udp()", 21),
        ("pppoe()", 21),
        ("snap() / ipv4() / udp()", 13),
        ("snap() / ipv4() / udp()", 14),
        ("snap() / ipv4() / udp()", 19),
        ("snap() / ipv4() / udp()", 21),
        ("mpls() / control_word() / eth() / ipv4() / udp()", 18),
        ("ipv4() / udp(checksum = 0) / vxlan_gpe() / eth() / ipv4() / udp()", 45),
        ("ipv4() / gre(checksum = good, seq = 5) / ipv4() / udp()", 45),
        ("shim()", 15),
        ("shim(sum = 0)", 17),
    ] {
        assert_holds(&format!("packet = eth() / {stack}"), "s.corrupted == 2 and s.lost == 2", &|bytes| {
            bytes[at] ^= 0xff
        });
    }
}

#[test]
fn a_malformed_option_or_length_is_corrupted_though_every_checksum_is_right() {
    let srh = format!("ipv6() / srh({SEGMENTS}) / ipv4() / udp()");
    let cases: [(&str, usize, &[u8]); 18] = [
        ("ipv4() / udp() / gtpu(qfi = 9) / ipv4() / udp()", 54, &[0]),
        ("ipv4() / udp(dst = 2152) / gtpu(qfi = 9) / ipv4() / udp()", 54, &[0]),
        ("ipv4() / udp() / gtpu(qfi = 9) / ipv4() / udp()", 54, &[99]),
        (&srh, 57, &[3]),
        (&srh, 58, &[2]),
        (&srh, 57, &[2, 0]),
        ("ipv6(dst = ::2) / srh(segments = [::1], left = 3) / ipv4() / udp()", 57, &[4]),
        ("ipv4() / udp() / bth()", 43, &[0x10]),
        ("ipv4() / sctp()", 48, &[0, 0]),
        ("ipv4() / sctp()", 48, &[0x80]),
        ("ipv6() / hop_by_hop(options = [router_alert]) / udp()", 57, &[5]),
        ("ipv6() / dest_options() / udp()", 57, &[3, 0, 0, 0, 9]),
        ("ipv4() / tcp(mss = 1460)", 55, &[0]),
        ("ipv4() / tcp(mss = 1460)", 55, &[1]),
        ("ipv4() / tcp(mss = 1460)", 55, &[5]),
        ("ipv4() / tcp(options = [raw(\"02 00\")])", 55, &[9]),
        ("ipv4(options = [router_alert]) / udp()", 35, &[0]),
        ("ipv4(options = [router_alert]) / udp()", 35, &[8]),
    ];
    for (stack, at, new) in cases {
        assert_holds(&format!("packet = eth() / {stack}"), "s.corrupted == 2 and s.received == 8", &set(at, new));
    }
    // A reduced header has as many segments left as it lists.
    assert_holds(&format!("packet = eth() / {srh}"), "s.received == 10", &set(57, &[2]));
}

#[test]
fn a_header_that_is_sent_malformed_is_received() {
    for stack in [
        "ipv4(options = [raw(\"94 00\")]) / tcp(options = [mss(inc(1, count = 7)), raw(\"08 0a\")])",
        "ipv6() / hop_by_hop(options = [raw(\"05 28\")]) / udp()",
        "ipv6(dst = ::2) / srh(segments = [::1], left = inc(1, count = 3)) / ipv4() / udp()",
        "ipv6() / srh(segments = [::1, ::2], last_entry = 9) / ipv4() / udp()",
        "ipv6() / srh(segments = [::1, ::2, ::3], last_entry = 0) / ipv4() / udp()",
        "ipv4() / sctp(length = cycle([0, 999]))",
    ] {
        assert_holds(&format!("packet = eth() / {stack}"), "s.received == 10", &|_| {});
    }
}

#[test]
fn a_good_checksum_in_arrives_must_be_there_and_right() {
    let udp =
        |sent: &str| format!("packet = eth() / ipv4() / udp({sent}), arrives = eth() / ipv4() / udp(checksum = good)");
    assert_holds(&udp(""), "s.corrupted == 2", &|bytes| bytes[40..42].fill(0));
    assert_holds(&udp("checksum = bad"), "s.corrupted == 8", &|bytes| mend(bytes));
    let gre = "packet = eth() / ipv4() / gre() / ipv4(), arrives = eth() / ipv4() / gre(checksum = good) / ipv4()";
    assert_holds(gre, "s.altered == 10", &|_| {});
}

#[test]
fn patterns_match_options_and_segments_exactly_and_skip_extension_headers() {
    let packet = format!("packet = eth() / ipv6() / hop_by_hop() / srh({SEGMENTS}) / tcp({SYN_OPTIONS})");
    for (pattern, frames) in [
        ("ipv6() / tcp()", 10),
        ("hop_by_hop() / tcp(mss = [1400, 1460])", 10),
        ("ipv6() / srh(segments = [2001:2::a, 2001:2::b:1]) / tcp()", 2),
        ("srh(left = 1, segments = [2001:2::/64, 2001:2::/64])", 10),
        ("tcp(options = [mss(1460), sack_ok, timestamps(1..3, 0), window_scale(7)])", 4),
    ] {
        let criterion = format!("s.where({pattern}).sent == {frames} and s.arrived({pattern}).received == {frames}");
        assert_holds(&packet, &criterion, &|_| {});
    }
    for pattern in [
        "srh() / hop_by_hop()",
        "ipv6() / dest_options()",
        "srh(segments = [2001:2::a])",
        "tcp(options = [mss(1460)])",
        "tcp(options = [])",
        "tcp(options = [raw(\"02 04 05 00\"), sack_ok, timestamps(1, 0), window_scale(7)])",
        "tcp(options = [mss(1460), sack_ok, timestamps(1, 0), nop, window_scale(7)])",
    ] {
        assert_holds(&packet, &format!("s.arrived({pattern}).received == 0"), &|_| {});
        assert!(try_compile(&spec(&packet, &format!("s.where({pattern}).lost == 0"))).program.is_none(), "{pattern}");
    }
    assert_holds(&packet, "s.each(srh.segment1).received == 2 and s.distinct(tcp.ts_value) == 9", &|_| {});
    let pseudowire =
        "packet = eth() / mpls() / control_word(seq = inc(1, count = 4)) / eth() / ipv4(dscp = ef) / udp()";
    assert_holds(
        pseudowire,
        "s.distinct(control_word.seq) == 4 and s.arrived(ipv4(dscp = ef)).received == 10",
        &|_| {},
    );
}

#[test]
fn a_step_has_its_own_options_and_a_clamped_mss_is_seen() {
    for ip in ["ipv4()", "ipv6() / dest_options()"] {
        let text = format!(
            "{PORTS}flow web {{ from = a, to = b, rate = 100cps, count = 10
               packet = eth() / {ip} / tcp(src = inc(1024, count = 10), options = [timestamps(5, 6)])
               steps = [client(syn, {SYN_OPTIONS}), server(syn, ack, options = []), client(ack, size = 200B), teardown] }}
             test t {{ send web
               expect web.completed == 10 and web.corrupted == 0
               expect web.step(2).arrived(tcp(options = [])).received == 10
               expect web.step(3).arrived(tcp(options = [timestamps(5, 6)])).received == 10
               expect web.step(1).arrived(tcp(mss = 1400)).received == 10 }}"
        );
        assert_eq!(compile(&text).least_format(), 2);
        assert_eq!(verdicts(&through(&text, |_| {})), [Pass, Pass, Pass, Fail]);
        let options = if ip == "ipv4()" { 54 } else { 82 };
        let clamp = |frames: &mut Vec<Frame>| {
            let syns = frames.iter_mut().filter(|frame| frame.bytes[options - 7] == 2);
            syns.for_each(|frame| set(options + 2, &1400u16.to_be_bytes())(&mut frame.bytes));
        };
        assert_passes(&through(&text, clamp));
        let reflected = text.replace("count = 10\n", "count = 10, reply = reflect\n");
        assert_eq!(verdicts(&simulate(&reflected))[0], Pass);
    }
}

#[test]
fn only_new_headers_and_arguments_need_format_2() {
    let format_of = |stack: &str| {
        compile(&format!("{SHIM}{}", spec(&format!("packet = eth() / {stack}"), "s.lost == 0"))).least_format()
    };
    assert_eq!(format_of("ipv4() / gre(key = 1)"), 1);
    for stack in
        ["ipv4() / gre(seq = 1)", "ipv4() / gre(checksum = good)", "ipv4(options = [nop])", "pppoe()", "shim()"]
    {
        assert_eq!(format_of(stack), 2, "{stack}");
    }
}

#[test]
fn headers_that_cannot_be_sent_are_refused_with_the_cause() {
    for (attributes, words) in [
        ("packet = eth() / ipv4(options = [mss(1)])", "`mss` is not an option of `ipv4`"),
        ("packet = eth() / ipv4() / tcp(options = [mss(1), mss(2)])", "no receiver would read"),
        ("packet = eth() / ipv4() / tcp(options = [mss(65536)])", "does not fit"),
        (&format!("packet = eth() / ipv4(options = [raw(\"{}\")])", "01".repeat(41)), "holds 40B"),
        (&format!("packet = eth() / ipv6() / hop_by_hop(options = [raw(\"{}\")])", "00".repeat(2047)), "holds 2046B"),
        ("packet = eth() / ipv4() / hop_by_hop()", "needs an IPv6 header"),
        ("packet = eth() / ipv6() / srh()", "needs its `segments`"),
        ("packet = eth() / ipv6() / srh(segments = [])", "1 to 32 segments"),
        ("packet = eth() / ipv6() / srh(segments = [::1], left = 1)", "active segment"),
        ("packet = eth() / ipv6(dst = ::2) / srh(segments = [::1], left = cycle([0, 1])) / udp()", "in some frames"),
        ("packet = eth() / snap(), size = 1519B", "too long for `snap`"),
        ("packet = eth() / ipv4() / snap()", "must follow `eth`"),
        ("packet = eth() / control_word()", "must follow a label"),
    ] {
        let said = format!("{:?}", try_compile(&spec(attributes, "s.lost == 0")).diagnostics);
        assert!(said.contains(words), "{attributes}: {said}");
    }
    for (fields, words) in [
        ("a = bits(8, computed = length)", "has 16 bits"),
        ("a = bits(8), b = bits(16, computed = checksum)", "multiple of 16 bits"),
        ("a = bits(16, computed = length), b = bits(16, computed = length)", "only one"),
        ("a = bits(16, computed = crc)", "`length` or `checksum`"),
        ("a = bits(16, computed = length, default = 1)", "no default"),
    ] {
        let said = format!("{:?}", try_compile(&format!("header h {{ {fields} }}")).diagnostics);
        assert!(said.contains(words), "{fields}: {said}");
    }
    compile(&format!(
        "let length = 5\nlet mss(x) = x\nlet nop = 1\n{SHIM}{}",
        spec("count = mss(length) + nop", "s.lost == 0")
    ));
}

/// Runs each test of a shipped spec, with a device that gives a frame's new bytes or drops it.
fn verdicts_of_tests(program: &Program, device: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Vec<Verdict> {
    verdicts_through(program, |frames| {
        frames.retain_mut(|frame| device(&frame.bytes).map(|bytes| frame.bytes = bytes).is_some());
    })
}

fn verdicts_through(program: &Program, forward: impl Fn(&mut Vec<Frame>)) -> Vec<Verdict> {
    let run = |test: &Test| {
        let program = Program { tests: vec![test.clone()], ..program.clone() };
        run_on(&program, &mut FakeDevice::new(&program, &forward)).verdict()
    };
    program.tests.iter().map(run).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    OneQosFlow,
    MixesUpSessions,
    TakesAnyTunnel,
    LosesASession,
    WrongNextHop,
    NoTtlLeft,
}

/// This is a UPF with 10 sessions, written without the product's dissector.
fn upf(frame: &[u8], fault: Fault) -> Option<Vec<u8>> {
    let word = |at: usize| u32::from_be_bytes(*frame[at..].first_chunk().unwrap());
    if frame[36..38] == 2152u16.to_be_bytes() {
        let sessions = if fault == Fault::LosesASession { 9 } else { 10 };
        let is_known = word(46) - 0x1_0000 < sessions || fault == Fault::TakesAnyTunnel;
        return is_known.then(|| [&frame[..14], &frame[58..]].concat());
    }
    let session = (word(30) - 0xc613_0001) ^ u32::from(fault == Fault::MixesUpSessions);
    let qfi = if frame[29] == 3 && fault != Fault::OneQosFlow { 1 } else { 9 };
    let length = frame.len() as u16 - 14 + 8;
    let gtpu =
        [&[0x34, 0xff][..], &length.to_be_bytes(), &(0x2_0000 + session).to_be_bytes(), &[0, 0, 0, 0x85, 1, 0, qfi, 0]];
    let mut bytes = wrap(&frame[14..], 2152, &gtpu.concat());
    if fault != Fault::WrongNextHop {
        bytes[..6].copy_from_slice(&[2, 0, 0, 0, 0, 1]);
    }
    if fault == Fault::NoTtlLeft {
        bytes[22] = 0;
    }
    bytes[26..34].copy_from_slice(&[198, 18, 0, 1, 198, 18, 0, 2]);
    mend_ipv4(&mut bytes, 14);
    Some(bytes)
}

#[test]
fn the_5g_user_plane_fails_each_broken_upf_and_passes_a_sound_one() {
    let text =
        include_str!("../../../specs/5g-user-plane.traf").replace("= 10s", "= 100ms").replace("= 1000\n", "= 10\n");
    let program = compile(&text.replace("= 1Gbps", "= 100Mbps"));
    for (fault, expected) in [
        (Fault::None, [Pass, Pass, Pass]),
        (Fault::OneQosFlow, [Pass, Fail, Pass]),
        (Fault::MixesUpSessions, [Pass, Fail, Pass]),
        (Fault::WrongNextHop, [Pass, Fail, Pass]),
        (Fault::NoTtlLeft, [Pass, Fail, Pass]),
        (Fault::TakesAnyTunnel, [Pass, Pass, Fail]),
        (Fault::LosesASession, [Fail, Fail, Fail]),
    ] {
        assert_eq!(verdicts_of_tests(&program, |frame| upf(frame, fault)), expected);
    }
    let copies = |frames: &mut Vec<Frame>| {
        frames.retain_mut(|frame| upf(&frame.bytes, Fault::None).map(|bytes| frame.bytes = bytes).is_some());
        double(frames);
    };
    assert_eq!(verdicts_through(&program, copies), [Fail, Fail, Fail]);
}

#[test]
fn srv6_fails_a_device_that_knows_no_srv6() {
    let program = compile(&include_str!("../../../specs/srv6.traf").replace("= 1s", "= 20ms"));
    assert_eq!(verdicts_of_tests(&program, |frame| Some(frame.to_vec())), [Pass, Fail, Fail]);
    let ipv4_only = |frame: &[u8]| (frame[12] == 8).then(|| frame.to_vec());
    assert_eq!(verdicts_of_tests(&program, ipv4_only), [Fail, Fail, Fail]);
}

pub fn double(frames: &mut Vec<Frame>) {
    *frames = frames.iter().flat_map(|frame| [frame.clone(), frame.clone()]).collect();
}

#[test]
fn roce_fails_a_device_that_copies_frames_or_rewrites_their_transport_header() {
    let text = include_str!("../../../specs/roce.traf").replace("= 1Gbps", "= 20Mbps").replace("= 1s", "= 50ms");
    let program = compile(&text);
    let verdicts_with = |fault: &dyn Fn(&mut Vec<Frame>)| {
        verdicts_through(&program, |frames| {
            // Only the incast has frames from port c, whose address is 198.18.2.2.
            if frames.iter().any(|frame| frame.bytes[28] == 2) {
                for frame in frames.iter_mut().filter(|frame| frame.bytes[15] & 3 == 2) {
                    frame.bytes[15] |= 3;
                    mend(&mut frame.bytes);
                }
            }
            fault(frames);
        })
    };
    assert_eq!(verdicts_with(&|_| {}), [Pass, Pass]);
    assert_eq!(verdicts_with(&double), [Fail, Fail]);
    // These bytes are the TTL, and the last of the next hop's MAC.
    for at in [22, 5] {
        let clear = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| set(at, &[0])(&mut frame.bytes));
        assert_eq!(verdicts_with(&clear), [Pass, Fail], "byte {at}");
    }
    // These bytes are in the opcode, the partition key, the queue pair and the sequence number.
    for at in [42, 44, 47, 51] {
        let rewrite = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|frame| set(at, &[7])(&mut frame.bytes));
        assert_eq!(verdicts_with(&rewrite), [Fail, Fail], "byte {at}");
    }
}
