//! Gathers the parts of all the streams that a subject covers, and joins those that have the same values.

use trafspec_ir::parts::SentPart;
use trafspec_ir::program::{FieldRef, Need, PortId, Selectors, Subject};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;

use super::{DistinctValues, PartOutage, SelectionResults};
use crate::results::{StreamResults, Summary, Tally, TrialResults};

const IDENTICAL: &str = "its frames cannot all be told apart, so it is not known which of them had the fault; make \
                         them differ, as with a signature, `ipv4(id = inc(0, count = 65536))` or a `size` for each step";

/// The parts of one subject. Without `.each` there is at most one, whose key is empty.
pub(crate) struct PartList<'a> {
    pub results: &'a TrialResults,
    selections: Vec<(&'a StreamResults, &'a SelectionResults)>,
    /// A key has this many values.
    width: usize,
    /// These are the keys of all entries, end to end.
    values: Vec<u128>,
    /// These are in the order of their keys.
    entries: Vec<Entry>,
    /// This says why the parts are not known, if they are not.
    pub unmeasured: Option<String>,
}

/// One part of one stream.
#[derive(Clone, Copy)]
struct Entry {
    selection: u32,
    part: u32,
    /// Its key is this one among those in `values`.
    key: u32,
}

/// What was counted of one part of one stream.
pub(crate) struct PartCounts<'a> {
    pub stream: &'a StreamResults,
    pub selection: &'a SelectionResults,
    pub sent: SentPart,
    part: usize,
}

impl TrialResults {
    /// `selectors` include the subject's class. `fields` are those of their `.each`, in the order wanted in a key.
    pub(crate) fn parts(&self, subject: &Subject, selectors: &Selectors, fields: &[FieldRef]) -> PartList<'_> {
        let mut list = PartList {
            results: self,
            selections: Vec::new(),
            width: fields.len(),
            values: Vec::new(),
            entries: Vec::new(),
            unmeasured: self.provided.why_lacking(&[Need::Parts]),
        };
        let order: Vec<usize> =
            fields.iter().map(|field| selectors.each.iter().position(|own| own == field).unwrap_or(0)).collect();
        for stream in self.streams_of(subject) {
            let Some(selection) = stream.parts.iter().find(|it| *it.request.selectors == *selectors) else { continue };
            let sent = match &selection.sent {
                Ok(sent) => sent,
                Err(why) => {
                    list.unmeasured.get_or_insert_with(|| (*why).to_owned());
                    continue;
                }
            };
            for (part, sent) in sent.iter().enumerate().filter(|(_, sent)| sent.frames > 0) {
                let key = list.entries.len() as u32;
                list.entries.push(Entry { selection: list.selections.len() as u32, part: part as u32, key });
                list.values.extend(order.iter().map(|&field| selection.keys.value(field, sent.first)));
            }
            list.selections.push((stream, selection));
        }
        let mut entries = std::mem::take(&mut list.entries);
        entries.sort_unstable_by_key(|entry| (list.key(entry), entry.selection));
        list.entries = entries;
        list
    }

    /// Takes the parts away from the streams in which a fault may have been taken for that of an identical frame.
    pub(crate) fn mark_parts_of_identical_frames_unmeasured(&mut self) {
        let mut in_doubt: Vec<StreamId> = Vec::new();
        for uncertainty in &self.uncertain {
            if uncertainty.doubt.is_of_identity() {
                in_doubt.extend(&uncertainty.streams);
            }
        }
        for stream in in_doubt {
            self.streams[stream.index()].mark_parts_unmeasured();
        }
    }
}

impl StreamResults {
    fn mark_parts_unmeasured(&mut self) {
        if !self.parts.is_empty() {
            self.mark_unmeasured(Need::Parts, IDENTICAL);
        }
    }

    /// Says why it is not known which of its frames a fault befell, if that is so.
    pub(in crate::results) fn why_parts_are_unknown(&self) -> Option<&'static str> {
        let has_faults = || self.lost() > 0 || self.total(|it| it.duplicates + it.misdirected + it.corrupted) > 0;
        (self.ambiguous && has_faults()).then_some(IDENTICAL)
    }
}

impl<'a> PartList<'a> {
    fn key(&self, entry: &Entry) -> &[u128] {
        &self.values[entry.key as usize * self.width..][..self.width]
    }

    /// Returns the keys in rising order. With `sent_to`, it leaves out those that are sent only to other ports, unless
    /// that would leave none.
    pub fn keys(&self, sent_to: Option<PortId>) -> impl Iterator<Item = &[u128]> {
        let goes_there = move |stream: &StreamResults| sent_to.is_none_or(|port| stream.to.ports().contains(&port));
        let keeps_all = !self.selections.iter().any(|(stream, _)| goes_there(stream));
        let is_kept = move |entry: &Entry| keeps_all || goes_there(self.selections[entry.selection as usize].0);
        let alike = self.entries.chunk_by(|one, other| self.key(one) == self.key(other));
        alike.filter(move |entries| entries.iter().any(is_kept)).map(|entries| self.key(&entries[0]))
    }

    /// Returns what each stream counted of the part with this key. It is empty if no such frame was sent.
    pub fn counts(&self, key: &[u128]) -> Vec<PartCounts<'a>> {
        let first = self.entries.partition_point(|entry| self.key(entry) < key);
        let mut counts = Vec::new();
        for entry in self.entries[first..].iter().take_while(|entry| self.key(entry) == key) {
            let (stream, selection) = self.selections[entry.selection as usize];
            let part = entry.part as usize;
            if let Ok(sent) = &selection.sent {
                counts.push(PartCounts { stream, selection, sent: sent[part], part });
            }
        }
        counts
    }

    /// Adds up the `counts` of one part, if there are any.
    pub fn summary(&self, counts: &[PartCounts<'_>], port: Option<PortId>) -> Option<Summary> {
        if counts.is_empty() { None } else { Some(self.results.summary_of_part(counts, port)) }
    }

    /// Whether any of the frames should arrive, on `port` if there is one.
    pub fn is_due(&self, port: Option<PortId>) -> bool {
        let mut destinations = self.selections.iter().flat_map(|(stream, _)| stream.to.ports());
        destinations.any(|&to| port.is_none_or(|port| port == to))
    }

    /// Whether any frame of any part was received, on `port` if there is one.
    pub fn has_arrivals(&self, port: Option<PortId>) -> bool {
        self.entries.iter().any(|entry| {
            let (_, selection) = self.selections[entry.selection as usize];
            let mut ports = selection.ports.iter().filter(|it| port.is_none_or(|port| port == it.port));
            ports.any(|counters| counters.received.get(entry.part as usize) > 0)
        })
    }
}

/// What was counted of one part on one port.
#[derive(PartialEq)]
pub(crate) struct PortCounts {
    pub port: PortId,
    pub tally: Tally,
    pub unmatched: u64,
    pub classes: u64,
    pub arrival_times: Option<[Nanos; 2]>,
    pub stray_times: Option<[Nanos; 2]>,
    pub unplaced: u64,
    pub untimed: u64,
}

impl<'a> PartCounts<'a> {
    pub fn ports(&self) -> impl Iterator<Item = PortCounts> {
        let part = self.part;
        self.selection.ports.iter().map(move |counters| PortCounts {
            port: counters.port,
            tally: counters.tally(part, self.stream.to.ports().contains(&counters.port)),
            unmatched: counters.unmatched.get(part),
            classes: counters.classes.get(part),
            arrival_times: counters.arrival_times.get(part),
            stray_times: counters.stray_times.get(part),
            unplaced: counters.unplaced,
            untimed: counters.untimed,
        })
    }

    /// Returns how the copy with this number was lost.
    pub fn outage(&self, copy: usize) -> PartOutage {
        self.selection.outages.get(copy).and_then(|parts| parts.get(self.part)).copied().unwrap_or_default()
    }

    pub fn first_due(&self) -> Option<Nanos> {
        self.selection.first_due.get(self.part).copied()
    }

    /// For a step of a flow, returns when the first and the last frame that a port received were due.
    pub fn received_due(&self, port: PortId) -> Option<[Nanos; 2]> {
        self.selection.port(port)?.received_due.get(self.part)
    }

    /// Returns the values that a port received, those of its strays, and whether there were more than these.
    pub fn distinct_values(&self, port: PortId) -> (Vec<&'a [u8]>, Vec<&'a [u8]>, bool) {
        let Some(counters) = self.selection.port(port) else { return Default::default() };
        let of_part = |values: &'a DistinctValues| values.of_part(self.part as u32).collect();
        let has_more = counters.distinct.is_full || counters.stray_values.is_full;
        (of_part(&counters.distinct), of_part(&counters.stray_values), has_more)
    }

    /// Returns how many of its frames were lost, and how many others were harmed.
    pub fn harm(&self) -> (u64, u64) {
        let mut received = 0;
        let mut harmed = 0;
        for counters in &self.selection.ports {
            received += counters.received.get(self.part);
            for column in [&counters.duplicates, &counters.damaged, &counters.altered, &counters.reordered] {
                harmed += column.get(self.part);
            }
        }
        ((self.sent.frames * self.stream.to.copies()).saturating_sub(received), harmed)
    }

    /// Whether another part has all the same results. Most parts of a trial do, and are then judged only once.
    pub fn is_like(&self, other: &Self) -> bool {
        let sent = |it: &Self| (it.sent.frames, it.sent.bytes, it.sent.longest_interval, it.sent.classes);
        // An open outage of a step depends on when the frames of the other steps were due, which is not compared.
        let stands_alone = |copy| self.stream.step.is_none() || self.outage(copy).open.is_none();
        std::ptr::eq(self.selection, other.selection)
            && self.selection.request.selectors.distinct.is_empty()
            && sent(self) == sent(other)
            && self.first_due() == other.first_due()
            && (0..self.selection.outages.len())
                .all(|copy| self.outage(copy) == other.outage(copy) && stands_alone(copy))
            && self.ports().eq(other.ports())
    }
}
