# Shared by the example labs, which source it. A lab is two private network namespaces, the tester's and the
# device's, joined by veth pairs. Nothing in them can reach the host's network, and both vanish with the command.
#
#   lab_enter "$@"     start again inside the namespaces, and read the options
#   lab_cable T D MAC  join the tester's interface T to the device's interface D
#   device COMMAND...  run a command in the device's namespace
#   lab_run            apply --nft and --device, run the user's command, and exit with its status
#
# shellcheck shell=bash

set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
LAB_FOLDER=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# Exit status 3 is trafspec's for a lab that failed.
lab_fail() {
  echo "${0##*/}: $*" >&2
  exit 3
}

lab_usage() {
  cat >&2 <<USAGE
usage: $0 [--mtu BYTES] [--nft RULES]... [--device SHELL_COMMAND]... [--] COMMAND [ARGUMENT]...
  --mtu     the MTU of every link (default 1500)
  --nft     nftables rules to load into the device
  --device  a shell command to run in the device's namespace first
COMMAND runs beside the device, and can reach into it with $LAB_FOLDER/device.sh.
USAGE
  exit 2
}

device() {
  "$LAB_FOLDER/device.sh" "$@"
}

# Sets a kernel parameter of the current namespace; the key is a path under /proc/sys.
LAB_SET='echo "$1" > "/proc/sys/$0"'
device_set() {
  device sh -c "$LAB_SET" "$1" "$2"
}

lab_enter() {
  # Each stage replaces this process, so the process id tells a stage of this run from an inherited variable.
  case ${TRAFSPEC_LAB_STAGE:-} in
    "device-$$")
      # An open descriptor keeps each namespace alive, with no process to clean up afterwards.
      exec 9</proc/self/ns/net
      TRAFSPEC_LAB_STAGE=tester-$$ exec unshare --net "$BASH" "$0" "$@"
      ;;
    "tester-$$")
      exec 8</proc/self/ns/net
      export TRAFSPEC_DEVICE_NETNS=/proc/$$/fd/9
      ;;
    *)
      local tool private=(--net)
      for tool in ip unshare nsenter; do
        command -v "$tool" >/dev/null || lab_fail "$tool is missing: install iproute2 and util-linux"
      done
      unshare "${private[@]}" true 2>/dev/null || private+=(--user --map-root-user)
      unshare "${private[@]}" true || lab_fail "cannot make a namespace: allow user namespaces, or run as root"
      TRAFSPEC_LAB_STAGE=device-$$ exec unshare "${private[@]}" "$BASH" "$0" "$@"
      ;;
  esac

  LAB_MTU=1500 LAB_RULES=() LAB_SETUP=() LAB_CABLES=()
  while (($#)); do
    case $1 in
      --mtu) LAB_MTU=${2:-} ;;
      --nft) LAB_RULES+=("${2:-}") ;;
      --device) LAB_SETUP+=("${2:-}") ;;
      --) shift && break ;;
      -*) lab_usage ;;
      *) break ;;
    esac
    shift 2 || lab_usage
  done
  (($#)) || lab_usage
  LAB_COMMAND=("$@")

  trap 'lab_fail "cannot build the lab"' ERR
  set -E
  # The tester's own kernel stays silent, and the device's addresses work at once.
  sh -c "$LAB_SET" net/ipv6/conf/default/disable_ipv6 1
  device_set net/ipv6/conf/default/accept_dad 0
  device ip link set lo up
}

lab_cable() {
  ip link add name "$1" mtu "$LAB_MTU" type veth \
    peer name "$2" address "$3" mtu "$LAB_MTU" netns "$TRAFSPEC_DEVICE_NETNS"
  ip link set dev "$1" up
  device ip link set dev "$2" up
  LAB_CABLES+=("$1" "$2")
}

lab_is_up() {
  [[ $(ip -brief link show dev "$1") == *" UP "* && $(device ip -brief link show dev "$2") == *" UP "* ]]
}

lab_run() {
  local item cable tries
  # The kernel takes up to a second to notice a new link, and drops frames until it has.
  for ((cable = 0; cable < ${#LAB_CABLES[@]}; cable += 2)); do
    for ((tries = 0; tries < 100; tries++)); do
      lab_is_up "${LAB_CABLES[@]:cable:2}" && continue 2
      sleep 0.05
    done
    lab_fail "${LAB_CABLES[cable]} did not come up"
  done
  for item in "${LAB_RULES[@]}"; do device nft -f - <<<"$item"; done
  for item in "${LAB_SETUP[@]}"; do device sh -ec "$item"; done
  exec "${LAB_COMMAND[@]}"
}
