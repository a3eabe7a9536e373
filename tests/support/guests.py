"""Processes that run beside a test: programs that take orders, and recorders of them."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PTSIGHT, build, report

THREADS = 4  # of obedient.c
RECORD = ("record", "--backend", "soft")

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
CAP_SYS_PTRACE = 19
CAPABILITIES = int(re.search(r"CapEff:\s(\w+)", Path("/proc/self/status").read_text())[1], 16)
IS_PRIVILEGED = bool(CAPABILITIES >> CAP_SYS_PTRACE & 1)
MAY_ATTACH = not SCOPE.exists() or int(SCOPE.read_text()) <= (2 if IS_PRIVILEGED else 0)
attaches = pytest.mark.skipif(not MAY_ATTACH, reason="kernel.yama.ptrace_scope forbids attaching")


class Process(subprocess.Popen):
    def __init__(self, *command, **options):
        super().__init__([str(word) for word in command], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                         start_new_session=True, **options)

    def ask(self, *lines):
        """Give orders, and return the last answer."""
        for line in lines:
            self.tell(line)
            answer = self.hear()
        return answer

    def tell(self, line):
        print(line, file=self.stdin, flush=True)

    def hear(self):
        return int(self.stdout.readline())

    def finish(self, status=0):
        """Close the input, wait for the end, and return the rest of the output and the errors."""
        out, errors = self.communicate(timeout=60)
        assert "Sanitizer" not in errors and "runtime error" not in errors, errors
        assert self.returncode == status, out + errors
        return out + errors


class Processes:
    """Starts processes, and remembers them so that none outlives the test."""

    def __init__(self):
        self.all = []

    def start(self, *command, **options):
        self.all.append(Process(*command, **options))
        return self.all[-1]

    def obedient(self, *recorder):
        """Start obedient.c, perhaps under a recorder. `program` is its own id."""
        process = self.start(*recorder, build("obedient.c", "-fcf-protection=none"))
        process.program = process.hear()
        return process

    def attach(self, pid, *options, command="record"):
        """Start a recorder, and wait until it has attached."""
        recorder = self.start(PTSIGHT, command, "--backend", "soft", "-p", pid, *options)
        said = recorder.stderr.readline()
        assert "software recorder (soft)" in said, said
        return recorder


def detach(recorder):
    """End a recording as Ctrl-C does, and return its report."""
    recorder.send_signal(signal.SIGINT)
    said = recorder.finish()
    assert "runs on\n" in said and "translated" not in said, said
    found = report()
    assert found.gaps == 0
    return found


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def state(pid):
    return re.search(r"State:\s(.)", proc(pid, "status"))[1]


def is_native(pid):
    maps = proc(pid, "maps")
    return "SYSV" not in maps and "memfd" not in maps and "rwx" not in maps and "[stack]" in maps


@pytest.fixture
def processes():
    started = Processes()
    yield started
    for process in started.all:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass
