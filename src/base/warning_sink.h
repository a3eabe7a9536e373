// Warnings, for whoever can show them: the library itself never prints.
#pragma once

#include "base/macros.h"

struct warning_sink {
	void (*take)(void *context, const char *line); // which may quote any bytes
	void *context;
};

/** @warnings may be NULL, for nobody. */
PRINTF(2) void send_warning(const struct warning_sink *warnings, const char *format, ...);
