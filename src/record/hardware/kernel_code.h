// The running kernel's own code: where it lies, what its functions are called, and a copy of it.
#pragma once

#include "record/backend.h"

/** Finds the function @name of the kernel or a module; false if it is absent or hidden. */
bool kernel_code_find(const char *name, uint64_t *start, uint64_t *size);

/** Sends its mappings, and fills any kernel's folder. What is hidden is a warning. */
int kernel_code_send(struct recorder *recorder, uint64_t time_ns, struct ptsight_error *error);
