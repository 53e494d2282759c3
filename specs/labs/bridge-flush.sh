#!/bin/sh
# Makes the bridge of bridge.sh forget its addresses and groups. It runs in the device's namespace.
set -e
# Linux turns snooping off when its table of groups overflows. The bridge's alias remembers that it was on.
case $(ip -details link show br0) in
  *"mcast_snooping 1"* | *"alias snoops"*) snooping="alias snoops type bridge mcast_snooping 1" ;;
esac
ip link set br0 down
# The groups are freed a tick after their ports.
sleep 0.02
# shellcheck disable=SC2086
ip link set br0 ${snooping:-}
# The MLD querier needs an address from its first query on, and the bridge has lost its own by going down.
ip address replace fe80::ffff/64 dev br0 nodad
ip link set br0 up
# The querier floods until its first query has had time to be answered.
sleep 0.05
