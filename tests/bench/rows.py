"""What every row of the table has in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Protocol

from tools import Setup


@dataclass(frozen=True)
class Outcome:
    ours: str
    beside: str
    result: str
    target: str
    met: bool


class Row(Protocol):
    def measure(self, setup: Setup, runs: int) -> Outcome: ...


def take_turns(runs: int, *measurements: Callable[[], float]) -> list[list[float]]:
    """The results of each measurement, round by round."""
    results: list[list[float]] = [[] for _ in measurements]
    turns = list(zip(results, measurements))
    for _ in range(runs):
        for found, measurement in turns:
            found.append(measurement())
        # None always runs in another's wake.
        turns.reverse()
    return results


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, str]:
    """The median over the rounds, and that as text with its range."""
    ratios = [a / b for a, b in zip(ours, theirs)]
    return median(ratios), f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def mpps(rates: Sequence[float], digits: int = 1) -> str:
    return f"{median(rates) / 1e6:.{digits}f} Mpps"
