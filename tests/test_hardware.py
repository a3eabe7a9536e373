"""The hardware back ends: on a double of the kernel, on the real one, and on PT and LBR if any."""

import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

import foreign
import perfdata
from harness import (REAL_PTSIGHT, TESTS, Report, build, build_text, find_perf, in_shards,
                     limited, ptsight, report, run, wait_until)
from machine import (BROADWELL, DEVICES, ENTER, HAND_ON, IDLE, LEAVE, PT_TYPE, SAMPLE, SIGNAL,
                     SKYLAKE, YIELD, Machine, Script, real_cpus)
from packets import Program, function, stop_at, sync, tnt, tsc
from replay import COMM, EXIT, FORK, MODE_64, PGD, PSB, PSBEND, TSC, Replay, split

CORPUS = Path(os.environ.get("PTSIGHT_CORPUS", "../shared/corpus")).resolve()
LOST, SAMPLE_RECORD, AUX, SWITCH, SWITCH_CPU_WIDE = 2, 9, 11, 14, 15
OWN_END = perfdata.OWN_HEADER + 6
END_WHOLE, END_CHILDREN_LEFT, END_AS_ASKED = 0, 4, 5
TASK = (77, 77)
LOW_LOCK_LIMIT = limited(resource.RLIMIT_MEMLOCK, 64 << 10)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardware")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def crew(shelf):
    program = build("crew.c", "-Wl,-z,now", out=shelf / "crew")
    ptsight("record", "--no-hints", "-o", shelf / "crew.data", "--", program)
    replay = Replay(shelf / "crew.data")
    assert len(replay.turns) >= 9
    return replay


@pytest.fixture(scope="module")
def puppet(shelf):
    return build("puppet.c", "-ldl", out=shelf / "puppet")


def records(*kinds):
    return [record for record in perfdata.records(Path("ptsight.data").read_bytes())
            if record.type in kinds]


def chunks(cpu):
    """The offset and the bytes of each piece of a CPU's packets."""
    return [(struct.unpack_from("<Q", record.body, 16)[0], bytes(record.packets))
            for record in records(perfdata.AUXTRACE)
            if struct.unpack_from("<I", record.body, 40)[0] == cpu]


def packets_of(cpu):
    return [packet for _, data in chunks(cpu) for packet in split(data)]


def cuts():
    return [struct.unpack_from("<Q", record.body, 8)[0] for record in records(AUX)]


def mappings():
    return [(struct.unpack_from("<i", record.body, 8)[0],
             bytes(record.body[72:]).split(b"\0")[0].decode(),
             *struct.unpack_from("<QQQ", record.body, 16)) for record in records(perfdata.MMAP2)]


def end_reason():
    last, = (record for record in records(perfdata.EVENT_UPDATE)
             if perfdata.own_subtype(record) == OWN_END)
    return struct.unpack_from("<Q", last.body, 40)[0]


def perf(*arguments, path="ptsight.data"):
    done = run(find_perf(), arguments[0], "-i", path, *arguments[1:])
    assert "error" not in done.stdout + done.stderr and "out of order" not in done.stderr
    return done.stdout


@cache
def flows_by_perf(path):
    flows = {}
    for line in perf("script", "--itrace=i1ie", "-F", "tid,ip", path=path).splitlines():
        tid, address = line.split()
        flows.setdefault(tid, []).append(address)
    return flows


def assert_same_as(crew):
    found = report()
    assert found.gaps == 0 and found.counts() == report("-i", crew.path).counts()
    assert found["backend"] == "pt"
    merged = in_shards(2, "--json", "--tree", size=20000)
    assert merged.stdout == ptsight("report", "--json", "--tree").stdout
    assert flows_by_perf(Path("ptsight.data").resolve()) == flows_by_perf(crew.path)


def filler(size):
    """Packets that all differ, so that each shows where it came from."""
    data = b"".join(PSB + b"\x02\x23" if n % 200 == 0 else b"\x6d" + n.to_bytes(6, "little")
                    for n in range(size // 6))
    return data[:size]


# Packets, through the double.

def test_threads_that_move_between_cpus_and_wrap_the_rings_are_decoded_whole(crew):
    machine = Machine()
    done = machine.play(crew.script(machine.cpus), "--buffer", "16K")
    assert "using Intel PT (pt), with cycle counts and 16 KiB" in done.stderr
    assert all(sum(len(data) for _, data in chunks(cpu)) > 2 * 16384 for cpu in machine.cpus)
    assert end_reason() == END_WHOLE and not cuts()
    assert_same_as(crew)
    assert [len(flow) > 50000 for flow in flows_by_perf(crew.path).values()] == [True] * 3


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


# What is asked of the kernel.

@pytest.mark.parametrize("caps, options, config", [
    (SKYLAKE, [], 0x300e603),
    (SKYLAKE, ["--no-cycles"], 0x300e601),
    (SKYLAKE, ["--pt-terms", "noretcomp,mtc_period=9,psb_period=0,cyc_thresh=2"], 0x126e03),
    (SKYLAKE, ["--pt-terms", "pt=0"], 0x300c602),
    ({**SKYLAKE, "mtc_periods": 0x40, "psb_periods": 3}, [], 0x101a603),
    (BROADWELL, [], 0x2401),
])
def test_the_config_fits_the_cpu_and_is_stored(caps, options, config):
    machine = Machine(caps=caps)
    machine.play(Script(), *options)
    assert [(event["cpu"], int(event["config"], 16)) for event in machine.log("open")
            if event["type"] == str(PT_TYPE)] == [("0", config), ("2", config)]
    assert f"config: {config:#x}" in perf("evlist", "-v")
    dump = re.sub(" +", " ", perf("report", "-D") + perf("report", "--header-only"))
    for line in ("Time Muliplier 1600", "Time Zero 1000000000", "TSC:CTC numerator 168",
                 "Max non-turbo ratio 21", "Per-cpu maps 1", "cpuid : GenuineIntel,6,85,4"):
        assert line in dump
    header = records(perfdata.EVENT_UPDATE)[0]
    assert struct.unpack_from("<QQ", header.body, 40) == (1, 6 << 16 | 85 << 8 | 4)


def function_range(program, name):
    """In a position-independent program, the addresses of code are its offsets."""
    start, size = re.search(rf"(\w+) (\w+) T {name}\n", run("nm", "-S", program).stdout).groups()
    return int(start, 16), int(size, 16)


def test_filters_become_ranges_of_files(puppet):
    (begin, size), (end, end_size) = (function_range(puppet, name) for name in ("begin", "end"))
    machine = Machine()
    for filters, text in [
        (["begin"], f"filter {begin:#x}/{size:#x}@{puppet}"),
        ([f"begin / end @ {puppet}"], f"filter {begin:#x}/{end + end_size - begin:#x}@{puppet}"),
        ([f"4096/0x20@{puppet}", "0x400000/16"], f"filter 0x1000/0x20@{puppet},"
                                                 "filter 0x400000/0x10"),
        ([f"filter begin @{puppet}, tracestop end"], f"filter {begin:#x}/{size:#x}@{puppet},"
                                                     f"stop {end:#x}/{end_size:#x}@{puppet}"),
    ]:
        machine.ptsight("record", *(f"--filter={each}" for each in filters), "--linger=0", "--",
                        puppet, "")
        assert machine.log("filter")[-2:] == [{"cpu": cpu, "text": text} for cpu in "02"]
        assert text in perf("report", "-D")


def test_the_rings_shrink_to_the_lock_limit():
    machine = Machine(locked_kb=700)
    done = machine.play(Script(), "--buffer", "4M", preexec_fn=LOW_LOCK_LIMIT)
    assert machine.log("ring")[-1]["size"] == str(128 << 10)
    assert "128 KiB instead of 4096" in done.stderr and "perf_event_mlock_kb is 516" in done.stderr

    # The command that it gives is enough.
    needed, = re.findall(r"sysctl kernel.perf_event_mlock_kb=(\d+)", done.stderr)
    machine.write({"proc/sys/kernel/perf_event_mlock_kb": needed, "quirks/locked_kb": 0})
    assert "4096 KiB for each CPU" in machine.play(Script(), "--buffer", "4M",
                                                   preexec_fn=LOW_LOCK_LIMIT).stderr


TEXT, MODULE = 0xffffffff81000000, 0xffffffffc0100000


def with_kernel(machine):
    code = bytearray(os.urandom(0x6000))
    code[0x1040:0x1043] = b"\x90\x90\xc3"  # schedule: nop, nop, ret
    header = b"\x7fELF\x02\x01\x01" + bytes(9) + struct.pack(
        "<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    header += struct.pack("<IIQQQQQQ", 1, 7, 0x1000, TEXT - 0x1000, 0, 0x4000, 0x4000, 4096)
    header += struct.pack("<IIQQQQQQ", 1, 7, 0x5000, MODULE, 0, 0x2000, 0x2000, 4096)
    machine.write({
        "kallsyms": f"{TEXT:x} T _text\n{TEXT + 64:x} T schedule\n{TEXT + 160:x} t next\n"
                    f"{TEXT + 0x2000:x} T _etext\n{MODULE:x} t probe\t[disk]",
        "modules": f"disk 4096 0 - Live {MODULE:#x}",
        "kcore": header.ljust(0x1000, b"\0") + code,
    }, "proc")
    return code


def test_the_kernel_is_mapped_and_its_code_is_kept():
    machine = Machine(root=True)
    code = with_kernel(machine)
    script = Script()
    enter = b"\xd1" + struct.pack("<Q", TEXT + 64)
    Replay.take_turn(script, 0, (TASK, [PSB, bytes([TSC]), MODE_64, PSBEND, enter, PGD]))
    machine.play(script, "--no-user", "--filter", "schedule")
    assert report().symbol("schedule")["self_instructions"] == 3
    assert machine.log("filter")[0]["text"] == f"filter {TEXT + 64:#x}/0x60"
    assert (machine.log("open")[0]["user"], machine.log("open")[0]["kernel"]) == ("0", "1")
    assert mappings() == [(-1, "[kernel.kallsyms]_text", TEXT, 0x2000, TEXT),
                          (-1, "[disk]", MODULE, 0x1000, 0)]

    kept = Path("ptsight.data.kernel")
    assert perf("script", "--kallsyms", kept / "kallsyms", "--itrace=i1ie", "-F",
                "ip,sym").count("schedule") == 3
    assert (kept / "kallsyms").read_text() == (machine.folder / "proc/kallsyms").read_text()
    core = (kept / "kcore").read_bytes()
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", kept / "kcore").stdout)
    assert {int(address, 16): core[int(at, 16):][:int(size, 16)] for at, address, size in loads} \
        == {TEXT: code[0x1000:0x3000], MODULE: code[0x4000:0x5000]}
    assert (kept / "kcore").stat().st_mode & 0o77 == 0

    (machine.folder / "proc/kcore").unlink()
    assert "cannot read /proc/kcore" in machine.play(script, "--kernel").stderr
    assert not kept.exists() and report()["gaps"]["missing_code"] == 1
    machine.write({"kallsyms": "0000000000000000 T _text", "sys/kernel/kptr_restrict": 2}, "proc")
    assert "kptr_restrict is 2" in machine.play(Script(), "--kernel").stderr


# Branch stacks.

def test_branch_stacks_reach_perf_and_the_report(crew):
    start, = (address - offset for path, address, offset in (
        (body[64:], *struct.unpack_from("<Q8xQ", body, 8)) for _, kind, _, body in crew.sideband
        if kind == perfdata.MMAP2) if b"/crew\0" in path)
    program = crew.path.with_suffix("")
    work, saw = (start + function_range(program, name)[0] for name in ("work", "saw"))
    machine = Machine()
    script = crew.begin(machine.cpus)
    for number in range(300):
        branch = struct.pack("<QQQ", work + 20, saw, 7 << 4 | (1 if number % 3 == 0 else 2))
        script.add(SAMPLE, machine.cpus[number % 2], (crew.pid, crew.pid),
                   struct.pack("<Q", saw) + branch * 16)
        if number % 20 == 0:
            script.add(YIELD)
    done = machine.play(script, "--backend", "lbr", "--period", "5000", "--buffer", "16K")
    assert "using branch stacks (lbr), sampled every 5000 cycles" in done.stderr
    assert Counter(perf("script", "-F", "brstacksym").replace("/-/-/7/", " ").split()) == {
        "work+0x14/saw+0x0/M": 1600, "work+0x14/saw+0x0/P": 3200}
    found = report()
    assert found["backend"] == "lbr" and found.symbol("saw")["module"] == "crew"


def test_each_kind_of_core_gets_its_own_event():
    machine = Machine(cpus=[0, 1, 2], atom_cpus=4)
    shutil.rmtree(machine.folder / DEVICES / "cpu")
    machine.write({"cpu_core/type": 4, "cpu_core/cpus": "0-1", "cpu_core/caps/branches": 32,
                   "cpu_atom/type": 10, "cpu_atom/cpus": "2", "cpu_atom/caps/branches": 32},
                  DEVICES)
    machine.play(Script(), "--backend", "lbr")
    assert [event["config"] for event in machine.log("open") if event["type"] == "0"] == [
        "0x400000000", "0x400000000", "0xa00000000"]


def test_amd_branch_sampling_counts_branches():
    machine = Machine(caps=None, brs=1)
    machine.write({"cpu/events/branch-brs": "event=0xc4"}, DEVICES)
    assert "taken branches" in machine.play(Script(), "--backend", "lbr").stderr


# Refusals.

@pytest.mark.parametrize("machine, options, words", [
    (dict(paranoid=3), [], ["paranoid is 3", "sudo sysctl kernel.perf_event_paranoid=2"]),
    (dict(), ["--kernel"], ["paranoid is 2", "sudo sysctl kernel.perf_event_paranoid=1"]),
    (dict(paranoid=1), ["-a"], ["paranoid is 1", "sudo sysctl kernel.perf_event_paranoid=0"]),
    (dict(paranoid=3), ["--backend=lbr"], ["paranoid is 3", "paranoid=2"]),
    (dict(other_user=1), [], ["is not the cause", "another user's", "sudo"]),
    (dict(seccomp=1), [], ["Operation not permitted", "seccomp", "--cap-add PERFMON"]),
    (dict(busy=1), [], ["it is in use", "pt_mode is 0", "end the other"]),
    (dict(locked_kb=5000), [], ["mlock_kb is 516", "ulimit -l is 64", "sudo sysctl"]),
    (dict(time_mult=0), [], ["does not follow the TSC"]),
    (dict(caps=None), [], ["no Intel PT that the kernel offers", "--backend soft"]),
    (dict(caps=BROADWELL), ["--pt-terms=cyc"], ["cannot do cyc", "caps/psb_cyc is 0"]),
    (dict(caps=BROADWELL), ["--filter=0x10/8"], ["no address filters"]),
    (dict(), ["--pt-terms=mtc_period=4"], ["allows 0, 3, 6, 9"]),
    (dict(), ["--pt-terms=psb_period=16"], ["from 0 to 15"]),
    (dict(), ["--pt-terms=cycles"], ["no term 'cycles'", "noretcomp, cyc"]),
    (dict(caps={**SKYLAKE, "ptwrite": 1}), ["--pt-terms=fup_on_ptw"], ["needs ptw"]),
    (dict(), ["--pt-terms=tsc=0"], ["tell threads apart"]),
    (dict(), ["--filter=begn"], ["no function 'begn'", "begin"]),
    (dict(), ["--filter=begin@nowhere"], ["cannot find nowhere"]),
    (dict(), ["--filter=0x10"], ["needs a size"]),
    (dict(), ["--filter=0x10/0"], ["empty"]),
    (dict(), ["--filter=start begin"], ["only filter and tracestop"]),
    (dict(), ["--filter=begin", "--filter=end", "--filter=main"], ["3 ranges", "has 2"]),
    (dict(root=True), ["-a", "--filter=begin"], ["leave out -a"]),
    (dict(), ["--no-hints"], ["--no-hints does not work with the pt", "--backend soft"]),
    (dict(), ["--backend=soft", "--kernel"], ["--kernel does not work with the soft"]),
    (dict(), ["--backend=lbr", "--snapshot=1M"], ["--snapshot does not work with the lbr"]),
    (dict(), ["--backend=auto", "--period=5000"], ["--backend lbr"]),
    (dict(caps=None), ["--backend=auto", "-a"], ["no Intel PT", "-a needs it"]),
])
def test_a_refusal_gives_its_cause_and_runs_nothing(machine, options, words, puppet):
    done = Machine(**machine).ptsight("record", "--backend=pt", *options, "--", puppet, "b",
                                      status=1, preexec_fn=LOW_LOCK_LIMIT)
    assert [word for word in words if word not in done.stderr] == []
    assert not done.stdout and not Path("ptsight.data").exists()


@pytest.mark.parametrize("machine, options, reason", [
    (dict(paranoid=3), [], "perf_event_paranoid is 3"),
    (dict(locked_kb=5000), [], "perf_event_mlock_kb is 516"),
    (dict(), ["--no-hints"], "for --no-hints"),
])
def test_auto_falls_back_to_software_and_says_why(machine, options, reason, puppet):
    done = Machine(**machine).ptsight("record", *options, "--", puppet, "b",
                                      preexec_fn=LOW_LOCK_LIMIT)
    assert re.search(rf"using the software recorder \(soft\).*{reason}", done.stderr)
    assert done.stdout == "b\n" and report().calls("begin") == 1


@pytest.mark.parametrize("name, status, words", [
    ("absent", 127, "not found"), ("./plain", 126, "chmod +x"), ("./script", 127, "interpreter"),
])
def test_a_program_that_cannot_run_is_told_from_a_refusal(name, status, words):
    Path("plain").touch()
    Path("script").write_text("#!/absent\n")
    Path("script").chmod(0o755)
    done = Machine().ptsight("record", "--backend=pt", "--linger=0", "--", name, status=status)
    assert words in done.stderr


def test_the_doctor_tells_what_works_and_what_would_allow_more():
    machine = Machine()
    machine.write({"proc/sys/kernel/yama/ptrace_scope": 1})
    found = json.loads(machine.ptsight("doctor", "--json", preexec_fn=LOW_LOCK_LIMIT).stdout)
    assert (found["backend"], found["virtual"], found["ptrace_scope"]) == ("pt", False, 1)
    assert found["pt"]["capabilities"]["mtc_periods"] == [0, 3, 6, 9]
    assert found["pt"]["ring_bytes"] == 256 << 10 and found["lbr"]["depth"] == 32
    assert found["lock_limit_bytes"] == (2 * 516 + 64) << 10
    commands = [advice["command"].split(".")[-1] for advice in found["advice"]]
    assert commands[:2] == ["perf_event_paranoid=1", "perf_event_paranoid=0"]
    assert commands[2].startswith("perf_event_mlock_kb=")
    assert machine.log("ring")[0]["cpu"] == "-1"  # it tries a ring that follows one thread

    machine.write({"proc/sys/kernel/perf_event_paranoid": 3})
    text = machine.ptsight("doctor").stdout
    assert re.search(r"Intel PT +present, but .*paranoid is 3", text)
    assert re.search(r"Back end +soft", text) and "kernel.perf_event_paranoid=2" in text


def test_the_doctor_agrees_with_record_on_this_machine():
    assert f"({diagnosis()['backend']})" in run(REAL_PTSIGHT, "record", "--", "true").stderr


# Sideband and breakpoints, from the real kernel.

@pytest.fixture
def real(puppet):
    """A machine whose one turn has packets, for snapshots to hold."""
    if max(real_cpus()) >= 63:
        pytest.skip("the double has room for 63 CPUs")
    machine = Machine(real=True)
    done = machine.ptsight("record", "--backend=pt", "--stop=end", "--", puppet, "", status=None)
    if "cannot open" in done.stderr or "ptrace is refused" in done.stderr:
        pytest.skip(f"the kernel refuses events or breakpoints here: {done.stderr}")
    assert done.returncode == 0, done.stderr
    machine.write({"log": ""})
    return machine


@contextmanager
def strings(process):
    """Yields a function that has the puppet obey a letter."""
    def pull(letter):
        process.stdin.write(letter)
        process.stdin.flush()
        assert process.stdout.readline() == letter + "\n"
    with process:
        try:
            yield pull
        finally:
            process.stdin.close()


PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def switched(machine, word, times):
    return lambda: len(machine.log(word)) == times * len(machine.cpus)


def test_the_sideband_of_threads_and_children_is_recorded(real, puppet):
    done = real.ptsight("record", "--", "sh", "-c", f"{puppet} Bf; exit 3", status=3)
    assert done.stdout == "B\nf\n" and end_reason() == END_WHOLE
    assert (len(records(FORK)), len(records(EXIT))) == (3, 4) and records(SWITCH)
    assert {str(puppet), "[vdso]"} < {path for _, path, *_ in mappings()}
    build_id = run("readelf", "-n", puppet).stdout.split("Build ID: ")[1].split()[0]
    assert f"{build_id} {puppet}" in perf("buildid-list")
    assert "COMM exec: puppet" in perf("script", "--show-task-events", "--show-switch-events")


def test_tracepoints_are_recorded_with_the_code_that_their_sites_became(real):
    """The double makes no packets for a real program, so those of one site are put in by hand."""
    program = build_text("""#include <ptsight/tracepoint.h>
        __attribute__((naked)) void site(void) { PTSIGHT_POINT(here); __asm__("ret"); }
        int main(void) { site(); }""", "-no-pie", f"-I{TESTS.parent / 'include'}")
    cpu = min(os.sched_getaffinity(0))
    real.ptsight("record", "--no-cycles", "--", "taskset", "-c", cpu, program)
    event = json.loads(ptsight("events", "--json").stdout)
    at = {line.split()[-1]: line.split()[0] for line in run("nm", program).stdout.splitlines()}
    site, handler = int(at["site"], 16), int(at["ptsight_enter_1"], 16)
    flow = sync(site, tsc(event["time"])) + stop_at(handler)
    piece = foreign.File().packets(-1, flow, real.cpus.index(cpu), cpu, event["time"]).records[-1]
    data = bytearray(Path("ptsight.data").read_bytes())
    last = records(perfdata.EVENT_UPDATE)[-1]
    start, size = struct.unpack_from("<QQ", data, 40)
    data[last.offset:last.offset], data[start + size + len(piece):] = piece, b""
    data[48:56], data[72:104] = struct.pack("<Q", size + len(piece)), bytes(32)  # no features
    Path("ptsight.data").write_bytes(data)
    shown = ptsight("script", "--insn-trace", "-F", "ip,sym,insn", "--xed").stdout
    assert re.findall(r"site\s+(\w+)", shown) == ["mov", "lea", "jmp"]


def test_children_that_are_left_running_are_named(real):
    with real.start("record", "--linger=0", "--", "sh", "-c", "exec 3<&0; cat <&3 2>&- &",
                    **PIPES) as process:
        assert process.wait() == 0 and "left children running" in process.stderr.read()
    assert end_reason() == END_CHILDREN_LEFT


def test_a_process_is_joined_with_all_of_its_threads(real, puppet):
    target = subprocess.Popen([puppet], encoding="utf-8", **PIPES)
    with strings(target) as pull:
        pull("t")
        threads = set(os.listdir(f"/proc/{target.pid}/task"))
        with real.start("record", "-p", max(threads, key=int)) as recorder:
            assert "using Intel PT" in recorder.stderr.readline()
            pull("B")
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait() == 0
        pull("b")
    assert {event["tid"] for event in real.log("open")} == threads
    assert (len(records(COMM)), len(records(FORK))) == (2, 2) and end_reason() == END_AS_ASKED
    assert (target.pid, str(puppet)) in [mapping[:2] for mapping in mappings()]


@pytest.mark.parametrize("command, function, reason", [
    (["b"], "begin", END_AS_ASKED),
    (["B"], "begin", END_AS_ASKED),
    (["qf"], "begin", END_AS_ASKED),
    (["p"], "getppid", END_AS_ASKED),
    ([""], "__libc_start_main", END_AS_ASKED),
    (["e"], "begin", END_WHOLE),
])
def test_no_trigger_is_missed_at_the_start(real, puppet, command, function, reason):
    for wrapper in ([], ["env"]):
        done = real.ptsight("record", "--trigger", function, "--", *wrapper, puppet, *command)
        assert end_reason() == reason and done.stdout.split() == list(command[0])


def test_each_trigger_writes_a_snapshot_until_the_last(real, puppet):
    script = Script()
    script.add(ENTER, real.cpus[0], TASK)
    script.packets(real.cpus[0], filler(718))
    real.load(script)
    with strings(real.start("record", "--trigger=begin", "--triggers=2", "--", puppet,
                            **PIPES)) as pull:
        pull("e")
        assert not real.log("disable")
        pull("B")
        wait_until(lambda: chunks(real.cpus[0]))
        pull("b")
        wait_until(switched(real, "disable", 2))
        pull("b")
    assert end_reason() == END_AS_ASKED and packets_of(real.cpus[0]) == list(split(filler(718)))


def test_a_trigger_is_found_in_a_library_that_is_loaded_late(real, puppet):
    build_text("void plugged(void) {}", "-shared", "-fPIC", out="plugin.so")
    real.write({"quirks/old_kernel": 1})
    with strings(real.start("record", "--trigger=plugged", "--", puppet, **PIPES)) as pull:
        pull("q")
        pull("l")
        wait_until(lambda: sum(event["type"] == "5" for event in real.log("output")) ==
                   len(real.cpus))
        pull("c")
    assert end_reason() == END_AS_ASKED


def test_start_and_stop_switch_all_threads_again_and_again(real, puppet):
    with strings(real.start("record", "--start=begin", "--stop=end", "--", puppet,
                            **PIPES)) as pull:
        for times, (start, stop) in enumerate(["bE", "Be", "be"], 1):
            pull("q")
            assert switched(real, "enable", times - 1)()
            pull(start)
            wait_until(switched(real, "enable", times))
            pull(stop)
            wait_until(switched(real, "disable", times))
    assert end_reason() == END_WHOLE


def test_a_crash_writes_the_snapshot_and_an_unknown_mark_is_named(real, puppet):
    script = Script()
    script.turn(real.cpus[0], TASK, filler(718))
    real.load(script)
    done = real.ptsight("record", "--trigger=begn", "--", puppet, "qx", status=128 + signal.SIGABRT)
    assert packets_of(real.cpus[0]) == list(split(filler(718)))
    assert "--trigger had no effect" in done.stderr and "begin" in done.stderr


# The hardware itself.

@cache
def diagnosis():
    return json.loads(run(REAL_PTSIGHT, "doctor", "--json").stdout)


def record_for_real(backend, *arguments):
    if not diagnosis()[backend]["works"]:
        pytest.skip(diagnosis()[backend]["problem"])
    run(REAL_PTSIGHT, "record", "--backend", backend, *arguments)


def test_real_pt_counts_every_call(crew):
    record_for_real("pt", "--no-cycles", "--", crew.path.with_suffix(""))
    found = report()
    assert [found.edge("work", name) for name in ("saw", "plane", "sand")] == [12000] * 3
    assert len(flows_by_perf(Path("ptsight.data").resolve())) == 3


def test_real_pt_counts_cycles_within_a_filter(crew):
    if not diagnosis()["pt"]["address_ranges"]:
        pytest.skip(diagnosis()["pt"]["problem"] or "this CPU has no address filters")
    record_for_real("pt", "--filter", "saw", "--", crew.path.with_suffix(""))
    found = report()
    assert (found.calls("saw"), found.calls("plane")) == (12000, 0)
    assert found["totals"]["cycles"] > 0


def test_real_pt_keeps_what_led_to_a_trigger(puppet):
    record_for_real("pt", "--trigger", "end", "--", puppet, "be")
    assert report().calls("begin") == 1 and end_reason() == END_AS_ASKED


def test_real_lbr_sees_the_calls(crew):
    record_for_real("lbr", "--period", "5000", "--", crew.path.with_suffix(""))
    assert records(SAMPLE_RECORD) and "/sand+0x0/" in perf("script", "-F", "brstacksym")
