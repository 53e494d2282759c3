"""The CPU time of `check` and `diff` on many specs that share a library, and how it grows with their number."""

import resource
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rows import Outcome, Row, ratio, take_turns
from tools import EXIT_FAILED, Command, Setup, Unmeasured, run

SPECS = 200
MOST_SECONDS = 2
# For ten times the specs: 10 is in proportion, and the rest allows for noise.
MOST_GROWTH = 12
PRODUCT = """include "../suites/forwarding.traf" {{ speed = {speed}Gbps, duration = {n}s }}
include "../suites/qos.traf"

dut model {{ latency = 5us, queues = [queue([ef], priority = 1), queue(rest)] }}

test tagged {{
  tag nightly
  stream s like up {{ packet = eth() / vlan(id = {n}) / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp() }}
  send s for duration
  expect is_clean(s)
}}
"""


def write_repository(setup: Setup, name: str, specs: int, criterion: str = "traffic.lost == 0") -> Path:
    """The example repository with this many products. Returns their folder."""
    root = setup.scratch / f"{name}-{specs}"
    shutil.rmtree(root, ignore_errors=True)
    run([setup.trafspec, "new", "--repository", root])
    library, products = root / "lib/network.traf", root / "products"
    library.write_text(library.read_text().replace("traffic.lost == 0", criterion))
    shutil.rmtree(products)
    products.mkdir()
    for n in range(1, specs + 1):
        (products / f"p{n}.traf").write_text(PRODUCT.format(n=n, speed=(1, 10, 25, 100)[n % 4]))
    return products


def cpu_seconds(command: Command, exit_code: int) -> tuple[str, float]:
    """What the command printed, and its user and system time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed, _ = run(command, exit_code)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return printed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def check(setup: Setup, specs: int) -> float:
    printed, seconds = cpu_seconds([setup.trafspec, "check", write_repository(setup, "old", specs)], 0)
    if printed.count(": ok\n") != specs:
        raise Unmeasured(f"`check` did not pass {specs} specs:\n{printed}")
    return seconds


def diff(setup: Setup, specs: int) -> float:
    old = write_repository(setup, "old", specs)
    new = write_repository(setup, "new", specs, "traffic.lost <= 1")
    printed, seconds = cpu_seconds([setup.trafspec, "diff", old, new], EXIT_FAILED)
    if "lost <= 1" not in printed:
        raise Unmeasured(f"`diff` did not find the change in the library:\n{printed}")
    return seconds


@dataclass(frozen=True)
class ManySpecs:
    seconds: Callable[[Setup, int], float]

    def measure(self, setup: Setup, runs: int) -> Outcome:
        few, many = take_turns(runs, lambda: self.seconds(setup, SPECS), lambda: self.seconds(setup, 10 * SPECS))
        growth, growth_text = ratio(many, few)
        return Outcome(
            f"{median(few):.2f} s of CPU for {SPECS} specs",
            f"{median(many):.2f} s for {10 * SPECS:,}",
            f"{median(few):.2f} s; {growth_text}",
            f"under {MOST_SECONDS} s; at most {MOST_GROWTH}x",
            median(few) < MOST_SECONDS and growth <= MOST_GROWTH,
        )


ROWS: dict[str, Row] = {"check-folder": ManySpecs(check), "diff-folder": ManySpecs(diff)}
