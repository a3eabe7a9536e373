// The folder beside a trace with the kernel's code and symbols, as perf record --kcore makes it.
#pragma once

#include <elf.h>
#include <stdbool.h>

#include "base/error.h"

/** Makes @folder unless it is there, and a new file in it. Returns that, or an error. */
int kernel_folder_create(const char *folder, const char *name, struct ptsight_error *error);

/** Returns the header of a kcore file, which its @segments follow. */
Elf64_Ehdr kernel_core_header(uint16_t segments);

void kernel_folder_remove(const char *folder);

/** Moves the folder beside the trace @from, if there is one, to beside @to. */
bool kernel_folder_move(const char *from, const char *to);
