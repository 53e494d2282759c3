//! Counts the frames that match a `listen`, among those that are no stream's own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use trafspec_ir::matching::{FieldReader, PatternMatcher};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{FCS_LEN, MIN_FRAME, Protocol, checksum};

use super::inspect::icmp_error::is_error_header;
use super::salvage::packet::UnknownFrame;
use super::{Analyser, Arrival};
use crate::results::{Heard, HeardFrames, ListenResults, time_within};

/// One analyser keeps this many values for `distinct`, counting each field of each. They take about 100MB.
const MOST_VALUES: usize = 1 << 20;

const CAME_BACK: &str = "frames that match came back to their sender with a stream's signature, so they count as the \
                         stream's own; if the device echoes them, give the stream `signature = false`";
const RESEMBLES: &str = "frames that match may be a stream's own, changed beyond recognition; look at them with \
                         `--capture`, and narrow the `match`";
const FRAGMENT: &str = "IP fragments match, and may be pieces of a stream's own frames; narrow the `match`";
const UNFINISHED: &str = "frames that match have a checksum that was left for a NIC to finish, which is wrong on a cable; \
                          on a virtual link, run `ethtool -K NAME tx off` on the device's end";

/// How a frame counts if it matches.
#[derive(Clone, Copy)]
pub(crate) enum Standing {
    /// It is the device's, and is received unless its bytes show damage.
    Foreign,
    Damaged,
    /// Holds the reason.
    InDoubt(&'static str),
}

pub(crate) struct Listeners {
    listeners: Vec<Listener>,
    values_kept: usize,
    /// Each is the start and the end of a time in which traffic is sent. They are in order, and do not overlap.
    sending: Vec<(Nanos, Nanos)>,
}

struct Listener {
    /// The queries of one `listen` share its pattern.
    pattern: Arc<PatternMatcher>,
    arrived: Vec<PatternMatcher>,
    fields: Vec<FieldReader>,
    results: ListenResults,
}

/// Holds a frame of the device's own to what a host would accept.
fn standing_by_bytes(arrival: Arrival<'_>) -> Standing {
    let frame = arrival.bytes;
    let headers: Vec<HeaderSpan> = dissect::headers(frame).collect();
    if headers.iter().any(|header| header.fragment) {
        return Standing::InDoubt(FRAGMENT);
    }
    // A router may quote a packet that it has half changed.
    let own_end = headers.iter().find(|header| is_error_header(frame, header)).map_or(frame.len(), HeaderSpan::end);
    let mut checksums = Coverage::all_among(frame, headers.iter().copied());
    checksums.retain(|checksum| checksum.field < own_end);
    let is_unfinished = checksums.iter().any(|checksum| checksum.state(frame) == State::Unfinished);
    // A tunnel's checksum is right only once the one inside it is finished.
    checksums.retain(|checksum| !is_unfinished || checksum.is_of_ipv4_header());

    let packets = UnknownFrame::read(arrival, false).packets;
    let is_mangled = packets.first().is_some_and(|packet| packet.is_mangled && !packet.is_in_unknown_header);
    let has_wrong_checksum = checksums.iter().any(|checksum| checksum.is_wrong(frame));
    if is_mangled || has_wrong_checksum || has_wrong_igmp_checksum(frame) || has_broken_udp_header(frame, &headers) {
        Standing::Damaged
    } else if is_unfinished && !arrival.checksum_pending {
        Standing::InDoubt(UNFINISHED)
    } else {
        Standing::Foreign
    }
}

/// Whether the innermost header is UDP, and is longer than its packet or lacks the checksum that IPv6 needs.
fn has_broken_udp_header(frame: &[u8], headers: &[HeaderSpan]) -> bool {
    let [.., ip, udp] = headers else { return false };
    if udp.protocol != Protocol::Udp || !ip.protocol.is_ip() {
        return false;
    }
    let has_no_checksum = Coverage::of(frame, udp, Some(ip)).is_some_and(|checksum| checksum.stored(frame) == 0);
    udp.declared_end > ip.declared_end || (ip.protocol == Protocol::Ipv6 && has_no_checksum)
}

fn has_wrong_igmp_checksum(frame: &[u8]) -> bool {
    let Some(ip) = dissect::headers(frame).find(|header| header.next == Some(Protocol::Igmp)) else { return false };
    let message = ip.declared_end.and_then(|end| frame.get(ip.end()..end));
    message.is_some_and(|message| checksum::sum(message) != 0xffff)
}

impl Listeners {
    /// Returns `None` for a trial that has no `listen`.
    pub(super) fn new(trial: &Trial) -> Option<Box<Self>> {
        if trial.listens.is_empty() {
            return None;
        }
        let start = trial.streams.iter().map(|stream| stream.start).min().unwrap_or_default();
        let span = trial.end() - start;
        let mut windows: Vec<_> = trial.streams.iter().map(|stream| (stream.start, stream.end())).collect();
        windows.sort_unstable();
        let mut sending: Vec<(Nanos, Nanos)> = Vec::new();
        for (start, end) in &windows {
            match sending.last_mut() {
                Some((_, last_end)) if start.nanos() <= *last_end => *last_end = end.nanos().max(*last_end),
                _ => sending.push((start.nanos(), end.nanos())),
            }
        }
        let window = time_within(windows);
        let mut listeners = Vec::new();
        let mut patterns = BTreeMap::new();
        for (listen, query) in &trial.listens {
            let pattern =
                patterns.entry(query.listen).or_insert_with(|| Arc::new(PatternMatcher::new(&listen.pattern)));
            let by_port = listen.on.iter().map(|&port| (port, Heard::default())).collect();
            listeners.push(Listener {
                pattern: pattern.clone(),
                arrived: query.arrived.iter().map(PatternMatcher::new).collect(),
                fields: query.distinct.iter().filter_map(FieldReader::new).collect(),
                results: ListenResults { query: query.clone(), by_port, window, span },
            });
        }
        Some(Box::new(Self { listeners, values_kept: 0, sending }))
    }

    pub(crate) fn is_wanted(&self, arrival: Arrival<'_>) -> bool {
        self.listeners.iter().any(|listener| listener.wants(arrival))
    }

    pub(crate) fn hear(&mut self, arrival: Arrival<'_>, standing: Standing) {
        if !self.is_wanted(arrival) {
            return;
        }
        let standing = match standing {
            Standing::Foreign => standing_by_bytes(arrival),
            other => other,
        };
        // A virtual link does not pad a short frame, as a cable would.
        let bytes = ((arrival.bytes.len() + FCS_LEN) as u64).max(MIN_FRAME as u64);
        let frame = HeardFrames { frames: 1, bytes, times: Some((arrival.time, arrival.time)) };
        let next_to_end = self.sending.get(self.sending.partition_point(|&(_, end)| end < arrival.time));
        let is_during_traffic = next_to_end.is_some_and(|&(start, _)| start <= arrival.time);
        for Listener { fields, results, .. } in self.listeners.iter_mut().filter(|listener| listener.wants(arrival)) {
            let Some(heard) = results.by_port.get_mut(&arrival.port) else { continue };
            match standing {
                Standing::Damaged => {
                    heard.damaged.add(&frame);
                    heard.has_more_values |=
                        !keep_value(fields, arrival.bytes, &mut heard.damaged_values, &mut self.values_kept);
                }
                Standing::InDoubt(why) => {
                    heard.in_doubt.add(&frame);
                    heard.doubt.get_or_insert(why);
                }
                Standing::Foreign => {
                    heard.received.add(&frame);
                    if is_during_traffic {
                        heard.during_traffic.add(&frame);
                    }
                    heard.has_more_values |=
                        !keep_value(fields, arrival.bytes, &mut heard.values, &mut self.values_kept);
                }
            }
        }
    }

    /// Takes in what another analyser of the same trial heard.
    pub(super) fn add(&mut self, other: &Self) {
        for (ours, theirs) in self.listeners.iter_mut().zip(&other.listeners) {
            for (ours, theirs) in ours.results.by_port.values_mut().zip(theirs.results.by_port.values()) {
                ours.add(theirs);
            }
        }
    }

    pub(super) fn finish(self) -> Vec<ListenResults> {
        self.listeners.into_iter().map(|listener| listener.results).collect()
    }
}

impl Listener {
    fn wants(&self, arrival: Arrival<'_>) -> bool {
        self.results.by_port.contains_key(&arrival.port)
            && self.pattern.matches(arrival.bytes)
            && self.arrived.iter().all(|it| it.matches(arrival.bytes))
    }
}

/// Returns false if there is no room for the frame's value. A frame that lacks one of the fields has none.
fn keep_value(fields: &[FieldReader], frame: &[u8], known: &mut HashSet<Box<[u128]>>, values_kept: &mut usize) -> bool {
    let Some(values) = fields.iter().map(|field| field.read(frame)).collect::<Option<Box<[u128]>>>() else {
        return true;
    };
    if values.is_empty() || known.contains(&values) {
        return true;
    }
    if *values_kept >= MOST_VALUES {
        return false;
    }
    *values_kept += values.len();
    known.insert(values);
    true
}

impl Analyser<'_> {
    /// How the frame that was just counted, or found not to be ours, stands with the `listen`s, if it can count at all.
    pub(crate) fn standing(&mut self, arrival: Arrival<'_>, is_ours: bool) -> Option<Standing> {
        let is_in_doubt = std::mem::take(&mut self.salvager.last_was_in_doubt);
        if !is_ours {
            return Some(if is_in_doubt { Standing::InDoubt(RESEMBLES) } else { Standing::Foreign });
        }
        let stream = self.trial.stream(self.last.0);
        let is_due_here = stream.to.ports().contains(&arrival.port);
        if stream.answer.is_some() {
            // An answer is the device's own frame. On any other port, the frame may also be the request itself.
            let is_answer = is_due_here || stream.from == arrival.port;
            return Some(if is_answer { Standing::Foreign } else { Standing::InDoubt(RESEMBLES) });
        }
        // An echo reply carries the signature of its request.
        let came_back = stream.from == arrival.port && !is_due_here;
        came_back.then_some(Standing::InDoubt(CAME_BACK))
    }

    #[inline(never)]
    pub(super) fn offer_to_listeners(&mut self, arrival: Arrival<'_>, is_ours: bool) {
        if let Some(standing) = self.standing(arrival, is_ours)
            && let Some(listeners) = &mut self.listeners
        {
            listeners.hear(arrival, standing);
        }
    }

    pub(crate) fn add_heard_by(&mut self, other: &Self) {
        if let (Some(ours), Some(theirs)) = (&mut self.listeners, &other.listeners) {
            ours.add(theirs);
        }
    }
}
