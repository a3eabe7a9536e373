// Reading gem5's debug log, plain or gzip, in constant memory, and splitting its lines.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

#include "base/error.h"
#include "base/text.h"

/** "TICK: OBJECT: MESSAGE". It lasts until the next line is read. */
struct gem5_line {
	uint64_t tick;
	const char *object; // ends in a NUL, as the message does
	size_t object_length;
	const char *message;
};

struct gem5_log {
	gzFile file;
	const char *name;     // for messages
	uint64_t line_number; // of the last line that was read
	bool is_drained;
	bool lacks_newline; // after the last line, which starts with a tick and may be cut
	bool lacks_trailer; // the gzip stream breaks off
	char *buffer;
	size_t start, end; // the unread part of the buffer
};

/** Opens @path, or standard input for "-". Always call gem5_log_close(). */
int gem5_log_open(struct gem5_log *log, const char *path, struct ptsight_error *error);
void gem5_log_close(struct gem5_log *log);

/** Reads the next line that has the form of a debug message. Returns 1, or 0 at the end. */
int gem5_log_read(struct gem5_log *log, struct gem5_line *line, struct ptsight_error *error);

/** Moves *@at past a decimal number, if one is there and has at most 19 digits. */
static inline bool scan_decimal(const char **at, uint64_t *value)
{
	const char *end = *at;
	uint64_t sum = 0;
	for (; (unsigned)(*end - '0') < 10; end++)
		sum = sum * 10 + (unsigned)(*end - '0');
	if (end == *at || end - *at > 19)
		return false;
	*at = end;
	*value = sum;
	return true;
}

/** Moves *@at past a number of up to 64 bits that starts with 0x, if one is there. */
static inline bool scan_hex(const char **at, uint64_t *value)
{
	const char *start = *at;
	if (!scan_word(&start, "0x"))
		return false;
	const char *end = start;
	uint64_t sum = 0;
	for (; (unsigned)(*end - '0') < 10 || (unsigned)(*end - 'a') < 6; end++)
		sum = sum << 4 | (unsigned)((*end & 15) + (*end >> 6) * 9);
	if (end == start || end - start > 16)
		return false;
	*at = end;
	*value = sum;
	return true;
}
