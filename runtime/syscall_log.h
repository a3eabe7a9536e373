// The arguments and results of the program's system calls, for the recorder.
#pragma once

#include "syscalls.h"

/** Logs what @call is given, before its log_syscall(). */
void syscall_log_arguments(struct call *call);

/** Logs that it has returned @result, and what the kernel has made for it. */
void syscall_log_result(const struct call *call, long result);
