//! One capture file: its next frame, and the ports at which that frame was seen.

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::{Destination, Direction, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::capture::{self, CaptureInterface, LinkType};
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use super::{CaptureFile, Tap};

/// Ten years. A smaller timestamp counts from the start of a trial, not from 1970.
const TRIAL_TIMES: i64 = 315_576_000_000_000_000;
/// Keeps the difference of any two timestamps within 64 bits.
const LATEST: i128 = (1 << 62) - 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    pub bytes: Vec<u8>,
    /// In nanoseconds. A frame without one has that of the frame before.
    pub time: i64,
    pub timed: bool,
    /// How far `time` may be from the truth.
    pub coarseness: u64,
    pub direction: Option<capture::Direction>,
    /// The link had no Ethernet header.
    pub made_header: bool,
    pub bad_fcs: bool,
    pub cut: bool,
}

impl Frame {
    pub fn is_on_trial_clock(&self) -> bool {
        self.timed && self.time < TRIAL_TIMES
    }
}

/// What an interface holds of one port.
#[derive(Clone, Copy, Debug)]
pub(super) struct Role {
    pub port: PortId,
    pub sends: bool,
    pub receives: bool,
}

pub(super) struct Interface {
    /// Those that send come first.
    pub roles: Vec<Role>,
    /// Frames of which only the start was kept.
    pub cut: u64,
    coarseness: u64,
    /// How many ports it is given as the arrivals of.
    receivers: usize,
    /// Its frames are given both as sent by one port and as received by another.
    is_both_ends: bool,
}

pub(super) struct Source<'a> {
    pub file: &'a mut CaptureFile,
    trial: &'a Trial,
    pub interfaces: Vec<Interface>,
    pub frame: Frame,
    pub ended: bool,
    /// It is the `traffic.pcapng` of an export, whose interfaces hold what each port sends. Known at the first frame.
    pub is_export: bool,
    interface: usize,
    /// Those of the current frame, in an export.
    delivered: Vec<Role>,
    scratch: Vec<u8>,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a mut CaptureFile, trial: &'a Trial) -> Self {
        let (interfaces, frame, delivered, scratch) = Default::default();
        Self { file, trial, interfaces, frame, ended: false, is_export: false, interface: 0, delivered, scratch }
    }

    #[inline]
    pub fn roles(&self) -> &[Role] {
        if self.is_export { &self.delivered } else { &self.interfaces[self.interface].roles }
    }

    /// Moves to the next frame that some port saw.
    pub fn advance(&mut self) -> Result<(), Problem> {
        while let Some((link, is_ethernet)) = self.read()? {
            if self.interface >= self.interfaces.len() {
                self.is_export |= self.interfaces.is_empty() && self.starts_an_export();
                self.meet_interfaces()?;
            }
            if self.is_export {
                self.deliver()?;
            }
            if self.roles().is_empty() {
                continue;
            }
            let interface = &mut self.interfaces[self.interface];
            if interface.receivers > 1 {
                return Err(self.given_twice("what two ports received"));
            }
            if interface.is_both_ends && !self.frame.is_on_trial_clock() {
                return Err(self.given_twice("what one port sent and as what another received"));
            }
            if !link.has_ethernet_form() {
                let message = format!("{} has the link type {link}, which has no Ethernet form", self.file.name);
                return Err(Problem::error(message).help("capture on an Ethernet interface"));
            }
            if is_ethernet {
                interface.cut += u64::from(self.frame.cut);
                self.frame.coarseness = interface.coarseness;
                return Ok(());
            }
        }
        self.ended = true;
        self.meet_interfaces()?;
        self.check_named_interfaces()
    }

    /// Also says whether the record had an Ethernet form.
    #[inline]
    fn read(&mut self) -> Result<Option<(LinkType, bool)>, Problem> {
        let name = &self.file.name;
        let record = self.file.reader.next_record();
        let record =
            record.map_err(|error| Problem::error(format!("cannot read {name}: {error}")).help(error.next_step()));
        let Some(record) = record? else { return Ok(None) };
        let (frame, ethernet) = (&mut self.frame, record.ethernet(&mut self.scratch));
        self.interface = record.interface as usize;
        frame.time = record.time.map_or(frame.time, |time| time.0.clamp(-LATEST, LATEST) as i64);
        (frame.timed, frame.direction) = (record.time.is_some(), record.direction);
        frame.bytes.clear();
        if let Some(found) = ethernet {
            frame.bytes.extend_from_slice(found.bytes);
            (frame.made_header, frame.bad_fcs, frame.cut) = (found.made_header, found.bad_fcs, found.is_cut());
        }
        Ok(Some((record.link, ethernet.is_some())))
    }

    fn signed_stream(&self) -> Option<&'a Stream> {
        let signature = Signature::at_end(&self.frame.bytes)?;
        self.trial.streams.get(usize::from(signature.stream)).filter(|stream| stream.signed)
    }

    fn starts_an_export(&self) -> bool {
        let names = self.file.reader.interfaces().iter().map(|interface| interface.name.as_ref());
        let port = PortId(self.interface);
        let is_leaving = match self.signed_stream() {
            Some(stream) => stream.from == port,
            None => self.trial.streams_from(port).any(|(id, stream)| {
                !self.trial.receiving_ports().contains(&port)
                    || self.frame.bytes.get(6..12) == Some(&self.trial.port(port).mac.0[..])
                    || FrameBuilder::new(id, stream).frame(0, Stamp::new(TrialTag::default(), 0)) == self.frame.bytes
            }),
        };
        let is_read_as_arrivals = self.file.taps.iter().any(is_plain_rx);
        names.eq(self.trial.ports.iter().map(|port| Some(&port.name)))
            && self.frame.is_on_trial_clock()
            && is_leaving
            && is_read_as_arrivals
    }

    /// Takes an exported frame to where it is sent.
    fn deliver(&mut self) -> Result<(), Problem> {
        let (from, signed) = (PortId(self.interface), self.signed_stream());
        let sent = || self.trial.streams_from(from).map(|(_, stream)| stream);
        if signed.map_or_else(|| sent().next().is_none(), |stream| stream.from != from) {
            let message = format!("{} starts as an export, but also holds frames that arrived", self.file.name);
            return Err(Problem::error(message).help("name the interface of each port: `--rx PORT@INTERFACE=FILE`"));
        }
        let goes_to = |stream: &Stream, port| match &stream.to {
            Destination::Any(ports) => ports.first() == Some(&port),
            to => to.ports().contains(&port),
        };
        let arrives_at = |port| match signed {
            Some(stream) => goes_to(stream, port),
            None => sent().any(|stream| goes_to(stream, port)),
        };
        let taps = self.file.taps.iter().filter(|tap| is_plain_rx(tap) && arrives_at(tap.port));
        self.delivered.clone_from(&self.interfaces[self.interface].roles);
        self.delivered.extend(taps.map(|tap| Role { port: tap.port, sends: false, receives: true }));
        Ok(())
    }

    #[cold]
    fn meet_interfaces(&mut self) -> Result<(), Problem> {
        for (number, found) in self.file.reader.interfaces().iter().enumerate().skip(self.interfaces.len()) {
            let mut roles: Vec<Role> = Vec::new();
            for tap in self.file.taps.iter().filter(|tap| !(self.is_export && is_plain_rx(tap))) {
                if !self.takes(tap, number, found)? {
                    continue;
                }
                let (sends, receives) = (tap.direction == Direction::Tx, tap.direction == Direction::Rx);
                match roles.iter_mut().find(|role| role.port == tap.port) {
                    Some(role) => (role.sends, role.receives) = (role.sends | sends, role.receives | receives),
                    None => roles.push(Role { port: tap.port, sends, receives }),
                }
            }
            let receivers = roles.iter().filter(|role| role.receives).count();
            roles.sort_by_key(|role| !role.sends);
            let is_both_ends = roles.len() > 1 && receivers > 0;
            self.interfaces.push(Interface {
                roles,
                receivers,
                cut: 0,
                coarseness: found.resolution.nanos() - 1,
                is_both_ends,
            });
        }
        Ok(())
    }

    fn takes(&self, tap: &Tap, number: usize, interface: &CaptureInterface) -> Result<bool, Problem> {
        if let Some(wanted) = &tap.interface {
            return Ok(is_called(wanted, number, interface));
        }
        let (port, all) = (&self.trial.port(tap.port).name, self.file.reader.interfaces());
        let is_own = |found: &CaptureInterface| {
            found.name.as_ref().is_some_and(|name| name == port || Some(name) == tap.device.as_ref())
        };
        if all.iter().any(is_own) {
            return Ok(is_own(interface));
        }
        if all.iter().any(|other| other.name != interface.name) {
            let message = format!("{} has several interfaces, and none is called `{port}`", self.file.name);
            let flag = if tap.direction == Direction::Tx { "--tx" } else { "--rx" };
            let help = format!("choose one with `{flag} {port}@INTERFACE=FILE`; {}", self.listing());
            return Err(Problem::error(message).help(help));
        }
        Ok(true)
    }

    fn check_named_interfaces(&self) -> Result<(), Problem> {
        let all = || self.file.reader.interfaces().iter().enumerate();
        let mut named = self.file.taps.iter().filter_map(|tap| tap.interface.as_ref());
        match named.find(|wanted| !all().any(|(number, found)| is_called(wanted, number, found))) {
            Some(wanted) => {
                Err(Problem::error(format!("{} has no interface `{wanted}`", self.file.name)).help(self.listing()))
            }
            None => Ok(()),
        }
    }

    fn listing(&self) -> String {
        let all = self.file.reader.interfaces().iter().enumerate().take(32);
        let names = all.map(|(number, found)| found.name.clone().unwrap_or_else(|| number.to_string()));
        format!("its interfaces are: {}", names.collect::<Vec<_>>().join(", "))
    }

    fn given_twice(&self, as_what: &str) -> Problem {
        Problem::error(format!("the same frames of {} are given as {as_what}", self.file.name))
            .help("capture each port by itself; `PORT@INTERFACE=FILE` takes one interface of a file")
    }
}

fn is_plain_rx(tap: &Tap) -> bool {
    tap.direction == Direction::Rx && tap.interface.is_none()
}

fn is_called(wanted: &str, number: usize, interface: &CaptureInterface) -> bool {
    interface.name.as_deref() == Some(wanted) || wanted.parse() == Ok(number)
}
