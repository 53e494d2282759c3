//! A capture as the text of a spec.

mod check;
mod clock;
mod divide;
mod flow;
mod frame;
mod outcome;
mod pattern;
mod replay;
mod stream;
mod text;
mod timing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use clock::Clock;
use divide::Divider;
use flow::Flow;
use frame::{Fill, Frame, Part, Slot};
use outcome::Writer;
use stream::Stream;
use timing::Link;
use trafspec_ir::program::Program;
use trafspec_ir::source::Problem;
use trafspec_wire::FCS_LEN;
use trafspec_wire::capture::{CaptureInterface, Record};

use super::Imported;

/// Patterns are sought in so many frames. Later ones can only continue them.
const SAMPLE: usize = 200_000;
const MOST_STREAMS: usize = 256;
/// Of the streams that are only like their frames.
const MOST_LOOSE: usize = 24;
/// So many frames or conversations that keep one pace are taken for a generator's.
const MANY: u64 = 100;

/// A sending port: one end of a captured link.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Side {
    interface: u32,
    /// It answers the end that was heard first.
    far: bool,
}

/// What all frames of a stream share.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    side: Side,
    stack: Vec<Part>,
    signed: Option<u16>,
    made_header: bool,
}

/// Frames that the spec has no means to repeat.
#[derive(Default)]
struct ImportAnomalies {
    foreign: u64,
    cut: u64,
    short: u64,
    long: u64,
    made_header: u64,
    bad_fcs: u64,
    backward: u64,
    beyond_streams: u64,
    beyond_sample: u64,
    /// This is the side and the time of the first of those.
    first_beyond_sample: Option<(Side, f64)>,
}

/// Takes a capture's records in order, in bounded memory.
#[derive(Default)]
pub struct Importer {
    records: u64,
    odd: ImportAnomalies,
    clock: Clock,
    scratch: Vec<u8>,
    sampled: usize,
    /// Whether each sender on an interface is at the far end.
    senders: HashMap<(u32, u64), bool>,
    latest: HashMap<Side, f64>,
    groups: Vec<(Key, Vec<Frame>)>,
    /// Into `groups` while the sample fills, and into `streams` after that.
    places: HashMap<Key, Vec<usize>>,
    streams: Vec<Stream>,
    flows: Vec<Flow>,
    links: BTreeMap<Side, Link>,
    /// Whether the search for streams was cut short.
    gave_up: bool,
}

impl Importer {
    pub fn add(&mut self, record: &Record) {
        self.records += 1;
        let (sampling, mut stack, odd) = (self.sampled < SAMPLE, Vec::new(), &mut self.odd);
        let ethernet = record.ethernet(&mut self.scratch);
        let Some((ethernet, mut frame)) = ethernet.and_then(|it| Some((it, Frame::read(&it, &mut stack, sampling)?)))
        else {
            odd.foreign += 1;
            return;
        };
        odd.cut += u64::from(ethernet.is_cut());
        odd.short += u64::from(ethernet.len + FCS_LEN < frame.size as usize);
        odd.long += u64::from(ethernet.len + FCS_LEN > frame.size as usize);
        odd.made_header += u64::from(ethernet.made_header);
        odd.bad_fcs += u64::from(ethernet.bad_fcs);

        let (interface, [source, destination]) = (record.interface, frame.ends(&stack));
        let known = |end| self.senders.get(&(interface, end)).copied();
        let far = known(source).or(known(destination).map(|far| !far)).unwrap_or(false);
        let key = Key { side: Side { interface, far }, stack, signed: frame.signed, made_header: ethernet.made_header };
        frame.time = self.clock.time(record.time);
        if sampling {
            self.senders.insert((interface, source), far);
            self.latest.entry(key.side).or_default();
        }
        if let Some(latest) = self.latest.get_mut(&key.side) {
            odd.backward += u64::from(frame.time < *latest);
            *latest = latest.max(frame.time);
            frame.time = *latest;
        }
        if !sampling {
            let side = key.side;
            let places = self.places.get(&key).or_else(|| self.places.get(&Key { signed: None, ..key }));
            let mut candidates = places.into_iter().flatten();
            if !candidates.any(|&at| self.streams[at].follow(&frame)) {
                odd.beyond_sample += 1;
                odd.first_beyond_sample.get_or_insert((side, frame.time));
            }
            return;
        }
        let place = self.places.entry(key).or_insert_with_key(|key| {
            self.groups.push((key.clone(), Vec::new()));
            vec![self.groups.len() - 1]
        });
        self.groups[place[0]].1.push(Frame { number: self.sampled, ..frame });
        self.sampled += 1;
        if self.sampled == SAMPLE {
            self.find_links();
            self.find_streams();
        }
    }

    /// One payload of noise in 262,144 ends in what looks like a signature.
    fn forget_chance_signatures(&mut self) {
        for at in 0..self.groups.len() {
            let (key, frames) = &self.groups[at];
            let Some(&[host]) = self.places.get(&Key { signed: None, ..key.clone() }).map(Vec::as_slice) else {
                continue;
            };
            let noisy = frames.first().is_some_and(|frame| matches!(frame.fill, Fill::Other(_) | Fill::Prefix(_)));
            if noisy && frames.len() * 1000 < self.groups[host].1.len() {
                for frame in std::mem::take(&mut self.groups[at].1) {
                    let frames = &mut self.groups[host].1;
                    frames.insert(frames.partition_point(|it| it.time <= frame.time), Frame { signed: None, ..frame });
                }
            }
        }
        self.groups.retain(|(_, frames)| !frames.is_empty());
    }

    fn find_links(&mut self) {
        self.forget_chance_signatures();
        let mut sides = BTreeMap::<Side, Vec<&mut Frame>>::new();
        self.groups.iter_mut().for_each(|(key, frames)| sides.entry(key.side).or_default().extend(frames));
        for (side, mut frames) in sides {
            frames.sort_by(|a, b| a.time.total_cmp(&b.time));
            self.links.insert(side, Link::carrying(&mut frames, self.clock.tick()));
        }
    }

    /// Finds streams among the frames that are no flow's.
    fn find_streams(&mut self) {
        let of_flows: HashSet<usize> = self.flows.iter().flat_map(|flow| flow.numbers.iter().copied()).collect();
        let mut groups = Vec::new();
        for (key, frames) in &self.groups {
            let frames: Vec<&Frame> = frames.iter().filter(|frame| !of_flows.contains(&frame.number)).collect();
            if !frames.is_empty() {
                groups.push((key, frames));
            }
        }
        groups.sort_by_key(|(_, frames)| Reverse(frames.len()));
        let (mut streams, mut spare) = (Vec::new(), 0);
        for (key, frames) in groups.into_iter().take(MOST_STREAMS) {
            // Each group has its share of the effort, and what those before it left.
            spare += (divide::EFFORT / self.sampled).min(4000) * frames.len();
            let link = self.links[&key.side];
            let parts = Divider::divide(frames, &Slot::all(&key.stack), link, &mut spare);
            self.gave_up |= spare == 0;
            streams.extend(parts.iter().map(|frames| Stream::fit(key, frames, link)));
        }
        streams.sort_by_key(|stream| Reverse(stream.count));
        let mut loose = 0;
        streams.retain(|stream| {
            loose += usize::from(!stream.is_patterned());
            stream.is_patterned() || loose <= MOST_LOOSE
        });
        streams.truncate(MOST_STREAMS);
        self.odd.beyond_streams =
            (self.sampled - of_flows.len()) as u64 - streams.iter().map(|stream| stream.count).sum::<u64>();
        // Of frames that are due together, those of the stream that is sent first leave first.
        streams
            .sort_by_key(|stream| (stream.key.signed.unwrap_or(u16::MAX), stream.frames[0].0 as u64, stream.key.side));
        self.places.clear();
        let (patterned, others): (Vec<_>, Vec<_>) = (0..streams.len()).partition(|&at| streams[at].is_patterned());
        for at in patterned.into_iter().chain(others) {
            self.places.entry(streams[at].key.clone()).or_default().push(at);
        }
        self.streams = streams;
    }

    /// `source` is what the spec calls the capture. `file` is its path, if a replay may send it.
    /// `compile` gives a spec's program, if it has no errors.
    pub fn finish(
        mut self,
        source: &str,
        file: Option<&str>,
        interfaces: &[CaptureInterface],
        compile: &dyn Fn(&str) -> Option<Program>,
    ) -> Result<Imported, Problem> {
        if self.records == 0 {
            return Err(
                Problem::error("it has no packets").help("capture again, and check the interface and the filter")
            );
        }
        if self.sampled == 0 {
            return Err(Problem::error("none of its packets has an Ethernet form")
                .help("capture on an Ethernet, Linux cooked, raw IP or loopback link, and keep whole headers"));
        }
        // Only streams are followed beyond the sample.
        if self.sampled < SAMPLE {
            self.find_links();
            self.flows = flow::find(&self.groups, &self.links);
            let writer = Writer { importer: &self, interfaces, compile };
            if !writer.has_good_flows(file.is_some()) {
                self.flows.clear();
            }
            self.find_streams();
        }
        self.streams.iter_mut().for_each(Stream::settle_rate);
        Ok(Writer { importer: &self, interfaces, compile }.write(source, file))
    }
}
