//! Reading captures, as `inspect` shows it.

use std::collections::BTreeSet;
use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{BINARY, Scratch, finish, project, public_captures, require};

/// With ten frames in `a.pcap`.
fn exported(flags: &str) -> Scratch {
    let scratch = Scratch::with_spec(&fs::read_to_string(project("specs/quickstart.traf")).unwrap());
    let export = format!("export spec.traf --to pcap -o - --port a --limit 10 {flags}");
    scratch.write("a.pcap", scratch.trafspec(&export).exits(0).bytes);
    scratch
}

fn inspect(scratch: &Scratch, name: &str) -> Value {
    scratch.trafspec(&format!("inspect {name} --json")).exits(0).json()["files"][0].take()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[test]
#[ignore = "needs ../shared"]
fn public_captures_give_their_published_counts() {
    for (path, row) in public_captures() {
        let ran = finish(Scratch::default().command(BINARY).args(["inspect", "--json"]).arg(path));
        assert_eq!(ran.stderr, "");
        let file = ran.exits(0).json()["files"][0].take();
        let interfaces = file["interfaces"].as_array().unwrap();
        let distinct = |key: &str| {
            let values = Vec::from_iter(BTreeSet::from_iter(interfaces.iter().map(|interface| cell(&interface[key]))));
            json!((!values.is_empty()).then(|| values.join(",")))
        };
        let gzip = if file["compression"] == "gzip" { "+gzip" } else { "" };
        let columns = [
            ("format", &json!(cell(&file["format"]) + gzip)),
            ("byte order", &json!(cell(&file["byte_order"]).replace("little", "LE").replace("big", "BE"))),
            ("resolution", &distinct("resolution")),
            ("link types", &distinct("link_type")),
            ("sections", &file["sections"]),
            ("interfaces", &json!((file["format"] == "pcapng").then_some(interfaces.len()))),
            ("packets", &file["packets"]),
            ("captured bytes", &file["captured_bytes"]),
            ("original bytes", &file["original_bytes"]),
            ("truncated packets", &file["cut_packets"]),
            ("frames ending in a valid FCS", &file["valid_fcs"]),
            ("first ts ns", &file["first_ns"]),
            ("last ts ns", &file["last_ns"]),
        ];
        for (heading, value) in columns {
            assert_eq!(cell(value), row[heading], "{heading} of {}", row["file"]);
        }
    }
}

#[test]
fn what_editcap_writes_is_read_as_tshark_reads_it() {
    if !(require("editcap") && require("tshark")) {
        return;
    }
    let scratch = exported("--fcs");
    let forms = [("pcap", 0, 10), ("modpcap", 0, 10), ("pcapng", 0, 10), ("nsecpcap -s 40", 10, 0)];
    for (form, cut, valid_fcs) in forms {
        let edit = format!("-t 1573830016.444223380 -F {form} a.pcap b");
        finish(scratch.command("editcap").args(edit.split(' '))).exits(0);
        let fields = "-r b -T fields -e frame.time_epoch -e frame.cap_len -e frame.len";
        let listed = finish(scratch.command("tshark").args(fields.split(' '))).exits(0).stdout;
        let rows: Vec<Vec<u64>> = (listed.lines())
            .map(|line| line.split('\t').map(|field| field.replace('.', "").parse().unwrap()).collect())
            .collect();
        let total = |column: usize| rows.iter().map(|row| row[column]).sum::<u64>();
        let file = inspect(&scratch, "b");
        let keys = ["first_ns", "last_ns", "captured_bytes", "original_bytes", "cut_packets", "valid_fcs"];
        let expected = [rows[0][0], rows[9][0], total(1), total(2), cut, valid_fcs];
        assert_eq!(keys.map(|key| cell(&file[key])), expected.map(|number| number.to_string()), "{form}");
    }
}

#[test]
fn a_file_that_ends_in_a_record_gives_its_whole_packets_and_a_warning() {
    let scratch = exported("");
    let whole = scratch.read("a.pcap");
    let cut = File::open(scratch.write("cut.pcap", &whole[..whole.len() - 1])).unwrap();
    let ran = finish(scratch.command(BINARY).args(["inspect", "-"]).stdin(cut)).exits(0);
    ran.prints("packets          9\n").complains("warning: standard input ends inside the record at byte");
}

#[test]
fn a_file_that_is_no_capture_is_named_and_the_others_are_still_shown() {
    let ran = exported("").trafspec("inspect spec.traf missing a.pcap").exits(2).prints("a.pcap: pcap, little-endian");
    ran.complains("spec.traf: the file is not pcap or pcapng but text, at byte 0").complains("cannot read missing");
}
