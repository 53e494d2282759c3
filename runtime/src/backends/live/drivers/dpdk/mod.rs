//! The `dpdk` driver: starts DPDK with the lab's devices and no others, and opens them.

mod af_packet;

use std::io::{self, IoSliceMut};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use trafspec_dpdk_sys::{Eal, Port, PortConfig, Queues, RxQueue, TxQueue};
use trafspec_ir::lab::{DpdkDevice, DpdkSettings};
use trafspec_ir::program::{Program, Replay};
use trafspec_ir::source::Problem;
use trafspec_wire::MAX_FRAME;

use super::device::{Arrivals, BURST, Capabilities, Device, Monitor, QueuePair, Receive, Status, Transmit};
use super::linux::watch::room;
use crate::backends::live::host::{Host, Interface, Locks, QdiscWatch, guard};
use crate::backends::live::limits::mtu_for;
use crate::results::Remark;

const _: () = assert!(trafspec_dpdk_sys::BURST == BURST);
/// Some NICs round a buffer down to whole KiB.
const ROOM_GRAIN: usize = 1024;
const LEAST_ROOM: usize = 2048;
const STANDARD_MTU: usize = 1500;
const RX_RING: u16 = 4096;
/// Time that a frame spends here looks like the device's latency, so it is kept short.
const TX_RING: u16 = 1024;
/// Time for a NIC to empty its transmit ring, if the trial did not settle for that long.
const FLUSH: Duration = Duration::from_millis(20);

/// A device that has passed the guard.
pub(crate) struct Checked<'a> {
    device: &'a DpdkDevice,
    queues: u16,
    /// The kernel interface beneath a virtual device.
    pub interface: Option<&'a Interface>,
}

/// Refuses the options that are wrong on any host.
pub(crate) fn check_options(device: &DpdkDevice) -> Result<(), Problem> {
    if device.is_virtual("af_packet") {
        af_packet::check_options(device)?;
    }
    Ok(())
}

pub(crate) fn check<'a>(
    host: &'a Host,
    locks: &mut Locks,
    device: &'a DpdkDevice,
    queues: u16,
    allow_host_interface: bool,
) -> Result<Checked<'a>, Problem> {
    let mut interface = None;
    for name in device.interfaces() {
        let makes_interface = device.is_virtual("tap") || device.is_virtual("virtio_user");
        if !makes_interface || host.find(name).is_some() {
            let usable = host.usable(name, allow_host_interface)?;
            locks.take_interface(host, usable)?;
            interface = Some(usable);
        }
    }
    if device.is_pci() {
        guard(device.name(), host.use_of_pci(device.name()), allow_host_interface)?;
        locks.take_pci_device(device.name())?;
    }
    Ok(Checked { device, queues, interface })
}

fn arguments(settings: &DpdkSettings, devices: &[&Checked<'_>], cpu: usize) -> Vec<String> {
    let mut arguments = vec![format!("--lcores=0@{cpu}"), "--log-level=*:error".to_owned()];
    arguments.extend(settings.eal.iter().cloned());
    // No other process joins this one, so it need leave no files behind, and several can run at once.
    let mut switches = vec!["--no-telemetry"];
    if !settings.eal.iter().any(|option| option == "--in-memory") {
        switches.push("--no-shconf");
    }
    // With no allow list DPDK would take every NIC that it has a driver for.
    if !devices.iter().any(|checked| checked.device.is_pci()) {
        switches.push("--no-pci");
    }
    switches.retain(|switch| !settings.eal.iter().any(|option| option == switch));
    arguments.extend(switches.into_iter().map(str::to_owned));
    // On Hyper-V this driver otherwise adds itself, and with it the host's interfaces.
    if Path::new("/sys/bus/vmbus").exists() {
        arguments.push("--vdev=net_vdev_netvsc,ignore=1".to_owned());
    }
    arguments.extend(devices.iter().map(|Checked { device, queues, interface }| match interface {
        _ if device.is_pci() => format!("--allow={device}"),
        Some(interface) if device.is_virtual("af_packet") => {
            format!("--vdev={device},qpairs={queues}{}", af_packet::ring_options(device, interface))
        }
        _ => format!("--vdev={device}"),
    }));
    arguments
}

fn start(settings: &DpdkSettings, devices: &[&Checked<'_>]) -> Result<Eal, Problem> {
    af_packet::check_rights(devices)?;
    let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
    let first_allowed = (0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu) == Ok(true));
    let cpu = settings.cores.first().copied().or(first_allowed).unwrap_or_default();
    Eal::init(&arguments(settings, devices, cpu)).map_err(|error| {
        Problem::error(error.to_string()).help(
            "DPDK's own messages are above. Without hugepages, put `eal = [\"--no-huge\", \"-m\", \"512\"]` under \
             [dpdk]; a PCI device must be bound as `trafspec ports` says; drivers come in Debian's `dpdk` package",
        )
    })
}

/// Starts DPDK when the first of its devices is opened.
pub(crate) struct Runtime<'a> {
    settings: &'a DpdkSettings,
    devices: Vec<&'a Checked<'a>>,
    /// What the spec's largest frame needs.
    mtu: usize,
    pub eal: Option<Eal>,
}

impl<'a> Runtime<'a> {
    pub fn new(settings: &'a DpdkSettings, program: &Program, devices: impl Iterator<Item = &'a Checked<'a>>) -> Self {
        let needs = program.traffic.iter().map(|traffic| {
            let packet = &traffic.packet.value;
            let bounds = traffic.size.as_ref().and_then(|size| size.value.bounds());
            let size = bounds.map_or(packet.default_size(traffic.signature), |(_, most)| most as usize);
            let size = traffic.replay.as_ref().and_then(Replay::largest_untagged).map_or(size, |size| size as usize);
            mtu_for(size.min(MAX_FRAME), packet)
        });
        Self { settings, devices: devices.collect(), mtu: needs.fold(STANDARD_MTU, usize::max), eal: None }
    }

    pub fn open(&mut self, device: &Checked<'_>) -> Result<Device, Problem> {
        let eal = self.eal.map_or_else(|| start(self.settings, &self.devices), Ok)?;
        open(*self.eal.insert(eal), device, self.mtu)
    }
}

fn open(eal: Eal, checked: &Checked<'_>, mtu: usize) -> Result<Device, Problem> {
    let device = checked.device;
    if let Some(interface) = checked.interface.filter(|_| device.is_virtual("af_packet")) {
        return af_packet::open(eal, device, checked.queues, interface);
    }
    // Setting the MTU of a virtual device would change the kernel interface beneath it.
    let config = PortConfig {
        mtu: device.is_pci().then_some(mtu as u16),
        room: buffer_size(room(mtu)),
        rx_ring: RX_RING,
        tx_ring: TX_RING,
        queues: checked.queues,
        promiscuous: true,
    };
    let (port, queues) = open_port(eal, device, &config)?;
    let mut capabilities = Capabilities {
        name: device.name().to_owned(),
        mtu: checked.interface.map_or(mtu, |interface| mtu.min(interface.mtu as usize)),
        mtu_help: "raise the MTU of the interface beneath it, or send smaller frames".to_owned(),
        knows_drops: knows_drops(device, &port.driver()),
        counter_lag: FLUSH,
        node: port.node().filter(|_| device.is_pci()),
        ..Capabilities::default()
    };
    if device.is_pci() && !port.is_promiscuous() {
        let help = "without it misdirected frames go unseen; trust a virtual function: `ip link set PF vf N trust on`";
        return Err(Problem::error(format!("{} refuses promiscuous mode", device.name())).help(help));
    }
    if port.pause_may_be_on() {
        capabilities.caveats.push(Remark::PauseFramesStayOn { device: device.name().to_owned() });
    }
    let counters = Counters { port, physical: device.is_pci() };
    let monitor: Box<dyn Monitor> = match checked.interface {
        Some(interface) if device.is_virtual("pcap") && device.option("iface").is_some() => {
            Box::new(ThroughKernel { counters, interface: interface.clone(), qdiscs: QdiscWatch::default() })
        }
        _ => Box::new(counters),
    };
    let queues = queues.into_iter().map(|(tx, rx)| -> QueuePair { (Box::new(tx), Box::new(rx)) }).collect();
    Ok(Device { queues, receive_only: Vec::new(), monitor, capabilities })
}

/// Whether every arrival that the device drops shows in its counters.
fn knows_drops(device: &DpdkDevice, driver: &str) -> bool {
    if device.is_pci() {
        // These never set `imissed`, or, for ena, set it too late to tell the trial.
        let uncounted = ["virtio", "mlx4", "mana", "gve", "ixgbe_vf", "igb_vf", "net_ena"];
        return !uncounted.iter().any(|name| driver.ends_with(name));
    }
    // These either count their drops or make the far end wait. `net_af_xdp` leaves out those of a full ring.
    ["null", "memif", "ring"].iter().any(|kind| device.is_virtual(kind))
}

fn buffer_size(bytes: usize) -> u16 {
    bytes.next_multiple_of(ROOM_GRAIN).clamp(LEAST_ROOM, 63 * ROOM_GRAIN) as u16
}

fn open_port(eal: Eal, device: &DpdkDevice, config: &PortConfig) -> Result<(Arc<Port>, Queues), Problem> {
    if let Some(most) = Port::most_queues(eal, device.name()).filter(|&most| most < config.queues) {
        let message = format!("`queues` is {}, but {} has only {most} each way", config.queues, device.name());
        return Err(Problem::error(message).help(format!("write `queues = {most}`")));
    }
    Port::open(eal, device.name(), config).map_err(|error| {
        Problem::error(format!("{}: {error}", device.name())).help(
            "see DPDK's messages above and `trafspec ports`; check that the device's driver is installed, that it \
             carries frames this large, and that `eal` gives enough memory (`-m`) for its `queues`. A memif client \
             needs its server to be running",
        )
    })
}

impl Transmit for TxQueue {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        TxQueue::buffers(self)
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        Ok(TxQueue::send(self, lengths))
    }
}

impl Receive for RxQueue {
    fn receive(&mut self) -> Arrivals<'_> {
        Arrivals { frames: RxQueue::receive(self), stamps: &[] }
    }
}

struct Counters {
    port: Arc<Port>,
    physical: bool,
}

impl Monitor for Counters {
    fn status(&mut self) -> io::Result<Status> {
        let (link, counters) = (self.port.link(), self.port.counters().map_err(io::Error::other)?);
        Ok(Status {
            up: link.up,
            mbps: link.mbps.filter(|_| self.physical),
            rx_drops: counters.missed + counters.no_buffer,
            rx_errors: counters.rx_errors,
            tx_drops: counters.tx_errors,
            transmitted: self.physical.then_some(counters.sent),
            ..Status::default()
        })
    }
}

/// Watches `net_pcap`, whose frames leave through the qdiscs and filters of a kernel interface.
struct ThroughKernel {
    counters: Counters,
    interface: Interface,
    qdiscs: QdiscWatch,
}

impl Monitor for ThroughKernel {
    fn status(&mut self) -> io::Result<Status> {
        let transmitted = self.interface.again()?.status().transmitted;
        Ok(Status { transmitted, qdiscs: self.qdiscs.read(&self.interface)?, ..self.counters.status()? })
    }

    fn interface(&self) -> Option<&Interface> {
        Some(&self.interface)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments_for(device: &str) -> Vec<String> {
        let device = device.parse().unwrap();
        arguments(&DpdkSettings::default(), &[&Checked { device: &device, queues: 1, interface: None }], 0)
    }

    #[test]
    fn a_nic_is_trusted_to_count_its_drops_only_if_its_driver_does() {
        let nic = "3b:00.1".parse().unwrap();
        assert!(["net_ixgbe", "net_i40e", "mlx5_pci"].iter().all(|driver| knows_drops(&nic, driver)));
        assert!(!["net_virtio", "net_ixgbe_vf", "net_e1000_igb_vf"].iter().any(|driver| knows_drops(&nic, driver)));
    }

    #[test]
    fn dpdk_gets_an_allow_list_or_no_pci_at_all() {
        let has = |arguments: &[String], wanted: &str| arguments.iter().any(|argument| argument == wanted);
        let (physical, null) = (arguments_for("3b:00.1"), arguments_for("net_null0"));
        assert!(has(&physical, "--allow=0000:3b:00.1") && !has(&physical, "--no-pci"));
        assert!(has(&null, "--vdev=net_null0") && has(&null, "--no-pci"));
    }
}
