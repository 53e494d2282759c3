//! Headers whose layout depends on their arguments: options, segments and optional words.
//!
//! [`Protocol::blank_for`] turns the arguments into bytes, with the flags and lengths that announce each optional part.
//! [`FieldLayout::locate`] finds a field by reading those. So one piece of code places a field in a header that a spec
//! describes, and finds it in one that arrived.

use super::membership::{self, MessagePart};
use super::{FieldLayout, Protocol};
use crate::{OptionFormat, bits};

/// What a spec gives a header.
pub trait Arguments {
    /// Whether the header must have this field, because the spec sets it or asks for it to be computed.
    fn has(&self, field: &str) -> bool;
    /// The field's value, if the spec gives one that is the same in every frame.
    fn constant(&self, field: &str) -> Option<u128>;
    /// The bytes of `options = […]`, without padding.
    fn options(&self) -> &[u8];
}

/// The part of a header that holds a field. The field's offset counts from the start of that part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// Every header of the protocol has the field, in the same place.
    Header,
    /// One of the options, in this format.
    Option(OptionFormat),
    /// The word of a GRE header that this flag announces.
    GreWord(u8),
    /// The word that follows a GTP-U header, if its flags say that the sequence number counts.
    GtpuSequence,
    /// GTP-U's extension header for 5G.
    PduSession,
    /// An entry of a segment routing header, counted from 0 in the order of travel.
    Segment(u8),
    /// A part of an IGMP message, whose place depends on the message's type.
    Igmp(MessagePart),
    Mld(MessagePart),
    /// An SCTP header whose first chunk is DATA.
    SctpData,
}

pub(crate) const GRE_CHECKSUM: u8 = 0x80;
pub(crate) const GRE_KEY: u8 = 0x20;
pub(crate) const GRE_SEQUENCE: u8 = 0x10;
/// The flags of GRE's optional words, which are present in the order of these bits (RFC 2890).
pub(crate) const GRE_WORDS: u8 = GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE;

const GTPU_EXTENSION: u8 = 4;
const GTPU_SEQUENCE: u8 = 2;
const PDU_SESSION: u8 = 0x85;
const UPLINK: u8 = 0x10;

const SRH_LAST_ENTRY: usize = 4;
const SRH_SEGMENTS: usize = 8;

impl Protocol {
    /// The header that these arguments lay out, with no field set and nothing computed from the rest of the frame.
    pub fn blank_for(self, arguments: &dyn Arguments) -> Vec<u8> {
        let mut header = self.blank().to_vec();
        if let Some(format) = self.option_format() {
            header.truncate(format.start());
            header.extend(arguments.options());
            // A field that is set by itself, as in `tcp(mss = 1460)`, brings its option with it.
            for option in format.named() {
                if option.fields.iter().any(|field| arguments.has(field) && format.find(&header, field).is_none()) {
                    header.extend(option.blank);
                }
            }
            format.close(&mut header);
        }
        if let Some(extend) = self.entry().extend {
            extend(&mut header, arguments);
        }
        header
    }

    /// The options of a whole header as a spec would write them, such as `[mss(1460), sack_ok]`. `show_field` may give
    /// the text for a field in place of the header's value.
    pub fn show_options(self, header: &[u8], show_field: &dyn Fn(&str) -> Option<String>) -> String {
        let Some(format) = self.option_format() else { return "[]".to_owned() };
        let mut options: Vec<_> = format.split(header).collect();
        options.pop_if(|last| format.is_closing(&header[last.clone()]));
        let show_value = |name: &&str| {
            let field = self.field(name)?;
            let own = bits::read(header, field.locate(header)? as usize, field.width);
            Some(show_field(name).unwrap_or(own.to_string()))
        };
        let mut shown = Vec::new();
        for option in options {
            // Only the first option of a kind has fields.
            let is_first = |field: &&str| format.find(header, field) == Some(option.start);
            let named = format.identify(&header[option.clone()]).filter(|named| named.fields.iter().all(is_first));
            shown.push(match named {
                Some(named) if named.fields.is_empty() => named.name.to_owned(),
                Some(named) => {
                    let values: Vec<String> = named.fields.iter().filter_map(show_value).collect();
                    format!("{}({})", named.name, values.join(", "))
                }
                None => format!("raw(\"{}\")", bits::hex(&header[option])),
            });
        }
        format!("[{}]", shown.join(", "))
    }

    /// The length of [`Self::blank_for`], which most headers give without being built.
    pub fn len_for(self, arguments: &dyn Arguments) -> usize {
        let has_options =
            !arguments.options().is_empty() || self.optional_fields().iter().any(|it| arguments.has(it.name));
        if has_options || self.entry().extend.is_some() { self.blank_for(arguments).len() } else { self.blank().len() }
    }
}

pub(super) fn extend_gre(header: &mut Vec<u8>, arguments: &dyn Arguments) {
    for field in Protocol::Gre.optional_fields() {
        if let Holder::GreWord(flag) = field.holder
            && arguments.has(field.name)
        {
            header[0] |= flag;
            header.extend([0; 4]);
        }
    }
}

/// See 3GPP TS 29.281, 5.1 and 5.2, and TS 38.415, 5.5.2.
pub(super) fn extend_gtpu(header: &mut Vec<u8>, arguments: &dyn Arguments) {
    if arguments.has("seq") {
        header[0] |= GTPU_SEQUENCE;
    }
    if arguments.has("qfi") || arguments.has("pdu_type") {
        header[0] |= GTPU_EXTENSION;
        header.extend([0, 0, 0, PDU_SESSION, 1, UPLINK, 0, 0]);
    } else if arguments.has("seq") {
        header.extend([0; 4]);
    }
}

/// See RFC 8754, section 2.
pub(super) fn extend_srh(header: &mut Vec<u8>, arguments: &dyn Arguments) {
    let Some(last) = Protocol::Srh.optional_fields().iter().rposition(|field| arguments.has(field.name)) else {
        return;
    };
    header.resize(SRH_SEGMENTS + 16 * (last + 1), 0);
    header[1] = 2 * (last as u8 + 1);
    // The packet is on its way to the first segment, so all the others are left.
    header[3] = last as u8;
    header[SRH_LAST_ENTRY] = last as u8;
}

impl FieldLayout {
    /// The bit of a whole header at which this field starts, or `None` if this header goes without it.
    #[inline]
    pub fn locate(&self, header: &[u8]) -> Option<i32> {
        if self.holder == Holder::Header { Some(self.offset) } else { self.locate_optional(header) }
    }

    fn locate_optional(&self, header: &[u8]) -> Option<i32> {
        let flags = *header.first()?;
        let holder_start = match self.holder {
            Holder::Header => 0,
            Holder::Igmp(part) => membership::IGMP.locate(header, part)?,
            Holder::Mld(part) => membership::MLD.locate(header, part)?,
            // The dissector leaves out any other chunk, so the field then lies beyond the header.
            Holder::SctpData => 0,
            Holder::Option(format) => format.find(header, self.name)?,
            Holder::GreWord(flag) if flags & flag != 0 => {
                let words_before = flags & GRE_WORDS & !(flag | (flag - 1));
                4 + 4 * words_before.count_ones() as usize
            }
            Holder::GtpuSequence if flags & GTPU_SEQUENCE != 0 => 8,
            Holder::PduSession if flags & GTPU_EXTENSION != 0 => find_pdu_session(header)?,
            Holder::Segment(number) => {
                let entry = header.get(SRH_LAST_ENTRY)?.checked_sub(number)?;
                SRH_SEGMENTS + 16 * usize::from(entry)
            }
            Holder::GreWord(_) | Holder::GtpuSequence | Holder::PduSession => return None,
        };
        let offset = 8 * holder_start as i32 + self.offset;
        (offset as usize + self.width as usize <= 8 * header.len()).then_some(offset)
    }
}

/// Each extension header starts with its length in words, and the byte before it gives its type.
fn find_pdu_session(header: &[u8]) -> Option<usize> {
    let mut start = 12;
    while *header.get(start - 1)? != PDU_SESSION {
        let words = header.get(start).filter(|&&words| words > 0)?;
        start += 4 * usize::from(*words);
    }
    Some(start)
}
