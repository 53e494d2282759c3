"""The rows for replaying and verifying captures. Frames are sent only in the namespace that veth.sh makes."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dpdk
import veth
from rows import Outcome, Row, mpps, ratio, take_turns
from sending import SideBySide, TwoCores
from tools import HERE, Command, Setup, Unmeasured, number, run
from veth import HEARD, VETH

RECORDED = HERE / "recorded.traf"
# Small enough to be preloaded.
LOOPED_FRAMES = 100_000
# Larger than anything that is preloaded.
LEAST_STREAMED_FRAMES = 600_000
BEYOND_REACH_PPS = 100_000_000
REPLAY = """
port a {{ speed = 400Gbps }}
port b {{ speed = 400Gbps }}
replay r {{ from = a, to = b, file = "{file}", rate = {pps}pps, loops = {loops} }}
test bench {{
  send r
  settle 200ms
}}
"""
# Both programs keep so short a capture in the CPU's caches, so this measures their work and not the memory's.
DPDK_FRAMES = 1000
DPDK_REPLAY = """
param frames = 1M
param rate   = 200Mpps
port a {{ speed = 400Gbps }}
replay r {{ from = a, to = none, file = "{file}", rate = rate, loops = frames / {frames} }}
test bench {{
  send r
  settle 10ms
}}
"""


@dataclass(frozen=True)
class Capture:
    path: Path
    frames: int


@contextmanager
def recorded(setup: Setup, frames: int, signed: bool) -> Iterator[Capture]:
    capture = Capture(setup.scratch / "bench/a.pcap", frames)
    values = ["--set", f"frames={frames}", "--set", f"signed={str(signed).lower()}"]
    run([setup.trafspec, "export", RECORDED, *values, "--to", "pcap", "--force", "-o", setup.scratch])
    try:
        yield capture
    finally:
        capture.path.unlink()


def replay(setup: Setup, capture: Capture, loops: int, pps: int, wrapper: Command = (VETH,)) -> tuple[float, int]:
    """The rate that was achieved, and how many frames were not received intact."""
    spec, frames = setup.scratch / "replay.traf", capture.frames * loops
    spec.write_text(REPLAY.format(file=capture.path.relative_to(setup.scratch), pps=pps, loops=loops))
    trial, rate = veth.send(setup, spec, {}, frames, pps, wrapper)
    return rate, frames - int(trial["traffic"]["r"]["received"] or 0)


def verify(setup: Setup, capture: Capture, wrapper: Command = ()) -> float:
    """Frames a second, from the program's start to its exit."""
    options = ["--set", f"frames={capture.frames}", "--rx", f"b={capture.path}", "--json", "-"]
    printed, seconds = run(["taskset", "-c", str(setup.cpu), *wrapper, setup.trafspec, "verify", RECORDED, *options])
    received = json.loads(printed)["tests"][0]["trials"][0]["traffic"]["recorded"]["received"]
    if received != capture.frames:
        raise Unmeasured(f"verify counted {received} of {capture.frames} frames")
    return capture.frames / seconds


def tshark(setup: Setup, capture: Capture, checks: bool) -> float:
    """Counts the frames whose checksums are right. Asked for no statistic, tshark reads and dissects nothing."""
    command: Command = ["taskset", "-c", str(setup.cpu), "tshark", "-n", "-q", "-r", capture.path]
    if not checks:
        return capture.frames / run(command)[1]
    preferences = ["-o", "ip.check_checksum:true", "-o", "udp.check_checksum:true", "-d", "udp.port==5000,data"]
    statistic = "io,stat,0,ip.checksum.status==1&&udp.checksum.status==1"
    printed, seconds = run([*command, *preferences, "-z", statistic])
    if number(r"<>[^|]*\|\s*(\d+)", printed) != capture.frames:
        raise Unmeasured(f"tshark did not count {capture.frames} good frames:\n{printed}")
    return capture.frames / seconds


@dataclass(frozen=True)
class ReplaySpeed:
    """On veth the sender's CPU also delivers each frame, so tcpreplay is judged with a listener, and shown without."""

    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        loops, lost = 3 * setup.seconds, []
        with recorded(setup, LOOPED_FRAMES, signed=False) as capture:

            def flat_out() -> float:
                rate, missing = replay(setup, capture, loops, BEYOND_REACH_PPS)
                lost.append(missing)
                return rate

            ours, heard, bare = take_turns(
                runs,
                flat_out,
                lambda: veth.tcpreplay(capture.path, capture.frames, loops, "--topspeed", HEARD),
                lambda: veth.tcpreplay(capture.path, capture.frames, loops, "--topspeed", [VETH]),
            )
        (times, shown), missing = ratio(ours, heard), sum(lost)
        return Outcome(
            ours=f"{mpps(ours, 2)}, {missing:,} of {runs * loops * LOOPED_FRAMES:,} lost",
            beside=f"tcpreplay, {mpps(heard, 2)} with a listener and {mpps(bare, 2)} without",
            result=f"{shown}; {ratio(ours, bare)[1]} without",
            target=f"{self.target:g}x with a listener, none lost",
            met=times >= self.target and missing == 0,
        )


@dataclass(frozen=True)
class DpdkReplay:
    """On one core it stands beside testpmd, and on two beside itself on one."""

    cores: int
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        with recorded(setup, DPDK_FRAMES, signed=False) as capture:
            spec = setup.scratch / "replay.traf"
            spec.write_text(DPDK_REPLAY.format(file=capture.path.relative_to(setup.scratch), frames=capture.frames))
            if self.cores == 2:
                return TwoCores(spec, self.target).measure(setup, runs)
            peer = partial(dpdk.testpmd_replay, capture=capture.path, frames=capture.frames)
            return SideBySide(partial(dpdk.transmit, spec=spec), "testpmd", peer, self.target).measure(setup, runs)


@dataclass(frozen=True)
class ReplayRate:
    """The rate that dumpcap sees, from its first timestamp to its last."""

    pps: int
    error: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        loops, heard = max(4 * self.pps // LOOPED_FRAMES, 1), setup.scratch / "heard.pcapng"
        with recorded(setup, LOOPED_FRAMES, signed=False) as capture:
            replay(setup, capture, loops, self.pps, [VETH, "--listen", heard])
        printed, _ = run(["capinfos", "-M", "-c", "-u", heard])
        heard.unlink()
        if (frames := number(r"Number of packets:\s*(\d+)", printed)) != loops * LOOPED_FRAMES:
            raise Unmeasured(f"dumpcap saw {frames:.0f} of {loops * LOOPED_FRAMES} frames")
        rate = (frames - 1) / number(r"Capture duration:\s*([\d.]+)", printed)
        error = abs(rate / self.pps - 1)
        return Outcome(
            ours=f"{rate:,.1f} pps by dumpcap",
            beside=f"{self.pps:,} pps asked for",
            result=f"{error:.4%} off",
            target=f"within {self.error:.1%}",
            met=error <= self.error,
        )


@dataclass(frozen=True)
class VerifySpeed:
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        with recorded(setup, max(setup.frames // 10, 1), signed=True) as capture:
            ours, checking, reading = take_turns(
                runs,
                lambda: verify(setup, capture),
                lambda: tshark(setup, capture, checks=True),
                lambda: tshark(setup, capture, checks=False),
            )
        times, shown = ratio(ours, checking)
        return Outcome(
            ours=mpps(ours, 2),
            beside=f"tshark, {mpps(checking, 2)} checking and {mpps(reading, 2)} only reading",
            result=f"{shown}; {ratio(ours, reading)[1]} only reading",
            target=f"{self.target:g}x checking",
            met=times >= self.target,
        )


@dataclass(frozen=True)
class FlatMemory:
    """The peak for one file, and for one of ten times its size."""

    work: Callable[[Setup, Capture, Command], object]
    signed: bool
    growth: float

    def peak(self, setup: Setup, frames: int) -> tuple[float, str]:
        report = setup.scratch / "memory"
        with recorded(setup, frames, self.signed) as capture:
            self.work(setup, capture, ["/usr/bin/time", "--quiet", "--format=%M", "--output", report])
            peak = int(report.read_text()) / 1024
            return peak, f"{peak:.1f} MiB for a file of {capture.path.stat().st_size / 2**20:,.0f} MiB"

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few = LEAST_STREAMED_FRAMES
        (small, beside), (large, ours) = (self.peak(setup, frames) for frames in (few, 10 * few))
        return Outcome(ours, beside, f"{large / small:.2f}x", f"at most {self.growth:g}x", large <= small * self.growth)


def replay_once(setup: Setup, capture: Capture, wrapper: Command) -> None:
    replay(setup, capture, 1, BEYOND_REACH_PPS, [VETH, *wrapper])


ROWS: dict[str, Row] = {
    "replay": ReplaySpeed(target=1),
    "replay-dpdk": DpdkReplay(cores=1, target=1),
    "replay-dpdk-2": DpdkReplay(cores=2, target=1.7),
    "replay-rate": ReplayRate(pps=100_000, error=0.001),
    "replay-memory": FlatMemory(replay_once, signed=False, growth=1.1),
    "verify": VerifySpeed(target=20),
    "verify-memory": FlatMemory(verify, signed=True, growth=1.1),
}
