//! Writes a stream's frames in order, which is quicker than building each from its index.

use trafspec_wire::FCS_LEN;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::schedule::Run;
use super::stride::Stride;
use super::template::Head;
use super::{Burst, FrameBuilder, ScheduledFrame};

/// All that a short, plain stream needs for a frame is in these two cache lines, so thousands fit in a core's cache.
#[repr(align(64))]
pub(super) struct Writer {
    pub head: Head,
    /// Has frames left only in a stream whose method is `Plain`.
    plain: Stride<2, 2>,
    more: Box<More>,
}

const _: () = assert!(size_of::<Writer>() == 128);

struct More {
    method: Method,
    builder: FrameBuilder,
}

enum Method {
    Plain,
    Wide(Stride<6, 4>),
    FromIndex,
}

impl Writer {
    pub fn new(builder: FrameBuilder) -> Self {
        let method = match () {
            () if builder.has_stride::<2, 2>() => Method::Plain,
            () if builder.has_stride::<6, 4>() => Method::Wide(Stride::default()),
            () => Method::FromIndex,
        };
        Self { head: builder.template.head, plain: Stride::default(), more: Box::new(More { method, builder }) }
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

    #[inline(always)]
    pub fn write_one(&mut self, frame: ScheduledFrame, tag: TrialTag, burst: &mut impl Burst) {
        let stamp = Stamp::new(tag, burst.departure_time(frame.start).0);
        let More { method, builder } = &mut *self.more;
        if self.plain.left == 0 {
            match method {
                Method::Plain => {}
                Method::Wide(stride) => return by_stride(stride, &self.head, builder, frame, stamp, burst),
                Method::FromIndex => {
                    let len = builder.len_of(frame);
                    return builder.write(frame.index, len, stamp, burst.push(frame, len));
                }
            }
        }
        by_stride(&mut self.plain, &self.head, builder, frame, stamp, burst);
    }

    #[inline(never)]
    pub fn write_run(&mut self, run: &Run, tag: TrialTag, burst: &mut impl Burst) {
        let frames = run.departures();
        let Method::Plain = self.more.method else {
            return frames.for_each(|frame| self.write_one(frame, tag, burst));
        };
        // A copy can stay in registers.
        let mut stride = self.plain;
        for frame in frames {
            let stamp = Stamp::new(tag, burst.departure_time(frame.start).0);
            by_stride(&mut stride, &self.head, &self.more.builder, frame, stamp, burst);
        }
        self.plain = stride;
    }
}

#[inline(always)]
fn by_stride<const W: usize, const S: usize>(
    stride: &mut Stride<W, S>,
    head: &Head,
    builder: &FrameBuilder,
    frame: ScheduledFrame,
    stamp: Stamp,
    burst: &mut impl Burst,
) {
    if stride.left == 0 {
        *stride = builder.stride(frame.index);
    }
    let len = frame.size as usize - FCS_LEN;
    let out = burst.push(frame, len);
    builder.template.copy_to(head, out);
    stride.patch_next(out);
    head.sign(frame.index, stamp, &mut out[..len]);
}
