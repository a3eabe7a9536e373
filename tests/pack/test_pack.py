"""pack: the same results without the files, and nothing beyond the pack."""

import ctypes
import io
import json
import os
import random
import resource
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import foreign
import test_readers
from harness import PTSIGHT, TESTS, build, build_text, in_shards, limited, ptsight, report, run
from packets import Program, function, stop_at, sync, tip, tnt, tsc
from test_readers import CODE, KERNEL, KERNEL_BASE, bundle, info, rounds, write_kcore

STORED = TESTS / "stored/format-1.pack"
p = test_readers.p


def zstd(data, *options):
    return subprocess.run(["zstd", "-c", *options], input=data, capture_output=True,
                          check=True).stdout


def members(path):
    with tarfile.open(fileobj=io.BytesIO(zstd(Path(path).read_bytes(), "-d"))) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def archive_of(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


@contextmanager
def edited(path):
    """Yield the manifest and the members, and write them to edited.pack."""
    files = members(path)
    manifest = json.loads(files.pop("manifest.json"))
    yield manifest, files
    files["manifest.json"] = json.dumps(manifest).encode()
    Path("edited.pack").write_bytes(zstd(archive_of(files)))


def through_pipe(path, *command):
    return run("sh", "-c", 'f=$1; shift; cat "$f" | "$@" -i -', "sh", path, PTSIGHT, *command)


def assert_travels(*options, commands=(["report", "--json", "--tree"], ["script"], ["dump"])):
    """Pack the input, remove everything else, and return the report."""
    before = [ptsight(*command, *options).stdout for command in commands]
    ptsight("pack", *options, "-o", "run.pack")
    for path in Path().iterdir():
        if path.name != "run.pack":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert [ptsight(*command, "-i", "run.pack").stdout for command in commands] == before
    ptsight("pack", "-i", "run.pack", "-o", "again.pack")
    assert Path("again.pack").read_bytes() == Path("run.pack").read_bytes()
    return report("-i", "run.pack")


def record_application():
    """A stripped program and its library, whose debug files share a supplement."""
    Path("app").mkdir()
    shutil.copy(TESTS / "programs/shapes.c", "app")
    source = Path("app/shapes.c").resolve()
    library = build(source, "-shared", "-fPIC", "-Dmain=enter", out="app/libshapes.so")
    build(source, out="app/twin")
    Path("app/main.c").write_text("int enter(int, char **);\n"
                                  "int main(int argc, char **argv) { return enter(argc, argv); }")
    program = build(Path("app/main.c").resolve(), library, out="app/pro%41 \udcffgram")
    run("dwz", "-m", Path("app/shared.debug").resolve(), library, "app/twin")
    for path in library, program:
        run("objcopy", "--only-keep-debug", path, f"{path}.debug")
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={path}.debug", path)
    ptsight("record", "-o", "app/trace", program)


def test_every_command_gives_the_same_once_the_files_are_gone():
    record_application()
    commands = [["report", "--json", "--tree", "--inline", "--watch", "never_called", "--watch",
                 "shapes.c:15"], ["annotate", "leaf"], ["script", "--calls", "--last", "30"],
                ["dump", "--stats"], ["top", "--json"],
                ["export", "--format", "lcov", "-o", "/dev/stdout"],
                ["export", "--format", "callgrind", "-o", "/dev/stdout"],
                ["report", "-j", 2, "--range-size", 1024]]
    before = [ptsight(*command, "-i", "app/trace").stdout for command in commands]
    assert "(inlined twice)  return sink + value * 2;" in before[1]
    described = info("-i", "app/trace")
    said = ptsight("pack", "-i", "app/trace", "-o", "run.pack", "--sources").stderr
    assert "wrote run.pack" in said and said.count("\n") == 1
    ptsight("pack", "-i", "app/trace", "-o", "bare.pack")
    assert "sink + value" not in ptsight("annotate", "leaf", "-i", "bare.pack").stdout
    page = ptsight("export", "--format", "html", "-o", "/dev/stdout", "-i", "bare.pack").stdout
    assert "with --sources" in page and "it with --symfs" not in page
    shutil.rmtree("app")

    for command, expected in zip(commands, before):
        done = ptsight(*command, "-i", "run.pack")
        assert done.stdout == expected and (command[0] == "export" or not done.stderr)
    for number in 0, 2:
        assert through_pipe("run.pack", *commands[number]).stdout == before[number]
    assert in_shards(2, "-i", "run.pack").stdout == before[-1]
    assert info("-i", "run.pack") == {**described, "file": "run.pack", "pack_format": 1}
    assert "only its own files" in ptsight("report", "-i", "run.pack", "--symfs", ".").stderr
    assert sorted(os.listdir()) == ["bare.pack", "run.pack", "shard.1", "shard.2"]


def test_sources_are_found_in_the_folder_of_their_compilation():
    """Both units, and the current folder, have a src/part.c."""
    texts = {"one": "int one(void) { return 1; }", "two": "int two(void) { return 2; }",
             ".": "neither"}
    for folder, text in texts.items():
        Path(folder, "src").mkdir(parents=True)
        Path(folder, "src/part.c").write_text(text)
    for folder in "one", "two":
        run("cc", "-g", "-c", "src/part.c", cwd=folder)
    ptsight("record", build_text("int one(), two(); int main() { return one() + two() - 3; }",
                                 "one/part.o", "two/part.o"))
    ptsight("pack", "--sources", "-o", "run.pack")
    for trace in "ptsight.data", "run.pack":
        page = ptsight("export", "--format", "html", "-o", "/dev/stdout", "-i", trace).stdout
        for name in "one", "two":
            assert texts[name] in ptsight("annotate", name, "-i", trace).stdout
            assert texts[name] in page

    shutil.move("one", "moved")
    assert texts["one"] in ptsight("annotate", "one", "--symfs", "moved").stdout
    assert texts["one"] in ptsight("annotate", "one", "-i", "../ptsight.data", cwd="moved").stdout


@contextmanager
def nothing_opened_in(folder):
    libc, opened = ctypes.CDLL(None), 0x20
    fd = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(fd, folder.encode(), opened) > 0
    yield
    with pytest.raises(BlockingIOError):
        print(os.read(fd, 4096))
    os.close(fd)


def test_what_a_pack_lacks_is_not_taken_from_this_machine():
    record_application()
    ptsight("pack", "-i", "app/trace", "-o", "run.pack", "--sources")
    for role, lacked, command in [
            ("source", "sink + value", ["annotate", "leaf"]),
            ("supplement", "inlined twice", ["annotate", "leaf"]),
            ("debug", "shapes.c", ["annotate", "leaf"]), ("code", "leaf", ["report"])]:
        assert lacked in ptsight(*command, "-i", "run.pack").stdout
        with edited("run.pack") as (manifest, _):
            manifest["files"] = [file for file in manifest["files"] if file["role"] != role]
        with nothing_opened_in("app"):
            done = ptsight(*command, "-i", "edited.pack", "--symfs", "/")
        assert lacked not in done.stdout
    assert "is not in the pack edited.pack" in done.stderr and "lower bounds" in done.stderr

    with edited("run.pack") as (manifest, _):
        manifest["files"] = [file for file in manifest["files"] if file["role"] != "input"]
    with nothing_opened_in("app"):
        assert "app/trace is not in the pack" in ptsight("info", "-i", "edited.pack",
                                                         status=1).stderr


def test_members_are_never_extracted():
    Path("temporary").mkdir()
    with edited(STORED) as (manifest, files):
        for number, file in enumerate(manifest["files"]):
            name = f"../escaped{number}" if number % 2 else f"{Path.cwd()}/e{number}"[-100:]
            files[name] = files.pop(file["member"])
            file["member"] = name
    found = report("-i", "edited.pack", env={"TMPDIR": "temporary"})
    assert found.calls("add") == 100
    assert (sorted(os.listdir()), os.listdir("temporary")) == (["edited.pack", "temporary"], [])
    assert "TMPDIR" in ptsight("report", "-i", STORED, env={"TMPDIR": "gone"}, status=1).stderr


@pytest.mark.quick
@pytest.mark.parametrize("pipe, compressed", [(False, 0), (True, 83)])
def test_perf_data(p, pipe, compressed):
    file = foreign.File().start(7, p.path).packets(7, rounds(p, 30))
    if compressed:
        file.compress(compressed)
    file.write(pipe=pipe)
    through_pipe("perf.data", "pack", "-o", "piped.pack")
    assert report("-i", "piped.pack") == report()
    assert assert_travels().calls("work") == 30


def test_samples(p):
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    file.sample(7, p.end, 9, [(p.middle + 1, p.again, 2), (p.main, p.work, 1)])
    file.write()
    assert assert_travels(commands=[["report", "--branches", "--json"]]).calls("work") == 1
    p = Program(CODE)
    file = foreign.File(sample_type=foreign.AUX).start(7, p.path)
    file.sample(7, p.end, 9, packets=rounds(p, 10))
    file.write()
    assert assert_travels().calls("work") == 10


@pytest.mark.quick
def test_raw_pt_keeps_its_options(p):
    Path("code").write_bytes(b"junk\x90\x90\xf4")
    Path("raw").write_bytes(rounds(p, 4, shift=2**32) + sync(0x9000) + stop_at(0x9002))
    found = assert_travels("-i", "raw", "--elf", f"program:{0x400000 + 2**32}", "--image",
                           "code:0x9000:4:3", "--cpu", "6/61/4", "--recorded-filter",
                           "filter 0x0/0x200000000")
    assert (found.calls("work"), found["totals"]["instructions"], found.gaps) == (4, 22, 0)
    assert [info("-i", "run.pack")[key] for key in ("kind", "cpu", "filter")] == [
        "raw Intel PT", "6/61/4", "filter 0x0/0x200000000"]
    assert info("-i", "run.pack", "--cpu", "6/85/4")["cpu"] == "6/85/4"


@pytest.mark.parametrize("options, calls", [(["-i", "ptout"], 8), (["-i", "ptout.3"], 5)])
def test_simple_pt(options, calls):
    p = Program(CODE)
    Path("ptout.sideband").write_text("0.0 80 2b000 0 0 0\t./names:./the_code\n")
    run("objcopy", "--only-keep-debug", p.path, "names")
    run("strip", p.path, "-o", "the code")
    Path("ptout.cpuid").write_text("Max non Turbo Ratio: 20\n")
    Path("ptout.0").write_bytes(rounds(p, 3, 2000))
    Path("ptout.3").write_bytes(rounds(p, 5, 4000))
    assert assert_travels(*options).calls("work") == calls


@pytest.mark.quick
def test_lldb_bundle(p):
    cpus = [{"id": n, "iptTrace": f"{n}.pt", "contextSwitchTrace": f"{n}.sw"} for n in (0, 1)]
    clock = {"timeMult": 1, "timeShift": 0, "timeZero": 0}
    Path("saved/trace.json").write_text(bundle(p, cpus=cpus, tscPerfZeroConversion=clock))
    for number in 0, 1:
        Path(f"saved/{number}.sw").write_bytes(foreign.record(
            15, bytes(8) + bytes([7, 0, 0, 0, 8 + number, 0, 0, 0, 9]) + bytes(7)))
    found = assert_travels("-i", "saved")
    assert {t["tid"]: t["instructions"] for t in found["threads"]} == {8: 10, 9: 15}


@pytest.mark.parametrize("source", ["vmlinux", "kcore", "cache", "names"])
def test_the_kernel(source):
    p, shift = Program(function("main", "syscall; end: hlt")), 0x200000
    kernel = Program(KERNEL, f"-Wl,-Ttext={KERNEL_BASE:#x}", out="vmlinux")
    file = foreign.File(kernel=True).start(7, p.path)
    file.map(foreign.KERNEL, "[kernel.kallsyms]_text", 0,
             (KERNEL_BASE + shift, 0x1000, KERNEL_BASE + shift))
    file.identify("[kernel.kallsyms]", identity := foreign.build_id(kernel.path))
    file.packets(7, sync(p.main, tsc(100)) + tip(kernel.entry + shift) + tnt("tt") + tip(p.end)
                 + stop_at(p.end)).write()
    folder = Path({"cache": f".debug/[kernel.kcore]/{identity.hex()}/1",
                   "names": f".debug/.build-id/{identity[:1].hex()}/{identity[1:].hex()}"
                   }.get(source, "k"))
    write_kcore(folder, kernel, shift)
    options = {"vmlinux": ["--vmlinux", "vmlinux"], "kcore": ["--kcore", "k"]}.get(source, [])
    found = assert_travels(*options)
    assert (found.calls("schedule"), found.gaps) == ((0, 1) if source == "names" else (1, 0))
    assert source != "names" or "entry" in ptsight("script", "-i", "run.pack").stdout


def test_a_perf_map():
    program = build(TESTS / "cases/generated_code.c")
    ptsight("record", program)
    row, = (row for row in report()["symbols"] if row["module"] == "[jit]")
    Path("tmp").mkdir()
    Path(f"tmp/perf-{report()['threads'][0]['pid']}.map").write_text(f"{row['address']} 40 made\n")
    assert assert_travels("--symfs", ".", commands=[["report", "--json"]]).calls("made") == 30


def test_tracepoints():
    stored = TESTS / "stored/format-1-events.data"
    ptsight("pack", "-i", stored, "-o", "events.pack")
    assert ptsight("events", "-i", "events.pack").stdout == ptsight("events", "-i", stored).stdout
    ptsight("record", build("traced.c", f"-I{TESTS.parent / 'include'}"))
    expected = ptsight("events", "--stack").stdout
    ptsight("export", "--format", "ctf", "-o", "before")
    ptsight("pack", "-o", "run.pack")
    os.remove("traced")
    assert through_pipe("run.pack", "events", "--stack").stdout == expected
    ptsight("export", "--format", "ctf", "-o", "after", "-i", "run.pack")
    assert Path("after/events").read_bytes() == Path("before/events").read_bytes()


def test_missing_and_rebuilt_files_are_told_when_packing():
    ptsight("record", build("shapes.c"))
    ptsight("pack", "-o", "run.pack")
    whole = Path("run.pack").read_bytes()
    build("shapes.c", "-O0")
    assert "rebuilt" in ptsight("pack", "-o", "run.pack", status=1).stderr
    assert Path("run.pack").read_bytes() == whole
    assert "lower bounds" in ptsight("pack", "-o", "run.pack", "--force").stderr
    assert "shapes is not in the pack" in ptsight("report", "-i", "run.pack").stderr


def test_a_failure_leaves_the_old_file():
    shutil.copy(TESTS / "stored/format-1.data", "ptsight.data")
    Path("notes").write_bytes(zstd(archive_of({"precious": b""})))
    assert "is an input" in ptsight("pack", "-o", "ptsight.data", status=1).stderr
    assert "is not a pack" in ptsight("pack", "-o", "notes", status=1).stderr
    ptsight("pack", status=2)
    shutil.copy(STORED, "run.pack")
    assert "cannot write run.pack" in ptsight(
        "pack", "-o", "run.pack", status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 100)).stderr
    assert "not a pack" in ptsight("pack", "-i", "notes", "-o", "run.pack", status=1).stderr
    assert Path("run.pack").read_bytes() == STORED.read_bytes()
    assert sorted(os.listdir()) == ["notes", "ptsight.data", "run.pack"]
    piped = run("sh", "-c", '"$0" pack -o - | "$0" report -i -', PTSIGHT)
    assert piped.stdout == ptsight("report").stdout


@pytest.mark.quick
def test_a_pack_of_format_1_still_opens():
    """It is of programs/packed.c."""
    found = report("-i", STORED)
    assert [(row["name"], row["calls"], row["self_instructions"]) for row in found["symbols"]] == [
        ("_start", 1, 505), ("add", 100, 400)]
    assert "packed.c:8  sum += value;" in ptsight("annotate", "add", "-i", STORED).stdout


def test_a_newer_pack_is_refused_and_additions_are_skipped():
    with edited(STORED) as (manifest, files):
        files["later"] = b"?"
        manifest["files"].append({"role": "later", "member": "later"})
        manifest["later"] = 1
    assert report("-i", "edited.pack") == report("-i", STORED)
    Path("newer").write_bytes(zstd(archive_of({"ptsight-pack": b"2\n"})[:1024] + b"anything"))
    message = ptsight("report", "-i", "newer", status=1).stderr
    assert "version 2" in message and "upgrade" in message
    Path("other.zst").write_bytes(zstd((TESTS / "stored/format-1.data").read_bytes()))
    assert "is not a pack" in ptsight("report", "-i", "other.zst", status=1).stderr


def test_cuts_and_damage_are_noticed():
    whole, chance = STORED.read_bytes(), random.Random(1)
    archive, expected = zstd(whole, "-d"), ptsight("report", "-i", STORED).stdout
    cuts = [whole[:size] for size in [4, len(whole) - 1, *chance.sample(range(4, len(whole)), 10)]]
    cuts += [zstd(archive[:size]) for size in (1024, 2000, archive.index(b"manifest.json") + 600)]
    for cut in cuts:
        Path("cut").write_bytes(cut)
        assert "cut short" in ptsight("report", "-i", "cut", status=1).stderr
    for at in chance.sample(range(4, len(whole)), 30):
        Path("bad").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1:])
        done = ptsight("report", "-i", "bad", status=None)
        assert done.stdout == expected or (done.returncode == 1 and "damaged" in done.stderr)


@pytest.mark.parametrize("key, value", [
    ("files", 1), ("maps", [{"path": "a", "start": "0x2", "size": "0xffffffffffffffff",
                             "offset": "0x0"}]),
    ("trace", "%zz"), ("trace", "%00"), ("trace", 7), ("cpu", "six"),
    ("files", [{"role": "code", "member": "gone"}]),
    ("files", [{"role": "code", "member": "ptsight-pack"}] * 2)])
def test_a_wrong_manifest_is_refused(key, value):
    with edited(STORED) as (manifest, _):
        manifest[key] = value
    assert "in its manifest is wrong" in ptsight("info", "-i", "edited.pack", status=1).stderr


def test_a_manifest_cannot_fill_memory():
    with edited(STORED) as (manifest, _):
        manifest["later"] = [[]] * 10**6
    assert "too many values" in ptsight("info", "-i", "edited.pack", status=1).stderr


@pytest.mark.large
def test_expansion_is_bounded_but_any_trace_fits(p):
    Path("bomb").write_bytes(zstd(archive_of({"ptsight-pack": b"1\n"})) + zstd(bytes(2**24)) * 4096)
    assert "more than 1000 times" in ptsight(
        "report", "-i", "bomb", status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 2**27)).stderr
    Path("raw").write_bytes(rounds(p, 3))
    os.truncate("raw", 2**27)  # with PAD packets
    ptsight("pack", "-i", "raw", "--elf", "program", "-o", "run.pack")
    assert report("-i", "run.pack").calls("work") == 3
