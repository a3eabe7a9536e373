"""Without a build ID, the packets decide whether a file is the one that ran."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import perfdata
from guests import RECORD
from harness import PTSIGHT, Report, build, in_shards, ptsight, report

REFUTED = "is not the file that was recorded"


def rows(found, module):
    return {row["name"]: (row["calls"], row["self_instructions"]) for row in found["symbols"]
            if row["module"] == module and row["self_instructions"]}


@pytest.fixture
def dump():
    """Turns a run of ./app into a dump of simple-pt's, and returns its true profile."""
    shutil.copy(build("tangle.c", "-O1", "-no-pie"), "app")
    ptsight(*RECORD, "./app", 1, 300, 0)
    images = perfdata.extract("ptsight.data", "ptout.0")
    Path("ptout.sideband").write_text("".join(
        f"0.0 7 1000 {each.address:x} {each.offset:08x} {each.size}\t{each.path}\n"
        for each in images))
    found = report("-i", "ptout")
    assert rows(found, "app") and rows(found, "app") == rows(report(), "app")
    found.images = images
    return found


def rebuild(*flags):
    shutil.copy(build("tangle.c", "-no-pie", *flags), "app")


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O1 -falign-functions=64",
                                   "-O1 -fstack-protector-strong"])
def test_another_build_gets_no_counts(dump, flags):
    rebuild(*flags.split())
    done = ptsight("report", "--json", "-i", "ptout")
    found = Report(json.loads(done.stdout))
    assert not rows(found, "app") and not found["whole"]
    assert done.stderr.count(REFUTED) == 1 and f"app {REFUTED}" in done.stderr
    assert rows(found, "ld-linux-x86-64.so.2").keys() >= {"_dl_start"}


def test_every_reader_refutes_it(dump):
    rebuild("-O0")
    assert "(" + str(Path("app").resolve()) not in ptsight(
        "script", "-i", "ptout", "--itrace=i1i", "-F", "ip,dso").stdout
    ptsight("pack", "-i", "ptout", "-o", "pack")
    for found in (report("-i", "pack"), report("-i", "ptout", "-j", 2, "--range-size", 2048),
                  json.loads(in_shards(2, "--json", "-i", "ptout").stdout),
                  json.loads(ptsight("top", "--json", "-i", "ptout").stdout.splitlines()[-1])):
        assert found["symbols"] and not rows(found, "app")


@pytest.mark.quick
def test_raw_packets_with_the_wrong_file(dump):
    rebuild("-O0")
    named = perfdata.ptsight_arguments(dump.images)
    Path("ptout.0").rename("raw")
    assert not rows(report("-i", "raw", *named), "app")
    piped = subprocess.run([PTSIGHT, "report", "-i", "-", *named], capture_output=True,
                           input=Path("raw").read_bytes())
    assert piped.returncode == 1 and not piped.stdout and REFUTED.encode() in piped.stderr


def test_damaged_packets_are_seldom_held_against_the_right_files(dump):
    """A flipped address can look like another build; the trace differs a little with each run."""
    whole, chance, refuted = Path("ptout.0").read_bytes(), random.Random(1), 0
    for _ in range(30):
        packets = bytearray(whole)
        packets[chance.randrange(len(packets))] ^= 1 << chance.randrange(8)
        Path("ptout.0").write_bytes(packets)
        refuted += REFUTED in ptsight("report", "-i", "ptout").stderr
    assert refuted <= 3


@pytest.mark.parametrize("is_there", [False, True])
def test_the_right_file_is_found_or_named(dump, is_there):
    Path("saved").mkdir()
    for name in "ptout.0", "ptout.sideband":
        Path(name).rename(Path("saved", name))
    Path("app").rename("kept")
    if is_there:
        rebuild("-O0")
    assert rows(report("-i", "saved/ptout", "--elf", "kept:0x400000"), "kept") == rows(dump, "app")
    Path("kept").rename("saved/app")
    assert rows(report("-i", "saved/ptout"), "app") == rows(dump, "app")


def test_a_library_is_named_with_its_base(dump):
    libc, = (each for each in dump.images if each.path.endswith("/libc.so.6"))
    shutil.copy(libc.path, "copy")
    found = report("-i", "ptout", "--elf", f"copy:{libc.address - libc.offset:#x}")
    assert rows(found, "copy") == rows(dump, "libc.so.6") and not rows(found, "libc.so.6")


def test_a_mapping_of_another_size_refutes_a_file_at_once(dump):
    Path("ptout.sideband").write_text("".join(
        f"0.1 7 1000 {each.address:x} {each.offset} "
        f"{each.size + 4096 * each.path.endswith('/libc.so.6'):x}\t{each.path}\n"
        for each in dump.images))
    done = ptsight("report", "--json", "-i", "ptout")
    assert done.stderr.count(REFUTED) == 1 and "its size differs" in done.stderr
    assert not rows(json.loads(done.stdout), "libc.so.6")


def test_a_cold_part_does_not_refute_its_file():
    """It lies before its function, and all between them is still where it should be."""
    Path("cold.c").write_text("".join(
        f"__attribute__((noipa)) int f{n}(int x) {{ return x ? x + {n} : 1; }}\n" for n in range(9)
    ) + """__attribute__((cold, noipa)) int rare(int x) { return x + 1; }
        __attribute__((noipa)) int last(int x) { return x ? rare(x) * rare(x + 1) : 0; }
        int main(int n) { return !(last(n) """ + "".join(f"+ f{n}(n)" for n in range(9)) + "); }")
    program = build(Path("cold.c").resolve(), "-O2", "-fno-toplevel-reorder", "-no-pie")
    assert b"last.cold" in program.read_bytes()
    ptsight(*RECORD, program)
    images = [each for each in perfdata.extract("ptsight.data", "raw") if "/ld-" not in each.path]
    done = ptsight("report", "-i", "raw", *perfdata.ptsight_arguments(images), "--limit", 0)
    assert REFUTED not in done.stderr and "gaps" in done.stderr and " f8 " in done.stdout
