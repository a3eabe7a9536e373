"""Makes the stored runs of gem5 anew.

usage: GEM5=BINARY PYTHONPATH=bench gem5_store.py VMLINUZ HEADERS FOLDER

These are as for bench/gem5_kernel.py. FOLDER keeps the runs, and a run that is there is not made
again.
"""

import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

from gem5_kernel import boot, build_module
from gem5_runs import (EXEC_LINE, FLOW_FLAGS, STORED, STORED_ROUNDS, STORED_SYSTEM, build_guest,
                       run_gem5, simulate, unpack_system)
from harness import BUILD, TESTS, ptsight, run

PROBE = """#include <linux/module.h>
#include <ptsight/tracepoint_kernel.h>
static int start(void) { PTSIGHT_POINT(loaded, -7, ~0ul); return 0; }
module_init(start);
MODULE_LICENSE("GPL");
"""

# The console gets what ftrace saw of the switches, to compare ours with.
EVENTS_JOB = f"""/busybox insmod ptsight.ko events=sched_switch,sched_process_exec
/busybox insmod probe.ko
echo 1 >/sys/kernel/tracing/events/sched/sched_switch/enable
/m5 switchcpu
./turns {STORED_ROUNDS} &
./turns {STORED_ROUNDS}
wait
/m5 switchcpu
echo 0 >/sys/kernel/tracing/tracing_on
/busybox grep sched_switch /sys/kernel/tracing/trace >/dev/console
/busybox stty -F /dev/console sane
"""

SYSTEM_MODELS = "o3", "timing"
FLOW_JOB = """/busybox insmod ptsight.ko events=sched_switch,sys_enter,sched_process_exec flow=1
./whole_system
"""

READ_LINE = re.compile(r"pseudo_inst::(?!pseudoInst)|: 0x\w+ +:|Commit branch|Mispredicted| RIP ")
STEERING = ("j", "call", "ret", "iret", "sys", "int", "loop", "hlt", "gem5Op")
RETPOLINE = re.compile(rb"[\x48\x4c][\x89\x8d].\x24.?\xc3", re.S)


def run_turns(folder):
    """The program is linked dynamically, to be small; its flow is logged from main() on."""
    program = build_guest("turns.c", "-no-pie", "-Wl,-z,now", out=folder / "turns")
    simulate(folder / "o3", program, STORED_ROUNDS, model="o3")
    log = (simulate(folder / "timing", program, STORED_ROUNDS) / "log").read_text()
    started = re.search(r"(\d+): .*m5sum", log)[1]
    simulate(folder / "flow", program, STORED_ROUNDS, flags=FLOW_FLAGS, start=int(started) - 10000)


def build_probe(folder, headers, module):
    folder.mkdir(exist_ok=True)
    (folder / "probe.c").write_text(PROBE)
    (folder / "Kbuild").write_text("obj-m := probe.o\nccflags-y := -fmacro-prefix-map=$(src)/=\n"
                                   f"ccflags-y += -I{TESTS.parent / 'include'}\n")
    run("make", "-C", headers, f"M={folder}", "CONFIG_DEBUG_INFO_BTF_MODULES=",
        f"KBUILD_EXTRA_SYMBOLS={module.parent / 'Module.symvers'}", "modules")
    return folder / "probe.ko"


def run_job(folder, job, files, *arguments, libraries=()):
    if (folder / "console").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "job").write_text(job)
    with tarfile.open(folder / "job.tar", "w", dereference=True) as archive:
        for path in folder / "job", *files:
            archive.add(path, path.name)
        for path in libraries:
            archive.add(path)
    run_gem5(folder, "fs.py", *arguments, "--readfile", folder / "job.tar")
    (folder / "system.pc.com_1.device").rename(folder / "console")


def steps_of(log):
    """Return the lines that the importer reads, without the text of instructions."""
    last = 0
    for line in filter(READ_LINE.search, log.splitlines(True)):
        tick, text = line.split(":", 1)
        yield f"{int(tick) - last}:" + re.sub(r"( 0x\w+ +: )(?! *gem5Op).*", r"\1-", text)
        last = int(tick)


def skeleton_of(run_folder, log):
    """Return the kernel's code with the branches that ran, and NOPs for the rest of what did."""
    code = (run_folder / "ptsight-kernel.code").read_bytes()
    core = run_folder / "ptsight.data.kernel/kcore"
    ranges = [[int(number, 16) for number in found] for found in re.findall(
        r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", core).stdout)]
    listing = ptsight("script", "-i", run_folder / "ptsight.data", "--insn-trace",
                      "-F", "ip,insnlen").stdout
    lengths = dict(re.findall(r"(\w+) ilen: (\d+)", listing))
    skeleton = bytearray(len(code))
    for address, mnemonic in {found[1:] for found in EXEC_LINE.findall(log)}:
        for offset, start, size in ranges:
            if start <= int(address, 16) < start + size:
                at = int(address, 16) - start + offset - min(ranges)[0]
                length = 4 if mnemonic == "gem5Op" else int(lengths.get(address, 1))
                is_kept = mnemonic.startswith(STEERING) or RETPOLINE.match(code, at)
                skeleton[at:at + length] = (code[at:at + length] if is_kept
                                            else b"\x90".rjust(length, b"\x66"))
    return skeleton


def reduce_run(run_folder, out, kallsyms):
    """Keep nothing of the kernel's but the shape of what ran. Return its functions' names."""
    ptsight("import", "gem5", "--log", run_folder / "log", "--kallsyms", kallsyms,
            "--elf", out.parent / "whole_system", "-o", run_folder / "ptsight.data")
    log = (run_folder / "log").read_text()
    out.mkdir(exist_ok=True)
    (out / "log.steps").write_text("".join(steps_of(log)))
    (out / "ptsight-kernel.code").write_bytes(skeleton_of(run_folder, log))
    for path in run_folder.glob("*.bin"):
        shutil.copy(path, out)
    first_dump = (run_folder / "stats.txt").read_text().split("End Simulation")[0]
    (out / "stats.txt").write_text("".join(re.findall(
        r"system\.core\d\.(?:commitStats0\.numInsts|numCycles) .*\n", first_dump)))
    return set(ptsight("script", "-i", run_folder / "ptsight.data", "--insn-trace",
                       "-F", "ip,sym").stdout.split())


def make_system_runs(folder, kernel, module, machine):
    out = folder / "system"
    out.mkdir(exist_ok=True)
    program = build_guest("whole_system.c", "-nostdlib", "-static", out=out / "whole_system")
    kallsyms = folder / "kallsyms"
    if not kallsyms.exists():
        kallsyms.write_text(ptsight("vm", "--kernel", kernel, "-e", "", "-o", folder / "vm.data",
                                    "--", "cat", "/proc/kallsyms").stdout)
    names = {"_text", "schedule", "vfree"}
    for model in SYSTEM_MODELS:
        run_job(folder / f"flow-{model}", FLOW_JOB, [module, program], *machine, "--flow",
                "--cpu", model)
        names |= reduce_run(folder / f"flow-{model}", out / model, kallsyms)
    (out / "kallsyms").write_text("".join(line for line in kallsyms.read_text().splitlines(True)
                                          if line.split()[-1] in names))
    return out


def check_reduction(folder):
    unpack_system(folder / "unpacked")
    for model in SYSTEM_MODELS:
        ptsight("import", "gem5", "--log", f"{model}/log", "--kallsyms", "kallsyms",
                "--elf", "whole_system", cwd=folder / "unpacked")
        reduced, whole = (ptsight("report", "--folded", cwd=folder / each).stdout
                          for each in ("unpacked", f"flow-{model}"))
        assert sorted(reduced.splitlines()) == sorted(whole.splitlines())


def store(stored, folder, *patterns):
    def anonymous(entry):
        entry.uname = entry.gname = ""
        entry.uid = entry.gid = entry.mtime = 0
        return entry

    with tarfile.open(stored, "w:xz", preset=9) as archive:
        for pattern in patterns:
            for path in sorted(folder.glob(pattern)):
                archive.add(path, path.relative_to(folder), filter=anonymous)


def main(kernel, headers, folder):
    turns = folder / "turns"
    turns.mkdir(parents=True, exist_ok=True)
    if not (turns / "flow").exists():
        run_turns(turns)
    machine, module = boot(folder, kernel, 2), build_module(folder, BUILD, headers)
    run_job(turns / "kernel", EVENTS_JOB,
            [module, turns / "turns", build_probe(folder / "probe", headers, module)], *machine,
            "--cpu", "o3", libraries=re.findall(r"/\S+", run("ldd", turns / "turns").stdout))
    store(STORED, turns, "turns", "*/log", "*/ptsight-*", "*/console")
    store(STORED_SYSTEM, make_system_runs(folder, kernel, module, machine), "*")
    check_reduction(folder)


if __name__ == "__main__":
    if len(sys.argv) != 4 or not os.environ.get("GEM5"):
        sys.exit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
