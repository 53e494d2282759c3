//! Whether the host spreads an interface's flows over several queues or CPUs, between which it keeps no order.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::ptr;

use super::netlink::{self, Interface};
use super::pci::{names, value};
use super::qdisc;

/// Whether the frames of one flow may overtake those of another inside the tester.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Steering {
    pub on_transmit: bool,
    pub on_receive: bool,
}

impl Steering {
    pub fn of(interface: &Interface) -> io::Result<Self> {
        let on_transmit = qdisc::may_reorder(&qdisc::egress_path(interface)?)?;
        let mut steering = Self { on_transmit, on_receive: false };
        // A process that entered a network namespace still has the /sys of the one that it left.
        let own_sysfs = mount_sysfs();
        let sysfs = match &own_sysfs {
            Some(mount) => PathBuf::from(format!("/proc/self/fd/{}", mount.as_raw_fd())),
            None => PathBuf::from("/sys"),
        };
        for layer in interface.with_those_beneath(&netlink::interfaces()?) {
            let folder = sysfs.join("class/net").join(&layer.name);
            let found = if value(folder.join("ifindex")) == layer.index.to_string() {
                Self::of_queues(&folder.join("queues"))
            } else {
                // Nearly every NIC has several queues, and nearly every virtual interface has one.
                Self { on_transmit: layer.is_physical(), on_receive: layer.is_physical() }
            };
            steering.on_transmit |= found.on_transmit;
            steering.on_receive |= found.on_receive;
        }
        Ok(steering)
    }

    /// Reads an interface's `queues` folder in sysfs.
    fn of_queues(folder: &Path) -> Self {
        let queues = names(folder);
        let count = |prefix| queues.iter().filter(|queue| queue.starts_with(prefix)).count();
        // This is a mask in hexadecimal, with commas between its words.
        let rps_mask = value(folder.join("rx-0/rps_cpus"));
        let rps_cpus: u32 = rps_mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        Self { on_transmit: count("tx-") > 1, on_receive: count("rx-") > 1 || rps_cpus > 1 }
    }
}

/// A sysfs of this thread's network namespace, which is attached nowhere and goes when it is closed.
/// It takes Linux 5.2 and `CAP_SYS_ADMIN`, which whoever entered a namespace has.
fn mount_sysfs() -> Option<OwnedFd> {
    // From linux/mount.h.
    const CLOSE_ON_EXEC: libc::c_uint = 1;
    const CREATE: libc::c_uint = 6;
    const NO_ATTRIBUTES: libc::c_uint = 0;
    let nothing = ptr::null::<libc::c_void>();
    // SAFETY: the name is terminated, and the command takes no key or value. A result that is not negative is a new
    // descriptor, which nothing else owns.
    unsafe {
        let owned = |result: libc::c_long| (result >= 0).then(|| OwnedFd::from_raw_fd(result as i32));
        let context = owned(libc::syscall(libc::SYS_fsopen, c"sysfs".as_ptr(), CLOSE_ON_EXEC))?;
        libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE, nothing, nothing, 0);
        owned(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOSE_ON_EXEC, NO_ATTRIBUTES))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn steering(queues: &[&str], rps_mask: &str) -> [bool; 2] {
        let folder = tempfile::tempdir().unwrap();
        for queue in queues {
            fs::create_dir(folder.path().join(queue)).unwrap();
        }
        fs::write(folder.path().join("rx-0/rps_cpus"), rps_mask).unwrap();
        let found = Steering::of_queues(folder.path());
        [found.on_transmit, found.on_receive]
    }

    #[test]
    fn it_takes_two_queues_or_two_cpus_to_reorder() {
        assert_eq!(steering(&["rx-0", "tx-0"], "00000000,00000000\n"), [false, false]);
        assert_eq!(steering(&["rx-0", "tx-0"], "00000000,00000040\n"), [false, false]);
        assert_eq!(steering(&["rx-0", "tx-0"], "00000001,00000040\n"), [false, true]);
        assert_eq!(steering(&["rx-0", "rx-1", "tx-0"], "0\n"), [false, true]);
        assert_eq!(steering(&["rx-0", "tx-0", "tx-1"], "0\n"), [true, false]);
    }
}
