//! The rules of one entry in a connection table, which the simulator and the prediction share.

use trafspec_wire::Protocol;
use trafspec_wire::tcp_flags::{ACK, FIN, RST, SYN};

use crate::program::{ConnectionTable, Generator};
use crate::trial::Stream;
use crate::units::{Exact, FrameRate, Time};

/// An open connection. Flags are `None` for a UDP frame.
#[derive(Clone, Copy, Default)]
pub struct Connection {
    /// Whether each end has sent its FIN.
    finished: [bool; 2],
}

impl Connection {
    pub fn is_opened_by(flags: Option<u8>) -> bool {
        flags.is_none_or(|flags| flags & (SYN | ACK | RST) == SYN)
    }

    /// `None` if this frame ends it. `backward` tells the two ends apart.
    pub fn after(mut self, flags: Option<u8>, backward: bool) -> Option<Self> {
        if Self::is_opened_by(flags) {
            return Some(Self::default());
        }
        let has = |flag| flags.is_some_and(|flags| flags & flag != 0);
        let ends = has(RST) || has(ACK) && self.finished == [true; 2];
        self.finished[usize::from(backward)] |= has(FIN);
        (!ends).then_some(self)
    }
}

impl ConnectionTable {
    /// How long its empty token bucket takes to fill: 1ms, or the time of two entries if that is longer.
    pub fn bucket_depth(rate: FrameRate) -> Time {
        Time::millis(1).max(Time(Exact::from(2) / rate.0))
    }
}

impl Stream {
    /// `None` unless the innermost header is TCP.
    pub fn tcp_flags(&self) -> Option<&Generator> {
        let inner = self.packet.layers.iter().rev().find(|layer| layer.protocol().is_some())?;
        (inner.protocol() == Some(Protocol::Tcp)).then(|| inner.get("flags").unwrap_or(&Generator::Constant(0)))
    }
}
