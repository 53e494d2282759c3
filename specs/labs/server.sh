#!/usr/bin/env bash
# Runs a command beside router.sh's device, made into a server. Needs ethtool and Python 3.
#
#   specs/labs/server.sh trafspec run specs/server.traf --lab specs/labs/linux.toml
#
# On t0 it is 198.18.0.1 and 2001:2:0:0::1. It answers pings, SYNs to port 80, DNS, and UDP echo on port 7.

# With SYN cookies the kernel keeps no half-open connections. It finishes its checksums itself, as a NIC would.
server='echo 0 >/proc/sys/net/ipv4/ip_forward
echo 0 >/proc/sys/net/ipv6/conf/all/forwarding
echo 2 >/proc/sys/net/ipv4/tcp_syncookies
ethtool -K r0 tx off >/dev/null
python3 "$TRAFSPEC_SERVICES"'

TRAFSPEC_SERVICES=$(dirname "$0")/services.py exec "$(dirname "$0")/router.sh" --device "$server" "$@"
