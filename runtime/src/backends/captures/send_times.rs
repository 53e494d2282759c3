//! What the transmit captures show: when each frame left, and how that compares with the plan.

use trafspec_ir::frames::Schedule;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};

use super::delays::Offsets;
use super::frame::Frame;

/// At most this many send times are kept for each stream.
const KEPT_FOR_A_STREAM: u64 = 1 << 18;
/// At most this many are kept for all streams together.
const KEPT_IN_ALL: u64 = 1 << 23;

/// What the transmit captures show of one port.
pub(super) struct PortSending {
    /// The port's plan, which advances by one frame for each frame that is captured.
    schedule: Schedule,
    /// From the planned time of the port's nth frame to the captured time of its nth frame.
    pub offsets: Option<Offsets>,
    /// The furthest that a frame fell behind the plan, measured from the most punctual frame before it.
    pub lateness: u64,
    /// The most by which a timestamp may be wrong.
    pub time_error: u64,
    pub lacks_timestamps: bool,
}

/// What the transmit captures show of one stream.
#[derive(Clone, Default)]
pub(super) struct StreamSending {
    pub frames: u64,
    /// How many of its frames the plan has among as many frames of its port as have been captured.
    planned_frames: u64,
    /// The most by which `frames` has exceeded `planned_frames`.
    pub most_ahead: u64,
    /// How many frames left after one with a higher index.
    pub out_of_order: u64,
    /// One more than the highest index seen.
    next_index: u64,
    /// A ring of the latest frames' indices and times. A frame's place is its index, masked by `ring_mask`.
    ring: Vec<Option<(u64, i64)>>,
    ring_mask: u64,
}

pub(super) struct SendTimes {
    /// One entry for each port. It is `None` if the port sends nothing or has no transmit capture.
    pub ports: Vec<Option<PortSending>>,
    pub streams: Vec<StreamSending>,
}

impl PortSending {
    /// Every frame has just its planned time, so the file is the export itself, and shows nothing of the real pace.
    pub fn is_export(&self) -> bool {
        self.offsets.is_some_and(|offsets| offsets.zeros == offsets.count)
    }
}

impl SendTimes {
    pub fn new(trial: &Trial, has_transmit_capture: impl Fn(PortId) -> bool) -> Self {
        let ports = (0..trial.ports.len()).map(PortId).map(|port| {
            let sends = trial.streams_from(port).next().is_some();
            (sends && has_transmit_capture(port)).then(|| PortSending {
                schedule: Schedule::new(trial, port),
                offsets: None,
                lateness: 0,
                time_error: 0,
                lacks_timestamps: false,
            })
        });
        let kept = (KEPT_IN_ALL / trial.streams.len().max(1) as u64).clamp(1, KEPT_FOR_A_STREAM);
        let stream = StreamSending { ring_mask: (1 << kept.ilog2()) - 1, ..StreamSending::default() };
        Self { ports: ports.collect(), streams: vec![stream; trial.streams.len()] }
    }

    /// Records a frame that left `port`, and holds it against the next frame of the port's plan.
    ///
    /// Frames are paired with the plan by their place in the port's order, whatever their stream. For example, the plan
    /// is A B A B, 1ms apart, and the capture has A A B B at 7, 8, 12 and 13ms. The offsets are 7, 7, 10 and 10ms, so the
    /// port was 3ms late. After two frames A has sent two where the plan has one, so A ran one frame ahead.
    #[inline]
    pub fn record(&mut self, port: PortId, stream: StreamId, index: u64, frame: &Frame) {
        let Some(port) = &mut self.ports[port.0] else { return };
        let planned = port.schedule.next();
        if let Some(planned) = &planned {
            self.streams[planned.stream.index()].planned_frames += 1;
        }
        let stream = &mut self.streams[stream.index()];
        stream.frames += 1;
        stream.out_of_order += u64::from(index < stream.next_index);
        stream.next_index = stream.next_index.max(index + 1);
        stream.most_ahead = stream.most_ahead.max(stream.frames.saturating_sub(stream.planned_frames));

        if !frame.has_timestamp {
            port.lacks_timestamps = true;
            return;
        }
        let Some(planned) = planned else { return };
        let offsets = Offsets::add(&mut port.offsets, frame.time - planned.start.nanos().0 as i64);
        port.lateness = port.lateness.max(offsets.last.abs_diff(offsets.least));
        port.time_error = port.time_error.max(frame.time_error);

        let place = (index & stream.ring_mask) as usize;
        if place >= stream.ring.len() {
            stream.ring.resize(place + 1, None);
        }
        stream.ring[place] = Some((index, frame.time));
    }

    /// Whether the transmit captures have been read as far as this frame.
    #[inline]
    pub fn have_reached(&self, stream: StreamId, index: u64) -> bool {
        index < self.streams[stream.index()].next_index
    }

    /// When this frame left, if it has been captured and is still remembered.
    #[inline]
    pub fn time(&self, stream: StreamId, index: u64) -> Option<i64> {
        let stream = &self.streams[stream.index()];
        let place = (index & stream.ring_mask) as usize;
        let (kept_index, time) = (*stream.ring.get(place)?)?;
        (kept_index == index).then_some(time)
    }
}
