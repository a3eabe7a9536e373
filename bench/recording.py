"""What recording costs on everyday programs, beside callgrind and uftrace."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import ROUNDS, Command, Figures, measure, ratio

PEERS = {
    "callgrind": ["valgrind", "--tool=callgrind", "--trace-children=yes",
                  "--callgrind-out-file=peer/%p"],
    "uftrace -P .": ["uftrace", "record", "--force", "-P", ".", "-d", "peer/data"],
}
PEER_SECONDS = 45
SUMMED = ("record", "record -z", "top", "report -j 1")
THREAD_COUNTS = (2, 8, 32)
STEPS = 200_000_000  # of all threads together


def time_peer(command: Command, expected: bytes, native: float) -> str:
    """A peer that changes what the program prints, or its status, has failed."""
    os.mkdir("peer")
    with open("output", "wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL,
                                   stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            is_right = process.wait(PEER_SECONDS) == 0 and Path("output").read_bytes() == expected
            figure = f"{(time.perf_counter() - start) / native:.1f}" if is_right else "fails"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            figure = f"over {PEER_SECONDS / native:.0f}"
    shutil.rmtree("peer")
    return figure


def check_whole(path: str) -> None:
    if "no gaps" not in Path(path).read_text().split("Final:")[-1]:
        sys.exit("a trace has gaps")


def bench_recording(ptsight: str, program: Command) -> Figures:
    """All are wall times, as times native."""
    tracers: dict[str, Command] = {
        "native": [],
        "record": [ptsight, "record", "--"],
        "--no-syscalls": [ptsight, "record", "--no-syscalls", "-o", "bare", "--"],
        "record -z": [ptsight, "record", "-z", "-o", "compressed", "--"],
        "top": [ptsight, "top", "-o", "snapshots", "--"],
    }
    walls: dict[str, list[float]] = {name: [] for name in [*tracers, "report -j 1"]}
    outputs = set()
    for _ in range(ROUNDS):
        for trace in ("ptsight.data", "bare", "compressed"):
            Path(trace).unlink(missing_ok=True)
        for name, tracer in tracers.items():
            walls[name].append(measure(tracer + program).wall)
            outputs.add(Path("output").read_bytes())
        walls["report -j 1"].append(measure([ptsight, "report", "-j", "1"]).wall)
        check_whole("output")
        check_whole("snapshots")
    if len(outputs) != 1:
        sys.exit("the program's output changed under a tracer")
    native, size = statistics.median(walls["native"]), os.path.getsize("ptsight.data")
    return {
        "native, s": f"{native:.2f}",
        **{name: ratio(walls[name], walls["native"]) for name in SUMMED},
        "record, times --no-syscalls": ratio(walls["record"], walls["--no-syscalls"], 2),
        **{name: time_peer(peer + program, min(outputs), native) for name, peer in PEERS.items()},
        "MiB": f"{size / 2**20:.0f}",
        "-z shrinks": f"{size / os.path.getsize('compressed'):.1f}",
    }


def sum_up(rows: list[Figures]) -> dict[str, Figures]:
    ratios = {name: [float(row[name].split()[0]) for row in rows] for name in SUMMED}
    return {f"mean of {len(rows)}": {name: f"{statistics.geometric_mean(each):.2f}"
                                     for name, each in ratios.items()},
            "worst": {name: f"{max(each):.1f}" for name, each in ratios.items()}}


def bench_consumers(build: Path) -> dict[str, Figures]:
    """The same work in more and more threads. Serial is what no second consumer could share."""
    rows = {}
    for mode in (["top", "-o", "snapshots"], ["record", "-z"], ["record"]):
        for count in THREAD_COUNTS:
            program = ["./busy_threads", str(count), str(STEPS // count)]
            native = measure(program).cpu
            Path("ptsight.data").unlink(missing_ok=True)
            traced = measure([str(build / "tests/ptsight_metered"), *mode, "--", *program]).cpu
            times = Path("errors").read_text().splitlines()[-1]
            whole, locked, *consumers = map(float, times.split())
            rows[f"{' '.join(mode[:1] if 'top' in mode else mode)}, {count}"] = {
                "CPU, times native": f"{traced / native:.1f}",
                "ptsight's, s": f"{whole:.2f}",
                "consumers, s": " + ".join(f"{each:.2f}" for each in consumers),
                "serial, %": f"{100 * (whole - sum(consumers) + locked) / whole:.0f}",
            }
    return rows
