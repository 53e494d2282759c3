//! The lab file: which device stands behind each port of a spec, and how exact the tester must be.

mod commands;
mod dpdk;
mod file;
mod otg;
mod trex;

pub use commands::{Bindings, Command};
pub use dpdk::{DpdkDevice, DpdkSettings};
pub use otg::{Fingerprint, OtgSettings};
pub use trex::{TrexLocation, TrexServer, TrexSettings};

use trafspec_wire::MacAddr;

use crate::program::{Gateway, Port, Prefix};
use crate::source::Problem;
use crate::units::{Exact, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lab {
    /// With none, the lab is the simulator.
    pub ports: Vec<LabPort>,
    pub dpdk: DpdkSettings,
    pub otg: Option<OtgSettings>,
    pub trex: TrexSettings,
    pub tolerance: Tolerance,
    pub bindings: Bindings,
    /// The name and value of each entry of `[params]`. A value is spelled as it would be after `--set`.
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LabPort {
    /// As in the spec: `a`, `p[3]`.
    pub name: String,
    pub driver: Driver,
    pub allow_host_interface: bool,
    /// The name of a kernel interface to make, through which another program shares the port.
    pub tap: Option<String>,
    /// These three replace the spec's.
    pub mac: Option<MacAddr>,
    pub addresses: Option<Vec<Prefix>>,
    pub gateway: Option<Gateway>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Driver {
    Linux { interface: String },
    Xdp { interface: String },
    Dpdk { device: DpdkDevice, queues: u16 },
    Tester(TesterPort),
}

/// A port of a commercial tester.
#[derive(Clone, Debug, PartialEq)]
pub struct TesterPort {
    /// `otg`, `ixexplorer`, `trex` or `xena`.
    pub kind: String,
    /// In the tester's own form, such as `chassis1;2;3`.
    pub location: Option<String>,
    /// IxExplorer: the user-defined fields that the port's card has.
    pub udfs: Option<u8>,
    /// Whether an exported script sets the port's speed, FEC and autonegotiation, or leaves them as it finds them.
    pub reset: bool,
}

/// How far the tester itself may stray before a trial is invalid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// A ratio of the planned rate.
    pub rate: Exact,
    pub lateness: Time,
    /// A burst may take a tenth longer than planned, and this much more.
    pub burst: Time,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { rate: Exact::ratio(1, 100), lateness: Time::millis(10), burst: Time(Exact::ratio(1, 5_000)) }
    }
}

impl Lab {
    /// The spans of a problem count bytes of `text`, as file 0.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        file::parse(text)
    }

    pub fn port(&self, name: &str) -> Option<&LabPort> {
        self.ports.iter().find(|port| trafspec_names::same_name(&port.name, name))
    }

    /// Replaces the addresses that the spec gave its ports by those that the lab gives.
    pub fn bind(&self, ports: &mut [Port]) {
        for port in ports {
            let Some(bound) = self.port(&port.name) else { continue };
            port.mac = bound.mac.unwrap_or(port.mac);
            port.gateway = bound.gateway.unwrap_or(port.gateway);
            if let Some(addresses) = &bound.addresses {
                port.addresses.clone_from(addresses);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINUX: &str = "[ports.a]\ndriver = 'linux'\ninterface = 't0'\n";

    #[test]
    fn every_key_is_read() {
        let lab = Lab::parse(
            "\u{feff}[ports.\"p[1,2]\"]\r\ndriver = 'dpdk'\r\ndevice = '3B:00.1,txq_inline=0'\r\nqueues = 2\r\n\
             mac = '0200.0000.0009'\naddress = '198.18.0.0/24'\ngateway = ['198.18.0.1', '2001:2::1']\n\
             allow_host_interface = true\n[dpdk]\ncores = [1, 2]\neal = ['--no-huge', '-m', '512']\n\
             [tolerance]\nrate = '0.5%'\nlateness = '1 s'",
        )
        .unwrap();
        let port = lab.port("p[1, 2]").unwrap();
        let Driver::Dpdk { device, queues: 2 } = &port.driver else { panic!("{port:?}") };
        assert!(device.is_pci() && port.allow_host_interface);
        assert_eq!(device.to_string(), "0000:3b:00.1,txq_inline=0");
        assert_eq!(port.mac, Some(MacAddr([2, 0, 0, 0, 0, 9])));
        assert_eq!(port.addresses, Some(vec!["198.18.0.0/24".parse().unwrap()]));
        assert_eq!(port.gateway.unwrap().ipv6, "2001:2::1".parse().ok());
        assert_eq!((lab.dpdk.cores.len(), lab.dpdk.eal.len()), (2, 3));
        assert_eq!(
            lab.tolerance,
            Tolerance { rate: Exact::ratio(1, 200), lateness: Time::millis(1000), ..Tolerance::default() }
        );
        assert_eq!(Lab::parse(LINUX).unwrap().tolerance, Tolerance::default());
    }

    #[test]
    fn a_mistake_has_its_place_cause_and_next_step() {
        let dpdk = "[ports.b]\ndriver = 'dpdk'\n";
        for (more, place, words) in [
            ("gatway = '198.18.0.1'", "gatway", "did you mean `gateway`"),
            ("[tolerence]", "tolerence", "did you mean `tolerance`"),
            ("mac = '02:00'", "'02:00'", "not a MAC address"),
            ("address = ['198.18.0.0/33']", "'198.18.0.0/33'", "not an IP address"),
            ("gateway = ['198.18.0.1', '198.18.0.2']", "'198.18.0.2'", "one of each"),
            ("device = 'net_null0'", "'net_null0'", "does not apply"),
            ("tap = 'name-is-too-long'", "'name-is-too-long'", "1 to 15"),
            ("tap = 'tap%d'", "'tap%d'", "1 to 15"),
            ("tap = 't0'", "'t0'", "makes the tap itself"),
            ("tap = 'n'\n[ports.b]\ndriver = 'xdp'\ninterface = 't1'\ntap = \"n\"", "\"n\"", "port `a`"),
            ("tap = 'n'\n[ports.b]\ndriver = 'xdp'\ninterface = \"n\"", "\"n\"", "port `a`"),
            ("[ports.b]\ndriver = 'trex'\ntap = 'n'", "'n'", "`tap` does not apply to the `trex` driver"),
            ("[ports.b]\ndriver = 'lunix'", "'lunix'", "did you mean `linux`"),
            ("[ports.b]\ndriver = 'linux'", "'linux'", "interface = "),
            ("[ports.b]\ndriver = 'linux'\ninterface = \"t0\"", "\"t0\"", "port `a`"),
            (&format!("{dpdk}device = 'net_af_packet0,iface=t0'"), "'net_af_packet0,iface=t0'", "port `a`"),
            (&format!("{dpdk}device = 'eth0'"), "'eth0'", "net_af_packet0,iface=eth0"),
            (&format!("{dpdk}device = 'net_bonding0,mode=1'"), "'net_bonding0,mode=1'", "other devices"),
            ("[dpdk]\neal = ['--vdev=net_null0']", "'--vdev=net_null0'", "`device`"),
            ("[dpdk]\neal = ['--no-huge', '-a0000:3b:00.0']", "'-a0000:3b:00.0'", "`device`"),
            ("[dpdk]\neal = ['-m']", "'-m'", "needs a value"),
            ("[dpdk]\ncores = [1, 1]", "1", "twice"),
            ("[dpdk]\nrun_to_completion = 1", "1", "true or false"),
            ("[tolerance]\nrate = '10ms'", "'10ms'", "\"1%\""),
            ("[actions]\non = './qos.sh on'", "'./qos.sh on'", "no shell"),
            ("[actions]\non = []", "[]", "a program"),
            ("[actions]\non = ['sleep', 1]", "1", "text in quotes"),
            ("[probes]\nn = { timeout = '1s' }", "{ timeout = '1s' }", "`run`"),
            ("[probes]\nn = { run = ['true'], timout = '1s' }", "timout", "did you mean `timeout`"),
            ("[probes]\nn = { run = ['true'], timeout = '0s' }", "'0s'", "more than 0"),
            ("[otg]\nurl = 'tester:8443'", "'tester:8443'", "https://"),
            ("[otg]\nurl = 'https://me:secret@tester'", "'https://me:secret@tester'", "no password"),
            ("[otg]\nurl = 'http://tester'\nca = 'ca.pem'", "'ca.pem'", "https://"),
            ("[otg]\nurl = 'https://tester'\nfingerprint = 'sha256:abc'", "'sha256:abc'", "64 hex digits"),
            ("[otg]\nca = 'ca.pem'", "[otg]", "no `url`"),
            ("[params]\nsizes = ['64B']", "['64B']", "inside the quotes"),
            ("[tolerance]\nlateness = 10", "10", "\"10ms\""),
        ] {
            let text = format!("{LINUX}{more}");
            let problem = Lab::parse(&text).unwrap_err();
            let span = problem.labels[0].0;
            assert_eq!(&text[span.start as usize..span.end as usize], place, "{problem:?}");
            let said = format!("{} {}", problem.message, problem.help.unwrap());
            assert!(said.contains(words), "{said}");
        }
    }
}
