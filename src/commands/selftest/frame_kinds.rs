//! The kinds of frame that NICs and their drivers filter or change, and whether each comes through.

use trafspec_ir::program::Metric;
use trafspec_ir::source::Problem;
use trafspec_ir::units::Time;
use trafspec_runtime::results::{Remark, TrialResults};

use super::LARGEST_STANDARD;
use super::cable::{Cable, Traffic, UDP, count, suspected_cause};

pub const PLAIN: &str = "plain";
pub const JUMBO: &str = "jumbo";

const NO_CABLE: &str = "check that the cable joins these two ports, and that no filter stands between them\n\
    if the NIC takes only its own MAC, as a virtual function may, give each port that `mac` in the lab file";
const TAGS: &str = "turn off the NIC's handling of tags: `ethtool -K NAME rx-vlan-filter off rxvlan off txvlan off`\n\
    on a virtual function, take its VLAN away on the host: `ip link set PF vf N vlan 0`";
const PROMISCUOUS: &str =
    "the NIC must be promiscuous; trust a virtual function on its host: `ip link set PF vf N trust on`";
const SPOOFING: &str = "let a virtual function send from any MAC, on its host: `ip link set PF vf N spoofchk off`";
const GROUPS: &str = "look for a switch or bridge on the way that filters or snoops on groups\n\
    trust a virtual function on its host: `ip link set PF vf N trust on`";
const LARGE: &str =
    "raise the MTU of everything between the ports, such as a virtual function's PF, or lower `--jumbo`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Frames that left did not arrive as they were sent.
    Fail,
    /// The tester could not send or count the frames.
    Invalid,
    /// The ports are known not to carry it as they are set up, and the user did not ask for it.
    Skipped,
}

/// How a kind or size of frame fared.
pub struct Outcome {
    pub verdict: Verdict,
    pub sent: u64,
    pub received: u64,
    /// Unless it passed: what happened, and on further lines what to change.
    pub reason: Option<String>,
}

impl Outcome {
    pub fn not_sent(verdict: Verdict, reason: String) -> Self {
        Self { verdict, sent: 0, received: 0, reason: Some(reason) }
    }

    /// `advice` is for frames that left the tester, and were lost or changed for no cause that it suspects.
    pub fn of(cable: &Cable<'_>, results: &TrialResults, advice: &str) -> Self {
        let harm = cable.harm(results);
        let (verdict, reason) = if let Some(fault) = results.tester.faults().next() {
            (Verdict::Invalid, Some(fault.to_string()))
        } else if harm.is_empty() {
            (Verdict::Pass, None)
        } else {
            let advice = suspected_cause(results).unwrap_or_else(|| advice.to_owned());
            (Verdict::Fail, Some(format!("{}\n{advice}", harm.join("; "))))
        };
        Self::counted(verdict, results, reason)
    }

    pub fn counted(verdict: Verdict, results: &TrialResults, reason: Option<String>) -> Self {
        Self { verdict, sent: count(results, Metric::Sent), received: count(results, Metric::Received), reason }
    }
}

pub struct Check {
    pub key: &'static str,
    pub title: String,
    pub outcome: Outcome,
}

pub struct FrameKind {
    /// Its name in the JSON.
    key: &'static str,
    title: String,
    packet: String,
    arrives: String,
    size: u32,
    advice: &'static str,
    /// Whether it is skipped where the MTU is too small.
    is_optional: bool,
}

impl FrameKind {
    /// The headers in front of IP are sent as written, and must arrive so.
    fn new(key: &'static str, title: &str, layer_2: &str, advice: &'static str) -> Self {
        let packet = format!("{layer_2} / {UDP}");
        let arrives = format!("{layer_2} / ipv4() / udp()");
        Self { key, title: title.to_owned(), packet, arrives, size: 128, advice, is_optional: false }
    }

    fn multicast(key: &'static str, title: &str, mac: &str, ip: &str) -> Self {
        let packet = format!("eth(dst = {mac}) / {ip} / udp(src = 1024, dst = 9)");
        Self { arrives: packet.clone(), packet, ..Self::new(key, title, "", GROUPS) }
    }

    pub fn all(jumbo: Option<u32>, jumbo_was_asked_for: bool) -> Vec<Self> {
        let tag = "vlan(id = 100, pcp = 5, tpid = 0x8100)";
        let one_tag = Self::new("vlan", "VLAN tag", &format!("eth() / {tag}"), TAGS);
        let mut kinds = vec![
            Self::new(PLAIN, "plain frames", "eth()", NO_CABLE),
            // A full frame with its tag is 4 bytes longer than some NICs allow.
            Self { size: LARGEST_STANDARD + 4, ..one_tag },
            Self::new(
                "stacked_vlans",
                "two VLAN tags",
                &format!("eth() / vlan(id = 200, tpid = 0x8100) / {tag}"),
                TAGS,
            ),
            Self::new("service_vlan", "802.1ad tag", &format!("eth() / vlan(id = 200, tpid = 0x88a8) / {tag}"), TAGS),
            Self::new("foreign_source", "foreign source MAC", "eth(src = 02:5e:1f:7e:57:01)", SPOOFING),
            Self::new("foreign_destination", "foreign destination MAC", "eth(dst = 02:5e:1f:7e:57:02)", PROMISCUOUS),
            Self::new("broadcast", "broadcast", "eth(dst = ff:ff:ff:ff:ff:ff)", GROUPS),
            // Both groups are from the ranges that are set aside for tests and examples.
            Self::multicast(
                "ipv4_multicast",
                "IPv4 multicast",
                "01:00:5e:7c:00:01",
                "ipv4(src = 198.18.0.2, dst = 233.252.0.1)",
            ),
            Self::multicast(
                "ipv6_multicast",
                "IPv6 multicast",
                "33:33:0d:b8:00:01",
                "ipv6(src = 2001:2::2, dst = ff05::db8:1)",
            ),
        ];
        if let Some(size) = jumbo {
            let kind = Self::new(JUMBO, &format!("jumbo frames of {size}B"), "eth()", LARGE);
            kinds.push(Self { size, is_optional: !jumbo_was_asked_for, ..kind });
        }
        kinds
    }

    pub fn check(&self, cable: &mut Cable<'_>) -> Result<Check, Problem> {
        Ok(Check { key: self.key, title: self.title.clone(), outcome: self.send(cable)? })
    }

    fn send(&self, cable: &mut Cable<'_>) -> Result<Outcome, Problem> {
        let traffic = Traffic {
            packet: &self.packet,
            arrives: Some(&self.arrives),
            size: self.size,
            rate: cable.light_rate(self.size),
            duration: Time::millis(25),
        };
        if let Some(why) = cable.refusal(&traffic)? {
            return Ok(Outcome::not_sent(if self.is_optional { Verdict::Skipped } else { Verdict::Invalid }, why));
        }
        let results = cable.send_with_retries(&traffic)?;
        let mut outcome = Outcome::of(cable, &results, self.advice);
        let driver_alters = results.tester.notes().any(|note| matches!(note, Remark::AfPacketAlters { .. }));
        if driver_alters && outcome.verdict == Verdict::Fail && outcome.received == outcome.sent {
            outcome.verdict = Verdict::Skipped;
            outcome.reason = Some("net_af_packet turns this tag into 802.1Q\nuse the `linux` driver for it".to_owned());
        }
        Ok(outcome)
    }
}
