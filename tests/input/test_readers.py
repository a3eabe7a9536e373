"""What other tools recorded: perf, simple-pt and LLDB."""

import json
import os
import random
import shutil
import struct
from pathlib import Path

import pytest

import foreign
from harness import PTSIGHT, TESTS, ptsight, report, run, stacks
from packets import OVF, Program, function, fup, pgd, pge, pip, stop_at, sync, tip, tnt, tsc

CORPUS = Path(os.environ.get("PTSIGHT_CORPUS", TESTS.parents[1] / "shared/corpus"))
CODE = (function("main", "call work; again: jz main; end: hlt")
        + function("work", "nop; middle: nop; ret"))
KERNEL_BASE = 0xFFFFFFFF81000000
KERNEL = (function("_text", "hlt") + function("entry", "call schedule; sysretq")
          + function("schedule", "call __switch_to; ret") + function("__switch_to", "nop; ret"))


@pytest.fixture
def p():
    return Program(CODE)


def rounds(p, count, time=100, shift=0):
    """`count` calls of work, in five instructions each."""
    return (sync(None, tsc(time)) + pge(p.main + shift) + tnt("tt") * (count - 1) + tnt("tn")
            + stop_at(p.end + shift))


def info(*arguments, **options):
    return json.loads(ptsight("info", "--json", *arguments, **options).stdout)


@pytest.mark.quick
@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("compressed", [0, 81, 83])
def test_every_form_of_perf_data(p, pipe, compressed):
    file = foreign.File().packets(7, rounds(p, 30)[:21]).packets(7, rounds(p, 30)[21:])
    file.start(7, p.path).describe(3, "far away")
    for tid in range(100, 140):
        file.name(tid, f"other {tid}")
    file.add(200, bytes(16))  # of a later version
    if compressed:
        file.compress(compressed)
    file.write(pipe=pipe)
    piped = run("sh", "-c", 'cat perf.data | "$0" report --json -i -', PTSIGHT)
    for found in (report(), json.loads(piped.stdout)):
        assert (found["totals"]["instructions"], found["totals"]["gaps"]) == (150, 0)
    assert [info()[key] for key in ("host", "threads", "whole")] == ["far away", 41, True]
    stats = json.loads(ptsight("dump", "--stats", "--json").stdout)
    assert [stats["packets"]["tnt"], stats["records"]["COMM"], stats["records"]["TYPE_200"]] == [
        30, 41, 1]


@pytest.mark.quick
def test_threads_move_between_cpus(p):
    """Each is stopped inside work, on one CPU, and returns from it on the other."""
    file = foreign.File(per_cpu=True)
    first = sync(None, tsc(100)) + pge(p.main) + stop_at(p.middle)
    second = tsc(300) + pge(p.middle) + tip(p.again) + tnt("n") + stop_at(p.end)
    third = tsc(500) + pge(p.main) + tnt("tn") + stop_at(p.end)
    file.packets(-1, first + second + third, 0, 0).packets(-1, first + second, 1, 1)
    for cpu, tid, time in [(1, 7, 290), (0, 8, 290), (0, 7, 90), (1, 8, 90), (0, 7, 490)]:
        file.switch(cpu, tid, time, pid=7)
        file.switch(cpu, tid, time + 100, ends=True, pid=7)
    file.fork(7, 8, 7, 50)
    file.start(7, p.path).write()
    found = report()
    assert {t["tid"]: t["instructions"] for t in found["threads"]} == {7: 10, 8: 5}
    assert found.gaps == 0 and stacks("--tid", 8) == [(["main"], 2), (["main", "work"], 3)]
    lines = ptsight("script", "--insn-trace", "-F", "tid,cpu", "--tid", 8).stdout.split()
    assert lines[1::2] == ["[001]"] * 2 + ["[000]"] * 3


def test_an_exec_replaces_the_code(p):
    other = Program("nop; " + CODE.replace("work", "play"), out="other")
    file = foreign.File().start(7, p.path).packets(7, rounds(p, 2) + rounds(other, 3, 900))
    file.map(7, other.path, 801)
    file.name(7, "other", 800)
    file.write()
    found = report()
    assert (found.calls("work"), found.calls("play"), found.gaps) == (2, 3, 0)


@pytest.mark.parametrize("in_samples", [False, True])
def test_overlapping_snapshots_count_once(p, in_samples):
    parts = [rounds(p, 10, 100 * number) for number in range(1, 7)]
    file = foreign.File(snapshots=not in_samples, sample_type=foreign.AUX * in_samples)
    for first, last in [(0, 3), (1, 4), (4, 6)]:
        ring = b"".join(parts[first:last])[5:]  # so that its first PSB is cut
        file.sample(7, p.end, 9, packets=ring) if in_samples else file.packets(7, ring)
    file.start(7, p.path).write()
    found = report()
    assert (found.calls("work"), found["snapshot"]) == (40, True)
    assert found.gaps == found["gaps"]["snapshot"] == 1


def test_snapshots_that_nearly_match_everywhere_are_refused(p):
    file, same = foreign.File(snapshots=True), sync(p.main) * 40_000
    file.packets(7, same + tnt("t") * 64).packets(7, same + tnt("n") * 64).start(7, p.path).write()
    assert "repeat themselves too much" in ptsight("report", status=1).stderr


def test_three_losses_are_three_kinds_of_gap(p):
    file = foreign.File().start(7, p.path)
    file.packets(7, rounds(p, 5) + OVF + rounds(p, 5) + sync(p.main) + tip(1)[:4]).truncate(7)
    file.sideband(2, struct.pack("<QQ", 1, 12), 7, 5)
    file.packets(7, rounds(p, 5)).write()
    found = report()
    assert [found["gaps"][kind] for kind in ("overflow", "truncated", "lost_sideband")] == [1, 1, 1]
    assert (found.gaps, found.edge("main", "work")) == (3, 15)
    assert [info()[key] for key in ("overflows", "truncations", "lost_records")] == [1, 1, 12]
    warnings = ptsight("report").stderr
    assert all(word in warnings for word in ("overflow", "truncated", "lost sideband"))


@pytest.mark.quick
def test_a_missing_file_is_named_and_then_found(p):
    library = Program(function("helper", "nop; last: hlt"), "-Wl,-Ttext=0x900000", out="library")
    file = foreign.File().start(7, p.path)
    file.map(7, "/gone/library", where=foreign.code_segment(library.path))
    file.identify("/gone/library", identity := foreign.build_id(library.path))
    file.packets(7, sync(library.helper) + stop_at(library.last) + rounds(p, 3)).write()
    os.renames("library", "moved/library")
    assert "/gone/library" in (warning := ptsight("report").stderr) and "--symfs" in warning
    assert (report().gaps, report().calls("work")) == (1, 3)
    assert [row["state"] for row in info()["files"]] == ["found", "missing"]

    assert report("--symfs", "moved").gaps == report("--elf", "moved/library").gaps == 0
    cached = Path(".debug/.build-id", identity[:1].hex(), identity[1:].hex())
    os.renames("moved/library", cached / "elf")
    assert report().calls("helper") == 1


def test_another_host_s_file_is_not_taken_for_ours(p):
    file = foreign.File().packets(7, rounds(p, 3))
    file.map(7, p.path, where=(0x401000, 0x5000, 0x1000))
    file.describe(3, "far away")
    file.write()
    assert "is not the file that was recorded" in ptsight("report").stderr
    assert report("--elf", p.path).calls("work") == 3


def write_kcore(folder, kernel, shift):
    code = kernel.path.read_bytes()[0x1000:0x2000]
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack(
        "<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 7, 120, KERNEL_BASE + shift, 0, len(code), len(code), 1)
    folder.mkdir(parents=True)
    (folder / "kcore").write_bytes(header + segment + code)
    (folder / "kallsyms").write_text(
        "".join(f"{at + shift:x} T {name}\n" for at, name in kernel.names.items()))


@pytest.mark.quick
@pytest.mark.parametrize("source", ["vmlinux", "kcore", "folder", "cache"])
def test_kernel_code(source):
    """The kernel has moved, and switches from one thread to another and back."""
    p, shift = Program(function("main", "syscall; end: hlt")), 0x200000
    kernel = Program(KERNEL, f"-Wl,-Ttext={KERNEL_BASE:#x}", out="vmlinux")
    file = foreign.File(per_cpu=True, kernel=True).start(7, p.path).start(8, p.path)
    file.map(foreign.KERNEL, "[kernel.kallsyms]_text", 0,
             (KERNEL_BASE + shift, 0x1000, KERNEL_BASE + shift))
    file.identify("[kernel.kallsyms]", identity := foreign.build_id(kernel.path))
    for tid, time in [(7, 90), (8, 200), (7, 400)]:
        file.switch(0, tid, time)
    enter = tip(kernel.entry + shift)
    file.packets(-1, sync(p.main, tsc(100)) + enter + tsc(210) + tnt("tt") + tip(p.main) + enter
                 + tsc(410) + tnt("tt") + tip(p.end) + stop_at(p.end), cpu=0).write()
    assert "--kcore" in ptsight("report").stderr

    options = {"vmlinux": ["--vmlinux", "vmlinux"], "kcore": ["--kcore", "k"]}.get(source, [])
    write_kcore(Path({"folder": "perf.data.d/kcore_dir",
                      "cache": f".debug/[kernel.kcore]/{identity.hex()}/1"}.get(source, "k")),
                kernel, shift)
    if source == "folder":
        shutil.move("perf.data", "perf.data.d/data")
        options = ["-i", "perf.data.d"]
    assert report(*options).gaps == 0
    inside = ["main", "[kernel]", "entry", "schedule", "__switch_to"]
    assert stacks(*options, "--tid", 7) == [
        (inside[:1], 1), (inside[:3], 2), (inside[:4], 2), (inside, 2)]


def test_a_file_without_flow_says_so(p):
    file = foreign.File(config=0).start(7, p.path)
    file.sample(7, p.main, 5)
    file.write()
    assert "no trace and no branch stacks" in ptsight("report", status=1).stderr
    assert info()["samples"] == 1

    file.add(70, struct.pack("<QQ", 3, 0))
    file.describe(6, "aarch64")
    file.write()
    assert "aarch64" in ptsight("report", status=1).stderr
    foreign.File(config=1).packets(7, sync()).write()
    assert "without branches" in ptsight("report", status=1).stderr
    Path("perf.data").write_bytes(b"2ELIFREP" + bytes(200))
    assert "big-endian" in ptsight("info", status=1).stderr


SPELLINGS = [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")]


@pytest.mark.quick
@pytest.mark.parametrize("spell", SPELLINGS)
def test_simple_pt(spell):
    """The tool writes a new mapping's offset in decimal, and an old one's length."""
    one = Program(CODE, "-Wl,-Ttext=0x40a000", out="my one")
    two = Program(CODE.replace("work", "play"), out="two")
    offset = foreign.code_segment(one.path)[2]
    Path("ptout.sideband").write_text(spell(
        "meta family 6\nmeta model 94\nmeta stepping 3\n"
        f"12.5 70 1a000 {0x40a000 + 2**32:x} {offset} 1000\t{str(one.path).replace(' ', '_')}\n"
        f"0.0 80 2b000 401000 00001000 4096 \t{two.path}\n"))
    Path("ptout.cpuid").write_text(spell("Supports PT\nMax non Turbo Ratio:\t  20\n"))
    Path("ptout.0").write_bytes(rounds(one, 3, 2000, 2**32) + pip(0x2B001) + rounds(two, 4, 6000))
    Path("ptout.3").write_bytes(sync(None, pip(0x1A000)) + rounds(one, 5, 4000, 2**32))

    found = report("-i", "ptout.0", "--sideband", "ptout.sideband")
    assert (found.calls("work"), found.calls("play"), found.gaps) == (3, 4, 0)
    assert found["totals"]["seconds"] == pytest.approx(2e-6)
    assert [thread["pid"] for thread in found["threads"]] == [70, 80]
    for name in ("ptout", "ptout.sideband"):
        assert report("-i", name).calls("work") == 8
    assert [info("-i", "ptout")[key] for key in ("cpu", "streams")] == ["6/94/3", 2]

    Path("ptout.sideband").write_text("meta family 6\nnonsense\n")
    assert "ptout.sideband:2" in ptsight("report", "-i", "ptout", status=1).stderr


def bundle(p, **more):
    uuid = foreign.build_id(p.path).hex().upper()
    module = {"systemPath": "/gone", "file": "../program", "loadAddress": "0x7000400000",
              "uuid": f"{uuid[:8]}-{uuid[8:]}"}
    threads = [{"tid": 7, "iptTrace": "0.pt"}, {"tid": 8, "iptTrace": "1.pt"}, {"tid": 9}]
    Path("saved").mkdir(exist_ok=True)
    for number in range(2):
        Path(f"saved/{number}.pt").write_bytes(rounds(p, 2 + number, 5000, 0x7000000000))
    return json.dumps({"type": "intel-pt", "processes": [
        {"pid": 7, "threads": threads, "modules": [module]}], "cpuInfo": {
            "vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4}, **more}, indent=1)


@pytest.mark.quick
@pytest.mark.parametrize("spell", SPELLINGS)
def test_lldb_bundle(p, spell):
    Path("saved/trace.json").write_text(spell(bundle(p)))
    for name in ("saved", "saved/trace.json"):
        found = report("-i", name)
        assert {t["tid"]: t["instructions"] for t in found["threads"]} == {7: 10, 8: 15}
    assert info("-i", "saved")["kind"] == "LLDB bundle"


def test_lldb_bundle_per_cpu(p):
    cpus = [{"id": 40 + n, "iptTrace": f"{n}.pt", "contextSwitchTrace": f"{n}.sw"} for n in (0, 1)]
    clock = {"timeMult": 2, "timeShift": 1, "timeZero": 2**64 - 1000}
    Path("saved/trace.json").write_text(bundle(p, cpus=cpus, tscPerfZeroConversion=clock))
    for number, turns in enumerate([[(8, 3000), (9, 3990), (7, 4500)], [(7, 3995)]]):
        Path(f"saved/{number}.sw").write_bytes(bytes(8) + b"".join(
            foreign.record(15, struct.pack("<IIIIQ", 0, 0, 7, tid, time)) for tid, time in turns))
    found = report("-i", "saved")
    assert {t["tid"]: t["instructions"] for t in found["threads"]} == {9: 10, 7: 15}


def test_a_ring_that_has_wrapped_is_not_damaged(p):
    Path("saved/trace.json").write_text(bundle(p))
    assert [each["kind"] for each in report("-i", "saved")["partial"]] == ["attached"]
    Path("saved/0.pt").write_bytes(tip(p.main)[2:] + b"\x02\x02" + Path("saved/0.pt").read_bytes())
    found = report("-i", "saved")
    assert (found.calls("work"), found.gaps) == (5, 0)
    assert [each["kind"] for each in found["partial"]] == ["attached", "snapshot"]

    Path("saved/trace.json").write_text(bundle(p).replace("0x7000400000", "0x400000"))
    Path("saved/0.pt").write_bytes(b"\x02\x02" + Path("saved/0.pt").read_bytes())
    said = ptsight("report", "-i", "saved").stderr
    assert "2 gaps, so counts are lower bounds: code is missing" in said and "damaged" not in said


@pytest.mark.parametrize("wrong, message", [
    (('"type"', '"kind"'), '"type"'), (('"pid": 7', '"pid": "seven"'), '"pid"'),
    (("iptTrace", "trace"), "names no packets"),
    (("1.pt", "2.pt"), "saved/2.pt"), (('"tid": 9', '"tid" 9'), "not valid JSON")])
def test_a_wrong_bundle_names_its_fault(p, wrong, message):
    Path("saved/trace.json").write_text(bundle(p).replace(*wrong))
    assert message in ptsight("report", "-i", "saved", status=1).stderr


def test_no_damage_crashes_the_readers(p):
    file = foreign.File(per_cpu=True, snapshots=True, address_filter="filter 0x1000/0x20@/a")
    file.start(7, p.path).identify(p.path, foreign.build_id(p.path))
    file.switch(0, 7, 50)
    file.packets(7, rounds(p, 9) + fup(p.main) + pgd(), 0, 0).packets(7, rounds(p, 9), 1, 1)
    samples = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    samples.sample(7, p.end, 9, [(p.middle + 1, p.again, 2), (p.main, p.work, 1)])
    wholes = [Path(each.write(pipe=pipe)).read_bytes() for each in (file, samples)
              for pipe in (False, True)]
    chance = random.Random(2)
    for _ in range(150):
        damaged = bytearray(chance.choice(wholes))
        for _ in range(chance.randrange(1, 5)):
            damaged[chance.randrange(8, len(damaged))] = chance.choice([0, 1, 0x80, 0xFF])
        Path("perf.data").write_bytes(damaged)
        command = chance.choice([["report", "--branch-history"], ["script"], ["dump"], ["info"]])
        done = ptsight(*command, status=None, timeout=30)
        assert done.returncode == 0 or done.stderr.startswith("ptsight: ")


def test_real_recordings():
    if not CORPUS.is_dir():
        pytest.skip("there are no real recordings; PTSIGHT_CORPUS names their folder")
    run(CORPUS / "check", PTSIGHT)
    found = ptsight("script", "--itrace=w", "-i", CORPUS / "memgaze/ubench-500k_O3.data")
    assert found.stdout.count("ptwrite:") == 85859
