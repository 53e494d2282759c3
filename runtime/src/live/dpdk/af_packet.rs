//! DPDK's `net_af_packet`, which reports neither drops nor link state. Its packet socket lives in this process, so
//! both are read from the kernel instead.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{fs, slice};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{SockaddrStorage, getsockname};
use trafspec_dpdk_sys::{Eal, PortConfig, RxQueue, TxQueue};
use trafspec_ir::Problem;
use trafspec_ir::lab::DpdkDevice;

use super::{Counters, buffer_size, open_port};
use crate::live::device::{Arrivals, BURST, Device, Monitor, Receive, Status, Traits, Transmit};
use crate::live::host::Interface;
use crate::live::linux::watch::{self, Tally, Watch};
use crate::live::linux::{SLOT_OVERHEAD, join_promiscuous};

/// The default of 512 frames overflows at the shortest stall.
const RING_BYTES: usize = 16 << 20;
const LEAST_BLOCK: usize = 1 << 16;

fn slot_size(interface: &Interface) -> usize {
    (watch::room(watch::traits(interface).mtu) + SLOT_OVERHEAD).next_power_of_two()
}

pub(super) fn check(device: &DpdkDevice, interface: Option<&Interface>) -> Result<(), Problem> {
    let name = device.name();
    if interface.is_none() {
        return Err(Problem::error(format!("{name} names no interface")).help(format!("write `{name},iface=NAME`")));
    }
    // More queues would go unread, and smaller slots would cut frames short unnoticed.
    match ["qpairs", "framesz", "blocksz"].into_iter().find(|option| device.option(option).is_some()) {
        Some(option) => Err(Problem::error(format!("trafspec chooses `{option}` for {name} itself")).help("remove it")),
        None => Ok(()),
    }
}

/// Options to append, which fit the device's ring to the interface's MTU.
pub(super) fn ring_options(device: &DpdkDevice, interface: &Interface) -> String {
    let slot = slot_size(interface);
    let count =
        if device.option("framecnt").is_none() { format!(",framecnt={}", RING_BYTES / slot) } else { String::new() };
    format!(",framesz={slot},blocksz={}{count}", slot.max(LEAST_BLOCK))
}

/// A second handle on the packet socket that DPDK bound to the interface. No other port may share the interface.
fn find_socket(interface: &Interface) -> io::Result<OwnedFd> {
    let descriptors =
        fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let descriptors: Vec<i32> = descriptors.collect();
    let is_bound = |&descriptor: &i32| {
        let address = getsockname::<SockaddrStorage>(descriptor);
        address
            .is_ok_and(|address| address.as_link_addr().is_some_and(|link| link.ifindex() == interface.index as usize))
    };
    let found = descriptors.into_iter().find(is_bound).ok_or_else(|| io::Error::other("no such socket is open"))?;
    // SAFETY: DPDK closes the socket only when the port stops, and the caller holds the port.
    unsafe { BorrowedFd::borrow_raw(found) }.try_clone_to_owned()
}

pub(super) fn open(eal: Eal, device: &DpdkDevice, interface: &Interface) -> Result<Device, Problem> {
    // The driver's own MTU and promiscuous calls would change the interface, and outlast this process.
    // It copies frames to and from the kernel's rings, and has none of its own.
    let config = PortConfig {
        mtu: None,
        room: buffer_size(slot_size(interface)),
        rx_ring: BURST as u16,
        tx_ring: BURST as u16,
        promiscuous: false,
    };
    let (port, transmit, receive) = open_port(eal, device, &config)?;
    let sockets = find_socket(interface).and_then(|socket| {
        join_promiscuous(socket.as_fd(), interface.index)?;
        Ok((socket.try_clone()?, socket))
    });
    let (socket, watched) = sockets.map_err(|error| {
        Problem::error(format!("cannot reach the packet socket of {}: {error}", device.name()))
            .help("mount /proc, or use `driver = \"linux\"`")
    })?;
    let watch = Watch::new(interface, watched);
    Ok(Device {
        transmit: Box::new(Sending { queue: transmit, socket }),
        receive: Box::new(Receiving { queue: receive, tally: watch.tally() }),
        monitor: Box::new(Watching { watch, driver: Counters { port, physical: false } }),
        traits: Traits { timestamps: false, alters_arrivals: true, ..watch::traits(interface) },
    })
}

struct Sending {
    queue: TxQueue,
    socket: OwnedFd,
}

impl Transmit for Sending {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        self.queue.buffers()
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        // The driver waits with no time limit for a socket that is full.
        let mut socket = PollFd::new(self.socket.as_fd(), PollFlags::POLLOUT);
        let writable = poll(slice::from_mut(&mut socket), PollTimeout::ZERO).is_ok_and(|ready| ready > 0);
        Ok(if writable { self.queue.send(lengths) } else { 0 })
    }
}

struct Receiving {
    queue: RxQueue,
    tally: Arc<Tally>,
}

impl Receive for Receiving {
    fn receive(&mut self) -> Arrivals<'_> {
        let frames = self.queue.receive();
        frames.iter().for_each(|frame| self.tally.note(frame));
        Arrivals { frames, stamps: &[] }
    }
}

struct Watching {
    watch: Watch,
    driver: Counters,
}

impl Monitor for Watching {
    fn status(&mut self) -> io::Result<Status> {
        // Later releases of the driver read the socket's count too. Each read resets it, so the sum is right.
        let (mut status, driver) = (self.watch.status()?, self.driver.status()?);
        status.rx_drops += driver.rx_drops;
        // The driver counts as sent the frames that the kernel refuses.
        status.tx_drops = driver.tx_drops + self.watch.interface.tx_dropped;
        Ok(status)
    }
}
