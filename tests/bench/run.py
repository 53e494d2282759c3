#!/usr/bin/env python3
"""Measures trafspec beside its peers. Exits with 1 if a target is missed, and 2 if a row could not be measured."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import captures
import editing
import generating
import lasting
import limits
import pacing
import parts
import reflecting
import repository
import sending
import taps
import tools
from tools import Setup, Unmeasured

HEADINGS = ("Row", "trafspec", "Beside", "Result", "Target", "Verdict")
DEFAULT_ROWS = sending.ROWS | parts.ROWS | pacing.ROWS | generating.ROWS | captures.ROWS | limits.ROWS | taps.ROWS
DEFAULT_ROWS |= reflecting.ROWS | repository.ROWS | editing.ROWS
ROWS = DEFAULT_ROWS | lasting.ROWS
NEED_DPDK = {*sending.ROWS, *reflecting.ROWS, "pacing-1M", "soak"} - {"linux", "xdp"}


def build(*what: str) -> Path:
    command = ["cargo", *what, "--message-format=json-render-diagnostics"]
    built = subprocess.run(command, cwd=tools.HERE, stdout=subprocess.PIPE, text=True)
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
    choices = f"any of {', '.join(ROWS)}, or pacing for its three (default: all but soak and endurance)"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=choices)
    parser.add_argument("--runs", type=positive, default=3, help="runs of each program (default: %(default)s)")
    parser.add_argument("--frames", type=positive, default=5_000_000, help="in an export (default: %(default)s)")
    parser.add_argument("--seconds", type=positive, default=1, help="of transmitting (default: %(default)s)")
    parser.add_argument("--tmpfs", type=Path, default="/dev/shm", help="where captures go (default: %(default)s)")
    parser.add_argument("--binary", type=Path, help="measure this trafspec instead of building one")
    parser.add_argument("--analyser", type=Path, help="the same for the analyser's benchmark")
    parser.add_argument("--soak-frames", type=positive, default=4_300_000_000, help="(default: %(default)s)")
    parser.add_argument("--endurance-seconds", type=positive, default=600, help="(default: %(default)s)")
    arguments = parser.parse_args()
    arguments.rows = [row for name in arguments.rows for row in (pacing.ROWS if name == "pacing" else [name])]
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row `{unknown[0]}`; choose from {', '.join(ROWS)}")
    if not arguments.tmpfs.is_dir():
        parser.error(f"{arguments.tmpfs} is not a folder")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names, binary, analyser = arguments.rows or list(DEFAULT_ROWS), arguments.binary, arguments.analyser
    features = ["--features=dpdk"] if NEED_DPDK.intersection(names) else []
    binary = (binary or build("build", "--release", "--package=trafspec", *features)).resolve()
    if {"analyse", "parts"}.intersection(names):
        analyser = (analyser or build("bench", "--no-run", "--package=trafspec-runtime", "--bench=analyser")).resolve()
    cpus = sorted(os.sched_getaffinity(0))
    table, status = [], 0
    with tempfile.TemporaryDirectory(dir=arguments.tmpfs) as scratch:
        sizes = (arguments.frames, arguments.seconds, arguments.soak_frames, arguments.endurance_seconds)
        setup = Setup(binary, analyser, Path(scratch), cpus[-1], cpus[0], *sizes)
        for name in names:
            print(f"Measuring {name}", file=sys.stderr)
            started = time.monotonic()
            try:
                row = ROWS[name].measure(setup, arguments.runs)
            except Unmeasured as cause:
                print(f"{name}: {cause}", file=sys.stderr)
                table.append((name, "", "", "", "", "NOT MEASURED"))
                status = 2
            else:
                table.append((name, row.ours, row.beside, row.result, row.target, "met" if row.met else "MISSED"))
                print(f"  {row.result}, in {time.monotonic() - started:.0f} s", file=sys.stderr)
                status = max(status, int(not row.met))
    print_table(table)
    return status


if __name__ == "__main__":
    sys.exit(main())
