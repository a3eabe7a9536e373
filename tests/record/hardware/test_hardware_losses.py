"""What the hardware back ends lose, and that the trace says so, through a double of the kernel."""

import random
import struct
import subprocess

import pytest

import foreign
import perfdata
from hardware_runs import TASK, chunks, cuts, omitted
from harness import report
from machine import END, ENTER, GUEST, HAND_ON, LAG, LEAVE, RACE, SAMPLE, YIELD, Machine, Script
from packets import Program, function, stop_at, sync, tnt, tsc
from replay import COMM, EXIT, FORK

RING = 16384
TASKS = [TASK, (77, 78), (77, 79)]


class Loops(Script):
    """Threads that spin in `kept`, which must be counted exactly, or in `spare`."""

    def __init__(self):
        super().__init__()
        self.program = Program(function("kept", "nop; jz kept") + function("spare", "jz spare"))
        self.instructions = 0
        self.map(TASK)
        for pid, tid in TASKS[1:]:
            self.record(0, TASK, FORK, 0, struct.pack("<IIIIQ", pid, pid, tid, pid, 0))

    def map(self, task):
        path = self.program.path
        where = struct.pack("<IIQQQ24xII", *task, *foreign.code_segment(path), 5, 2)
        self.record(0, task, perfdata.MMAP2, 2, where + foreign.padded(str(path)))

    def spin(self, cpu, at, size):
        """Writes exactly `size` bytes, and returns the turns of the loop."""
        start, stop = sync(at, tsc(self.tsc + 5)), stop_at(at)
        count = size - len(start + stop)
        self.packets(cpu, start + tnt("tttttt") * count + stop)
        return 6 * count

    def keep(self, cpu, size=500):
        self.instructions += 2 * self.spin(cpu, self.program.kept, size)

    def spare(self, cpu, size=500):
        self.spin(cpu, self.program.spare, size)

    def visit(self, cpu, task, work, size=500):
        self.add(ENTER, cpu, task)
        work(cpu, size)
        self.add(LEAVE, cpu, task)

    def check(self, gaps, *options):
        machine = Machine(paranoid=0)
        machine.play(self, "--buffer", RING, *options)
        # Nothing is switched on again once tracing is meant to be off.
        assert (machine.folder / "log").read_text().endswith("disable cpu=0\ndisable cpu=2\n")
        found = report()
        assert found.symbol("kept")["self_instructions"] == self.instructions
        assert found.gaps == found["gaps"]["truncated"] == len(cuts()) == gaps


@pytest.mark.parametrize("seed", range(6))
def test_a_run_with_several_cuts_loses_only_the_cuts(seed):
    chance, script = random.Random(seed), Loops()
    for _ in range(12):
        cpu, (task, other) = chance.choice([0, 2, 2]), chance.sample(TASKS, 2)
        script.add(ENTER, cpu, task)
        script.spare(cpu, RING + chance.randrange(1, 9000))
        kind = chance.choice(["stays", "leaves", "is followed"])
        if kind == "stays":
            script.add(YIELD)
            script.keep(cpu)
        script.add(LEAVE, cpu, task)
        if kind == "is followed":
            script.visit(cpu, other, script.spare)
        script.add(YIELD)
        for _ in range(chance.randrange(1, 8)):
            script.visit(chance.choice([0, 2]), chance.choice(TASKS), script.keep,
                         chance.randrange(100, 9000))
            script.add(YIELD)
    script.check(12)


@pytest.mark.parametrize("options", [[], ["-a"]])
@pytest.mark.parametrize("cpu", [0, 2])
def test_a_thread_that_keeps_its_cpu_is_traced_again_after_each_cut(cpu, options):
    script = Loops()
    script.add(ENTER, cpu, TASK)
    for _ in range(3):
        script.spare(cpu, 2 * RING)
        script.add(YIELD)
        script.keep(cpu, RING // 2)
        script.add(YIELD)
    script.check(3, *options)


def test_an_event_that_the_kernel_switches_off_without_a_record_leaves_a_gap():
    script = Loops()
    script.visit(2, TASKS[0], script.spare, 2 * RING)
    script.visit(2, TASKS[1], script.spare)  # it finds the ring full, and stays marked
    script.add(YIELD)
    script.visit(2, TASKS[1], script.keep)  # the mark takes effect as this ends
    script.visit(2, TASKS[0], script.keep)
    script.visit(2, TASKS[1], script.spare)  # untraced, though there is room
    script.visit(2, TASKS[0], script.keep)
    script.add(YIELD)
    script.visit(2, TASKS[1], script.keep)
    script.check(2)
    assert cuts() == [RING, RING + 1000]


def test_an_event_that_is_off_for_the_last_turn_leaves_a_gap_too():
    script = Loops()
    script.visit(2, TASKS[0], script.spare, 2 * RING)
    script.visit(2, TASKS[1], script.spare)
    script.add(YIELD)
    script.visit(2, TASKS[1], script.keep)
    script.add(ENTER, 2, TASKS[1])
    script.spare(2)
    script.check(2)


def test_threads_that_hand_a_stopped_event_on_are_traced_again():
    script = Loops()
    script.add(ENTER, 2, TASKS[0])
    script.spare(2, 2 * RING)
    for task, following in zip(TASKS, TASKS[1:] + TASKS[:1]):
        script.add(HAND_ON, 2, task)
        script.add(ENTER, 2, following)
        script.add(YIELD)
        script.keep(2)
    script.check(1)


def test_what_runs_while_a_running_event_is_restarted_lies_in_a_gap():
    script = Loops()
    script.add(ENTER, 2, TASK)
    script.keep(2, RING - 1000)
    script.add(YIELD)  # the kernel learns of this room only once it has truncated
    script.spare(2, 2000)
    script.keep(2)
    script.add(RACE)
    script.spare(2)
    script.add(YIELD)
    script.keep(2)
    script.check(2)
    assert cuts() == [RING, RING + 1500]


def test_a_pause_after_a_cut_stays_a_pause_and_is_no_gap():
    machine, script = Machine(), Loops()

    def reach(address):
        script.add(SAMPLE, 2, TASK, struct.pack("<Q", address))
        script.add(YIELD)

    with subprocess.Popen(["cat", machine.folder / "gate"]) as target:
        script.map((target.pid, target.pid))
        script.add(YIELD)
        for _ in range(2):
            reach(script.program.kept)
            script.visit(2, TASK, script.spare, 2 * RING)
            script.add(YIELD)
            script.visit(2, TASK, script.keep)
            reach(script.program.spare)
            for _ in range(3):
                script.visit(2, TASK, script.spare)
                script.add(YIELD)
        script.add(END)
        machine.load(script)
        try:
            machine.ptsight("record", "-p", target.pid, "--buffer", RING, "--start=kept",
                            "--stop=spare")
        finally:
            target.kill()
    assert cuts() == [RING, 2 * RING] and report().gaps == 2
    assert report().symbol("kept")["self_instructions"] == script.instructions
    assert sum(len(data) for _, data in chunks(2)) < 2 * RING + 1000  # none of the last pause


def test_a_consumer_that_falls_behind_loses_nothing():
    script = Loops()
    for number in range(80):  # forty rings of packets, and more records than a ring holds
        script.visit(2 * (number % 2), TASKS[number % 3], script.keep, RING // 2)
        for _ in range(10):
            script.visit(0, TASK, script.keep, 100)
        script.add(LAG)
    script.check(0)


def test_a_consumer_that_falls_too_far_behind_gets_one_cut():
    script = Loops()
    for number in range(300):  # the queue holds 64 rings, with their records
        script.visit(2, TASK, script.keep if number < 120 else script.spare, RING // 2)
        script.add(LAG)
    script.add(YIELD)
    script.visit(2, TASK, script.keep)
    script.check(1)
    assert 60 * RING < cuts()[0] < 66 * RING


def test_a_hole_in_a_snapshot_is_stored():
    script = Loops()
    script.add(ENTER, 2, TASK)
    script.keep(2)
    script.add(GUEST, 2)
    script.add(LEAVE, 2, TASK)
    Machine().play(script, "--snapshot", RING)
    (count, reason), = omitted("other")
    assert count == 1 and "snapshots may have holes" in reason


@pytest.mark.parametrize("between", [None, YIELD, LAG])
@pytest.mark.parametrize("options, count", [([], 2), (["-a"], 0)])
def test_an_exec_that_ends_before_it_maps_anything_is_an_untraced_process(between, options, count):
    script = Loops()
    script.visit(0, TASK, script.keep)
    # Each exec moves to a CPU whose ring is read earlier, or later.
    for pid, first, second, maps in [(90, 2, 0, False), (91, 2, 0, True), (92, 0, 2, True),
                                     (93, 0, 2, False)]:
        task, ids = (pid, pid), struct.pack("<IIIIQ", pid, 77, pid, 77, 0)
        where = struct.pack("<IIQQQ24xII", *task, 0x10000, 0x1000, 0, 5, 2)
        for cpu, *record in [
            (first, FORK, 0, ids),
            (first, COMM, 1 << 13, struct.pack("<II8s", *task, b"passwd")),
            *[(second, perfdata.MMAP2, 2, where + foreign.padded("//anon"))] * maps,
            (first if maps else second, EXIT, 0, ids),
        ]:
            script.record(cpu, task, *record)
            if between:
                script.add(between)
    Machine(paranoid=0).play(script, *options)
    assert [(found, reason.startswith("process 90 (passwd)"))
            for found, reason in omitted("untraced_process")] == [(count, True)] * (count > 0)
