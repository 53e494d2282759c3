"""Builds frames with Scapy, and compares each with the one in a capture, byte for byte.

    scapy_headers.py CAPTURE

Standard input is a JSON list of Scapy expressions, one for each stream, in which `n` is the frame's index. A stream's
frames come from the MAC 02:00:00:01:00:00 plus its number, and have zeros as their payload.
"""

import json
import struct
import sys
from collections import Counter

from scapy.contrib import gtp, mpls
from scapy.fields import ByteField, ShortField
from scapy.layers import inet, inet6, l2, ppp, vxlan
from scapy.packet import Packet, Raw
from scapy.utils import RawPcapReader, checksum


class Shim(Packet):
    """A header of the user's own, with a computed length at an odd offset, and a computed checksum."""

    fields_desc = [ByteField("kind", 0), ShortField("total", 0), ByteField("id", 0), ShortField("sum", 0)]

    def post_build(self, header: bytes, payload: bytes) -> bytes:
        whole = header[:1] + struct.pack("!H", len(header + payload)) + header[3:] + payload
        return whole[:4] + struct.pack("!H", checksum(whole)) + whole[6:]


def main() -> None:
    expressions = json.load(sys.stdin)
    names = {"Shim": Shim, "Raw": Raw}
    for module in (l2, inet, inet6, ppp, vxlan, gtp, mpls):
        names.update(vars(module))
    seen: Counter[int] = Counter()
    for frame, _ in RawPcapReader(sys.argv[1]):
        stream = frame[11]
        macs = {"dst": frame[:6].hex(":"), "src": frame[6:12].hex(":")}
        headers = eval(expressions[stream], {**names, "n": seen[stream], "macs": macs})
        built = bytes(headers / Raw(bytes(len(frame) - len(headers))))
        if built != frame:
            sys.exit(f"frame {seen[stream]} of {expressions[stream]}\nours  {frame.hex()}\nScapy {built.hex()}")
        seen[stream] += 1
    print(f"{seen.total()} frames of {len(seen)} streams agree")


if __name__ == "__main__":
    main()
