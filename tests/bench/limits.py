"""How soon the compiler refuses a spec that is past a limit, and how its cost grows up to them."""

import subprocess
from collections.abc import Callable

from rows import Outcome, Row
from tools import Setup, Unmeasured

BASE = """port a { speed = 1Gbps }
port b { speed = 1Gbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 10pps }
"""
MEMORY_CAP = 2_000_000_000
EXIT_WRONG = 2
MOST_SECONDS = 1
# For four times the work: 4 is in proportion and 16 is quadratic.
MOST_GROWTH = 6
FILES = 256
TWO_MILLION_ROUTES = "eth() / ipv4(dst = inc(10.0.0.0, count = 2M))"
MESH = """port p for i in 1..64 like a {}
stream m for i in 1..64, j in 1..64 if i != j like s { from = p[i], to = p[j] }
test t { send m for 1s
  expect m[i, j].lost == 0 for i in 1..64, j in 1..64 if i != j }
"""


def lines(count: int, line: str) -> str:
    return "".join(line.format(n=n, next=n + 1) + "\n" for n in range(count))


def streams(count: int) -> str:
    return f"stream m for i in 1..{count} like s {{}}\ntest t {{ send m for 1s }}"


def changed(attributes: str, duration: str = "1s") -> str:
    return f"stream m like s {{ {attributes} }}\ntest t {{ send m for {duration} }}"


def tests(count: int) -> str:
    return f"test t for i in 1..{count} {{ send s for 1s }}"


def refusals() -> dict[str, tuple[str, str]]:
    """For each limit, a spec that passes it and what the refusal must say."""
    return {
        "file size": ("#" * (4 << 20), "4MiB"),
        "files": ('import "0.traf"', "256 files"),
        "nesting": ("let x = " + "(" * 1_000_000, "64 levels"),
        "calls": (lines(64, "let f{n}() = f{next}()") + "let f64() = 1\nlet x = f0()", "64 deep"),
        "steps of calls": (lines(60, "let f{n}() = f{next}() + f{next}()") + "let f60() = 1\nlet x = f0()", "10M"),
        "steps of a filter": ("port p for i in 1..60000, j in 1..60000 if i == 0 like a {}", "10M"),
        "steps of sends": (streams(1000).replace("test t", "test t for n in 1..60000"), "10M"),
        "overflow": ("let x = 1G * 1G * 1G * 1G * 1G", "too large"),
        "list": ("let x = [" + "1, " * 1_000_000 + "]", "65,536"),
        "range": ("let x = 1..1G", "65,536"),
        "family": ("port p for i in 1..60000, j in 1..60000 like a {}", "65,536"),
        "subsets": ("let x = subsets(1..13)", "12 items"),
        "streams": (streams(65_536), "65,535"),
        "frames": (changed(f"count = {2**48 + 1}"), "2^48"),
        "days": (changed("", "721h"), "30 days"),
        "speed": ("port c { speed = 11Tbps }", "10Tbps"),
        "headers": ("let x = eth()" + " / vlan()" * 60_000, "32 headers"),
        "parts": (changed(f"rate = 1Mpps, packet = {TWO_MILLION_ROUTES}, track = [ipv4.dst]", "9s"), "1,048,576"),
        "frame size": (changed("size = 16385B"), "16KiB"),
    }


GROWING: dict[str, tuple[int, Callable[[int], str]]] = {
    "streams": (16_000, streams),
    "lets": (35_000, lambda n: lines(n, "let v{n} = {n}")),
    "tests": (16_000, tests),
    "tests and ports": (8_000, lambda n: f"port p for i in 1..{n} like a {{}}\n{tests(n)}"),
    "criteria": (16_000, lambda n: f"test t {{ send s for 1s\nexpect s.lost < i for i in 1..{n} }}"),
    "list items": (16_000, lambda n: changed(f"packet = eth() / ipv4(id = cycle({list(range(n))}))")),
}


def check(setup: Setup, runs: int, spec: str, refusal: str = "") -> tuple[float, float]:
    """The least CPU seconds of the runs, and the least peak KiB."""
    file, report = setup.scratch / "limits.traf", setup.scratch / "usage"
    file.write_text(f"{BASE}{spec}\n")
    wrapper = ["/usr/bin/time", "--format=%U %S %M", f"--output={report}", "prlimit", f"--as={MEMORY_CAP}"]
    seconds, peaks = [], []
    for _ in range(runs):
        done = subprocess.run([*wrapper, str(setup.trafspec), "check", str(file)], capture_output=True, text=True)
        if done.returncode != (EXIT_WRONG if refusal else 0) or refusal not in done.stderr:
            raise Unmeasured(f"`check` of {spec[:60]!r} exited with {done.returncode}:\n{done.stderr[:1000]}")
        user, system, peak = map(float, report.read_text().split()[-3:])
        # GNU time counts in hundredths.
        seconds.append(max(user + system, 0.01))
        peaks.append(peak)
    return min(seconds), min(peaks)


class Limits:
    def measure(self, setup: Setup, runs: int) -> Outcome:
        for n in range(FILES):
            (setup.scratch / f"{n}.traf").write_text(f'import "{n + 1}.traf"')
        refusal, limit = max((check(setup, runs, *case)[0], name) for name, case in refusals().items())
        mesh, _ = check(setup, runs, MESH)
        times, memories = [], []
        for name, (size, spec) in GROWING.items():
            small, large = check(setup, runs, spec(size)), check(setup, runs, spec(4 * size))
            times.append((large[0] / small[0], name))
            memories.append(large[1] / small[1])
        growth, grown = max(times)
        return Outcome(
            f"refusal {refusal:.2f} s ({limit}), mesh {mesh:.2f} s",
            "each spec at a quarter of its size",
            f"{growth:.1f}x the time ({grown}), {max(memories):.1f}x the memory",
            f"{MOST_SECONDS} s, {MOST_GROWTH}x",
            max(refusal, mesh) < MOST_SECONDS and max(growth, *memories) <= MOST_GROWTH,
        )


ROWS: dict[str, Row] = {"limits": Limits()}
