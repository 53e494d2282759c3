#!/usr/bin/env bash
# Runs a command beside a Linux router, in private namespaces. Needs no hardware and no privileges.
#
#   specs/labs/router.sh trafspec run specs/router.traf --lab specs/labs/linux.toml
#
#   tester  router  router's MAC       router's addresses
#   t0      r0      02:00:00:00:01:01  198.18.0.1/24  2001:2:0:0::1/64
#   t1      r1      02:00:00:00:01:02  198.18.1.1/24  2001:2:0:1::1/64
#   t2      r2      02:00:00:00:01:03  198.18.2.1/24  2001:2:0:2::1/64

# shellcheck source=plumbing.sh
source "$(dirname "$0")/plumbing.sh"
lab_enter "$@"

device_set net/ipv4/ip_forward 1
device_set net/ipv6/conf/all/forwarding 1
for n in 0 1 2; do
  lab_cable "t$n" "r$n" "02:00:00:00:01:0$((n + 1))"
  device ip address add "198.18.$n.1/24" dev "r$n"
  device ip address add "2001:2:0:$n::1/64" dev "r$n" nodad
done

lab_run
