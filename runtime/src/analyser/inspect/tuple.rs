//! Notices when a step of a flow arrives with other addresses or ports than the other side uses.
//!
//! Unless a flow reflects, its replies are made from the spec. Behind a NAT they go to the client's private address,
//! which no real server could know. Their arrival then says nothing about the way back through the NAT.

use std::ops::Range;

use trafspec_ir::trial::Stream;
use trafspec_ir::values::Values;
use trafspec_wire::Protocol;

/// Where the innermost addresses and ports lie in a frame.
#[derive(Clone, Debug)]
pub(crate) struct TuplePlace {
    pub addresses: Range<usize>,
    pub ports: usize,
}

impl TuplePlace {
    #[inline]
    pub fn ip(&self) -> Protocol {
        if self.addresses.len() == Protocol::Ipv4.addresses().len() { Protocol::Ipv4 } else { Protocol::Ipv6 }
    }

    #[inline]
    pub fn ip_start(&self) -> usize {
        self.addresses.start - self.ip().addresses().start
    }
}

/// The source and destination address, and the source and destination port, of each conversation.
type Tuples = [Values; 4];

/// The tuples with which a step must arrive, for the host there to know its conversation.
pub(super) struct AnsweredTuples(Tuples);

impl AnsweredTuples {
    /// `opposite` is a step that the other side of the same flow sends. Its tuple, turned round, is the one to expect,
    /// which also holds if the spec writes its `reply` for a translation. Returns `None` unless `stream` is a step.
    pub fn of(stream: &Stream, opposite: Option<&Stream>) -> Option<Box<Self>> {
        stream.step.as_ref()?;
        let as_sent = stream.tuple()?.fields;
        let turned_round = opposite.and_then(Stream::tuple).map(|tuple| {
            let [source, destination, source_port, destination_port] = tuple.fields;
            [destination, source, destination_port, source_port]
        });
        Some(Box::new(Self(turned_round.unwrap_or(as_sent).map(Values::new))))
    }

    #[inline]
    pub fn include(&self, frame: &[u8], place: &TuplePlace, index: u64, shuffled: u64) -> bool {
        let addresses = &frame[place.addresses.clone()];
        let (source, destination) = addresses.split_at(addresses.len() / 2);
        let port = |at: usize| u128::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
        let arrived = [address(source), address(destination), port(place.ports), port(place.ports + 2)];
        self.0.iter().zip(arrived).all(|(expected, value)| expected.at(index, shuffled) == value)
    }
}

#[inline]
fn address(bytes: &[u8]) -> u128 {
    match bytes.as_array::<4>() {
        Some(ipv4) => u32::from_be_bytes(*ipv4).into(),
        None => bytes.as_array::<16>().map_or(0, |ipv6| u128::from_be_bytes(*ipv6)),
    }
}
