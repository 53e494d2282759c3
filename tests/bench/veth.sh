#!/usr/bin/env bash
# Runs a command in a private network namespace that holds only the veth pair t0 and t1.
#
#   veth.sh [--listen FILE] COMMAND...    with --listen, dumpcap writes what arrives on t1 to FILE
#   veth.sh --no-offloads COMMAND...      neither end leaves VLAN tags or checksums to the other
set -eu

if [[ ${TRAFSPEC_BENCH_STAGE:-} != "inside-$$" ]]; then
  private=(--net)
  unshare "${private[@]}" true 2>/dev/null || private+=(--user --map-root-user)
  TRAFSPEC_BENCH_STAGE=inside-$$ exec unshare "${private[@]}" "$BASH" "$0" "$@"
fi

await() {
  for _ in {1..200}; do
    "$@" && return
    sleep 0.05
  done
  echo "veth.sh: gave up waiting for: $*" >&2
  exit 2
}

links_are_up() { [[ $(ip -brief link | grep -c ' UP ') == 2 ]]; }

# The kernel must add no frames of its own.
[[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add name t0 type veth peer name t1
ip link set dev t0 up
ip link set dev t1 up
await links_are_up

if [[ $1 == --no-offloads ]]; then
  shift
  for end in t0 t1; do ethtool -K "$end" txvlan off tx-vlan-stag-hw-insert off tx off >/dev/null; done
fi

[[ $1 == --listen ]] || exec "$@"
log=$(mktemp)
dumpcap -q -i t1 -B 64 -a duration:600 -w - >"$2" 2>"$log" &
listener=$!
trap 'kill "$listener"; wait; cat "$log" >&2; rm "$log"' EXIT
await grep -q '^File:' "$log"
"${@:3}"
# The kernel hands over a block that is not full only after a while.
sleep 1
