// Buffered reading of a file or a pipe, in constant memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/io.h"

#define INPUT_BUFFER_BYTES (256ul << 10)

struct input {
	int fd;
	const char *name; // for messages
	uint64_t offset;  // in the file, of the next byte
	uint64_t base;	  // where the file starts in `fd`; not 0 for a part of another
	bool is_seekable;
	uint64_t size;	   // if it is
	size_t read_ahead; // small after a seek, as another is likely to follow
	uint8_t *buffer;
	size_t start, end; // the unread part of the buffer
};

/** Opens @path, or standard input for "-". */
int input_open(struct input *input, const char *path, struct ptsight_error *error);

/** Opens @part, which other threads may read at the same time, and calls it @name. */
int input_open_part(struct input *input, const struct file_part *part, const char *name,
		    struct ptsight_error *error);

void input_close(struct input *input);

/**
 * Makes at least @wanted (at most INPUT_BUFFER_BYTES) bytes available, unless the input ends first.
 * What input_bytes() returned before is void.
 */
int input_fill(struct input *input, size_t wanted, struct ptsight_error *error);

/** Copies a pipe, of which nothing is consumed yet, to a temporary file, so that it can seek. */
int input_make_seekable(struct input *input, struct ptsight_error *error);

/** Moves to @offset: anywhere in a file, and only forward in a pipe. */
int input_seek(struct input *input, uint64_t offset, struct ptsight_error *error);

/** As pread(), in an input that can seek. */
ssize_t input_read_at(const struct input *input, void *bytes, size_t size, uint64_t offset);

static inline size_t input_available(const struct input *input)
{
	return input->end - input->start;
}

static inline const uint8_t *input_bytes(const struct input *input)
{
	return input->buffer + input->start;
}

/** Moves past @size of the available bytes. */
static inline void input_consume(struct input *input, size_t size)
{
	input->start += size;
	input->offset += size;
}
