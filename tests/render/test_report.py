"""report: its forms, watches, filters, names and raw input."""

import re
import shutil
from pathlib import Path

import pytest

import perfdata
from harness import TESTS, assert_runs_as_untraced, build, build_text, ptsight, report, run, stacks


@pytest.fixture
def shapes():
    program = build("shapes.c", "-no-pie", "-fno-pie")
    ptsight("record", program)
    return program


def address_of(program, name):
    return int(re.search(rf"(\w+) . {name}$", run("nm", program).stdout, re.M)[1], 16)


def line_of(mark):
    lines = (TESTS / "programs/shapes.c").read_text().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if f"watch: {mark}" in line)


@pytest.mark.quick
def test_json_keeps_the_contract(shapes):
    found = report()
    assert (found["format"], found["backend"], found["time_source"]) == (1, "soft", "instrumented")
    totals = found["totals"]
    assert (totals["cycles"], totals["threads"], totals["gaps"]) == (None, 1, 0)
    assert totals["calls"] == sum(row["calls"] for row in found["symbols"])
    packets = sum(len(r.packets) for r in perfdata.records(Path("ptsight.data").read_bytes()))
    assert totals["trace_bytes"] == packets

    leaf, left = found.symbol("leaf"), found.symbol("left")
    assert (leaf["module"], leaf["calls"]) == ("shapes", 5000)
    assert leaf["calls_per_second"] == pytest.approx(5000 / totals["seconds"], rel=0.01)
    assert leaf["overhead"] == pytest.approx(
        100 * leaf["self_instructions"] / totals["instructions"]
    )
    assert (
        left["total_instructions"] - left["self_instructions"] == leaf["self_instructions"] * 3 // 5
    )
    assert (found.edge("left", "leaf"), found.edge("right", "leaf")) == (3000, 2000)
    assert report("-j", "2", "--decoder", "scalar") == found


@pytest.mark.quick
def test_the_default_report_is_one_screen(shapes):
    lines = ptsight("report").stdout.splitlines()
    assert len(lines) <= 24 and "share of instructions" in lines[2]
    assert re.fullmatch(r" +[\d.]+% +5,000 +[\d,]+ +[\d,]+ +leaf +shapes", lines[5])
    assert len(ptsight("report", "--limit", "0").stdout.splitlines()) == 5 + len(
        report()["symbols"]
    )


@pytest.mark.quick
def test_symbol_shows_callers_and_callees(shapes):
    text = ptsight("report", "--symbol", "leaf").stdout
    assert re.search(r"Callers\n +60.00% +3,000 +left  \(shapes\)\n"
                     r" +40.00% +2,000 +right  \(shapes\)\n\nCallees\n +none", text)
    assert [row["name"] for row in report("--symbol", "leaf")["symbols"]] == ["leaf"]
    assert all("right" in stack for stack, _ in stacks("--symbol", "right"))
    assert {row["module"] for row in report("--module", "shapes")["symbols"]} == {"shapes"}
    assert "did you mean leaf" in ptsight("report", "--symbol", "laef", status=1).stderr


@pytest.mark.quick
def test_tree_nests_callees(shapes):
    text = ptsight("report", "--tree").stdout
    rows = re.findall(r"([\d,]+)  ( *)(main|left|right|leaf)\n", text)
    base = len(rows[0][1])
    assert [(calls, len(indent) - base, name) for calls, indent, name in rows] == [
        ("1", 0, "main"),
        ("1", 2, "right"),
        ("2,000", 4, "leaf"),
        ("1", 2, "left"),
        ("3,000", 4, "leaf"),
    ]
    found = report("--tree")
    assert (
        sum(node["self_instructions"] for node in found["tree"]) == found["totals"]["instructions"]
    )


def test_deep_stacks_lose_their_middle():
    found = assert_runs_as_untraced(build(TESTS / "cases/recursion.c", "-O0"))
    folded = stacks("--max-stack", "9")
    assert len({";".join(stack) for stack, _ in folded if "descend" in stack}) == len(
        [stack for stack, _ in folded if "descend" in stack]
    )
    assert ["[...]"] + ["descend"] * 4 in [stack[4:] for stack, _ in folded]
    assert sum(count for _, count in folded) == found["totals"]["instructions"]

    limited = ptsight("report", "--folded", "--max-contexts", "100")
    assert "--max-contexts" in limited.stderr
    assert (
        sum(int(line.split()[-1]) for line in limited.stdout.splitlines())
        == found["totals"]["instructions"]
    )


@pytest.mark.quick
def test_every_form_of_watch(shapes):
    leaf = address_of(shapes, "leaf")
    second = int(
        re.findall(
            r"^ +(\w+):",
            run("objdump", "--disassemble=leaf", "--insn-width=15", shapes).stdout,
            re.M,
        )[1],
        16,
    )
    by_caller = [{"name": "left", "hits": 3000}, {"name": "right", "hits": 2000}]
    same = [
        "leaf",
        f"leaf+{second - leaf:#x}",
        f"shapes:{second:#x}",
        f"shapes:{second - 0x400000:#x}",
        f"{second:#x}",
    ]
    others = {
        f"shapes.c:{line_of('loop')}": 50000,
        f"programs/shapes.c:{line_of('inlined')}": 7000,
        "never_called": 0,
        "_IO_puts": 1,
    }
    found = report(*(word for watch in [*same, *others] for word in ("--watch", watch)))
    watches = {watch["watch"]: watch for watch in found["watches"]}
    for watch in same:
        assert (watches[watch]["hits"], watches[watch]["callers"]) == (5000, by_caller)
    assert {watch: watches[watch]["hits"] for watch in others} == others
    assert watches["_IO_puts"]["callers"] == [{"name": "main", "hits": 1}]
    assert found["symbols"] == report()["symbols"]


def test_a_watch_on_an_ifunc_counts_its_implementation():
    ptsight("record", build("shapes.c", "-fno-builtin"))
    assert {"name": "right", "hits": 2000} in report("--watch", "strlen")["watches"][0]["callers"]


@pytest.mark.parametrize(
    "watch, words",
    [
        ("lef", "left"),
        ("leaf+1", "middle of an instruction"),
        ("leaf+0x9999", "bytes long"),
        ("shapes.c:9999", "-g"),
        ("shaeps:0x10", "did you mean shapes?"),
        ("0x10", "no code was mapped"),
    ],
)
def test_an_unknown_watch_is_explained(shapes, watch, words):
    done = ptsight("report", "--watch", watch, status=1)
    assert f"'{watch}'" in done.stderr and words in done.stderr and not done.stdout


def test_threads_and_processes_have_their_own_figures():
    found = assert_runs_as_untraced(build(TESTS / "cases/family.c"))
    assert [process["threads"] for process in found["processes"]] == [5, 1]
    assert (
        sum(thread["instructions"] for thread in found["threads"])
        == found["totals"]["instructions"]
    )
    worker = max(found["threads"], key=lambda thread: thread["calls"])
    assert report("--tid", worker["tid"]).calls("thread_work") == 100000
    child = report("--pid", found["processes"][1]["pid"])
    assert (child.calls("child_work"), child.calls("thread_work")) == (7, 0)
    assert str(worker["tid"]) in ptsight("report", "--threads").stdout
    assert "no thread 1;" in ptsight("report", "--tid", "1", status=1).stderr


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_rebuilt_program_is_refused(flags):
    program = build("shapes.c", *flags)
    ptsight("record", program)
    before = report()
    Path("old").mkdir()
    shutil.copy(program, "old")
    build("shapes.c", "-O0", *flags)
    done = ptsight("report", status=1)
    assert f"{program} has been rebuilt" in done.stderr and "build ID" in done.stderr
    assert report("--symfs", "old") == before
    assert report("--force").gaps > 0 and report("--force").calls("leaf") == 0


def test_a_missing_program_is_a_gap(shapes):
    shapes.unlink()
    done = ptsight("report")
    assert str(shapes) in done.stderr and "--symfs" in done.stderr
    assert "do not fit" not in done.stderr
    assert "lower bounds" in done.stdout and "ld-linux" in done.stdout


def test_raw_pt_takes_its_code_from_the_options():
    program = build("shapes.c", "-static-pie")
    ptsight("record", program)
    (image,) = (i for i in perfdata.extract("ptsight.data", "raw.pt") if i.path == str(program))
    with open("raw.pt") as raw:
        found = report(
            "-i", "-", "--elf", f"{program}:{image.address - image.offset:#x}", stdin=raw
        )
    assert found.counts() == report().counts()
    assert (found["backend"], found["time_source"], found["totals"]["seconds"]) == (None,) * 3
    assert found.symbol("leaf")["calls_per_second"] is None

    Path("flat").write_bytes(program.read_bytes()[image.offset:][: image.size])
    flat = report("-i", "raw.pt", "--image", f"flat:{image.address:#x}")
    assert flat["totals"]["instructions"] == found["totals"]["instructions"]
    assert "--elf" in ptsight("report", "-i", "raw.pt", status=1).stderr
    assert "code is missing" in ptsight("report", "-i", "raw.pt", "--elf", program).stderr


def test_appended_recordings_share_their_stacks(shapes):
    images = perfdata.ptsight_arguments(perfdata.extract("ptsight.data", "raw.pt"))
    Path("twice.pt").write_bytes(Path("raw.pt").read_bytes() * 2)
    assert stacks("-i", "twice.pt", *images) == [(stack, 2 * count) for stack, count in stacks()]


@pytest.mark.quick
def test_stripped_code_has_one_row_for_each_function(shapes):
    leaf = address_of(shapes, "leaf")
    run("strip", shapes)
    assert report().calls(f"shapes+{leaf:#x}") == 5000
    assert report("--watch", f"shapes+{leaf:#x}")["watches"][0]["hits"] == 5000


def test_a_debug_file_is_found_by_build_id():
    program = build("shapes.c", "-Wl,--build-id=0xabcdef01")
    folder = Path("root/usr/lib/debug/.build-id/ab")
    folder.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, folder / "cdef01.debug")
    run("strip", program)
    ptsight("record", program)
    assert (report().calls("leaf"), report("--symfs", "root").calls("leaf")) == (0, 5000)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_inlined_frames_equal_addr2line(compiler, version):
    program = build("shapes.c", "-O2", f"-gdwarf-{version}", compiler=compiler)
    ptsight("record", program)
    found = report("--inline", "--module", "shapes")
    rows = [row for row in found["instructions"] if row["frames"][0]["line"]]
    assert [frame["name"] for frame in max(rows, key=lambda row: len(row["frames"]))["frames"]][
        0
    ] == "twice"
    assert (
        sum(row["instructions"] for row in found["instructions"])
        >= found.symbol("leaf")["self_instructions"]
    )
    for row in rows:
        lines = run("addr2line", "-i", "-f", "-e", program, row["address"]).stdout.splitlines()
        theirs = [(name, place.split()[0]) for name, place in zip(lines[::2], lines[1::2])]
        assert [(f["name"], f"{f['file']}:{f['line']}") for f in row["frames"]] == theirs
    assert "inlined in leaf" in ptsight("report", "--inline").stdout


def test_a_jit_is_named_by_its_perf_map():
    program = build_text(
        r"""
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\xe8\x01\0\0\0\xc3\xc3", 7);
            for (int i = 0; i < 9; i++) ((void (*)(void))code)();
            printf("%lx 6 JS:outer file.js\n%#lx 0x1 inner\n", (long)code, (long)code + 6);
        }"""
    )
    names = ptsight("record", program).stdout
    Path("tmp").mkdir()
    Path(f"tmp/perf-{report()['threads'][0]['pid']}.map").write_text(names)
    found = report("--symfs", ".", "--watch", "inner")
    assert (found.edge("main", "JS:outer file.js"), found.edge("JS:outer file.js", "inner")) == (
        9,
        9,
    )
    assert found["watches"][0]["hits"] == 9


@pytest.mark.quick
def test_hostile_names_stay_text():
    Path("a földer; 目录").mkdir()
    program = build("shapes.c", out="a földer; 目录/pro\033[2Jgram\n\udcff")
    run("objcopy", "--redefine-sym", 'leaf=le\033]0;"af\\', program)
    ptsight("record", program)
    row = report().symbol('le\033]0;"af\\')
    assert (row["calls"], row["module"]) == (5000, "pro\033[2Jgram\n\ufffd")
    for form in ([], ["--tree"], ["--folded"], ["--threads"], ["--inline"]):
        text = ptsight("report", *form).stdout
        assert "\033" not in text and "\\x1b" in text
