//! Figures that others have published come out of the binary.

use pcap_file::pcap::PcapReader;

use crate::support::Scratch;

/// A packet, its size and the frames a second that fill 1Gbps.
const LINE_RATES: [(&str, u64, u64); 5] = [
    ("eth() / ipv4() / udp()", 64, 1_488_095),
    ("eth() / vlan(id = 1) / ipv4() / udp()", 68, 1_420_454),
    ("eth() / vlan(id = 1, tpid = 0x88a8) / vlan(id = 2) / ipv4() / udp()", 72, 1_358_695),
    ("eth() / mpls(label = 16) / mpls(label = 17) / mpls(label = 18) / ipv4() / udp()", 76, 1_302_083),
    ("eth() / ipv4() / udp()", 1518, 81_274),
];

/// Only the largest size is stated: the others have to come from `min_size`.
fn size_of(packet: &str, size: u64) -> String {
    if size == 1518 { "1518B".to_owned() } else { format!("min_size({packet})") }
}

fn with_stream(attributes: &str, send: &str) -> Scratch {
    Scratch::with_spec(&format!(
        "port a {{ speed = 1Gbps }}
         port b {{ speed = 1Gbps }}
         stream s {{ from = a, to = b, rate = 100%, {attributes} }}
         test t {{ send s {send} }}"
    ))
}

fn at_line_rate(packet: &str, size: u64) -> Scratch {
    with_stream(&format!("packet = {packet}, size = {}", size_of(packet, size)), "for 1s")
}

fn for_each_frame(scratch: &Scratch, mut visit: impl FnMut(&[u8])) {
    let capture = scratch.trafspec("export spec.traf --to pcap --port a -o -").exits(0).bytes;
    let mut reader = PcapReader::new(&capture[..]).unwrap();
    while let Some(packet) = reader.next_packet() {
        visit(packet.unwrap().data());
    }
}

#[test]
fn calc_gives_the_line_rates() {
    for (packet, size, rate) in LINE_RATES {
        let calc = format!("calc floor(line_rate(1Gbps, {}))", size_of(packet, size));
        let printed = Scratch::default().trafspec(&calc).exits(0).stdout;
        assert_eq!(printed.trim().replace([',', '_'], ""), format!("{rate}pps"));
    }
}

#[test]
fn plan_gives_the_line_rates() {
    for (packet, size, rate) in LINE_RATES {
        let plan = at_line_rate(packet, size).trafspec("plan spec.traf --json").exits(0).json();
        let stream = &plan["tests"][0]["trials"][0]["traffic"]["s"];
        assert_eq!(stream["pps"].as_f64().unwrap().floor(), rate as f64, "{packet}");
        assert_eq!(stream["frames"], rate, "{packet}");
    }
}

#[test]
fn a_second_of_capture_holds_the_line_rates() {
    for (packet, size, rate) in LINE_RATES {
        let mut frames = 0;
        for_each_frame(&at_line_rate(packet, size), |frame| {
            assert_eq!(frame.len() as u64, size - 4);
            frames += 1;
        });
        assert_eq!(frames, rate, "{packet}");
    }
}

/// The two packet views in the SONiC DASH project's hero test, with IPv4 lengths of 100 and 1,482.
#[test]
fn the_hero_tests_ipv4_checksums_come_out() {
    for (length, checksum) in [(100u16, 0x7885u16), (1482, 0x731f)] {
        let packet = "eth(src = 00:ae:cd:20:00:01, dst = 00:ae:cd:01:cd:26) / ipv4(src = 1.0.0.3, dst = 1.0.0.2) \
                      / udp(src = 50686) / vxlan() / eth() / ipv4() / udp()";
        let scratch = with_stream(&format!("packet = {packet}, size = {}B, count = 1", length + 18), "");
        let mut found = Vec::new();
        for_each_frame(&scratch, |frame| found.push([16, 24].map(|at| u16::from_be_bytes([frame[at], frame[at + 1]]))));
        assert_eq!(found, [[length, checksum]]);
    }
}
