//! The newer format, which holds several named interfaces.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption as Detail, InterfaceTsResolution,
};
use pcap_file::pcapng::{Block, PcapNgWriteError, PcapNgWriter};
use pcap_file::{DataLink, Endianness};

use super::{Encoder, Fcs, SNAP_LEN};
use crate::MacAddr;

pub struct Interface<'a> {
    pub name: &'a str,
    pub mac: MacAddr,
    pub bits_per_second: u64,
}

pub struct PcapngEncoder {
    writer: PcapNgWriter<Vec<u8>>,
    fcs: Fcs,
    frame: Vec<u8>,
    /// The interface, time and stored length of what `frame` holds.
    pending: Option<(u32, u64, usize)>,
    /// Kept for `drain`, since `push` cannot fail.
    error: Option<PcapNgWriteError>,
}

impl PcapngEncoder {
    /// Interfaces are numbered from 0, in this order.
    pub fn new<'a>(interfaces: impl IntoIterator<Item = Interface<'a>>, fcs: Fcs) -> io::Result<Self> {
        let mut writer = PcapNgWriter::with_endianness(Vec::new(), Endianness::Little).map_err(io::Error::other)?;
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
        Ok(Self { writer, fcs, frame: Vec::new(), pending: None, error: None })
    }

    fn write_pending(&mut self) {
        let Some((interface_id, nanos, stored)) = self.pending.take() else { return };
        self.fcs.seal(&mut self.frame[..stored]);
        let block = Block::EnhancedPacket(EnhancedPacketBlock {
            interface_id,
            timestamp: Duration::from_nanos(nanos),
            original_len: stored as u32,
            data: Cow::Borrowed(&self.frame[..stored]),
            options: Vec::new(),
        });
        if let Err(error) = self.writer.write_block(&block) {
            self.error = Some(error);
        }
    }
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
