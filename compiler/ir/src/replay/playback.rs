//! A replay file as one stream plays it: with its pace and its rewriting.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use trafspec_wire::Protocol;
use trafspec_wire::signature::TrialTag;

use super::chunk::{Entry, Marking, Position};
use super::rewrite::Rewrite;
use super::{Playhead, ReplayFile, Share, macs};
use crate::program::{Generator, Pace};
use crate::units::{Exact, FinePicos, Nanos, Time};
use crate::values::Values;

/// The time that each nanosecond, frame and byte of the capture takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlaybackRate {
    per_nanosecond: Time,
    per_frame: Time,
    per_byte: Time,
}

impl PlaybackRate {
    /// Keeps the capture's own timing, scaled by `speed`.
    pub fn captured(speed: Exact) -> Self {
        Self { per_nanosecond: Time(Nanos(1).time().0 / speed), per_frame: Time::ZERO, per_byte: Time::ZERO }
    }

    /// Ignores the capture's timing, and spaces the frames as a stream with this pace would.
    pub fn even(pace: Pace) -> Self {
        let (per_frame, per_byte) = pace.slot();
        Self { per_nanosecond: Time::ZERO, per_frame, per_byte }
    }

    fn time(self, Position { nanos, frames, bytes }: Position) -> Time {
        self.per_nanosecond * nanos.into() + self.per_frame * frames.into() + self.per_byte * bytes.into()
    }
}

#[derive(Debug)]
pub struct Playback {
    pub file: Arc<ReplayFile>,
    rate: PlaybackRate,
    /// Frames follow each other at a rate, as a stream's do.
    pub(crate) is_even: bool,
    rewrite: Option<Rewrite>,
    readdress: bool,
    /// Some frame may be sent otherwise than it was captured.
    changes_frames: bool,
    rewrites_ip_destination: bool,
    rewrites_destination_mac: bool,
    /// The DSCP that the rewrite sets in IPv4, and the one that it sets in IPv6.
    dscp: [Option<(Generator, Values)>; 2],
}

/// Where a replayed frame comes from. Both count from 1.
#[derive(Clone, Copy, Debug)]
pub struct PlaceInFile {
    /// This is the frame's number as Wireshark shows it.
    pub number: u64,
    pub in_loop: u64,
}

/// A playback's due times, in the scheduler's numbers.
pub(crate) struct Timing {
    playhead: Playhead,
    share: Share,
    start: FinePicos,
    /// The time for each nanosecond, frame and byte of the capture. Either the first is 0, or the others are.
    rate: [FinePicos; 3],
    period: FinePicos,
}

impl Timing {
    /// Visits its share of these frames in order, with each one's index, due time and size, until `visit` breaks.
    /// Returns `None` if they ran out first, or the file has failed.
    #[inline(always)]
    pub fn walk<T>(
        &mut self,
        mut indices: Range<u64>,
        mut visit: impl FnMut(u64, FinePicos, u32) -> ControlFlow<T>,
    ) -> Option<T> {
        let [per_nanosecond, per_frame, per_byte] = self.rate;
        while !indices.is_empty() {
            self.playhead.at(indices.start);
            if self.playhead.has_failed() {
                return None;
            }
            let (round, _, entries) = self.playhead.at(indices.start);
            let round_start = self.start + self.period * FinePicos::from(round);
            let count = entries
                .len()
                .min(u64::BITS as usize)
                .min((indices.end - indices.start).try_into().unwrap_or(usize::MAX));
            let mut own = self.share.among(&entries[..count]);
            while own != 0 {
                let offset = own.trailing_zeros() as usize;
                own &= own - 1;
                let entry = &entries[offset];
                // A frame that is sent is due within the longest trial, so this cannot overflow.
                let within = if per_nanosecond != 0 {
                    per_nanosecond * FinePicos::from(entry.position.nanos)
                } else {
                    per_frame * FinePicos::from(entry.position.frames)
                        + per_byte * FinePicos::from(entry.position.bytes)
                };
                if let ControlFlow::Break(result) =
                    visit(indices.start + offset as u64, round_start + within, entry.size())
                {
                    return Some(result);
                }
            }
            indices.start += count as u64;
        }
        None
    }
}

impl Playback {
    pub(crate) fn new(file: Arc<ReplayFile>, rate: PlaybackRate, rewrite: Rewrite, readdress: bool) -> Self {
        let dscp = [Protocol::Ipv4, Protocol::Ipv6]
            .map(|version| rewrite.outermost(version, "dscp").map(|dscp| (dscp.clone(), Values::new(dscp))));
        // One side of a split has gaps where the other side's frames are.
        let has_all_frames = file.stats.frames == file.stats.period.frames;
        let is_even = rate.per_nanosecond == Time::ZERO && has_all_frames;
        let sets = |protocol, field| rewrite.outermost(protocol, field).is_some();
        let rewrites_ip_destination = sets(Protocol::Ipv4, "dst") || sets(Protocol::Ipv6, "dst");
        let rewrites_destination_mac = sets(Protocol::Eth, "dst");
        let rewrite = Some(rewrite).filter(|rewrite| !rewrite.sets_nothing());
        let changes_frames = readdress || file.stats.has_made_headers || rewrite.is_some();
        Self {
            file,
            rate,
            is_even,
            rewrite,
            readdress,
            changes_frames,
            rewrites_ip_destination,
            rewrites_destination_mac,
            dscp,
        }
    }

    /// Whether some frame may get the destination MAC that a stream would have, which may be a gateway's.
    pub(crate) fn needs_next_hop(&self) -> bool {
        let stats = &self.file.stats;
        let may_leave_a_group = self.rewrites_ip_destination && stats.has_ip_to_group;
        !self.rewrites_destination_mac && (self.readdress || stats.has_made_headers || may_leave_a_group)
    }

    /// Those of `rewrite` and `push`, which take one value for each loop.
    pub(crate) fn generators(&self) -> impl Iterator<Item = &Generator> {
        self.rewrite.iter().flat_map(Rewrite::generators)
    }

    pub(crate) fn timing(&self, start: Time, share: Share) -> Timing {
        let PlaybackRate { per_nanosecond, per_frame, per_byte } = self.rate;
        let rate = [per_nanosecond, per_frame, per_byte].map(Time::fine);
        // A whole loop may be too long for the clock, if only its start is sent.
        let Position { nanos, frames, bytes } = self.file.stats.period;
        let parts = rate.iter().zip([nanos, frames, bytes]);
        let period =
            parts.fold(0, |time: FinePicos, (each, count)| time.saturating_add(each.saturating_mul(count.into())));
        Timing { playhead: Playhead::new(self.file.clone()), share, start: start.fine(), rate, period }
    }

    fn period(&self) -> Time {
        self.rate.time(self.file.stats.period)
    }

    /// When a frame is due, counted from the replay's start.
    pub(crate) fn due(&self, index: u64) -> Time {
        let (round, number) = self.file.locate(index);
        self.period() * round.into() + self.rate.time(self.file.with_frame(number, |entry, _| entry.position))
    }

    /// How long the first `count` frames take. Whole loops take as long on both sides of a split.
    pub(crate) fn slots(&self, count: u64) -> Time {
        match self.file.locate(count) {
            (loops, 0) => self.period() * loops.into(),
            _ => self.due(count),
        }
    }

    /// The frames that are due in this time and, at a rate, have their whole slot in it.
    pub(crate) fn frames_within(&self, duration: Time) -> u64 {
        let loops = (duration.0 / self.period().0).floor_u64();
        let rest = duration - self.period() * loops.into();
        let begun = |position| self.rate.time(position) < rest;
        let fits = |entry: &Entry| {
            let slot = self.rate.time(Position { nanos: 0, frames: 1, bytes: entry.size().into() });
            begun(entry.position) && self.rate.time(entry.position) + slot <= rest
        };
        loops.saturating_mul(self.file.stats.frames).saturating_add(self.file.leading(begun, fits))
    }

    pub fn place_in_file(&self, index: u64) -> PlaceInFile {
        let (round, number) = self.file.locate(index);
        let before = self
            .file
            .with_frame(number, |entry, _| entry.position.frames.saturating_add_signed(entry.skipped_before.into()));
        PlaceInFile { number: before + 1, in_loop: round + 1 }
    }

    /// The length of a frame, without the FCS or any padding.
    #[inline]
    pub(crate) fn len(&self, index: u64) -> usize {
        self.file.with_frame(self.file.locate(index).1, |entry, _| entry.len.into())
    }

    /// `stream_macs` are the destination and source that a stream would have.
    pub(crate) fn write(&self, index: u64, stream_macs: &[u8], out: &mut [u8]) {
        let (round, number) = self.file.locate(index);
        self.file.with_frame(number, |entry, frame| self.copy(round, entry, frame, stream_macs, out));
    }

    /// The same for a sender, which writes the frames in order. `buffer` is given the frame's length.
    #[inline(always)]
    pub(crate) fn write_next<'a>(
        &self,
        playhead: &mut Playhead,
        index: u64,
        stream_macs: &[u8],
        buffer: impl FnOnce(usize) -> &'a mut [u8],
    ) {
        let (round, chunk, entries) = playhead.at(index);
        let frame = chunk.frame(&entries[0]);
        self.copy(round, &entries[0], frame, stream_macs, buffer(frame.len()));
    }

    /// Returns a function that gives frame `index` as it is captured, if it lies in the same chunk and loop as frame
    /// `first` and is sent unchanged. It gives the frame's length, and the chunk's bytes from its start on.
    #[inline(always)]
    pub(crate) fn unchanged_near<'a>(
        &self,
        playhead: &'a mut Playhead,
        first: u64,
    ) -> impl Fn(u64) -> Option<(usize, &'a [u8])> + use<'a> {
        let (_, chunk, entries) = playhead.at(first);
        let bytes = &chunk.bytes[..];
        let entries = if self.changes_frames { &[] } else { entries };
        move |index| {
            let entry = entries.get(index.wrapping_sub(first) as usize)?;
            Some((entry.len.into(), &bytes[entry.start as usize..]))
        }
    }

    #[inline(always)]
    fn copy(&self, round: u64, entry: &Entry, frame: &[u8], stream_macs: &[u8], out: &mut [u8]) {
        // They differ only if the file has failed.
        let Some(out) = out.get_mut(..frame.len()) else { return };
        out.copy_from_slice(frame);
        let is_readdressed = entry.made_header || self.readdress;
        if is_readdressed {
            let kept = if macs::has_group_mac(frame) { 6 } else { 0 };
            out[kept..12].copy_from_slice(&stream_macs[kept..12]);
        }
        if let Some(rewrite) = &self.rewrite {
            rewrite.apply(round, frame, out);
        }
        let mac_may_not_fit = self.rewrites_ip_destination || (is_readdressed && entry.is_ip_to_group);
        if mac_may_not_fit && !self.rewrites_destination_mac {
            macs::fit_destination(frame, out, is_readdressed, &stream_macs[..6]);
        }
    }

    pub(crate) fn dscp(&self, index: u64) -> Option<u8> {
        let (round, number) = self.file.locate(index);
        let Marking { is_ipv6, dscp } = self.file.with_frame(number, |entry, _| entry.marking)?;
        Some(self.dscp[usize::from(is_ipv6)].as_ref().map_or(dscp, |(_, values)| values.at(round, round) as u8))
    }

    pub(crate) fn classes(&self) -> Vec<Option<u8>> {
        let classes = self.file.stats.markings.iter().flat_map(|marking| {
            match marking.and_then(|marking| self.dscp[usize::from(marking.is_ipv6)].as_ref()) {
                Some((dscp, _)) => crate::values::classes_of(dscp),
                None => vec![marking.map(|marking| marking.dscp)],
            }
        });
        Vec::from_iter(classes.collect::<BTreeSet<_>>())
    }

    /// Whether the capture holds signatures that a trial with this tag would take for its own.
    pub(crate) fn holds(&self, tag: TrialTag) -> bool {
        self.file.stats.tags.contains(&tag.number())
    }
}
