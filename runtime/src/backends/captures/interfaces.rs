//! Matches the interfaces of a capture file to the ports that the file was given for.

use trafspec_ir::program::Direction;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_wire::capture::CaptureInterface;

use super::frame::Role;
use super::{CaptureFile, Tap};
use crate::evidence::LOST_INTERFACE;

/// A message lists at most this many of a file's interfaces.
const INTERFACES_LISTED: usize = 32;

/// What one interface of a file holds.
pub(super) struct Interface {
    /// Ports that send come first, so that a frame is seen to leave before it is seen to arrive.
    pub roles: Vec<Role>,
    /// How many of its frames the capture kept only the start of.
    pub cut_frames: u64,
    /// How many nanoseconds its timestamps may be from the truth.
    pub time_error: u64,
    /// It was given as what two ports received.
    pub has_two_receivers: bool,
    /// It was given both as what one port sent and as what another received.
    pub is_both_ends: bool,
}

impl Interface {
    /// Finds the roles of the file's interface `number`.
    ///
    /// In an export, a receiving port gets its frames by where they are sent, and not by their interface.
    pub fn new(file: &CaptureFile, number: usize, is_export: bool, trial: &Trial) -> Result<Self, Problem> {
        let mut roles: Vec<Role> = Vec::new();
        for tap in &file.taps {
            if is_export && tap.is_whole_file_rx() {
                continue;
            }
            if !takes_interface(file, tap, number, trial)? {
                continue;
            }
            let sends = tap.direction == Direction::Tx;
            let receives = tap.direction == Direction::Rx;
            match roles.iter_mut().find(|role| role.port == tap.port) {
                Some(role) => {
                    role.sends |= sends;
                    role.receives |= receives;
                }
                None => roles.push(Role { port: tap.port, sends, receives }),
            }
        }
        roles.sort_by_key(|role| !role.sends);
        let receivers = roles.iter().filter(|role| role.receives).count();
        Ok(Self {
            cut_frames: 0,
            time_error: file.reader.interfaces()[number].resolution.nanos() - 1,
            has_two_receivers: receivers > 1,
            is_both_ends: roles.len() > 1 && receivers > 0,
            roles,
        })
    }
}

/// Whether the frames of interface `number` belong to the tap's port.
///
/// An interface that the user named wins. Next comes one that has the name of the port or of its device in the lab.
/// Failing both, the port takes the whole file, provided that all its interfaces have the same name.
fn takes_interface(file: &CaptureFile, tap: &Tap, number: usize, trial: &Trial) -> Result<bool, Problem> {
    let all = file.reader.interfaces();
    let interface = &all[number];
    let holds_lost_frames = |it: &CaptureInterface| it.name.as_ref().is_some_and(|name| name.ends_with(LOST_INTERFACE));
    if holds_lost_frames(interface) {
        let is_chosen = tap.interface.as_ref().is_some_and(|wanted| is_called(wanted, number, interface));
        if is_chosen || all.iter().all(holds_lost_frames) {
            let message = format!("{} holds frames that were lost, not what a port sent or received", file.name);
            return Err(Problem::error(message).help("give `arrived.pcapng`, which `run --capture` writes beside it"));
        }
        return Ok(false);
    }
    if let Some(wanted) = &tap.interface {
        return Ok(is_called(wanted, number, interface));
    }
    let port = &trial.port(tap.port).name;
    let is_named_for_port = |candidate: &CaptureInterface| {
        candidate.name.as_ref().is_some_and(|name| name == port || Some(name) == tap.device.as_ref())
    };
    if all.iter().any(is_named_for_port) {
        return Ok(is_named_for_port(interface));
    }
    if all.iter().any(|other| other.name != interface.name) {
        let message = format!("{} has several interfaces, and none is called `{port}`", file.name);
        let flag = if tap.direction == Direction::Tx { "--tx" } else { "--rx" };
        let help = format!("choose one with `{flag} {port}@INTERFACE=FILE`; {}", listing(file));
        return Err(Problem::error(message).help(help));
    }
    Ok(true)
}

/// Checks that the file has each interface that the user named. Only at the file's end are they all known.
pub(super) fn check_named_interfaces(file: &CaptureFile) -> Result<(), Problem> {
    for wanted in file.taps.iter().filter_map(|tap| tap.interface.as_ref()) {
        let mut all = file.reader.interfaces().iter().enumerate();
        if !all.any(|(number, interface)| is_called(wanted, number, interface)) {
            return Err(Problem::error(format!("{} has no interface `{wanted}`", file.name)).help(listing(file)));
        }
    }
    Ok(())
}

fn is_called(wanted: &str, number: usize, interface: &CaptureInterface) -> bool {
    interface.name.as_deref() == Some(wanted) || wanted.parse() == Ok(number)
}

fn listing(file: &CaptureFile) -> String {
    let listed = file.reader.interfaces().iter().enumerate().take(INTERFACES_LISTED);
    let names: Vec<String> =
        listed.map(|(number, interface)| interface.name.clone().unwrap_or_else(|| number.to_string())).collect();
    format!("its interfaces are: {}", names.join(", "))
}
