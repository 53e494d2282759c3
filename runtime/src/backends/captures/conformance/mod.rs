//! Gathers the evidence that the captured frames are this spec's, and not those of another spec or another `--set`.
//!
//! A signature says only "frame 7 of stream 0", which is true of a frame of almost any trial. So captured frames are
//! compared with the frames that the spec builds, and the send times in their signatures with the plan.

mod compare;
mod send_time;

use std::collections::BTreeMap;

use trafspec_ir::frames::{FrameBuilder, SLACK};
use trafspec_ir::program::{Program, scramble};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_wire::MAX_FRAME;
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use self::compare::{Comparison, Difference, SpecMacs};
pub(super) use self::send_time::{Lateness, SignedTimes, lateness_of_streams};
use super::analyser::Identified;
use super::delays::Offsets;
use super::frame::Frame;
use crate::analyser::SendTime;

/// Each of a stream's first arrivals is compared with the spec.
const FIRST_ARRIVALS: u64 = 1024;
/// After them, one in this many is, which keeps `verify` fast. Another spec differs in far more frames than that.
const ONE_ARRIVAL_IN: u64 = 256;

pub(super) struct Conformance<'a> {
    trial: &'a Trial,
    /// One entry for each stream.
    pub streams: Vec<StreamConformance>,
    /// Why the first unknown frame that is signed with the trial's tag is no frame of the trial.
    pub unknown_with_tag: Option<String>,
    /// The same, for the frames that came before the tag was known. They may be another trial's, or be known later.
    pub unknown_before_tag: Option<String>,
    /// The frame that the spec builds, for the comparison in hand.
    planned: Vec<u8>,
}

pub(super) struct StreamConformance {
    /// It is made when it is first needed, because its TCP sequence numbers depend on the tag.
    builder: Option<(TrialTag, FrameBuilder)>,
    spec_macs: SpecMacs,
    /// How the first departure that is not as planned differs.
    pub wrong_departure: Option<String>,
    /// How many frames a receive capture has as they leave. They are counted only if there is no transmit capture.
    pub leaving: u64,
    /// From the send times of those frames to the times at which they were captured.
    pub leaving_offsets: Option<Offsets>,
    pub arrivals: Arrivals,
    pub signed_times: SignedTimes,
}

/// How the arrivals of a stream compare with the spec. They are compared only if it has no transmit capture.
#[derive(Default)]
pub(super) struct Arrivals {
    pub seen: u64,
    /// How many were compared. Frames that are plainly damaged say nothing of what was sent, and are not among them.
    pub compared: u64,
    /// How many of those have other headers or another size, and how the first of them differs.
    pub different: u64,
    pub first_difference: Option<String>,
    /// How many differ in nothing but their payload.
    pub other_payloads: u64,
    /// For each class that the spec uses: what shows that it was not sent, until one frame arrives with it unchanged.
    classes: BTreeMap<u32, Option<String>>,
}

impl Arrivals {
    /// A device may re-mark some frames of a class. If it seems to have re-marked all, the class may never have been sent.
    pub fn class_never_seen(&self) -> Option<&str> {
        self.classes.values().find_map(Option::as_deref)
    }
}

impl<'a> Conformance<'a> {
    pub fn new(program: &Program, trial: &'a Trial) -> Self {
        let streams = trial.streams.iter().map(|stream| StreamConformance {
            builder: None,
            spec_macs: SpecMacs::new(program.traffic(stream.traffic)),
            wrong_departure: None,
            leaving: 0,
            leaving_offsets: None,
            arrivals: Arrivals::default(),
            signed_times: SignedTimes::default(),
        });
        Self {
            trial,
            streams: streams.collect(),
            unknown_with_tag: None,
            unknown_before_tag: None,
            planned: vec![0; MAX_FRAME + SLACK],
        }
    }

    /// Takes a frame of a transmit capture, which no device has touched.
    pub fn see_transmitted(&mut self, frame: &Frame, identified: Identified, tag: TrialTag) {
        if self.streams[identified.stream.index()].wrong_departure.is_some() {
            return;
        }
        let comparison = self.comparison(frame, identified, tag);
        if !comparison.left_as_planned() {
            let difference = comparison.describe_departure();
            let index = identified.identity.index;
            self.streams[identified.stream.index()].wrong_departure = Some(format!("frame {index} {difference}"));
        }
    }

    /// Takes a frame that a receive capture has as it leaves a port which has no transmit capture.
    pub fn see_leaving(&mut self, frame: &Frame, identified: Identified, tag: TrialTag) {
        self.see_transmitted(frame, identified, tag);
        let own = &mut self.streams[identified.stream.index()];
        own.leaving += 1;
        if frame.has_timestamp {
            Offsets::add(&mut own.leaving_offsets, frame.time - identified.sent_at as i64);
        }
        let is_sample = is_sample(own.leaving);
        self.sample_send_time(identified, is_sample);
    }

    /// Takes an arrival of a stream that has no transmit capture.
    #[inline]
    pub fn see_arrival(&mut self, frame: &Frame, identified: Identified, tag: TrialTag) {
        let arrivals = &mut self.streams[identified.stream.index()].arrivals;
        arrivals.seen += 1;
        // A host's answer is not a frame that the spec builds.
        if identified.identity.is_damaged || self.trial.stream(identified.stream).answer.is_some() {
            return;
        }
        let is_sample = is_sample(arrivals.seen);
        self.sample_send_time(identified, is_sample);
        if is_sample {
            self.compare_arrival(frame, identified, tag);
        }
    }

    #[inline]
    fn sample_send_time(&mut self, identified: Identified, is_sample: bool) {
        let times = &mut self.streams[identified.stream.index()].signed_times;
        let is_signed = matches!(identified.identity.left, SendTime::Signed(_));
        if is_signed && (is_sample || times.has_moved_on(identified.sent_at)) {
            times.add(self.trial.stream(identified.stream), identified.identity.index, identified.sent_at);
        }
    }

    #[inline(never)]
    fn compare_arrival(&mut self, frame: &Frame, identified: Identified, tag: TrialTag) {
        let comparison = self.comparison(frame, identified, tag);
        if comparison.is_damaged() {
            return;
        }
        let (difference, class) = comparison.compare_arrival();
        let index = identified.identity.index;
        let arrivals = &mut self.streams[identified.stream.index()].arrivals;
        arrivals.compared += 1;
        match difference {
            None => {}
            Some(Difference::Payload) => arrivals.other_payloads += 1,
            Some(difference) => {
                arrivals.different += 1;
                arrivals.first_difference.get_or_insert_with(|| format!("frame {index} {difference}"));
            }
        }
        match class.change {
            None => _ = arrivals.classes.insert(class.planned, None),
            Some(change) => {
                arrivals.classes.entry(class.planned).or_insert_with(|| Some(format!("frame {index} {change}")));
            }
        }
    }

    /// Takes a frame that no analyser knew. If it is signed, it may show that the captures hold some other traffic.
    pub fn see_unknown(&mut self, frame: &Frame, trials_tag: Option<TrialTag>) {
        let Some(signature) = Signature::at_end(&frame.bytes) else { return };
        if frame.bad_fcs {
            return;
        }
        if trials_tag.is_none() && self.unknown_before_tag.is_none() {
            self.unknown_before_tag = self.why_not_planned(frame, signature);
        } else if trials_tag == Some(signature.trial) && self.unknown_with_tag.is_none() {
            self.unknown_with_tag = self.why_not_planned(frame, signature);
        }
    }

    fn why_not_planned(&mut self, frame: &Frame, signature: Signature) -> Option<String> {
        let id = StreamId(signature.stream);
        let index = u64::from(signature.index);
        if self.trial.streams.get(id.index()).is_some_and(|stream| stream.answer.is_some()) {
            return None;
        }
        let Some(stream) = self.trial.streams.get(id.index()).filter(|stream| stream.signed) else {
            return Some("a frame is signed as one of a stream that this trial does not have".to_owned());
        };
        if index >= stream.count {
            return Some(format!("frame {index} of `{}` is there, and the spec ends it sooner", stream.name));
        }
        // Sequence numbers are not compared, so the builder that is at hand will do, whatever its tag.
        let tag = self.streams[id.index()].builder.as_ref().map_or(signature.trial, |&(tag, _)| tag);
        let comparison = self.comparison_at(frame, frame.bytes.len(), id, index, tag, signature.departure);
        if comparison.is_damaged() {
            return None;
        }
        let (difference, _) = comparison.compare_arrival();
        Some(format!("frame {index} of `{}` {}", stream.name, difference?))
    }

    fn comparison<'c>(&'c mut self, frame: &'c Frame, identified: Identified, tag: TrialTag) -> Comparison<'c> {
        let Identified { stream, identity, sent_at } = identified;
        self.comparison_at(frame, identity.end, stream, identity.index, tag, sent_at)
    }

    /// Builds the planned frame with the captured frame's own signature, which ends at `end`.
    fn comparison_at<'c>(
        &'c mut self,
        frame: &'c Frame,
        end: usize,
        id: StreamId,
        index: u64,
        tag: TrialTag,
        sent_at: u64,
    ) -> Comparison<'c> {
        let stream: &Stream = self.trial.stream(id);
        let own = &mut self.streams[id.index()];
        own.builder.take_if(|(built_for, _)| *built_for != tag);
        let (_, builder) = own.builder.get_or_insert_with(|| (tag, FrameBuilder::in_trial(id, stream, tag)));
        let len = builder.len(index);
        builder.write(index, len, Stamp::new(tag, sent_at), &mut self.planned);
        Comparison {
            stream,
            spec_macs: own.spec_macs,
            planned: &self.planned[..len],
            captured: &frame.bytes,
            end: end.min(frame.bytes.len()),
            lacks_ethernet: frame.made_header,
        }
    }
}

/// Whether a stream's nth frame is looked at. The choice is scrambled, so that it cannot fall into step with a cycle of
/// values in the spec.
#[inline]
fn is_sample(nth: u64) -> bool {
    nth <= FIRST_ARRIVALS || scramble(nth).is_multiple_of(ONE_ARRIVAL_IN)
}
