"""A saved JSON profile in the place of its trace."""

import gzip
import json
import sqlite3
from pathlib import Path

import pytest

from harness import PTSIGHT, TESTS, build, ptsight, report, run

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def saved(scratch_folder):
    ptsight("record", "--", build("shapes.c", "-static"))
    Path("flat.json").write_text(ptsight("report", "--json").stdout)
    Path("tree.json").write_text(ptsight("report", "--json", "--tree").stdout)


@pytest.mark.parametrize("view", [[], ["--threads"], ["--symbol", "main"], ["--sort", "calls"],
                                  ["--tree"], ["--folded"]], ids=str)
def test_report_prints_what_it_does_of_the_trace(view):
    expected = ptsight("report", *view).stdout
    assert ptsight("report", "-i", "tree.json", *view).stdout == expected
    assert run("sh", "-c", 'cat tree.json | "$@"', "-", PTSIGHT, "report", "-i", "-",
               *view).stdout == expected


def test_its_json_and_that_of_top_have_the_same_figures():
    expected = json.loads(Path("flat.json").read_text())
    for command in ("report", "top"):
        found = json.loads(ptsight(command, "--json", "-i", "flat.json").stdout)
        for key in ("command", "totals", "edges", "threads", "processes", "partial", "ending"):
            assert found[key] == expected[key]
        assert [symbol["name"] for symbol in found["symbols"]] == [
            symbol["name"] for symbol in expected["symbols"]]


def test_the_profile_of_the_first_release_is_shown():
    path = TESTS / "stored/format-1.json"
    assert report("-i", path)["totals"]["calls"] == json.loads(path.read_text())["totals"]["calls"]


def test_exports_take_it_as_far_as_it_holds_what_they_need():
    def rows(source, query):
        ptsight("export", "--format", "sqlite", "-i", source, "-o", "db")
        return sqlite3.connect("db").execute(query).fetchall()

    functions = "SELECT name, calls, self_instructions FROM functions WHERE self_instructions"
    contexts = "SELECT depth, calls, total_instructions FROM contexts WHERE total_instructions"
    assert rows("flat.json", functions) == rows("ptsight.data", functions) != []
    assert rows("tree.json", contexts) == rows("ptsight.data", contexts) != []
    assert rows("flat.json", contexts) == []
    for source, has_flame in (("flat.json", False), ("tree.json", True)):
        ptsight("export", "--format", "html", "-i", source, "-o", "page")
        assert ('"programGraph":null' not in Path("page").read_text()) == has_flame
    ptsight("export", "--format", "pprof", "-i", "tree.json", "-o", "pprof")
    assert b"main" in gzip.decompress(Path("pprof").read_bytes())
    ptsight("export", "--format", "callgrind", "-i", "tree.json", "-o", "callgrind")
    assert f"totals: {report()['totals']['instructions']}" in Path("callgrind").read_text()


@pytest.mark.parametrize("command, message", [
    ("report --tree", "report --json --tree"),
    ("export --format pprof -o out", "report --json --tree"),
    ("report --inline", "--inline needs a trace"),
    ("report --slowest main", "--slowest needs a trace"),
    ("report --watch main", "--watch needs a trace"),
    ("report --tid 1", "need a trace"),
    *((command, "flat.json is a saved profile") for command in (
        "script", "info", "dump", "events", "annotate main", "pack -o out",
        "export --format lcov -o out", "export --format perfetto -o out")),
])
def test_what_it_cannot_answer_is_refused(command, message):
    name, *options = command.split()
    done = ptsight(name, "-i", "flat.json", *options, status=1)
    assert message in done.stderr and not done.stdout and not Path("out").exists()


def test_a_tree_that_is_cut_or_has_namesakes_is_not_guessed_at():
    Path("cut.json").write_text(ptsight("report", "--json", "--tree", "--min-percent", 5).stdout)
    twins = json.loads(Path("tree.json").read_text())
    twins["symbols"].append({**twins["symbols"][0], "address": "0x1", "id": 10**6,
                             "self_instructions": 0})
    Path("twins.json").write_text(json.dumps(twins))
    assert report("-i", "twins.json", "--tree")["tree"] == twins["tree"]
    for node in twins["tree"]:  # as the first release saved them
        del node["address"]
    Path("twins.json").write_text(json.dumps(twins))
    for name in ("cut.json", "twins.json"):
        assert "lacks whole call stacks" in ptsight("report", "-i", name, "--tree", status=1).stderr
