// The names of x86-64 Linux's system calls.
#pragma once

#include <stdint.h>

/** Returns NULL for a number that the kernel's headers did not have when ptsight was built. */
const char *syscall_name(uint32_t number);
