//! Writes a stream's frames in order, which is quicker than building each from its index.

use std::sync::Arc;

use trafspec_wire::FCS_LEN;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::vectors::Vectors;

use super::columns::{Columns, Group};
use super::recipe::Recipe;
use super::run::Run;
use super::schedule::Turn;
use super::stride::Stride;
use super::template::{Front, Head, buffer_len, copy_frame, front_of};
use super::{Burst, FrameBuilder, PayloadSource, ScheduledFrame};
use crate::replay::{Playback, Playhead};
use crate::trial::{Stream, StreamId};
use crate::values::ROWS;

/// All that a short, plain stream needs for a frame is in these two cache lines.
#[repr(align(64))]
pub(super) struct Writer {
    pub head: Head,
    /// It is used only by a stream whose method is `Stride`.
    stride: Stride,
    /// The picoseconds by which its last frame left after its planned start.
    pub lateness: u64,
    more: Box<More>,
}

const _: () = assert!(size_of::<Writer>() == 128);

struct More {
    method: Method,
    builder: FrameBuilder,
}

#[repr(u8)]
enum Method {
    Stride,
    Columns(Columns),
    Replay(Arc<Playback>, Playhead),
    FromIndex,
}

impl Writer {
    pub fn new(id: StreamId, stream: &Stream, tag: TrialTag, vectors: Vectors) -> Self {
        let builder = FrameBuilder::in_trial(id, stream, tag);
        let method = if let Some(playback) = &stream.replay {
            Method::Replay(playback.clone(), Playhead::new(playback.file.clone()))
        } else if builder.has_trailers() {
            Method::FromIndex
        } else if builder.has_stride() {
            Method::Stride
        } else if stream.count < ROWS as u64 {
            Method::FromIndex
        } else {
            let recipe = Recipe::new(stream, &PayloadSource::new(stream), tag);
            Columns::new(stream, recipe, &builder.template.bytes(), vectors).map_or(Method::FromIndex, Method::Columns)
        };
        let head = builder.template.head;
        Self { head, stride: Stride::default(), lateness: 0, more: Box::new(More { method, builder }) }
    }

    /// Starts fetching it, since there may be too many for the nearest cache.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for line in [0, 64] {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 CPU has this instruction, and it cannot fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(self).cast::<i8>().wrapping_add(line)) };
        }
    }

    pub fn restamp(&self, index: u64, stamp: Stamp, frame: &mut [u8]) {
        self.more.builder.restamp(index, stamp, frame);
    }

    pub fn has_stride(&self) -> bool {
        matches!(self.more.method, Method::Stride)
    }

    /// Does what [`Self::write_one`] does, for a writer that [has a stride](Self::has_stride).
    #[inline(always)]
    pub fn write_by_stride(&mut self, frame: ScheduledFrame, tag: TrialTag, burst: &mut impl Burst) {
        by_stride(&mut self.stride, &self.head, &self.more.builder, frame, tag, burst);
    }

    #[inline(always)]
    pub fn write_one(&mut self, frame: ScheduledFrame, tag: TrialTag, burst: &mut impl Burst) {
        let More { method, builder } = &mut *self.more;
        if let Method::Columns(columns) = method {
            let (row, groups) = columns.rows_from(frame.index);
            by_columns(&self.head, builder, frame, tag, burst, |front| patch_all(groups, row, front));
        } else if let Method::Replay(playback, playhead) = method {
            playback.write_next(playhead, frame.index, &self.head.bytes, |len| burst.push(frame, len));
        } else if let Method::Stride = method {
            self.write_by_stride(frame, tag, burst);
        } else {
            from_index(builder, frame, tag, burst);
        }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.more.method, Method::Replay(..))
    }

    /// Does what [`Self::write_one`] does for each of these turns, which are all of its replay. Returns their sizes.
    #[inline(always)]
    pub fn write_replay(&mut self, mut turns: &[Turn], burst: &mut impl Burst) -> u64 {
        let sizes = turns.iter().map(|turn| u64::from(turn.size)).sum();
        let Method::Replay(playback, playhead) = &mut self.more.method else { return sizes };
        while let [first, rest @ ..] = turns {
            playback.write_next(playhead, first.index, &self.head.bytes, |len| burst.push(first.frame(), len));
            turns = rest;
            let unchanged = playback.unchanged_near(playhead, first.index);
            while let [turn, rest @ ..] = turns
                && let Some((len, bytes)) = unchanged(turn.index)
            {
                copy_frame(bytes, len, burst.push(turn.frame(), len));
                turns = rest;
            }
        }
        sizes
    }

    #[inline(always)]
    pub fn write_run(&mut self, run: Run, tag: TrialTag, burst: &mut impl Burst) {
        let More { method, builder } = &mut *self.more;
        // Copies can stay in registers.
        let head = self.head;
        match method {
            Method::Stride => {
                let mut stride = self.stride;
                for frame in run.frames() {
                    by_stride(&mut stride, &head, builder, frame, tag, burst);
                }
                self.stride = stride;
            }
            Method::Columns(columns) => run_by_columns(columns, &head, builder, run, tag, burst),
            Method::Replay(..) | Method::FromIndex => {
                run.frames().for_each(|frame| from_index(builder, frame, tag, burst))
            }
        }
    }
}

#[inline(always)]
fn stamp_of(frame: ScheduledFrame, tag: TrialTag, burst: &impl Burst) -> Stamp {
    Stamp::new(tag, burst.departure_time(frame.start).0)
}

#[inline(always)]
fn from_index(builder: &FrameBuilder, frame: ScheduledFrame, tag: TrialTag, burst: &mut impl Burst) {
    let len = builder.len_of(frame);
    builder.write(frame.index, len, stamp_of(frame, tag, burst), burst.push(frame, len));
}

#[inline(always)]
fn by_stride(
    stride: &mut Stride,
    head: &Head,
    builder: &FrameBuilder,
    frame: ScheduledFrame,
    tag: TrialTag,
    burst: &mut impl Burst,
) {
    if stride.left == 0 {
        *stride = builder.stride(frame.index);
    }
    let stamp = stamp_of(frame, tag, burst);
    let len = frame.size as usize - FCS_LEN;
    // With this one check, the compiler needs no other.
    let out = &mut burst.push(frame, len)[..buffer_len(len)];
    builder.template.copy_to(head, out);
    stride.patch_next(front_of(out));
    head.sign(frame.index, stamp, &mut out[..len]);
}

#[inline(always)]
fn patch_all(groups: &[Group], row: usize, front: &mut Front) {
    for group in groups {
        group.patcher()(row, front);
    }
}

#[inline(always)]
fn by_columns(
    head: &Head,
    builder: &FrameBuilder,
    frame: ScheduledFrame,
    tag: TrialTag,
    burst: &mut impl Burst,
    patch: impl FnOnce(&mut Front),
) {
    let stamp = stamp_of(frame, tag, burst);
    let len = frame.size as usize - FCS_LEN;
    let out = &mut burst.push(frame, len)[..buffer_len(len)];
    builder.template.copy_to(head, out);
    patch(front_of(out));
    builder.copy_payload(frame.index, len, out);
    head.sign(frame.index, stamp, &mut out[..len]);
}

#[inline(always)]
fn run_by_columns(
    columns: &mut Columns,
    head: &Head,
    builder: &FrameBuilder,
    run: Run,
    tag: TrialTag,
    burst: &mut impl Burst,
) {
    let mut frames = run.frames();
    let mut index = run.first;
    while index < run.first + run.count {
        let (first_row, groups) = columns.rows_from(index);
        index += (ROWS - first_row) as u64;
        let rows = (first_row..ROWS).zip(&mut frames);
        // Most stacks have one group, whose offsets are then read once for all the rows.
        if let [only] = groups {
            let patch = only.patcher();
            for (row, frame) in rows {
                by_columns(head, builder, frame, tag, burst, |front| patch(row, front));
            }
        } else {
            for (row, frame) in rows {
                by_columns(head, builder, frame, tag, burst, |front| patch_all(groups, row, front));
            }
        }
    }
}
