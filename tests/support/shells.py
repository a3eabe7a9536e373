"""What real shells offer at the end of a command line. Each gives a set of words for a line."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from harness import run

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def inserted(lines):
    """Reads the file `offers`, which has each line with all its completions in it."""
    found = Path("offers").read_text().splitlines()
    offers = {}
    for line, completed in zip(lines, found, strict=True):
        before = line[:line.rfind(" ") + 1]
        assert completed.startswith(before)
        offers[line] = set(shlex.split(completed[len(before):])) if completed != line else set()
    return offers


def plain_bash(script, lines, first=""):
    Path("rc").write_text(f"""{first}
        source {shlex.quote(str(script))}
        keep() {{ printf '%s\\n' "$READLINE_LINE" >>offers; READLINE_LINE=; }}
        bind -x '"\\C-t": keep'""")
    keys = "".join(f"{line}\033*\x14" for line in lines)  # insert-completions, and keep
    run("bash", "--rcfile", "rc", "-i", stdin=None, input=keys, start_new_session=True,
        env={**os.environ, "INPUTRC": "/dev/null", "TERM": "dumb"})
    return inserted(lines)


def bash(script, lines):
    if not Path(BASH_COMPLETION).exists():
        pytest.skip("bash-completion is not installed")
    return plain_bash(script, lines, f"source {BASH_COMPLETION}")


def zsh(script, lines):
    need("zsh")
    Path("functions").mkdir()
    shutil.copy(script, "functions/_ptsight")
    Path(".zshrc").write_text(f"""
        fpath=($PWD/functions $fpath)
        autoload compinit && compinit -uD
        insert_all() {{ _main_complete; compstate[insert]=all; compstate[list]= }}
        zle -C insert_all complete-word insert_all
        try_all() {{
            for BUFFER in {shlex.join(lines)}; do
                CURSOR=$#BUFFER
                zle insert_all
                print -r -- "$BUFFER" >>offers
            done
            exit
        }}
        zle -N zle-line-init try_all""")
    reading, writing = os.pipe()  # so that the terminal's input does not end
    with open(reading) as keys, open(writing, "w"):
        run("script", "-qc", "zsh -di", "/dev/null", stdin=keys, timeout=60,
            env={**os.environ, "ZDOTDIR": os.getcwd(), "TERM": "xterm"})
    return inserted(lines)


def fish(script, lines):
    need("fish")
    done = run("fish", "--no-config", "-c", "source $argv[1]; "
               "for line in $argv[2..]; complete -C $line; echo '#'; end", script, *lines)
    assert not done.stderr
    return {line: {row.partition("\t")[0] for row in rows.splitlines()}
            for line, rows in zip(lines, done.stdout.split("#\n")[:-1], strict=True)}
