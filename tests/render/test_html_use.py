"""The page at ordinary jobs: it keeps its place, and brings what is asked for into sight."""

import pytest

from harness import build_text, ptsight, report
from pages import PROGRAM, ROW_HEIGHT, chosen, find, frame, show, table, whole_table

SORTER = """#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
static int by_value(const void *a, const void *b) { return *(int *)a - *(int *)b; }
__attribute__((noipa)) int sort_all(int *all, int count)
{
\tqsort(all, count, sizeof(*all), by_value); /* which is %s far wider than a panel */
\treturn all[0];
}
int main(void)
{
\tstatic int all[3000];
\tsetlocale(LC_ALL, "C.UTF-8");
\tfor (int i = 0; i < 3000; i++) all[i] = rand();
\tprintf("%%d %%g\\n", sort_all(all, 3000), strtod("1.5", NULL));
}
""" % ("very " * 30)

# Each of 400 small functions is called from two places, and the hot one from a third.
MANY = "#include <stdlib.h>\nvolatile long sink;\n" + "".join(
    f"__attribute__((noipa)) void small_{i}(void) {{ sink += {i}; }}\n" for i in range(400)) + """
#define KEEP __attribute__((noipa))
KEEP void all(void) { %s }
KEEP void deep(int n) { if (n) deep(n - 1); else all(); sink++; }
KEEP void hot(long n) { while (n--) sink++; }
int main(int argc, char **argv) { all(); deep(40); hot(atol(argv[1])); return 0; }
""" % "".join(f"small_{i}(); " for i in range(400))

CANVAS = "document.getElementById('flame-canvas')"


def is_in_sight(page, selector, box):
    inner, = page.each(selector, "e.getBoundingClientRect().toJSON()")
    outer, = page.each(box, "e.getBoundingClientRect().toJSON()")
    return outer["top"] <= inner["top"] and inner["bottom"] <= outer["bottom"]


def widest_match(page):
    """Return the most pixels in a row of the graph that have the colour of a match."""
    return page.evaluate(f"""(copy => {{
        const pen = copy.getContext('2d');
        pen.drawImage({CANVAS}, 0, 0);
        const pixels = new Uint32Array(pen.getImageData(0, 0, copy.width, copy.height).data.buffer);
        let most = 0, run = 0;
        for (const pixel of pixels) most = Math.max(most, run = pixel === 0xfff979e8 ? run + 1 : 0);
        return most;
    }})(new OffscreenCanvas({CANVAS}.width, {CANVAS}.height))""")


def what_is_shown(page):
    return (page.text("#frame, #matches, #detail"), table(page, "#functions")[0].keys(),
            page.each("#functions [aria-sort], #functions [aria-current] a"),
            page.each("#search, #measure, #graph", "e.value"), page.each("#reset", "e.disabled"))


def test_the_address_keeps_the_view(page):
    ptsight("record", build_text(MANY, "-static"), 1000)
    show(page)
    find(page, "small_399")
    page.each("#search", "e.select()")
    page.type("small_")
    page.click("#functions th:nth-child(2) button")
    whole_table(page)
    page.click("#functions tbody tr:last-child")
    page.click("#show-instructions")
    name, before = chosen(page), what_is_shown(page)
    assert name == "small_99" and before[-1] == [False] and frame(page)[0] == name
    page.load("Page.reload")
    assert what_is_shown(page) == before
    assert is_in_sight(page, "#functions [aria-current]", "#table-box")

    # In another export the function has another rank.
    fragment = page.evaluate("location.hash")
    ptsight("record", build_text(MANY.replace("sink += 7;", "while (++sink % 999);"), "-static"), 9)
    show(page, fragment=fragment)
    assert chosen(page) == frame(page)[0] == name and page.each("#reset", "e.disabled") == [False]
    page.open("page.html", fragment="#function=gone&zoom=t.x&sort=x&by=x&graph=x&of=x&code=x")
    assert frame(page) == ("all", report()["totals"]["instructions"])


def test_back_undoes_a_zoom_and_arrow_keys_cost_none(page):
    ptsight("record", build_text(PROGRAM, "-static"))
    show(page)
    start = frame(page)
    page.click("#flame-canvas", 0.5, 2.5 * ROW_HEIGHT)
    assert frame(page) != start
    page.back()
    assert frame(page) == start and page.each("#reset", "e.disabled") == [True]

    page.click("#functions tbody tr:nth-child(2) a")
    length = page.evaluate("history.length")
    page.press(*["ArrowDown"] * 5)
    assert chosen(page) == table(page)[6]["Function"]
    assert page.evaluate("history.length") == length
    page.back()
    assert chosen(page) == "leaf"


@pytest.mark.parametrize("width", [1280, 1024, 390])
def test_own_source_is_there_and_its_lines_are_whole(page, width):
    ptsight("record", build_text(SORTER))
    names = [row["name"] for row in report()["symbols"]]
    assert names.index("sort_all") > 250
    show(page, width=width)
    find(page, "sort_all")
    assert "far wider than a panel */" in page.text("#code")
    boxes = page.each("#code .code", """(range => (range.selectNodeContents(e),
        range.getBoundingClientRect().toJSON()))(new Range())""")
    panel, = page.each("#detail", "e.getBoundingClientRect().toJSON()")
    assert all(panel["left"] <= box["left"] and box["right"] <= panel["right"] <= width
               for box in boxes if box["width"])
    assert max(box["width"] for box in boxes) > 250


def test_search_takes_the_exact_name_and_explains_a_bad_pattern(page):
    ptsight("record", build_text(PROGRAM))
    show(page)
    find(page, "main")
    assert table(page)[0]["Function"] != "main" and chosen(page) == frame(page)[0] == "main"
    page.each("#search", "e.select()")
    page.type("/ma(in/")
    assert "Unterminated group" in page.text("#search-problem")
    assert " in all." in page.text("#table-note")


@pytest.mark.parametrize("rounds", [10 ** 6, pytest.param(3 * 10 ** 8, marks=pytest.mark.large)])
def test_the_graph_shows_a_small_function_and_steps_through_matches(page, rounds):
    """With enough rounds the measure is CPU time, of which that function has no sample."""
    ptsight("record", build_text(MANY, "-static"), rounds)
    show(page)
    page.press("/")
    page.type("small_123")
    assert widest_match(page) > 20
    page.press("Enter")
    zooms = set()
    for _ in range(3):
        zooms.add((page.text("#match-place"), page.evaluate("location.hash")))
        assert frame(page)[0] == "small_123" and widest_match(page) > 20
        page.press("Enter")
    assert {place for place, _ in zooms} == {"1 of 2 frames", "2 of 2 frames"} and len(zooms) == 2

    show(page)
    page.click("#functions tbody tr:last-child")
    assert frame(page)[0] == chosen(page) == table(page)[-1]["Function"]


def test_a_double_click_takes_one_frame(page):
    ptsight("record", build_text(MANY, "-static"), 0)
    hashes = []
    for times in 1, 2:
        show(page)
        find(page, "deep")
        page.each("#flame", "e.focus()")
        page.press("Enter")
        page.each("#flame", "e.scrollTop = 0")
        page.click("#flame-canvas", 0.5, 10.5 * ROW_HEIGHT, times)
        assert page.each("#flame", "e.scrollTop")[0], "the graph has not moved"
        hashes.append(page.evaluate("location.hash"))
    assert hashes[0] == hashes[1] and "zoom=" in hashes[0]


def test_callees_go_by_cost(page):
    ptsight("record", build_text(SORTER))
    found = report()
    show(page)
    find(page, "main")
    first, *rest = table(page, "#callees")
    cost, whole = (found.symbol(name)["total_instructions"] for name in ("sort_all", "main"))
    assert list(first.values()) == [
        "sort_all", "program", f"{cost:,}", f"{100 * cost / whole:.2f}%", "1"]
    assert "3,000" in [row["Calls"] for row in rest]


def test_few_tab_stops_and_escape_anywhere(page):
    ptsight("record", build_text(MANY, "-static"), 0)
    show(page)
    find(page, "all")
    assert len(table(page, "#callees")) == 400
    page.each("#callers tbody tr:first-child a", "e.focus()")
    page.press("Tab", "ArrowDown", "Tab", "Tab")
    assert page.evaluate("document.activeElement.id") == "show-instructions"
    for selector in "#search", "#show-source", "#functions [aria-current] a", "#theme":
        find(page, "small_7")
        assert "zoom=" in page.evaluate("location.hash")
        page.each(selector, "e.focus()")
        page.press("Escape")
        assert "zoom=" not in page.evaluate("location.hash") and frame(page)[0] == "all"
