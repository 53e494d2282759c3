//! The `xdp` driver: a kernel interface, through an AF_XDP socket on each receive queue. The first socket also sends.

mod offloads;
mod program;
mod receive;
mod ring;
mod socket;
mod transmit;
mod watch;

use std::io;
use std::sync::Arc;

use offloads::Reception;
use program::{Mode, Program};
use receive::Receiver;
use socket::{Chunks, Socket};
use trafspec_ir::source::Problem;
use transmit::Transmitter;
use watch::{Attachment, SocketWatch};

use super::device::{Device, Receive};
use super::linux;
use super::linux::watch::{Watch, capabilities, room};
use crate::backends::live::host::{Host, Interface, ethtool};
use crate::results::Remark;

/// A chunk holds one frame, and has one of these two sizes.
const SMALL_CHUNK: usize = 2048;
const LARGE_CHUNK: usize = 4096;
/// The kernel keeps the start of a chunk free when it receives.
const HEADROOM: usize = 256;
/// This leaves room for the Ethernet header and two tags.
const LARGEST_MTU: usize = LARGE_CHUNK - HEADROOM - 22;
const _: () = assert!(room(LARGEST_MTU) <= LARGE_CHUNK);

/// As many as the `linux` driver's ring holds: a stall of 16ms at 1Mpps.
const RX_CHUNKS_OF_ONLY_QUEUE: u32 = 16_384;
const RX_CHUNKS_OF_EACH_QUEUE: u32 = 4096;
/// A NIC gives chunks back only now and then.
const TX_CHUNKS_OF_NIC: u32 = 4096;
/// These come back at once. They are few enough for an ordinary user's limit on locked memory.
const TX_CHUNKS_OF_VIRTUAL: u32 = 256;

/// An interface that this driver can use.
pub(crate) struct Checked<'a> {
    pub interface: &'a Interface,
    reception: Reception,
}

pub(crate) fn check<'a>(host: &Host, interface: &'a Interface) -> Result<Checked<'a>, Problem> {
    let name = &interface.name;
    if interface.has_xdp {
        return Err(Problem::error(format!("{name} already has an XDP program, so the `xdp` driver cannot use it"))
            .help(format!("remove it, as in `ip link set dev {name} xdp off`, or end the process that holds it")));
    }
    Ok(Checked { interface, reception: offloads::reception(host, interface)? })
}

pub(crate) fn open(Checked { interface, reception }: &Checked<'_>) -> Result<Device, Problem> {
    let opened = match reception {
        Reception::Xdp => open_both_ways(interface),
        Reception::PacketSocket(why) => open_for_sending(interface, why),
    };
    let mut device = opened.map_err(|error| cannot_open(&interface.name, &error))?;
    let capabilities = &mut device.capabilities;
    let limit = format!("the `xdp` driver carries no MTU above {LARGEST_MTU}, so use `linux` or `dpdk` for that");
    capabilities.mtu_help =
        if capabilities.mtu < LARGEST_MTU { format!("{}; {limit}", capabilities.mtu_help) } else { limit };
    capabilities.mtu = capabilities.mtu.min(LARGEST_MTU);
    Ok(device)
}

fn cannot_open(name: &str, error: &io::Error) -> Problem {
    let help = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "run as root, or allow it once: `setcap cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock+ep $(which trafspec)`"
        }
        Some(libc::ENOBUFS | libc::ENOMEM) => {
            "the `xdp` driver locks memory for each queue: run as root, raise `ulimit -l`, or use fewer with `ethtool -L`"
        }
        Some(libc::EBUSY | libc::EEXIST) => "end the other program that uses XDP on it; `ss --xdp -p` may name it",
        _ => "the `xdp` driver needs Linux 5.9 or later, with CONFIG_XDP_SOCKETS; otherwise use `driver = \"linux\"`",
    };
    Problem::error(format!("cannot open {name} for AF_XDP: {error}")).help(help)
}

fn chunks(interface: &Interface, receiving: u32) -> Chunks {
    let bytes = if HEADROOM + room(interface.mtu as usize) <= SMALL_CHUNK { SMALL_CHUNK } else { LARGE_CHUNK };
    let sending = if interface.is_physical() { TX_CHUNKS_OF_NIC } else { TX_CHUNKS_OF_VIRTUAL };
    Chunks { bytes: bytes as u32, receiving, sending }
}

/// Sends through AF_XDP, which needs no program, and receives as the `linux` driver does.
fn open_for_sending(interface: &Interface, why: &str) -> io::Result<Device> {
    let mut device = linux::open(interface)?;
    let socket = Arc::new(Socket::open(interface.index, 0, chunks(interface, 0), false)?);
    let transmitter = Transmitter::new(socket.clone());
    device.monitor = Box::new(SocketWatch::new(device.monitor, None, vec![socket], transmitter.drops.clone()));
    device.queues[0].0 = Box::new(transmitter);
    device.capabilities.caveats.push(Remark::XdpOnlySends { interface: interface.name.clone(), why: why.to_owned() });
    Ok(device)
}

/// Attaches the program in the best mode that works. Also returns why frames are copied, in case they are.
fn attach(program: &Program, interface: &Interface) -> io::Result<(Attachment, String)> {
    let in_mode = |mode| program.attach(interface.index, mode).map(|link| Attachment { mode, _link: link });
    match in_mode(Mode::Native) {
        Ok(attachment) => Ok((attachment, "its kernel driver offers none".to_owned())),
        Err(error) => Ok((in_mode(Mode::Generic)?, format!("its kernel driver would not run XDP: {error}"))),
    }
}

fn open_both_ways(interface: &Interface) -> io::Result<Device> {
    let mut capabilities = capabilities(interface);
    capabilities.timestamps = false;
    // XDP gets each frame before the kernel merges any, but after the NIC does.
    capabilities.merges_tcp.retain(|&offload| offload != "gro");
    capabilities.merges_udp.clear();

    // A frame that gets past the AF_XDP sockets reaches this one, and counts as dropped.
    let host_watch = Watch::of_unread(interface, linux::listen(interface.index)?);
    let queues = ethtool::receive_queues(&interface.name).unwrap_or(1);
    let program = Program::load(queues)?;
    let (attachment, why) = attach(&program, interface)?;
    let least = if queues == 1 { RX_CHUNKS_OF_ONLY_QUEUE } else { RX_CHUNKS_OF_EACH_QUEUE };
    // With zero-copy the NIC keeps its own ring full of our chunks, and must still find more.
    let nic_ring = ethtool::receive_ring(&interface.name).unwrap_or(0);
    let mut chunks = chunks(interface, least.max(2 * nic_ring.next_power_of_two()));
    let mut sockets = Vec::new();
    for queue in 0..queues {
        let socket = Socket::open(interface.index, queue, chunks, attachment.mode == Mode::Native)?;
        program.redirect(queue, socket.fd())?;
        sockets.push(Arc::new(socket));
        // Only the first socket sends.
        chunks.sending = 0;
    }
    if !sockets.iter().all(|socket| socket.is_zero_copy) {
        capabilities.caveats.push(Remark::XdpCopies { interface: interface.name.clone(), why });
    }

    let receiver = |socket: &Arc<Socket>| Box::new(Receiver::new(socket.clone())) as Box<dyn Receive>;
    let transmitter = Transmitter::new(sockets[0].clone());
    let tx_drops = transmitter.drops.clone();
    Ok(Device {
        queues: vec![(Box::new(transmitter), receiver(&sockets[0]))],
        receive_only: sockets[1..].iter().map(receiver).collect(),
        monitor: Box::new(SocketWatch::new(Box::new(host_watch), Some(attachment), sockets, tx_drops)),
        capabilities,
    })
}
