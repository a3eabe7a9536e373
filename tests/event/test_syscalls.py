"""System calls as events, held to strace."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import build_text, ptsight, run
from timeline import Timeline

PROGRAM = r"""
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>
int ends[2];
__attribute__((noinline)) void load_settings(void) { open("no such \033file", O_RDONLY); }
void on_alarm(int number) { write(ends[1], "x", 1); }
void sockets(void) {
    struct sockaddr_un local = { AF_UNIX, "socket\0LEFT-OVER" }, abstract = { AF_UNIX, "\0a\0b" };
    struct sockaddr_in6 six = { AF_INET6, htons(80), 0, IN6ADDR_LOOPBACK_INIT };
    struct sockaddr_in four = { AF_INET, htons(53), { htonl(0x7f000001) } };
    int server = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bind(server, (void *)&local, sizeof(local));
    socklen_t size = sizeof(local);
    getsockname(server, (void *)&local, &size);
    sendmsg(server, &(struct msghdr){ &local, size }, MSG_DONTWAIT);
    connect(-1, (void *)&abstract, 6);
    connect(-1, (void *)&six, sizeof(six));
    connect(-1, (void *)&four, sizeof(four));
    connect(-1, (void *)8, 16);
}
int main(int argc, char **argv) {
    char *pages = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 2 * 4096, 4096);
    load_settings();
    int fd = open("made", O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
    write(fd, getenv("WORD"), strlen(getenv("WORD")));
    memset(pages, 'p', 2 * 4096);
    unlink(pages + 2 * 4096 - 5); // it runs off the end
    pages[2 * 4096 - 1] = 0;
    unlink(pages + 2 * 4096 - 5);
    unlink(pages + 4096);
    sockets();
    pipe(ends);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART }, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 300000 }, 0);
    read(ends[0], pages, 1);
    usleep(20000);
    syscall(4000, 1, 2, 3, 4, 5, 6);
    for (int i = 0; argc > 1 && i < atoi(argv[1]); i++)
        close(-1 - i);
    execl("/bin/true", "true", getenv("WORD"), NULL);
}
"""
SECRET = {**os.environ, "WORD": "SWORDFISH"}


def events(*options):
    lines = ptsight("events", "--syscalls", "--json", *options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def arguments(name, *options):
    return [event["args"] for event in events("-e", name, *options)]


def record(*options, rounds=0):
    ptsight("record", *options, "--", build_text(PROGRAM), rounds, env=SECRET)


@pytest.mark.quick
@pytest.mark.parametrize("options", [(), ("--timing",), ("--snapshot", "4M"), ("-z",)])
def test_arguments_are_decoded(options):
    record(*options)
    missing, made = arguments("openat")[2:4]
    assert missing.pop("duration_ns") > 0
    assert missing == {"dirfd": "AT_FDCWD", "path": "no such \033file", "flags": "O_RDONLY",
                       "mode": None, "result": -1, "error": "ENOENT"}
    assert (made["flags"], made["mode"], made["result"], made["error"]) == \
        ("O_WRONLY|O_CREAT|O_CLOEXEC", "0640", 3, None)
    bad, last, long = arguments("unlink")
    assert bad["path"].startswith("0x") and bad["error"] == "EFAULT"
    assert (last["path"], long["path"]) == ("pppp", "p" * 4095)
    assert [each["addr"] for each in arguments("bind,getsockname,sendmsg,connect")] == \
        ["socket"] * 3 + ["@a@b", "[::1]:80", "127.0.0.1:53", "0x8"]
    assert arguments("socket")[0]["type"] == "SOCK_DGRAM|SOCK_CLOEXEC"
    assert arguments("pipe2")[0]["fds"] == [5, 6]
    assert [(each["result"], each["error"]) for each in arguments("read", "--where", "fd == 5")] \
        == [(None, "ERESTARTSYS"), (1, None)]
    assert arguments("clock_nanosleep")[0]["duration_ns"] >= 20e6
    assert arguments("syscall_4000")[0]["arg5"] == "0x6"
    assert [(each["path"], each["result"]) for each in arguments("execve")] == [("/bin/true", 0)]
    assert arguments("exit_group") == [
        {"status": 0, "result": None, "error": None, "duration_ns": None}]


def test_buffers_and_the_environment_are_not_stored():
    record()
    stored = Path("ptsight.data").read_bytes()
    assert b"no such" in stored and b"SWORDFISH" not in stored and b"LEFT-OVER" not in stored


@pytest.mark.quick
def test_every_view_has_them():
    record(rounds=50000)
    failed, = events("--where", "path ~ no such*", "--stack")
    assert [frame["name"] for frame in failed["stack"] if "syscall_cancel" not in frame["name"]
            ][1:3] == ["load_settings", "main"]
    line = r'openat\(dirfd=AT_FDCWD, path="no such \\u001bfile", flags=O_RDONLY\) = -1 ENOENT <'
    assert re.search(line, ptsight("events", "--syscalls").stdout)
    closes = arguments("close", "--where", "error != null")
    assert [each["fd"] for each in closes] == list(range(-1, -50001, -1))
    counts = json.loads(ptsight("events", "--syscalls", "--counts", "--json").stdout)
    assert counts["events"] == json.loads(ptsight("info", "--json").stdout)["syscalls"]
    spans = json.loads(ptsight("events", "--syscalls", "--spans", "--json").stdout)["spans"]
    assert next(span for span in spans if span["name"] == "unlink")["count"] == 3

    calls = ptsight("script", "--call-trace").stdout.splitlines()
    at, = (number for number, text in enumerate(calls) if re.search(line, text))
    assert any("load_settings" in text for text in calls[at - 12:at])
    assert sum("close(fd=-" in text for text in calls) == 50000
    assert "exit_group(status=0) = ?" in ptsight("script", "--call-trace", "--last", 3).stdout


def test_the_timeline_has_them():
    record(rounds=1000)
    ptsight("export", "--format", "perfetto", "-o", "timeline", "--exclude", "close",
            "--min-duration", 1000)
    assert [each.arguments["path"] for each in Timeline("timeline").named("openat")][2] == \
        r"no such \x1bfile"
    assert "only the first 500 of" in ptsight("export", "--format", "perfetto", "-o", "timeline",
                                              "--max-slices", 500).stderr


def test_export_to_ctf():
    if not shutil.which("babeltrace2"):
        pytest.skip("babeltrace2 is not installed")
    record()
    ptsight("export", "--format", "ctf", "--syscalls", "-o", "ctf")
    assert re.search(r'openat: .*path = "made", flags = "O_WRONLY\|O_CREAT\|O_CLOEXEC", '
                     r'mode = "0640", result = "3", error = ""', run("babeltrace2", "ctf").stdout)


def test_they_are_left_out_unless_asked_for():
    record()
    assert "add --syscalls" in ptsight("events", status=1).stderr
    record("--no-syscalls")
    assert "has no system calls" in ptsight("events", "--syscalls", status=1).stderr


def test_a_flight_recording_keeps_only_the_latest():
    record("--snapshot", "32K", rounds=200000)
    closes = [each["fd"] for each in arguments("close", "--where", "fd < 0")]
    assert 1000 < len(closes) < 20000 and closes == list(range(closes[0], -200001, -1))


def test_a_call_that_a_kill_ends_is_there():
    ptsight("record", "sh", "-c", "sleep 100 & sleep 0.5; kill -9 $!; wait")
    assert [each["result"] for each in arguments("clock_nanosleep")].count(None) == 1


# Ids, and the sizes of files in /proc and of the folder that strace writes to.
VARYING = ("getpid", "gettid", "getppid", "set_tid_address", "read", "getdents64")


def by_strace(command):
    """Each process's calls, as (name, first path, error, result unless that varies)."""
    run("strace", "-ff", "-qq", "-xx", "-s", "5000", "-e", "signal=none", "-o", "strace", *command)
    for path in sorted(Path().glob("strace.*"), key=lambda path: int(path.suffix[1:])):
        calls = [re.match(r"(\w+)\((.*)\) += (\S+) ?(E\w+)?", line).groups()
                 for line in path.read_text().splitlines()]
        yield [(name, re.search(r'"([^"]*)"', given), error, result)
               for name, given, result, error in calls]


@pytest.mark.parametrize("command", [
    "ls -lR /usr/include/linux", "tar -cf /dev/null -C /usr include/asm-generic",
    "/usr/bin/python3 -B -c __import__('json')", "git version --build-options",
    "find /usr/include/x86_64-linux-gnu -name *.h -size +8k", "gzip -c -f /bin/sh"])
def test_real_programs_make_the_calls_that_strace_sees(command):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    ptsight("record", "--", *command.split())
    ours = events()
    (_, *theirs), = by_strace(command.split())  # less its own exec
    assert Counter(event["name"] for event in ours) == Counter(call[0] for call in theirs)
    # When an allocator needs more depends on the addresses that it got.
    for event, (name, text, error, result) in zip(
            sorted(ours, key=lambda event: event["name"] == "mmap"),
            sorted(theirs, key=lambda call: call[0] == "mmap")):
        given = event["args"]
        assert event["name"] == name
        if name == "rseq":  # which the recorder refuses
            continue
        assert given["error"] == error
        if "path" in given:
            assert given["path"] == bytes.fromhex(text[1].replace("\\x", "")).decode()
        if result.isdigit() and name not in VARYING and "/proc" not in str(given.get("path")):
            assert given["result"] == int(result, 8 if name == "umask" else 10)
