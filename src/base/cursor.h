// Checked reading of untrusted bytes. A read past the end yields zeros and sets `overrun`, which
// stays set, so one check after a series of reads is enough.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct cursor cursor_of(const void *bytes, size_t size)
{
	return (struct cursor){ .at = bytes, .left = size };
}

/** Returns the next @size bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, size_t size)
{
	if (size > cursor->left) {
		cursor->overrun = true;
		cursor->left = 0;
		return NULL;
	}
	const uint8_t *bytes = cursor->at;
	cursor->at += size;
	cursor->left -= size;
	return bytes;
}

/** Copies the next @size bytes to @out, if they are there. */
static inline bool cursor_read(struct cursor *cursor, void *out, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	if (bytes)
		memcpy(out, bytes, size);
	return bytes != NULL;
}

/** Reads a little-endian number of up to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	const uint8_t *bytes = cursor_take(cursor, size);
	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_number(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_number(cursor, 8);
}

/** Reads a NUL-terminated string. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
	const uint8_t *bytes = cursor_take(cursor, length + 1);
	return bytes ? (const char *)bytes : "";
}

static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0;; shift += 7) {
		uint64_t byte = cursor_number(cursor, 1);
		value |= shift < 64 ? (byte & 0x7f) << shift : 0;
		if (!(byte & 0x80))
			return value;
	}
}

static inline int64_t cursor_sleb128(struct cursor *cursor)
{
	size_t before = cursor->left;
	uint64_t value = cursor_uleb128(cursor);
	size_t bits = 7 * (before - cursor->left);
	return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits
								  : value);
}
