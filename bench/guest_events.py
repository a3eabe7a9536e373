"""The guest instructions that a kernel event adds under QEMU: with ptsight.ko, and with ftrace.

usage: guest_events.py [BUILD]

One boot runs the same spans with no tracing, and then with each event in each tracer. A cost is the
median span less the median without tracing, so it includes the kernel's way to the probe.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 500
TRACERS = {"ptsight": "/sys/module/ptsight/parameters/events",
           "ftrace": "/sys/kernel/tracing/set_event"}


class Event(NamedTuple):
    name: str
    span: str  # of tests/programs/kernel_work.c
    per_span: int
    least_saving: float


EVENTS = [Event("sched_switch", "two_switches", 2, 0.9), Event("sys_enter", "one_call", 1, 0.8)]


class Cost(NamedTuple):
    event: Event
    ptsight: float
    ftrace: float

    @property
    def saving(self) -> float:
        return 1 - self.ptsight / self.ftrace

    @property
    def is_met(self) -> bool:
        return self.saving >= self.event.least_saving

    def __str__(self) -> str:
        return (f"{self.event.name}: {self.ptsight:.0f} guest instructions against ftrace's "
                f"{self.ftrace:.0f}, {self.saving:.1%} fewer "
                f"(at least {self.event.least_saving:.0%})")


def record(ptsight: Path, folder: str) -> list[dict[str, list[int]]]:
    """Return the lengths of the spans of each run in the guest, by their names."""
    subprocess.run(["cc", "-O2", "-pthread", f"-I{ROOT}/include", "-o", "kernel_work",
                    ROOT / "tests/programs/kernel_work.c"], cwd=folder, check=True)
    work = f"./kernel_work cost {ROUNDS}"
    steps = [work] + [f"echo {event.name} >{switch}; {work}; echo >{switch}"
                      for event in EVENTS for switch in TRACERS.values()]
    # With one CPU every instruction that is counted is the span's own.
    subprocess.run([ptsight, "vm", "--instructions", "--cpus", "1", "-e", "", "--file",
                    "kernel_work", "--", "sh", "-ec", "\n".join(steps)], cwd=folder, check=True)
    names = ",".join(event.span for event in EVENTS)
    lines = subprocess.run([ptsight, "events", "--json", "-e", names], cwd=folder, check=True,
                           stdout=subprocess.PIPE).stdout.splitlines()
    events = [json.loads(line) for line in lines]
    runs: dict[int, dict[str, list[int]]] = {}
    for begin, end in zip(events[::2], events[1::2]):
        length = end["time"] - begin["time"]
        runs.setdefault(begin["tid"], {}).setdefault(begin["name"], []).append(length)
    assert len(runs) == len(steps)
    return list(runs.values())


def measure(build: Path) -> list[Cost]:
    with tempfile.TemporaryDirectory() as folder:
        untraced, *traced = record(build.resolve() / "ptsight", folder)

    def added(run: dict[str, list[int]], event: Event) -> float:
        more = statistics.median(run[event.span]) - statistics.median(untraced[event.span])
        return more / event.per_span

    return [Cost(event, added(ours, event), added(theirs, event))
            for event, ours, theirs in zip(EVENTS, traced[::2], traced[1::2])]


def main() -> int:
    costs = measure(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build")
    print(*costs, sep="\n")
    return 0 if all(cost.is_met for cost in costs) else 1


if __name__ == "__main__":
    sys.exit(main())
