// Writing the wire format of Protocol Buffers. The fields of the outermost message may go out as
// they are finished, so a file of any size needs only a small buffer.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/macros.h"
#include "base/vector.h"

#define MAX_VARINT_BYTES 10
#define PROTOBUF_BATCH_BYTES (64u << 10)

enum wire_type {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_BYTES,
};

/** All zeros is empty. */
struct protobuf {
	VECTOR(uint8_t) bytes; // that have not gone out
	bool failed;	       // memory ran out, and the bytes mean nothing
};

COLD bool protobuf_grow(struct protobuf *out, size_t more);
COLD void protobuf_end_long(struct protobuf *out, size_t mark);

static inline bool protobuf_has_room(struct protobuf *out, size_t more)
{
	return likely(out->bytes.capacity - out->bytes.count >= more) || protobuf_grow(out, more);
}

static inline uint8_t *store_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at = (uint8_t)value;
	return at + 1;
}

/** Adds a number without a tag: an item of a packed field, between begin and end. */
static inline void protobuf_item(struct protobuf *out, uint64_t value)
{
	if (protobuf_has_room(out, MAX_VARINT_BYTES))
		out->bytes.count =
			(size_t)(store_varint(out->bytes.items + out->bytes.count, value) -
				 out->bytes.items);
}

static inline void protobuf_tagged(struct protobuf *out, uint32_t field, enum wire_type type,
				   uint64_t value)
{
	if (!protobuf_has_room(out, 2 * MAX_VARINT_BYTES))
		return;
	uint8_t *at = store_varint(out->bytes.items + out->bytes.count, field << 3 | type);
	out->bytes.count = (size_t)(store_varint(at, value) - out->bytes.items);
}

/** Adds an integer, a bool or an enum. A negative one is cast to 64 bits. */
static inline void protobuf_varint(struct protobuf *out, uint32_t field, uint64_t value)
{
	protobuf_tagged(out, field, WIRE_VARINT, value);
}

void protobuf_double(struct protobuf *out, uint32_t field, double value);
void protobuf_bytes(struct protobuf *out, uint32_t field, const void *bytes, size_t size);

/** Adds @text as text_print() shows it, since a string must be valid UTF-8. */
void protobuf_text(struct protobuf *out, uint32_t field, const char *text);

/** Starts a nested message or a packed field. Returns the mark that ends it. */
static inline size_t protobuf_begin(struct protobuf *out, uint32_t field)
{
	protobuf_tagged(out, field, WIRE_BYTES, 0); // most lengths fit this one byte
	return out->bytes.count;
}

static inline void protobuf_end(struct protobuf *out, size_t mark)
{
	size_t length = out->bytes.count - mark;
	if (likely(length < 0x80 && !out->failed))
		out->bytes.items[mark - 1] = (uint8_t)length;
	else
		protobuf_end_long(out, mark);
}

/** Tells whether enough has gathered to be worth a protobuf_flush(). */
static inline bool protobuf_is_full(const struct protobuf *out)
{
	return out->bytes.count >= PROTOBUF_BATCH_BYTES;
}

/** Moves the bytes to @file, between messages. False if that fails, or memory has run out. */
bool protobuf_flush(struct protobuf *out, FILE *file);

static inline void auto_protobuf(struct protobuf *out)
{
	vector_fini(&out->bytes);
}
