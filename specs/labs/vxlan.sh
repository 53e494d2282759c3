#!/usr/bin/env bash
# Runs a command beside router.sh's router, made into a gateway that bridges two VXLAN tunnels.
#
#   specs/labs/vxlan.sh trafspec run specs/vxlan.traf --lab specs/labs/linux.toml
#
#   tester  VNI  gateway's end  tester's end
#   t0      100  198.18.0.1     198.18.0.2
#   t1      200  198.18.1.1     198.18.1.2

# The bridge sends nothing of its own, and the kernel finishes the outer checksums, as a NIC would.
tunnels='echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add name tenants up type bridge mcast_snooping 0
for n in 0 1; do
  ip link add name vx$n master tenants up type vxlan id $((n + 1))00 \
    local 198.18.$n.1 remote 198.18.$n.2 dstport 4789 dev r$n udpcsum nolearning
  ethtool -K r$n tx off >/dev/null
done'

exec "$(dirname "$0")/router.sh" --device "$tunnels" "$@"
