#!/bin/sh
# Sets the queues of the egress of htb.sh. It runs in the device's namespace: device.sh ./qos.sh on
#
#   on   three classes that do not borrow: 12Mbit for af41, 8Mbit for af21, 4Mbit for the rest
#   off  one queue of 24Mbit for everything
set -eu
PATH=$PATH:/usr/sbin:/sbin

case ${1:-} in
  on | off) ;;
  *) echo "usage: $0 on|off" >&2 && exit 2 ;;
esac

# class NUMBER MBIT: a burst of 30ms and a queue of 60ms ride out the stalls of a busy host.
class() {
  tc class add dev r3 parent 1: classid "1:$1" htb rate "$2mbit" burst $(($2 * 3750)) cburst $(($2 * 3750)) quantum 1538
  tc qdisc add dev r3 parent "1:$1" bfifo limit $(($2 * 7500))
}

# steer DSCP NUMBER
steer() {
  tc filter add dev r3 parent 1: protocol ip u32 match ip dsfield "$(printf 0x%x $(($1 << 2)))" 0xfc flowid "1:$2"
}

tc qdisc del dev r3 root 2>/dev/null || true
# With the FCS, preamble and gap counted, the rates are layer 1, as a spec's are.
tc qdisc add dev r3 root handle 1: stab overhead 24 htb default 3
if [ "$1" = on ]; then
  class 1 12
  class 2 8
  class 3 4
  steer 34 1
  steer 18 2
else
  class 3 24
fi
