// An annotated function as lines of text, for annotate and for top.
#pragma once

#include "analysis/annotation.h"
#include "cli/study.h"

struct listing_line {
	char *text; // it may hold any bytes
	uint64_t count;
	bool is_source;
};

struct listing {
	char heading[128];
	VECTOR(struct listing_line) lines;
	uint64_t most;	    // of the counts
	struct map sources; // from a hash of the path to the file's lines
};

/** Replaces the lines with those of @function; false without memory. */
bool listing_make(struct listing *listing, const struct study *study, uint32_t function);

void auto_listing(struct listing *listing);

/** Writes the instruction as text, with the name of what it refers to, and returns @text. */
const char *describe_instruction(struct modules *modules, uint32_t function,
				 const struct annotated *annotated, char *text, size_t size);
