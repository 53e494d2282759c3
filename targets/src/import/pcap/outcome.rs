//! Chooses among streams, flows and a replay, and says in comments and warnings how close the spec comes.

use trafspec_ir::program::Program;
use trafspec_ir::units::Quantity;
use trafspec_wire::capture::CaptureInterface;

use super::check::{self, Comparison, Fidelity};
use super::replay::{self, Replay};
use super::stream::Stream;
use super::text::{Spec, Traffic};
use super::timing::round;
use super::{Importer, MANY, MOST_LOOSE, MOST_STREAMS, SAMPLE};
use crate::import::Imported;
use crate::import::spec_text::{one_line, show_time};

pub(super) struct Writer<'a> {
    pub importer: &'a Importer,
    pub interfaces: &'a [CaptureInterface],
    pub compile: &'a dyn Fn(&str) -> Option<Program>,
}

/// A spec that compiles, and how it compares with the capture.
struct Checked<'a> {
    traffic: Traffic<'a>,
    spec: Spec,
    comparison: Comparison,
}

impl<'a> Writer<'a> {
    fn check(&self, traffic: Traffic<'a>) -> Option<Checked<'a>> {
        // The load is reckoned roughly here and exactly by the compiler, so a full port gets more than one try.
        let attempt = |headroom| {
            let spec = Spec::new(&traffic, &self.importer.links, self.interfaces, headroom);
            let comparison = check::compare(&(self.compile)(&spec.text(&traffic, &[], &[]))?, &traffic)?;
            Some((spec, comparison))
        };
        let (spec, comparison) = [0.98, 1.001, 2.0, 16.0].into_iter().find_map(attempt)?;
        Some(Checked { traffic, spec, comparison })
    }

    /// Returns whether the flows are worth writing. A flow has its own sequence numbers, so it is seldom exact.
    pub fn has_good_flows(&self, may_replay: bool) -> bool {
        let flows = &self.importer.flows;
        if flows.is_empty() {
            return false;
        }
        let Some(checked) = self.check(Traffic { streams: Vec::new(), flows, replay: None }) else { return false };
        let mut compared = flows.iter().zip(&checked.comparison.flows);
        !may_replay || compared.all(|(flow, fidelity)| fidelity.same == flow.numbers.len() || flow.client.count >= MANY)
    }

    fn without_replay(&self) -> Traffic<'a> {
        Traffic { streams: self.importer.streams.iter().collect(), flows: &self.importer.flows, replay: None }
    }

    pub fn write(&self, source: &str, file: Option<&'a str>) -> Imported {
        let plain = self.check(self.without_replay());
        let with_replay = file.and_then(|file| self.with_replay(file, plain.as_ref()));
        let Some(checked) = with_replay.or(plain) else {
            let traffic = self.without_replay();
            let spec = Spec::new(&traffic, &self.importer.links, self.interfaces, 1.0);
            return Imported::new(spec.text(&traffic, &[], &[]), Vec::new());
        };
        self.explain(source, &checked)
    }

    /// Returns the spec in which a replay takes the place of the poor streams, or `None` if `plain` is the better one.
    fn with_replay(&self, file: &'a str, plain: Option<&Checked<'a>>) -> Option<Checked<'a>> {
        let Importer { streams, flows, odd, groups, records, .. } = self.importer;
        let fidelities = plain.iter().flat_map(|plain| &plain.comparison.streams);
        let good = streams.iter().zip(fidelities).filter(|(stream, fidelity)| replay::is_good(stream, **fidelity));
        let good: Vec<&Stream> = good.map(|(stream, _)| stream).collect();
        if plain.is_some() && good.len() == streams.len() && odd.beyond_streams + odd.beyond_sample == 0 {
            return None;
        }
        let mut sample = Vec::new();
        for (key, frames) in groups {
            sample.extend(frames.iter().map(|frame| (key.side, frame)));
        }
        sample.sort_by_key(|(_, frame)| frame.number);

        // A generator's streams are what the user is after, so they are not given up for the sake of a few strays.
        let generated = |streams: &[&Stream]| -> usize {
            let generated = streams.iter().filter(|stream| stream.count >= MANY || stream.key.signed.is_some());
            generated.map(|stream| stream.numbers.len()).chain(flows.iter().map(|flow| flow.numbers.len())).sum()
        };
        let is_generators = plain.is_some() && generated(&good) * 10 >= sample.len() * 9;
        let kept = replay::separable(&good, flows, &sample);
        if is_generators && generated(&kept) < generated(&good) {
            return None;
        }
        let of_flows: usize = flows.iter().map(|flow| flow.numbers.len()).sum();
        let not_replayed = kept.iter().map(|stream| stream.count).sum::<u64>() + of_flows as u64;
        if not_replayed > 0 {
            let replay = Replay::of_rest(file, &kept, flows, &sample, odd.first_beyond_sample);
            let mixed =
                replay.and_then(|replay| self.check_replay(Traffic { streams: kept, flows, replay: Some(replay) }));
            // The patterns were tried only on the sample. No frame may be sent twice, and none be forgotten.
            let is_whole = |mixed: &Checked| {
                mixed.comparison.replayed.iter().sum::<u64>() + not_replayed + odd.foreign + odd.long == *records
            };
            if let Some(mixed) = mixed.filter(is_whole) {
                return Some(mixed);
            }
        }
        if is_generators {
            return None;
        }
        let replay = Replay::of_rest(file, &[], &[], &sample, None);
        self.check_replay(Traffic { streams: Vec::new(), flows: &[], replay })
    }

    /// Only the compiled replay knows who its clients are, so this turns it to fit the ports.
    fn check_replay(&self, traffic: Traffic<'a>) -> Option<Checked<'a>> {
        let mut checked = self.check(traffic)?;
        let replay = checked.traffic.replay.as_mut()?;
        if checked.comparison.is_server_first {
            std::mem::swap(&mut replay.from, &mut replay.to);
        } else if replay.is_split && checked.comparison.replayed.len() < 2 {
            replay.is_split = false;
        } else {
            return Some(checked);
        }
        self.check(checked.traffic)
    }

    fn explain(&self, source: &str, Checked { traffic, spec, comparison }: &Checked) -> Imported {
        let mut warnings = self.anomalies(!traffic.streams.is_empty(), traffic.replay.is_some());
        let mut head = vec![format!("Imported from {}: {}.", one_line(source), frames(self.importer.records))];
        head.push("Port speeds are the least that the timestamps allow.".to_owned());
        head.extend(warnings.iter().map(|warning| sentence(warning)));

        let streams = traffic.streams.iter().map(|stream| (&stream.notes[..], stream.frames.len()));
        let flows = traffic.flows.iter().map(|flow| (&[][..], flow.numbers.len()));
        let fidelities = comparison.streams.iter().chain(&comparison.flows);
        let mut comments = Vec::new();
        for (((notes, count), &fidelity), name) in streams.chain(flows).zip(fidelities).zip(&spec.names) {
            let flaws = [notes, &self.differences(count, fidelity)].concat();
            let checked = frames(count as u64);
            comments.push(if flaws.is_empty() {
                vec![format!("Gives the bytes and times of {checked} of the capture.")]
            } else {
                warnings.push(format!("`{name}` is approximate: {}", flaws.join("; ")));
                let lead = format!("Approximates {checked} of the capture:");
                [lead].into_iter().chain(flaws.iter().map(|flaw| format!("- {flaw}"))).collect()
            });
        }
        let mut note = |note: &str, warnings: &mut Vec<String>| {
            head.push(sentence(note));
            warnings.push(note.to_owned());
        };
        if traffic.replay.is_some() {
            let replayed = frames(comparison.replayed.iter().sum());
            comments.push(vec![format!("Replays {replayed} of the capture, which no stream would give well.")]);
            let text = format!(
                "the spec needs the capture, from which it replays {replayed}; `--no-replay` gives streams instead"
            );
            note(&text, &mut warnings);
        } else {
            if traffic.streams.iter().any(|stream| stream.is_conversation()) {
                let text = "TCP conversations are sent as streams, which a stateful device will refuse: write a `flow`";
                note(text, &mut warnings);
            }
            if !warnings.is_empty() {
                note("for an exact copy, send the capture itself with `replay`", &mut warnings);
            }
        }
        Imported::new(spec.text(traffic, &head, &comments), warnings)
    }

    fn differences(&self, checked: usize, Fidelity { same, shift }: Fidelity) -> Vec<String> {
        let mut differences = Vec::new();
        if same < checked {
            let different = number((checked - same) as u64);
            differences.push(format!("the bytes differ in {different} of {}", frames(checked as u64)));
        }
        if shift > self.importer.clock.tick() {
            differences.push(format!("times differ by up to {}", show_time(round(shift, 2) / 1e9)));
        }
        differences
    }

    /// With `has_replay`, the odd frames are the replay's, and most are sent as they are.
    fn anomalies(&self, has_streams: bool, has_replay: bool) -> Vec<String> {
        let Importer { odd, clock, records, gave_up, .. } = self.importer;
        let sample = number(SAMPLE as u64);
        let beyond_streams =
            format!("left out, beyond the limit of {MOST_STREAMS} streams, {MOST_LOOSE} of them without a pattern");
        let beyond_sample = format!("left out, as they continue no stream of the first {sample} frames");
        let of_streams = [
            (odd.foreign, "left out, having no Ethernet form"),
            (odd.beyond_streams, beyond_streams.as_str()),
            (odd.beyond_sample, beyond_sample.as_str()),
            (odd.cut, "cut by the capture, and sent at full length with other bytes"),
            (odd.short, "padded to the least size that a stream may send"),
            (odd.long, "shortened to 16KiB"),
            (odd.made_header, "without MACs, and given those of the ports"),
            (odd.bad_fcs, "with a wrong FCS, and sent with a right one"),
            (clock.missing, "without a time, and taken as 1ms apart"),
            (clock.jumps, "after a jump of the clock (back, over a day on, or past 7 days), which is taken as 1ms"),
            (odd.backward, "stamped before the frame ahead, and given its time"),
        ];
        let of_replay = [
            (odd.foreign, "left out, having no Ethernet form"),
            (odd.long, "over 16KiB, and left out unless the replay gets an `mtu`"),
            (odd.cut, "cut by the capture, and filled with zeros to full length"),
            (odd.made_header, "without MACs, and given those of the ports"),
            (odd.bad_fcs, "with a wrong FCS, and sent with a right one"),
        ];
        let counted = if has_replay { &of_replay[..] } else { &of_streams };
        let counted = counted.iter().copied().filter(|&(count, _)| count > 0);
        let mut notes: Vec<String> = counted.map(|(count, what)| format!("{} {what}", frames(count))).collect();
        if records - odd.foreign > SAMPLE as u64 && has_streams {
            notes.push(format!(
                "streams were found and checked in the first {sample} frames; of later ones, only the patterned \
                 fields, the sizes and the average rate were checked"
            ));
        }
        if *gave_up && !has_replay {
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
