//! Notices when a flow's request arrives with other addresses or ports than its reply answers.
//!
//! A flow's replies are made from the spec, and not from what arrived. Behind a NAT they go to the client's private
//! address, which no real server could know. Their arrival then says nothing about the way back through the NAT.

use std::ops::Range;

use trafspec_ir::program::Side;
use trafspec_ir::trial::Stream;
use trafspec_ir::values::Values;

/// Where the innermost addresses and ports lie in a frame.
#[derive(Clone, Debug)]
pub(super) struct TuplePlace {
    pub addresses: Range<usize>,
    pub ports: usize,
}

/// The source and destination address, and the source and destination port, of each conversation.
type Tuples = [Values; 4];

/// The tuples with which a client's step may arrive.
pub(super) struct AnsweredTuples {
    as_sent: Tuples,
    /// A spec can write its `reply` for a translation that it knows. This is that reply's tuple, turned round.
    as_answered: Option<Tuples>,
}

impl AnsweredTuples {
    /// `reply` is a step that the server of the same flow sends. Returns `None` unless `stream` is a client's step.
    pub fn of(stream: &Stream, reply: Option<&Stream>) -> Option<Box<Self>> {
        if stream.step.as_ref()?.side != Side::Client {
            return None;
        }
        let as_sent = stream.tuple()?.fields.map(Values::new);
        let as_answered = reply.and_then(Stream::tuple).map(|tuple| {
            let [source, destination, source_port, destination_port] = tuple.fields;
            [destination, source, destination_port, source_port].map(Values::new)
        });
        Some(Box::new(Self { as_sent, as_answered }))
    }

    #[inline]
    pub fn include(&self, frame: &[u8], place: &TuplePlace, index: u64, shuffled: u64) -> bool {
        let addresses = &frame[place.addresses.clone()];
        let (source, destination) = addresses.split_at(addresses.len() / 2);
        let port = |at: usize| u128::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
        let arrived = [address(source), address(destination), port(place.ports), port(place.ports + 2)];
        let is_in = |tuples: &Tuples| tuples.iter().zip(arrived).all(|(sent, value)| sent.at(index, shuffled) == value);
        is_in(&self.as_sent) || self.as_answered.as_ref().is_some_and(is_in)
    }
}

#[inline]
fn address(bytes: &[u8]) -> u128 {
    match bytes.as_array::<4>() {
        Some(ipv4) => u32::from_be_bytes(*ipv4).into(),
        None => bytes.as_array::<16>().map_or(0, |ipv6| u128::from_be_bytes(*ipv6)),
    }
}
