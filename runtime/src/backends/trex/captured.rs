//! A trial whose frames the servers capture, as they leave and as they arrive, for our analyser.

use std::ops::Range;

use trafspec_ir::frames::{FrameBuilder, Offered, SentFrame};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::{Nanos, Time};
use trafspec_wire::signature::{Stamp, TrialTag};

use super::capture::Capture;
use super::clock::StartClock;
use super::ports::Ports;
use super::signature::Signatures;
use super::trial::{Meter, PortActivity};
use crate::analyser::{Analyser, Arrival};
use crate::backends::burst_timer::BurstTimer;
use crate::results::{Remark, TesterReport, TrialResults};

/// Room for the device's own frames, and for a few copies of ours.
const SPARE_FRAMES: u64 = 10_000;
/// Arrivals beyond this are not kept, which bounds what a broadcast storm can take.
const KEPT_BYTES: usize = 1 << 30;
/// A poll fetches this many times at most, so that the ports' neighbours are served in between.
const FETCHES_IN_A_POLL: usize = 8;
/// Two servers' clocks run at rates that differ by less than this.
const CLOCK_DRIFT: f64 = 0.01;

pub(super) struct Captured<'a> {
    trial: &'a Trial,
    tag: TrialTag,
    tolerance: Tolerance,
    signatures: Signatures<'a>,
    /// By server.
    captures: Vec<Capture>,
    /// By stream: when each of its frames left, in seconds on the trial's clock.
    departures: Vec<Vec<f64>>,
    unsigned: Vec<UnsignedStream>,
    arrivals: Vec<Arrived>,
    kept_bytes: usize,
    /// By `PortId`.
    captured_arrivals: Vec<u64>,
    recognised: u64,
    missed: u64,
    /// In seconds: how far the servers' clocks may be apart at the start, if there are several.
    clock_offset: Option<f64>,
}

struct Arrived {
    port: PortId,
    time: f64,
    bytes: Vec<u8>,
}

/// A stream whose frames are known by their bytes as they leave.
struct UnsignedStream {
    id: StreamId,
    builder: FrameBuilder,
    /// The card has yet to compute these when a frame is captured.
    checksums: Vec<Range<usize>>,
    next_frame: Vec<u8>,
}

impl UnsignedStream {
    fn new(id: StreamId, stream: &Stream, tag: TrialTag) -> Self {
        let places = stream.packet.placed().filter_map(|(start, layer)| Some(layer.place("checksum")?.within(start)));
        let checksums = places.map(|bit| bit / 8..bit / 8 + 2).collect();
        let builder = FrameBuilder::in_trial(id, stream, tag);
        let next_frame = builder.frame(0, Stamp::new(tag, 0));
        Self { id, builder, checksums, next_frame }
    }

    fn is_next(&self, frame: &[u8]) -> bool {
        let agrees = |at: usize| frame[at] == self.next_frame[at] || self.checksums.iter().any(|it| it.contains(&at));
        frame.len() == self.next_frame.len() && (0..frame.len()).all(agrees)
    }
}

fn nanos(seconds: f64) -> Nanos {
    Nanos((seconds * 1e9) as u64)
}

/// The frames of a burst without a `burst_rate` are all due at once, and each waits behind those before it.
fn planned_start(stream: &Stream, index: u64, wire_time: Time) -> Time {
    let waits_behind = if stream.burst_pace.is_some() { 0 } else { index % stream.burst };
    stream.due(index) + wire_time * waits_behind.into()
}

impl<'a> Captured<'a> {
    pub fn start(trial: &'a Trial, tag: TrialTag, tolerance: Tolerance, ports: &mut Ports) -> Result<Self, Problem> {
        let copies = trial.streams.iter().map(|stream| stream.count * (1 + stream.to.copies().max(1)));
        let limit = copies.sum::<u64>() + SPARE_FRAMES;
        let mut captures = Vec::new();
        for server in 0..ports.servers.len() {
            let numbers = ports.numbers_on(server);
            captures.push(Capture::start(&mut ports.servers[server], &numbers, &numbers, "", limit)?);
        }
        let unsigned = trial.numbered().filter(|(_, stream)| !stream.signed);
        Ok(Self {
            trial,
            tag,
            tolerance,
            signatures: Signatures::new(trial, tag),
            captures,
            departures: vec![Vec::new(); trial.streams.len()],
            unsigned: unsigned.map(|(id, stream)| UnsignedStream::new(id, stream, tag)).collect(),
            arrivals: Vec::new(),
            kept_bytes: 0,
            captured_arrivals: vec![0; trial.ports.len()],
            recognised: 0,
            missed: 0,
            clock_offset: None,
        })
    }

    /// Returns whether more frames wait on some server.
    fn fetch(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<bool, Problem> {
        let mut has_more = false;
        for server in 0..self.captures.len() {
            let (frames, more) = self.captures[server].fetch(&mut ports.servers[server])?;
            has_more |= more;
            for frame in frames {
                let Some(port) = ports.id_of(server, frame.port) else { continue };
                let time = frame.time - clock.server_starts[server];
                if frame.was_sent {
                    self.note_departure(port, time, &frame.bytes);
                } else {
                    self.keep(Arrived { port, time, bytes: frame.bytes });
                }
            }
        }
        Ok(has_more)
    }

    fn keep(&mut self, arrived: Arrived) {
        self.captured_arrivals[arrived.port.0] += 1;
        self.recognised += u64::from(self.signatures.find(&arrived.bytes).is_some());
        self.kept_bytes += size_of::<Arrived>() + arrived.bytes.len();
        if self.kept_bytes > KEPT_BYTES {
            self.missed += 1;
        } else {
            self.arrivals.push(arrived);
        }
    }

    /// A frame counts as sent only if it is the next of its stream, so any other leaves the stream short.
    fn note_departure(&mut self, port: PortId, time: f64, frame: &[u8]) {
        let trial = self.trial;
        if let Some(found) = self.signatures.find(frame) {
            let departures = &mut self.departures[found.stream];
            if found.index == departures.len() as u64 && found.index < trial.streams[found.stream].count {
                departures.push(time);
            }
            return;
        }
        let next_index = |id: StreamId| self.departures[id.index()].len() as u64;
        let senders = self.unsigned.iter_mut().filter(|it| {
            let stream = trial.stream(it.id);
            stream.from == port && next_index(it.id) < stream.count && it.is_next(frame)
        });
        let Some(sender) = senders.min_by_key(|it| trial.stream(it.id).due(next_index(it.id))) else { return };
        let index = next_index(sender.id) + 1;
        if index < trial.stream(sender.id).count {
            sender.next_frame = sender.builder.frame(index, Stamp::new(self.tag, 0));
        }
        self.departures[sender.id.index()].push(time);
    }

    /// Holds each frame's departure to its planned time.
    fn check_pace(&self, id: StreamId, stream: &Stream, tester: &mut TesterReport) -> Offered {
        let departures = &self.departures[id.index()];
        let wire_time = self.trial.port(stream.from).speed.wire_time(stream.mean_size());
        let mut earliest: f64 = 0.0;
        let mut latest: f64 = 0.0;
        let mut last = 0.0;
        for (index, left) in (0..).zip(departures) {
            last = left - planned_start(stream, index, wire_time).0.to_f64();
            earliest = earliest.min(last);
            latest = latest.max(last);
        }
        let allowed = (stream.window * self.tolerance.rate + self.tolerance.lateness).0.to_f64();
        for (by, early_or_late) in [(-earliest, "early"), (latest, "late")] {
            if by > allowed {
                tester.add(Remark::FrameOffPace { stream: stream.name.clone(), by: nanos(by).time(), early_or_late });
            }
        }
        tester.max_lateness = tester.max_lateness.max(nanos(latest));
        Offered { stream: id, frames: departures.len() as u64, lateness: nanos(last) }
    }

    /// The server stamps each frame as it hands it to the card, which shows how long each burst took.
    fn check_bursts(&self, port: PortId) -> Option<Remark> {
        let mut timer = BurstTimer::of(self.trial, port, self.tolerance.burst)?;
        for (id, stream) in self.trial.streams_from(port) {
            let departures = &self.departures[id.index()];
            let wire_time = self.trial.port(port).speed.wire_time(stream.mean_size());
            for (index, left) in (0..).zip(departures) {
                let since_first = nanos(left - departures[0]);
                timer.note_written(id, index, planned_start(stream, index, wire_time).picos(), since_first);
                timer.note_taken(since_first);
            }
        }
        timer.remark(self.trial)
    }

    /// In seconds: the most by which a signed frame seems to have arrived before it left.
    fn most_early(&self) -> f64 {
        let early = self.arrivals.iter().filter_map(|arrived| {
            let found = self.signatures.find(&arrived.bytes)?;
            Some(self.departures[found.stream].get(found.index as usize)? - arrived.time)
        });
        early.fold(0.0, f64::max)
    }

    fn analyse(&mut self, analyser: &mut Analyser<'_>) {
        // The analyser's clock cannot run below zero, and a frame may leave a little early.
        let origin = self.departures.iter().filter_map(|times| times.first()).fold(0.0, |least, &it| it.min(least));
        let mut log = Vec::new();
        for UnsignedStream { id, .. } in &self.unsigned {
            let times = (0..).zip(&self.departures[id.index()]);
            log.extend(times.map(|(index, left)| SentFrame { stream: *id, index, at: nanos(left - origin) }));
        }
        log.sort_by_key(|sent| sent.at);
        analyser.send_log().record(log);

        self.arrivals.sort_by(|a, b| a.time.total_cmp(&b.time));
        // Between servers, arrivals are moved later until none comes before it left. All move alike, which keeps jitter.
        let shift = self.clock_offset.map_or(0.0, |offset| offset.max(self.most_early()));
        for Arrived { port, mut time, mut bytes } in std::mem::take(&mut self.arrivals) {
            match self.signatures.find(&bytes) {
                Some(found) => {
                    let left = self.departures[found.stream].get(found.index as usize).copied().unwrap_or(time);
                    self.signatures.move_to_end(&mut bytes, found, nanos(left - origin));
                    time += shift;
                }
                None => {
                    self.signatures.move_damaged_to_end(&mut bytes);
                    time += self.clock_offset.map_or(0.0, |offset| offset + CLOCK_DRIFT * time.abs());
                }
            }
            analyser.frame(Arrival { port, bytes: &bytes, time: nanos(time - origin), checksum_pending: false });
        }
    }
}

impl Meter for Captured<'_> {
    fn poll(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem> {
        for _ in 0..FETCHES_IN_A_POLL {
            if !self.fetch(ports, clock)? {
                break;
            }
        }
        Ok(())
    }

    fn next_poll(&self, now: Time) -> Time {
        now + Time::millis(50)
    }

    fn sent_and_received(&self) -> (u64, u64) {
        (self.departures.iter().map(|times| times.len() as u64).sum(), self.recognised)
    }

    fn read_last(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem> {
        for (capture, server) in self.captures.iter().zip(&mut ports.servers) {
            capture.stop(server)?;
        }
        while self.fetch(ports, clock)? {}
        for (capture, server) in self.captures.iter().zip(&mut ports.servers) {
            self.missed += capture.unfetched(server)?;
        }
        if ports.servers.len() > 1 {
            self.clock_offset = Some(2.0 * clock.uncertainty.as_secs_f64());
        }
        Ok(())
    }

    fn captures(&self) -> Vec<u64> {
        self.captures.iter().map(|capture| capture.id).collect()
    }

    fn finish(mut self: Box<Self>, activity: &[PortActivity], mut tester: TesterReport) -> TrialResults {
        // The captures ran for longer than the ports' totals were taken over, so they must hold at least as many.
        let uncaptured =
            activity.iter().zip(&self.captured_arrivals).map(|(port, &it)| port.arrived.saturating_sub(it));
        let missed = self.missed.max(uncaptured.sum());
        if missed > 0 {
            tester.add(Remark::TrexCaptureMissed { frames: missed });
        }
        for (at, port) in activity.iter().enumerate() {
            let sent = self.trial.streams_from(PortId(at)).map(|(id, _)| self.departures[id.index()].len() as u64);
            port.check_sent(sent.sum(), &mut tester);
        }
        let trial = self.trial;
        let offered: Vec<Offered> =
            trial.numbered().map(|(id, stream)| self.check_pace(id, stream, &mut tester)).collect();
        tester.remarks.extend(trial.sending_ports().into_iter().find_map(|port| self.check_bursts(port)));
        tester.late = tester.max_lateness > self.tolerance.lateness.nanos();
        tester.add(Remark::TrexCaptured);
        let mut analyser = Analyser::new(trial, self.tag);
        self.analyse(&mut analyser);
        analyser.finish(offered, tester)
    }
}
