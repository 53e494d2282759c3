"""A stand-in OTG controller on loopback. It sends no frames: its counters follow the clock.

Usage: otg_controller.py [CERTIFICATE KEY]. It prints its port, and ends when its input closes. Every request is held
to snappi's model and logged in calls.log. The device and the faults are read from mock.json at each request.
"""

import json
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import snappi
from google.protobuf import json_format
from snappi import otg_pb2

MODELS = {"/config": "Config", "/control/state": "ControlState", "/monitor/metrics": "MetricsRequest"}
state = {"config": None, "started": None, "stopped": None}


def validate(model, text):
    # The first drops unknown keys in silence, and the second knows no ranges.
    getattr(snappi, model)().deserialize(text).serialize()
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


def row(flow, mock):
    elapsed = (state["stopped"] or time.monotonic()) - state["started"]
    pps, count = frame_rate(flow), flow["duration"]["fixed_packets"]["packets"] - mock.get("unsent", 0)
    sent = min(count, int(elapsed * pps * mock.get("pace", 1)) + 1)
    received = max(0, int(sent * min(1, mock.get("limit", pps) / pps)) + mock.get("extra", 0))
    port, size = flow["tx_rx"]["port"], mean_size(flow)
    metrics = {
        "name": flow["name"],
        "port_tx": port["tx_name"],
        "port_rx": port["rx_names"][0],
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
    return metrics


def act(call, body, mock):
    if call == "metrics":
        answer = {"choice": "flow_metrics", "flow_metrics": [row(flow, mock) for flow in state["config"]["flows"]]}
        validate("MetricsResponse", json.dumps(answer))
        return answer
    if call == "config":
        state.update(config=body, started=None, stopped=None)
        return {"warnings": mock.get("warnings", [])}
    state["started" if call == "start" else "stopped"] = time.monotonic()
    return {"warnings": []}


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
            is_control = self.path == "/control/state"
            call = body["traffic"]["flow_transmit"]["state"] if is_control else self.path.split("/")[-1]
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
