//! Bytes on a link: layouts, checksums, dissection and capture files.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

pub mod bits;
pub mod capture;
pub mod checksum;
pub mod coverage;
pub mod dissect;
pub mod fragment;
mod mac;
mod next_header;
mod options;
mod protocol;
pub mod signature;
pub mod vectors;

pub use mac::MacAddr;
pub use options::{NamedOption, OptionFormat};
pub use protocol::layout::{Arguments, Holder};
pub use protocol::{DSCP_NAMES, FieldKind, FieldLayout, Protocol, TCP_FLAGS, membership, tcp_flags};

/// Bytes of frame check sequence. Sizes count them; buffers do not hold them.
pub const FCS_LEN: usize = 4;
/// Bytes of preamble and gap that each frame occupies beyond its size.
pub const FRAME_OVERHEAD: usize = 20;
/// The smallest untagged Ethernet frame, with its FCS.
pub const MIN_FRAME: usize = 64;
/// Up to this value, Ethernet's type field is the length of an IEEE 802.3 frame's content.
pub const LONGEST_802_3: usize = 1500;
/// The largest frame that a spec may ask for, with its FCS.
pub const MAX_FRAME: usize = 16 * 1024;

/// The size of a frame of so many bytes, once the link has padded it and added its FCS.
#[inline]
pub fn size_on_link(len: usize) -> usize {
    (len + FCS_LEN).max(MIN_FRAME)
}
