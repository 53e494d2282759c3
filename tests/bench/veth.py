"""One measurement on the veth pair, in the namespace that veth.sh makes."""

from pathlib import Path
from typing import Any

from dpdk import OFFERED_PPS, RETURNING, harmed
from tools import EXIT_INVALID, HERE, SPEC, TRAFGEN, Command, Setup, Unmeasured, number, run, run_trial

VETH = HERE / "veth.sh"
HEARD: Command = [VETH, "--listen", "/dev/null"]
# The `xdp` driver receives through AF_XDP only from a far end without these offloads.
NO_OFFLOADS: Command = [VETH, "--no-offloads"]
# With the most lateness that a lab allows, a sender that is asked for too much still sends every frame.
LAB = """
ports.a = {{ driver = "{driver}", interface = "t0" }}
ports.b = {{ driver = "{driver}", interface = "t1" }}
tolerance.lateness = "60s"
"""


def send(
    setup: Setup, spec: Path, values: dict[str, str], frames: int, pps: int, wrapper: Command, driver: str = "linux"
) -> tuple[dict[str, Any], float]:
    """The trial, and the rate that it achieved."""
    # A receiver that cannot keep up makes the trial invalid, and that is a result.
    trial, took = run_trial(setup, spec, LAB.format(driver=driver), values, wrapper, [0, EXIT_INVALID])
    if trial["all"]["sent"] != frames:
        raise Unmeasured(f"{spec.name} did not send its {frames} frames: {trial['tester']['faults']}")
    # No frame left later than this after its time, the last included.
    seconds = frames / pps + trial["tester"]["max_lateness"] / 1e9
    if seconds > took:
        raise Unmeasured(f"{spec.name} reports {seconds}s of sending in a run of {took}s")
    return trial, frames / seconds


def send_only(setup: Setup, frames: int, pps: int, wrapper: Command, driver: str = "linux") -> float:
    return send(setup, SPEC, {"frames": str(frames), "rate": f"{pps}pps"}, frames, pps, wrapper, driver)[1]


def send_and_receive(setup: Setup, frames: int, driver: str, wrapper: Command) -> tuple[float, int]:
    """The rate flat out, and how many frames were not received intact."""
    spec = setup.scratch / "crossing.traf"
    spec.write_text(RETURNING.read_text().replace("to     = a", "to     = b") + "port b { speed = 400Gbps }\n")
    trial, rate = send(setup, spec, {"frames": str(frames)}, frames, OFFERED_PPS, wrapper, driver)
    return rate, harmed(trial)


def trafgen(frames: int, wrapper: Command) -> float:
    """By its own count and clock."""
    printed, _ = run([*wrapper, *TRAFGEN, "--out", "t0", "--num", str(frames)])
    if number(r"(\d+) packets outgoing", printed) != frames:
        raise Unmeasured(f"trafgen did not send every frame:\n{printed}")
    return frames / (number(r"(\d+) sec,", printed) + number(r"(\d+) usec", printed) / 1e6)


def tcpreplay(capture: Path, frames: int, loops: int, pace: str, wrapper: Command) -> float:
    """By its own count and clock, which leave out loading the file."""
    options = [pace, "--preload-pcap", "--no-flow-stats", f"--loop={loops}", "--intf1=t0"]
    printed, _ = run([*wrapper, "tcpreplay", *options, capture])
    if number(r"Successful packets:\s*(\d+)", printed) != frames * loops:
        raise Unmeasured(f"tcpreplay did not send every frame:\n{printed}")
    return number(r"([\d.]+) pps", printed)
