//! A stream's rates and first frame, for a hover.

use trafspec_ir::limits;
use trafspec_ir::program::{Program, RateSpec, Send, TrafficId, TrialSpec};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Quantity, Time, Unit};

/// For traffic that no trial sends: long enough for even a very slow stream to have a frame.
const HOUR: Time = Time(Exact::whole(3600));

/// As the first trial that sends it has it, in `test` if that has one. `None` if it cannot be sent.
pub(super) fn describe(program: &Program, id: TrafficId, test: Option<&str>) -> Option<Vec<String>> {
    if !program.ports.iter().all(|port| (limits::LEAST_SPEED..=limits::SPEED).contains(&port.speed)) {
        return None;
    }
    let (own, others): (Vec<_>, Vec<_>) = program.tests.iter().partition(|known| Some(&*known.family) == test);
    let mut trials = own.into_iter().chain(others).flat_map(|test| test.trials().map(move |(_, spec)| (test, spec)));
    let sent = trials.find(|(_, spec)| !spec.has_measured_rate() && spec.sends.iter().any(|send| send.traffic == id));
    let sent = sent.and_then(|(test, spec)| Some((Trial::new(program, &program.ports, spec).ok()?, &test.name)));
    let (trial, setting) = match sent {
        Some((trial, test)) => (trial, format!("in test {test}")),
        None => (alone(program, id)?, "if it is sent alone".to_owned()),
    };
    let (first_id, first) = trial.numbered().find(|(_, stream)| stream.traffic == id)?;
    let mut lines = Vec::new();
    if first.step.is_some() {
        let steps = trial.streams.iter().filter(|stream| stream.traffic == id).count();
        lines.push(format!("{}, each of {steps} steps", Quantity::new(first.frame_rate().0, Unit::ConnectionRate)));
    }
    // Each side of a flow or of a split replay loads a port of its own.
    for port in trial.sending_ports() {
        let streams = || trial.streams_from(port).map(|(_, stream)| stream).filter(|stream| stream.traffic == id);
        if streams().next().is_some() {
            let pps = Quantity::new(streams().map(|stream| stream.frame_rate().0).sum::<Exact>(), Unit::FrameRate);
            let bps = Quantity::new(streams().map(|stream| stream.bit_rate().0).sum::<Exact>(), Unit::BitRate);
            let port = trial.port(port);
            let load = Quantity::new(bps.value / port.speed.0, Unit::Ratio);
            lines.push(format!("{pps}, {bps} at layer 1, {load} of port {}", port.name));
        }
    }
    if let RateSpec::Fill(_) = program.traffic(id).rate.value {
        lines.push(format!("# what `fill` comes to {setting}"));
    }
    let frame = trial.decoded_frames(first_id).next()?;
    lines.push(format!("first frame, {}B:", frame.size));
    lines.extend(frame.lines().map(|line| format!("  {line}")));
    Some(lines)
}

fn alone(program: &Program, id: TrafficId) -> Option<Trial> {
    let span = program.traffic(id).span;
    let sends = vec![Send { traffic: id, after: Time::ZERO, duration: Some(HOUR), span }];
    let spec = TrialSpec {
        name: None,
        span,
        sends,
        rates: Vec::new(),
        settle: Time::ZERO,
        actions: Vec::new(),
        watches: Vec::new(),
        links: Default::default(),
        listens: Vec::new(),
    };
    Trial::new(program, &program.ports, &spec).ok()
}
