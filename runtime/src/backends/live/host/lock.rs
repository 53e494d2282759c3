//! Keeps two runs off one interface, where each would hear the other's frames and answer for the same addresses.
//!
//! A lock is a socket with an abstract name (see unix(7)). Such a name belongs to one network namespace, as an interface
//! does, needs no file or privilege, and is freed by the kernel however the process ends.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use trafspec_ir::source::Problem;

use super::{Host, Interface};

/// The locks of one run, which it holds until this is dropped.
#[derive(Default)]
pub(crate) struct Locks {
    held: Vec<(String, UnixDatagram)>,
}

fn address(key: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("trafspec/{key}"))
}

fn key_of(interface: &Interface) -> String {
    format!("interface/{}", interface.index)
}

fn in_use(name: &str) -> Problem {
    Problem::error(format!("another run of trafspec is using {name}"))
        .help("wait until it has ended, or use other ports; `ss -xp | grep @trafspec` names its process")
}

impl Locks {
    /// Also refuses an interface that lies above or beneath one of another run, as a VLAN does on its trunk.
    pub fn take_interface(&mut self, host: &Host, interface: &Interface) -> Result<(), Problem> {
        self.take(key_of(interface), &interface.name)?;
        let carries = |lower: &Interface, upper: &Interface| {
            upper.with_those_beneath(&host.interfaces).iter().any(|layer| layer.index == lower.index)
        };
        for other in &host.interfaces {
            if self.is_held_by_another(&key_of(other)) && (carries(other, interface) || carries(interface, other)) {
                return Err(in_use(&format!("{}, which shares its link with {}", other.name, interface.name)));
            }
        }
        Ok(())
    }

    #[cfg(feature = "dpdk")]
    pub fn take_pci_device(&mut self, pci_address: &str) -> Result<(), Problem> {
        self.take(format!("pci/{pci_address}"), pci_address)
    }

    fn holds(&self, key: &str) -> bool {
        self.held.iter().any(|(held, _)| held == key)
    }

    fn take(&mut self, key: String, name: &str) -> Result<(), Problem> {
        if self.holds(&key) {
            return Ok(());
        }
        let socket = address(&key).and_then(|address| UnixDatagram::bind_addr(&address)).map_err(|error| {
            if error.kind() == io::ErrorKind::AddrInUse {
                in_use(name)
            } else {
                Problem::error(format!("cannot lock {name}: {error}")).help("allow Unix sockets")
            }
        })?;
        self.held.push((key, socket));
        Ok(())
    }

    fn is_held_by_another(&self, key: &str) -> bool {
        let connect = || UnixDatagram::unbound()?.connect_addr(&address(key)?);
        !self.holds(key) && connect().is_ok()
    }
}
