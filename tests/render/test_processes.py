"""A run of several programs: the roots of its tree, --comm, and the page's choice of a part."""

import json
from collections import Counter
from pathlib import Path

import pytest

from harness import PTSIGHT, build_text, in_shards, ptsight, report, run, stacks
from pages import frame, number, show, whole_table

WORKER = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
volatile long sink;
__attribute__((noipa)) void spin(long n) { while (n--) sink++; }
void *helper(void *unused) { pthread_setname_np(pthread_self(), "helper"); spin(7000); }
int main(int argc, char **argv) {
    pthread_t thread;
    if (argc > 2 && !pthread_create(&thread, NULL, helper, NULL)) pthread_join(thread, NULL);
    spin(atol(argv[1]));
    return access(argv[1], F_OK) == 0;
}
"""
LONG_NAME = "a-name-that-the-kernel-cuts"
COMMAND = ("sh", "-c", f"./worker 30000 thread; ./worker 20000; ./{LONG_NAME} 10000; :")


@pytest.fixture(autouse=True)
def recorded():
    build_text(WORKER, out="worker")
    build_text(WORKER, "-no-pie", out=LONG_NAME)
    ptsight("record", *COMMAND)


def pids(name):
    return ",".join(str(each["pid"]) for each in report()["processes"] if each["name"] == name)


@pytest.mark.quick
def test_the_tree_is_rooted_by_program_and_on_request_by_thread():
    found = report()
    spins, by_program = Counter(), Counter()
    for frames, count in stacks():
        by_program[frames[0]] += count
        spins[frames[0]] += count * (frames[-1] == "spin")
    assert by_program.total() == found["totals"]["instructions"]
    assert spins.keys() == {"sh", "worker", LONG_NAME[:15]}
    assert spins["worker"] / spins[LONG_NAME[:15]] == pytest.approx(5.7, abs=0.01)

    helper, = (each for each in found["threads"] if each["name"] == "helper")
    assert sum(count for frames, count in stacks("--threads") if frames[:2] == [
        "worker", f"helper {helper['tid']}"]) == helper["instructions"]

    tree = report("--tree")["tree"]
    roots = Counter()
    for node in tree:
        assert ("program" in node) == (node["depth"] == 1)
        roots[node.get("program")] += node["total_instructions"] * (node["depth"] == 1)
    assert +roots == by_program
    assert f"{by_program['worker']:,}" in next(
        line for line in ptsight("report", "--tree").stdout.splitlines()
        if line.endswith("  worker"))


@pytest.mark.quick
def test_threads_shards_and_a_saved_profile_give_the_same_roots():
    for options in ("--folded",), ("--folded", "--threads"):
        text = ptsight("report", "-j", 1, *options).stdout
        assert ptsight("report", "-j", 2, "--range-size", 2048, *options).stdout == text
        assert in_shards(3, *options).stdout == text
        Path("saved").write_text(ptsight("report", "--json", "--tree", *options[1:]).stdout)
        assert sorted(ptsight("report", "-i", "saved", *options).stdout.splitlines()) == sorted(
            text.splitlines())


@pytest.mark.parametrize("command", [
    ("report", "--json"), ("annotate", "spin"), ("script", "--call-trace"), ("top", "--json"),
    ("events", "--syscalls"), ("diff", "--json", "ptsight.data", "ptsight.data")])
def test_comm_is_the_pids_of_that_name(command):
    command += ("-i", "ptsight.data") * (command[0] == "top")

    def last(*options):
        return ptsight(*command, *options).stdout.splitlines()[-1 if command[0] == "top" else 0:]
    assert last("--comm", "worker") == last("--pid", pids("worker")) != last()
    assert last("--comm", f"sh,{LONG_NAME}") == last(
        "--pid", f"{pids('sh')},{pids(LONG_NAME[:15])}")
    assert "did you mean worker?" in ptsight(*command, "--comm", "wroker", status=1).stderr
    assert "called 'helper'" in ptsight(*command, "--comm", "sh,helper", status=1).stderr


def test_comm_from_a_pipe_live_and_where_two_runs_part():
    chosen = report("--comm", "worker")
    piped = run("sh", "-c", 'cat ptsight.data | "$0" report -i - --json --comm worker', PTSIGHT)
    assert json.loads(piped.stdout)["symbols"] == chosen["symbols"]
    ptsight("top", "--json", "-o", "live", "--comm", "worker", "--", *COMMAND)
    live = json.loads(Path("live").read_text().splitlines()[-1])
    assert [each["name"] for each in live["processes"]] == ["worker"] * 2
    assert [row["self_instructions"] for row in live["symbols"] if row["name"] == "spin"] == [
        chosen.symbol("spin")["self_instructions"]]

    ptsight("record", "-o", "other", *COMMAND[:2], COMMAND[2].replace("10000", "10001"))
    first = ("diff", "--first", "--json", "ptsight.data", "other", "--comm")
    assert json.loads(ptsight(*first, LONG_NAME).stdout)["divergence"]["function"] == "spin"
    assert json.loads(ptsight(*first, "worker").stdout)["divergence"] is None


def test_the_page_has_each_program_process_and_thread(page):
    def counts(rows):
        return sorted((row["Function"], number(row["Calls"]), number(row["Self"]),
                       number(row["Total"])) for row in rows)

    show(page, fragment="#by=instructions")
    assert {"4 processes", "5 threads"} < set(page.each("#totals li"))
    helper, = (each for each in report()["threads"] if each["name"] == "helper")
    page.select("#scope", f"thread helper {helper['tid']}")
    page.load("Page.reload")
    assert frame(page) == ("all", helper["instructions"])
    assert counts(whole_table(page)) == sorted(
        (name, *figures) for name, _, *figures in report("--tid", helper["tid"]).counts()[-1])

    page.select("#scope", f"process {helper['pid']} of worker")
    spin, = (row for row in whole_table(page) if row["Function"] == "spin")
    assert number(spin["Self"]) == report(
        "--pid", helper["pid"]).symbol("spin")["self_instructions"]

    workers = sum(count for frames, count in stacks() if frames[0] == "worker")
    page.select("#scope", "worker (2 processes)")
    assert frame(page) == ("all", workers)
    page.select("#scope", "the whole run")
    page.click("#threads")
    page.each("#flame", "e.focus()")
    page.press("ArrowDown")
    while frame(page)[0] != "worker":
        assert frame(page)[1] >= workers
        page.press("ArrowRight")
    assert frame(page) == ("worker", workers)
    page.press("ArrowDown")
    assert frame(page)[0] == f"worker {helper['pid']}"
