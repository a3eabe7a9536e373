"""Traces of tracepoint events, written from docs/format.md without ptsight's help."""

import struct
from pathlib import Path

from perfdata import EVENT_UPDATE

DEFINITION, LOST, NAME = 1, 2, 3
TOO_LARGE, TOO_DEEP, NO_ROOM = range(3)
NO_CPU, NO_THREAD = 0xffff, 0xffffffff
HEAD_BYTES, ATTR_BYTES = 104, 128


def padded(data):
    return data + bytes(-len(data) % 8)


def id_of(text):
    number = 0x811c9dc5
    for byte in text:
        number = (number ^ byte) * 0x1000193 & 0xffffffff
    return number + 256 * (number < 256)


def event(number, time, payload=b"", tid=7, cpu=NO_CPU, pid=None):
    return padded(struct.pack("<IHHIIQ", number, len(payload), cpu, tid if pid is None else pid,
                              tid, time) + payload)


def words(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def lost(time, cause, count, **place):
    return event(LOST, time, words(cause, count), **place)


def own_record(subtype, first, second, data):
    body = padded(struct.pack("<QQIIQQQQ", 0x7074736900000000 + subtype, 0, 0, 0, 0, first, second,
                              len(data)) + data + b"\0")
    return struct.pack("<IHH", EVENT_UPDATE, 0, 8 + len(body)) + body


class EventTrace:
    def __init__(self, backend="events", ticks_per_ns=1):
        self.records = [own_record(1, 1, 0, backend.encode())]
        self.definitions = []
        self.ticks_per_ns = ticks_per_ns

    def define(self, kind, name, fields="", place="a.c:1"):
        text = "\t".join([kind, name, place, fields]).encode(errors="surrogateescape")
        self.definitions.append(text)
        return id_of(text)

    def add(self, *events, stream=0):
        self.records.append(own_record(8, stream, self.ticks_per_ns, b"".join(events)))
        return self

    def write(self, path="ptsight.data", end=0):
        """The definitions come last, as they may."""
        definitions = [own_record(8, 99, 1, event(DEFINITION, 0, text))
                       for text in self.definitions]
        ending = [] if end is None else [own_record(7, end, 0, b"")]
        data = b"".join(self.records + definitions + ending)
        attr = struct.pack("<II", 1, ATTR_BYTES).ljust(ATTR_BYTES + 16, b"\0")
        head = struct.pack("<8s6Q", b"PERFILE2", HEAD_BYTES, len(attr), HEAD_BYTES, len(attr),
                           HEAD_BYTES + len(attr), len(data))
        Path(path).write_bytes(head.ljust(HEAD_BYTES, b"\0") + attr + data)
