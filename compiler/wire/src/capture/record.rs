//! What a capture holds: records, and the interfaces that took them.

use std::fmt;

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// One packet as the file holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// A simple packet block has none.
    pub time: Option<Timestamp>,
    pub link: LinkType,
    /// Counted through all sections: an index into [`super::Reader::interfaces`].
    pub interface: u32,
    pub direction: Option<Direction>,
    pub bytes: &'a [u8],
    /// The length before the capture cut it. Never below `bytes.len()`.
    pub original_len: u32,
    /// How many bytes of `original_len` are an FCS, if the file says.
    pub fcs_len: Option<u8>,
    /// The file says that the capturing card found a CRC or symbol error in it.
    pub is_marked_damaged: bool,
}

impl Record<'_> {
    pub fn is_cut(&self) -> bool {
        self.bytes.len() < self.original_len as usize
    }
}

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i128);

/// Seconds, with all nine digits.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sign, nanos) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(f, "{sign}{}.{:09}", nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND)
    }
}

/// As seen from the host that captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Inbound,
    Outbound,
}

/// The number that says which header a record starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkType(pub u16);

/// The unit of an interface's timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    per_second: u128,
    /// Present if a unit is a whole number of nanoseconds, which spares each record a division.
    whole_nanos: Option<u64>,
}

impl Resolution {
    pub(super) const MICROSECOND: Self = Self::per_second(1_000_000);
    pub(super) const NANOSECOND: Self = Self::per_second(NANOS_PER_SECOND);

    /// `units` is a power of 10 or of 2.
    pub(super) const fn per_second(units: u128) -> Self {
        let whole = NANOS_PER_SECOND.is_multiple_of(units);
        Self { per_second: units, whole_nanos: if whole { Some((NANOS_PER_SECOND / units) as u64) } else { None } }
    }

    /// Rounded up, so at least 1.
    pub fn nanos(self) -> u64 {
        NANOS_PER_SECOND.div_ceil(self.per_second) as u64
    }

    /// Drops what is finer than a nanosecond.
    #[inline]
    pub(super) fn time(self, seconds: i64, units: u64) -> Timestamp {
        let nanos = match self.whole_nanos {
            Some(nanos) => u128::from(units) * u128::from(nanos),
            None => u128::from(units) * NANOS_PER_SECOND / self.per_second,
        };
        Timestamp(i128::from(seconds) * NANOS_PER_SECOND as i128 + nanos as i128)
    }
}

/// In seconds: `1e-6` or `2^-20`.
impl fmt::Display for Resolution {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.per_second {
            1 => f.write_str("1"),
            units if units.is_power_of_two() => write!(f, "2^-{}", units.ilog2()),
            units => write!(f, "1e-{}", units.ilog10()),
        }
    }
}

/// An interface as the file describes it. A pcap file has one, without a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaptureInterface {
    pub name: Option<String>,
    pub link: LinkType,
    pub resolution: Resolution,
    /// The length at which packets were cut, if there was one.
    pub snap_len: Option<u32>,
    pub fcs_len: Option<u8>,
    pub(super) offset_seconds: i64,
    pub(super) drops: Drops,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Drops {
    pub by_interface: u64,
    pub by_system: u64,
    pub between_packets: u64,
}

impl CaptureInterface {
    pub(super) fn new(link: LinkType, resolution: Resolution, snap_len: u32) -> Self {
        let snap_len = (snap_len != 0).then_some(snap_len);
        Self { name: None, link, resolution, snap_len, fcs_len: None, offset_seconds: 0, drops: Drops::default() }
    }

    /// Packets that the capture missed, as far as the file has said.
    pub fn dropped(&self) -> u64 {
        // The statistics and the counts on packets tell of the same losses.
        self.drops.by_interface.saturating_add(self.drops.by_system).max(self.drops.between_packets)
    }
}
