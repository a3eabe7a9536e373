// Warnings, for whoever can show them: the library itself never prints.
#pragma once

#include "base/macros.h"

struct teller {
	void (*take)(void *context, const char *line); // which may quote any bytes
	void *context;
};

PRINTF(2) void tell(const struct teller *teller, const char *format, ...);
