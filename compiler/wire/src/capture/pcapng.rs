//! The newer format, which holds several named interfaces.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption as Detail, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{InterfaceStatisticsBlock, InterfaceStatisticsOption as Count};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};
use pcap_file::pcapng::{Block, PcapNgWriteError, PcapNgWriter};
use pcap_file::{DataLink, Endianness};

use super::{Encoder, Fcs, SNAP_LEN};
use crate::MacAddr;

pub struct Interface<'a> {
    pub name: &'a str,
    pub mac: MacAddr,
    pub bits_per_second: u64,
}

/// What became of the frames that reached an interface, from time 0.
#[derive(Clone, Copy)]
pub struct Statistics {
    pub end_nanos: u64,
    pub received: u64,
    /// Those of them that the file lacks.
    pub dropped: u64,
}

pub struct PcapngEncoder {
    writer: PcapNgWriter<Vec<u8>>,
    fcs: Fcs,
    /// The next frame to be written gets a wrong FCS.
    spoils_fcs: bool,
    frame: Vec<u8>,
    /// The interface, time and stored length of what `frame` holds.
    pending: Option<(u32, u64, usize)>,
    /// On that frame.
    comment: Option<CommonOption<'static>>,
    /// Kept for `drain`, since `push` cannot fail.
    error: Option<PcapNgWriteError>,
}

impl PcapngEncoder {
    /// Interfaces are numbered from 0, in this order.
    pub fn new<'a>(interfaces: impl IntoIterator<Item = Interface<'a>>, fcs: Fcs) -> io::Result<Self> {
        Self::with_comment(None, interfaces, fcs)
    }

    /// As [`Self::new`], with a comment on the whole file.
    pub fn with_comment<'a>(
        comment: Option<&str>,
        interfaces: impl IntoIterator<Item = Interface<'a>>,
        fcs: Fcs,
    ) -> io::Result<Self> {
        let options = comment.map(as_option).map(SectionHeaderOption::Common).into_iter().collect();
        let section = SectionHeaderBlock { endianness: Endianness::Little, options, ..SectionHeaderBlock::default() };
        let mut writer = PcapNgWriter::with_section_header(Vec::new(), section).map_err(io::Error::other)?;
        for interface in interfaces {
            let options = vec![
                Detail::IfName(interface.name.into()),
                Detail::IfMacAddr(interface.mac.0.to_vec().into()),
                Detail::IfSpeed(interface.bits_per_second),
                Detail::IfTsResol(InterfaceTsResolution::NANO),
                Detail::IfFcsLen(fcs.bytes() as u8),
            ];
            let block = InterfaceDescriptionBlock { linktype: DataLink::ETHERNET, snaplen: SNAP_LEN, options };
            writer.write_pcapng_block(block).map_err(io::Error::other)?;
        }
        Ok(Self { writer, fcs, spoils_fcs: false, frame: Vec::new(), pending: None, comment: None, error: None })
    }

    /// Comments on the frame that was pushed last.
    pub fn comment(&mut self, text: &str) {
        self.comment = Some(as_option(text));
    }

    /// Writes an interface's statistics, after its last frame.
    pub fn statistics(&mut self, interface_id: u32, Statistics { end_nanos, received, dropped }: Statistics) {
        self.write_pending();
        let timestamp = Duration::from_nanos(end_nanos);
        let options = vec![Count::IsbIfRecv(received), Count::IsbIfDrop(dropped)];
        if let Err(error) =
            self.writer.write_pcapng_block(InterfaceStatisticsBlock { interface_id, timestamp, options })
        {
            self.error = Some(error);
        }
    }

    fn write_pending(&mut self) {
        let Some((interface_id, nanos, stored)) = self.pending.take() else { return };
        self.fcs.seal(&mut self.frame[..stored], std::mem::take(&mut self.spoils_fcs));
        let block = Block::EnhancedPacket(EnhancedPacketBlock {
            interface_id,
            timestamp: Duration::from_nanos(nanos),
            original_len: stored as u32,
            data: Cow::Borrowed(&self.frame[..stored]),
            options: self.comment.take().map(EnhancedPacketOption::Common).into_iter().collect(),
        });
        if let Err(error) = self.writer.write_block(&block) {
            self.error = Some(error);
        }
    }
}

/// Cuts the text to the 16 bits in which an option gives its length.
fn as_option(comment: &str) -> CommonOption<'static> {
    let fits = comment.char_indices().take_while(|&(at, letter)| at + letter.len_utf8() <= u16::MAX.into());
    CommonOption::Comment(fits.map(|(_, letter)| letter).collect::<String>().into())
}

impl Encoder for PcapngEncoder {
    /// With up to three bytes of padding.
    const RECORD_OVERHEAD: usize = 35;

    fn push(&mut self, interface: u32, nanos: u64, len: usize, slack: usize) -> &mut [u8] {
        self.write_pending();
        let stored = len + self.fcs.bytes();
        self.pending = Some((interface, nanos, stored));
        self.frame.resize(self.frame.len().max(stored + slack), 0);
        &mut self.frame
    }

    fn spoil_next_fcs(&mut self) {
        self.write_pending();
        self.spoils_fcs = true;
    }

    fn buffered(&self) -> usize {
        self.writer.get_ref().len()
    }

    fn drain(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_pending();
        if let Some(error) = self.error.take() {
            return Err(io::Error::other(error));
        }
        out.write_all(self.writer.get_ref())?;
        self.writer.get_mut().clear();
        Ok(())
    }
}
