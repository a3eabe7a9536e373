"""export --format html: the page, driven in Chromium, against report and annotate."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import foreign
from browser import Browser
from flows import Run
from harness import build, build_text, ptsight, report, run, stacks, wait_until
from packets import Program

ROW_HEIGHT = 19
PROGRAM = """#define KEEP __attribute__((noipa))
volatile long sink;
static inline __attribute__((always_inline)) void add(long n)
{
\tsink += n; /* </script><!-- */
}
KEEP void leaf(long n)
{
\tfor (long i = 0; i < n; i++)
\t\tadd(i);
\tif (n < 0)
\t\tsink = 0;
}
KEEP void heavy(void) { for (int i = 0; i < 300; i++) leaf(1000); sink++; }
KEEP void light(void) { for (int i = 0; i < 1000; i++) leaf(100); sink++; }
int main(void) { light(); heavy(); return 0; }
"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def page(chromium):
    yield chromium
    chromium.assert_quiet()


def show(page, *options, **window):
    ptsight("export", "--format", "html", "-o", "page.html", *options)
    page.open("page.html", **window)


def table(page, selector="#functions"):
    headings, *rows = page.cells(selector)
    return [dict(zip(headings, row)) for row in rows]


def number(text):
    return int(text.replace(",", "") or 0)


def frame(page):
    """Return the name and the total of the frame that the flame graph describes."""
    name, _, figures = page.each("#frame > *")
    return name, number(figures.split()[0])


def wait_for_function(page, name):
    wait_until(lambda: page.text("#detail h2").startswith(f"{name} "))


def test_the_table_and_a_function_are_the_report_s(page):
    ptsight("record", build_text(PROGRAM))
    found = report()
    show(page)
    totals = found["totals"]
    assert page.each("#totals li")[:3] == [
        f"{totals['instructions']:,} instructions", f"{totals['calls']:,} calls", "1 thread"]
    assert "instrumented No gaps" in page.text("#totals li")
    assert "share of instructions" in page.text("#table-note")
    while page.each("#more", "!e.hidden")[0]:
        page.click("#more")
    assert [[row["Function"], row["Module"], number(row["Calls"]), number(row["Self"]),
             number(row["Total"])] for row in table(page)] == found.counts()[-1]
    assert table(page)[0]["Overhead"] == f"{found['symbols'][0]['overhead']:.2f}%"

    calls = sorted(row["calls"] for row in found["symbols"])
    for expected in (calls[::-1], calls):
        page.click("#functions th:nth-child(3) button")
        assert [number(row["Calls"]) for row in table(page)][:50] == expected[:50]

    page.press("/")
    page.type("HEAV")
    assert [row["Function"] for row in table(page)] == ["heavy"]
    share = 100 * found.symbol("heavy")["total_instructions"] / totals["instructions"]
    assert page.text("#matched") == f"Matches: {share:.2f}%"
    page.click("#functions tbody tr")
    wait_for_function(page, "heavy")
    assert page.cells("#callers tbody") == [["main", "1"]]
    assert page.cells("#callees tbody") == [["leaf", "300"]]
    page.click("#callees a")
    wait_for_function(page, "leaf")
    assert page.cells("#callers tbody") == [["light", "1,000"], ["heavy", "300"]]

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
    page.click("#show-instructions")
    assert [(f"0x{row[2]}", number(row[0])) for row in page.cells("#code tbody") if row[0]] == [
        (each["address"], each["count"]) for each in instructions if each["count"]]
    page.evaluate("history.back()")
    wait_for_function(page, "heavy")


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
    wait_for_function(page, "light")

    # Its callee now spans the graph, where that of heavy was.
    page.click("#flame-canvas", 0.1, (depth + 1.5) * ROW_HEIGHT)
    assert frame(page) == ("leaf", *(n for frames, n in folded if frames[-2:] == ["light", "leaf"]))
    page.press("Escape", *["ArrowDown"] * depth)
    assert frame(page) == ("heavy", total["heavy"])
    page.press("ArrowRight", "ArrowUp", "Enter")
    assert frame(page) == ("main", total["main"])
    wait_for_function(page, "main")
    page.click("#reset")
    assert frame(page) == ("all", whole)

    def brightness():
        """Of the page, and of an outermost frame."""
        colours = page.each("body", "getComputedStyle(e).backgroundColor") + page.each(
            "canvas", "(pen => (pen.drawImage(e, 0, 0), pen.getImageData(200, 28, 1, 1).data.join()"
                      "))(new OffscreenCanvas(300, 50).getContext('2d'))")
        return [sum(map(int, re.findall(r"\d+", colour)[:3])) for colour in colours]
    assert 0 < min(brightness()) and max(brightness()) < 384
    page.click("#theme")
    assert min(brightness()) > 384

    page.click("#flame-canvas", 0.5, 5)
    page.press(*["Tab"] * (len(page.each("#functions th")) + 1), "ArrowDown")
    names = [row["name"] for row in found["symbols"]]
    wait_for_function(page, names[names.index("main") + 1])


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
    assert sum(number(row[1]) for row in page.cells("#code tbody") if row[0]) == (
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
    show(page)
    assert Path("page.html").stat().st_size < 4 << 20
    assert re.search("under .*% each, or more than 1,000 frames deep", page.text("#merged"))
    assert frame(page) == ("all", found["totals"]["instructions"])
    page.press("/")
    page.type("/^deep$/")
    page.press("Enter")
    wait_for_function(page, "deep")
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
    page.each("#unit", "e.focus()")
    page.press("ArrowDown")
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
    assert page.evaluate("[...document.getElementById('unit').options].map(o => o.value)") == [
        "cpu", "wall", "wait", "instruction"]
    assert page.evaluate("document.getElementById('unit').value") != "wall"  # for idle threads
    assert "Waiting" in table(page)[0]

    ptsight("record", "sleep", "0.3")
    show(page)
    assert page.evaluate("document.getElementById('unit').value") == "wall"
    assert re.search(r"\d m?s \(100.0%\)", page.text("#frame"))
