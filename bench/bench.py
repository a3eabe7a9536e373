"""Measures ptsight beside its peers, in one run, and prints ratios.

usage: bench.py BUILD [WORKLOAD]...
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
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Optional

import perfdata
from harness import find_perf

ROUNDS = 5
SLOW_ROUNDS = 3  # of libipt; callgrind and perf run once
LONGER = 10
SCRIPT_MIB = {"--itrace=b": 4, "--call-trace": 16}  # of packets, which take perf up to 20 s

Command = list[str]
Figures = dict[str, str]


@dataclass
class Cost:
    wall: float
    cpu: float


def measure(command: Command, stdin: Optional[IO[bytes]] = None, to: str = "output") -> Cost:
    """Run a command, and leave its output in a file."""
    with open(to, "wb") as output, open("errors", "wb") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = status
    if status:
        sys.exit(f"{shlex.join(command)} failed:\n{Path('errors').read_text()}")
    return Cost(wall, usage.ru_utime + usage.ru_stime)


def ratio(slower: list[float], faster: list[float]) -> str:
    """The ratio of the medians, and the range of the ratios of single rounds."""
    singles = [one / other for one, other in zip(slower, faster)]
    spread = f" ({min(singles):.1f}-{max(singles):.1f})" if len(singles) > 1 else ""
    return f"{statistics.median(slower) / statistics.median(faster):.1f}{spread}"


def bench_recording(ptsight: str, program: Command) -> Figures:
    tracers: dict[str, Command] = {
        "native": [],
        "top": [ptsight, "top", "--json", "-o", "snapshots", "--"],
        "record": [ptsight, "record", "--"],
        "callgrind": ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind"],
    }
    walls: dict[str, list[float]] = {name: [] for name in tracers}
    outputs = set()
    for number in range(ROUNDS):
        Path("ptsight.data").unlink(missing_ok=True)
        for name, tracer in tracers.items():
            if name != "callgrind" or number == 0:
                walls[name].append(measure(tracer + program).wall)
                outputs.add(Path("output").read_bytes())
    if len(outputs) != 1:
        sys.exit("the program's output changed under a tracer")
    figures = {"native, seconds": f"{statistics.median(walls['native']):.2f}"}
    for name in ("record", "top", "callgrind"):
        figures[f"{name}, times native (wall)"] = ratio(walls[name], walls["native"])
    return figures


def peak_memory(command: Command, stdin: Optional[IO[bytes]] = None) -> str:
    """Peak resident MiB, mapped files included."""
    measure(["/usr/bin/time", "-f", "%M", "-o", "peak", *command], stdin, os.devnull)
    return f"{int(Path('peak').read_text()) / 1024:.0f}"


def peak_on_copies(report: Command, copies: int) -> str:
    with subprocess.Popen(["cat", *["raw.pt"] * copies], stdout=subprocess.PIPE) as cat:
        return peak_memory([*report, "-i", "-"], cat.stdout)


def bench_decoding(build: Path) -> Figures:
    images = perfdata.extract("ptsight.data", "raw.pt")
    report = [str(build / "ptsight"), "report", "-j", "1", *perfdata.ptsight_arguments(images)]
    libipt = [str(build / "tests/libipt_count"), "raw.pt", *perfdata.libipt_arguments(images)]
    theirs, ours, with_tree = [], [], []
    for _ in range(SLOW_ROUNDS):
        theirs.append(measure(libipt).cpu)
        instructions, errors = map(int, Path("output").read_text().split())
        ours.append(measure([*report, "-i", "raw.pt"]).cpu)
        totals = Path("output").read_text().splitlines()[1]
        if errors or not re.fullmatch(f"{instructions:,} instructions, .*, no gaps", totals):
            sys.exit(f"libipt found {instructions} instructions, {errors} errors; we: {totals}")
        with_tree.append(measure([*report, "-i", "raw.pt", "--tree"]).cpu)
    return {
        "instructions, equal to libipt's": f"{instructions:,}",
        "packets, MiB": f"{Path('raw.pt').stat().st_size / 2**20:.0f}",
        "libipt's block decoder, CPU seconds": f"{statistics.median(theirs):.1f}",
        "report -j 1, times faster (CPU)": ratio(theirs, ours),
        "report -j 1 --tree, times faster": ratio(theirs, with_tree),
        "report, peak MiB": peak_on_copies(report, 1),
        f"  on {LONGER} times the packets": peak_on_copies(report, LONGER),
        "report --tree, peak MiB": peak_on_copies([*report, "--tree"], 1),
        f"  on {LONGER} times the packets ": peak_on_copies([*report, "--tree"], LONGER),
    }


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
    figures = {}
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
    while not re.search(rb"\d\.\d\d%", shown):
        shown += os.read(terminal, 65536)
    seconds = time.perf_counter() - start
    os.kill(pid, signal.SIGTERM)
    os.close(terminal)
    os.waitpid(pid, 0)
    return {"top's first figures, seconds": f"{seconds:.2f}"}


def print_table(columns: dict[str, Figures]) -> None:
    print(f"\n{'':38}" + "".join(f"{name:>19}" for name in columns))
    for title in next(iter(columns.values())):
        print(f"{title:38}" + "".join(f"{figures[title]:>19}" for figures in columns.values()))
    print("\nRatios are of medians, with the range of single rounds in brackets.")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    ptsight = str(build / "ptsight")
    prepare = Path(__file__).resolve().parent / "prepare"
    os.environ["PYTHONHASHSEED"] = "0"

    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for line in subprocess.check_output([prepare, "."], text=True).splitlines():
            name, *program = shlex.split(line)
            if name in sys.argv[2:] or not sys.argv[2:]:
                print(f"measuring {name}", file=sys.stderr)
                columns[name] = {**bench_recording(ptsight, program),
                                 **bench_first_figures(ptsight, program), **bench_decoding(build),
                                 **bench_script(ptsight, program),
                                 **bench_debugging(ptsight, program)}
    print_table(columns)


if __name__ == "__main__":
    main()
