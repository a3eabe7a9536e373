"""Analyses as plug-ins: the one that CONTRIBUTING.md adds, and the joining of partials."""

import json
from collections import Counter

import pytest

import perfdata
from harness import BUILD, build, in_shards, ptsight, run

EXAMPLE = BUILD / "tests/example/ptsight"
SPARED = "had to be decoded here"
THREADED = ["-j", 3, "--range-size", "8K"]


@pytest.fixture
def tangle():
    return build("tangle.c", "-O2")


@pytest.mark.quick
def test_one_file_and_one_line_make_an_analysis_that_runs_with_threads(tangle):
    ptsight("record", "--", tangle, 1, 300, 3)
    assert "--taken            The taken branches" in run(EXAMPLE, "report", "--help").stdout
    view = ["--taken", "--branches", "--json"]
    serial = run(EXAMPLE, "report", *view, "-j", 1).stdout
    found, table = json.loads(serial), Counter()
    for branch in found["branches"]:
        table[branch["from_symbol"].split("+")[0]] += branch["taken"]
    assert {"name": "leaf", "taken": table["leaf"]} in found["taken"] and table["leaf"] > 0
    assert run(EXAMPLE, "report", *view, *THREADED).stdout == serial

    for number in (1, 2):
        run(EXAMPLE, "report", "--taken", "--shard", f"{number}/2", "--range-size", "4K", "-o",
            number)
    merged = run(EXAMPLE, "merge", "--taken", 1, 2)
    assert merged.stdout == run(EXAMPLE, "report", "--taken", "-j", 1).stdout
    assert "Taken  Function" in merged.stdout and SPARED not in merged.stderr


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("view", [["--branches"], ["--timing"], ["--timing", "--branches"]],
                         ids=str)
def test_threads_and_shards_give_the_serial_figures(tangle, view, seed):
    ptsight("record", "--timing", "--", tangle, seed, 300, 3)
    serial = ptsight("report", *view, "--json", "-j", 1).stdout
    assert ptsight("report", *view, "--json", *THREADED).stdout == serial
    for count, size in [(1, 700), (3, 30000)]:
        merged = in_shards(count, *view, "--json", size=size)
        assert merged.stdout == serial and SPARED not in merged.stderr


def test_a_branch_gets_the_cycles_from_before_its_range():
    ptsight("record", "--", "sh", "-c", "i=0; while [ $i -lt 100 ]; do i=$((i + 1)); done")
    code = perfdata.ptsight_arguments(perfdata.extract("ptsight.data", "raw.pt"))
    run(BUILD / "tests/as_hardware", "raw.pt", "timed.pt")
    view = ["-i", "timed.pt", *code, "--branches", "--json"]
    serial = ptsight("report", *view, "-j", 1).stdout
    assert sum(branch["cycles_count"] for branch in json.loads(serial)["branches"]) > 0
    merged = in_shards(2, *view)
    assert merged.stdout == serial and SPARED not in merged.stderr


@pytest.mark.parametrize("view", [["--branch-history"], ["--slowest", "main"], ["--predict"],
                                  ["--time", "+0,+1"]], ids=str)
def test_what_follows_the_flow_in_order_is_named_when_shards_are_asked_for(view):
    ptsight("record", "--timing", "--", "true")
    done = ptsight("report", *view, "--shard", "1/2", "-o", "shard", status=1)
    assert f"{view[0]} follows the flow in order" in done.stderr
