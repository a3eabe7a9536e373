"""The functions of stripped code, from an .eh_frame in each encoding of its addresses."""

import struct
from pathlib import Path

import pytest

from harness import report, run
from packets import Program, stop_at, sync, tnt

PC_RELATIVE = 0x10
DISTANCE = 0x1000  # between the code and the section


def leb128(value):
    """Three bytes hold any number here, signed or not."""
    return bytes([value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80, value >> 14 & 0x7F])


def fixed(form):
    return lambda value: struct.pack(form, value)


# Each format with its code, its encoder, and whether it can point backwards.
FORMATS = {"uleb128": (0x01, leb128, False), "udata2": (0x02, fixed("<H"), False),
           "udata4": (0x03, fixed("<I"), False), "sleb128": (0x09, leb128, True),
           "sdata2": (0x0A, fixed("<h"), True), "sdata4": (0x0B, fixed("<i"), True),
           "sdata8": (0x0C, fixed("<q"), True)}


def entry(body):
    return struct.pack("<I", len(body)) + body


@pytest.mark.quick
@pytest.mark.parametrize("name", FORMATS)
def test_functions_are_found_in_every_encoding(name):
    code, encode, is_signed = FORMATS[name]
    p = Program("main: call leaf; done: hlt; leaf: nop; nop; ret; end:")
    address = p.main + (DISTANCE if is_signed else -DISTANCE)
    section = entry(bytes(4) + b"\x01zR\0\x01\x78\x10\x01" + bytes([PC_RELATIVE | code]))
    for start, end in (p.main, p.leaf), (p.leaf, p.end):
        field = address + len(section) + 8
        section += entry(struct.pack("<I", len(section) + 4) + encode(start - field)
                         + encode(end - start) + b"\0")
    Path("section").write_bytes(section + bytes(4))
    run("objcopy", "--strip-all", "--add-section", ".eh_frame=section",
        "--change-section-address", f".eh_frame={address}", p.path)

    Path("raw").write_bytes(sync(p.main) + tnt("t") + stop_at(p.done))
    found = report("-i", "raw", "--elf", p.path)
    assert {row["name"]: row["self_instructions"] for row in found["symbols"]} == {
        f"program+{p.main:#x}": 1, f"program+{p.leaf:#x}": 3}
