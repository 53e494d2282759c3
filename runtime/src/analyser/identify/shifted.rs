//! Recognises a reflected step with no payload whose sequence number the device has shifted.
//!
//! Such a device takes its shift out of the acknowledgements that go back, or the hosts could not talk. So `ack` is as
//! planned and gives the conversation, and `seq` must then be off by that conversation's shift. A segment that
//! acknowledges nothing is known by the mark in its window.

use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::TrialTag;

use super::segment::EmptySegment;
use super::tcp_step::TcpStep;
use crate::analyser::count::tracker::Tracker;
use crate::reflection::{Conversations, MARKS, ReflectedStep};

/// One step that a segment may be.
pub(super) struct Candidate<'a> {
    pub stream: StreamId,
    pub step: &'a TcpStep<'a>,
    pub tracker: &'a Tracker<'a>,
}

/// Returns the segment as it would be without the device's shift, if it is one of these steps.
pub(super) fn unshifted<'a>(
    segment: EmptySegment,
    candidates: impl Iterator<Item = Candidate<'a>>,
    conversations: &Conversations,
    tag: TrialTag,
) -> Option<EmptySegment> {
    let mut best: Option<(usize, EmptySegment)> = None;
    for Candidate { stream, step, tracker } in candidates {
        let Some(reflected) = conversations.step(stream) else { continue };
        let Some(planned_seq) = reflected.seq else { continue };
        let fits = |&index: &u64| {
            let slot = conversations.rings[reflected.flow].slot(index);
            match slot.state() {
                Some(state) if state.has_heard_from(reflected.side) => {
                    segment.seq.wrapping_sub(planned_seq.at(index)) == slot.shift(reflected.side)
                }
                _ => tracker.awaits_anywhere(index),
            }
        };
        if segment.acknowledges() {
            let sum = step.numbers(tag).sum;
            let ack = segment.sum.wrapping_sub(segment.seq);
            let planned = EmptySegment { seq: sum.wrapping_sub(ack), sum, ..segment };
            if step.conversation(tag, &planned).as_ref().is_some_and(fits) {
                return Some(planned);
            }
        } else if reflected.is_marked {
            let marked = EmptySegment { is_marked: true, ..segment };
            if step.conversation(tag, &marked).is_some_and(|index| reflected.mark(index) == segment.window) {
                return Some(marked);
            }
            let Some(index) = by_mark(segment.window, reflected, step, tracker, conversations).filter(fits) else {
                continue;
            };
            // If two flows await this mark, the one whose ports are more like the segment's has it.
            let likeness = step.right_ports(index, &segment);
            if best.is_none_or(|(most, _)| likeness > most) {
                best = Some((likeness, EmptySegment { seq: planned_seq.at(index), ..marked }));
            }
        }
    }
    best.map(|(_, planned)| planned)
}

/// Marks come round again. So this takes the conversation that is about next in turn, or else the last that was sent.
fn by_mark(
    window: u16,
    reflected: &ReflectedStep,
    step: &TcpStep<'_>,
    tracker: &Tracker<'_>,
    conversations: &Conversations,
) -> Option<u64> {
    let latest = step.logged().checked_sub(1)?;
    let next = step.stream.to.ports().first().map_or(0, |&port| tracker.progress(port).0);
    if let Some(index) = reflected.marked_with(window, latest.min(next + MARKS / 4))
        && index + MARKS / 4 >= next
        && conversations.rings[reflected.flow].slot(index).state().is_some_and(|state| !state.is_abandoned())
    {
        return Some(index);
    }
    reflected.marked_with(window, latest)
}
