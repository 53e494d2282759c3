"""The rows for exporting, transmitting and simulating streams."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import tools
from rows import Outcome, Row, mpps, ratio, take_turns
from tools import Setup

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
class ExportMemory:
    """The worst peak of a short export and of a long one."""

    limit_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few, many = 1000, 4 * setup.frames
        short, long = (max(tools.export_memory(setup, frames) for _ in range(runs)) for frames in (few, many))
        return Outcome(
            ours=f"{long:.1f} MiB for {many:,} frames",
            beside=f"{short:.1f} MiB for {few:,}",
            result=f"{max(short, long):.1f} MiB",
            target=f"under {self.limit_mib:g} MiB",
            met=max(short, long) < self.limit_mib,
        )


@dataclass(frozen=True)
class Simulation:
    """The simulator has no peer, so a long trial stands beside a short one, whose memory it must not outgrow."""

    target_pps: float
    growth_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few, many = setup.frames // 5, 4 * setup.frames
        short = max(tools.simulate(setup, few)[1] for _ in range(runs))
        rates, peaks = zip(*(tools.simulate(setup, many) for _ in range(runs)))
        return Outcome(
            ours=f"{max(peaks):.1f} MiB for {many:,} frames",
            beside=f"{short:.1f} MiB for {few:,}",
            result=f"{median(rates) / 1e6:.1f} Mpps ({min(rates) / 1e6:.1f} to {max(rates) / 1e6:.1f})",
            target=f"{self.target_pps / 1e6:g} Mpps, +{self.growth_mib:g} MiB",
            met=median(rates) >= self.target_pps and max(peaks) - short <= self.growth_mib,
        )


@dataclass(frozen=True)
class Hero:
    """The hero test at full scale. Its export is judged beside a plain stream of its mean size; 64B is shown too."""

    plan_seconds: float
    target: float
    limit_mib: float
    stored: bool

    def measure(self, setup: Setup, runs: int) -> Outcome:
        plans = [tools.plan_hero(setup) for _ in range(runs)]
        planning, hero = median(seconds for seconds, _ in plans), tools.hero_source(plans[0][1])
        size = tools.mean_size(setup, hero)
        sources = (hero, tools.plain_source(size), tools.plain_source(64))
        rounds = [[tools.time_capture(setup, source, self.stored) for source in sources] for _ in range(runs)]
        ours, alike, small = (median(rate for rate, _ in column) / 1e6 for column in zip(*rounds))
        to_alike, to_small = (median(turn[0][0] / turn[peer][0] for turn in rounds) for peer in (1, 2))
        peak = max(turn[0][1] for turn in rounds)
        return Outcome(
            ours=f"plan {planning:.2f} s, {ours:.1f} Mpps, {peak:.1f} MiB",
            beside=f"a plain stream, {alike:.1f} Mpps at {size}B and {small:.1f} at 64B",
            result=f"{to_alike:.2f}x at {size}B, {to_small:.2f}x at 64B",
            target=f"{self.plan_seconds:g} s, {self.target:g}x at {size}B, under {self.limit_mib:g} MiB",
            met=planning < self.plan_seconds and to_alike >= self.target and peak < self.limit_mib,
        )


ROWS: dict[str, Row] = {
    "export": SideBySide(tools.trafspec_export, "trafgen", tools.trafgen_export, target=3),
    "transmit": SideBySide(tools.trafspec_transmit, "testpmd", tools.testpmd_transmit, target=0.7),
    "memory": ExportMemory(limit_mib=64),
    "simulate": Simulation(target_pps=5e6, growth_mib=2),
    "hero": Hero(plan_seconds=1, target=0.5, limit_mib=64, stored=True),
    "hero-unstored": Hero(plan_seconds=1, target=0.5, limit_mib=64, stored=False),
}
