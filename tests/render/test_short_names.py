"""Short names, in the terminal and on the page."""

import json
import re
from pathlib import Path

import pytest

from harness import build, ptsight, report
from pages import chosen, find, show, table, whole_table

LONG = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
SHORT = {
    "main": "main",
    "std::__cxx11::numpunct<char>::grouping()": "std::numpunct<char>::grouping()",
    "std::numpunct<char>::grouping()": "std::numpunct<char>::grouping() #2",
    "int twice<int>(int)": "twice<int>(int)",
    f"{LONG}::append(char const*) [clone .cold]": "std::basic_string<..>::append(..) [clone .cold]",
    f"{LONG} label[abi:cxx11]<{LONG} >()": "label<..>()",
    f"bool std::operator< <char>({LONG} const&)": "std::operator< <..>(..)",
    f"std::ostream& std::operator<< <char>({LONG} const&)": "std::operator<< <..>(..)",
    f"box<{LONG} >::operator->() const": "box<..>::operator->() const",
    f"box<{LONG} >::operator char const*() const": "box<..>::operator char const*() const",
    f"std::enable_if<((1)>(2)), void>::type pick<(3)<(4)>({LONG})": "pick<..>(..)",
    f"auto (anonymous namespace)::run({LONG}) const::{{lambda(auto:1)#2}}::operator()<int>(int)":
        "run(..) const::{lambda(..)#2}::operator()<..>(..)",
    f"void sort<int>({LONG})": "sort<..int..>(..)",
    f"void sort<shop::Order*>({LONG})": "sort<..Order*..>(..)",
    f"put({LONG} const&)": "put(..const&..)",
    f"put({LONG}&&)": "put(..&&..)",
    f"draw({LONG}, v1::Point)": "draw(..v1::Point..)",
    f"draw({LONG}, v2::Point)": "draw(..v2::Point..)",
    "<alloc::vec::Vec<u8, alloc::alloc::Global> as core::ops::drop::Drop>::drop":
        "<alloc::vec::Vec<..> as core::ops::drop::Drop>::drop",
    "main.(*Tree[go.shape.struct { Key string; Size int }]).Insert": "main.(*Tree[..]).Insert",
    f"unbalanced<{LONG}": f"unbalanced<{LONG}".replace("__cxx11::", "").split("<char")[0] + "<..>",
}

TEMPLATES = """#include <algorithm>
#include <map>
#include <string>
#include <vector>
template <class K> long tally(std::map<K, std::vector<std::string>> &all, K key) {
    for (int i = 0; i < 50; i++) all[key].push_back(std::to_string(i * 7 % 50));
    std::sort(all[key].begin(), all[key].end());
    return all[key].size();
}
int main() {
    std::map<int, std::vector<std::string>> a;
    std::map<std::string, std::vector<std::string>> b;
    return tally(a, 1) != tally(b, std::string("x"));
}
"""


def names_in(text):
    return [re.split("  +", line.strip())[-2] for line in text.splitlines() if "%  " in line]


def record_templates():
    Path("names.cc").write_text(TEMPLATES)
    ptsight("record", build(Path("names.cc").resolve(), "-O0", compiler="g++"))


@pytest.mark.quick
def test_each_form_of_name():
    ptsight("record", "true")
    profile = report()
    for row, name in zip(profile["symbols"], SHORT):
        row["name"] = name
    Path("saved").write_text(json.dumps(profile))
    listing = ("report", "-i", "saved", "--limit", len(SHORT))
    assert names_in(ptsight(*listing).stdout) == list(SHORT.values())
    assert names_in(ptsight(*listing, "--full-names").stdout) == list(SHORT)
    for name, short in SHORT.items():
        assert name in [row["name"] for row in report("-i", "saved", "--symbol", short)["symbols"]]


def test_real_templates_stay_apart_and_short():
    record_templates()
    rows = report("--by", "instructions")["symbols"]
    shorts = names_in(ptsight("report", "--by", "instructions", "--limit", 0).stdout)
    assert max(len(row["name"]) for row in rows) > 1000 and max(map(len, shorts)) < 140
    assert len(set(shorts)) == len({row["name"] for row in rows})
    assert {"tally<..int..>(..)", "tally<..basic_string..>(..)"} < set(shorts)

    text = ptsight("report", "--symbol", "tally<..int..>(..)").stdout
    assert "In full: long tally<int>(std::map<int" in text and "  main  (names)\n" in text
    assert max(map(len, ptsight("report", "--tree").stdout.splitlines())) < 260
    assert "long tally<int>(" in ptsight("report", "--folded").stdout
    assert "  tally<..int..>(..)  " in ptsight(
        "diff", "--symbol", "tally", "ptsight.data", "ptsight.data").stdout


def test_the_page_has_both(page):
    record_templates()
    show(page, fragment="#by=instructions")
    assert [row["Function"] for row in whole_table(page)] == names_in(
        ptsight("report", "--by", "instructions", "--limit", 0).stdout)
    find(page, "tally<int>")
    assert chosen(page) == "tally<..int..>(..)"
    assert page.text("#full-name").startswith("long tally<int>(std::map<int")
    page.each("#flame", "e.focus()")
    page.press("n")
    assert table(page)[0]["Function"] == page.text("#full-name")
