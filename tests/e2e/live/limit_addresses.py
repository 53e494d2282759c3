"""Sets `fdb_max_learned` of a Linux bridge, which the iproute2 of Debian 12 cannot: limit_addresses.py BRIDGE COUNT."""

import os
import socket
import struct
import sys

RTM_NEWLINK = 16
REQUEST_WITH_ACK = 5
IFLA_LINKINFO = 18
IFLA_INFO_KIND = 1
IFLA_INFO_DATA = 2
IFLA_BR_FDB_MAX_LEARNED = 49


def attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def limit_addresses(bridge: str, count: int) -> None:
    limit = attribute(IFLA_BR_FDB_MAX_LEARNED, struct.pack("I", count))
    details = attribute(IFLA_INFO_KIND, b"bridge\0") + attribute(IFLA_INFO_DATA, limit)
    body = struct.pack("BHiII", 0, 0, socket.if_nametoindex(bridge), 0, 0) + attribute(IFLA_LINKINFO, details)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.send(struct.pack("IHHII", 16 + len(body), RTM_NEWLINK, REQUEST_WITH_ACK, 1, 0) + body)
        (error,) = struct.unpack_from("i", netlink.recv(4096), 16)
    if error:
        sys.exit(os.strerror(-error))


limit_addresses(sys.argv[1], int(sys.argv[2]))
