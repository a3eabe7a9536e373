"""The exports of a profile, read back by the tools that they are for and held to the report."""

import json
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import flows
import foreign
from export_readers import (Pprof, annotate, callgrind_calls, callgrind_costs, coverage, export,
                            line_counts, llvm_profile, query, tool)
from harness import PTSIGHT, TESTS, build, build_text, ptsight, report, run, stacks
from packets import OVF, Program, function, pge, stop_at, sync, tnt

FORMATS = ["callgrind", "pprof", "lcov", "sqlite", "llvm-profile"]
COVERED = TESTS / "programs/covered.c"
MANUAL = (TESTS.parent / "docs/export.md").read_text()


def genhtml(*options):
    is_old = " version 1." in tool("genhtml", "--version").stdout
    quiet = [] if is_old else ["--ignore-errors", "unsupported,unsupported"]
    return tool("genhtml", *quiet, *options, "-o", "pages", "lcov")


def by_name(found, key):
    sums = Counter()
    for row in found["symbols"]:
        sums[row["name"]] += row[key]
    return +sums


def named(costs):
    """Leave out what stands for no function of the report."""
    return {name: cost for name, cost in costs.items() if cost and name not in ("[root]", "[...]")}


def check_callgrind(found, *options, unit="instructions"):
    export("callgrind", *options)
    for inclusive, prefix in [(False, "self"), (True, "total")]:
        total, costs = callgrind_costs("Ir" if unit == "instructions" else "Cycles", inclusive)
        assert total == found["totals"][unit]
        assert named(costs) == by_name(found, f"{prefix}_{unit}")
        assert total == (costs["[root]"] if inclusive else sum(costs.values()))


def check_pprof(found, *options, unit="instructions"):
    export("pprof", *options)
    profile = Pprof()
    assert sum(profile.costs(unit).values()) == found["totals"][unit]
    assert profile.costs("calls") == by_name(found, "calls")
    assert named(profile.costs(unit)) == by_name(found, f"self_{unit}")
    assert named(profile.costs(unit, True)) == by_name(found, f"total_{unit}")
    return profile


def check_sqlite(found, *options):
    export("sqlite", *options)
    assert query("PRAGMA integrity_check") == [("ok",)] and not query("PRAGMA foreign_key_check")
    for table, rows, keys in [
        ("trace", [found["totals"]], "instructions calls cycles time_ns samples gaps lower_bounds"),
        ("threads", found["threads"], "pid tid instructions calls cycles time_ns"),
        ("functions", found["symbols"], "id name calls self_instructions total_instructions "
                                        "self_cycles total_cycles self_time_ns total_time_ns"),
    ]:
        assert query(f"SELECT {keys.replace(' ', ',')} FROM {table} LIMIT {len(rows)}") == [
            tuple(row[key] for key in keys.split()) for row in rows]
    assert dict(query("SELECT * FROM gaps")) == found["gaps"]
    edges = query("SELECT a.name, b.name, e.calls FROM edges e, functions a, functions b "
                  "WHERE a.id = caller_id AND b.id = callee_id")
    assert sorted(edges) == sorted((e["caller"], e["callee"], e["calls"]) for e in found["edges"])
    if found["totals"]["samples"] is None:
        assert query("SELECT sum(count) FROM instructions") == [(found["totals"]["instructions"],)]
        assert not query("""SELECT 1 FROM functions f LEFT JOIN (
            SELECT function_id, sum(calls) calls, sum(self_instructions) own,
                sum(total_instructions * NOT is_recursive) total,
                sum(total_cycles * NOT is_recursive) cycles FROM contexts GROUP BY 1) c
            ON function_id = id WHERE f.calls != ifnull(c.calls, 0)
                OR self_instructions != ifnull(own, 0) OR total_instructions != ifnull(total, 0)
                OR total_cycles != ifnull(cycles, 0)""")


def check_all(*options):
    found = report(*options)
    assert found["totals"]["instructions"]
    for check in (check_callgrind, check_pprof, check_sqlite):
        check(found, *options)
    return found


def without_libc(text, *flags):
    """Without the C library's start, a trace is small and the readers are quick."""
    return build_text(text + "\nvoid _start(void) { main(); __asm__(\"syscall\" :: \"a\"(60), "
                      "\"D\"(0)); }", "-nostdlib", "-static", *flags)


@pytest.fixture
def small():
    ptsight("record", without_libc("""
        int leaf(int n) { return n + 1; }
        int main() {
            int sum = 0;
            for (int i = 0; i < 7; i++)
                sum = leaf(sum);
            return sum;
        }""", "-O0"))


def test_threads_recursion_tail_calls_and_signals():
    program = build("tangle.c", "-O2", "-static")
    ptsight("record", program, 39, 40, 2)
    found = check_all()
    assert found.calls("on_signal") and found.edge("by_tail", "leaf")
    assert Pprof().build_ids[str(program)] == foreign.build_id(program).hex()
    assert Pprof().files["leaf"] == str(TESTS / "programs/tangle.c")
    calls = callgrind_calls()
    assert calls["work", "descend"] == 80
    for name in ("leaf", "descend", "by_tail", "on_signal"):
        assert sum(count for (_, to), count in calls.items() if to == name) == found.calls(name)
    check_all("--tid", found["threads"][1]["tid"])


@pytest.mark.large
def test_forks_and_stubs():
    ptsight("record", build(TESTS / "cases/family.c"), status=5)
    found = check_all()
    child = ["--pid", found["processes"][1]["pid"]]
    assert check_all(*child).calls("child_work") == 7
    export("lcov", *child)
    counts = {name: int(count) for count, name in coverage()[str(TESTS / "cases/family.c")]["FNDA"]}
    assert counts == {"child_work": 7, "exec_work": 11, "main": 1, "thread_work": 0, "worker": 0}


@pytest.mark.parametrize("options", [[], ["--time", "+0.000002,+0.000008"]], ids=str)
def test_cycles(options):
    flows.Run(3, foreign.CYC | foreign.MTC).write()
    found = check_all(*options)
    assert 0 < found["totals"]["cycles"] and (found == report()) == (not options)
    check_callgrind(found, *options, unit="cycles")
    assert check_pprof(found, *options, unit="cycles").types == ["calls", "instructions", "cycles"]


def test_every_way_of_decoding_gives_the_same_files():
    def contents(form, *options):
        export(form, *options)
        return Path(form).read_bytes()

    def check(forms, *trace):
        for form in forms:
            expected = contents(form, *trace, "-j", 1, "--decoder", "reference")
            assert contents(form, *trace, "-j", 3, "--range-size", "4K") == expected

    ptsight("record", build("tangle.c", "-O2", "-static"), 1, 100, 3)
    check(FORMATS)
    check(["callgrind", "pprof", "sqlite"], "-i", flows.Run(3, foreign.CYC, 20000).write())


def test_too_many_contexts_leave_the_totals_of_callgrind_exact():
    flows.Run(3, foreign.CYC).write()
    limit = ["--max-contexts", 4]
    found = report()
    for unit in ("instructions", "cycles"):
        check_callgrind(found, *limit, unit=unit)
    assert "beyond --max-contexts" in annotate()
    assert "raise --max-contexts" in export("pprof", *limit).stderr
    profile = Pprof()
    assert "beyond --max-contexts" in profile.comments[0] and profile.costs("calls")["[...]"]
    assert sum(profile.costs("instructions").values()) == found["totals"]["instructions"]
    export("sqlite", *limit)
    assert query("SELECT contexts_joined, (SELECT sum(self_instructions) FROM contexts) "
                 "FROM trace") == [(1, found["totals"]["instructions"])]


def test_a_deep_stack_is_shortened_for_pprof_and_keeps_its_totals():
    ptsight("record", without_libc("""
        int down(int n);
        int middle(int n) { return down(n - 1) + 1; }
        int down(int n) { return n == 250 ? middle(n) : n ? down(n - 1) + 1 : 0; }
        int main() { return down(500); }""", "-O0"))
    profile = check_pprof(report())
    assert max(len(stack) for stack, _ in profile.samples) == 256
    assert [profile.names[at] for at in profile.samples[-1][0]] == [
        *["down"] * 32, "[...]", "middle", "[...]", "down", "main", "_start"]


def test_callgrind_places_costs_and_calls_on_their_lines(small):
    export("callgrind")
    leaf = report().symbol("leaf")["self_instructions"]
    assert re.search(rf"{leaf} +int leaf.*sum = leaf\(sum\);\n *{leaf} +=> program.c:leaf \(7x\)",
                     annotate("--auto=yes"), re.S)


def gcov(source):
    run("gcc", "-O0", "--coverage", source, "-o", "counting")
    run("./counting")
    done = tool("gcov", "--json-format", "--stdout", "--branch-probabilities",
                *Path().glob("*.gcda"))
    return json.loads(done.stdout)["files"][0]


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_lcov_agrees_with_gcov(dwarf):
    Path("src").mkdir()
    Path("src/covered.c").write_text(COVERED.read_text())
    run("gcc", "-O0", dwarf, "src/../src/covered.c", "-o", "covered")
    ptsight("record", "./covered")
    assert "lines ran in covered)" in export("lcov").stderr
    (path, record), = coverage().items()
    assert path == str(Path("src/covered.c").resolve())

    expected, ours = gcov("src/covered.c"), line_counts(record)
    theirs = {line["line_number"]: line["count"] for line in expected["lines"]}
    text = dict(enumerate(COVERED.read_text().splitlines(), 1))
    both = ours.keys() & theirs.keys()
    assert {line: ours[line] for line in both} == {line: theirs[line] for line in both}
    assert len(both) > 30 and 5 < sum(not ours[line] for line in both)
    assert {text[line].strip() for line in ours.keys() - both} == {"{", "}"}
    assert {text[line].strip() for line in theirs.keys() - both} == {
        "case 0:", "case 7:", "default:"}

    assert sorted((name, int(line), int(calls)) for (line, name), (calls, _) in zip(
        record["FN"], record["FNDA"])) == sorted(
        (each["name"], each["start_line"], each["execution_count"])
        for each in expected["functions"])
    for line in expected["lines"]:
        taken = [count for at, _, _, count in record["BRDA"] if int(at) == line["line_number"]]
        if "switch" not in text[line["line_number"]]:
            assert sorted(taken) == sorted(str(way["count"]) if line["count"] else "-"
                                           for way in line["branches"]), line

    done = genhtml("--branch-coverage")
    for kind, key in [("lines", "L"), ("functions", "FN"), ("branches", "BR")]:
        assert f"({record[key + 'H'][0][0]} of {record[key + 'F'][0][0]} {kind})" in done.stdout
    assert not done.stderr


def test_lcov_of_clang_s_code_with_a_dropped_function():
    Path("spare.c").write_text("int spare(int n) { return n ? 3 : 4; }\n")
    ptsight("record", build(COVERED, "spare.c", "-O0", "-ffunction-sections", "-Wl,--gc-sections",
                            compiler="clang"))
    export("lcov")
    (path, record), = coverage().items()
    ours = line_counts(record)
    theirs = {line["line_number"]: line["count"] for line in gcov(COVERED)["lines"]}
    both = ours.keys() & theirs.keys()
    assert path == str(COVERED) and len(both) > 30 and ["6", "never_called"] in record["FN"]
    assert {line: ours[line] for line in both} == {line: theirs[line] for line in both}


def test_the_choice_of_modules():
    Path("shared.h").write_text("static int twice(int n)\n{\n\treturn 2 * n;\n}\n")
    Path("part.c").write_text('#include "shared.h"\nint part(int n) { return twice(twice(n)); }')
    library = build(Path("part.c").resolve(), "-O0", "-shared", "-fPIC", out="libpart.so")
    program = build_text('#include "shared.h"\nint part(int);\n'
                         'int main() { return part(twice(0)); }', "-O0", library)
    ptsight("record", "sh", "-c", program)
    for options, sources, calls in [([], "part.c program.c shared.h", 3),
                                    (["--module", "libpart.so"], "part.c shared.h", 2)]:
        export("lcov", *options)
        assert [Path(path).name for path in coverage()] == sources.split()
        header = coverage()[str(Path("shared.h").resolve())]
        assert (line_counts(header)[3], header["FNDA"]) == (calls, [[str(calls), "twice"]])
    assert "one of program, libpart.so with --module" in export("llvm-profile", status=1).stderr
    export("llvm-profile", "--module", library)
    assert llvm_profile(library)["part"][0] == 1
    assert "libpart.so" in export("lcov", "--module", "libprat.so", status=1).stderr
    assert "leave out --module" in export("pprof", "--module", "program", status=2).stderr
    ptsight("record", "true")
    assert "--module" in export("lcov", status=1).stderr
    ptsight("record", without_libc("int main() { return 0; }", "-g0"))
    assert "build it with -g" in export("lcov", status=1).stderr


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)


@pytest.mark.quick
def test_the_manual_s_schema_and_queries(small):
    export("sqlite")
    assert query("PRAGMA user_version") == [(1,)]
    for table, in query("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        row = re.search(rf"^\| `{table}` \|.*", MANUAL, re.M)[0]
        assert all(f"`{name}`" in row for _, name, *_ in query(f"PRAGMA table_info({table})"))
    callers, lines, folded, branches = map(query, examples("sql"))
    assert callers == [("_start", 1)]
    assert lines[0] == (str(Path("program.c").resolve()), 2,
                        report().symbol("leaf")["self_instructions"])
    assert sorted(folded) == sorted((";".join(stack), count) for stack, count in stacks())
    assert [(row[0], *row[2:]) for row in branches] == [("main", 8, 7)]


def test_the_manual_s_recipe_gives_clang_the_counts():
    Path("app.c").write_text("""
        #define OWN __attribute__((noinline))
        volatile int sink;
        OWN void often(void) { sink++; }
        OWN void seldom(void) { sink--; }
        void (*volatile ways[])(void) = { often, seldom };
        int main(void) {
            for (int i = 0; i < 10000; i++)
                ways[i % 100 == 0]();
            return 0;
        }""")
    tool("llvm-profgen-19", "--version")
    recipe, = examples("sh")
    run("sh", "-ec", recipe, env={**os.environ, "PATH": f"{Path(PTSIGHT).parent}:{os.defpath}"})
    run("./app")
    shown = tool("llvm-profdata-19", "show", "--sample", "app.prof").stdout
    assert re.search(r"Function: often: \d+, 9900,", shown) and "often:9900 seldom:100" in shown
    code = run("sh", "-c", recipe.splitlines()[-1] + " -S -emit-llvm -o -").stdout
    assert re.search(r'"function_entry_count", i64 990[01]\b', code)
    assert re.search(r"icmp eq .*@often", code)  # the indirect call has become a direct one


def test_the_branches_for_llvm_are_the_report_s():
    program = build("tangle.c", "-O2", "-static")
    ptsight("record", program, 39, 40, 2)
    export("llvm-profile", "--decoder", "eager")
    found, base, ours = report("--branches"), foreign.code_segment(program)[0], Counter()
    for *ends, count in re.findall(r"(\w+)->(\w+):(\d+)", Path("llvm-profile").read_text()):
        ours[tuple(hex((int(end, 16) + base) % 2**64) for end in ends)] = int(count)
    taken = {(row["from"], row["to"]): row["branch_count"]
             for row in found["branches"] if row["taken"]}
    entries = {row["address"] for row in found["symbols"] if row["module"] == "tangle"}
    entries -= {found.symbol(name)["address"] for name in ("on_signal", "__restore_rt")}
    assert len(ours) > 500 and ours.items() <= taken.items()
    assert {ends for ends in taken if ends[1] in entries} <= ours.keys()


def test_samples():
    p = Program(function("main", "nop\ncalls: call work\nhlt")
                + function("work", "nop\nloops: jz work\njumps: jmp spot\nspot: hlt"), "-g")
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    for number in range(24):
        file.sample(7, p.spot, 10 + number,
                    [(p.jumps, p.spot, 0), (p.loops, p.work, 0), (p.calls, p.work, 0)])
    file.write()
    for form in ("callgrind", "pprof", "lcov"):
        assert "needs a full trace" in export(form, status=1).stderr
    check_sqlite(report())
    assert query("SELECT samples, lower_bounds FROM trace") == [(24, 1)]
    export("llvm-profile")
    assert Path("llvm-profile").read_text().split() == [
        "2", "7-8:24", "7-a:24", "3", "1->7:24", "8->7:24", "a->c:24"]
    tool("llvm-profgen-19", "--unsymbolized-profile=llvm-profile", "--binary=program", "-o", "out")


def test_gaps_are_in_or_beside_each_export():
    p = Program(function("main", "nop\njz main\nnop\nend: hlt"), "-g")
    packets = sync() + pge(p.main) + tnt("tt") + OVF + pge(p.main) + tnt("tn") + stop_at(p.end)
    foreign.File().start(7, p.path).packets(7, packets).write()
    assert check_all().gaps == 1
    for form in FORMATS:
        assert "1 gap, so counts are lower bounds" in export(form).stderr
    caveat = "partial run, so counts are lower bounds: gaps"
    assert caveat in annotate() and Pprof().comments[0] == caveat
    assert "(overflow)" in Pprof().comments[1]
    assert Path("lcov").read_text().startswith(f"TN:partial\n# creator: ptsight\n# {caveat}\n")
    assert "(2 of 2 branches)" in tool("genhtml", "--branch-coverage", "-o", "out", "lcov").stdout


@pytest.mark.quick
def test_the_kernel_s_addresses_keep_their_bits_in_sqlite():
    p = Program(function("main", "nop\nend: hlt"), "-Wl,-Ttext=0xffffffff81000000")
    Path("raw.pt").write_bytes(sync() + pge(p.main) + stop_at(p.end))
    export("sqlite", "-i", "raw.pt", "--elf", p.path)
    assert query("SELECT printf('%x', address), cycles, taken FROM instructions, trace") == [
        ("ffffffff81000000", None, None)]


def test_hostile_names_stay_text():
    name = '(9) a"b\'\\,;</script>\033[2J\nend_of_record\nfn=\udcff\u00e9'
    safe = '(9) a"b\'\\,;</script>\\x1b[2J\\x0aend_of_record\\x0afn=\\xff\u00e9'
    program = without_libc("int leaf() { return 1; }\nint main() { return leaf(); }", "-O0",
                           f"-fdebug-prefix-map={Path.cwd()}=/{name.replace('=', '')}")
    run("objcopy", "--redefine-sym", f"leaf={name}", program, name.replace("/", ""))
    ptsight("record", "./" + name.replace("/", ""))
    for form in FORMATS:
        assert "\033" not in export(form).stderr
    source = f"/{safe.replace('=', '')}/program.c"
    assert f"{source}:{safe} [" in annotate("--auto=no")
    assert Pprof().files[safe] == source
    assert query("SELECT path FROM functions f, files ON files.id = file_id WHERE name = ?",
                 safe) == [(source,)]
    assert ["1", safe.replace(",", ";")] in coverage()[source]["FNDA"]
    assert "(3 of 3 functions)" in genhtml("--no-source", "--ignore-errors", "source").stdout


def test_damaged_debug_sections():
    program = without_libc("int main() {\nint n = 0;\nwhile (n < 3)\nn++;\nreturn n; }", "-O0")
    ptsight("record", program)
    whole, chance, outcomes = program.read_bytes(), random.Random(1), set()
    sections = re.findall(r"\.debug_(?:info|line|abbrev) +\w+ +\w+ (\w+) (\w+)",
                          run("readelf", "-SW", program).stdout)
    for start, size in sections * 8:
        damaged = bytearray(whole)
        damaged[int(start, 16) + chance.randrange(int(size, 16))] = chance.randrange(256)
        program.write_bytes(damaged)
        done = export("lcov", status=None)
        assert done.returncode == 0 or "rebuild" in done.stderr or "with -g" in done.stderr
        outcomes.add(done.returncode)
        export("sqlite")
        assert query("SELECT calls FROM functions WHERE name = 'main'") == [(1,)]
    assert outcomes == {0, 1}


@pytest.mark.programs
def test_go_s_pprof():
    ptsight("record", build("tangle.c", "-O2"), 1, 300, 2)
    export("pprof")
    found = report()
    done = tool("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=count", "pprof")
    assert not done.stderr and "File: tangle" in done.stdout
    assert f"100% of {found['totals']['instructions']} total" in done.stdout
    for name in ("leaf", "descend", "work"):
        row = found.symbol(name)
        assert re.search(rf"{row['self_instructions']} .* {row['total_instructions']} .* {name}\n",
                         done.stdout)
