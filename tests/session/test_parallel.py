"""Compiled code, threads, shards and merged profiles, all held to the plain serial decoder."""

import contextlib
import fcntl
import json
import os
import pty
import random
import re
import resource
import shutil
import termios
import time
from pathlib import Path

import pytest

import perfdata
from guests import state
from harness import (BUILD, PTSIGHT, Report, build, build_text, in_shards, limited, ptsight, report,
                     run, wait_until)

EVERYTHING = ["--json", "--tree", "--inline", "--watch", "leaf"]
SPARED = "had to be decoded here"


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    return build("tangle.c", "-O2", out=tmp_path_factory.mktemp("tangle") / "tangle")


def plain(*arguments, **options):
    return ptsight("report", "-j", 1, "--decoder", "scalar", *arguments, **options).stdout


def as_raw():
    return ["-i", "raw.pt", *perfdata.ptsight_arguments(perfdata.extract("ptsight.data", "raw.pt"))]


@pytest.mark.parametrize("options", [["--timing"], *(pytest.param(more, marks=pytest.mark.large)
                                                     for more in ([], ["--no-hints"]))], ids=str)
def test_every_way_of_decoding_gives_the_same_report(tangle, options):
    ptsight("record", *options, "--", tangle, 1, 300 if "--timing" in options else 3000, 3)
    for view in (EVERYTHING, ["--folded"], ["--threads"]):
        expected = plain(*view)
        for jobs in (1, 2, 5):
            assert ptsight("report", *view, "-j", jobs, "--range-size", "8K").stdout == expected
    expected = plain(*EVERYTHING)
    assert Report(json.loads(expected)).calls("on_signal") > 0
    for count, size in [(1, 700), (3, 4096), (7, 30000)]:
        merged = in_shards(count, *EVERYTHING, size=size)
        assert merged.stdout == expected and SPARED not in merged.stderr


def test_the_same_flow_as_hardware_writes_it():
    ptsight("record", "--", "sh", "-c", "i=0; while [ $i -lt 300 ]; do i=$((i + 1)); done")
    raw = as_raw()
    counts = report(*raw).counts()
    run(BUILD / "tests/as_hardware", "raw.pt", "timed.pt")
    raw[1] = "timed.pt"
    expected = plain(*raw, "--json", "--tree")
    found = Report(json.loads(expected))
    assert found.counts()[:2] == counts[:2] and found["totals"]["cycles"] > 0
    assert ptsight("report", *raw, "--json", "--tree", "--decoder", "eager").stdout == expected
    merged = in_shards(2, *raw, "--json", "--tree")
    assert merged.stdout == expected and SPARED not in merged.stderr


@pytest.mark.parametrize("seed", range(4))
def test_damage_changes_nothing_between_the_ways(tangle, seed):
    ptsight("record", "--", tangle, seed, 1500, 1)
    data, chance = bytearray(Path("ptsight.data").read_bytes()), random.Random(seed)
    for record in list(perfdata.records(bytes(data))):
        for _ in range(len(record.packets) // 3000):
            at = record.offset + len(record.body) + chance.randrange(len(record.packets) - 8)
            data[at:at + 1 + seed] = chance.randbytes(1 + seed)
    Path("ptsight.data").write_bytes(data)
    expected = plain("--json", "--tree")
    assert Report(json.loads(expected)).gaps > 0
    assert ptsight("report", "--json", "--tree", "--decoder", "eager").stdout == expected
    assert in_shards(2, "--json", "--tree", size=1000).stdout == expected
    assert ptsight("report", "--json", "--tree", "-j", 3, "--range-size", "4K").stdout == expected


def test_a_full_tree_is_the_same_too(tangle):
    ptsight("record", "--", tangle, 1, 2000, 2)
    view = ["--folded", "--max-contexts", 500]
    assert "[...]" in plain(*view)
    assert in_shards(2, *view).stdout == plain(*view)
    assert ptsight("report", *view, "-j", 3, "--range-size", "4K").stdout == plain(*view)


def test_code_is_never_writable_and_executable_and_can_be_done_without(tangle):
    """A seccomp filter kills the decoder for the first, and then refuses any executable memory."""
    guard = build_text("""
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        #define LOAD(at) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at)
        #define IF(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)
        #define GIVE(value) BPF_STMT(BPF_RET | BPF_K, value)
        int main(int argc, char **argv) {
            int verdicts[] = { SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_TRAP };
            struct sock_filter code[] = {
                LOAD(0), IF(SYS_mmap, 0, 2), LOAD(32), IF(7, 6, 5),
                IF(SYS_mprotect, 0, 4), LOAD(32), IF(7, 3, 0), IF(5, 0, 1),
                GIVE(verdicts[*argv[1] - '0']), GIVE(SECCOMP_RET_ALLOW),
                GIVE(SECCOMP_RET_KILL_PROCESS),
            };
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 11, code });
            return execv(argv[2], argv + 2);
        }""")
    ptsight("record", "--", tangle, 1, 2000, 1)
    assert [run(guard, verdict, PTSIGHT, "report").stdout for verdict in (0, 1)] == [plain()] * 2
    assert run(guard, 2, PTSIGHT, "report", status=None).returncode < 0


@pytest.mark.quick
def test_merge_refuses_shards_that_do_not_go_together(tangle):
    def refusal(*arguments):
        return ptsight("merge", *arguments, status=1).stderr

    for name, seed in [("other", 2), ("ptsight.data", 1)]:
        ptsight("record", "-o", name, "--", tangle, seed, 1000, 1)
    for path, options in dict(a="1/3", b="2/3", c="3/3", half="2/2", alien="2/3 -i other").items():
        ptsight("report", "-o", path, "--shard", *options.split())
    assert ptsight("merge", "c", "a", "b").stdout == plain()
    assert "shard 2/3 is missing" in refusal("a", "c")
    shutil.copy("b", "again")
    assert "b and again are both shard 2/3" in refusal("a", "b", "again", "c")
    assert "alien is a shard of another trace than a" in refusal("a", "alien", "c")
    assert "a is a shard of another trace than other" in refusal("-i", "other", "a", "b", "c")
    assert "half (shard 2/2) and a (1/3)" in refusal("a", "half")
    assert "a was not made with --tree" in refusal("--folded", "a", "b", "c")
    assert "the same --watch" in refusal("--watch", "leaf", "a", "b", "c")
    assert "a was not made with --branches" in refusal("--branches", "a", "b", "c")
    assert "use report on the whole trace" in refusal("--branch-history", "a", "b", "c")
    assert "other is not a shard" in refusal("a", "other")
    assert "cannot open absent" in refusal("a", "absent")

    whole = Path("a").read_bytes()
    for at in (8, 30, 5000, len(whole) - 100, len(whole) - 1):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:]):
            Path("a").write_bytes(data)
            assert re.search("shard a is (damaged|from another version)", refusal("a", "b", "c"))
    Path("a").write_bytes(whole)
    os.rename("ptsight.data", "moved")
    assert "name it with -i" in refusal("a", "b", "c")
    assert ptsight("merge", "-i", "moved", "a", "b", "c").stdout == plain("-i", "moved")


def test_what_cannot_be_a_shard_is_explained(tangle):
    ptsight("record", "--", tangle, 1, 10, 1)
    for share in ("0/2", "3/2", "1", "1/", "-1/2", "1/2/3", "1/99999"):
        assert "K/N" in ptsight("report", "--shard", share, status=2).stderr
    assert "not a pipe" in ptsight("report", "--shard", "1/2", "-i", "-", status=1).stderr
    for path, message in [("ptsight.data", "is an input"), ("/dev/full", "space")]:
        assert message in ptsight("report", "--shard", "1/1", "-o", path, status=1).stderr
    run("sh", "-c", '"$0" report --shard 1/1 >piped', PTSIGHT)
    ptsight("report", "--shard", "1/1", "-o", "piped", status=1,
            preexec_fn=limited(resource.RLIMIT_FSIZE, 20))
    assert ptsight("merge", "piped").stdout == plain() and not list(Path().glob("piped.*"))


@pytest.mark.quick
def test_profiles_add_up_by_build_id(tangle):
    shutil.copy(tangle, "renamed")
    rebuilt = build("tangle.c", "-O0")
    runs = []
    for number, program in enumerate([tangle, "./renamed", rebuilt]):
        ptsight("record", "--", program, number, 50, 2)
        Path(f"{number}.json").write_text(ptsight("report", "--json").stdout)
        runs.append(report())

    def merged(*paths):
        return Report(json.loads(ptsight("merge", "--json", *paths).stdout))

    for ours, theirs in zip(merged("0.json").counts()[1:], runs[0].counts()[1:]):
        assert sorted(map(str, ours)) == sorted(map(str, theirs))
    both = merged("0.json", "1.json")
    for key in ("calls", "self_instructions", "total_instructions"):
        assert both.symbol("twice")[key] == sum(one.symbol("twice")[key] for one in runs[:2])
    assert both.edge("work", "descend") == 200 and both["totals"]["threads"] == 6
    assert both["totals"]["seconds"] is None

    Path("both.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(both, indent=1).encode())
    whole = merged("both.json", "2.json")
    assert whole == {**merged("0.json", "1.json", "2.json"), "command": "the sum of 2 profiles"}
    assert whole["totals"]["instructions"] == sum(one["totals"]["instructions"] for one in runs)
    builds = {row["build_id"]: row["module"] for row in whole["symbols"] if row["name"] == "twice"}
    later = runs[2].symbol("twice")["build_id"]
    assert sorted(builds.values()) == ["tangle", f"tangle@{later[:8]}"]
    assert "work" in ptsight("merge", "--symbol", "descend", "0.json", "1.json").stdout

    Path("part.json").write_text(ptsight("report", "--json", "--symbol", "leaf").stdout)
    Path("cut.json").write_text(Path("0.json").read_text()[:500])
    Path("odd.json").write_text(Path("0.json").read_text().replace('"calls": ', '"calls": -'))
    Path("far.json").write_text(Path("0.json").read_text().replace('": "0x', '": "at 0x'))
    for path, message in [("part.json", "without --symbol"), ("cut.json", "not valid JSON"),
                          ("odd.json", "is damaged"), ("far.json", "is damaged"),
                          ("./1.json", "the same file")]:
        assert message in ptsight("merge", "1.json", path, status=1).stderr
    assert "profiles take only" in ptsight("merge", "--tree", "0.json", status=2).stderr


def awaits_input(pid, pipe):
    """Tell whether a process has taken all that is in its pipe, and has nothing else to do."""
    with contextlib.suppress(OSError):  # a thread may end meanwhile
        return fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)) == bytes(4) and all(
            state(tid) == "S" for tid in os.listdir(f"/proc/{pid}/task"))


def test_long_work_shows_progress_only_on_a_terminal(tangle):
    """The trace comes through a pipe, and its second half long after the first is decoded."""
    ptsight("record", "--", tangle, 1, 20000, 1)
    data = Path("ptsight.data").read_bytes()
    os.mkfifo("pipe")
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve("/bin/sh", ["sh", "-c", 'exec "$0" report -i pipe >out', PTSIGHT],
                  {**os.environ, "TERM": "xterm"})
    with open("pipe", "wb") as pipe:
        pipe.write(data[:len(data) // 2])
        pipe.flush()
        wait_until(lambda: awaits_input(pid, pipe))
        time.sleep(0.6)
        pipe.write(data[len(data) // 2:])
    shown = b""
    with contextlib.suppress(OSError):  # the terminal's end
        while piece := os.read(terminal, 9999):
            shown += piece
    assert os.waitpid(pid, 0)[1] == 0
    assert re.fullmatch(rb"(\r\033\[Kdecoding: [\d.]+ .iB so far)+\r\033\[K", shown)
    assert Path("out").read_text() == plain() and not ptsight("report").stderr
