//! Seeded random specs, and the property that an export is exact or refused.

use trafspec_ir::program::scramble;

use super::{Sent, assert_same_as_pcap};
use crate::support::Scratch;

const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";
/// Frames wait for at most this long behind the others of these specs, and are 500us or more apart on average.
const SLACK: f64 = 150e-6;

/// TCP with data and UDP, for `Scratch::with_spec`.
pub const FLOWS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
    flow web {
      from = a, to = b, rate = 1kcps, count = 30
      packet = eth() / ipv4(src = inc(198.18.0.2, count = 5), dst = 198.19.0.2) / tcp(src = inc(1024, count = 100), dst = 80)
      steps = [handshake, client(size = 128B), server(size = 256B), teardown]
    }
    flow dns like web { packet = eth() / ipv4(src = 198.18.0.9) / udp(src = inc(1024, count = 30), dst = 53), steps = [client(), server()] }
    test t { send web, dns\n expect all.lost == 0 }";

/// Text that would run, or end a string, in any of the targets' languages.
pub const HOSTILE: &str = "a\"; exit 9; [exit 8] $x {\\\n'''\r\n__import__('os') }} {{ 7*7 }} é\u{1f4a5}\\";

struct Dice(u64);

impl Dice {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        self.0 += 1;
        items[(scramble(self.0) % items.len() as u64) as usize].clone()
    }

    /// Mostly `low`; otherwise some generator of values from there on. `high` is at least 300 above it.
    fn field(&mut self, low: &str, high: &str) -> String {
        let (count, step, every) = (self.pick(&[2, 5, 16, 40]), self.pick(&[1, 1, 1, 3]), self.pick(&[1, 1, 1, 4, 5]));
        match self.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 4]) {
            0 => low.to_owned(),
            1 => format!("inc({low}, count = {count}, step = {step}, every = {every})"),
            2 => format!("dec({high}, count = {count}, step = {step}, every = {every})"),
            3 => format!("cycle([{high}, {low}, {low} + 7], every = {every})"),
            _ => format!("random({low}, {high})"),
        }
    }

    fn ip(&mut self) -> String {
        let (name, low, high, hops) = self.pick(&[
            ("ipv4", "198.18.0.250", "198.18.3.1", "ttl"),
            ("ipv4", "10.0.255.254", "10.1.2.3", "ttl"),
            ("ipv6", "2001:2::fffe", "2001:2::1:200", "hop_limit"),
        ]);
        let dscp = self.pick(&["be", "ef", "af21", "af41", "inc(8, count = 3)"]);
        format!("{name}(src = {}, dst = {}, dscp = {dscp}, {hops} = 9)", self.field(low, high), self.field(low, high))
    }

    fn packet(&mut self) -> String {
        let mut layers = vec![format!("eth(src = {})", self.field("02:00:00:00:00:fe", "02:00:00:00:09:00"))];
        match self.pick(&[0, 0, 0, 0, 1, 1, 2, 3, 4, 5]) {
            0 => {}
            1 => layers.push(format!("vlan(id = {}, pcp = 5)", self.field("250", "900"))),
            2 => layers.push("vlan(id = 7, tpid = 0x88a8) / vlan(id = 8)".to_owned()),
            3 => layers.push(format!("mpls(label = {}, tc = 2) / mpls(label = 17)", self.field("1000", "2000"))),
            4 => layers.push(format!(
                "ipv4() / udp(src = 5000, checksum = 0) / vxlan(vni = {}) / eth()",
                self.field("1", "500")
            )),
            _ => layers.push("ipv4(src = 10.9.9.9) / gre()".to_owned()),
        }
        layers.push(self.ip());
        let transport = self.pick(&["udp(", "udp(", "tcp(flags = [syn, ack], seq = 77, "]);
        layers.push(format!(
            "{transport}src = {}, dst = {})",
            self.field("10000", "11000"),
            self.field("20000", "21000")
        ));
        layers.join(" / ")
    }

    fn stream(&mut self, number: usize) -> String {
        let sizes = ["200B", "257B", "1518B", "inc(200B, count = 9)", "mix([200B, 594B], [3, 1])"];
        format!(
            "stream s{number} {{ {}, packet = {}\n size = {}, rate = {}, count = {}, burst = {}, payload = {}, order = {} }}\n",
            self.pick(&["from = a, to = b", "from = a, to = b", "from = b, to = a"]),
            self.packet(),
            sizes[self.pick(&[0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4])],
            self.pick(&["1000pps", "1000pps", "250pps", "0.25%", "2Mbps", "l2(1Mbps)", "333.5pps"]),
            self.pick(&[1, 30, 60, 90]),
            self.pick(&[1, 1, 1, 1, 1, 1, 1, 3]),
            self.pick(&["zeros", "zeros", "incrementing", "\"a5 5a\""]),
            self.pick(&["sequential"; 11].into_iter().chain(["shuffled"]).collect::<Vec<_>>()),
        )
    }
}

fn random_spec(seed: u64) -> String {
    let dice = &mut Dice(seed << 20);
    let count = dice.pick(&[1, 1, 1, 2, 3]);
    let streams: String = (0..count).map(|number| dice.stream(number)).collect();
    let sends: String =
        (0..count).map(|n| format!("send s{n} after {}\n", dice.pick(&["0s", "0s", "0s", "3.2ms"]))).collect();
    format!("{PORTS}{streams}test t {{ {sends} expect all.lost == 0 }}")
}

/// Exports `cases` random specs into `out/t`. Each is refused at a line, or `interpret` finds our pcap's frames in it.
/// It gets all the exported ones at once, so that a slow checker need start only once. At least `least` must export.
pub fn hold_to_pcap(target: &str, cases: u64, least: usize, interpret: impl FnOnce(&[Scratch]) -> Vec<Vec<Sent>>) {
    let exported = (0..cases).filter_map(|seed| {
        let scratch = Scratch::with_spec(&random_spec(seed));
        let finished = scratch.trafspec(&format!("export spec.traf --to {target} -o out"));
        if finished.code == Some(0) {
            return Some(scratch);
        }
        finished.exits(2).complains("spec.traf:");
        scratch.trafspec("check spec.traf").exits(0);
        None
    });
    let exported: Vec<Scratch> = exported.collect();
    assert!(exported.len() >= least, "only {} of {cases} specs exported", exported.len());
    let interpreted = interpret(&exported);
    assert_eq!(interpreted.len(), exported.len());
    exported.iter().zip(interpreted).for_each(|(scratch, sent)| assert_same_as_pcap(scratch, &sent, SLACK));
}
