#!/usr/bin/env python3
"""Measures trafspec beside its peers. Exits with 1 if a target is missed, and 2 if a row could not be measured."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import tools
from tools import Setup, Unmeasured

Measurement = Callable[[Setup], float]
HEADINGS = ("Row", "trafspec", "Beside", "Result", "Target", "Verdict")


@dataclass(frozen=True)
class Outcome:
    ours: str
    beside: str
    result: str
    target: str
    met: bool


@dataclass(frozen=True)
class SideBySide:
    """Two frame rates, whose ratio must reach the target."""

    ours: Measurement
    peer_name: str
    peer: Measurement
    target: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        ours: list[float] = []
        theirs: list[float] = []
        turns = [(ours, self.ours), (theirs, self.peer)]
        # The first run pays for cold files, and in a virtual machine for memory that was never touched.
        for _, measurement in turns:
            measurement(setup)
        for _ in range(runs):
            for rates, measurement in turns:
                rates.append(measurement(setup))
            # Neither always runs in the other's wake.
            turns.reverse()
        ratios = [a / b for a, b in zip(ours, theirs)]
        return Outcome(
            ours=f"{median(ours) / 1e6:.1f} Mpps",
            beside=f"{self.peer_name}, {median(theirs) / 1e6:.1f} Mpps",
            result=f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            target=f"{self.target:g}x",
            met=median(ratios) >= self.target,
        )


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


ROWS: dict[str, SideBySide | ExportMemory | Simulation | Hero] = {
    "export": SideBySide(tools.trafspec_export, "trafgen", tools.trafgen_export, target=3),
    "transmit": SideBySide(tools.trafspec_transmit, "testpmd", tools.testpmd_transmit, target=0.7),
    "memory": ExportMemory(limit_mib=64),
    "simulate": Simulation(target_pps=5e6, growth_mib=2),
    "hero": Hero(plan_seconds=1, target=0.5, limit_mib=64, stored=True),
    "hero-unstored": Hero(plan_seconds=1, target=0.5, limit_mib=64, stored=False),
}


def build(with_dpdk: bool) -> Path:
    command = ["cargo", "build", "--release", "--package=trafspec", "--message-format=json-render-diagnostics"]
    built = subprocess.run(command + ["--features=dpdk"] * with_dpdk, cwd=tools.HERE, stdout=subprocess.PIPE, text=True)
    if built.returncode != 0:
        raise SystemExit(2)
    programs = (json.loads(line).get("executable") for line in built.stdout.splitlines())
    return Path(next(program for program in programs if program))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows)]
    for row in (HEADINGS, ["-" * width for width in widths], *rows):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--runs", type=positive, default=5, help="runs of each program (default: %(default)s)")
    parser.add_argument("--frames", type=positive, default=5_000_000, help="in an export (default: %(default)s)")
    parser.add_argument("--seconds", type=positive, default=2, help="of transmitting (default: %(default)s)")
    parser.add_argument("--tmpfs", type=Path, default="/dev/shm", help="where captures go (default: %(default)s)")
    parser.add_argument("--binary", type=Path, help="measure this trafspec instead of building one")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row `{unknown[0]}`; choose from {', '.join(ROWS)}")
    if not arguments.tmpfs.is_dir():
        parser.error(f"{arguments.tmpfs} is not a folder")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names = arguments.rows or list(ROWS)
    binary = arguments.binary.resolve() if arguments.binary else build(with_dpdk="transmit" in names)
    cpus = sorted(os.sched_getaffinity(0))
    table, status = [], 0
    with tempfile.TemporaryDirectory(dir=arguments.tmpfs) as scratch:
        setup = Setup(binary, Path(scratch), cpus[-1], cpus[0], arguments.frames, arguments.seconds)
        for name in names:
            print(f"Measuring {name}", file=sys.stderr)
            try:
                row = ROWS[name].measure(setup, arguments.runs)
            except Unmeasured as cause:
                print(f"{name}: {cause}", file=sys.stderr)
                table.append((name, "", "", "", "", "NOT MEASURED"))
                status = 2
            else:
                table.append((name, row.ours, row.beside, row.result, row.target, "met" if row.met else "MISSED"))
                status = max(status, int(not row.met))
    print_table(table)
    return status


if __name__ == "__main__":
    sys.exit(main())
