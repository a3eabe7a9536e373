"""What the example systems share: x86 cores at 2 GHz with private L1 caches, an L2 and memory."""

import argparse
from typing import Any

from m5 import objects

CPU_MODELS = {
    "atomic": objects.X86NonCachingSimpleCPU,
    "timing": objects.X86TimingSimpleCPU,
    "o3": objects.X86O3CPU,
}
MEMORY_BYTES = 256 << 20
L2_CYCLES = 10


def new_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cpu", choices=CPU_MODELS, default="timing", help="the CPU model")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--l1-cycles", type=int, default=1, help="the latency of the L1 caches")
    return parser


def new_system(model: str, cores: int) -> Any:
    """Return a system whose cores have no workload yet, and no path to memory."""
    system = objects.System(mem_mode=CPU_MODELS[model].memory_mode(),
                            mem_ranges=[objects.AddrRange(MEMORY_BYTES)])
    system.clk_domain = objects.SrcClockDomain(clock="2GHz",
                                               voltage_domain=objects.VoltageDomain())
    bus = system.membus = objects.SystemXBar()
    system.system_port = bus.cpu_side_ports
    system.memory = objects.SimpleMemory(range=system.mem_ranges[0], latency="40ns",
                                         port=bus.mem_side_ports)
    system.cpu = [CPU_MODELS[model](cpu_id=number) for number in range(cores)]
    for cpu in system.cpu:
        cpu.createInterruptController()
        cpu.interrupts[0].pio = bus.mem_side_ports
        cpu.interrupts[0].int_requestor = bus.cpu_side_ports
        cpu.interrupts[0].int_responder = bus.mem_side_ports
    return system


def new_cache(size: str, cycles: int, **settings: Any) -> Any:
    return objects.Cache(size=size, assoc=8, tag_latency=cycles, data_latency=cycles,
                         response_latency=cycles, mshrs=16, tgts_per_mshr=20, **settings)


def connect_through_caches(system: Any, l1_cycles: int) -> None:
    bus = system.l2bus = objects.L2XBar()
    system.l2 = new_cache("1MiB", L2_CYCLES, cpu_side=bus.mem_side_ports,
                          mem_side=system.membus.cpu_side_ports)
    for cpu in system.cpu:
        cpu.icache = new_cache("32KiB", l1_cycles, is_read_only=True, writeback_clean=True,
                               cpu_side=cpu.icache_port, mem_side=bus.cpu_side_ports)
        cpu.dcache = new_cache("32KiB", l1_cycles, cpu_side=cpu.dcache_port,
                               mem_side=bus.cpu_side_ports)
        cpu.mmu.connectWalkerPorts(bus.cpu_side_ports, bus.cpu_side_ports)


def connect_directly(system: Any) -> None:
    ports = system.membus.cpu_side_ports
    for cpu in system.cpu:
        cpu.icache_port = cpu.dcache_port = ports
        cpu.mmu.connectWalkerPorts(ports, ports)
