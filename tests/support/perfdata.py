"""An independent reader of ptsight's trace files, for tests and benchmarks."""

import struct
from dataclasses import dataclass
from pathlib import Path

MMAP2, AUXTRACE, EVENT_UPDATE = 10, 71, 78
OWN_HEADER, OWN_IMAGE = 0x7074736900000001, 0x7074736900000006
OWN_BYTES_AT = 64


@dataclass
class Record:
    offset: int
    type: int
    body: memoryview  # with its header
    packets: memoryview


@dataclass
class Image:
    path: str
    address: int
    offset: int
    size: int


def records(data):
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    view = memoryview(data)
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        extra = struct.unpack_from("<Q", data, at + 8)[0] if kind == AUXTRACE else 0
        yield Record(at, kind, view[at:at + size], view[at + size:at + size + extra])
        at += size + extra


def own_subtype(record):
    return struct.unpack_from("<Q", record.body, 8)[0] if record.type == EVENT_UPDATE else None


def extract(trace, raw):
    """Write the packets of a one-thread trace to `raw`, and return the code that they need."""
    vdso = Path(f"{raw}.vdso")
    images = []
    with open(raw, "wb") as packets:
        for record in records(Path(trace).read_bytes()):
            packets.write(record.packets)
            if own_subtype(record) == OWN_IMAGE:
                vdso.write_bytes(record.body[OWN_BYTES_AT:])
            if record.type == MMAP2:
                address, size, offset = struct.unpack_from("<QQQ", record.body, 16)
                path = bytes(record.body[72:]).split(b"\0")[0].decode()
                images.append(Image(str(vdso) if path == "[vdso]" else path, address, offset, size))
    return [image for image in images if image.path != "//anon"]


def ptsight_arguments(images):
    return [word for i in images
            for word in ("--image", f"{i.path}:{i.address:#x}:{i.offset:#x}:{i.size:#x}")]


def libipt_arguments(images):
    return [str(word) for i in images for word in (i.path, i.address, i.offset, i.size)]
