"""The rows for how evenly frames leave, by the timestamps of another program."""

import struct
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import dpdk
import veth
from captures import recorded
from rows import Outcome, Row
from tools import HERE, PCAP_HEADER, PCAP_RECORD, SPEC, Command, Setup, Unmeasured, run, run_trial

SECONDS = 10
RATE_ERROR = 0.0001


@dataclass(frozen=True)
class Pace:
    pps: float
    rate_error: float
    # Of how long after its time each frame came, in microseconds.
    p50: float
    p99: float
    most: float

    def __str__(self) -> str:
        return f"{self.pps:,.1f} pps; p50 {self.p50:,.1f}, p99 {self.p99:,.1f}, max {self.most:,.0f} us"


def pace(times: Sequence[int], pps: int) -> Pace:
    """The frame that came earliest for its place in the plan is taken as on time."""
    frames, period, ends = SECONDS * pps, 10**9 // pps, SECONDS * pps // 100
    if len(times) != frames:
        raise Unmeasured(f"the observer saw {len(times):,} of {frames:,} frames")
    late = [time - planned for time, planned in zip(times, range(times[0], times[0] + frames * period, period))]
    # Medians, so that one stall at either end is not taken for a wrong rate.
    stretch = 1 + (median(late[-ends:]) - median(late[:ends])) / ((frames - ends) * period)
    late.sort()
    p50, p99, most = ((late[at] - late[0]) / 1000 for at in (frames // 2, frames * 99 // 100, -1))
    return Pace(pps / stretch, abs(1 / stretch - 1), p50, p99, most)


def by_dumpcap(setup: Setup, send: Callable[[Command], object]) -> list[int]:
    """The kernel's timestamps on the far end of the veth pair."""
    heard, plain = setup.scratch / "heard.pcapng", setup.scratch / "heard.pcap"
    send([veth.VETH, "--listen", heard])
    run(["editcap", "-F", "nsecpcap", heard, plain])
    records = struct.iter_unpack(f"II{PCAP_RECORD - 8}x", plain.read_bytes()[PCAP_HEADER:])
    heard.unlink()
    plain.unlink()
    return [seconds * 10**9 + nanos for seconds, nanos in records]


def outcome(ours: Pace, beside: str) -> Outcome:
    error = ours.rate_error
    return Outcome(str(ours), beside, f"{error:.4%} off", f"within {RATE_ERROR:.2%}", error <= RATE_ERROR)


@dataclass(frozen=True)
class OnVeth:
    pps: int

    def measure(self, setup: Setup, runs: int) -> Outcome:
        pps = self.pps
        ours = by_dumpcap(setup, lambda wrapper: veth.send_only(setup, SECONDS * pps, pps, wrapper))
        with recorded(setup, pps, signed=False) as file:
            theirs = by_dumpcap(setup, lambda wrapper: veth.tcpreplay(file.path, pps, SECONDS, f"--pps={pps}", wrapper))
        return outcome(pace(ours, pps), f"tcpreplay, {pace(theirs, pps)}")


@dataclass(frozen=True)
class OnMemif:
    """For a rate that veth cannot carry, and so tcpreplay cannot be shown at."""

    pps: int

    def measure(self, setup: Setup, runs: int) -> Outcome:
        frames, observer, noted = SECONDS * self.pps, setup.scratch / "observer", setup.scratch / "times"
        flags = run(["pkg-config", "--cflags", "--libs", "libdpdk"])[0].split()
        run(["cc", "-O2", "-o", observer, HERE / "observer.c", *flags])
        (setup.scratch / "memif").unlink(missing_ok=True)
        eal = [f"--lcores=0@{setup.spare_cpu}", *dpdk.EAL, "--vdev", dpdk.memif(setup, "server")]
        # It has room for one more, so that a frame too many is seen.
        with dpdk.beside([observer, *eal, "--", str(frames + 1), noted]) as output:
            dpdk.await_line(output, "observing")
            lab = dpdk.lab([dpdk.memif(setup, "client")], [setup.cpu], 'lateness = "1s"')
            run_trial(setup, SPEC, lab, {"frames": str(frames), "rate": f"{self.pps}pps"})
        times = array("Q", filter(None, array("Q", noted.read_bytes())))
        noted.unlink()
        return outcome(pace(times, self.pps), "nothing: veth cannot carry it")


ROWS: dict[str, Row] = {"pacing-10k": OnVeth(10_000), "pacing-100k": OnVeth(100_000), "pacing-1M": OnMemif(1_000_000)}
