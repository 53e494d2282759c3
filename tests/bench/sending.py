"""The rows for sending, receiving and analysing as fast as can be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dpdk
import veth
from rows import Outcome, Row, mpps, ratio, take_turns
from tools import Command, Setup

Measurement = Callable[[Setup], float]


@dataclass(frozen=True)
class SideBySide:
    """Two frame rates, whose ratio must reach the target."""

    ours: Measurement
    peer_name: str
    peer: Measurement
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        ours, theirs = take_turns(runs, lambda: self.ours(setup), lambda: self.peer(setup))
        times, shown = ratio(ours, theirs)
        beside = f"{self.peer_name}, {mpps(theirs)}"
        return Outcome(mpps(ours), beside, shown, f"{self.target:g}x", times >= self.target)


@dataclass(frozen=True)
class Loop:
    """Frames that came back through a forwarder, which is started afresh for each run."""

    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        lost = []

        def trafspec() -> float:
            with dpdk.forwarder(setup) as device:
                rate, missing = dpdk.loop(setup, device)
            lost.append(missing)
            return rate

        def flowgen() -> float:
            with dpdk.forwarder(setup) as device:
                return dpdk.testpmd_loop(setup, device)

        ours, theirs = take_turns(runs, trafspec, flowgen)
        times, shown = ratio(ours, theirs)
        return Outcome(
            ours=f"{mpps(ours)}, {sum(lost):,} lost",
            beside=f"testpmd flowgen, {mpps(theirs)}",
            result=shown,
            target=f"{self.target:g}x, none lost",
            met=times >= self.target and not any(lost),
        )


@dataclass(frozen=True)
class OnVeth:
    """On veth the sender's CPU also delivers each frame, so both programs run with a receiver and without."""

    driver: str
    receiving: Command
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        frames, lost = 300_000 * setup.seconds, []
        # trafgen puts itself on the first CPU.
        alone: Command = [veth.VETH, "taskset", "-c", str(setup.spare_cpu)]

        def received() -> float:
            rate, missing = veth.send_and_receive(setup, frames, self.driver, self.receiving)
            lost.append(missing)
            return rate

        bare, their_bare, heard, their_heard = take_turns(
            runs,
            lambda: veth.send_only(setup, frames, dpdk.OFFERED_PPS, alone, self.driver),
            lambda: veth.trafgen(frames, alone),
            received,
            lambda: veth.trafgen(frames, veth.HEARD),
        )
        (bare_times, bare_shown), (heard_times, heard_shown) = ratio(bare, their_bare), ratio(heard, their_heard)
        return Outcome(
            ours=f"{mpps(bare, 2)}; {mpps(heard, 2)} receiving, {sum(lost):,} lost",
            beside=f"trafgen, {mpps(their_bare, 2)}; {mpps(their_heard, 2)} with a listener",
            result=f"{bare_shown}; {heard_shown} receiving",
            target=f"{self.target:g}x in both, none lost",
            met=min(bare_times, heard_times) >= self.target and not any(lost),
        )


streams = partial(dpdk.transmit, spec=dpdk.STREAMS)

ROWS: dict[str, Row] = {
    "transmit": SideBySide(dpdk.transmit, "testpmd", dpdk.testpmd_transmit, target=1.1),
    "streams": SideBySide(streams, "our one stream", dpdk.transmit, target=0.5),
    "hero-mix": SideBySide(partial(dpdk.transmit, spec=dpdk.HERO_MIX), "our one stream", dpdk.transmit, target=0.4),
    "loop": Loop(target=0.7),
    "analyse": SideBySide(dpdk.analyse, "our transmit", dpdk.transmit, target=1),
    "scaling": SideBySide(partial(streams, cores=2, queues=2), "one core", partial(streams, queues=2), target=1.5),
    "linux": OnVeth("linux", [veth.VETH], target=1),
    "xdp": OnVeth("xdp", veth.NO_OFFLOADS, target=2),
}
