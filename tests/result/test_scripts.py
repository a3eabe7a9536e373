"""--name-jit: a script's own functions, with what their runtime does for them."""

import glob
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import build_text, ptsight, report, run

HOME = os.environ.get("HOME")  # before a test has its own

# A runtime that names two tiers of `slow`, and `main`, as Node does. Each calls its argument.
RUNTIME = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
typedef void function(void (*)(void));
function *tiers[3];
volatile int sum, turn;
void builtin(void) { for (int i = 0; i < 10000; i++) sum++; }
void again(void) { tiers[1](builtin); }
void interpret(void) {
    for (turn = 0; turn < 100; turn++) tiers[turn % 2](turn % 10 ? builtin : again);
}
int main(void) {
    const char *names[] = { "JS:~slow a.js:1:1", "JS:*slow a.js:1:1", "JS:~main a.js:2:1" };
    char path[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = getenv("NODE_OPTIONS") ? fopen(path, "w") : fopen("/dev/null", "w");
    for (int i = 0; i < 3; i++) {
        tiers[i] = memcpy(code + 64 * i, "\x50\xff\xd7\x58\xc3", 5);
        fprintf(map, "%lx 5 %s\n", (long)tiers[i], names[i]);
    }
    fclose(map);
    builtin();
    tiers[2](interpret);
    puts(path);
}
"""


@pytest.mark.quick
def test_native_code_counts_for_the_script():
    program = build_text(RUNTIME, "-O0")
    assert not Path(ptsight("record", "--name-jit", program).stdout.strip()).exists()
    native = report("--native", "--by", "instructions")
    view = report("--by", "instructions", "-j", 1)
    each = native.symbol("builtin")["self_instructions"] // 101
    slow, main = view.symbol("slow a.js:1:1"), view.symbol("main a.js:2:1")
    assert view["symbols"][0] == slow and native["symbols"][0]["name"] == "builtin"
    assert slow["calls"] == 110 and view.edge(main["name"], slow["name"]) == 100
    assert slow["self_instructions"] == slow["total_instructions"] == \
        100 * each + 110 * 4 + native.symbol("again")["self_instructions"]
    assert main["total_instructions"] == native.symbol("JS:~main a.js:2:1")["total_instructions"]
    assert (view.symbol("builtin")["self_instructions"], view.calls("builtin")) == (each, 101)
    assert sum(row["self_instructions"] for row in view["symbols"]) == \
        native["totals"]["instructions"]
    assert report("--by", "instructions", "-j", 2, "--range-size", 2048).counts() == view.counts()
    assert "main a.js:2:1;slow a.js:1:1;slow a.js:1:1 " in ptsight("report", "--folded").stdout
    assert "--native" in ptsight("report").stdout

    ptsight("top", "--name-jit", "--by", "instructions", "--json", "-o", "live", program)
    live = json.loads(Path("live").read_text().splitlines()[-1])["symbols"][0]
    assert (live["name"], live["self_instructions"]) == (slow["name"], slow["self_instructions"])


def new_python():
    for path in [shutil.which("python3.12"), shutil.which("python3.13"),
                 *glob.glob(f"{HOME}/.pyenv/versions/3.1[2-9]*/bin/python3")]:
        found = path and run(path, "-c", "import sys; print(sys.executable)", status=None).stdout
        if found:
            return found.strip()


SCRIPTS = {
    "a.js": (lambda: shutil.which("node"), """
        function slow(n) {
            let s = "";
            for (let i = 0; i < n; i++) s = (s + i).slice(-50).split("").reverse().join("");
            return s;
        }
        function quick(n) { return String(n); }
        console.log(quick(1), slow(150000));"""),
    "a.py": (new_python, "def slow(n):\n"
             "    for i in range(n): sorted(str(i * i))\n"
             "def quick(): return 1\nquick(); slow(50000)\n"),
    "A.java": (lambda: shutil.which("javac") and shutil.which("java"), """
        public class A {
            static long slow(int n) {
                long x = 1;
                for (int i = 0; i < n; i++) x = x * 31 + x % (i + 7);
                return x;
            }
            public static void main(String[] words) { System.out.println(slow(30000000)); }
        }""")}


@pytest.mark.large
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_slow_function_is_the_first_row(name):
    find, text = SCRIPTS[name]
    command = [find() or pytest.skip(f"nothing here runs {name}"), name]
    Path(name).write_text(text)
    if name.endswith(".java"):
        run("javac", name)
        command[1] = "A"
    native = ptsight("record", *command).stdout
    assert "record with --name-jit" in ptsight("report").stderr
    before = set(os.listdir())
    assert ptsight("record", "--name-jit", *command).stdout == native
    assert set(os.listdir()) - before == {"ptsight.data.old"}
    assert "slow" in report()["symbols"][0]["name"]
    assert "--name-jit" not in ptsight("report").stderr


def test_an_old_python_is_told_of():
    if run("/usr/bin/python3", "-c", "import sys; exit(sys.version_info >= (3, 12))",
           status=None).returncode:
        pytest.skip("this Python names its functions")
    ptsight("record", "--name-jit", "/usr/bin/python3", "-c", "sum(range(10 ** 6))")
    assert "it has named no function" in ptsight("report", "--by", "instructions").stderr
