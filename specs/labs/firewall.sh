#!/usr/bin/env bash
# Runs a command beside router.sh's router, made into a strict stateful firewall. Only r0's side may open connections.
#
#   specs/labs/firewall.sh trafspec run SPEC --lab specs/labs/firewall-linux.toml

rules='table inet firewall {
  chain forward {
    type filter hook forward priority 10; policy drop;
    ct state invalid drop
    ct state established accept
    ct state new iifname "r0" accept
  }
}'

# An entry goes as soon as its connection has closed, as in the table of a `dut`.
settings='cd /proc/sys/net/netfilter
echo 0 >nf_conntrack_tcp_loose
for state in syn_sent syn_recv established fin_wait close_wait last_ack unacknowledged; do
  echo 5 >nf_conntrack_tcp_timeout_$state
done
for state in time_wait close; do echo 0 >nf_conntrack_tcp_timeout_$state; done
for kind in timeout timeout_stream; do echo 1 >nf_conntrack_udp_$kind; done'

exec "$(dirname "$0")/router.sh" --nft "$rules" --device "$settings" "$@"
