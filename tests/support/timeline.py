"""Reading a Perfetto trace with protoc, and holding it to the rules of its trace processor."""

import ast
import shutil
import struct
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from harness import run

BEGIN, END, INSTANT, COUNTER = range(1, 5)
CATEGORIES, NAMES, ARGUMENT_NAMES, ARGUMENT_TEXTS = 1, 2, 3, 29
MAX_DEPTH = 512


def encode(message):
    """Without a schema, protoc takes a text that happens to parse for a message."""
    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    out = b""
    for key, value in message.pairs:
        if isinstance(value, int):
            out += varint(key << 3) + varint(value)
        elif isinstance(value, Fixed):
            out += varint(key << 3 | (1 if len(value) == 8 else 5)) + value
        else:
            body = encode(value) if isinstance(value, Message) else value
            out += varint(key << 3 | 2) + varint(len(body)) + body
    return out


class Fixed(bytes):
    pass


class Message(dict):
    """The last value of each field, and all of them in order."""

    def __init__(self):
        self.pairs = []

    def add(self, key, value):
        self[key] = value
        self.pairs.append((key, value))
        return value

    def all(self, wanted):
        return [value for key, value in self.pairs if key == wanted]

    def text(self, key):
        value = self.get(key, b"")
        return (encode(value) if isinstance(value, Message) else value).decode()


def decode(path):
    protoc = shutil.which("protoc") or pytest.skip("protoc is not installed")
    with open(path, "rb") as file:
        lines = run(protoc, "--decode_raw", stdin=file).stdout.splitlines()
    nest = [Message()]
    for line in lines:
        key, _, value = line.lstrip().partition(" ")
        if key == "}":
            nest.pop()
        elif value == "{":
            nest.append(nest[-1].add(int(key), Message()))
        else:
            nest[-1].add(int(key[:-1]), ast.literal_eval(f"b{value}") if value[0] == '"'
                         else Fixed(bytes.fromhex(value[2:])[::-1]) if value[:2] == "0x"
                         else int(value))
    return nest[0].all(1)


@dataclass
class Slice:
    category: str
    name: str
    start: int
    arguments: dict
    track: "Track"
    callers: list
    duration: int = None


@dataclass
class Track:
    name: str
    parent: "Track"
    pid: int
    tid: int
    is_counter: bool
    now: int = 0
    open: list = field(default_factory=list, repr=False)
    values: list = field(default_factory=list, repr=False)


class Timeline:
    def __init__(self, path):
        self.tracks, self.slices, self.strings = {}, [], defaultdict(dict)
        first, *packets = decode(path)
        assert first[13] & 1, "the sequence must start with its state cleared"
        for packet in packets:
            assert packet[10] == first[10] and packet[13] == 2
            for table, entry in packet.get(12, Message()).pairs:
                assert entry[1] and entry[1] not in self.strings[table]
                self.strings[table][entry[1]] = entry.text(2)
            if 60 in packet:
                self.add_track(packet[60])
            if 11 in packet:
                self.add_event(packet[8], packet[11])
        self.about, = self.of("about")

    def add_track(self, track):
        assert track[1] and track[1] not in self.tracks
        task = track.get(3) or track.get(4) or Message()
        self.tracks[track[1]] = Track(
            track.text(2) or task.text(5) or task.text(6),
            self.tracks[track[5]] if 5 in track else None, task.get(1), task.get(2), 8 in track)

    def value(self, argument):
        if 12 in argument:
            return [self.value(item) for item in argument.all(12)]
        (key, value), = (pair for pair in argument.pairs if pair[0] != 1)
        return {2: bool, 3: int, 4: lambda n: n - (n >> 63 << 64), 6: lambda _: argument.text(6),
                5: lambda data: struct.unpack("<d", data)[0], 7: hex,
                17: lambda n: self.strings[ARGUMENT_TEXTS][n]}[key](value)

    def add_event(self, time, event):
        track, kind = self.tracks[event[11]], event[9]
        assert time >= track.now, "sorting would change how slices nest"
        assert track.is_counter == (kind == COUNTER)
        track.now = time
        arguments = {self.strings[ARGUMENT_NAMES][each[1]]: self.value(each)
                     for each in event.all(4)}
        if kind == COUNTER:
            track.values.append((time, struct.unpack("<d", event[44])[0]))
        elif kind == END:
            closed = track.open.pop()
            closed.duration = time - closed.start
            closed.arguments.update(arguments)
        else:
            assert len(track.open) < MAX_DEPTH
            self.slices.append(Slice(
                self.strings[CATEGORIES][event[3]], self.strings[NAMES][event[10]], time, arguments,
                track, [each.name for each in track.open], 0 if kind == INSTANT else None))
            track.open += self.slices[-1:] * (kind == BEGIN)

    def of(self, *categories):
        return [each for each in self.slices if each.category in categories]

    def named(self, name):
        return [each for each in self.slices if each.name == name]
