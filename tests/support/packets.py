"""Intel PT packets, and programs in assembly to go with them."""

import struct
from pathlib import Path

from harness import run

PSB, PSBEND, OVF, STOP, PAD = b"\x02\x82" * 8, b"\x02\x23", b"\x02\xf3", b"\x02\x83", b"\0"
MODE_64, MODE_32, MODE_16 = b"\x99\x01", b"\x99\x02", b"\x99\x00"
COMMIT, BEGIN, ABORT = b"\x99\x20", b"\x99\x21", b"\x99\x22"


def with_ip(header):
    return lambda ip=None: (
        bytes([header]) if ip is None else struct.pack("<BQ", 0xC0 | header, ip))


tip, pge, pgd, fup = map(with_ip, (0x0D, 0x11, 0x01, 0x1D))


def tnt(outcomes):
    bits = int("1" + outcomes.replace("t", "1").replace("n", "0"), 2)
    return bytes([bits << 1]) if len(outcomes) <= 6 else b"\x02\xa3" + bits.to_bytes(6, "little")


def cyc(count):
    out = [(count & 31) << 3 | 3 | (4 if count >> 5 else 0)]
    count >>= 5
    while count:
        out.append((count & 127) << 1 | (count >> 7 > 0))
        count >>= 7
    return bytes(out)


def tsc(value):
    return b"\x19" + value.to_bytes(7, "little")


def tma(crystal, ticks):
    return struct.pack("<BBHBH", 2, 0x73, crystal & 0xFFFF, 0, ticks)


def mtc(value):
    return bytes([0x59, value & 0xFF])


def cbr(ratio):
    return bytes([2, 3, ratio, 0])


def pip(cr3):
    return b"\x02\x43" + (cr3 >> 5 << 1).to_bytes(6, "little")


def ptw(payload, bound=False):
    return struct.pack("<BBQ", 2, 0xB2 if bound else 0x32, payload)


def sync(ip=None, *more, mode=MODE_64):
    return PSB + b"".join(more) + mode + (b"" if ip is None else fup(ip)) + PSBEND


def stop_at(ip):
    return fup(ip) + pgd()


class Program:
    """Assembly, linked alone. Its symbols are attributes, and `names` gives them by address."""

    def __init__(self, text, *flags, out="program"):
        self.path = Path(out).resolve()
        Path(f"{out}.s").write_text(text + "\n")
        run("cc", "-nostdlib", "-static", "-Wl,-e,0,--build-id", *flags, f"{out}.s", "-o", out)
        rows = [line.split() for line in run("nm", out).stdout.splitlines()]
        self.names = {int(at, 16): name for at, kind, name in rows if kind in "tT"}
        vars(self).update((name, at) for at, name in self.names.items())


def function(name, body):
    return f".type {name}, @function\n{name}: {body}\n.size {name}, . - {name}\n"
