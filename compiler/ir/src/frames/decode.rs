//! A stream's frames, read back from their bytes and shown field by field.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use trafspec_wire::signature::{self, Stamp, TrialTag};
use trafspec_wire::{FieldKind, FieldLayout, Holder, Protocol, bits, dissect};

use super::FrameBuilder;
use crate::program::{Header, Packet};
use crate::trial::{StreamId, Trial};
use crate::units::{Quantity, Time, Unit};

/// How much of a payload is kept: enough to tell one kind from another.
const PAYLOAD_SHOWN: usize = 16;

pub struct DecodedFrame {
    pub index: u64,
    pub due: Time,
    /// With the FCS.
    pub size: u32,
    pub headers: Vec<DecodedHeader>,
    /// The bytes after the headers, less the signature. Padding counts.
    pub payload_len: usize,
    pub payload_start: Vec<u8>,
    pub signed: bool,
}

pub enum DecodedHeader {
    /// Every field, in wire order, but for a VLAN tag's `tpid`: that is the `type` before it, and a spec sets only one.
    Fields {
        name: String,
        fields: Vec<(String, FieldKind, u128)>,
        /// As a spec writes the list, if the header has any. Their values are not among `fields`.
        options: Option<String>,
    },
    /// A `raw` header, or a part of a replayed one that a spec has no words for.
    Raw(Vec<u8>),
}

impl Trial {
    /// The frames of a stream from its first, as an export holds them.
    pub fn decoded_frames(&self, id: StreamId) -> impl Iterator<Item = DecodedFrame> {
        let (stream, tag) = (self.stream(id), self.free_tag(TrialTag::default()));
        let builder = FrameBuilder::in_trial(id, stream, tag);
        let ending = stream.packet.ending();
        (0..stream.count).map(move |index| {
            let frame = builder.frame(index, Stamp::new(tag, 0));
            let (headers, header_len) = match stream.replay {
                Some(_) => dissected(&frame),
                None => (declared(&stream.packet, &frame), stream.packet.header_len()),
            };
            let signed = stream.writes_signature() && stream.replay.is_none();
            let payload = &frame[header_len..ending.payload_end(frame.len()) - if signed { signature::LEN } else { 0 }];
            DecodedFrame {
                index,
                due: stream.due(index),
                size: stream.sizes.at(index),
                headers,
                payload_len: payload.len(),
                payload_start: payload[..payload.len().min(PAYLOAD_SHOWN)].to_vec(),
                signed,
            }
        })
    }
}

/// A spec's own stack says more than dissection could: it may hold the user's headers, or a type that lies.
fn declared(packet: &Packet, frame: &[u8]) -> Vec<DecodedHeader> {
    let headers = packet.placed().map(|(start, layer)| {
        let end = start + layer.size();
        if let Header::Raw(_) = layer.header {
            return DecodedHeader::Raw(frame[start..end].to_vec());
        }
        if let Some(protocol) = layer.protocol() {
            return standard(frame, protocol, start..end, |field| layer.place(field.name).map(|it| it.within(start)));
        }
        let fields = (layer.header.fixed_places())
            .map(|(name, place)| (name.to_owned(), place.kind, bits::read(frame, place.within(start), place.width)));
        DecodedHeader::Fields { name: layer.header.name().to_owned(), fields: fields.collect(), options: None }
    });
    headers.collect()
}

/// `locate` gives the bit of the frame at which a field starts, if the header has it.
fn standard(
    frame: &[u8],
    protocol: Protocol,
    bytes: Range<usize>,
    locate: impl Fn(&FieldLayout) -> Option<usize>,
) -> DecodedHeader {
    let mut fields = Vec::new();
    for field in protocol.all_fields().filter(|it| it.offset >= 0 && !matches!(it.holder, Holder::Option(_))) {
        fields.extend(locate(field).map(|at| (field.name.to_owned(), field.kind, bits::read(frame, at, field.width))));
    }
    let options = Some(protocol.show_options(&frame[bytes], &|_| None)).filter(|list| list != "[]");
    DecodedHeader::Fields { name: protocol.name().to_owned(), fields, options }
}

/// The headers of a captured frame, and where they end.
fn dissected(frame: &[u8]) -> (Vec<DecodedHeader>, usize) {
    let mut headers = Vec::new();
    let mut shown = 0;
    let mut end = 0;
    for found in dissect::headers_and_extensions(frame) {
        headers.extend((shown < found.start).then(|| DecodedHeader::Raw(frame[shown..found.start].to_vec())));
        let locate = |field: &FieldLayout| found.locate(frame, field);
        headers.push(standard(frame, found.protocol, found.start..found.end(), locate));
        // Optional parts are whole words.
        let end_of = |field: &FieldLayout| {
            let bits_from_start = locate(field)? + field.width as usize - 8 * found.start;
            Some(found.start + 4 * bits_from_start.div_ceil(32))
        };
        let field_ends = found.protocol.optional_fields().iter().filter_map(end_of);
        shown = match found.protocol.option_format() {
            Some(_) => found.end(),
            None => field_ends.fold(found.start + found.protocol.blank().len(), usize::max).min(found.end()),
        };
        end = end.max(found.end());
    }
    headers.extend((shown < end).then(|| DecodedHeader::Raw(frame[shown..end].to_vec())));
    (headers, end)
}

impl DecodedFrame {
    /// To the picosecond, since frames on a fast link are less than a nanosecond from a round time.
    pub fn due_text(&self) -> String {
        format!("{:.12}", Quantity::new(self.due.picos().time().0, Unit::Time))
    }

    /// A line for each header, which together are a spec's `packet`, and a comment on the payload.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let headers = self.headers.iter().enumerate();
        let headers = headers.map(|(at, header)| format!("{}{header}", if at == 0 { "" } else { "/ " }));
        let mut payload = format!("# {}B of payload", self.payload_len);
        if self.payload_len > 0 {
            let more = if self.payload_len > self.payload_start.len() { " ..." } else { "" };
            payload += &format!(" ({}{more})", bits::hex(&self.payload_start));
        }
        headers.chain([payload + if self.signed { ", then the signature" } else { "" }])
    }
}

impl Display for DecodedHeader {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Raw(bytes) => write!(out, "raw(\"{}\")", bits::hex(bytes)),
            Self::Fields { name, fields, options } => {
                let fields = fields.iter().map(|(name, kind, value)| format!("{name} = {}", kind.show(*value)));
                let options = options.iter().map(|list| format!("options = {list}"));
                write!(out, "{name}({})", fields.chain(options).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
