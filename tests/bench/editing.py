"""How long an editor waits for a completion in a long spec."""

import json
import subprocess
import time
from statistics import median
from typing import IO, Any

from rows import Outcome, Row
from tools import Setup, Unmeasured

LINES = 2000
MOST_MILLISECONDS = 50
ASKS_PER_RUN = 5
PORTS = "port a { speed = 10Gbps }\nport b { speed = 10Gbps }\n"
UNIT = """# Customer {n} has a VLAN of its own.
let frame{n}(class) = eth() / vlan(id = {n}) / ipv4(src = inc(198.18.0.1, count = 50), dscp = class) / udp(dst = 5000)
stream s{n} {{
  from   = a
  to     = b
  packet = frame{n}(af11)
  size   = 128B
  rate   = 1%
}}

test t{n} {{
  send s{n} for 1s
  expect s{n}.lost == 0
  expect s{n}.latency.p99 < 100us and s{n}.jitter.max < 10us
}}

"""
# Each is typed in the middle of the spec, with the cursor at the bar, and must offer the word.
CASES = {
    "a port": ("stream typed {\n  from = |\n}\n", "b"),
    "a code point": ("let typed = ipv4(dscp = |\n", "ef"),
    "a result": ("test typed {\n  send s1 for 1s\n  expect s1.|\n}\n", "lost"),
    "any name": ("let typed = |\n", "frame100"),
}


def send(server: IO[bytes], message: dict[str, Any]) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.flush()


def response(server: IO[bytes]) -> Any:
    """Passes over notifications."""
    while header := server.readline():
        server.readline()
        message = json.loads(server.read(int(header.split()[1])))
        if "id" in message:
            return message.get("result")
    raise Unmeasured("the language server ended")


class Completion:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        units = [UNIT.format(n=n + 1) for n in range(LINES // UNIT.count("\n"))]
        above, below = PORTS + "".join(units[: len(units) // 2]), "".join(units[len(units) // 2 :])
        document = {"uri": (setup.scratch / "long.traf").as_uri(), "version": 0}
        waits: dict[str, list[float]] = {name: [] for name in CASES}
        with subprocess.Popen([setup.trafspec, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdin and server.stdout
            send(server.stdin, {"id": 0, "method": "initialize", "params": {"capabilities": {}}})
            response(server.stdout)
            send(server.stdin, {"method": "textDocument/didOpen", "params": {"textDocument": {**document, "text": ""}}})
            for _ in range(runs * ASKS_PER_RUN):
                for name, (marked, word) in CASES.items():
                    before, after = (above + marked + below).split("|")
                    position = {"line": before.count("\n"), "character": len(before.rsplit("\n", 1)[1])}
                    change = {"textDocument": document, "contentChanges": [{"text": before + after}]}
                    start = time.perf_counter()
                    send(server.stdin, {"method": "textDocument/didChange", "params": change})
                    asked = {"textDocument": document, "position": position}
                    send(server.stdin, {"id": 1, "method": "textDocument/completion", "params": asked})
                    items = response(server.stdout) or []
                    waits[name].append((time.perf_counter() - start) * 1000)
                    if word not in (item["label"] for item in items):
                        raise Unmeasured(f"the completion of {name} lacks `{word}`")
        slowest, name = max((median(times), name) for name, times in waits.items())
        return Outcome(
            f"{slowest:.0f} ms ({name})",
            "",
            f"{slowest:.0f} ms in a spec of {LINES:,} lines",
            f"{MOST_MILLISECONDS} ms",
            slowest < MOST_MILLISECONDS,
        )


ROWS: dict[str, Row] = {"completion": Completion()}
