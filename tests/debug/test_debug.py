"""ptsight debug, with real LLDB and real GDB."""

import os
import random
import re
import shlex
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness import REAL_PTSIGHT, build, report, run, wait_until
from test_top import Terminal

BOTH = pytest.mark.parametrize("debugger", ["lldb", "gdb"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("gdb") or not (shutil.which("lldb") or shutil.which("lldb-19")):
        pytest.skip("gdb or lldb is not installed")
    return build("debugged.c", "-O0", "-Wl,-z,now", out=tmp_path_factory.mktemp("debug") / "prog")


def command_line(debugger, program, job, commands, *options):
    words = [word for command in commands for word in ("--command", command)]
    return [REAL_PTSIGHT, "debug", f"--{debugger}", *options, *words, "--", str(program), job]


@pytest.fixture
def debug(program):
    def batch(debugger, job, *commands, status=0, **options):
        line = command_line(debugger, program, job, commands, "--batch")
        return run("sh", "-c", '"$@" 2>&1', "sh", *line, status=status, timeout=120,
                   **options).stdout
    return batch


def assert_in_order(text, *patterns):
    at = 0
    for pattern in patterns:
        found = re.compile(pattern, re.M).search(text, at)
        assert found, f"{pattern} is not in:\n{text[at:]}"
        at = found.end()


def logs(text):
    """The offsets and addresses that each show-instr-log printed."""
    return [[(int(offset), int(address, 16))
             for offset, address in re.findall(r"^ +(\d+) +(0x\w+) +\S+`", part, re.M)]
            for part in text.split("(lldb) ") if part.startswith("processor-trace show-instr")]


# Ordinary debugging.

def test_gdb_steps_prints_and_calls(debug):
    text = debug("gdb", "stretch", "break compare", "continue", "backtrace", "print collatz(27)",
                 "print scale(1.5, 3)", "print errno", "delete", "step", "next", "finish",
                 "set $xmm3.v2_double[1] = 2.5", "set $r11 = 0x1234", "stepi",
                 "print $xmm3.v2_double[1]", "print/x $r11", "watch total", "delete",
                 "break answer", "continue", "return 5", "continue")
    assert_in_order(text, r"^#0  compare .*debugged.c", r" in main \(argc=2", r"= 111$", r"= 4.5$",
                    r"= 33$", r"^collatz \(value=3\)", r"for \(; value != 1", r"returned is .* 7$",
                    r"= 2.5$", r"= 0x1234$", "^answer 5$", "exited with code 07")


def test_lldb_steps_prints_and_calls(debug):
    text = debug("lldb", "stretch", "b compare", "c", "bt", "p collatz(27)", "p scale(1.5, 3)",
                 'p (int)printf("%d\\n", own_number)', "breakpoint delete 1", "step", "next",
                 "finish", "register write r11 0x1234", "stepi", "register read r11", "c")
    assert_in_order(text, r"frame #0: .*`compare", r"frame #\d: .*`main\(argc=2", r"\(int\) 111",
                    r"\(double\) 4.5", "^100$", r"`collatz\(value=3\)", "step over",
                    r"Return value: .* = 7$", "r11 = 0x0+1234", "exited with status = 7")


@pytest.mark.skipif("avx512f" not in Path("/proc/cpuinfo").read_text(), reason="no AVX-512")
@pytest.mark.parametrize("debugger, show, shown", [
    ("gdb", "print $zmm17.v8_int64", "11, 12, 13, 14, 15, 16, 17, 18"),
    ("lldb", "register read zmm17h k1", r"zmm17h = {0x0f .*\n +k1 = 0x0+63")])
def test_a_call_leaves_the_widest_registers_as_they_were(debug, debugger, show, shown):
    text = debug(debugger, "wide", "continue", "call wipe_wide()", show, "continue")
    assert_in_order(text, shown, "^held 8 11 14 18 99$")


def test_every_hit_of_every_thread_is_seen(debug):
    text = debug("gdb", "workers", "break tally", "ignore 1 100", "continue", "info threads",
                 "print own_number < 4", "ignore 1 100", "continue", "info breakpoints", "run",
                 "delete", "continue")
    assert_in_order(text, '"<worker>" hit Breakpoint 1', r'1 +Thread \S+ "prog"', "= 1$",
                    "^total 2127", "already hit 120 times", "^total 2127")
    text = debug("lldb", "workers", "breakpoint set -n tally -i 1000", "c", "breakpoint list")
    assert_in_order(text, "^total 2127", "hit count = 120")


def test_one_thread_runs_alone_to_its_end(debug):
    text = debug("gdb", "workers", "break tally", "continue", "delete", "set scheduler-locking on",
                 "continue", "print 'debugged.c'::total", "set scheduler-locking off", "continue")
    assert_in_order(text, "= 709$", "^total 2127")


@pytest.mark.parametrize("debugger, hold_back", [
    ("gdb", "handle SIGTERM nopass"), ("lldb", "process handle -p false SIGTERM")])
def test_signals_are_shown_and_passed_or_held_back(debug, debugger, hold_back):
    text = debug(debugger, "signals", "continue", "p answer()", "continue", hold_back, "continue",
                 "continue")
    assert_in_order(text, "signal SIGUSR1", " 42$", "signal SIGTERM", "signal SIGSTOP", "^total 10")
    assert "answer" not in debug(debugger, "signals", "continue", "continue", "continue")


@BOTH
def test_a_library_that_is_loaded_later(debug, debugger):
    first = ["set breakpoint pending on"] * (debugger == "gdb")
    text = debug(debugger, "library", *first, "b cbrt", "continue", "bt", "continue")
    assert_in_order(text, "#0.*cbrt", "#1.*main", "^root 3")


@BOTH
def test_children_run_free_and_an_exec_is_followed(debug, debugger):
    resume = ["continue"] * (1 if debugger == "gdb" else 2)
    text = debug(debugger, "children", "b answer", "b begin", *resume, "bt")
    assert_in_order(text, "^shell gave 3", "exec", "#0.*begin", "#1.*stretch")


def test_generated_and_patched_code(debug):
    text = debug("gdb", "generate", "break begin", "continue", "up", "break *(code + 2)",
                 "continue", "print *(long *)$sp", "stepi 2", "continue", "continue", "stepi",
                 "print $rax", "delete", "break answer", "continue", "set *(char *)($pc + 1) = 43",
                 "continue")
    assert_in_order(text, "= 1$", "^generated 1", "= 2$", "^generated 2", "^answer 43")


@BOTH
def test_a_batch_leaves_its_input_to_the_program(debug, debugger):
    assert "heard hello" in debug(debugger, "echo", "continue", input="hello\n", stdin=None)


# The trace.

def test_the_log_is_what_single_stepping_sees(debug, program):
    start = ["b *begin", "b *end"]
    Path("steps").write_text("while $pc != end\nprintf \"at %lx\\n\", $pc\nstepi\nend\n")

    def stepped(text):
        return [int(address, 16) for address in re.findall(r"^at (\w+)$", text, re.M)]

    native = stepped(run("gdb", "-batch", "-ex", start[0], "-ex", "run", "-x", "steps", "--args",
                         program, "stretch").stdout)
    text = debug("gdb", "stretch", start[0], "continue", "set record btrace pt buffer-size 99999",
                 "record btrace pt", "source steps", "record instruction-history 1,9999")
    ours = stepped(text)
    # Libraries lie elsewhere beside the recorder, so only their offsets in the page can agree.
    assert len(native) > 400 and [at % 4096 for at in ours] == [at % 4096 for at in native]

    ran = debug("gdb", "stretch", *start, "continue", "record btrace pt", "continue",
                "record instruction-history 1,9999")
    for history in (text, ran):
        assert [int(at, 16) for at in re.findall(r"^\d+\t +(0x\w+)", history, re.M)] == ours

    last = len(ours) - 1
    text = debug("lldb", "stretch", "breakpoint set -K false -n begin -n end", "c",
                 "processor-trace start", "stepi", "stepi", "c", *(
                     f"processor-trace show-instr-log {options}" for options in (
                         "-c 9999", "", "-c 1", "-o 0", "-o 3", f"-o {last} -c 2", "-o 20 -c 5 1",
                         f"-o {last + 1}")), status=1)
    whole = list(zip(range(last, -1, -1), ours))
    assert logs(text) == [whole, whole[-10:], whole[-1:], whole[-1:], whole[-4:], whole[:2],
                          whole[-21:-16], []]
    assert text.count("error: ") == 1


def test_lldb_shows_how_a_crash_came_about(debug):
    text = debug("lldb", "crash", "processor-trace start all", "continue", "bt",
                 "processor-trace show-instr-log -c 3", "processor-trace show-calls",
                 "processor-trace show-profile", "processor-trace show-trace-options all",
                 "processor-trace save 'my trace'", "processor-trace stop all")
    assert_in_order(text, r"thread #2.*SIGSEGV", r"frame #0: 0x0+\n\(lldb\)", "xor %ebp, %ebp",
                    r"^ +0 .*`wipe_and_jump\+\w+ +jmp \*%rax$", r"`crash +debugged.c:\d+",
                    "`collatz", "`wipe_and_jump", r"% +116 +116 +1 +prog`collatz",
                    "4096 bytes", "soft", "thread #2")
    assert report("-i", "my trace").edge("crash", "wipe_and_jump") == 1


@pytest.mark.parametrize("job, start, stop", [
    ("stretch", "thread trace start -s 1MiB", "answer"),
    ("stretch", "thread trace start", "answer"),  # a ring that has wrapped
    ("workers", "process trace start -s 1MiB", "collatz")])
def test_lldb_s_own_decoder_lists_the_same_instructions(debug, job, start, stop):
    if run(shutil.which("lldb") or "lldb-19", "-b", "-o", "trace schema intel-pt",
           status=None).returncode:
        pytest.skip("this LLDB has no plug-in for Intel PT")
    text = debug("lldb", job, "b main", f"b {stop}", "c", start, "c",
                 "thread trace dump instructions --forwards --raw --count 1000000",
                 "processor-trace show-instr-log -c 1000000", "thread trace dump function-calls",
                 "thread trace dump info", "trace save bundle", "process trace stop")
    own = [int(address, 16) for address in re.findall(r"^ +\d+: (0x\w+)", text, re.M)]
    ours, = logs(text)
    assert own == [address for _, address in ours] and len(own) > 20
    assert_in_order(text, r"\[call tree #0\]", f"`{stop}", "Total number of trace items")
    assert report("-i", "bundle")["totals"]["instructions"] >= len(own)


def test_lldb_runs_again_under_the_recorder(debug):
    text = debug("lldb", "stretch", "b main", "c", "run crash", "processor-trace start all", "c",
                 "processor-trace show-calls", "r", "p argv[1]", "run stretch",
                 "breakpoint delete", "c", "run", "thread trace start", status=1)
    assert_in_order(text, "stop reason = breakpoint", "stop reason = breakpoint",
                    "stop reason = signal SIGSEGV", r"prog`main", '"crash"',
                    "exited with status", "exited with status", "error: ")


def test_gdb_goes_back_from_a_crash(debug):
    text = debug("gdb", "crash", "break crash", "continue", "record btrace pt", "continue",
                 "record function-call-history", "reverse-stepi", "x/i $pc", "break collatz",
                 "reverse-continue", "backtrace", "record goto end", "print $pc",
                 "monitor save saved", "record stop")
    assert_in_order(text, "SIGSEGV", r"\tcollatz\n\d+\tcrash\n\d+\twipe_and_jump", r"jmp +\*%rax",
                    r"Breakpoint 2, collatz", "#1 .* in crash", r"\) 0x0$", "Saved")
    assert report("-i", "saved").calls("collatz") == 1


def test_most_of_a_small_ring_can_be_decoded(debug):
    text = debug("lldb", "workers", "processor-trace start -b 4000 all", "b answer", "c",
                 "processor-trace show-trace-options 1", "processor-trace save saved")
    assert_in_order(text, "4096", r"in use: (3[1-9]\d\d|40\d\d) bytes")
    found = report("-i", "saved")
    assert (found.gaps, found.calls("tally"), found["totals"]["threads"]) == (0, 120, 4)


def test_lldb_goes_on_after_each_mistake(debug):
    mistakes = ["stop", "show-instr-log", "start 9", "start x", "start -b 0", "start -b big"]
    later = ["start", "show-instr-log -c 0", "show-instr-log -o 99999999", "save /no/folder/x"]
    text = debug("lldb", "stretch", *(f"processor-trace {words}" for words in mistakes),
                 "processor-trace start", "b end", "c",
                 *(f"processor-trace {words}" for words in later), "c", "processor-trace start",
                 status=1)
    errors = re.findall(r"^\(lldb\) processor-trace .*\nerror: .*\n(?=\(lldb\)|\Z)", text, re.M)
    assert len(errors) == len(mistakes + later) + 1 and "no process" in errors[-1]


def test_gdb_goes_on_after_a_mistake(debug):
    text = debug("gdb", "", "nonsense", "record instruction-history", "print 6 * 7", status=1)
    assert text.endswith("= 42\n")


# The terminal, and the end.

@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def type_at_prompt(terminal, debugger, command):
    terminal.expect(rf"^\({debugger}\) *\n*\Z")
    terminal.keys(command, "Enter")


@BOTH
def test_ctrl_c_disturbs_no_system_call(terminal, program, debugger):
    terminal.keys(shlex.join(command_line(debugger, program, "spin", [])), "Enter")
    type_at_prompt(terminal, debugger, "continue")
    terminal.expect("spinning$")
    terminal.keys("C-c")
    terminal.expect("signal SIGINT")
    type_at_prompt(terminal, debugger, "p keeps_going = 1234 - 1234")
    terminal.expect(r"= 1234 - 1234\n.* 0$")
    type_at_prompt(terminal, debugger, "continue")
    terminal.expect(r"nanosleep gave 0\nanswer 42(.*\n)+.*exited")


@BOTH
def test_the_program_has_the_terminal_while_it_runs(terminal, program, debugger):
    line = shlex.join(command_line(debugger, program, "echo", ["b answer"]))
    Path("command").write_text(f"stty -g >before; {line}; status=$?; stty -g >after\n"
                               "echo debug gave $status\n")
    terminal.keys("sh command", "Enter")
    type_at_prompt(terminal, debugger, "continue")
    terminal.expect(r"terminal: 1\b")  # LLDB may have left a line of progress after it
    terminal.keys("hellp", "BSpace", "o", "Enter")
    terminal.expect("^heard hello$")
    terminal.keys(".", "Enter")
    terminal.expect("return 42")
    type_at_prompt(terminal, debugger, "continue")
    terminal.expect("exited")
    type_at_prompt(terminal, debugger, "run")
    terminal.expect(r"exited(.*\n)+.*terminal: 1\b")
    terminal.keys(".", "Enter")
    terminal.expect(r"exited(.*\n)+.*return 42")
    type_at_prompt(terminal, debugger, "kill" if debugger == "lldb" else "detach")
    type_at_prompt(terminal, debugger, "quit")
    terminal.expect("^debug gave 0")
    assert Path("before").read_text() == Path("after").read_text()


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("victim", ["debugger", "ptsight"])
@pytest.mark.parametrize("commands", [["continue"], ["b nap", "continue", "shell echo spinning"]])
def test_no_process_outlives_a_killed_one(program, victim, commands):
    with subprocess.Popen(command_line("gdb", program, "spin", commands), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, start_new_session=True) as process:
        next(line for line in process.stdout if b"spinning" in line)
        pids = children(process.pid)
        os.kill(pids[1] if victim == "debugger" else process.pid, signal.SIGKILL)
        assert process.wait(30) == (1 if victim == "debugger" else -signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, pids)))


@BOTH
def test_a_detached_program_runs_on(debug, debugger):
    assert "total 2127" in debug(debugger, "workers", "b tally", "continue", "detach")


def test_what_cannot_start_is_explained(program):
    assert "not found" in run(REAL_PTSIGHT, "debug", "--gdb", "--", "./absent", status=127).stderr
    done = run(REAL_PTSIGHT, "debug", "--lldb", "--", program, status=1, env={"PATH": "/none"})
    assert "lldb-19" in done.stderr
    assert "--gdb" in run(REAL_PTSIGHT, "debug", "--lldb", "--gdb", program, status=2).stderr


def test_the_socket_is_private_and_takes_any_packet(program):
    with subprocess.Popen([REAL_PTSIGHT, "debug", "--listen", "socket", "--", program, "spin"],
                          stderr=subprocess.PIPE, encoding="utf-8") as process:
        pid = int(re.search(r"process (\d+) waits", process.stderr.readline())[1])
        assert stat.S_IMODE(os.stat("socket").st_mode) == 0o600
        with socket.socket(socket.AF_UNIX) as peer, peer.makefile("rb") as replies:
            peer.connect("socket")

            def ask(text):
                peer.sendall(b"$%s#%02x" % (text, sum(text) % 256))
                reply = b"".join(iter(lambda: replies.read(1) or b"#", b"#"))
                return reply.partition(b"$")[2], replies.read(2)

            chance = random.Random(1)
            starts = b"""m M X p Z0, z0, vCont;x Hg T qXfer: qXfer:features:read:target.xml: G
                qXfer:btrace:read:all: qPtsight: qPtsight:1=1: qRcmd, qGetTLSAddr: QPassSignals:
                vFile:pread: vFile:close: qMemoryRegionInfo: Qbtrace-conf:pt:size=0x Qbtrace:pt
                qThreadStopInfo qSymbol:""".split()
            pieces = [b",", b":", b";", b"=", b"}", b"-1", b"0", b"f" * 16, b"f" * 40, b"\0"]
            for _ in range(2000):
                ask(chance.choice(starts) + b"".join(chance.choices(pieces, k=chance.randrange(6))))
            peer.sendall(b"$?#00junk")
            assert b"-" in iter(lambda: replies.read(1), b"")
            assert not os.path.exists("socket")
        assert (process.wait(30), process.stderr.read()) == (0, "") and is_gone(pid)


def test_what_a_script_prints_reaches_a_pipe():
    commands = ["script print(6 * 7)", "version", "script import sys; print(43, file=sys.stderr)"]
    if not any(shutil.which(name) for name in ("lldb", "lldb-19")):
        pytest.skip("LLDB is not installed")
    done = run(REAL_PTSIGHT, "debug", "--lldb", "--batch",
               *(word for each in commands for word in ("--command", each)), "--", "true")
    assert "\n42\n(lldb) version\n" in done.stdout and "43\n" in done.stderr


def test_a_gdb_without_expat_is_refused(program):
    Path("gdb").write_text("#!/bin/sh\necho '   --without-expat'\n")
    Path("gdb").chmod(0o755)
    said = run(*command_line("gdb", program, "spin", []), status=1,
               env={**os.environ, "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}).stderr
    assert re.search("gdb was built without expat.* --lldb", said)
