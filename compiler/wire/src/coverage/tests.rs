use proptest::prelude::*;

use super::*;

fn bytes(hex: &str) -> Vec<u8> {
    let digits: Vec<char> = hex.chars().filter(char::is_ascii_hexdigit).collect();
    digits.chunks(2).map(|pair| u8::from_str_radix(&String::from_iter(pair), 16).unwrap()).collect()
}

fn over_ipv4(number: u8, options: &str, message: &str) -> Vec<u8> {
    let options = bytes(options);
    let message = bytes(message);
    let mut ip = bytes("45000000 00004000 40000000 c6120001 c6130001");
    ip[0] += options.len() as u8 / 4;
    ip[3] = (20 + options.len() + message.len()) as u8;
    ip[9] = number;
    [&[0; 12][..], &[8, 0], &ip, &options, &message].concat()
}

fn over_ipv6(number: u8, content: &str) -> Vec<u8> {
    let content = bytes(content);
    [&[0; 12][..], &[0x86, 0xdd, 0x60, 0, 0, 0, 0, content.len() as u8, number, 64], &[1; 16], &[2; 16], &content]
        .concat()
}

/// Returns the source and the destination in the pseudo-header of the frame's last checksum.
fn ends(frame: &[u8]) -> [&[u8]; 2] {
    let pseudo_header = Coverage::all(frame).pop().unwrap().pseudo_header.unwrap();
    [&frame[pseudo_header.source], &frame[pseudo_header.destination]]
}

const UDP: &str = "0001 0002 0008 1234";

#[test]
fn known_messages_have_right_checksums() {
    let sctp = "00010002 00000003 a66cc43a 00030015 00000001 00000000 00000000 6162636465 000000";
    let congestion_notice = format!("c00012b7 00280000 8100ffff 40000001 00000000 {} 1c402090", "00".repeat(16));
    for (number, message) in [(132, sctp), (2, "1600 f9fc ef010101"), (17, &congestion_notice)] {
        let mut frame = over_ipv4(number, "", message);
        let coverage = Coverage::all(&frame).pop().unwrap();
        assert_eq!(coverage.state(&frame), State::Right, "{message}");
        frame[40] ^= u8::from(number == 2);
        *frame.last_mut().unwrap() ^= 2;
        assert_eq!(coverage.state(&frame), State::Wrong, "{message}");
    }
}

#[test]
fn the_pseudo_header_has_the_end_of_the_route() {
    let hops = format!("{} {}", "03".repeat(16), "04".repeat(16));
    for (kind_and_left, destination) in [("0401", 3), ("0400", 2), ("0001", 4), ("0000", 2)] {
        let frame = over_ipv6(43, &format!("1104 {kind_and_left} 01000000 {hops} {UDP}"));
        assert_eq!(ends(&frame), [[1; 16], [destination; 16]]);
    }
    let compressed = over_ipv6(43, &format!("1104 0301 88000000 {hops} {UDP}"));
    assert_eq!(Coverage::all(&compressed)[0].state(&compressed), State::Unknown);
    assert_eq!(ends(&over_ipv4(17, "01 830b04 0a000001 0a000002", UDP))[1], [10, 0, 0, 2]);
    assert_eq!(ends(&over_ipv4(17, "01 830b0c 0a000001 0a000002", UDP))[1], [198, 19, 0, 1]);
}

#[test]
fn the_pseudo_header_has_the_home_address() {
    let frame = over_ipv6(60, &format!("1102 01020000 c910 {} {UDP}", "05".repeat(16)));
    assert_eq!(ends(&frame), [[5; 16], [2; 16]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 600, ..ProptestConfig::default() })]

    #[test]
    fn adjusting_a_right_checksum_keeps_it_right(
        number in prop::sample::select(vec![0, 1, 2, 6, 17, 33, 43, 44, 46, 47, 51, 58, 60, 89, 103, 112, 132, 135, 136]),
        message in prop::collection::vec(prop_oneof![0..5u8, Just(17), Just(0x21), any::<u8>()], 0..70),
        is_ipv6: bool,
        (place, value) in any::<(prop::sample::Index, u8)>(),
    ) {
        let message = crate::bits::hex(&message);
        let mut old = if is_ipv6 { over_ipv6(number, &message) } else { over_ipv4(number, "", &message) };
        for coverage in Coverage::all(&old).iter().rev() {
            let is_written = coverage.write(&mut old);
            let mut new = old.clone();
            *place.get_mut(&mut new) = value;
            let has_same_field = coverage.stored(&new) == coverage.stored(&old);
            coverage.adjust(&old, &mut new);
            if is_written && has_same_field && coverage.algorithm == Algorithm::Internet {
                prop_assert_eq!(coverage.state(&new), State::Right);
            }
        }
    }
}
