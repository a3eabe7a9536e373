"""export --format perfetto, read back by protoc and compared with report and events."""

import json
import resource
from collections import Counter
from pathlib import Path

import pytest

import foreign
from event_trace import NO_ROOM, EventTrace, event, lost, words
from flows import Run
from harness import TESTS, build, build_text, limited, ptsight, report, run
from timeline import Timeline

NAP_NS = 29_900_000  # a little less than the program's, for the conversion of the clock
EXPORT = ("export", "--format", "perfetto", "-o", "trace.pftrace")
TINY_CALLS = """#define KEEP __attribute__((noipa))
volatile long sink;
KEEP void tiny(void) { sink++; }
KEEP void slow(void) { for (int i = 0; i < 1000; i++) sink++; }
int main(void)
{
    for (long i = 0; i < 10000000; i++)
        i == 7000000 ? slow(), tiny() : tiny();
    return 0;
}"""


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    return build("timed.c", "-O2", "-static", out=tmp_path_factory.mktemp("timeline") / "timed")


def export(*options, **how):
    said = ptsight(*EXPORT, *options, **how).stderr
    timeline = Timeline("trace.pftrace")
    timeline.said = said
    return timeline


def instructions(each):
    return each.arguments.get("instructions", each.duration)


def assert_totals(timeline, found):
    """Every call and every instruction is in some slice, whatever is left out."""
    frames = timeline.of("call", "frame", "omitted")
    omitted = sum(each.arguments["calls"] for each in timeline.of("omitted"))
    totals = found["totals"]
    assert not any(track.open for track in timeline.tracks.values())
    assert len(timeline.of("call")) + omitted == totals["calls"]
    assert sum(instructions(each) for each in frames if not each.callers) == totals["instructions"]
    about = timeline.about.arguments
    assert (about["calls"], about["instructions"], about["gaps"], about["omitted_calls"]) == (
        totals["calls"], totals["instructions"], totals["gaps"], omitted)


def assert_every_call(timeline, found):
    assert_totals(timeline, found)
    calls, totals = Counter(), Counter()
    for row in found["symbols"]:
        calls[row["name"], row["module"]] += row["calls"]
        totals[row["name"]] += row["total_instructions"]
    assert Counter((each.name, each.arguments["module"]) for each in timeline.of("call")) == +calls
    for each in timeline.of("call", "frame"):
        totals[each.name] -= instructions(each) * (each.name not in each.callers)
    assert not any(totals.values())


@pytest.mark.parametrize("options", [[], ["--no-hints"], ["--timing"]])
def test_every_call_is_a_slice_whatever_the_stack_does(timed, options):
    ptsight("record", *options, "--", timed, "unusual")
    found, timeline = report(), export()
    assert_every_call(timeline, found)
    assert {(each.track.pid, each.track.tid, each.track.name) for each in timeline.of("call")} == {
        (thread["pid"], thread["tid"], thread["name"]) for thread in found["threads"]}
    assert timeline.named("handler")[0].callers[-1] == "[signal]"
    assert {each.callers[-1] for each in timeline.named("after_spin")} == {"spin"}
    assert "unfinished" not in timeline.named("thrower")[0].arguments
    assert timeline.named("exit")[0].arguments["unfinished"]
    if "--no-hints" not in options:
        assert [(each.category, "unfinished" in each.arguments)
                for each in timeline.named("yielder")] == [("call", True), ("frame", False)]
    if "--timing" not in options:
        assert "axis is instructions" in timeline.said and "not time" in timeline.about.name
        assert "time_source" not in timeline.about.arguments
        return
    assert "time (instrumented)" in timeline.said and "time (instrumented)" in timeline.about.name
    times, counts = Counter(), Counter()
    for each in timeline.of("call"):
        times[each.name] += each.duration * ("unfinished" not in each.arguments)
        counts[each.name] += "unfinished" not in each.arguments
    for row in report("--timing")["symbols"]:
        # A slice has the recorder's cost, which the report leaves out.
        assert bool(counts[row["name"]]) == bool(row["timed_calls"])
        assert times[row["name"]] >= (row["call_sum_ns"] or 0)


@pytest.mark.large
def test_ten_million_tiny_calls_do_not_hide_a_slow_one():
    ptsight("record", build_text(TINY_CALLS, "-static"))
    timeline = export(preexec_fn=limited(resource.RLIMIT_DATA, 256 << 20))
    assert_totals(timeline, report())
    assert Path("trace.pftrace").stat().st_size < 200_000
    assert [(each.name, each.arguments.get("calls"), each.arguments.get("longest"))
            for each in timeline.slices if each.callers[-1:] == ["main"]] == [
        ("[short calls]", 7_000_000, "tiny"), ("slow", None, None),
        ("[short calls]", 3_000_000, "tiny")]
    assert "are summed up as [short calls]" in timeline.said


def test_short_calls_are_summed_up(timed):
    ptsight("record", "--timing", "--", timed, "threads")
    found = report()
    for options in (["--min-duration", "29.9ms"], ["--max-slices", 300]):
        timeline = export(*options)
        assert_totals(timeline, found)
        least = timeline.about.arguments["min_duration"]
        assert min(each.duration for each in timeline.of("call")) >= least
        assert len(timeline.of("call", "frame", "omitted")) <= 300
        assert [each.callers[-2:] for each in timeline.named("nap")] == [["serve", "request"]] * 2
        assert options[0] == "--max-slices" or least == NAP_NS

    nap = timeline.named("nap")[0]
    assert_totals(export("--tid", nap.track.tid, "--min-duration", "1 ms"),
                  report("--tid", nap.track.tid))
    assert "give --min-duration a unit" in ptsight(*EXPORT, "--min-duration", 9, status=1).stderr


def test_the_limit_is_kept_with_the_least_duration_that_does(timed):
    def rows(timeline):
        slices = [each for each in timeline.slices if each.category in ("call", "frame", "omitted")]
        return [(each.name, each.start, each.duration, each.arguments)
                for each in sorted(slices, key=lambda each: each.track.tid)]

    ptsight("record", timed, "unusual")
    for least in (20, 500):
        direct = export("--min-duration", least)
        count = len(rows(direct))
        folded = export("--max-slices", count)
        assert folded.about.arguments["min_duration"] == least
        assert rows(folded) == rows(direct)
        assert export("--max-slices", count - 1).about.arguments["min_duration"] > least


def test_a_window_within_a_slow_call(timed):
    ptsight("record", "--timing", "--", timed, "serve")
    nap, = export("--min-duration", "1ms").named("nap")

    def window(start, end):
        options = ["--time", ",".join(f"{ns // 10**9}.{ns % 10**9:09}" for ns in (start, end))]
        timeline = export(*options)
        assert_every_call(timeline, report(*options))
        assert all(start <= each.start <= each.start + each.duration <= end
                   for each in timeline.slices)
        return [(each.category, each.start, each.duration) for each in timeline.named("nap")]

    middle = nap.start + NAP_NS // 2
    assert window(nap.start - 20_000, middle) == [("call", nap.start, middle - nap.start)]
    assert window(middle, middle + 1000) == [("frame", middle, 1000)]
    assert window(middle, nap.start + nap.duration + 20_000) == [
        ("frame", middle, nap.start + nap.duration - middle)]


def test_deep_calls_and_odd_names():
    program = build_text("""volatile long sink;
        __attribute__((noipa)) void deep(int n) { if (n) deep(n - 1); sink++; }
        int main(void) { deep(5000); deep(0); return 0; }""", "-static")
    run("objcopy", "--redefine-sym", 'deep=de"ep\033[2J\n\udcff', program)
    ptsight("record", program)
    timeline = export()
    assert_totals(timeline, report())
    rest, = timeline.named("[deeper calls]")
    assert len(rest.callers) == 500 and "more than 500 frames deep" in timeline.said
    assert rest.arguments["calls"] + len(timeline.named('de"ep\\x1b[2J\\x0a\\xff')) == 5002


@pytest.mark.parametrize("config", [foreign.CYC | foreign.MTC, foreign.MTC, 0])
def test_cycles_and_gaps_of_hardware(config):
    flow = Run(1, config)
    flow.out.insert(len(flow.out) // 2, b"\x02\xf3")  # an overflow
    flow.write()
    found, timeline = report(), export()
    assert_every_call(timeline, found)
    gaps = timeline.of("gap")
    assert Counter(gap.arguments["cause"] for gap in gaps) == +Counter(found["gaps"]) != {}
    assert not any(gap.callers for gap in gaps) and "partial: gaps" in timeline.about.name
    assert ("time (hardware)" in timeline.about.name) == bool(config)
    counters = [track for track in timeline.tracks.values() if track.is_counter]
    assert [(track.name, track.parent.tid) for track in counters] == (
        [("IPC", 7)] if config & foreign.CYC else [])
    if counters:
        rates = [rate for _, rate in counters[0].values]
        mean = found["totals"]["instructions"] / found["totals"]["cycles"]
        assert len(rates) > 10 and sum(rates) / len(rates) == pytest.approx(mean, rel=0.15)
        assert sum(each.arguments["cycles"] for each in timeline.named("f0") if not each.callers
                   ) == found.symbol("f0")["total_cycles"]


@pytest.mark.parametrize("options", [[], ["--timing"], ["--backend", "events"]])
def test_tracepoints_are_where_they_happened(options):
    ptsight("record", *options, "--", build("traced.c", f"-I{TESTS.parent}/include", "-static"))
    has_flow = "events" not in options
    with open("ptsight.data") as file:
        timeline = export("-i", "-", stdin=file)
    lines = ptsight("events", "--json", *["--stack"] * has_flow).stdout.splitlines()
    place = "time" if options else "instructions"
    assert [(each.name, each.start) for each in timeline.of("tracepoint")] == [
        (each["name"], each[place]) for each in map(json.loads, lines)
        if each["name"] in ("none", "four", "opened", "numbers", "large")]
    assert timeline.named("opened")[0].arguments == {
        "small": -2, "path": '/tmp/a "b"\\x1b', "samples": [-1, 2, 3], "ratio": 0.5,
        "address": "0x1000", "last": 4000000000}
    assert [each.arguments for each in timeline.of("gap")] == [{"count": 1, "cause": "too large"}]
    spans, calls = timeline.of("span"), timeline.named("open_file")
    assert [(span.name, span.arguments) for span in spans] == [("request", {"arg0": 7})] * 2
    assert len(calls) == 2 * has_flow
    for span, call in zip(spans, calls):
        assert span.track.parent is call.track
        assert call.start <= span.start < span.start + span.duration <= call.start + call.duration
    assert [each.name for each in export("-e", "four").of("tracepoint", "span")] == ["four"]


def test_spans_that_do_not_pair():
    trace = EventTrace()
    begin, end = trace.define("begin", "job", ":i64"), trace.define("end", "job")
    trace.add(event(end, 1), event(begin, 2, words(1)), event(begin, 3, words(2)), event(end, 4),
              lost(5, NO_ROOM, 3), event(end, 6), event(begin, 7, words(2), tid=8)).write()

    def shown(*options):
        return [(each.start, each.duration, "across_losses" in each.arguments)
                for each in export(*options).named("job")]
    assert shown() == [(1, 0, False), (2, 4, True), (3, 1, False), (7, None, False)]
    assert shown("--where", "arg0 == 2") == [(3, 1, False), (7, None, False)]


def test_a_failure_leaves_the_earlier_file(timed):
    ptsight("record", timed, "serve")
    Path("trace.pftrace").write_text("earlier")
    samples = foreign.File(config=0, sample_type=foreign.BRANCH_STACK).start(7, timed).write()
    for options, status, message in [
            (["--min-duration", "1us"], 1, "its axis is instructions"),
            *((["--min-duration", text], 2, "such as 10us")
              for text in ("", "-1", "1.5", "nan", "1e30s", "5 minutes")),
            (["--tid", 1], 1, "no thread 1"),
            (["-e", "job"], 1, "has no event 'job'"),
            (["-i", samples], 1, "needs a full trace"),
            (["-o", "ptsight.data"], 1, "is an input"),
            (["-o", timed], 1, str(timed)),
            (["--format", "html", "--max-slices", 9], 2, "for --format perfetto")]:
        assert message in ptsight(*EXPORT, *options, status=status).stderr
    assert "File too large" in ptsight(
        *EXPORT, status=1, preexec_fn=limited(resource.RLIMIT_FSIZE, 10000)).stderr
    assert [path.read_text() for path in Path().glob("trace.*")] == ["earlier"]
