"""Attaching to a running process, and leaving a process to run natively."""

import errno
import json
import os
import platform
import random
import re
import select
import signal
import time
from pathlib import Path

import pytest

from guests import IS_PRIVILEGED, RECORD, THREADS, attaches, detach, is_native, proc, state
from harness import PTSIGHT, Report, build, build_text, find_perf, ptsight, report, run, wait_until

pytestmark = attaches
SYS_SIGALTSTACK = 131


def surroundings(pid):
    """What the runtime changes, as far as /proc shows it."""
    signals = [re.findall(r"^Sig(?:Blk|Ign|Cgt).*|^TracerPid.*", proc(tid, "status"), re.M)
               for tid in sorted(os.listdir(f"/proc/{pid}/task"))]
    return proc(pid, "maps"), proc(pid, "limits"), signals


def start_busy(processes, *arguments, **variables):
    # With one arena, the mappings do not depend on which threads happen to meet.
    guest = processes.start(build("busy_guest.c"), *arguments,
                            env={**os.environ, "MALLOC_ARENA_MAX": "1", **variables})
    assert guest.stdout.readline() == "ready\n"
    return guest


def cycle(pid, count):
    chance = random.Random(count)
    for number in range(count):
        said = ptsight(*RECORD, "-p", pid, "--duration", chance.choice([0.001, 0.003, 0.01]))
        assert len(said.stderr.splitlines()) == 3, said.stderr
        assert number % 10 or report().gaps == 0


@pytest.mark.large
def test_a_hundred_cycles_leave_a_busy_program_right(processes):
    guest = start_busy(processes)
    wait_until(lambda: proc(guest.pid, "maps").count("---p") >= 11)  # each thread's stack guard
    before = proc(guest.pid, "maps")
    cycle(guest.pid, 100)
    assert proc(guest.pid, "maps") == before
    assert guest.finish() == "right\n"


def test_hundreds_of_threads(processes):
    guest = processes.obedient()
    guest.ask("threads 500")
    before = surroundings(guest.pid)
    recorder = processes.attach(guest.pid)
    guest.ask("work 10")
    assert detach(recorder).calls("step") == 10 * THREADS
    assert surroundings(guest.pid) == before


def test_a_process_whose_main_thread_has_exited(processes):
    guest = start_busy(processes, "exit")
    wait_until(lambda: state(guest.pid) == "Z")
    cycle(guest.pid, 5)
    assert guest.finish() == "right\n"


def test_a_process_may_do_exec_at_any_moment(processes):
    guest = processes.start(build_text(r"""
        #include <poll.h>
        #include <pthread.h>
        #include <unistd.h>
        static void *idle(void *unused) { for (;;) pause(); }
        static void *again(void *path) {
            if (poll(&(struct pollfd){ 0, POLLIN }, 1, 2) > 0) _exit(7);
            execl(path, path, NULL);
        }
        int main(int argc, char **argv) {
            pthread_t thread;
            for (int i = 0; i < 7; i++) pthread_create(&thread, 0, i < 6 ? idle : again, *argv);
            idle(0);
        }"""))
    for _ in range(40):
        said = ptsight(*RECORD, "-p", guest.pid, "--duration", 0.005, status=None, timeout=30)
        assert "translated" not in said.stderr
    guest.finish(7)


def test_the_program_outlives_a_recorder_that_is_killed_at_any_moment(processes):
    chance = random.Random(1)
    # The kernel fails epoll_wait as a thread stops, a moment before the recorder can undo that.
    guest = start_busy(processes, EPOLL_MAY_FAIL="1")
    started = time.monotonic()
    cycle(guest.pid, 1)
    span = time.monotonic() - started
    for _ in range(30):
        recorder = processes.start(PTSIGHT, *RECORD, "-p", guest.pid, "--duration", 0.001)
        time.sleep(chance.uniform(0, span))
        recorder.kill()
        recorder.wait()
    assert guest.finish() == "right\n"


def test_the_next_recorder_clears_up_after_one_that_was_killed(processes):
    guest = processes.obedient()
    before = surroundings(guest.pid)
    recorder = processes.attach(guest.pid)
    recorder.kill()
    recorder.wait()
    assert guest.ask("work 2000000") == 2000000
    recorder = processes.attach(guest.pid)
    guest.ask("work 10")
    assert detach(recorder).calls("step") == 10 * THREADS
    assert surroundings(guest.pid) == before


def test_a_process_without_a_free_descriptor_is_left_as_it_was(processes):
    guest = processes.obedient()
    guest.ask("descriptors 4")
    before = surroundings(guest.pid)
    said = ptsight(*RECORD, "-p", guest.pid, "--duration", 0.01, status=None).stderr
    assert "free descriptors" in said or "wrote" in said  # an old kernel's way needs none
    assert surroundings(guest.pid) == before and guest.ask("work 1") == 1


def test_counts_are_exact_and_everything_is_restored(processes):
    guest = processes.obedient()
    guest.ask("work 77")
    before = surroundings(guest.pid)
    recorder = processes.attach(guest.pid)
    assert not is_native(guest.pid)
    guest.ask("work 1000", "work 234")
    found = detach(recorder)
    assert surroundings(guest.pid) == before
    assert guest.ask("work 5") == 5

    assert found.edge("steps_of_work", "step") == 1234 * THREADS
    assert found["totals"]["threads"] == THREADS and not found.gaps
    done = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", "ip")
    assert "error" not in done.stdout + done.stderr
    assert len(done.stdout.split()) == found["totals"]["instructions"]


def test_top_attaches(processes):
    guest = processes.obedient()
    top = processes.attach(guest.pid, "--json", "-o", "lines", "--interval", 0.02, command="top")
    guest.ask("work 500")
    top.send_signal(signal.SIGINT)
    assert "runs on" in top.finish()
    last = Report(json.loads(Path("lines").read_text().splitlines()[-1]))
    assert (last["final"], last.gaps, last.calls("step")) == (True, 0, 500 * THREADS)
    assert is_native(guest.pid) and guest.ask("work 1") == 1


def test_a_handler_returns_across_attach_and_detach(processes):
    guest = processes.obedient()
    enter = f"raise {signal.SIGUSR1:d}"
    guest.ask(enter)
    recorder = processes.attach(guest.pid)
    assert guest.ask("return", enter) == 0
    assert detach(recorder).calls("on_signal") == 1
    assert guest.ask("return") == 0 and guest.ask("work 3") == 3


def test_a_sleep_keeps_its_deadline(processes):
    """Made again from its start, it would never end."""
    guest = processes.obedient()
    guest.ask("sleep 1")
    wait_until(lambda: cycle(guest.pid, 1) or select.select([guest.stdout], [], [], 0)[0])
    assert guest.hear() == 0


@pytest.mark.parametrize("when", ["stopped", "attached", "detached"])
def test_a_signal_still_ends_a_sleep(processes, when):
    guest = processes.obedient()
    guest.ask("sleep 1000")
    wait_until(lambda: state(guest.pid) == "S")
    if when == "stopped":  # so that the signal is pending as the runtime starts
        guest.send_signal(signal.SIGSTOP)
        wait_until(lambda: state(guest.pid) == "T")
    recorder = processes.attach(guest.pid)
    if when == "detached":
        detach(recorder)
    run(build_text(r"""
        #define _GNU_SOURCE
        #include <signal.h>
        #include <stdlib.h>
        int main(int argc, char **argv) { return tgkill(atoi(argv[1]), atoi(argv[1]), SIGUSR2); }
        """), guest.pid)
    guest.send_signal(signal.SIGCONT)
    assert guest.hear() == errno.EINTR


def test_a_stopped_process_stays_stopped(processes):
    guest = processes.obedient()
    guest.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(guest.pid) == "T")
    guest.tell("work 9")
    assert detach(processes.attach(guest.pid))["totals"]["instructions"] == 0
    wait_until(lambda: state(guest.pid) == "T")
    assert is_native(guest.pid)
    guest.send_signal(signal.SIGCONT)
    assert guest.hear() == 9


def test_generated_patched_and_deleted_code(processes):
    guest = processes.obedient()
    guest.ask("generate 500", "patch")
    recorder = processes.attach(guest.pid)
    assert guest.ask("end", "generated") == 42
    found = detach(recorder)
    assert found.symbol("end")["self_instructions"] == 1
    assert sum(row["self_instructions"] for row in found["symbols"]
               if row["module"] == "[jit]") == 2

    Path("obedient").unlink()
    recorder = processes.attach(guest.pid)
    guest.ask("work 1000")
    assert detach(recorder)["totals"]["instructions"] > 5000 * THREADS


def test_children_are_detached_too(processes):
    guest = processes.obedient()
    recorder = processes.attach(guest.pid)
    forked, other = guest.ask("child 0"), guest.ask("child 1")
    wait_until(lambda: proc(other, "comm") == "sleep\n" and "libc" in proc(other, "maps"))
    assert not is_native(forked) and not is_native(other)
    detach(recorder)
    assert is_native(forked) and is_native(other)


@pytest.mark.parametrize("order, own, recorders", [("exit 3", 3, 0), ("crash 8", -11, 139)])
def test_the_recording_ends_with_the_process(processes, order, own, recorders):
    guest = processes.obedient()
    recorder = processes.attach(guest.pid)
    guest.ask("work 10")
    guest.tell(order)
    guest.finish(own)
    assert "runs on" not in recorder.finish(recorders)
    found = report()
    assert (found.gaps, found.calls("step")) == (0, 10 * THREADS)


def test_what_cannot_be_followed_ends_the_recording_and_not_the_process(processes):
    guest = processes.obedient()
    recorder = processes.attach(guest.pid)
    assert guest.ask("trap") == 0
    assert "GS as a selector" in recorder.finish()
    assert is_native(guest.pid)


def test_root_attaches_to_another_user(processes):
    if os.geteuid() != 0 or not IS_PRIVILEGED:
        pytest.skip("only root can")
    guest = processes.obedient()
    assert guest.ask("user 12345") == 0
    recorder = processes.attach(guest.pid)
    guest.ask("work 10")
    assert detach(recorder).calls("step") == 10 * THREADS


RSEQ = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/rseq.h>
#include <unistd.h>
/* Stays in a critical section until that is aborted with the area having no CPU. */
static void spin(struct rseq *area) {
    __asm__ volatile(".pushsection " SECTION ", \"aw\"; .balign 32; 3: .long 0, 0;"
                     ".quad 1f, 2f - 1f, 4f; .popsection;"
                     "0: lea 3b(%%rip), %%rax; mov %%rax, 8(%0);"
                     "1: cmpl $0, 4(%0); jl 2f; 5: jmp 5b; 2: jmp 6f;"
                     ".long 0x53053053; 4: jmp 0b; 6:" : : "r"(area) : "rax", "cc", "memory");
}
int main(void) {
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    setbuf(stdout, NULL);
    printf("%d\n", __rseq_size);
    spin(area);
    printf("%d\n", area->cpu_id);
    getchar();
    printf("%d\n", *(volatile int *)&area->cpu_id);
}"""


def start_rseq(processes, section):
    if [int(part) for part in platform.libc_ver()[1].split(".")] < [2, 35]:
        pytest.skip("this C library does not use rseq")
    guest = processes.start(build_text(RSEQ, f'-DSECTION="{section}"'))
    if not guest.hear():
        pytest.skip("this kernel has no rseq")
    return guest


def test_a_critical_section_is_aborted_and_rseq_comes_back(processes):
    guest = start_rseq(processes, ".data")
    recorder = processes.attach(guest.pid)
    assert guest.hear() == -1
    detach(recorder)
    assert guest.ask("") >= 0


def check_refusal(pid, words):
    Path("ptsight.data").write_text("precious")
    said = ptsight(*RECORD, "-p", pid, status=1).stderr
    assert f"process {pid}" in said and words in said
    assert Path("ptsight.data").read_text() == "precious"


def test_refusals_name_the_cause(processes):
    check_refusal(1 << 22, "no such process")
    guest = processes.obedient()
    thread = max(set(os.listdir(f"/proc/{guest.pid}/task")) - {str(guest.pid)})
    check_refusal(thread, f"use -p {guest.pid}")

    recorder = processes.attach(guest.pid, "-o", "first")
    check_refusal(guest.pid, "traces it already")
    recorder.terminate()
    recorder.finish()

    guest.ask(f"limit {1 << 30}")
    check_refusal(guest.pid, "prlimit")
    guest = processes.obedient()
    assert guest.ask(f"seccomp {SYS_SIGALTSTACK}") == 0
    check_refusal(guest.pid, "seccomp")
    guest.tell("exit 0")
    wait_until(lambda: os.listdir(f"/proc/{guest.pid}/task") == [str(guest.pid)]
               and state(guest.pid) == "Z")
    check_refusal(guest.pid, "ended already")


def test_a_user_of_restartable_sequences_is_refused(processes):
    check_refusal(start_rseq(processes, "__rseq_cs").pid, "restartable sequences")


def test_a_process_under_a_debugger_is_refused(processes):
    guest = processes.start(build_text(r"""
        #include <stdio.h>
        #include <sys/ptrace.h>
        int main(void) { printf("%ld\n", ptrace(PTRACE_TRACEME, 0, 0, 0)); fflush(0); getchar(); }
        """))
    assert guest.hear() == 0
    check_refusal(guest.pid, "under a debugger")


def test_a_32_bit_process_is_refused(processes):
    program = build_text('__asm__(".globl _start; _start: mov $29, %eax; int $0x80");',
                         "-m32", "-nostdlib", "-static")
    try:
        guest = processes.start(program)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    wait_until(lambda: state(guest.pid) == "S")
    check_refusal(guest.pid, "32-bit")


def test_a_program_that_was_started_goes_native_with_its_own_limits(processes):
    recorder = processes.obedient(PTSIGHT, *RECORD, "--max-size", "200K")
    recorder.ask(f"limit {1 << 32}")
    assert str(1 << 32) not in proc(recorder.program, "limits")
    recorder.ask("work 2000000")
    wait_until(lambda: is_native(recorder.program))
    assert re.search(rf"address space +{1 << 32} +{1 << 32} ", proc(recorder.program, "limits"))
    assert recorder.ask("work 3") == 3
    recorder.tell("exit 5")
    assert "--max-size" in recorder.finish(5)


def test_a_program_with_a_filter_goes_native_too(processes):
    recorder = processes.obedient(PTSIGHT, *RECORD, "--max-size", "200K")
    recorder.ask("seccomp", "work 2000000")
    wait_until(lambda: is_native(recorder.program))
    assert recorder.ask("work 3") == 3
    recorder.finish()


def test_a_thread_that_starts_meanwhile_gets_rseq_at_the_detach(processes):
    if [int(part) for part in platform.libc_ver()[1].split(".")] < [2, 35]:
        pytest.skip("this C library does not use rseq")
    guest = processes.start(build_text(r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <sys/rseq.h>
        static void *show(void *depth) {
            pthread_t thread;
            struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
            for (int i = 0; i < 2; i++, getchar())
                printf("%d\n", *(volatile int *)&area->cpu_id), fflush(stdout);
            if (depth) pthread_create(&thread, 0, show, depth - 1), pthread_join(thread, 0);
        }
        int main(void) { show((void *)2); }"""))
    if guest.hear() < 0:
        pytest.skip("this kernel has no rseq")
    recorder = processes.attach(guest.pid)
    assert guest.ask("", "") < 0
    detach(recorder)
    assert guest.ask("") >= 0 and guest.ask("") >= 0
