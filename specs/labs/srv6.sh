#!/usr/bin/env bash
# Runs a command beside router.sh's router, made into an SRv6 node. The kernel needs CONFIG_IPV6_SEG6_LWTUNNEL.
#
#   specs/labs/srv6.sh trafspec run specs/srv6.traf --lab specs/labs/linux.toml
#
#   destination      what the router does
#   2001:2:0:a::1    End
#   2001:2:0:a::4    End.DX4, to 198.18.1.2 on t1
#   2001:2:0:b::/64  forwards to 2001:2:0:1::2 on t1
#   198.19.0.1       H.Encaps, through 2001:2:0:b::1 and 2001:2:0:b::4

routes='ip route add 2001:2:0:b::/64 via 2001:2:0:1::2
ip route add 2001:2:0:a::1 encap seg6local action End dev r0
ip route add 2001:2:0:a::4 encap seg6local action End.DX4 nh4 198.18.1.2 dev r1
ip route add 198.19.0.1 encap seg6 mode encap segs 2001:2:0:b::1,2001:2:0:b::4 dev r1'

exec "$(dirname "$0")/router.sh" --device "$routes" "$@"
