"""Branch counters, branch history, the predictor model and annotate."""

import json
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

import foreign
import perfdata
from flows import Run
from harness import build_text, find_perf, ptsight, report, run
from packets import Program, function
from test_gem5 import REAL_LOGS
from test_readers import CORPUS

MISSED, PREDICTED, ABORTED = 1, 2, 8
KEYS = ("branch_count", "predicted_count", "mispredicted_count", "abort_count", "cycles_count")
REAL_STACKS = ["autofdo/propeller_sample.perfdata", "perf_data_converter/perf.data.branch-4.14",

               "perf_data_converter/perf.data.callgraph_and_branch-3.4"]


def real(folder, name):
    if not (folder / name).exists():
        pytest.skip(f"there is no {folder}")
    return folder / name


@pytest.fixture
def sampled():
    """24 samples at `spot`, after a call, two turns of a loop and a jump."""
    p = Program(function("main", "nop; calls: call work; back: hlt")
                + function("work", "nop; loops: jz work; jumps: jmp spot; nop; spot: hlt"), "-g")
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK | foreign.CALLCHAIN)
    file.start(7, p.path)
    for number in range(24):
        loop = (p.loops, p.work, (MISSED if number == 0 else PREDICTED) | 7 << 4)
        jump = (p.jumps, p.spot, PREDICTED | (ABORTED if number < 3 else 0) | 2 << 4)
        stack = [jump, loop, loop, (p.calls, p.work, PREDICTED | 5 << 4), (0, 0, PREDICTED)]
        file.sample(7, p.spot, 10 + number, stack, [p.back])
    file.write()
    return p


@pytest.mark.quick
def test_the_history_of_samples(sampled):
    lines = ptsight("report", "--branch-history").stdout.splitlines()
    assert [line.strip() for line in lines[-4:]] == [
        "work program.s:5 -> work program.s:5 (predicted:100.0%, abort:12.5%, cycles:2)",
        "work program.s:5 -> work program.s:5 (predicted:95.8%, cycles:7)",
        "main program.s:2 -> work program.s:5 (cycles:5, iter:1, avg_cycles:7)",
        "main program.s:2 (calltrace)"]
    found = report("--branch-history")
    root, = found["history"]
    assert (root["symbol"], root["address"], root["srcline"]) == (
        "work", hex(sampled.spot), "program.s:5")
    assert [root[key] for key in KEYS] == [0] * 5 and found["prediction_source"] == "hardware"
    assert [root[f"total_{key}"] for key in KEYS] == [72, 71, 1, 3, 24 * 14]
    assert [root["children"][0][key] for key in KEYS] == [24, 24, 0, 3, 48]


@pytest.mark.quick
def test_a_profile_of_samples(sampled):
    found = report()
    assert (found["backend"], found["totals"]["samples"], found.edge("main", "work")) == (
        "lbr", 24, 24)
    assert report("--tid", 7)["totals"]["samples"] == 24
    work = found.symbol("work")
    assert [work[key] for key in ("self_instructions", "self_cycles", "total_instructions")] == [
        24 * 7, 24 * 16, None]
    assert "full trace" in ptsight("report", "--tree", status=1).stderr
    assert re.search(r"72 +66.7% +2 +336 +401008 +jz", ptsight("annotate", "work").stdout)


@pytest.mark.quick
def test_branches_are_ranked(sampled):
    for key, first in [("mispredicts", sampled.loops), ("count", sampled.loops)]:
        assert report("--branches", "--sort", key)["branches"][0]["from"] == hex(first)
    rows = report("--branches", "--sort", "cycles")["branches"]
    assert [row["cycles_count"] for row in rows] == [336, 120, 48]


@pytest.mark.parametrize("name", REAL_STACKS)
def test_real_counters_equal_those_from_perf(name):
    path = real(CORPUS, name)
    theirs = run(find_perf(), "script", "-f", "-i", path, "-F", "brstack").stdout.split()
    ours = ptsight("script", "-i", path, "-F", "brstack").stdout.split()
    assert sorted(e.split("/")[:6] for e in ours) == sorted(e.split("/")[:6] for e in theirs)
    expected, found = Counter(), Counter()
    for source, target, prediction, _, abort, cycles, *_ in (e.split("/") for e in theirs):
        figures = (1, prediction == "P", prediction == "M", abort == "A", int(cycles))
        if (source, target) != ("0x0", "0x0"):
            expected.update({(source, target, key): n for key, n in zip(KEYS, figures)})
    for row in report("--branches", "-i", path)["branches"]:
        found.update({(row["from"], row["to"], key): row[key] or 0 for key in KEYS})
    assert +found == +expected


def perf_s_hottest_chain(*options):
    """perf gives each branch two lines: its target with the prediction, its source with cycles."""
    text = run(find_perf(), "report", "-f", "--branch-history", "--stdio", *options,
               preexec_fn=lambda: signal.signal(signal.SIGPIPE, signal.SIG_IGN)).stdout
    chain, column = [], 0
    for line in re.split(r"\n +\d+\.\d+%  ", text)[1].splitlines()[1:]:
        if found := re.search(r"0x(\w+)(?: \((.*)\))?$", line):
            if found.start() < column or ("%--" in line and found.start() == column):
                break
            column = found.start()
            chain.append((int(found[1], 16), dict(re.findall(r"(\w+):([\d.]+)", found[2] or ""))))
    return [(source, target, int(cycles.get("cycles", 0)), prediction.get("predicted", "100.0"))
            for (target, prediction), (source, cycles) in zip(chain[::2], chain[1::2])]


@pytest.mark.parametrize("ours, perf_s", [([], ["--no-children"]), (["--inverted"], [])])
def test_the_hottest_real_chain_is_perf_s(ours, perf_s):
    """Without the program perf keeps each process apart, so all but one are blanked."""
    sample, round_ends, tid_at = 9, 68, 20
    data = bytearray(real(CORPUS, REAL_STACKS[0]).read_bytes())
    samples = [record for record in perfdata.records(data) if record.type == sample]
    for record in samples:
        if record.body[tid_at:tid_at + 4] != samples[len(samples) // 2].body[tid_at:tid_at + 4]:
            data[record.offset] = round_ends
    Path("perf.data").write_bytes(data)
    theirs = perf_s_hottest_chain(*perf_s)
    node = report("--branch-history", *ours)["history"][0]
    for branch in theirs:
        node = node["children"][0]
        count = node["branch_count"]
        assert branch == (int(node["address"], 16), int(node["to_address"], 16),
                          node["cycles_count"] // count,
                          f"{100 * node['predicted_count'] / count:.1f}")
    assert len(theirs) > 8


@pytest.mark.quick
def test_a_full_trace_counts_every_branch():
    Run(1, foreign.CYC).write()
    flags = ptsight("script", "--itrace=i1ib", "-F", "event,flags").stdout
    found = report("--branches", "--branch-history", "--itrace=i1il1")
    rows = found["branches"]
    assert sum(row["abort_count"] for row in rows) == flags.count("tx abrt") > 0
    assert sum(row["branch_count"] - row["abort_count"] for row in rows) == len(
        re.findall(r"instructions:u: +(jcc|jmp|call|return)", flags))
    assert sum(row["taken"] for row in rows) == len(
        re.findall(r"branches:u: +(jcc|jmp|call|return|tx abrt)", flags))
    assert found["prediction_source"] is rows[0]["mispredicted_count"] is None
    assert sum(root["samples"] for root in found["history"]) == found["totals"]["instructions"]
    text = ptsight("report", "--branch-history").stdout
    assert "abort:" in text and "cycles:" in text and "predicted:" not in text


BRANCHES = """
    volatile int sink;
    void tosses(unsigned *state) {
        for (int i = 0; i < 40000; i++) {
            *state = *state * 1664525 + 1013904223;
            if (*state >> 31)
                sink++;
        }
    }
    void repeats(void) {
        for (int i = 0; i < 40000; i++)
            if (i % 7 < 3)
                sink++;
    }
    void up(void) { sink++; }
    void down(void) { sink--; }
    void turns(void) {
        for (int i = 0; i < 40000; i++)
            (void (*[])(void)){ up, up, down }[i % 3]();
    }
    int main(void) { unsigned state = 1; tosses(&state); repeats(); turns(); }"""


def annotation(name, *options):
    found = json.loads(ptsight("annotate", name, "--json", *options).stdout)
    return found["functions"][0]["instructions"], found["prediction_source"]


@pytest.mark.quick
def test_the_model_and_annotate():
    ptsight("record", build_text(BRANCHES, "-O0"))
    misses = {}
    for name in ("tosses", "repeats", "turns", "up"):
        rows, source = annotation(name, "--predict")
        misses[name] = max(row["mispredicted_count"] or 0 for row in rows) / 40000
        assert sum(row["count"] for row in rows) == report().symbol(name)["self_instructions"]
        assert [(row["count"], row["taken"]) for row in rows] == [
            (row["count"], row["taken"]) for row in annotation(name)[0]]
    assert 0.47 < misses.pop("tosses") < 0.53 and max(misses.values()) < 0.01
    assert source == report("--predict")["prediction_source"] == "modelled"
    assert "modelled" in ptsight("report", "--branch-history", "--predict").stdout

    text = ptsight("annotate", "repeats").stdout
    assert re.search(r"program.c:12 +if \(i % 7 < 3\)\n(.*\n)+? *40,000 +57.1% +\w+ +jnle", text)
    assert "did you mean repeats" in ptsight("annotate", "repeat", status=1).stderr


@pytest.mark.parametrize("name, mispredicts", [("exec-branch-o3", 189), ("exec-branch-timing", 483),
                                               ("exec-timing", None)])
def test_a_simulator_s_mispredicts_and_ipc(name, mispredicts):
    ptsight("import", "gem5", "--log", real(REAL_LOGS, name) / "trace.log.gz",
            "--elf", REAL_LOGS / "bin/branchy")
    found = report("--branches")
    assert found["prediction_source"] == (mispredicts and "simulated")
    assert sum(row["branch_count"] for row in found["branches"]) == 1467
    assert sum(row["mispredicted_count"] or 0 for row in found["branches"]) == (mispredicts or 0)
    for events in ("i1i", "b"):
        options = ["script", "-i", "ptsight.data", f"--itrace={events}", "-F", "ip,flags,ipc"]
        assert ptsight(*options).stdout == run(find_perf(), *options).stdout


@pytest.mark.quick
def test_the_threads_of_samples(sampled):
    assert re.search(r"100.00% +\d+ +24 +7 +7  program", ptsight("report", "--threads").stdout)


def test_samples_without_their_program_tell_no_calls(sampled):
    Path(sampled.path).unlink()
    found = report()
    rows = [found["totals"], *found["symbols"], *found["threads"], *found["processes"]]
    assert [row["calls"] for row in rows] == [None] * 4
    assert re.search(r"cycles, 1 thread(.|\n)*100.00% +- +96 +- ", ptsight("report").stdout)


def test_options_that_would_do_nothing_say_so(sampled):
    assert "--branches" in ptsight("report", "--sort", "cycles", status=2).stderr
    assert "--branch-history" in ptsight("report", "--inverted", status=2).stderr
    for command in (["report"], ["script"], ["annotate", "work"]):
        assert "full trace" in ptsight(*command, "--predict", status=1).stderr
    assert "no flow" in ptsight("script", "--graph-function", "work", status=1).stderr
    assert "a sample has no IPC" in ptsight("script", "-F+ipc").stderr
    assert "--trigger F" in ptsight("record", "--triggers", 2, "true", status=2).stderr
    Run(0, 0).write()
    assert "by count" in ptsight("report", "--branches", "--sort", "cycles").stderr


def test_samples_are_merged_by_time():
    p = Program(function("main", "call work; back: hlt") + function("work", "hlt"))
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK | foreign.CALLCHAIN)
    file.start(7, p.path)
    for times in ([30, 10], [50, 20], [40, 60]):
        for time in times:
            file.sample(0 if time == 60 else 7, p.work, time, [(p.main, p.work, 2)], [p.back])
        file.add(68, b"")  # FINISHED_ROUND
    file.write()
    lines = ptsight("script", "--ns", "-F", "comm,time").stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["swapper" if time == 60 else "program", f"0.{time:09}:"] for time in range(10, 70, 10)]
    window = ["--time", "+0,+0.000000015"]
    assert report(*window)["totals"]["samples"] == 2
    assert "(calltrace)" in ptsight("report", "--branch-history", *window).stdout
