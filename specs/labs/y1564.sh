#!/usr/bin/env bash
# Runs a command beside router.sh's router, with a two-rate policer for each service of y1564.traf. It needs nftables.
# With `--percent 80` or `--percent 120` as its first option, it sets them wrongly and the spec fails.
#
#   specs/labs/y1564.sh trafspec run specs/y1564.traf --lab specs/labs/linux.toml --set performance_time=1min

set -euo pipefail
percent=100
if [[ ${1:-} == --percent ]]; then
  percent=${2:-}
  set -- "${@:3}"
fi
[[ $percent =~ ^[1-9][0-9]{0,3}$ ]] || { echo "${0##*/}: --percent takes a whole number, such as 80" >&2 && exit 2; }

# A limit in bytes saves up a whole second, whatever its burst size. So these count the spec's frames of 512B.
frame=512

# bucket INTERFACE DSCP MBIT KIB: accepts the frames that it has tokens for. The rate is rounded up.
bucket() {
  local bits_a_minute=$(($3 * 600000 * percent))
  local frames_a_minute=$(((bits_a_minute + 8 * frame - 1) / (8 * frame)))
  local burst=$(($4 * 1024 / frame))
  (($3 == 0)) || echo "iifname $1 ip dscp $2 limit rate $frames_a_minute/minute burst $burst packets accept"
}

# service DSCP CIR CBS EIR EBS: in each direction, a frame is green, or else yellow, or else dropped.
service() {
  for interface in r0 r1; do
    bucket "$interface" "$1" "$2" "$3"
    bucket "$interface" "$1" "$4" "$5"
  done
  echo "ip dscp $1 drop"
}

rules="table ip y1564 {
  chain forward {
    type filter hook forward priority filter;
    $(service ef 2 16 0 0)
    $(service af41 10 64 5 32)
    $(service af11 8 64 12 64)
  }
}"

exec "$(dirname "$0")/router.sh" --nft "$rules" "$@"
