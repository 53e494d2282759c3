#!/bin/sh
# Runs a command in the device's namespace, from inside an example lab: device.sh nft list ruleset
exec nsenter --net="${TRAFSPEC_DEVICE_NETNS:?run this under a lab script such as router.sh}" -- "$@"
