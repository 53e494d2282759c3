//! Exported captures as tshark reads them. It is slow to start, so each test gives it one large capture.

mod files;
mod headers;
mod messages;
mod stacks;
mod values;

use std::collections::BTreeMap;

use crate::support::{Scratch, finish};

/// tshark's checksum statuses.
const BAD: &str = "0";
const GOOD: &str = "1";

/// The innermost ports are in this range, whose payloads tshark is told not to guess at.
const DATA_PORTS: &str = "61000-61999";

const PORTS: &str = "port a { speed = 10Gbps }\nport b { speed = 10Gbps }\n";

/// The fields asked for, each with its values from the outermost header in.
#[derive(Debug)]
pub struct Frame(BTreeMap<&'static str, String>);

impl Frame {
    pub fn all(&self, field: &str) -> Vec<&str> {
        self.0[field].split(',').filter(|value| !value.is_empty()).collect()
    }

    #[track_caller]
    pub fn outer(&self, field: &str) -> &str {
        self.all(field).first().unwrap_or_else(|| panic!("no {field} in {self:?}"))
    }

    pub fn numbers(&self, field: &str) -> Vec<u64> {
        let parse = |text: &str| text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
        self.all(field).into_iter().map(|text| parse(text).unwrap()).collect()
    }

    #[track_caller]
    pub fn number(&self, field: &str) -> u64 {
        *self.numbers(field).first().unwrap_or_else(|| panic!("no {field} in {self:?}"))
    }
}

/// Reads a capture with every checksum verified. `preferences` replace the usual ones.
pub fn dissect(scratch: &Scratch, file: &str, preferences: &[&str], fields: &[&'static str]) -> Vec<Frame> {
    let arguments: Vec<&str> = preferences.iter().flat_map(|preference| ["-o", preference]).collect();
    dissect_with(scratch, file, &arguments, fields)
}

/// The same, with any further arguments for tshark.
fn dissect_with(scratch: &Scratch, file: &str, arguments: &[&str], fields: &[&'static str]) -> Vec<Frame> {
    const USUAL: [&str; 8] = [
        "ip.check_checksum:true",
        "udp.check_checksum:true",
        "tcp.check_checksum:true",
        "eth.check_fcs:true",
        "eth.fcs:never",
        "ip.defragment:false",
        "tcp.desegment_tcp_streams:false",
        "tcp.analyze_sequence_numbers:false",
    ];
    let mut tshark = scratch.command("tshark");
    tshark.env("WIRESHARK_CONFIG_DIR", scratch.path("")).args(["-n", "-r", file, "-T", "fields"]);
    // It takes some random ICMP payloads for its own.
    tshark.args(["--disable-protocol", "hipercontracer"]);
    for transport in ["udp", "tcp"] {
        tshark.arg("-d").arg(format!("{transport}.port=={DATA_PORTS},data"));
    }
    tshark.args(USUAL.iter().flat_map(|preference| ["-o", preference])).args(arguments);
    tshark.args(fields.iter().flat_map(|field| ["-e", field]));
    let frame = |line: &str| Frame(fields.iter().copied().zip(line.split('\t').map(str::to_owned)).collect());
    finish(&mut tshark).exits(0).stdout.lines().map(frame).collect()
}

/// Exports `count` frames of each stream in one capture, and returns them by stream.
///
/// A stream is given by what follows `packet = eth(…)`; its source address tells its frames from the others'.
fn dissect_streams(streams: &[String], count: usize, fields: &[&'static str]) -> Vec<Vec<Frame>> {
    let mut spec = format!("{PORTS}header probe {{ kind = bits(8, default = 1), id = bits(16) }}\ntest t {{\n");
    for (number, stream) in streams.iter().enumerate() {
        spec += &format!(
            "stream s{number} {{ from = a, to = b, rate = 100pps, count = {count}\n\
             packet = eth(src = 02:00:00:01:00:00 + {number}) {stream} }}\nsend s{number}\n"
        );
    }
    let scratch = Scratch::with_spec(&(spec + "}\n"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);

    let mut by_source: BTreeMap<String, Vec<Frame>> = BTreeMap::new();
    for frame in dissect(&scratch, "out/t/a.pcap", &[], &[fields, &["eth.src"]].concat()) {
        by_source.entry(frame.outer("eth.src").to_owned()).or_default().push(frame);
    }
    assert_eq!(by_source.values().map(Vec::len).collect::<Vec<_>>(), vec![count; streams.len()]);
    by_source.into_values().collect()
}
