"""A flood of foreign frames at a port's tap, while a trial is counted on the same port."""

from dataclasses import dataclass

import dpdk
from lasting import ANY_VERDICT, SPECS
from rows import Outcome, Row
from tools import Command, Setup, Unmeasured, run_trial

# A second trafspec sends this from the router's own end of port b's cable.
FLOOD = """
port r {{ speed = 10Gbps, mac = 02:00:00:00:01:02 }}
stream flood {{
  from = r, to = none, rate = {pps}pps, signature = false
  packet = eth(dst = 02:00:00:00:00:02) / ipv4(src = 198.18.1.1, dst = 198.18.1.77) / udp(src = inc(1024, count = 60000))
}}
test flood {{ send flood for {seconds}s }}
"""
FLOOD_LAB = """
ports.r = { driver = "linux", interface = "r1", allow_host_interface = true }
tolerance.lateness = "1s"
"""
# Runs trafspec, floods from when its tap is there, and notes each second its resident KiB and the frames at the tap.
FLOODED = """
scratch=$1 device=$2 trafspec=$3
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
"${@:3}" & tester=$!
until grep -q peer: /proc/net/dev; do kill -0 $tester || exit 3; sleep 0.05; done
"$device" "$trafspec" run "$scratch/flood.traf" --lab "$scratch/flood.toml" >"$scratch/flood.log" 2>&1 & flood=$!
while sleep 1 && grep -q peer: /proc/net/dev; do
  awk '$1 == "VmRSS:" { printf "%s ", $2 } $1 == "peer:" { print $3 }' "/proc/$tester/status" /proc/net/dev
done >"$scratch/samples"
wait $flood
wait $tester
"""


@dataclass(frozen=True)
class TapFlood:
    """The streams of specs/router.traf, each at `pps`, with more foreign frames on port b than its tap takes."""

    seconds: int
    pps: int
    flood_pps: int
    growth_mib: float

    def measure(self, setup: Setup, runs: int) -> Outcome:
        (setup.scratch / "flood.traf").write_text(FLOOD.format(pps=self.flood_pps, seconds=self.seconds))
        (setup.scratch / "flood.toml").write_text(FLOOD_LAB)
        lab = (SPECS / "labs/linux.toml").read_text().replace("[ports.b]", '[ports.b]\ntap = "peer"')
        lab += '\n[tolerance]\nlateness = "1s"\n'
        script: Command = ["bash", "-c", FLOODED, "bash", setup.scratch, SPECS / "labs/device.sh"]
        values = {"rate": f"{self.pps}pps", "duration": f"{self.seconds}s"}
        wrapper: Command = [SPECS / "labs/router.sh", *script]
        trial, _ = run_trial(setup, SPECS / "router.traf", lab, values, wrapper, ANY_VERDICT, 120, "forwards")

        # The first second is left for warming up, and the report is written after the last sample that is kept.
        lines = (setup.scratch / "samples").read_text().splitlines()[1 : self.seconds - 1]
        samples = [[int(word) for word in line.split()] for line in lines]
        counts, foreign, dropped = trial["all"], trial["foreign"], trial["tester"]["dropped"]
        if len(samples) < 2 or foreign + dropped < 0.8 * self.flood_pps * self.seconds:
            raise Unmeasured(f"only {foreign} foreign frames arrived:\n{(setup.scratch / 'flood.log').read_text()}")
        resident = [kib / 1024 for kib, _ in samples]
        growth = max(resident) - resident[0]
        tap_pps = (samples[-1][1] - samples[0][1]) / (len(samples) - 1)
        if tap_pps == 0:
            raise Unmeasured("the flood did not reach the tap")
        is_exact = counts["sent"] == 2 * self.pps * self.seconds and dpdk.harmed(trial) == 0
        return Outcome(
            ours=f"{counts['sent']:,} sent and {counts['received']:,} received, {max(resident):.1f} MiB",
            beside=f"{foreign:,} foreign frames in {self.seconds} s, about {tap_pps / 1000:.0f} kpps to the tap",
            result=f"{dropped:,} dropped by the tester, +{growth:.2f} MiB",
            target=f"exact counts, +{self.growth_mib:g} MiB",
            met=is_exact and dropped == 0 and growth <= self.growth_mib,
        )


ROWS: dict[str, Row] = {"tap-flood": TapFlood(seconds=10, pps=5000, flood_pps=100_000, growth_mib=1)}
