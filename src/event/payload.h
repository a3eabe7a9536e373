// Finding the fields in an event's payload.
#pragma once

#include "base/bytes.h"
#include "event/definition.h"

#define FIELD_TEXT_BYTES (UINT16_MAX + 1)

/** A field's items. Text ends before its first NUL, and none need follow it. */
struct field_value {
	const uint8_t *bytes;
	size_t count;
};

/** Stores a value for each field, or returns false if the payload does not fit @definition. */
bool payload_decode(const struct definition *definition, const uint8_t *payload, size_t size,
		    struct field_value *values);

/** Returns item @i of an integer field, with its sign extended if it has one. */
static inline uint64_t field_integer(const struct event_field *field,
				     const struct field_value *value, size_t i)
{
	const uint8_t *at = value->bytes + i * field->item_bytes;
	uint64_t number = field->item_bytes == 8   ? load_u64(at)
			  : field->item_bytes == 4 ? load_u32(at)
			  : field->item_bytes == 2 ? load_u16(at)
						   : *at;
	return field->item == ITEM_SIGNED ? sign_extend(number, 8 * field->item_bytes) : number;
}

double field_float(const struct event_field *field, const struct field_value *value, size_t i);

/** Returns a copy of a text, with a NUL, in @buffer. */
const char *field_text(const struct field_value *value, char buffer[FIELD_TEXT_BYTES]);
