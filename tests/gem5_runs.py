"""Runs of programs/turns.c in a real gem5. As a script, this makes the stored ones anew."""

import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import TESTS, build, run

STORED = TESTS / "stored/gem5-turns.tar.xz"
STORED_ROUNDS = 2
FLOW_FLAGS = "ExecEnable,ExecUser,ExecKernel,ExecMacro,ExecFaulting,PseudoInst"


def find_gem5():
    return os.environ.get("GEM5") or pytest.skip("GEM5 does not name a gem5 binary")


def build_guest(source, *flags, out=None):
    return build(source, f"-I{TESTS.parent / 'include'}", f"-ffile-prefix-map={TESTS.parent}/=",
                 "-g0", *flags, out=out)


def simulate(folder, *command, model="timing", flags="PseudoInst", start=0):
    """Leave the log and the payload files in a folder."""
    run(find_gem5(), "--listener-mode=off", f"--outdir={folder}", f"--debug-flags={flags}",
        f"--debug-start={start}", "--debug-file=log", TESTS.parent / "integrations/gem5/se.py",
        "--cpu", model, "--cores", 4, *command, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
    return Path(folder)


def make_runs(folder, rounds):
    """The program is linked dynamically, to be small; its flow is logged from main() on."""
    program = build_guest("turns.c", "-no-pie", "-Wl,-z,now", out=folder / "turns")
    simulate(folder / "o3", program, rounds, model="o3")
    log = (simulate(folder / "timing", program, rounds) / "log").read_text()
    started = re.search(r"(\d+): .*m5sum", log)[1]
    simulate(folder / "flow", program, rounds, flags=FLOW_FLAGS, start=int(started) - 10000)


def store(folder):
    def anonymous(entry):
        entry.uname = entry.gname = ""
        entry.uid = entry.gid = entry.mtime = 0
        return entry

    with tarfile.open(STORED, "w:xz") as archive:
        for pattern in "turns", "*/log", "*/ptsight-*.bin":
            for path in sorted(folder.glob(pattern)):
                archive.add(path, path.relative_to(folder), filter=anonymous)


if __name__ == "__main__":
    if not os.environ.get("GEM5"):
        sys.exit("usage: GEM5=BINARY gem5_runs.py")
    with tempfile.TemporaryDirectory() as name:
        make_runs(Path(name), STORED_ROUNDS)
        store(Path(name))
