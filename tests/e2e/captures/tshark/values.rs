//! Each field lies where tshark looks for it, and each generator follows its formula.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Frame, dissect_streams};
use crate::support::require;

/// A packet, and tshark's `field=values` for it.
const FIELDS: &[(&str, &str)] = &[
    (
        "/ vlan(id = 4001, pcp = 5, dei = 1) / mpls(label = 1000001, tc = 3, ttl = 9) / mpls(label = 17) / ipv4()",
        "vlan.id=4001 vlan.priority=5 vlan.dei=1 mpls.label=1000001,17 mpls.exp=3,0 mpls.bottom=0,1 mpls.ttl=9,64",
    ),
    (
        "/ ipv4(src = 198.18.1.2, dst = 198.19.3.4, dscp = af21, ecn = 2, id = 0x1234, df = true, ttl = 7) / udp()",
        "ip.src=198.18.1.2 ip.dst=198.19.3.4 ip.dsfield.dscp=18 ip.dsfield.ecn=2 ip.id=0x1234 ip.flags.df=1 \
         ip.flags.mf=0 ip.ttl=7 ip.proto=17 eth.dst=02:00:00:00:00:02",
    ),
    (
        "/ ipv4(dst = 239.129.2.3, mf = true, proto = 99)",
        "ip.flags.mf=1 ip.ttl=64 ip.proto=99 eth.dst=01:00:5e:01:02:03",
    ),
    (
        "/ ipv6(src = 2001:2::1, dst = ff02::1:2, dscp = ef, ecn = 1, flow_label = 0xabcde, hop_limit = 3) / udp()",
        "ipv6.src=2001:2::1 ipv6.dst=ff02::1:2 ipv6.tclass.dscp=46 ipv6.tclass.ecn=1 ipv6.flow=0x0abcde ipv6.hlim=3 \
         eth.dst=33:33:00:01:00:02",
    ),
    (
        "/ ipv4() / tcp(src = 61001, dst = 61002, seq = 4000000000, ack = 5, flags = [syn, ack])",
        "tcp.srcport=61001 tcp.dstport=61002 tcp.seq_raw=4000000000 tcp.ack_raw=5 tcp.flags=0x0012 \
         tcp.window_size_value=65535",
    ),
    (
        "/ ipv4(checksum = 0xbeef) / udp(src = 61001, dst = 61002, length = 9, checksum = 0)",
        "ip.checksum=0xbeef udp.srcport=61001 udp.dstport=61002 udp.length=9 udp.checksum=0x0000",
    ),
    ("/ ipv4() / icmp(type = 8, code = 1, id = 258, seq = 772)", "icmp.type=8 icmp.code=1 icmp.ident=258 icmp.seq=772"),
    (
        "/ ipv6() / icmpv6(type = 129, id = 258, seq = 772)",
        "icmpv6.type=129 icmpv6.echo.identifier=0x0102 icmpv6.echo.sequence_number=772",
    ),
    (
        "/ arp(op = 2, sender_mac = 02:00:00:00:0a:0b, sender_ip = 198.18.0.1, \
               target_mac = 0200.0000.0c0d, target_ip = 198.18.0.2)",
        "arp.opcode=2 arp.src.hw_mac=02:00:00:00:0a:0b arp.src.proto_ipv4=198.18.0.1 \
         arp.dst.hw_mac=02:00:00:00:0c:0d arp.dst.proto_ipv4=198.18.0.2",
    ),
    (
        "/ ipv4() / udp() / vxlan(vni = 11259375) / eth() / ipv6() / tcp(), size = 256B",
        "udp.dstport=4789 vxlan.vni=11259375 ipv6.plen=148",
    ),
    ("/ ipv4() / udp() / geneve(vni = 0xabcdef) / ipv4()", "udp.dstport=6081 geneve.vni=0xabcdef"),
    ("/ ipv4() / gre(key = 0x89abcdef) / ipv4()", "gre.key=0x89abcdef"),
    ("/ ipv4() / udp() / gtpu(teid = 0x89abcdef) / ipv4()", "udp.dstport=2152 gtp.teid=0x89abcdef"),
    ("/ pause(quanta = 513)", "macc.opcode=0x0001 macc.pause_time=513 frame.len=60"),
    (
        "/ pfc(quanta = [1, 0, 0, 515, 0, 0, 0, 7]), size = 64B",
        "macc.cbfc.enbv=0x0089 macc.cbfc.pause_time.c3=515 macc.cbfc.pause_time.c7=7 frame.len=60",
    ),
    ("/ probe(id = 0x0203) / raw(\"aa bb\"), signature = false, payload = \"c0 ff ee\"", "eth.type=0x88b5"),
];

#[test]
fn every_field_is_read_as_it_was_written() {
    if !require("tshark") {
        return;
    }
    let pairs = |text: &'static str| text.split(' ').map(|pair| pair.split_once('=').unwrap());
    let names: BTreeSet<_> =
        FIELDS.iter().flat_map(|case| pairs(case.1)).map(|pair| pair.0).chain(["data.data"]).collect();
    let streams: Vec<_> = FIELDS.iter().map(|case| case.0.to_owned()).collect();
    let frames = dissect_streams(&streams, 1, &Vec::from_iter(names));
    for ((packet, expected), frames) in FIELDS.iter().zip(&frames) {
        for (field, values) in pairs(expected) {
            assert_eq!(frames[0].all(field).join(","), values, "{field} of {packet}");
        }
    }
    assert_eq!(frames.last().unwrap()[0].outer("data.data"), format!("010203aabb{}c0ff", "c0ffee".repeat(13)));
}

fn column(frames: &[Frame], field: &str) -> Vec<u64> {
    frames.iter().map(|frame| frame.number(field)).collect()
}

fn occurrences(values: &[u64], wanted: u64) -> usize {
    values.iter().filter(|&&value| value == wanted).count()
}

#[test]
fn generators_follow_their_formulas() {
    if !require("tshark") {
        return;
    }
    const FRAMES: u64 = 600;
    let streams = [
        "/ vlan(id = cycle([7, 4094, 1], every = 4)) \
         / ipv4(src = inc(198.18.255.200, count = 100, step = 3, every = 2), \
                dst = dec(198.19.9.1, count = 7, step = 0.0.1.0), id = dec(65535, count = 250, step = 257)) \
         / ipv6(src = inc(2001:2::ffff:ffff:ffff:ff00, count = 500)) \
         / udp(src = inc(61000, count = 3, every = 200), dst = 61000), size = inc(105B, count = 50, step = 3B)",
        "/ ipv4(id = random(10, 19, seed = 1), ttl = random(10, 19)) / ipv4(id = random(10, 19, seed = 1)), \
         size = random(100B, 201B)",
        "/ ipv4(id = mix([1, 2, 3], [3, 2, 1])), size = imix",
        "/ ipv4(id = inc(0, count = 20), ttl = inc(1, count = 15, every = 20)), order = shuffled",
        "/ ipv4(), size = 400B, payload = incrementing",
        "/ ipv4(), size = 400B",
        "/ ipv4(), size = 400B, payload = random",
    ];
    let fields =
        ["frame.len", "vlan.id", "ip.src", "ip.dst", "ip.id", "ip.ttl", "ipv6.src", "udp.srcport", "data.data"];
    let streams = dissect_streams(&streams.map(str::to_owned), FRAMES as usize, &fields);
    let [counters, random, mixed, shuffled, incrementing, zeros, noise] = &streams[..] else { panic!("seven streams") };

    for (n, frame) in (0..).zip(counters) {
        let ipv4 = |field| u64::from(frame.outer(field).parse::<Ipv4Addr>().unwrap().to_bits());
        assert_eq!(frame.number("vlan.id"), [7, 4094, 1][(n / 4 % 3) as usize]);
        assert_eq!(ipv4("ip.src"), 0xc612_ffc8 + 3 * (n / 2 % 100));
        assert_eq!(ipv4("ip.dst"), 0xc613_0901 - 256 * (n % 7));
        assert_eq!(frame.number("ip.id"), 65535 - 257 * (n % 250));
        let ipv6 = frame.outer("ipv6.src").parse::<Ipv6Addr>().unwrap().to_bits();
        assert_eq!(ipv6, 0x2001_0002_0000_0000_ffff_ffff_ffff_ff00 + u128::from(n % 500));
        assert_eq!(frame.number("udp.srcport"), 61000 + n / 200 % 3);
        assert_eq!(frame.number("frame.len") + 4, 105 + 3 * (n % 50));
    }

    let (ids, ttls) = (column(random, "ip.id"), column(random, "ip.ttl"));
    for values in [&ids, &ttls] {
        assert!(values.iter().all(|value| (10..=19).contains(value)));
        assert!((10..=19).all(|value| (30..=90).contains(&occurrences(values, value))), "not uniform: {values:?}");
    }
    assert!(ids.iter().zip(&ttls).filter(|(id, ttl)| id == ttl).count() < 100, "fields draw independently");
    assert!(random.iter().all(|frame| frame.numbers("ip.id")[1] == frame.number("ip.id")), "one seed, one value");
    let lengths = column(random, "frame.len");
    assert!(lengths.chunks(2).all(|pair| pair[0] + pair[1] + 8 == 100 + 201), "{lengths:?}");
    assert!(BTreeSet::from_iter(lengths).len() > 90);

    for round in column(mixed, "ip.id").chunks(6) {
        assert_eq!([1, 2, 3].map(|id| occurrences(round, id)), [3, 2, 1]);
    }
    for round in column(mixed, "frame.len").chunks(12) {
        assert_eq!([64, 594, 1518].map(|size| occurrences(round, size - 4)), [7, 4, 1]);
    }

    let indices: Vec<_> =
        shuffled.iter().map(|frame| frame.number("ip.id") + 20 * (frame.number("ip.ttl") - 1)).collect();
    for round in indices.chunks(300) {
        assert_eq!(BTreeSet::from_iter(round.iter().copied()), (0..300).collect());
        assert!(round.windows(2).filter(|pair| pair[1] == pair[0] + 1).count() < 30, "hardly shuffled: {round:?}");
    }

    // 400B, less the headers, the signature and the FCS.
    const PAYLOAD: usize = 348;
    let payloads = |frames: &[Frame]| -> BTreeSet<String> {
        frames.iter().map(|frame| frame.outer("data.data")[..2 * PAYLOAD].to_owned()).collect()
    };
    assert_eq!(payloads(incrementing), [(0..PAYLOAD).map(|at| format!("{:02x}", at % 256)).collect()].into());
    assert_eq!(payloads(zeros), ["00".repeat(PAYLOAD)].into());
    assert!(payloads(noise).len() > 550);
}
