"""export --format html: the page, driven in Chromium, against report and annotate."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

import foreign
from flows import Run
from harness import build, build_text, ptsight, report, run, stacks, wait_until
from packets import Program
from pages import PROGRAM, ROW_HEIGHT, chosen, find, frame, number, show, table, whole_table


def test_the_table_and_a_function_are_the_report_s(page):
    ptsight("record", build_text(PROGRAM))
    found = report()
    show(page)
    totals = found["totals"]
    assert page.each("#totals li")[:3] == [
        f"{totals['instructions']:,} instructions", f"{totals['calls']:,} calls", "1 thread"]
    assert "instrumented No gaps" in page.text("#totals li")
    assert "share of instructions" in page.text("#table-note")
    assert [[row["Function"], row["Module"], number(row["Calls"]), number(row["Self"]),
             number(row["Total"])] for row in whole_table(page)] == found.counts()[-1]
    assert table(page)[0]["Overhead"] == f"{found['symbols'][0]['overhead']:.2f}%"

    calls = sorted(row["calls"] for row in found["symbols"])
    for expected in (calls[::-1], calls):
        page.click("#functions th:nth-child(4) button")
        assert [number(row["Calls"]) for row in table(page)][:50] == expected[:50]

    page.press("/")
    page.type("HEAV")
    assert [row["Function"] for row in table(page)] == ["heavy"]
    share = 100 * found.symbol("heavy")["total_instructions"] / totals["instructions"]
    assert page.text("#matched") == f"Matches: {share:.2f}%"
    page.click("#functions tbody tr")
    assert chosen(page) == "heavy"
    total = found.symbol("heavy")["total_instructions"]
    assert page.cells("#callers tbody") == [["main", "program", f"{total:,}", "100.00%", "1"]]
    assert [(row[0], number(row[2]), row[4]) for row in page.cells("#callees tbody")] == [
        ("leaf", total - found.symbol("heavy")["self_instructions"], "300")]
    page.click("#callees a")
    assert chosen(page) == "leaf"
    assert [row[::4] for row in page.cells("#callers tbody")] == [
        ["heavy", "300"], ["light", "1,000"]]

    instructions = json.loads(ptsight("annotate", "--json", "leaf").stdout)[
        "functions"][0]["instructions"]
    by_line = Counter()
    for each in instructions:
        by_line[int(each["srcline"].split(":")[1])] += each["count"]
    lines = {int(row["Line"]): row for row in table(page, "#code")}
    assert {at: number(row["Instructions"]) for at, row in lines.items()
            if row["Instructions"]} == dict(by_line)
    assert by_line[12] == 0 and number(lines[10]["Inlined"]) == by_line[5] > 0
    assert (lines[5][""], lines[5]["Runs"]) == ("    sink += n; /* </script><!-- */", "400,000")
    assert sum(float(row["Share"].strip("%<") or 0) for row in lines.values()) == pytest.approx(
        100, abs=0.05)
    page.click("#show-instructions")
    assert [(f"0x{row[2]}", number(row[0])) for row in page.cells("#code tbody")
            if len(row) > 1] == [
        (each["address"], each["count"]) for each in instructions if each["count"]]
    page.back()
    assert chosen(page) == "heavy"


def test_the_flame_graph_by_mouse_and_by_keys(page):
    ptsight("record", build_text(PROGRAM, "-static"))
    found, folded = report(), stacks()
    show(page, scheme="dark")
    total = {name: found.symbol(name)["total_instructions"] for name in ("main", "heavy", "light")}
    whole = found["totals"]["instructions"]
    assert frame(page) == ("all", whole)
    depth = next(len(frames) for frames, _ in folded if frames[-1] == "heavy")
    within_light = (total["heavy"] + total["light"] / 2) / whole
    page.click("#flame-canvas", within_light, (depth + 0.5) * ROW_HEIGHT)
    assert frame(page) == ("light", total["light"])
    assert chosen(page) == "light"

    # Its callee now spans the graph, where that of heavy was.
    page.click("#flame-canvas", 0.1, (depth + 1.5) * ROW_HEIGHT)
    assert frame(page) == ("leaf", *(n for frames, n in folded if frames[-2:] == ["light", "leaf"]))
    page.press("Escape", *["ArrowDown"] * depth)
    assert frame(page) == ("heavy", total["heavy"])
    page.press("ArrowRight", "ArrowUp", "Enter")
    assert frame(page) == ("main", total["main"])
    assert chosen(page) == "main"
    page.click("#reset")
    assert frame(page) == ("all", whole)

    def brightness():
        """Of the page, and of an outermost frame."""
        colours = page.each("body", "getComputedStyle(e).backgroundColor") + page.each(
            "#flame-canvas",
            "(pen => (pen.drawImage(e, 0, 0), pen.getImageData(200, 28, 1, 1).data.join()"
            "))(new OffscreenCanvas(300, 50).getContext('2d'))")
        return [sum(map(int, re.findall(r"\d+", colour)[:3])) for colour in colours]
    assert 0 < min(brightness()) and max(brightness()) < 384
    page.click("#theme")
    assert min(brightness()) > 384

    page.click("#flame-canvas", 0.5, 5)
    page.press(*["Tab"] * (len(page.each("#functions th, #earlier:not([hidden])")) + 1),
               "ArrowDown")
    names = [row["name"] for row in found["symbols"]]
    assert chosen(page) == names[names.index("main") + 1]


def test_names_stay_text_and_a_lack_of_source_is_explained(page):
    name = "</script><!--<script>\"'\\<img>\033[2J\n\udcff"
    shown = name.replace("\033", "\\x1b").replace("\n", "\\x0a").replace("\udcff", "\\xff")
    program = build_text(PROGRAM, "-static", out="<b>&amp;")
    run("objcopy", "--redefine-sym", f"leaf={name}", program)
    ptsight("record", program, name)
    Path("program.c").unlink()
    show(page, width=400)
    assert page.text("#detail h2") == f"{shown} <b>&amp;"
    assert "</script><!--<script>" in page.text("h1") and page.each("img") == []
    assert "There is no source: cannot open" in page.text("#code")
    page.click("#show-source")
    assert "There is no text, only counts: cannot open" in page.text("#code")
    assert "supply it with --symfs" in page.text("#code")
    assert sum(number(row[1]) for row in page.cells("#code tbody")) == (
        report()["symbols"][0]["self_instructions"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert "default-src 'none'" in page.each("meta[http-equiv]", "e.content")[0]

    Path("program.c").write_text("int shorter;\n")
    ptsight("export", "--format", "html", "-o", "short.html")
    page.assert_quiet()
    page.open("short.html")
    assert "has changed since it was compiled" in page.text("#code")

    ptsight("record", build_text(PROGRAM, "-g0", "-static"))
    ptsight("export", "--format", "html", "-o", "bare.html")
    page.assert_quiet()
    page.open("bare.html")
    assert "no line table for it; build with -g" in page.text("#code")
    assert "400,000" in [row[0] for row in page.cells("#code tbody")]


@pytest.mark.large
def test_what_is_merged_stays_in_the_totals(page):
    ptsight("record", build_text("""#define KEEP __attribute__((noipa))
        volatile long sink;
        KEEP void right(int n);
        KEEP void left(int n) { if (n) left(n - 1), right(n - 1); sink++; }
        KEEP void right(int n) { if (n) left(n - 1), right(n - 1); sink++; }
        KEEP void deep(int n) { if (n) deep(n - 1); sink++; }
        int main(void) { left(16); deep(50000); return 0; }""", "-static"))
    found = report()
    show(page, fragment="#by=instructions")
    assert Path("page.html").stat().st_size < 4 << 20
    assert re.search("under .*% each, or more than 1,000 frames deep", page.text("#graph-note"))
    assert frame(page) == ("all", found["totals"]["instructions"])
    find(page, "/^deep$/")
    assert chosen(page) == "deep"
    share = 100 * found.symbol("deep")["total_instructions"] / found["totals"]["instructions"]
    assert page.text("#matched") == f"Matches: at least {share:.2f}%"

    ptsight("export", "--format", "html", "-o", "shared.html", "-j", 2, "--range-size", 4096)
    assert Path("shared.html").read_text() == Path("page.html").read_text()


def test_cycles_and_gaps(page):
    flow = Run(1, foreign.CYC | foreign.MTC)
    flow.out.insert(len(flow.out) // 2, b"\x02\xf3")  # an overflow
    flow.write()
    found = report()
    show(page)
    assert found.gaps and f"{found.gaps} gap" in page.text("#totals")
    assert "lower bounds: the CPU dropped packets" in page.text("#warnings")
    assert "share of cycles" in page.text("#table-note")
    assert [(row["Function"], number(row["Self cycles"]), number(row["Total cycles"]))
            for row in table(page)] == [
        (row["name"], row["self_cycles"], row["total_cycles"]) for row in found["symbols"]]
    assert frame(page) == ("all", found["totals"]["cycles"])
    page.select("#measure", "instructions")
    assert "share of instructions" in page.text("#table-note")
    assert frame(page) == ("all", found["totals"]["instructions"])


def test_samples_have_no_flame_graph(page):
    p = Program(".type f, @function\nf: nop; loops: jz f; hlt\n.size f, . - f\n")
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    file.sample(7, p.f, 10, [(p.loops, p.f, 0)] * 4)
    file.write()
    show(page)
    assert "needs a full trace" in page.text("#flame-panel")
    assert "within the samples" in page.text("#warnings")
    row, = table(page)
    assert "Total" not in row and number(row["Self"]) == report().symbol("f")["self_instructions"]


def test_the_flame_graph_has_cpu_and_waiting_time(page):
    ptsight("record", build("slow.c"), "waits")
    show(page)
    assert page.each("#measure option", "e.value") == [
        "cpu_time", "wall_time", "waiting", "instructions"]
    assert page.each("#measure", "e.value") != ["wall_time"]  # for idle threads
    assert "Waiting" in table(page)[0]

    ptsight("record", "sleep", "0.3")
    show(page)
    assert page.each("#measure", "e.value") == ["wall_time"]
    assert re.search(r"\d m?s \(100.0%\)", page.text("#frame"))


def test_a_pack_has_its_source(page):
    ptsight("record", build_text(PROGRAM))
    ptsight("pack", "--sources", "-o", "run.pack")
    show(page)
    before = page.text("main")
    for name in "program", "program.c", "ptsight.data":
        Path(name).unlink()
    show(page, "-i", "run.pack")
    assert page.text("main") == before and "sink += n;" in before


def test_filters_choose_rows_and_stacks(page):
    ptsight("record", build_text(PROGRAM))
    found = report()
    show(page, "--symbol", "light")
    assert [row["Function"] for row in table(page)] == ["light"]
    assert frame(page) == ("all", found.symbol("light")["total_instructions"])
    assert "limited to --symbol light" in page.text("#warnings")
    show(page, "--module", "program")
    assert {row["Module"] for row in table(page)} == {"program"}


def test_a_window_has_its_length(page):
    ptsight("record", build_text("#include <unistd.h>\nint main() { usleep(400000); }"))
    show(page, "--time", "+0.15,+0.25")
    assert "100 ms instrumented" in page.each("#totals li")
    assert report("--time", "+0.15,+0.25")["totals"]["seconds"] == 0.1


def test_graphs_upwards_and_around(page):
    ptsight("record", build_text(PROGRAM, "-static"))
    found, folded = report(), stacks()
    under = {frames[-2]: count for frames, count in folded if frames[-1] == "leaf"}
    show(page)
    page.select("#graph", "bottom-up")
    page.each("#flame", "e.focus()")
    page.press("ArrowDown")
    assert frame(page) == ("leaf", found.symbol("leaf")["self_instructions"])
    page.press("ArrowDown", "ArrowRight")
    assert frame(page) == ("light", under["light"])

    page.select("#graph", "around")
    assert frame(page) == ("leaf", sum(under.values()))
    page.each("#flame-callers", "e.focus()")
    page.press("ArrowUp")
    assert frame(page) == ("heavy", under["heavy"])
    find(page, "main")
    page.each("#flame", "e.focus()")
    page.press("ArrowDown", "ArrowRight")
    assert frame(page) == ("light", found.symbol("light")["total_instructions"])


def test_two_runs(page):
    ptsight("record", build_text(PROGRAM))
    ptsight("pack", "--sources", "-o", "a.pack")
    before = report()
    ptsight("record", build_text(PROGRAM.replace("KEEP void heavy", "\nKEEP void heavy").replace(
        "leaf(1000)", "leaf(1500)"), out="renamed"))
    runs = ("a.pack", "ptsight.data")
    ptsight("diff", "--format", "html", "-o", "page.html", "--fail-above", 1, *runs, status=1)
    assert ptsight("diff", "--format", "html", *runs).stdout.count("<canvas") == 2
    page.open("page.html")
    rows = json.loads(ptsight("diff", "--json", *runs).stdout)["symbols"]
    assert sorted((row["Function"], number(row["+/\N{MINUS SIGN} Self"]), number(row["Calls in B"]))
                  for row in whole_table(page)) == sorted(
        (row["name"], row["self_instructions"]["change"], row["calls"]["b"]) for row in rows)
    assert chosen(page) == "leaf"

    find(page, "heavy")
    totals = (run.symbol("heavy")["total_instructions"] for run in (before, report()))
    assert "{:,} \N{RIGHTWARDS ARROW} {:,} instructions".format(*totals) in page.text("#frame")
    pairs = page.each("#code tr:has(.removed):has(.added)", "[...e.cells].map(c => c.textContent)")
    assert [[re.search(r"leaf\(\d+", side)[0] for side in pair] for pair in pairs] == [
        ["leaf(1000", "leaf(1500"]]


def test_view_writes_the_page_and_opens_it():
    ptsight("record", "-o", "my run", build_text(PROGRAM))
    bare = {name: value for name, value in os.environ.items()
            if name not in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")}
    path = Path("my run.html").resolve()
    done = ptsight("view", "my run", env=bare)
    assert done.stdout == f"{path}\n" and "no display" in done.stderr
    ptsight("export", "--format", "html", "-i", "my run", "-o", "same")
    assert path.read_text() == Path("same").read_text()

    Path("browser").write_text('#!/bin/sh\necho "$1" >opening && mv opening opened\n')
    Path("browser").chmod(0o700)
    ptsight("view", "my run", env={**bare, "BROWSER": "./browser"})
    wait_until(Path("opened").exists)
    assert Path("opened").read_text() == done.stdout
    assert "cannot run absent" in ptsight(
        "view", "my run", env={**bare, "BROWSER": "absent"}).stderr
    assert "my run" in ptsight("view", "my run", "-o", "my run", env=bare, status=1).stderr
