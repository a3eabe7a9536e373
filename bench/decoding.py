"""The decoder beside libipt's and perf's, on the trace in ptsight.data."""

import os
import re
import shutil
import statistics
import sys
from pathlib import Path

import perfdata
from harness import find_perf
from measuring import LONGER, ROUNDS, SLOW_ROUNDS, Command, Figures, measure, peak_on_copies, ratio

BARE = "report -j 1, times faster (CPU)"
AS_HARDWARE = "  as hardware writes it, with cycles"


def race(libipt: Command, reports: list[Command]) -> tuple[int, list[float], list[str]]:
    """Return the instructions, libipt's times, and how many times faster each report is."""
    theirs: list[float] = []
    ours: list[list[float]] = [[] for _ in reports]
    for _ in range(SLOW_ROUNDS):
        theirs.append(measure(libipt).cpu)
        instructions, errors = map(int, Path("output").read_text().split())
        for times, report in zip(ours, reports):
            # A short run is at the mercy of a moment, which libipt's long one evens out.
            times.append(statistics.median(measure(report).cpu for _ in range(SLOW_ROUNDS)))
            totals = Path("output").read_text().splitlines()[1]
            if errors or not re.fullmatch(f"{instructions:,} instructions, .*, no gaps", totals):
                sys.exit(f"libipt found {instructions} instructions, {errors} errors; we: {totals}")
    return instructions, theirs, [ratio(theirs, times) for times in ours]


def bench_threads(ptsight: str) -> Figures:
    walls: dict[int, list[float]] = {1: [], 2: []}
    outputs = set()
    for _ in range(2 * ROUNDS - 1):
        for jobs, times in walls.items():
            times.append(measure([ptsight, "report", "--limit", "0", "-j", str(jobs)]).wall)
            outputs.add(Path("output").read_bytes())
    shards = [f"shard.{number}" for number in (1, 2, 3, 4)]
    made = [measure([ptsight, "report", "--shard", f"{path[-1]}/4", "-o", path]).cpu
            for path in shards]
    merged = measure([ptsight, "merge", "--limit", "0", *shards]).cpu
    if outputs != {Path("output").read_bytes()}:
        sys.exit("the report changed with the number of threads or shards")
    return {"report -j 2, times -j 1 (wall)": ratio(walls[1], walls[2]),
            "slowest of 4 shards + merge, seconds": f"{max(made):.2f} + {merged:.2f}"}


def bench_length(report: Command) -> Figures:
    with open("long.pt", "wb") as long:
        for _ in range(LONGER):
            with open("raw.pt", "rb") as raw:
                shutil.copyfileobj(raw, long)
    rounds = [[measure([*report, "-i", path]).cpu for path in ("long.pt", "raw.pt")]
              for _ in range(SLOW_ROUNDS)]
    os.unlink("long.pt")
    return {
        f"time on {LONGER} times the packets": ratio([long for long, _ in rounds],
                                                     [short for _, short in rounds]),
        **{f"{title}, peak MiB; on {LONGER} times":
           f"{peak_on_copies(command, 1)}; {peak_on_copies(command, LONGER)}"
           for title, command in [("report", report), ("--tree", [*report, "--tree"])]},
    }


def bench_decoding(build: Path, in_depth: bool) -> Figures:
    ptsight, libipt = str(build / "ptsight"), str(build / "tests/libipt_count")
    images = perfdata.extract("ptsight.data", "raw.pt")
    report = [ptsight, "report", "-j", "1", *perfdata.ptsight_arguments(images)]
    bare = [*report, "-i", "raw.pt"]
    instructions, theirs, (flat, tree) = race(
        [libipt, "raw.pt", *perfdata.libipt_arguments(images)], [bare, [*bare, "--tree"]])
    figures = {
        "instructions, equal to libipt's": f"{instructions:,}",
        "packets, MiB": f"{Path('raw.pt').stat().st_size / 2**20:.0f}",
        "libipt's block decoder, CPU seconds": f"{statistics.median(theirs):.1f}",
        BARE: flat,
        "  with --tree": tree,
    }
    if not in_depth:
        return figures
    measure([str(build / "tests/as_hardware"), "raw.pt", "timed.pt"])
    _, _, (figures[AS_HARDWARE],) = race([libipt, "timed.pt", *perfdata.libipt_arguments(images)],
                                         [[*report, "-i", "timed.pt"]])
    perf = [find_perf(), "report", "-f", "-i", "ptsight.data", "--stdio", "--itrace=i10000i"]
    figures["perf report, times faster (CPU)"] = ratio([statistics.median(theirs)],
                                                       [measure(perf).cpu])
    return {**figures, **bench_threads(ptsight), **bench_length(report)}
