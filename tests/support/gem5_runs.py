"""Running a real gem5, and the runs of one that gem5_store.py has stored."""

import os
import re
import tarfile
from itertools import accumulate
from pathlib import Path

import pytest

from harness import TESTS, build, run

STORED = TESTS / "stored/gem5-turns.tar.xz"
STORED_SYSTEM = TESTS / "stored/gem5-system.tar.xz"
STORED_ROUNDS = 2
FLOW_FLAGS = "ExecEnable,ExecUser,ExecKernel,ExecMacro,ExecFaulting,PseudoInst"
EXEC_LINE = re.compile(r"^ *\d+: system\.\w+?(\d*): 0x(\w+) +: *(\w*)", re.M)


def find_gem5():
    return os.environ.get("GEM5") or pytest.skip("GEM5 does not name a gem5 binary")


def build_guest(source, *flags, out=None):
    return build(source, f"-I{TESTS.parent / 'include'}", f"-ffile-prefix-map={TESTS.parent}/=",
                 "-g0", *flags, out=out)


def run_gem5(folder, configuration, *arguments, flags="PseudoInst", start=0):
    """Leave the log and the payload files in a folder."""
    run(find_gem5(), "--listener-mode=off", f"--outdir={folder}", f"--debug-flags={flags}",
        f"--debug-start={start}", "--debug-file=log",
        TESTS.parent / "integrations/gem5" / configuration, *arguments,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
    return Path(folder)


def simulate(folder, *command, model="timing", **options):
    return run_gem5(folder, "se.py", "--cpu", model, "--cores", 4, *command, **options)


def unpack_system(folder):
    """Its logs have the differences of their ticks, which compress better."""
    with tarfile.open(STORED_SYSTEM) as archive:
        archive.extractall(folder)
    for path in folder.glob("*/log.steps"):
        steps, texts = zip(*(line.split(":", 1) for line in path.read_text().splitlines()))
        path.with_suffix("").write_text("".join(
            f"{tick:7}:{text}\n" for tick, text in zip(accumulate(map(int, steps)), texts)))
