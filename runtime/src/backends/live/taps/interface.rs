//! The kernel interface of a tap.
//!
//! It is not persistent, so the kernel removes it when its descriptor closes, however this process ends.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;

use libc::__c_anonymous_ifr_ifru as Setting;
use nix::errno::Errno;
use trafspec_ir::source::Problem;
use trafspec_wire::MacAddr;

use crate::backends::live::drivers::linux::watch;
use crate::backends::live::host::{Host, Interface};

/// With these values of `arp_ignore`, an interface does not answer for the addresses of another.
const QUIET_ARP_IGNORE: [u8; 3] = [1, 2, 8];

fn name_is_taken(name: &str) -> Problem {
    Problem::error(format!("cannot make the tap `{name}`: there is an interface of that name"))
        .help("give `tap` a name that is not in use, since trafspec makes the interface itself")
}

/// Refuses a tap that cannot work on this host. `beneath` is the kernel interface of its port, if that has one.
pub(in crate::backends::live) fn check(host: &Host, name: &str, beneath: Option<&Interface>) -> Result<(), Problem> {
    if host.find(name).is_some() {
        return Err(name_is_taken(name));
    }
    let Some(interface) = beneath else { return Ok(()) };
    let port = &interface.name;
    // The device would learn that interface's MAC, and its frames would go round the tap into the host's own stack.
    if answers_arp_for_any_address(port) {
        // In a key of `sysctl`, a slash stands for a dot of the name.
        let key = port.replace('.', "/");
        return Err(Problem::error(format!("the kernel would answer ARP on {port} for the addresses of `{name}`"))
            .help(format!("run `sysctl -w net.ipv4.conf.{key}.arp_ignore=1`")));
    }
    // A merged segment does not fit the port's buffers, and would count as a frame that the tester dropped.
    let offloads = watch::capabilities(interface).merges_tcp;
    if !offloads.is_empty() {
        return Err(Problem::error(format!("{port} may merge the TCP segments that come for `{name}`"))
            .help(format!("run `ethtool -K {port} {} off`", offloads.join(" off "))));
    }
    Ok(())
}

fn answers_arp_for_any_address(interface: &str) -> bool {
    let read = |name: &str| fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{name}/arp_ignore")).ok();
    // The kernel goes by the greater of the two.
    let setting = ["all", interface].into_iter().filter_map(|name| read(name)?.trim().parse::<u8>().ok()).max();
    setting.is_some_and(|setting| !QUIET_ARP_IGNORE.contains(&setting))
}

/// Makes the interface and brings it up. The file reads and writes one frame at a time, and never waits.
pub(super) fn create(name: &str, mac: MacAddr, mtu: usize) -> Result<File, Problem> {
    try_create(name, mac, mtu).map_err(|error| {
        let help = match error.kind() {
            io::ErrorKind::ResourceBusy => return name_is_taken(name),
            io::ErrorKind::PermissionDenied => {
                "run as root, or allow it once: `setcap cap_net_raw,cap_net_admin+ep $(which trafspec)`"
            }
            io::ErrorKind::AddrNotAvailable => "give the port a unicast `mac`",
            _ => "a tap needs /dev/net/tun: run `modprobe tun`, or pass that device to the container",
        };
        Problem::error(format!("cannot make the tap `{name}`: {error}")).help(help)
    })
}

fn try_create(name: &str, mac: MacAddr, mtu: usize) -> io::Result<File> {
    // The standard library closes the file in the commands of actions, so a daemon cannot keep the interface alive.
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    // Without IFF_TUN_EXCL, a persistent tap of this name would be taken over.
    let kind = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_TUN_EXCL;
    set(file.as_fd(), libc::TUNSETIFF as _, name, Setting { ifru_flags: kind as libc::c_short })?;

    let mut address = libc::sockaddr { sa_family: libc::ARPHRD_ETHER, sa_data: [0; 14] };
    for (to, from) in address.sa_data.iter_mut().zip(mac.0) {
        *to = from as libc::c_char;
    }
    let up = libc::IFF_UP | libc::IFF_BROADCAST | libc::IFF_MULTICAST;
    let socket = UnixDatagram::unbound()?;
    set(socket.as_fd(), libc::SIOCSIFHWADDR as _, name, Setting { ifru_hwaddr: address })?;
    set(socket.as_fd(), libc::SIOCSIFMTU as _, name, Setting { ifru_mtu: mtu as libc::c_int })?;
    set(socket.as_fd(), libc::SIOCSIFFLAGS as _, name, Setting { ifru_flags: up as libc::c_short })?;
    Ok(file)
}

fn set(descriptor: BorrowedFd<'_>, command: libc::Ioctl, name: &str, setting: Setting) -> io::Result<()> {
    let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: setting };
    for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *to = from as libc::c_char;
    }
    // SAFETY: the name is terminated, and each of the commands above reads and writes only the request itself.
    Errno::result(unsafe { libc::ioctl(descriptor.as_raw_fd(), command, &mut request) })?;
    Ok(())
}
