"""Each ordinary form of symbols and debug information, from the tools that make it."""

import os
import shutil
from pathlib import Path

import pytest

from export_readers import coverage, export
from harness import ptsight, report, run

INLINED = """volatile int total;
static inline __attribute__((always_inline)) void inner(int i) {
    total += i;
}
static inline __attribute__((always_inline)) void outer(int i) {
    inner(i);
    total ^= 3;
}
__attribute__((noinline)) void host(int i) {
    outer(i);
}
int other(int);
int main(int argc, char **argv) {
    for (int i = 0; i < 100; i++) host(i + argc);
    return other(argc) - 2;
}
"""
GO = """package main

var total int

//go:noinline
func tick(i int) { total += i }

//go:noinline
func keep[T any](x T) T { total++; return x }

func main() {
    for i := 0; i < 100; i++ {
        tick(keep(i) + int(keep(uint8(i))))
    }
}
"""


def needs(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def hits(name):
    return report("--watch", name)["watches"][0]["hits"]


def build_inlined(*compiler):
    Path("app.c").write_text(INLINED)
    Path("other.c").write_text("int other(int n) { return n + 1; }\n")
    run(*compiler, "-O2", "-ffunction-sections", "-c", "other.c", "app.c")
    run(compiler[0], "other.o", "app.o", "-o", "app")


def assert_has_inlined_frames(*options):
    rows = report("--inline", "--module", "app", *options)["instructions"]
    chains = {tuple((frame["name"], frame["line"]) for frame in row["frames"]) for row in rows}
    assert {chain for chain in chains if chain and chain[0][1] == 3} == {
        (("inner", 3), ("outer", 6), ("host", 10))}


def test_mini_debug_info():
    needs("xz")
    build_inlined("cc", "-g")
    run("sh", "-ec", "objcopy --only-keep-debug app names; strip -g names; xz names; strip -s app;"
                     "objcopy --add-section .gnu_debugdata=names.xz app; rm names.xz")
    ptsight("record", "./app")
    assert report().calls("host") == 100


@pytest.mark.parametrize("packer", [None, "llvm-dwp-19"])
@pytest.mark.parametrize("compiler", ["cc -gdwarf-5", "cc -gdwarf-4", "clang -gdwarf-5",
                                      "clang -gdwarf-4 -gz"])
def test_split_dwarf(compiler, packer):
    build_inlined(*compiler.split(), "-g", "-gsplit-dwarf")
    if packer:
        needs(packer)
        if compiler == "cc -gdwarf-5":
            pytest.skip("LLVM's packer does not take GCC's DWARF 5")
        run(packer, "other.dwo", "app.dwo", "-o", "app.dwp", timeout=20)
        os.unlink("app.dwo")
    ptsight("record", "./app")
    assert_has_inlined_frames()
    export("lcov")
    assert "FN:9,host\n" in Path("lcov").read_text() and coverage()
    ptsight("pack", "-o", "run.pack")
    os.unlink("app.dwp" if packer else "app.dwo")
    assert_has_inlined_frames("-i", "run.pack")


def test_a_split_unit_of_a_later_build_is_not_used():
    build_inlined("cc", "-g", "-gsplit-dwarf")
    ptsight("record", "./app")
    Path("app.c").write_text(INLINED.replace("inner", "wrong"))
    run("cc", "-O2", "-g", "-gsplit-dwarf", "-c", "app.c")
    assert "wrong" not in ptsight("report", "--inline", "--json").stdout


def test_a_supplement_in_the_form_of_dwarf_5():
    needs("dwz")
    build_inlined("cc", "-g")
    shutil.copy("app", "twin")
    run("dwz", "--dwarf-5", "-m", Path("common").resolve(), "app", "twin")
    assert ".debug_sup" in run("readelf", "-S", "app").stdout
    ptsight("record", "./app")
    assert_has_inlined_frames()
    ptsight("pack", "-o", "run.pack")
    os.unlink("common")
    assert_has_inlined_frames("-i", "run.pack")


def test_a_source_name_finds_the_compilers_clones():
    Path("app.c").write_text("""volatile int total;
        static __attribute__((noinline)) void scale(int x, int k) { total += x * k; }
        int main(void) { for (int i = 0; i < 40; i++) scale(i, 7); }""")
    run("cc", "-O2", "-g", "app.c", "-o", "app")
    assert "scale.constprop" in run("nm", "app").stdout
    ptsight("record", "./app")
    assert hits("scale") == 40
    assert [row["calls"] for row in report("--symbol", "scale")["symbols"]] == [40]
    assert "total += x * k" in ptsight("annotate", "scale").stdout
    assert "no effect" not in ptsight("record", "--trigger", "scale", "./app").stderr


def test_a_cxx_name_of_two_thousand_bytes():
    types = [f"column_number_{number}_of_the_table" for number in range(60)]
    Path("app.cc").write_text("".join(f"struct {name} {{}};" for name in types) + f"""
        volatile int total;
        namespace store {{ template <class...> [[gnu::noinline]] void visit() {{ total++; }} }}
        int main() {{ for (int i = 0; i < 100; i++) store::visit<{",".join(types)}>(); }}""")
    run("c++", "-O1", "app.cc", "-o", "app")
    ptsight("record", "./app")
    assert hits("store::visit") == report().calls(f"void store::visit<{', '.join(types)}>()") == 100


@pytest.mark.programs
@pytest.mark.parametrize("name, text, build, function", [
    ("shop.d", "module shop; __gshared int n; void restock(int i) { n += i; }\n"
               "void main() { foreach (i; 0 .. 40) restock(i); }", ["gdc"], "shop.restock"),
    ("grid.f90", "module grid\ncontains\nsubroutine relax()\nend subroutine\nend module\n"
                 "use grid\ndo i = 1, 40\ncall relax()\nend do\nend\n", ["gfortran"],
     "grid::relax"),
    *(("shelf.rs", "#[inline(never)] fn größe<T>(x: T) -> T { x }\n"
                   "fn main() { for i in 0..20u8 { größe(i); größe(i as u64); } }",
       ["rustc", *form], "shelf::größe") for form in ([], ["-Csymbol-mangling-version=v0"]))])
def test_a_function_goes_by_its_source_name(name, text, build, function, monkeypatch):
    needs(build[0])
    monkeypatch.setenv("HOME", os.path.expanduser(f"~{os.environ.get('USER', 'root')}"))
    Path(name).write_text(text)
    run(*build, name, "-o", "app")
    ptsight("record", "./app")
    assert hits(function) == 40


@pytest.mark.programs
@pytest.mark.parametrize("mode", [["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"],
                                  ["-ldflags=-s -w -linkmode=external", "-buildmode=pie"]], ids=str)
def test_a_stripped_go_program(mode, go):
    Path("app.go").write_text(GO)
    run("go", "build", *mode, "-o", "app", "app.go")
    ptsight("record", "./app")
    assert report().calls("main.tick") == 100 and hits("main.keep") == 200
    assert "go test -c" in ptsight("export", "--format", "lcov", "-o", "out", status=1).stderr


@pytest.mark.programs
def test_coverage_of_a_go_test(go):
    Path("go.mod").write_text("module app\ngo 1.18\n")
    Path("app.go").write_text(GO)
    Path("app_test.go").write_text('package main\nimport "testing"\n'
                                   "func TestTick(t *testing.T) { tick(1); tick(2) }\n")
    run("go", "test", "-c", "-o", "app")
    ptsight("record", "./app")
    export("lcov")
    records = Path("lcov").read_text().split("end_of_record")
    record, = (part for part in records if "/app.go" in part)
    assert "DA:6,2\n" in record


@pytest.fixture
def go(tmp_path_factory, monkeypatch):
    needs("go")
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp() / "go"))
    monkeypatch.setenv("GOPROXY", "off")
