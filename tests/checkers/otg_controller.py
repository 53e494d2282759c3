"""A stand-in OTG controller on loopback. It sends no frames: its counters follow the clock.

Usage: otg_controller.py [CERTIFICATE KEY]. It prints its port, and ends when its input closes. Every request is held
to snappi's model and logged in calls.log. The device and the faults are read from mock.json at each request.
"""

import ipaddress
import json
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import otg_model
import snappi
from google.protobuf import json_format
from snappi import otg_pb2

MODELS = {"/config": "Config", "/control/state": "ControlState", "/monitor/metrics": "MetricsRequest"}
MODELS["/monitor/states"] = "StatesRequest"
state = {"config": None, "started": None, "stopped": None, "protocols": False, "asked": 0, "polls": 0}
# A gateway's MAC is there when the neighbours are asked for this many times.
RESOLVED_AT = 3


def validate(model, text):
    # The first drops unknown keys in silence, and the second knows no ranges.
    getattr(snappi, model)().deserialize(json.loads(text)).serialize("dict")
    json_format.Parse(text, getattr(otg_pb2, model)())


def mean_size(flow):
    size = flow["size"]
    if size["choice"] == "fixed":
        return size["fixed"]
    if size["choice"] == "increment":
        return (size["increment"]["start"] + size["increment"]["end"]) // 2
    raise ValueError(f"sizes by {size['choice']}")


def frame_rate(flow):
    rate = flow["rate"]
    if rate["choice"] == "pps":
        return int(rate["pps"])
    return rate["percentage"] / 100 * 1e9 / ((mean_size(flow) + 20) * 8)


def is_delivered(flow):
    """A router needs its own MAC in the frame, and an answer from the receiving port for the frame's destination."""
    if flow["tx_rx"]["choice"] == "port":
        return True
    _, (receiver,) = otg_model.ports_of(state["config"], flow)
    answered = {address["address"] for ethernet, address in otg_model.endpoints(state["config"]).values()
                if address and ethernet["connection"]["port_name"] == receiver}
    ip = next(header[header["choice"]] for header in flow["packet"] if header["choice"] in ("ipv4", "ipv6"))
    counter = ip["dst"].get("increment") or {"start": ip["dst"]["value"], "count": 1}
    wanted = {str(ipaddress.ip_address(counter["start"]) + step) for step in range(counter["count"])}
    return state["protocols"] and state["asked"] >= RESOLVED_AT and wanted <= answered


def neighbours(choice, mock):
    state["asked"] += 1
    key, rows = choice.replace("neighbors", "address"), []
    for ethernet, address in otg_model.endpoints(state["config"]).values():
        if address and (":" in address["address"]) == (key == "ipv6_address"):
            rows.append({"ethernet_name": ethernet["name"], key: address["gateway"]})
            if state["protocols"] and state["asked"] >= RESOLVED_AT and not mock.get("silent_gateway"):
                rows[-1]["link_layer_address"] = "02:00:00:00:99:01"
    return {"choice": choice, choice: rows}


def row(flow, mock):
    elapsed = (state["stopped"] or time.monotonic()) - state["started"]
    pps, count = frame_rate(flow), flow["duration"]["fixed_packets"]["packets"] - mock.get("unsent", 0)
    sent = min(count, int(elapsed * pps * mock.get("pace", 1)) + 1)
    received = max(0, int(sent * min(1, mock.get("limit", pps) / pps)) + mock.get("extra", 0)) * is_delivered(flow)
    first_lost, first_delivered = mock.get("outage", (0, 0))
    received -= max(0, min(sent, first_delivered) - first_lost)
    (sender, receivers), size = otg_model.ports_of(state["config"], flow), mean_size(flow)
    metrics = {
        "name": flow["name"],
        "port_tx": sender,
        "port_rx": receivers[0],
        "transmit": "started" if sent < count and not state["stopped"] else "stopped",
        "frames_tx": str(sent),
        "frames_rx": str(received),
        "bytes_rx": str(received * size),
    }
    latency = flow["metrics"].get("latency", {})
    if latency.get("enable") and not mock.get("untimed"):
        # A store-and-forward device on 1Gbps links, which holds a whole frame for 1 to 4us.
        storing = (size + 20) * 8 if latency.get("mode") == "cut_through" else 0
        metrics["latency"] = {"minimum_ns": 1000 + storing, "average_ns": 2000 + storing, "maximum_ns": 4000 + storing}
    return metrics | mock.get("row", {}) | (mock.get("first_row", {}) if state["polls"] == 1 else {})


def port_rows(mock: dict) -> list[dict]:
    """The totals start at `earlier`, and stay above it unless it `clears` them. `unmarked` adds frames of no flow."""
    state["totals_read"] += 1
    earlier = mock.get("earlier", {}) if not (state["started"] and mock.get("clears")) else {"tx": 0, "rx": 0}
    names = [port["name"] for port in state["config"]["ports"]]
    sent = dict.fromkeys(names, earlier.get("tx", 7))
    totals = {name: earlier.get(name, earlier.get("rx", 7)) for name in names}
    if state["started"]:
        for metrics in (row(flow, mock) for flow in state["config"]["flows"]):
            sent[metrics["port_tx"]] += int(metrics["frames_tx"])
            totals[metrics["port_rx"]] += 0 if mock.get("frozen_totals") else int(metrics["frames_rx"])
        totals = {name: total + mock.get("unmarked", {}).get(name, 0) for name, total in totals.items()}
    # `down` names the ports without a link, for each reading in turn.
    down = dict(enumerate(mock.get("down", []), 1)).get(state["totals_read"], "")
    return [
        {"name": name, "link": "down" if name in down else "up", "frames_tx": str(sent[name]), "frames_rx": str(total)}
        for name, total in totals.items()
    ]


def act(call, body, mock):
    if call == "states":
        answer = neighbours(body["choice"], mock)
        validate("StatesResponse", json.dumps(answer))
        return answer
    if call.startswith("protocols"):
        state["protocols"] = call == "protocols-start"
        return {"warnings": []}
    if call == "totals":
        answer = {"choice": "port_metrics", "port_metrics": port_rows(mock)}
        validate("MetricsResponse", json.dumps(answer))
        return answer
    if call == "metrics":
        state["polls"] += 1
        time.sleep(mock.get("slow_poll", 0) if state["polls"] == 1 else 0)
        answer = {"choice": "flow_metrics", "flow_metrics": [row(flow, mock) for flow in state["config"]["flows"]]}
        validate("MetricsResponse", json.dumps(answer))
        return answer
    if call == "config":
        otg_model.check(body)
        state.update(config=body, started=None, stopped=None, protocols=False, asked=0, polls=0, totals_read=0)
        return {"warnings": mock.get("warnings", [])}
    state["started" if call == "start" else "stopped"] = time.monotonic()
    time.sleep(mock.get("slow_start", 0) if call == "start" else 0)
    return {"warnings": []}


def name_of_call(path, body):
    if path == "/monitor/metrics" and body["choice"] == "port":
        return "totals"
    if path != "/control/state":
        return path.split("/")[-1]
    if body["choice"] == "protocol":
        return "protocols-" + body["protocol"]["all"]["state"]
    return body["traffic"]["flow_transmit"]["state"]


def log(line):
    with open("calls.log", "a") as file:
        print(line, file=file)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        mock = json.loads(Path("mock.json").read_text())
        try:
            validate(MODELS[self.path], text)
            body = json.loads(text)
            call = name_of_call(self.path, body)
            log(call)
            status, answer = 200, act(call, body, mock)
        except Exception as error:
            call, status, answer = "malformed", 400, {"code": 400, "kind": "validation", "errors": [repr(error)]}
            log(call)
        if mock.get("hang") == call:
            threading.Event().wait()
        if mock.get("fail") == call:
            status, answer = 500, {"code": 500, "kind": "internal", "errors": ["card on fire"]}
        if mock.get("garble") == call:
            answer = {"flow_metrics": [{"name": flow["name"]} for flow in state["config"]["flows"]]}
        if mock.get("bloat") == call:
            answer = {"warnings": [""] * 2_000_000, "flow_metrics": [{"name": "", "bins": [{}] * 200_000}]}
        self.reply(status, answer)

    def do_GET(self):
        assert self.path == "/capabilities/version"
        self.reply(200, {"api_spec_version": json.loads(Path("mock.json").read_text()).get("model", "1.61.0")})

    def reply(self, status, answer):
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
