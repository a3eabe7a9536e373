"""Imported into LLDB: gives the double of the kernel the packets of what a thread has just run."""

import os
import time

import lldb

from machine import Script
from packets import fup, pge, pgd, sync, tip, tnt, tsc


def process():
    return lldb.debugger.GetSelectedTarget().GetProcess()


def at(name):
    target = process().GetTarget()
    return target.FindSymbols(name)[0].GetSymbol().GetStartAddress().GetLoadAddress(target)


def ran(data, index=1):
    script = Script()
    script.turn(0, (process().id, process().GetThreadByIndexID(index).id), data)
    with open(os.environ["PTSIGHT_MACHINE"] + "/script", "ab") as file:
        file.write(script.steps)


def start(name):
    return sync(None, tsc(time.monotonic_ns())) + pge(at(name))


def trap(name):
    """An int3 has a FUP with its own address, and a single step one with the next address."""
    return fup(at(name)) + pgd()


def walk(turns, index=1):
    """The thread has run from `walk` to a breakpoint at `middle`, with a PSB every 2 KiB."""
    period = 2048 * 6
    data = start("walk")
    for done in range(0, turns - 1, period):
        taken = min(period, turns - 1 - done)
        data += sync(at("top")) + tnt("tttttt") * (taken // 6) + tnt("t") * (taken % 6)
    ran(data + tnt("n") + trap("middle"), index)


def step():
    """Single-step the selected thread, and print the address of the instruction that ran."""
    thread = process().GetSelectedThread()
    frame, target = thread.GetFrameAtIndex(0), process().GetTarget()
    before, instruction = frame.pc, target.ReadInstructions(frame.addr, 1)[0]
    name, size = instruction.GetMnemonic(target), instruction.size
    is_indirect = name.startswith("ret") or instruction.GetOperands(target).startswith("*")
    thread.StepInstruction(False)
    after = thread.GetFrameAtIndex(0).pc
    is_conditional = name.startswith("j") and not name.startswith("jmp")
    branch = (tip(after) if is_indirect else
              tnt("n" if after == before + size else "t") if is_conditional else b"")
    ran(pge(before) + branch + fup(after) + pgd(), thread.GetIndexID())
    print(f"stepped {before:#x}")
