"""<ptsight/tracepoint.h>, recorded natively and by the software recorder."""

import json
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import (PTSIGHT, TESTS, build, build_text, find_perf, ptsight, report, run,
                     wait_until)

INCLUDE = f"-I{TESTS.parent / 'include'}"
BACKENDS = pytest.mark.parametrize("backend", ["events", "soft"])
HEADER = "#include <ptsight/tracepoint.h>\n"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return build("traced.c", "-O2", INCLUDE, out=tmp_path_factory.mktemp("points") / "traced")


def events(*arguments):
    lines = ptsight("events", "--json", *arguments).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["kind"] != "lost"]


def record(backend, *command, **options):
    return ptsight("record", "--backend", backend, "--", *command, **options)


def lost():
    found = re.search(r"([\d,]+) events? (was|were) lost", ptsight("events", "--counts").stderr)
    return int(found[1].replace(",", "")) if found else 0


@BACKENDS
@pytest.mark.parametrize("compiler, flags", [
    ("cc", "-O0 -fstack-protector-all"), ("cc", "-O2 -static"), ("c++", "-xc++ -O2 -flto"),
    ("clang", "-O2 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections"), ("clang++", "-xc++ -O0")])
def test_every_kind_of_field(backend, compiler, flags):
    run(compiler, *flags.split(), "-Wall", "-Wextra", "-Werror", "-pthread", INCLUDE,
        TESTS / "programs/traced.c", "-o", "traced")
    assert run("./traced").stdout == record(backend, "./traced").stdout == "kept 3.0\n"

    def request(path):
        return [("request", [7]), ("opened", dict(
            small=-2, path=path, samples=[-1, 2, 3], ratio=0.5, address="0x1000",
            last=4000000000)), ("request", [])]

    assert [(event["name"], event["args"]) for event in events()] == [
        ("none", []), ("four", [-1, 2**64 - 1, 97, 2**40]), *request('/tmp/a "b"\033'),
        *request("(null)"), ("numbers", dict(small=-2, ratio=0.5, large=4000000000, last=-300)),
        ("large", {"text": "x" * 4063})]
    assert lost() == 1


@pytest.mark.quick
@pytest.mark.parametrize("backend, rounds", [("events", 250000), ("soft", 20000)])
def test_a_numbered_sequence_is_complete_and_in_order(traced, backend, rounds):
    record(backend, traced, "threads", 4, rounds)
    found = re.findall(r'"tid": ?(\d+).*"args": ?\[(\d+),', ptsight("events", "--json").stdout)
    assert [int(number) for _, number in found] == list(range(4 * rounds))
    assert list(Counter(tid for tid, _ in found).values()) == [rounds] * 4


@BACKENDS
def test_signal_handlers_may_interrupt_a_tracepoint(traced, backend):
    ticks = int(record(backend, traced, "signals", 1, 100000).stdout.split()[0])
    found = events()
    assert [e["args"]["number"] for e in found if e["name"] == "tick"] == list(range(ticks))
    assert [e["args"][0] for e in found if e["name"] == "counted"] == list(range(100000))
    assert ticks > 10


def test_events_that_are_nested_too_deep_are_counted():
    """Reading an array faults within the tracepoint, and the handler has one of its own."""
    record("events", build_text(HEADER + """
        #include <signal.h>
        #include <sys/mman.h>
        char *pages;
        int depth;
        void nest(int number) {
            int own = depth++;
            if (own < 6)
                PTSIGHT_EVENT(level, PTSIGHT_ARRAY(bytes, u8, pages + 4096 * own, 1));
            if (own)
                mprotect(pages + 4096 * (own - 1), 4096, PROT_READ);
        }
        int main(void) {
            pages = mmap(0, 8 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            sigaction(SIGSEGV, &(struct sigaction){ nest, .sa_flags = SA_NODEFER }, 0);
            nest(0);
        }""", INCLUDE))
    assert (len(events()), lost()) == (4, 1)


@pytest.mark.quick
@BACKENDS
def test_children_and_later_programs(traced, backend):
    record(backend, traced, "children")
    found = events()
    assert [event["name"] for event in found] == ["parent", "child", *["counted"] * 3, "parent"]
    assert all(event["pid"] == event["tid"] == event["args"][0] for event in found[:2] + found[-1:])


@BACKENDS
def test_libraries_and_inline_functions(backend):
    Path("shared.h").write_text(HEADER + """
        template <int N> __attribute__((noinline)) void generic() { PTSIGHT_POINT(generic, N); }
        inline void common(int n) { PTSIGHT_EVENT(common, PTSIGHT_I32(n, n)); }""")
    for name, number in [("one", 1), ("two", 2), ("late", 3)]:
        Path(f"{name}.cc").write_text(f"""#include "shared.h"
            extern "C" void {name}() {{ common({number}); generic<5>(); generic<{number}>(); }}""")
    Path("main.cc").write_text("""#include <dlfcn.h>
        extern "C" void one(), two();
        int main() {
            one(), two();
            for (int i = 0; i < 2; i++) {
                void *library = dlopen("./late.so", RTLD_NOW);
                ((void (*)())dlsym(library, "late"))();
                dlclose(library);
            }
        }""")
    run("c++", INCLUDE, "-shared", "-fPIC", "late.cc", "-o", "late.so")
    run("c++", INCLUDE, "main.cc", "one.cc", "two.cc", "-ldl", "-o", "main")
    record(backend, "./main")
    assert [event["args"] for event in events()] == [
        args for number in (1, 2, 3, 3) for args in ({"n": number}, [5], [number])]


def test_rings_are_used_again():
    record("events", build_text(HEADER + """
        #include <pthread.h>
        void *once(void *number) { PTSIGHT_POINT(once, number); return 0; }
        int main(void) {
            pthread_t thread;
            for (long i = 0; i < 9000; i++)
                pthread_create(&thread, 0, once, (void *)i), pthread_join(thread, 0);
        }""", INCLUDE))
    assert [event["args"][0] for event in events()] == list(range(9000))


def test_events_have_their_place_in_the_flow(traced):
    record("soft", traced)
    opened = events("--stack", "-e", "opened")[0]
    assert [frame["name"] for frame in opened["stack"][:2]] == ["open_file", "main"]
    found = report()
    addresses = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", "ip").stdout
    assert (found.gaps, found.calls("open_file")) == (0, 2)
    assert len(addresses.split()) == found["totals"]["instructions"]


def test_a_site_is_a_nop_and_code_is_never_writable_and_executable():
    program = build_text(HEADER + """
        #include <stdio.h>
        int main(void) {
            PTSIGHT_POINT(here);
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int letter; (letter = getc(maps)) != EOF;)
                putchar(letter);
        }""", INCLUDE)
    code = run("objdump", "--disassemble=main", program).stdout
    assert len(re.findall(r"\t(cs )?nop[lw]", code)) == 2 and "ptsight" not in code
    assert " rwx" not in record("events", program).stdout and len(events()) == 1
    assert "ptsight_" not in run("readelf", "-aW", build_text(
        Path("program.c").read_text(), INCLUDE, "-DPTSIGHT_DISABLE", "-g0")).stdout


@pytest.mark.parametrize("compiler", ["cc", "c++"])
@pytest.mark.parametrize("use, message", [
    ("PTSIGHT_POINT(p, 1, 2, 3, 4, 5)", "at most four"), ("PTSIGHT_POINT(p, 0.5)", "integers"),
    (f"PTSIGHT_EVENT(e{', PTSIGHT_U8(f, 0)' * 13})", "at most twelve"),
    ('PTSIGHT_EVENT(e, PTSIGHT_ARRAY(a, u32, "text", 1))', "another type")])
def test_misuse_does_not_compile(compiler, use, message):
    Path("wrong.c").write_text(f"{HEADER}void f(void) {{ {use}; }}")
    assert message in run(compiler, INCLUDE, "-fsyntax-only", "wrong.c", status=1).stderr


def test_the_program_outlives_its_recorder(traced):
    line = [PTSIGHT, "record", "--backend", "events", "--", traced, "signals", "1", "5000000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: Path("ptsight.data").exists() and
                   Path("ptsight.data").stat().st_size > 1 << 20)
        process.send_signal(signal.SIGKILL)
        assert b"ticks" in process.stdout.read()
    assert "cut" in ptsight("events", "--counts").stderr


def test_what_the_back_end_cannot_do_is_explained(traced):
    assert "no tracepoints" in record("events", "true").stderr
    assert "not found" in record("events", "./absent", status=127).stderr
    assert "--backend soft" in ptsight("top", "--backend", "events", traced, status=1).stderr
    assert "--snapshot" in ptsight("record", "--backend", "events", "--snapshot", "1M", traced,
                                   status=1).stderr
    done = ptsight("record", "--backend", "events", "--max-size", "1M", traced, "threads", 2, 99999)
    assert "--max-size" in done.stderr and "--max-size" in ptsight("events", "--counts").stderr
