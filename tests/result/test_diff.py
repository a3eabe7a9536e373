"""diff: matching functions across builds, and the gate."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import foreign
from harness import PTSIGHT, TESTS, ptsight, report, run
from packets import OVF, Program, function, sync
from test_readers import CODE, bundle, rounds

SOURCE = """
static volatile long sum;
#define REAL __attribute__((noipa))
static REAL void step(void) { sum++; }
static REAL void work(void) { for (int i = 0; i < ROUNDS; i++) step(); }
static REAL void steady(void) { for (int i = 0; i < 1000; i++) sum--; }
static REAL void EXTRA(void) { sum = 0; }
void _start(void) { work(); steady(); EXTRA(); __asm__ volatile("syscall" : : "a"(60), "D"(0)); }
"""
FLAGS = "-O1 -nostdlib -static -Wl,--build-id"


def record(count, extra, out="app", trace="ptsight.data", strip=False):
    Path("app.c").write_text(SOURCE)
    run("cc", *FLAGS.split(), *["-s"] * strip, f"-DROUNDS={count}", f"-DEXTRA={extra}", "app.c",
        "-o", out)
    ptsight("record", "-o", trace, f"./{out}")
    return report("-i", trace)


def diff(*arguments, **options):
    return json.loads(ptsight("diff", "--json", *arguments, **options).stdout)


def rows(found):
    return {(row["name"], row["module"]): row for row in found["symbols"]}


def save(path, functions, **more):
    """Write a profile of (name, self) or (name, self, module, build ID). Totals are double."""
    found = json.loads(ptsight("report", "--json", "-i", TESTS / "stored/format-1.pack").stdout)
    found["symbols"] = [
        dict(zip(("name", "self_instructions", "module", "build_id"), (*each, "app", None)[:4]),
             address=hex(number), id=number, calls=1, total_instructions=2 * each[1])
        for number, each in enumerate(functions, 1)]
    found["totals"]["instructions"] = sum(each[1] for each in functions)
    found.update(edges=[], **more)
    Path(path).write_text(json.dumps(found, indent=1, sort_keys=True))


@pytest.mark.quick
def test_the_figures_are_those_of_the_two_reports():
    before = record(100, "older", trace="old.data")
    ptsight("pack", "-i", "old.data", "-o", "old.pack")
    Path("old.json").write_text(json.dumps(before))
    os.rename("app", "old")
    after = record(150, "newer")

    found = diff("old.pack", "ptsight.data")
    assert {row["name"]: row["state"] for row in found["symbols"]} == dict(
        step="changed", work="changed", _start="changed", steady="same", older="removed",
        newer="added")
    for row in found["symbols"]:
        for side, whole in ("a", before), ("b", after):
            for key in "calls", "self_instructions", "total_instructions":
                assert row[key][side] == sum(each[key] for each in whole["symbols"]
                                             if each["name"] == row["name"])
    assert found["symbols"][0]["calls"] == dict(a=100, b=150, change=50, percent=50)
    assert found["totals"]["calls"]["change"] == 50 and found["gate"] is None
    assert diff("ptsight.data", "old.pack")["totals"]["calls"]["change"] == -50

    assert "has been rebuilt" in ptsight("diff", "old.data", "ptsight.data", status=1).stderr
    assert diff("old.data", "ptsight.data", "--elf", "old")["symbols"] == found["symbols"]
    for path in "old.json", "old.pack":
        assert diff(path, "ptsight.data")["symbols"] == found["symbols"]
        piped = run("sh", "-c", 'cat "$1" | "$0" diff --json - ptsight.data', PTSIGHT, path)
        assert json.loads(piped.stdout)["symbols"] == found["symbols"]

    text = ptsight("diff", "old.pack", "ptsight.data").stdout
    assert re.search(r"\n *\+200 +\+50\.00% +600 +\+200 +600 +\+50 +150  step +app\n", text)
    assert re.search(r"removed .* older", text) and "steady" not in text
    assert "1 function is the same" in text
    assert "No change" in ptsight("diff", "old.pack", "old.json").stdout
    assert list(rows(diff("old.pack", "ptsight.data", "--symbol", "older"))) == [("older", "app")]
    assert "steady?" in ptsight("diff", "old.pack", "old.json", "--symbol=stedy", status=1).stderr

    tids = [whole["threads"][0]["tid"] for whole in (before, after)]
    chosen = diff("old.pack", "ptsight.data", "--tid", f"{tids[0]},{tids[1]}")
    assert (chosen["totals"], chosen["symbols"]) == (found["totals"], found["symbols"])
    for options, message in [(["old.pack", "--tid", tids[0]], "none of those threads"),
                             (["old.pack", "--tid", f"{tids[0]},{tids[1]},1"], "thread 1"),
                             (["old.json", "--time", "+0,+1"], "need a trace")]:
        assert message in ptsight("diff", *options, "ptsight.data", status=1).stderr


def test_unnamed_code_is_matched_only_within_one_build():
    before = record(100, "extra", strip=True)
    Path("old.json").write_text(json.dumps(before))
    assert [row["state"] for row in diff("old.json", "ptsight.data")["symbols"]] == ["same"] * 5
    after = record(150, "extra", strip=True)
    row, = diff("old.json", "ptsight.data")["symbols"]
    assert (row["name"], row["total_instructions"]) == ("[unnamed]", None)
    assert [row["self_instructions"][side] for side in "ab"] == [
        whole["totals"]["instructions"] for whole in (before, after)]


def test_renamed_modules_clones_and_namesakes():
    save("a", [("parse.isra.0", 10), ("f(int) [clone .part.0]", 20), ("twin", 1), ("twin", 2),
               ("g.part.0", 5), ("g.part.1", 5), ("h", 7), ("h.part.0", 1),
               ("init", 3, "lib.so.1", None), ("pack", 4, "lib.so.1", None),
               ("init", 1, "gone.so", None), ("leave", 1, "gone.so", None),
               ("run", 1, "tool", "aa" * 20), ("run", 2, "tool", "bb" * 20)])
    save("b", [("parse.constprop.0.isra.0", 11), ("f(int)", 22), ("twin", 4), ("g", 9), ("h", 7),
               ("h.part.1", 2), ("init", 3, "lib.so.2", None), ("pack", 8, "lib.so.2", None),
               ("init", 1, "come.so", None), ("enter", 1, "come.so", None),
               ("run", 3, "tool", "cc" * 20)])
    assert {key: (row["self_instructions"]["a"], row["self_instructions"]["b"])
            for key, row in rows(diff("a", "b")).items()} == {
        ("parse.constprop.0.isra.0", "app"): (10, 11), ("f(int)", "app"): (20, 22),
        ("twin", "app"): (3, 4), ("g.part.0", "app"): (5, 0), ("g.part.1", "app"): (5, 0),
        ("g", "app"): (0, 9), ("h", "app"): (7, 7), ("h.part.1", "app"): (1, 2),
        ("init", "lib.so.2"): (3, 3), ("pack", "lib.so.2"): (4, 8), ("init", "gone.so"): (1, 0),
        ("leave", "gone.so"): (1, 0), ("init", "come.so"): (0, 1), ("enter", "come.so"): (0, 1),
        ("run", "tool"): (3, 3)}
    assert "lib.so.2 is taken for a new build of lib.so.1" in ptsight("diff", "a", "b").stdout
    assert len(diff("a", "b", "--module", "lib.so.1")["symbols"]) == 2


@pytest.mark.quick
def test_what_the_gate_judges():
    save("a", [("big", 79_990), ("hot", 10_000), ("tiny", 10), ("puts", 10_000, "libc", None),
               ("idle", 0)])
    save("b", [("big", 78_990), ("hot", 11_000), ("tiny", 60), ("puts", 10_000, "libc", None),
               ("fresh", 250)])
    for options, verdict, failed in [
            ("--fail-above 0.3", "pass", []), ("--fail-above 0.29%", "fail", [None]),
            ("--fail-above 0 --module libc", "pass", []),
            ("--fail-above 0.3 --module libc --module app", "fail", ["app"]),
            ("--fail-above 10 --symbol hot", "pass", []),
            ("--fail-above 9 --symbol big --symbol hot", "fail", ["hot"]),
            ("--fail-above 999 --symbol fresh", "unknown", []),
            ("--fail-function-above 9 --symbol idle", "unknown", []),
            ("--fail-function-above 5 --fail-above 1", "fail", ["hot", "fresh"]),
            ("--fail-function-above 10", "fail", ["fresh"]),
            ("--fail-function-above 10 --min-percent 0.3", "pass", []),
            ("--fail-function-above 10 --min-percent 0", "fail", ["fresh", "tiny"]),
            ("--fail-function-above 10 --symbol tiny", "fail", ["tiny"])]:
        done = ptsight("diff", "a", "b", "--json", *options.split(), status=int(verdict != "pass"))
        gate = json.loads(done.stdout)["gate"]
        assert gate["verdict"] == verdict, options
        assert [each["name"] for each in gate["checks"] if each["verdict"] == "fail"] == failed
        assert ("FAILED" in done.stderr) == (verdict == "fail")
    ptsight("diff", "b", "a", "--fail-above", 0)

    # A reader that has had enough must not turn a failure into a pass.
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([PTSIGHT, "diff", "a", "b", "--fail-above", "0"], stdout=writer,
                          stderr=subprocess.DEVNULL).returncode == 1
    os.close(writer)


@pytest.mark.quick
def test_the_gate_never_passes_on_unknown_figures():
    p = Program(CODE)
    Path("whole").write_bytes(rounds(p, 30))
    Path("gap").write_bytes(rounds(p, 5) + OVF + rounds(p, 5))
    Path("empty").write_bytes(sync())
    save("snapshot", [("main", 1)], snapshot=True)
    save("children", [("main", 1)], children_left=True)
    gate = ["--elf", p.path, "--fail-above", 1e6]
    for path, reason in [("gap", "has gaps"), ("snapshot", "is partial (only snapshots)"),
                         ("children", "is partial (children left running)"),
                         ("empty", "has no instructions")]:
        assert f"as B {reason}" in ptsight("diff", *gate, "whole", path, status=1).stderr
        assert f"A {reason}" in diff(*gate, path, "whole", status=1)["gate"]["reason"]
        assert reason in ptsight("diff", *gate, "--allow-gaps", "whole", path,
                                 status=int(path == "empty")).stderr
    done = ptsight("diff", "--elf", p.path, "whole", "gap")
    assert "in what was counted" in done.stdout and "B: 1 gap" in done.stderr

    samples = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    samples.sample(7, p.end, 9, [(p.main, p.work, 1)])
    assert "exact counts" in ptsight("diff", *gate, "whole", samples.write(), status=1).stderr


def test_other_tools_inputs():
    p = Program(CODE)
    Path("saved/trace.json").write_text(bundle(p))
    foreign.File().start(7, p.path).packets(7, rounds(p, 8)).write()
    for path in "saved", "saved/trace.json":
        calls = rows(diff(path, "perf.data"))["work", "program"]["calls"]
        assert (calls["a"], calls["b"]) == (5, 8)


def test_names_stay_text():
    name = 'a"\033[2J\n</script>;'
    p = Program(CODE.replace("work", "play") + function("work", "nop"))
    run("objcopy", "--redefine-sym", f"play={name}\udcff", p.path)
    for path, count in ("a\033", 2), ("b", 3):
        Path(path).write_bytes(rounds(p, count))
    done = ptsight("diff", "a\033", "b", "--elf", p.path, "--fail-function-above", 1, status=1)
    for text in done.stdout, done.stderr:
        assert "\033" not in text and 'a"\\x1b[2J\\x0a</script>;\\xff' in text
    assert (name + "\ufffd", "program") in rows(diff("a\033", "b", "--elf", p.path))


@pytest.mark.parametrize("arguments, status, message", [
    ("a", 2, "two runs"), ("a a a", 2, "unexpected"), ("- -", 2, "only one"),
    ("a a --fail-above -1", 2, "not a number"), ("a a --fail-above nan", 2, "not a number"),
    ("a a --fail-above=", 2, "not a number"), ("a a --allow-gaps", 2, "is for"),
    ("a a --min-percent 1", 2, "is for"), ("a gone", 1, "B: cannot open gone"),
    ("cut a", 1, "A (cut)"), ("a a --symbol f --module lib", 1, "no function of --symbol")])
def test_mistakes(arguments, status, message):
    save("a", [("f", 1), ("g", 1, "lib", None)])
    Path("cut").write_text(Path("a").read_text()[:-9])
    done = ptsight("diff", *arguments.split(), status=status)
    assert message in done.stderr and not done.stdout


def test_a_file_of_the_wrong_kind_is_named_for_what_it_is():
    save("a", [("f", 1)])
    Path("compared").write_text(ptsight("diff", "--json", "a", "a").stdout)
    assert "no profile as report --json" in ptsight("diff", "compared", "a", status=1).stderr
    assert "a is a saved profile" in ptsight("script", "-i", "a", status=1).stderr
    assert "is a trace" in ptsight("merge", TESTS / "stored/format-1.pack", status=1).stderr
    for text, message in [("hello", "standard input is not a trace"),
                          ('{"totals":\n,', "standard input is no whole profile, as line 2")]:
        assert message in run("sh", "-c", 'printf "$1" | "$0" diff - a', PTSIGHT, text,
                              status=1).stderr


def test_the_gate_in_the_manual():
    if run("sh", "-c", "setarch -R git --version", status=None).returncode:
        pytest.skip("git is not installed, or addresses cannot be fixed here")
    script, = re.findall(r"```sh\n(.*?)```", (TESTS.parent / "docs/diff.md").read_text(), re.S)
    Path("gate").write_text(script)
    Path("app.c").write_text(SOURCE)
    run("git", "init")
    for count in 100, 101, 200:
        Path("Makefile").write_text(f"CFLAGS = {FLAGS} -DROUNDS={count}\napp: app.c\n")
        run("git", "add", "app.c", "Makefile")
        run("git", "-c", "user.name=test", "-c", "user.email=test", "commit", "-m", count)
    env = {**os.environ, "PATH": f"{Path(PTSIGHT).parent}:{os.environ['PATH']}"}
    assert "FAILED: instructions" in run("sh", "gate", "HEAD~", env=env, status=1).stderr
    run("git", "checkout", "HEAD~")
    assert "passed: instructions" in run("sh", "gate", "HEAD~", env=env).stderr
    assert Path("comment.md").read_text().startswith("### Instructions +")
