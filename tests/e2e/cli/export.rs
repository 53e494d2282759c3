use std::time::{Duration, Instant};

use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption::IfName;
use pcap_file::pcapng::{Block, PcapNgReader};

use super::{both_ways, shell, signal, spec, start};
use crate::support::{Finished, Scratch};

type Frame = (Duration, Vec<u8>);

fn frames(pcap: &[u8]) -> Vec<Frame> {
    let packets = PcapReader::new(pcap).unwrap().into_iter().map(Result::unwrap);
    packets.map(|packet| (packet.timestamp(), packet.data().to_vec())).collect()
}

#[test]
fn pcap_has_a_file_for_each_port_with_nanosecond_times() {
    let scratch = both_ways();
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0).prints("out/t/a.pcap: 10,000 frames");
    assert_eq!(scratch.list("out/t"), ["a.pcap", "b.pcap"]);
    let file = scratch.read("out/t/b.pcap");
    assert_eq!(file[..4], [0x4d, 0x3c, 0xb2, 0xa1]);
    let down = frames(&file);
    assert_eq!((down.len(), down[0].0, down[1].0), (3000, Duration::ZERO, Duration::from_nanos(33_333)));
    assert!(frames(&scratch.read("out/t/a.pcap")).iter().all(|(_, frame)| frame.len() == 101));
    assert!(scratch.trafspec("export spec.traf --to pcap -o - --port b").exits(0).bytes == file);
    let first = scratch.trafspec("export spec.traf --to pcap -o - --port b --limit 1k").exits(0);
    assert!(frames(&first.bytes) == down[..1000]);
}

#[test]
fn pcapng_merges_the_same_frames_in_order_of_time() {
    let scratch = both_ways();
    for flags in ["", "--fcs", "--limit 700"] {
        scratch.trafspec(&format!("export spec.traf --to pcap -o out {flags}")).exits(0);
        scratch.trafspec(&format!("export spec.traf --to pcapng -o out {flags}")).exits(0);
        let mut expected = Vec::new();
        for (interface, name) in (0..).zip(["out/t/a.pcap", "out/t/b.pcap"]) {
            expected.extend(frames(&scratch.read(name)).into_iter().map(|(time, frame)| (time, interface, frame)));
        }
        expected.sort();

        let file = scratch.read("out/t/traffic.pcapng");
        let mut reader = PcapNgReader::new(&file[..]).unwrap();
        let mut merged = Vec::new();
        while let Some(block) = reader.next_block() {
            if let (Block::EnhancedPacket(packet), _) = block.unwrap() {
                merged.push((packet.timestamp, packet.interface_id, packet.data.to_vec()));
            }
        }
        assert!(merged == expected, "{flags}");
        assert!(reader.interfaces()[1].options.contains(&IfName("b".into())));
    }
}

#[test]
fn fcs_adds_the_crc_and_nothing_else() {
    let scratch = both_ways();
    let export = |flags| frames(&scratch.trafspec(&format!("export spec.traf --to pcap -o - --port b {flags}")).bytes);
    let crc = |bytes: &[u8]| {
        let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
    };
    let mut expected = export("");
    expected.iter_mut().for_each(|(_, frame)| frame.extend(crc(frame).to_le_bytes()));
    assert!(expected.len() == 3000 && export("--fcs") == expected);
}

#[test]
fn members_and_named_trials_get_folders() {
    let scratch = spec("test t for n in [1, 2] { trial one { send up for 1ms }\n trial two { send down for 1ms } }");
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    assert_eq!([scratch.list("out"), scratch.list("out/t-2")], [["t-1", "t-2"], ["one", "two"]]);
    scratch.trafspec("export spec.traf --to pcap -o -").exits(2).complains("there are 4");
    let streamed = scratch.trafspec("export spec.traf --to pcap -o - --test t[2] --trial two").exits(0);
    assert!(streamed.bytes == scratch.read("out/t-2/two/b.pcap"));
    scratch.trafspec("export spec.traf --to pcap -o - --port c").exits(2).complains("no port `c`");
}

#[test]
fn names_that_collide_or_leave_the_folder_are_refused() {
    let scratch = spec("test fast { send up for 1ms }\ntest Fast { send up for 1ms }");
    scratch.trafspec("export spec.traf --to pcap -o out").exits(2).complains("would both be exported");
    let mut ir = scratch.trafspec("compile spec.traf -o - --test fast").exits(0).json();
    ir["tests"][0]["slug"] = "../beside".into();
    scratch.write("ir.json", ir.to_string());
    scratch.trafspec("export ir.json --to pcap -o out").exits(2).complains("not a plain file name");
    assert_eq!(scratch.list(""), ["ir.json", "spec.traf"]);
}

#[test]
fn too_large_an_export_is_refused_before_it_starts() {
    let scratch = spec("test t { send up, down for 24h }");
    for flags in ["", "--limit 1G", "--limit 20M --port b"] {
        scratch.trafspec(&format!("export spec.traf --to pcap -o out {flags}")).exits(2).complains("4GiB");
    }
    assert_eq!(scratch.list(""), ["spec.traf"]);
    scratch.trafspec("export spec.traf --to pcap -o out --limit 10").exits(0);
    let forced = shell(&scratch, "$0 export spec.traf --to pcap -o - --port a --force | head -c 1000");
    assert_eq!((forced.bytes.len(), &*forced.stderr), (1000, ""));
}

#[test]
fn a_gateway_is_warned_of_until_the_lab_gives_its_mac() {
    let text = super::STREAMS.replacen("1Gbps", "1Gbps, gateway = 198.18.0.1", 1);
    let scratch = Scratch::with_spec(&format!("{text}test t {{ send up for 1ms }}"));
    let warned = scratch.trafspec("export spec.traf --to pcap -o -").exits(0);
    assert_eq!(frames(&warned.complains("go to 02:00:00:00:00:02").bytes)[0].1[..6], [2, 0, 0, 0, 0, 2]);
    let lab = "[ports.a]\ndriver = 'linux'\ninterface = 't0'\nmac = '02:00:00:00:07:07'\ngateway = '02:00:00:00:09:09'";
    scratch.write("lab.toml", lab);
    let bound = scratch.trafspec("export spec.traf --to pcap -o - --lab lab.toml").exits(0);
    assert_eq!(frames(&bound.bytes)[0].1[..12], [2, 0, 0, 0, 9, 9, 2, 0, 0, 0, 7, 7]);
    assert!(!bound.stderr.contains("gateway"));
}

#[test]
fn a_failed_write_leaves_the_earlier_export_as_it_was() {
    let scratch = spec("test t { send up for 1ms\n send down for 1s }");
    scratch.write("out/t/a.pcap", "earlier");
    shell(&scratch, "ulimit -f 100; $0 export spec.traf --to pcap -o out").exits(2).complains("b.pcap");
    assert_eq!((scratch.list("out/t"), scratch.read("out/t/a.pcap")), (vec!["a.pcap".to_owned()], b"earlier".to_vec()));
}

#[test]
fn an_interrupted_export_leaves_nothing() {
    let scratch = spec("test t { send up for 250s }");
    let child = start(&scratch, "export spec.traf --to pcapng -o out");
    let deadline = Instant::now() + Duration::from_secs(60);
    while !scratch.path("out/t").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    signal(&scratch, &child, "INT");
    Finished::from(child.wait_with_output().unwrap()).exits(3).complains("interrupted");
    assert_eq!(scratch.list(""), ["spec.traf"]);
}
