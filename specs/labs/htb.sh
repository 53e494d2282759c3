#!/usr/bin/env bash
# Runs a command beside a Linux router whose egress has the HTB classes of qos.sh, in private namespaces.
#
#   specs/labs/htb.sh trafspec run SPEC --lab specs/labs/htb-linux.toml
#
#   port        tester  router  router's MAC       router's address
#   ingress[1]  t0      r0      02:00:00:00:01:01  198.18.0.1/24
#   ingress[2]  t1      r1      02:00:00:00:01:02  198.18.1.1/24
#   ingress[3]  t2      r2      02:00:00:00:01:03  198.18.2.1/24
#   egress      t3      r3      02:00:00:00:01:04  198.19.0.1/16

# shellcheck source=plumbing.sh
source "$(dirname "$0")/plumbing.sh"
lab_enter "$@"

device_set net/ipv4/ip_forward 1
# Any source address may arrive on any port.
device_set net/ipv4/conf/all/rp_filter 0
device_set net/ipv4/conf/default/rp_filter 0
addresses=(198.18.0.1/24 198.18.1.1/24 198.18.2.1/24 198.19.0.1/16)
for n in "${!addresses[@]}"; do
  lab_cable "t$n" "r$n" "02:00:00:00:01:0$((n + 1))"
  device ip address add "${addresses[n]}" dev "r$n"
done
device "$LAB_FOLDER/qos.sh" on

lab_run
