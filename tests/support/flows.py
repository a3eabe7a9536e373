"""Random programs, and their runs encoded as hardware would: with time, interrupts and aborts."""

import random

import foreign
from packets import (ABORT, BEGIN, COMMIT, PAD, Program, cbr, cyc, fup, mtc, pgd, pge, stop_at,
                     sync, tip, tma, tnt, tsc)

FUNCTIONS, LENGTH = 12, 14
NONTURBO, RATIO, CRYSTAL, MTC_SHIFT = 10, 20, 25, 2
KINDS = ["nop"] * 7 + ["jz"] * 4 + ["jmp", "call", "call", "call *%rax", "jmp *%rax", "syscall"]


def make_program(chance):
    """Return it with each instruction's kind and target. Calls and jumps only go forward."""
    code, text = [], ""
    for number in range(FUNCTIONS):
        text += f".type f{number}, @function\nf{number}:\n"
        for at in range(number * LENGTH, end := (number + 1) * LENGTH):
            kind = "ret" if at == end - 1 else chance.choice(KINDS)
            kind = "nop" if "call" in kind.split() and number == FUNCTIONS - 1 else kind
            target = (chance.randrange(number + 1, FUNCTIONS) * LENGTH if "call" in kind.split()
                      else chance.randrange(number * LENGTH, end) if kind == "jz"
                      else chance.randrange(at + 1, max(end, at + 2)))
            code.append((kind, target))
            text += f"_{at}: {kind} {f'_{target}' if kind in ('jz', 'jmp', 'call') else ''}\n"
        text += f".size f{number}, . - f{number}\n"
    return Program(text), code


class Run:
    def __init__(self, seed, config, steps=3000):
        self.chance = random.Random(seed)
        self.config = config
        self.program, self.code = make_program(self.chance)
        self.addresses = sorted(self.program.names)
        self.out, self.outcomes = [], ""
        self.cycles = self.cycles_told = 20000
        self.calls, self.compressible, self.fallback = [], 0, None
        self.synchronise(None)
        self.put(pge(self.addresses[0]))
        at = 0
        for _ in range(steps):
            at = self.step(self.disturb(at))
        self.put(stop_at(self.addresses[at]))

    def ticks(self):
        return self.cycles * NONTURBO // RATIO

    def tell_cycles(self):
        threshold = self.config >> 19 & 15
        passed = self.cycles - self.cycles_told
        if self.config & foreign.CYC and passed >= (1 << threshold - 1 if threshold else 1):
            self.out.append(cyc(passed))
            self.cycles_told = self.cycles

    def flush(self):
        if self.outcomes:
            self.out.append(tnt(self.outcomes))
        self.outcomes = ""

    def put(self, packet):
        self.flush()
        self.tell_cycles()
        self.out.append(packet + PAD * self.chance.randrange(2))

    def outcome(self, taken):
        if not self.outcomes:
            self.tell_cycles()
        self.outcomes += "t" if taken else "n"
        if len(self.outcomes) == 6 or self.chance.random() < 0.3:
            self.flush()

    def spend(self, cycles):
        before = self.ticks() // CRYSTAL >> MTC_SHIFT
        self.cycles += cycles
        for period in range(before, self.ticks() // CRYSTAL >> MTC_SHIFT):
            if self.config & foreign.MTC:
                self.put(mtc(period + 1))

    def synchronise(self, ip):
        clock = [tsc(self.ticks()), cbr(RATIO), COMMIT if self.fallback is None else BEGIN]
        if self.config & foreign.MTC:
            clock.insert(1, tma(*divmod(self.ticks(), CRYSTAL)))
        self.put(sync(ip, *clock))
        self.compressible = 0

    def leave(self, at):
        self.put(pgd())
        self.spend(self.chance.randrange(500))
        self.put(pge(self.addresses[at]))

    def disturb(self, at):
        pick, ip = self.chance.random(), self.addresses[at]
        is_system = self.code[at][0] == "syscall"
        if self.fallback is not None and (pick < 0.05 or is_system):
            self.put(ABORT + fup(ip))
            at, self.calls = self.fallback
            self.fallback, self.compressible = None, 0
            self.put(tip(self.addresses[at]))
        elif self.fallback is not None and pick < 0.1:
            self.put(COMMIT + fup(ip))
            self.fallback = None
        elif self.fallback is None and pick < 0.01 and not is_system:
            self.put(BEGIN + fup(ip))
            self.fallback = at, list(self.calls)
        elif self.fallback is None and pick < 0.02:
            self.put(fup(ip))
            self.leave(at)
        elif pick > 0.997:
            self.synchronise(ip)
        return at

    def step(self, at):
        kind, target = self.code[at]
        self.spend(self.chance.choice([0, 1, 1, 2, 30]))
        if "call" in kind.split():
            self.calls.append(at + 1)
            self.compressible += 1
        if kind == "jz":
            self.outcome(taken := self.chance.random() < 0.4)
            return target if taken else at + 1
        if kind == "ret":
            target = self.calls.pop() if self.calls else 0
            self.outcome(True) if self.compressible else self.put(tip(self.addresses[target]))
            self.compressible = max(self.compressible - 1, 0)
        if "*" in kind:
            self.put(tip(self.addresses[target]))
        if kind == "syscall":
            self.leave(at + 1)
        return at + 1 if kind in ("nop", "syscall") else target

    def write(self):
        file = foreign.File(foreign.PT | foreign.TSC | self.config | MTC_SHIFT << 14,
                            crystal=(CRYSTAL, 1), nonturbo=NONTURBO)
        return file.start(7, self.program.path).packets(7, b"".join(self.out)).write()
