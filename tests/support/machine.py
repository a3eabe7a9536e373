"""Machines and scripts for the double of the kernel (tests/double/double.h)."""

import os
import re
import struct
import subprocess
from pathlib import Path

from harness import DOUBLED_PTSIGHT, run

DEVICES = "sys/bus/event_source/devices"
PT_TYPE = 11
CAP_IPC_LOCK, CAP_SYS_ADMIN = 14, 21
FORMATS = dict(pt="0", cyc="1", pwr_evt="4", fup_on_ptw="5", mtc="9", tsc="10", noretcomp="11",
               ptw="12", branch="13", mtc_period="14-17", cyc_thresh="19-22", psb_period="24-27")
SKYLAKE = dict(psb_cyc=1, mtc=1, ip_filtering=1, cr3_filtering=1, topa_multiple_entries=1,
               mtc_periods=0x249, cycle_thresholds=0x3fff, psb_periods=0x3f, ptwrite=0)
BROADWELL = dict(cr3_filtering=1, psb_cyc=0, mtc=0)
# A slow TSC, so that a short trace spans many of the recorder's rounds.
CLOCK = dict(time_zero=10**9, time_mult=1600, time_shift=4)
STEP = "<IiIIQQ"
(EXEC, RECORD, ENTER, LEAVE, HAND_ON, PACKETS, SAMPLE, YIELD, IDLE, SIGNAL, END, LAG,
 RACE, GUEST) = range(14)


class Machine:
    """An Intel machine with PT and LBR, seen by a user who may only lock more than is usual."""

    def __init__(self, cpus=(0, 2), caps=SKYLAKE, paranoid=2, root=False, real=False,
                 mlock_kb=8192, **quirks):
        self.folder = Path("machine").resolve()
        self.cpus = sorted(real_cpus() if real else cpus)
        held = root << CAP_IPC_LOCK | root << CAP_SYS_ADMIN
        self.write({
            "sys/devices/system/cpu/online": ",".join(map(str, self.cpus)),
            "proc/cpuinfo": "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n"
                            "model name\t: A Xeon\nstepping\t: 4\nflags\t\t: fpu intel_pt\n",
            "proc/self/status": f"CapEff:\t{held:016x}\nSeccomp:\t{2 * quirks.get('seccomp', 0)}",
            "proc/sys/kernel/perf_event_paranoid": paranoid,
            "proc/sys/kernel/perf_event_mlock_kb": mlock_kb,
            f"{DEVICES}/cpu/caps/branches": 32,
            "log": "",
        })
        clock = dict(time_mult=1) if real else CLOCK
        self.write(dict(online=sum(1 << cpu for cpu in self.cpus), capabilities=held,
                        real=int(real), **{**clock, **quirks}), "quirks")
        if caps:
            pt = f"{DEVICES}/intel_pt"
            self.write(dict(type=PT_TYPE, nr_addr_filters=2 * caps.get("ip_filtering", 0),
                            max_nonturbo_ratio=21, tsc_art_ratio="168:2"), pt)
            self.write({name: f"{value:x}" for name, value in caps.items()}, f"{pt}/caps")
            self.write({name: f"config:{bits}" for name, bits in FORMATS.items()}, f"{pt}/format")
        os.mkfifo(self.folder / "gate")
        self.environment = {**os.environ, "PTSIGHT_MACHINE": str(self.folder)}

    def write(self, files, under=""):
        for name, content in files.items():
            path = self.folder / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())

    def ptsight(self, *arguments, **options):
        return run(DOUBLED_PTSIGHT, *arguments, env=self.environment, **options)

    def start(self, *arguments, **options):
        return subprocess.Popen([DOUBLED_PTSIGHT, *map(str, arguments)], env=self.environment,
                                encoding="utf-8", stderr=subprocess.PIPE, **options)

    def load(self, script, ending=b""):
        self.write({"script": bytes(script.steps) + ending})

    def play(self, script, *arguments, command="record", **options):
        """Record a program that lasts for as long as the script does."""
        self.load(script, struct.pack(STEP, END, 0, 0, 0, 0, 0))
        return self.ptsight(command, *arguments, "--", "cat", self.folder / "gate", **options)

    def log(self, word):
        """The fields of each line of the double's log that starts with `word`."""
        lines = (self.folder / "log").read_text().splitlines()
        return [dict(re.findall(r"(\w+)=((?<=text=).*|\S*)", line))
                for line in lines if line.startswith(word + " ")]


def real_cpus():
    spans = Path("/sys/devices/system/cpu/online").read_text().strip().split(",")
    return [cpu for span in spans
            for cpu in range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1)]


class Script:
    def __init__(self):
        self.steps = bytearray()
        self.tsc = 1_000_000
        self.add(EXEC)

    def add(self, action, cpu=0, task=(0, 0), data=b""):
        self.tsc += 10
        self.steps += struct.pack(STEP, action, cpu, *task, self.tsc, len(data)) + data

    def record(self, cpu, task, kind, misc, body):
        self.add(RECORD, cpu, task, struct.pack("<IHH", kind, misc, 0) + body)

    def packets(self, cpu, data, piece=None):
        """Let the recorder run after each piece, if they have a size."""
        for at in range(0, len(data), piece or len(data)):
            self.add(PACKETS, cpu, data=data[at:at + (piece or len(data))])
            if piece:
                self.add(YIELD)

    def turn(self, cpu, task, data, piece=None):
        self.add(ENTER, cpu, task)
        self.packets(cpu, data, piece)
        self.add(LEAVE, cpu, task)
