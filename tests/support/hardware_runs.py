"""Programs for the hardware back ends to record, and reading what they wrote."""

import json
import resource
import shutil
import struct
from functools import cache
from pathlib import Path

import pytest

import perfdata
from harness import REAL_PTSIGHT, build, find_perf, in_shards, limited, ptsight, report, run
from replay import PSB, Replay, split

LOST, SAMPLE_RECORD, AUX, SWITCH, SWITCH_CPU_WIDE = 2, 9, 11, 14, 15
OWN_END = perfdata.OWN_HEADER + 6
END_WHOLE, END_CHILDREN_LEFT, END_AS_ASKED = 0, 4, 5
TASK = (77, 77)
LOW_LOCK_LIMIT = limited(resource.RLIMIT_MEMLOCK, 64 << 10)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardware")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def crew(shelf):
    program = build("crew.c", "-Wl,-z,now", out=shelf / "crew")
    ptsight("record", "--no-hints", "-o", shelf / "crew.data", "--", program)
    replay = Replay(shelf / "crew.data")
    assert len(replay.turns) >= 9
    return replay


@pytest.fixture(scope="module")
def puppet(shelf):
    return build("puppet.c", "-ldl", out=shelf / "puppet")


def records(*kinds):
    return [record for record in perfdata.records(Path("ptsight.data").read_bytes())
            if record.type in kinds]


def chunks(cpu):
    """The offset and the bytes of each piece of a CPU's packets."""
    return [(struct.unpack_from("<Q", record.body, 16)[0], bytes(record.packets))
            for record in records(perfdata.AUXTRACE)
            if struct.unpack_from("<I", record.body, 40)[0] == cpu]


def packets_of(cpu):
    return [packet for _, data in chunks(cpu) for packet in split(data)]


def cuts():
    return [struct.unpack_from("<Q", record.body, 8)[0] for record in records(AUX)]


def mappings():
    return [(struct.unpack_from("<i", record.body, 8)[0],
             bytes(record.body[72:]).split(b"\0")[0].decode(),
             *struct.unpack_from("<QQQ", record.body, 16)) for record in records(perfdata.MMAP2)]


def end_reason():
    last, = (record for record in records(perfdata.EVENT_UPDATE)
             if perfdata.own_subtype(record) == OWN_END)
    return struct.unpack_from("<Q", last.body, 40)[0]


def omitted(kind):
    """How often `report` counts that omission, and its reason."""
    return [(each["count"], each["reason"]) for each in report()["partial"] if each["kind"] == kind]


def perf(*arguments, path="ptsight.data"):
    done = run(find_perf(), arguments[0], "-i", path, *arguments[1:])
    assert "error" not in done.stdout + done.stderr and "out of order" not in done.stderr
    return done.stdout


@cache
def flows_by_perf(path):
    flows = {}
    for line in perf("script", "--itrace=i1ie", "-F", "tid,ip", path=path).splitlines():
        tid, address = line.split()
        flows.setdefault(tid, []).append(address)
    return flows


def assert_same_as(crew):
    found = report()
    assert found.gaps == 0 and found.counts() == report("-i", crew.path).counts()
    assert found["backend"] == "pt"
    merged = in_shards(2, "--json", "--tree", size=20000)
    assert merged.stdout == ptsight("report", "--json", "--tree").stdout
    assert flows_by_perf(Path("ptsight.data").resolve()) == flows_by_perf(crew.path)


@cache
def diagnosis():
    return json.loads(run(REAL_PTSIGHT, "doctor", "--json").stdout)


def filler(size):
    """Packets that all differ, so that each shows where it came from."""
    data = b"".join(PSB + b"\x02\x23" if n % 200 == 0 else b"\x6d" + n.to_bytes(6, "little")
                    for n in range(size // 6))
    return data[:size]
