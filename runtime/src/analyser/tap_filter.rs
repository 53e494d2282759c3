//! Keeps the test traffic of a whole run away from its taps, and whatever would pass for test traffic off its ports.
//!
//! An analyser knows only its own trial, and there is none between trials. So this remembers every stream that has been
//! sent. The first row that fits an arrival decides:
//!
//! | Frame | Reaches the tap |
//! |---|---|
//! | It is damaged, ends in a signature of this run, or has all the headers of a stream | No |
//! | A tap has sent a packet between the same addresses and ports | Yes |
//! | It holds a signature of this run anywhere, as an ICMP error may | No |
//! | It has the source or the destination of a stream, with the port, as a NAT would leave it | No |
//! | It answers a stream, or has the addresses of a replayed frame | No |
//! | Any other | Yes |

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use trafspec_ir::frames::{FrameBuilder, SLACK};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{Signature, Stamp, TrialTag};
use trafspec_wire::{MAX_FRAME, dissect};

use super::Arrival;
use super::identify::by_signature::signatures;
use super::salvage::packet::UnknownFrame;
use super::salvage::pattern::{Evidence, StreamPattern};
use super::tap_inbox::TapInbox;

/// The addresses of this many frames of each replay are remembered.
const REPLAYED_FRAMES: u64 = 1 << 18;
const BOTH_MACS: usize = 12;

pub(crate) struct TapFilter {
    inbox: Arc<TapInbox>,
    /// A search sends the same headers in every trial, and they are kept once.
    patterns: HashSet<StreamPattern>,
    /// These are the hashes of the pairs of addresses in replayed frames.
    replayed: HashSet<u64>,
}

fn read(bytes: &[u8]) -> UnknownFrame<'_> {
    UnknownFrame::read(Arrival { port: PortId(0), bytes, time: Nanos(0), checksum_pending: false }, false)
}

/// Returns both addresses of the innermost IP header, or else both MACs.
fn addresses(frame: &[u8]) -> &[u8] {
    match dissect::headers(frame).filter(|header| header.protocol.is_ip()).last() {
        Some(ip) => &frame[ip.start..][ip.protocol.addresses()],
        None => frame.get(..BOTH_MACS).unwrap_or_default(),
    }
}

/// Damage may have taken away all that a test frame is known by, and the kernel would drop such a frame anyway.
fn is_damaged(frame: &UnknownFrame<'_>) -> bool {
    let outermost = frame.packets.first().filter(|packet| !packet.is_in_unknown_header);
    frame.ends_within_headers || outermost.is_some_and(|packet| packet.is_broken() && !packet.is_fragment)
}

impl TapFilter {
    pub fn new(inbox: Arc<TapInbox>) -> Self {
        Self { inbox, patterns: HashSet::default(), replayed: HashSet::default() }
    }

    /// Call this before the trial's first frame leaves.
    pub fn note_trial(&mut self, trial: &Trial, tag: TrialTag) {
        self.inbox.note_trial(trial, tag);
        for (id, stream) in trial.numbered() {
            match StreamPattern::of(stream) {
                Some(pattern) => _ = self.patterns.insert(pattern),
                None => self.note_replay(id, stream),
            }
        }
    }

    fn note_replay(&mut self, id: StreamId, stream: &Stream) {
        let builder = FrameBuilder::new(id, stream);
        let mut buffer = vec![0; MAX_FRAME + SLACK];
        for index in 0..stream.count.min(REPLAYED_FRAMES) {
            let len = builder.len(index);
            builder.write(index, len, Stamp::new(TrialTag::default(), 0), &mut buffer);
            self.replayed.insert(self.hash_of_addresses(&buffer[..len]));
        }
    }

    fn hash_of_addresses(&self, frame: &[u8]) -> u64 {
        self.replayed.hasher().hash_one(addresses(frame))
    }

    /// Returns whether a frame that arrived may be given to the tap.
    pub fn lets_in(&self, bytes: &[u8]) -> bool {
        let frame = read(bytes);
        if is_damaged(&frame) || self.would_be_counted(bytes, &frame) {
            return false;
        }
        if self.inbox.is_in_conversation(&frame) {
            return true;
        }
        let may_be_test_traffic = signatures(bytes).any(|(signature, _)| self.inbox.is_of_this_run(signature))
            || self.patterns.iter().any(|pattern| pattern.may_be_translated_or_answered_as(&frame))
            || self.replayed.contains(&self.hash_of_addresses(bytes));
        !may_be_test_traffic
    }

    /// Returns whether a frame from the tap may be sent, and if so notes its conversation.
    pub fn lets_out(&self, bytes: &[u8]) -> bool {
        let frame = read(bytes);
        if self.would_be_counted(bytes, &frame) {
            return false;
        }
        self.inbox.note_conversation(&frame);
        true
    }

    fn would_be_counted(&self, bytes: &[u8], frame: &UnknownFrame<'_>) -> bool {
        Signature::at_end(bytes).is_some_and(|signature| self.inbox.is_of_this_run(signature))
            || self.patterns.iter().any(|pattern| pattern.evidence(frame) >= Evidence::Headers)
    }
}

#[cfg(test)]
mod tests {
    use trafspec_compiler::{Input, compile};

    use super::*;

    const SENT: &str = "ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(src = 7, dst = 9)";

    fn trial(headers: &str, more: &str) -> Trial {
        let text = format!(
            "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}
             stream s {{ from = a, to = b, packet = eth() / {headers}, size = 128B, rate = 1pps\n{more} }}
             test t {{ send s for 1s }}"
        );
        let input = Input { name: "spec", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap()
    }

    fn first_frame(trial: &Trial, tag: u64) -> Vec<u8> {
        let builder = FrameBuilder::new(StreamId(0), &trial.streams[0]);
        let mut frame = vec![0; MAX_FRAME + SLACK];
        builder.write(0, builder.len(0), Stamp::new(TrialTag::new(tag), 0), &mut frame);
        frame.truncate(builder.len(0));
        frame
    }

    fn unsigned(headers: &str) -> Vec<u8> {
        first_frame(&trial(headers, "signature = false"), 0)
    }

    /// It has seen one trial of `SENT` with tag 5, and then one of another stream.
    fn filter() -> TapFilter {
        let mut filter = TapFilter::new(Arc::new(TapInbox::new([true, true].into_iter()).0));
        filter.note_trial(&trial(SENT, ""), TrialTag::new(5));
        filter.note_trial(&trial("ipv4(src = 198.18.0.3, dst = 198.18.0.1) / icmp()", ""), TrialTag::new(6));
        filter
    }

    #[test]
    fn no_flipped_bit_or_cut_gets_an_earlier_trials_frame_to_the_tap() {
        let filter = filter();
        for frame in [first_frame(&trial(SENT, ""), 5), unsigned(SENT)] {
            for bit in 0..frame.len() * 8 {
                let mut damaged = frame.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert!(!filter.lets_in(&damaged), "bit {bit}");
            }
            for len in 0..=frame.len() {
                assert!(!filter.lets_in(&frame[..len]), "{len} bytes");
            }
        }
    }

    #[test]
    fn translated_frames_and_answers_are_held_back() {
        let filter = filter();
        let elsewhere = "ipv4(src = 198.19.0.1, dst = 198.19.0.2) / udp(src = 1, dst = 2)";
        let mut padded = first_frame(&trial(elsewhere, ""), 5);
        padded.extend([0; 4]);
        assert!(!filter.lets_in(&padded));
        assert!(filter.lets_in(&first_frame(&trial(elsewhere, ""), 7)), "another tester's frame");
        for headers in [
            "ipv4(src = 198.18.1.1, dst = 198.18.1.2) / udp(src = 4000, dst = 9)",
            "ipv4(src = 198.18.1.2, dst = 198.18.0.2) / udp(src = 9, dst = 7)",
            "ipv4(src = 198.18.0.1, dst = 198.18.0.3) / icmp(type = 0)",
        ] {
            assert!(!filter.lets_in(&unsigned(headers)), "{headers}");
        }
    }

    #[test]
    fn a_neighbour_may_share_its_address_with_a_stream() {
        let filter = filter();
        assert!(filter.lets_in(&unsigned("ipv4(src = 198.18.1.1, dst = 198.18.1.2) / tcp(src = 4000, dst = 179)")));
        assert!(filter.lets_in(&unsigned("ipv4(src = 198.18.1.1, dst = 198.18.1.2) / udp(src = 4000, dst = 3784)")));
        // Even the stream's port will do, once the tap has spoken from it.
        assert!(filter.lets_out(&unsigned("ipv4(src = 198.18.1.2, dst = 198.18.1.1) / udp(src = 9, dst = 53)")));
        assert!(filter.lets_in(&unsigned("ipv4(src = 198.18.1.1, dst = 198.18.1.2) / udp(src = 53, dst = 9)")));
        assert!(!filter.lets_out(&unsigned(SENT)));
    }
}
