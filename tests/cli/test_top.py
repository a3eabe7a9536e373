"""top: as a stream of snapshots, and in a real terminal through tmux."""

import json
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from gem5_log import Core, disassemble, single_step
from guests import attaches, is_native
from harness import PTSIGHT, TESTS, Report, build, ptsight, report, run, wait_until


def snapshots(path):
    return [Report(json.loads(line)) for line in Path(path).read_text().splitlines()]


def interrupt(top):
    """End the program as Ctrl-C does, and return the output."""
    os.killpg(top.pid, signal.SIGINT)
    return top.finish()


def hits_so_far(path):
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return [json.loads(line)["watches"][0]["hits"] for line in lines]


def test_snapshots_are_cumulative_and_end_on_the_report(processes):
    top = processes.start(PTSIGHT, "top", "--json", "-o", "lines", "--interval", "0.05", "--save",
                          "saved", "--watch", "often", "--", build("ticker.c"), "catch")
    wait_until(lambda: len(set(hits_so_far("lines"))) > 3)
    rounds = int(re.findall(r"^round (\d+)$", interrupt(top), re.M)[-1])
    lines, hits = snapshots("lines"), hits_so_far("lines")
    assert hits == sorted(hits) and hits[-1] == 1000 * rounds
    assert [line.pop("final") for line in lines] == [False] * (len(lines) - 1) + [True]
    assert lines[-1] == report("-i", "saved", "--watch", "often")


@pytest.mark.quick
def test_top_counts_as_record_does_and_stores_nothing():
    program = build("shapes.c", "-static")
    ptsight("top", "--json", "-o", "lines", program)
    assert sorted(os.listdir()) == ["lines", "shapes"]
    ptsight("record", program)
    last, recorded = snapshots("lines")[-1], report()
    for name in ("main", "left", "right", "leaf"):
        for key in ("calls", "self_instructions"):
            assert last.symbol(name)[key] == recorded.symbol(name)[key]


@pytest.mark.parametrize("case", ["family.c", "changing_code.c", "spawning.c", "signals.c"])
def test_a_live_decode_equals_a_stored_one(case):
    ptsight(
        "top",
        "--json",
        "-o",
        "lines",
        "--interval",
        "0.001",
        "--save",
        "ptsight.data",
        build(TESTS / "cases" / case),
        status=None,
    )
    assert snapshots("lines")[-1].counts() == report().counts()


def test_plain_snapshots_without_a_terminal(processes):
    top = processes.start("sh", "-c", 'exec "$@" >text', "sh", PTSIGHT, "top", "--interval", "0.05",
                          "--watch", "often", build("ticker.c"), "catch")
    output = Path("text")
    wait_until(lambda: output.exists() and "round 2\n" in output.read_text()
               and output.read_text().count("So far: ") >= 2)
    interrupt(top)
    text = output.read_text()
    rounds = [int(number) for number in re.findall(r"^round (\d+)$", text, re.M)]
    assert rounds == list(range(1, len(rounds) + 1)) and "\033" not in text
    assert re.search(rf"Final: .*\n(.*\n)+Watch often: {1000 * len(rounds):,} hits", text)


@pytest.mark.quick
def test_an_unknown_watch_is_explained():
    done = ptsight("top", "--watch", "oftn", build("ticker.c"), "1", status=1)
    assert "did you mean often?" in done.stderr


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self):
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "env PS1='$ ' sh")

    def tmux(self, *arguments):
        return run(
            "tmux",
            "-u",
            "-f",
            "/dev/null",
            "-S",
            "tmux",
            *arguments,
            env={**os.environ, "LANG": "C.UTF-8", "TERM": "xterm", "LINES": "24", "COLUMNS": "80"},
        ).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, *arguments):
        command = shlex.join([PTSIGHT, "top", *map(str, arguments)])
        Path("command").write_text(
            "trap : INT; stty -g >before\n"
            f"sh -c 'echo $$ >pid; exec \"$@\"' sh {command}\n"
            "status=$?\n"
            # The terminal of a killed top is restored only after its death.
            'while [ $status = 137 ] && { [ ! -e left ] || [ "$(stty -g)" != "$(cat before)" ]; }\n'
            "do sleep 0.05; done\n"
            "stty -g >after; echo top gave $status\n"
        )
        self.keys("sh command", "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.screen(), re.M))
        except AssertionError:
            pytest.fail(f"{pattern} is not on the screen:\n{self.screen()}")

    def expect_end(self, status):
        """Wait for top to exit, and return all that the terminal has shown outside the view."""
        wait_until(lambda: f"top gave {status}\n" in self.history())
        assert Path("before").read_text() == Path("after").read_text()
        assert self.has_left_the_view()
        return self.history()

    def has_left_the_view(self):
        return self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"

    def history(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def first_row(name):
    return rf"Function.*\n.*% .* {name} +\S+$"


def test_the_view_and_its_keys(terminal):
    terminal.start("--watch", "often", "--", build("ticker.c"))
    terminal.expect(first_row("heavy"))
    terminal.expect(r"Callers of heavy.*\n +[\d,]+  round_of_work")
    terminal.expect(r"often: [\d,]+ hits, [\d,]+/s, from round_of_work")
    terminal.expect(r"Output.*\n round \d+\n round \d+")

    terminal.keys("a")
    terminal.expect(r"ticker.c:\d+ .*\n(.*\n)* *[\d,]+ +[\d.]+% +\w+ +j\w+ 0x")
    terminal.keys("a")
    terminal.keys("Left")
    terminal.expect(r"Callees of round_of_work.*\n.* [\d,]+  often")
    terminal.keys("s", "s")
    terminal.expect(first_row("often"))
    terminal.keys("/", "only_at", "Enter")
    terminal.expect(first_row("only_at_start") + r"\n\n")
    terminal.keys("i")
    terminal.expect(r"Last interval(.*\n)+.*No function matches")
    terminal.keys("i", "Escape")
    terminal.expect(first_row("often"))

    terminal.keys("p")
    frozen = terminal.expect(r"PAUSED.*\n.*")[0]
    terminal.keys("h")
    terminal.expect("Pause the view")
    terminal.keys("x", "t")
    terminal.expect(r"100.00%.* ticker$")
    terminal.keys("t")
    assert terminal.expect(r"PAUSED.*\n.*")[0] == frozen
    terminal.keys("p")

    for columns, lines in ((20, 4), (130, 40)):
        terminal.tmux("resize-window", "-x", columns, "-y", lines)
        terminal.expect(rf"\A(.*\n){{{lines - 1}}} h help")
    terminal.expect("Total insns")

    terminal.keys(">", "hello", "Enter")
    terminal.expect("exited with status 0")
    terminal.keys("q")
    history = terminal.expect_end(0)
    rounds = [int(number) for number in re.findall(r"^round (\d+)$", history, re.M)]
    assert rounds == list(range(1, len(rounds) + 1)) and "read hello" in history
    assert f"Watch often: {1000 * len(rounds):,} hits" in history


def test_the_view_ends_on_the_reported_numbers(terminal):
    terminal.start("--save", "ptsight.data", build("shapes.c"), "x")
    totals = terminal.expect(r"exited with status 1.*\n.*?([\d,]+) instructions, ([\d,]+) calls")
    terminal.keys("q")
    terminal.expect_end(1)
    expected = report()["totals"]
    assert totals.groups() == (f"{expected['instructions']:,}", f"{expected['calls']:,}")

    terminal.start("-i", "ptsight.data")
    terminal.expect(rf"stored trace.*\n.* {totals[1]} instructions")
    terminal.keys("q")
    terminal.expect_end(0)


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_quitting_interrupts_the_program(terminal, key):
    terminal.start("--save", "ptsight.data", build("ticker.c"))
    terminal.expect(r"round \d\d")
    terminal.keys(key)
    assert "was interrupted" in terminal.expect_end(130)
    assert report().gaps == 0


def test_detaching_lets_the_program_finish(terminal):
    terminal.start(build("ticker.c"))
    terminal.expect(r"round \d\d")
    terminal.keys("d")
    wait_until(lambda: "detached" in terminal.history())
    terminal.keys("bye", "Enter")
    assert "read bye" in terminal.expect_end(0)


@attaches
def test_quitting_leaves_a_joined_process_running(terminal, processes):
    guest = processes.obedient()
    terminal.start("--backend", "soft", "-p", guest.pid)
    terminal.expect("Function")
    guest.ask("work 1000")
    terminal.expect(r" 4,000 .* step +obedient$")
    terminal.keys("q")
    assert "runs on" in terminal.expect_end(0)
    assert is_native(guest.pid) and guest.ask("work 1") == 1


def test_a_killed_top_loses_neither_the_terminal_nor_the_output(terminal):
    terminal.start(build("ticker.c"), "200")
    terminal.expect(r"round \d\d")
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    wait_until(terminal.has_left_the_view)
    Path("left").touch()
    terminal.expect_end(137)
    terminal.expect("finished after 0 interrupts")
    assert len(re.findall(r"round \d+$", terminal.history(), re.M)) == 200


def test_output_cannot_garble_the_view(terminal):
    terminal.start("sh", "-c", r"printf '\033[2J\033[31mred\a\n' >/dev/tty; echo oops >&2")
    terminal.expect(r"\A ptsight top.*exited(.*\n)+ red\\x07\n oops")
    terminal.keys("q")
    terminal.expect_end(0)


def test_the_shell_sees_a_recorded_program_stop(terminal):
    Path("stopper").write_text("echo $$ >pid; kill -STOP $$; echo resumed $1")
    terminal.keys(f"{PTSIGHT} record sh stopper once", "Enter")
    terminal.expect("Stopped")
    terminal.keys("fg", "Enter")
    terminal.expect(r"resumed once\n.*wrote")

    terminal.keys(f"{PTSIGHT} record sh stopper alone", "Enter")
    wait_until(lambda: terminal.history().count("Stopped") == 2)
    os.kill(int(Path("pid").read_text()), signal.SIGCONT)
    terminal.expect(r"resumed alone\n.*wrote")


def test_a_simulated_run_is_annotated_with_its_costs(terminal):
    program = build("simulated.S", "-nostdlib", "-static")
    Path("log").write_text("".join(Core(disassemble(program), single_step(program)[-400:]).lines))
    ptsight("import", "gem5", "--log", "log", "--elf", program)
    terminal.start("-i", "ptsight.data")
    terminal.expect(r"stored trace, [\d.]+ [nu]s simulated")
    terminal.keys("a")
    terminal.expect("Taken .*Cycles  Source")


def test_the_view_ranks_by_time_and_shows_waits(terminal):
    program = build("slow.c", "-fno-optimize-sibling-calls")
    terminal.start("--", program, "stalls")
    terminal.expect(r"exited with status 0(.*\n)+.*% of CPU, sampled.*\n.*% .* copy_bytes ")
    terminal.keys("b")
    terminal.expect(r"% of CPU \+ waiting")
    terminal.keys("b")
    terminal.expect(r"% of insns.*\n.*% .* count_up ")
    terminal.keys("q")
    terminal.expect_end(0)

    terminal.start("--", program, "hang")
    terminal.expect(r"Mostly waiting.*\n.*\n.* hang_on_input +read")
    terminal.keys("w")
    terminal.expect(r"w returns.*\n.*\n.* hang_on_input +read")
    terminal.keys("q")


@pytest.mark.parametrize("victim, arguments", [
    ("trace", ["-i", "trace"]), ("trace", ["./copy"]), ("copy", ["./copy"]),
    ("copy", ["-i", "trace"]), ("text", ["cat", "text"])])
def test_the_output_replaces_nothing_but_snapshots(victim, arguments):
    run("cp", "/bin/true", "copy")
    Path("text").write_text("the only copy\n")
    ptsight("record", "-o", "trace", "./copy")
    before = Path(victim).read_bytes()
    assert "choose another name" in ptsight("top", "-o", victim, *arguments, status=1).stderr
    assert Path(victim).read_bytes() == before


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_older_snapshots_stay_until_there_is_a_new_one(form):
    ptsight("top", *form, "-o", "out", "true")
    before = Path("out").read_text()
    assert Path("out").stat().st_mode & 0o777 == 0o600
    ptsight("top", *form, "-o", "out", "./mistyped", status=127)
    assert Path("out").read_text() == before
    ptsight("top", *form, "-o", "out", "echo", "newer")
    assert "echo newer" in Path("out").read_text()
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_the_output_is_not_the_saved_trace():
    assert "its own" in ptsight("top", "--save", "x", "-o", "x", "true", status=2).stderr
    ptsight("top", "--save", "x", "-o", "./x", "true", status=1)
    assert "no gaps" in ptsight("report", "-i", "x").stdout


def test_the_output_may_be_a_log_that_the_shell_has_opened():
    Path("log").write_text("earlier\n")
    run("sh", "-c", f"{PTSIGHT} top -o /dev/stderr true 2>>log")
    assert re.match(r"earlier\n(.*\n)*Final: true\n", Path("log").read_text())
