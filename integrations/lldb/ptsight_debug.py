"""What `ptsight debug` has LLDB do first: load the commands, connect, and run the user's."""

import contextlib
import json
import os

import lldb

PACKET_TIMEOUT_SECONDS = 600  # the stub decodes a ring while LLDB waits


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


def start(debugger: lldb.SBDebugger, is_batch: bool) -> None:
    """LLDB's own batch would end at the first error or crash, where this one goes on."""
    script = os.path.join(os.environ.pop("PTSIGHT_SCRIPTS"), "processor_trace.py")
    was_async = debugger.GetAsync()
    debugger.SetAsync(False)
    succeeded = all(run(debugger, command).Succeeded() for command in [
        f"command script import {quoted(script)}",
        f"settings set plugin.process.gdb-remote.packet-timeout {PACKET_TIMEOUT_SECONDS}",
        "settings set target.preload-symbols false",
        *["settings set auto-confirm true"] * is_batch,
        f"process connect -p gdb-remote unix-connect://{os.environ.pop('PTSIGHT_SOCKET')}"])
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
