"""Each kind of packet and each erratum, in a few instructions whose flow is known."""

import json
from pathlib import Path

import pytest

import foreign
from harness import ptsight, report, stacks
from packets import (ABORT, BEGIN, COMMIT, MODE_16, MODE_32, MODE_64, OVF, PAD, PSB, PSBEND, STOP,
                     Program, cbr, cyc, function, fup, mtc, pgd, pge, pip, ptw, stop_at, sync, tip,
                     tma, tnt, tsc)

BROADWELL, SKYLAKE, SKYLAKE_SERVER = (["--cpu", cpu] for cpu in ("6/61/4", "6/94/3", "6/85/4"))
LINE = "a: nop; b: nop; c: nop; d: hlt"
FORK = "a: nop; b: jz e; c: nop; d: jmp *%rax; e: nop; f: nop; g: hlt"
VMCS, MWAIT, PWRE = b"\x02\xc8" + bytes(5), b"\x02\xc2" + bytes(8), b"\x02\x22\x00\x10"
EXSTOP, EXSTOP_IP, PWRX = b"\x02\x62", b"\x02\xe2", b"\x02\xa2" + bytes(5)
EVD, CFE, CFE_IP = b"\x02\x53" + bytes(9), b"\x02\x13\x01\x0e", b"\x02\x13\x82\x00"
WINDOW_BYTES = 4096  # that the decoder takes at a time
MNT = b"\x02\xc3\x88" + bytes(8)

# The code, its packets, the instructions that ran, the gaps, and any options.
SCENARIOS = {
    "long tnt": ("a: loop a; b: nop; c: hlt",
                 lambda p: sync(p.a) + tnt("t" * 9 + "n") + stop_at(p.c), "a" * 10 + "b"),
    "deferred tip": ("a: jz b; b: call *%rax; c: hlt; d: jz e; e: nop; f: hlt",
                     lambda p: sync(p.a) + tnt("tn") + tip(p.d) + stop_at(p.f), "abde"),
    "timing": (FORK, lambda p: sync(p.a, tsc(9), tma(1, 2), cbr(8)) + cyc(3) + PAD + mtc(1)
               + cyc(70000) + tnt("t") + MNT + cyc(40) + stop_at(p.g), "abef"),
    "ptwrite": ("a: ptwrite %rax; b: ptwrite %rax; c: nop; d: hlt",
                lambda p: sync(p.a) + ptw(1) + ptw(2, True) + fup(p.b) + stop_at(p.d), "abc"),
    "commit": (LINE, lambda p: sync(p.a) + BEGIN + fup(p.b) + COMMIT + fup(p.c) + stop_at(p.d),
               "abc"),
    "abort": (FORK, lambda p: sync(p.a, BEGIN) + ABORT + fup(p.b) + tip(p.f) + stop_at(p.g), "af"),
    "overflow": (FORK, lambda p: sync(p.a) + tnt("n") + OVF + mtc(4) + fup(p.f) + stop_at(p.g),
                 "abf", {"overflow": 1}),
    "overflow in psb": (LINE, lambda p: PSB + MODE_64 + OVF + pge(p.b) + stop_at(p.d), "bc",
                        {"overflow": 1}),
    "power": (LINE, lambda p: sync(p.a) + MWAIT + PWRE + EXSTOP_IP + fup(p.b) + PWRX + EXSTOP
              + stop_at(p.d) + STOP, "abc"),
    "paging": ("a: mov %rax, %cr3; b: jmp c; c: mov %rax, %cr3; d: hlt",
               lambda p: sync(p.a, pip(0x1000)) + pip(0x2000) + pgd(), "abc"),
    "vm entry": ("a: vmresume; b: hlt; c: nop; d: hlt",
                 lambda p: sync(p.a) + VMCS + pip(0x3000) + tip(p.c) + stop_at(p.d), "ac"),
    "event trace": ("a: nop; b: cli; c: nop; d: hlt; e: iretq",
                    lambda p: sync(p.a) + EVD + CFE + fup(p.b) + tip(p.e) + CFE_IP + fup(p.e)
                    + tip(p.b) + MODE_64 + fup(p.c) + stop_at(p.d), "aebc"),
    "trigger": (LINE, lambda p: sync(p.a) + b"\xd9\xc0\x01\x0d\x0d" + fup(p.b) + stop_at(p.d),
                "abc"),
    "pebs blocks": (FORK, lambda p: sync(p.a) + b"\x02\x63\x81\x0c\x0d\x0d\x0d\x0d" + cyc(2)
                    + b"\x02\x63\x01\x04" + b"\x0d" * 8 + b"\x02\xb3" + fup(p.a) + tnt("t")
                    + stop_at(p.g), "abef"),
    "32-bit": ("a: sysretl; .code32; b: inc %eax; c: call f; d: dec %eax; e: hlt; f: ret",
               lambda p: sync(p.a) + MODE_32 + tip(p.b) + tnt("t") + stop_at(p.e), "abcfd"),
    "16-bit": (".code16; a: mov $1, %ax; b: mov 300(%bx), %ax; c: nop; d: hlt",
               lambda p: sync(p.a, mode=MODE_16) + stop_at(p.d), "abc"),
    "jmpabs": ("a: .byte 0xd5, 0, 0xa1; .quad 0; b: nop; c: hlt",
               lambda p: sync(p.a) + tip(p.b) + stop_at(p.c), "ab"),
    "jump out of a filter": ("a: jmp b; b: jmp d; c: hlt; d: nop; e: syscall",
                             lambda p: sync(p.a) + pgd(p.d), "ab"),
    "missing code": (FORK, lambda p: sync(p.d) + tip(16) + tnt("tt") + tip(32) + tip(p.f)
                     + stop_at(p.g), "df", {"missing_code": 1}),
    "mismatch": (FORK, lambda p: sync(p.a) + tip(p.f) + stop_at(p.g), "abf", {"mismatch": 1}),
    "bad packet": (LINE, lambda p: sync(p.a) + b"\xc9junk" + sync(p.c) + stop_at(p.d), "c",
                   {"bad_packet": 1}),
    "BDM64": (FORK, lambda p: sync(p.a, BEGIN) + tnt("n") + ABORT + fup(p.e) + tip(p.f)
              + stop_at(p.g), "abf", {}, BROADWELL),
    "BDM70": (LINE, lambda p: sync(p.a) + pge(p.c) + stop_at(p.d), "c"),
    "SKD007": (LINE, lambda p: sync(p.a) + cyc(999)[:1] + OVF + fup(p.c) + stop_at(p.d), "c",
               {"overflow": 1}, SKYLAKE),
    "SKD010": (FORK, lambda p: sync(p.a) + OVF + tnt("t") + tip(p.f) + stop_at(p.g), "f",
               {"overflow": 1}),
    "SKD022": ("a: nop; b: vmlaunch; c: hlt", lambda p: sync(p.a) + stop_at(p.b), "ab", {},
               SKYLAKE),
    "SKL014": ("a: jmp b; b: jmp d; c: hlt; .org 0x100; d: nop; e: syscall",
               lambda p: sync(p.a) + pgd(), "ab", {},
               ["--recorded-filter", "filter 0x401000/0x100"]),
    "APL11": (LINE, lambda p: sync(p.a) + OVF + pgd() + pge(p.c) + stop_at(p.d), "c",
              {"overflow": 1}),
    "APL12": (LINE, lambda p: sync(p.a) + OVF + fup(p.b) + pip(0x1000) + pge(p.c) + stop_at(p.d),
              "c", {"overflow": 1}),
    "SKZ84": (LINE, lambda p: sync(p.a, tsc(1), b"\x02\x73\x01\x01\x55\x01\x01\xc9")
              + stop_at(p.d), "abc", {}, SKYLAKE_SERVER),
}


def flow(program, *options):
    lines = ptsight("script", "--insn-trace", "-F", "ip", *options).stdout.split()
    return "".join(program.names[int(line, 16)] for line in lines)


@pytest.mark.quick
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    code, packets, expected, gaps, options = (*SCENARIOS[name], {}, [])[:5]
    program = Program(code)
    Path("raw").write_bytes(packets(program))
    common = ["-i", "raw", "--elf", program.path]
    assert flow(program, *common, *options) == expected
    for decoder in ("best", "eager", "reference"):
        found = report(*common, *options, "--decoder", decoder)
        assert found["totals"]["instructions"] == len(expected)
        assert {kind: count for kind, count in found["gaps"].items() if count} == (gaps or {})
    if options:  # an erratum must not be assumed of every CPU
        assert (flow(program, *common), report(*common)["gaps"]) != (expected, found["gaps"])


@pytest.mark.parametrize("name", ["deferred tip", "abort", "BDM70", "SKD007", "SKD022", "APL12"])
def test_a_window_may_end_at_any_byte(name):
    """These are the packets whose meaning depends on later ones."""
    code, packets, expected, gaps, options = (*SCENARIOS[name], {}, [])[:5]
    program = Program(code)
    data = packets(program)
    for cut in range(len(PSB), len(data)):
        Path("raw").write_bytes(PAD * (WINDOW_BYTES - cut) + data)
        found = report("-i", "raw", "--elf", program.path, *options)
        assert found["totals"]["instructions"] == len(expected), cut
        assert found.gaps == sum((gaps or {}).values()), cut


@pytest.mark.parametrize("late, instructions, gaps", [(128, 129, 0), (129, 0, 1)])
@pytest.mark.parametrize("padding", [0, WINDOW_BYTES])
def test_a_tip_is_deferred_only_so_far(late, instructions, gaps, padding):
    """The jump has run often before, so the fast walks have it."""
    program = Program("a: jmp *%rax; b: loop b; c: jmp a")
    turns = (tip(program.b) + tnt("n")) * 20
    Path("raw").write_bytes(sync(program.a) + (turns + sync(program.a)) * 9
                            + tnt("t") * late + PAD * padding + tip(program.b) + stop_at(program.b))
    for decoder in ("best", "eager", "scalar"):
        found = report("-i", "raw", "--elf", program.path, "--decoder", decoder)
        assert (found["totals"]["instructions"] - 9 * 20 * 3, found.gaps) == (instructions, gaps)


@pytest.mark.quick
@pytest.mark.parametrize("cuts", [[2], [5], [2, 3, 4]], ids=str)
def test_an_instruction_may_lie_across_images(cuts):
    """It runs often enough for the fast walks to meet it. Each part has a file of its own."""
    code, start, turns = bytes.fromhex("90" "b878563412" "75f8" "f4"), 0x1000, 41
    images = []
    for first, end in zip([0, *cuts], [*cuts, len(code)]):
        Path(f"part{first}").write_bytes(code[first:end])
        images.append(f"--image=part{first}:{start + first:#x}")
    Path("raw").write_bytes(sync(start) + tnt("t" * (turns - 1) + "n") + stop_at(start + 8))
    lines = ptsight("script", "--insn-trace", "-F", "ip", "-i", "raw", *images).stdout.split()
    assert lines == ["1000", "1001", "1006"] * turns
    for decoder in ("best", "eager", "reference"):
        found = report("-i", "raw", *images, "--decoder", decoder)
        assert (found["totals"]["instructions"], found.gaps) == (3 * turns, 0)
    found = report("-i", "raw", *images[:-1])
    assert (found["totals"]["instructions"], found["gaps"]["missing_code"]) == (1, 1)


@pytest.mark.quick
def test_dump_names_every_packet():
    Path("raw").write_bytes(
        b"cut" + sync(1, tsc(5), tma(6, 7), cbr(8), pip(0x9000), VMCS) + tnt("tn") + tip(2) + PAD
        + pgd() + pge(3) + BEGIN + mtc(4) + cyc(5000) + ptw(10) + MWAIT + PWRE + EXSTOP + PWRX + EVD
        + CFE + MNT + b"\xd9\x00\x01\x02\x63\x81\x0c\x01\0\0\0\x02\x33" + OVF + STOP)
    stats = json.loads(ptsight("dump", "--stats", "--json", "-i", "raw").stdout)
    assert stats["packets"].pop("invalid") == 0 and set(stats["packets"].values()) == {1}
    assert stats["unsynchronised_bytes"] == 3
    text = ptsight("dump", "-i", "raw").stdout
    for line in ("00000003  psb", "tnt TN", "tip 0x2", "pip 0x9000", "cyc 5000", "bip 1: 0x1"):
        assert f" {line}\n" in text


CALLS = (function("outer", "nop; call *%rax; call *%rax; end: hlt") + function("inner", "nop; ret"))


def timed(program, packets, config, **options):
    foreign.File(foreign.PT | foreign.TSC | config, **options).start(7, program.path).packets(
        7, packets).write()
    found = report()
    return found, [[found.symbol(name)[key] for key in ("self_cycles", "total_cycles",
                                                        "self_time_ns")]
                   for name in ("outer", "inner")]


@pytest.mark.quick
def test_cycles_and_time_are_charged_to_functions():
    p = Program(CALLS)
    found, figures = timed(p, sync(None, tsc(1000), cbr(20)) + cyc(900) + pge(p.outer) + cyc(10)
                           + tip(p.inner) + cyc(100) + tnt("t") + cbr(5) + cyc(20) + tip(p.inner)
                           + cyc(200) + tnt("t") + cyc(4) + stop_at(p.end) + cyc(700), foreign.CYC)
    assert figures == [[34, 334, 5 + 48], [300, 300, 50 + 400]]
    assert (found["totals"]["cycles"], found["overhead_of"]) == (334, "cycles")
    assert found["time_source"] == "hardware"
    assert found.symbol("inner")["ipc"] == pytest.approx(4 / 300)
    assert "share of cycles" in ptsight("report").stdout


@pytest.mark.quick
def test_time_from_the_crystal_clock():
    """An MTC comes every 8 ticks of a crystal that runs at a fiftieth of the TSC."""
    p = Program(CALLS)
    found, figures = timed(
        p, sync(None, tsc(9000), tma(254 * 8 + 2, 30)) + pge(p.outer) + mtc(255) + tip(p.inner)
        + mtc(2) + tnt("t") + tip(p.inner) + mtc(3) + tnt("t") + stop_at(p.end),
        foreign.MTC | 3 << 14, crystal=(100, 2))
    assert figures == [[None, None, 6 * 50 - 30], [None, None, 4 * 400]]
    assert found["overhead_of"] == "instructions"


def test_cycles_are_calibrated_by_mtc_but_not_across_a_psb():
    """A PSB may drop a CYC (SKL168), which would make the cycles after it look slow."""
    p = Program(CALLS)
    _, figures = timed(
        p, sync(None, tsc(1000), tma(0, 0)) + mtc(1) + cyc(200) + mtc(2) + cyc(20) + PSB + PSBEND
        + mtc(3) + pge(p.outer) + tip(p.inner) + cyc(100) + tnt("t") + stop_at(p.outer + 3),
        foreign.MTC | foreign.CYC, crystal=(100, 1))
    assert figures[1] == [100, 100, 50]


def test_calls_through_code_that_a_filter_leaves_out():
    p = Program(function("caller", "call library; back: nop; end: hlt")
                + function("callback", "ret") + function("library", "hlt; inside: hlt"))
    Path("raw").write_bytes(sync() + pge(p.caller) + pgd(p.library) + pge(p.callback)
                            + pgd(p.inside) + pge(p.back) + stop_at(p.end))
    assert stacks("-i", "raw", "--elf", p.path) == [
        (["caller"], 2), (["caller", "library", "[unknown]", "callback"], 1)]


@pytest.mark.quick
def test_an_abort_is_no_signal():
    p = Program(function("main", "call retry; hlt") + function("retry", "nop; call work; hlt")
                + function("work", "nop; fails: hlt"))
    Path("raw").write_bytes(sync(p.main) + BEGIN + fup(p.retry) + ABORT + fup(p.fails)
                            + tip(p.retry) + stop_at(p.retry + 1))
    assert stacks("-i", "raw", "--elf", p.path) == [
        (["main"], 1), (["main", "retry"], 3), (["main", "retry", "work"], 1)]
