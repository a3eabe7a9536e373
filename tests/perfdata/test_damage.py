"""Files that are no trace, or a cut or damaged one, and traces of earlier releases."""

import random
import struct
from pathlib import Path

import pytest

import perfdata
from harness import TESTS, build, ptsight, report


@pytest.fixture
def whole():
    ptsight("record", build(TESTS / "cases/signals.c"))
    return Path("ptsight.data").read_bytes()


@pytest.mark.quick
@pytest.mark.parametrize("content", [b"", b"some text\n" * 100, b"\x7fELF" + b"\x02\x82" * 30])
def test_a_file_that_is_no_trace(content):
    Path("file").write_bytes(content)
    for options in ([], ["--elf", "/bin/sh"]):
        for command in ("report", "top"):
            done = ptsight(command, "-i", "file", *options, status=1)
            assert "file is not a trace" in done.stderr and "ptsight record" in done.stderr


def test_a_missing_trace():
    assert "ptsight record" in ptsight("report", status=1).stderr
    assert "directory" in ptsight("report", "-i", ".", status=1).stderr


@pytest.mark.quick
def test_a_cut_trace_gives_what_is_there(whole):
    instructions = [0]
    for size in [len(whole) * share // 7 + 3 for share in range(1, 7)]:
        Path("cut").write_bytes(whole[:size])
        found = report("-i", "cut")
        assert found.gaps == 1
        instructions.append(found["totals"]["instructions"])
    instructions.append(report()["totals"]["instructions"])
    assert instructions == sorted(set(instructions))

    for size in (9, 103, 200, 260, 420):
        Path("cut").write_bytes(whole[:size])
        assert "cut" in ptsight("report", "-i", "cut", status=1).stderr


def test_a_cut_raw_trace_is_a_gap(whole):
    images = perfdata.ptsight_arguments(perfdata.extract("ptsight.data", "raw.pt"))
    raw = Path("raw.pt").read_bytes()
    for part in (raw[: len(raw) // 2], raw[len(raw) // 2:]):
        Path("cut").write_bytes(part)
        found = report("-i", "cut", *images)
        assert found.gaps == 1 and 1000000 < found.calls("work") < 2000000


@pytest.mark.parametrize("place", ["packets", "header"])
def test_decoding_goes_on_after_damage(whole, place):
    chunks = [record for record in perfdata.records(whole) if record.packets]
    chunk = max(chunks[1:-1], key=lambda record: len(record.packets))
    at = chunk.offset + (len(chunk.packets) // 2 if place == "packets" else 0)
    Path("damaged").write_bytes(whole[:at] + b"\xa5" * 40 + whole[at + 40:])
    found = report("-i", "damaged")
    assert 1 <= found.gaps <= 2 and 1500000 < found.calls("work") < 3000000


def test_no_damage_crashes_the_reader():
    ptsight("record", build(TESTS / "cases/changing_code.c"))
    whole = Path("ptsight.data").read_bytes()
    starts = [0, 40, *(record.offset for record in perfdata.records(whole))]
    chance = random.Random(1)
    for _ in range(120):
        damaged = bytearray(whole)
        for _ in range(chance.randrange(1, 6)):
            at = chance.choice(
                [chance.choice(starts) + chance.randrange(72), chance.randrange(len(whole))]
            )
            damaged[at:at + 1] = bytes([chance.choice([0, 0x80, 0xFF, chance.randrange(256)])])
        Path("damaged").write_bytes(damaged)
        done = ptsight("report", "-i", "damaged", "--tree", "--force", status=None, timeout=30)
        assert done.returncode == 0 or (
            done.returncode == 1 and done.stderr.startswith("ptsight: ")
        )


@pytest.mark.quick
def test_a_newer_format_asks_for_an_upgrade(whole):
    header = next(
        r for r in perfdata.records(whole) if perfdata.own_subtype(r) == perfdata.OWN_HEADER
    )
    newer = bytearray(whole)
    struct.pack_into("<Q", newer, header.offset + 40, 99)
    Path("newer").write_bytes(newer)
    message = ptsight("report", "-i", "newer", status=1).stderr
    assert "version 99" in message and "upgrade" in message


@pytest.mark.quick
def test_a_trace_of_format_1_still_opens():
    """The stored trace is of stored/sample.S, all of whose code is in the trace itself."""
    found = report("-i", TESTS / "stored/format-1.data")
    assert (found.gaps, found["totals"]["threads"]) == (0, 2)
    assert [thread["instructions"] for thread in found["threads"]] == [28, 407]
    assert found.symbol("[signal]")["total_instructions"] == 4
