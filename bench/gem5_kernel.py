"""Boots Linux in gem5, and measures the cycles that a TRACE_EVENT adds with ftrace and the module.

usage: GEM5=BINARY gem5_kernel.py BUILD VMLINUZ HEADERS FOLDER

FOLDER keeps a checkpoint of the booted machine, so that a second run is quick.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from gem5_points import MODELS, compile_guest, imported_events, print_columns, simulate
from measuring import Figures, Word, output_of

EVENTS = {"sys_enter": "raw_syscalls", "sched_switch": "sched"}

# Most of these take long, and no tracer needs any.
SKIPPED_INITCALLS = ("trace_eval_init,ftrace_check_for_weak_functions,cubictcp_register,"
                     "bpf_tcp_ca_kfunc_init,bpf_prog_test_run_init,kfunc_init,bpf_rstat_kfunc_init,"
                     "bpf_key_sig_kfuncs_init,slab_sysfs_init,blake2s_mod_init,cmos_init")

INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t tracefs tracing /sys/kernel/tracing
/m5 checkpoint
/m5 read | /busybox tar x && /busybox sh -e job
/m5 exit
"""

# The module is loaded last, so that the other figures are those of a kernel without it. Where a
# process's pages happen to lie moves a switch by up to 20 cycles, so each figure is of several.
JOB = """measure() {
    for run in 1 2 3 4 5 6 7; do echo "figure $1 $2 $(./gem5_kernel $2)" >>figures; done
}
events=/sys/kernel/tracing/events
for event in %(events)s; do
    measure off ${event#*/}
    echo 1 >$events/$event/enable
    measure ftrace ${event#*/}
    echo 0 >$events/$event/enable
done
/busybox insmod ptsight.ko
for event in %(events)s; do
    echo ${event#*/} >/sys/module/ptsight/parameters/events
    measure module ${event#*/}
done
echo >/sys/module/ptsight/parameters/events
/busybox grep -m 1 entries-in-buffer /sys/kernel/tracing/trace >>figures
while read -r line; do echo "$line" >/dev/kmsg; done <figures
"""


def make_initramfs(folder: Path, program: Path) -> None:
    root = folder / "root"
    for name in "dev", "proc", "sys":
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("busybox") or sys.exit("install busybox-static"), root / "busybox")
    shutil.copy(program, root / "m5")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    archive = subprocess.check_output(["busybox", "cpio", "-o", "-H", "newc"], cwd=root,
                                      input="\n".join(os.listdir(root)).encode())
    (folder / "initramfs").write_bytes(archive)


def build_module(folder: Path, build: Path, headers: Path) -> Path:
    module = shutil.copytree(build / "kernel", folder / "module", dirs_exist_ok=True)
    output_of("make", "-C", headers, f"M={module}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    output_of("strip", "--strip-debug", module / "ptsight.ko")
    return Path(module, "ptsight.ko")


def make_job(folder: Path, program: Path, module: Path) -> None:
    events = " ".join(f"{group}/{event}" for event, group in EVENTS.items())
    (folder / "job").write_text(JOB % {"events": events})
    with tarfile.open(folder / "job.tar", "w") as archive:
        for path in folder / "job", program, module:
            archive.add(path, path.name)


def figures_of(run: Path, ptsight: Path) -> Figures:
    console = (run / "system.pc.com_1.device").read_text(errors="replace")
    runs = defaultdict(list)
    for tracer, event, cycles, count in re.findall(r"figure (\w+) (\w+) ([\d.]+) (\d+)", console):
        runs[tracer, event].append((float(cycles), int(count)))
    found = {key: (median(cycles for cycles, _ in each), sum(count for _, count in each))
             for key, each in runs.items()}
    written = re.search(r"entries-written: \d+/(\d+)", console)
    if not written:
        sys.exit(f"the guest did not finish; its console:\n{console}")
    if int(written[1]) < sum(found["ftrace", event][1] for event in EVENTS):
        sys.exit(f"ftrace recorded only {written[1]} events")
    counts = Counter(event["name"] for event in imported_events(ptsight, run))
    figures: Figures = {}
    for event in EVENTS:
        if counts[event] < found["module", event][1]:
            sys.exit(f"the module recorded only {counts[event]} of {event}")
        off, ftrace, module = (found[tracer, event][0] for tracer in ("off", "ftrace", "module"))
        figures |= {f"{event}, cycles of the work": f"{off:.0f}",
                    f"{event}, added by ftrace": f"{ftrace - off:.0f}",
                    f"{event}, added by the module": f"{module - off:.0f}",
                    f"{event}, fewer": f"{(ftrace - module) / (ftrace - off):.1%}"}
    return figures


def boot(folder: Path, kernel: Path, cores: int) -> list[Word]:
    """Return fs.py's arguments for a machine that waits for its job, and boot it if need be."""
    machine: list[Word] = [
        "--kernel", kernel, "--initramfs", folder / "initramfs", "--cores", str(cores),
        "--append", f"init_on_alloc=0 initcall_blacklist={SKIPPED_INITCALLS}"]
    checkpoint = folder / f"boot-{cores}/checkpoint"
    if not (folder / "initramfs").exists():
        make_initramfs(folder, compile_guest("gem5_kernel.c", folder))
    if not checkpoint.exists():
        simulate(checkpoint.parent, "fs.py", *machine, "--cpu", "atomic")
    return [*machine, "--restore", checkpoint]


def main() -> None:
    if len(sys.argv) != 5 or not os.environ.get("GEM5"):
        sys.exit(__doc__)
    build, kernel, headers, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    folder.mkdir(exist_ok=True)
    make_job(folder, compile_guest("gem5_kernel.c", folder), build_module(folder, build, headers))
    machine = boot(folder, kernel, 1)
    for model, title in MODELS.items():
        simulate(folder / model, "fs.py", *machine, "--cpu", model,
                 "--readfile", folder / "job.tar")
        print_columns({title: figures_of(folder / model, build / "ptsight")})


if __name__ == "__main__":
    main()
