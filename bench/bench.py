"""Measures ptsight beside its peers, in one run, and prints ratios.

usage: bench.py BUILD [WORKLOAD or PART]...

The parts are recording, consumers, time, decoding, script, debugging and tracepoints.
"""

import os
import pty
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gem5_points
import guest_events
import perfdata
from agreement import bench_agreement
from decoding import AS_HARDWARE, BARE, bench_decoding
from harness import find_perf
from measuring import LONGER, ROUNDS, Command, Figures, measure, peak_on_copies, ratio
from points import bench_points
from recording import bench_consumers, bench_recording, sum_up

SCRIPT_MIB = {"--itrace=b": 4, "--call-trace": 16}  # of packets, which take perf up to 20 s
PARTS = {"recording", "consumers", "time", "decoding", "script", "debugging", "tracepoints"}
UNTUNED = {"perl", "xz"}  # they show whether the gains hold elsewhere, so nothing is tuned on them


def bench_debugging(ptsight: str, program: Command) -> Figures:
    """Time LLDB's `continue` from the program's start to its end, with the default rings."""
    clock = "script import time; print(time.perf_counter(), file=open('clock', 'a'))"
    commands = ["processor-trace start all", clock, "continue", clock]
    debug = [ptsight, "debug", "--lldb", "--batch", *(f"--command={each}" for each in commands)]
    recorded, continued = [], []
    for _ in range(ROUNDS):
        Path("ptsight.data").unlink(missing_ok=True)
        recorded.append(measure([ptsight, "record", "--", *program]).wall)
        measure([*debug, "--", *program])
        start, end = map(float, Path("clock").read_text().split()[-2:])
        continued.append(end - start)
    return {"continue in LLDB, times record (wall)": ratio(continued, recorded)}


def count_events(command: Command) -> int:
    """perf's --call-trace also shows packets that are no calls."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return int(subprocess.check_output(["grep", "-cvE", " (psb|cbr)"], stdin=process.stdout))


def bench_script(ptsight: str, program: Command) -> Figures:
    """Print the end of a run, as perf would take many minutes for all of it."""
    figures: Figures = {}
    for number, (view, size) in enumerate(SCRIPT_MIB.items()):
        measure([ptsight, "record", "-o", "end", "--snapshot", f"{size}M", "--", *program])
        tools = [[tool, "script", "-f", "-i", "end", view] for tool in (find_perf(), ptsight)]
        counts = [count_events(tool) for tool in tools]
        if counts[0] != counts[1]:
            sys.exit(f"perf script {view} printed {counts[0]} events, and we {counts[1]}")
        ours = [measure(tools[1], to=os.devnull).cpu for _ in range(ROUNDS)]
        theirs = [measure(tools[0], to=os.devnull).cpu] * ROUNDS
        bare = [ptsight, "script", view,
                *perfdata.ptsight_arguments(perfdata.extract("end", "raw.pt"))]
        distinct = " " * number
        figures |= {
            f"script {view}, times faster": ratio(theirs, ours),
            f"  lines, as many as perf's{distinct}": f"{counts[0]:,}",
            f"  peak MiB, and on {LONGER} times as much{distinct}":
                f"{peak_on_copies(bare, 1)}, {peak_on_copies(bare, LONGER)}",
        }
    return figures


def bench_first_figures(ptsight: str, program: Command) -> Figures:
    """Time from starting top in a terminal to the first row of its table."""
    quiet = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *program]
    start = time.perf_counter()
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(ptsight, [ptsight, "top", "--", *quiet], {**os.environ, "TERM": "xterm"})
    shown = b""
    while not re.search(rb"\d\.\d+%", shown):
        shown += os.read(terminal, 65536)
    seconds = time.perf_counter() - start
    os.kill(pid, signal.SIGTERM)
    os.close(terminal)
    os.waitpid(pid, 0)
    return {"first figures, s": f"{seconds:.2f}"}


def print_table(columns: dict[str, Figures]) -> None:
    print(f"\n{'':40}" + "".join(f"{name:>18}" for name in columns))
    for title in next(iter(columns.values())):
        print(f"{title:40}" + "".join(f"{each.get(title, ''):>18}" for each in columns.values()))
    tuned = [figures for name, figures in columns.items() if name not in UNTUNED]
    for title in (BARE, AS_HARDWARE):
        if tuned and title in tuned[0]:
            mean = statistics.geometric_mean(float(each[title].split()[0]) for each in tuned)
            print(f"geometric mean of the first {len(tuned)}, {title.strip()}: {mean:.1f}")
    print("Ratios are of medians, with the range of single rounds in brackets.", flush=True)


def print_rows(title: str, rows: dict[str, Figures]) -> None:
    headings = list(next(iter(rows.values())))
    table = [["", *headings], *([name, *(row.get(each, "") for each in headings)]
                                for name, row in rows.items())]
    widths = [max(map(len, column)) + 2 for column in zip(*table)]
    print(f"\n{title}")
    for cells in table:
        print("".join(cell.ljust(width) for cell, width in zip(cells, widths)).rstrip(), flush=True)


def bench_workload(build: Path, program: Command, parts: set[str], in_depth: bool) -> Figures:
    ptsight = str(build / "ptsight")
    figures: Figures = {}
    if "decoding" in parts:
        measure([ptsight, "record", "--", *program])
        figures |= bench_decoding(build, in_depth)
    if "script" in parts and in_depth:
        figures |= bench_script(ptsight, program)
    if "debugging" in parts and in_depth:
        figures |= bench_debugging(ptsight, program)
    return figures


def bench_tracepoints(build: Path) -> None:
    print("\nA tracepoint of two integers:")
    for title, figure in bench_points(str(build / "ptsight")).items():
        print(f"{title:40}{figure:>18}")
    print("\nGuest instructions for a kernel event under QEMU:", *guest_events.measure(build),
          sep="\n")
    if columns := gem5_points.bench_gem5_points(build):
        gem5_points.print_columns(columns)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    parts = PARTS & set(sys.argv[2:]) or PARTS
    workloads = set(sys.argv[2:]) - PARTS
    prepare = Path(__file__).resolve().parent / "prepare"
    os.environ["PYTHONHASHSEED"] = "0"

    ptsight = str(build / "ptsight")
    costs, columns, times = {}, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for line in subprocess.check_output([prepare, "."], text=True).splitlines():
            label, *program = shlex.split(line)
            only, _, name = label.rpartition(":")
            if workloads and name not in workloads:
                continue
            own = parts & set(only.split(",")) if only else parts
            if own - {"consumers", "tracepoints"}:
                print(f"measuring {name}", file=sys.stderr)
            if "recording" in own:
                costs[name] = bench_recording(ptsight, program) | bench_first_figures(ptsight,
                                                                                      program)
            if own & {"decoding", "script", "debugging"}:
                columns[name] = bench_workload(build, program, own, name not in UNTUNED)
            if "time" in own:
                times[name] = bench_agreement(ptsight, program)
        if costs:
            tuned = [row for name, row in costs.items() if name not in UNTUNED]
            print_rows("Wall time, times native", costs | (sum_up(tuned) if tuned else {}))
            walls = [measure([ptsight, "record", "true"]).wall for _ in range(21)]
            print(f"record true: {1000 * statistics.median(walls):.1f} ms")
        if "consumers" in parts:
            print_rows("Busy threads", bench_consumers(build))
        for table in filter(None, (columns, times)):
            print_table(table)
        if "tracepoints" in parts:
            bench_tracepoints(build)


if __name__ == "__main__":
    main()
