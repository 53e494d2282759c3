//! Keeps the device from being blamed for frames that the tester's own queues or CPUs put out of order.

use trafspec_ir::program::{Generator, Need};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::Protocol;

use super::open_ports::OpenPort;
use crate::results::TrialResults;

const ON_RECEIVE: &str = "frames arrived out of order, which the tester may have caused: the stream has several flows, \
    and the receiving interface spreads flows over queues or CPUs\n\
    run `ethtool -L NAME combined 1` and write 0 to /sys/class/net/NAME/queues/rx-0/rps_cpus, or send one flow";
const ON_TRANSMIT: &str = "frames arrived out of order, which the tester may have caused: the stream has several flows, \
    and the sending interface spreads flows over queues\n\
    run `ethtool -L NAME combined 1` and `tc qdisc replace dev NAME root pfifo`, or send one flow";

/// Takes order and jitter away from each stream whose reordering may be the tester's.
///
/// A stream that arrived in order keeps them, since the tester's queues would not undo a device's reordering exactly.
pub(super) fn mark_unmeasured(trial: &Trial, ports: &[OpenPort], results: &mut TrialResults) -> Result<(), Problem> {
    let mut suspects = Vec::new();
    for (stream, counted) in trial.streams.iter().zip(&mut results.streams) {
        if counted.total(|tally| tally.reordered) > 0 && has_several_flows(stream) {
            suspects.push((stream, counted));
        }
    }
    if suspects.is_empty() {
        return Ok(());
    }
    let steering = ports.iter().map(OpenPort::steering).collect::<Result<Vec<_>, _>>()?;
    for (stream, counted) in suspects {
        if stream.to.ports().iter().any(|to| steering[to.0].on_receive) {
            counted.mark_unmeasured(Need::Order, ON_RECEIVE);
        } else if steering[stream.from.0].on_transmit {
            counted.mark_unmeasured(Need::Order, ON_TRANSMIT);
        }
    }
    Ok(())
}

/// Whether its frames differ in a field by which a NIC, the kernel or a qdisc may choose a queue.
fn has_several_flows(stream: &Stream) -> bool {
    let varies = stream.packet.layers.iter().any(|layer| {
        layer.fields.iter().any(|field| {
            let is_ip_id = layer.protocol() == Some(Protocol::Ipv4) && field.name == "id";
            let is_tcp_sequence = matches!(field.value, Generator::Sequence { .. });
            field.value.period() != Some(1) && !is_ip_id && !is_tcp_sequence
        })
    });
    varies || stream.replay.is_some()
}
