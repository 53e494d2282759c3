"""One measurement of one program. Nothing here touches a network interface."""

import json
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SPEC = HERE / "udp64.traf"
HERO = HERE.parent.parent / "specs/hero.traf"
HERO_FRAMES = 10_000_000
PCAP_HEADER, PCAP_RECORD = 24, 16 + 60
EXIT_FAILED, EXIT_INVALID = 1, 3
# Left to itself, trafgen retunes the host's socket buffers and interrupts.
TRAFGEN = ["trafgen", "--in", str(HERE / "udp64.trafgen"), "--cpus", "1", "--no-sock-mem", "--notouch-irq"]

Command = Sequence[str | Path]


class Unmeasured(Exception):
    """A program failed, or did not do the work that it was timed for."""


@dataclass(frozen=True)
class Setup:
    trafspec: Path
    analyser: Path | None
    scratch: Path
    cpu: int
    spare_cpu: int
    frames: int
    seconds: int
    soak_frames: int
    endurance_seconds: int


def run(command: Command, *exit_codes: int, limit: float = 600) -> tuple[str, float]:
    """Returns what the command printed, and the seconds that it took. `exit_codes` replace 0 as success."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=limit)
    except (OSError, subprocess.TimeoutExpired) as cause:
        raise Unmeasured(str(cause)) from cause
    if done.returncode not in (exit_codes or (0,)):
        raise Unmeasured(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - start


def number(pattern: str, printed: str) -> float:
    if not (found := re.search(pattern, printed)):
        raise Unmeasured(f"nothing matches `{pattern}` in:\n{printed}")
    return float(found[1])


def run_trial(
    setup: Setup,
    spec: Path,
    lab_text: str,
    values: dict[str, str],
    wrapper: Command = (),
    exit_codes: Sequence[int] = (0,),
    limit: float = 600,
    test: str = "bench",
) -> tuple[dict[str, Any], float]:
    """The results of a test's one trial on a lab, and the seconds from the program's start to its exit."""
    lab, results = setup.scratch / "lab.toml", setup.scratch / "results.json"
    lab.write_text(lab_text)
    results.unlink(missing_ok=True)
    options: Command = ["--lab", lab, "--test", test, "--json", results]
    sets = [f"--set={name}={value}" for name, value in values.items()]
    printed, took = run([*wrapper, setup.trafspec, "run", spec, *options, *sets], *exit_codes, limit=limit)
    trials = json.loads(results.read_text())["tests"][0]["trials"] if results.exists() else []
    if not trials:
        raise Unmeasured(f"the trial of {spec.name} did not run:\n{printed}")
    return trials[0], took


def capture_bytes(frames: int) -> int:
    return PCAP_HEADER + frames * PCAP_RECORD


def zeros(file: Path, frames: int) -> Command:
    """Writes as many bytes as a capture of these frames has."""
    return ["dd", "if=/dev/zero", f"of={file}", "bs=128K", "iflag=count_bytes", f"count={capture_bytes(frames)}"]


def write_capture(setup: Setup, command: Command, capture: Path, frames: int) -> float:
    """Frames a second, from the program's start to its exit."""
    # A virtual machine hands idle memory back to its host, and whoever touches it next pays several times over.
    # So each program is given memory that was in use a moment ago, on its own CPU.
    pinned, warm = ["taskset", "-c", str(setup.cpu)], setup.scratch / "warm"
    run([*pinned, *zeros(warm, frames)])
    warm.unlink()
    _, seconds = run([*pinned, *command])
    size = capture.stat().st_size
    capture.unlink()
    if size != capture_bytes(frames):
        raise Unmeasured(f"{capture} had {size} bytes, which is not {frames} frames")
    return frames / seconds


def export(setup: Setup, frames: int, wrapper: Command = ()) -> float:
    command: Command = [setup.trafspec, "export", SPEC, "--set", f"frames={frames}", "--to", "pcap", "--force"]
    return write_capture(setup, [*wrapper, *command, "-o", setup.scratch], setup.scratch / "bench/a.pcap", frames)


def trafspec_export(setup: Setup, cpus: int) -> float:
    return export(setup, setup.frames, ["taskset", "-c", f"{setup.cpu},{setup.spare_cpu}"] if cpus == 2 else [])


def trafgen_export(setup: Setup) -> float:
    capture = setup.scratch / "trafgen.pcap"
    command: Command = [*TRAFGEN, "--out", capture, "--no-cpu-stats", "--num", str(setup.frames)]
    return write_capture(setup, command, capture, setup.frames)


def dd_export(setup: Setup) -> float:
    file = setup.scratch / "zeros"
    return write_capture(setup, zeros(file, setup.frames), file, setup.frames)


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
