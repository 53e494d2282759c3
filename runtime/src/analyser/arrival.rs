//! A frame that arrived, and what the analyser finds out about it.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;
use trafspec_wire::Protocol;
use trafspec_wire::checksum::sum;
use trafspec_wire::dissect::{self, HeaderSpan};

/// A frame as a port received it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'a> {
    pub port: PortId,
    /// The bytes include any VLAN tag that the NIC stripped, and leave out the FCS.
    pub bytes: &'a [u8],
    /// The time is on the trial's clock.
    pub time: Nanos,
    /// The kernel left the outermost transport checksum for hardware to finish.
    pub checksum_pending: bool,
}

impl Arrival<'_> {
    /// Returns whether any IP header of the frame is that of a fragment.
    pub(crate) fn is_fragment(&self) -> bool {
        self.fragment_header().is_some()
    }

    /// Returns the outermost IP header that is a fragment's.
    pub(crate) fn fragment_header(&self) -> Option<HeaderSpan> {
        // Behind a garbled EtherType, a payload can read as such a header, but hardly with the right length or checksum.
        let is_plausible = |header: &HeaderSpan| {
            let fits = header.declared_end.is_some_and(|end| (header.end()..=self.bytes.len()).contains(&end));
            fits || header.protocol != Protocol::Ipv4 || sum(&self.bytes[header.start..header.end()]) == 0xffff
        };
        dissect::headers(self.bytes).find(|header| header.fragment && is_plausible(header))
    }
}

/// Returns the id in a frame's outer VLAN tag. A tag with the id 0 gives only a priority, and so counts as none.
pub(crate) fn vlan_of(frame: &[u8]) -> Option<u16> {
    let tag = dissect::headers(frame).nth(1).filter(|header| header.protocol == Protocol::Vlan)?;
    let id = tag.read(frame, Protocol::Vlan.field("id")?)?;
    (id != 0).then_some(id as u16)
}

/// Which of a stream's frames an arrival is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub index: u64,
    /// This is when the frame left the tester.
    pub left: SendTime,
    /// This is where its signature ends, or its payload if it has no signature. Padding may follow.
    pub end: usize,
    /// The frame was recognised by its content, and some of its bytes are not as they were sent.
    pub is_damaged: bool,
    /// Unsigned frames that are identical have the same value here.
    pub content: u64,
}

impl Identity {
    /// `low_time` is the send time as the signature gives it.
    #[inline]
    pub(super) fn signed(index: u64, low_time: u64, end: usize) -> Self {
        Self { index, left: SendTime::Signed(low_time), end, is_damaged: false, content: 0 }
    }
}

/// When a frame left, on the trial's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SendTime {
    /// The signature gave the time, in nanoseconds modulo 2^36.
    Signed(u64),
    /// The sender's log gave the whole time.
    Logged(Nanos),
}

/// What can be wrong with a frame of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Corrupted,
    Altered,
    Misdirected,
}

/// An arrival that was not as it should be.
#[derive(Clone, Copy, Debug)]
pub struct Flawed {
    pub stream: StreamId,
    /// The index is `None` if the frame is too damaged to tell.
    pub index: Option<u64>,
    pub flaw: Flaw,
}
