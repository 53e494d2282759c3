"""What a TRex server does with the JSON of one stream: what it refuses, and the frames and times that it sends.

A refusal is an AssertionError. The rules are those of TRex v3.08.
"""

import base64
import json
from collections.abc import Callable, Iterator

FIRST_MARK = 0xFC00


def complement(data: bytes) -> int:
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return 0xFFFF - total if total else 0


def get(frame: bytes, at: int, size: int) -> int:
    assert at + size <= len(frame)
    return int.from_bytes(frame[at : at + size], "big")


def put(frame: bytearray, at: int, size: int, value: int) -> None:
    assert at + size <= min(len(frame), 512), "the field engine reaches 512 bytes"
    frame[at : at + size] = (value % 256**size).to_bytes(size, "big")


def mend_ipv4(frame: bytearray, at: int) -> None:
    assert frame[at] >> 4 == 4
    put(frame, at + 10, 2, 0)
    put(frame, at + 10, 2, complement(bytes(frame[at : at + 4 * (frame[at] & 15)])))


def offload(frame: bytearray, ip: int, start: int, kind: int) -> None:
    """What the card does, after the whole program has run."""
    number, field = {11: (17, 6), 13: (6, 16)}[kind]
    if frame[ip] >> 4 == 4:
        assert frame[ip + 9] == number and start == ip + 4 * (frame[ip] & 15)
        assert get(frame, ip + 10, 2) == 0, "a card that computes the IPv4 checksum needs a 0 there"
        mend_ipv4(frame, ip)
        addresses, end = frame[ip + 12 : ip + 20], ip + get(frame, ip + 2, 2)
    else:
        addresses, end = frame[ip + 8 : ip + 40], ip + 40 + get(frame, ip + 4, 2)
    put(frame, start + field, 2, 0)
    value = complement(bytes(addresses + bytes([0, number]) + (end - start).to_bytes(2, "big") + frame[start:end]))
    put(frame, start + field, 2, value or (0xFFFF if number == 17 else 0))


def find_ip(frame: bytes) -> tuple[int, int] | None:
    """The start and version of the IP header, if only VLAN tags come before it."""
    at = 14
    while frame[at - 2 : at] in (b"\x81\x00", b"\x88\xa8"):
        at += 4
    version, size = {b"\x08\x00": (4, 20), b"\x86\xdd": (6, 40)}.get(bytes(frame[at - 2 : at]), (0, 0))
    return (at, version) if version and len(frame) >= at + size else None


def read_mark(frame: bytes) -> int | None:
    if not (found := find_ip(frame)):
        return None
    at, version = found
    return get(frame, at + 4, 2) if version == 4 else get(frame, at, 4) & 0xFFFFF


def write_mark(frame: bytearray, mark: int, ecn: int) -> None:
    at, version = find_ip(frame)
    if version == 6:
        return put(frame, at, 4, get(frame, at, 4) & ~0xFFFFF | ecn << 20 | mark)
    # The checksum is updated, so a wrong one stays wrong.
    before = get(frame, at, 2) + get(frame, at + 4, 2)
    frame[at + 1] |= ecn
    put(frame, at + 4, 2, mark)
    put(frame, at + 10, 2, (get(frame, at + 10, 2) + before - get(frame, at, 2) - mark) % 0xFFFF)


def template(stream: dict, counter: int) -> bytearray:
    frame = bytearray(base64.b64decode(stream["packet"]["binary"]))
    assert 14 <= len(frame) <= 9238, f"Bad packet size provided: {len(frame)}"
    frame = frame.ljust(60, b"\0")
    mark = read_mark(frame)
    if stream["flow_stats"]["enabled"]:
        assert mark is not None, "Failed determining l3 proto for packet"
        write_mark(frame, FIRST_MARK + counter, 1)
    elif mark is not None and mark >= FIRST_MARK:
        write_mark(frame, mark & 0xEFFF, 0)
    return frame


def draws(seed: int) -> Iterator[int]:
    while True:
        seed = (214013 * seed + 2531011) % 2**32
        yield seed >> 16 & 0x7FFF


class Variable:
    """Starts one turn before its first value, as in the server, so that it wraps in the first frame."""

    def __init__(self, rule: dict, random: Iterator[int] | None) -> None:
        assert not rule["split_to_cores"] and rule["size"] in (1, 2, 4, 8) and rule["step"] > 0
        self.size, self.turn, self.values = rule["size"], -1, rule.get("value_list")
        self.random = random if rule["op"] == "random" else None
        if self.values:
            assert len(self.values) <= 65535 and rule["step"] == 1 and max(self.values) < 256**self.size
            return
        low, high, step = rule["min_value"], rule["max_value"], rule["step"]
        assert (high - low + 1) % step == 0 and low <= high and max(high, step) < 256**self.size
        self.values = range(high, low - 1, -step) if rule["op"] == "dec" else range(low, high + 1, step)
        assert self.values[0] == rule["init_value"]
        if rule["op"] == "random":
            assert random, "without `random_seed`, the clock seeds the draws"
            assert len(self.values) <= 2048, "a draw has 15 bits, so a wide range is drawn unevenly or in part"

    def advance(self) -> bool:
        self.turn = (next(self.random) if self.random else self.turn + 1) % len(self.values)
        self.value = self.values[self.turn]
        return self.turn == 0


def frames(stream: dict, counter: int = 0, stamp: Callable[[], bytes] | None = None) -> Iterator[bytearray]:
    """`counter` is the server's for a stream with statistics, and `stamp` gives the last 16 bytes of a latency stream."""
    assert len(json.dumps(stream)) < 999_700, "a request has at most 999,999 bytes"
    program, first = stream["vm"]["instructions"], template(stream, counter)
    random = draws(stream["random_seed"]) if stream.get("random_seed") else None
    rules = [rule for rule in program if rule["type"] == "flow_var"]
    variables = {rule["name"]: Variable(rule, random) for rule in rules}
    assert len(variables) == len(rules)
    assert sum(it.size for it in variables.values()) + 4 * any(it.random for it in variables.values()) <= 64
    for rule, following in zip(program, program[1:] + [{}]):
        assert not rule.get("next_var") or (following["type"], following["name"]) == ("flow_var", rule["next_var"])
    while True:
        frame, held, late = bytearray(first), None, []
        for rule in program:
            kind, variable = rule["type"], variables.get(rule.get("name"))
            if kind == "flow_var":
                wrapped = rule["name"] != held and variable.advance()
                held = None if wrapped else rule.get("next_var")
            elif kind == "write_flow_var":
                assert rule["is_big_endian"]
                put(frame, rule["pkt_offset"], variable.size, variable.value + rule["add_value"])
            elif kind == "write_mask_flow_var":
                assert rule["is_big_endian"] and variable.size <= 4 and rule["pkt_cast_size"] in (1, 2, 4)
                at, size, mask = rule["pkt_offset"], rule["pkt_cast_size"], rule["mask"]
                value = (variable.value + rule["add_value"]) << rule["shift"]
                put(frame, at, size, get(frame, at, size) & ~mask | value & mask)
            elif kind == "trim_pkt_size":
                assert variable.size == 2 and 60 <= variable.value <= len(frame)
                del frame[variable.value :]
            elif kind == "fix_checksum_ipv4":
                mend_ipv4(frame, rule["pkt_offset"])
            else:
                assert kind == "fix_checksum_hw" and not late and rule["l2_len"] < 128
                if frame[rule["l2_len"]] >> 4 == 4:
                    put(frame, rule["l2_len"] + 10, 2, 0)
                late.append((rule["l2_len"], rule["l2_len"] + rule["l3_len"], rule["l4_type"]))
        if stamp:
            frame[-16:] = stamp()
        for job in late:
            offload(frame, *job)
        yield frame


def times(stream: dict) -> Iterator[float]:
    """In seconds from the start. The gap between bursts runs from the start of a burst's last frame."""
    mode = stream["mode"]
    assert mode["rate"]["type"] == "pps" and stream["isg"] >= 0
    spacing, start = 1 / mode["rate"]["value"], stream["isg"] / 1e6
    if mode["type"] == "single_burst":
        mode = {"pkts_per_burst": mode["total_pkts"], "count": 1, "ibg": 0}
    length, bursts = mode["pkts_per_burst"], mode["count"]
    assert 0 < length < 2**32 and 0 < bursts < 2**32 and mode["ibg"] >= 0
    period = (length - 1) * spacing + mode["ibg"] / 1e6
    return (start + burst * period + n * spacing for burst in range(bursts) for n in range(length))
