"""The hardware back ends on the real kernel, and on PT and LBR if there are any."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import foreign
import perfdata
from hardware_runs import (END_AS_ASKED, END_CHILDREN_LEFT, END_WHOLE, SAMPLE_RECORD, SWITCH, TASK,
                           chunks, diagnosis, end_reason, filler, flows_by_perf, mappings,
                           omitted, packets_of, perf, records)
from harness import REAL_PTSIGHT, TESTS, build_text, ptsight, report, run, wait_until
from machine import ENTER, Machine, Script, real_cpus
from packets import stop_at, sync, tsc
from replay import COMM, EXIT, FORK, split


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


@pytest.mark.parametrize("backend", ["pt", "lbr"])
def test_a_child_that_the_kernel_stops_tracing_is_stored_as_untraced(real, backend):
    """To root it is another user's set-user-ID program, and to others an unreadable one."""
    shutil.copy(shutil.which("true"), "guarded")
    if os.geteuid() == 0:
        if os.statvfs(".").f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path(
                "/proc/self/status").read_text():
            pytest.skip("set-user-ID has no effect here")
        os.chown("guarded", 65534, -1)
    os.chmod("guarded", 0o4111)
    if Path("/proc/sys/fs/suid_dumpable").read_text() == "1\n":
        pytest.skip("with fs.suid_dumpable at 1 the kernel traces on")
    done = real.ptsight("record", "--backend", backend, "--", "sh", "-c",
                        "for i in 1 2 3 4 5; do ./guarded; env true; done")
    (count, reason), = omitted("untraced_process")
    assert count == 5 and "(guarded)" in reason and reason in done.stderr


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


def while_the_recorder_sleeps(real, puppet, letters, *options):
    """The puppet obeys while the recorder is stopped, so that it sees all calls at once."""
    recorder = real.start("record", *options, "--", puppet, **PIPES)
    with strings(recorder) as pull:
        pull("q")
        pull("q")
        recorder.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
        for letter in letters:
            pull(letter)
        recorder.send_signal(signal.SIGCONT)


def test_a_stretch_that_was_missed_is_stored(real, puppet):
    while_the_recorder_sleeps(real, puppet, "bebe", "--start=begin", "--stop=end")
    (count, reason), = omitted("other")
    assert count == 1 and reason.startswith("2 of the 2 calls of the --start function")


def test_calls_of_a_mark_that_were_lost_are_stored(real, puppet):
    while_the_recorder_sleeps(real, puppet, "e" * 400 * len(real.cpus), "--stop=end")
    (count, reason), = omitted("other")
    assert count == 1 and "some calls went unnoticed" in reason


def test_a_mark_that_gets_no_breakpoint_is_stored(real, puppet):
    real.write({"quirks/no_debug_registers": 1})
    real.ptsight("record", "--stop=end", "--", puppet, "e")
    (count, reason), = omitted("other")
    assert count == 1 and "calls of end" in reason and "debug registers" in reason


def test_a_program_that_cannot_be_held_is_stored(real, puppet):
    without_ptrace = build_text("""#include <errno.h>
        long ptrace(int request, ...) { errno = EPERM; return -1; }""", "-shared", "-fPIC",
                                out="without_ptrace.so")
    real.environment.update(LD_PRELOAD=str(without_ptrace), ASAN_OPTIONS="verify_asan_link_order=0")
    real.ptsight("record", "--stop=end", "--", puppet, "")
    (count, reason), = omitted("other")
    assert count == 1 and "ptrace is refused" in reason


def test_a_crash_writes_the_snapshot_and_an_unknown_mark_is_named(real, puppet):
    script = Script()
    script.turn(real.cpus[0], TASK, filler(718))
    real.load(script)
    done = real.ptsight("record", "--trigger=begn", "--", puppet, "qx", status=128 + signal.SIGABRT)
    assert packets_of(real.cpus[0]) == list(split(filler(718)))
    assert "--trigger had no effect" in done.stderr and "begin" in done.stderr


# The hardware itself.

def record_for_real(backend, *arguments):
    if not diagnosis()[backend]["works"]:
        pytest.skip(diagnosis()[backend]["problem"])
    run(REAL_PTSIGHT, "record", "--backend", backend, *arguments)


def test_real_pt_passes_its_self_test():
    if not diagnosis()["pt"]["works"]:
        pytest.skip(diagnosis()["pt"]["problem"])
    assert "self-test" not in (diagnosis()["why_not_pt"] or "")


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
