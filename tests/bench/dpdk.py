"""One measurement on DPDK's virtual devices. No PCI device is probed, and no network interface is touched."""

import json
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tools import EXIT_INVALID, HERE, SPEC, Command, Setup, Unmeasured, run, run_trial

RETURNING, STREAMS, HERO_MIX = HERE / "returning.traf", HERE / "streams1000.traf", HERE / "hero-mix.traf"
STACKS = HERE / "stacks.traf"
NULL_DEVICES = ("net_null0,no-rx=1", "net_null1,no-rx=1")
EAL = ["--no-pci", "--no-huge", "-m", "512", "--no-shconf", "--no-telemetry"]
OFFERED_PPS = 200_000_000
# How long after its planned end a late sender goes on.
GRACE_SECONDS = 0.001
CUT_OFF = f'rate = "0%", lateness = "{GRACE_SECONDS}s"'
PEER_SECONDS = 120


def lab(devices: Sequence[str], cores: Sequence[int], tolerance: str, queues: int = 1) -> str:
    ports = (
        f'ports.{name} = {{ driver = "dpdk", device = {json.dumps(device)}, queues = {queues} }}\n'
        for name, device in zip("ab", devices)
    )
    settings = f"cores = {list(cores)}, run_to_completion = true, eal = {json.dumps(EAL)}"
    return f"{''.join(ports)}dpdk = {{ {settings} }}\ntolerance = {{ {tolerance} }}"


def memif(setup: Setup, role: str) -> str:
    return f"net_memif0,role={role},socket={setup.scratch / 'memif'},socket-abstract=no,rsize=12"


def overload(setup: Setup, spec: Path, lab_text: str, **more_values: str) -> tuple[dict[str, Any], float]:
    """Asks for more than can be sent. Returns the trial, and the seconds after which the sender had to stop."""
    values = {"rate": f"{OFFERED_PPS}pps", "frames": str(OFFERED_PPS * setup.seconds)}
    if spec in (STREAMS, HERO_MIX):
        values = {"duration": f"{setup.seconds}s"}
    trial, took = run_trial(setup, spec, lab_text, values | more_values, exit_codes=[EXIT_INVALID])
    if took < setup.seconds or not trial["all"]["sent"]:
        raise Unmeasured(f"the trial did not run to its end: {trial['tester']['faults']}")
    return trial, setup.seconds + GRACE_SECONDS


def transmit(setup: Setup, spec: Path = SPEC, **values: str) -> float:
    """Frames a second that net_null took."""
    trial, seconds = overload(setup, spec, lab(NULL_DEVICES, [setup.cpu], CUT_OFF), **values)
    return int(trial["all"]["sent"]) / seconds


def transmit_on(setup: Setup, spec: Path, cores: int) -> tuple[float, float]:
    """With two queues: the frames a second, and the seconds of the plan that even the slowest core had sent."""
    cpus = [setup.cpu, setup.spare_cpu][:cores]
    trial, seconds = overload(setup, spec, lab(NULL_DEVICES, cpus, CUT_OFF, queues=2))
    return int(trial["all"]["sent"]) / seconds, seconds - trial["tester"]["max_lateness"] / 1e9


def loop(setup: Setup, device: str) -> tuple[float, int]:
    """Frames a second that came back intact, and how many did not."""
    trial, seconds = overload(setup, RETURNING, lab([device], [setup.cpu], CUT_OFF))
    return int(trial["all"]["received"]) / seconds, harmed(trial)


def harmed(trial: dict[str, Any]) -> int:
    """The frames that were not received exactly once and intact."""
    counts = trial["all"]
    wrong = sum(int(counts[name]) for name in ("duplicates", "corrupted", "misdirected"))
    return wrong + max(abs(int(counts["sent"]) - int(counts["received"])), int(trial["tester"]["dropped"] or 0))


def analyse(setup: Setup) -> float:
    if setup.analyser is None:
        raise Unmeasured("the analyser's benchmark was not built")
    return float(run(["taskset", "-c", str(setup.cpu), setup.analyser, SPEC, str(4 * setup.frames)])[0])


@contextmanager
def beside(command: Command) -> Iterator[IO[str]]:
    """Runs a peer, whose output is lent, until the block ends or its time is up."""
    words = ["stdbuf", "--output=L", *map(str, command)]
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(words, text=True, **pipes) as peer:
        watchdog = threading.Timer(PEER_SECONDS, peer.kill)
        watchdog.start()
        try:
            assert peer.stdout
            yield peer.stdout
        finally:
            peer.send_signal(signal.SIGINT)
            peer.communicate()
            watchdog.cancel()


def await_line(output: IO[str], pattern: str) -> re.Match[str]:
    passed = []
    for line in output:
        if found := re.search(pattern, line):
            return found
        passed.append(line)
    raise Unmeasured(f"a peer ended without printing `{pattern}`:\n{''.join(passed)}")


def testpmd(cpu: int, device: str, *options: str) -> Command:
    """Its main thread only sleeps, so it shares the CPU. Its buffers are packed, as ours are, which makes it quicker."""
    packed = ["--mp-alloc=anon", "--no-iova-contig"]
    return ["dpdk-testpmd", f"--lcores=0@{cpu},1@{cpu}", *EAL, "--vdev", device, "--", *packed, *options]


def testpmd_rate(setup: Setup, device: str, counter: str, *work: str) -> float:
    """By its own count and clock, for the first period in which it is under way."""
    options = ["--port-topology=loop", "--total-num-mbufs=8192", f"--stats-period={setup.seconds}", *work]
    with beside(testpmd(setup.cpu, device, *options)) as output:
        await_line(output, counter)
        return float(await_line(output, counter + r":\s*([1-9]\d*)")[1])


def testpmd_transmit(setup: Setup, size: int = 64) -> float:
    work = ["--forward-mode=txonly", "--txonly-multi-flow", f"--txpkts={size - 4}"]
    return testpmd_rate(setup, NULL_DEVICES[0], "Tx-pps", *work)


def testpmd_replay(setup: Setup, capture: Path, frames: int) -> float:
    """With no file to write, net_pcap frees what it is given to send, as net_null does."""
    # It keeps the capture in its own pool of buffers.
    work = ["--forward-mode=io", "--no-flush-rx", f"--total-num-mbufs={frames + 8192}"]
    return testpmd_rate(setup, f"net_pcap0,rx_pcap={capture},infinite_rx=1", "Tx-pps", *work)


def testpmd_loop(setup: Setup, device: str) -> float:
    # This mode counts the FCS in its length.
    return testpmd_rate(setup, device, "Rx-pps", "--forward-mode=flowgen", "--txpkts=64")


@contextmanager
def forwarder(setup: Setup) -> Iterator[str]:
    """testpmd on the spare CPU, sending back whatever comes. Lends the device that reaches it."""
    # It waits for a full ring, so every loss is the tester's.
    script = setup.scratch / "forwarder"
    script.write_text("set fwd io retry\nset burst tx delay 1 retry 500000\n")
    options = [f"--cmdline-file={script}", "--port-topology=loop", "--total-num-mbufs=8192", "--burst=64"]
    (setup.scratch / "memif").unlink(missing_ok=True)
    with beside(testpmd(setup.spare_cpu, memif(setup, "server"), *options, "--stats-period=3600")) as output:
        await_line(output, "io packet forwarding with retry")
        yield memif(setup, "client")
