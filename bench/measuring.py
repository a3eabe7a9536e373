"""Timing commands, and comparing the times."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Optional, Union

ROUNDS = 5
SLOW_ROUNDS = 3  # of libipt; callgrind and perf run once
LONGER = 10

Word = Union[str, Path]
Command = list[str]
Figures = dict[str, str]


@dataclass
class Cost:
    wall: float
    cpu: float


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{done.stderr}")
    return done.stdout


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


def ratio(slower: list[float], faster: list[float], decimals: int = 1) -> str:
    """The ratio of the medians, and the range of the ratios of single rounds."""
    singles = [one / other for one, other in zip(slower, faster)]
    spread = f" ({min(singles):.{decimals}f}-{max(singles):.{decimals}f})" * (len(singles) > 1)
    return f"{statistics.median(slower) / statistics.median(faster):.{decimals}f}{spread}"


def peak_memory(command: Command, stdin: Optional[IO[bytes]] = None) -> str:
    """Peak resident MiB, mapped files included."""
    measure(["/usr/bin/time", "-f", "%M", "-o", "peak", *command], stdin, os.devnull)
    return f"{int(Path('peak').read_text()) / 1024:.0f}"


def peak_on_copies(report: Command, copies: int) -> str:
    with subprocess.Popen(["cat", *["raw.pt"] * copies], stdout=subprocess.PIPE) as cat:
        return peak_memory([*report, "-i", "-"], cat.stdout)
