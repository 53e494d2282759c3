//! Writes a stream's frames in order, which is quicker than building each from its index.

use trafspec_wire::FCS_LEN;
use trafspec_wire::signature::{Stamp, TrialTag};

use super::schedule::Run;
use super::stride::Stride;
use super::template::Template;
use super::{Burst, Departure, FrameBuilder};

/// What a plain stream needs for each frame lies here and in its template, so that thousands fit in a core's cache.
pub(super) struct Writer {
    method: Method,
    pub template: Template,
    builder: Box<FrameBuilder>,
}

enum Method {
    Plain(Stride<2, 2>),
    Wide(Box<Stride<6, 4>>),
    FromIndex,
}

impl Writer {
    pub fn new(builder: FrameBuilder) -> Self {
        let method = match () {
            () if builder.has_stride::<2, 2>() => Method::Plain(Stride::default()),
            () if builder.has_stride::<6, 4>() => Method::Wide(Box::default()),
            () => Method::FromIndex,
        };
        Self { method, template: builder.template.clone(), builder: Box::new(builder) }
    }

    #[inline(always)]
    pub fn write_one(&mut self, frame: Departure, tag: TrialTag, burst: &mut impl Burst) {
        let Self { method, template, builder } = self;
        let stamp = Stamp::new(tag, burst.departure_time(frame.start).0);
        match method {
            Method::Plain(stride) => by_stride(stride, template, builder, frame, stamp, burst),
            Method::Wide(stride) => by_stride(stride, template, builder, frame, stamp, burst),
            Method::FromIndex => {
                let len = builder.len_of(frame);
                builder.write(frame.index, len, stamp, burst.push(frame, len));
            }
        }
    }

    #[inline(never)]
    pub fn write_run(&mut self, run: &Run, tag: TrialTag, burst: &mut impl Burst) {
        let frames = (0..run.count).map(|offset| run.departure(offset));
        let Method::Plain(kept) = &mut self.method else {
            return frames.for_each(|frame| self.write_one(frame, tag, burst));
        };
        // A copy can stay in registers.
        let mut stride = *kept;
        for frame in frames {
            let stamp = Stamp::new(tag, burst.departure_time(frame.start).0);
            by_stride(&mut stride, &self.template, &self.builder, frame, stamp, burst);
        }
        *kept = stride;
    }
}

#[inline(always)]
fn by_stride<const W: usize, const S: usize>(
    stride: &mut Stride<W, S>,
    template: &Template,
    builder: &FrameBuilder,
    frame: Departure,
    stamp: Stamp,
    burst: &mut impl Burst,
) {
    if stride.left == 0 {
        *stride = builder.stride(frame.index);
    }
    let len = frame.size as usize - FCS_LEN;
    let out = burst.push(frame, len);
    template.copy_to(out);
    stride.patch_next(out);
    template.sign(frame.index, stamp, &mut out[..len]);
}
