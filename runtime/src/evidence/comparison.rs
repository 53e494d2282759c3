//! Lines an arrival up with the frame that was sent, whatever headers the device has added or taken away.

use std::ops::Range;

use trafspec_ir::program::Header;
use trafspec_ir::trial::Stream;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::signature::{self, Signature};

use crate::analyser::{ExpectedHeaders, Part};

pub(super) struct Comparison<'a> {
    pub sent: &'a [u8],
    pub sent_headers: Vec<HeaderSpan>,
    /// In `sent`: any closing `raw` bytes, then the payload without its signature.
    pub content: Range<usize>,
    /// How many of those are `raw` bytes.
    pub raw_len: usize,
    pub got: &'a [u8],
    /// Where that content starts in `got`; `None` if there is no telling.
    pub content_start: Option<usize>,
    /// Where its signature starts, or else where it ends.
    pub content_end: usize,
    pub signed: bool,
    pub parts: Vec<Part<'a>>,
    /// Those of the parts that are standard headers.
    pub headers: Vec<HeaderSpan>,
}

impl<'a> Comparison<'a> {
    pub fn new(stream: &'a Stream, sent: &'a [u8], got: &'a [u8]) -> Self {
        let (sent_headers, content, raw_len) = layout(stream, sent);
        let signature_end = (0..=got.len()).rev().find(|&end| Signature::at_end(&got[..end]).is_some());
        let signature_start = signature_end.filter(|_| stream.signed).map(|end| end - signature::LEN);

        // The content lies just before the signature, unless its length has changed: then it follows its header.
        let innermost = sent_headers.last();
        let followed = dissect::headers(got).filter_map(|found| {
            let sent = innermost.filter(|sent| sent.protocol == found.protocol)?;
            Some(found.end() + content.start.checked_sub(sent.end())?)
        });
        let starts = signature_start.and_then(|start| start.checked_sub(content.len())).into_iter().chain(followed);
        let differences = |&start: &usize| {
            content.len() - sent[content.clone()].iter().zip(&got[start..]).filter(|(sent, got)| sent == got).count()
        };
        let content_start = starts.filter(|&start| start <= got.len()).min_by_key(differences);

        let head = &got[..content_start.map_or(got.len(), |start| got.len().min(start + raw_len))];
        let parts = ExpectedHeaders::new(stream)
            .walk(head)
            .unwrap_or_else(|| dissect::headers(head).map(Part::Known).collect());
        let headers = parts.iter().filter_map(Part::known).collect();
        let (content_end, signed) = (signature_start.unwrap_or(got.len()), signature_start.is_some());
        Self { sent, sent_headers, content, raw_len, got, content_start, content_end, signed, parts, headers }
    }

    /// The place in `sent_headers` of what arrived as `headers[at]`. Devices add and strip on the outside.
    pub fn origin(&self, at: usize) -> Option<usize> {
        let protocol = self.headers[at].protocol;
        let depth = self.headers[at + 1..].iter().filter(|inner| inner.protocol == protocol).count();
        (0..self.sent_headers.len()).rev().filter(|&sent| self.sent_headers[sent].protocol == protocol).nth(depth)
    }
}

/// The standard headers of a frame that was sent, its content, and how much of that is `raw`.
fn layout(stream: &Stream, sent: &[u8]) -> (Vec<HeaderSpan>, Range<usize>, usize) {
    if stream.replay.is_some() {
        let headers: Vec<HeaderSpan> = dissect::headers(sent).collect();
        let start = headers.last().map_or(0, HeaderSpan::end);
        // Padding is the link's, and a router makes its own.
        let declared = headers.iter().rev().find_map(|header| header.declared_end);
        return (headers, start..declared.unwrap_or(sent.len()).clamp(start, sent.len()), 0);
    }
    let packet = &stream.packet;
    let headers = packet.placed().filter_map(|(start, layer)| dissect::header(sent, start, layer.protocol()?));
    let closing = packet.layers.iter().rev().take_while(|layer| matches!(layer.header, Header::Raw(_)));
    let raw_len: usize = closing.map(|layer| layer.size()).sum();
    let end = match stream.is_empty_tcp() {
        true => packet.header_len(),
        false => packet.ending().payload_end(sent.len()) - if stream.signed { signature::LEN } else { 0 },
    };
    (headers.collect(), packet.header_len() - raw_len..end, raw_len)
}
