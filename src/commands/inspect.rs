use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use trafspec_wire::capture::{ByteOrder, Format, Reader, Record, Timestamp};

use crate::failure::{Exit, Result, unless_pipe_closed};
use crate::{captures, terminal};

/// The version of the JSON.
const FORMAT: u32 = 1;

#[derive(clap::Args)]
pub struct Inspect {
    /// pcap or pcapng files, which may be compressed; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(self) -> Result {
        let (mut exit, mut files, mut gap) = (Exit::Done, Vec::new(), "");
        for path in &self.files {
            match Contents::read(path) {
                Ok(contents) if self.json => files.push(contents.to_json()),
                Ok(contents) => {
                    unless_pipe_closed(terminal::print(format_args!("{gap}{contents}")))?;
                    gap = "\n";
                }
                Err(failure) => exit = terminal::report(failure),
            }
        }
        if self.json {
            unless_pipe_closed(terminal::print(format_args!("{:#}\n", json!({ "format": FORMAT, "files": files }))))?;
        }
        Ok(exit)
    }
}

#[derive(Default)]
struct Counts {
    packets: u64,
    packets_by_interface: Vec<u64>,
    captured_bytes: u64,
    original_bytes: u64,
    cut: u64,
    valid_fcs: u64,
    bad_fcs: u64,
    not_ethernet: u64,
    /// In the order of the file, which need not be that of time.
    first: Option<Timestamp>,
    last: Option<Timestamp>,
}

impl Counts {
    fn add(&mut self, record: &Record, scratch: &mut Vec<u8>) {
        let interface = record.interface as usize;
        if self.packets_by_interface.len() <= interface {
            self.packets_by_interface.resize(interface + 1, 0);
        }
        self.packets_by_interface[interface] += 1;
        self.packets += 1;
        self.captured_bytes += record.bytes.len() as u64;
        self.original_bytes = self.original_bytes.saturating_add(record.original_len.into());
        self.cut += u64::from(record.is_cut());
        self.first = self.first.or(record.time);
        self.last = record.time.or(self.last);
        match record.ethernet(scratch) {
            Some(frame) if frame.bad_fcs => self.bad_fcs += 1,
            Some(frame) => self.valid_fcs += u64::from(frame.had_fcs),
            None => self.not_ethernet += 1,
        }
    }
}

struct Contents {
    name: String,
    /// At its end.
    reader: Reader,
    counts: Counts,
}

impl Contents {
    fn read(path: &Path) -> Result<Self> {
        let mut reader = captures::open(path)?;
        let (mut counts, mut scratch) = (Counts::default(), Vec::new());
        while let Some(record) = reader.next_record().map_err(|error| captures::cannot_read(path, &error))? {
            counts.add(&record, &mut scratch);
        }
        captures::warn_if_cut_short(path, &reader);
        counts.packets_by_interface.resize(reader.interfaces().len(), 0);
        Ok(Self { name: crate::input::name(path), reader, counts })
    }

    fn byte_order(&self) -> &'static str {
        match self.reader.byte_orders().collect::<Vec<_>>()[..] {
            [ByteOrder::Little] => "little",
            [ByteOrder::Big] => "big",
            _ => "mixed",
        }
    }

    fn to_json(&self) -> Value {
        let Self { name, reader, counts } = self;
        // Most readers of JSON would round nineteen digits.
        let exact = |time: Option<Timestamp>| time.map(|time| time.0.to_string());
        let interfaces = reader.interfaces().iter().zip(&counts.packets_by_interface).map(|(interface, packets)| {
            json!({
                "name": interface.name,
                "link_type": interface.link.0,
                "link_name": interface.link.name(),
                "resolution": interface.resolution.to_string(),
                "snap_length": interface.snap_len,
                "fcs_length": interface.fcs_len,
                "packets": packets,
                "dropped": interface.dropped(),
            })
        });
        json!({
            "file": name,
            "format": reader.format().to_string(),
            "byte_order": self.byte_order(),
            "compression": reader.compression().map(|compression| compression.to_string()),
            "sections": (reader.format() == Format::Pcapng).then(|| reader.sections()),
            "interfaces": interfaces.collect::<Vec<_>>(),
            "packets": counts.packets,
            "captured_bytes": counts.captured_bytes,
            "original_bytes": counts.original_bytes,
            "cut_packets": counts.cut,
            "valid_fcs": counts.valid_fcs,
            "bad_fcs": counts.bad_fcs,
            "not_ethernet": counts.not_ethernet,
            "dropped": reader.dropped(),
            "first_ns": exact(counts.first),
            "last_ns": exact(counts.last),
            "cut_short_at": reader.cut_short(),
        })
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, reader, counts } = self;
        let compression = reader.compression().map(|compression| format!(", {compression}")).unwrap_or_default();
        writeln!(out, "{name}: {}, {}-endian{compression}", reader.format(), self.byte_order())?;
        let mut row = |label: &str, value: &dyn fmt::Display| writeln!(out, "  {label:<16} {value}");
        if reader.format() == Format::Pcapng {
            row("sections", &reader.sections())?;
        }
        for (index, (interface, packets)) in reader.interfaces().iter().zip(&counts.packets_by_interface).enumerate() {
            let name = interface.name.as_ref().map(|name| format!("{name:?}, ")).unwrap_or_default();
            let snap = interface.snap_len.map(|len| format!(", snap length {len}")).unwrap_or_default();
            let (link, resolution) = (interface.link, interface.resolution);
            let described = format!("{name}{link}, resolution {resolution}s{snap}, packets {packets}");
            row(&format!("interface {index}"), &described)?;
        }
        row("packets", &counts.packets)?;
        row("captured bytes", &counts.captured_bytes)?;
        row("original bytes", &counts.original_bytes)?;
        row("cut packets", &counts.cut)?;
        row("valid FCS", &counts.valid_fcs)?;
        let troubles =
            [("bad FCS", counts.bad_fcs), ("not Ethernet", counts.not_ethernet), ("dropped", reader.dropped())];
        for (label, count) in troubles.into_iter().filter(|(_, count)| *count > 0) {
            row(label, &count)?;
        }
        if let (Some(first), Some(last)) = (counts.first, counts.last) {
            row("first time", &format_args!("{first}s"))?;
            row("last time", &format_args!("{last}s"))?;
        }
        Ok(())
    }
}
