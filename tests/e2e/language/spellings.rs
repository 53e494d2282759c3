//! Files as people really save and type them.

use crate::support::Scratch;

const COMMON: &str = "# The ports
port a { speed = 10Gbps, mac = 02:00:00:00:0a:01 }
port b { speed = 10Gbps }
";
const SPEC: &str = "import \"common.traf\"
stream s {
  from = a  # The sender
  to = b
  packet = eth()
    / ipv4(src = inc(198.18.0.1,
      count = pool)) / udp()
  size = 1kB
  rate = 1Gbps
}
let pool = 9
test t {
  send s for 500us
  expect s.lost == 0
}
";
const LAB: &str = "# The lab
[ports.a]
  driver = \"trex\"
  gateway = \"02:00:00:00:0b:01\"
[tolerance]
  rate = \"1.5%\"
  lateness = \"500us\"
";

fn saved(save: impl Fn(&str) -> String) -> Scratch {
    let scratch = Scratch::default();
    for (name, text) in [("spec.traf", SPEC), ("lab.toml", LAB), (save("common.traf").trim_matches('\u{feff}'), COMMON)]
    {
        scratch.write(name, save(text));
    }
    scratch
}

fn frames(scratch: &Scratch, spec: &str) -> Vec<u8> {
    scratch.trafspec(&format!("export {spec} --lab lab.toml --to pcap --port a -o -")).exits(0).bytes
}

fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn other_ways_to_save_and_spell_give_the_same_frames() {
    let clean = frames(&saved(str::to_owned), "spec.traf");
    assert!(clean.len() > 50_000);
    let spellings: &[&[(&str, &str)]] = &[
        &[("  ", "\t"), (" = ", "\t=\t")],
        &[("The", "Thé “für” 端"), ("pool", "réserve"), ("common", "données partagées")],
        &[("Gbps", " Gbit/s"), ("500us", "500 µs"), ("1kB", "1_000 B"), ("1.5%", "1.5 %")],
        &[("10Gbps", "10000mbps"), ("1Gbps", "1Gb/s"), ("500us", "0.5ms"), ("1kB", "1000")],
        &[("02:00:00:00:0a:01", "02-00-00-00-0A-01"), ("02:00:00:00:0b:01", "0200.0000.0B01")],
        &[("02:00:00:00:0a:01", "0200.0000.0a01"), ("02:00:00:00:0b:01", "02-00-00-00-0b-01")],
    ];
    for changes in spellings {
        let scratch = saved(|text| changes.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to)));
        assert!(frames(&scratch, "spec.traf") == clean, "{changes:?}");
    }
    let scratch = saved(as_on_windows);
    assert!(frames(&scratch, "spec.traf") == clean);
    scratch.write("ir.json", as_on_windows(&scratch.trafspec("compile spec.traf -o -").exits(0).stdout));
    assert!(frames(&scratch, "ir.json") == clean);
    let results = scratch.trafspec("run ir.json --json -").exits(0).json();
    assert_eq!(results["tests"][0]["checks"][0]["source"], "s.lost == 0");
}

#[test]
fn what_cannot_be_read_gets_its_cause() {
    for (from, to, cause) in [
        ("\"common.traf\"", "“common.traf”", "smart quote"),
        ("\"trex\"", "“trex”", "smart quote"),
        ("\"trex\"", "\"trex”", "smart quote"),
        ("driver =", "driver\u{a0}=", "no-break space"),
        ("10Gbps,", "2,5Gbps,", "decimal comma"),
        ("1.5%", "1,5%", "decimal comma"),
        ("\"1.5%\"", "1,5", "decimal comma"),
    ] {
        let checked = saved(|text| text.replace(from, to)).trafspec("check spec.traf --lab lab.toml").exits(2);
        assert_eq!(checked.complains(cause).stderr.matches("error:").count(), 1, "{to}");
    }
    for name in ["spec.traf", "common.traf", "lab.toml"] {
        for mark in ["\u{feff}", ""] {
            let scratch = saved(str::to_owned);
            let text = mark.to_owned() + str::from_utf8(&scratch.read(name)).unwrap();
            scratch.write(name, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
            let checked = scratch.trafspec("check spec.traf --lab lab.toml").exits(2);
            checked.complains(name).complains("UTF-16").complains("save it as UTF-8");
        }
    }
}
