// Address filters, from what people type to what the kernel takes.
#pragma once

#include "record/recorder.h"

#define FILTER_BYTES 4096 // the kernel reads no more

/**
 * Writes the filters of @options to @text, for a CPU with @max_ranges. A function without a file is
 * looked for in @program, unless that is "", and then in the kernel if that is traced.
 */
int filter_make(const struct recorder_options *options, const char *program, unsigned max_ranges,
		char text[FILTER_BYTES], struct ptsight_error *error);
