#!/usr/bin/env bash
# Steers the two BGP neighbours of bgp.sh, as the actions of its lab files.
#
#   bgp-neighbours.sh announce    give the taps their addresses, and wait until both neighbours have announced
#   bgp-neighbours.sh withdraw    withdraw the preferred routes
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
socket=${TRAFSPEC_BGP_FOLDER:?run this under bgp.sh}/neighbours.ctl

has_announced() {
  [[ $(birdc -s "$socket" show protocols all "$1") == *" 1000 exported"* ]]
}

case ${1:-} in
  announce)
    # The taps exist only while trafspec runs, so the lab's script could not do this.
    ip address replace 198.18.1.2/24 dev peer_b
    ip address replace 198.18.2.2/24 dev peer_c
    birdc -s "$socket" enable routes_b
    for ((tries = 0; tries < 400; tries++)); do
      if has_announced b && has_announced c; then exit 0; fi
      sleep 0.05
    done
    echo "the router did not accept both BGP sessions:"
    birdc -s "$socket" show protocols
    exit 1
    ;;
  withdraw) birdc -s "$socket" disable routes_b ;;
  *) echo "usage: $0 announce|withdraw" >&2 && exit 2 ;;
esac
