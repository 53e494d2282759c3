"""What `reply = reflect` costs in time and in memory, on one core that sends to itself through a ring."""

from functools import partial

import dpdk
from rows import Outcome, Row, mpps, ratio, take_turns
from tools import EXIT_INVALID, HERE, Command, Setup, Unmeasured, run_trial

SPEC = HERE / "reflect.traf"
RING = "net_ring0"
# This is the spec's `rate`, which is more than one core can send.
OFFERED_CPS = 10_000_000
LEAST_SHARE = 0.6
MOST_BYTES_EACH = 32
# Growth below this is the allocator's noise.
MOST_GROWTH_MIB = 1
# A flow keeps state for 65,536 conversations beyond those that are open, so a smaller run takes less.
FEWEST = 100_000
PATIENT = 'rate = "0%", lateness = "60s"'


def frame_rate(setup: Setup, reflects: int) -> float:
    """The frames a second that came back intact, until the sender had to stop."""
    values = {"conversations": str(OFFERED_CPS * setup.seconds), "reflects": str(reflects)}
    lab = dpdk.lab([RING], [setup.cpu], dpdk.CUT_OFF)
    trial, _ = run_trial(setup, SPEC, lab, values, exit_codes=[EXIT_INVALID])
    if harmed := dpdk.harmed(trial):
        raise Unmeasured(f"{harmed} frames were lost or damaged")
    return int(trial["all"]["received"]) / (setup.seconds + dpdk.GRACE_SECONDS)


class Speed:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        reflected, planned = take_turns(runs, partial(frame_rate, setup, 1), partial(frame_rate, setup, 0))
        share, text = ratio(reflected, planned)
        return Outcome(mpps(reflected, 2), f"open-loop, {mpps(planned, 2)}", text, f"{LEAST_SHARE}x", share >= LEAST_SHARE)


def peak_bytes(setup: Setup, conversations: int, are_all_open: bool) -> int:
    """The peak resident size of a run in which so many conversations complete. The sender may be a minute late."""
    report = setup.scratch / "memory"
    wrapper: Command = ["/usr/bin/time", "--format=%M", "--output", report]
    values = {"conversations": str(conversations)}
    if are_all_open:
        values["hold"] = f"{conversations * 1_000_000 // OFFERED_CPS + 1000}us"
    trial, _ = run_trial(setup, SPEC, dpdk.lab([RING], [setup.cpu], PATIENT), values, wrapper)
    if (completed := trial["traffic"]["web"]["completed"]) != conversations:
        raise Unmeasured(f"{completed} conversations completed, not {conversations}")
    return int(report.read_text()) * 1024


class Memory:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        many = max(2 * setup.frames, 2 * FEWEST)
        few = max(many // 10, FEWEST)
        each = (peak_bytes(setup, many, True) - peak_bytes(setup, few, True)) / (many - few)
        growth = (peak_bytes(setup, many, False) - peak_bytes(setup, few, False)) / 2**20
        return Outcome(
            f"{each:.1f} B for each of {many:,} open; {growth:+.1f} MiB from {few:,} to {many:,} ended",
            "",
            f"{each:.1f} B; {growth:+.1f} MiB",
            f"{MOST_BYTES_EACH} B; {MOST_GROWTH_MIB} MiB",
            each <= MOST_BYTES_EACH and growth <= MOST_GROWTH_MIB,
        )


ROWS: dict[str, Row] = {"reflect": Speed(), "reflect-memory": Memory()}
