"""Where an export goes, and what a failure or a mistake leaves there."""

import os
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

import test_export
from export_readers import export, query
from harness import PTSIGHT, TESTS, limited, ptsight, report, wait_until
from test_export import FORMATS

small = test_export.small


@pytest.mark.quick
def test_a_failed_export_leaves_the_earlier_file(small):
    Path("cut").write_bytes(Path("ptsight.data").read_bytes()[:200])
    forms = [*FORMATS, "html", "perfetto"]
    for form in forms:
        Path(form).write_text("earlier")
    before = sorted(os.listdir())
    for form in forms:
        done = export(form, status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 20))
        assert f"cannot write {form}: File too large" in done.stderr
        export(form, "-i", "cut", status=1)
        export(form, "--tid", 1, status=1)
        full = ptsight("export", "--format", form, "-o", "/dev/full", status=1).stderr
        assert ("must be a file" if form == "sqlite" else "No space left") in full
        assert Path(form).read_text() == "earlier" and sorted(os.listdir()) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_export_leaves_the_earlier_file(number):
    Path("out").write_text("earlier")
    with subprocess.Popen([PTSIGHT, "export", "--format", "pprof", "-o", "out", "-i", "-"],
                          stdin=subprocess.PIPE,
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as child:
        wait_until(lambda: list(Path().glob("out.*")))
        child.send_signal(number)
        assert child.wait() == -number
    assert Path("out").read_text() == "earlier" and not list(Path().glob("out.*"))


def test_where_an_export_may_go(small):
    def to(path, status):
        return ptsight("export", "--format", "sqlite", "-o", path, status=status).stderr

    os.symlink("ptsight.data", "alias")
    assert "is an input" in to("ptsight.data", 1) and "is an input" in to("alias", 1)
    assert "is a program" in to("program", 1) and "is an input" in to("program.c", 1)
    shutil.copy("ptsight.data", "other.data")
    shutil.copy(TESTS / "stored/format-1.pack", "other.pack")
    assert "is a trace" in to("other.data", 1) and "is a trace" in to("other.pack", 1)
    assert "name a file in it" in to(".", 1) and "No such file" in to("nowhere/out", 1)
    assert report().calls("leaf") == 7
    to("file:x?mode=ro", 0)
    os.symlink("file:x?mode=ro", "sqlite")
    export("sqlite")
    assert Path("sqlite").is_symlink() and stat.S_IMODE(os.stat("sqlite").st_mode) == 0o600
    assert query("SELECT calls FROM functions WHERE name = 'leaf'") == [(7,)]


@pytest.mark.parametrize("arguments, message", [
    ("-o out", "name a format"), ("--format html", "with -o"), ("html", "with --format"),
    ("--format svg -o out", "use callgrind, ctf, html"),
    ("--format lcov -o out --max-contexts 9", "leave out --max-contexts"),
    ("--format perfetto -o out --max-contexts 9", "leave out --max-contexts"),
    ("--format pprof -o out -e name", "no tracepoint events")])
def test_wrong_usage(arguments, message):
    assert message in ptsight("export", *arguments.split(), status=2).stderr
    assert not os.listdir()
