#!/usr/bin/env bash
# Runs a command beside a Linux router that learns its routes by BGP, and two neighbours for the tester's taps.
# BIRD 2 plays all three, in private namespaces, and ends with the command.
#
#   specs/labs/bgp.sh trafspec run specs/bgp.traf --lab specs/labs/bgp-linux.toml
#
#   port  tester  router  router's address  tap     neighbour
#   a     t0      r0      198.18.0.1/24
#   b     t1      r1      198.18.1.1/24     peer_b  198.18.1.2 in AS 65001
#   c     t2      r2      198.18.2.1/24     peer_c  198.18.2.2 in AS 65002, with a longer path
#
# A first option `--install CONDITION` makes the router forward only by the routes that meet this condition of BIRD's
# filter language, as in `--install 'gw != 198.18.2.2'`.

# shellcheck source=plumbing.sh
source "$(dirname "$0")/plumbing.sh"
if [[ ${1:-} == --install ]]; then
  export TRAFSPEC_BGP_INSTALL=${2:-}
  shift 2 || lab_usage
fi
for tool in bird birdc setpriv; do
  command -v "$tool" >/dev/null || lab_fail "$tool is missing: install bird2 and util-linux"
done
lab_enter "$@"

device_set net/ipv4/ip_forward 1
for n in 0 1 2; do
  lab_cable "t$n" "r$n" "02:00:00:00:01:0$((n + 1))"
  device ip address add "198.18.$n.1/24" dev "r$n"
  # A veth would carry the router's TCP in segments larger than the MTU, which no cable does.
  device ip link set dev "r$n" gso_max_segs 1
done
# Only a tap may answer for its address, and not the interface beneath it.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore

TRAFSPEC_BGP_FOLDER=$(mktemp -d)
export TRAFSPEC_BGP_FOLDER

cat >"$TRAFSPEC_BGP_FOLDER/router.conf" <<END
router id 198.18.0.1;
protocol device {}
protocol kernel { ipv4 { export where ${TRAFSPEC_BGP_INSTALL:-true}; }; }
template bgp tester { local as 65000; passive; error wait time 1, 1; ipv4 { import all; export none; }; }
protocol bgp b from tester { neighbor 198.18.1.2 as 65001; }
protocol bgp c from tester { neighbor 198.18.2.2 as 65002; }
END

routes() {
  local n
  for ((n = 0; n < 1000; n++)); do echo "route 198.19.$((n / 4)).$((n % 4 * 64))/26 blackhole;"; done
}

# Each neighbour has a table of its own. They wait until bgp-neighbours.sh has given the taps their addresses.
cat >"$TRAFSPEC_BGP_FOLDER/neighbours.conf" <<END
router id 198.18.1.2;
protocol device {}
ipv4 table table_b;
ipv4 table table_c;
protocol static routes_b { ipv4 { table table_b; }; $(routes) }
protocol static routes_c { ipv4 { table table_c; }; $(routes) }
template bgp session { connect delay time 1; connect retry time 1; error wait time 1, 1; }
protocol bgp b from session {
  local 198.18.1.2 as 65001;
  neighbor 198.18.1.1 as 65000;
  ipv4 { table table_b; import none; export all; };
}
protocol bgp c from session {
  router id 198.18.2.2;
  local 198.18.2.2 as 65002;
  neighbor 198.18.2.1 as 65000;
  ipv4 { table table_c; import none; export filter { bgp_path.prepend(65002); accept; }; };
}
END

# The command takes this script's place. When it ends, the kernel signals this shell, which cleans up.
# shellcheck disable=SC2016
setpriv --pdeathsig TERM bash -c '
  cd "$TRAFSPEC_BGP_FOLDER" || exit
  trap "kill \$(jobs -p); wait; rm -r \"\$TRAFSPEC_BGP_FOLDER\"" EXIT
  "$0" bird -f -c router.conf -s router.ctl &
  bird -f -c neighbours.conf -s neighbours.ctl &
  sleep infinity &
  wait' "$LAB_FOLDER/device.sh" >"$TRAFSPEC_BGP_FOLDER/log" 2>&1 &

has_started() {
  local name
  for name in router neighbours; do
    birdc -s "$TRAFSPEC_BGP_FOLDER/$name.ctl" show status >/dev/null 2>&1 || return
  done
}
for ((tries = 0; tries < 100; tries++)); do
  has_started && break
  sleep 0.05
done
has_started || lab_fail "BIRD did not start: $(cat "$TRAFSPEC_BGP_FOLDER/log")"

lab_run
