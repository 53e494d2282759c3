//! What the card adds to a trial's frames so that it can count and time them, and which streams have room for it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;

use super::headers::Headers;
use crate::export::tester::{Blueprint, ChecksumMode};

/// A packet group is a sequence number, a signature and a group id.
const GROUP_BYTES: usize = 10;
const DATA_INTEGRITY_BYTES: usize = 2;
const TIMESTAMP_BYTES: usize = 6;
const FCS_BYTES: usize = 4;
/// Automatic instrumentation has a signature of 12 bytes, and 4 each for the group id and the sequence number.
const AUTOMATIC_BYTES: usize = 20 + DATA_INTEGRITY_BYTES + TIMESTAMP_BYTES;
/// Where IxExplorer itself puts the sequence number.
const USUAL_OFFSET: usize = 44;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// A receiver looks for packet groups at one offset, which all streams of a trial share.
    FixedOffset,
    /// A receiver searches each frame for the signature, so the device may add and remove headers.
    AutoDetect,
}

pub(super) struct Instrumentation {
    pub offset: usize,
    /// For each stream of the trial, whether it carries a packet group.
    pub grouped: Vec<bool>,
    /// For each stream, whether it also carries a timestamp.
    pub timed: Vec<bool>,
    /// Whether the receivers check payloads. They can only if every stream with a group has room for the check.
    pub data_integrity: bool,
}

impl Mode {
    /// The mode is a setting of the ports, so all trials of a script share it. Fixed offsets fit shorter frames.
    pub fn best_for<'a>(trials: impl Iterator<Item = &'a [Stream]> + Clone) -> Self {
        let counted = |mode| {
            let members = trials.clone().flat_map(|streams| Instrumentation::new(streams, mode).grouped);
            members.filter(|&grouped| grouped).count()
        };
        let any_moves = trials.clone().flatten().any(is_moved);
        if any_moves && counted(Self::AutoDetect) > counted(Self::FixedOffset) {
            Self::AutoDetect
        } else {
            Self::FixedOffset
        }
    }
}

impl Instrumentation {
    pub fn new(streams: &[Stream], mode: Mode) -> Self {
        if mode == Mode::AutoDetect {
            let fits = |stream: &Stream| {
                stream.packet.header_len().next_multiple_of(2) + AUTOMATIC_BYTES + FCS_BYTES <= least_size(stream)
            };
            let grouped: Vec<bool> =
                streams.iter().map(|stream| fits(stream) && may_overwrite_payload(stream)).collect();
            return Self { offset: USUAL_OFFSET, timed: grouped.clone(), grouped, data_integrity: true };
        }
        let rooms: Vec<_> = streams.iter().map(room).collect();
        let fitting =
            |offset: usize| rooms.iter().map(move |room| room.as_ref().is_some_and(|it| it.contains(&offset)));
        let starts: BTreeSet<usize> = rooms.iter().flatten().map(|room| *room.start()).collect();
        let best = starts.into_iter().rev().max_by_key(|&offset| fitting(offset).filter(|&fits| fits).count());
        let offset = best.unwrap_or(USUAL_OFFSET);
        let grouped: Vec<bool> = fitting(offset).collect();
        let timed_size = offset + GROUP_BYTES + TIMESTAMP_BYTES + FCS_BYTES;
        let members = || streams.iter().zip(&grouped);
        let timed = members().map(|(stream, &grouped)| grouped && timed_size <= least_size(stream)).collect();
        let data_integrity =
            members().all(|(stream, &grouped)| !grouped || timed_size + DATA_INTEGRITY_BYTES <= least_size(stream));
        Self { offset, grouped, timed, data_integrity }
    }

    /// The frame size that holds a packet group, a timestamp and the check of the payload.
    pub fn roomy_size(streams: &[Stream], mode: Mode) -> usize {
        let headers = streams.iter().map(|stream| stream.packet.header_len()).max().unwrap_or_default();
        let added = match mode {
            Mode::FixedOffset => GROUP_BYTES + DATA_INTEGRITY_BYTES + TIMESTAMP_BYTES,
            Mode::AutoDetect => AUTOMATIC_BYTES,
        };
        headers.next_multiple_of(2) + added + FCS_BYTES
    }
}

fn least_size(stream: &Stream) -> usize {
    stream.sizes.min() as usize
}

/// Whether `arrives` names other headers than were sent. It may leave out the last, which changes nothing.
pub(super) fn is_moved(stream: &Stream) -> bool {
    let Some(arrives) = &stream.arrives else { return false };
    let sent: Vec<&str> = stream.packet.layers.iter().map(|layer| layer.header.name()).collect();
    let arriving: Vec<&str> = arrives.layers.iter().map(|layer| layer.header.name()).collect();
    // Other options or segments move the payload as another header would.
    let mut pairs = stream.packet.layers.iter().zip(&arrives.layers);
    let is_resized = pairs.any(|(sent, arriving)| !arriving.layout.is_empty() && arriving.size() != sent.size());
    !sent.starts_with(&arriving) || sent.len() > arriving.len() + 1 || is_resized
}

/// The payload must be one that we would sign, and lie under no checksum that the card does not compute.
fn may_overwrite_payload(stream: &Stream) -> bool {
    let blueprint = Blueprint::new(stream);
    let native = Headers::new(&blueprint).native;
    let mut in_pad = blueprint.checksums.iter().filter(|checksum| checksum.layer >= native);
    stream.signed && !in_pad.any(|checksum| checksum.protocol != Protocol::Ipv4 && checksum.mode == ChecksumMode::Right)
}

/// The offsets at which a packet group could start.
fn room(stream: &Stream) -> Option<RangeInclusive<usize>> {
    if is_moved(stream) || !may_overwrite_payload(stream) {
        return None;
    }
    let last = least_size(stream).checked_sub(GROUP_BYTES + FCS_BYTES)?;
    Some(stream.packet.header_len().next_multiple_of(2)..=last)
}
