//! Why a capture cannot be read.

use std::io;

use super::Compression;

#[derive(Debug, thiserror::Error)]
#[error("{cause}, at byte {offset}{}", if *.compressed { " of the decompressed data" } else { "" })]
pub struct ReadError {
    pub cause: Cause,
    pub offset: u64,
    /// Whether `offset` counts the bytes after decompression.
    pub compressed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(io::Error),
    #[error("the {0} data is damaged ({1})")]
    Damaged(Compression, io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file ends inside its header")]
    HeaderCut,
    #[error("the file is not pcap or pcapng but {}", .0.name)]
    Foreign(Foreign),
    #[error("the file is not pcap or pcapng: it starts with {0:02x?}")]
    Unknown(Vec<u8>),
    #[error("version {0}.{1} of the format is not known")]
    Version(u16, u16),
    #[error("a {what} claims {len} bytes, and the limit is {limit}")]
    TooLong { what: &'static str, len: usize, limit: usize },
    #[error("a block claims {0} bytes, which no block of its type can have")]
    BlockLength(usize),
    #[error("a block starts with the length {0} and ends with the length {1}")]
    LengthsDiffer(usize, usize),
    #[error("{0} runs past the end of its block")]
    Overrun(&'static str),
    #[error("a section header has no byte-order mark")]
    ByteOrder,
    #[error("a block names interface {0}, which its section has not described")]
    NoInterface(u32),
    #[error("the file describes more than {0} interfaces")]
    TooManyInterfaces(usize),
    #[error("an interface counts time in units of 1e-{0} seconds, which no clock does")]
    Resolution(u8),
}

/// A kind of file that people take for a capture.
#[derive(Clone, Copy, Debug)]
pub struct Foreign {
    pub name: &'static str,
    pub next_step: &'static str,
}

const CONVERT: &str = "convert it with `editcap -F pcapng FILE NEW`";
const RECAPTURE: &str = "save the packets themselves, as `tcpdump -w FILE` does; `text2pcap` converts a hex dump";

const FOREIGN: &[(&[u8], &str, &str)] = &[
    (b"\x28\xb5\x2f\xfd", "zstd data within compressed data", "decompress it once with `zstd -d`"),
    (b"\xfd7zX", "xz data", "decompress it with `xz -d`"),
    (b"\x04\x22\x4d\x18", "lz4 data within compressed data", "decompress it once with `lz4 -d`"),
    (b"BZh", "bzip2 data", "decompress it with `bzip2 -d`"),
    (b"\x1f\x8b", "gzip data within compressed data", "decompress it once with `gzip -d`"),
    (b"PK\x03\x04", "a zip archive", "take the capture out with `unzip`"),
    (b"7z\xbc\xaf", "a 7-Zip archive", "take the capture out with `7z x`"),
    (b"snoo", "a snoop capture", CONVERT),
    (b"GMBU", "a Network Monitor capture", CONVERT),
    (b"XCP\0", "a Sniffer capture", CONVERT),
    (b"\x7fver", "an Omnipeek capture", CONVERT),
    (b"\xff\xfe", "UTF-16 text", RECAPTURE),
];

impl Cause {
    /// What to say of a file that starts with these bytes and is no capture.
    pub(super) fn not_a_capture(start: &[u8]) -> Self {
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let unmarked = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        match FOREIGN.iter().find(|(magic, ..)| start.starts_with(magic)) {
            Some(&(_, name, next_step)) => Self::Foreign(Foreign { name, next_step }),
            None if start.is_empty() => Self::Empty,
            None if unmarked.iter().all(is_text) => Self::Foreign(Foreign { name: "text", next_step: RECAPTURE }),
            None => Self::Unknown(start.iter().take(4).copied().collect()),
        }
    }
}

impl ReadError {
    /// What the user can do about it.
    pub fn next_step(&self) -> &'static str {
        match &self.cause {
            Cause::Io(_) => "name a capture file that you can read",
            Cause::Foreign(foreign) => foreign.next_step,
            Cause::Empty | Cause::HeaderCut => "check that the capture was written and copied to its end",
            Cause::Unknown(_) | Cause::Version(..) => {
                "give a pcap or pcapng file; `editcap -F pcapng FILE NEW` converts many other formats"
            }
            Cause::TooManyInterfaces(_) => "split the file with `editcap -c`",
            _ => "the file is damaged: copy it again, or keep the packets before the damage with `editcap FILE NEW`",
        }
    }
}
