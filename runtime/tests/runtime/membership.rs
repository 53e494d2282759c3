//! IGMP and MLD, as they are sent and as they arrive.

use trafspec_runtime::judge::Verdict::Fail;

use crate::support::{assert_passes, compile, first_trial, frames, simulate, spec, through, try_compile, verdicts};

const MESSAGES: [(&str, &str); 7] = [
    ("ipv4()", "igmp(type = report, group = inc(239.1.1.1, count = 10))"),
    ("ipv4()", "igmp(type = leave, version = 3, group = inc(239.1.1.1, count = 10), source = 198.18.0.9)"),
    ("ipv4()", "igmp(type = query, version = 3, group = inc(239.1.1.1, count = 10))"),
    ("ipv4()", "igmp(type = query, group = inc(239.1.1.1, count = 10))"),
    ("ipv6()", "mld(type = leave, group = inc(ff0e::1, count = 10))"),
    ("ipv6()", "mld(type = report, version = 2, group = inc(ff0e::1, count = 10))"),
    ("ipv6()", "mld(type = query, version = 2, group = inc(ff0e::1, count = 10), source = 2001:2::9)"),
];

#[test]
fn messages_match_the_published_vectors() {
    for (arguments, message) in [
        ("", &[0x16, 0, 0xf9, 0xfc, 239, 1, 1, 1][..]),
        ("version = 3", &[0x22, 0, 0xe9, 0xfb, 0, 0, 0, 1, 4, 0, 0, 0, 239, 1, 1, 1]),
    ] {
        let text = spec(&format!("packet = eth() / ipv4() / igmp(group = 239.1.1.1, {arguments})"), "");
        let frame = &frames(&first_trial(&compile(&text)))[0].bytes;
        assert_eq!(frame[34..38], [0x94, 4, 0, 0]);
        assert_eq!(frame[38..], [message, &vec![0; 22 - message.len()]].concat());
    }
}

#[test]
fn messages_arrive_intact_and_their_fields_can_be_asked_for() {
    for (ip, message) in MESSAGES {
        let name = &message[..message.find('(').unwrap()];
        let fourth = message.replace("inc(", "3 + ").replace(", count = 10)", "");
        let criteria = format!(
            "s.received == 10 and s.corrupted == 0 and s.distinct({name}.group) == 10
             s.where({fourth}).sent == 1 and s.arrived({fourth}).received == 1"
        );
        for size in ["", "size = inc(140B, count = 10)"] {
            let text = spec(&format!("packet = eth() / {ip} / {message}, {size}"), &criteria);
            assert_passes(&simulate(&text));
            assert_passes(&through(&text, |frames| frames.iter_mut().for_each(|frame| frame.bytes.extend([0; 3]))));
        }
        let attributes = format!("packet = eth() / {ip} / {message}, arrives = eth() / {ip} / {fourth}");
        assert_passes(&through(&spec(&attributes, "s.altered == 9"), |_| {}));
    }
}

#[test]
fn a_message_with_a_changed_group_is_not_received() {
    let text = spec(&format!("packet = eth() / ipv4() / {}", MESSAGES[0].1), "s.lost == 0");
    assert_eq!(verdicts(&through(&text, |frames| frames[3].bytes[43] ^= 1)), [Fail]);
}

#[test]
fn messages_that_make_no_sense_are_refused() {
    for (content, words) in [
        ("ipv4() / igmp(type = report)", "needs a `group`"),
        ("ipv6() / igmp(group = 239.1.1.1)", "needs an IPv4 header"),
        ("ipv4() / igmp(type = leave, version = 1, group = 239.1.1.1)", "has no `leave`"),
        ("ipv4() / igmp(group = 239.1.1.1, source = 198.18.0.9)", "has no `source`"),
        ("ipv4() / igmp(type = cycle([0x16, 0x17]), group = 239.1.1.1)", "no one destination"),
        ("ipv6() / mld(type = query, version = 3)", "`version`"),
        ("ipv6() / mld(type = query), signature = true", "no room for a signature"),
    ] {
        let said = format!("{:?}", try_compile(&spec(&format!("packet = eth() / {content}"), "")).diagnostics);
        assert!(said.contains(words), "{content}: {said}");
    }
}

#[test]
fn a_report_for_a_random_group_goes_to_that_group() {
    let packet = "eth() / ipv4() / igmp(group = random(239.0.0.0, 239.0.255.255))";
    let text =
        spec(&format!("packet = {packet}, arrives = {packet}"), "s.altered == 0 and s.distinct(igmp.group) == 10");
    assert_passes(&through(&text, |frames| {
        for frame in frames {
            assert_eq!(frame.bytes[30..34], frame.bytes[42..46]);
            assert_eq!(frame.bytes[4..6], frame.bytes[44..46]);
        }
    }));
}
