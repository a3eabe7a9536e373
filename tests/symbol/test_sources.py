"""Source lines are those of the code that ran, and their text is what was compiled."""

import os
import shutil
import time
from pathlib import Path

import pytest

from export_readers import coverage, export, line_counts
from harness import TESTS, ptsight, report, run

LOOP = """volatile int total;
void used(int i)
{
    total += i;
}
int main(void)
{
    for (int i = 0; i < 100; i++)
        used(i);
}
"""


def record(*command):
    run(*command, "-o", "app")
    ptsight("record", "./app")


def covered(name="app.c"):
    export("lcov")
    found, = (record for path, record in coverage().items() if path.endswith(name))
    return found


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("compiler", ["cc -gdwarf-5", "cc -gdwarf-4 -gz", "clang -gdwarf-5",
                                      "clang -gdwarf-3 -gdwarf64"])
def test_dropped_code_has_no_lines(compiler, linker):
    if not shutil.which(f"ld.{linker}"):
        pytest.skip(f"ld.{linker} is not installed")
    unused = "".join(f"    *p += {k} * *p;\n" for k in range(997))
    Path("app.c").write_text(f"void unused(volatile int *p)\n{{\n{unused}}}\n{LOOP}")
    record(*compiler.split(), "-O0", "-ffunction-sections", f"-fuse-ld={linker}",
           "-Wl,--gc-sections", "app.c")
    counts = line_counts(covered())
    assert min(counts) > 1000 and (counts[1004], counts[1009]) == (100, 100)
    found = report("--inline", "--symbol", "used", "--watch", "app.c:1004")
    assert {each["frames"][0]["line"] for each in found["instructions"]} == {1003, 1004, 1005}
    assert [(watch["sites"], watch["hits"]) for watch in found["watches"]] == [(1, 100)]
    for line in range(600, 1000, 100):
        ptsight("report", "--watch", f"app.c:{line}", status=1)


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_every_instruction_has_the_line_that_llvm_gives_it(compiler):
    record(compiler, "-O2", "-g", TESTS.parent / "examples/wordcount.c")
    found = report("--inline", "--module", "app")["instructions"]
    found = [each for each in found if each["frames"] and each["frames"][0]["line"]]
    said = run("llvm-symbolizer-19", "--no-inlines", "--functions=none", "--output-style=GNU",
               "--obj=app", *(each["address"] for each in found)).stdout.splitlines()
    assert [int(line.split()[0].rpartition(":")[2]) for line in said] == [
        each["frames"][0]["line"] for each in found] and len(found) > 100

    record_of_file = covered("wordcount.c")
    counts = line_counts(record_of_file)
    for line, _, _, count in record_of_file["BRDA"]:
        assert counts[int(line)] >= int(count.replace("-", "0"))


@pytest.mark.quick
def test_a_branch_in_no_statement_has_a_line():
    Path("app.s").write_text("""
        .file 1 "app.c"; .globl main; .type main, @function
        main: .loc 1 1 0
        xor %eax, %eax; .loc 1 7 0 is_stmt 0
        jnz main; .loc 1 2 0 is_stmt 1
        ret; .size main, . - main; .section .note.GNU-stack""")
    record("cc", "-g", "app.s")
    assert line_counts(covered()) == {1: 1, 2: 1, 7: 1}


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("linkage", ["", "static "])
def test_a_function_that_ran_inlined_has_run_and_no_other(compiler, linkage):
    unused = "void unused(void)\n{\n    total = 0;\n}\n"
    Path("app.c").write_text(LOOP.replace("void used", f"{unused}{linkage}void used"))
    record(compiler, "-g", "-O1" if linkage else "-O2", "-fno-unroll-loops", "app.c")
    assert line_counts(covered())[8] == 100
    assert [line for line in Path("lcov").read_text().split() if line.startswith("FNDA")] == [
        "FNDA:1,main", "FNDA:0,unused", "FNDA:100,used"]


@pytest.mark.quick
def test_a_path_goes_up_from_where_a_link_leads():
    Path("tree/build").mkdir(parents=True)
    Path("tree/app.c").write_text(LOOP)
    Path("app.c").write_text("another file")
    os.symlink("tree/build", "build")
    record("cc", "-g", "build/../app.c")
    export("lcov")
    assert list(coverage()) == [str(Path("tree/app.c").resolve())]


@pytest.mark.parametrize("compiler, words", [("cc", "is newer than its binary"),
                                             ("clang", "has changed since it was compiled")])
def test_an_edited_source_is_named(compiler, words):
    def views(*options):
        export("html", *options)
        return (ptsight("annotate", "used", *options).stdout, Path("html").read_text(),
                export("lcov", *options).stderr, Path("lcov").read_text())

    Path("app.c").write_text(LOOP)
    record(compiler, "-g", "-gdwarf-5", "app.c")
    assert "total += i" in views()[0] and not any(f"app.c {words}" in view for view in views())
    later = time.time() + 10
    if compiler == "clang":  # its checksum knows better than the clock
        os.utime("app.c", (later, later))
        assert "total += i" in views()[0] and "app.c is newer" not in views()[0]
    Path("app.c").write_text(LOOP.replace("+=", "-="))
    os.utime("app.c", (later, later))
    assert all(f"app.c {words}" in view for view in views())
    assert ("void used" in views()[0] + views()[1]) == (compiler == "cc")

    ptsight("pack", "--sources", "-o", "pack")
    listing = views("-i", "pack")[0]
    assert f"app.c {words}" in listing if compiler == "cc" else "void used" not in listing


def test_moved_lines_are_found_whatever_the_clock_says():
    Path("app.c").write_text(LOOP)
    record("cc", "-g", "app.c")
    Path("app.c").write_text("// one\n// two\n" + LOOP)
    os.utime("app.c", (1, 1))
    listing = ptsight("annotate", "used").stdout
    assert "app.c has changed since it was compiled" in listing and "void used" not in listing
