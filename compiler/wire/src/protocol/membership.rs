//! The messages of IGMP (RFC 2236, RFC 3376) and MLD (RFC 2710, RFC 3810), which differ only in numbers and widths.
//!
//! | Message | After the type and the checksum |
//! |---|---|
//! | A query, or an older report or leave | The group |
//! | A query of the newest version | The group, a word of timers and the number of sources, and the sources |
//! | A report of the newest version | The number of records, and in each its type, its number of sources, the group and the sources |

use super::Protocol;
use super::layout::Arguments;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessagePart {
    Group,
    /// The first source.
    Source,
    /// The first record of a report.
    Record,
    /// The word that the newest version adds to a query.
    Timers,
}

/// The numbers of one of the two protocols.
pub struct Membership {
    pub query: u8,
    pub report: u8,
    pub leave: u8,
    /// The newest version joins and leaves with this one type.
    pub record_report: u8,
    /// The version that has `report` and `leave`. The next has records.
    pub usual_version: u8,
    /// This is ten seconds, in the unit of `max_response`.
    pub usual_response: u16,
    pub all_hosts: u128,
    pub all_routers: u128,
    /// Reports with records go to this group.
    pub all_newest_routers: u128,
    address_len: usize,
    group_at: usize,
}

pub const IGMP: Membership = Membership {
    query: 0x11,
    report: 0x16,
    leave: 0x17,
    record_report: 0x22,
    usual_version: 2,
    usual_response: 100,
    all_hosts: 0xe000_0001,
    all_routers: 0xe000_0002,
    all_newest_routers: 0xe000_0016,
    address_len: 4,
    group_at: 4,
};

pub const MLD: Membership = Membership {
    query: 130,
    report: 131,
    leave: 132,
    record_report: 143,
    usual_version: 1,
    usual_response: 10_000,
    all_hosts: 0xff02 << 112 | 1,
    all_routers: 0xff02 << 112 | 2,
    all_newest_routers: 0xff02 << 112 | 0x16,
    address_len: 16,
    group_at: 8,
};

pub const IGMP_V1_REPORT: u8 = 0x12;

const RECORD_COUNT_AT: usize = 6;
const RECORD_AT: usize = 8;
const WORD: usize = 4;

/// The type of a record that joins or leaves a group, for one source or for all (RFC 3376, section 4.2.12).
pub fn record_type(joins: bool, has_source: bool) -> u8 {
    const CHANGE_TO_INCLUDE: u8 = 3;
    const CHANGE_TO_EXCLUDE: u8 = 4;
    const ALLOW_NEW_SOURCES: u8 = 5;
    const BLOCK_OLD_SOURCES: u8 = 6;

    match (joins, has_source) {
        (true, false) => CHANGE_TO_EXCLUDE,
        (false, false) => CHANGE_TO_INCLUDE,
        (true, true) => ALLOW_NEW_SOURCES,
        (false, true) => BLOCK_OLD_SOURCES,
    }
}

pub(crate) fn extend_igmp(header: &mut Vec<u8>, arguments: &dyn Arguments) {
    IGMP.extend(header, arguments);
}

pub(crate) fn extend_mld(header: &mut Vec<u8>, arguments: &dyn Arguments) {
    MLD.extend(header, arguments);
}

impl Membership {
    pub fn of(protocol: Protocol) -> Option<&'static Self> {
        match protocol {
            Protocol::Igmp => Some(&IGMP),
            Protocol::Mld => Some(&MLD),
            _ => None,
        }
    }

    pub fn has_type(&self, number: u8) -> bool {
        [self.query, self.report, self.leave, self.record_report].contains(&number)
    }

    /// The length of a message that ends with its group.
    fn short_len(&self) -> usize {
        self.group_at + self.address_len
    }

    fn extend(&self, header: &mut Vec<u8>, arguments: &dyn Arguments) {
        let has_source = arguments.has("source");
        let kind = arguments.constant("type");
        let source_count_at = if kind == Some(self.record_report.into()) {
            header.resize(RECORD_AT + WORD + self.address_len, 0);
            header[0] = self.record_report;
            header[RECORD_COUNT_AT + 1] = 1;
            header[RECORD_AT] = record_type(true, has_source);
            RECORD_AT + 2
        } else if kind == Some(self.query.into())
            && ["robustness", "interval", "source"].iter().any(|it| arguments.has(it))
        {
            header[0] = self.query;
            // These are the default robustness and query interval.
            header.extend([2, 125, 0, 0]);
            self.short_len() + 2
        } else {
            return;
        };
        if has_source {
            header[source_count_at + 1] = 1;
            header.resize(header.len() + self.address_len, 0);
        }
    }

    /// The byte at which a part starts. The caller checks that the header is long enough to hold it.
    pub(crate) fn locate(&self, header: &[u8], part: MessagePart) -> Option<usize> {
        let has_records = header[0] == self.record_report;
        match part {
            MessagePart::Group if has_records => Some(RECORD_AT + WORD),
            MessagePart::Group => Some(self.group_at),
            MessagePart::Source if has_records => Some(RECORD_AT + WORD + self.address_len),
            MessagePart::Source => Some(self.short_len() + WORD),
            MessagePart::Record => has_records.then_some(RECORD_AT),
            MessagePart::Timers => (header[0] == self.query).then_some(self.short_len()),
        }
    }

    /// The length of the message that starts `input`, up to its first source. It may be more than `input` has.
    pub(crate) fn len(&self, input: &[u8]) -> usize {
        let is_set = |at: usize| input.get(at..at + 2).is_some_and(|word| word != [0, 0]);
        let source_len = |count_at: usize| if is_set(count_at) { self.address_len } else { 0 };
        let short = self.short_len();
        match input.first() {
            Some(&kind) if kind == self.record_report && is_set(RECORD_COUNT_AT) => {
                RECORD_AT + WORD + self.address_len + source_len(RECORD_AT + 2)
            }
            Some(&kind) if kind == self.record_report => RECORD_AT,
            // What follows an older query is padding, which is zeros.
            Some(&kind) if kind == self.query && is_set(short) => short + WORD + source_len(short + 2),
            _ => short,
        }
    }
}
