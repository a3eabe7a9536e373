"""record --timing, report --timing and report --slowest. Sleeps give the lower bounds."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest

from gem5_log import Core, disassemble, single_step
from harness import (PTSIGHT, assert_runs_as_untraced, build, build_text, find_perf, ptsight,
                     report, run)

NAP_NS = 29_900_000  # a little less than the program's, for the conversion of the clock


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("timed.c", "-O2", out=tmp_path_factory.mktemp("timing") / "timed")


def record(program, case, *options):
    ptsight("record", "--timing", *options, "--", program, case)


def test_one_slow_call_among_many(program):
    record(program, "serve")
    found = report("--timing")
    assert (found["time_source"], found.gaps) == ("instrumented", 0)
    row = found.symbol("request")
    assert row["calls"] == row["timed_calls"] == 1000
    durations = sorted(call["duration_ns"]
                       for call in report("--slowest", "request", "--limit", "0")["slowest"])
    assert 0 < durations[0] and (row["call_min_ns"], row["call_max_ns"]) == (
        durations[0], durations[-1])
    assert [row["call_median_ns"], row["call_p99_ns"]] == pytest.approx(
        [durations[499], durations[989]], rel=1 / 128)
    assert NAP_NS <= row["call_max_ns"] <= row["call_sum_ns"] == row["total_time_ns"]
    unfinished = found.symbol("exit")
    assert (unfinished["calls"], unfinished["timed_calls"], unfinished["call_max_ns"]) == (
        1, 0, None)
    assert "instrumented" in ptsight("report", "--timing").stdout

    assert report("--timing", "--decoder", "reference") == found
    assert (sorted(row["total_time_ns"] for row in report()["symbols"])
            == sorted(row["total_time_ns"] for row in found["symbols"]))


def test_slowest_shows_what_each_call_did(program):
    record(program, "threads", "-o", "it's.data")
    calls = report("-i", "it's.data", "--slowest", "request", "--limit", "0")["slowest"]
    assert len(calls) == 2000
    assert calls == sorted(calls, key=lambda call: -call["duration_ns"])
    assert report("-i", "it's.data", "--slowest", "request", "--limit", "3")["slowest"] == calls[:3]

    slow = [call for call in calls if len(call["callees"]) == 2]
    assert len({call["tid"] for call in slow}) == len(slow) == 2
    for call in slow:
        callees = {callee["name"]: callee for callee in call["callees"]}
        assert (call["caller"], callees["nap"]["calls"], callees["quick"]["calls"]) == (
            "serve", 1, 2)
        assert callees["nap"]["time_ns"] >= NAP_NS
        assert "nanosleep" in [callee["name"] for callee in callees["nap"]["callees"]]
        assert call["self_ns"] + sum(c["time_ns"] for c in call["callees"]) == call["duration_ns"]
        shown = ptsight(*shlex.split(call["command"])[1:]).stdout
        assert [shown.count(f"-> {name}\n") for name in ("request", "nap", "quick")] == [1, 1, 2]

    one = report("-i", "it's.data", "--timing", "--tid", slow[0]["tid"])
    assert one.symbol("request")["timed_calls"] == 1000
    text = ptsight("report", "-i", "it's.data", "--slowest", "request").stdout
    assert "16 of 2,000 timed" in text and calls[0]["command"] in text


def test_a_window_times_only_whole_calls(program):
    record(program, "serve")
    calls = report("--slowest", "request", "--limit", "0")["slowest"]
    slow, = (call for call in calls if len(call["callees"]) == 2)
    middle = slow["start_ns"] + slow["duration_ns"] // 2
    time = f"{middle // 10**9}.{middle % 10**9:09}"
    for window, count in ((f"{time},", 299), (f",{time}", 700)):
        assert report("--timing", "--time", window).symbol("request")["timed_calls"] == count


def test_unusual_stacks(program):
    record(program, "unusual")
    found = report("--timing")
    assert found.gaps == 0
    for name, calls in (("recurse", 5), ("thrower", 1), ("handler", 1), ("signalled", 1)):
        assert found.symbol(name)["timed_calls"] == calls
        assert found.symbol(name)["call_min_ns"] >= NAP_NS
    assert found.symbol("sleeper")["self_time_ns"] >= NAP_NS
    assert found.symbol("after_spin")["call_min_ns"] < found.symbol("spin")["call_min_ns"] / 2
    assert [(found.calls(name), found.symbol(name)["timed_calls"])
            for name in ("yielder", "quick", "forker")] == [(1, 0), (1, 1), (1, 1)]

    outermost = report("--slowest", "recurse")["slowest"][0]
    assert outermost["callees"][0]["callees"][0]["name"] == "recurse"


def test_signals_at_any_moment(program):
    found = assert_runs_as_untraced(program, "storm", record=["--timing"])
    assert found.calls("mix") == 500000


def test_time_while_stopped_is_nobodys(program):
    record(program, "paused", "--start", "request", "--stop", "after_spin")
    found = report("--slowest", "request")
    starts = sorted(call["start_ns"] for call in found["slowest"])
    assert len(starts) == 3
    assert found["totals"]["time_ns"] <= found["totals"]["seconds"] * 1e9 - 2 * NAP_NS


def test_a_snapshot_knows_that_it_is_timed(program):
    record(program, "storm", "--snapshot=64K")
    row = report("--timing").symbol("mix")
    assert 0 < row["timed_calls"] <= row["calls"] < 500000


def test_counts_are_as_without_timing(program):
    if run("setarch", "-R", "true", status=None).returncode:
        pytest.skip("addresses cannot be kept the same from run to run")
    run("setarch", "-R", PTSIGHT, "record", "--", program, "serve")
    plain = report()
    assert plain.symbol("request")["self_time_ns"] is None
    for option in (["--timing"], ["--slowest", "request"]):
        assert "record --timing" in ptsight("report", *option, status=1).stderr

    run("setarch", "-R", PTSIGHT, "record", "--timing", "--", program, "serve")
    timed = report()
    assert timed.counts() == plain.counts()
    assert "request" in ptsight("report", "--slowest", "reqest", status=1).stderr
    done = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", "ip")
    assert "error" not in done.stdout + done.stderr
    assert len(done.stdout.splitlines()) == timed["totals"]["instructions"]


def test_a_recursion_without_packets():
    build_text("void f(void) { f(); __asm__(\"\"); } int main() { f(); }", "-O0")
    ptsight("record", "--timing", "--", "sh", "-c", "ulimit -s 256; exec ./program", status=139)
    found = report()
    assert found.gaps == 0 and 10000 < found.calls("f") <= 256 * 1024 // 16


def test_timing_needs_hints():
    assert "--no-hints" in ptsight("record", "--timing", "--no-hints", "true", status=2).stderr


SIMULATED = """
__attribute__((noipa)) void work(int n) { while (n--) __asm__ volatile(""); }
void (*volatile pointer)(int) = work;
void _start(void)
{
    for (int i = 0; i < 301; i++)
        pointer(i % 7);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
"""


@pytest.mark.quick
def test_simulated_time_is_exact():
    path = build_text(SIMULATED, "-nostdlib", "-static")
    code, steps = disassemble(path), single_step(path)
    core = Core(code, steps, period=1000)  # a cycle is a nanosecond
    Path("log").write_text("".join(core.lines))
    ptsight("import", "gem5", "--log", "log", "--elf", path)

    cycles = defaultdict(list)
    for count, cycle in core.times.items():
        cycles[code[steps[count - 1]][:3]].append(cycle)
    durations = sorted(end - start for start, end in zip(cycles["cal"], cycles["ret"]))
    found = report("--slowest", "work", "--limit", "0")
    assert found["time_source"] == "simulated"
    assert [call["duration_ns"] for call in found["slowest"]] == durations[::-1]
    row = found.symbol("work")
    assert (row["timed_calls"], row["call_min_ns"], row["call_max_ns"], row["call_sum_ns"]) == (
        301, durations[0], durations[-1], sum(durations))
    assert row["call_median_ns"] == pytest.approx(durations[150], rel=1 / 128)
    assert row["call_p99_ns"] == pytest.approx(durations[297], rel=1 / 128)


def test_the_recorders_cost_is_left_out(program):
    """Without that, the calls of a thread would take all of its wall time."""
    record(program, "serve")
    found = report("--slowest", "main")
    call, = found["slowest"]
    start, end = map(float, shlex.split(call["command"])[4].split(","))
    assert 0 < call["recorder_ns"] < (end - start) * 1e9 - call["duration_ns"]
    assert call["duration_ns"] == found.symbol("main")["total_time_ns"]
    assert "Recorder: it stalled the call" in ptsight("report", "--slowest", "main").stdout


def test_slowest_marks_descheduling():
    record(build("slow.c"), "crowd")
    calls = report("--slowest", "work_alone")["slowest"]
    assert len(calls) == 4
    assert sum(call["descheduled_ns"] for call in calls) > 0.4 * sum(
        call["duration_ns"] for call in calls)
    assert "Descheduled: for" in ptsight("report", "--slowest", "divide", "--limit", 3).stdout


def test_the_tree_and_top_rank_by_the_times_of_calls(program):
    lines = ptsight("top", "--timing", "--save", "ptsight.data", "--", program, "serve").stdout
    assert re.search(r"Final: (.*\n)+.*Median(.*\n)+.* 1,000 +1,000 .* request\n", lines)
    found = report("--timing", "--tree")
    node, = (node for node in found["tree"] if node["name"] == "request")
    assert found["overhead_of"] == "time"
    assert node["total_time_ns"] == found.symbol("request")["total_time_ns"] >= NAP_NS
    totals = [row["total_time_ns"] for row in found["symbols"]]
    assert totals == sorted(totals, reverse=True)


WAYS_OUT = {
    "conditional": "xor %eax, %eax; jz quick; ud2",
    "not taken": "xor %eax, %eax; jnz slow",
    "running on": "nop",
    "padding": "nop; .size slow, . - slow; nop; nop",
    "framed jump": "push %rax; jmp framed",
    "framed indirect jump": "push %rax; lea framed(%rip), %rax; jmp *%rax",
}


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("is_library", [False, True])
def test_time_stays_with_a_function_however_it_is_left(way, is_library):
    size = "" if ".size" in WAYS_OUT[way] else ".size slow, . - slow"
    Path("ways.s").write_text(f"""
        .text; .globl begin; .type begin, @function; .type slow, @function
        .type quick, @function; .type framed, @function
        begin: call slow; ret; .size begin, . - begin
        slow: mov $2000, %ecx
        again: .rept 100; pause; .endr; dec %ecx; jnz again
        {WAYS_OUT[way]}; {size}
        quick: ret; .size quick, . - quick
        framed: pop %rax; ret; .size framed, . - framed
        .section .note.GNU-stack""")
    Path("main.c").write_text("void begin(void); int main(void) { for (int i = 5; i--;) begin(); }")
    if is_library:
        run("cc", "-shared", "ways.s", "-o", "ways.so")
    run("cc", "main.c", "./ways.so" if is_library else "ways.s", "-o", "ways")
    record("./ways", "")
    found = report("--timing")
    # Any one call may be held up, so only the target's quickest can be bounded from above.
    target = found.symbol("framed" if "framed" in way else "quick")
    assert found.gaps == 0 and found.symbol("slow")["self_time_ns"] > 50 * target["call_min_ns"]
    assert target["call_min_ns"] < found.symbol("slow")["call_min_ns"] / 10
    assert report("--timing", "--decoder", "reference") == found
