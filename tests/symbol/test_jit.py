"""Generated code has the names that its own run gave it, each for the time that it held."""

import json
import os
import re
import time
from pathlib import Path

import pytest

from guests import RECORD
from harness import PTSIGHT, Report, build, in_shards, ptsight, report

SECOND = "JS:second app.js:1:14"
WATCHES = "--watch", "first", "--watch", SECOND


@pytest.fixture
def map_of():
    """Gives the path of a process's perf map, which is removed after the test."""
    paths = []
    yield lambda pid: paths.append(Path(f"/tmp/perf-{int(pid)}.map")) or paths[-1]
    for path in paths:
        path.unlink(missing_ok=True)


def named(found):
    calls = {}
    for row in found["symbols"]:
        if row["module"] == "[jit]":
            calls[row["name"]] = calls.get(row["name"], 0) + row["calls"]
    return calls


@pytest.mark.parametrize("how, first, second", [
    ("map", 100, 30), ("same", 100, 30), ("removed", 100, 30), ("fork", 105, 30),
    ("rewritten", 100, 30), ("renamed", 100, 30), ("dump", 100, 37)])
def test_each_name_holds_for_its_time(how, first, second, map_of):
    pids = ptsight(*RECORD, build("jit.c"), how).stdout.split()
    for pid in pids:
        map_of(pid).write_text("10000000 100 of_a_later_process\n")
    for dump in Path().glob("jit-*.dump"):
        dump.unlink()
    ptsight("pack", "-o", "pack")
    for found in (report(*WATCHES), report(*WATCHES, "-i", "pack"),
                  report(*WATCHES, "-j", 2, "--range-size", 2048),
                  json.loads(in_shards(2, "--json", *WATCHES).stdout)):
        assert named(found) == {"first": first, SECOND: second}
        assert [watch["hits"] for watch in found["watches"]] == [first, second]
    calls = ptsight("script", "--itrace=c").stdout
    taken = report("--branches")["branches"]
    for name, count in ("first", first), (SECOND, second):
        assert len(re.findall(rf" run\+.* => .* {name}\+0x0", calls)) == count
        assert sum(each["branch_count"] for each in taken if each["to_symbol"] == name + "+0x0"
                   and each["from_symbol"].startswith("run+")) == count


def test_names_and_watches_are_live(map_of):
    pid, *_, last = ptsight("top", "--backend", "soft", "--json", *WATCHES, "--", build("jit.c"),
                            "map").stdout.splitlines()
    map_of(pid)
    found = Report(json.loads(last))
    assert named(found) == {"first": 100, SECOND: 30}
    assert [watch["hits"] for watch in found["watches"]] == [100, 30]


@pytest.mark.quick
def test_a_name_that_comes_after_its_code_reaches_back(map_of):
    map_of(ptsight(*RECORD, build("jit.c"), "late").stdout)
    assert named(report()) == {"first": 100}


@pytest.mark.parametrize("how, owner, expected", [
    ("none", None, {"[jit]+0x10000000": 130}), ("none", 65534, {"[jit]+0x10000000": 130}),
    ("append", None, {"first": 100, SECOND: 30}), ("map", None, {"first": 100, SECOND: 30})])
def test_another_s_map_is_not_taken(how, owner, expected, map_of, processes):
    if owner and os.geteuid():
        pytest.skip("only root can give a file away")
    recorder = processes.start(PTSIGHT, *RECORD, build("jit.c"), how, "wait")
    path = map_of(recorder.hear())
    path.write_text("10000000 100 not_of_this_run\n10000001 1 nor_this\n")
    if owner:
        os.chown(path, owner, owner)
    else:
        os.utime(path, (time.time() - 365 * 86400,) * 2)
    recorder.finish()
    assert named(report()) == expected


def test_a_trace_without_names_says_whose_it_takes(map_of):
    path = map_of(ptsight(*RECORD, build("jit.c"), "none").stdout)
    data = bytearray(Path("ptsight.data").read_bytes())
    data[data.index((0x7074736900000001).to_bytes(8, "little")) + 16] = 0  # as the first release's
    Path("ptsight.data").write_bytes(data)
    path.write_text("10000000 100 found\n")
    assert named(report()) == {"found": 130} and f"what {path} has now" in ptsight("report").stderr
    ptsight("pack", "-o", "pack")

    os.utime(path, (time.time() - 86400,) * 2)
    assert "found" not in named(report()) and "--symfs /" in ptsight("report").stderr
    assert named(report("--symfs", "/")) == named(report("-i", "pack")) == {"found": 130}
