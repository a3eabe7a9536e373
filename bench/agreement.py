"""How far the Overhead of a default report agrees with where the untraced program spends its time.

The truth is perf's timer on untraced runs, with time in the kernel given to the user function that
it was spent for. Agreement is the sum, over functions, of the smaller of the two shares.
"""

import bisect
import json
import os
import re
import statistics
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

from harness import find_perf
from measuring import ROUNDS, Command, Figures, measure, output_of, ratio

Function = tuple[str, int]  # a module's name and an address in it
Profile = dict[Function, float]
MAPPING = re.compile(r"MMAP2 .*\[(0x\w+)\((0x\w+)\) @ (\w+) .*\]: ..x. (/.*)")
FIXED_ADDRESSES = 1 << 31  # a program below this is not position-independent


def agreement(one: Profile, other: Profile) -> float:
    wholes = sum(one.values()), sum(other.values())
    return 100 * sum(min(amount / wholes[0], other.get(function, 0) / wholes[1])
                     for function, amount in one.items())


def traced_profile(ptsight: str, wrapper: Command, program: Command) -> tuple[Profile, float]:
    """Return the overhead of each function, and the CPU time in seconds."""
    Path("ptsight.data").unlink(missing_ok=True)
    measure([*wrapper, ptsight, "record", "--backend", "soft", "--", *program])
    report = json.loads(output_of(ptsight, "report", "--json"))
    return ({(row["module"], int(row["address"], 16)): row["overhead"]
             for row in report["symbols"] if row["address"]}, report["totals"]["cpu_ns"] / 1e9)


def untraced_profile(program: Command, functions: Profile) -> Profile:
    starts: dict[str, list[int]] = defaultdict(lambda: [0])
    for module, address in sorted(functions):
        starts[module].append(address)
    perf = find_perf()
    measure([perf, "record", "-N", "-e", "cpu-clock", "-F", "4000", "--user-regs=ip",
             "-o", "samples", "--", *program])
    mappings: list[tuple[range, int, str]] = []
    found: Counter[Function] = Counter()
    for line in output_of(perf, "script", "-i", "samples", "-F", "pid,uregs",
                          "--show-mmap-events").splitlines():
        if mapping := MAPPING.search(line):
            start, size, offset = (int(number, 16) for number in mapping.groups()[:3])
            bias = start - offset if start >= FIXED_ADDRESSES else 0
            mappings.insert(0, (range(start, start + size), bias, os.path.basename(mapping[4])))
        elif register := re.search(r"IP:(0x\w+)", line):
            ip = int(register[1], 16)
            for span, bias, module in mappings:
                if ip in span:
                    found[module, starts[module][bisect.bisect(starts[module], ip - bias) - 1]] += 1
                    break
    return dict(found)


def summarise(figures: list[float]) -> str:
    return f"{statistics.median(figures):.0f} ({min(figures):.0f}-{max(figures):.0f})"


def bench_agreement(ptsight: str, program: Command) -> Figures:
    """The runs take turns, since how much a program stalls changes with the host's load."""
    refusing = ["./without_perf_events"]
    traced, refused, untraced, cpu, native = [], [], [], [], []
    for _ in range(ROUNDS):
        profile, seconds = traced_profile(ptsight, [], program)
        traced.append(profile)
        cpu.append(seconds)
        untraced.append(untraced_profile(program, profile))
        refused.append(traced_profile(ptsight, refusing, program)[0])
        native.append(measure(program).cpu)
    truth = {function: sum(each.get(function, 0) for each in untraced)
             for profile in untraced for function in profile}
    counted = {(row["module"], int(row["address"], 16)): row["self_instructions"] for row in
               json.loads(output_of(ptsight, "report", "--json"))["symbols"] if row["address"]}
    return {
        "Overhead agrees with untraced, %": summarise([agreement(each, truth) for each in traced]),
        "  without perf events": summarise([agreement(each, truth) for each in refused]),
        "  instructions would": f"{agreement(counted, truth):.0f}",
        "  two untraced runs do": summarise([agreement(*pair)
                                             for pair in combinations(untraced, 2)]),
        "CPU time, times untraced": ratio(cpu, native),
    }
