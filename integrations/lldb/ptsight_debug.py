"""What `ptsight debug` has LLDB do first: load the commands, connect, and run the user's."""

import contextlib
import json
import os
import shlex
import socket

import lldb

PACKET_TIMEOUT_SECONDS = 600  # the stub decodes a ring while LLDB waits
SOCKET = os.environ["PTSIGHT_SOCKET"]
CONNECT = f"process connect -p gdb-remote unix-connect://{SOCKET}"


def selection(debugger: lldb.SBDebugger) -> lldb.SBExecutionContext:
    """Without this a command would get what was selected when the script began."""
    target = debugger.GetSelectedTarget()
    thread = target.GetProcess().GetSelectedThread()
    choices = (thread.GetSelectedFrame(), thread, target.GetProcess())
    return lldb.SBExecutionContext(next((each for each in choices if each.IsValid()), target))


def run(debugger: lldb.SBDebugger, command: str) -> lldb.SBCommandReturnObject:
    result = lldb.SBCommandReturnObject()
    result.SetImmediateOutputFile(lldb.SBFile(1, "w", False))
    result.SetImmediateErrorFile(lldb.SBFile(2, "w", False))
    # LLDB gives Python a pipe that a thread empties at leisure, so what a command printed there
    # would come out of turn, or never.
    with open(1, "w", closefd=False) as output, open(2, "w", closefd=False) as errors:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            debugger.GetCommandInterpreter().HandleCommand(command, selection(debugger), result)
    return result


def quoted(text: str) -> str:
    return '"' + "".join("\\" * (letter in '\\"`') + letter for letter in text) + '"'


def start_program(arguments: list[str]) -> bool:
    """Has the stub start the program anew, for LLDB's next connection."""
    packet = ";".join(["qPtsightRun", "", *(os.fsencode(word).hex() for word in arguments)])
    with socket.socket(socket.AF_UNIX) as stub:
        stub.connect(SOCKET)
        stub.sendall(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())
        reply = b""
        while b"#" not in reply and (more := stub.recv(4096)):
            reply += more
    return b"$T" in reply


class Run:
    """In place of LLDB's own, which would start the program without the recorder."""

    def __init__(self, debugger: lldb.SBDebugger, names: dict[str, object]) -> None:
        self.arguments: list[str] = []

    def get_short_help(self) -> str:
        return "Start the program again under ptsight, with these arguments or the last ones."

    def __call__(self, debugger: lldb.SBDebugger, command: str, context: lldb.SBExecutionContext,
                 result: lldb.SBCommandReturnObject) -> None:
        try:
            self.arguments = shlex.split(command) or self.arguments
        except ValueError as problem:
            result.SetError(f"cannot read the arguments: {problem}")
            return
        was_async = debugger.GetAsync()
        debugger.SetAsync(False)
        debugger.GetSelectedTarget().GetProcess().Kill()
        connecting = lldb.SBCommandReturnObject()
        if start_program(self.arguments):
            debugger.GetCommandInterpreter().HandleCommand(CONNECT, connecting)
        debugger.SetAsync(was_async)
        if connecting.Succeeded():
            debugger.GetCommandInterpreter().HandleCommand(
                "process continue", selection(debugger), result)
        else:
            result.SetError(connecting.GetError() or "the program did not start")


def start(debugger: lldb.SBDebugger, is_batch: bool) -> None:
    """LLDB's own batch would end at the first error or crash, where this one goes on."""
    script = os.path.join(os.environ.pop("PTSIGHT_SCRIPTS"), "processor_trace.py")
    # From LLDB 21 on, a status line takes the last row of the terminal, which the program shares.
    debugger.GetCommandInterpreter().HandleCommand("settings set show-statusline false",
                                                   lldb.SBCommandReturnObject())
    was_async = debugger.GetAsync()
    debugger.SetAsync(False)
    succeeded = all(run(debugger, command).Succeeded() for command in [
        f"command script import {quoted(script)}",
        f"settings set plugin.process.gdb-remote.packet-timeout {PACKET_TIMEOUT_SECONDS}",
        "settings set target.preload-symbols false",
        *["settings set auto-confirm true"] * is_batch,
        f"command script import {quoted(__file__)}",
        "command unalias run", "command unalias r",
        "command script add --class ptsight_debug.Run --synchronicity current run",
        "command alias r run",
        CONNECT])
    for command in json.loads(os.environ.pop("PTSIGHT_COMMANDS")) if succeeded else []:
        os.write(1, f"(lldb) {command}\n".encode())
        result = run(debugger, command)
        if result.GetStatus() == lldb.eReturnStatusQuit:
            is_batch = True
            break
        succeeded &= result.Succeeded()
    debugger.SetAsync(was_async)
    if is_batch:
        os._exit(0 if succeeded else 1)
