"""perf.data files as perf itself writes them."""

import ctypes
import struct
from pathlib import Path

from harness import run

TID_TIME_CPU_ID = 0x10087  # with the IP
BRANCH_STACK, CALLCHAIN, AUX = 1 << 11, 1 << 5, 1 << 20
CYC, MTC, TSC, PT = 0x2, 0x200, 0x400, 0x2001
KERNEL = 0xFFFFFFFF


def padded(text, unit=8):
    data = (text.encode() if isinstance(text, str) else text) + b"\0"
    return data + b"\0" * (-len(data) % unit)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def build_id(path):
    return bytes.fromhex(run("readelf", "-n", path).stdout.split("Build ID:")[1].split()[0])


def code_segment(path):
    """Return the address, size and offset of the pages that hold a file's code."""
    words = next(line.split() for line in run("readelf", "-lW", path).stdout.splitlines()
                 if "LOAD" in line and " E " in line)
    offset, address, size = (int(words[at], 16) for at in (1, 2, 4))
    return address & ~0xFFF, (size + (offset & 0xFFF) + 0xFFF) & ~0xFFF, offset & ~0xFFF


class File:
    """By default PT for each thread, with a TSC that counts nanoseconds."""

    def __init__(self, config=PT | TSC, per_cpu=False, snapshots=False, kernel=False,
                 sample_type=0, crystal=(0, 0), nonturbo=10, address_filter=""):
        self.records, self.features, self.offsets = [], {}, {}
        self.sample_type = TID_TIME_CPU_ID | sample_type
        flags = 1 << 18 | 1 << 6 | (0 if kernel else 1 << 5) | (1 << 26 if per_cpu else 0)
        self.attr = struct.pack("<IIQQQQQ24xQ48x", 8 if config else 0, 128, config, 1,
                                self.sample_type, 0, flags, 8 if sample_type & BRANCH_STACK else 0)
        if config:
            self.features[18] = bytes(8)  # an empty index of the packets
            words = [8, 0, 1, 0, 1, TSC, 0x800, 2 * per_cpu, snapshots, per_cpu, MTC, 0x3C000,
                     *crystal, CYC, nonturbo, len(address_filter)]
            self.add(70, struct.pack("<18Q", 1, *words)
                     + (padded(address_filter) if address_filter else b""))

    def add(self, kind, body, misc=0):
        self.records.append(record(kind, body, misc))

    def sideband(self, kind, body, tid, time, misc=0, cpu=0, pid=None):
        self.add(kind, body + struct.pack("<IIQQQ", pid or tid, tid, time, cpu, 1), misc)

    def name(self, tid, name, time=1, by_exec=True):
        self.sideband(3, struct.pack("<II", tid, tid) + padded(name), tid, time, by_exec << 13)

    def fork(self, pid, tid, parent, time):
        self.sideband(7, struct.pack("<IIIIQ", pid, parent, tid, parent, time), tid, time, pid=pid)

    def map(self, pid, path, time=2, where=None):
        body = struct.pack("<IIQQQ24xII", pid, pid, *(where or code_segment(path)), 5, 2)
        self.sideband(10, body + padded(str(path)), pid, time, 1 if pid == KERNEL else 2)

    def start(self, pid, path):
        self.name(pid, Path(path).name)
        self.map(pid, path)
        return self

    def switch(self, cpu, tid, time, ends=False, pid=None):
        self.sideband(14, b"", tid, time, ends << 13, cpu, pid)

    def truncate(self, tid, cpu=0):
        self.sideband(11, struct.pack("<QQQ", 0, self.offsets[0], 1), tid, 3, cpu=cpu)

    def packets(self, tid, data, stream=0, cpu=-1, reference=1):
        offset = self.offsets.get(stream, 0)
        self.offsets[stream] = offset + len(data)
        data += b"\0" * (-len(data) % 8)
        self.records.append(record(71, struct.pack(
            "<QQQIiiI", len(data), offset, reference, stream, tid, cpu, 0)) + data)
        return self

    def sample(self, tid, ip, time, branches=(), callers=(), packets=b""):
        body = struct.pack("<QQIIQQ", 1, ip, tid, tid, time, 0)
        if self.sample_type & CALLCHAIN:
            chain = [2**64 - 512, ip, *callers]
            body += struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain)
        if self.sample_type & BRANCH_STACK:
            body += struct.pack("<Q", len(branches))
            body += b"".join(struct.pack("<QQQ", *branch) for branch in branches)
        if self.sample_type & AUX:
            packets = b"\0" * (-len(packets) % 8) + packets
            body += struct.pack("<Q", len(packets)) + packets
        self.add(9, body, 2)

    def identify(self, path, identity):
        self.features[2] = self.features.get(2, b"") + record(
            0, struct.pack("<i20sI", -1, identity, len(identity)) + padded(str(path), 64), 0x8002)

    def describe(self, feature, text):
        self.features[feature] = struct.pack("<I", len(padded(text, 64))) + padded(text, 64)

    def compress(self, kind):
        """Pack the kernel's records, and cut the stream wherever 100 bytes are full."""
        plain = b"".join(r for r in self.records if r[0] < 64)
        zstd, out = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(len(plain) + 1024)
        size = zstd.ZSTD_compress(out, ctypes.c_size_t(len(out)), plain,
                                  ctypes.c_size_t(len(plain)), 1)
        self.records = [r for r in self.records if r[0] >= 64]
        for at in range(0, size, 100):
            piece = out.raw[at:min(at + 100, size)]
            self.add(kind, piece if kind == 81 else struct.pack("<Q", len(piece)) + padded(piece))

    def write(self, path="perf.data", pipe=False):
        data = b"".join(self.records)
        if pipe:
            head = struct.pack("<8sQ", b"PERFILE2", 16)
            head += record(64, self.attr + struct.pack("<Q", 1))
            for feature, body in self.features.items():
                head += record(80, struct.pack("<Q", feature) + body)
            Path(path).write_bytes(head + data)
            return path
        table, bodies = b"", b""
        for _, body in sorted(self.features.items()):
            start = 256 + len(data) + 16 * len(self.features) + len(bodies)
            table, bodies = table + struct.pack("<QQ", start, len(body)), bodies + body
        head = struct.pack("<8s12Q", b"PERFILE2", 104, 144, 112, 144, 256, len(data), 0, 0,
                           sum(1 << feature for feature in self.features), 0, 0, 0)
        ids = struct.pack("<Q", 1)
        Path(path).write_bytes(
            head + ids + self.attr + struct.pack("<QQ", 104, 8) + data + table + bodies)
        return path
