"""Programs whose right profile is known, recorded with the recorder's hints and without.

A case states its answers in its opening comment:
  build: COMMAND        one variant; {src} and {out} are filled in
  calls: F N            F is entered exactly N times
  edge: F G N           F calls G exactly N times
  stack: F ... G        G runs, only ever directly beneath these frames, with F there once
  never: F G            no stack holds both
  depth: N              no stack is deeper
  threads: N            that many threads were traced
  module: M             some instruction ran in M
  needs-hints: WHY      without hints the stacks are ambiguous, and only the counts are checked
  large: WHY            the sanitized run leaves it out
"""

import shlex
import subprocess

import pytest

from harness import TESTS, assert_runs_as_untraced, in_shards, ptsight, report, stacks

CASES = TESTS / "cases"
QUICK = {"coroutines.c", "generated_code.c", "longjmp.c", "recursion.c", "signals.c",
         "tail_calls.c"}
KEYS = ("build", "calls", "edge", "stack", "never", "depth", "threads", "module", "needs-hints",
        "large")


def directives(source):
    comments = (line[3:] for line in source.read_text().splitlines() if line.startswith("// "))
    pairs = (comment.partition(": ") for comment in comments)
    return [(key, value) for key, _, value in pairs if key in KEYS]


def variants():
    for source in sorted([*CASES.glob("*.c"), *CASES.glob("*.cc")]):
        builds = [value for key, value in directives(source) if key == "build"]
        marks = [pytest.mark.large] * ("large" in dict(directives(source)))
        marks += [pytest.mark.quick] * (source.name in QUICK)
        for number, command in enumerate(builds):
            yield pytest.param(source, command, id=f"{source.name}-{number}", marks=marks)


def check_counts(key, words, found):
    if key == "calls":
        assert found.calls(words[0]) == int(words[1]), words
    elif key == "edge":
        assert found.edge(*words[:2]) == int(words[2]), words
    elif key == "threads":
        assert found["totals"]["threads"] == int(words[0])
    elif key == "module":
        assert words[0] in {row["module"] for row in found["symbols"]}


def check_stacks(key, words, frames):
    if key == "depth":
        assert max(map(len, frames)) <= int(words[0])
    elif key == "never":
        assert not [stack for stack in frames if set(words) <= set(stack)]
    elif key == "stack":
        own = [stack for stack in frames if stack[-1] == words[-1]]
        assert own, words
        for stack in own:
            assert stack[-len(words):] == words and stack.count(words[0]) == 1


@pytest.mark.parametrize("hints", [True, pytest.param(False, marks=pytest.mark.large)],
                         ids=["hints", "bare"])
@pytest.mark.parametrize("source, command", variants())
def test_case(source, command, hints):
    subprocess.run(command.format(src=shlex.join([f"-I{CASES}", str(source)]), out="case"),
                   shell=True, check=True)
    found = assert_runs_as_untraced("./case", record=[] if hints else ["--no-hints"])
    folded = stacks()
    instructions = found["totals"]["instructions"]
    assert sum(row["self_instructions"] for row in found["symbols"]) == instructions
    assert sum(count for _, count in folded) == instructions
    assert max(row["total_instructions"] for row in found["symbols"]) <= instructions

    answers = directives(source)
    for key, value in answers:
        check_counts(key, value.split(), found)
        if hints or "needs-hints" not in dict(answers):
            check_stacks(key, value.split(), [stack for stack, _ in folded])
    if instructions < 20_000_000:
        assert report("--decoder", "reference").counts() == found.counts()
        assert report("--decoder", "eager") == found
        assert in_shards(1, "--json", "--tree").stdout == ptsight(
            "report", "--json", "--tree").stdout
