"""What it costs to count a stream in parts."""

import json
from functools import partial

from rows import Outcome, Row, mpps, ratio, take_turns
from tools import HERE, Command, Setup, Unmeasured, run

SPEC = HERE / "parts.traf"
# The values of the spec's `asks`.
WHOLE, LOSS, OUTAGE, MANY = range(4)
LEAST_SHARE = 0.7
MILLION = 1_000_000
MOST_MIB = 256


def analyse(setup: Setup, asks: int) -> float:
    if setup.analyser is None:
        raise Unmeasured("the analyser's benchmark was not built")
    command: Command = ["taskset", "-c", str(setup.cpu), setup.analyser, SPEC, str(4 * setup.frames), f"asks={asks}"]
    return float(run(command)[0])


class Speed:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        whole, loss, outage = take_turns(runs, *(partial(analyse, setup, asks) for asks in (WHOLE, LOSS, OUTAGE)))
        (of_loss, loss_text), (of_outage, outage_text) = ratio(loss, whole), ratio(outage, whole)
        return Outcome(
            f"{mpps(loss)} for loss, {mpps(outage)} with outages",
            f"the whole stream, {mpps(whole)}",
            f"{loss_text}; {outage_text}",
            f"{LEAST_SHARE}x",
            min(of_loss, of_outage) >= LEAST_SHARE,
        )


def simulate(setup: Setup, asks: int) -> tuple[float, float]:
    """The peak resident MiB of a simulated run with a million parts, and its seconds."""
    report, results = setup.scratch / "memory", setup.scratch / "results.json"
    sets = [f"--set={name}={value}" for name, value in (("routes", MILLION), ("frames", 3 * MILLION), ("asks", asks))]
    wrapper: Command = ["/usr/bin/time", "--format=%M", "--output", report]
    _, seconds = run([*wrapper, setup.trafspec, "run", SPEC, *sets, "--json", results])
    judged = json.loads(results.read_text())["tests"][0]["checks"][0]["parts"]["count"]
    if judged != MILLION:
        raise Unmeasured(f"{judged} parts were judged, not {MILLION}")
    return int(report.read_text()) / 1024, seconds


class Memory:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        (loss, loss_seconds), (many, many_seconds) = simulate(setup, LOSS), simulate(setup, MANY)
        return Outcome(
            f"{loss:.0f} MiB and {loss_seconds:.1f} s for loss, {many:.0f} MiB and {many_seconds:.1f} s for six results",
            "",
            f"{max(loss, many):.0f} MiB",
            f"{MOST_MIB} MiB",
            max(loss, many) < MOST_MIB,
        )


ROWS: dict[str, Row] = {"parts": Speed(), "parts-memory": Memory()}
