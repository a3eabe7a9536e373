"""Processes in other namespaces, and code whose path is gone or is another file's."""

import json
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from guests import IS_PRIVILEGED, THREADS, attaches, detach, is_native, proc
from harness import (PTSIGHT, Report, assert_runs_as_untraced, build, build_text, limited,
                     ptsight, report, run, wait_until)

KINDS = {"pid": ["--pid", "--fork"], "ipc": ["--ipc"], "net": ["--net"], "mount": ["--mount"],
         "time": ["--time", "--monotonic", "86400", "--fork"],
         "all": ["--pid", "--fork", "--mount-proc", "--ipc", "--net", "--uts", "--time",
                 "--monotonic", "-1"]}
HIDES = 'mount -t tmpfs none private && cp "$0" private/inside && exec private/inside "$@"'


def unshare(kind):
    command = ["unshare", "--map-root-user", *KINDS[kind]]
    if run(*command, "true", status=None).returncode:
        pytest.skip("such namespaces cannot be made here")
    return command


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_children_are_followed_into_namespaces(kind):
    program = build("busy_threads.c")
    start = time.monotonic()
    found = assert_runs_as_untraced(*unshare(kind), "sh", "-c",
                                    f"{program} 3 100000 & {program} 3 100000; wait")
    assert found["whole"] and found.calls("even") + found.calls("odd") == 600000
    threads = [(each["pid"], each["tid"]) for each in found["threads"]
               if each["name"] == "busy_threads"]
    assert len(set(threads)) == 8 and len(dict(threads)) == 2
    assert found["totals"]["seconds"] < (time.monotonic() - start)


def test_a_killed_child_in_a_namespace_is_known_by_its_id_outside():
    found = assert_runs_as_untraced(*unshare("pid"), "sh", "-c", "sh -c 'kill -9 $$'; true")
    assert found["child_crashes"]["count"] == 1
    assert found["child_crashes"]["pid"] in {each["pid"] for each in found["threads"]}


def test_the_trace_of_a_container_outlasts_its_files():
    Path("private").mkdir()
    found = assert_runs_as_untraced(*unshare("all"), "sh", "-c", HIDES, build("shapes.c"))
    assert not os.listdir("private")
    assert (found.symbol("leaf")["calls"], found.symbol("leaf")["module"]) == (5000, "inside")


def test_a_debug_file_that_only_the_container_has():
    Path("private").mkdir()
    run("objcopy", "--only-keep-debug", build("shapes.c"), "names")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=names", build("shapes.c"), "bare")
    script = HIDES.replace("&& exec", "&& mv names private && exec")
    ptsight("record", *unshare("all"), "sh", "-c", script, "bare")
    ptsight("pack", "-o", "pack")
    assert report().calls("leaf") == report("-i", "pack").calls("leaf") == 5000


def test_a_trigger_is_found_in_a_container():
    Path("private").mkdir()
    ptsight("record", "--trigger", "leaf", "--", *unshare("mount"), "sh", "-c", HIDES,
            build("shapes.c"))
    assert "inside" in {row["module"] for row in report()["symbols"]}
    assert report().calls("leaf") <= 1


def test_bubblewrap_binds_a_program_to_another_path():
    program = build_text("#include <stdlib.h>\nint main(void) { for (int i = 0; i < 1000; i++) "
                         "{ void *volatile p = malloc(5); free(p); } }")
    sandbox = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--symlink", "usr/lib",
               "/lib", "--symlink", "usr/lib64", "/lib64", "--ro-bind", program, "/usr/bin/env",
               "/usr/bin/env"]
    if not shutil.which("bwrap") or run(*sandbox, status=None).returncode:
        pytest.skip("bubblewrap does not run here")
    found = assert_runs_as_untraced(*sandbox)
    assert found["whole"] and found.edge("main", "malloc") >= 1000


def test_a_small_limit_on_files_keeps_the_recorder_in_its_ipc_namespace():
    said = ptsight("record", *unshare("ipc"), "echo", "ran",
                   preexec_fn=limited(resource.RLIMIT_FSIZE, 1 << 24))
    assert said.stdout == "ran\n" and "ulimit -f" in said.stderr and not report()["whole"]


def serve_in_container(processes):
    """Return the outer process, and the id that the server has outside."""
    Path("private").mkdir()
    outer = processes.start(*unshare("all"), "sh", "-c", HIDES, build("obedient.c"))
    assert outer.hear() == 1
    return outer, int(proc(outer.pid, f"task/{outer.pid}/children"))


@attaches
@pytest.mark.parametrize("has_filter", [False, True])
def test_top_joins_a_server_in_a_container_from_outside(processes, has_filter):
    if has_filter and not IS_PRIVILEGED:
        pytest.skip("only root can read a filter")
    server, pid = serve_in_container(processes)
    server.ask("seccomp" if has_filter else "work 1")
    before = proc(pid, "maps"), os.listdir(f"/proc/{pid}/fd")
    top = processes.attach(pid, "--json", "-o", "lines", command="top")
    server.ask("work 1000")
    top.send_signal(signal.SIGINT)
    top.finish()
    found = Report(json.loads(Path("lines").read_text().splitlines()[-1]))
    assert (found.calls("step"), found.gaps) == (1000 * THREADS, 0)
    assert (proc(pid, "maps"), os.listdir(f"/proc/{pid}/fd")) == before
    assert server.ask("work 3") == 3


@attaches
def test_what_a_joined_container_starts_is_traced_and_let_go(processes):
    server, pid = serve_in_container(processes)
    recorder = processes.attach(pid)
    server.ask("threads 3", "child 1")
    child = int(proc(pid, f"task/{pid}/children"))
    wait_until(lambda: proc(child, "comm") == "sleep\n" and not is_native(child))
    found = detach(recorder)
    assert is_native(child) and found.calls("idle") == 3
    assert child in {each["pid"] for each in found["threads"]}


@attaches
def test_a_program_that_is_replaced_while_it_runs_keeps_its_names(processes):
    guest = processes.obedient()
    os.replace(build("shapes.c"), "obedient")
    recorder = processes.attach(guest.pid)
    guest.ask("work 10")
    found = detach(recorder)
    assert (found.calls("step"), found.symbol("step")["module"]) == (10 * THREADS, "obedient")


@pytest.mark.parametrize("way", ["unlinked", "memfd"])
def test_a_library_without_a_path_has_its_names(way):
    build_text('#include "case.h"\nREAL void tick(void) { sink++; }\n'
               "void begin(void) { for (int i = 0; i < 100; i++) tick(); }", "-shared", "-fPIC",
               out="plugin")
    program = build_text(r"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <sys/sendfile.h>
        int main(int argc, char **argv) {
            char path[64];
            int to = *argv[1] == 'm' ? memfd_create("copy", 0)
                                     : open("copy", O_RDWR | O_CREAT, 0700);
            sendfile(to, open("plugin", O_RDONLY), 0, 1 << 24), remove("copy");
            sprintf(path, "/proc/self/fd/%d", to);
            ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "begin"))();
        }""")
    tick = assert_runs_as_untraced(program, way).symbol("tick")
    assert tick["calls"] == 100 and tick["module"].endswith("copy")


def test_a_library_that_is_unpacked_at_once_and_then_removed_is_kept():
    build_text("void tick(void) {}", "-shared", "-fPIC", out="plugin")
    program = build_text(r"""
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <sys/sendfile.h>
        int main(void) {
            sendfile(open("copy", O_RDWR | O_CREAT, 0700), open("plugin", O_RDONLY), 0, 1 << 24);
            ((void (*)(void))dlsym(dlopen("./copy", RTLD_NOW), "tick"))();
            return unlink("copy");
        }""")
    for _ in range(10):  # it is about the kernel's tick in which the recording starts
        ptsight("record", program)
        found = report("--limit", 0)
        assert (found.calls("tick"), found.gaps) == (1, 0)


MOVES_ITS_TEXT = r"""
#define _GNU_SOURCE
#include "case.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#define SIZE (2 << 20)
__attribute__((aligned(SIZE), section(".text.moved"))) REAL void tick(void) { sink++; }
__asm__(".section .text.moved, \"ax\"; .subsection 1; .skip 2 << 20; .text");
int main(int argc, char **argv) {
    char *copy = memcpy(mmap(0, SIZE, 3, MAP_PRIVATE | MAP_ANON, -1, 0), tick, SIZE);
    tick();
    if (*argv[1] == 'r') {
        mprotect(copy, SIZE, 5), mremap(copy, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, tick);
    } else {
        if (*argv[1] == 'u') munmap(tick, SIZE);
        memcpy(mmap(tick, SIZE, 3, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0), copy, SIZE);
        mprotect(tick, SIZE, 5);
    }
    if (argc > 2) puts("0"), fflush(stdout), getchar();
    for (int i = 0; i < 10000; i++) tick();
}"""


@pytest.mark.parametrize("way", ["remap", "cover", "unmap"])
def test_text_that_is_moved_for_huge_pages_keeps_its_names(way):
    found = assert_runs_as_untraced(build_text(MOVES_ITS_TEXT, "-no-pie"), way)
    assert found.calls("tick") == 10001


@attaches
def test_text_that_was_moved_before_the_attach_has_its_names(processes):
    guest = processes.start(build_text(MOVES_ITS_TEXT, "-no-pie"), "remap", "waits")
    guest.hear()
    recorder = processes.attach(guest.pid)
    guest.finish()
    recorder.finish()
    assert report().calls("tick") == 10000


def test_a_jit_in_a_container_names_its_code_by_its_own_id():
    program = build_text(r"""
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *code = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANON, -1, 0), "\xc3", 1);
            FILE *map = fopen("/tmp/perf-1.map", "w");
            fprintf(map, "%lx 1 made_inside\n", code), fclose(map);
            ((void (*)(void))code)();
        }""")
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3'
    assert assert_runs_as_untraced(*unshare("all"), "sh", "-c", script, program).calls(
        "made_inside") == 1


AS_IN_DOCKER = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#define REFUSE(name, code) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), \
                           BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | code)
int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_ABS, 0), REFUSE(pidfd_getfd, EPERM), REFUSE(kcmp, EPERM),
        REFUSE(perf_event_open, EPERM), REFUSE(setns, EPERM), REFUSE(unshare, EPERM),
        REFUSE(process_madvise, EPERM), REFUSE(userfaultfd, EPERM), REFUSE(clone3, ENOSYS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (!prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){ sizeof(rules) / 8, rules }))
        execvp(argv[1], argv + 1);
    return 99;
}"""


def test_recording_needs_nothing_that_docker_refuses():
    run(build_text(AS_IN_DOCKER), PTSIGHT, "record", "sh", "-c",
        f"{build('busy_threads.c')} 3 1000; true")
    found = report()
    assert found["whole"] and found.calls("even") + found.calls("odd") == 3000


@attaches
def test_joining_needs_nothing_that_docker_refuses():
    run(build_text(AS_IN_DOCKER), "sh", "-c",
        f"sleep 60 >&- 2>&- & {PTSIGHT} record -p $! --duration 0.1;"
        "ended=$?; kill $!; exit $ended")
    assert report()["threads"]


@pytest.mark.programs
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_chromium_with_its_sandbox():
    Path("page.html").write_text("<body><script>document.write(6 * 7)</script>")
    unshare("net")
    done = ptsight("record", "unshare", "--map-user=1", "--map-group=1", "--net", "chromium",
                   "--headless", "--disable-gpu", "--user-data-dir=profile", "--dump-dom",
                   Path("page.html").resolve().as_uri(), env={**os.environ, "HOME": os.getcwd()})
    assert "</script>42" in done.stdout
    found = report()
    assert found["whole"] and "Compositor" in {each["name"] for each in found["threads"]}
