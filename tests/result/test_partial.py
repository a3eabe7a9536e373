"""Every way of being less than the whole run, in every view and export; and how a run ended."""

import gzip
import json
import os
import random
import signal
import struct
from pathlib import Path

import pytest

import foreign
from export_readers import coverage, export, line_counts, query
from guests import MAY_ATTACH
from harness import (PTSIGHT, TESTS, Report, build_text, ptsight, report, run, stacks, wait_until)
from packets import OVF, pge, stop_at, sync
from test_library import GAP, use

SOURCE = """
    #include <ptsight/tracepoint.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    volatile long total;
    void early(void) { total++; }
    void step(long i) { if (i & 1) total += i; }
    void late(void) { total++; }
    void never(void) { total--; }
    void fault(void) { *(volatile int *)0x1234 = 0; }
    int main(int argc, char **argv) {
        const char *how = argc > 1 ? argv[1] : "";
        early();
        do {
            PTSIGHT_POINT(round);
            for (long i = 0; i < ROUNDS; i++)
                step(i);
            late();
        } while (!strcmp(how, "wait") && access("go", F_OK) && !usleep(50000));
        if (!strcmp(how, "segv") || (!strcmp(how, "child") && !fork()))
            fault();
        if (!strcmp(how, "abort"))
            abort();
        if (!strcmp(how, "kill"))
            raise(SIGKILL);
        if (!strcmp(how, "leave") && !fork())
            return read(0, &(char){ 0 }, 1);
        if (!strcmp(how, "run") && !fork())
            execvp(argv[2], argv + 2);
        if (strcmp(how, "leave"))
            wait(NULL);
        return !strcmp(how, "fail") ? 3 : 0;
    }"""
EXIT_32 = ".globl _start\n_start: mov $1, %eax; xor %ebx, %ebx; int $0x80\n"
FILE_EXPORTS = "callgrind", "html", "lcov", "perfetto", "pprof", "sqlite"


def make(rounds=20000):
    return build_text(SOURCE, "-O0", f"-DROUNDS={rounds}", f"-I{TESTS.parent / 'include'}")


def record(*arguments, options=(), **more):
    return ptsight("record", "--backend", "soft", *options, "--", "./program", *arguments, **more)


def need(*command):
    if run("sh", "-c", '"$@"', "sh", *command, status=None).returncode:
        pytest.skip(f"{' '.join(command)} does not work here")


def with_32_bit_child(processes):
    Path("exit.S").write_text(EXIT_32)
    run("cc", "-m32", "-nostdlib", "-static", "exit.S", "-o", "exit32")
    need("./exit32")
    record("run", "./exit32")


def with_setuid_child(processes):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    run("install", "-o", 65534, "-m", 4755, "/bin/true", "setuid")
    record("run", "./setuid")


def with_child_left_running(processes):
    recorder = processes.start(PTSIGHT, "record", "--backend", "soft", "--linger", 0.01, "--",
                               "./program", "leave")
    recorder.wait(60)
    recorder.finish()  # closes the input that the child waits on


def cut_by_duration(processes):
    """The program cannot end before the recording does, which is made longer until it has work."""
    for seconds in 0.2, 1, 5, 25:
        recorder = processes.start(PTSIGHT, "record", "--backend", "soft", "--duration", seconds,
                                   "--", "./program", "wait")
        wait_until(lambda: "ended early" in (said := ptsight("info", status=None).stdout)
                   and "cut short" not in said, seconds + 30)
        Path("go").touch()
        recorder.finish()
        if report().calls("late"):
            return
        os.unlink("go"), os.unlink("ptsight.data")
    pytest.fail("the program never got through its first round")


def attached(processes):
    if not MAY_ATTACH:
        pytest.skip("kernel.yama.ptrace_scope forbids attaching")
    program = processes.start("./program", "wait")
    wait_until(lambda: "libc" in Path(f"/proc/{program.pid}/maps").read_text())
    recorder = processes.attach(program.pid)
    wait_until(lambda: "step" in ptsight("report", status=None).stdout)
    Path("go").touch()
    recorder.finish()


def cut_file(processes):
    make(200000)
    record()
    os.truncate("ptsight.data", os.path.getsize("ptsight.data") * 9 // 10)


# Each way, with the kind of its omission and the words that name it.
WAYS = {
    "32-bit": (with_32_bit_child, "untraced_process", "untraced process"),
    "setuid": (with_setuid_child, "untraced_process", "untraced process"),
    "duration": (cut_by_duration, "ended_early", "ended early"),
    "attached": (attached, "attached", "attached"),
    "trigger": (lambda _: record(options=["--trigger", "late"]), "ended_early", "ended early"),
    "snapshot": (lambda _: record(options=["--snapshot", "8K"]), "snapshot", "only snapshots"),
    "start": (lambda _: record(options=["--start", "step"]), "paused", "paused"),
    "stop": (lambda _: record(options=["--stop", "late"]), "paused", "paused"),
    "children": (with_child_left_running, "children_left", "children left running"),
    "size limit": (lambda _: (make(1000000), record(options=["--max-size", "400K"])),
                   "ended_early", "ended early"),
    "cut file": (cut_file, "gaps", "gap"),
}


def kinds(found):
    return [omission["kind"] for omission in found["partial"]]


def exported(form, *options):
    export(form, *options, *(["--max-slices", 100] if form == "perfetto" else []))
    data = Path(form).read_bytes()
    return (gzip.decompress(data) if form == "pprof" else data).decode(errors="replace")


def texts(chance):
    """Yield the name and the text of each view, and of each export's file."""
    jobs = ("-j", chance.choice([1, 3]))
    for view in [], ["--tree"], ["--folded"], ["--threads"], ["--inline"], ["--symbol", "step"]:
        yield view, ptsight("report", *view, *jobs).stdout
    yield "top", ptsight("top", "-i", "ptsight.data").stdout
    yield "annotate", ptsight("annotate", "step").stdout
    yield "script", ptsight("script", "--calls", "--last", 5).stderr
    yield "diff", ptsight("diff", "ptsight.data", "ptsight.data").stdout
    yield "merge", ptsight("merge", "profile", "whole").stdout
    for number in 1, 2:
        ptsight("report", "--shard", f"{number}/2", "-o", f"shard{number}")
    yield "shards", ptsight("merge", "shard1", "shard2").stdout
    ptsight("pack", "-o", "pack")
    yield "pack", ptsight("report", "-i", "pack").stdout
    yield "library", use("profile")[0]["warnings"]
    for form in FILE_EXPORTS:
        yield form, exported(form, *jobs)
    yield "llvm-profile", export("llvm-profile", "--module", "program").stderr


def objects():
    """Yield the name and the JSON of each view that has any."""
    yield "report", report()
    yield "top", json.loads(ptsight("top", "--json", "-i", "ptsight.data").stdout.splitlines()[-1])
    yield "annotate", json.loads(ptsight("annotate", "--json", "step").stdout)
    yield "diff", json.loads(ptsight("diff", "--json", "whole", "profile").stdout)["b"]
    yield "merge", json.loads(ptsight("merge", "--json", "whole", "profile").stdout)


def save_whole(chance):
    make(chance.randrange(20000, 30000))
    record()
    Path("whole").write_text(json.dumps(report()))


@pytest.mark.parametrize("way", WAYS)
def test_every_view_and_export_says_what_is_missing(way, processes):
    chance = random.Random(way)
    make_partial, kind, words = WAYS[way]
    save_whole(chance)
    os.unlink("ptsight.data")
    make_partial(processes)
    Path("profile").write_text(json.dumps(report()))

    for name, text in texts(chance):
        # An end that nobody asked for is explained as a gap.
        assert words in text or (way == "size limit" and "size limit" in text), name
    for name, found in objects():
        assert kind in kinds(found) and found["whole"] is False, name
    assert report()["totals"]["lower_bounds"] and "no gaps" not in ptsight("report").stdout
    assert kind in [found for found, in query("SELECT kind FROM omissions")]
    assert kind in use("profile")[0]["partial"].split(",") and use("profile")[0]["lower_bounds"]
    assert [event for event in use("events", kinds=GAP) if event["reason"]]
    assert "whole:             no\npartial:" in ptsight("info").stdout
    assert json.loads(ptsight("info", "--json").stdout)["partial"]

    for runs in ("whole", "ptsight.data"), ("ptsight.data", "whole"), ("whole", "profile"):
        assert words in ptsight("diff", "--fail-above", 1e9, *runs, status=1).stderr
    ptsight("diff", "--fail-above", 1e9, "--allow-gaps", "whole", "ptsight.data")

    source, = (record for path, record in coverage().items() if path.endswith("program.c"))
    assert all(line_counts(source).values()) and ["0", "never"] not in source["FNDA"]
    assert all(int(count) for *_, count in source["BRDA"])

    if way not in ("snapshot", "attached"):  # the first loses no event, and the second has none
        assert "partial (" in ptsight("events", "--counts").stderr
        assert not json.loads(ptsight("events", "--counts", "--json").stdout)["whole"]
        export("ctf")
        assert "partial (" in Path("ctf/metadata").read_text()


@pytest.mark.quick
def test_a_whole_run_has_no_mark():
    chance = random.Random(1)
    save_whole(chance)
    Path("profile").write_text(json.dumps(report()))
    for name, text in texts(chance):
        assert not any(mark in text for mark in ("partial (", "partial:", "partial run")), name
    for name, found in objects():
        assert (found["whole"], found["partial"], found["ending"]["status"]) == (True, [], 0), name
    source, = (record for path, record in coverage().items() if path.endswith("program.c"))
    assert ["0", "never"] in source["FNDA"]
    ptsight("diff", "--fail-above", 0, "whole", "ptsight.data")


@pytest.mark.parametrize("choice, kind", [("--time=+0,+1000", "chosen_time"),
                                          ("--pid={pid}", "chosen_threads")])
def test_a_choice_of_the_reader_is_marked_and_must_be_made_in_both_runs(choice, kind):
    save_whole(random.Random(2))
    choice = choice.format(pid=report()["processes"][0]["pid"])
    found = report(choice)
    assert kinds(found) == [kind] and not found["totals"]["lower_bounds"]
    for form in FILE_EXPORTS:
        assert kind.replace("_", " ") in exported(form, choice), form
    assert ["0", "never"] in next(iter(coverage().values()))["FNDA"] or len(coverage()) > 1
    Path("chosen").write_text(json.dumps(found))
    assert "chosen" in ptsight("diff", "--fail-above", 1, "whole", "chosen", status=1).stderr
    ptsight("diff", "--fail-above", 0, "chosen", "chosen")


def test_the_figures_so_far_do_not_pass_the_gate(processes):
    save_whole(random.Random(3))
    top = processes.start(PTSIGHT, "top", "--json", "--interval", 0.05, "--", "./program", "wait")
    while not Report(json.loads(line := top.stdout.readline())).calls("late"):
        pass
    Path("go").touch()
    assert json.loads(top.stdout.readlines()[-1])["whole"]
    Path("early").write_text(line)
    assert "running" in ptsight("diff", "--fail-above", 1e9, "whole", "early", status=1).stderr


def test_what_perf_says_of_its_own_recording():
    packets = sync() + pge(0x1000) + stop_at(0x1000)
    for options, more, kind in [(dict(snapshots=True), b"", "snapshot"), ({}, OVF, "gaps"),
                                (dict(address_filter="filter 0x1000/0x10"), b"", "filter")]:
        foreign.File(**options).packets(7, packets + more).write()
        assert kinds(json.loads(ptsight("info", "--json").stdout)) == [kind]
        assert kind in kinds(report())
    file = foreign.File().packets(7, packets)
    file.features[11] = struct.pack("<II8s", 1, 8, b"perf")
    assert "attached" in kinds(report("-i", file.write()))


@pytest.mark.quick
def test_stored_traces_have_no_ending_and_are_whole():
    found = json.loads(ptsight("info", "--json", "-i", TESTS / "stored/format-1.pack").stdout)
    assert (found["whole"], found["ending"]) == (True, None)


@pytest.mark.parametrize("how, number, address", [
    ("segv", signal.SIGSEGV, "0x1234"), ("abort", signal.SIGABRT, None),
    ("kill", signal.SIGKILL, None)])
def test_a_crash_is_in_every_view_and_export(how, number, address):
    chance = random.Random(how)
    save_whole(chance)
    said = record(how, status=128 + number).stderr
    assert ("the last calls" in said and "main+" in said) == (how != "kill")
    Path("profile").write_text(json.dumps(report()))
    for name, text in texts(chance):
        assert f"killed by {number.name}" in text, name
    for name, found in objects():
        assert found["ending"] == dict(failed_runs=1, status=None, signal=number,
                                       signal_name=number.name, address=address), name
    assert number.name in ptsight("info").stdout
    assert query("SELECT signal, exit_status FROM trace") == [(number, None)]
    totals = use("profile")[0]
    assert (totals["signal"], totals["fault_address"]) == (number, address and int(address, 16))
    assert all(count for frames, count in stacks() if "killed" not in frames[0])
    if how == "segv":
        assert "at address 0x1234.\nIt crashed in fault <- main <- " in ptsight("report").stdout
        live = ptsight("top", "--backend", "soft", "--", "./program", how, status=139).stdout
        assert "It crashed in fault <- main <- " in live


@pytest.mark.parametrize("how, status, words", [
    ("segv", 139, "B was killed by SIGSEGV"), ("fail", 3, "B exited with status 3"),
    ("child", 0, "children of A crashed, while B has 1")])
def test_the_gate_refuses_runs_that_ended_differently(how, status, words):
    save_whole(random.Random(4))
    said = record(how, status=status).stderr
    assert ("-> fault" in said) == (how != "fail")
    Path("profile").write_text(json.dumps(report()))
    for other in "ptsight.data", "profile":
        assert words in ptsight("diff", "--fail-above", 1e9, "whole", other, status=1).stderr
    ptsight("diff", "--fail-above", 0, "profile", "ptsight.data")
    ptsight("diff", "--fail-above", 1e9, "--allow-gaps", "whole", "ptsight.data")


def test_a_baseline_without_an_ending_is_taken_not_to_have_crashed():
    make()
    record("fail", status=3)
    Path("old").write_text(json.dumps({key: value for key, value in report().items()
                                       if key not in ("ending", "partial", "whole")}))
    ptsight("diff", "--fail-above", 1, "old", "ptsight.data")
    record("segv", status=139)
    assert "SIGSEGV" in ptsight("diff", "--fail-above", 1, "old", "ptsight.data", status=1).stderr


@pytest.mark.parametrize("wait", ["wait(&status)", "waitid(P_ALL, 0, &info, WEXITED)"])
@pytest.mark.parametrize("death, number", [
    ("raise(SIGKILL)", signal.SIGKILL), ("raise(SIGXCPU)", signal.SIGXCPU),
    ("sigprocmask(SIG_BLOCK, &all, 0), __builtin_trap()", signal.SIGILL),
    ("*(volatile int *)8 = 0", signal.SIGSEGV), ("raise(SIGPIPE)", None)])
def test_a_child_that_is_killed_counts_once(wait, death, number):
    program = build_text(f"""
        #include <signal.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {{
            int status; siginfo_t info; sigset_t all;
            sigfillset(&all);
            signal(SIGPIPE, SIG_DFL);
            return fork() ? {wait} < 0 : ({death}, 0);
        }}""")
    ptsight("record", "--backend", "soft", program)
    crashes = report()["child_crashes"]
    assert (crashes and (crashes["count"], crashes["signal"])) == (number and (1, number))


def test_a_thread_that_spins_to_the_end_is_not_counted_whole():
    program = build_text("""
        #include <pthread.h>
        #include <time.h>
        volatile long turns;
        void *spin(void *unused) { for (;;) turns++; }
        int main(void) {
            pthread_t thread; clockid_t clock; struct timespec used = { 0 };
            pthread_create(&thread, 0, spin, 0);
            pthread_getcpuclockid(thread, &clock);
            while (used.tv_nsec < 200000000 && !used.tv_sec)
                nanosleep(&(struct timespec){ 0, 10000000 }, 0), clock_gettime(clock, &used);
        }""", "-O1", "-pthread")
    ptsight("record", "--backend", "soft", program)
    assert kinds(report()) == kinds(report("-j", 2, "--range-size", 2048)) == ["uncounted_loop"]
