"""Boots a stock Linux kernel and an initramfs on gem5's PC, which has no disk or network.

The boot runs on the atomic CPU. The guest's m5_switch_cpu changes to the model of --cpu and back,
m5_checkpoint saves the machine for --restore, and m5_exit ends the run. With --flow, the log and
the first part of stats.txt are of what runs on that model.
"""

import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import m5
from m5 import debug, objects, stats

import machine

ELF_MAGIC = b"\x7fELF"
UNPACKERS = {b"\x1f\x8b": "gzip", b"\xfd7": "xz", b"\x02\x21": "lz4", b"\x28\xb5": "zstd"}
SECTOR_BYTES = 512
SETUP_SECTORS_OFFSET, PAYLOAD_OFFSET = 0x1f1, 0x248  # in a bzImage

# gem5 knows no initramfs, so we fill in that part of the boot parameters that it puts at 0x90200.
# See the kernel's Documentation/x86/boot.rst.
TYPE_OF_LOADER_ADDRESS = 0x90200 + 0x210
UNREGISTERED_LOADER = 0xff
INITRAMFS_ADDRESS = 128 << 20

# gem5 gives each kind of access a part of the physical address space.
IO_SPACE, INTERRUPT_SPACE, PCI_CONFIG_SPACE = 0x8 << 60, 0xa << 60, 0xc << 60
DEVICES_START, DEVICES_END = 0xc0000000, 0xffff0000
IO_APIC_ADDRESS, LOCAL_APIC_ADDRESS = 0xfec00000, 0xfee00000
LOCAL_APIC_BYTES = 4096
E820_RAM, E820_RESERVED = 1, 2
ISA_BUS, TIMER_IRQ, TIMER_PIN = 0, 0, 2

FLOW_FLAGS = ["ExecEnable", "ExecUser", "ExecKernel", "ExecMacro", "ExecFaulting", "Branch",
              "Faults"]

COMMAND_LINE = " ".join([
    "console=ttyS0 nokaslr pci=off nowatchdog i8042.nokbd i8042.noaux",
    # These spare the boot a calibration or a self-test.
    "lpj=8000000 tsc=reliable tsc_early_khz=2000000 no_timer_check nolapic_timer cryptomgr.notests",
    # The tick then comes from the PIT, and gem5's has no one-shot mode.
    "highres=off nohz=off",
    # In MWAIT, a core may sleep through a store to its line, and so until the next tick.
    "idle=halt",
])


def write_output(name: str, content: bytes) -> str:
    path = Path(m5.options.outdir, name)
    path.write_bytes(content)
    return str(path)


def uncompressed(kernel: Path) -> str:
    """gem5 loads only an ELF file, which a bzImage holds in compressed form."""
    image = kernel.read_bytes()
    if image.startswith(ELF_MAGIC):
        return str(kernel)
    header = image.ljust(2 * SECTOR_BYTES, b"\0")
    offset, size = struct.unpack_from("<II", header, PAYLOAD_OFFSET)
    payload = image[(header[SETUP_SECTORS_OFFSET] + 1) * SECTOR_BYTES + offset:][:size]
    unpacker = UNPACKERS.get(payload[:2])
    if not unpacker:
        sys.exit(f"{kernel} is neither a vmlinux nor a bzImage of a known compression")
    # The unpacked size follows the stream, except in gzip's format, which has it anyway.
    stream = payload if unpacker == "gzip" else payload[:-4]
    return write_output("vmlinux", subprocess.check_output([unpacker, "-dc"], input=stream))


def new_workload(kernel: Path, initramfs: Path, command_line: str) -> Any:
    loader = struct.pack("<B7xII", UNREGISTERED_LOADER, INITRAMFS_ADDRESS, initramfs.stat().st_size)
    workload = objects.X86FsLinux(object_file=uncompressed(kernel), command_line=command_line,
                                  extras=[str(initramfs), write_output("boot_params", loader)],
                                  extras_addrs=[INITRAMFS_ADDRESS, TYPE_OF_LOADER_ADDRESS])
    workload.smbios_table.structures = [objects.X86SMBiosBiosInformation()]
    workload.e820_table.entries = [
        objects.X86E820Entry(addr=start, size=f"{end - start}B", range_type=kind)
        for start, end, kind in [(0, 639 << 10, E820_RAM), (639 << 10, 1 << 20, E820_RESERVED),
                                 (1 << 20, machine.MEMORY_BYTES, E820_RAM)]]
    return workload


def describe_interrupts(system: Any) -> None:
    """ACPI's MADT tells the kernel of the cores and the I/O APIC."""
    cores = len(system.cpu)
    system.pc.south_bridge.io_apic.apic_id = cores
    madt = objects.X86ACPIMadt(local_apic_address=LOCAL_APIC_ADDRESS, records=[
        *(objects.X86ACPIMadtLAPIC(acpi_processor_id=core, apic_id=core, flags=1)
          for core in range(cores)),
        objects.X86ACPIMadtIOAPIC(id=cores, address=IO_APIC_ADDRESS),
        objects.X86ACPIMadtIntSourceOverride(bus_source=ISA_BUS, irq_source=TIMER_IRQ,
                                             sys_int=TIMER_PIN)])
    root = system.workload.acpi_description_table_pointer
    root.rsdt.entries = [madt]
    root.xsdt.entries = [madt]


def add_devices(system: Any) -> None:
    memory_bus, io_bus = system.membus, objects.IOXBar()
    system.iobus, system.pc = io_bus, objects.Pc()
    system.pc.attachIO(io_bus)
    memory_bus.bad_address = objects.BadAddr(pio=memory_bus.default)
    system.to_devices = objects.Bridge(
        delay="50ns", cpu_side_port=memory_bus.mem_side_ports, mem_side_port=io_bus.cpu_side_ports,
        ranges=[objects.AddrRange(DEVICES_START, DEVICES_END),
                objects.AddrRange(IO_SPACE, INTERRUPT_SPACE - 1),
                objects.AddrRange(PCI_CONFIG_SPACE, objects.Addr.max)])
    system.to_local_apics = objects.Bridge(
        delay="50ns", cpu_side_port=io_bus.mem_side_ports, mem_side_port=memory_bus.cpu_side_ports,
        ranges=[objects.AddrRange(INTERRUPT_SPACE, size=len(system.cpu) * LOCAL_APIC_BYTES)])
    describe_interrupts(system)


def add_detailed_cores(system: Any, model: str) -> None:
    system.core = [machine.CPU_MODELS[model](cpu_id=cpu.cpu_id, switched_out=True, isa=cpu.isa)
                   for cpu in system.cpu]
    for core in system.core:
        core.createThreads()


def log_flow(is_on: bool) -> None:
    (stats.reset if is_on else stats.dump)()
    for flag in map(debug.flags.get, FLOW_FLAGS):
        (flag.enable if is_on else flag.disable)()


def run(system: Any, logs_flow: bool) -> int:
    running, resting = list(system.cpu), list(system.core)
    while True:
        end = m5.simulate()
        print(f"tick {m5.curTick()}: {end.getCause()}", file=sys.stderr)
        if end.getCause() == "checkpoint":
            m5.checkpoint(str(Path(m5.options.outdir, "checkpoint")))
        elif end.getCause() == "switchcpu":
            m5.switchCpus(system, list(zip(running, resting)))
            running, resting = resting, running
            if logs_flow:
                log_flow(running[0] is system.core[0])
        else:
            return int(end.getCode())


def main() -> int:
    parser = machine.new_parser(__doc__)
    parser.add_argument("--kernel", type=Path, required=True, help="a vmlinux, or a bzImage")
    parser.add_argument("--initramfs", type=Path, required=True, help="a cpio archive")
    parser.add_argument("--append", default="", help="more for the kernel's command line")
    parser.add_argument("--restore", help="a checkpoint of a machine with as many cores")
    parser.add_argument("--readfile", default="", help="what the guest gets from m5_read_file")
    parser.add_argument("--flow", action="store_true", help="log what runs on the model of --cpu")
    options = parser.parse_args()

    system = machine.new_system("atomic", options.cores)
    system.readfile = options.readfile
    system.workload = new_workload(options.kernel, options.initramfs,
                                   f"{COMMAND_LINE} {options.append}")
    add_devices(system)
    if options.cpu == "atomic":
        machine.connect_directly(system)
    else:
        machine.connect_through_caches(system, options.l1_cycles)
    for cpu in system.cpu:
        cpu.createThreads()
    add_detailed_cores(system, options.cpu)

    objects.Root(full_system=True, system=system)
    m5.instantiate(options.restore)
    if options.flow:
        debug.flags["PseudoInst"].enable()
    return run(system, options.flow)


sys.exit(main())
