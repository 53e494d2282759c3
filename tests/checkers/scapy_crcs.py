"""Holds each RoCEv2 ICRC and SCTP CRC in a capture to the one that Scapy computes."""

import sys

import scapy.layers.vxlan  # noqa: F401 (importing it teaches Scapy the tunnel)
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.sctp import SCTP
from scapy.packet import Packet
from scapy.utils import rdpcap


def is_right(header: Packet, field: str) -> bool:
    """Builds the header's IP packet again without the field, which makes Scapy compute it."""
    ip = header.underlayer
    while not isinstance(ip, (IP, IPv6)):
        ip = ip.underlayer
    sent = bytes(ip)[: ip.len if isinstance(ip, IP) else 40 + ip.plen]
    again = type(ip)(sent)
    delattr(again[type(header)], field)
    return bytes(again) == sent


frames = rdpcap(sys.argv[1])
icrcs = [is_right(frame[BTH], "icrc") for frame in frames if BTH in frame]
crcs = [is_right(frame[SCTP], "chksum") for frame in frames if SCTP in frame]
print(f"{sum(icrcs)} ICRCs and {sum(crcs)} SCTP CRCs are right, of {len(icrcs)} and {len(crcs)}")
sys.exit(0 if all(icrcs + crcs) else 1)
