// What the kernel may write in the program's memory for a system call. Each answer errs towards
// more.
#pragma once

#include "syscalls.h"

/** Tells whether @call, which may be another thread's, can change or unmap any byte of @span. */
bool call_may_write(const struct call *call, struct span span);

enum hidden_writer {
	WRITER_NONE,
	WRITER_OF_OWN,	  // from now on the kernel can write at any time, or despite protections
	WRITER_OF_OTHERS, // and in other processes too
};

enum hidden_writer call_hidden_writer(const struct call *call);
