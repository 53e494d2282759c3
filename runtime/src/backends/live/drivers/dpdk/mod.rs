//! The `dpdk` driver: starts DPDK with the lab's devices and no others, and opens them.

mod af_packet;
mod kept;
mod link;
mod nic;
mod nic_rules;

use std::io::{self, IoSliceMut};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use trafspec_dpdk_sys::{Eal, Port, PortConfig, PortInfo, Queues, RxQueue, TxQueue};
use trafspec_ir::lab::{DpdkDevice, DpdkSettings};
use trafspec_ir::program::Program;
use trafspec_ir::source::Problem;

pub use self::kept::KeptPorts;
use super::device::{Arrivals, BURST, Capabilities, Device, Link, Monitor, QueuePair, Receive, Status, Transmit};
use super::linux::watch::room;
use crate::backends::live::host::{Host, Interface, Locks, QdiscWatch, guard};
use crate::backends::live::limits::largest_mtu;
use crate::results::Remark;

const _: () = assert!(trafspec_dpdk_sys::BURST == BURST);
/// Some NICs round a buffer down to whole KiB.
const ROOM_GRAIN: usize = 1024;
const LEAST_ROOM: usize = 2048;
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
    /// The MTU of the kernel interface that a NIC keeps while DPDK uses it.
    host_mtu: Option<u16>,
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
    let mut host_mtu = None;
    if device.is_pci() {
        host_mtu = host.on_pci_device(device.name()).next().and_then(|shared| shared.mtu.try_into().ok());
        guard(device.name(), host.use_of_pci(device.name()), allow_host_interface)?;
        locks.take_pci_device(device.name())?;
    }
    Ok(Checked { device, queues, interface, host_mtu })
}

fn arguments(settings: &DpdkSettings, devices: &[&Checked<'_>], cpu: usize) -> Vec<String> {
    let mut arguments = vec![format!("--lcores=0@{cpu}"), "--log-level=*:error".to_owned()];
    arguments.extend(settings.eal.iter().cloned());
    // No other process joins this one, so it need leave no files behind, and several can run at once.
    let mut switches = vec!["--no-telemetry"];
    let is_given = |switch: &str| settings.eal.iter().any(|option| option == switch);
    if !is_given("--in-memory") {
        switches.push("--no-shconf");
    }
    // The files of hugepages would keep them from other programs. DPDK refuses to unlink them with these switches.
    if !["--in-memory", "--no-huge", "--single-file-segments"].into_iter().any(is_given) {
        switches.push("--huge-unlink");
    }
    // With no allow list DPDK would take every NIC that it has a driver for.
    if !devices.iter().any(|checked| checked.device.is_pci()) {
        switches.push("--no-pci");
    }
    switches.retain(|switch| !is_given(switch));
    arguments.extend(switches.into_iter().map(str::to_owned));
    // On Hyper-V this driver otherwise adds itself, and with it the host's interfaces.
    if Path::new("/sys/bus/vmbus").exists() {
        arguments.push("--vdev=net_vdev_netvsc,ignore=1".to_owned());
    }
    for checked in devices {
        let option = if checked.device.is_pci() { "--allow" } else { "--vdev" };
        arguments.push(format!("{option}={}", device_arguments(checked)));
    }
    arguments
}

fn device_arguments(Checked { device, queues, interface, .. }: &Checked<'_>) -> String {
    match interface {
        Some(interface) if device.is_virtual("af_packet") => {
            format!("{device},qpairs={queues}{}", af_packet::ring_options(device, interface))
        }
        // With `rx_iface`, the frames that the port sends would come back as arrivals.
        _ if device.is_virtual("pcap") => device.to_string().replace(",rx_iface=", ",rx_iface_in="),
        _ => device.to_string(),
    }
}

/// DPDK starts once in a process, so a later spec of the run adds the devices that it lacks.
static STARTED: OnceLock<Eal> = OnceLock::new();

fn start(settings: &DpdkSettings, devices: &[&Checked<'_>]) -> Result<Eal, Problem> {
    af_packet::check_rights(devices)?;
    nic::check_host(devices)?;
    if let Some(&eal) = STARTED.get() {
        for checked in devices.iter().filter(|checked| Port::describe(eal, checked.device.name()).is_none()) {
            eal.add_device(&device_arguments(checked)).map_err(|error| {
                Problem::error(error.to_string()).help("see DPDK's messages above, and run this spec by itself")
            })?;
        }
        return Ok(eal);
    }
    let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
    let first_allowed = (0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu) == Ok(true));
    let cpu = settings.cores.first().copied().or(first_allowed).unwrap_or_default();
    let eal = Eal::init(&arguments(settings, devices, cpu)).map_err(|error| {
        Problem::error(error.to_string()).help(
            "DPDK's own messages are above. Without hugepages, put `eal = [\"--no-huge\", \"-m\", \"512\"]` under \
             [dpdk]; a PCI device must be bound as `trafspec ports` says; drivers come in Debian's `dpdk` package",
        )
    })?;
    Ok(*STARTED.get_or_init(|| eal))
}

/// Starts DPDK when the first of its devices is opened.
pub(crate) struct Runtime<'a> {
    settings: &'a DpdkSettings,
    devices: Vec<&'a Checked<'a>>,
    /// What the run's largest frame needs, as it is sent or as it arrives.
    mtu: usize,
    pub eal: Option<Eal>,
}

impl<'a> Runtime<'a> {
    pub fn new(settings: &'a DpdkSettings, program: &Program, devices: impl Iterator<Item = &'a Checked<'a>>) -> Self {
        Self {
            settings,
            devices: devices.collect(),
            mtu: kept::mtu().unwrap_or_else(|| largest_mtu(program)),
            eal: None,
        }
    }

    pub fn open(&mut self, device: &Checked<'_>) -> Result<Device, Problem> {
        let eal = self.eal.map_or_else(|| start(self.settings, &self.devices), Ok)?;
        self.eal = Some(eal);
        let info = describe(eal, device)?;
        let opened = match device.interface {
            _ if device.device.is_pci() => nic::open(eal, device, &info, self.mtu)?,
            Some(interface) if device.device.is_virtual("af_packet") => {
                af_packet::open(eal, device.device, device.queues, interface)?
            }
            _ => open_virtual(eal, device, self.mtu)?,
        };
        nic::check_locked_memory(&self.devices, eal.memory_in_use())?;
        Ok(opened)
    }
}

/// Finds the device among those that DPDK took, and checks that it has enough queues.
fn describe(eal: Eal, checked: &Checked<'_>) -> Result<PortInfo, Problem> {
    let name = checked.device.name();
    let Some(info) = Port::describe(eal, name) else {
        let help = if checked.device.is_pci() {
            "see DPDK's messages above and `trafspec ports`; another program may have the NIC open, this user may \
             have no right to it, or DPDK's driver for it may not be installed"
        } else {
            "see DPDK's messages above, and check that its driver is installed. A memif client needs its server to be \
             running"
        };
        return Err(Problem::error(format!("DPDK could not take {name}")).help(help));
    };
    let most = info.most_queues;
    if most < checked.queues {
        let message = format!("`queues` is {}, but {name} has only {most} each way", checked.queues);
        return Err(Problem::error(message).help(format!("write `queues = {most}`")));
    }
    Ok(info)
}

/// For a virtual device. It keeps its MTU, since setting that would change the kernel interface beneath it.
fn virtual_config(device: &DpdkDevice, queues: u16, frame_bytes: usize) -> PortConfig {
    PortConfig {
        mtu: None,
        room: buffer_size(frame_bytes),
        rx_ring: RX_RING,
        tx_ring: TX_RING,
        queues,
        rings_per_rx_queue: 1,
        host_mtu: None,
        promiscuous: true,
        link_interrupts: false,
        copies_frames: ["null", "memif", "ring", "pcap", "af_packet", "tap"].iter().any(|kind| device.is_virtual(kind)),
    }
}

fn open_virtual(eal: Eal, checked: &Checked<'_>, mtu: usize) -> Result<Device, Problem> {
    let device = checked.device;
    let (port, queues) = open_port(eal, device, &virtual_config(device, checked.queues, room(mtu)))?;
    // `net_tap` sets its interface's MTU as it opens.
    let interface = checked.interface.and_then(|interface| interface.again().ok());
    let mut capabilities = Capabilities {
        name: device.name().to_owned(),
        mtu: interface.map_or(mtu, |interface| mtu.min(interface.mtu as usize)),
        mtu_help: "raise the MTU of the interface beneath it, or send smaller frames".to_owned(),
        // These either count their drops or make the far end wait. `net_af_xdp` leaves out those of a full ring.
        knows_drops: ["null", "memif", "ring"].iter().any(|kind| device.is_virtual(kind)),
        counter_lag: FLUSH,
        caveats: pause_caveats(&port, device),
        ..Capabilities::default()
    };
    if let Some(most) = memif_mtu(device).filter(|&most| most < capabilities.mtu) {
        capabilities.mtu = most;
        capabilities.mtu_help = "raise `bsize` in its `device`, as with `bsize=16384`".to_owned();
    }
    let counters = Counters { port };
    let monitor: Box<dyn Monitor> = match checked.interface {
        Some(interface) if device.is_virtual("pcap") && sends_and_receives_on(device, interface) => {
            Box::new(ThroughKernel { counters, interface: interface.clone(), qdiscs: QdiscWatch::default() })
        }
        _ => Box::new(counters),
    };
    Ok(Device { queues: boxed(queues), receive_only: Vec::new(), monitor, capabilities })
}

/// Whether a `net_pcap` device sends on this interface, and names no other.
fn sends_and_receives_on(device: &DpdkDevice, interface: &Interface) -> bool {
    let sends = device.option("iface").is_some() || device.option("tx_iface").is_some();
    sends && device.interfaces().all(|name| name == interface.name)
}

/// A memif client sizes the buffers of both ends. A frame that needs two of them spoils the frames that follow it.
fn memif_mtu(device: &DpdkDevice) -> Option<usize> {
    const USUAL_BUFFER: usize = 2048;
    const TAGGED_HEADER: usize = 18;
    if !device.is_virtual("memif") || device.option("role") == Some("server") {
        return None;
    }
    let buffer = device.option("bsize").and_then(|text| text.parse().ok()).unwrap_or(USUAL_BUFFER);
    Some(buffer.saturating_sub(TAGGED_HEADER))
}

fn pause_caveats(port: &Port, device: &DpdkDevice) -> Vec<Remark> {
    let remark = || Remark::PauseFramesStayOn { device: device.name().to_owned() };
    port.pause_may_be_on().then(remark).into_iter().collect()
}

fn boxed(queues: Queues) -> Vec<QueuePair> {
    queues.into_iter().map(|(tx, rx)| -> QueuePair { (Box::new(tx), Box::new(rx)) }).collect()
}

fn buffer_size(bytes: usize) -> u16 {
    bytes.next_multiple_of(ROOM_GRAIN).clamp(LEAST_ROOM, 63 * ROOM_GRAIN) as u16
}

fn open_port(eal: Eal, device: &DpdkDevice, config: &PortConfig) -> Result<(Arc<Port>, Queues), Problem> {
    if let Some(again) = kept::open_again(device, config) {
        return again;
    }
    let (port, queues) = Port::open(eal, device.name(), config).map_err(|error| {
        let help = if error.is_lack_of_memory() {
            // Each queue's headers and caches take about as much again as its rings.
            let mib = (2 * buffer_bytes(config)) >> 20;
            format!("its buffers take about {mib}MiB; reserve more hugepages, or with `--no-huge` raise `-m` in `eal`")
        } else if device.is_virtual("memif") {
            "see DPDK's messages above. A memif client needs its server to be running".to_owned()
        } else {
            "see DPDK's messages above and `trafspec ports`".to_owned()
        };
        Problem::error(format!("{}: {error}", device.name())).help(help)
    })?;
    kept::keep(device, config, &port);
    Ok((port, queues))
}

/// What the buffers in a port's rings take. Their headers, and the buffers in caches, come on top.
fn buffer_bytes(config: &PortConfig) -> u64 {
    let descriptors = u64::from(config.rx_ring) * u64::from(config.rings_per_rx_queue) + u64::from(config.tx_ring);
    u64::from(config.queues) * descriptors * u64::from(config.room)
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

/// Watches a virtual device.
struct Counters {
    port: Arc<Port>,
}

impl Monitor for Counters {
    fn link(&self) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(link::PortLink(self.port.clone())))
    }

    fn status(&mut self) -> io::Result<Status> {
        let counters = self.port.counters().map_err(io::Error::other)?;
        Ok(Status { up: self.port.link().up, ..status_of(&counters) })
    }
}

/// What any device's counters say.
fn status_of(counters: &trafspec_dpdk_sys::Counters) -> Status {
    Status {
        link_changes: counters.link_downs,
        rx_drops: counters.missed + counters.no_buffer,
        rx_errors: counters.rx_errors,
        rx_oversize: counters.oversize,
        tx_drops: counters.tx_errors,
        ..Status::default()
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
        // DPDK says that such a link is always up.
        let Status { up, link_changes, transmitted, rx_errors, .. } = self.interface.again()?.status();
        let qdiscs = self.qdiscs.read(&self.interface)?;
        Ok(Status { up, link_changes, transmitted, rx_errors, qdiscs, ..self.counters.status()? })
    }

    fn interface(&self) -> Option<&Interface> {
        Some(&self.interface)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments_with(device: &str, eal: &[&str]) -> Vec<String> {
        let device = device.parse().unwrap();
        let eal = eal.iter().map(|&option| option.to_owned()).collect();
        let checked = Checked { device: &device, queues: 1, interface: None, host_mtu: None };
        arguments(&DpdkSettings { eal, ..DpdkSettings::default() }, &[&checked], 0)
    }

    fn arguments_for(device: &str) -> Vec<String> {
        arguments_with(device, &[])
    }

    #[test]
    fn hugepages_are_unlinked_wherever_dpdk_allows_it() {
        let unlinks = |eal| arguments_with("3b:00.1", eal).iter().filter(|word| *word == "--huge-unlink").count();
        assert_eq!([&[][..], &["--huge-unlink"], &["--legacy-mem"]].map(unlinks), [1; 3]);
        assert_eq!([&["--no-huge"][..], &["--in-memory"], &["--single-file-segments"]].map(unlinks), [0; 3]);
    }

    #[test]
    fn a_memif_client_takes_only_frames_that_fit_one_buffer() {
        let mtu = |device: &str| memif_mtu(&device.parse().unwrap());
        assert_eq!(mtu("net_memif0"), Some(2030));
        assert_eq!(mtu("net_memif0,role=client,bsize=16384"), Some(16366));
        assert_eq!([mtu("net_memif0,role=server"), mtu("net_null0")], [None, None]);
    }

    #[test]
    fn dpdk_gets_an_allow_list_or_no_pci_at_all() {
        let has = |arguments: &[String], wanted: &str| arguments.iter().any(|argument| argument == wanted);
        let (physical, null) = (arguments_for("3b:00.1"), arguments_for("net_null0"));
        assert!(has(&physical, "--allow=0000:3b:00.1") && !has(&physical, "--no-pci"));
        assert!(has(&null, "--vdev=net_null0") && has(&null, "--no-pci"));
    }
}
