"""Recordings, held to single-stepping, to stock perf and to libipt."""

import os
import shlex
from pathlib import Path

import pytest

import perfdata
from harness import BUILD, PTSIGHT, TESTS, assert_runs_as_untraced, build, find_perf, report, run


def perf_addresses():
    done = run(find_perf(), "script", "-i", "ptsight.data", "--itrace=i1ie", "-F", "ip")
    assert "error" not in done.stdout + done.stderr
    return done.stdout.split()


def skip_without_fixed_addresses():
    if run("setarch", "-R", "true", status=None).returncode:
        pytest.skip("address randomisation cannot be turned off here")


@pytest.mark.parametrize("source, flags", [
    ("branches.S", ["-nostdlib", "-static"]),
    ("sorter.c", ["-static"]),
    ("sorter.c", ["-static-pie"]),
])
def test_perf_decodes_what_single_stepping_sees(source, flags):
    skip_without_fixed_addresses()
    program = build(source, *flags)
    # The recorder refuses rseq, so the stepped run must do without it too.
    env = {**os.environ, "GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
    stepped = run("setarch", "-R", BUILD / "tests/single_step", "steps", program, env=env)
    traced = run("setarch", "-R", PTSIGHT, "record", "--", program, env=env)
    assert traced.stdout == stepped.stdout

    steps = Path("steps").read_text().split()
    assert len(steps) > 1000
    assert perf_addresses() == steps
    assert report()["totals"]["instructions"] == len(steps)


@pytest.mark.parametrize("case", ["family.c", "spawning.c", "blocking_calls.c", "vdso.c"])
def test_perf_counts_the_same_instructions(case):
    found = assert_runs_as_untraced(build(TESTS / "cases" / case))
    assert len(perf_addresses()) == found["totals"]["instructions"]


def test_perf_finds_the_build_ids():
    program = build("shapes.c", "-Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567")
    assert_runs_as_untraced(program)
    listed = run(find_perf(), "buildid-list", "-i", "ptsight.data").stdout
    assert f"0123456789abcdef0123456789abcdef01234567 {program}" in listed


def assert_libipt_agrees(found):
    images = perfdata.extract("ptsight.data", "raw.pt")
    counted = run(BUILD / "tests/libipt_count", "raw.pt", *perfdata.libipt_arguments(images))
    assert counted.stdout.split() == [str(found["totals"]["instructions"]), "0"]
    bare = report("-i", "raw.pt", *perfdata.ptsight_arguments(images))
    assert (bare["totals"]["instructions"], bare.gaps) == (found["totals"]["instructions"], 0)


@pytest.mark.quick
@pytest.mark.parametrize("case", ["signals.c", "fault_recovery.c", "longjmp.c", "recursion.c"])
def test_libipt_counts_the_same_instructions(case):
    assert_libipt_agrees(assert_runs_as_untraced(build(TESTS / "cases" / case)))


@pytest.mark.large
@pytest.mark.parametrize("name", ["gzip", "python3", "cc1"])
def test_workload(name):
    if not Path("/usr/share/doc/zlib1g-dev/examples/gun.c").exists():
        pytest.skip("this system leaves out /usr/share/doc, which holds the input of cc1")
    lines = run(TESTS.parent / "bench/prepare", ".").stdout.splitlines()
    command = dict(line.split(" ", 1) for line in lines)[name]
    assert_libipt_agrees(assert_runs_as_untraced(*shlex.split(command)))
