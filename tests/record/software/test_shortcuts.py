"""What makes recording cheap changes no count: the live path, consumers, seals and extracts."""

import json
import os
import time
from pathlib import Path

import pytest

from guests import attaches, detach, proc
from harness import (PTSIGHT, TESTS, Report, assert_runs_as_untraced, build, build_text, ptsight,
                     report, wait_until)

SPINS_IN_GENERATED_CODE = r"""
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
int main(void) {
    char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xb8\1\0\0\0\xc3", 6);
    printf("%lx\n", code);
    fflush(stdout);
    while (!poll(&(struct pollfd){ 0, POLLIN }, 1, 1))
        for (int i = 0; i < 1000; i++) ((int (*)(void))code)();
    code[1] = 5;
    return ((int (*)(void))code)();
}"""


def live(*command):
    ptsight("top", "--json", "-o", "lines", "--interval", "0.01", "--", *command, status=None)
    return Report(json.loads(Path("lines").read_text().splitlines()[-1]))


def own_counts(found, module):
    """libc's paths depend on addresses and timing, so two runs differ there."""
    names = {row["name"] for row in found["symbols"] if row["module"] == module}
    return ({row["name"]: (row["calls"], row["self_instructions"]) for row in found["symbols"]
             if row["name"] in names and row["module"] == module},
            {(edge["caller"], edge["callee"]): edge["calls"] for edge in found["edges"]
             if {edge["caller"], edge["callee"]} <= names})


@pytest.mark.parametrize("case", ["changing_code.c", "coroutines.c", "family.c", "hot_code.c",
                                  "longjmp.c", "odd_returns.c", "retpoline.c", "tail_calls.c"])
def test_top_counts_from_the_log_what_report_counts_from_packets(case):
    program = build(TESTS / "cases" / case, "-O2")
    recorded, seen = assert_runs_as_untraced(program), live(program)
    assert seen.gaps == 0
    assert own_counts(seen, program.name) == own_counts(recorded, program.name)


@pytest.mark.large
def test_busy_threads_are_read_side_by_side():
    command = build("busy_threads.c"), "6", "2000000"
    recorded, seen = assert_runs_as_untraced(*command), live(*command)
    assert recorded.calls("even") + recorded.calls("odd") == 6 * 2000000
    assert own_counts(seen, "busy_threads") == own_counts(recorded, "busy_threads")


def test_there_is_a_consumer_for_a_second_cpu(processes):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one CPU")
    top = processes.start(PTSIGHT, "top", "--backend", "soft", "-o", "lines",
                          build("busy_threads.c"), 4, 1 << 40)
    wait_until(lambda: "ptsight 1\n" in [proc(tid, "comm")
                                         for tid in os.listdir(f"/proc/{top.pid}/task")])


@pytest.mark.large
def test_thousands_of_ended_threads_keep_their_sums_and_their_totals():
    command = build("busy_threads.c"), "10", "50", "300"
    recorded, seen = assert_runs_as_untraced(*command), live(*command)
    assert seen.calls("work") == 3000 and len(seen["threads"]) == 3001
    assert own_counts(seen, "busy_threads") == own_counts(recorded, "busy_threads")
    assert sum(each["instructions"] for each in seen["threads"]) == seen["totals"]["instructions"]


@attaches
def test_a_hot_page_is_sealed_and_given_back_at_the_detach(processes):
    guest = processes.start(build_text(SPINS_IN_GENERATED_CODE))
    start = guest.stdout.readline().strip()

    def access():
        return next(line.split()[1] for line in proc(guest.pid, "maps").splitlines()
                    if int(line.split()[0].split("-")[1], 16) > int(start, 16))

    recorder = processes.attach(guest.pid)
    wait_until(lambda: access() == "r-xp")
    detach(recorder)
    assert access() == "rwxp"
    guest.finish(5)


@pytest.mark.large
def test_later_processes_share_translations_unless_the_file_has_changed():
    text = r"""
        #include "case.h"
        #include <stdio.h>
        #include <string.h>
        REAL void step(void) { sink++; }
        int main(void) {
            char line[999];
            for (int i = 0; i < %d; i++) step();
            printf("%%ld ", sink);
            for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, 999, maps);)
                if (strstr(line, "/memfd:")) return puts("shares"), 0;
        }"""
    build_text(text % 10, "-static", out="first")
    build_text(text % 11, "-static", out="second")
    settled = Path("second").stat().st_ctime + 3.1  # a newer file is never shared
    wait_until(lambda: time.time() > settled)
    runs = "for i in 1 2 3 4 5 6 7 8 9 10; do ./first; done"
    assert "shares" in ptsight("record", "sh", "-c", runs).stdout
    assert (report().calls("step"), report().gaps) == (100, 0)
    printed = ptsight("record", "sh", "-c", f"{runs}; cat second >first; {runs}").stdout
    assert printed.replace("shares", "").split() == ["10"] * 10 + ["11"] * 10
