"""A stand-in for a TRex server in software mode, which sends and receives real frames on kernel interfaces.

    trex_stand_in.py RPC_PORT INTERFACE,INTERFACE... FAULT

It answers the calls that trafspec makes, over the ZeroMQ library that comes with the TRex client. trex_answers.py holds
it and the real server to the same answers. FAULT is `none`, or a way in which a tester goes wrong:

    slow, fast      it sends at a tenth of the rate, or at ten times the rate
    short           it leaves out each stream's last frame
    rx_drops        it drops every 100th arrival, and counts that in `ierrors`
    capture_drops   it counts every 100th arrival for the port, and does not capture it
    silent:METHOD   it carries out the first such call, and does not answer
    hardware        it has a card's filters, so it cannot count streams in service mode
    filtering       it says that its ports cannot be made promiscuous
"""

import base64
import heapq
import importlib.util
import itertools
import json
import pathlib
import secrets
import select
import socket
import struct
import sys
import time
from collections import Counter
from collections.abc import Iterator

import trex_engine

CLIENT = pathlib.Path(importlib.util.find_spec("lbr_trex_client").origin).parent
sys.path.append(str(CLIENT / "external_libs" / "pyzmq-ctypes"))
import zmq  # noqa: E402

RPC_PORT, INTERFACES, FAULT = int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3]
STARTED = time.monotonic()
SOL_PACKET, PACKET_AUXDATA, SO_RCVBUFFORCE, VLAN_VALID = 263, 8, 33, 16
SEND_MORE = 2
# A latency stream has the last mark, and ends with a stamp.
TIMED, STAMP = 0x3FF, "!B3xId"
OWNED = "release add_stream remove_all_streams start_traffic stop_traffic remove_rx_filters service".split()


def now() -> float:
    return time.monotonic() - STARTED


class Profile:
    def __init__(self) -> None:
        self.streams, self.started, self.schedule, self.next = {}, set(), None, None


class Port:
    def __init__(self, number: int, interface: str) -> None:
        self.number, self.interface, self.profiles = number, interface, {"_": Profile()}
        self.owner, self.handler, self.service, self.filtered = None, None, False, False
        self.attributes = {"promiscuous": {"enabled": False}, "multicast": {"enabled": False}}
        self.counts = dict.fromkeys(["ipackets", "opackets", "ierrors", "oerrors"], 0)
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        try:
            self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
        except PermissionError:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 25)
        self.socket.bind((interface, 3))

    def arrivals(self) -> Iterator[bytes]:
        while select.select([self.socket], [], [], 0)[0]:
            try:
                frame, [(_, _, details)], _, (_, _, direction, _, _) = self.socket.recvmsg(10000, 64)
            except OSError:
                return
            status, _, _, _, _, tci, tpid = struct.unpack("IIIHHHH", details[:20])
            if direction != socket.PACKET_OUTGOING:
                yield frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:] if status & VLAN_VALID else frame

    def profile(self, params: dict) -> Profile:
        name = params.get("profile_id", "_")
        assert name in self.profiles, f"profile_id {name} does not exists"
        return self.profiles[name]


def state(profiles: list[Profile]) -> str:
    return "TX" if any(it.next for it in profiles) else "STREAMS" if any(it.streams for it in profiles) else "IDLE"


def is_control(frame: bytes) -> bool:
    """Stands in for the one filter that trafspec sets: ARP, neighbour discovery, and link-local groups."""
    at = 12
    while frame[at : at + 2] in (b"\x81\x00", b"\x88\xa8"):
        at += 4
    kind, content = frame[at : at + 2], frame[at + 2 :]
    is_discovery = kind == b"\x86\xdd" and content[6:7] == b"\x3a" and content[40:41] in (b"\x87", b"\x88")
    groups = (b"\x01\x80\xc2\x00", b"\x33\x33\x00\x00", b"\x01\x00\x5e\x00\x00", b"\x01\x00\x0c\xcc")
    return kind == b"\x08\x06" or is_discovery or frame.startswith(groups)


class Server:
    """Each method whose name starts with `rpc_` is a call."""

    def __init__(self) -> None:
        self.ports = [Port(number, interface) for number, interface in enumerate(INTERFACES)]
        self.api, self.captures, self.capture_ids = secrets.token_hex(4), {}, itertools.count(1)
        # A group gets the first free counter when it starts, and an arrival's mark names the counter.
        self.groups, self.counters, self.histograms, self.arrived = {}, {}, {}, 0

    def streams(self) -> Iterator[dict]:
        return (stream for port in self.ports for it in port.profiles.values() for stream in it.streams.values())

    def capture(self, port: Port, origin: str, frame: bytes) -> None:
        for capture in self.captures.values():
            if capture["active"] and port.number in capture[origin.lower()] and (not capture["filter"] or is_control(frame)):
                capture["matched"] += 1
                if len(capture["pkts"]) < capture["limit"]:
                    binary, index = base64.b64encode(frame).decode(), capture["matched"]
                    capture["pkts"].append(dict(binary=binary, index=index, origin=origin, port=port.number, ts=now()))

    def send(self, port: Port, frame: bytes) -> None:
        if port.service:
            self.capture(port, "TX", frame)
        try:
            port.socket.send(frame)
            port.counts["opackets"] += 1
        except OSError:
            port.counts["oerrors"] += 1

    def receive(self, port: Port, frame: bytes) -> None:
        self.arrived += 1
        if FAULT == "rx_drops" and self.arrived % 100 == 0:
            port.counts["ierrors"] += 1
            return
        port.counts["ipackets"] += 1
        if (port.service or FAULT != "hardware") and not (FAULT == "capture_drops" and self.arrived % 100 == 0):
            self.capture(port, "RX", frame)
        counter = ((trex_engine.read_mark(frame) or 0) & 0xFFFF) - trex_engine.FIRST_MARK
        group = self.counters.get(counter)
        if counter == TIMED and frame[-16] == 0xAB:
            _, group, left = struct.unpack(STAMP, frame[-16:])
            micros = int((now() - left) * 1e6)
            digits = str(micros if micros >= 10 else 0)
            self.histograms.setdefault(group, Counter())[digits[0].ljust(len(digits), "0")] += micros < 1e6
        if group in self.groups and any(it.started for port in self.ports for it in port.profiles.values()):
            self.groups[group].update({("rp", port.number): 1, ("rb", port.number): len(frame) + 4})

    def work(self) -> None:
        for port in self.ports:
            for profile in port.profiles.values():
                for _ in range(50):
                    if not profile.next or profile.next[0] > now():
                        break
                    _, _, group, frames = profile.next
                    frame = next(frames)
                    self.send(port, frame)
                    if group is not None:
                        self.groups[group].update({("tp", port.number): 1, ("tb", port.number): len(frame) + 4})
                    profile.next = next(profile.schedule, None)
            for frame in port.arrivals():
                self.receive(port, frame)

    def call(self, method: str, params: dict) -> dict:
        if not hasattr(self, "rpc_" + method):
            return {"error": {"code": -32601, "message": f"Method {method} not registered"}}
        try:
            if method not in ("api_sync_v2", "ping", "get_version"):
                assert params["api_h"] == self.api, "API verification failed"
            port = None
            if "port_id" in params:
                assert params["port_id"] < len(self.ports), "invalid port id"
                port = self.ports[params["port_id"]]
            if method in OWNED:
                assert port.owner, "please acquire the port before modifying port state"
                assert params["handler"] == port.handler, "port is not owned by you or your current executing session"
            result = getattr(self, "rpc_" + method)(port, params)
            return {"result": {} if result is None else result}
        except KeyError as key:
            return {"error": {"code": -32602, "message": "Bad parameters", "specific_err": f"field {key} value is null"}}
        except AssertionError as why:
            return {"error": {"code": -32000, "message": "Failed To Execute Method", "specific_err": str(why)}}

    def rpc_api_sync_v2(self, _: None, params: dict) -> dict:
        assert (params["name"], params["major"]) == ("STL", 5) and params["minor"] <= 1, "RPC configuration mismatch"
        return {"api_h": self.api}

    def rpc_ping(self, *_: object) -> dict:
        return {"ts": now()}

    def rpc_get_system_info(self, *_: object) -> dict:
        rx = {"caps": ["flow_stats", "latency", "rx_bytes"], "counters": 127 if FAULT == "hardware" else 1023}
        ports = [dict(index=it.number, is_prom_supported=FAULT != "filtering", is_virtual=True, rx=rx) for it in reversed(self.ports)]
        return {"advanced_per_stream_stats": FAULT != "hardware", "dp_core_count_per_port": 1, "ports": ports}

    def rpc_acquire(self, port: Port, params: dict) -> str:
        owner = (params["user"], params["session_id"])
        if port.owner is None or params["force"]:
            port.owner, port.handler = owner, secrets.token_hex(4)
        assert port.owner[0] == owner[0], f"port is already taken by '{port.owner[0]}'"
        assert port.owner == owner, f"port is already owned by another session of '{owner[0]}'"
        return port.handler

    def rpc_release(self, port: Port, _: dict) -> None:
        port.owner = None

    def rpc_get_port_status(self, port: Port, params: dict) -> dict:
        if params.get("profile_id", "*") not in ["*", *port.profiles]:
            sys.exit("the real server dies when it is asked for the state of a profile that it does not have")
        attributes = {**port.attributes, "link": {"up": True}, "speed": 10.0}
        owner = port.owner[0] if port.owner else ""
        service = {"service": port.service, "service_filtered": port.filtered}
        return {"attr": attributes, "owner": owner, **service, "state": state(port.profiles.values())}

    def rpc_set_port_attr(self, port: Port, params: dict) -> None:
        port.attributes.update(params["attr"])

    def rpc_service(self, port: Port, params: dict) -> None:
        is_captured = any(it["active"] and port.number in it["rx"] + it["tx"] for it in self.captures.values())
        port.filtered = params.get("filtered", False)
        assert not port.filtered or FAULT != "hardware", "TRex must be at --software mode for filtered service!"
        assert params["enabled"] or port.filtered or not is_captured, "unable to disable service mode - an active capture exists"
        port.service = params["enabled"]

    def rpc_add_stream(self, port: Port, params: dict) -> None:
        profile, stream = port.profiles.setdefault(params.get("profile_id", "_"), Profile()), params["stream"]
        assert not profile.next, "command 'add_stream' cannot be executed on current state"
        assert params["stream_id"] not in profile.streams, "stream already exists"
        assert stream["enabled"] and stream["self_start"] and stream["flags"] == 3 and stream.get("core_id", 0) == 0
        assert (stream["action_count"], stream["next_stream_id"], stream["packet"]["meta"]) == (0, -1, "")
        next(trex_engine.frames(stream))
        is_timed = stream["flow_stats"].get("rule_type") == "latency"
        assert not is_timed or "core_id" not in stream, "Core ID pinning is not supported for sequenced streams."
        profile.streams[params["stream_id"]] = stream
        if stream["flow_stats"]["enabled"]:
            self.groups.setdefault(stream["flow_stats"]["stream_id"], Counter())

    def rpc_remove_all_streams(self, port: Port, params: dict) -> None:
        profile = port.profiles.get(params.get("profile_id", "_"), Profile())
        assert not profile.next, "command 'remove_and_delete_all_streams' cannot be executed on current state"
        profile.streams, profile.started = {}, set()
        used = {stream["flow_stats"].get("stream_id") for stream in self.streams()}
        self.groups = {group: counts for group, counts in self.groups.items() if group in used}
        self.counters = {counter: group for counter, group in self.counters.items() if group in used}

    def counter_of(self, group: int) -> int:
        if group not in self.counters.values():
            self.counters[next(n for n in itertools.count() if n not in self.counters)] = group
        return next(counter for counter, known in self.counters.items() if known == group)

    def rpc_start_traffic(self, port: Port, params: dict) -> dict:
        profile, start = port.profile(params), params.get("start_at_ts")
        assert state([profile]) == "STREAMS", "command 'start' cannot be executed on current state"
        assert params["mul"] == {"type": "raw", "op": "abs", "value": 1} and params["duration"] == -1
        assert not start or start >= now() + 0.1, "start_at_ts, if defined, should be at least 100ms from now_sec()"
        start, stretch, lanes = start or now(), {"slow": 10, "fast": 0.1}.get(FAULT, 1), []
        # The real server keeps streams in a hash table, so they do not get their counters in the order of their ids.
        for number, stream in sorted(profile.streams.items(), reverse=RPC_PORT % 4 == 1):
            group = stream["flow_stats"].get("stream_id")
            if group is not None:
                assert FAULT != "hardware" or not any(it.service for it in self.ports), "under service mode"
                profile.started.add(group)
            if stream["flow_stats"].get("rule_type") == "latency":
                self.histograms[group] = Counter()
                frames = trex_engine.frames(stream, TIMED, lambda group=group: struct.pack(STAMP, 0xAB, group, now()))
            else:
                frames = trex_engine.frames(stream, 0 if group is None else self.counter_of(group))
            times = (start + stretch * due for due in trex_engine.times(stream))
            if FAULT == "short":
                times = list(times)[:-1]
            if not stream.get("start_paused"):
                lanes.append(zip(times, itertools.repeat(number), itertools.repeat(group), itertools.repeat(frames)))
        profile.schedule = heapq.merge(*lanes)
        profile.next = next(profile.schedule, None)
        return {"multiplier": 1.0, "ts": now()}

    def rpc_stop_traffic(self, port: Port, params: dict) -> None:
        port.profile(params).next = None

    def rpc_remove_rx_filters(self, port: Port, params: dict) -> None:
        assert state([port.profile(params)]) == "STREAMS", "command 'remove_rx_filters' cannot be executed"
        port.profile(params).started.clear()

    def rpc_get_active_pgids(self, *_: object) -> dict:
        return {"ids": {"flow_stats": sorted(self.groups), "latency": []}}

    def rpc_get_pgid_stats(self, _: None, params: dict) -> dict:
        def counts(group: int) -> dict:
            keys = ("rb", "rp", "tb", "tp")
            return {key: {str(it.number): self.groups[group][key, it.number] for it in self.ports} for key in keys}

        known = [group for group in params["pgids"] if group in self.groups]
        latency = {str(group): {"lat": {"histogram": self.histograms[group]}} for group in known if group in self.histograms}
        return {"flow_stats": {str(group): counts(group) for group in known} or None, "latency": latency}

    def rpc_get_port_stats(self, port: Port, _: dict) -> dict:
        return port.counts

    def rpc_get_global_stats(self, *_: object) -> dict:
        return {"m_total_queue_drop": 0}

    def rpc_push_pkts(self, port: Port, params: dict) -> dict:
        for frame in params["pkts"]:
            assert not frame["use_port_src_mac"] and not frame["use_port_dst_mac"]
            self.send(port, base64.b64decode(frame["binary"]))
        return {"sent": len(params["pkts"])}

    def rpc_capture(self, _: None, params: dict) -> dict | list | None:
        command = params["command"]
        if command == "start":
            assert params["mode"] == "fixed" and len(self.captures) < 10
            settings, number = {key: params[key] for key in ("tx", "rx", "limit", "filter")}, next(self.capture_ids)
            self.captures[number] = {**settings, "active": True, "matched": 0, "pkts": []}
            return {"capture_id": number}
        if command == "status":
            return [{"id": number, "matched": capture["matched"]} for number, capture in self.captures.items()]
        assert params["capture_id"] in self.captures, "capture ID not found"
        capture = self.captures[params["capture_id"]]
        if command == "fetch":
            taken, capture["pkts"] = capture["pkts"][: params["pkt_limit"]], capture["pkts"][params["pkt_limit"] :]
            return {"pkts": taken, "pending": len(capture["pkts"])}
        if command == "stop":
            capture["active"] = False
            return {"pkt_count": len(capture["pkts"])}
        del self.captures[params["capture_id"]]
        return None


def main() -> None:
    server, unanswered = Server(), FAULT.removeprefix("silent:")
    # A ROUTER socket talks to clients as TRex's REP socket does, and can also leave a call unanswered.
    rpc = zmq.Context().socket(zmq.ROUTER)
    rpc.setsockopt(zmq.RCVTIMEO, 1)
    rpc.bind(f"tcp://127.0.0.1:{RPC_PORT}")
    while True:
        server.work()
        try:
            client = rpc.recv()
        except zmq.Again:
            continue
        assert rpc.recv() == b""
        text = rpc.recv()
        assert len(text) <= 999_999
        request = json.loads(text)
        reply = {"jsonrpc": "2.0", "id": request["id"], **server.call(request["method"], request["params"])}
        if request["method"] == unanswered:
            unanswered = None
            continue
        rpc.send(client, SEND_MORE)
        rpc.send(b"", SEND_MORE)
        rpc.send(json.dumps(reply).encode())


main()
