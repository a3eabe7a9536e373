"""Runs a program in gem5's syscall-emulation mode. Each of its threads needs a core."""

import argparse
import sys

import m5
from m5 import objects

import machine


def main() -> int:
    parser = machine.new_parser(__doc__)
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    system = machine.new_system(options.cpu, options.cores)
    machine.connect_through_caches(system, options.l1_cycles)
    system.workload = objects.SEWorkload.init_compatible(options.program)
    process = objects.Process(cmd=[options.program, *options.arguments])
    for cpu in system.cpu:
        cpu.workload = process
        cpu.createThreads()

    objects.Root(full_system=False, system=system)
    m5.instantiate()
    end = m5.simulate()
    print(f"ended at tick {m5.curTick()}: {end.getCause()}", file=sys.stderr)
    return int(end.getCode())


sys.exit(main())
