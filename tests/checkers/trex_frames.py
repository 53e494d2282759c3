"""Loads the profiles in each folder with the TRex client library, and runs the JSON that it would send to a server.

Prints a line of JSON for each folder. Arguments after `--` are tunables.
"""

import json
import pathlib
import sys

import lbr_trex_client  # noqa: F401 (puts the library on the path)
from trex_engine import frames, times
from trex_stl_lib.api import STLProfile

# The source MAC is the template's, and so is the destination unless it is a gateway's.
KEEPS_MACS, KEEPS_SOURCE = 3, 1


def load(path: pathlib.Path, tunables: list[str]) -> list[dict]:
    # The library imports a profile by the text before the first dot, so it must be no module's name.
    name = path.name.split(".")[0]
    assert name == path.stem and name not in sys.modules and name not in sys.stdlib_module_names
    streams = STLProfile.load(str(path), tunables=tunables).to_json()
    del sys.modules[name]
    text = path.read_text()
    has_large_burst = any(stream["mode"].get("pkts_per_burst", 0) >= 1000 for stream in streams)
    assert not has_large_burst or len(streams) == 1 or "start --force" in text
    for stream in streams:
        assert stream["core_id"] >= 0 and stream["self_start"]
        assert stream["flags"] == KEEPS_MACS or (stream["flags"] == KEEPS_SOURCE and "start_traffic.py" in text)
    return streams


def main() -> None:
    split = sys.argv.index("--")
    for folder in sys.argv[1:split]:
        sent, streams = [], []
        for path in sorted(pathlib.Path(folder).glob("*.py")):
            if path.name == "start_traffic.py":
                compile(path.read_bytes(), path, "exec")
                continue
            for stream in load(path, sys.argv[split + 1 :]):
                streams.append({key: stream[key] for key in ("name", "core_id", "flow_stats", "flags")})
                sent += [(path.stem, time, list(frame)) for time, frame in zip(times(stream), frames(stream))]
        print(json.dumps({"sent": sent, "streams": streams}))


main()
