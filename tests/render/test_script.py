"""script, held to stock perf."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import foreign
from flows import Run
from harness import (PTSIGHT, TESTS, build, build_text, find_perf, perf_version, ptsight, report,
                     run, stacks)
from packets import OVF, Program, cbr, function, fup, pge, ptw, stop_at, sync, tnt, tsc

TIMING = {"cyc": foreign.CYC, "cyc and mtc": foreign.CYC | foreign.MTC, "mtc": foreign.MTC,
          "cyc with a threshold": foreign.CYC | foreign.MTC | 5 << 19}


def script(*arguments, **options):
    return ptsight("script", *arguments, **options).stdout.splitlines()


def perf_script(*arguments, data="perf.data"):
    """Return the lines in the layout of perf 6.1, which is ours."""
    text = run(find_perf(), "script", "-f", "-i", data, *arguments).stdout
    if perf_version() >= (6, 2):  # ids have seven columns; flags and branches are spelt otherwise
        text = re.sub(r"(?m)^(.{16} |) {2}(?=[ \d]{4}\d[ /])", r"\1", text)
        text = re.sub(r"(?m)^((?:.{16} |)[ \d]{5}/[ \d]{5}) {2}", r"\1", text)
        text = text.replace("tr strt jmp", "tr strt    ").replace("//-", "/")
        text = text.replace(" " * 19 + "()", "x".ljust(21)).replace(" () ", "(x) ")
    return text.splitlines()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("timing", TIMING)
def test_addresses_flags_and_ipc_are_perf_s(timing, seed):
    Run(seed, TIMING[timing]).write()
    for events in ("i1i", "b", "cr", "i5i", "i1ib"):
        options = [f"--itrace={events}e",
                   "-F+flags,+ipc,+addr,-time,-cpu,-event,-period,-sym,-symoff,-dso"]
        ours = script(*options)
        assert ours == perf_script(*options)
        assert any("IPC" in line for line in ours)
    assert any("tx abrt" in line for line in ours) and any("(x)" in line for line in ours)
    assert ("estimated" in ptsight("script", *options).stderr) == (timing == "mtc")


@pytest.mark.parametrize("options", [
    ["--itrace=b"], ["--itrace=i3i", "-F+flags", "--ns"], ["--call-trace"], ["--call-ret-trace"],
    ["--insn-trace=raw"], ["--itrace=i9il4", "-F", "ip,sym,brstack"],
    ["--itrace=i1i", "-F", "pid,tid,ip,insnlen,srcline"], ["--itrace=b", "-F+flags,+srcline"],
    ["--itrace=b", "-F", "tid,ip,addr,flags"]])
def test_the_layout_is_perf_s(options):
    ptsight("record", "--no-syscalls", build_text("""
        int leaf(int x) { return x % 3 ? x : -x; }
        int middle(int x) { return leaf(x) + leaf(x + 1); }
        void _start(void) {
            for (int i = 0; i < 5; i++)
                middle(i);
            __asm__("syscall" : : "a"(60), "D"(0));
        }""", "-O0", "-nostdlib", "-static"))
    theirs = perf_script(*(option.replace("=raw", "") for option in options), data="ptsight.data")
    theirs = [line.rstrip() for line in theirs if " psb " not in line and " cbr" not in line]
    ours = [line.rstrip() for line in script(*options)]
    if "--call-trace" in options:  # perf cuts a long path short
        ours, theirs = ([re.sub(r"\(.*\)", "", line) for line in lines] for lines in (ours, theirs))
    assert ours == theirs and len(ours) > 10


@pytest.mark.quick
def test_instructions_are_disassembled():
    p = Program(function("f", "add $42, %rax; end: hlt"))
    Path("raw").write_bytes(sync(p.f) + stop_at(p.end))
    common = ["-i", "raw", "--elf", p.path, "--insn-trace"]
    assert script(*common, "--xed")[0].endswith(f"f+0x0 ({p.path})\t\tadd $0x2a, %rax")
    assert [line.strip() for line in script(*common, "-F", "ip")] == ["401000"]
    assert "no CYC packets" in ptsight("script", *common, "-F+ipc").stderr


@pytest.mark.quick
def test_packets_that_are_events():
    p = Program(function("f", "nop; write: ptwrite %rax; end: hlt"))
    Path("raw").write_bytes(sync(p.f, cbr(24)) + ptw(0xABC, True) + fup(p.write) + OVF
                            + pge(p.f) + stop_at(p.end))
    text = "\n".join(script("-i", "raw", "--elf", p.path, "--itrace=wpe"))
    assert re.search(r"psb offs: 0 .*\n.*cbr: 24 freq: 2400 MHz.*\n"
                     r".*IP: 1 payload: 0xabc +401001 f\+0x1.*\n.*code 7: Overflow", text)


def test_call_chains():
    p = Program(function("f", "call g; back: hlt") + function("g", "nop; end: hlt"))
    Path("raw").write_bytes(sync(p.f) + stop_at(p.end))
    lines = script("-i", "raw", "--elf", p.path, "--itrace=i2ig", "-F", "ip,sym,symoff")
    assert " ".join(lines).split() == [f"{p.g:x}", "g+0x0", f"{p.back:x}", "f+0x5"]


@pytest.fixture
def family():
    ptsight("record", build(TESTS / "cases/family.c"), status=5)
    return script("--itrace=cr", "--ns", "-F", "tid,time,ip,sym")


def test_threads_are_merged_by_time(family):
    times = [float(line.split()[1][:-1]) for line in family]
    tids = [line.split()[0] for line in family]
    assert times == sorted(times)
    assert set(tids) == {str(thread["tid"]) for thread in report()["threads"]}
    assert sum(a != b for a, b in zip(tids, tids[1:])) > len(set(tids))
    own = script("--itrace=cr", "--ns", "-F", "tid,time,ip,sym", "--tid", tids[-1])
    assert own == [line for line in family if line.split()[0] == tids[-1]]


@pytest.mark.parametrize("count", [1, 700, 10**9])
def test_the_last_events(family, count):
    last = script("--itrace=cr", "--ns", "-F", "tid,time,ip,sym", "--last", count)
    assert last == family[-count:]


def test_the_last_events_need_only_the_end():
    """Damage in the middle would be reported if it were read."""
    p = Program(function("f", "nop; jz f; end: hlt"))
    part = sync(p.f) + tnt("tttttt") * 4000
    Path("raw").write_bytes(part + b"\xc9" + part * 200 + tnt("n") + stop_at(p.end))
    options = ["script", "--elf", p.path, "--insn-trace", "-F", "ip", "-i"]
    assert "gap" in ptsight(*options, "raw", "--itrace=e").stderr
    with open("raw") as raw:
        done = ptsight(*options, "-", "--last", 10**6, stdin=raw)
    assert done.stderr == "" and done.stdout.split() == ["401000", "401001"] * (10**6 // 2)


@pytest.mark.parametrize("syncs", [1, 100])
def test_the_last_events_of_threads_whose_tails_are_too_short(syncs):
    p = Program(function("f", "nop; jz f; end: hlt"))
    file = foreign.File().start(7, p.path)
    file.fork(7, 8, 7, 3)
    for tid, time in ((7, 1000), (8, 5000)):
        part = sync(p.f, tsc(time)) + tnt("t") * (200000 // syncs)
        file.packets(tid, part * syncs + tnt("n") + stop_at(p.end), stream=tid)
    file.write()
    assert {line.strip() for line in script("--itrace=b", "-F", "tid", "--last", 100000)} == {"8"}


def test_a_window_of_time():
    p = Program(function("f", "call g; jz f; end: hlt") + function("g", "ret"))
    foreign.File().start(7, p.path).packets(7, b"".join(
        sync(None, tsc(second * 10**9)) + pge(p.f) + tnt("tt") * (second - 1) + tnt("tn")
        + stop_at(p.end) for second in range(1, 6))).write()
    for window, calls in [("2,4.5", 9), (",1.5", 1), ("3.1,", 9), ("+1.5,+2.5", 3), ("9,", 0)]:
        assert report("--time", window).edge("f", "g") == calls
        assert sum("=>" in line and " g+" in line for line in script("--time", window)) == calls
    assert "FROM,TO" in ptsight("script", "--time", "soon", status=2).stderr


@pytest.mark.quick
def test_the_compact_view_folds_loops():
    ptsight("record", build_text("""
        #include <stdio.h>
        void one(void) {}
        void two(void) {}
        int main(void) { for (int i = 0; i < 1000; i++) one(), two(); puts(""); }""", "-O0"))
    lines = [line[line.index("[+"):] for line in script("--calls", "--graph-function", "main")]
    assert [re.sub(r"\+\d+ ->", " ->", line[10:]).strip() for line in lines[1:5]] == [
        "main -> one", "main -> two", "... those 2 calls 999 more times", "main -> puts@plt"]
    assert int(lines[0][2:8]) < 100 and int(lines[3][2:8]) == 999 * 15


def test_a_crash_shows_its_last_calls():
    done = ptsight("record", "--snapshot", "16K", build_text("""
        void fault(int *at) { *at = 1; }
        void lead(void) { fault(0); }
        int main(void) { lead(); }""", "-O0"), status=139)
    assert re.search(r"main\+\d+ -> lead\n.*lead\+\d+ -> fault\n"
                     r".*ends at fault\+\d+ program.c:2\n$", done.stderr)


def test_names_stay_text():
    p = Program('.type "a\\033[2Jb", @function\n"a\\033[2Jb": nop; hlt'.replace("\\033", "\033"))
    file = foreign.File().start(7, p.path).packets(7, sync(0x401000) + stop_at(0x401001))
    file.name(7, "\033]0;title\a", by_exec=False)
    file.write()
    for command in (["script", "--insn-trace"], ["script", "--calls"], ["dump"]):
        assert "\\x1b" in (text := ptsight(*command).stdout) and "\033" not in text


def test_mistakes_list_what_is_valid():
    assert "srcline" in ptsight("script", "-F", "ip,nonsense", status=2).stderr
    assert "b (branches)" in ptsight("script", "--itrace=z", status=2).stderr


def test_no_output_is_explained():
    Run(0, foreign.CYC).write()
    assert "add ip" in ptsight("script", "-F", "sym", status=2).stderr
    assert "needs sym" in ptsight("script", "-F", "ip,symoff", status=2).stderr
    assert "did you mean" in ptsight("script", "--symbol", "f0x", status=1).stderr
    assert "no module" in ptsight("script", "--module", "none", status=1).stderr
    assert "i1000ig" in ptsight("script", "--itrace=g").stderr
    assert "i1000il" in ptsight("script", "-F", "ip,brstack").stderr
    for command in ("script", "report"):
        assert "nothing ran" in ptsight(command, "--time", "5,6").stderr
        assert ptsight(command, "--time", ",6", "--symbol", "f0").stderr == ""


def test_the_plt_entry_of_an_own_ifunc_has_its_name():
    ptsight("record", build_text("""
        #include <string.h>
        int main(int count, char **words) { return strlen(*words) == 1; }""", "-O0", "-static"))
    assert script("--calls", "--graph-function", "main")[1].endswith("-> strlen@plt")


@pytest.mark.parametrize("command", ["dump", "report", "info"])
def test_a_closed_pipe_is_quiet_without_its_signal_too(command):
    Run(0, foreign.CYC).write()
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([PTSIGHT, command], stdout=writing, stderr=subprocess.PIPE,
                          restore_signals=False)
    os.close(writing)
    assert (done.stderr, done.returncode) == (b"", 0)


def test_a_closed_pipe_ends_it_quietly(family):
    process = subprocess.Popen([PTSIGHT, "script", "--insn-trace"], stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("view", [pytest.param("--itrace=b", marks=pytest.mark.large),
                                  "--call-ret-trace", "--calls", "--itrace=i999igl"])
def test_the_fast_walk_prints_what_the_plain_path_does(family, view):
    assert script(view) == script(view, "--decoder", "reference")


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_walks_stop_at_the_ends_of_a_window(seed):
    Run(seed, foreign.CYC | foreign.MTC).write()
    options = ["--time", "0.000012,0.000019"]
    plain = [*options, "--decoder", "reference"]
    assert script("--call-ret-trace", *options) == script("--call-ret-trace", *plain)
    assert report(*options) == report(*plain)
    assert 0 < report(*options)["totals"]["instructions"] < 2000
    assert 6e-6 < report(*options)["totals"]["seconds"] <= 7e-6
    assert report("--time", "9,")["totals"]["seconds"] is None


WAYS_IN = """
    #include <setjmp.h>
    #include <signal.h>
    #define APART __attribute__((noipa))
    volatile int sum;
    jmp_buf back;
    APART void leaf(void) { sum++; }
    APART void tailed(void) { for (volatile int i = 0; i < 5; i++) leaf(); sum++; }
    APART void tail(void) { tailed(); }
    APART void handler(int number) { leaf(); sum++; }
    APART void thrower(void) { longjmp(back, 1); }
    APART void after(void) { sum++; }
    int main(void) {
        signal(SIGUSR1, handler);
        for (volatile int round = 0; round < 3; round++) {
            tail();
            raise(SIGUSR1);
            if (!setjmp(back))
                thrower();
            after();
        }
    }"""


@pytest.mark.parametrize("decoder", ["best", "reference"])
def test_graphs_of_tail_jumps_signals_and_longjmp(decoder):
    ptsight("record", build_text(WAYS_IN, "-O2"))

    def calls(*options):
        return script("--call-trace", "-F", "callindent", "--decoder", decoder, *options)

    def graph(name):
        return [line.strip() for line in calls("--graph-function", name)]

    assert graph("tailed") == (["tailed"] + ["leaf"] * 5) * 3
    assert graph("handler") == ["handler", "leaf"] * 3
    assert graph("thrower").count("thrower") == 3 and "after" not in graph("thrower")
    indents = [line.index(line.strip()) for line in calls() if line.strip() in ("tail", "after")]
    assert indents == indents[:1] * 6
    assert script("--calls", "--graph-function", "tailed")[-1].endswith("that call 4 more times")


@pytest.fixture
def renamed():
    ptsight("record", "--timing", build_text("""
        #include <pthread.h>
        #include <sys/prctl.h>
        void before(void) {}
        void after(void) {}
        void *work(void *none) { before(), prctl(PR_SET_NAME, "second"), after(); return none; }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 9; i++)
                pthread_create(&thread, 0, work, 0), pthread_join(thread, 0);
        }""", "-O0"))


def test_a_thread_has_the_name_of_its_time(renamed):
    options = ["--itrace=c", "-F", "comm,tid,ip"]
    assert sorted(script(*options)) == sorted(perf_script(*options, data="ptsight.data"))
    assert report("--slowest", "before")["slowest"][0]["thread"] == "program"
    assert report("--slowest", "after")["slowest"][0]["thread"] == "second"


def test_threads_end_in_their_time(renamed):
    lines = script("--calls", "--last", 3)
    assert lines[0] == f"thread {report()['threads'][0]['tid']} program"
    assert len(lines) == 4 and "-> _exit" in lines[2] and "ends at _exit" in lines[3]
    assert sum("ends" in line for line in script("--calls")) == 10
    call = report("--slowest", "work")["slowest"][0]
    assert not any("ends" in line for line in script(*call["command"].split()[2:]))


def test_cxx_templates_and_exceptions():
    Path("program.cc").write_text("""
        #include <string>
        std::string fail(int, int) { throw 1; }
        template <class A, class B> struct box { void open() { fail(1, 2); } };
        template <class A, class B> unsigned long pass() { box<A, B>().open(); return 0; }
        void after() {}
        int main() { try { pass<int, char>(); } catch (int) { after(); } }""")
    ptsight("record", build(Path("program.cc").resolve(), "-O0", compiler="c++"))
    for name in ("pass", "pass<int, char>", "unsigned long pass<int, char>()", "fail",
                 "box<int, char>::open"):
        assert [row["calls"] for row in report("--symbol", name)["symbols"]] == [1]
        text = "\n".join(script("--calls", "--graph-function", f"none,{name}"))
        assert "-> __cxa_throw" in text and "after" not in text
    for name in ("box", "long", "char"):
        ptsight("report", "--symbol", name, status=1)


JUMPING = """
    #include <setjmp.h>
    #include <signal.h>
    #include <sys/wait.h>
    #include <ucontext.h>
    #include <unistd.h>
    jmp_buf back;
    sigjmp_buf out;
    ucontext_t own, other;
    char memory[65536];
    void before(void) {}
    void after(void) {}
    void aside(void) {}
    void recurse(int n) {
        if (!n && setjmp(back))
            after(), _exit(0);
        n == 6 ? longjmp(back, 1) : recurse(n + 1);
    }
    void descend(int n) { n ? descend(n - 1) : (swapcontext(&other, &own), after()); }
    void body(void) { for (;;) descend(5); }
    void handle(int number) { after(); }
    void escape(int number) { siglongjmp(out, 1); }
    void divide(void) { fork() ? (void)wait(0) : (after(), _exit(0)); }
    int main(int argc, char **argv) {
        before();
        getcontext(&other);
        other.uc_stack = (stack_t){ memory, 0, sizeof(memory) };
        makecontext(&other, body, 0);
        signal(SIGUSR1, handle), signal(SIGUSR2, escape);
        switch (*argv[1]) {
        case 'l': recurse(0);
        case 'c': for (int i = 0; i < 50; i++) swapcontext(&own, &other), aside(); break;
        case 'f': divide(); break;
        case 'h': raise(SIGUSR1); break;
        case 'e': sigsetjmp(out, 1) ? after() : (void)raise(SIGUSR2);
        }
    }"""


@pytest.mark.parametrize("how", ["longjmp", "coroutine", "fork", "handler", "escape"])
@pytest.mark.parametrize("decoder", [[], ["--decoder", "reference"]])
def test_calls_nest_as_in_the_report(how, decoder):
    ptsight("record", "--", build_text(JUMPING, "-O0", "-Wl,-z,now"), how)
    lines = ptsight("script", "--call-trace", "-F", "callindent", *decoder).stdout.splitlines()
    names = ["before", "after", *(["aside"] if how == "coroutine" else [])]
    levels = {name: {line.index(name) // 4 for line in lines if line.split()[:1] == [name]}
              for name in names}
    # A tail jump keeps its level, as from the loader's _start to the program's.
    jumps = [("_start", "_start"), ("pthread_kill", "__pthread_kill_implementation")]
    depths = {frames[-1]: sum(pair not in jumps for pair in zip(frames, frames[1:]))
              for frames, _ in stacks()}
    assert levels == {name: {depths[name]} for name in names}


@pytest.mark.parametrize("how, function, count", [("coroutine", "descend", 49),
                                                  ("fork", "divide", 1)])
def test_a_graph_goes_with_its_stack(how, function, count):
    ptsight("record", "--", build_text(JUMPING, "-O0", "-Wl,-z,now"), how)
    calls = ptsight("script", "--call-trace", "-F", "callindent", "--graph-function",
                    function).stdout.split()
    assert (calls.count("after"), calls.count("aside")) == (count, 0)
