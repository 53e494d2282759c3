#!/usr/bin/env bash
# Runs a command beside firewall.sh's firewall, made into a NAT44 gateway. What leaves r1 gets r1's address, and a
# random port from the pool. NAT44_PORTS is the pool, such as 20000-29999.
#
#   specs/labs/nat44.sh trafspec run specs/nat44.traf --lab specs/labs/nat44-linux.toml

rules="table ip nat44 {
  chain postrouting {
    type nat hook postrouting priority srcnat;
    oifname \"r1\" meta l4proto { tcp, udp } masquerade to :${NAT44_PORTS:-1024-65535} random
  }
}"

# A mapping must outlast the time that it takes to fill the pool.
settings='cd /proc/sys/net/netfilter
for state in established unacknowledged; do echo 120 >nf_conntrack_tcp_timeout_$state; done
for kind in timeout timeout_stream; do echo 120 >nf_conntrack_udp_$kind; done'

exec "$(dirname "$0")/firewall.sh" --nft "$rules" --device "$settings" "$@"
