//! What a lab file may tell DPDK.

use std::{fmt, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DpdkSettings {
    /// The CPUs to work on: one does everything, and of several the first sends, the second receives, and so on.
    pub cores: Vec<usize>,
    /// Every core both sends and receives instead.
    pub run_to_completion: bool,
    /// Start-up options, none of which adds a device or chooses cores.
    pub eal: Vec<String>,
}

// A list of what is allowed, because DPDK also takes abbreviations and run-together forms of what is not.
pub(super) const EAL_SWITCHES: &[&str] = &[
    "--huge-unlink",
    "--in-memory",
    "--legacy-mem",
    "--match-allocations",
    "--no-hpet",
    "--no-huge",
    "--no-pci",
    "--no-shconf",
    "--no-telemetry",
    "--single-file-segments",
];
pub(super) const EAL_SETTINGS: &[&str] = &[
    "-d",
    "-m",
    "-n",
    "-r",
    "--base-virtaddr",
    "--file-prefix",
    "--force-max-simd-bitwidth",
    "--huge-dir",
    "--iova-mode",
    "--log-level",
    "--socket-limit",
    "--socket-mem",
    "--vfio-intr",
    "--vfio-vf-token",
];

/// A PCI address or a virtual device's name, with its driver's options: `net_af_packet0,iface=t1`.
#[derive(Clone, Debug, PartialEq)]
pub struct DpdkDevice {
    name: String,
    options: Vec<String>,
}

impl DpdkDevice {
    /// A PCI address is in full and in lower case, as DPDK and the kernel name it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_pci(&self) -> bool {
        self.name.contains(':')
    }

    /// Whether it is a virtual device of this driver, such as `af_packet`.
    pub fn is_virtual(&self, driver: &str) -> bool {
        !self.is_pci() && self.name.trim_start_matches("net_").trim_start_matches("eth_").starts_with(driver)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().filter_map(|option| option.split_once('='))
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.pairs().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    /// The kernel interfaces that its options name.
    pub fn interfaces(&self) -> impl Iterator<Item = &str> {
        self.pairs().filter(|(key, _)| key.contains("iface") || *key == "remote").map(|pair| pair.1)
    }
}

fn pci_address(text: &str) -> Option<String> {
    let (slot, function) = text.split_once('.')?;
    let parts: Option<Vec<_>> =
        slot.split(':').chain([function]).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    let (domain, bus, device, function) = match parts?[..] {
        [bus, device, function] => (0, bus, device, function),
        [domain, bus, device, function] => (domain, bus, device, function),
        _ => return None,
    };
    (bus < 256 && device < 32 && function < 8).then(|| format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"))
}

impl FromStr for DpdkDevice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let is_virtual = plain && ["net_", "eth_", "virtio_user"].iter().any(|start| name.starts_with(start));
        let name = pci_address(name).or(is_virtual.then(|| name.to_owned())).ok_or_else(|| {
            format!(
                "`{name}` is neither a PCI address nor a virtual device; \
                 a kernel interface would be `net_af_packet0,iface={name}`"
            )
        })?;
        let device = Self { name, options: parts.filter(|part| !part.is_empty()).map(str::to_owned).collect() };
        if ["bond", "failsafe", "vdev_netvsc"].iter().any(|driver| device.is_virtual(driver)) {
            return Err(format!("`{}` takes over other devices, which trafspec cannot check", device.name));
        }
        Ok(device)
    }
}

impl fmt::Display for DpdkDevice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.options.iter().try_for_each(|option| write!(out, ",{option}"))
    }
}
