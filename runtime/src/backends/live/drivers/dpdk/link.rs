//! The link of a port that DPDK drives without a kernel interface.

use std::io;
use std::sync::Arc;

use trafspec_dpdk_sys::Port;

use crate::backends::live::drivers::device::{Link, LinkState};

pub(super) struct PortLink(pub Arc<Port>);

impl Link for PortLink {
    fn state(&mut self) -> io::Result<LinkState> {
        Ok(LinkState { up: self.0.link().up, ..LinkState::default() })
    }

    fn set_up(&mut self, up: bool) -> io::Result<()> {
        self.0.set_link(up).map_err(io::Error::other)
    }
}
