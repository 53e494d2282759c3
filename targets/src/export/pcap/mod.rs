//! A trial as capture files: every frame, at the time when it starts on its link.

mod size;
mod write;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
pub use trafspec_wire::capture::Fcs;
use trafspec_wire::capture::{Interface, PcapEncoder, PcapngEncoder};

use super::OutputPaths;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pcap,
    Pcapng,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub format: Format,
    pub fcs: Fcs,
    /// Frames to keep of each port.
    pub limit: Option<u64>,
    /// The one port to export.
    pub port: Option<PortId>,
}

/// One file of an export.
pub struct Capture<'a> {
    trial: &'a Trial,
    /// One for pcap.
    ports: Vec<PortId>,
    options: Options,
}

impl<'a> Capture<'a> {
    pub fn of_trial(trial: &'a Trial, options: Options) -> Vec<Self> {
        let mut ports = trial.sending_ports();
        ports.retain(|&port| options.port.is_none_or(|only| only == port));
        let per_file = if options.format == Format::Pcap { 1 } else { ports.len().max(1) };
        ports.chunks(per_file).map(|ports| Self { trial, ports: ports.to_vec(), options }).collect()
    }

    /// Its place in the trial's folder.
    pub fn path(&self, folder: &Path, layout: &mut OutputPaths) -> Result<PathBuf, Problem> {
        let port = self.trial.port(self.ports[0]);
        match self.options.format {
            Format::Pcap => layout.port_file(folder, port, "pcap"),
            Format::Pcapng => Ok(folder.join("traffic.pcapng")),
        }
    }

    pub fn frames(&self) -> u64 {
        self.ports.iter().map(|&port| self.planned(port).min(self.limit())).fold(0, u64::saturating_add)
    }

    /// Refuses frames whose error the file could not hold.
    pub fn check(&self) -> Result<(), Problem> {
        let mut streams = self.ports.iter().flat_map(|&port| self.trial.streams_from(port));
        match streams.find(|(_, stream)| stream.bad_fcs) {
            Some((_, stream)) if self.options.fcs == Fcs::Omitted => {
                Err(Problem::error(format!("a file without FCSs cannot hold the `fcs = bad` of `{}`", stream.name))
                    .at(stream.spans.name, "these frames would look sound")
                    .help("add `--fcs`"))
            }
            _ => Ok(()),
        }
    }

    /// What a reader of the file might not expect.
    pub fn warnings(&self) -> Vec<Problem> {
        let streams = self.ports.iter().flat_map(|&port| self.trial.streams_from(port));
        let unresolved = streams.filter_map(|(_, stream)| {
            let gateway = stream.next_hop?;
            let used = trafspec_wire::MacAddr::from_bits(stream.packet.layers.first()?.get("dst")?.constant()?);
            let port = self.trial.port(stream.from);
            let message = format!("an export cannot resolve the gateway {gateway}, so these frames go to {used}");
            Some(Problem::warning(message).at(port.span, format!("frames from port `{}`", port.name)).help(
                "give the device's MAC as the port's `gateway`, in the spec or in a file for `--lab`, or set `eth(dst = …)`",
            ))
        });
        unresolved.collect()
    }

    /// `progress` hears how many more frames were written, and can end the export with an error.
    pub fn write(&self, out: &mut dyn Write, progress: &mut dyn FnMut(u64) -> io::Result<()>) -> io::Result<()> {
        let fcs = self.options.fcs;
        match self.options.format {
            Format::Pcap => self.encode(PcapEncoder::new(fcs)?, out, progress),
            Format::Pcapng => {
                let interfaces = self.trial.ports.iter().map(|port| Interface {
                    name: &port.name,
                    mac: port.mac,
                    bits_per_second: port.speed.0.floor_u64(),
                });
                self.encode(PcapngEncoder::new(interfaces, fcs)?, out, progress)
            }
        }
    }

    fn limit(&self) -> u64 {
        self.options.limit.unwrap_or(u64::MAX)
    }

    fn planned(&self, port: PortId) -> u64 {
        self.trial.streams_from(port).map(|(_, stream)| size::frames_and_bytes(stream).0).fold(0, u64::saturating_add)
    }
}
