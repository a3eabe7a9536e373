"""Tracepoints in gem5: stored runs of a real one, those runs damaged, and with GEM5 fresh ones."""

import gzip
import json
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from gem5_runs import FLOW_FLAGS, STORED, STORED_ROUNDS, build_guest, find_gem5, simulate
from harness import BUILD, TESTS, ptsight, report, run

NAMES = ["north", "east", "south", "west"]


@pytest.fixture
def stored():
    """Unpack the runs, and make the one on TimingSimple the folder `run`."""
    with tarfile.open(STORED) as archive:
        archive.extractall()
    return Path("timing").rename("run")


def import_run(*arguments, folder="run", elf="turns", **options):
    return ptsight("import", "gem5", "--log", f"{folder}/log", *(["--elf", elf] if elf else []),
                   *arguments, **options).stderr


def events(*arguments):
    lines = ptsight("events", "--json", *arguments).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["kind"] != "lost"]


def complaints():
    """Return what a reader of the trace is told that it lacks."""
    return ptsight("events").stderr


def assert_all_turns(rounds, pid=100):
    """Check that all of turns.c is there in order, and return the tid of each of its threads."""
    found = events("-e", "turn,told,work", "--pid", pid)
    ticks = [event["tick"] for event in found]
    assert ticks == sorted(ticks)
    turns = [event for event in found if event["name"] in ("turn", "told")]
    assert len(turns) == 2 * 4 * rounds
    tids = {}
    for turn, (point, told) in enumerate(zip(turns[::2], turns[1::2])):
        thread = point["args"][1]
        assert point["args"] == [turn, thread, -turn, 2**64 - 1]
        assert told["args"] == {"turn": turn, "name": NAMES[thread],
                                "around": [turn - 1, turn + 1][:turn % 3]}
        assert point["tid"] == told["tid"] == tids.setdefault(thread, point["tid"])
    assert len(set(tids.values())) == 4
    for tid in tids.values():
        kinds = [event["kind"] for event in found if event["tid"] == tid]
        assert kinds == ["begin", *["point", "event"] * rounds, "end"]
    return tids


def logged_ticks(folder):
    """Those of the m5ops that are events, which the first write to a file is not."""
    return [int(tick) for tick in re.findall(
        r"(\d+): \S+ pseudo_inst::(?:m5sum|writefile(?!\(\w+, \w+, 0x0,))",
        Path(folder, "log").read_text())]


def assert_cores_are_threads(rounds):
    assert assert_all_turns(rounds) == {thread: 100 + thread for thread in range(4)}
    assert all(event["comm"] == f"system.cpu{event['cpu']}" and event["tid"] == 100 + event["cpu"]
               for event in events())
    assert report().calls("take_turn") == report().calls("ptsight_take_1") == 4 * rounds


@pytest.mark.quick
@pytest.mark.parametrize("folder", ["run", "o3"])
def test_four_cores(stored, folder):
    said = import_run(folder=folder)
    assert said == f"ptsight: wrote ptsight.data: {9 + 8 * STORED_ROUNDS} events\n"
    assert assert_all_turns(STORED_ROUNDS) == {thread: 100 + thread for thread in range(4)}
    assert [event["tick"] for event in events()] == logged_ticks(folder)
    assert {event["comm"] for event in events()} == {"turns"} and not complaints()


def test_events_beside_the_flow(stored):
    assert "m5ops" not in import_run(folder="flow")
    assert_cores_are_threads(STORED_ROUNDS)
    assert [event["tick"] for event in events()] == logged_ticks("flow")
    in_program = re.findall(r": 0x40\w{4} +: (?!  gem5Op)", Path("flow/log").read_text())
    assert report()["totals"]["instructions"] == len(in_program)
    assert {tuple((frame["name"], frame["address"] is None) for frame in event["stack"][:2])
            for event in events("--stack", "-e", "turn")} == {
                (("take_turn", False), ("work", False))}


def test_a_kernel_and_two_processes_on_two_detailed_cores(stored):
    assert import_run(folder="kernel").count("\n") == 1 and not complaints()
    pids = [event["args"]["pid"] for event in events("-e", "sched_process_exec")
            if event["args"]["filename"] == "./turns"]
    assert len(set(pids)) == 2
    for pid in pids:
        assert_all_turns(STORED_ROUNDS, pid)
    loaded, = events("-e", "loaded")
    assert (loaded["args"], loaded["comm"]) == ([-7, 2**64 - 1], "busybox")

    # A thread has events only between the switches to and from it.
    running = {}
    for event in events():
        cpu = event["cpu"]
        if cpu is None:
            assert event["tid"] in running.values()
        else:
            assert running.get(cpu, event["tid"]) == event["tid"]
            running[cpu] = event["args"]["next_pid"] if event["name"] == "sched_switch" \
                else event["tid"]

    console = Path("kernel/console").read_text()
    for cpu in 0, 1:
        ftrace = re.findall(rf"\[00{cpu}\].*prev_pid=(\d+) .* next_pid=(\d+)", console)
        ours = [(each["args"]["prev_pid"], each["args"]["next_pid"])
                for each in events("-e", "sched_switch") if each["cpu"] == cpu]
        assert len(ftrace) > 10
        assert str([tuple(map(int, pair)) for pair in ftrace])[1:-1] in str(ours)


def test_the_kernels_events_need_no_elf_file(stored):
    import_run("-o", "all.data", folder="kernel")
    assert "unknown event id" in import_run(folder="kernel", elf=None)
    assert events("-e", "sched_*,loaded") == events("-e", "sched_*,loaded", "-i", "all.data")


def test_gzip_on_stdin_and_the_programs_own_m5ops(stored):
    import_run("-o", "plain.data")
    own = "".join(f"      5: global: pseudo_inst::{call}\n" for call in [
        "pseudoInst(35)", "m5sum(0x1, 0x2, 0x3, 0x4, 0x5, 0x6)", "pseudoInst(64)",
        "resetstats(0, 0)", "pseudoInst(79)", "writefile(0x404000, 0x40, 0x0, 0x402000)"])
    Path("log.gz").write_bytes(gzip.compress(own.encode() + (stored / "log").read_bytes()))
    with open("log.gz", "rb") as log:
        said = ptsight("import", "gem5", "--log", "-", "--elf", "turns", "--payloads", stored,
                       stdin=log).stderr
    assert said.count("\n") == 1 and events() == events("-i", "plain.data")


def test_a_log_that_starts_late(stored):
    import_run("-o", "all.data")
    lines = (stored / "log").read_text().splitlines(keepends=True)
    (stored / "log").write_text("".join(lines[len(lines) // 2:]))
    assert import_run().count("\n") == 1
    assert events() == events("-i", "all.data")[-len(logged_ticks(stored)):]


def test_another_program(stored):
    Path("other").write_bytes(Path("turns").read_bytes().replace(b"turns.c", b"other.c"))
    assert re.search(r"log:4: the log does not match other, .* give --elf",
                     import_run(elf="other", status=1))
    assert re.search(r"log:4: unknown event id .* give --elf", import_run(elf=None, status=1))
    assert not Path("ptsight.data").exists()


def test_an_unknown_id(stored):
    Path("older").write_bytes(Path("turns").read_bytes().replace(b"\tturn\t", b"\tturf\t"))
    said = import_run(elf="older")
    assert re.search(rf"log:\d+: unknown event id 0x\w+, the first of {4 * STORED_ROUNDS} ", said)
    assert "definition" in complaints() and len(events("-e", "told")) == 4 * STORED_ROUNDS
    assert "unknown" not in import_run("--elf", "turns", elf="older")
    assert_all_turns(STORED_ROUNDS)


@pytest.mark.parametrize("size", [-8, 10])
def test_a_cut_payload_file(stored, size):
    file = max(stored.glob("*.bin"))
    file.write_bytes(file.read_bytes()[:size])
    assert re.search(f"{file} is cut.* give --partial", import_run(status=1))
    assert re.search("is cut; events lost: 1|lacks the payload file", import_run("--partial"))
    lost = 1 if size < 0 else STORED_ROUNDS
    assert len(events("-e", "told")) == 4 * STORED_ROUNDS - lost
    assert re.search(f"{lost} events? w.* lost", complaints())


def test_payload_files_that_are_missing_or_of_another_run(stored):
    for file in stored.glob("*.bin"):
        file.unlink()
    assert re.search("log:2: run lacks the payload file.* --payloads", import_run())
    assert len(events("-e", "turn")) == 4 * STORED_ROUNDS
    assert f"were lost: {4 * STORED_ROUNDS} in a payload file" in complaints()

    shutil.copytree("flow", "other")
    file = max(Path("other").glob("*.bin"))
    file.write_bytes(file.read_bytes()[:24].ljust(4096, b"\x07"))
    assert f"does not match {file}" in import_run("--payloads", "other", status=1)
    file.write_text("Something else that has such a name.")
    assert f"{file} is not a payload file" in import_run("--payloads", "other", status=1)
    assert "cannot look for payload files" in import_run("--payloads", "nowhere", status=1)


def test_cut_and_doubled_logs(stored):
    log = stored / "log"
    text = log.read_text()
    log.write_text(text[:-9])
    assert re.search(r"log:\d+: the log is cut here; give --partial", import_run(status=1))
    import_run("--partial")
    assert len(events()) == 8 + 8 * STORED_ROUNDS and "ended early" in complaints()

    log.write_text(text[:text.rindex("\n", 0, len(text) // 2) + 1])
    assert "log ends before run/ptsight-" in import_run()
    assert "partial (ended early)" in complaints()
    log.write_text(text + text)
    assert "the time goes back" in import_run(status=1)
    log.write_text(text + re.sub(r"(?m)^ *(?=\d)", "1", text))
    assert "was overwritten" in import_run(status=1)


def test_damage_is_survived(stored):
    for path in max(stored.glob("*.bin")), Path("turns"):
        whole = path.read_bytes()
        start = max(whole.find(b"point\tturn") - 24, 0)
        for at in range(start, start + 64, 3):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x8f]) + whole[at + 1:])
            done = ptsight("import", "gem5", "--log", "run/log", "--elf", "turns", status=None)
            assert done.returncode in (0, 1)
        path.write_bytes(whole)


@pytest.mark.parametrize("model, compiler_flag", [("timing", "-O0"), ("o3", "-O2")])
def test_four_cores_in_gem5(model, compiler_flag):
    find_gem5()
    simulate("run", build_guest("turns.c", "-static", compiler_flag), 50, model=model)
    assert import_run().count("\n") == 1
    assert_all_turns(50)


@pytest.mark.parametrize("model", ["timing", "o3"])
def test_four_cores_with_their_flow_in_gem5(model):
    find_gem5()
    simulate("run", build_guest("turns.c", "-static"), 10, model=model,
             flags=FLOW_FLAGS + ",Branch")
    assert import_run().count("\n") == 1
    assert_cores_are_threads(10)
    assert report().gaps == 0 and not complaints()


def test_a_fork_a_library_and_a_loss_in_gem5():
    find_gem5()
    head = "#include <ptsight/tracepoint.h>\n"
    Path("say.c").write_text(head + "void say(int n) { PTSIGHT_EVENT(said, PTSIGHT_I32(n, n)); }")
    Path("parent.c").write_text(head + """char large[5000];
        int main(void) {
            say(0);
            int status, child = fork();
            if (child)
                wait(&status);
            say(child ? 2 : 1);
            if (child)
                PTSIGHT_EVENT(large, PTSIGHT_ARRAY(bytes, u8, large, sizeof(large)));
        }""")
    library = build_guest(Path("say.c").resolve(), "-shared", "-fPIC", out="say.so")
    simulate("run", build_guest(Path("parent.c").resolve(), library), model="atomic")
    import_run("--elf", library, elf="parent")
    assert [(event["pid"], event["args"]["n"]) for event in events()] == [
        (100, 0), (101, 1), (100, 2)]
    assert "1 too large" in complaints()


def test_a_thread_with_only_small_events_has_its_process_in_gem5():
    find_gem5()
    Path("small.c").write_text("""#include <pthread.h>
        #include <ptsight/tracepoint.h>
        void *say(void *n) { PTSIGHT_EVENT(said, PTSIGHT_I64(n, (long)n)); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, say, 0); pthread_join(t, 0); }""")
    simulate("run", build_guest(Path("small.c").resolve(), "-static"), model="atomic")
    import_run(elf="small")
    assert [(event["pid"], event["tid"]) for event in events()] == [(100, 101)]


def test_a_point_adds_at_most_ten_cycles_in_gem5():
    find_gem5()
    printed = run(sys.executable, "-B", TESTS.parent / "bench/gem5_points.py", BUILD).stdout
    added = [float(cycles) for cycles in re.findall(r"a point, \w+ words, cycles +(\S+)", printed)]
    assert len(added) == 8 and 0 < max(added) <= 10
