"""Runs a command beside TRex servers: the installed TRex that $TRAFSPEC_TREX names, or else the stand-in.

    trex_servers.py [--stand-in] [--fault NAME] INTERFACE,INTERFACE... [INTERFACE,...]... -- COMMAND...

Each list of interfaces is one server. The first answers on 127.0.0.1:4501, the next on 4503, and so on. TRex listens
on every address, so this refuses to run outside a lab of specs/labs, whose namespaces reach no network.
"""

import argparse
import json
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

LIFETIME_SECONDS = 170
START_SECONDS = 90


def real_server(install: pathlib.Path, interfaces: list[str], rpc_port: int, folder: pathlib.Path) -> list[str]:
    # The deep ring keeps a stall of this machine from becoming a drop in the tester.
    devices = [f"--vdev=net_af_packet{n},iface={name},framecnt=8192" for n, name in enumerate(interfaces)]
    devices += ["dummy"] * (len(devices) % 2)
    macs = [{"src_mac": f"02:00:00:00:fe:{n:02x}", "dest_mac": "02:00:00:00:fe:ff"} for n in range(len(devices))]
    cores = sorted(os.sched_getaffinity(0))
    config = {
        "version": 2,
        "interfaces": devices,
        "port_info": macs,
        "low_end": True,
        "low_end_core": cores[rpc_port // 2 % len(cores)],
        "zmq_pub_port": rpc_port - 1,
        "zmq_rpc_port": rpc_port,
        "prefix": f"trafspec{os.getpid()}_{rpc_port}",
        "ext_dpdk_opt": ["--no-shconf", "--no-telemetry"],
    }
    path = folder / f"{rpc_port}.yaml"
    path.write_text("- " + "\n  ".join(f"{key}: {json.dumps(value)}" for key, value in config.items()) + "\n")
    libraries = f"LD_LIBRARY_PATH={install}/so:{install}/so/{os.uname().machine}"
    flags = ["-i", "--software", "--no-key", "--iom", "0", "--no-watchdog", "--no-scapy-server", "--cfg", str(path)]
    return ["env", libraries, f"RUNTIME_DIRECTORY={folder}", str(install / "_t-rex-64"), *flags]


def wait_for(server: subprocess.Popen, rpc_port: int, log: pathlib.Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", rpc_port)) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"the TRex server did not start:\n{log.read_text()}")


def stop(server: subprocess.Popen) -> None:
    server.terminate()
    server.wait()


def main() -> int:
    split = sys.argv.index("--")
    parser = argparse.ArgumentParser()
    parser.add_argument("--stand-in", action="store_true")
    parser.add_argument("--fault", help="a way for the stand-in to misbehave; implies --stand-in")
    parser.add_argument("servers", nargs="+")
    options = parser.parse_args(sys.argv[1:split])
    if "TRAFSPEC_DEVICE_NETNS" not in os.environ:
        sys.exit("run this inside a lab of specs/labs")
    install = None if options.stand_in or options.fault else os.environ.get("TRAFSPEC_TREX")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder, started = pathlib.Path(name), []
        for number, interfaces in enumerate(options.servers):
            rpc_port, log = 4501 + 2 * number, folder / f"{number}.log"
            if install:
                command = real_server(pathlib.Path(install).resolve(), interfaces.split(","), rpc_port, folder)
            else:
                stand_in = pathlib.Path(__file__).with_name("trex_stand_in.py")
                command = [sys.executable, str(stand_in), str(rpc_port), interfaces, options.fault or "none"]
            bounded = ["timeout", "--kill-after=2", str(LIFETIME_SECONDS), *command]
            output = running.enter_context(log.open("w"))
            server = subprocess.Popen(bounded, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            running.callback(stop, server)
            started.append((server, rpc_port, log))
        for server in started:
            wait_for(*server)
        status = subprocess.run(sys.argv[split + 1 :]).returncode
        for server, _, log in started:
            if server.poll() is not None:
                sys.exit(f"the TRex server died:\n{log.read_text()}")
        return status


sys.exit(main())
