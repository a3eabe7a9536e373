"""Watchpoints and catch syscall, in real LLDB and GDB."""

import shutil

import pytest

from harness import build_text, run
from test_debug import assert_in_order, command_line

PROGRAM = r"""
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
struct { char name[12]; int balance; long busy; } account;
char input[8];
void spin(void) { for (long i = 0; i < 20000000; i++) account.busy++; }
void rename_account(const char *name) { strcpy(account.name, name); }
void *thief(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    account.balance = -5;
    return NULL;
}
void first(void) {}
void second(void) {}
int main(void) {
    int ends[2];
    pthread_t thread;
    signal(SIGTRAP, SIG_IGN);
    spin();
    rename_account("twelve bytes!");
    pthread_create(&thread, NULL, thief, NULL);
    pthread_join(thread, NULL);
    pipe(ends);
    write(ends[1], "k", 1);
    read(ends[0], input, 1);
    first();
    second();
    printf("balance %d\n", account.balance);
}
"""


@pytest.fixture
def debug():
    if not shutil.which("gdb") or not (shutil.which("lldb") or shutil.which("lldb-19")):
        pytest.skip("gdb or lldb is not installed")
    program = build_text(PROGRAM, "-O0", "-Wl,-z,now")

    def batch(debugger, *commands, status=0):
        line = command_line(debugger, program, "", commands, "--batch")
        return run("sh", "-c", '"$@" 2>&1', "sh", *line, status=status, timeout=120).stdout
    return batch


def test_gdb_finds_each_writer(debug):
    text = debug("gdb", "break main", "continue", "watch account.balance", "watch input[0]",
                 "record btrace pt", "continue", "backtrace 2", "record function-call-history",
                 "record stop", "continue", "continue", "backtrace", "continue")
    assert_in_order(text, "Hardware watchpoint 2", "New value = 33", r"#1 .* in rename_account",
                    r"^\d+\s+rename_account", "Thread 2 .*hit Hardware watchpoint 2",
                    "New value = -5", "^thief", "New value = 107 'k'", "#[0-3] .*read", "in main",
                    "^balance -5", "exited normally")


def test_lldb_finds_each_writer(debug):
    text = debug("lldb", "b main", "continue", "processor-trace start all",
                 "watchpoint set variable account.balance", "continue",
                 "processor-trace show-calls -c 4", "continue", "continue")
    assert_in_order(text, "new value: 33", "show-calls", "rename_account", "new value: -5",
                    "thief", "^balance -5")


def test_a_call_and_a_return_can_hit_one(debug):
    text = debug("gdb", "break first", "continue", "awatch -l *(long *)($rbp + 8)", "continue",
                 "continue", "continue", "delete", "continue")
    assert_in_order(text, "Value = ", "^main ", "Old value", "^second ", "Value = ", "^main ",
                    "^balance -5")


def test_more_than_the_cpu_has_are_refused(debug):
    text = debug("gdb", "break main", "continue", "watch account", "watch input[0]",
                 "watch input[7]", "continue", "delete", "continue", status=None)
    assert_in_order(text, "Could not insert hardware watchpoint", "^balance -5")


def test_detaching_leaves_none(debug):
    text = debug("gdb", "break main", "continue", "watch account.balance", "continue", "detach")
    assert_in_order(text, "New value = 33", "^balance -5")


def test_catch_syscall(debug):
    text = debug("gdb", "break main", "continue", "catch syscall pipe2 read", "continue",
                 "continue", "continue", "print input[0]", "continue", "print input[0]",
                 "print $rax", "continue")
    assert_in_order(text, r"call to syscall pipe2", r"returned from syscall pipe2",
                    r"call to syscall read", "= 0 ", r"returned from syscall read", "= 107 ",
                    "= 1$", "^balance -5")
