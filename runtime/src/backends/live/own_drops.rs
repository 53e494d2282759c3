//! Keeps the device from being blamed, or praised, for frames that the tester's NICs dropped and counted late or never.

use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::program::{Destination, Generator, Need, Packet, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::{MacAddr, Protocol};

use super::counter_delta::CounterDelta;
use super::drivers::device::Status;
use super::open_ports::OpenPort;
use crate::results::{Doubt, Remark, StreamResults, TesterReport, TrialResults, Uncertainty};

const SERVE_EVERY: Duration = Duration::from_millis(1);
const FILTERED: &str =
    "a virtual function, a macvlan or a cloud's NIC may drop the frames for other MACs unseen; use a whole NIC";
const DROPPED: &str = "the tester may have dropped frames itself, and strays among them";

/// Whether some frames never came. Those with `to = none` count, since the tester may have dropped their leak.
pub(super) fn frames_are_missing(results: &TrialResults) -> bool {
    let is_unseen = |stream: &StreamResults| stream.to == Destination::None && stream.total(|it| it.misdirected) == 0;
    // Nothing says how many frames a `listen` should have heard.
    !results.listens.is_empty() || results.streams.iter().any(|stream| stream.lost() > 0 || is_unseen(stream))
}

/// Waits for the NICs that count their drops late, and reports what they have counted since `at_end`.
/// `serve` must empty the rings, so that they do not overflow meanwhile.
pub(super) fn await_late_counts(
    ports: &mut [OpenPort],
    at_end: &[Option<Status>],
    tester: &mut TesterReport,
    mut serve: impl FnMut(),
    stopped: impl Fn() -> bool,
) {
    let lag = ports.iter().map(|port| port.capabilities.drop_counter_lag).max().unwrap_or_default();
    let deadline = Instant::now() + lag;
    while Instant::now() < deadline {
        if stopped() {
            return tester.add(Remark::Interrupted);
        }
        serve();
        thread::sleep(SERVE_EVERY);
    }
    for (port, at_end) in ports.iter_mut().zip(at_end) {
        let Some(at_end) = at_end.filter(|_| !port.capabilities.drop_counter_lag.is_zero()) else { continue };
        let late = match port.status() {
            Ok(now) => CounterDelta::between(&at_end, &now, 0),
            Err(problem) => return tester.add(Remark::PortUnreadable { why: problem.message }),
        };
        if late.rx_drops > 0 {
            tester.add(Remark::RxDropped { frames: late.rx_drops, port: port.with_device() });
            tester.dropped = tester.dropped.map(|total| total + late.rx_drops);
        }
        if late.rx_oversize > 0 {
            tester.add(Remark::RxOversize { frames: late.rx_oversize, port: port.with_device() });
        }
    }
}

/// Doubts a loss that no counter can clear the tester of, and takes `misdirected` away where strays may have gone unseen.
pub(super) fn add_doubts(trial: &Trial, ports: &[OpenPort], results: &mut TrialResults) {
    let lossy = trial.streams.iter().zip(&results.streams).filter(|(_, counted)| counted.lost() > 0);
    let lossy: Vec<&Stream> = lossy.map(|(stream, _)| stream).collect();
    let are_missing = frames_are_missing(results);
    let mut hides_strays = None;
    for (at, port) in ports.iter().enumerate() {
        if are_missing && !port.capabilities.knows_drops {
            results.tester.add(Remark::DropsUnknown { port: port.with_device() });
        }
        if let Some(mac) = port.capabilities.filters_by_mac {
            hides_strays = Some(FILTERED);
            if let Some(stream) = lossy.iter().find(|stream| may_be_filtered(trial, stream, PortId(at), mac)) {
                results.tester.add(Remark::NicFilters { port: port.with_device(), stream: stream.name.clone(), mac });
            }
        }
    }
    let shows_own_drops = |remark: &Remark| match remark {
        Remark::RxRingFilled { .. } | Remark::RxOversize { .. } => true,
        Remark::DropsUnknown { .. } => !lossy.is_empty(),
        _ => false,
    };
    if results.tester.remarks.iter().any(shows_own_drops) {
        hides_strays.get_or_insert(DROPPED);
    }
    if let Some(why) = hides_strays {
        results.provided.remove(Need::Strays, why);
        results.unseen_strays = Some(why);
    }
}

/// Any stream's frames may be among those that each port discarded, whether they leaked or were damaged.
pub(super) fn doubt_discarded_frames(trial: &Trial, discarded: &[u64], results: &mut TrialResults) {
    for (at, &frames) in discarded.iter().enumerate().filter(|(_, frames)| **frames > 0) {
        let streams = trial.numbered().map(|(id, _)| id).collect();
        results.uncertain.push(Uncertainty { port: Some(PortId(at)), doubt: Doubt::Discarded, streams, frames });
    }
}

/// Whether a NIC that passes only untagged frames from and to `own_mac` may have dropped some of this stream's.
fn may_be_filtered(trial: &Trial, stream: &Stream, port: PortId, own_mac: MacAddr) -> bool {
    let is_sender = stream.from == port;
    let is_receiver = stream.to.ports().contains(&port);
    if !is_sender && !is_receiver {
        return false;
    }
    if stream.replay.is_some() || is_tagged(&stream.packet) || stream.arrives.as_ref().is_some_and(is_tagged) {
        return true;
    }
    let outer_mac = |field| {
        let value = stream.packet.layers.first().and_then(|eth| eth.get(field));
        value.and_then(Generator::constant).map(MacAddr::from_bits)
    };
    if is_sender && outer_mac("src") != Some(own_mac) {
        return true;
    }
    // A router sends to the MAC with which the port answers ARP.
    let has_gateway = trial.port(stream.from).gateway != Default::default();
    let is_routed = has_gateway && outer_mac("dst").is_some_and(|mac| mac.0[0] & 1 == 0);
    let arrives_for = if is_routed { Some(trial.port(port).mac) } else { outer_mac("dst") };
    is_receiver && arrives_for != Some(own_mac)
}

fn is_tagged<V>(packet: &Packet<V>) -> bool {
    packet.layers.get(1).is_some_and(|layer| layer.protocol() == Some(Protocol::Vlan))
}

#[cfg(test)]
mod tests {
    use std::io;

    use trafspec_compiler::{Input, compile};
    use trafspec_ir::frames::Offered;
    use trafspec_ir::units::Quantity;

    use super::*;
    use crate::analyser::Analyser;
    use crate::backends::live::drivers::device::{Capabilities, Monitor};

    /// Whether the NICs of `a` and of `b` may filter a stream between them. Each has its port's default MAC.
    fn filtered(port_a: &str, port_b: &str, headers: &str) -> [bool; 2] {
        let text = format!(
            "port a {{ speed = 1Gbps, {port_a} }}\nport b {{ speed = 1Gbps, {port_b} }}
             stream s {{ from = a, to = b, packet = {headers} / udp(), rate = 1pps }}
             test t {{ send s for 1s }}"
        );
        let input = Input { name: "spec", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        [0, 1].map(|at| may_be_filtered(&trial, &trial.streams[0], PortId(at), MacAddr([2, 0, 0, 0, 0, at as u8 + 1])))
    }

    #[test]
    fn only_untagged_frames_with_its_own_mac_surely_pass_a_virtual_function() {
        let (other_mac, gateway) = ("mac = 02:00:00:00:00:99", "gateway = 02:00:00:00:01:01");
        assert_eq!(filtered("", "", "eth() / ipv4()"), [false, false]);
        assert_eq!(filtered(gateway, "", "eth() / ipv4()"), [false, false]);
        assert_eq!(filtered(other_mac, "", "eth() / ipv4()"), [true, false]);
        assert_eq!(filtered("", other_mac, "eth() / ipv4()"), [false, true]);
        assert_eq!(filtered(gateway, other_mac, "eth() / ipv4()"), [false, true]);
        assert_eq!(filtered(gateway, "", "eth() / ipv4(dst = 239.1.1.1)"), [false, true]);
        assert_eq!(filtered("", "", "eth() / vlan(id = 7) / ipv4()"), [true, true]);
    }

    #[test]
    fn frames_that_a_port_discarded_may_be_a_leak() {
        let text = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
            stream s { from = a, to = none, packet = eth() / ipv4() / udp(), rate = 10pps }
            test t { send s for 1s, expect s.misdirected == 0 }";
        let input = Input { name: "spec", text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        let offered = Offered { stream: Default::default(), frames: 10, lateness: Default::default() };
        let mut results = Analyser::new(&trial, Default::default()).finish([offered], TesterReport::default());
        doubt_discarded_frames(&trial, &[0, 7], &mut results);
        let misdirected = program.tests[0].criteria().next().unwrap().condition.results()[0];
        let summary = results.summary(&misdirected.subject, None);
        let (limits, _) = results.limits(misdirected, Quantity::number(0), &summary).unwrap();
        assert_eq!(limits, [0, 7].map(Quantity::number));
    }

    /// Shows three drops, but only from this time on.
    struct SlowCounter(Instant);

    impl Monitor for SlowCounter {
        fn status(&mut self) -> io::Result<Status> {
            Ok(Status { up: true, rx_drops: if Instant::now() >= self.0 { 3 } else { 0 }, ..Status::default() })
        }
    }

    #[test]
    fn drops_that_a_nic_counts_late_are_waited_for() {
        let lag = Duration::from_millis(30);
        let capabilities = Capabilities { drop_counter_lag: lag, ..Capabilities::default() };
        let port = OpenPort { name: "b".into(), capabilities, monitor: Box::new(SlowCounter(Instant::now() + lag)) };
        let mut tester = TesterReport { dropped: Some(0), ..TesterReport::default() };
        await_late_counts(&mut [port], &[Some(Status::default())], &mut tester, || {}, || false);
        assert_eq!(Vec::from_iter(tester.faults().map(Remark::code)), ["rx_dropped"]);
        assert_eq!(tester.dropped, Some(3));
    }
}
