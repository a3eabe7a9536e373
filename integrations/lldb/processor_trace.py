"""The `processor-trace` commands for LLDB: `command script import processor_trace.py`.

libptsight parses, decodes and formats. Under `ptsight debug` it does so in the stub. Otherwise it
is loaded from beside this file, and traces with Intel PT.
"""

import ctypes
import functools
import os
import shlex
import threading
from typing import Any

import lldb

THREADS = ("\n\nINDEX is a thread's number in `thread list`, and defaults to the selected thread. "
           "`all` is the whole process.")
COMMANDS = {  # the arguments, a summary and the rest of the help
    "start": (
        "[-b BYTES] [INDEX|all]", "Start to trace a thread, or all threads.",
        "Each thread's latest trace is kept in a ring of BYTES: 4096 by default, and otherwise "
        "rounded up to a power of two. K, M and G may follow the number. `all` covers threads "
        "that are yet to start." + THREADS),
    "stop": (
        "[INDEX|all]", "Stop tracing a thread, or all threads.",
        "This drops what has been traced of them." + THREADS),
    "show-trace-options": (
        "[INDEX|all]", "Show how a thread is traced.",
        "It shows the buffer size in bytes, the back end and its configuration." + THREADS),
    "show-instr-log": (
        "[-o OFFSET] [-c COUNT] [INDEX|all]", "Show executed instructions, oldest first.",
        "The last executed instruction is at offset 0. The log starts at OFFSET and runs forward "
        "for COUNT instructions. COUNT defaults to 10, and OFFSET to COUNT - 1." + THREADS),
    "show-calls": (
        "[-c COUNT] [INDEX|all]", "Show the recent call tree, with source lines.",
        "Each line is a stretch in one function, oldest first, and starts with its offset in "
        "the instruction log. COUNT lines are shown, 20 by default." + THREADS),
    "show-profile": (
        "[-c COUNT] [INDEX|all]", "Show the functions that ran the most instructions.",
        "It covers all that the ring holds, and shows COUNT functions, 20 by default." + THREADS),
    "save": (
        "FILE", "Write the trace of all threads to a file.",
        "It is a perf.data file, for `ptsight report`, `ptsight script` and perf."),
}
ALL_THREADS = 0
# What glibc calls first in a new thread, of all that has a name even without debug files.
THREAD_START = "__ctype_init"
BREAKPOINT_NAME = "processor_trace"


class Failure(Exception):
    """The one line that says why a command failed."""


class Error(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("message", ctypes.c_char * 1020)]


class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_uint32), ("backend", ctypes.c_char_p),
                ("ring_bytes", ctypes.c_uint64), ("used_bytes", ctypes.c_uint64),
                ("config", ctypes.c_uint64)]


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(os.path.join(os.path.dirname(os.path.realpath(__file__)),
                                        "libptsight.so.0"))
    except OSError as problem:
        raise Failure(f"cannot load {problem}; import the script that was built or installed")


def call(name: str, *arguments: Any) -> None:
    error = Error()
    if getattr(library(), f"ptsight_tracer_{name}")(*arguments, ctypes.byref(error)) < 0:
        raise Failure(error.message.decode(errors="replace"))


class Tracer:
    """The library's hardware tracer of one process."""

    def __init__(self, process: lldb.SBProcess) -> None:
        self.process = process
        self.target = process.GetTarget()
        self.handle = ctypes.c_void_p()
        self.breakpoint: Any = None
        call("open", process.GetProcessID(), ctypes.byref(self.handle))

    def close(self) -> None:
        self.watch_threads(False)
        library().ptsight_tracer_close(self.handle)

    def run(self, line: bytes, threads: list[tuple[int, int]]) -> str:
        pairs = (ctypes.c_uint32 * (2 * len(threads)))(*(each for pair in threads for each in pair))
        text = ctypes.c_char_p()
        call("run", self.handle, line, pairs, ctypes.c_size_t(len(threads)), ctypes.byref(text))
        output = (text.value or b"").decode(errors="replace")
        library().ptsight_text_free(text)

        options = Options(ctypes.sizeof(Options))
        call("get_options", self.handle, ALL_THREADS, ctypes.byref(options))
        self.watch_threads(options.ring_bytes != 0)
        return output

    def watch_threads(self, wanted: bool) -> None:
        """LLDB tells nobody of a new thread, so a breakpoint that never stops has to."""
        if wanted and self.breakpoint is None:
            self.breakpoint = self.target.BreakpointCreateByName(THREAD_START)
            self.breakpoint.SetScriptCallbackFunction(f"{__name__}.on_thread_start")
            name = lldb.SBBreakpointName(self.target, BREAKPOINT_NAME)
            for allow in name.SetAllowList, name.SetAllowDisable, name.SetAllowDelete:
                allow(False)
            self.breakpoint.AddName(BREAKPOINT_NAME)
        elif not wanted and self.breakpoint is not None:
            self.target.BreakpointDelete(self.breakpoint.GetID())
            self.breakpoint = None


tracers: dict[int, Tracer] = {}  # by LLDB's unique id of the process
lock = threading.RLock()  # breakpoints call back on another thread


def is_alive(process: lldb.SBProcess) -> bool:
    gone = (lldb.eStateInvalid, lldb.eStateUnloaded, lldb.eStateConnected, lldb.eStateDetached,
            lldb.eStateExited)
    return bool(process.IsValid()) and process.GetState() not in gone


def close_finished() -> None:
    for key in [key for key, tracer in tracers.items() if not is_alive(tracer.process)]:
        tracers.pop(key).close()


def on_thread_start(frame: lldb.SBFrame, _location: Any, _names: Any) -> bool:
    with lock:
        close_finished()
        tracer = tracers.get(frame.GetThread().GetProcess().GetUniqueID())
        if tracer:
            # The next command meets the same failure, and can report it.
            library().ptsight_tracer_update(tracer.handle, ctypes.byref(Error()))
    return False


def send_packet(debugger: lldb.SBDebugger, context: lldb.SBExecutionContext, packet: str) -> str:
    """Returns the stub's reply, which is empty if it does not know the packet."""
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(f"process plugin packet send {packet}",
                                                   context, result)
    return str(result.GetOutput() or "").partition("response: ")[2].strip()


def answer(debugger: lldb.SBDebugger, context: lldb.SBExecutionContext, line: bytes) -> str:
    process = context.GetProcess()
    close_finished()
    if not is_alive(process):
        raise Failure("there is no process; start one, or attach to one")
    if process.GetState() not in (lldb.eStateStopped, lldb.eStateCrashed, lldb.eStateSuspended):
        raise Failure("the process is running; stop it with `process interrupt`")
    selected = int(context.GetThread().GetIndexID())
    threads = [(int(thread.GetIndexID()), int(thread.GetThreadID())) for thread in process]
    threads.sort(key=lambda pair: pair[0] != selected)

    if send_packet(debugger, context, "qPtsight") == "OK":
        pairs = ",".join(f"{index}={tid}" for index, tid in threads)
        kind, _, text = send_packet(debugger, context,
                                    f"qPtsight:{pairs}:{line.hex()}").partition(":")
        if kind not in ("out", "err"):
            raise Failure("`ptsight debug` did not answer")
        output = bytes.fromhex(text).decode(errors="replace")
        if kind == "err":
            raise Failure(output)
        return output

    if process.GetPluginName() != "gdb-remote" or \
            process.GetTarget().GetPlatform().GetName() != "host":
        raise Failure("only a live process on this machine can be traced")
    if process.GetUniqueID() not in tracers:
        tracers[process.GetUniqueID()] = Tracer(process)
    return tracers[process.GetUniqueID()].run(line, threads)


def whole_path(arguments: str) -> str:
    """The stub may have another folder than LLDB."""
    try:
        path, = shlex.split(arguments)
    except ValueError:
        raise Failure("save takes the name of one file")
    return f'"{os.path.abspath(os.path.expanduser(path))}"'


class Command:
    name = ""

    def __init__(self, _debugger: lldb.SBDebugger, _names: Any) -> None:
        pass

    def get_short_help(self) -> str:
        return COMMANDS[self.name][1]

    def get_long_help(self) -> str:
        arguments, _, details = COMMANDS[self.name]
        return f"processor-trace {self.name} {arguments}\n\n{details}"

    def __call__(self, debugger: lldb.SBDebugger, arguments: str,
                 context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject) -> None:
        try:
            line = f"{self.name} {whole_path(arguments) if self.name == 'save' else arguments}"
            with lock:
                output = answer(debugger, context, os.fsencode(line))
        except Failure as failure:
            result.SetError(str(failure))
            return
        result.AppendMessage(output.rstrip("\n"))
        result.SetStatus(lldb.eReturnStatusSuccessFinishResult)


def __lldb_init_module(debugger: lldb.SBDebugger, _names: Any) -> None:
    debugger.HandleCommand("command container add --overwrite processor-trace "
                           "--help 'Trace threads, and show how they got to where they are.'")
    for name in COMMANDS:
        # LLDB finds a command's class by its name.
        class_name = name.title().replace("-", "")
        globals()[class_name] = type(class_name, (Command,), {"name": name})
        debugger.HandleCommand(f"command script add --overwrite --class {__name__}.{class_name} "
                               f"processor-trace {name}")
