//! Reads the `traffic.pcapng` of an export as if each of its frames had arrived where it is sent.
//!
//! Such a file has one interface for each port, in the order of the ports, and each holds what that port sends.

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::{Destination, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use super::frame::{Frame, Role};
use super::{CaptureFile, Tap};

/// Whether a file is an export that was given as `--rx`, judged by its first frame, which is on `port`'s interface.
pub(super) fn starts_an_export(file: &CaptureFile, first: &Frame, port: PortId, trial: &Trial) -> bool {
    let interface_names = file.reader.interfaces().iter().map(|interface| interface.name.as_ref());
    let port_names = trial.ports.iter().map(|port| Some(&port.name));
    interface_names.eq(port_names)
        && first.is_on_trial_clock()
        // A host that has no time of day counts from its boot.
        && first.time <= (trial.end() + trial.settle).nanos().0 as i64
        && is_sent_by(first, port, trial)
        && file.taps.iter().any(Tap::is_whole_file_rx)
}

/// The capture of a run has the same interfaces as an export, but its first frame is one that the port received.
fn is_sent_by(first: &Frame, port: PortId, trial: &Trial) -> bool {
    if let Some(stream) = signed_stream(first, trial) {
        return stream.from == port;
    }
    let only_sends = !trial.receiving_ports().contains(&port);
    let has_ports_mac = first.bytes.get(6..12) == Some(&trial.port(port).mac.0[..]);
    trial.streams_from(port).any(|(id, stream)| {
        let first_planned = || FrameBuilder::new(id, stream).frame(0, Stamp::new(TrialTag::default(), 0));
        only_sends || has_ports_mac || first_planned() == first.bytes
    })
}

/// Adds to `roles` the ports at which a frame that `from` sends would arrive.
pub(super) fn add_receivers(
    roles: &mut Vec<Role>,
    file: &CaptureFile,
    frame: &Frame,
    from: PortId,
    trial: &Trial,
) -> Result<(), Problem> {
    let signed = signed_stream(frame, trial);
    let is_departure = match signed {
        Some(stream) => stream.from == from,
        None => trial.streams_from(from).next().is_some(),
    };
    if !is_departure {
        let message = format!("{} starts as an export, but also holds frames that arrived", file.name);
        return Err(Problem::error(message).help("name the interface of each port: `--rx PORT@INTERFACE=FILE`"));
    }
    for tap in file.taps.iter().filter(|tap| tap.is_whole_file_rx()) {
        let arrives = match signed {
            Some(stream) => goes_to(stream, tap.port),
            // The frame does not say which of the port's streams it belongs to.
            None => trial.streams_from(from).any(|(_, stream)| goes_to(stream, tap.port)),
        };
        if arrives {
            roles.push(Role { port: tap.port, sends: false, receives: true });
        }
    }
    Ok(())
}

/// A frame that may take any of several ports is taken to arrive at the first.
fn goes_to(stream: &Stream, port: PortId) -> bool {
    match &stream.to {
        Destination::Any(ports) => ports.first() == Some(&port),
        to => to.ports().contains(&port),
    }
}

/// The stream that the frame's signature names.
fn signed_stream<'a>(frame: &Frame, trial: &'a Trial) -> Option<&'a Stream> {
    let signature = Signature::at_end(&frame.bytes)?;
    trial.streams.get(usize::from(signature.stream)).filter(|stream| stream.signed)
}
