//! A capture as the text of a spec.

mod check;
mod clock;
mod divide;
mod frame;
mod pattern;
mod stream;
mod text;
mod timing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use check::Fidelity;
use clock::Clock;
use divide::Divider;
use frame::{Fill, Frame, Part, Slot};
use stream::Stream;
use text::Spec;
use timing::{Link, round};
use trafspec_ir::program::Program;
use trafspec_ir::source::Problem;
use trafspec_ir::units::Quantity;
use trafspec_wire::FCS_LEN;
use trafspec_wire::capture::{CaptureInterface, Record};

use super::Imported;
use super::spec_text::{one_line, show_time};

/// Patterns are sought in so many frames. Later ones can only continue them.
const SAMPLE: usize = 200_000;
const MOST_STREAMS: usize = 256;
/// Of the streams that are only like their frames.
const MOST_LOOSE: usize = 24;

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
            let places = self.places.get(&key).or_else(|| self.places.get(&Key { signed: None, ..key }));
            let mut candidates = places.into_iter().flatten();
            odd.beyond_sample += u64::from(!candidates.any(|&at| self.streams[at].follow(&frame)));
            return;
        }
        let place = self.places.entry(key).or_insert_with_key(|key| {
            self.groups.push((key.clone(), Vec::new()));
            vec![self.groups.len() - 1]
        });
        self.groups[place[0]].1.push(frame);
        self.sampled += 1;
        if self.sampled == SAMPLE {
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

    fn find_streams(&mut self) {
        self.forget_chance_signatures();
        let (mut groups, mut sides) = (std::mem::take(&mut self.groups), BTreeMap::<Side, Vec<&mut Frame>>::new());
        groups.iter_mut().for_each(|(key, frames)| sides.entry(key.side).or_default().extend(frames));
        for (side, mut frames) in sides {
            frames.sort_by(|a, b| a.time.total_cmp(&b.time));
            self.links.insert(side, Link::carrying(&mut frames, self.clock.tick()));
        }
        groups.sort_by_key(|(_, frames)| Reverse(frames.len()));
        let (mut streams, mut spare) = (Vec::new(), 0);
        for (key, frames) in groups.iter().take(MOST_STREAMS) {
            // Each group has its share of the effort, and what those before it left.
            spare += (divide::EFFORT / self.sampled).min(4000) * frames.len();
            let link = self.links[&key.side];
            let parts = Divider::divide(frames.iter().collect(), &Slot::all(&key.stack), link, &mut spare);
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
        self.odd.beyond_streams = self.sampled as u64 - streams.iter().map(|stream| stream.count).sum::<u64>();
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

    /// `source` is what the spec calls the capture. `compile` gives a spec's program, if it has no errors.
    pub fn finish(
        mut self,
        source: &str,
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
        if self.sampled < SAMPLE {
            self.find_streams();
        }
        self.streams.iter_mut().for_each(Stream::settle_rate);
        // The load is reckoned roughly here and exactly by the compiler, so a full port gets more than one try.
        let attempt = |headroom| {
            let spec = Spec::new(&self.streams, &self.links, interfaces, headroom);
            let fidelity = check::compare(&compile(&spec.text(&[], &[]))?, &self.streams)?;
            Some((spec, fidelity))
        };
        let Some((spec, fidelity)) = [0.98, 1.001, 2.0, 16.0].into_iter().find_map(attempt) else {
            let spec = Spec::new(&self.streams, &self.links, interfaces, 1.0).text(&[], &[]);
            return Ok(Imported::new(spec, Vec::new()));
        };

        let mut warnings = self.anomalies();
        let mut head = vec![format!("Imported from {}: {}.", one_line(source), frames(self.records))];
        head.push("Port speeds are the least that the timestamps allow.".to_owned());
        head.extend(warnings.iter().map(|warning| sentence(warning)));
        let mut comments = Vec::new();
        for ((stream, name), &fidelity) in self.streams.iter().zip(&spec.names).zip(&fidelity) {
            let flaws = self.flaws(stream, fidelity);
            let checked = frames(stream.frames.len() as u64);
            comments.push(if flaws.is_empty() {
                vec![format!("Gives the bytes and times of {checked} of the capture.")]
            } else {
                warnings.push(format!("`{name}` is approximate: {}", flaws.join("; ")));
                let lead = format!("Approximates {checked} of the capture:");
                [lead].into_iter().chain(flaws.iter().map(|flaw| format!("- {flaw}"))).collect()
            });
        }
        if self.streams.iter().any(Stream::is_conversation) {
            let note = "TCP conversations are sent as streams, which a stateful device will refuse: write a `flow`";
            head.push(sentence(note));
            warnings.push(note.to_owned());
        }
        if !warnings.is_empty() {
            let note = "for an exact copy, send the capture itself with `replay`";
            head.push(sentence(note));
            warnings.push(note.to_owned());
        }
        Ok(Imported::new(spec.text(&head, &comments), warnings))
    }

    fn flaws(&self, stream: &Stream, Fidelity { same, shift }: Fidelity) -> Vec<String> {
        let (mut flaws, checked) = (stream.notes.clone(), stream.frames.len());
        if same < checked {
            flaws.push(format!(
                "the bytes differ in {} of {}",
                number((checked - same) as u64),
                frames(checked as u64)
            ));
        }
        if shift > self.clock.tick() {
            flaws.push(format!("times differ by up to {}", show_time(round(shift, 2) / 1e9)));
        }
        flaws
    }

    fn anomalies(&self) -> Vec<String> {
        let (odd, sample) = (&self.odd, number(SAMPLE as u64));
        let beyond_streams =
            format!("left out, beyond the limit of {MOST_STREAMS} streams, {MOST_LOOSE} of them without a pattern");
        let beyond_sample = format!("left out, as they continue no stream of the first {sample} frames");
        let counted = [
            (odd.foreign, "left out, having no Ethernet form"),
            (odd.beyond_streams, beyond_streams.as_str()),
            (odd.beyond_sample, beyond_sample.as_str()),
            (odd.cut, "cut by the capture, and sent at full length with other bytes"),
            (odd.short, "padded to the least size that a stream may send"),
            (odd.long, "shortened to 16KiB"),
            (odd.made_header, "without MACs, and given those of the ports"),
            (odd.bad_fcs, "with a wrong FCS, and sent with a right one"),
            (self.clock.missing, "without a time, and taken as 1ms apart"),
            (
                self.clock.jumps,
                "after a jump of the clock (back, over a day on, or past 7 days), which is taken as 1ms",
            ),
            (odd.backward, "stamped before the frame ahead, and given its time"),
        ];
        let counted = counted.into_iter().filter(|&(count, _)| count > 0);
        let mut notes: Vec<String> = counted.map(|(count, what)| format!("{} {what}", frames(count))).collect();
        if self.records - odd.foreign > SAMPLE as u64 {
            notes.push(format!(
                "streams were found and checked in the first {sample} frames; of later ones, only the patterned \
                 fields, the sizes and the average rate were checked"
            ));
        }
        if self.gave_up {
            notes.push("the search for streams reached its limit, so some may not have come apart".to_owned());
        }
        notes
    }
}

fn number(count: u64) -> String {
    Quantity::number(count).to_string()
}

fn frames(count: u64) -> String {
    format!("{} frame{}", number(count), if count == 1 { "" } else { "s" })
}

fn sentence(note: &str) -> String {
    format!("{}{}.", note[..1].to_uppercase(), &note[1..])
}
