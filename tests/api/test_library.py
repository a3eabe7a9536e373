"""The public API and its examples, held to the command's own output."""

import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import foreign
from event_trace import TOO_LARGE, EventTrace, event, lost, words
from flows import Run
from harness import BUILD, TESTS, build, build_text, ptsight, report, run
from packets import OVF, Program, pge, stop_at, sync, tip, tnt, tsc
from test_readers import CODE, rounds

INCLUDE = TESTS.parent / "include"
HEADERS = [path for path in sorted((INCLUDE / "ptsight").iterdir())
           if not path.name.startswith("tracepoint")]
CALL, RETURN, JUMP, DIVERSION, POINT, GAP = (1 << bit for bit in range(6))
FLOW = CALL | RETURN | JUMP | DIVERSION
(CONDITIONAL, INDIRECT, SYSTEM, ASYNCHRONOUS, TRACE_BEGIN, TRACE_END, SPAN_BEGIN,
 SPAN_END) = (1 << bit for bit in range(8))

# Without a C library, so that its trace is short.
SMALL = """
    int leaf(int x) { return x % 3 ? x : -x; }
    int (*pointer)(int) = leaf;
    int middle(int x) { return leaf(x) + pointer(x + 1); }
    void _start(void) {
        for (int i = 0; i < ROUNDS; i++)
            middle(i);
        __asm__("syscall" : : "a"(60), "D"(0));
    }"""


def small(count=20):
    return build_text(SMALL, "-O0", "-nostdlib", "-static", f"-DROUNDS={count}")


def traced(*arguments, record=()):
    ptsight("record", *record, "--", build("traced.c", f"-I{INCLUDE}"), *arguments)


def attempt(what, path="ptsight.data", status=0, **settings):
    return run(BUILD / "tests/use_library", what, path,
               *(f"{name}={value}" for name, value in settings.items()), status=status)


def use(*arguments, **settings):
    return [json.loads(line) for line in attempt(*arguments, **settings).stdout.splitlines()]


def script(*arguments):
    return [line.split() for line in ptsight("script", *arguments).stdout.splitlines()]


def addresses(*arguments):
    return [int(ip, 16) for ip, in script("--insn-trace", "-F", "ip", *arguments)]


def record_threads():
    traced("threads", 2, 30)
    return "ptsight.data"


def record_timed():
    ptsight("record", "--timing", small())
    return "ptsight.data"


def record_cut():
    ptsight("record", "--max-size", "16K", "sh", "-c", ":")
    return "ptsight.data"


def record_packed():
    ptsight("record", program := small())
    ptsight("pack", "-o", "packed")
    program.unlink()
    return "packed"


def write_cycles():
    Run(1, foreign.CYC).write()
    return "perf.data"


def write_gaps():
    p = Program(CODE)
    file = foreign.File().start(7, p.path)
    file.packets(7, rounds(p, 5) + OVF + rounds(p, 5, 200) + sync(p.main) + tip(1)[:4]).truncate(7)
    file.sideband(2, bytes(16), 7, 5)
    file.packets(7, rounds(p, 5, 300)).write()
    return "perf.data"


def write_cpus():
    """Two threads, each of which stops on one CPU and goes on on the other."""
    p = Program(CODE)
    file = foreign.File(per_cpu=True)
    both = (sync(None, tsc(100)) + pge(p.main) + stop_at(p.middle)
            + tsc(300) + pge(p.middle) + tip(p.again) + tnt("n") + stop_at(p.end))
    file.packets(-1, both, 0, 0).packets(-1, both, 1, 1)
    for cpu, tid, time in [(1, 7, 290), (0, 8, 290), (0, 7, 90), (1, 8, 90)]:
        file.switch(cpu, tid, time, pid=7)
        file.switch(cpu, tid, time + 100, ends=True, pid=7)
    file.fork(7, 8, 7, 50)
    file.start(7, p.path).write()
    return "perf.data"


def write_samples():
    p = Program(CODE)
    file = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, p.path)
    for time in range(10, 15):
        file.sample(7, p.again, time, [(p.middle + 1, p.again, 2), (p.main, p.work, 2), (9, 8, 2)])
    file.write()
    return "perf.data"


FLOWS = [record_threads, record_timed, record_cut, record_packed, write_cycles, write_gaps,
         write_cpus]


def assert_profile_is_the_report(path, *options, **settings):
    totals, *functions = use("profile", path, **settings)
    done = ptsight("report", "--json", "-i", path, *options)
    found = json.loads(done.stdout)
    assert totals.pop("warnings") == done.stderr.replace("ptsight: ", "")
    seconds = found["totals"]["seconds"]  # from 1 on, it has only six decimals
    assert totals.pop("elapsed_ns") / 1e9 == pytest.approx(
        seconds, abs=1e-9 if seconds < 1 else 1e-6)
    for ours, theirs in zip(totals.pop("waits"), found["waits"] or [], strict=True):
        lock = [*theirs["locks"], dict(name=None, released_by_id=None)][0]
        theirs |= dict(lock_name=lock["name"], released_by_id=lock["released_by_id"],
                       syscall=theirs["syscall"] or "")
        assert ours == {key: theirs[key] for key in ours}
    edges = totals.pop("edges")
    assert edges == [{key: edge[key] for key in edges[0]} for edge in found["edges"]] and edges
    ending = found["ending"] or dict(status=None, signal=None, address=None)
    found |= dict(partial=",".join(omission["kind"] for omission in found["partial"]),
                  exit_status=ending["status"], fault_address=ending["address"], child_crashes=0,
                  signal=ending["signal"] or found["ending"] and 0)
    assert totals == {key: found["totals"].get(key, found.get(key)) for key in totals}
    assert len(functions) == len(found["symbols"])
    for ours, theirs in zip(functions, found["symbols"]):
        assert ours.pop("callers") == [edge for edge in edges if edge["callee_id"] == ours["id"]]
        assert ours.pop("callees") == [edge for edge in edges if edge["caller_id"] == ours["id"]]
        assert ours.pop("overhead") == pytest.approx(theirs["overhead"], abs=1e-6)
        assert ours.pop("address") == (theirs["address"] and int(theirs["address"], 16))
        assert ours == {key: theirs[key] for key in ours}


def record_waits():
    ptsight("record", build("slow.c"), "waits")
    return "ptsight.data"


@pytest.mark.parametrize("make", [*FLOWS, write_samples, record_waits])
def test_a_profile_is_the_report(make):
    assert_profile_is_the_report(make())


@pytest.mark.parametrize("make", FLOWS)
def test_events_are_script_s_and_gaps_the_report_s(make):
    events = use("events", path := make(), kinds=FLOW)
    branches = [each for each in events if each["kind"] != GAP]
    theirs = script("-i", path, "--itrace=b", "--ns", "-F", "tid,time,ip,addr")
    assert [(each["tid"], each["time_ns"], each["from"]["vaddr"] or 0, each["to"]["vaddr"] or 0)
            for each in branches] == [
        (int(tid), int(time.replace(".", "")[:-1]), int(ip, 16), int(to, 16))
        for tid, time, ip, _, to in theirs] and theirs
    gaps = Counter(each["name"] for each in events if each["kind"] == GAP and each["reason"])
    assert gaps == +Counter(report("-i", path)["gaps"])
    for kinds in (CALL, RETURN | DIVERSION, GAP):
        assert use("events", path, kinds=kinds, batch=3) == [
            each for each in events if each["kind"] & (kinds | GAP)]


@pytest.mark.quick
def test_what_each_branch_is():
    ptsight("record", small())
    events = use("events", kinds=FLOW)
    assert Counter((each["kind"], each["flags"], each["from"]["function"], each["to"]["function"])
                   for each in events if each["kind"] != JUMP) == {
        (DIVERSION, TRACE_BEGIN, None, "_start"): 1, (CALL, 0, "_start", "middle"): 20,
        (CALL, 0, "middle", "leaf"): 20, (CALL, INDIRECT, "middle", "leaf"): 20,
        (RETURN, 0, "leaf", "middle"): 40, (RETURN, 0, "middle", "_start"): 20,
        (DIVERSION, SYSTEM | TRACE_END, "_start", None): 1}
    assert {each["flags"] for each in events if each["kind"] == JUMP} == {0, CONDITIONAL}
    ran = addresses()
    assert all(ran[each["instructions"] - 1] == each["from"]["vaddr"] for each in events[1:])
    assert {(each["to"]["module"], each["to"]["offset"], each["cpu"]) for each in events
            if each["kind"] == CALL} == {("program", 0, None)}


@pytest.mark.parametrize("make", FLOWS)
def test_a_log_is_script_s(make):
    path = make()
    thread = report("-i", path)["threads"][-1]
    ran = addresses("-i", path, "--tid", thread["tid"])
    entries = [each for each in use("log", path, tid=thread["tid"]) if not each["gap"]]
    assert [each["vaddr"] for each in entries] == ran and ran
    assert [each["offset"] for each in entries] == list(reversed(range(thread["instructions"])))


def test_any_part_of_a_long_log():
    """Most of the way to it is by the profile's fast walk, in many steps."""
    ptsight("record", small(2000))
    ran = addresses()[::-1]
    for offset in (0, 7, 1000, len(ran) // 3, len(ran) // 2, len(ran) - 2000, len(ran) - 1):
        assert [(each["offset"], each["vaddr"]) for each in use("log", offset=offset, count=9)] == [
            (at, ran[at]) for at in range(offset, max(offset - 9, -1), -1)]
    assert "ERANGE: offset" in attempt("log", offset=len(ran), status=1).stderr


@pytest.mark.quick
def test_gaps_in_a_log():
    gaps = [(at, each["gap"]) for at, each in enumerate(use("log", write_gaps())) if each["gap"]]
    assert [reason for _, reason in gaps] == [
        "the CPU dropped packets", "the kernel's ring of packets was full"]
    assert gaps[0][0] == 25
    assert "size limit" in use("log", record_cut(), count=1)[-1]["gap"]


@pytest.mark.quick
def test_one_thread():
    record_threads()
    tid = report()["threads"][1]["tid"]
    assert_profile_is_the_report("ptsight.data", "--tid", tid, tid=tid)
    own = [(each["from"], each["name"]) for each in use("events", kinds=CALL | POINT)
           if each["tid"] == tid]
    assert [(each["from"], each["name"])
            for each in use("events", kinds=CALL | POINT, tid=tid)] == own and own
    for what, kinds in [("profile", 0), ("log", 0), ("events", CALL), ("events", POINT)]:
        assert re.match("ENOENT: .* thread 1;", attempt(what, kinds=kinds, tid=1, status=1).stderr)


@pytest.mark.large
def test_a_profile_by_several_workers():
    ptsight("record", BUILD / "wordcount", 1)
    assert Path("ptsight.data").stat().st_size > 16 << 20  # enough for a thread to be started
    assert use("profile", workers=2) == use("profile", workers=1)


@pytest.mark.parametrize("backend", ["soft", "events"])
def test_tracepoints_are_those_of_events(backend):
    traced("kinds", record=["--backend", backend])
    ours = [each for each in use("events", kinds=CALL | POINT) if each["kind"] != CALL]
    theirs = [json.loads(line) for line in ptsight("events", "--json").stdout.splitlines()]
    assert [(each["time_ns"], each["tid"], each["name"], each["flags"]) for each in ours] == [
        (each["time"], each["tid"], each["name"].replace("[lost]", "lost_tracepoints"),
         dict(begin=SPAN_BEGIN, end=SPAN_END).get(each["kind"], 0)) for each in theirs]
    fields = [{key: value for key, value in each["fields"].items() if key} for each in ours]
    assert list(fields[1].values()) == [[number] for number in theirs[1]["args"]]
    assert fields[3] == dict(small=[-2], path='/tmp/a "b"\033', samples=[-1, 2, 3], ratio=[0.5],
                             address=[0x1000], last=[4000000000])
    assert (ours[-1]["kind"], ours[-1]["reason"], fields[-1]) == (GAP, "too large", {"count": [1]})


def test_tracepoints_stand_between_their_thread_s_calls():
    record_threads()
    events = use("events", kinds=CALL | POINT)
    assert [each["fields"]["arg0"][0] for each in events if each["name"] == "counted"] == list(
        range(60))
    assert [each["time_ns"] for each in events] == sorted(each["time_ns"] for each in events)
    for tid in {each["tid"] for each in events if each["name"] == "counted"}:
        own = [each["kind"] for each in events if each["tid"] == tid
               and (each["name"] or each["from"]["function"] == "count")]
        assert own == [CALL, POINT, CALL] * 30


def test_missing_tracepoints_are_gaps():
    trace = EventTrace()
    tick = trace.define("point", "tick", ":i64")
    trace.add(event(tick, 1, words(5)), lost(2, TOO_LARGE, 3), event(999, 3), event(tick, 4, b"x"))
    trace.write(end=None)
    events = use("events", kinds=FLOW | POINT)
    assert [(each["kind"], each["time_ns"], each["fields"].get("count")) for each in events] == [
        (POINT, 1, None), (GAP, 2, [3]), (GAP, 3, [1]), (GAP, 4, [1]), (GAP, None, None)]
    assert "cut short" in events[-1]["reason"]


def test_a_trace_that_lacks_what_is_asked_for():
    for what, kinds in [("log", 0), ("events", CALL), ("events", CALL | POINT)]:
        refusal = attempt(what, write_samples(), kinds=kinds, status=1).stderr
        assert refusal.startswith("ENODATA") and "sampled branch stacks" in refusal
    traced("kinds", record=["--backend", "events"])
    for what in ("profile", "log", "events"):
        assert "only tracepoints" in attempt(what, kinds=CALL, status=1).stderr


@pytest.mark.quick
def test_a_rebuilt_program():
    ptsight("record", program := small())
    old = Path("old", *program.parts[1:])
    old.parent.mkdir(parents=True)
    shutil.copy(program, old)
    small(21)
    for what in ("profile", "log", "events"):
        assert attempt(what, kinds=CALL, status=1).stderr.startswith("ESTALE")
        assert len(use(what, kinds=CALL, symfs="old")) > 3
    assert use("profile", force=1)[0]["gaps"] == report("--force").gaps > 0
    assert "program" in use("log", force=1)[0]["gap"]


def test_damage_is_a_gap_or_an_error():
    traced("kinds")
    whole, chance = Path("ptsight.data").read_bytes(), random.Random(1)
    outcomes = set()
    for _ in range(8):
        data = bytearray(whole[:chance.choice([len(whole), chance.randrange(len(whole))])])
        for _ in range(20):
            data[chance.randrange(len(data))] = chance.randrange(256)
        Path("damaged").write_bytes(data)
        theirs = ptsight("report", "--json", "--force", "-i", "damaged", status=None)
        for what in ("profile", "log"):
            attempt(what, "damaged", count=99, force=1, status=theirs.returncode)
        ours = attempt("events", "damaged", kinds=DIVERSION | POINT, force=1,
                       status=theirs.returncode)
        if not theirs.returncode:
            gaps = json.loads(theirs.stdout)["totals"]["gaps"]
            assert ours.stdout.count(f'"kind": {GAP},') >= gaps
            outcomes.add(gaps > 0)
    assert True in outcomes


@pytest.mark.quick
def test_the_examples():
    done = run(BUILD / "library_profile", small())
    found = report()
    rows = re.findall(r"^ *([\d.]+)% +(\d+) +(\d+)  (\w+) \(program\)$", done.stdout, re.M)
    assert rows == [(f"{row['overhead']:.2f}", str(row["self_instructions"]), str(row["calls"]),
                     row["name"]) for row in found["symbols"]] and len(rows) == 3
    assert re.search(r" 40 +from middle\n", done.stdout) and not done.stderr
    assert done.stdout.split()[-2:] == [str(found["totals"][key])
                                        for key in ("instructions", "calls")]

    lines = run(BUILD / "library_events", "ptsight.data").stdout.splitlines()
    assert [line.split()[2::2] for line in lines] == [
        [re.sub(r"0x\w+", lambda number: str(int(number[0], 16)), place) for place in line[1::3]]
        for line in script("--itrace=cr", "-F", "ip,addr,sym,symoff")[1:-1]]

    lines = run(BUILD / "library_log", "ptsight.data", 30).stdout.splitlines()
    assert [line.split()[1:-1] for line in lines] == script(
        "--insn-trace", "-F", "ip,disasm", "--last", 30)

    for name, *arguments in [("profile",), ("events",), ("log", 1)]:
        assert "absent" in run(BUILD / f"library_{name}", "absent", *arguments, status=1).stderr


def declared_functions():
    return {name for header in HEADERS
            for name in re.findall(r"^\w.*\b(ptsight_\w+)\(", header.read_text(), re.M)}


@pytest.mark.quick
def test_the_headers_the_exports_and_the_manual_agree():
    exported = run("nm", "-D", "--defined-only", BUILD / "libptsight.so.0").stdout
    assert set(re.findall(r" [B-Z] (\S+)", exported)) == {
        f"{name}@@PTSIGHT_0.1" for name in declared_functions()}
    manual = (TESTS.parent / "docs/library.md").read_text()
    assert [name for name in declared_functions() if f"`{name}`" not in manual] == []
    assert "[libptsight.so.0]" in run("readelf", "-d", BUILD / "libptsight.so").stdout


@pytest.mark.large  # the sanitizers add their own
def test_the_library_has_no_means_to_print_exit_or_remember():
    imported = set(re.findall(r" U (\w+)", run("nm", "-D", BUILD / "libptsight.so").stdout))
    assert "malloc" in imported and not imported & {
        "stdout", "stderr", "printf", "__printf_chk", "puts", "putchar", "perror", "exit", "error",
        "atexit", "__cxa_atexit", "setlocale"}
    symbols = run("objdump", "-t", BUILD / "libptsight.a").stdout
    sections = set(re.findall(r" O (\S+)", symbols))
    assert sections and all(name.startswith((".rodata", ".data.rel.ro")) for name in sections)


@pytest.mark.large  # a sanitized library needs a sanitized program
@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_the_headers_in_c_and_cxx(compiler):
    strict = [*compiler, "-Wall", "-Wextra", "-Wshadow", "-Werror", f"-I{INCLUDE}"]
    run(*strict, "-pedantic", "-fsyntax-only", *HEADERS)
    Path("user").write_text(
        "".join(f"#include <ptsight/{header.name}>\n" for header in HEADERS)
        + "#include <ptsight/tracepoint.h>\ntypedef void (*any)(void);\nany all[] = {"
        + ", ".join(f"(any){name}" for name in declared_functions())
        + "};\nint main(void) { return !*ptsight_version(); }\n")
    run(*strict, "-D_GNU_SOURCE", "user", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lptsight")
    run("./a.out")
