//! Reads one capture file, a frame at a time, and says at which ports each frame was seen.

use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_wire::capture::LinkType;

use super::frame::{Frame, Role};
use super::interfaces::{self, Interface};
use super::{CaptureFile, export, run_record};

/// Timestamps are clamped to this, which keeps the difference of any two within 64 bits.
const LATEST_TIMESTAMP: i128 = (1 << 62) - 1;

pub(super) struct Source<'a> {
    pub file: &'a mut CaptureFile,
    trial: &'a Trial,
    /// One entry for each interface that the file has described so far.
    pub interfaces: Vec<Interface>,
    /// The current frame.
    pub frame: Frame,
    pub ended: bool,
    /// The file is the `traffic.pcapng` of an export. This is known from its first frame on.
    pub is_export: bool,
    /// The number of the current frame's interface.
    interface: usize,
    /// The roles of the current frame in an export, where they differ from frame to frame.
    export_roles: Vec<Role>,
    scratch: Vec<u8>,
}

/// What the reader found in a record, beside the frame itself.
struct RecordKind {
    link: LinkType,
    /// This is false for such records as the netlink messages in a cooked capture.
    has_ethernet_form: bool,
}

impl<'a> Source<'a> {
    /// There is no current frame until the first [`Self::advance`].
    pub fn new(file: &'a mut CaptureFile, trial: &'a Trial) -> Self {
        let frame = Frame { is_arrival: run_record::is_run_record(&file.reader), ..Frame::default() };
        Self {
            file,
            trial,
            interfaces: Vec::new(),
            frame,
            ended: false,
            is_export: false,
            interface: 0,
            export_roles: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// The ports that saw the current frame.
    #[inline]
    pub fn roles(&self) -> &[Role] {
        if self.is_export { &self.export_roles } else { &self.interfaces[self.interface].roles }
    }

    /// Moves to the next frame that some port saw, or else sets `ended`.
    pub fn advance(&mut self) -> Result<(), Problem> {
        while let Some(record) = self.read_record()? {
            if self.interface >= self.interfaces.len() {
                if self.interfaces.is_empty() && !self.frame.is_arrival {
                    self.is_export = export::starts_an_export(self.file, &self.frame, self.export_port(), self.trial);
                }
                self.add_new_interfaces()?;
            }
            if self.is_export {
                let from = self.export_port();
                self.export_roles.clone_from(&self.interfaces[self.interface].roles);
                export::add_receivers(&mut self.export_roles, self.file, &self.frame, from, self.trial)?;
            }
            if self.roles().is_empty() {
                continue;
            }
            let interface = &mut self.interfaces[self.interface];
            if interface.has_two_receivers {
                return Err(self.given_twice("what two ports received"));
            }
            // An exported pcap may stand for both ends of a perfect cable, but a real capture was taken at one.
            if interface.is_both_ends && !self.frame.is_on_trial_clock() {
                return Err(self.given_twice("what one port sent and as what another received"));
            }
            if !record.link.has_ethernet_form() {
                let message =
                    format!("{} has the link type {}, which has no Ethernet form", self.file.name, record.link);
                return Err(Problem::error(message).help("capture on an Ethernet interface"));
            }
            if record.has_ethernet_form {
                interface.cut_frames += u64::from(self.frame.cut);
                self.frame.time_error = interface.time_error;
                return Ok(());
            }
        }
        self.ended = true;
        self.add_new_interfaces()?;
        self.check_early_choices()?;
        interfaces::check_named_interfaces(self.file)
    }

    /// Reads the next record into `frame`. Returns `None` at the end of the file.
    #[inline]
    fn read_record(&mut self) -> Result<Option<RecordKind>, Problem> {
        let record = match self.file.reader.next_record() {
            Ok(Some(record)) => record,
            Ok(None) => return Ok(None),
            Err(error) => {
                let message = format!("cannot read {}: {error}", self.file.name);
                return Err(Problem::error(message).help(error.next_step()));
            }
        };
        self.interface = record.interface as usize;
        let frame = &mut self.frame;
        if let Some(time) = record.time {
            frame.time = time.0.clamp(-LATEST_TIMESTAMP, LATEST_TIMESTAMP) as i64;
        }
        frame.has_timestamp = record.time.is_some();
        frame.direction = record.direction;
        frame.bytes.clear();
        let ethernet = record.ethernet(&mut self.scratch);
        if let Some(ethernet) = ethernet {
            frame.bytes.extend_from_slice(ethernet.bytes);
            frame.made_header = ethernet.made_header;
            frame.bad_fcs = ethernet.bad_fcs;
            frame.cut = ethernet.is_cut();
        }
        Ok(Some(RecordKind { link: record.link, has_ethernet_form: ethernet.is_some() }))
    }

    /// The port that sends the current frame if the file is an export, whose interfaces are numbered as the ports are.
    fn export_port(&self) -> PortId {
        PortId(self.interface)
    }

    /// A pcapng file may describe an interface anywhere before that interface's first frame.
    #[cold]
    fn add_new_interfaces(&mut self) -> Result<(), Problem> {
        for number in self.interfaces.len()..self.file.reader.interfaces().len() {
            self.interfaces.push(Interface::new(self.file, number, self.is_export, self.trial)?);
        }
        Ok(())
    }

    /// A port takes a file's only interface, and a later section may then describe the one that has the port's name.
    fn check_early_choices(&self) -> Result<(), Problem> {
        for (number, chosen) in self.interfaces.iter().enumerate() {
            if Interface::new(self.file, number, self.is_export, self.trial)?.roles != chosen.roles {
                let message = format!("{} names a port's interface only after frames of another", self.file.name);
                return Err(Problem::error(message).help("name the interface of each port: `--rx PORT@INTERFACE=FILE`"));
            }
        }
        Ok(())
    }

    fn given_twice(&self, as_what: &str) -> Problem {
        Problem::error(format!("the same frames of {} are given as {as_what}", self.file.name))
            .help("capture each port by itself; `PORT@INTERFACE=FILE` takes one interface of a file")
    }
}
