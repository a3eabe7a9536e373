"""Writing the Exec and Branch log that gem5 would, for a true sequence of addresses."""

import random
import re

from harness import BUILD, run


def disassemble(program):
    """Return the text of each instruction, by its address."""
    listing = run("objdump", "-d", "--no-show-raw-insn", program).stdout
    return {int(address, 16): text
            for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", listing, re.M)}


def single_step(program):
    steps = program.with_suffix(".steps")
    run(BUILD / "tests/single_step", steps, program)
    return [int(address, 16) for address in steps.read_text().split()]


def is_branch(text):
    return text.startswith(("j", "call", "ret", "loop"))


def has_packet(text):
    return is_branch(text) and ("*" in text or not text.startswith(("jmp", "call")))


class Core:
    """The lines of one core, and what a trace of them must say.

    The model is "simple", "predicting" (a simple CPU with a predictor) or "o3". The detail is
    "macro", "micro" (with symbols too) or "micro-only", as the Exec flags choose.
    """

    def __init__(self, code, addresses, model="simple", detail="macro", name="system.cpu",
                 period=500, cycle=100):
        self.model, self.detail, self.name, self.period = model, detail, name, period
        self.random = random.Random(name)
        self.cycle = cycle
        self.lines = []
        self.times = {}  # the cycle of each instruction that has one in a trace, by its count
        self.branches = []  # the address and the cycle of each, and of each system call
        self.missed = []
        self.number = 0
        self.late = []  # Commit lines, which come after the next instruction's
        for count, address in enumerate(addresses, 1):
            self.execute(count, address, code.get(address, "elsewhere"))
        self.lines += self.late
        self.cycles = max(self.times.values(), default=0)

    def line(self, cycle, text, part=""):
        return f"{cycle * self.period:7}: {self.name}{part}: {text}\n"

    def execute(self, count, address, text):
        self.cycle += self.random.choice((1, 1, 2, 3, 40, 5000))
        late, self.late = self.late, []
        if text.startswith("rep stos"):
            self.predict(address, True)  # a branch within its microcode
        missed = is_branch(text) and self.model != "simple" and self.random.random() < 0.1
        self.lines += late if text == "syscall" else []
        self.put_exec(address, text)
        self.lines += late if text != "syscall" else []
        if is_branch(text):
            self.predict(address, missed)
        self.missed += [address] * missed
        if is_branch(text) or (text == "syscall" and self.model != "o3"):
            self.branches.append((address, self.cycle))
        if has_packet(text) or (text == "syscall" and self.model != "o3"):
            self.times[count] = self.cycle

    def put_exec(self, address, text):
        cycle = self.cycle - (self.random.randrange(7, 60) if self.model == "o3" else 0)
        place = f"{address:#x}" if self.detail == "macro" else f"T0 : {address:#x} @part.1+2"
        if text == "syscall":
            self.lines.append(self.line(cycle, f"{place}    :   syscall    : "))
        elif self.detail == "macro":
            self.lines.append(self.line(cycle, f"{place}    : {text}"))
        else:
            self.lines += [self.line(cycle - 1, f"{place}    : {text}")] * (self.detail == "micro")
            self.lines.append(self.line(cycle - 1, f"{place}. 0 :   OP : ld t1 : MemRead : D=0x1"))
            self.lines.append(self.line(cycle, f"{place}.12 :   OP : wrip t1 : IntAlu : "))

    def predict(self, address, missed):
        if self.model == "simple":
            return
        self.number += 5 * (self.model == "o3")
        squashed = [self.number] * missed
        if self.model == "o3" and self.random.random() < 0.05:
            squashed.append(self.number + 1)  # on a wrong path, so it never commits
        self.lines += [self.line(self.cycle, f"[tid:0] [squash sn:{number}] Mispredicted: "
                                 f"DirectCond, PC:{address:#x}", ".branchPred")
                       for number in squashed]
        # A simple CPU commits a branch when it likes.
        self.late.append(self.line(self.cycle + (self.model != "o3"),
                                   f"Commit branch: sn:{self.number}, PC:{address:#x} DirectCond, "
                                   "pred:1, taken:1, target:0x1", ".branchPred"))
