"""ptsight destroys no file, and keeps no process waiting for its own sake."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import signal
import stat
import subprocess
import termios
import time
from pathlib import Path

import pytest

from guests import attaches, is_native, proc
from harness import PTSIGHT, TESTS, build, build_text, ptsight, report, run, wait_until
from test_partial import kinds

EXPORTS = "callgrind", "html", "lcov", "llvm-profile", "perfetto", "pprof", "sqlite"
WRITERS = [("record", "-o", "{}", "--", "./program", "argument"),
           ("top", "-o", "{}", "--", "./program", "argument"),
           ("top", "--save", "{}", "--", "./program", "argument"),
           ("top", "-o", "{}", "-i", "trace"), ("pack", "-o", "{}", "-i", "trace"),
           ("report", "--shard", "1/2", "-o", "{}", "-i", "trace"),
           *(("export", "--format", form, "-o", "{}", "-i", "trace") for form in EXPORTS)]

# It counts its rounds in a file.
BUSY = """
    #include <ptsight/tracepoint.h>
    #include <stdio.h>
    #include <unistd.h>
    volatile long rounds, sum;
    #define F(n) __attribute__((noinline)) void function_##n(void) { if (sum++ & 1) sum += 2; }
    #define CALL(n) function_##n();
    #define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8)
    #define ALL(X) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8)
    ALL(F)
    int main(void) {
        while (access("go", F_OK)) {
            for (int i = 0; i < 1000; i++) {
                ALL(CALL)
                PTSIGHT_POINT(turn, i);
            }
            FILE *out = fopen("rounds.new", "w");
            fprintf(out, "%ld", ++rounds);
            fclose(out);
            rename("rounds.new", "rounds");
        }
    }"""


@pytest.fixture
def traced():
    build_text("int main(void) { return 0; }")
    ptsight("record", "-o", "trace", "--", "./program")
    Path("argument").write_text("the program's input")


def write(writer, name, **options):
    return ptsight(*(word.format(name) for word in writer), **options)


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: " ".join(writer[:3]))
def test_no_output_costs_a_file(writer, traced):
    os.symlink("program", "link")
    inputs = ["program", "link", *(["trace", "program.c"] if "-i" in writer else ["argument"])]
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for name in inputs:
        assert name in write(writer, name, status=1).stderr
        assert {name: Path(name).read_bytes() for name in os.listdir()} == before

    # What is no input and no earlier output is refused, or kept; and so is what was kept.
    Path("notes").write_text("precious")
    for _ in range(3):
        write(writer, "notes", status=None)
        assert "precious" in [path.read_text(errors="replace") for path in Path().glob("notes*")]
    assert not list(Path().glob("notes.??????"))

    for _ in range(3):
        write(writer, "output")
        assert stat.S_IMODE(os.stat("output").st_mode) == 0o600
    assert Path("output.old").exists() == (writer[0] == "record" or "--save" in writer)


@pytest.mark.quick
def test_snapshots_do_not_replace_a_saved_profile(traced):
    Path("profile").write_text(text := json.dumps(report("-i", "trace")))
    ptsight("top", "--json", "-o", "profile", "--", "./program", status=1)
    assert Path("profile").read_text() == text


def test_a_recording_that_cannot_start_leaves_both_older_traces(traced):
    Path("exit.S").write_text(".globl _start\n_start: mov $1, %eax; int $0x80\n")
    run("cc", "-m32", "-nostdlib", "-static", "exit.S", "-o", "exit32")
    shutil.copy("trace", "trace.old")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for program in "./exit32", "./missing":
        assert ptsight("record", "--backend", "soft", "-o", "trace", program,
                       status=None).returncode
        assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_an_empty_file_becomes_private_and_a_log_is_added_to(traced):
    Path("empty").touch(0o644)
    ptsight("record", "-o", "empty", "--", "./program")
    assert stat.S_IMODE(os.stat("empty").st_mode) == 0o600
    Path("log").write_text("earlier\n")
    run("sh", "-c", '"$0" export --format lcov -i trace -o /dev/stdout >>log', PTSIGHT)
    assert Path("log").read_text().startswith("earlier\nTN:")


def busy():
    return build_text(BUSY, f"-I{TESTS.parent / 'include'}")


def rounds():
    return int(wait_until(lambda: Path("rounds").exists() and Path("rounds").read_text()))


def assert_goes_on():
    """A hundred rounds are many times what the rings between it and the recorder hold."""
    start = rounds()
    wait_until(lambda: rounds() > start + 100)


def fill(fd):
    """Make the pipe or terminal of fd take no more."""
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)
    fcntl.fcntl(fd, fcntl.F_SETFL, flags | os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(fd, bytes(4096))
    fcntl.fcntl(fd, fcntl.F_SETFL, flags)


@attaches
@pytest.mark.parametrize("command, ending", [("top", "--duration"), ("top", signal.SIGINT),
                                             ("top", signal.SIGTERM), ("record", signal.SIGINT)])
def test_a_stalled_reader_holds_up_no_process(command, ending, processes):
    guest = processes.start(busy())
    rounds()
    unread, full = os.pipe()
    fill(full)
    options = ["--duration", "0.5", "--save", "saved"] if ending == "--duration" else []
    with subprocess.Popen([PTSIGHT, command, "--backend", "soft", "-p", str(guest.pid), *options],
                          stdout=full, stderr=full) as recorder:
        try:
            # The duration may be over before anybody looks, but the file shows that it began.
            wait_until(lambda: Path("saved").exists() if options else not is_native(guest.pid))
            assert_goes_on()
            if not options:
                recorder.send_signal(ending)
            wait_until(lambda: is_native(guest.pid))
            if ending != signal.SIGTERM:  # then it still has output to deliver, until told again
                assert recorder.poll() is None
                wait_until(lambda: recorder.send_signal(signal.SIGINT) or time.sleep(0.1)
                           or recorder.poll())
            assert recorder.wait(30) in (128 + signal.SIGINT, 128 + signal.SIGTERM)
        finally:
            recorder.kill()
            os.close(unread), os.close(full)
    assert command == "top" or report().calls("function_10")


@attaches
def test_a_stopped_terminal_holds_up_no_process(processes):
    guest = processes.start(busy())
    rounds()
    master, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    with subprocess.Popen([PTSIGHT, "top", "--backend", "soft", "-p", str(guest.pid)],
                          stdin=terminal, stdout=terminal, stderr=terminal,
                          env={**os.environ, "TERM": "xterm"}) as top:
        try:
            wait_until(lambda: not is_native(guest.pid))
            assert_goes_on()
            top.terminate()
            wait_until(lambda: is_native(guest.pid))
            assert top.wait(30) == 128 + signal.SIGTERM
        finally:
            top.kill()
            os.close(master), os.close(terminal)


@pytest.mark.parametrize("way", [pytest.param("attached", marks=attaches), "soft", "events"])
def test_a_stopped_ptsight_holds_up_no_process(way, processes):
    if way == "attached":
        guest = processes.start(busy())
        rounds()
        recorder = processes.attach(guest.pid)
    else:
        recorder = processes.start(PTSIGHT, "record", "--backend", way, "--", busy())
        assert way in recorder.stderr.readline()
    assert_goes_on()
    recorder.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in proc(recorder.pid, "stat"))
    assert_goes_on()
    recorder.send_signal(signal.SIGCONT)
    if way == "attached":
        wait_until(lambda: is_native(guest.pid))
    Path("go").touch()
    said = recorder.finish()
    if way == "events":
        assert "lost_events" in kinds(json.loads(ptsight("events", "--counts", "--json").stdout))
        return
    found = report()
    assert "ptsight was stopped" in said and "ended_early" in kinds(found)
    assert found["gaps"]["lost"] == found.gaps == 1


def test_a_stop_of_the_whole_job_loses_nothing(processes):
    recorder = processes.start(PTSIGHT, "record", "--backend", "soft", "--", busy())
    assert_goes_on()
    os.killpg(recorder.pid, signal.SIGSTOP)
    time.sleep(1.2)
    os.killpg(recorder.pid, signal.SIGCONT)
    Path("go").touch()
    recorder.finish()
    assert report()["whole"] and report().calls("function_10") == 1000 * rounds()


def test_tracepoints_outlast_a_cleared_environment():
    program = build("traced.c", f"-I{TESTS.parent / 'include'}")
    ptsight("record", "--backend", "events", "--", program)
    expected = json.loads(ptsight("events", "--counts", "--json").stdout)["counts"]
    ptsight("record", "--backend", "events", "--", "env", "-i", program)
    assert json.loads(ptsight("events", "--counts", "--json").stdout)["counts"] == expected


def test_tracepoints_that_cannot_reach_the_recorder_leave_a_mark():
    if run("unshare", "-ri", "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    program = build("traced.c", f"-I{TESTS.parent / 'include'}")
    ptsight("record", "--backend", "events", "--", "sh", "-c", '"$0"; unshare -ri "$0"', program)
    assert "were not recorded" in ptsight("events", "--counts").stderr
    assert kinds(json.loads(ptsight("events", "--counts", "--json").stdout)) == ["lost_events"]


def test_a_trace_that_the_program_cleans_away_is_put_back():
    for clean in "rm trace", "rm trace; echo mine >trace":
        said = ptsight("record", "-o", "trace", "--", "sh", "-c",
                       f"until [ -e trace ]; do :; done; {clean}").stderr
        assert "is put back" in said and report("-i", "trace")["whole"]
        os.remove("trace")
    assert Path("trace.old").read_text() == "mine\n"
    said = ptsight("record", "-o", "trace", "--", "sh", "-c",
                   "until [ -e trace ]; do :; done; echo mine >trace", status=None).stderr
    assert "written to by something else" in said and "wrote" not in said


def test_the_files_of_other_tools_are_kept(traced):
    Path("coverage").write_text("TN:\nSF:a.c\nDA:1,1\nend_of_record\n")
    for _ in range(2):
        ptsight("export", "--format", "lcov", "-i", "trace", "-o", "coverage")
    assert "SF:a.c" in Path("coverage.old").read_text()
    Path("trace.kernel").write_text("mine")
    ptsight("record", "-o", "trace", "true")
    assert Path("trace.kernel").read_text() == "mine"


def test_a_ptsight_that_is_stopped_within_an_exec_holds_up_no_process(processes):
    """The first stop that finds a child under ptrace is the test."""
    loop = "until [ -e go ]; do /bin/true; echo $((n += 1)) >rounds.new; mv rounds.new rounds; done"
    recorder = processes.start(PTSIGHT, "record", "--backend", "soft", "--", "sh", "-c", loop)
    assert_goes_on()
    shell, = proc(recorder.pid, f"task/{recorder.pid}/children").split()

    def stop_while_it_holds():
        recorder.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in proc(recorder.pid, "stat"))
        with contextlib.suppress(OSError):
            for child in proc(shell, f"task/{shell}/children").split():
                if f"TracerPid:\t{recorder.pid}" in proc(child, "status"):
                    return True
        recorder.send_signal(signal.SIGCONT)

    wait_until(stop_while_it_holds)
    assert_goes_on()
    Path("go").touch()
    recorder.finish()
