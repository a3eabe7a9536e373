// The buffer that lines are put together in. It is flushed as it fills, or else keeps only the last
// so many events.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/macros.h"
#include "base/vector.h"

#define OUTPUT_FLUSH_BYTES 65536

struct span {
	const char *bytes;
	size_t size;
};

struct output {
	FILE *out;
	VECTOR(char) text;
	int error; // an errno; from then on nothing is written

	size_t retractable_bytes; // 0, or those of the latest event; set it before that ends

	uint64_t last;	   // 0 to write everything
	const void *owner; // of the events from here on
	VECTOR(struct event_end {
		size_t at;
		uint64_t time_ns;
		const void *owner;
	}) ends;
};

/** Returns where @size more bytes go, or NULL without memory. */
char *output_grow(struct output *output, size_t size);

/** Takes @size more bytes, and returns where they are, or NULL without memory. */
static inline char *output_take(struct output *output, size_t size)
{
	char *at = likely(output->text.count + size < output->text.capacity)
			   ? output->text.items + output->text.count
			   : output_grow(output, size);
	output->text.count += likely(at) ? size : 0;
	return at;
}

static inline void put_bytes(struct output *output, const char *bytes, size_t size)
{
	char *at = output_take(output, size);
	if (likely(at && size))
		memcpy(at, bytes, size);
}

static inline void put_span(struct output *output, struct span span)
{
	put_bytes(output, span.bytes, span.size);
}

static inline void put_string(struct output *output, const char *text)
{
	put_bytes(output, text, strlen(text));
}

static inline void put_spaces(struct output *output, size_t count)
{
	char *at = count ? output_take(output, count) : NULL;
	if (at)
		memset(at, ' ', count);
}

/** Puts @number in decimal, after spaces up to @width. */
void put_decimal(struct output *output, uint64_t number, size_t width);

PRINTF(2) void put_format(struct output *output, const char *format, ...);

/** Marks the end of an event's lines. */
void output_end_event(struct output *output, uint64_t time_ns);

/** Takes back the latest event, if that is retractable. */
void output_retract(struct output *output);

/** Returns the time of the first event that is kept, or 0 if there are fewer than wanted. */
uint64_t output_kept_since(const struct output *output);

/** Drops all but the last events that are wanted. */
void output_trim(struct output *output);

/** Writes what is kept. */
void output_flush(struct output *output);

void output_fini(struct output *output);
