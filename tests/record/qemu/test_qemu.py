"""Tracepoints under qemu-x86_64, and a guest kernel's events under qemu-system-x86_64."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from glob import glob
from pathlib import Path

import pytest

from harness import BUILD, REAL_PTSIGHT, TESTS, build, run, wait_until

INCLUDE = f"-I{TESTS.parent / 'include'}"
CHOICE = "/sys/module/ptsight/parameters/events"
WRITE, GETPPID, MARK = 1, 110, 0x600d
FTRACE_STATES = {"R": 0, "S": 1, "D": 2, "T": 4, "t": 8, "X": 16, "Z": 32, "P": 64, "I": 128,
                 "R+": 256}
KERNELS = [(image, headers) for headers in glob("/lib/modules/[6-9].*/build")
           for folder in ("/boot", "/usr/local/share/ptsight")
           if os.access(image := f"{folder}/vmlinuz-{Path(headers).parent.name}", os.R_OK)]


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


user_mode = pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or "-plugin" not in run("qemu-x86_64", "-h").stdout,
    reason="qemu-x86_64 is not installed, or takes no plugins")


def with_guest(test):
    test = pytest.mark.skipif(not KERNELS, reason="no kernel with its headers")(test)
    return needs("qemu-system-x86_64", "busybox", "make")(test)


@pytest.fixture(autouse=True)
def one_build_of_the_module(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(BUILD / "cache"))


def record(*command, options=(), **more):
    return run(REAL_PTSIGHT, "record", "--backend", "qemu", *options, "--", *command, **more)


def vm(*arguments, **options):
    return run(REAL_PTSIGHT, "vm", *arguments, **options)


def events(*options):
    output = run(REAL_PTSIGHT, "events", "--json", *options).stdout
    return [json.loads(line) for line in output.splitlines()]


def named(found, name):
    return [event for event in found if event["name"] == name]


def contents(found):
    return [(event["name"], event["kind"], event["args"]) for event in found]


@user_mode
def test_threads_come_back_complete_and_in_order():
    record(build("traced.c", INCLUDE), "threads", 4, 15000)
    found = events()
    assert [event["args"][0] for event in found] == list(range(60000))
    assert len({(event["tid"], event["args"][1]) for event in found}) == 4
    assert len({event["tid"] for event in found}) == 4
    assert {event["comm"] for event in found} == {"traced"}


@user_mode
@pytest.mark.parametrize("before", [[], ["qemu-x86_64", "-cpu", "Nehalem"]])
def test_every_kind_is_as_it_is_natively(before):
    program = build("traced.c", INCLUDE, out="-a, 'b'")
    native = run(REAL_PTSIGHT, "record", "--backend", "events", "--", program)
    expected = contents(events())
    assert record(*before, program).stdout == native.stdout
    assert contents(events()) == expected and len(expected) >= 9
    assert "1 too large" in run(REAL_PTSIGHT, "events").stderr


@user_mode
def test_signal_handlers_lose_nothing():
    ticks = int(record(build("traced.c", INCLUDE), "signals", 1, 20000).stdout.split()[0])
    found = events()
    assert [event["args"][0] for event in named(found, "counted")] == list(range(20000))
    assert [event["args"]["number"] for event in named(found, "tick")] == list(range(ticks))


@user_mode
def test_a_fork_is_followed_and_an_exec_is_reported():
    assert "runs outside QEMU" in record(build("traced.c", INCLUDE), "children").stderr
    found = events()
    assert [event["name"] for event in found] == ["parent", "child", "parent"]
    assert all(event["args"] == [event["pid"]] for event in found)


@user_mode
@pytest.mark.parametrize("deed, status, warning", [
    ("close", 0, "wrote"), ("crash", 137, "killed by signal 9"), ("ring", 0, "no valid record: 4")])
def test_an_unruly_program_loses_no_event(deed, status, warning):
    assert warning in record(build("unruly.c", INCLUDE), deed, status=status).stderr
    assert [event["name"] for event in events("-e", "before,after")] == ["before", "after"]


@user_mode
def test_only_the_doorbells_own_access_counts():
    assert "doorbells" not in record(build("unruly.c", INCLUDE), "edge").stderr
    assert [event["name"] for event in events()] == ["before", "after"]


@user_mode
def test_a_child_may_outlive_the_recorder():
    with open("said", "w") as said:
        subprocess.run([REAL_PTSIGHT, "record", "--backend", "qemu", "--linger", "0",
                        build("unruly.c", INCLUDE), "outlive"], stdout=said, stderr=said,
                       check=True, timeout=60)
    Path("go").touch()
    assert "left children running" in Path("said").read_text()
    wait_until(Path("done").exists)


@user_mode
def test_the_program_runs_on_after_the_size_limit():
    done = record(build("traced.c", INCLUDE), "threads", 1, 100000, options=["--max-size", "200K"])
    assert "raise --max-size" in done.stderr
    numbers = [event["args"][0] for event in events()]
    assert numbers and numbers == list(range(len(numbers)))


@user_mode
def test_what_user_mode_cannot_run():
    Path("script").write_text("#!/bin/sh\n")
    Path("script").chmod(0o755)
    assert "use ptsight vm" in record("./script", status=126).stderr
    assert "not found" in record("./absent", status=127).stderr
    assert "package qemu-user" in record("/bin/true", env={"PATH": "."}, status=1).stderr
    assert not Path("ptsight.data").exists()
    assert "no tracepoints" in record("true").stderr
    plugin = BUILD / "libptsight-qemu.so"
    assert "needs a recorder" in run("qemu-x86_64", "-plugin", plugin, "/bin/true", status=1).stderr


def test_a_qemu_that_takes_no_plugin_is_explained():
    for name in "qemu-x86_64", "qemu-system-x86_64":
        Path(name).write_text("#!/bin/sh\necho usage: qemu -cpu MODEL\n")
        Path(name).chmod(0o755)
    assert "built without plugins" in record("./qemu-x86_64", "/bin/true", status=1).stderr
    assert not Path("ptsight.data").exists()
    assert "before it had loaded the plugin" in record("./qemu-system-x86_64").stderr


@user_mode
def test_the_plugin_is_found_beside_the_command():
    Path("a,b c").mkdir()
    command = [shutil.copy(REAL_PTSIGHT, "a,b c"), "record", "--backend", "qemu", "true"]
    assert "libptsight-qemu.so is missing" in run(*command, status=1).stderr
    shutil.copy(BUILD / "libptsight-qemu.so", "a,b c")
    run(*command)


@with_guest
@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "name the program"),
    (["--cpus", "0", "true"], 2, "--cpus"),
    (["--headers", ".", "true"], 2, "--kernel"),
    (["-e", "irq," * 1000, "true"], 2, "use patterns"),
    (["./absent"], 127, "not found"),
    (["--file", "absent", "true"], 1, "cannot read absent"),
    (["--file", "/dev/null", "true"], 1, "neither a file nor a folder"),
    (["--kernel", "absent", "true"], 1, "cannot read the kernel absent"),
    (["--kernel", "vmlinuz-9.9", "true"], 1, "package linux-headers-9.9"),
    (["--kernel", "vmlinuz-9.9", "--headers", ".", "true"], 1, "has no Module.symvers"),
])
def test_vm_refuses_before_it_boots(arguments, status, message):
    Path("vmlinuz-9.9").touch()
    Path("tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(Path("tmp").resolve())}
    assert message in vm(*arguments, status=status, env=env).stderr
    assert not Path("ptsight.data").exists() and not os.listdir("tmp")


@with_guest
def test_vm_names_what_is_missing():
    Path("bin").mkdir()
    for program, package in [("qemu-system-x86_64", "qemu-system-x86"), ("ldd", "libc-bin"),
                             ("busybox", "busybox-static"), ("make", "make")]:
        if program != "ldd":
            assert f"package {package}" in vm("/bin/true", env={"PATH": "bin"}, status=1).stderr
        Path("bin", program).symlink_to(shutil.which(program))
    library = build("traced.c", INCLUDE, "-shared", "-fPIC", out="libgone.so")
    program = build("unruly.c", INCLUDE, "-Wl,--no-as-needed", "-L.", "-lgone")
    library.unlink()
    assert "needs libgone.so" in vm(program, status=1).stderr


@pytest.mark.large
@with_guest
def test_a_kernel_that_does_not_boot():
    image, headers = KERNELS[0]
    Path("cut").write_bytes(Path(image).read_bytes()[:1 << 20])
    Path("empty").touch()
    for kernel in "cut", "empty":
        done = vm("--kernel", kernel, "--headers", headers, "--boot-timeout", "0.5", "true",
                  status=1)
        assert f"{kernel} did not boot" in done.stderr and not Path("ptsight.data").exists()


@needs("qemu-system-x86_64")
def test_the_death_of_the_users_own_machine_is_a_loss():
    command = [REAL_PTSIGHT, "record", "--backend", "qemu", "qemu-system-x86_64", "-S",
               "-nodefaults", "-display", "none", "-pidfile", "pid", "-monitor", "stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as process:
        process.stdin.write("info status\n")
        process.stdin.flush()
        next(line for line in process.stdout if "paused" in line)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        assert "its last events are lost" in process.stderr.read()
    assert "lost" not in run(*command, stdin=None, input="quit\n").stderr


# A boot takes seconds, so one serves all that a healthy guest has to show.
SCRIPT = f"""#!/bin/sh -e
printf '%s\\n' "$@" "$(cat data/inner/text)"
printf 'raw\\r\\n\\003\\377' >&2
cd /sys/kernel/tracing
echo raw_syscalls:sys_enter >{CHOICE}
"$OLDPWD/kernel_work" count 60000

echo sched_switch >{CHOICE}
echo sched_switch >set_event
"$OLDPWD/kernel_work" switch 100
echo 0 >tracing_on
echo >set_event
grep -E 'comm=p[io]ng' trace
(cd events; grep -hE '^name|field:' sched/*/format irq/*/format timer/*/format \\
    raw_syscalls/*/format signal/*/format task/*/format | grep -v common_)
echo sched,irq,timer,raw_syscalls,signal,task >{CHOICE}

echo 'sched_process_ex?c irq timer,kmem:kmalloc,pointed_*' >{CHOICE}
if echo sched_switch,kmem:sched_switch 2>/dev/null >{CHOICE}; then exit 1; fi
cd "$OLDPWD"
./kernel_work
echo >/sys/module/pointed/parameters/poke
echo >/sys/module/built_in/parameters/poke
LD_LIBRARY_PATH=. ./linked
echo sched_process_exit >{CHOICE}
rmmod pointed
rmmod ptsight
exit 42
"""
WORDS = ["it's", "$(reboot) `a` \\ \"b\"", "two\nlines", "", "é*"]


def check_sequence(found):
    """Each turn of 100 system calls is on the other CPU, and ends with the program's own point."""
    seen = [(event["args"]["args"][1] if event["name"] == "sys_enter" else -event["args"][0],
             event["cpu"]) for event in found
            if event["name"] == "turn_over" or event["name"] == "sys_enter"
            and (event["args"]["id"], event["args"]["args"][0]) == (GETPPID, MARK)]
    assert seen == [(number, turn % 2) for turn in range(600)
                    for number in [*range(100 * turn, 100 * turn + 100), -100 * (turn + 1)]]
    assert len({(event["pid"], event["comm"]) for event in named(found, "turn_over")}) == 1


def check_switches(found, ftrace):
    ours = [(event["cpu"], event["tid"], event["args"]) for event in named(found, "sched_switch")
            if {event["args"]["prev_comm"], event["args"]["next_comm"]} & {"ping", "pong"}]
    theirs = []
    for tid, cpu, text in re.findall(r"-(\d+) +\[(\d+)\].* sched_switch: (.*)", ftrace):
        fields = dict(re.findall(r"(\w+)=(\S+)", text))
        fields["prev_state"] = FTRACE_STATES[fields["prev_state"]]
        theirs.append((int(cpu), int(tid), {name: value if "comm" in name else int(value)
                                            for name, value in fields.items()}))
    assert len(theirs) >= 100 and {cpu for cpu, _, _ in theirs} == {0, 1}
    # ftrace merges its CPUs by their own clocks.
    assert sorted(ours, key=lambda row: row[0]) == sorted(theirs, key=lambda row: row[0])


def check_formats(ftrace):
    """Each field has the name, size and sign that ftrace gives it. The NUMA group is left out."""
    listed = json.loads(run(REAL_PTSIGHT, "events", "--list", "--json").stdout)["definitions"]
    ours = {row["name"]: row["fields"] for row in listed}
    formats = re.findall(r"^name: (\w+)\n((?:\tfield:.*\n)*)", ftrace, re.MULTILINE)
    assert len(formats) > 40
    for name, text in formats:
        expected = []
        for kind, field, count, size, is_signed in re.findall(
                r"field:(.*) (\w+)(?:\[(\w+)\])?;.*size:(\d+);\tsigned:(\d)", text):
            count = 16 if count == "TASK_COMM_LEN" else int(count or 0)
            letter = "x" if "*" in kind else "i" if is_signed == "1" else "u"
            item = "char" if kind == "char" else f"{letter}{int(size) * 8 // (count or 1)}"
            shape = "char[loc]" if "__data_loc" in kind else f"{item}[{count}]" if count else item
            expected += [] if "ngid" in field else [{"name": field, "type": shape}]
        assert ours[name] == expected


def check_other_events(found):
    executed = {event["args"]["filename"]: event for event in named(found, "sched_process_exec")}
    linked = executed["./linked"]
    assert (linked["comm"], linked["args"]["pid"]) == ("linked", linked["tid"])
    assert [event["tid"] for event in named(found, "in_library")] == [linked["tid"]]
    assert named(found, "softirq_entry") and named(found, "hrtimer_expire_entry")
    # No header is compiled for this one.
    sizes = [(event["args"]["bytes_req"], event["args"]["bytes_alloc"], event["args"]["node"])
             for event in named(found, "kmalloc")]
    assert sizes and all(asked <= given < 1 << 24 and node in (-1, 0)
                         for asked, given, node in sizes)


def check_module(found):
    begin, end = (found.index(event) for event in named(found, "loading"))
    inside = [event for event in found[begin + 1:end] if event["kind"] == "point"]
    assert inside[0]["args"] == [-1, 2**64 - 1, 97, 0]
    assert sorted((event["cpu"], *event["args"]) for event in inside[1:3]) == [(0, 0), (1, 1)]
    assert [(event["name"], *event["args"]) for event in inside[3:]] == [
        *(("nested", depth) for depth in range(5)),
        *(("intact", depth, 1) for depth in (3, 2, 1, 0))]
    assert [event["args"] for event in named(found, "built_in")] == [[-3, 4]]
    poked, = named(found, "pointed_poked")
    assert (poked["args"]["rsi"], poked["args"]["rdx"]) == ("0x7", "0x9")


@pytest.mark.large
@with_guest
def test_a_guest_loses_nothing():
    build("kernel_work.c", INCLUDE)
    Path("library.c").write_text("#include <ptsight/tracepoint.h>\n"
                                 "void call(void) { PTSIGHT_POINT(in_library); }\n")
    Path("linked.c").write_text("void call(void); int main(void) { call(); }\n")
    build(Path("library.c").resolve(), INCLUDE, "-shared", "-fPIC", out="libown.so.1")
    Path("libown.so").symlink_to("libown.so.1")
    build(Path("linked.c").resolve(), "-L.", "-lown")
    Path("data/inner").mkdir(parents=True)
    Path("data/inner/text").write_text("from the host")
    Path("job").write_text(SCRIPT)
    Path("job").chmod(0o755)
    done = vm("-e", "", "--module", TESTS / "kernel/pointed.c", "--file", "kernel_work",
              "--module", TESTS / "kernel/built_in.c", "--file", "linked", "--file", "data",
              "--memory", "6G", "./job", *WORDS, status=42,
              env={**os.environ, "LD_LIBRARY_PATH": "."})
    assert done.stdout.startswith("\n".join([*WORDS, "from the host\n"]))
    assert "raw\n\003\udcff" in done.stderr
    assert "console" not in done.stderr and "doorbells" not in done.stderr
    assert "unknown kernel event 'kmem:sched_switch'" in done.stderr
    found = events()
    check_sequence(found)
    check_switches(found, done.stdout)
    check_formats(done.stdout)
    check_other_events(found)
    check_module(found)
    losses = run(REAL_PTSIGHT, "events", "--counts").stderr
    assert "1 too large" in losses and "1 nested too deep" in losses


@pytest.mark.large
@with_guest
def test_an_unknown_kernel_event_is_named():
    Path("ptsight.data").write_text("the last trace")
    done = vm("-e", "sched_switch," * 300, "-e", "no_such'$(x)*", "--", "echo", "ran", status=1)
    assert "unknown kernel event 'no_such'$(x)*'" in done.stderr and not done.stdout
    assert Path("ptsight.data").read_text() == "the last trace"


@pytest.mark.large
@with_guest
def test_a_panic_keeps_the_events_before_it():
    done = vm("sh", "-c", "echo c >/proc/sysrq-trigger", status=1)
    assert "Kernel panic" in done.stderr and "the guest stopped" in done.stderr
    calls = [event["args"]["id"] for event in events("-e", "sys_enter") if event["comm"] == "sh"]
    assert calls[-1] == WRITE


@pytest.mark.large
@with_guest
def test_a_signal_ends_the_guest():
    Path("tmp").mkdir()
    with subprocess.Popen([REAL_PTSIGHT, "vm", "sh", "-c", "echo up; sleep 200"],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          env={**os.environ, "TMPDIR": str(Path("tmp").resolve())}) as process:
        assert process.stdout.readline() == b"up\n"
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert named(events(), "sched_process_exec") and not os.listdir("tmp")


@pytest.mark.large
@with_guest
def test_a_kernel_event_costs_a_fraction_of_ftraces():
    """Counts of instructions do not depend on the host, so the benchmark can be a test."""
    done = run(sys.executable, TESTS.parent / "bench/guest_events.py", BUILD)
    assert "doorbells" not in done.stderr
    costs = [int(cost) for cost in re.findall(r": (\d+) guest instructions", done.stdout)]
    assert len(costs) == 2 and min(costs) > 20
