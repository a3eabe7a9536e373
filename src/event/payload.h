// Finding the fields in an event's payload, and making one.
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "event/definition.h"

#define FIELD_TEXT_BYTES (UINT16_MAX + 1)

/** What a field that varies holds in some event. Part of the stored format. */
enum field_form {
	FORM_NULL,
	FORM_DECLARED,
	FORM_TEXT,
};

/** A field's items. Text ends before its first NUL, and none need follow it. */
struct field_value {
	const uint8_t *bytes;
	size_t count;
	enum field_form form; // if the field varies
};

/** Returns @field as it is in the event that has @value. */
static inline struct event_field field_as_in(const struct event_field *field,
					     const struct field_value *value)
{
	struct event_field actual = *field;
	if (field->varies && value->form == FORM_NULL) {
		actual.item = ITEM_NULL;
	} else if (field->varies && value->form == FORM_TEXT) {
		actual.item = ITEM_CHARACTER;
		actual.shape = SHAPE_TERMINATED;
		actual.item_bytes = 1;
	}
	return actual;
}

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

/** All zeros is an empty one. */
struct payload_builder {
	VECTOR(uint8_t) bytes;
	bool failed; // memory ran out
};

void payload_add(struct payload_builder *builder, const void *bytes, size_t size);

// Each of these adds a field that varies.
void payload_add_null(struct payload_builder *builder);
void payload_add_number(struct payload_builder *builder, uint64_t bits, size_t size);
void payload_add_text(struct payload_builder *builder, const char *text, size_t most_bytes);
