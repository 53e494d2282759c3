"""The long runs, which are measured only when they are named."""

from dataclasses import dataclass

import dpdk
from rows import Outcome, Row
from tools import EXIT_FAILED, EXIT_INVALID, HERE, Command, Setup, Unmeasured, run_trial

SPECS = HERE.parent.parent / "specs"
RING = "net_ring0"
ANY_VERDICT = (0, EXIT_FAILED, EXIT_INVALID)
# Runs a command, and notes its resident size each second in the file that is named first.
SAMPLER = '"${@:2}" & while grep -s VmRSS "/proc/$!/status" >&3; do sleep 1; done 3>"$1"; wait $!'


class Soak:
    """One stream past the range of a 32-bit count, on a device that hands back what it is given."""

    def measure(self, setup: Setup, runs: int) -> Outcome:
        # A little more than the core can do. The tolerances let it take over twice as long as that would.
        frames, pps = setup.soak_frames, round(1.2 * dpdk.loop(setup, RING)[0])
        lab = dpdk.lab([RING], [setup.cpu], 'rate = "100%", lateness = "60s"')
        values = {"frames": str(frames), "rate": f"{pps}pps"}
        trial, took = run_trial(setup, dpdk.RETURNING, lab, values, (), ANY_VERDICT, 2 * frames / pps + 120)
        counts = trial["all"]
        wrong = dpdk.harmed(trial) + counts["lost"] + counts["reordered"] + trial["foreign"]
        return Outcome(
            ours=f"{counts['sent']:,} sent and {counts['received']:,} received in {took:.0f} s",
            beside=f"{frames:,} planned",
            result=f"{wrong:,} lost, repeated, reordered or harmed",
            target="exact counts",
            met=counts["sent"] == frames and wrong == 0,
        )


@dataclass(frozen=True)
class Endurance:
    """The IPv4 and IPv6 streams of specs/router.traf, each at `pps`, through the Linux router."""

    pps: int
    growth_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        seconds, samples = setup.endurance_seconds, setup.scratch / "resident"
        wrapper: Command = [SPECS / "labs/router.sh", "bash", "-c", SAMPLER, "bash", samples]
        values, frames = {"rate": f"{self.pps}pps", "duration": f"{seconds}s"}, 2 * self.pps * seconds
        lab = (SPECS / "labs/linux.toml").read_text()
        trial, _ = run_trial(setup, SPECS / "router.traf", lab, values, wrapper, ANY_VERDICT, seconds + 120, "forwards")
        # The first tenth is left for warming up, and the report is written after the last sample that is kept.
        kept = samples.read_text().splitlines()[seconds // 10 + 1 : seconds]
        resident = [int(line.split()[1]) / 1024 for line in kept]
        if len(resident) < 2:
            raise Unmeasured("the run was too short to show whether its memory grows")
        counts, growth = trial["all"], max(resident) - resident[0]
        return Outcome(
            ours=f"{counts['sent']:,} sent and {counts['received']:,} received in {seconds} s, {max(resident):.1f} MiB",
            beside=f"{frames:,} planned, {resident[0]:.1f} MiB after a tenth",
            result=f"{dpdk.harmed(trial):,} lost or harmed, +{growth:.2f} MiB",
            target=f"exact counts, +{self.growth_mib:g} MiB",
            met=counts["sent"] == frames and dpdk.harmed(trial) == 0 and growth <= self.growth_mib,
        )


ROWS: dict[str, Row] = {"soak": Soak(), "endurance": Endurance(pps=500, growth_mib=1)}
