"""Loads the profiles in each folder with the TRex client library, and runs the JSON that it would send to a server.

Prints a line of JSON for each folder. Arguments after `--` are tunables.
"""

import base64
import json
import pathlib
import shutil
import sys
import tempfile

import lbr_trex_client  # noqa: F401 (puts the library on the path)
from trex_stl_lib.api import STLProfile


def complement(data):
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return 0xFFFF - total if total else 0


def get(frame, at, size):
    assert at + size <= len(frame)
    return int.from_bytes(frame[at : at + size], "big")


def put(frame, at, size, value):
    assert at + size <= min(len(frame), 512)
    frame[at : at + size] = (value % 256**size).to_bytes(size, "big")


def mend_ipv4(frame, at):
    assert frame[at] == 0x45
    put(frame, at + 10, 2, 0)
    put(frame, at + 10, 2, complement(bytes(frame[at : at + 20])))


def offload(frame, ip, start, kind):
    number, field = {11: (17, 6), 13: (6, 16)}[kind]
    if frame[ip] >> 4 == 4:
        mend_ipv4(frame, ip)
        addresses, end = frame[ip + 12 : ip + 20], ip + get(frame, ip + 2, 2)
    else:
        addresses, end = frame[ip + 8 : ip + 40], ip + 40 + get(frame, ip + 4, 2)
    put(frame, start + field, 2, 0)
    value = complement(bytes(addresses + bytes([0, number]) + (end - start).to_bytes(2, "big") + frame[start:end]))
    put(frame, start + field, 2, value or (0xFFFF if number == 17 else 0))


class Variable:
    """Starts one turn before its first value, as in the server, so that it wraps in the first frame."""

    def __init__(self, rule):
        assert not rule["split_to_cores"]
        self.size, self.turn, self.values = rule["size"], -1, rule.get("value_list")
        if not self.values:
            low, high, step = rule["min_value"], rule["max_value"], rule["step"]
            assert (high - low + 1) % step == 0
            self.values = {"inc": range(low, high + 1, step), "dec": range(high, low - 1, -step)}[rule["op"]]
            assert self.values[0] == rule["init_value"]

    def advance(self):
        self.turn = (self.turn + 1) % len(self.values)
        self.value = self.values[self.turn]
        return self.turn == 0


def frames(stream):
    program = stream["vm"]["instructions"]
    variables = {rule["name"]: Variable(rule) for rule in program if rule["type"] == "flow_var"}
    assert sum(variable.size for variable in variables.values()) <= 64
    while True:
        frame, held, late = bytearray(base64.b64decode(stream["packet"]["binary"])), None, []
        for rule in program:
            kind, variable = rule["type"], variables.get(rule.get("name"))
            if kind == "flow_var":
                wrapped = rule["name"] != held and variable.advance()
                held = None if wrapped else rule.get("next_var")
            elif kind == "write_flow_var":
                assert rule["is_big_endian"]
                put(frame, rule["pkt_offset"], variable.size, variable.value + rule["add_value"])
            elif kind == "write_mask_flow_var":
                assert rule["is_big_endian"] and variable.size <= 4
                at, size, mask = rule["pkt_offset"], rule["pkt_cast_size"], rule["mask"]
                value = (variable.value + rule["add_value"]) << rule["shift"]
                put(frame, at, size, get(frame, at, size) & ~mask | value & mask)
            elif kind == "trim_pkt_size":
                assert variable.size == 2 and 60 <= variable.value <= len(frame)
                del frame[variable.value :]
            elif kind == "fix_checksum_ipv4":
                mend_ipv4(frame, rule["pkt_offset"])
            else:
                assert kind == "fix_checksum_hw" and not late
                late.append((rule["l2_len"], rule["l2_len"] + rule["l3_len"], rule["l4_type"]))
        for job in late:
            offload(frame, *job)
        yield frame


def times(stream):
    mode = stream["mode"]
    assert mode["rate"]["type"] == "pps"
    spacing, now = 1 / mode["rate"]["value"], stream["isg"] / 1e6
    if mode["type"] == "single_burst":
        return [now + n * spacing for n in range(mode["total_pkts"])]
    period = (mode["pkts_per_burst"] - 1) * spacing + mode["ibg"] / 1e6
    return [now + b * period + n * spacing for b in range(mode["count"]) for n in range(mode["pkts_per_burst"])]


def main():
    split = sys.argv.index("--")
    with tempfile.TemporaryDirectory() as copies:
        for number, folder in enumerate(sys.argv[1:split]):
            sent, streams = [], []
            for path in sorted(pathlib.Path(folder).glob("*.py")):
                # The library imports a profile by its name, and would find an earlier one.
                copy = pathlib.Path(tempfile.mkdtemp(dir=copies), f"profile{number}_{len(streams)}.py")
                shutil.copy(path, copy)
                for stream in STLProfile.load(str(copy), tunables=sys.argv[split + 1 :]).to_json():
                    assert stream["flags"] == 3 and stream["core_id"] >= 0 and stream["self_start"]
                    streams.append({key: stream[key] for key in ("name", "core_id", "flow_stats")})
                    sent += [(path.stem, time, list(frame)) for time, frame in zip(times(stream), frames(stream))]
            print(json.dumps({"sent": sent, "streams": streams}))


main()
