"""Holds ptsight's instruction flow to the scenarios of libipt's test suite.

usage: run.py PTSIGHT LIBIPT SCRATCH

LIBIPT is a checkout of intel/libipt, which is only read. Its test compiler, pttc, is built in
SCRATCH, and turns each test/src/*.ptt into code, packets and what libipt's ptxed should print.
A scenario is equal if, on every CPU that it names, ptsight gives the same instructions in the same
order, and their count where one is stated. Events and the wording of errors are not compared.
Where ptsight differs on purpose, it is held to its own outcome instead; see DEPARTURES.
The status is 1 if any scenario has another outcome; its files stay in SCRATCH/scenarios.
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Where ptsight differs on purpose: what the text of the difference holds, and why it is right.
DEPARTURES = {
    "bad_cpu": (
        "ended with status 2: ptsight: --cpu: '0/0' is not ",
        "the option is refused, as a misnamed CPU would lose its errata"),
    "pip-pip_mov_cr3-fail": (
        "instruction 1 is the end, ",
        "no instruction is reported, as a PSB and PIPs can come while tracing is off (BDM70)"),
}


class Failure(Exception):
    """A step went wrong, so that there is nothing to compare."""


def run(*command, folder=None):
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True,
                              encoding="utf-8", errors="replace", timeout=600)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(error) from error
    if done.returncode:
        raise Failure(f"{Path(words[0]).name} ended with status {done.returncode}: "
                      f"{done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


def build_pttc(libipt, folder):
    # CMake refuses a folder that was configured for another checkout.
    shutil.rmtree(folder, ignore_errors=True)
    run("cmake", "-S", libipt, "-B", folder, "-G", "Ninja", "-DPTTC=ON")
    run("cmake", "--build", folder, "--target", "pttc")
    return folder / "bin/pttc"


@dataclass
class Expected:
    """What ptxed's output says of the flow."""

    addresses: list
    count: int
    lists_addresses: bool

    @classmethod
    def parse(cls, text, quiet):
        addresses, count = [], None
        for line in filter(None, map(str.strip, text.splitlines())):
            if found := re.fullmatch(r"(?:\? )?([0-9a-f]{16})", line):  # ? is speculative
                addresses.append(int(found[1], 16))
            elif found := re.fullmatch(r"insn:\s+(\d+)\.", line):
                count = int(found[1])
            elif not re.fullmatch(r"\[.*\]|blocks:\s+\d+\.", line):
                raise Failure(f"this expected line is of no known kind: {line}")
        if quiet and count is None:
            raise Failure("it expects neither addresses nor a count")
        return cls(addresses, len(addresses) if count is None else count, not quiet)

    def difference(self, addresses):
        """Say how a flow differs, or return None."""
        if self.lists_addresses:
            for index, pair in enumerate(itertools.zip_longest(addresses, self.addresses)):
                if pair[0] != pair[1]:
                    ours, theirs = ("the end" if at is None else hex(at) for at in pair)
                    return f"instruction {index + 1} is {ours}, and should be {theirs}"
        if len(addresses) != self.count:
            return f"there are {len(addresses)} instructions, and should be {self.count}"
        return None


class Scenario:
    """A .ptt file: assembly whose comments hold packets, options and expected output."""

    def __init__(self, path):
        self.path = path
        self.text = path.read_text()
        self.has_flow = ".exp(ptxed)" in self.text
        self.cpus = " ".join(self.directives("cpu")).split() or [None]
        self.ptxed_options = " ".join(self.directives("opt:ptxed")).split()

    def directives(self, name):
        return re.findall(rf"^[ \t]*;[ \t]*{name}[ \t]+(.*)", self.text, re.MULTILINE)

    def values(self, option):
        words = self.ptxed_options
        return [value for word, value in zip(words, words[1:]) if word == option]

    def image_options(self, folder):
        origin = re.search(r"^org\s+(\w+)", self.text, re.MULTILINE | re.IGNORECASE)
        if not origin:
            raise Failure("it has no org directive")
        yield from ("--image", f"{self.path.stem}.bin:{origin[1]}")
        for value in self.values("--raw"):
            found = re.fullmatch(r"([^:]+):(\w+):(\w+)", value)
            if not found:
                raise Failure(f"--raw {value} is not FILE:OFFSET:ADDRESS")
            name, offset, address = found.groups()
            size = (folder / name).stat().st_size - int(offset, 0)
            yield from ("--image", f"{name}:{address}:{offset}:{size}")

    def filter_options(self):
        ranges = []
        for prefix in (f"--filter:addr{number}" for number in range(4)):
            if self.values(f"{prefix}_cfg") == ["1"]:  # the range is traced, its last byte too
                first, last = (int(self.values(f"{prefix}_{end}")[0], 0) for end in "ab")
                ranges.append(f"filter {first:#x}/{last - first + 1:#x}")
        return ["--recorded-filter", ",".join(ranges)] if ranges else []

    def difference(self, ptsight, pttc, cpu, folder):
        """Say how ptsight's flow differs on one CPU, or return None."""
        made = run(pttc, *(["--cpu", cpu] if cpu else []), self.path, folder=folder).split()
        outputs = [name for name in made if re.search(r"-ptxed(-cpu_\w+)?\.exp$", name)]
        if len(outputs) != 1:
            raise Failure(f"pttc made {len(outputs)} outputs for ptxed")
        expected = Expected.parse((folder / outputs[0]).read_text(),
                                  "--quiet" in self.ptxed_options)
        cpu, = self.values("--cpu") or [cpu]
        printed = run(ptsight, "script", "--insn-trace", "-F", "ip", "-i", f"{self.path.stem}.pt",
                      *self.image_options(folder), *self.filter_options(),
                      *(["--cpu", cpu] if cpu else []), folder=folder)
        return expected.difference([int(word, 16) for word in printed.split()])


def passes(scenario, ptsight, pttc, folder):
    """Run a scenario on each of its CPUs, and print the differences."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    stated, reason = DEPARTURES.get(scenario.path.stem, (None, None))
    passed = True
    for cpu in scenario.cpus:
        try:
            difference = scenario.difference(ptsight, pttc, cpu, folder)
        except Failure as failure:
            difference = str(failure)
        name = f"{scenario.path.stem}{f' on {cpu}' if cpu else ''}"
        if stated and difference and stated in difference:
            print(f"{name} differs on purpose: {reason}")
        elif stated or difference:
            print(f"{name}: {difference or 'the flow is as in libipt'}"
                  + (f"; the stated outcome is {stated!r}" if stated else ""))
            passed = False
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "ptsight", "libipt", "scratch":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()

    scenarios = [Scenario(path) for path in sorted(arguments.libipt.glob("test/src/*.ptt"))]
    with_flow = [scenario for scenario in scenarios if scenario.has_flow]
    if not with_flow:
        sys.exit(f"{arguments.libipt} has no scenarios in test/src; name a checkout of libipt")
    try:
        pttc = build_pttc(arguments.libipt, arguments.scratch / "libipt")
    except Failure as failure:
        sys.exit(f"cannot build pttc: {failure}")

    passed = [scenario.path.stem for scenario in with_flow
              if passes(scenario, arguments.ptsight, pttc,
                        arguments.scratch / "scenarios" / scenario.path.stem)]
    departures = sum(name in DEPARTURES for name in passed)
    runs = sum(len(scenario.cpus) for scenario in with_flow)
    print(f"The flow is libipt's in {len(passed) - departures} of {len(with_flow)} scenarios, and "
          f"differs as stated in {departures} ({runs} runs, one for each CPU named). "
          f"{len(scenarios) - len(with_flow)} more state no flow.")
    sys.exit(len(passed) != len(with_flow))


if __name__ == "__main__":
    main()
