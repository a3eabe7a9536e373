"""Whatever a program does, it does the same under the recorder: traced, or else handed back."""

import os
import pty
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest

from harness import (PTSIGHT, assert_runs_as_untraced, build, build_text, limited, ptsight, report,
                     run, shell_status, stacks, wait_until)

TRACED = ["int80", "xbegin", "iretq", "lretq", "popf", "rex2", "promoted", "vsyscall", "no-vdso",
          "no-tsc", "execute-only", "keyed-code", "pwrite-mem", "write-mem", "deny-list",
          "deny-emulated"]
HANDED_BACK = {"int80-signal": "32-bit system call", "32-bit": "another mode",
               "trap-flag": "trap flag", "alignment": "alignment check", "gs-selector": "GS",
               "claim": "claims addresses", "allow-list": "seccomp filter"}


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    return build("unusual.c", "-mno-red-zone", "-Wl,-z,now",
                 out=tmp_path_factory.mktemp("unusual") / "unusual")


@pytest.mark.parametrize("options", [[], ["--snapshot", "8M"]], ids=str)
@pytest.mark.parametrize("oddity", TRACED)
def test_it_is_traced_through(unusual, oddity, options):
    found = assert_runs_as_untraced(unusual, oddity, record=options)
    if oddity == "vsyscall" and "[vsyscall]" not in Path("/proc/self/maps").read_text():
        return
    assert found.edge("main", "before") == found.edge("main", "after") == 1
    assert {tuple(stack[-2:]) for stack, _ in stacks() if "after" in stack} == {("main", "after")}


def assert_is_handed_back(command, words, recorder=(PTSIGHT,), **options):
    native = run(*command, status=None, **options)
    traced = run(*recorder, "record", "--", *command, status=shell_status(native), **options)
    assert traced.stdout == native.stdout and words in traced.stderr
    found = report()
    omission, = (each for each in found["partial"] if each["kind"] == "untraced_process")
    assert words in omission["reason"] and found.gaps == 1
    return found


@pytest.mark.parametrize("company", [[], ["threads"]], ids=str)
@pytest.mark.parametrize("oddity", HANDED_BACK)
def test_it_is_handed_back_with_a_gap(unusual, oddity, company):
    found = assert_is_handed_back([unusual, oddity, *company], HANDED_BACK[oddity])
    assert (found.calls("before"), found.calls("after")) == (1, 0)


@pytest.mark.parametrize("oddity", ["trap-flag", "claim"])
def test_a_process_that_ptrace_cannot_reach_leaves_by_itself(unusual, oddity):
    powerless = ["setpriv", "--bounding-set", "-sys_ptrace"] if os.geteuid() == 0 else []
    assert_is_handed_back([unusual, oddity, "secret"], HANDED_BACK[oddity], [*powerless, PTSIGHT])


def test_only_the_process_that_needs_it_is_handed_back(unusual):
    script = f"{unusual} trap-flag; {unusual} popf; {unusual} popf"
    found = assert_is_handed_back(["sh", "-c", script], "trap flag")
    assert (found.calls("before"), found.calls("after")) == (3, 2)
    assert assert_is_handed_back([unusual, "vfork"], "trap flag").calls("after") == 1


def test_a_filter_outlasts_an_exec(unusual):
    assert assert_runs_as_untraced(unusual, "deny-and-exec").calls("before") == 2


def test_timing_needs_the_tsc(unusual):
    said = ptsight("record", "--timing", unusual, "no-tsc")
    assert said.stdout == run(unusual, "no-tsc").stdout and "TSC" in said.stderr


def test_patched_code_is_counted_as_it_ran(unusual):
    assert assert_runs_as_untraced(unusual, "pwrite-mem").symbol("patched")[
        "self_instructions"] == 2 + 3


@pytest.mark.parametrize("flags", [["-fpie", "-pie"], ["-fno-pie", "-no-pie"]], ids=str)
def test_a_static_array_may_fill_the_low_addresses(flags):
    program = build_text(r"""
        #include "case.h"
        char grid[3000000000];
        REAL void touch(long i) { grid[i * 29000000]++; }
        int main(void) { for (int i = 0; i < 100; i++) touch(i); }""", "-mcmodel=medium", *flags)
    assert assert_runs_as_untraced(program).calls("touch") == 100


@pytest.mark.large  # the sanitizers need more
@pytest.mark.parametrize("which", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_hard_limit_from_outside_is_all_the_programs(which):
    program = build_text(r"""
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            return printf("%d\n", !malloc(atol(argv[1]) << 20)) < 0;
        }""")
    options = {"preexec_fn": limited(which, 300 << 20)}
    for mebibytes in (100, 400):
        assert_runs_as_untraced(program, mebibytes, **options)
    assert_is_handed_back([program, 290], "ulimit", **options)


@pytest.mark.large
@pytest.mark.parametrize("threads", [0, 3])
def test_leak_sanitizer_finds_the_same_leaks(threads):
    program = build_text(r"""
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static pthread_barrier_t ready;
        static void *keep(void *spins) {
            register char *held __asm__("r11") = malloc(11);
            char *volatile kept = held;
            pthread_barrier_wait(&ready);
            while (spins) for (volatile int i = 0; i < 9; i++) __asm__ volatile("" : "+r"(held));
            pause();
        }
        int main(int argc, char **argv) {
            pthread_barrier_init(&ready, 0, atoi(argv[1]) + 1);
            for (long i = 0; i < atoi(argv[1]); i++)
                pthread_create(&(pthread_t){ 0 }, 0, keep, (void *)i);
            pthread_barrier_wait(&ready);
            char *volatile lost = malloc(5);
            lost = 0;
        }""", "-fsanitize=address")

    def summary(*recorder):
        done = run("sh", "-c", '"$@" 2>&1; echo status $?', "sh", *recorder, program, threads)
        return re.findall(r"SUMMARY.*|status \d+", done.stdout)

    assert summary(PTSIGHT, "record") == summary() != ["status 0"]
    assert report()["whole"]


@pytest.mark.large
def test_valgrind_and_a_debugger_work_as_children():
    for tool in (["valgrind", "-q", "--tool=none"],
                 ["gdb", "-batch-silent", "-ex", "run", "--args"]):
        if not shutil.which(tool[0]):
            pytest.skip(f"{tool[0]} is not installed")
        assert ptsight("record", "--", *tool, "/bin/echo", "right").stdout == "right\n"


COUNTS_SIGNALS = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>
static volatile int count;
static void on_signal(int number) { count++; }
int main(int argc, char **argv) {
    int number = atoi(argv[1]), takes = *argv[2], fd;
    sigset_t set;
    struct signalfd_siginfo info;
    char line[99];
    sigemptyset(&set), sigaddset(&set, number), signal(number, on_signal);
    if (takes != 'h') sigprocmask(SIG_BLOCK, &set, 0), fd = signalfd(-1, &set, SFD_NONBLOCK);
    if (argc > 3) setpgid(0, 0);
    puts("ready"), fflush(stdout);
    for (int idle = 0; idle < 60; idle += count > 0, usleep(5000))
        count += takes == 'w' ? sigtimedwait(&set, 0, &(struct timespec){ 0 }) > 0
                              : takes == 'f' && read(fd, &info, sizeof(info)) > 0;
    printf("count %d\n", count), fflush(stdout);
    if (argc > 4) printf("read %s", fgets(line, sizeof(line), stdin));
}"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number, how", [(signal.SIGUSR1, ["handler"]), (signal.SIGTERM, ["wait"]),
                                         (signal.SIGRTMIN + 2, ["fd"]),
                                         (signal.SIGALRM, ["handler", "moves"])], ids=str)
def test_a_signal_reaches_the_program_once_and_spares_the_recorder(processes, send, number, how):
    recorder = processes.start(PTSIGHT, "record", "--backend", "soft", build_text(COUNTS_SIGNALS),
                               int(number), *how)
    assert recorder.stdout.readline() == "ready\n"
    send(recorder.pid, number)
    assert "count 1\n" in recorder.finish() and report()["whole"]


def test_a_program_in_a_group_of_its_own_keeps_the_terminal():
    program = build_text(COUNTS_SIGNALS)
    shell, terminal = pty.fork()
    if not shell:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp("sh", ["sh", "-mc", '"$@"; echo status $?', "sh", PTSIGHT, "record", str(program),
                         str(int(signal.SIGINT)), "handler", "moves", "reads"])
    shown = bytearray()

    def see(words):
        wait_until(lambda: words in shown or shown.extend(os.read(terminal, 999)))

    try:
        see(b"ready")
        os.write(terminal, b"\3")
        see(b"count 1")
        os.write(terminal, b"typed\n")
        see(b"read typed")
        see(b"status 0")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)
