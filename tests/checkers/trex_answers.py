"""Holds the TRex server on 127.0.0.1:4501 to the answers that TRex v3.08 gives, and on which trafspec relies.

It passes on the real server and on the stand-in. Ports 0 and 1 must be cabled to the router of specs/labs.

    trex_answers.py              checks the answers
    trex_answers.py show PORT    prints the port's owner, state and service mode, and the server's captures
    trex_answers.py take PORT    acquires the port as the user `colleague`
"""

import base64
import importlib.util
import json
import pathlib
import sys
import time
from collections.abc import Callable

CLIENT = pathlib.Path(importlib.util.find_spec("lbr_trex_client").origin).parent
sys.path.append(str(CLIENT / "external_libs" / "pyzmq-ctypes"))
import zmq  # noqa: E402

rpc = zmq.Context().socket(zmq.REQ)
rpc.setsockopt(zmq.RCVTIMEO, 20_000)
rpc.setsockopt(zmq.LINGER, 0)
rpc.connect("tcp://127.0.0.1:4501")
session = {}

ARP = bytes.fromhex("ffffffffffff 020000000001 0806 0001080006040001 020000000001 c6120002 000000000000 c6120001")
UDP = bytes.fromhex("020000000101 020000000001 0800 4500002e fe000000 4011 ef97 c6120002 c6120102 00070007001a0000")
# This one goes to the address from which ARP asked, so the router sends it back to port 0.
ROUTED_BACK = bytes.fromhex("020000000101 020000000001 0800 4500002e 00000000 4011 ee95 c6120003 c6120002 00070007001a0000").ljust(60, b"\0")
START = {"mul": {"type": "raw", "op": "abs", "value": 1}, "duration": -1, "force": True}


def ask(method: str, **params: object) -> dict:
    rpc.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {**session, **params}}).encode())
    return json.loads(rpc.recv())


def call(method: str, **params: object) -> object:
    reply = ask(method, **params)
    assert "result" in reply, (method, reply)
    return reply["result"]


def refuses(words: str, method: str, code: int = -32000, **params: object) -> None:
    error = ask(method, **params)["error"]
    assert error["code"] == code and words in error.get("specific_err", error["message"]), (method, error)


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stream(frames: int, group: int | None, frame: bytes = UDP, **more: object) -> dict:
    statistics = {"enabled": False} if group is None else {"enabled": True, "stream_id": group, "rule_type": "stats"}
    mode = {"type": "single_burst", "total_pkts": frames, "rate": {"type": "pps", "value": 1000}}
    packet = {"binary": base64.b64encode(frame).decode(), "meta": ""}
    fixed = dict(enabled=True, self_start=True, flags=3, action_count=0, next_stream_id=-1, isg=0)
    return dict(fixed, mode=mode, packet=packet, vm={"instructions": []}, flow_stats=statistics, **more)


def check_ownership() -> dict:
    info = call("get_system_info")
    assert info["advanced_per_stream_stats"] is True and info["dp_core_count_per_port"] == 1
    first = next(port for port in info["ports"] if port["index"] == 0)
    assert first["is_prom_supported"] and first["is_virtual"] and first["rx"]["counters"] == 1023
    assert {"flow_stats", "rx_bytes"} <= set(first["rx"]["caps"])
    refuses("please acquire", "service", port_id=0, handler="", enabled=True)
    handler = call("acquire", port_id=0, user="one", session_id=1, force=False)
    assert call("acquire", port_id=0, user="one", session_id=1, force=False) == handler
    refuses("another session", "acquire", port_id=0, user="one", session_id=2, force=False)
    refuses("taken by 'one'", "acquire", port_id=0, user="two", session_id=1, force=False)
    refuses("invalid port id", "acquire", port_id=9, user="one", session_id=1, force=False)
    refuses("not owned by you", "service", port_id=0, handler="other", enabled=True)
    port = {"port_id": 0, "handler": handler}
    call("set_port_attr", attr={"promiscuous": {"enabled": True}}, **port)
    call("service", enabled=True, **port)
    status = call("get_port_status", port_id=0, block=False)
    assert (status["owner"], status["state"], status["service"]) == ("one", "IDLE", True)
    attributes = status["attr"]
    assert attributes["link"]["up"] and attributes["promiscuous"]["enabled"] and not attributes["multicast"]["enabled"]
    return port


def check_traffic(port: dict) -> None:
    capture = call("capture", command="start", tx=[0], rx=[0], limit=100, mode="fixed", filter="")["capture_id"]
    captured = []

    def frames(origin: str, kind: bytes) -> list[bytes]:
        captured.extend(call("capture", command="fetch", capture_id=capture, pkt_limit=50)["pkts"])
        found = [base64.b64decode(it["binary"]) for it in captured if (it["origin"], it["port"]) == (origin, 0)]
        return [frame for frame in found if frame[12:14] == kind]

    pushed = {"binary": base64.b64encode(ARP.ljust(60, b"\0")).decode(), "use_port_src_mac": False, "use_port_dst_mac": False}
    assert call("push_pkts", pkts=[pushed], **port)["sent"] == 1
    until(lambda: frames("RX", b"\x08\x06") and frames("TX", b"\x08\x06"))
    refuses("active capture", "service", enabled=False, **port)
    call("service", enabled=False, filtered=True, mask=1, **port)
    assert call("get_port_status", port_id=0, block=False)["service_filtered"]
    call("service", enabled=True, **port)

    ours, counters = dict(port, profile_id="ours"), dict(port, profile_id="counters")
    refuses("does not exists", "stop_traffic", **ours)
    call("remove_all_streams", **ours)
    refuses("Bad packet size", "add_stream", stream_id=1, stream=stream(1, None, UDP.ljust(9239, b"\0")), **ours)
    refuses("Failed determining l3", "add_stream", stream_id=1, stream=stream(1, 7, ARP), **ours)
    # A paused stream sends nothing, and its group takes the first free counter.
    for number, group in enumerate([70, 71]):
        call("add_stream", stream_id=number, stream=stream(1, group, start_paused=True), **counters)
        call("start_traffic", **START, **counters)
        call("stop_traffic", **counters)
    call("add_stream", stream_id=1, stream=stream(2, 71, core_id=0), **ours)
    call("add_stream", stream_id=2, stream=stream(1, None, core_id=0), **ours)
    refuses("at least 100ms", "start_traffic", start_at_ts=call("ping")["ts"] + 0.01, **START, **ours)
    call("start_traffic", start_at_ts=call("ping")["ts"] + 1, **START, **ours)
    refuses("cannot be executed", "remove_all_streams", **ours)
    until(lambda: len(frames("TX", b"\x08\x00")) == 3 and call("get_port_status", port_id=0, block=False)["state"] == "STREAMS")
    marks = sorted(frame[15:16] + frame[18:20] for frame in frames("TX", b"\x08\x00"))
    assert marks == [b"\x00\xee\x00", b"\x01\xfc\x01", b"\x01\xfc\x01"], marks
    assert [it["index"] for it in captured] == list(range(1, len(captured) + 1))
    counts = call("get_pgid_stats", pgids=[70, 71, 72])["flow_stats"]
    assert sorted(counts) == ["70", "71"] and [counts["70"]["tp"]["0"], counts["71"]["tp"]["0"]] == [0, 2]
    assert (counts["71"]["tb"]["0"], counts["71"]["rp"]["1"], counts["71"]["rb"]["1"]) == (128, 0, 0)
    totals = call("get_port_stats", port_id=0)
    assert (totals["opackets"], totals["oerrors"], totals["ierrors"]) == (4, 0, 0) and totals["ipackets"] >= 1
    assert call("get_global_stats")["m_total_queue_drop"] == 0
    assert sorted(call("get_active_pgids")["ids"]["flow_stats"]) == [70, 71]

    call("capture", command="stop", capture_id=capture)
    frames("RX", b"")
    assert [(it["id"], it["matched"]) for it in call("capture", command="status")] == [(capture, len(captured))]
    call("capture", command="remove", capture_id=capture)
    refuses("not found", "capture", command="fetch", capture_id=capture, pkt_limit=1)
    for profile in (ours, counters):
        call("stop_traffic", **profile)
        call("remove_all_streams", **profile)
    assert call("get_active_pgids")["ids"] == {"flow_stats": [], "latency": []}
    assert call("get_pgid_stats", pgids=[70])["flow_stats"] is None
    check_latency(ours)
    call("service", enabled=False, **port)
    call("release", **port)
    assert call("get_port_status", port_id=0, block=False)["owner"] == ""


def check_latency(profile: dict) -> None:
    timed = stream(20, 80, ROUTED_BACK)
    timed["flow_stats"]["rule_type"] = "latency"
    refuses("Core ID pinning", "add_stream", stream_id=1, stream=dict(timed, core_id=0), **profile)
    call("add_stream", stream_id=1, stream=timed, **profile)
    call("start_traffic", **START, **profile)

    def histogram() -> dict:
        return call("get_pgid_stats", pgids=[80])["latency"]["80"]["lat"].get("histogram") or {}

    until(lambda: sum(histogram().values()) == 20)
    assert all(len(start.rstrip("0")) <= 1 for start in histogram())
    assert call("get_pgid_stats", pgids=[80])["flow_stats"]["80"]["rp"]["0"] == 20
    call("stop_traffic", **profile)
    call("remove_all_streams", **profile)


def main() -> None:
    refuses("mismatch", "api_sync_v2", name="ASTF", major=5, minor=1)
    refuses("api_h", "get_system_info", code=-32602)
    session.update(call("api_sync_v2", name="STL", major=5, minor=1))
    refuses("not registered", "nothing", code=-32601)
    if sys.argv[1:2] == ["show"]:
        status = call("get_port_status", port_id=int(sys.argv[2]), block=False)
        captures = len(call("capture", command="status") or [])
        service = status["service"] or status["service_filtered"]
        print(f"owner '{status['owner']}', {status['state']}, service {service}, {captures} captures")
    elif sys.argv[1:2] == ["take"]:
        call("acquire", port_id=int(sys.argv[2]), user="colleague", session_id=1, force=True)
    else:
        check_traffic(check_ownership())
        print("every answer is as expected")


main()
