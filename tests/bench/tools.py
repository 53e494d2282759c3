"""One measurement of one program. Nothing here touches a network interface."""

import json
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SPEC = HERE / "udp64.traf"
HERO = HERE.parent.parent / "specs/hero.traf"
HERO_FRAMES = 10_000_000
PCAP_HEADER, PCAP_RECORD = 24, 16 + 60
NULL_DEVICE = "net_null0,no-rx=1"
EAL = ["--no-pci", "--no-huge", "-m", "512", "--no-shconf", "--no-telemetry"]
OFFERED_PPS = 200_000_000
# How long after its planned end a late sender goes on.
GRACE_SECONDS = 0.001
EXIT_INVALID, EXIT_TIMED_OUT = 3, 124

Command = Sequence[str | Path]


class Unmeasured(Exception):
    """A program failed, or did not do the work that it was timed for."""


@dataclass(frozen=True)
class Setup:
    trafspec: Path
    scratch: Path
    cpu: int
    spare_cpu: int
    frames: int
    seconds: int


def run(command: Command, *exit_codes: int) -> tuple[str, float]:
    """Returns what the command printed, and the seconds that it took. `exit_codes` replace 0 as success."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    except (OSError, subprocess.TimeoutExpired) as cause:
        raise Unmeasured(str(cause)) from cause
    if done.returncode not in (exit_codes or (0,)):
        raise Unmeasured(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout, time.perf_counter() - start


def write_capture(setup: Setup, command: Command, capture: Path, frames: int) -> float:
    """Frames a second, from the program's start to its exit."""
    _, seconds = run(["taskset", "-c", str(setup.cpu), *command])
    size = capture.stat().st_size
    capture.unlink()
    if size != PCAP_HEADER + frames * PCAP_RECORD:
        raise Unmeasured(f"{capture} had {size} bytes, which is not {frames} frames")
    return frames / seconds


def export(setup: Setup, frames: int, wrapper: Command = ()) -> float:
    command: Command = [setup.trafspec, "export", SPEC, "--set", f"frames={frames}", "--to", "pcap", "--force"]
    return write_capture(setup, [*wrapper, *command, "-o", setup.scratch], setup.scratch / "bench/a.pcap", frames)


def trafspec_export(setup: Setup) -> float:
    return export(setup, setup.frames)


def trafgen_export(setup: Setup) -> float:
    capture = setup.scratch / "trafgen.pcap"
    # Left to itself, trafgen retunes the host's socket buffers and interrupts.
    options = ["--cpus", "1", "--no-sock-mem", "--notouch-irq", "--no-cpu-stats", "--num", str(setup.frames)]
    command: Command = ["trafgen", "--in", HERE / "udp64.trafgen", "--out", capture, *options]
    return write_capture(setup, command, capture, setup.frames)


def export_memory(setup: Setup, frames: int) -> float:
    """Peak resident MiB. GNU time measures it, because a child of Python starts with Python's own peak."""
    report = setup.scratch / "memory"
    export(setup, frames, ["/usr/bin/time", "--format=%M", "--output", report])
    return int(report.read_text()) / 1024


def plan_hero(setup: Setup) -> tuple[float, str]:
    """The seconds that planning takes at full scale, and the port from which the first flow's clients send."""
    printed, seconds = run(["taskset", "-c", str(setup.cpu), setup.trafspec, "plan", HERO, "--test", "hero", "--json"])
    traffic = json.loads(printed)["tests"][0]["trials"][0]["traffic"].values()
    return seconds, str(next(sent["from"] for sent in traffic if "conversations" in sent))


def hero_source(port: str) -> Command:
    return [HERO, "--test", "hero", "--port", port]


def plain_source(size: int) -> Command:
    return [SPEC, "--set", f"size={size}B", "--set", "rate=10Mpps", "--set", f"frames={HERO_FRAMES}"]


def stream_capture(setup: Setup, source: Command, sink: str) -> tuple[str, float, float]:
    """Exports the first frames into a shell redirection. Returns what that printed, the seconds and the peak MiB."""
    report = setup.scratch / "memory"
    wrapper: Command = ["taskset", "-c", str(setup.cpu), "/usr/bin/time", "--format=%M", "--output", report]
    options = ["--to", "pcap", "--limit", str(HERO_FRAMES), "--force", "-o", "-"]
    shell = ["bash", "-o", "pipefail", "-c", f'"$@" {sink}', "bash"]
    printed, seconds = run([*shell, *wrapper, setup.trafspec, "export", *source, *options])
    return printed, seconds, int(report.read_text()) / 1024


def mean_size(setup: Setup, source: Command) -> int:
    """Of the first frames, with their FCS."""
    printed, _, _ = stream_capture(setup, source, "| wc -c")
    size = round((int(printed) - PCAP_HEADER) / HERO_FRAMES) - PCAP_RECORD + 64
    if size < 64:
        raise Unmeasured(f"{printed.strip()} bytes cannot hold {HERO_FRAMES} frames")
    return size


def time_capture(setup: Setup, source: Command, stored: bool) -> tuple[float, float]:
    """Frames a second and peak MiB, into a file on tmpfs or into nothing."""
    capture = setup.scratch / "hero.pcap"
    _, seconds, peak = stream_capture(setup, source, f"> {shlex.quote(str(capture))}" if stored else "> /dev/null")
    capture.unlink(missing_ok=True)
    return HERO_FRAMES / seconds, peak


def simulate(setup: Setup, frames: int) -> tuple[float, float]:
    """Frames a second from the program's start to its exit, and its peak resident MiB."""
    report, results, each = setup.scratch / "memory", setup.scratch / "results.json", max(frames // 3, 1)
    wrapper: Command = ["taskset", "-c", str(setup.cpu), "/usr/bin/time", "--format=%M", "--output", report]
    options: Command = ["--set", f"frames={each}", "--json", results, "--force"]
    _, seconds = run([*wrapper, setup.trafspec, "run", HERE / "classes.traf", *options])
    traffic = json.loads(results.read_text())["tests"][0]["trials"][0]["traffic"]
    sent = sum(int(traffic[name]["sent"]) for name in ("gold", "silver", "bronze"))
    if sent != 3 * each:
        raise Unmeasured(f"the simulator sent {sent} frames, not {3 * each}")
    return sent / seconds, int(report.read_text()) / 1024


def trafspec_transmit(setup: Setup) -> float:
    """Asks for more than a core can send, and counts the frames that the device took before the sender had to stop."""
    lab, results = setup.scratch / "lab.toml", setup.scratch / "results.json"
    lab.write_text(
        f'[ports.a]\ndriver = "dpdk"\ndevice = "{NULL_DEVICE}"\n'
        f"[dpdk]\ncores = [{setup.cpu}]\neal = {json.dumps(EAL)}\n"
        f'[tolerance]\nrate = "0%"\nlateness = "{GRACE_SECONDS}s"\n'
    )
    results.unlink(missing_ok=True)
    load = ["--set", f"rate={OFFERED_PPS}pps", "--set", f"frames={OFFERED_PPS * setup.seconds}"]
    printed, took = run([setup.trafspec, "run", SPEC, "--lab", lab, "--json", results, *load], EXIT_INVALID)
    trials = json.loads(results.read_text())["tests"][0]["trials"] if results.exists() else []
    if not trials or took < setup.seconds:
        raise Unmeasured(f"the trial did not run to its end:\n{printed}")
    return int(trials[0]["traffic"]["udp64"]["sent"]) / (setup.seconds + GRACE_SECONDS)


def testpmd_transmit(setup: Setup) -> float:
    """testpmd's own count over its own clock, for its last full period."""
    cpus = ["-l", f"{setup.spare_cpu},{setup.cpu}", "--main-lcore", str(setup.spare_cpu)]
    work = ["--forward-mode=txonly", "--txonly-multi-flow", "--txpkts=60", "--total-num-mbufs=8192"]
    testpmd = ["dpdk-testpmd", *cpus, *EAL, "--vdev", NULL_DEVICE, "--", *work, f"--stats-period={setup.seconds}"]
    # It takes a moment to start, and may report a second late.
    printed, _ = run(["timeout", "--signal=INT", "--kill-after=10", str(setup.seconds + 2), *testpmd], EXIT_TIMED_OUT)
    rates = re.findall(r"Tx-pps:\s*([1-9]\d*)", printed)
    if not rates:
        raise Unmeasured(f"testpmd reported no rate:\n{printed}")
    return float(rates[-1])
