"""record -z: every command reads a compressed trace as it reads a plain one."""

import struct
import subprocess
from pathlib import Path

import pytest

import perfdata
from harness import PTSIGHT, TESTS, build, find_perf, in_shards, ptsight, report, run

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def recorded(scratch_folder):
    ptsight("record", "-z", "--", build("busy_threads.c"), 3, 300000)


def frames():
    return [record for record in perfdata.records(Path("ptsight.data").read_bytes())
            if record.type == perfdata.AUXTRACE]


def test_the_counts_are_whole_and_the_file_is_small():
    found = report()
    assert (found.calls("even") + found.calls("odd"), found.gaps) == (900000, 0)
    packet_bytes = sum(struct.unpack_from("<I", record.body, 44)[0] for record in frames())
    assert packet_bytes > 10 * Path("ptsight.data").stat().st_size


def test_zstd_itself_opens_a_frame():
    record = max(frames(), key=lambda record: len(record.packets))
    # The padding after the frame is no frame, of which it complains.
    packets = subprocess.run(["zstd", "-dcq"], input=bytes(record.packets),
                             capture_output=True).stdout
    assert len(packets) == struct.unpack_from("<I", record.body, 44)[0]


def test_threads_shards_pipes_and_packs_give_the_same_report():
    view = "--json", "--tree"
    expected = ptsight("report", *view, "-j", 1).stdout
    assert ptsight("report", *view, "-j", 3, "--range-size", "8K").stdout == expected
    assert in_shards(3, *view, size=50000).stdout == expected
    assert run("sh", "-c", 'cat ptsight.data | "$@"', "-", PTSIGHT, "report", "-i", "-",
               *view).stdout == expected
    ptsight("pack", "-o", "run.pack")
    assert report("-i", "run.pack").counts() == report().counts()


def test_the_commands_that_follow_the_flow_read_it():
    ptsight("record", "-z", "--", build("shapes.c"))
    lines = ptsight("script", "--call-trace").stdout.splitlines()
    assert sum(line.split()[-1] == "leaf" for line in lines) == report().calls("leaf") == 5000
    assert "PSB" in ptsight("dump").stdout.upper()
    ptsight("export", "--format", "perfetto", "-o", "timeline")
    assert b"leaf" in Path("timeline").read_bytes()


def test_a_damaged_frame_is_a_gap_and_the_rest_is_read():
    data, record = bytearray(Path("ptsight.data").read_bytes()), frames()[len(frames()) // 2]
    whole = report()["totals"]["instructions"]
    data[record.offset + len(record.body) + len(record.packets) // 2] ^= 0x10
    Path("ptsight.data").write_bytes(data)
    found = report()
    assert found.gaps > 0 and 0 < found["totals"]["instructions"] < whole
    assert report("-j", 1) == found


def test_perf_refuses_it_rather_than_misreads_it():
    assert run(find_perf(), "script", "-i", "ptsight.data", "--itrace=b", status=None).returncode


def test_top_compresses_only_what_it_saves():
    assert "--save" in ptsight("top", "-z", "true", status=2).stderr
    ptsight("top", "-z", "--save", "saved", "-o", "lines", "./busy_threads", 3, 300000)
    assert report("-i", "saved").calls("odd") == report().calls("odd")
    assert Path("saved").stat().st_size < 2 * Path("ptsight.data").stat().st_size


def test_a_plain_trace_that_nears_its_limit_names_the_option():
    command = "--max-size", "2M", "--", "./busy_threads", 3, 300000
    assert "-z" in ptsight("record", *command).stderr.split()
    assert "--max-size" not in ptsight("record", "-z", *command).stderr


def test_a_trace_of_format_2_still_opens():
    """It is of stored/sample.S, as that of format 1 is."""
    found, plain = (report("-i", TESTS / f"stored/format-{number}.data") for number in (2, 1))
    assert found.gaps == 0
    assert found["totals"]["instructions"] == plain["totals"]["instructions"]
    assert found["totals"]["calls"] == plain["totals"]["calls"]
