"""ptsight events and export, on traces whose content is known."""

import json
import os
import random
import re
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from event_trace import (NAME, NO_ROOM, NO_THREAD, TOO_DEEP, TOO_LARGE, EventTrace, event, id_of,
                         lost, own_record, words)
from harness import PTSIGHT, TESTS, build_text, limited, ptsight, report, run

STORED = TESTS / "stored/format-1-events.data"  # of programs/traced.c
HOSTILE = 'a"b\\c\033[31m\u202e\u00e9*/};'
CTF = ("export", "--format", "ctf", "-o", "out")
EVERY_TYPE = dict(a=-128, b=-2, c=-3, d=-2**63, e=255, f=65535, g=2**32 - 1, h=2**64 - 1, i="0xff",
                  j="0xffffffffffffffff", k=0.1, l=-1.5e300, m="two words", n=[-1, 2], o=[],
                  p=[0.5, 2])
SWITCH = dict(prev_comm="sixteen-letters!", next_pid=0, mask=["0x1", "0x2"], file="/bin/sh",
              cpus=[3, 4])


def events(*arguments, **options):
    lines = ptsight("events", "--json", *arguments, **options).stdout.split("\n")[:-1]
    return [json.loads(line) for line in lines]


def table(*arguments):
    return events(*arguments)[0]


def times(*arguments):
    return [found["time"] for found in events(*arguments)]


def write_every_type():
    trace = EventTrace("gem5", ticks_per_ns=1000)
    user = trace.define("event", "user", "a:i8 b:i16 c:i32 d:i64 e:u8 f:u16 g:u32 h:u64 i:x8 j:x64 "
                        "k:f32 l:f64 m:str n:i16[] o:u8[] p:f64[2]")
    kernel = trace.define("event", "sched:sched_switch", "prev_comm:char[16]@8 next_pid:i32@24 "
                          "mask:x16[2]@28 file:char[loc]@32 cpus:u32[loc]@36", place="")
    trace.add(event(NAME, 0, b"worker"), event(user, 2 * 10**12 + 1500, struct.pack(
        "<bhiqBHIQBQfd10sI2hI2d", *list(EVERY_TYPE.values())[:8], 255, 2**64 - 1, 0.1, -1.5e300,
        b"two words", 2, -1, 2, 0, 0.5, 2), pid=5))
    trace.add(event(kernel, 2 * 10**12 + 1250, struct.pack(
        "<8x16si2H4H2I8s", b"sixteen-letters!", 0, 1, 2, 48, 8, 40, 8, 3, 4, b"/bin/sh"), tid=0,
        cpu=1), stream=1)
    trace.add(lost(3 * 10**12, NO_ROOM, 3, tid=NO_THREAD), stream=2).write()


def write_numbers(count, streams=1, per_record=1000):
    """Event N is at time N. Each stream's records are in order, and the streams are not."""
    trace, shuffler = EventTrace(), random.Random(1)
    number = trace.define("point", "number", ":i64")
    owned = [[] for _ in range(streams)]
    for time in range(count):
        stream = shuffler.randrange(streams)
        owned[stream].append(event(number, time, words(time), tid=stream + 1))
    while owned := [left for left in owned if left]:
        left = owned[max(shuffler.randrange(len(owned)), shuffler.randrange(len(owned)))]
        size = shuffler.randint(1, per_record)
        trace.add(*left[:size], stream=struct.unpack_from("<I", left[0], 12)[0])
        del left[:size]
    trace.write()


def write_hostile_text():
    trace = EventTrace()
    full = trace.define("event", HOSTILE + "\n", f"{HOSTILE}:str struct:u8 struct:u8 Bool:u8 "
                        "x:u8[] _x_length:u8", place=HOSTILE)
    begin = trace.define("begin", HOSTILE + "\udcff")
    trace.add(event(NAME, 0, b"\033]0;x\a\xff"), event(begin, 1), event(
        full, 2, HOSTILE.encode() + b"\n\xff x=1\0" + struct.pack("<3BI2B", 1, 2, 3, 1, 4, 5)))
    trace.write()


@pytest.mark.quick
def test_every_type_as_json_and_as_text():
    write_every_type()
    assert events() == [
        dict(time=2000000001, tick=2 * 10**12 + 1250, cpu=1, pid=0, tid=0, comm=None, kind="event",
             name="sched:sched_switch", args=SWITCH),
        dict(time=2000000001, tick=2 * 10**12 + 1500, cpu=None, pid=5, tid=7, comm="worker",
             kind="event", name="user", args=EVERY_TYPE),
        dict(time=3 * 10**9, tick=3 * 10**12, cpu=None, pid=None, tid=None, comm=None, kind="lost",
             name="[lost]", args=dict(count=3, cause="no room"))]
    done = ptsight("events")
    assert done.stdout.splitlines() == [
        "          <idle>-0       [001]     2.000000001250: sched:sched_switch: "
        "prev_comm=sixteen-letters! next_pid=0 mask={0x1,0x2} file=/bin/sh cpus={3,4}",
        "          worker-7       [---]     2.000000001500: user: a=-128 b=-2 c=-3 "
        f"d={-2**63} e=255 f=65535 g={2**32 - 1} h={2**64 - 1} i=0xff j=0xffffffffffffffff k=0.1 "
        'l=-1.5e+300 m="two words" n={-1,2} o={} p={0.5,2}',
        "           <...>-?       [---]     3.000000000000: [LOST 3 EVENTS: no room]"]
    assert "3 events were lost" in done.stderr


def test_numbers_that_json_lacks_are_strings():
    trace = EventTrace()
    trace.add(event(trace.define("event", "e", "x:f64[4]"), 1, struct.pack(
        "<4d", float("inf"), float("-inf"), float("nan"), 1 / 3))).write()
    assert events()[0]["args"] == {"x": ["inf", "-inf", "nan", 1 / 3]}


@pytest.mark.quick
@pytest.mark.parametrize("streams, per_record", [(3, 1500), (200, 5)])
def test_streams_are_merged_however_they_were_written(streams, per_record):
    write_numbers(30000, streams, per_record)
    with subprocess.Popen(["cat", "ptsight.data"], stdout=subprocess.PIPE) as pipe:
        lines = ptsight("events", "-i", "-", stdin=pipe.stdout).stdout
    assert re.findall(r"number: (\d+)", lines) == [str(number) for number in range(30000)]


def test_events_of_one_time_keep_the_order_of_the_file():
    trace = EventTrace()
    number = trace.define("point", "number", ":i64")
    for first in range(0, 20000, 500):
        trace.add(*(event(number, 5, words(first + n)) for n in range(500)), stream=first % 3)
    trace.write()
    assert re.findall(r"number: (\d+)", ptsight("events").stdout) == list(map(str, range(20000)))


@pytest.mark.skipif("libasan" in run("ldd", PTSIGHT).stdout, reason="ASan reserves far more")
def test_memory_does_not_grow_with_the_trace():
    trace = EventTrace()
    blob = trace.define("event", "blob", "bytes:u8[4000]")
    for time in range(400):  # one stream is far ahead of the other
        trace.add(*[event(blob, time, bytes(4000))] * 14)
        trace.add(*[event(blob, 1000 + time, bytes(4000))] * 14, stream=1)
    trace.write()
    assert events("--counts", preexec_fn=limited(resource.RLIMIT_DATA, 8 << 20))[0][
        "events"] == 11200


@pytest.fixture
def mixed():
    trace = EventTrace()
    read = trace.define("event", "fs:read", "fd:i32 flags:x32 ratio:f32 path:str")
    read_too = trace.define("event", "fs:read", "fd:str", place="b.c:2")
    tick = trace.define("point", "tick", ":u64")
    trace.define("point", "unreached")
    second = 10**9
    trace.add(event(read, 5 * second, struct.pack("<iIf6s", -1, 0x41, 0.1, b"a.log"), 1, 0),
              event(read, 6 * second, struct.pack("<iIf6s", 3, 0x2, 0.2, b"b.txt"), 2, 1, pid=1),
              event(tick, 7 * second, words(-1), 3, 2), event(tick, 8 * second, words(-2), 3, 3),
              event(read_too, 9 * second, b"3\0", 3, 3)).write()


@pytest.mark.quick
@pytest.mark.parametrize("options, seconds", [
    (["-e", "tick"], [7, 8]), (["-e", "read"], [5, 6, 9]), (["-e", "fs:*,t?ck"], [5, 6, 7, 8, 9]),
    (["--exclude", "r*"], [7, 8]), (["--tid", "2,3"], [6, 7, 8, 9]), (["--pid", "1"], [5, 6]),
    (["-C", "0,2-3"], [5, 7, 8, 9]), (["--cpu", "1"], [6]), (["--time", "6,8"], [6, 7, 8]),
    (["--time", "+2.5,"], [8, 9]), (["--limit", "2"], [5, 6]), (["--where", "fd=3"], [6, 9]),
    (["--where", "fd < 0"], [5]), (["--where", "flags & 0x40"], [5]),
    (["--where", "ratio == 0.1"], [5]), (["--where", 'path ~ "*.txt"'], [6]),
    (["--where", f"arg0 >= {2**64 - 1}"], [7]),
    (["--where", "fd != 7", "--where", "path != a.log"], [6])])
def test_filters(mixed, options, seconds):
    assert times(*options) == [second * 10**9 for second in seconds]


@pytest.mark.parametrize("options, status, message", [
    (["-e", "tik"], 1, "did you mean tick"), (["--where", "pth == a"], 1, "did you mean path"),
    (["--where", "flags == on"], 1, "is a number"), (["--where", "path & 1"], 1, "is text"),
    (["--where", "fd"], 2, "is not a field"), (["--where", "fd>1 && fd<4"], 2, "repeat"),
    (["-C", "3-1"], 2, "whole number"), (["--counts", "--list"], 2, "choose one"),
    (["--spans=tick"], 2, "two events"), (["--spans"], 1, "PTSIGHT_BEGIN"),
    (["--spans", "a,b"], 2, "--spans=a,b"),
    (["--stack"], 1, "--backend soft"), (["--tid", "99"], 0, "no event passes")])
def test_mistakes_are_explained(mixed, options, status, message):
    assert message in ptsight("events", *options, status=status).stderr


def test_counts_and_definitions(mixed):
    assert table("--counts") == dict(
        whole=True, partial=[], ending=None, child_crashes=None,
        format=1, backend="events", time_source="hardware", events=5, lost=0, unknown=0, damaged=0,
        first_time=5 * 10**9, last_time=9 * 10**9,
        counts=[dict(name="fs:read", kind="event", count=3),
                dict(name="tick", kind="point", count=2)])
    assert "    1  point  tick\n" in ptsight("events", "--counts", "-C", "2").stdout
    listed = table("--list")["definitions"]
    assert [(row["name"], row["place"], row["count"]) for row in listed] == [
        ("fs:read", "a.c:1", 2), ("fs:read", "b.c:2", 1), ("tick", "a.c:1", 2),
        ("unreached", "a.c:1", 0)]
    assert listed[2]["fields"] == [dict(name="arg0", type="u64")]
    assert "fs:read(fd:str)  b.c:2\n" in ptsight("events", "--list").stdout


def spans(*options):
    keys = ("count", "sum_ns", "min_ns", "median_ns", "p99_ns", "max_ns", "without_end",
            "without_begin", "across_losses")
    return {row["name"]: [row[key] for key in keys] for row in table(*options)["spans"]}


@pytest.mark.quick
def test_spans_nest_within_each_thread():
    trace = EventTrace()
    begin, end = trace.define("begin", "job", ":i64"), trace.define("end", "job")
    wait, waited = trace.define("begin", "wait"), trace.define("end", "wait")
    trace.add(*(each for n in range(1, 201)
                for each in (event(begin, 1000 * n, words(n)), event(end, 1001 * n))))
    trace.add(event(waited, 1000, tid=8), event(wait, 1001, tid=8), event(wait, 1010, tid=8),
              lost(1011, TOO_LARGE, 1, tid=8), event(waited, 1012, tid=8),
              event(waited, 1101, tid=8), event(wait, 2000, tid=8), lost(2001, TOO_DEEP, 1, tid=8),
              event(waited, 2002, tid=8), event(wait, 3000, tid=8), stream=1).write()
    assert spans("--spans") == {"job": [200, 20100, 1, 100, 198, 200, 0, 0, 0],
                                "wait": [2, 102, 2, 2, 100, 100, 1, 1, 1]}
    assert spans("--spans", "--where", "arg0 > 198", "-e", "job") == {
        "job": [2, 399, 199, 199, 200, 200, 0, 0, 0]}
    assert spans("--spans=job,job", "--time", ",0.000002002")["job,job"][:2] == [3, 1002]
    assert re.search(r"200  20.1 us +1 ns +100 ns +198 ns +200 ns +0  job\n",
                     ptsight("events", "--spans").stdout)


def test_any_two_events_make_a_span_and_each_cpu_has_its_idle_thread():
    trace = EventTrace("gem5", ticks_per_ns=1000)
    entry, leave = trace.define("event", "irq_entry"), trace.define("event", "irq_exit")
    trace.add(event(entry, 500, tid=0, cpu=0), event(entry, 1000, tid=0, cpu=1),
              event(leave, 2000, tid=0, cpu=0), event(leave, 9250, tid=0, cpu=1)).write()
    assert spans("--spans=irq_entry,irq_exit") == {
        "irq_entry,irq_exit": [2, 9.75, 1.5, 1.5, 8.25, 8.25, 0, 0, 0]}
    assert "1.50 ns" in ptsight("events", "--spans=irq_entry,irq_exit").stdout


def test_each_event_has_its_own_stack():
    program = build_text("""#include <ptsight/tracepoint.h>
        #include <pthread.h>
        #include <signal.h>
        void dive(long depth, long left) {
            if (left)
                dive(depth, left - 1);
            else
                PTSIGHT_POINT(bottom, depth);
        }
        void *work(void *unused) {
            for (long round = 0; round < 600; round++)
                dive(round % 7, round % 7);
        }
        void handle(int number) { PTSIGHT_POINT(handled); }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, work, 0), work(0), pthread_join(thread, 0);
            signal(SIGUSR1, handle), raise(SIGUSR1);
        }""", "-O0", f"-I{TESTS.parent / 'include'}")
    ptsight("record", "--backend", "soft", program)
    *bottoms, handled = events("--stack")
    assert len(bottoms) == 1200 and len({found["tid"] for found in bottoms}) == 2
    for found in bottoms:
        depth, = found["args"]
        assert [(frame["name"], frame["srcline"]) for frame in found["stack"][:depth + 2]] == [
            ("dive", "program.c:8"), *[("dive", "program.c:6")] * depth, ("work", "program.c:12")]
    names = [frame["name"] for frame in handled["stack"]]
    assert names[:2] == ["handle", "[signal]"] and "main" in names
    assert handled["comm"] == "program" and {found["comm"] for found in bottoms} == {"program"}
    main_thread, = (row for row in report()["threads"] if row["tid"] == handled["tid"])
    assert 0 < main_thread["instructions"] - handled["instructions"] < 20000

    with open("ptsight.data") as trace:
        chosen = events("-i", "-", "--stack", "--where", "arg0 == 6", stdin=trace)
    assert chosen == [found for found in bottoms if found["args"] == [6]]
    cut, = events("--max-stack", 2, "-e", "handled")
    assert (cut["stack"], cut["omitted_frames"]) == (handled["stack"][:2], len(names) - 2)
    assert re.search(r"handled:\n after \d+ .*\n => handle\+0x\w+ \(program\) program.c:14\n",
                     ptsight("events", "--stack", "-e", "handled").stdout)

    # An event that the flow does not have gets no other's stack.
    data, time = Path("ptsight.data").read_bytes(), bottoms[5]["time"]
    place = struct.pack("<IQ", bottoms[5]["tid"], time)
    Path("ptsight.data").write_bytes(data.replace(place, place[:4] + words(time - 1)))
    assert [found["time"] for found in events("--stack") if not found["stack"]] == [time - 1]
    assert "1 event has no stack" in ptsight("events", "--stack").stderr


def test_hostile_text_stays_text():
    write_hostile_text()
    found = events()[1]
    assert (found["name"], found["comm"]) == (HOSTILE + "\n", "\033]0;x\a\ufffd")
    assert found["args"] == {HOSTILE: HOSTILE + "\n\ufffd x=1", "struct": 1, "struct#2": 2,
                             "Bool": 3, "x": [4], "_x_length": 5}
    for view in ["--counts", "--list", "--spans"]:
        assert json.dumps(HOSTILE)[:-1] in json.dumps(table(view))
    for command in [["events"], ["events", "--counts"], ["events", "--list"], ["events", "--spans"],
                    ["events", "--json"], ["dump"], ["events", "-e", HOSTILE[:-2]]]:
        done = ptsight(*command, status=None)
        assert "[31m" in done.stdout + done.stderr
        assert not re.search("[\0-\t\v-\037\u202e\udc80-\udcff]", done.stdout + done.stderr)
    assert len(ptsight("events").stdout.splitlines()) == 2


def test_what_cannot_be_decoded_is_named():
    trace = EventTrace()
    good = trace.define("event", "good", "text:str items:u32[]")
    located = trace.define("event", "located", "text:char[loc]")
    odd = trace.define("event", "odd", "x:i128")
    payloads = [b"a\0\0\0\0\0", b"no end", b"a\0\xff\xff\xff\xff", b"a\0\0\0\0\0more"]
    trace.add(*(event(good, 1, payload) for payload in payloads),
              event(located, 2, struct.pack("<2H", 3, 2)), event(0xabcdef, 3, b"\1\2"),
              event(odd, 4)).write()
    found = events()
    assert [each["kind"] for each in found] == ["event", *["damaged"] * 4, "unknown", "unknown"]
    assert found[5]["args"] == dict(id="0x00abcdef", bytes="0102")
    done = ptsight("events")
    assert "good: [DAMAGED PAYLOAD] size=6 bytes=6e6f20656e64\n" in done.stdout
    assert "[UNKNOWN EVENT 0x00abcdef] size=2 bytes=0102\n" in done.stdout
    for message in ["unknown event id 0x00abcdef", "damaged payload in 3 events 'good' (a.c:1)",
                    "a field has no known type"]:
        assert message in done.stderr
    assert [table("--counts")[key] for key in ("events", "unknown", "damaged")] == [7, 2, 4]


def test_an_id_of_two_definitions_is_not_guessed_at():
    trace = EventTrace()
    number = trace.define("point", "tagcpq")
    assert trace.define("point", "nfvurk") == number
    trace.add(event(number, 1)).write()
    assert events()[0]["kind"] == "unknown" and "rename" in ptsight("events").stderr


@pytest.mark.quick
def test_damaged_records_cost_only_their_own_events():
    trace = EventTrace()
    point = trace.define("point", "p")
    trace.add(event(point, 1), event(point, 2, bytes(64))[:-8])
    trace.add(event(point, 3), event(point, 2**64 - 1), event(point, 4))
    trace.records += [own_record(8, 0, 0, event(point, 5)), b"\xff" * 64]
    trace.add(event(point, 7), event(point, 6)).write(end=None)
    assert times() == [1, 3, 7, 6]
    for message in ["damaged in 4 places", "1 event is out of order", "cut short"]:
        assert message in ptsight("events").stderr
    assert json.loads(ptsight("info", "--json").stdout)["damaged_places"] == 4
    assert ptsight("dump").stdout.count("the rest is damaged") == 3


def test_random_damage_never_crashes():
    shuffler = random.Random(2)
    write_every_type()
    whole = Path("ptsight.data").read_bytes()
    for command in [["events"], ["events", "--json"], ["events", "--list"], ["dump"], CTF,
                    ["events", "--spans=*,*"]] * 15:
        data = bytearray(whole)
        for _ in range(shuffler.randint(1, 6)):
            data[shuffler.randrange(320, len(data))] = shuffler.choice([0, 1, 0x7f, 0xff])
        Path("ptsight.data").write_bytes(data[:shuffler.choice([len(data), len(data) - 99])])
        assert ptsight(*command, status=None, timeout=20).returncode in (0, 1)


def test_a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not():
    write_numbers(10000)
    with subprocess.Popen([PTSIGHT, "events"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().endswith(b"number: 0\n")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    for view in ["--json", "--counts"]:
        done = run("sh", "-c", f"'{PTSIGHT}' events {view} >/dev/full", status=1)
        assert "No space left" in done.stderr


def test_each_command_says_what_kind_of_trace_it_needs():
    for command in [["report"], ["script"], ["annotate", "main"], ["report", "--time", "1,2"]]:
        done = ptsight(command[0], "-i", STORED, *command[1:], status=1)
        assert "no flow" in done.stderr and "ptsight events" in done.stderr
    for command in [["events"], CTF]:
        assert "PTSIGHT_POINT" in ptsight(*command, "-i", TESTS / "stored/format-1.data",
                                          status=1).stderr
    assert "not a trace" in ptsight("events", "-i", __file__, status=1).stderr


@pytest.mark.quick
def test_the_stored_trace_still_opens():
    found = events("-i", STORED)
    assert [(each["kind"], each["name"]) for each in found] == [
        ("point", "none"), ("point", "four"),
        *[("begin", "request"), ("event", "opened"), ("end", "request")] * 2, ("event", "large"),
        ("lost", "[lost]")]
    assert found[3]["comm"] == "traced" and found[3]["args"] == dict(
        small=-2, path='/tmp/a "b"\033', samples=[-1, 2, 3], ratio=0.5, address="0x1000",
        last=4000000000)
    info = json.loads(ptsight("info", "--json", "-i", STORED).stdout)
    assert [info[key] for key in ("trace", "tracepoint_events", "lost_events", "threads")] == [
        "none", 9, 1, 1]
    number = id_of(b"begin\trequest\ttraced.c:17\t:i64 ")
    assert ptsight("dump", "-i", STORED).stdout.count(f"event {number:#010x} 07000000") == 2


def read_back(*options):
    if not shutil.which("babeltrace2"):
        pytest.skip("babeltrace2 is not installed")
    ptsight(*CTF, *options)
    return run("babeltrace2", "--clock-cycles", "--no-delta", "--color=never", "out")


def test_babeltrace_reads_every_field():
    write_every_type()
    done = read_back()
    assert done.stdout.splitlines() == [
        '[00000002000000001250] sched:sched_switch: { cpu_id = 1, pid = 0, tid = 0, procname = "" }'
        ', { prev_comm = "sixteen-letters!", next_pid = 0, mask = [ [0] = 0x1, [1] = 0x2 ], '
        'file = "/bin/sh", _cpus_length = 2, cpus = [ [0] = 3, [1] = 4 ] }',
        '[00000002000000001500] user: { cpu_id = -1, pid = 5, tid = 7, procname = "worker" }, '
        f"{{ a = -128, b = -2, c = -3, d = {-2**63}, e = 255, f = 65535, g = {2**32 - 1}, "
        f'h = {2**64 - 1}, i = 0xFF, j = 0xFFFFFFFFFFFFFFFF, k = 0.1, l = -1.5e+300, '
        'm = "two words", _n_length = 2, n = [ [0] = -1, [1] = 2 ], _o_length = 0, o = [ ], '
        "p = [ [0] = 0.5, [1] = 2 ] }",
        '[00000003000000000000] ptsight:lost: { cpu_id = -1, pid = -1, tid = -1, procname = "" }, '
        '{ count = 3, cause = "no room" }']
    assert "discarded 3 events" in done.stderr
    assert "[3.000000000]" in run("babeltrace2", "--clock-seconds", "out").stdout


def test_babeltrace_reads_many_packets_and_none():
    write_numbers(20000, streams=3)
    assert re.findall(r"\[0*(\d+)\] .* arg0 = (\d+)", read_back().stdout) == [
        (str(number),) * 2 for number in range(20000)]
    assert read_back("--tid", 99).stdout == ""


def test_babeltrace_reads_hostile_names_and_damaged_events():
    write_hostile_text()
    begin, full = read_back().stdout.splitlines()
    assert '] a"b\\c\\x1b[31m\\xe2\\x80\\xae\u00e9*/};\\xff_begin: ' in begin
    assert re.search(r'{ a_b_c__31m_+ = ".*x=1", struct = 1, struct_2 = 2, Bool_\d = 3, '
                     r"_x_length = 1, x = \[ \[0\] = 4 \], _x_length_\d+ = 5 }", full)
    assert "\033" not in begin + full + Path("out/metadata").read_text()

    EventTrace().add(event(999, 5, b"\xab"), event(999, 4)).write()
    assert "id = 0x3E7, size = 1, bytes = [ [0] = 0xAB ]" in read_back().stdout


def test_a_failed_export_leaves_the_last_one():
    def files():
        return {path: path.read_bytes() for path in Path("out").iterdir()}, sorted(os.listdir())

    write_numbers(5000)
    ptsight(*CTF, "--time", ",0.000001")
    before = files()
    done = ptsight(*CTF, status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 50000))
    assert "cannot write out: File too large" in done.stderr and files() == before
    assert "5,000 events" in ptsight(*CTF[:-1], "out/").stderr
    assert files()[0] != before[0] and files()[1] == before[1]


def test_an_export_replaces_nothing_but_an_export():
    write_numbers(1)
    Path("out").mkdir()
    for name in ["notes", "metadata", "events"]:
        Path("out", name).write_text("mine")
        assert f"holds {name}" in ptsight(*CTF, status=1).stderr
        assert Path("out", name).read_text() == "mine"
        Path("out", name).unlink()
    Path("notes").write_text("mine")
    assert "is a folder" in ptsight(*CTF[:-1], "notes", status=1).stderr
    assert "is an input" in ptsight(*CTF[:-1], "ptsight.data", status=1).stderr
    assert "No such file" in ptsight(*CTF[:-1], "absent/out", status=1).stderr
    assert "ctf" in ptsight("export", "--format", "xml", status=2).stderr
    assert "-o" in ptsight(*CTF[:3], status=2).stderr
