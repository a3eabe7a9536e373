"""CPU time and waiting. The program spends known amounts of its CPU clock, and times its own waits,
so the bounds hold on a busy machine too."""

import json
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

import foreign
from export_readers import Pprof, callgrind_costs, export, query
from guests import attaches
from harness import (PTSIGHT, TESTS, Report, assert_runs_as_untraced, build, find_perf, in_shards,
                     ptsight, report, run, stacks, wait_until)
from packets import Program, function, pgd, pge, stop_at, sync, tsc

MS = 1_000_000
TIME_KEYS = ("self_cpu_ns", "total_cpu_ns", "self_kernel_ns", "self_wait_ns", "total_wait_ns")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("slow.c", "-fno-optimize-sibling-calls",
                 out=tmp_path_factory.mktemp("time") / "slow")


@pytest.fixture(scope="module")
def traces(program):
    """Each case is recorded once. Returns its trace, and the times that it printed."""
    made = {}

    def trace_of(case):
        path = program.parent / f"{case}.data"
        if case not in made:
            lines = ptsight("record", "-o", path, program, case).stdout.splitlines()
            made[case] = {name: int(ns) for name, ns in map(str.split, lines)}
        return path, made[case]
    return trace_of


def names(found):
    return [row["name"] for row in found["symbols"]]


def unsampled_ns(found):
    """What ran while the recorder had no CPU to take samples on."""
    return found["totals"].get("unsampled_ns", 0)


def test_the_slow_function_is_first_whatever_its_instructions(traces):
    trace, measured = traces("stalls")
    found = report("-i", trace)
    assert found["overhead_of"] == "cpu_time"
    assert names(found)[:2] == ["copy_bytes", "divide"]
    copy, divide = map(found.symbol, ("copy_bytes", "divide"))
    assert copy["self_cpu_ns"] < measured["copy_bytes"] * 4 / 3
    assert copy["self_cpu_ns"] + unsampled_ns(found) > measured["copy_bytes"] * 2 / 3
    assert copy["overhead"] == pytest.approx(100 * copy["self_cpu_ns"] / found["totals"]["cpu_ns"])
    assert 10 * copy["instructions_per_ns"] < divide["instructions_per_ns"]
    assert names(report("-i", trace, "--by", "instructions"))[0] == "count_up"
    assert re.search(r"CPU time, sampled \([\d,]+ samples(.*\n)+.*Insn/ns.*\n.* copy_bytes ",
                     ptsight("report", "-i", trace).stdout)


def test_time_adds_up(traces):
    trace, measured = traces("kernel")
    found = report("-i", trace, "--tree")
    totals = found["totals"]
    for rows in (found["symbols"], found["tree"]):
        for key in ("cpu_ns", "kernel_ns", "wait_ns"):
            assert sum(row[f"self_{key}"] for row in rows) == totals[key]
    outermost = [node for node in found["tree"] if node["depth"] == 1]
    assert sum(node["total_cpu_ns"] for node in outermost) == totals["cpu_ns"]
    main, = (node for node in found["tree"] if node["name"] == "main")
    assert main["total_cpu_ns"] == found.symbol("main")["total_cpu_ns"]
    # The program goes by its CPU clock, which has the recorder's work too.
    assert totals["cpu_ns"] < 1.25 * measured["cpu"]
    assert totals["cpu_ns"] + totals["recorder_ns"] > 0.8 * measured["cpu"]


def making_the_call(name, found):
    """From glibc 2.41 on, a function that may be cancelled leaves its system call to another."""
    helpers = [row for row in found["symbols"] if "syscall_cancel" in row["name"]]
    return max(helpers, key=lambda row: row["self_kernel_ns"] + row["self_wait_ns"],
               default={"name": name})["name"]


def test_the_kernels_work_is_its_callers_and_is_shown_apart(traces):
    found = report("-i", traces("kernel")[0])
    for name in (making_the_call("read", found), "getppid", "touch_pages"):
        row = found.symbol(name)
        assert row["self_kernel_ns"] > max(0.6 * row["self_cpu_ns"], 10 * MS)
    assert found.symbol("read_zeros")["total_cpu_ns"] + unsampled_ns(found) > 70 * MS
    row = report("-i", traces("stalls")[0]).symbol("divide")
    assert row["self_kernel_ns"] < 0.2 * row["self_cpu_ns"]


def test_code_between_frequent_system_calls_has_its_time(traces):
    found = report("-i", traces("between_calls")[0])
    brief, steady = (found.symbol(name)["self_cpu_ns"] for name in ("divide_briefly", "divide"))
    assert steady / 2 < brief < 2 * steady


def test_waits_are_named_by_the_programs_own_functions(traces):
    trace, measured = traces("waits")
    found = report("-i", trace)
    waits = {(wait["function"], wait["syscall"]): wait for wait in found["waits"]}
    # The delay after a wake-up is an estimate, and what that takes from a wait is descheduling.
    main, = (thread for thread in found["threads"] if thread["tid"] == thread["pid"])
    for name, call, naps, count in [("nap_thrice", "clock_nanosleep", 3, 3),
                                    ("poll_nothing", "poll", 1, 1),
                                    ("take_account", "futex", 2, 1)]:
        wait = waits[name, call]
        assert wait["wait_ns"] + main["descheduled_ns"] > 0.95 * naps * measured["nap"]
        assert 0 < wait["wait_ns"] <= found.symbol(name)["total_wait_ns"]
        assert wait["wait_ns"] <= measured[name] and (wait["count"], wait["idle"]) == (count, False)
    lock, = waits["take_account", "futex"]["locks"]
    assert (lock["name"], lock["released_by"]) == ("account_lock", "hold_account")
    assert found["mostly_waiting"]
    assert found["waits"] == sorted(found["waits"],
                                    key=lambda wait: (wait["idle"], -wait["wait_ns"]))

    idle = [wait for wait in found["waits"] if wait["idle"]]
    assert {(wait["function"], wait["syscall"], wait["threads"]) for wait in idle} >= {
        ("await_work", "futex", 6), ("await_work", "read", 6)}
    assert idle[0]["wait_ns"] > 6 * 5 * measured["nap"]
    text = ptsight("report", "-i", trace).stdout
    assert re.search(rf"Mostly waiting.*\n\n.*\n.* {found['waits'][0]['function']} ", text)
    for row in (r"nap_thrice +usleep: clock_nanosleep",
                r"take_account .*futex on account_lock, released by hold_account"):
        assert re.search(rf" {row}\n(.*\n)*.* await_work +\(idle\)", text)


def test_an_interpreters_idle_workers_do_not_hide_its_wait():
    ptsight("record", sys.executable, "-c", """if True:
        import queue, threading, time
        start, jobs = time.monotonic(), queue.Queue()
        for _ in range(4):
            threading.Thread(target=jobs.get, daemon=True).start()
        threading.Event().wait(0.1)
        time.sleep(5 * (time.monotonic() - start))""")
    waits = [(wait["syscall"], wait["idle"]) for wait in report()["waits"]
             if wait["syscall"] in ("clock_nanosleep", "futex")]
    assert waits[:2] == [("clock_nanosleep", False), ("futex", False)] and ("futex", True) in waits


def test_a_static_programs_waits_are_its_own_too():
    ptsight("record", build("slow.c", "-static", "-fno-optimize-sibling-calls"), "waits")
    assert {"nap_thrice", "poll_nothing", "take_account"} <= {
        wait["function"] for wait in report()["waits"]}


def test_a_parent_that_waits_for_a_busy_child_is_no_stall(program):
    ptsight("record", "sh", "-c", f"{program} stalls; true")
    found = report()
    assert found["waits"][0]["syscall"] in ("wait4", "vfork") and found["mostly_waiting"] is False


def test_a_window_cuts_a_wait(traces):
    trace, measured = traces("waits")
    ends = (divmod(measured["pool_asleep_at"] + ms * MS, 10**9) for ms in (10, 60))
    found = report("-i", trace, "--time", ",".join(f"{whole}.{ns:09}" for whole, ns in ends))
    assert sum(wait["wait_ns"] for wait in found["waits"] if wait["function"] == "await_work") == (
        12 * 50 * MS)


def test_a_thread_without_a_cpu_neither_works_nor_waits(traces):
    trace, measured = traces("crowd")
    found = report("-i", trace)
    totals = found["totals"]
    assert totals["cpu_ns"] < 1.375 * measured["cpu"]
    assert totals["cpu_ns"] + totals["recorder_ns"] > 0.75 * measured["cpu"]
    assert totals["descheduled_ns"] > 200 * MS
    assert max(thread["wait_ns"] for thread in found["threads"][1:]) < totals["descheduled_ns"] / 10
    assert found["mostly_waiting"] is False


def test_the_program_notices_no_sample(program):
    assert run(program, "unaware").stdout.startswith("noticed 0\nnoticed 0\n")
    # Where the recorder seldom gets a CPU, a run may go by without a sample in that function.
    runs = (assert_runs_as_untraced(program, "unaware") for _ in range(20))
    assert any(found.symbol("notice_signals")["self_cpu_ns"] for found in runs)


def test_a_sample_hides_no_signal_of_the_programs(program):
    assert assert_runs_as_untraced(program, "sent_faults").calls("count_signal") == 1000


def test_a_sample_kills_no_program_that_takes_over_an_id(program):
    for _ in range(20):
        ptsight("record", program, "exec_beside")


def test_a_seccomp_filter_may_forbid_the_clocks(traces):
    source = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    if "tsc" not in source.read_text():
        pytest.skip("the vdso's clock may make a system call here")
    found = report("-i", traces("confined")[0])
    assert names(found)[0] == "divide" and found.symbol("nap_thrice")["total_wait_ns"] > 285 * MS


def test_too_few_samples_rank_by_instructions():
    Path("tiny.s").write_text(".globl _start; _start: mov $60, %eax; xor %edi, %edi; syscall")
    ptsight("record", build(Path("tiny.s").resolve(), "-nostdlib", "-static"))
    found = report()
    assert (found["overhead_of"], found["totals"]["wait_ns"]) == ("instructions", 0)
    assert "instructions, as CPU time has too few samples" in ptsight("report").stdout


def test_a_trace_without_time_says_so(program):
    ptsight("record", "--no-hints", program, "hang")
    found = report("--tree")
    assert {row[key] for row in found["symbols"] + found["tree"] for key in TIME_KEYS} == {None}
    assert [found["totals"][key] for key in ("cpu_ns", "kernel_ns", "wait_ns", "recorder_ns",
                                             "time_samples")] == [None] * 5
    assert "there are no samples of CPU time" in ptsight("report").stdout
    for command in (["report"], ["annotate", "main"], ["diff", "ptsight.data", "ptsight.data"]):
        assert "--by instructions" in ptsight(*command, "--by", "cpu", status=1).stderr


@pytest.mark.parametrize("case", ["kernel", "waits", "deep"])
def test_every_way_of_decoding_gives_the_same_times(traces, case):
    options = ("-i", traces(case)[0], "--json", "--inline", *(["--tree"] if case != "deep" else []))
    plain = ptsight("report", *options, "-j", 1).stdout
    assert ptsight("report", *options, "-j", 2, "--range-size", 8192).stdout == plain
    assert in_shards(3, *options, size=16384).stdout == plain
    assert ptsight("report", *options, "--decoder", "scalar", "-j", 1).stdout == plain


def test_a_recursion_counts_its_time_once(traces):
    found = report("-i", traces("deep")[0])
    assert (0 < found.symbol("divide")["total_cpu_ns"] <= found.symbol("descend")["total_cpu_ns"]
            <= found.symbol("main")["total_cpu_ns"] <= found["totals"]["cpu_ns"])


def test_stock_perf_reads_past_the_samples(traces):
    trace, _ = traces("waits")
    done = run(find_perf(), "script", "-f", "-i", trace, "--itrace=ce", "-F", "addr,sym")
    assert done.stdout.count(" usleep\n") + done.stdout.count(" usleep@plt\n") >= 4
    assert "instruction trace error" not in done.stdout


@pytest.mark.parametrize("order, key", [
    ("self", lambda row: -row["self_cpu_ns"] - row["self_wait_ns"]),
    ("total", lambda row: -row["total_cpu_ns"] - row["total_wait_ns"]),
    ("calls", lambda row: -row["calls"]), ("name", lambda row: row["name"].encode())])
def test_each_order(traces, order, key):
    options = ("-i", traces("waits")[0], "--by", "wall", "--sort", order)
    found = report(*options, "--tree")
    assert found["overhead_of"] == "wall_time"
    assert found["symbols"] == sorted(found["symbols"], key=key)
    outermost = [node for node in found["tree"] if node["depth"] == 1]
    assert outermost == sorted(outermost, key=key)


def test_folded_stacks_stay_on_instructions_unless_asked(traces):
    trace, _ = traces("waits")
    totals = report("-i", trace)["totals"]
    for by, whole in [((), totals["instructions"]), (("--by", "cpu"), totals["cpu_ns"]),
                      (("--by", "wall"), totals["cpu_ns"] + totals["wait_ns"])]:
        assert sum(amount for _, amount in stacks("-i", trace, *by)) == whole


def test_threads_show_their_time(traces):
    lines = ptsight("report", "-i", traces("waits")[0], "--threads", "--by", "wall", "--sort",
                    "self").stdout.splitlines()
    shares = [float(line.split("%")[0]) for line in lines if line.endswith(" slow")]
    assert len(shares) == 15 and shares == sorted(shares, reverse=True)
    assert any(re.search(r"Share +CPU +Waiting +Instructions", line) for line in lines)


def test_annotate_finds_the_slow_instruction(traces):
    trace, _ = traces("stalls")
    listed, = json.loads(ptsight("annotate", "-i", trace, "--json", "divide").stdout)["functions"]
    assert sum(each["cpu_ns"] for each in listed["instructions"]) == (
        report("-i", trace).symbol("divide")["self_cpu_ns"])
    slowest = max(listed["instructions"], key=lambda each: each["cpu_ns"])
    assert slowest["line_cpu_ns"] == sum(each["cpu_ns"] for each in listed["instructions"]
                                         if each["srcline"] == slowest["srcline"])
    assert re.search(r"\d ms +slow.c:\d+ .*the slow line",
                     ptsight("annotate", "-i", trace, "divide").stdout)
    assert re.search(r"\d ms +[\d,]+ +\w+  rep movsb",
                     ptsight("annotate", "-i", trace, "copy_bytes").stdout)
    waits = traces("waits")[0]
    sleeper = making_the_call("clock_nanosleep", report("-i", waits))
    assert re.search(r"\d m?s +\d+ +\w+  syscall",
                     ptsight("annotate", "-i", waits, "--by", "wall", sleeper).stdout)


@pytest.mark.parametrize("options, message", [
    (["--by", "time"], "not cpu, wall or instructions"),
    (["--sort", "size"], "not self, total, calls or name"),
    (["--branches", "--sort", "self"], "this report has none"),
    (["--branches", "--by", "cpu"], "this report has none"),
    (["--timing", "--by", "cpu"], "leave out --by"),
    (["--timing", "--inline"], "separately")])
def test_an_option_that_would_be_ignored_is_refused(options, message):
    assert message in ptsight("report", *options, status=2).stderr


def test_diff_by_time_and_a_gate_by_instructions(traces):
    runs = traces("kernel")[0], traces("stalls")[0]
    by_time = json.loads(ptsight("diff", "--json", *runs).stdout)
    assert by_time["ranked_by"] == "cpu_time" and by_time["symbols"][0]["name"] == "copy_bytes"
    assert by_time["symbols"][0]["self_cpu_ns"]["b"] == (
        report("-i", runs[1]).symbol("copy_bytes")["self_cpu_ns"])
    assert re.search(r"CPU time, sampled(.*\n)+ *\+\d+ ms +added .* copy_bytes",
                     ptsight("diff", *runs).stdout)
    gated = json.loads(ptsight("diff", "--json", "--fail-above", "1e6", *runs).stdout)
    assert gated["ranked_by"] == "instructions"
    by_wall = json.loads(ptsight("diff", "--json", "--by", "wall", runs[0],
                                 traces("waits")[0]).stdout)
    assert by_wall["symbols"][0]["self_wait_ns"]["change"] > 3000 * MS


def test_profiles_merge_with_their_time(traces):
    one = report("-i", traces("waits")[0])
    for name in "ab":
        Path(name).write_text(json.dumps(one))
    both = Report(json.loads(ptsight("merge", "--json", "--by", "wall", "a", "b").stdout))
    assert both["overhead_of"] == "wall_time"
    for key in ("cpu_ns", "kernel_ns", "wait_ns", "recorder_ns"):
        assert both["totals"][key] == 2 * one["totals"][key]
    assert [both.symbol("main")[key] for key in TIME_KEYS] == [
        2 * one.symbol("main")[key] for key in TIME_KEYS]
    assert [(wait["function"], wait["wait_ns"]) for wait in both["waits"]] == [
        (wait["function"], 2 * wait["wait_ns"]) for wait in one["waits"]]
    assert "account_lock, released by hold_account" in ptsight("merge", "a", "b").stdout

    older = json.loads(ptsight("merge", "--json", "a", TESTS / "stored/format-1.json").stdout)
    assert (older["overhead_of"], older["totals"]["cpu_ns"], older["waits"]) == (
        "instructions", None, None)


@pytest.mark.parametrize("case, kind, event",
                         [("kernel", "cpu", "CpuNs"), ("waits", "wait", "WaitNs")])
def test_exports_carry_the_time(traces, case, kind, event):
    trace, _ = traces(case)
    found = report("-i", trace)
    own = Counter()
    for row in found["symbols"]:
        own[row["name"]] += row[f"self_{kind}_ns"]
    for form in ("pprof", "callgrind", "sqlite"):
        export(form, "-i", trace)
    assert Pprof().costs(kind) == +own
    assert Pprof().costs(kind, inclusive=True)["main"] == found.symbol("main")[f"total_{kind}_ns"]
    total, costs = callgrind_costs(event)
    assert total == sum(costs.values()) == found["totals"][f"{kind}_ns"]
    assert [(name, costs[name]) for name, _ in own.most_common(2)] == own.most_common(2)
    by_name = query(f"SELECT name, sum(self_{kind}_ns) FROM functions GROUP BY name")
    assert +Counter(dict(by_name)) == +own
    assert query(f"SELECT sum(self_{kind}_ns) FROM contexts") == query(
        f"SELECT {kind}_ns FROM trace")
    assert query("SELECT syscall, wait_ns, count FROM waits ORDER BY id") == [
        (wait["syscall"], wait["wait_ns"], wait["count"]) for wait in found["waits"]]


def last_snapshot(path):
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return json.loads(lines[-1]) if lines else {}


def shows_the_hang(path):
    waits = last_snapshot(path).get("waits")
    return waits and waits[0]["wait_ns"] > 200 * MS and waits[0]


def test_a_live_view_shows_a_wait_that_has_not_ended(processes, program):
    top = processes.start(PTSIGHT, "top", "--json", "-o", "lines", "--interval", "0.05", "--save",
                          "saved", program, "hang")
    assert wait_until(lambda: shows_the_hang("lines"))["function"] == "hang_on_input"
    top.finish()
    wait, = (wait for wait in report("-i", "saved")["waits"] if wait["syscall"] == "read")
    assert wait["count"] == 1
    assert wait["wait_ns"] <= last_snapshot("lines")["totals"]["seconds"] * 1e9


@attaches
def test_a_process_that_hangs_shows_its_wait_when_it_is_joined(processes, program):
    hung = processes.start(program, "hang")
    hung.stdout.readline()
    top = processes.start(PTSIGHT, "top", "--json", "-o", "lines", "--interval", "0.05",
                          "-p", hung.pid)
    assert wait_until(lambda: shows_the_hang("lines"))["syscall"] == "read"
    top.send_signal(signal.SIGINT)
    top.finish()
    hung.finish()


@pytest.mark.parametrize("preempted", [False, True])
def test_a_hardware_trace_waits_between_its_switches(preempted):
    p = Program(function("main", "call nap; end: hlt") + function("nap", "syscall; back: ret"))
    file = foreign.File(per_cpu=True).start(7, p.path)
    file.packets(-1, sync(None, tsc(100)) + pge(p.main) + pgd() + tsc(5100) + pge(p.back)
                 + stop_at(p.back), 0, 0)
    file.switch(0, 7, 90)
    file.sideband(14, b"", 7, 1000, 1 << 13 | preempted << 14)
    file.switch(0, 7, 5000)
    file.write()
    for found in (report(), json.loads(in_shards(2, "--json").stdout)):
        main, nap = (Report(found).symbol(name) for name in ("main", "nap"))
        waited = 0 if preempted else 4000
        assert (nap["self_wait_ns"], main["total_wait_ns"], main["self_wait_ns"]) == (
            waited, waited, 0)
        assert (found["totals"]["descheduled_ns"], nap["self_cpu_ns"]) == (4000 - waited, None)


def test_running_that_got_no_samples_is_said():
    """With one CPU for both, the recorder mostly runs only while the program waits for it."""
    cpu = min(os.sched_getaffinity(0))
    run("taskset", "-c", cpu, PTSIGHT, "record", "--backend", "soft", "--",
        build("tangle.c", "-O1"), 1, 100000, 1)
    found = report()
    totals = found["totals"]
    assert totals.get("unsampled_ns") or totals["time_samples"] >= 50
    for unsampled_ns, is_said in (totals["cpu_ns"], True), (totals["cpu_ns"] // 5, False):
        totals["unsampled_ns"] = unsampled_ns
        Path("profile").write_text(json.dumps(found))
        assert ("CPU time at least" in ptsight("merge", "--by", "cpu", "profile").stdout) == is_said
