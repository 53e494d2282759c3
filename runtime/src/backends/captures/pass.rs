//! The one pass over all frames: finds the trial's tag, and tells the frames that leave a port from those that arrive.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use trafspec_ir::program::{Direction, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{Protocol, bits, capture};

use super::Tap;
use super::analyser::{CaptureAnalyser, Known, arrival};
use super::source::{Frame, Role};
use super::timing::{DelayStats, SendTimes};

/// Unknown frames that are kept until the tag is found, since they may be damaged frames of the trial.
const HELD_FOR_THE_TAG: usize = 1 << 12;
/// For arrivals that are read before their departures, as in a file that dumpcap wrote from several interfaces.
const WAITING_BYTES: usize = 16 << 20;
const WAITING_OVERHEAD: usize = 128;
/// A first frame that takes longer than this, and longer than the trial settles, shows that two clocks differ.
const LONGEST_LATENCY: u64 = 10_000_000_000;

/// What was noticed of one stream, beside its counts.
pub(super) struct Observed {
    /// For each of its destinations.
    pub delays: Vec<DelayStats>,
    /// Frames in a receive capture of its own port that were taken as leaving.
    pub leaving: u64,
    /// It is sent to its own port, where frames were seen that may have been leaving.
    pub may_be_leaving: bool,
    /// Whether a capture without Ethernet headers had it inbound, and whether outbound.
    pub directions: [bool; 2],
    /// The source addresses of its frames.
    source_macs: Option<RangeInclusive<u128>>,
}

pub(super) struct Pass<'a> {
    pub trial: &'a Trial,
    pub arrivals: CaptureAnalyser<'a>,
    /// For transmit captures.
    sending: CaptureAnalyser<'a>,
    /// For the frames that leave in a receive capture.
    leaving: CaptureAnalyser<'a>,
    pub send_times: SendTimes,
    pub streams: Vec<Observed>,
    /// By port.
    sends: Vec<bool>,
    pub lacks_ethernet: Vec<bool>,
    pub export_tag: TrialTag,
    pub tag: Option<TrialTag>,
    tag_was_given: bool,
    /// The frames that fit the trial but for their tag.
    pub other_tags: BTreeMap<u16, u64>,
    held: VecDeque<(Frame, Role)>,
    waiting: VecDeque<(Frame, PortId, Known)>,
    waiting_bytes: usize,
    longest_latency: i64,
    pub arrived: u64,
    pub foreign: u64,
    /// Frames that a transmit capture holds more than once.
    pub repeated: u64,
}

impl Observed {
    fn new(stream: &Stream) -> Self {
        let eth = stream.packet.layers.first().filter(|layer| layer.protocol() == Some(Protocol::Eth));
        let source_macs = eth
            .filter(|_| stream.replay.is_none())
            .and_then(|eth| eth.get("src")?.bounds())
            .map(|(least, most)| least..=most);
        let delays = vec![DelayStats::default(); stream.to.ports().len()];
        Self { delays, leaving: 0, may_be_leaving: false, directions: [false; 2], source_macs }
    }

    /// False for a frame that a router has forwarded.
    fn looks_as_sent(&self, frame: &Frame) -> bool {
        let macs = self.source_macs.as_ref().filter(|_| !frame.made_header && frame.bytes.len() >= 12);
        macs.is_none_or(|macs| macs.contains(&bits::read(&frame.bytes, 48, 48)))
    }
}

impl<'a> Pass<'a> {
    /// `leaving` is the trial with each stream sent to its own port.
    pub fn new(trial: &'a Trial, leaving: &'a Trial, taps: &[Tap], tag: Option<TrialTag>) -> Self {
        let export_tag = trial.free_tag(TrialTag::default());
        let has_tx = |port| taps.iter().any(|tap| tap.port == port && tap.direction == Direction::Tx);
        let senders = trial.sending_ports();
        let mut pass = Self {
            trial,
            arrivals: CaptureAnalyser::new(trial, export_tag),
            sending: CaptureAnalyser::new(leaving, export_tag),
            leaving: CaptureAnalyser::new(leaving, export_tag),
            send_times: SendTimes::new(trial, has_tx),
            streams: trial.streams.iter().map(Observed::new).collect(),
            sends: (0..trial.ports.len()).map(|port| senders.contains(&PortId(port))).collect(),
            lacks_ethernet: vec![false; trial.ports.len()],
            export_tag,
            tag: None,
            tag_was_given: tag.is_some(),
            other_tags: BTreeMap::new(),
            held: VecDeque::new(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            longest_latency: trial.settle.nanos().0.max(LONGEST_LATENCY) as i64,
            arrived: 0,
            foreign: 0,
            repeated: 0,
        };
        let needs_none = trial.streams.iter().all(|stream| !stream.signed && !stream.is_empty_tcp());
        if let Some(tag) = Some(export_tag).filter(|_| needs_none).or(tag) {
            pass.adopt(tag);
        }
        pass
    }

    fn adopt(&mut self, tag: TrialTag) {
        self.tag = Some(tag);
        [&mut self.arrivals, &mut self.sending, &mut self.leaving].into_iter().for_each(|analyser| analyser.adopt(tag));
        std::mem::take(&mut self.held).into_iter().for_each(|(frame, role)| self.see(&frame, role));
    }

    #[inline]
    pub fn see(&mut self, frame: &Frame, role: Role) {
        self.lacks_ethernet[role.port.0] |= frame.made_header && role.receives;
        if !frame.cut && !self.place(frame, role) {
            self.see_unknown(frame, role);
        }
    }

    fn see_unknown(&mut self, frame: &Frame, role: Role) {
        let arrival = arrival(frame, role.port, Nanos(0));
        let tag = if self.tag_was_given { None } else { self.arrivals.analyser.tag_of(arrival) };
        match (self.tag, tag.filter(|&tag| self.trial.free_tag(tag) == tag)) {
            (None, Some(tag)) => {
                self.held.push_back((frame.clone(), role));
                self.adopt(tag);
            }
            (None, None) => {
                self.held.push_back((frame.clone(), role));
                if self.held.len() > HELD_FOR_THE_TAG {
                    self.foreign += u64::from(self.held.pop_front().is_some_and(|(_, role)| role.receives));
                }
            }
            (Some(own), Some(other)) if other != own => {
                *self.other_tags.entry(other.number()).or_default() += 1;
                self.foreign += u64::from(role.receives);
            }
            _ if role.receives => self.tally(|pass| pass.arrivals.analyser.salvage(arrival)),
            _ => {}
        }
    }

    fn tally(&mut self, is_ours: impl FnOnce(&mut Self) -> bool) {
        *(if is_ours(self) { &mut self.arrived } else { &mut self.foreign }) += 1;
    }

    /// Returns whether the frame is known.
    #[inline]
    fn place(&mut self, frame: &Frame, role: Role) -> bool {
        if self.sends[role.port.0] {
            let has_left = if role.sends { self.departs(frame, role) } else { self.leaves(frame, role.port) };
            if has_left {
                return true;
            }
        }
        let known = if role.receives { self.arrivals.identify(frame, role.port) } else { None };
        let Some(known) = known else { return false };
        let (stream, observed) = (self.trial.stream(known.stream), &mut self.streams[known.stream.index()]);
        if stream.from == role.port && !role.sends && !frame.is_on_trial_clock() {
            observed.may_be_leaving |= stream.to.ports().contains(&role.port) && observed.looks_as_sent(frame);
        }
        if self.send_times.ports[stream.from.0].is_some() && !(self.waiting.is_empty() && self.has_left(known)) {
            self.waiting_bytes += frame.bytes.len() + WAITING_OVERHEAD;
            self.waiting.push_back((frame.clone(), role.port, known));
            self.release(WAITING_BYTES);
        } else {
            self.arrive(frame, role.port, known);
        }
        true
    }

    /// For a frame in a transmit capture. Returns whether nothing more is to be done with it.
    fn departs(&mut self, frame: &Frame, Role { port, receives, .. }: Role) -> bool {
        let Some(known) = self.sending.identify(frame, port) else { return false };
        if self.trial.stream(known.stream).from != port {
            return !receives;
        }
        let awaited = self.sending.awaits(known, port);
        let ours = self.sending.count(frame, port, known, 0, 0);
        if awaited && !self.sending.awaits(known, port) {
            self.send_times.record(port, known.stream, known.identity.index, frame);
            self.release(WAITING_BYTES);
            return true;
        }
        let is_repeat = ours && !awaited && !receives && self.streams[known.stream.index()].looks_as_sent(frame);
        self.repeated += u64::from(is_repeat);
        !receives
    }

    /// Whether a frame in a receive capture is one that the port itself sends, seen for the first time.
    ///
    /// The direction in a file is no guide: it is reversed for a capture on the device's side of the cable.
    fn leaves(&mut self, frame: &Frame, port: PortId) -> bool {
        let Some(known) = self.leaving.identify(frame, port) else { return false };
        let (stream, observed) = (self.trial.stream(known.stream), &mut self.streams[known.stream.index()]);
        let leaves = !stream.to.ports().contains(&port)
            && self.leaving.awaits(known, port)
            && observed.looks_as_sent(frame)
            && self.leaving.count(frame, port, known, 0, 0)
            && !self.leaving.awaits(known, port);
        observed.leaving += u64::from(leaves);
        leaves
    }

    fn has_left(&self, known: Known) -> bool {
        self.send_times.have_passed(known.stream, known.identity.index)
    }

    /// Counts the waiting arrivals whose departures have been read, and any more that there is no room for.
    #[inline]
    fn release(&mut self, room: usize) {
        while self.waiting.front().is_some_and(|&(.., known)| self.waiting_bytes > room || self.has_left(known))
            && let Some((frame, port, _)) = self.waiting.pop_front()
        {
            // Which of several like frames it is depends on those that were counted meanwhile.
            let known = self.arrivals.identify(&frame, port);
            match known {
                Some(known) if self.waiting_bytes <= room && !self.has_left(known) => {
                    return self.waiting.push_front((frame, port, known));
                }
                Some(known) => self.arrive(&frame, port, known),
                None => self.foreign += 1,
            }
            self.waiting_bytes -= frame.bytes.len() + WAITING_OVERHEAD;
        }
    }

    #[inline]
    fn arrive(&mut self, frame: &Frame, port: PortId, known: Known) {
        let (stream, observed) = (self.trial.stream(known.stream), &mut self.streams[known.stream.index()]);
        let destination = stream.to.ports().iter().position(|&to| to == port);
        if let (true, Some(_), Some(direction)) = (frame.made_header, destination, frame.direction) {
            observed.directions[usize::from(direction == capture::Direction::Outbound)] = true;
        }
        if frame.bad_fcs {
            self.arrivals.analyser.count_corrupted(known.stream, known.identity.index, port);
            return self.arrived += 1;
        }
        let (mut delay, mut latency) = (0, 0);
        if let Some(destination) = destination.filter(|_| self.arrivals.awaits(known, port)) {
            let (left, one_clock, coarseness) = match &self.send_times.ports[stream.from.0] {
                Some(sending) => (self.send_times.time(known.stream, known.identity.index), true, sending.coarseness),
                None => (
                    Some(known.left as i64),
                    frame.is_on_trial_clock() && self.tag.is_none_or(|tag| tag == self.export_tag),
                    0,
                ),
            };
            let possible = -(coarseness.max(frame.coarseness) as i64)..=self.longest_latency;
            let is_latency = |offset| one_clock && possible.contains(&offset);
            (delay, latency) = observed.delays[destination].add(frame, left, is_latency);
            // Without a signature there is no jitter to keep, and the last latency helps to tell twins apart.
            latency = if stream.signed { latency } else { delay.max(0) as u64 };
        }
        self.tally(|pass| pass.arrivals.count(frame, port, known, known.left.saturating_add_signed(delay), latency));
    }

    /// After the last frame.
    pub fn flush(&mut self) {
        self.release(0);
        self.foreign += self.held.drain(..).filter(|(_, role)| role.receives).count() as u64;
    }
}
