"""import gem5, on generated logs and on real ones."""

import gzip
import json
import os
import re
from collections import Counter
from itertools import groupby, zip_longest
from pathlib import Path

import pytest

from gem5_log import Core, disassemble, single_step
from gem5_runs import EXEC_LINE, FLOW_FLAGS, build_guest, find_gem5, run_gem5
from harness import TESTS, build, build_text, find_perf, ptsight, report, run

REAL_LOGS = Path(os.environ.get("PTSIGHT_GEM5_LOGS", TESTS.parents[1] / "shared/gem5"))
FLAGS = "--debug-flags=ExecEnable,ExecUser,ExecKernel,ExecMacro,ExecFaulting,Branch"
BARE = ("-nostdlib", "-static")


class Program:
    def __init__(self, path):
        self.path = path
        self.code = disassemble(path)
        self.steps = single_step(path)
        self.end = self.steps[-400:]  # enough for most tests

    def find(self, text, steps):
        return next(at for at, step in enumerate(steps) if self.code[step].startswith(text))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(build("simulated.S", *BARE, out=tmp_path_factory.mktemp("gem5") / "simulated"))


def import_log(lines, elf, *arguments, **options):
    Path("log").write_bytes(lines if isinstance(lines, bytes) else "".join(lines).encode())
    return ptsight("import", "gem5", "--log", "log", "--elf", elf, *arguments, **options).stderr


def totals():
    found = report()["totals"]
    return found["instructions"], found["cycles"], found["gaps"]


def decode_with_perf():
    """Return each thread's addresses, and its (cycle, nanosecond) by the count of instructions."""
    done = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "--ns",
               "-F", "comm,time,ip,ipc")
    assert "error" not in done.stdout + done.stderr
    addresses, times, cycles = {}, {}, Counter()
    for line in done.stdout.splitlines():
        name, time, address, *ipc = line.split()
        addresses.setdefault(name, []).append(int(address, 16))
        if ipc:
            cycles[name] += int(ipc[2].partition("/")[2][:-1])
            times.setdefault(name, {})[len(addresses[name])] = (
                cycles[name], int(time[:-1].replace(".", "")))
    return addresses, times


def mispredicts():
    """Return the addresses that MNT packets name, or None if none says that they are known."""
    trace = Path("ptsight.data").read_bytes()
    known, missed = (re.findall(b"\x02\xc3\x88(.{6})%c\xa7" % kind, trace, re.S)
                     for kind in (0x80, 0x81))
    assert len(known) in (0, trace.count(b"\x02\x82" * 8))
    return [int.from_bytes(value, "little") for value in missed] if known else None


@pytest.mark.parametrize("model, period", [("simple", 333), ("predicting", 1000), ("o3", 500)])
def test_flow_cycles_and_mispredicts(program, model, period):
    core = Core(program.code, program.steps, model, period=period)
    said = import_log(core.lines, program.path)
    assert f"{period} ticks a cycle" in said and said.count("\n") == 1
    assert totals() == (len(program.steps), core.cycles, 0)
    assert report()["time_source"] == "simulated"
    assert mispredicts() == (None if model == "simple" else core.missed)

    addresses, times = decode_with_perf()
    assert addresses == {"system.cpu": program.steps}
    assert times["system.cpu"] == {count: (cycle, pytest.approx(cycle * period // 1000, abs=1))
                                   for count, cycle in core.times.items()}


@pytest.mark.quick
@pytest.mark.parametrize("model", ["simple", "o3"])
@pytest.mark.parametrize("decoder", ["eager", "reference"])
def test_each_function_has_its_own_cycles(program, model, decoder):
    core = Core(program.code, program.steps, model)
    import_log(core.lines, program.path)
    found = report("--decoder", decoder, "--limit", 0)["symbols"]
    names = {row["name"] for row in found}
    starts = [(int(address, 16), name) for address, _, name in map(
        str.split, run("nm", "-n", program.path).stdout.splitlines()) if name in names]
    expected, last = Counter(), 0
    for address, cycle in core.branches:
        expected[max(start for start in starts if start[0] <= address)[1]] += cycle - last
        last = cycle
    assert len(expected) == 3 and {row["name"]: row["self_cycles"] for row in found} == expected


@pytest.mark.parametrize("model", ["predicting", "o3"])
@pytest.mark.parametrize("detail", ["micro", "micro-only"])
def test_micro_ops_change_nothing(program, model, detail):
    start = "--start-tick", 500
    import_log(Core(program.code, program.end, model).lines, program.path, *start, "-o",
               "macro.data")
    import_log(Core(program.code, program.end, model, detail).lines, program.path, *start)
    assert Path("ptsight.data").read_bytes() == Path("macro.data").read_bytes()


def test_each_core_is_a_thread(program):
    runs = {"cores0.core": program.end, "cores1.core": program.steps[-20000:],
            "cores2.core": program.end[-50:]}
    cores = [Core(program.code, steps, "o3", name="board.processor." + name)
             for name, steps in runs.items()]
    import_log([line or "" for turn in zip_longest(*(core.lines for core in cores))
                for line in turn], program.path, "--start-tick", 500)
    assert totals() == (sum(map(len, runs.values())), sum(core.cycles - 1 for core in cores), 0)
    first_ticks = [int(next(line for line in core.lines if "branchPred" not in line).split(":")[0])
                   for core in cores]
    for found in report(), report("-j", 2, "--range-size", 2048):
        assert found.symbol("[idle]")["self_cycles"] == sum(
            tick // 500 - 1 for tick in first_ticks[1:])
    assert decode_with_perf()[0] == runs


def test_gzip_stdin_and_foreign_lines(program):
    lines = Core(program.code, program.end, "o3").lines
    import_log(lines, program.path, "-o", "clean.data")
    foreign = ["\n", "gem5 Simulator System.\n", "      7: system.l2: 0x1000: miss\n", "\0\xff\n",
               "     13: global: pseudo_inst::pseudoInst(35)\n", "x" * 600000 + "\n"]
    text = "\ufeff" + "".join(lines[:9] + foreign + lines[9:] + ["Exiting @ tick 9"])
    Path("log.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    with open("log.gz", "rb") as log:
        ptsight("import", "gem5", "--log", "-", "--elf", program.path, stdin=log)
    assert Path("ptsight.data").read_bytes() == Path("clean.data").read_bytes()


def test_period_and_start_tick(program):
    core = Core(program.code, program.end, cycle=10**9)
    import_log(core.lines, program.path, "--period", 250, "--start-tick", 500 * 10**9)
    assert totals() == (len(program.end), 2 * (core.cycles - 10**9), 0)
    assert report()["totals"]["seconds"] == pytest.approx((core.cycles - 10**9) / 2e9, abs=2e-6)
    lines = Core(program.code, program.end, period=333, name="other").lines + core.lines
    assert "--period" in import_log(lines, program.path, status=1)


def test_a_log_of_two_runs_or_of_part_of_one(program):
    lines = Core(program.code, program.end).lines
    said = import_log(lines + lines, program.path, status=1)
    assert f"log:{len(lines) + 1}: the time goes back" in said
    tick = re.search(r"mid-run.*--start-tick (\d+)", import_log(lines, program.path))[1]
    by_default = report()
    assert [each["kind"] for each in by_default["partial"]] == ["attached"]
    assert "mid-run" not in import_log(lines, program.path, "--start-tick", tick)
    assert report() == by_default


def test_an_instruction_that_faults_counts_once(program):
    lines = Core(program.code, program.end).lines
    for text in "call", "mov":
        at = next(at for at, line in enumerate(lines) if f": {text}" in line)
        lines.insert(at, lines[at])
    import_log(lines, program.path)
    assert totals()[::2] == (len(program.end), 0)


def test_a_moved_program(program):
    code = {address + 0x7000_0000_0000: text for address, text in program.code.items()}
    lines = Core(code, [address + 0x7000_0000_0000 for address in program.end]).lines
    assert "log:1: the log does not match" in import_log(lines, program.path, status=1)
    import_log(lines, f"{program.path}:0x700000000000")
    assert totals()[::2] == (len(program.end), 0)


def test_code_outside_the_file_is_a_gap(program):
    steps = program.end
    at = program.find("call   *", steps) + 1
    lines = Core(program.code, steps[:at] + [0x7ffff000, 0x7ffff001] + steps[at + 1:]).lines
    assert f"not in {program.path}: 2 of" in import_log(lines, program.path)
    assert totals()[::2] == (len(steps) - 1, 1)


def test_m5ops_are_stepped_over():
    Path("m5.S").write_text(".globl _start\n_start: nop; .byte 0x0f, 4, 0x23, 0; nop; nop\n"
                            ".byte 0x0f, 4, 0x21, 0\n")
    elf = build(Path("m5.S").resolve(), *BARE)
    start = min(disassemble(elf))
    said = import_log(Core({}, [start + at for at in (0, 1, 5, 6, 7)]).lines, elf, "--period", 500)
    assert "m5ops, which trace decoders do not know: 2" in said and "ends before" not in said
    assert totals()[::2] == (3, 0)
    assert decode_with_perf()[0] == {"system.cpu": [start, start + 5, start + 6]}


def assert_refused(lines, elf, line_number, message):
    Path("ptsight.data").write_text("older")
    said = import_log(lines, elf, status=1)
    assert re.search(f"log:{line_number}: .*{message}.*{FLAGS}", said), said
    assert sorted(Path().glob("ptsight.data*")) == [Path("ptsight.data")]
    assert Path("ptsight.data").read_text() == "older"


def test_missing_flags(program):
    lines = Core(program.code, program.end).lines
    assert_refused([line for line in lines if "syscall" not in line], program.path,
                   program.find("syscall", program.end) + 1, "without ExecFaulting")
    assert_refused([line for line in lines if "syscall" in line], program.path, 2, "Exec lines")
    assert_refused([], program.path, 0, "Exec lines")
    lines = Core(program.code, program.end, "o3").lines
    assert_refused([line for line in lines if "Pred" in line], program.path, r"\d+", "Exec lines")
    assert_refused([line for line in lines if "Commit" not in line], program.path, r"\d+",
                   "Commit branch")


def test_another_program(program):
    other = build("branches.S", *BARE)
    assert_refused(Core(program.code, program.steps[:99]).lines, other, 3, "does not match")
    assert "not an x86-64 ELF file" in import_log(["text\n"], "log", status=1)


def test_cut_logs(program):
    lines = Core(program.code, program.end).lines
    at = program.find("mov", program.end) + 1
    cut = lines[:at] + [lines[at][:25]]
    assert_refused(cut, program.path, at + 1, "cut")
    assert_refused(gzip.compress("".join(lines).encode())[:-300], program.path, r"\d+", "cut")

    assert f"log:{at}: the log ends before" in import_log(lines[:at], program.path)
    assert totals()[::2] == (at, 1)
    assert f"log:{at + 1}: the log ends before" in import_log(cut, program.path, "--partial")
    assert decode_with_perf()[0] == {"system.cpu": program.end[:at]}
    assert "ends before" not in import_log(lines[:-1] + [lines[-1][:-1]], program.path)


def test_a_stopped_run_ends_before_the_first_branch_that_has_not_committed(program):
    at = program.find("jne", program.end[20:]) + 20
    lines = Core(program.code, program.end[:at + 2], "o3").lines
    del lines[max(at for at, line in enumerate(lines) if "Commit" in line)]
    import_log(lines, program.path)
    assert totals()[::2] == (at, 1)


def test_usage(program):
    assert "gem5" in ptsight("import", "qemu", status=2).stderr
    assert "--log" in ptsight("import", "gem5", "--elf", program.path, status=2).stderr
    Path("log").write_text("".join(Core(program.code, program.end).lines))
    assert "name it with --elf" in ptsight("import", "gem5", "--log", "log", status=1).stderr
    assert FLAGS in ptsight("import", "gem5", "--help").stdout
    assert "is an input" in import_log(["text\n"], program.path, "-o", "log", status=1)


@pytest.mark.parametrize("name, elf, instructions, cycles, missed", [
    ("exec-branch-o3", "branchy", [7232], 9201, 189),
    ("exec-branch-timing", "branchy", [7232], 13049, 483),
    ("exec-timing", "branchy", [7232], 13049, None),
    ("exec-timing-4core", "tp_mt", [7731, 4816, 6366, 7741], 19151 + 12318 + 15098 + 17698, None),
])
def test_real_logs(name, elf, instructions, cycles, missed):
    log = REAL_LOGS / name / "trace.log.gz"
    if not log.exists():
        pytest.skip(f"{log} is absent; PTSIGHT_GEM5_LOGS names the folder of real logs")
    said = ptsight("import", "gem5", "--log", log, "--elf", REAL_LOGS / "bin" / elf).stderr
    assert said.count("\n") == 1
    assert totals() == (sum(instructions), cycles, 0)
    assert ptsight("script", "-F", "time").stdout.split()[0] == "0.000000:"
    assert (mispredicts() and len(mispredicts())) == missed
    assert json.loads(ptsight("info", "--json").stdout)["whole"]

    logged = {}
    for core, address in re.findall(r": (system.cpu\d*): (?:T0 : )?(0x\w+) ",
                                    gzip.decompress(log.read_bytes()).decode()):
        logged.setdefault(core, []).append(int(address, 16))
    addresses, times = decode_with_perf()
    assert addresses == logged
    assert [len(addresses[core]) for core in sorted(addresses)] == instructions
    assert sum(max(each.values())[0] for each in times.values()) == cycles


@pytest.mark.parametrize("model", ["simple", "o3"])
def test_each_core_may_have_its_own_program(program, model):
    Path("other.S").write_text(".globl _start\n_start: mov $99, %ecx\n1: dec %ecx; jne 1b\n"
                               "mov $60, %eax; xor %edi, %edi; syscall\n")
    other = Program(build(Path("other.S").resolve(), *BARE))
    runs = {"cpu1": program.steps[:3000], "cpu0": other.steps, "cpu2": program.steps[:500]}
    cores = [Core((other if name == "cpu0" else program).code, steps, model, name=name)
             for name, steps in runs.items()]
    lines = [line or "" for turn in zip_longest(*(core.lines for core in cores)) for line in turn]
    assert "does not match" in import_log(lines, other.path, status=1)
    import_log(lines, other.path, "--elf", program.path)
    listed = decode_with_perf()[0]
    assert all(listed[name] == steps[:len(listed[name])] and len(listed[name]) > len(steps) - 9
               for name, steps in runs.items())
    assert len(set(ptsight("script", "-F", "pid").stdout.split())) == 3


@pytest.mark.parametrize("model", ["simple", "o3"])
def test_a_core_that_is_free_takes_another_programs_thread(model):
    for name, start in ("brief", ""), ("cloning", "nop; syscall;"):
        Path(f"{name}.S").write_text(f".globl _start\n_start: {start} jz 1f; 1: syscall\n")
    brief, cloning = (build(Path(name).resolve(), *BARE) for name in ("brief.S", "cloning.S"))
    one, other = disassemble(brief), disassemble(cloning)
    child = list(other)[2:]
    lines = (Core(one, one, model, name="cpu0").lines
             + Core(other, other, model, name="cpu1", cycle=20000).lines
             + Core(other, child, model, name="cpu0", cycle=90000).lines)
    import_log(lines, brief, "--elf", cloning, "--period", 500)
    listed = ptsight("script", "--insn-trace", "-F", "pid,tid,ip").stdout.split()
    assert sorted(zip(listed[::2], listed[1::2])) == [
        (thread, f"{address:x}") for thread, addresses in (
            ("100/100", one), ("101/101", other), ("101/102", child)) for address in addresses]
    assert report().symbol("[idle]")["self_cycles"] > 70000


@pytest.mark.parametrize("model", ["simple", "o3"])
def test_libraries_are_where_the_flag_vma_says(model):
    Path("library.S").write_text(".globl inner; .type inner, @function\ninner: nop; nop; ret\n")
    Path("main.S").write_text(".globl _start\n_start: jz 1f; 1: syscall; call *%rax; syscall\n")
    library = build(Path("library.S").resolve(), "-shared", "-nostdlib", out="library.so")
    elf, base = build(Path("main.S").resolve(), *BARE), 0x7ffff7a00000
    own, inner = disassemble(elf), {base + at: text for at, text in disassemble(library).items()}
    steps = [*list(own)[:3], *inner, *list(own)[3:]]
    lines = Core(own | inner, steps, model).lines
    said = import_log(lines, elf, "--period", 500)
    assert "left out the instructions that are not in" in said and totals()[::2] == (4, 1)

    at = next(at for at, line in enumerate(lines) if "syscall" in line)
    tick = int(lines[at].split(":")[0]) + 30000 * (model == "o3")
    lines.insert(at + (model == "simple"), f"{tick:7}: global: memstate: creating vma "
                 f"(/lib/library.so) [{base:#x} - {base + 0x4000:#x}]\n")
    assert "3 instructions of /lib/library.so, which is not here" in import_log(
        lines, elf, "--period", 500)
    Path("root/lib").mkdir(parents=True)
    Path("root/lib/library.so").write_bytes(library.read_bytes())
    for where in ("--elf", library), ("--symfs", "root"):
        assert import_log(lines, elf, "--period", 500, *where).count("\n") == 1
        assert totals()[::2] == (7, 0) and report().calls("inner") == 1

    # A second thread starts in the library.
    lines += Core(inner, inner, model, name="other", cycle=10**5).lines[:2]
    import_log(lines, elf, "--period", 500, "--elf", library)
    assert "code is missing" not in ptsight("report").stderr and totals()[0] == 9


@pytest.mark.parametrize("model", ["timing", "o3"])
def test_dynamic_programs_side_by_side_in_gem5(model):
    find_gem5()
    turns = build_guest("turns.c")
    other = build_text("volatile double x = 1; int main(void) { return cbrt(x) != 1; }", "-lm")
    run_gem5("run", "se.py", "--cpu", model, "--cores", 5, other, "+", turns, 2,
             flags=FLOW_FLAGS + ",Branch,Vma")
    said = ptsight("import", "gem5", "--log", "run/log", "--elf", other, "--elf", turns).stderr
    assert said.count("\n") == 1
    # An instruction that faults has another line when it runs again.
    lines = sorted(EXEC_LINE.findall(Path("run/log").read_text()), key=lambda found: found[0])
    assert totals()[::2] == (sum(text != "gem5Op" for (_, _, text), _ in groupby(lines)), 0)
    assert report("--limit", 0).calls("take_turn") == 8
    told = ptsight("events", "--json", "-e", "told").stdout.splitlines()
    assert len(told) == 8 and len({json.loads(line)["pid"] for line in told}) == 1
    assert "libm.so.6" in ptsight("report", "--limit", 0).stdout
    assert len(set(ptsight("script", "-F", "pid").stdout.split())) == 2
