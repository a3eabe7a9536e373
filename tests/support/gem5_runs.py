"""Runs of programs/turns.c in a real gem5. As a script, this makes the stored ones anew.

usage: GEM5=BINARY gem5_runs.py HEADERS FOLDER

Both are as for bench/gem5_kernel.py, which must have left its checkpoint and module in FOLDER.
"""

import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import TESTS, build, run

STORED = TESTS / "stored/gem5-turns.tar.xz"
STORED_ROUNDS = 2
FLOW_FLAGS = "ExecEnable,ExecUser,ExecKernel,ExecMacro,ExecFaulting,PseudoInst"

PROBE = """#include <linux/module.h>
#include <ptsight/tracepoint_kernel.h>
static int start(void) { PTSIGHT_POINT(loaded, -7, ~0ul); return 0; }
module_init(start);
MODULE_LICENSE("GPL");
"""

# The console gets what ftrace saw of the switches, to compare ours with.
JOB = f"""/busybox insmod ptsight.ko events=sched_switch,sched_process_exec
/busybox insmod probe.ko
echo 1 >/sys/kernel/tracing/events/sched/sched_switch/enable
./turns {STORED_ROUNDS}
./turns {STORED_ROUNDS}
echo 0 >/sys/kernel/tracing/tracing_on
/busybox grep sched_switch /sys/kernel/tracing/trace | while read -r line; do
    echo "$line" >/dev/kmsg
done
"""


def find_gem5():
    return os.environ.get("GEM5") or pytest.skip("GEM5 does not name a gem5 binary")


def build_guest(source, *flags, out=None):
    return build(source, f"-I{TESTS.parent / 'include'}", f"-ffile-prefix-map={TESTS.parent}/=",
                 "-g0", *flags, out=out)


def run_gem5(folder, configuration, *arguments, flags="PseudoInst", start=0):
    """Leave the log and the payload files in a folder."""
    run(find_gem5(), "--listener-mode=off", f"--outdir={folder}", f"--debug-flags={flags}",
        f"--debug-start={start}", "--debug-file=log",
        TESTS.parent / "integrations/gem5" / configuration, *arguments,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
    return Path(folder)


def simulate(folder, *command, model="timing", **options):
    return run_gem5(folder, "se.py", "--cpu", model, "--cores", 4, *command, **options)


def make_runs(folder, rounds):
    """The program is linked dynamically, to be small; its flow is logged from main() on."""
    program = build_guest("turns.c", "-no-pie", "-Wl,-z,now", out=folder / "turns")
    simulate(folder / "o3", program, rounds, model="o3")
    log = (simulate(folder / "timing", program, rounds) / "log").read_text()
    started = re.search(r"(\d+): .*m5sum", log)[1]
    simulate(folder / "flow", program, rounds, flags=FLOW_FLAGS, start=int(started) - 10000)


def make_kernel_run(folder, headers, booted):
    probe = folder / "probe"
    probe.mkdir()
    (probe / "probe.c").write_text(PROBE)
    (probe / "Kbuild").write_text("obj-m := probe.o\nccflags-y := -fmacro-prefix-map=$(src)/=\n"
                                  f"ccflags-y += -I{TESTS.parent / 'include'}\n")
    run("make", "-C", headers, f"M={probe}", "CONFIG_DEBUG_INFO_BTF_MODULES=",
        f"KBUILD_EXTRA_SYMBOLS={booted / 'module/Module.symvers'}", "modules")
    (folder / "job").write_text(JOB)
    with tarfile.open(folder / "job.tar", "w", dereference=True) as archive:
        for path in folder / "job", folder / "turns", probe / "probe.ko", \
                booted / "module/ptsight.ko":
            archive.add(path, path.name)
        for library in re.findall(r"/\S+", run("ldd", folder / "turns").stdout):
            archive.add(library)
    run_gem5(folder / "kernel", "fs.py", "--cpu", "atomic", "--kernel", booted / "boot/vmlinux",
             "--initramfs", booted / "initramfs", "--restore", booted / "boot/checkpoint",
             "--readfile", folder / "job.tar")
    (folder / "kernel/system.pc.com_1.device").rename(folder / "kernel/console")


def store(folder):
    def anonymous(entry):
        entry.uname = entry.gname = ""
        entry.uid = entry.gid = entry.mtime = 0
        return entry

    with tarfile.open(STORED, "w:xz") as archive:
        for pattern in "turns", "*/log", "*/ptsight-*.bin", "*/console":
            for path in sorted(folder.glob(pattern)):
                archive.add(path, path.relative_to(folder), filter=anonymous)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not os.environ.get("GEM5"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        make_runs(Path(name), STORED_ROUNDS)
        make_kernel_run(Path(name), *(Path(argument).resolve() for argument in sys.argv[1:]))
        store(Path(name))
