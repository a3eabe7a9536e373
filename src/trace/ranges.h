// Decoding parts of streams in any order, each apart from what came before it.
#pragma once

#include "trace/trace.h"

/** Bytes of one stream that have no hole, from a multiple of the unit to the next at most. */
struct range_of_stream {
	uint32_t stream;
	uint64_t lead_in; // where a decoder should begin, to be in step by `start`
	uint64_t start, end;
	uint64_t order; // in which a decoder of the whole trace is likely to come to it
};

struct ranges {
	VECTOR(struct range_of_stream) all; // by their order
};

/** The trace must merge, and have had all its records but no work. False without memory. */
bool trace_list_ranges(const struct trace *trace, uint64_t unit, struct ranges *ranges);

/** Returns the decoder of @range's stream as if it had just been made, and makes it the current
 * one. */
struct decoder *trace_rewind(struct trace *trace, const struct range_of_stream *range);

/** Returns where one read from @offset ends, at @end at the latest. */
uint64_t trace_step_end(const struct trace *trace, uint64_t offset, uint64_t end);

/** Reads such bytes of the current stream, to be decoded next. */
int trace_read_at(struct trace *trace, uint64_t offset, uint8_t *bytes, size_t size,
		  struct ptsight_error *error);

/** The host function of the current stream's decoder, except that it never pauses. */
bool trace_enter_now(struct trace *trace);

/** Returns a number that changes with the current stream's turn, thread or program. */
uint64_t trace_turn_key(const struct trace *trace);

/** Returns a number that names the code of the current stream's thread, in any reading of the
 * trace. */
uint64_t trace_program_key(const struct trace *trace);
