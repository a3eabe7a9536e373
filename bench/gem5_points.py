"""Measures the cycles that a tracepoint adds to a loop in gem5.

usage: GEM5=BINARY gem5_points.py BUILD
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from measuring import Figures, Word, output_of

ROOT = Path(__file__).resolve().parents[1]
MODELS = {"timing": "TimingSimple", "o3": "O3"}
TRACEPOINTS = {"empty": "a point, no words", "point": "a point, four words",
               "computed": "a point, four computed words", "event": "an event, four fields"}
LOOPS = ("chained", "parallel")
RUNS_OF_A_LOOP = 2  # the first is not timed


def compile_guest(source: str, folder: Path) -> Path:
    program = folder / Path(source).stem
    output_of("cc", "-O2", "-static", f"-I{ROOT / 'include'}", ROOT / "bench" / source,
              "-o", program)
    return program


def simulate(folder: Path, configuration: str, *arguments: Word) -> str:
    return output_of(os.environ["GEM5"], "--quiet", "--listener-mode=off", f"--outdir={folder}",
                     "--debug-flags=PseudoInst", "--debug-file=log",
                     ROOT / "integrations/gem5" / configuration, *arguments)


def imported_events(ptsight: Path, folder: Path, *arguments: Word) -> list[Any]:
    trace = folder / "ptsight.data"
    output_of(ptsight, "import", "gem5", "--log", folder / "log", "-o", trace, *arguments)
    lines = output_of(ptsight, "events", "--json", "-i", trace).splitlines()
    return [json.loads(line) for line in lines]


def added_cycles(ptsight: Path, model: str) -> dict[str, list[float]]:
    """Return what each kind of tracepoint adds to a round of each loop."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = compile_guest("gem5_points.c", folder)
        lines = simulate(folder, "se.py", "--cpu", model, program).splitlines()
        events = imported_events(ptsight, folder, "--elf", program)
    counts = Counter(event["name"] for event in events)
    rows = {words[0]: words[1:] for words in map(str.split, lines) if words}
    expected = int(rows["rounds"][0]) * RUNS_OF_A_LOOP * len(LOOPS)
    if counts != dict.fromkeys(TRACEPOINTS, expected):
        sys.exit(f"gem5 should have recorded {expected} of each tracepoint, and has {counts}")
    return {kind: [float(cycles) - float(bare) for cycles, bare in zip(rows[kind], rows["bare"])]
            for kind in TRACEPOINTS}


def bench_gem5_points(build: Path) -> dict[str, Figures]:
    """Return a column of added cycles for each CPU model and loop; none without GEM5."""
    if not os.environ.get("GEM5"):
        print("skipped the tracepoints in gem5: GEM5 names no binary", file=sys.stderr)
        return {}
    columns = {}
    for model, title in MODELS.items():
        added = added_cycles(build / "ptsight", model)
        for number, loop in enumerate(LOOPS):
            columns[f"{title}, {loop}"] = {f"{text}, cycles": f"{added[kind][number]:.1f}"
                                           for kind, text in TRACEPOINTS.items()}
    return columns


def print_columns(columns: dict[str, Figures]) -> None:
    for name, figures in columns.items():
        print(name)
        for title, figure in figures.items():
            print(f"  {title:40}{figure:>8}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print_columns(bench_gem5_points(Path(sys.argv[1]).resolve()))
