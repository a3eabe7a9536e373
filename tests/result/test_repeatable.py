"""record --repeatable, and a gate that tells noise from growth."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import BUILD, build_text, ptsight, report


@pytest.fixture(autouse=True)
def allowed():
    done = ptsight("record", "--repeatable", "-o", "probe", "true", status=None)
    if "--repeatable" in done.stderr.replace("for --repeatable", ""):
        pytest.skip(done.stderr)


def places(count):
    """Folders and environments, all of different sizes."""
    for i in range(count):
        folder = Path(f"{i}" + "x" * 7 * i).resolve()
        folder.mkdir()
        yield folder, {**os.environ, **{f"V{k}": "y" * 37 * i for k in range(i)}}


def counts(runs):
    found = set()
    for command, folder, environment in runs:
        ptsight("record", "--repeatable", "-o", Path("t").resolve(), *command, cwd=folder,
                env=environment)
        found.add(report("-i", "t")["totals"]["instructions"])
    return found


@pytest.mark.large
def test_wordcount_has_one_count():
    runs = [(["./wordcount", 1], folder, env) for folder, env in places(20)]
    for _, folder, _ in runs:
        shutil.copy(BUILD / "wordcount", folder)
    assert len(counts(runs)) == 1


@pytest.mark.large
def test_a_python_script_has_one_count():
    script = Path("script/a.py").resolve()
    script.parent.mkdir()
    script.write_text("import random, time\nwords = {str(random.random()) for _ in range(3000)}\n"
                      "time.time(); print(len(sorted(words)), {object() for _ in words}.pop())\n")
    assert len(counts((["/usr/bin/python3", script], *place) for place in places(20))) == 1


WORLD = r"""
#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    long bytes[3];
    getrandom(bytes, 8, 0);
    fread(bytes + 1, 8, 1, fopen("/dev/urandom", "r"));
    int is_child = !fork();
    if (!is_child) wait(NULL);
    getrandom(bytes + 2, 8, 0);
    printf("%p %p %p %p %lx %lx %lx %lx %s %d %d %d %lu\n", bytes, argv[0], malloc(1), printf,
           bytes[0], bytes[1], bytes[2], *(long *)getauxval(AT_RANDOM), getenv("GIVEN") ?: "-",
           !!__builtin_cpu_supports("avx2"), !!__builtin_cpu_supports("aes"),
           !!__builtin_cpu_is("haswell"), sysconf(_SC_LEVEL3_CACHE_SIZE));
}
"""


@pytest.mark.quick
def test_what_the_program_sees_is_fixed():
    program = build_text(WORLD)
    seen, = {ptsight("record", "--repeatable", shutil.copy(program, folder), env=env).stdout
             for folder, env in places(4)}
    child, parent = (line.split() for line in seen.splitlines())
    assert len({*child[4:8], parent[6]}) == 5
    assert parent[8:] == ["-", "1", "0", "1", str(8 << 20)]
    assert " 7 1 0 1 " in ptsight("record", "--repeatable", "env", "GIVEN=7", program).stdout
    assert report()["conditions"]["repeatable"] and report().gaps == 0
    assert "name one after --" in ptsight("record", "--repeatable", "-p", 1, status=2).stderr


GATED = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
volatile long sum;
void *work(void *rounds) { for (long i = 0; i < (long)rounds; i++) sum++; }
int main(int argc, char **argv) {
    long rounds;
    pthread_t thread;
    fscanf(fopen("rounds", "r"), "%ld", &rounds);
    if (argc > 1 && !pthread_create(&thread, NULL, work, NULL)) pthread_join(thread, NULL);
    work((void *)(rounds + MORE));
}
"""


def judge(rounds, *options, more=0, words=(), limit=("--fail-above", 1)):
    """The verdict on a million rounds, and then so many."""
    for name, count, added in ("a", 10 ** 6, 0), ("b", rounds, more):
        Path("rounds").write_text(str(count))
        ptsight("record", *options, build_text(GATED, f"-DMORE={added}"), *words)
        Path(name).write_text(ptsight("report", "--json").stdout)
    done = ptsight("diff", "--json", *limit, "a", "b", status=None)
    verdict = json.loads(done.stdout)["gate"]["verdict"]
    assert done.returncode == (verdict != "pass")
    assert ("FAILED" in done.stderr) == (verdict == "fail")
    return verdict, done.stderr


@pytest.mark.quick
@pytest.mark.parametrize("limit", [("--fail-above", 1), ("--fail-function-above", 1)])
def test_small_growth_of_unchanged_code_may_be_noise(limit):
    verdict, said = judge(1020000, limit=limit)
    assert verdict == "unknown" and "cannot decide" in said and "with --repeatable" in said
    assert judge(1020000, limit=(*limit, "--allow-gaps"))[0] == "fail"
    assert judge(1020000, "--repeatable", limit=limit)[0] == "fail"
    assert judge(10 ** 6, more=20000, limit=limit)[0] == "fail"
    assert judge(1200000, limit=limit)[0] == "fail"
    assert judge(1005000, limit=limit)[0] == "pass"


@pytest.mark.parametrize("first", [["--repeatable"], []])
def test_a_large_environment_does_not_fail_a_small_program(first):
    program = build_text("int main() {}")
    ptsight("record", *first, "-o", "a", program, env={})
    ptsight("record", "-o", "b", program, env={f"V{i}": "y" * 40 for i in range(300)})
    for limit in "--fail-above", "--fail-function-above":
        assert "cannot decide" in ptsight("diff", limit, 1, "a", "b", status=1).stderr


def test_racing_threads():
    verdict, said = judge(2 * 10 ** 6, "--repeatable", words=["threads"])
    assert verdict == "unknown" and "threads raced" in said
    assert judge(10 ** 6, "--repeatable", words=["threads"], more=10 ** 6)[0] == "fail"


@pytest.mark.large
def test_unchanged_wordcount_never_fails():
    for i in range(8):
        ptsight("record", "-o", i, BUILD / "wordcount", 1)
    for limit in "--fail-above", "--fail-function-above":
        for i in range(8):
            assert "FAILED" not in ptsight("diff", limit, 1, i, 7 - i, status=None).stderr


@pytest.mark.quick
def test_markdown():
    judge(1200000)
    profile = json.loads(Path("b").read_text())
    next(row for row in profile["symbols"] if row["name"] == "work")["name"] = "a|`<b>\n@c"
    Path("b").write_text(json.dumps(profile))
    text = ptsight("diff", "--format", "markdown", "--fail-above", 1, "--limit", 0, "a", "b",
                   status=1).stdout
    heading, _, *lines = text.splitlines()
    assert heading.startswith("### Instructions +19.") and heading.endswith("the gate FAILED")
    table = [line for line in lines if line.startswith("|")]
    assert table[2].startswith(r"| `a\|'<b>\x0a@c` | `program` | +")
    assert len({line.replace(r"\|", "").count("|") for line in table}) == 1
    assert all(not line or line[0] in " |" for line in lines)
    assert "FAILED: instructions" in text
