"""Runs a program in gem5's syscall-emulation mode. Each of its threads needs a core.

Several commands, with + between them, start on the first cores.
"""

import argparse
import sys
from itertools import groupby

import m5
from m5 import objects

import machine

FIRST_PID = 100


def main() -> int:
    parser = machine.new_parser(__doc__)
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    system = machine.new_system(options.cpu, options.cores)
    machine.connect_through_caches(system, options.l1_cycles)
    system.workload = objects.SEWorkload.init_compatible(options.program)
    words = groupby([options.program, *options.arguments], "+".__eq__)
    commands = [list(command) for is_between, command in words if not is_between]
    if len(commands) > options.cores:
        parser.error(f"{len(commands)} commands need --cores {len(commands)} or more")
    processes = [objects.Process(cmd=command, pid=FIRST_PID + number)
                 for number, command in enumerate(commands)]
    for number, cpu in enumerate(system.cpu):
        cpu.workload = processes[number if number < len(processes) else 0]
        cpu.createThreads()

    objects.Root(full_system=False, system=system)
    m5.instantiate()
    end = m5.simulate()
    print(f"ended at tick {m5.curTick()}: {end.getCause()}", file=sys.stderr)
    return int(end.getCode())


sys.exit(main())
