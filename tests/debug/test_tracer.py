"""The `processor-trace` commands: on a tracer that is fed recordings, and in LLDB with PT."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, REAL_PTSIGHT, TESTS, build, build_text, find_perf, ptsight, report, run
from machine import Machine, real_cpus


def record(*command):
    ptsight("record", "--backend=soft", "--snapshot=64M", "--", *command, status=None)


def fed(*commands):
    """The answer to each command but `run`. That of a failure starts with "error"."""
    answers = run(BUILD / "tests/feed_tracer", "ptsight.data", *commands).stdout.split("\f")[:-1]
    return [text[4:] if text.startswith("out:") else "error: " + text[4:] for text in answers]


def log(text):
    """The offset, address, symbol and disassembly of each instruction."""
    rows = re.findall(r"^ +(\d+)  0x([0-9a-f]{16})  (\S+) +(.*)$", text, re.M)
    return [(int(offset), int(address, 16), *rest) for offset, address, *rest in rows]


def addresses(text):
    return [row[1] for row in log(text)]


def symbols(text):
    return [row[2].partition("`")[2] for row in log(text)]


def by_perf(path):
    done = run(find_perf(), "script", "-i", path, "--itrace=i1ie", "-F", "tid,ip")
    assert "error" not in done.stdout + done.stderr
    flows = {}
    for tid, address in map(str.split, done.stdout.splitlines()):
        flows.setdefault(tid, []).append(int(address, 16))
    return flows


# The fed tracer.

def test_offsets_and_counts_at_their_edges():
    record(build("sorter.c"))
    whole, = by_perf("ptsight.data").values()
    size = len(whole)
    cases = {
        "": (9, 10), "-c 1": (0, 1), "-o 0": (0, 1), "-o 3": (3, 4), "-o 9": (9, 10),
        "-o 10": (10, 10), "-o5 -c2 1": (5, 2), "-c 7 -o 5": (5, 6), "-o 0x20 -c 33": (32, 33),
        f"-o {size - 1}": (size - 1, 10), f"-c {size}": (size - 1, size),
        f"-c {size + 1}": (size - 1, size), f"-c {size - 1}": (size - 2, size - 1),
    }
    _, empty, none, *answers, beyond = fed(
        "start -b 1M", "show-instr-log", "show-instr-log -o 0", "run",
        *(f"show-instr-log {options}" for options in cases), f"show-instr-log -o {size}")
    for (offset, count), answer in zip(cases.values(), answers):
        assert [row[:2] for row in log(answer)] == [
            (at, whole[size - 1 - at]) for at in range(offset, offset - count, -1)]
        assert "gap" not in answer
    assert "no instructions" in empty
    assert none == "error: offset 0 is beyond the log, which has 0 instructions"
    assert beyond == f"error: offset {size} is beyond the log, which has {size} instructions"


def test_a_wrapped_ring_shows_what_it_holds_of_each_thread():
    record(build("crew.c"))
    flows = by_perf("ptsight.data")
    _, *answers = fed("start -b 32K all", "run", *(f"show-instr-log -c 999999 {n}" for n in "123"))
    for answer in answers:
        whole, held = flows[re.search(r"tid = (\d+)", answer)[1]], addresses(answer)
        assert 10000 < len(held) < len(whole) and held == whole[-len(held):]


@pytest.mark.quick
@pytest.mark.parametrize("commands, message", [
    (["start 4"], "there is no thread #4"),
    (["start -1"], "'-1' is neither"),
    (["stop first"], "'first' is neither"),
    (["start 1 all"], "'all' is a second"),
    (["start -c 1"], "start has no option '-c'"),
    (["start -b"], "-b needs a number"),
    *(([f"start -b {size}"], "-b takes a size") for size in ("0", "-8", "4X", "2G", "9" * 30)),
    *(([f"show-calls -c {count}"], "-c takes a count") for count in ("0", "-1", "1.5", "1000001")),
    (["show-instr-log -o -1"], "-o takes an offset"),
    (["show-instr-log -o 18446744073709551615"], "-o takes an offset"),
    (["start", "start"], "thread #1 is traced already"),
    (["start all", "start 1"], "thread #1 is traced already"),
    (["start all", "start all"], "the process is traced already"),
    (["start", "stop", "stop"], "thread #1 is not traced"),
    (["start all", "stop all", "stop all"], "no thread is traced"),
    *(([f"show-{what}"], "thread #1 is not traced") for what in ("calls", "trace-options")),
    (["show-profile all"], "no thread is traced"),
    (["start all", "show-instr-log -o 5 all"], "beyond the log of every thread"),
    (["save out"], "no thread is traced"),
    (["start", "save"], "save needs the name of a file"),
    (["start", "save no/\x1b\nfile"], r"cannot create no/\x1b\x0afile"),
    (["begin"], "there is no command 'begin'"),
])
def test_bad_input_gets_one_line(commands, message):
    record("true")
    *before, error = fed(*commands)
    assert not any(answer.startswith("error") for answer in before)
    assert error.startswith("error: ") and message in error and "\n" not in error


def test_all_covers_later_threads_and_leaves_other_rings_alone():
    record(build("crew.c"))
    odd, small, _, options, _, later = fed(
        "start -b 5000", "start -b 1 all", "run", "stop 2", "show-trace-options all",
        "start -b 64KiB 2", "show-trace-options 2")
    assert "note: 5000 bytes are rounded up to 8192" in odd and "rounded up to 4096" in small
    assert re.findall(r"buffer size: (\d+)|(not traced)", options) == [
        ("8192", ""), ("", "not traced"), ("4096", ""), ("4096", "")]
    assert "buffer size: 65536 bytes" in later and "back end: soft" in later


CRASH = r"""#include "case.h"
void (*volatile nowhere)(void);
REAL void inner(void) { sink++; }
REAL void outer(void) {
    inner();
    sink++;
}
int main(void) {
    for (int i = 0; i < 200000; i++)
        outer();
    nowhere();
    return 1;
}
"""


@pytest.mark.quick
def test_the_log_and_the_calls_end_with_a_jump_to_null():
    record(build_text(CRASH))
    _, last, calls = fed("start -b 64K", "run", "show-instr-log -c 2", "show-calls -c 5")
    assert "gap" not in last + calls
    assert re.fullmatch(r"program`main\+0x\w+ call \S*%rax", " ".join(log(last)[-1][2:]))
    rows = re.findall(r"^ +(\d+)  ( *)program`(\w+)\S* +program.c:(\S+)$", calls, re.M)
    assert [row[1:] for row in rows] == [
        ("", "main", "9-10"), ("  ", "outer", "4-5"), ("    ", "inner", "3"),
        ("  ", "outer", "6-7"), ("", "main", "9-11")]
    _, entry = fed("start -b 64K", "run", f"show-instr-log -c 1 -o {rows[2][0]}")
    assert symbols(entry) == ["inner"]


def test_profiles_and_saved_traces_agree_with_the_recording():
    record(build("crew.c"))
    whole = report()
    _, one, every, saved = fed("start -b 1M all", "run", "show-profile -c 2 2", "show-profile all",
                               "save 'a b.data'")
    assert re.findall(r"([\d,]+)  crew`(\w+)", one) in (  # either new thread may run first
        [("1", "work"), ("12,000", tool)] for tool in ("saw", "plane"))
    assert f"{whole['totals']['instructions']:,} instructions" in every
    assert saved == "Saved the trace of 3 threads to a b.data\n"
    assert report("-i", "a b.data").counts() == whole.counts()
    assert by_perf("a b.data") == by_perf("ptsight.data")
    assert "saw" in ptsight("script", "-i", "a b.data", "--calls").stdout


def test_an_exec_empties_the_ring_and_children_stay_out():
    puppet = build("puppet.c")
    record("sh", "-c", f"{puppet} e; exec {puppet} bf")
    fed("start -b 1M", "run", "save out")
    found = report("-i", "out")
    assert (found.calls("main"), found.calls("begin"), found.calls("end")) == (1, 1, 0)
    assert found.gaps == 0 and len(by_perf("out")) == 1


@pytest.mark.parametrize("case", ["generated_code.c", "vdso.c", "signals.c"])
def test_code_without_a_file_and_signals_decode_as_in_the_recording(case):
    record(build(TESTS / "cases" / case))
    _, calls, _ = fed("start -b 64M all", "run", "show-calls -c 99999", "save out")
    assert report("-i", "out").counts() == report().counts()
    assert "`main" in calls and "gap" not in calls


def test_missing_code_is_a_gap_and_names_stay_text():
    plugin = build_text("void plugged(void) {}", "-shared", "-fPIC", out="plugin.so")
    record(build("puppet.c", out="pup\x1bpet"), "c")
    plugin.unlink()
    _, text, calls = fed("start -b 1M", "run", "show-instr-log -c 9999", "show-calls -c 999")
    for shown in text, calls:
        assert re.search(r"`.*\n  -- gap: cannot open .*plugin.so", shown)
        assert r"pup\x1bpet`main" in shown and "\x1b" not in shown


# LLDB, with hardware.

ANSWERED = ("processor-trace", "help", "script print", "script for", "breakpoint list")


def lldb(program, *commands, folder=BUILD / "tests/double", env=os.environ):
    """Run LLDB in batch mode, and return what each command in ANSWERED said."""
    if not shutil.which("lldb-19"):
        pytest.skip("lldb-19 is not installed")
    if "PTSIGHT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("LLDB cannot load a library that was built with AddressSanitizer")
    Path("commands").write_text("\n".join([
        "settings set target.disable-aslr false", "settings set symbols.load-on-demand true",
        f"command script import {folder}/processor_trace.py",
        f"command script import {TESTS}/drivers/lldb_cpu.py", "script from lldb_cpu import *",
        *commands]) + "\n")
    env = {**env, "PYTHONPATH": str(TESTS / "support"), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.run(["lldb-19", "-x", "-b", "-o", "command source -e false commands",
                             program], env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, encoding="utf-8", timeout=120).stdout
    assert "Traceback" not in output, output
    answers = [part.partition("\n") for part in output.split("(lldb) ")]
    return [text for command, _, text in answers if command.startswith(ANSWERED)]


@pytest.fixture
def machine():
    """The kernel is real but for PT, whose packets come from drivers/lldb_cpu.py."""
    if max(real_cpus()) >= 63:
        pytest.skip("the double has room for 63 CPUs")
    made = Machine(real=True, eager=1)
    done = made.ptsight("record", "--backend=pt", "--", "true", status=None)
    if "cannot open" in done.stderr:
        pytest.skip(f"the kernel refuses events here: {done.stderr}")
    made.write({"log": ""})
    return made


BREAK = "breakpoint set --skip-prologue false -n"
AT_WALK = [f"{BREAK} walk -o true", f"{BREAK} middle"]
FIRST_WALK = ["walk", *["walk+0x2", "walk+0x4"] * 3]


def test_the_log_is_right_across_breakpoints_and_single_steps(machine):
    _, options, first, stepped, both, _ = lldb(
        build("walker.c"), *AT_WALK, f"{BREAK} leaf", "run", "processor-trace start",
        "processor-trace show-trace-options", "continue", "script walk(3)",
        "processor-trace show-instr-log", "script for _ in range(12): step()",
        "processor-trace show-instr-log -c 99", "processor-trace stop", env=machine.environment)
    assert symbols(first) == FIRST_WALK
    steps = [int(address, 16) for address in re.findall(r"stepped (\w+)", stepped)]
    assert len(steps) == 12 and addresses(both) == addresses(first) + steps
    assert [row[3].split()[0] for row in log(both)[7:11]] == ["xor", "call", "ret", "ret"]
    assert "gap" not in both

    assert "buffer size: 4096 bytes" in options and "back end: pt" in options
    assert {(event["cpu"], event["inherit"], event["kernel"]) for event in machine.log("open")} == {
        ("-1", "0", "0")}
    assert machine.log("ring") == [dict(cpu="-1", size="4096", overwrites="1")]


@pytest.mark.parametrize("has_clock", [1, 0])
def test_the_kernel_overwrites_the_oldest_packets(machine, has_clock):
    machine.write({"quirks/time_mult": has_clock})
    _, held = lldb(build("walker.c"), *AT_WALK, "run w", "continue", "processor-trace start",
                   "continue", "script walk(100000)", "processor-trace show-instr-log -c 999999",
                   env=machine.environment)
    turns = len(log(held)) // 2
    assert 2048 * 6 <= turns <= 4096 * 6 and "gap" not in held
    assert symbols(held) == ["walk+0x2", "walk+0x4"] * turns


def test_all_follows_a_new_thread_and_keeps_it_after_its_end(machine):
    _, listed, logs, profile, saved = lldb(
        build("walker.c"), *AT_WALK, "run tw", "processor-trace start all", "breakpoint list -b",
        "continue", "script walk(3)", "continue", "script walk(5, 2)",
        "processor-trace show-instr-log -c 99 all", "continue", "processor-trace show-profile all",
        "processor-trace save 'a b'", env=machine.environment)
    assert "middle" in listed and "ctype" not in listed
    assert [len(log(part)) for part in logs.split("thread #")] == [0, 7, 11]
    assert "18 instructions" in profile and f"2 threads to {Path('a b').resolve()}" in saved
    found = report("-i", "a b")
    assert (found.symbol("walk")["self_instructions"], found.gaps) == (18, 0)
    assert sorted(map(len, by_perf("a b").values())) == [7, 11]


def test_later_libraries_and_programs_are_found(machine):
    build_text('asm(".globl plugged; plugged: nop; unplugged: ret");', "-shared", out="plugin.so")
    build("walker.c", "-no-pie", out="other")
    _, loaded, replaced = lldb(
        build("walker.c"), f"{BREAK} main -o true", f"{BREAK} unplugged", "run lx",
        "settings set target.process.stop-on-exec false", "processor-trace start", "continue",
        "script ran(start('plugged') + trap('unplugged'))", "processor-trace show-instr-log",
        f"{BREAK} middle", "continue", "script walk(3)", "processor-trace show-instr-log",
        env=machine.environment)
    assert [row[2:] for row in log(loaded)] == [("plugin.so`plugged", "nop")]
    assert symbols(replaced) == ["plugged", *FIRST_WALK] and "other`walk" in replaced


def test_each_process_has_a_tracer_of_its_own(machine):
    none, _, gone, fresh, _, running = lldb(
        build("walker.c"), "processor-trace start", f"{BREAK} walk", "run",
        "processor-trace start all", "continue", "processor-trace stop", "run p",
        "processor-trace stop all", "processor-trace start",
        "script lldb.debugger.SetAsync(True); process().Continue()",
        "script while process().state != lldb.eStateRunning: time.sleep(0.01)",
        "processor-trace show-instr-log", "script process().Kill()", env=machine.environment)
    assert none == gone == "error: there is no process; start one, or attach to one\n"
    assert fresh == "error: no thread is traced\n"
    assert running == "error: the process is running; stop it with `process interrupt`\n"


def test_a_tracer_that_outlives_its_process_leaves_the_next_one_alone(machine):
    _, before, after = lldb(
        build("walker.c"), f"{BREAK} main -o true", "run", "processor-trace start all", "continue",
        "script print(lldb.target.num_breakpoints)", "run tt",
        "script print(lldb.target.num_breakpoints, process().exit_state)", env=machine.environment)
    assert (before, after) == ("1\n", "0 0\n") and len(machine.log("ring")) == 1


@pytest.mark.parametrize("settings, size, message", [
    (dict(caps=None), "4K", "run the program under `ptsight debug`"),
    (dict(paranoid=3), "4K", "kernel.perf_event_paranoid is 3"),
    (dict(busy=1), "4K", "it is in use"),
    (dict(), "1G", "cannot lock a ring of 1048576 KiB"),
])
def test_refusals_are_explained(settings, size, message):
    refused, status, after = lldb(
        build("walker.c"), f"{BREAK} walk", "run", f"processor-trace start -b {size} all",
        "script print(lldb.debugger.GetCommandInterpreter().HandleCommand("
        f"'processor-trace start -b {size}', lldb.SBCommandReturnObject()) == "
        "lldb.eReturnStatusFailed)", "processor-trace stop all",
        env=Machine(**settings).environment)
    assert refused.startswith("error: ") and message in refused and refused.count("\n") == 1
    assert status == "True\n" and after.startswith("error: ")


def test_each_command_has_help():
    names = "start stop show-trace-options show-instr-log show-calls show-profile save".split()
    overview, *pages = lldb("/bin/true", *(f"help processor-trace {name}" for name in ["", *names]),
                            folder=BUILD)
    for name, page in zip(names, pages, strict=True):
        assert f" {name} " in overview and f"processor-trace {name} " in page


def test_real_pt_in_lldb():
    diagnosis = json.loads(run(REAL_PTSIGHT, "doctor", "--json").stdout)["pt"]
    if not diagnosis["works"]:
        pytest.skip(diagnosis["problem"])
    _, first, stepped, second = lldb(
        build("walker.c"), *AT_WALK, "run t", "processor-trace start -b 64K all", "continue",
        "processor-trace show-instr-log", "stepi", "stepi", "stepi",
        "processor-trace show-instr-log -c 4", "continue", "processor-trace show-instr-log -c 11 2",
        folder=BUILD)
    assert symbols(first) == FIRST_WALK
    assert symbols(stepped) == ["walk+0x4", "walk+0x6", "walk+0x8", "leaf"]
    assert symbols(second) == ["walk", *["walk+0x2", "walk+0x4"] * 5]
