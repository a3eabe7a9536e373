"""The hardware back ends' packets, through a double of the kernel."""

import json
import os
import struct
from pathlib import Path

import pytest

import foreign
import perfdata
from hardware_runs import (AUX, END_WHOLE, LOST, SWITCH, SWITCH_CPU_WIDE, TASK, assert_same_as,
                           chunks, cuts, end_reason, filler, flows_by_perf, mappings, packets_of,
                           records)
from harness import BUILD, Report, find_perf, report, run
from machine import (BROADWELL, END, ENTER, HAND_ON, IDLE, LEAVE, SIGNAL, STEP, YIELD, Machine,
                     Script)
from packets import Program, function, stop_at, sync, tnt, tsc
from replay import COMM, PSB, split

CORPUS = Path(os.environ.get("PTSIGHT_CORPUS", "../shared/corpus")).resolve()


def test_threads_that_move_between_cpus_and_wrap_the_rings_are_decoded_whole(crew):
    machine = Machine()
    done = machine.play(crew.script(machine.cpus), "--buffer", "16K")
    assert "using Intel PT (pt), with cycle counts and 16 KiB" in done.stderr
    assert all(sum(len(data) for _, data in chunks(cpu)) > 2 * 16384 for cpu in machine.cpus)
    assert end_reason() == END_WHOLE and not cuts()
    assert_same_as(crew)
    assert [len(flow) > 50000 for flow in flows_by_perf(crew.path).values()] == [True] * 3


def test_the_library_records_with_pt_too(crew):
    machine = Machine()
    machine.load(crew.script(machine.cpus), struct.pack(STEP, END, 0, 0, 0, 0, 0))
    run(BUILD / "library_profile", "cat", machine.folder / "gate",
        env={**machine.environment, "LD_LIBRARY_PATH": str(BUILD / "tests/double")})
    assert report()["backend"] == "pt" and report().counts() == report("-i", crew.path).counts()


def test_every_process_is_traced_with_one_event_for_each_cpu(crew):
    machine = Machine(paranoid=0)
    machine.play(crew.script(machine.cpus), "-a")
    assert {(event["tid"], event["inherit"]) for event in machine.log("open")} == {("-1", "0")}
    assert records(SWITCH_CPU_WIDE) and not records(SWITCH)
    assert any(pid == os.getpid() and "python" in path for pid, path, *_ in mappings())
    assert_same_as(crew)


def test_top_counts_the_same_when_turns_end_without_publishing_their_packets(crew):
    machine = Machine(caps=BROADWELL)
    script = crew.begin(machine.cpus)
    # The first turn's packets stay in the CPU while its thread goes on elsewhere.
    crew.take_turn(script, 0, crew.turns[0], leave=HAND_ON)
    script.add(ENTER, 0, TASK)
    for turn in crew.turns[1:]:
        crew.take_turn(script, 2, turn, 5000)
    script.add(LEAVE, 0, TASK)
    machine.play(crew.end(script, machine.cpus), "--json", "-o", "top.json", command="top")
    last = Report(json.loads(Path("top.json").read_text().splitlines()[-1]))
    assert last.gaps == 0 and last.counts() == report("-i", crew.path).counts()


def test_top_drops_what_it_cannot_decode_in_time():
    p = Program(function("spin", "nop; jz spin"))
    script = Script()
    where = struct.pack("<IIQQQ24xII", *TASK, *foreign.code_segment(p.path), 5, 2)
    script.record(0, TASK, perfdata.MMAP2, 2, where + foreign.padded(str(p.path)))
    segment = sync(p.spin, tsc(script.tsc + 15)) + tnt("tttttt") * 16000
    script.turn(0, TASK, segment * 4500 + stop_at(p.spin), 8 << 20)
    done = Machine(root=True).play(script, "--json", "-o", "top.json", command="top")
    last = Report(json.loads(Path("top.json").read_text().splitlines()[-1]))
    share = last["totals"]["instructions"] / (2 * 6 * 16000 * 4500)
    assert last.gaps == last["gaps"]["skipped"] > 0 and "fell behind" in done.stderr
    assert last["totals"]["decoded_percent"] == pytest.approx(100 * share, abs=1) and share < 0.9


def test_top_gets_the_packets_of_a_thread_that_keeps_its_cpu(crew):
    machine = Machine()
    script = crew.begin(machine.cpus)
    script.add(ENTER, 0, TASK)
    script.packets(0, filler(18 + 7 * 20))
    script.add(IDLE, 0)
    script.add(LEAVE, 0, TASK)
    machine.play(script, "--json", "-o", "top.json", "--save", "ptsight.data", command="top")
    assert len(packets_of(0)) == 22
    assert machine.log("filter") and len(machine.log("disable")) == len(machine.cpus)


@pytest.mark.parametrize("name", ["dynamorio/pt.bin", "IntelPT_summary/traced_data.bin",
                                  "perf_data_converter/perf.data.intel_pt-4.14"])
def test_real_packets_pass_unharmed_wherever_the_kernel_splits_them(name):
    if not (CORPUS / name).exists():
        pytest.skip("PTSIGHT_CORPUS names no folder of real recordings")
    data = (CORPUS / name).read_bytes()
    if data.startswith(b"PERFILE2"):
        data = max((bytes(record.packets) for record in perfdata.records(data)), key=len)
    data = data[data.index(PSB):]
    script = Script()
    for at in range(0, len(data), 997):
        script.turn(0, TASK, data[at:at + 997])
        script.add(YIELD)
    Machine().play(script, "--buffer", "16K")
    assert len(chunks(0)) > 1 and packets_of(0) == list(split(data))


def test_a_full_ring_is_one_cut_and_recording_goes_on():
    script = Script()
    script.turn(0, TASK, filler(30000))
    script.turn(0, TASK, filler(1000))
    script.add(YIELD)
    script.turn(0, TASK, filler(718))
    done = Machine().play(script, "--buffer", "16K")
    assert cuts() == [16384] and [offset for offset, _ in chunks(0)] == [0, 16384]
    kept = packets_of(0)
    assert kept[-102:] == list(split(filler(718)))
    assert 16384 - 7 < len(b"".join(kept[:-102])) < 16384  # less the half of a packet
    assert filler(30000).startswith(b"".join(kept[:-102]))
    assert "cuts in the packets: 1" in done.stderr and "--buffer" in done.stderr


def test_a_ring_found_full_without_a_record_is_a_cut_too():
    script = Script()
    script.turn(2, TASK, filler(16383))
    script.turn(2, TASK, filler(1000))
    script.add(YIELD)
    script.turn(2, TASK, filler(718))
    Machine().play(script, "--buffer", "16K")
    assert cuts() == [16383] and packets_of(2)[-102:] == list(split(filler(718)))
    assert struct.unpack_from("<I", records(AUX)[0].body, 48) == (2,)


@pytest.mark.quick
def test_a_cut_is_one_gap_in_the_report(crew):
    machine = Machine(cpus=[0])
    script = crew.begin([0])
    for turn in crew.turns:
        crew.take_turn(script, 0, turn, None if turn in crew.turns[3:6] else 1000)
        if turn is crew.turns[5]:
            script.add(YIELD)
    machine.play(crew.end(script, [0]), "--buffer", "16K")
    found = report()
    assert len(cuts()) == found.gaps == found["gaps"]["truncated"] == 1
    assert 18000 < sum(found.calls(name) for name in ("saw", "plane", "sand")) < 36000


def test_lost_sideband_is_counted_and_recording_goes_on():
    script = Script()
    for name in [b"flood"] * 1000 + [None, b"after"]:
        if name:
            script.record(0, TASK, COMM, 0, struct.pack("<II8s", *TASK, name))
        else:
            script.add(YIELD)
    done = Machine().play(script, "--buffer", "16K")
    lost, = (struct.unpack_from("<Q", record.body, 16)[0] for record in records(LOST))
    assert lost > 0 and len(records(COMM)) + lost == 1001
    assert bytes(records(COMM)[-1].body[16:21]) == b"after"
    assert f"lost records: {lost}" in done.stderr and report()["gaps"]["lost_sideband"] == 1
    assert f"lost {lost}" in run(find_perf(), "script", "-i", "ptsight.data",
                                 "--show-lost-events").stdout


def test_sideband_that_is_lost_at_the_very_end_is_a_gap_too():
    script = Script()
    for _ in range(1000):
        script.record(0, TASK, COMM, 0, struct.pack("<II8s", *TASK, b"flood"))
    assert "the trace has gaps" in Machine().play(script, "--buffer", "16K").stderr
    assert report()["gaps"]["lost_sideband"] == 1


def test_snapshots_start_at_a_psb_and_never_overlap():
    data = filler(7 * 20000)
    ends = [data.index(PSB, at) for at in (5000, 11000, 60000, 100000)]
    ends[3:] = [ends[2], ends[3]]  # nothing new for the fourth
    script = Script()
    for start, end in zip([0] + ends, ends):
        if end > start:
            script.turn(0, TASK, data[start:end])
        script.add(SIGNAL)
    machine = Machine()
    machine.play(script, "--snapshot", "16K")
    assert {ring["overwrites"] for ring in machine.log("ring")} == {"1"}

    taken = [(offset, b"".join(split(piece))) for offset, piece in chunks(0)]
    starts = [0, ends[0]] + [data.index(PSB, end - 16384) for end in (ends[2], ends[4])]
    assert [piece for _, piece in taken] == [
        data[start:end] for start, end in zip(starts, sorted(set(ends)))]
    assert all(offset + len(piece) + 8 < later for (offset, piece), (later, _) in
               zip(taken, taken[1:]))


def test_a_snapshot_holds_the_latest_turns_and_only_their_switches(crew):
    machine = Machine(cpus=[0])
    script = crew.begin([0])
    for _ in range(100):
        script.turn(0, TASK, b"\0")
    for turn in crew.turns:
        crew.take_turn(script, 0, turn, 9000)
    machine.play(crew.end(script, [0]), "--snapshot", "64K")
    assert 0 < len(records(SWITCH)) < 2 * len(crew.turns)
    whole, latest = flows_by_perf(crew.path), flows_by_perf(Path("ptsight.data").resolve())
    assert len(latest) > 1 and latest != whole
    assert all(whole[tid][-len(flow):] == flow for tid, flow in latest.items())
    assert report()["totals"]["instructions"] == sum(map(len, latest.values()))


def test_the_time_between_snapshots_is_a_gap(crew):
    machine = Machine(cpus=[0])
    script = crew.begin([0])
    for turn in crew.turns:
        crew.take_turn(script, 0, turn)
        if turn is crew.turns[4]:
            script.add(SIGNAL)
    machine.play(crew.end(script, [0]), "--snapshot", "256K")
    found = report()
    assert found.gaps == found["gaps"]["snapshot"] == 1
    assert found["totals"]["instructions"] == report("-i", crew.path)["totals"]["instructions"]
