//! A Linux bridge that snoops IGMP and MLD.

use crate::support::lab::Lab;

const BRIDGE: &str = "ip link add name br0 up type bridge mcast_snooping $SNOOPS
for port in r0 r1 r2; do
  ip link set dev $port master br0
  bridge link set dev $port fastleave on
done";

/// Each version of each protocol has groups of its own. The host on port b joins them, and then leaves.
const SPEC: &str = "
port a { speed = 1Gbps }
port b { speed = 1Gbps }
port c { speed = 1Gbps }

let groups(first) = inc(first, count = 4)
let v4(kind, number) = eth() / ipv4(src = 198.18.0.7) / igmp(type = kind, version = number, group = groups(239.1.1.0 + 8 * number))
let v6(kind, number) = eth() / ipv6() / mld(type = kind, version = number, group = groups(ff0e::100 + 8 * number))

stream query4 { from = a, to = [b, c], rate = 1kpps, count = 1, packet = eth() / ipv4(src = 198.18.0.9) / igmp(type = query, max_response = 1) }
stream query6 like query4 { packet = eth() / ipv6() / mld(type = query, max_response = 100) }
stream join4 for n in [2, 3] { from = b, to = a, rate = 1kpps, count = 4, packet = v4(report, n) }
stream join6 for n in [1, 2] { from = b, to = a, rate = 1kpps, count = 4, packet = v6(report, n) }
stream leave4 for n in [2, 3] { from = b, to = a, rate = 1kpps, count = 4, packet = v4(leave, n) }
stream leave6 for n in [1, 2] { from = b, to = a, rate = 1kpps, count = 4, packet = v6(leave, n) }
stream data4 for n in [2, 3] { from = a, to = b, rate = 1kpps, count = 8, packet = eth() / ipv4(src = 198.18.0.9, dst = groups(239.1.1.0 + 8 * n)) / udp() }
stream data6 for n in [1, 2] { from = a, to = b, rate = 1kpps, count = 8, packet = eth() / ipv6(src = 2001:2::9, dst = groups(ff0e::100 + 8 * n)) / udp() }

test snoops {
  trial queried { send query4, query6
    settle 200ms
    expect all.lost == 0 }
  trial joined { send join4, join6
    settle 100ms
    expect all.lost == 0 }
  trial members { send data4, data6
    settle 100ms
    expect all.lost == 0 and all.misdirected == 0 }
  trial left { send leave4, leave6
    settle 100ms }
  trial nobody { send data4, data6
    settle 100ms
    expect all.lost == all.sent and all.misdirected == 0 }
}";

#[test]
fn a_snooping_bridge_obeys_joins_and_leaves_and_one_that_floods_fails() {
    let lab = |snoops| Lab::new("linux").with("--device", &BRIDGE.replace("$SNOOPS", snoops));
    lab("1").run(SPEC).exits(0);
    lab("0").run(SPEC).exits(1);
}
