"""What the hardware back ends ask of the kernel, and how they take a refusal."""

import json
import os
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

import perfdata
from hardware_runs import LOW_LOCK_LIMIT, TASK, diagnosis, mappings, perf, records
from harness import REAL_PTSIGHT, report, run
from machine import BROADWELL, DEVICES, PT_TYPE, SAMPLE, SKYLAKE, YIELD, Machine, Script
from replay import MODE_64, PGD, PSB, PSBEND, TSC, Replay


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
    dump = dump.replace("Muliplier", "Multiplier")  # as perf 6.1 has it
    for line in ("Time Multiplier 1600", "Time Zero 1000000000", "TSC:CTC numerator 168",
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
    machine = Machine(mlock_kb=516, locked_kb=700)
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
    assert Counter(re.findall(r"(\S+)/-/-/7/", perf("script", "-F", "brstacksym"))) == {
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
    (dict(mlock_kb=516, locked_kb=5000), [],
     ["mlock_kb is 516", "ulimit -l is 64", "sudo sysctl"]),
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


@pytest.mark.quick
@pytest.mark.parametrize("machine, options, reason", [
    (dict(paranoid=3), [], "perf_event_paranoid is 3"),
    (dict(mlock_kb=516, locked_kb=5000), [], "no room.*perf_event_mlock_kb is 516"),
    (dict(), ["--snapshot=8M"], "rings of 4096 KiB, less than 8192"),
    (dict(), ["--no-hints"], "for --no-hints"),
])
def test_auto_falls_back_to_software_and_says_why(machine, options, reason, puppet):
    done = Machine(**machine).ptsight("record", *options, "--", puppet, "b",
                                      preexec_fn=LOW_LOCK_LIMIT)
    assert re.search(rf"using the software recorder \(soft\).*{reason}", done.stderr)
    assert done.stdout == "b\n" and report().calls("begin") == 1


UNFIT = [
    (dict(mlock_kb=516), "rings of 256 KiB, less than 4096.*sudo sysctl"),
    (dict(mlock_kb=5000), "rings of 2048 KiB, less than 4096"),
    (dict(locked_kb=9000), "rings of 2048 KiB, less than 4096"),  # by other recordings
    (dict(lost_turns=1), "self-test.* 19999 times .* 19998 times.*--backend pt"),
    (dict(lost_turns=-1), "self-test.* 20000 times"),
    (dict(mute=1), "self-test.* 0 times"),
]


@pytest.mark.parametrize("settings, reason", UNFIT)
def test_auto_and_the_doctor_pass_over_unfit_pt_alike(settings, reason, puppet):
    machine = Machine(**settings)
    done = machine.ptsight("record", "--", puppet, "b", preexec_fn=LOW_LOCK_LIMIT)
    assert report()["backend"] == "soft" and report().calls("begin") == 1
    found = json.loads(machine.ptsight("doctor", "--json", preexec_fn=LOW_LOCK_LIMIT).stdout)
    why = found["why_not_pt"]
    assert found["backend"] == "soft" and found["pt"]["works"] and re.search(reason, why)
    assert f"(soft): {why}" in done.stderr
    assert f"soft: {why}" in machine.ptsight("doctor", preexec_fn=LOW_LOCK_LIMIT).stdout


@pytest.mark.parametrize("option", ["--backend=pt", "--no-cycles", "--buffer=64K"])
def test_unfit_pt_serves_whoever_asks_for_it(option):
    machine = Machine(mlock_kb=516, mute=1)
    assert "using Intel PT" in machine.play(Script(), option, preexec_fn=LOW_LOCK_LIMIT).stderr
    assert not machine.log("self-test")


def test_auto_takes_pt_once_its_remedy_is_followed(puppet):
    machine = Machine(mlock_kb=516)
    done = machine.ptsight("record", "--", puppet, "", preexec_fn=LOW_LOCK_LIMIT)
    needed, = re.findall(r"sysctl kernel.perf_event_mlock_kb=(\d+)", done.stderr)
    for allowed, size in (needed, 32768), (5124, 4096):
        machine.write({"proc/sys/kernel/perf_event_mlock_kb": allowed, "log": ""})
        done = machine.play(Script(), preexec_fn=LOW_LOCK_LIMIT)
        assert f"using Intel PT (pt), with cycle counts and {size} KiB" in done.stderr
        assert [event["config"] for event in machine.log("self-test")] == ["0x300e603"]
        found = json.loads(machine.ptsight("doctor", "--json", preexec_fn=LOW_LOCK_LIMIT).stdout)
        assert (found["backend"], found["why_not_pt"]) == ("pt", None)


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
    machine = Machine(mlock_kb=516)
    machine.write({"proc/sys/kernel/yama/ptrace_scope": 1})
    found = json.loads(machine.ptsight("doctor", "--json", preexec_fn=LOW_LOCK_LIMIT).stdout)
    assert (found["backend"], found["virtual"], found["ptrace_scope"]) == ("soft", False, 1)
    assert found["pt"]["capabilities"]["mtc_periods"] == [0, 3, 6, 9]
    assert found["pt"]["ring_bytes"] == 256 << 10 and found["lbr"]["depth"] == 32
    assert found["lock_limit_bytes"] == (2 * 516 + 64) << 10
    commands = [advice["command"].split(".")[-1] for advice in found["advice"]]
    assert commands[:2] == ["perf_event_paranoid=1", "perf_event_paranoid=0"]
    assert commands[2].startswith("perf_event_mlock_kb=")

    machine.write({"proc/sys/kernel/perf_event_paranoid": 3})
    text = machine.ptsight("doctor").stdout
    assert re.search(r"Intel PT +present, but .*paranoid is 3", text)
    assert re.search(r"Back end +soft", text) and "kernel.perf_event_paranoid=2" in text


def test_the_doctor_names_dockers_flags():
    machine = Machine(seccomp=1)
    assert "docker" not in machine.ptsight("doctor").stdout
    machine.write({".dockerenv": ""})
    assert re.findall(r"docker run (.*) \.\.\.", machine.ptsight("doctor").stdout) == [
        "--cap-add PERFMON", "--cap-add SYS_PTRACE", "--security-opt seccomp=unconfined"]


def test_the_doctor_agrees_with_record_on_this_machine():
    assert f"({diagnosis()['backend']})" in run(REAL_PTSIGHT, "record", "--", "true").stderr
