"""What each fuzz target starts from. targets.c tells what the parts of an input mean.

Each function fills the current folder with the files that inputs name, and yields inputs: the
choices of commands that suit one, and then its files.
"""

import functools
import gzip
import json
import re
import shutil
import struct
import tarfile
from pathlib import Path

import flows
import foreign
import gem5_runs
import test_events
import test_pack
import test_readers
import test_scenarios
from gem5_log import Core, disassemble, single_step
from harness import TESTS, build, ptsight
from packets import OVF, Program, cyc, fup, pgd, pge, pip, ptw, stop_at, sync, tip, tnt, tsc
from test_readers import rounds

FILE_BREAK = b"\n-8<-\n"
DECODING, LISTING = range(16), range(128, 136)
CPUS = [None, test_scenarios.BROADWELL, test_scenarios.SKYLAKE, test_scenarios.SKYLAKE_SERVER]
BARE = ("-nostdlib", "-static")
BASE = 0x500000  # of the file "code"
CLOCKS = [0, foreign.MTC, foreign.CYC, foreign.CYC | foreign.MTC]


def read(path):
    return Path(path).read_bytes()


def as_bytes(file):
    return file.encode() if isinstance(file, str) else file


def small_program():
    p = Program(test_readers.CODE.replace("work", "f0"), out="small")
    p.work = p.f0
    return p


def bare_code():
    # call; jz; call *%rax; syscall; jmp; and to be called: nop; ret
    code = bytes.fromhex("e808000000 74f9 ffd0 0f05 ebf3 90c3")
    loop = tnt("tt") * 20 + tnt("tn") + tip(BASE + 13) + tnt("t") + pgd() + pge(BASE + 11)
    yield DECODING, sync(BASE, tsc(9)) + (loop + cyc(70) + ptw(1)) * 3 + OVF + fup(BASE), code


@functools.cache
def assemble(text):
    p = Program(text, f"-Wl,-Ttext={BASE:#x}", out="scenario")
    return p, read(p.path)[foreign.code_segment(p.path)[2]:][:32]


def pt():
    for text, packets, *more in test_scenarios.SCENARIOS.values():
        p, code = assemble(text)
        cpu = 16 * (CPUS.index(more[2]) if more[2:] and more[2] in CPUS else 0)
        yield (cpu, cpu + 9, cpu + 14), packets(p), code
    for config in CLOCKS:
        for steps in (60, 600):
            yield DECODING, b"".join(flows.Run(1, config, steps).out), b"\x90"
    yield from bare_code()


def perf_files():
    for config in CLOCKS:
        yield read(flows.Run(1, config, 200).write())
    p = small_program()
    for form in range(4):
        file = foreign.File(per_cpu=form > 1, snapshots=form == 3,
                            address_filter="filter 0x1000/0x20@small" * (form == 2))
        file.start(7, p.path).identify(p.path, foreign.build_id(p.path))
        file.fork(7, 8, 7, 50)
        for cpu, tid, time in [(0, 7, 90), (1, 8, 90), (0, 8, 290)] * (form > 1):
            file.switch(cpu, tid, time, pid=7)
            file.switch(cpu, tid, time + 100, ends=True, pid=7)
        for stream in range(2):
            file.packets(-1 if form > 1 else 7 + stream, rounds(p, 9) + rounds(p, 3, 300), stream,
                         stream if form > 1 else -1)
        file.truncate(7)
        file.describe(3, "far away")
        if form % 2:
            file.compress(80 + form)
        yield from (read(file.write(pipe=pipe)) for pipe in (False, True))

    for config, kinds in (0, foreign.BRANCH_STACK | foreign.CALLCHAIN), (foreign.PT, foreign.AUX):
        file = foreign.File(config, sample_type=kinds).start(7, p.path)
        for time in 9, 10:
            file.sample(7, p.end, time, [(p.middle + 1, p.again, 2), (p.main, p.work, 1)],
                        [p.main], rounds(p, time))
        yield read(file.write())

    base = test_readers.KERNEL_BASE
    kernel = Program(test_readers.KERNEL, f"-Wl,-Ttext={base:#x}", out="vmlinux")
    test_readers.write_kcore(Path("trace.kernel"), kernel, 0)
    file = foreign.File(per_cpu=True, kernel=True).start(7, p.path)
    file.map(foreign.KERNEL, "[kernel.kallsyms]_text", 0, (base, 0x1000, base))
    file.switch(0, 7, 90)
    yield read(file.packets(-1, sync(kernel.entry, tsc(100)) + tnt("tt") + tip(p.main) + tnt("tn")
                            + stop_at(p.end), cpu=0).write())
    yield read(TESTS / "stored/format-1.data")


def perf():
    yield from ((DECODING, file) for file in perf_files())
    for write in (test_events.write_every_type, test_events.write_hostile_text,
                  lambda: test_events.write_numbers(20, 3, 4)):
        write()
        yield LISTING, read("ptsight.data")
    yield LISTING, read(test_events.STORED)

    Path("own.c").write_text("""#include <ptsight/tracepoint.h>
        __attribute__((noinline)) void f0(int n) { PTSIGHT_POINT(turn, n); }
        __attribute__((noinline)) void f1(void) { __asm__(""); }
        int main(void) { f0(1), f0(2), f1(); }""")
    own = build(Path("own.c").resolve(), f"-I{TESTS.parent / 'include'}")
    ptsight("record", "--backend", "soft", "--timing", "--start", "main", "--stop", "f1", own)
    yield [*DECODING, *LISTING], read("ptsight.data")


def sideband():
    p = small_program()
    shutil.copy(p.path, "my copy")
    facts = "meta family 6\nmeta model 94\nmeta stepping 3\nmeta mtc_freq 3\nmeta tsc_ratio 2 50\n"
    lines = ("12.5 70 1a000 100401000 4096 1000\tmy_copy\n"
             "0.0 80 2b000 401000 00001000 4096 \tsmall\n"
             "# older\n1 90 3c000 0 small:small\n0 0 0 ffffffff81000000 0 0\t/gone\n")
    packets = (rounds(p, 3, 2000, 2**32) + pip(0x2B001) + rounds(p, 4, 6000)
               + sync(None, pip(0x3C000)) + rounds(p, 5, 8000))
    for spell in test_readers.SPELLINGS:
        yield DECODING, spell(facts + lines), spell("Max non Turbo Ratio:\t  20\n"), packets


def bundle():
    p = small_program()
    cpus = [{"id": 40 + n, "iptTrace": f"{n}.pt", "contextSwitchTrace": f"{n}.sw"} for n in (0, 1)]
    clock = {"timeMult": 2, "timeShift": 1, "timeZero": 2**64 - 1000}
    switches = [b"".join(foreign.record(15, struct.pack("<IIIIQ", 0, 0, 7, tid, time))
                         for tid, time in turns) for turns in ([(8, 3000), (9, 3990)], [(7, 3995)])]
    for more in ({}, {"cpus": cpus, "tscPerfZeroConversion": clock},
                 {"kernel": {"file": "small", "loadAddress": 2**64 - 2**31}}):
        text = json.dumps(json.loads(test_readers.bundle(p, **more)), separators=",:")
        yield (DECODING, text.replace("../program", "small"), read("saved/0.pt"),
               read("saved/1.pt"), *switches)


def gem5():
    program = build("simulated.S", *BARE, out="program")
    code, steps = disassemble(program), single_step(program)
    for model, detail in ("simple", "macro"), ("predicting", "micro"), ("o3", "micro-only"):
        yield (0, 1), "".join(Core(code, steps[-12:], model, detail).lines)
    for start in range(0, len(steps), len(steps) // 5):
        cores = [Core(code, steps[start:start + 25], "o3", name=f"cpu{n}") for n in (0, 1)]
        yield (0, 1), "".join(cores[0].lines + cores[1].lines[:9])
    yield (0, 1), gzip.compress("".join(Core(code, steps[-30:]).lines).encode())

    with tarfile.open(gem5_runs.STORED) as archive:
        archive.extractall("stored")
    shutil.copy("stored/turns", "turns")
    for run in "timing", "flow", "kernel":
        lines = read(f"stored/{run}/log").decode().splitlines(True)
        ops = [at for at, line in enumerate(lines) if "pseudo_inst" in line][:40]
        kept = sorted({near for at in ops for near in range(max(at - (run == "flow"), 0), at + 1)})
        log = "".join(re.sub(r" +:", " :", lines[at]) for at in kept)
        yield (2, 3), log, *(read(path)[:2048] for path in sorted(
            Path("stored", run).glob("*.bin"), reverse=True)[:4])


def packs():
    """Leave each kind of input in run.pack."""
    small_program()
    for options, names, inputs in [
            (["-i", "raw", "--image", "code:0x500000", "--cpu", "6/85/4", "--recorded-filter",
              "filter 0x500000/0x100"], ["raw", "code"], bare_code),
            (["-i", "ptout"], ["ptout.sideband", "ptout.cpuid", "ptout.0"], sideband),
            (["-i", "trace.json"], ["trace.json", "0.pt", "1.pt", "0.sw", "1.sw"], bundle)]:
        _, *files = list(inputs())[:2][-1]
        for name, file in zip(names, files):
            Path(name).write_bytes(as_bytes(file))
        yield ptsight("pack", *options, "-o", "run.pack")
    Path("trace").write_bytes(list(perf_files())[-2])
    yield ptsight("pack", "-i", "trace", "-o", "run.pack")
    yield shutil.copy(test_pack.STORED, "run.pack")


def pack():
    for _ in packs():
        members = test_pack.members("run.pack")
        yield (1, 3, 8, 9, 15, 48), *(f"{name}\n".encode() + data for name, data in members.items())
        yield (64 + 3,), test_pack.archive_of(members)
        yield (128 + 3,), read("run.pack")


def merge():
    flows.Run(1, foreign.CYC, 300).write()
    profile = ptsight("report", "--json").stdout
    yield (0, 1), profile, profile
    for number in 1, 2:
        ptsight("report", "--shard", f"{number}/2", "-o", number, "--range-size", 256)
    yield (0, 1), read("1"), read("2")


CONVERSATIONS = [
    "qSupported:multiprocess+;swbreak+;exec-events+ QStartNoAckMode ! ? qC qAttached vCont? "
    "qfThreadInfo qsThreadInfo Hgp7000001.7000001 Hc-1 T7000001 QPassSignals:e;14 k "
    "vRun;`mock`;`a`",
    "qHostInfo qProcessInfo QListThreadsInStopReply c qThreadStopInfo7000002 "
    "qMemoryRegionInfo:1000 s C0b S02 c c c c D",
    "m10,20 M10,2:abcd X1ff0,3:a}b Z0,100,1 Z1,20,1 vCont;s:7000001;c z0,100,1 "
    "vCont;r10,20:p7000001.7000002;C0b vKill;7000001",
    "g p10 P10=0011223344556677 P22=00ff0000 P3a=0100000000000000 G" + "11" * 300,
    "qXfer:features:read:target.xml:0,100 qXfer:threads:read::0,fff qXfer:auxv:read::8,8 c c c "
    "qXfer:exec-file:read::0,40 qXfer:siginfo:read::0,80",
    "qSymbol:: qSymbol:100:`name` qGetTLSAddr:7000001,8,0 qGetTLSAddr:p7000001.7000001,8,200",
    "vFile:open:`/proc/1/maps`,0,0 " + "".join(f"vFile:pread:{fd},10,2 " for fd in range(5, 9))
    + "vFile:close:6 vFile:readlink:`exe` vFile:open:`new`,601,1c0",
    "Qbtrace-conf:pt:size=0x1000 Qbtrace:pt c qXfer:btrace-conf:read::0,100 "
    "qXfer:btrace:read:all:0,10 qXfer:btrace:read:all:10,ff qXfer:btrace:read:new:0,ff Qbtrace:off",
]
COMMANDS = ["show-trace-options all", "show-instr-log -o 3 -c 10 2", "show-calls -c 5 all",
            "show-profile -c 2 1", "save 'saved file'", "stop 1", "help"]


def remote():
    shutil.copy(TESTS / "stored/format-1.data", "recording")
    Path("maps").write_text("1000-2000 r-xp 00000000 08:01 12 /mock\n3000-4000 rw-p 0 0:0 0\n")
    Path("comm").write_text('a<"b\033\n')
    Path("auxv").write_bytes(bytes(range(32)))
    Path("exe").symlink_to("recording")
    yield from (((0,), text.replace(" ", "\n")) for text in CONVERSATIONS)
    for command in COMMANDS:
        yield (0,), f"qRcmd,`start -b 8K all`\nc\nqRcmd,`{command}`"
        yield (0,), f"qPtsight\nqRcmd,`start all`\nc\nqPtsight:1=117440513,2=117440514:`{command}`"
    yield (7,), "+$?#3f$g#00\n-\x03$m1\n0,2#2c$QStartNoAckMode#b0$c#00\x03$X0,1:}]#00"


TARGETS = {make.__name__: make for make in (pt, perf, pack, sideband, bundle, gem5, remote, merge)}


def write(target, folder):
    """Fill the current folder, which must be empty, and return the paths of the seeds."""
    Path("scratch").touch()  # the targets run in no folder without it
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, (choices, *files) in enumerate(TARGETS[target]()):
        body = FILE_BREAK.join(map(as_bytes, files))
        for choice in choices:
            paths.append(folder / f"{number}-{choice}")
            paths[-1].write_bytes(bytes([choice]) + body)
    return paths
