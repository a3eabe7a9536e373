"""Help, man pages and completions, held to the options that each command gives getopt."""

import os
import re
import shlex
from pathlib import Path

import pytest

import shells
from harness import BUILD, REAL_PTSIGHT, build, ptsight, run

MANUAL = BUILD / "manual"
SHELLS = {"bash": "bash", "plain_bash": "bash", "zsh": "zsh", "fish": "fish"}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


@pytest.fixture(scope="module")
def helps():
    overview = ptsight("--help").stdout
    commands = re.findall(r"^  ([a-z-]+) +[A-Z]", overview, re.M)
    assert {"top", "record", "doctor"} < set(commands)
    return {"": overview} | {name: ptsight(name, "--help").stdout for name in commands}


@pytest.fixture(scope="module")
def accepted(helps, tmp_path_factory):
    spy = build("getopt_spy.c", "-shared", "-fPIC", out=tmp_path_factory.mktemp("spy") / "spy.so")
    spied = {**os.environ, "LD_PRELOAD": str(spy), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    found = {name: set(run(REAL_PTSIGHT, name, "--help", env=spied).stdout.split())
             for name in helps if name}
    assert found["doctor"] == {"--help", "--json"}
    return found


@pytest.mark.quick
def test_each_help_ends_in_an_example_of_its_command(helps, accepted):
    for name, text in helps.items():
        example = re.search(r"\nExamples?:\n((  .*\n)+)\Z", text)
        assert example and f"ptsight {name}" in example[1], name
        for command, words in re.findall(r"ptsight ([a-z]+)((?: (?!-- |&&|\|)[^ ;\n]+)*)",
                                         example[1]):
            assert flags_in(words) <= accepted[command], name


@pytest.mark.quick
def test_each_option_has_a_row_in_the_help(helps, accepted):
    for name, options in accepted.items():
        terms = re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+(?:, --[\w-]+)*)", helps[name], re.M)
        assert options - flags_in(" ".join(terms)) == {"--help"}, name


def rendered(page):
    done = run("man", "--warnings=w", "-l", page,
               env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "MANWIDTH": "80"})
    assert not done.stderr, page
    return done.stdout


def test_the_man_pages_have_every_word_of_the_help(helps):
    shells.need("man")
    overview = rendered(MANUAL / "ptsight.1")
    assert ptsight("--version").stdout.strip() in overview
    assert "SHARDS" in rendered(BUILD / "ptsight-slurm.1")
    for name in filter(None, helps):
        assert f"ptsight-{name}(1)" in overview
        page = rendered(MANUAL / f"ptsight-{name}.1")
        assert re.search(r"^NAME\n.*^SYNOPSIS\n.*^DESCRIPTION\n.*^OPTIONS\n.*^EXAMPLES\n", page,
                         re.M | re.S)
        rest = "".join(page.split())
        for line in re.sub(r"^usage:|^Examples?:|:$", "", helps[name], flags=re.M).splitlines():
            letters = "".join(line.split())
            assert letters in rest, name
            rest = rest[rest.index(letters) + len(letters):]


def test_a_man_page_sets_a_value_apart_from_the_text():
    page = "".join((MANUAL / f"ptsight-{name}.1").read_text() for name in ("export", "script"))
    rows = dict(re.findall(r"^\.TP\n(.*)\n(.*)", re.sub(r"\\f.|\\(?=-)", "", page), re.M))
    assert rows["--insn-trace[=raw]"].startswith("Every instruction")
    assert rows["-F, --fields LIST"].endswith("ipc, srcline")
    assert rows["ctf"].startswith("Tracepoint events") and "ctf" not in rows["--format FORMAT"]
    assert rows["--elf FILE[:BASE]"].startswith("Code and symbols")
    assert rows[r"--recorded-filter \(aqfilter 0xSTART/0xSIZE\(aq"].startswith("The address")


@pytest.mark.large  # the shells run nothing of ours
@pytest.mark.parametrize("shell", SHELLS)
def test_completion(shell, accepted):
    Path("my folder").mkdir()
    Path("my trace").touch()
    Path("bin").mkdir()
    for name in ("ptsight", "zebra-one", "zebra-two"):
        Path("bin", name).symlink_to("/bin/true")
    refusal = ptsight("export", "--format", "none", status=2).stderr
    formats = set(re.search(r"; use (.*) \(see", refusal)[1].replace(" or ", ", ").split(", "))
    mine = {"my folder", "my trace"}
    expected = {
        **{f"ptsight {name} --": options for name, options in accepted.items()},
        "ptsight ": {*accepted, "help"},
        "ptsight re": {"record", "report"},
        "ptsight help ": set(accepted),
        "ptsight export --format ": formats,
        "ptsight record --backend ": {"auto", "pt", "lbr", "soft", "events", "qemu"},
        "ptsight report --sort c": {"calls", "cycles", "count"},
        "ptsight top --by ": {"cpu", "wall", "instructions"},
        "ptsight report --sort=m": {"mispredicts"},
        "ptsight script --insn-trace=r": {"raw"},
        "ptsight script --insn-trace --call-": {"--call-trace", "--call-ret-trace"},
        "ptsight report --limit ": set(),
        "ptsight report -i my": mine,
        "ptsight report --symfs my": {"my folder"},
        "ptsight merge first my": mine,
        "ptsight import g": {"gem5"},
        "ptsight import gem5 --log my": mine,
        "ptsight top -- zebra": {"zebra-one", "zebra-two"},
        "ptsight record -o out zebra": {"zebra-one", "zebra-two"},
        "ptsight top --watch a.c:4 --sav": {"--save"},
        "ptsight top --watch=main -- zebra-one my": mine,
        "ptsight top -- zebra-one --sa": set(),
        "ptsight top -- ptsight report --tr": set() if shell == "plain_bash" else {"--tree"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{Path('bin').resolve()}:/usr/bin:/bin")
        offers = getattr(shells, shell)(MANUAL / f"ptsight.{SHELLS[shell]}",
                                        [*expected, "ptsight top -p "])
    assert str(os.getpid()) in offers.pop("ptsight top -p ") or shell == "zsh"  # only the tty's
    offers["ptsight "] -= {"--help", "--version"}
    for line, words in expected.items():
        assert {word.rpartition("=")[2].rstrip("/") if "=" in line else word.rstrip("/=")
                for word in offers[line]} == words, shlex.quote(line)
