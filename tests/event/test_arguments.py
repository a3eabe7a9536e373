"""record --args and --slower-than. The values are held to GDB's."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import assert_runs_as_untraced, build, build_text, ptsight, report, run

HOME = os.environ.get("HOME")  # before a test has its own

C = r"""
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
enum colour { RED, GREEN = 5, BLUE = -2 };
struct pair { long a; double b; };
#define REAL __attribute__((noinline))
REAL int parse(const char *name, int n) { return printf("%s %d\n", name, n) ? -n : 0; }
REAL double mixed(signed char c, float f, unsigned short s, double d, enum colour e, bool b) {
    printf("%d %g %u %g %d %d\n", c, f, s, d, e, b);
    return f + d;
}
REAL const char *many(long a, int b, int c, int d, int e, int f, int g, unsigned long h) {
    printf("%ld %d %d %d %d %d %d %lu\n", a, b, c, d, e, f, g, h);
    return "done";
}
REAL void after(struct pair p, int n, char *text) {
    int *volatile where = &n;
    do printf("%ld %s\n", p.a, text); while (--*where > 0);
}
int main(int argc, char **argv) {
    for (int i = 0; i < 3; i++) {
        parse(i ? "x" : "two words", argc + i);
        mixed(-i, 1.5f * i, 65535 - i, -0.25 * argc, i ? GREEN : BLUE, i & 1);
        many(-1L << 40, argc, i, -i, 4, 5, i - 7, -1UL - i);
        after((struct pair){ i, 2 }, 2 + i, i ? "text" : "");
    }
}
"""

CXX = r"""
#include <cstdio>
#include <string>
#include <string_view>
#define REAL __attribute__((noinline))
namespace shop {
enum class Size : unsigned char { Small, Large = 200 };
struct Cart {
    long total = 0;
    REAL long add(int count, Size size, const char *what) {
        return total += count + int(size) + std::puts(what);
    }
};
template <typename T>
REAL T twice(T value) { std::printf("%g\n", double(value)); return value * 2; }
REAL std::string label(const std::string &name, std::string_view unit, short n) {
    return name + std::string(unit) + std::to_string(n);
}
}
int main(int argc, char **) {
    shop::Cart cart;
    for (int i = 0; i < 3; i++) {
        cart.add(argc - i, i ? shop::Size::Large : shop::Size::Small, i ? "tea" : "jam");
        shop::twice(i + argc), shop::twice(0.5 * i);
        std::puts(shop::label("apples", i ? "kg" : "tons", -i).c_str());
    }
}
"""

RUST = r"""
#[derive(Clone, Copy, Debug)] pub enum Mode { Read, Write }
#[inline(never)] fn parse(name: &str, n: i32, mode: Mode) -> i64 {
    println!("{}", format!("{} {} {}", name.to_uppercase(), n + 1, mode as u8));
    -(n as i64)
}
#[inline(never)] fn scale(x: f64, by: f32, round: bool, bits: u8) -> f64 {
    if round { (x * by as f64).floor() + bits as f64 } else { x * by as f64 }
}
fn main() {
    for i in 0..std::env::args().count() + 2 {
        parse(["x", "two words"][i % 2], i as i32 - 1, [Mode::Read, Mode::Write][i % 2]);
        println!("{}", scale(i as f64 / 4.0, i as f32 + 0.5, i == 1, 250 + i as u8));
    }
}
"""

ASK_GDB = r"""
import json
def plain(value):
    kind = value.type.strip_typedefs()
    if value.is_optimized_out:
        return None
    if kind.code == gdb.TYPE_CODE_ENUM:
        return str(value).split("::")[-1]
    if kind.code == gdb.TYPE_CODE_FLT:
        return float(value)
    if kind.code == gdb.TYPE_CODE_PTR and "char" in str(kind):
        return value.string()
    if str(kind) == "&str":
        return value["data_ptr"].string(length=int(value["length"]))
    if kind.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR):
        return int(value)
def read(argument, frame):
    try:
        return plain(argument.value(frame))
    except gdb.error:  # GDB 16 cannot follow where Clang 19 says that a double is
        return None
class Stop(gdb.Breakpoint):
    def stop(self):
        frame = gdb.selected_frame()
        block = frame.block()
        while not block.function:
            block = block.superblock
        print("@", json.dumps({each.name: read(each, frame)
                               for each in block if each.is_argument}))
for name in NAMES:
    Stop(name)
gdb.execute("run >/dev/null")
"""


def events(*options):
    return [json.loads(line) for line in ptsight("events", "--json", *options).stdout.splitlines()]


def values(name, *options):
    return [event["args"] for event in events("-e", name, *options)]


def results(name):
    return [each["result"] for each in values(name + ":return")]


def probing(*names):
    return [word for name in names for word in ("--args", name)]


def assert_same_as_gdb(program, names, count):
    if not shutil.which("gdb"):
        pytest.skip("GDB is not installed")
    Path("ask.py").write_text(f"NAMES = {names!r}\n{ASK_GDB}")
    said = run("gdb", "-nx", "-batch", "-iex", "set auto-load off", "-x", "ask.py", program).stdout
    theirs = [json.loads(line[2:]) for line in said.splitlines() if line.startswith("@ ")]
    assert_runs_as_untraced(program, record=probing(*names))
    ours = [event["args"] for event in events() if event["kind"] == "call"]
    assert len(ours) == len(theirs) == count
    theirs = [{name: value for name, value in known.items() if value is not None}
              for known in theirs]
    assert sum(map(bool, theirs)) > count / 2
    for mine, known in zip(ours, theirs):
        assert {name: mine[name] for name in known} == known


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_c(compiler, level):
    Path("p.c").write_text(C)
    program = build(Path("p.c").resolve(), level, compiler=compiler)
    assert_same_as_gdb(program, ["parse", "mixed", "many"], 9)
    assert results("parse") == [-1, -2, -3]
    assert results("mixed") == [-0.25, 1.25, 2.75]
    assert values("many")[2] == {"a": -1 << 40, "b": 1, "c": 2, "d": -2, "e": 4, "f": 5, "g": -5,
                                 "h": 2 ** 64 - 3}
    ptsight("record", "--args", "after", program)
    assert values("after") == [{"p": None, "n": 2 + i, "text": "text" if i else ""}
                               for i in range(3)]
    assert values("after:return") == [{}] * 3


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_cxx(compiler, level):
    Path("p.cc").write_text(CXX)
    program = build(Path("p.cc").resolve(), level, "-std=c++17", compiler=compiler)
    assert_same_as_gdb(program, ["shop::Cart::add", "shop::twice"], 9)
    assert [each["size"] for each in values("shop::Cart::add")] == ["Small", "Large", "Large"]
    ptsight("record", "--args", "shop::label", program)
    assert values("shop::label")[1] == {"name": "apples", "unit": "kg", "n": -1}


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust(level):
    if not shutil.which("rustc"):
        pytest.skip("Rust is not installed")
    Path("p.rs").write_text(RUST)
    run("rustc", "-g", f"-Copt-level={level}", "p.rs", env={**os.environ, "HOME": HOME})
    assert_same_as_gdb("./p", ["p::parse", "p::scale"], 6)
    assert values("p::parse")[1] == {"name": "two words", "n": 0, "mode": "Write"}
    assert results("p::scale") == [0, 251, 1.25]


ODD = r"""
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#define REAL __attribute__((noipa))
jmp_buf out;
REAL int look(const char *text) { return 1; }
REAL int inner(int n) { return n + 1; }
REAL int outer(int n) { return inner(2 * n); }
REAL int depth(int n) {
    if (n == 5) longjmp(out, 1);
    volatile int below = n ? depth(n - 1) : 0;
    return below + 1;
}
REAL int guarded(int n) { return setjmp(out) ? -1 : depth(n); }
REAL long spin(volatile long *n) { while (--*n) ; return 7; }
void *work(void *arg) { for (int i = 0; i < 5000; i++) outer(i); }
int main(void) {
    char *page = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(page + 4096, 4096);
    memset(page, 'a', 4096);
    look(0), look((char *)16), look(page), look(page + 4090), look("\033\"");
    guarded(7), guarded(7), guarded(2);
    spin(&(long){ 100 });
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
}
"""


@pytest.mark.quick
@pytest.mark.parametrize("options", [(), ("--timing",), ("--snapshot", "64M")])
def test_bad_pointers_tail_calls_longjmp_and_threads(options):
    program = build_text(ODD, "-O2")
    names = ("look", "inner", "outer", "depth", "guarded", "spin")
    found = assert_runs_as_untraced(program, record=[*probing(*names), *options])
    null, small, long, edge, odd = (each["text"] for each in values("look"))
    assert (null, small, long, odd) == (None, "0x10", "a" * 240 + "...", "\033\"")
    assert edge.startswith("0x")
    assert results("guarded") == [-1, -1, 3] and results("depth") == [1, 2, 3]
    assert results("spin") == [7] and len(values("spin")) == 1
    assert sorted(results("outer")) == sorted(results("inner")) == sorted([*range(1, 10000, 2)] * 3)
    assert len(values("inner", "--where", "n >= 9000")) == 1500
    spans = json.loads(ptsight("events", "--spans", "--json").stdout)["spans"]
    assert {span["name"]: (span["count"], span["without_end"]) for span in spans} == {
        "look": (5, 0), "inner": (15000, 0), "outer": (15000, 0), "depth": (3, 6),
        "guarded": (3, 0), "spin": (1, 0)}

    ptsight("record", *options, program)
    assert [report().calls(name) for name in names] == [found.calls(name) for name in names]


@pytest.mark.quick
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_stacks_the_call_trace_and_top(level):
    program = build_text(C, level)
    ptsight("record", *probing("parse", "after"), program)
    for event in events("-e", "parse,parse:return", "--stack"):
        assert [frame["name"] for frame in event["stack"][:2]] == ["parse", "main"]
        assert event["stack"][0]["srcline"] == "program.c:8"
    calls = ptsight("script", "--call-trace").stdout
    assert re.findall(r"\bparse\b.*", calls) == [
        'parse(name="two words", n=1) = -1', 'parse(name="x", n=2) = -2',
        'parse(name="x", n=3) = -3']
    assert 'after(p=null, n=2, text="")\n' in calls

    ptsight("top", "--args", "parse", "--json", "-o", "json", program)
    final = json.loads(Path("json").read_text().splitlines()[-1])
    assert final["event_count"] == 6 and final["events"][4]["args"] == {"name": "x", "n": 3}
    assert re.search(r"program-\d+ .* parse:return: result=-3\n",
                     ptsight("top", "--args", "parse", program).stdout)


def test_without_dwarf_and_without_the_function():
    program = build_text(C, "-g0", "-O0")
    said = ptsight("record", *probing("many", "parze"), program).stderr
    assert "--args had no effect" in said and "parse" in said
    assert list(values("many")[0].items())[:2] == [("arg0", -1 << 40), ("arg1", 1)]


SLOW = r"""
#include <stdlib.h>
#include <unistd.h>
#define REAL __attribute__((noipa))
REAL void quick(void) {}
REAL void slow(long us) { usleep(us); }
REAL void later(void) {}
REAL void serve(int i, long us) { i == 1000 ? slow(us) : quick(); }
int main(int argc, char **argv) {
    for (int i = 0; i < 2000; i++) {
        serve(i, atol(argv[1]));
        if (i == 1000) later();
    }
}
"""


def test_the_slow_call_is_caught():
    program = build_text(SLOW)
    command = ("record", "--trigger", "serve", "--slower-than", "300ms", program)
    assert re.search(r"a call of serve in thread \d+ took", ptsight(*command, 400000).stderr)
    assert [report().calls(name) for name in ("quick", "slow", "later")] == [1000, 1, 0]
    assert "has not returned after" in ptsight(*command, 3000000).stderr
    assert [report().calls(name) for name in ("quick", "later")] == [1000, 0]
    said = ptsight("record", "--trigger", "serve", "--slower-than", "100s", program, 1).stderr
    assert "no call of serve took" in said and report().calls("serve") == 2000


@pytest.mark.parametrize("options, remedy", [
    (("--slower-than", "10ms"), "--trigger"), (("--trigger", "f", "--slower-than", "10"), "10ms"),
    (("--args", "f", "--backend", "events"), "--backend soft")])
def test_misuse(options, remedy):
    done = ptsight("record", *options, "true", status=None)
    assert done.returncode and remedy in done.stderr
