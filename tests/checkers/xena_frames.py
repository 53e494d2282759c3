"""Parses the .xpc files in each folder with xoa-driver, makes the checks that it omits, and works out what they send.

Prints a line of JSON for each folder. The payload is left where the test payload would be.
"""

import collections
import json
import pathlib
import shlex
import sys

from xoa_driver.functions.cli import CLIConverter

BYTE_TIME = 8e-9  # The tests' ports run at 1Gbps.
SEGMENTS = dict(ETHERNET=14, VLAN=4, MPLS=4, ARP=28, IP=20, IPV6=40, UDP=8, UDPCHECK=8, TCPCHECK=20)
SEGMENTS.update(VXLAN=8, GENEVE=8, GRE_NOCHECK=4)


def read(path):
    """The values of each command, by its indices: () for the port."""
    settings = collections.defaultdict(dict)
    lines = path.read_text("ascii").splitlines()
    assert lines[0] == ";XENAPORT"
    for line in (line for line in lines if not line.startswith(";")):
        CLIConverter.convert_each_command(line).as_request(module_num=0, port_num=0)
        name, *values = shlex.split(line)
        indices = tuple(json.loads(values.pop(0))) if name.startswith("PS_") and name != "PS_INDICES" else ()
        assert not indices or str(indices[0]) in settings[()]["PS_INDICES"]
        assert name not in settings[indices] and (len(values) == 1 or not name.endswith("COMMENT"))
        settings[indices][name] = values
    return settings


def modifiers(settings, number, header):
    for command, width in (("PS_MODIFIER", 2), ("PS_MODIFIEREXT", 4)):
        for index in range(int(settings[number,].get(command + "COUNT", [0])[0])):
            position, mask, action, repetition = settings[number, index][command]
            low, step, high = map(int, settings[number, index][command + "RANGE"])
            position, mask, repetition = int(position), int(mask, 16) >> 32 - 8 * width, int(repetition)
            unit = mask & -mask
            assert 0 <= low <= high <= mask // unit and (high - low) % step == 0 and position + width <= len(header)
            assert width == 2 or (repetition == 1 and position >= 1)
            values = range(low * unit, high * unit + 1, step * unit)
            yield position, width, mask, repetition, {"INC": values, "DEC": values[::-1]}[action]


def compute(frame, segments):
    """Fills in lengths, which run to the end of the frame, and then checksums from the inside out."""
    def word(at, value):
        frame[at : at + 2] = value.to_bytes(2, "big")

    def seal(at, start, end, pseudo=b""):
        word(at, 0)
        covered = pseudo + frame[start:end] + bytes((end - start) % 2)
        word(at, -int.from_bytes(covered, "big") % 0xFFFF or (0xFFFF if pseudo[-3:-2] == b"\x11" else 0))

    for index, (name, at) in reversed(list(enumerate(segments))):
        rest = len(frame) - at
        if name == "IP":
            word(at + 2, rest)
            seal(at + 10, at, at + 20)
        elif name == "IPV6":
            word(at + 4, rest - 40)
        elif name.startswith("UDP"):
            word(at + 4, rest)
        if name in ("UDPCHECK", "TCPCHECK"):
            addresses = frame[at - {"IP": 8, "IPV6": 32}[segments[index - 1][0]] : at]
            protocol, field = (17, 6) if name == "UDPCHECK" else (6, 16)
            seal(at + field, at, len(frame), bytes(addresses) + bytes([0, protocol]) + rest.to_bytes(2, "big"))


def frames(settings, number):
    port, stream = settings[()], settings[number,]
    header = bytes.fromhex(stream["PS_PACKETHEADER"][0][2:])
    segments, at = [], 0
    for name in stream["PS_HEADERPROTOCOL"]:
        segments.append((name, at))
        at += SEGMENTS.get(name) or -int(name)
    assert at == len(header) <= int(port["P_MAXHEADERLENGTH"][0])
    kind, least, most = stream["PS_PACKETLENGTH"]
    sizes = {"FIXED": [int(least)], "INCREMENTING": range(int(least), int(most) + 1)}[kind]
    test_payload = 0 if stream["PS_TPLDID"] == ["-1"] else {"NORMAL": 20, "MICRO": 6}[port["P_TPLDMODE"][0]]
    assert sizes[0] >= max(64, len(header) + test_payload + 4)
    kind, pattern = stream["PS_PAYLOAD"]
    pattern = bytes.fromhex(pattern[2:])
    assert kind == "PATTERN" and len(pattern) <= 18
    changes = list(modifiers(settings, number, header))
    for n in range(int(stream["PS_PACKETLIMIT"][0])):
        size = sizes[n % len(sizes)]
        frame = bytearray(header + pattern * size)[: size - 4]
        for at, width, mask, repetition, values in changes:
            kept = int.from_bytes(frame[at : at + width], "big") & ~mask
            frame[at : at + width] = (kept | values[n // repetition % len(values)]).to_bytes(width, "big")
        compute(frame, segments)
        yield frame


def slot(stream, size):
    if "PS_RATEPPS" in stream:
        return 1 / int(stream["PS_RATEPPS"][0])
    if "PS_RATEL2BPS" in stream:
        return size * 8 / int(stream["PS_RATEL2BPS"][0])
    assert int(stream["PS_RATEFRACTION"][0]) <= 1e6
    return (size + 20) * BYTE_TIME * 1e6 / int(stream["PS_RATEFRACTION"][0])


def send(settings):
    port = settings[()]
    assert 0 <= int(port["P_TXDELAY"][0]) <= 31250
    start = turn = int(port["P_TXDELAY"][0]) * 64e-6
    for number in map(int, port["PS_INDICES"]):
        stream, built = settings[number,], list(frames(settings, number))
        burst = max(1, int(stream["PS_BURST"][0]))
        if port["P_TXMODE"] == ["BURST"]:
            period, size = int(port["P_TXBURSTPERIOD"][0]) * 1e-6, len(built[0]) + 4
            inner, after = map(int, stream["PS_BURSTGAP"])
            assert min(inner, after) >= 20
            for n, frame in enumerate(built):
                yield turn + n // burst * period + n % burst * (size + inner) * BYTE_TIME, frame
            turn += (burst * (size + inner) - inner + after) * BYTE_TIME
            assert turn - start <= period + BYTE_TIME
            continue
        due = start
        for n, frame in enumerate(built):
            if n % burst == 0:
                now = due
            yield now, frame
            now, due = now + (len(frame) + 24) * BYTE_TIME, due + slot(stream, len(frame) + 4)


def main():
    for folder in sys.argv[1:]:
        ports = {path.stem: read(path) for path in sorted(pathlib.Path(folder).glob("*.xpc"))}
        assert len({settings[()]["P_TPLDMODE"][0] for settings in ports.values()}) == 1
        ids = [it["PS_TPLDID"][0] for port in ports.values() for it in port.values() if it.get("PS_TPLDID", ["-1"]) != ["-1"]]
        assert len(ids) == len(set(ids))
        print(json.dumps({"sent": [(name, time, list(frame)) for name in ports for time, frame in send(ports[name])]}))


if __name__ == "__main__":
    main()
