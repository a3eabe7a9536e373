"""Building programs and running ptsight, for all tests."""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from glob import glob
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
BUILD = TESTS.parent / os.environ.get("PTSIGHT_BUILD", "build")
REAL_PTSIGHT = str(BUILD / "ptsight")
DOUBLED_PTSIGHT = str(BUILD / "tests/double/ptsight")  # sees no hardware unless it is given some
# Only the tests of the hardware back ends want `auto` to find PT.
HAS_PT = Path("/sys/bus/event_source/devices/intel_pt").exists()
PTSIGHT = DOUBLED_PTSIGHT if HAS_PT else REAL_PTSIGHT


def run(*command, status=0, **options):
    """Run a command, and check its exit status unless that is None."""
    options = {"stdin": subprocess.DEVNULL, "timeout": 300, **options}
    done = subprocess.run([str(word) for word in command], capture_output=True,
                          encoding="utf-8", errors="surrogateescape", **options)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stderr
    return done


def ptsight(*arguments, **options):
    return run(PTSIGHT, *arguments, **options)


def shell_status(done):
    return 128 - done.returncode if done.returncode < 0 else done.returncode


def build(source, *flags, out=None, compiler="cc"):
    """Compile a file of tests/programs into the current folder."""
    out = Path(out or Path(source).stem).resolve()
    run(compiler, "-O1", "-g", "-w", "-pthread", f"-I{TESTS / 'cases'}",
        TESTS / "programs" / source, *flags, "-o", out)
    return out


def build_text(text, *flags, out="program"):
    Path("program.c").write_text(text)
    return build(Path("program.c").resolve(), *flags, out=out)


class Report(dict):
    """The JSON of a report."""

    def symbol(self, name):
        found, = (row for row in self["symbols"] if row["name"] == name)
        return found

    def calls(self, name):
        return sum(row["calls"] for row in self["symbols"] if row["name"] == name)

    def edge(self, caller, callee):
        return sum(edge["calls"] for edge in self["edges"]
                   if (edge["caller"], edge["callee"]) == (caller, callee))

    def counts(self):
        """Everything that does not depend on time, addresses or ids."""
        keys = ("name", "module", "calls", "self_instructions", "total_instructions")
        edges = [{key: value for key, value in edge.items() if not key.endswith("_id")}
                 for edge in self["edges"]]
        return (self["totals"]["instructions"], edges, self["watches"],
                [[row[key] for key in keys] for row in self["symbols"]])

    @property
    def gaps(self):
        return self["totals"]["gaps"]


def report(*arguments, **options):
    return Report(json.loads(ptsight("report", "--json", *arguments, **options).stdout))


def in_shards(count, *arguments, size=2048, **options):
    """Report by way of shards. Their ranges are tiny, so that cuts fall everywhere."""
    paths = [f"shard.{number}" for number in range(1, count + 1)]
    for number, path in enumerate(paths, 1):
        ptsight("report", *arguments, "--shard", f"{number}/{count}", "-o", path,
                "--range-size", size, **options)
    return ptsight("merge", *arguments, *paths, **options)


def stacks(*arguments):
    lines = ptsight("report", "--folded", *arguments).stdout.splitlines()
    return [(line.rpartition(" ")[0].split(";"), int(line.rpartition(" ")[2])) for line in lines]


def assert_runs_as_untraced(*command, record=(), **options):
    """Record a command, compare it with its untraced run, and return the report."""
    native = run(*command, status=None, **options)
    traced = ptsight("record", *record, "--", *command, status=shell_status(native), **options)
    assert traced.stdout == native.stdout
    found = report()
    assert found.gaps == 0
    return found


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def perf_version():
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", run(find_perf(), "version").stdout).groups()))


def find_perf():
    """Ubuntu's /usr/bin/perf refuses to run on a kernel that it was not packaged for."""
    for path in [shutil.which("perf"), *glob("/usr/lib/linux-tools/*/perf")]:
        if path and run(path, "--version", status=None).returncode == 0:
            return path
    pytest.skip("perf is not installed")


def limited(which, size):
    return lambda: resource.setrlimit(which, (size, size))
