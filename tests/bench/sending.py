"""The rows for sending, receiving and analysing as fast as can be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
class Stacks:
    """Each stack of stacks.traf beside testpmd at the same size. The slowest must reach the target."""

    count: int
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        stacks = [partial(dpdk.transmit, setup, dpdk.STACKS, stack=str(number)) for number in range(self.count)]
        theirs, *ours = take_turns(runs, lambda: dpdk.testpmd_transmit(setup, size=128), *stacks)
        ratios = [ratio(rates, theirs)[0] for rates in ours]
        return Outcome(
            ours="; ".join(mpps(rates) for rates in ours),
            beside=f"testpmd, {mpps(theirs)}",
            result="; ".join(f"{times:.2f}x" for times in ratios),
            target=f"{self.target:g}x for each",
            met=min(ratios) >= self.target,
        )


@dataclass(frozen=True)
class TwoCores:
    """The traffic must keep its proportions, so the core that gets less far through the plan decides."""

    spec: Path
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        rates: dict[int, list[float]] = {1: [], 2: []}

        def progress(cores: int) -> float:
            rate, planned_seconds = dpdk.transmit_on(setup, self.spec, cores)
            rates[cores].append(rate)
            return planned_seconds

        times, shown = ratio(*take_turns(runs, lambda: progress(2), lambda: progress(1)))
        beside = f"one core, {mpps(rates[1])}"
        return Outcome(f"{mpps(rates[2])} in all", beside, shown, f"{self.target:g}x", times >= self.target)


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


ROWS: dict[str, Row] = {
    "transmit": SideBySide(dpdk.transmit, "testpmd", dpdk.testpmd_transmit, target=1.3),
    "stacks": Stacks(count=4, target=1.3),
    "streams": SideBySide(partial(dpdk.transmit, spec=dpdk.STREAMS), "testpmd", dpdk.testpmd_transmit, target=0.8),
    "hero-mix": SideBySide(partial(dpdk.transmit, spec=dpdk.HERO_MIX), "our one stream", dpdk.transmit, target=0.6),
    "loop": Loop(target=1),
    "analyse": SideBySide(dpdk.analyse, "our transmit", dpdk.transmit, target=1),
    "scaling": TwoCores(dpdk.STREAMS, target=1.5),
    "hero-mix-2": TwoCores(dpdk.HERO_MIX, target=1.7),
    "linux": OnVeth("linux", [veth.VETH], target=1),
    "xdp": OnVeth("xdp", veth.NO_OFFLOADS, target=2),
}
