// Stored input: tells a file's kind from its content, and feeds it to a trace piece by piece.
#pragma once

#include "perfdata/reader.h"
#include "trace/trace.h"

/** Code for a raw trace. */
struct code_option {
	const char *path;
	bool is_elf;	  // map its executable segments; otherwise one range of it
	bool has_address; // an ELF file may go where it was linked for
	uint64_t address; // of the range, or of the ELF file's lowest segment
	uint64_t offset;
	uint64_t size; // 0: to the end of the file
};

struct source {
	struct input input;
	struct reader reader;
	bool is_raw;
};

/** Opens @path ("-" for standard input) for @trace, whose observer is set. Always close it. */
int source_open(struct source *source, const char *path, const struct code_option *code,
		size_t code_count, struct trace *trace, struct ptsight_error *error);

/** Feeds the next piece. Returns 1, or 0 once the trace is finished. */
int source_feed(struct source *source, struct trace *trace, struct ptsight_error *error);

void source_close(struct source *source);

static inline void auto_source(struct source *source)
{
	source_close(source);
}

#define SOURCE_CLOSED ((struct source){ .input.fd = -1 })
