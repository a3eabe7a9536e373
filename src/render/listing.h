// An annotated function as lines of text, for annotate and for top.
#pragma once

#include "result/annotation.h"
#include "symbol/source_text.h"

struct listing_line {
	char *text;    // it may hold any bytes
	uint64_t heat; // an instruction's time if that is shown, and otherwise its count
	bool is_source;
};

struct listing {
	char heading[128];
	VECTOR(struct listing_line) lines;
	uint64_t most; // of the heats
	struct source_texts sources;
	struct map doubted; // those of them that the lines say may have changed
};

/** Replaces the lines with those of @function; false without memory. */
bool listing_make(struct listing *listing, const struct summary *summary, uint32_t function);

void auto_listing(struct listing *listing);
