"""The flight recorder, and tracing between two functions, with the software recorder."""

import json
import signal
import struct
from collections import namedtuple
from pathlib import Path

import pytest

import perfdata
from guests import RECORD, THREADS, attaches, detach, is_native
from harness import (PTSIGHT, TESTS, Report, build, build_text, find_perf, ptsight, report, run,
                     stacks, wait_until)

PSB = b"\x02\x82" * 8
Piece = namedtuple("Piece", "tid offset packets")


def pieces():
    """The runs of packets in the trace file."""
    found = []
    for record in perfdata.records(Path("ptsight.data").read_bytes()):
        if record.type == perfdata.AUXTRACE:
            offset, _, _, tid = struct.unpack_from("<QQII", record.body, 16)
            found.append(Piece(tid, offset, bytes(record.packets)))
    return found


def perf_flow(*fields):
    done = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", ",".join(fields))
    assert "error" not in done.stdout + done.stderr
    return done.stdout.splitlines()


LOOPS = {
    "calls": "for (int i = 0; i < 3000000; i++) step();",
    "conditions": "for (int i = 0; i < 3000000; i++) if (sink & 1) sink += 3; else sink++;",
    "system calls": "for (int i = 0; i < 30000; i++) getppid();",
}


@pytest.mark.parametrize("size", [4 << 10, 256 << 10])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_ring_keeps_the_latest_trace(loop, size):
    program = build_text(f"""
        #include "case.h"
        #include <unistd.h>
        REAL void step(void) {{ sink++; }}
        REAL void first(void) {{ sink++; }}
        REAL void last(void) {{ sink++; }}
        int main(void) {{ first(); {LOOPS[loop]} last(); _exit(0); }}""", "-static")
    ptsight(*RECORD, "--snapshot", size, program)
    piece, = pieces()
    assert piece.offset and piece.packets.startswith(PSB)
    assert size * 3 // 4 <= len(piece.packets) <= size
    found = report()
    assert (found.calls("first"), found.calls("last"), found.gaps) == (0, 1, 0)
    if size == 4 << 10:
        assert len(perf_flow("ip")) == found["totals"]["instructions"]


@pytest.mark.parametrize("case", ["family.c", "spawning.c", "changing_code.c", "signals.c"])
def test_a_ring_that_never_fills_loses_nothing(case):
    program = build(TESTS / "cases" / case)
    own = []
    for options in ([], ["--snapshot", "256M"]):
        ptsight(*RECORD, *options, program, status=None)
        found = report()
        names = {row["name"] for row in found["symbols"] if row["module"] == program.name}
        # A stub has a row only if a signal happens to strike in it.
        own.append((found.gaps, found["totals"]["threads"], names - {"[plt]"}))
    assert own[0] == own[1]


@pytest.mark.quick
def test_a_trigger_ends_the_trace_and_the_program_goes_native(processes):
    recorder = processes.obedient(PTSIGHT, *RECORD, "--trigger", "end")
    recorder.ask("work 1000", "begin", "end")
    wait_until(lambda: is_native(recorder.program))
    recorder.ask("work 50", "end")
    recorder.tell("exit 4")
    recorder.finish(4)
    found = report()
    assert (found.gaps, found.calls("step"), found.calls("begin")) == (0, 1000 * THREADS, 1)
    assert (found.calls("end"), found.symbol("end")["self_instructions"]) == (1, 0)


def test_a_trigger_stops_threads_that_are_running():
    program = build_text(r"""
        #include "case.h"
        #include <pthread.h>
        #include <stdio.h>
        static volatile long rounds, over;
        REAL void step(void) { rounds++; }
        REAL void moment(void) { sink++; }
        static void *other(void *unused) {
            for (int i = 0; i < 5000; i++) step();
            while (!over) for (int i = 0; i < 1000; i++) __asm__("pause");
            return unused;
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, other, 0);
            while (rounds < 5000) sched_yield();
            moment();
            over = 1;
            return pthread_join(thread, 0);
        }""")
    ptsight(*RECORD, "--snapshot", "64M", "--trigger", "moment", program)
    assert report().calls("step") == 5000


def test_snapshots_never_repeat_bytes(processes):
    recorder = processes.obedient(PTSIGHT, *RECORD, "--snapshot", "16K", "--trigger", "end",
                                  "--triggers", 3)
    recorder.ask("work 100000", "end", "work 10", "end", "work 100000", "end", "end")
    recorder.finish()
    one, two, three = (piece for piece in pieces() if piece.tid == recorder.program)
    assert two.offset == one.offset + len(one.packets)
    assert three.offset > two.offset + len(two.packets) and three.packets.startswith(PSB)
    found = report()
    assert (found.calls("end"), found.gaps) == (3, THREADS)


def test_each_call_triggers_once_whatever_interrupts_it():
    program = build_text(r"""
        #include "case.h"
        #include <signal.h>
        #include <unistd.h>
        REAL void moment(void) { sink++; }
        REAL void after(void) { sink++; }
        static void on_alarm(int number) { sink++; }
        int main(void) {
            signal(SIGALRM, on_alarm);
            ualarm(200, 200);
            for (int i = 0; i < 1000; i++) moment(), after();
        }""")
    ptsight(*RECORD, "--trigger", "moment", "--triggers", 900, program)
    found = report()
    assert (found.calls("moment"), found.calls("after"), found.gaps) == (900, 899, 0)


def test_sigusr2_writes_a_snapshot_and_recording_goes_on(processes):
    recorder = processes.obedient(PTSIGHT, *RECORD, "--snapshot", "8K")
    recorder.ask("work 100000", "begin")
    assert not pieces()
    recorder.send_signal(signal.SIGUSR2)
    wait_until(lambda: len(pieces()) == THREADS)
    recorder.ask("end", "work 100000")
    recorder.finish()
    found = report()
    assert (len(pieces()), found.calls("begin"), found.calls("end")) == (2 * THREADS, 1, 0)


def test_a_snapshot_shows_the_way_into_a_hang(processes):
    program = build_text(r"""
        #include "case.h"
        #include <fcntl.h>
        #include <sys/mman.h>
        REAL void step(void) { sink++; }
        int main(void) {
            volatile char *flag = mmap(0, 1, PROT_WRITE, MAP_SHARED, open("flag", O_RDWR), 0);
            for (int i = 0; i < 100; i++) step();
            for (*flag = 'y';;) sink++;
        }""")
    Path("flag").write_text("n")
    recorder = processes.start(PTSIGHT, *RECORD, "--snapshot", "1M", program)
    wait_until(lambda: Path("flag").read_text() == "y")
    recorder.send_signal(signal.SIGUSR2)
    wait_until(lambda: report(status=None).calls("step") == 100)
    recorder.terminate()
    recorder.finish(143)
    assert report().calls("step") == 100


@pytest.mark.parametrize("crash, status, last", [
    ("*(volatile int *)0 = 1", 139, "doomed"),
    ("abort()", 134, "abort"),
])
def test_a_crash_is_traced_to_its_end_in_any_thread(crash, status, last):
    program = build_text(f"""
        #include "case.h"
        #include <pthread.h>
        #include <stdlib.h>
        REAL void step(void) {{ sink++; }}
        REAL void doomed(void) {{ sink++; {crash}; }}
        static void *other(void *unused) {{
            for (int i = 0; i < 100000; i++) step();
            doomed();
        }}
        int main(void) {{
            pthread_t thread;
            pthread_create(&thread, 0, other, 0);
            for (;;) step();
        }}""", "-static")
    ptsight(*RECORD, "--snapshot", "4K", program, status=status)
    assert len(pieces()) == 2 and report().gaps == 0
    assert any("doomed" in stack and stack[-1] == last for stack, _ in stacks())


def test_threads_that_have_exited_are_forgotten_in_time():
    program = build_text(r"""
        #include "case.h"
        #include <pthread.h>
        REAL void step(void) { sink++; }
        REAL void newest(void) { sink++; }
        static void *work(void *is_last) {
            for (int i = 0; i < 100000; i++) step();
            if (is_last) newest();
            return 0;
        }
        int main(void) {
            for (long i = 1; i <= 100; i++) {
                pthread_t thread;
                pthread_create(&thread, 0, work, (void *)(long)(i == 100));
                pthread_join(thread, 0);
            }
        }""")
    ptsight(*RECORD, "--snapshot", "4K", program)
    assert 16 < len(pieces()) < 30 and report().calls("newest") == 1


ROUNDS = ["work 1", "begin", "work 200", "end", "work 30000", "end", "begin", "begin", "work 34",
          "end", "work 5"]
BOUNDS = ["--start", "begin", "--stop", "end"]


def check_rounds(found):
    assert (found.gaps, found.calls("step"), found.calls("begin")) == (0, 234 * THREADS, 3)


@pytest.mark.parametrize("options", [[], ["--snapshot", "64K"], ["--no-hints"]])
def test_start_and_stop_bound_all_threads(processes, options):
    recorder = processes.obedient(PTSIGHT, *RECORD, *BOUNDS, *options)
    recorder.ask(*ROUNDS)
    recorder.finish()
    found = report()
    check_rounds(found)
    assert len(perf_flow("ip")) == found["totals"]["instructions"]


def test_start_and_stop_in_top(processes):
    top = processes.obedient(PTSIGHT, "top", "--backend", "soft", "--json", "-o", "lines", *BOUNDS)
    top.ask(*ROUNDS)
    top.finish()
    check_rounds(Report(json.loads(Path("lines").read_text().splitlines()[-1])))


@attaches
def test_start_stop_and_trigger_in_a_process_that_runs(processes):
    guest = processes.obedient()
    recorder = processes.attach(guest.pid, *BOUNDS)
    guest.ask(*ROUNDS)
    check_rounds(detach(recorder))

    recorder = processes.attach(guest.pid, "--trigger", "end")
    guest.ask("work 6", "end", "work 100")
    recorder.finish()
    assert is_native(guest.pid) and report().calls("step") == 6 * THREADS


def test_threads_that_spin_are_bounded_too():
    program = build_text(r"""
        #include "case.h"
        #include <pthread.h>
        static _Atomic int turn;
        REAL void step(void) { sink++; }
        REAL void begin(void) { sink++; }
        REAL void end(void) { sink--; }
        static void *other(void *unused) {
            for (int round = 0; round < 20; round++) {
                while (turn != 2 * round + 1) __asm__("pause");
                for (int i = 0; i < (round % 2 ? 1000 : 7); i++) step();
                turn++;
            }
            return unused;
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, other, 0);
            for (int round = 0; round < 20; round++) {
                round % 2 ? end() : begin();
                for (turn++; turn % 2;) sched_yield();
            }
            return pthread_join(thread, 0);
        }""")
    ptsight(*RECORD, *BOUNDS, program)
    found = report()
    assert (found.calls("step"), found.gaps) == (70, 0)


def test_marks_in_a_library_that_is_loaded_later_and_in_children():
    build_text(r"""
        #include "case.h"
        REAL void step(void) { sink++; }
        REAL void end(void) { sink--; }
        __attribute__((constructor)) REAL void begin(void) { step(); }
        """, "-shared", "-fPIC", "-Wl,-Bsymbolic", out="plugin.so")
    program = build_text(r"""
        #include <dlfcn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 3; i++) {
                void *plugin = dlopen("./plugin.so", RTLD_NOW);
                void (*step)(void) = dlsym(plugin, "step"), (*end)(void) = dlsym(plugin, "end");
                for (int on = 1; on >= 0; on--, end())
                    if (fork()) wait(0); else step(), _exit(0);
                dlclose(plugin);
            }
        }""")
    ptsight(*RECORD, *BOUNDS, "sh", "-c", f"{program}; exit $?")
    found = report()
    assert (found.calls("begin"), found.calls("step"), found.gaps) == (3, 6, 0)


def test_without_start_tracing_is_on_and_a_wrong_name_is_explained():
    program = build("shapes.c")
    said = ptsight(*RECORD, "--stop", "leaf", "--trigger", "laef", program).stderr
    assert "--trigger had no effect" in said and "leaf" in said
    found = report()
    assert (found.calls("main"), found.calls("leaf"), found.gaps) == (1, 1, 0)
