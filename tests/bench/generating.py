"""The rows for exporting and simulating streams."""

from dataclasses import dataclass
from functools import partial
from statistics import median

import dpdk
import tools
from rows import Outcome, Row, mpps, ratio, take_turns
from tools import Setup


@dataclass(frozen=True)
class Export:
    to_trafgen: float
    to_dd: float
    cpus: int

    def measure(self, setup: Setup, runs: int) -> Outcome:
        writers = (partial(tools.trafspec_export, cpus=self.cpus), tools.trafgen_export, tools.dd_export)
        ours, trafgen, dd = take_turns(runs, *(partial(writer, setup) for writer in writers))
        (to_trafgen, trafgen_shown), (to_dd, dd_shown) = ratio(ours, trafgen), ratio(ours, dd)
        return Outcome(
            ours=mpps(ours),
            beside=f"trafgen, {mpps(trafgen)}; dd, {mpps(dd)}",
            result=f"{trafgen_shown}; {dd_shown}",
            target=f"{self.to_trafgen:g}x; {self.to_dd:g}x",
            met=to_trafgen >= self.to_trafgen and to_dd >= self.to_dd,
        )


@dataclass(frozen=True)
class ExportMemory:
    """The peak of a short export and of a long one."""

    limit_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few, many = 1000, 4 * setup.frames
        short, long = (tools.export_memory(setup, frames) for frames in (few, many))
        return Outcome(
            ours=f"{long:.1f} MiB for {many:,} frames",
            beside=f"{short:.1f} MiB for {few:,}",
            result=f"{max(short, long):.1f} MiB",
            target=f"under {self.limit_mib:g} MiB",
            met=max(short, long) < self.limit_mib,
        )


@dataclass(frozen=True)
class Simulation:
    """Its speed stands beside our DPDK transmit, and a long trial must not outgrow the memory of a short one."""

    target: float
    growth_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few, many = setup.frames // 5, 4 * setup.frames
        short = tools.simulate(setup, few)[1]
        peaks = []

        def simulate() -> float:
            rate, peak = tools.simulate(setup, many)
            peaks.append(peak)
            return rate

        ours, sent = take_turns(runs, simulate, lambda: dpdk.transmit(setup))
        times, shown = ratio(ours, sent)
        return Outcome(
            ours=f"{mpps(ours)}; {max(peaks):.1f} MiB for {many:,} frames",
            beside=f"our transmit, {mpps(sent)}; {short:.1f} MiB for {few:,}",
            result=shown,
            target=f"{self.target:g}x, +{self.growth_mib:g} MiB",
            met=times >= self.target and max(peaks) - short <= self.growth_mib,
        )


@dataclass(frozen=True)
class Hero:
    """The hero test at full scale. Its export is judged beside a plain stream of its mean size; 64B is shown too."""

    plan_seconds: float
    target: float
    limit_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        plans = [tools.plan_hero(setup) for _ in range(runs)]
        planning, hero = median(seconds for seconds, _ in plans), tools.hero_source(plans[0][1])
        size = tools.mean_size(setup, hero)
        sources = (hero, tools.plain_source(size), tools.plain_source(64))
        rounds = [[tools.time_capture(setup, source, stored=True) for source in sources] for _ in range(runs)]
        ours, alike, small = (median(rate for rate, _ in column) / 1e6 for column in zip(*rounds))
        to_alike, to_small = (median(turn[0][0] / turn[peer][0] for turn in rounds) for peer in (1, 2))
        peak = max(turn[0][1] for turn in rounds)
        unstored, unstored_alike = (tools.time_capture(setup, source, stored=False)[0] for source in sources[:2])
        return Outcome(
            ours=f"plan {planning:.2f} s, {ours:.1f} Mpps, {peak:.1f} MiB; {unstored / 1e6:.1f} Mpps unstored",
            beside=f"a plain stream, {alike:.1f} Mpps at {size}B and {small:.1f} at 64B",
            result=f"{to_alike:.2f}x at {size}B, {to_small:.2f}x at 64B; {unstored / unstored_alike:.2f}x unstored",
            target=f"{self.plan_seconds:g} s, {self.target:g}x at {size}B, under {self.limit_mib:g} MiB",
            met=planning < self.plan_seconds and to_alike >= self.target and peak < self.limit_mib,
        )


ROWS: dict[str, Row] = {
    "export": Export(to_trafgen=5, to_dd=0.7, cpus=1),
    "export-2": Export(to_trafgen=5, to_dd=0.7, cpus=2),
    "memory": ExportMemory(limit_mib=64),
    "simulate": Simulation(target=0.4, growth_mib=2),
    "hero": Hero(plan_seconds=1, target=0.5, limit_mib=64),
}
