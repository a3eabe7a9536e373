"""diff --first: the first branch that went differently."""

import json
from pathlib import Path

import pytest

from harness import build_text, ptsight

pytestmark = pytest.mark.quick

PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define REAL __attribute__((noinline))
volatile long total, bad;
REAL void complain(void) { total++; }
REAL void praise(void) { total--; }
void (*volatile answers[])(void) = { praise, complain };
REAL void check(long i) {
    if (i == bad) // check
        complain(); // complain
    total += i; // go on
}
REAL void *work(void *rounds) {
    for (long i = 0; i < (long)rounds; i++)
        check(i); // loop
    return NULL;
}
REAL int order(const void *a, const void *b) { return *(char *)a - *(char *)b; }
int main(int argc, char **argv) {
    pthread_t threads[3];
    bad = atol(argv[2]);
    free(strdup(argv[2])), free(malloc(bad));
    if (*argv[1] == 'i')
        answers[bad & 1](); // indirect
    if (*argv[1] == 'c')
        total = *(long *)(bad & 1 ? NULL : &total);
    if (*argv[1] == 'q')
        qsort(argv[2], strlen(argv[2]), 1, order);
    if (*argv[1] == 'f' && fork())
        return wait(NULL) < 0;
    for (long i = 0; *argv[1] == 't' && i < 3; i++)
        pthread_create(threads + i, NULL, work, (void *)(1000 + 4000 * (i == 1)));
    for (long i = 0; *argv[1] == 't' && i < 3; i++)
        pthread_join(threads[i], NULL);
    work((void *)atol(argv[3]));
    return 0;
}"""


def line(mark):
    number, = (i for i, text in enumerate(PROGRAM.split("\n"), 1) if text.endswith(f"// {mark}"))
    return number


def line_of(site):
    return int(site["srcline"].rsplit(":", 1)[1])


def record_both(mode, a, b, rounds=10, flags=(), status=0):
    program = build_text(PROGRAM, "-g", "-O0", *flags)
    ptsight("record", "-o", "a", program, mode, a, rounds)
    ptsight("record", "-o", "b", program, mode, b, rounds, status=status)
    return program


def first(*options):
    return json.loads(ptsight("diff", "--first", "--json", *options, "a", "b").stdout)


@pytest.mark.parametrize("bad", [0, 1, 255, 256, 70001, 699999])
def test_the_branch_is_found_at_any_distance(bad):
    record_both("plain", 999999999, bad, 700000)
    found = first()["divergence"]
    assert (found["function"], line_of(found), found["at_branch"]) == ("check", line("check"), True)
    assert [frame["name"] for frame in found["stack"][:3]] == ["check", "work", "main"]
    assert line_of(found["stack"][1]) == line("loop")
    assert (line_of(found["a"]), line_of(found["b"])) == (line("go on"), line("complain"))
    assert found["a"]["taken"] != found["b"]["taken"]
    assert found["b"]["calls"][0]["name"] == "complain"


def test_the_equal_branches_are_counted_exactly():
    counts = []
    for bad in 100, 300100:
        record_both("plain", 999999999, bad, 400000)
        counts.append(first()["equal_branches"])
    assert counts[1] - counts[0] == 4 * 300000  # the loop's, the call, the check and the return


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=str)
def test_libraries_and_random_addresses_make_no_difference(flags):
    record_both("threads", 9999, 999999999, flags=flags)
    assert first()["divergence"] is None
    assert "do not part" in ptsight("diff", "--first", "a", "b").stdout


def test_a_module_can_be_chosen():
    record_both("plain", 9999, 999999999)
    assert first("--module", "libc.so.6")["divergence"]["module"] == "libc.so.6"
    assert "no module called 'x'" in ptsight("diff", "--first", "--module=x", "a", "b",
                                             status=1).stderr


@pytest.mark.parametrize("mode", ["threads", "fork"])
def test_the_branch_is_found_in_another_thread(mode):
    record_both(mode, 9999, 3000, 4000 if mode == "fork" else 10)
    found = first()["divergence"]
    assert line_of(found) == line("check")
    assert (found["b"]["pid"] == found["b"]["tid"]) == (mode == "fork")


def test_an_indirect_call():
    record_both("indirect", 98, 99)
    found = first()["divergence"]
    assert line_of(found) == line("indirect") and found["a"]["taken"] is None
    assert (found["a"]["function"], found["b"]["function"]) == ("praise", "complain")


def test_a_library_that_calls_back_more_often():
    record_both("qsort", 12, 1234)
    found = first()["divergence"]
    assert (found["function"], found["at_branch"]) == ("order", False)
    assert (found["a"]["function"], found["b"]["function"]) == ("main", "order")


def test_a_crash_without_another_branch():
    program = build_text("int main(int n, char **v) { return *(char *)(long)v[1]; }", "-g")
    ptsight("record", "-o", "a", program, "")
    ptsight("record", "-o", "b", program, status=139)
    text = ptsight("diff", "--first", "a", "b").stdout
    assert "SIGSEGV" in text and "B has no such thread" in text


def test_installed_programs_are_compared_if_no_other_ran():
    ptsight("record", "-o", "a", "test", "1", "=", "1")
    ptsight("record", "-o", "b", "test", "1", "-lt", "2")
    assert first()["divergence"]["module"] == "test"


def test_what_cannot_be_compared_is_refused():
    program = record_both("plain", 1, 2)
    ptsight("pack", "-i", "a", "-o", "pack")
    assert ptsight("diff", "--first", "pack", "b").stdout.count("check at") == 3
    ptsight("record", "-o", "late", "--start", "work", program, "plain", 1, 10)
    assert "B is partial (paused)" in ptsight("diff", "--first", "a", "late", status=1).stderr
    assert "partial" in ptsight("diff", "--first", "--allow-gaps", "a", "late").stdout
    assert "save it to a file" in ptsight("diff", "--first", "a", "-", status=1).stderr
    assert "--module" in ptsight("diff", "--first", "--symbol=f", "a", "b", status=2).stderr
    Path("text").write_text(ptsight("report", "--json", "-i", "a").stdout)
    assert "B (text)" in ptsight("diff", "--first", "a", "text", status=1).stderr
    record_both("plain", 1, 2, flags=["-O1"])
    assert "different builds" in ptsight("diff", "--first", "pack", "b", status=1).stderr
