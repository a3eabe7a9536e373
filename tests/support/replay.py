"""Turns a software recording into what CPUs would write if its threads took turns on them."""

import itertools
import struct
from pathlib import Path

import machine
import perfdata

COMM, EXIT, FORK = 3, 4, 7
TRAILER_BYTES = 24
PSB, PSBEND, MODE_64, PGD = b"\x02\x82" * 8, b"\x02\x23", b"\x99\x01", b"\x01"
TSC, FUP, PGE = 0x19, 0x1d, 0x11
IP_BYTES = [0, 2, 4, 6, 6, None, 8]
EXTENDED_BYTES = {0x03: 4, 0x23: 2, 0x43: 8, 0x73: 7, 0x82: 16, 0xa3: 8, 0xc8: 7, 0xf3: 2}


def packet_size(data, at):
    first = data[at]
    if first == 2:
        return EXTENDED_BYTES[data[at + 1]]
    if first in (TSC, 0x59, 0x99):
        return 8 if first == TSC else 2
    if first & 3 == 3:
        size = 1 + (first >> 2 & 1)
        while size > 1 and data[at + size - 1] & 1:
            size += 1
        return size
    return 1 + IP_BYTES[first >> 5] if first & 1 else 1


def split(data):
    """The packets but for PADs. The data must end between two."""
    at = 0
    while at < len(data):
        size = packet_size(data, at)
        assert at + size <= len(data)
        if data[at]:
            yield bytes(data[at:at + size])
        at += size


def cut_into_turns(data):
    """At each PSB the thread is preempted, and starts anew, as it may on another CPU."""
    turns = []
    packets = split(data)
    for packet in packets:
        if packet != PSB:
            turns[-1].append(packet)
            continue
        status = list(itertools.takewhile(lambda found: found != PSBEND, packets))
        fup = [found for found in status if found[0] & 31 == FUP]
        if fup:
            turns[-1] += [fup[0], PGD]
        turns.append([PSB, bytes([TSC]), MODE_64, PSBEND])
        if fup:
            turns[-1] += [bytes([TSC]), MODE_64, bytes([fup[0][0] & 0xe0 | PGE]) + fup[0][1:]]
    return turns


class Replay:
    def __init__(self, path):
        self.path = path
        self.sideband, self.exits, self.pid = [], [], None
        streams = {}
        for record in perfdata.records(Path(path).read_bytes()):
            if record.type == perfdata.AUXTRACE:
                tid, = struct.unpack_from("<I", record.body, 36)
                streams[tid] = streams.get(tid, b"") + record.packets
            elif record.type in (COMM, EXIT, FORK, perfdata.MMAP2):
                task = struct.unpack_from("<II", record.body, len(record.body) - TRAILER_BYTES)
                misc, = struct.unpack_from("<H", record.body, 4)
                body = bytearray(record.body[8:-TRAILER_BYTES])
                if record.type == perfdata.MMAP2:  # the recorder must find the build ID itself
                    misc, body[32:56] = 2, bytes(24)
                (self.exits if record.type == EXIT else self.sideband).append(
                    (task, record.type, misc, bytes(body)))
                self.pid = task[0]
        each = [[((self.pid, tid), turn) for turn in cut_into_turns(data)]
                for tid, data in streams.items()]
        self.turns = [turn for row in itertools.zip_longest(*each) for turn in row if turn]

    def begin(self, cpus):
        script = machine.Script()
        for cpu, record in zip(itertools.cycle(reversed(cpus)), self.sideband):
            script.record(cpu, *record)
        return script

    def end(self, script, cpus):
        for record in self.exits:
            script.record(cpus[0], *record)
        return script

    @staticmethod
    def take_turn(script, cpu, turn, piece=None, leave=machine.LEAVE):
        """Returns the packets, with the times at which they are played."""
        task, packets = turn
        script.add(machine.ENTER, cpu, task)
        stamp = bytes([TSC]) + (script.tsc + 5).to_bytes(7, "little")
        data = b"".join(stamp if packet[0] == TSC else packet for packet in packets)
        script.tsc += 50000
        script.packets(cpu, data, piece)
        script.add(leave, cpu, task)
        return data

    def script(self, cpus, piece=3001):
        """Every thread moves to another CPU for each turn."""
        script = self.begin(cpus)
        counts = {}
        for turn in self.turns:
            counts[turn[0]] = counts.get(turn[0], turn[0][1]) + 1
            self.take_turn(script, cpus[counts[turn[0]] % len(cpus)], turn, piece)
        return self.end(script, cpus)
