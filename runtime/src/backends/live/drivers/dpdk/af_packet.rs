//! DPDK's `net_af_packet`, which reports neither drops nor link state. Its packet sockets live in this process, so
//! both are read from the kernel instead.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{self, IoSliceMut};
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{fs, slice};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::socket::{SockaddrStorage, getsockname};
use trafspec_dpdk_sys::{Eal, PortConfig, RxQueue, TxQueue};
use trafspec_ir::lab::DpdkDevice;
use trafspec_ir::source::Problem;

use super::{Checked, Counters, open_port, virtual_config};
use crate::backends::live::drivers::device::{
    Arrivals, BURST, Capabilities, Device, Monitor, QueuePair, Receive, Status, Transmit,
};
use crate::backends::live::drivers::linux::watch::{self, ReceiverCounts, Watch};
use crate::backends::live::drivers::linux::{SLOT_OVERHEAD, join_promiscuous, packet_socket};
use crate::backends::live::host::Interface;
use crate::backends::live::open_ports::cannot_open;

/// The default of 512 frames overflows at the shortest stall.
const RING_BYTES: usize = 16 << 20;
const LEAST_BLOCK: usize = 1 << 16;

fn slot_size(interface: &Interface) -> usize {
    (watch::room(watch::capabilities(interface).mtu) + SLOT_OVERHEAD).next_power_of_two()
}

pub(super) fn check_options(device: &DpdkDevice) -> Result<(), Problem> {
    let name = device.name();
    if device.interfaces().next().is_none() {
        return Err(Problem::error(format!("{name} names no interface")).help(format!("write `{name},iface=NAME`")));
    }
    // More queues would go unread, and smaller slots would cut frames short unnoticed.
    match ["qpairs", "framesz", "blocksz"].into_iter().find(|option| device.option(option).is_some()) {
        Some("qpairs") => Err(Problem::error(format!("trafspec chooses `qpairs` for {name} itself"))
            .help("remove it, and give the port `queues`")),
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

/// The driver fails without saying why when it may not open packet sockets, or lock their rings in memory.
pub(super) fn check_rights(devices: &[&Checked<'_>]) -> Result<(), Problem> {
    let mut locked = 0_usize;
    for Checked { device, queues, interface, .. } in devices {
        let Some(interface) = interface.filter(|_| device.is_virtual("af_packet")) else { continue };
        packet_socket().map_err(|error| cannot_open(interface, &error))?;
        let slots = device.option("framecnt").and_then(|count| count.parse::<usize>().ok());
        let ring = slots.map_or(RING_BYTES, |slots| slots.saturating_mul(slot_size(interface)));
        locked = locked.saturating_add(ring.saturating_mul(2 * usize::from(*queues)));
    }
    let Some(length) = NonZeroUsize::new(locked) else { return Ok(()) };
    // SAFETY: the mapping is new, is never read or written, and is removed at once.
    let tried = unsafe {
        mmap_anonymous(None, length, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE | MapFlags::MAP_LOCKED)
            .and_then(|mapping| munmap(mapping, locked))
    };
    match tried {
        Err(Errno::EAGAIN | Errno::EPERM) => {
            let kib = locked.div_ceil(1024);
            Err(Problem::error(format!(
                "this process may not lock the {kib}KiB that the rings of `net_af_packet` need"
            ))
            .help(format!("run as root, raise the limit with `ulimit -l {kib}`, or use `driver = \"linux\"`")))
        }
        _ => Ok(()),
    }
}

/// Second handles on the packet sockets that DPDK bound to the interface, by queue. No other port may share it.
fn find_sockets(interface: &Interface, queues: u16) -> io::Result<Vec<OwnedFd>> {
    let descriptors =
        fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // The driver opens them in the order of its queues, so their numbers rise.
    let descriptors: BTreeSet<i32> = descriptors.collect();
    let is_bound = |&descriptor: &i32| {
        let address = getsockname::<SockaddrStorage>(descriptor);
        address
            .is_ok_and(|address| address.as_link_addr().is_some_and(|link| link.ifindex() == interface.index as usize))
    };
    let found: Vec<i32> = descriptors.into_iter().filter(is_bound).collect();
    if found.len() != usize::from(queues) {
        return Err(io::Error::other(format!("{} are open for {queues} queues", found.len())));
    }
    // SAFETY: DPDK closes the sockets only when the port stops, and the caller holds the port.
    found.into_iter().map(|socket| unsafe { BorrowedFd::borrow_raw(socket) }.try_clone_to_owned()).collect()
}

pub(super) fn open(eal: Eal, device: &DpdkDevice, queues: u16, interface: &Interface) -> Result<Device, Problem> {
    // The driver's own MTU and promiscuous calls would change the interface, and outlast this process.
    // It copies frames to and from the kernel's rings, and has none of its own.
    let config = PortConfig {
        rx_ring: BURST as u16,
        tx_ring: BURST as u16,
        promiscuous: false,
        ..virtual_config(device, queues, slot_size(interface))
    };
    let (port, pairs) = open_port(eal, device, &config)?;
    let unreachable = |error: io::Error| {
        Problem::error(format!("cannot reach the packet sockets of {}: {error}", device.name()))
            .help("mount /proc, or use `driver = \"linux\"`")
    };
    let sockets = find_sockets(interface, queues).map_err(unreachable)?;
    let (mut queues, mut watches) = (Vec::<QueuePair>::new(), Vec::new());
    for ((transmit, receive), socket) in pairs.into_iter().zip(sockets) {
        join_promiscuous(socket.as_fd(), interface.index).map_err(unreachable)?;
        let watch = Watch::new(interface, socket.try_clone().map_err(unreachable)?);
        let receiving = Receiving { queue: receive, tally: watch.tally() };
        queues.push((Box::new(Sending { queue: transmit, socket }), Box::new(receiving)));
        watches.push(watch);
    }
    Ok(Device {
        queues,
        receive_only: Vec::new(),
        monitor: Box::new(Watching { watch: watches.remove(0), others: watches, driver: Counters { port } }),
        capabilities: Capabilities { timestamps: false, alters_arrivals: true, ..watch::capabilities(interface) },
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
    tally: Arc<ReceiverCounts>,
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
    /// Of the queues after the first.
    others: Vec<Watch>,
    driver: Counters,
}

/// The driver has the kernel reassemble IPv4 fragments, which is counted only for the whole network namespace.
fn fragments_taken_for_reassembly() -> io::Result<u64> {
    let tables = fs::read_to_string("/proc/thread-self/net/snmp")?;
    let mut rows = tables.lines().filter(|line| line.starts_with("Ip:")).map(str::split_whitespace);
    let mut columns = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
    let count = columns.find(|(name, _)| *name == "ReasmReqds").and_then(|(_, count)| count.parse().ok());
    count.ok_or_else(|| io::Error::other("/proc/net/snmp has no count of reassembled fragments"))
}

impl Monitor for Watching {
    fn status(&mut self) -> io::Result<Status> {
        // Later releases of the driver read the socket's count too. Each read resets it, so the sum is right.
        let (mut status, driver) = (self.watch.status()?, self.driver.status()?);
        status.rx_drops += driver.rx_drops;
        for other in &mut self.others {
            let theirs = other.status()?;
            // Every watch counts the interface's drops as well as its socket's.
            status.rx_drops += theirs.rx_drops - other.interface.status().rx_drops;
            status.unclaimed += theirs.unclaimed;
            status.rx_seen += theirs.rx_seen;
        }
        // The driver counts as sent the frames that the kernel refuses.
        status.tx_drops = driver.tx_drops + self.watch.interface.tx_dropped;
        status.reassembled = fragments_taken_for_reassembly()?;
        Ok(status)
    }

    fn interface(&self) -> Option<&Interface> {
        self.watch.interface()
    }
}
