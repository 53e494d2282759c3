#!/usr/bin/env bash
# Runs a command beside a Linux bridge that learns addresses and snoops multicast, in private namespaces.
#
#   specs/labs/bridge.sh trafspec run specs/rfc2889.traf --lab specs/labs/bridge-linux.toml
#
# The tester's t0 to t3 are joined to r0 to r3, which are the ports of br0.

# shellcheck source=plumbing.sh
source "$(dirname "$0")/plumbing.sh"
lab_enter "$@"

# Where the kernel passes bridged packets to its firewall, it would cut oversized ones into fragments.
for firewall in iptables ip6tables; do
  device_set "net/bridge/bridge-nf-call-$firewall" 0 2>/dev/null || true
done
# Only the bridge has an IPv6 address, which its MLD querier needs.
device_set net/ipv6/conf/default/router_solicitations 0
# These times are in hundredths of a second. A new querier floods until its first query has had time to be answered, and
# a port that has left is dropped after two more queries.
device ip link add br0 type bridge mcast_query_response_interval 1 mcast_last_member_interval 5
device ip link set br0 type bridge mcast_snooping 1 mcast_querier 1
device ip link set br0 addrgenmode none
device ip address add fe80::ffff/64 dev br0 nodad
device_set net/ipv6/conf/default/disable_ipv6 1

# A veth drops what its peer cannot take. So the cables carry oversized frames, and the bridge drops them as they leave.
bridge_mtu=$LAB_MTU
LAB_MTU=$((LAB_MTU + 100))
for n in 0 1 2 3; do
  lab_cable "t$n" "r$n" "02:00:00:00:01:0$((n + 1))"
  ((n == 0)) || device ip link set "r$n" mtu "$bridge_mtu"
  device ip link set "r$n" master br0
done
device ip link set br0 up

lab_run
