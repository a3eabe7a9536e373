"""The fuzz targets on their seeds, and what fuzzing has found."""

import json
import os
import struct
from pathlib import Path

import pytest

import foreign
import perfdata
import seeds
import test_readers
from harness import BUILD, TESTS, ptsight, report, run
from packets import PAD, Program, stop_at, sync, tip, tnt
from test_pack import zstd
from test_readers import bundle, rounds

p = test_readers.p


def replay(target, *paths, **options):
    return run(BUILD / "tests/fuzz/fuzz", *paths, env={**os.environ, "PTSIGHT_FUZZ": target},
               **options)


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_every_seed_passes(target):
    paths = seeds.write(target, Path("seeds"))
    assert replay(target, *paths).stderr.split() == [str(path) for path in paths]


def test_no_input_reaches_beyond_the_scratch_folder(monkeypatch):
    outside = Path("outside").resolve()
    outside.mkdir()
    Path("inside").mkdir()
    monkeypatch.chdir("inside")
    seeds.write("remote", Path("seeds"))
    Path("input").write_text(
        f"\0qRcmd,`start all`\nc\nqRcmd,`save {outside}/one`\nqRcmd,`save ../outside/two`")
    replay("remote", "input")
    assert not list(outside.iterdir())
    assert report("-i", "one")["totals"] == report("-i", "two")["totals"]
    assert report("-i", "one")["totals"]["instructions"] > 400


@pytest.mark.quick
def test_a_gap_before_a_thread_s_first_packets():
    """Neither the time nor the code of the gap may be another thread's, or nobody's."""
    whole = (TESTS / "stored/format-1.data").read_bytes()
    firsts = {}
    for record in perfdata.records(whole):
        if record.packets:
            firsts.setdefault(struct.unpack_from("<I", record.body, 36)[0], record.offset)
    assert len(firsts) == 2
    for tid, offset in firsts.items():
        damaged = bytearray(whole)
        struct.pack_into("<Q", damaged, offset + 16, 4096)
        Path("ptsight.data").write_bytes(damaged)
        first = next(line for line in ptsight("script", "--itrace=be").stdout.splitlines()
                     if str(tid) in line)
        assert "Lost trace data" in first


@pytest.mark.parametrize("deferred, gaps", [(128, 0), (129, 1)])
@pytest.mark.parametrize("start", [200, 4070])
def test_a_tip_that_is_deferred_too_far(deferred, gaps, start):
    """Whichever walk meets it, and whether or not a window ends before the TIP."""
    p = Program("a: jmp *%rax; b: jz b; c: jmp a")
    warm = sync(p.a) + (tip(p.b) + tnt("n")) * 12
    outcomes = "t" * (deferred - 1) + "n"
    late = b"".join(tnt(outcomes[at:at + 6]) for at in range(0, deferred, 6)) + tip(p.b)
    for copies, options in (1, []), (30, []), (30, ["--decoder", "eager"]), (1, ["-j", 2]):
        last = (warm + late + stop_at(p.b if gaps else p.a)).rjust(start + len(late), PAD)
        Path("raw").write_bytes((warm + stop_at(p.a)).ljust(4096, PAD) * (copies - 1) + last)
        found = report("-i", "raw", "--elf", p.path, "--range-size", 256, "-j", 1, *options)
        assert found.gaps == found["gaps"]["mismatch"] == gaps
        assert found["totals"]["instructions"] == 36 * copies + (0 if gaps else deferred + 2)
    script = ptsight("script", "--itrace=be", "-i", "raw", "--elf", p.path).stdout
    assert script.count("Trace doesn't match") == gaps


@pytest.mark.quick
def test_a_trace_that_spans_all_of_time(p):
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    for time in 5, 2**64 - 2:
        file.sample(7, p.end, time, [(p.middle + 1, p.again, 2), (p.main, p.work, 1)])
    file.write()
    assert "Time: 18446744074 s" in ptsight("report").stdout


@pytest.mark.parametrize("kind", ["device", "pipe"])
def test_a_bundle_that_names_what_never_ends(p, kind):
    cpus = [{"id": 0, "iptTrace": "0.pt", "contextSwitchTrace": "switches"}]
    clock = {"timeMult": 1, "timeShift": 0, "timeZero": 0}
    Path("saved/trace.json").write_text(bundle(p, cpus=cpus, tscPerfZeroConversion=clock))
    os.mkfifo("saved/switches") if kind == "pipe" else os.symlink("/dev/zero", "saved/switches")
    assert "saved/switches is not a regular file" in ptsight("info", "-i", "saved", status=1).stderr


def test_a_bundle_with_many_modules(p):
    """Each that is missing reaches up to the next, so none hides the program."""
    saved = json.loads(bundle(p))
    saved["processes"][0]["modules"] += [
        {"systemPath": f"/gone/{number}", "loadAddress": 0x7000400000 - 4096 * number}
        for number in range(1, 30001)]
    Path("saved/trace.json").write_text(json.dumps(saved))
    assert report("-i", "saved")["totals"]["instructions"] == 25


@pytest.mark.quick
def test_only_underscores_are_wild_in_a_sideband(p):
    p.path.rename("my [one]")
    Path("ptout.0").write_bytes(rounds(p, 3))
    for path, calls in ("my_[one]", 3), ("*_*", 0):
        Path("ptout.sideband").write_text(f"0.0 80 2b000 401000 1000 4096\t{path}\n")
        assert report("-i", "ptout").calls("work") == calls


def test_events_that_all_claim_the_whole_file_for_their_ids(p):
    file = foreign.File().start(7, p.path).packets(7, rounds(p, 3))
    whole = bytearray(Path(file.write()).read_bytes())
    attrs = (file.attr + struct.pack("<QQ", 0, 144 * 20000)) * 20000
    struct.pack_into("<QQ", whole, 24, len(whole), len(attrs))
    Path("perf.data").write_bytes(whole + attrs)
    assert "damaged before its first record" in ptsight("info", status=1).stderr


def test_compressed_records_cannot_expand_without_bound(p):
    file = foreign.File().start(7, p.path).packets(7, rounds(p, 3))
    file.add(81, zstd(foreign.record(200, bytes(65000)) * 1000))
    file.write()
    assert report().calls("work") == 3
    file.records.append(file.records[-1] * 3)
    file.write()
    assert "more than 1000 times its size" in ptsight("report", status=1).stderr


@pytest.mark.parametrize("name, limit, command", [
    ("trace.json", 256, ["report", "-i"]), ("ptout.sideband", 1024, ["report", "-i"]),
    ("profile.json", 1024, ["merge"])])
def test_a_text_beyond_its_limit_is_not_even_read(name, limit, command):
    Path(name).write_text("{")
    os.truncate(name, (limit << 20) + 1)
    assert f"{name} is larger than {limit} MiB" in ptsight(*command, name, status=1).stderr


def test_a_bundle_that_is_nested_too_deeply():
    Path("deep.json").write_text('{"a":' * 2049 + "0" + "}" * 2049)
    assert "depth" in ptsight("report", "-i", "deep.json", status=1).stderr
