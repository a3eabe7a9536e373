"""The flow of a full system in gem5: stored runs of whole_system.c on two detailed cores."""

import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from gem5_runs import EXEC_LINE, unpack_system
from harness import find_perf, ptsight, report, run

IDLE_TID = 1 << 22
SYSTEM_CALLS = {0: "read", 1: "write", 57: "fork", 59: "execve", 60: "exit", 61: "wait4",
                203: "sched_setaffinity"}
MODELS = pytest.mark.parametrize("model", ["o3", "timing"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("system")
    unpack_system(folder)
    return folder


def import_run(stored, folder, *arguments, symbols="kallsyms", elf="whole_system", **options):
    return ptsight("import", "gem5", "--log", stored / folder / "log", *arguments,
                   *(["--kallsyms", stored / symbols] if symbols else []),
                   *(["--elf", stored / elf] if elf else []), **options).stderr


def changed(stored, change):
    """Return the folder of a run whose log has gone through a function."""
    log = shutil.copytree(stored / "o3", Path("changed").resolve(), dirs_exist_ok=True) / "log"
    log.write_text(change(log.read_text()))
    return log.parent


def without(pattern):
    return lambda text: "".join(line for line in text.splitlines(True) if pattern not in line)


def events(*arguments):
    return list(map(json.loads, ptsight("events", "--json", *arguments).stdout.splitlines()))


@MODELS
def test_the_instructions_are_those_of_the_log_and_the_statistics(stored, model):
    said = import_run(stored, model)
    instructions, m5ops, interrupts = (int(count.replace(",", "")) for count in re.search(
        r"has (\S+) instructions; .* (\S+) m5ops and (\S+) interrupts", said).groups())
    found = report()
    assert said.count("\n") == 2 and (found["totals"]["instructions"], found.gaps) == (
        instructions, 0)

    log = (stored / model / "log").read_text()
    logged = Counter(address for _, address, text in EXEC_LINE.findall(log) if text != "gem5Op")
    listed = Counter(ptsight("script", "--insn-trace", "-F", "ip").stdout.split())
    faulted = Counter(re.findall(r"Page-Fault: RIP 0x(\w+)", log))
    again = logged - listed
    assert listed.total() == instructions and not listed - logged and not again - faulted
    assert (m5ops, interrupts) == (log.count("gem5Op"), log.count(" RIP "))
    assert {address.startswith("ffff") for address in listed} == {True, False}

    statistics = (stored / model / "stats.txt").read_text()
    counted = sum(map(int, re.findall(r"numInsts +(\d+)", statistics)))
    assert counted == instructions + m5ops + interrupts + again.total() * (model == "timing")


@MODELS
def test_stock_perf_lists_the_same_instructions(stored, model):
    import_run(stored, model)
    theirs = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", "tid,ip",
                 "--kallsyms", "ptsight.data.kernel/kallsyms").stdout
    ours = ptsight("script", "--insn-trace", "-F", "tid,ip").stdout

    def by_thread(listing):
        return sorted(map(str.split, listing.splitlines()), key=lambda words: words[0])

    assert by_thread(theirs) == by_thread(ours)


@pytest.mark.parametrize("model", ["o3", pytest.param("timing", marks=pytest.mark.quick)])
def test_each_event_has_its_stack(stored, model):
    import_run(stored, model)
    calls, sleeps = Counter(), Counter()
    for event in events("--stack", "-e", "sys_enter,sched_switch"):
        frames = event["stack"] or []
        names = [frame["name"] for frame in frames]
        own = tuple(frame["name"] for frame in frames if "whole_system" in str(frame["module"]))
        if frames and event["name"] == "sys_enter":
            assert "do_syscall_64" in names
            calls[SYSTEM_CALLS[event["args"]["id"]], *own[:2]] += 1
        elif frames:
            assert "__schedule" in names[1:3]
            sleeps[own[:1]] += "pipe_read" in names
    assert calls == {
        ("fork", "family"): 1, ("write", "give", "family"): 2, ("read", "take", "family"): 2,
        ("wait4", "family"): 1, ("sched_setaffinity", "stay_on", "child"): 1,
        ("read", "take", "child"): 2, ("write", "give", "child"): 2,
        ("execve", "child", "family"): 1, ("exit", "again", "start"): 1}
    assert set(+sleeps) == {("take",)}
    assert "have no stack: gem5 logged no Exec lines" in ptsight("events", "--stack").stderr


def test_the_profile_is_of_the_kernel_and_its_programs(stored):
    import_run(stored, "o3")
    found = report("--limit", 0, "--threads")
    assert [found.calls(name) for name in ("give", "take", "touch", "again")] == [4, 4, 1, 1]
    assert [found.calls(name) for name in ("pipe_write", "pipe_read", "kernel_clone")] == [4, 4, 1]
    log = (stored / "o3/log").read_text()
    assert found.calls("asm_exc_page_fault") == log.count("Page-Fault") > 0
    assert any(re.search(r";child;touch;(.*;)?asm_exc_page_fault", line)
               for line in ptsight("report", "--folded").stdout.splitlines())
    assert {IDLE_TID, IDLE_TID + 1} < {thread["tid"] for thread in found["threads"]}
    assert [each["kind"] for each in found["partial"]] == ["attached"]

    # O3 does not count the cycles of a halted core either.
    cycles = re.findall(r"numCycles +(\d+)", (stored / "o3/stats.txt").read_text())
    assert found["totals"]["cycles"] == pytest.approx(sum(map(int, cycles)), rel=0.002)
    for options in ("-j", 2, "--range-size", 2048), ("--decoder", "reference"):
        assert report("--limit", 0, "--threads", *options) == found
    assert re.search(r"\[kernel\]\) \s+IPC: ", ptsight("script", "-F+ipc").stdout)
    assert re.search(r"__switch_to_asm\S+ -> .*predicted:\d.*cycles:",
                     ptsight("report", "--branch-history").stdout)


def test_the_kernels_folder_stays_with_its_trace(stored):
    for model in "timing", "o3":
        import_run(stored, model)
    import_run(stored, "o3", symbols=None, status=1)
    assert sorted(map(str, Path().glob("ptsight.data*"))) == [
        "ptsight.data", "ptsight.data.kernel", "ptsight.data.old", "ptsight.data.old.kernel"]
    assert report().gaps == report("-i", "ptsight.data.old").gaps == 0


def test_what_an_import_lacks_is_named(stored):
    def refusal(folder, **options):
        said = import_run(stored, folder, status=1, **options)
        assert not list(Path().glob("ptsight.data*"))
        return said

    assert re.search("needs the kernel's symbols; .*--kallsyms", refusal("o3", symbols=None))
    assert "does not have a kernel's symbols" in refusal("o3", symbols="whole_system")
    assert re.search("is not text.*--kallsyms", refusal("o3", symbols="o3/ptsight-cpu0.bin"))
    Path("other").write_text(re.sub(r"\w( T vfree)", r"1\1", (stored / "kallsyms").read_text()))
    assert "is of another kernel" in refusal("o3", symbols=Path("other").resolve())
    assert "no line of the flag Faults" in refusal(changed(stored, without(" RIP ")))
    assert "load the module with flow=1" in refusal(changed(stored, without("pseudo_inst")))

    code = changed(stored, str) / "ptsight-kernel.code"
    code.write_bytes(code.read_bytes()[:-1])
    assert "ptsight-kernel.code is cut" in refusal(code.parent)
    code.unlink()
    assert "--payloads" in refusal(code.parent)


def test_a_program_is_found_by_its_path_and_size(stored):
    Path("root").mkdir()
    Path("root/whole_system").write_bytes((stored / "whole_system").read_bytes() + b"\0")
    said = import_run(stored, "timing", "--symfs", "root", elf=None)
    assert re.search(r"instructions of /whole_system, which is not here .* --symfs", said)
    assert report().gaps > 0
    shutil.copy(stored / "whole_system", "root")
    assert "left out" not in import_run(stored, "timing", "--symfs", "root", elf=None)
    assert report().gaps == 0


def test_a_log_that_ends_early_is_partial(stored):
    folder = changed(stored, lambda text: text[:text.rindex("\n", 0, len(text) // 2) + 1])
    assert "the log ends before" in import_run(stored, folder)
    assert "ended early" in ptsight("report").stdout


def test_kernel_code_that_has_changed_is_a_gap(stored):
    import_run(stored, "o3", "-o", "whole.data")
    code = changed(stored, str) / "ptsight-kernel.code"
    symbols = dict(line.split()[::-2] for line in (stored / "kallsyms").read_text().splitlines())
    with open(code, "r+b") as file:
        file.seek(int(symbols["kernel_clone"], 16) - int(symbols["_text"], 16))
        file.write(b"\x90" * 5)
    assert re.search("code has changed .* leaves 1 gap;", import_run(stored, code.parent))
    found, whole = report(), report("-i", "whole.data")
    assert found.gaps == 1 and found["totals"]["instructions"] == whole["totals"]["instructions"]


def test_damaged_notes_are_survived(stored):
    lines = (stored / "timing/log").read_text().splitlines(True)
    start = next(at for at, line in enumerate(lines) if EXEC_LINE.match(line))
    lines = lines[:start + 50000]
    kinds = {}
    for at, line in enumerate(lines):
        kinds.setdefault(re.findall(r"m5sum\((0x\w+)\w{8},", line + "m5sum(0x000000000,")[0],
                         []).append(at)
    log = shutil.copytree(stored / "timing", Path("damaged").resolve()) / "log"
    choose = random.Random(1).choice
    for _ in range(20):
        damaged = list(lines)
        for _ in range(3):
            at = choose(choose(list(kinds.values())))
            number = choose(list(re.finditer(r"0x\w+", lines[at])) or [re.match("", "")])
            damaged[at] = (lines[at][:number.start()] + hex(choose([0, 1, 4096, 2**32, 2**64 - 1]))
                           + lines[at][number.end():])
        log.write_text("".join(damaged))
        done = ptsight("import", "gem5", "--log", log, "--kallsyms", stored / "kallsyms",
                       "--elf", stored / "whole_system", status=None)
        assert done.returncode in (0, 1)
        assert done.returncode or ptsight("report", status=None).returncode in (0, 1)
