"""record: statuses, limits, signals, and everything that can go wrong around a program."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    PTSIGHT,
    TESTS,
    assert_runs_as_untraced,
    build,
    build_text,
    find_perf,
    limited,
    ptsight,
    report,
    run,
    stacks,
    wait_until,
)

BUSY = r"""
#include "case.h"
#include <stdio.h>
REAL void step(int i) { if (i % 3) sink++; }
int main(void) { for (int i = 0; i < 20000000; i++) step(i); puts("all done"); return 7; }
"""


def start(*arguments, **options):
    """Start recording a ticker, and wait until it has done some rounds."""
    with open("out", "w") as out:
        process = subprocess.Popen(
            [PTSIGHT, "record", "--", build("ticker.c"), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
    wait_until(lambda: "round 10\n" in Path("out").read_text())
    return process


def default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.quick
def test_says_which_back_end_ran_and_exits_as_the_program_did():
    done = ptsight("record", "--", build("shapes.c"), "a", "b", "c", status=3)
    assert done.stdout == "done\n"
    assert "software recorder" in done.stderr.splitlines()[0]
    assert "Intel PT" in done.stderr.splitlines()[0]
    assert report()["backend"] == "soft"


@pytest.mark.parametrize(
    "name, status, words",
    [
        ("no-such-program", 127, "not found"),
        ("./plain", 126, "chmod +x"),
        ("./folder", 126, "is a folder"),
        ("./script", 127, "interpreter"),
    ],
)
def test_a_program_that_cannot_run_costs_no_old_trace(name, status, words):
    Path("ptsight.data").write_text("precious")
    Path("plain").write_text("text")
    Path("folder").mkdir()
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    for command in ("record", "top"):
        message = ptsight(command, "--", name, status=status).stderr
        assert name in message and words in message
    assert Path("ptsight.data").read_text() == "precious"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["recrod"],
        ["record"],
        ["record", "--nonsense", "true"],
        ["record", "-o"],
        ["record", "--max-size", "lots", "true"],
        ["record", "--backend", "x", "true"],
        ["top"],
        ["top", "-i", "x", "--", "true"],
        ["top", "--interval", "0", "true"],
        ["report", "stray"],
        ["report", "--watch", "12"],
        ["report", "--image", "file"],
        ["report", "--folded", "--json"],
    ],
)
def test_wrong_usage_points_at_the_help(arguments):
    done = ptsight(*arguments, status=2)
    assert "--help" in done.stderr and not done.stdout


def test_an_existing_trace_is_kept():
    Path("ptsight.data").write_text("precious")
    ptsight("record", "true")
    assert Path("ptsight.data.old").read_text() == "precious"


@pytest.mark.parametrize("path", ["/dev/full", "no/such/folder"])
def test_the_program_does_not_start_without_a_trace_file(path):
    done = ptsight("record", "-o", path, "--", "echo", "ran", status=1)
    assert path in done.stderr and not done.stdout


def check_stopped_early(done, words, path="ptsight.data"):
    assert done.stdout == "all done\n" and words in done.stderr
    found = report("-i", path)
    assert found.gaps == 1 and found["totals"]["lower_bounds"]
    assert 0 < found.calls("step") < 20000000


def test_recording_stops_at_the_size_limit():
    done = ptsight("record", "--max-size", "1M", build_text(BUSY), status=7)
    check_stopped_early(done, "--max-size")
    assert Path("ptsight.data").stat().st_size <= 1 << 20


def test_recording_stops_at_a_failed_write():
    done = ptsight(
        "record", build_text(BUSY), status=7, preexec_fn=limited(resource.RLIMIT_FSIZE, 1 << 20)
    )
    check_stopped_early(done, "ulimit -f")


def test_recording_stops_before_the_disk_fills():
    Path("disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=2m none disk"
    if run(*private, mount, status=None).returncode:
        pytest.skip("a small file system cannot be mounted here")
    script = (
        f'{mount}; "$0" record -o disk/t "$1"; status=$?; '
        "echo room >disk/more && cp disk/t t && exit $status"
    )
    done = run(*private, script, PTSIGHT, build_text(BUSY), status=7)
    check_stopped_early(done, "nearly full", "t")


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_ends_the_program_and_keeps_the_trace(send):
    process = start(preexec_fn=default_sigint)
    send(process.pid, signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    found = report()
    assert found.gaps == 0 and found.calls("round_of_work") >= 10


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_a_program_that_handles_ctrl_c_gets_it_once(send):
    process = start("catch", preexec_fn=default_sigint)
    send(process.pid, signal.SIGINT)
    assert "finished after 1 interrupts" in process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert report().calls("on_interrupt") == 1


def test_the_program_outlives_a_killed_recorder():
    process = start("150")
    wait_until(lambda: report(status=None).calls("round_of_work") >= 5)
    process.kill()
    assert "finished" in process.communicate(timeout=60)[1]
    assert Path("out").read_text().endswith("round 150\n")

    done = ptsight("report")
    assert "cut short" in done.stderr and "1 gap (lower bounds)" in done.stdout
    assert "round_of_work" in run(find_perf(), "script", "-i", "ptsight.data", "--itrace=c").stdout


def test_a_killed_program_loses_nothing_that_it_logged():
    program = build_text(
        r"""
        #include "case.h"
        #include <signal.h>
        #include <sys/mman.h>
        #include <unistd.h>
        REAL void step(void) { sink++; }
        int main(void) {
            volatile int *done = mmap(0, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
            if (fork() == 0) {
                while (!*done) usleep(1000);
                return kill(getppid(), SIGKILL);
            }
            for (int i = 0; i < 1234; i++) step();
            for (*done = 1; *done;) __asm__("pause; pause; pause; pause");
        }"""
    )
    assert "signal 9" in ptsight("record", program, status=137).stderr
    assert report().calls("step") == 1234


@pytest.mark.quick
def test_a_crash_is_traced_to_the_faulting_instruction():
    program = build_text(
        r"""
        __asm__(".globl _start; _start: nop; nop; movb $1, 0; nop; ud2");""",
        "-nostdlib",
        "-static",
    )
    assert assert_runs_as_untraced(program)["totals"]["instructions"] == 2


def test_a_recursion_without_branches_is_counted():
    assert assert_runs_as_untraced(build("stack_overflow.c", "-O0")).calls("plunge") == 4096


def test_the_program_sees_its_own_surroundings():
    script = (
        'echo "$0 $1"; env | sort; ls /proc/$$/fd; readlink /proc/$$/exe; '
        "cat /proc/$$/comm /proc/$$/cmdline; ulimit -a; cat; "
        'exec grep -E "^(SigIgn|SigBlk|TracerPid)" /proc/self/status'
    )
    assert_runs_as_untraced(
        "sh",
        "-c",
        script,
        "name",
        "two words",
        stdin=None,
        input="typed\n",
        preexec_fn=lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
    )


@pytest.mark.quick
def test_a_pipeline_and_a_script_are_followed():
    Path("script").write_text("#!/bin/sh\nseq 2000 | sort -r | head -n 3\n")
    Path("script").chmod(0o755)
    found = assert_runs_as_untraced("./script")
    assert {thread["name"] for thread in found["threads"]} == {"script", "seq", "sort", "head"}


def test_children_may_be_killed_at_any_moment_of_their_exec():
    program = build_text(r'''
        #include <signal.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 300; i++) {
                int status, child = fork();
                if (!child) return execl("/bin/sleep", "sleep", "9", NULL);
                usleep(i * 10);
                kill(child, SIGKILL);
                if (wait(&status) != child || WTERMSIG(status) != SIGKILL) return 1;
            }
        }''')
    ptsight("record", program, timeout=60)
    assert report().gaps == 0


def test_programs_that_are_built_during_the_run_are_kept():
    build("shapes.c", out="one")
    build("sorter.c", out="two")
    # Files get their times from a coarse clock, which must first pass the recording's start.
    script = ('touch -d "$(date +@%s.%N)" began; until touch now; [ now -nt began ]; do :; done; '
              "for built in one two; do cp $built test; ./test; done; rm test")
    found = assert_runs_as_untraced("sh", "-c", script)
    assert found.calls("leaf") == 5000 and found.calls("compare") > 100


@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_memory_limit_counts_only_the_program(flag):
    allocate = "/usr/bin/python3 -S -c 'print(len(bytes({} << 20)))' 2>/dev/null || echo refused"
    script = f"ulimit {flag} 200000; sh -c 'ulimit {flag}'; {allocate.format(100)}; "
    assert_runs_as_untraced("sh", "-c", script + allocate.format(300))


def test_a_loop_that_makes_no_packets_is_named():
    program = build_text(
        r"""
        #include <signal.h>
        #include <sys/time.h>
        #include <unistd.h>
        volatile long turns;
        int main(void) {
            // A timer of CPU time cannot expire while the program waits for its turn.
            signal(SIGVTALRM, _exit);
            setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, 0);
            for (;;) turns++;
        }"""
    )
    assert assert_runs_as_untraced(program)["totals"]["lower_bounds"]
    assert "loop of direct jumps" in ptsight("report").stderr


@pytest.mark.quick
def test_a_forked_child_inherits_the_stack():
    assert_runs_as_untraced(build(TESTS / "cases/family.c"))
    (child,) = (stack for stack, _ in stacks() if stack[-1] == "child_work")
    assert "_start" in child and child[-2] == "main"


def test_children_that_outlive_the_program_are_waited_for():
    ptsight("record", "--linger", "60", "sh", "-c", f"(sleep 0.3; {build('shapes.c')}) &")
    found = report()
    assert (found.calls("leaf"), found["children_left"]) == (5000, False)


def test_children_that_are_left_running_are_named(processes):
    """The child lives until its input is closed, which is after the recorder has ended."""
    recorder = processes.start(PTSIGHT, "record", "--linger", "0.1", "sh", "-c",
                               "exec 3<&0; (read line <&3; echo late) &")
    recorder.wait(60)
    said = recorder.finish()
    assert said.startswith("late\n") and "left children running" in said
    assert report()["children_left"] and "--linger" in ptsight("report").stderr


def test_a_full_code_cache_is_emptied():
    script = (
        "import json, threading; t = threading.Thread(target=print, args=[json.dumps([1])])\n"
        "t.start(); t.join()"
    )
    assert_runs_as_untraced("/usr/bin/python3", "-S", "-c", script, record=["--code-cache", "1M"])


def test_a_32_bit_program_is_named():
    program = build_text(
        '__asm__(".globl _start; _start: mov $1, %eax; mov $5, %ebx; int $0x80");',
        "-m32",
        "-nostdlib",
        "-static",
    )
    try:
        run(program, status=5)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit" in ptsight("record", program, status=1).stderr
    message = ptsight("record", "sh", "-c", f"{program}; exit $?", status=5).stderr
    assert f"{program} (process" in message and "runs untraced" in message


def test_a_setuid_program_is_named():
    shutil.copy("/usr/bin/id", "id")
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown("id", 12345, -1)
    os.chmod("id", 0o4755)
    assert "set-user-ID" in ptsight("record", "./id", status=1).stderr
    done = ptsight("record", "sh", "-c", "./id -u; true")
    assert done.stdout == run("./id", "-u").stdout and "runs untraced" in done.stderr


def run_stress(seeds):
    program = build("stress.c")
    for seed in seeds:
        printed = ptsight("record", program, seed).stdout.split()
        found = report()
        counted = [str(found.calls(name)) for name in ("first", "second", "plain", "on_tick")]
        assert (counted, found.gaps) == (printed, 0), seed


def test_threads_signals_and_rewriting_at_once():
    run_stress(range(10))


@pytest.mark.programs
def test_two_hundred_runs_of_stress():
    run_stress(range(200))
